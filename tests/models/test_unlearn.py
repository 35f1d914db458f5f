"""unlearn equals never having seen the rows, or refuses."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, class_data, linear_data, snapshot
from oracle import automatic_cost, direct_solve, exact_fitted_values
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from state_oracle import (
    CLASSIFIERS,
    NETWORK,
    REGRESSORS,
    assert_has_learned,
    attainable,
    ridge_deviations,
)

import kforward as kf

ROWS = {"first": [0], "last": [399], "spread": range(1, 400, 3), "most": range(390)}


def refused(model, message, *arguments):
    before = snapshot(model)
    with pytest.raises(ValueError, match=message):
        model.unlearn(*arguments)
    assert snapshot(model) == before


@pytest.mark.parametrize("rows", ROWS.values(), ids=ROWS)
@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_regression_equals_a_direct_solve(model, rows):
    X, Y = linear_data(400, m=2)
    w = (np.arange(400.0) + 1) % 4
    gone = np.isin(np.arange(400), rows)
    model = clone(model).fit(X, Y, w)
    assert model.unlearn(X[gone], Y[gone], w[gone]) is model
    assert_has_learned(model, X[~gone], Y[~gone], w[~gone])
    for row in np.flatnonzero(gone):
        model.learn_one(X[row], Y[row], w[row])
    assert_has_learned(model, X, Y, w)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("label", "abcd")
def test_a_class_leaves_with_its_last_row(model, label):
    X, numbers = class_data(classes=4)
    y = np.array(list("abcd"))[numbers]
    w = np.where(y == "b", 2.5, 1)
    model = clone(model).set_params(class_weight={"b": 2.5}).fit(X, y)
    rows, kept = np.flatnonzero(y == label), y != label
    assert label in model.unlearn(X[rows[1:]], y[rows[1:]]).classes_
    assert label not in model.unlearn(X[rows[:1]], y[rows[:1]]).classes_
    assert_has_learned(model, X[kept], y[kept], w[kept])
    assert label not in [model.predict_one(x) for x in X]
    assert_has_learned(model.partial_fit(X[rows], y[rows]), X, y, w)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_probabilities_equal_those_of_never_having_seen_the_rows(model):
    X, y = class_data(classes=4)
    X += np.random.default_rng(0).normal(size=X.shape)
    result = clone(model).fit(X, y).unlearn(X[:50], y[:50])
    assert_close(result.predict_proba(X), clone(model).fit(X[50:], y[50:]).predict_proba(X))


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_one_class_may_remain(model):
    X, y = class_data()
    model = clone(model).fit(X, y).unlearn(X[y != 1], y[y != 1])
    assert set(model.predict(X)) == {1}


def test_the_noise_estimate_a_prior_and_automatic_k():
    X, y = linear_data(noise=4)
    prior = np.arange(5.0)
    model = kf.ForwardRegressor(20.0, prior_coef=prior).fit(X, y).unlearn(X[:50], y[:50])
    X, rest = X[50:], (y - X @ prior)[50:]
    assert_close(model.coef_, prior + direct_solve(X, rest, 20.0, None, True)[0][:, 0])
    assert_close(model.predict(X, return_std=True)[1], ridge_deviations(X, rest, 20.0))


def test_alpha_is_chosen_again_on_what_remains():
    X, y = linear_data(200, 20, noise=2)
    y[:20] += 30
    model = kf.ForwardRegressor("auto", k=0).fit(X, y).unlearn(X[:20], y[:20])
    costs = [automatic_cost(X[20:], y[20:], model.alpha_ * f, True) for f in (1, 0.8, 1.25)]
    assert costs[0] == min(costs)
    assert_has_learned(model, X[20:], y[20:])


@pytest.mark.parametrize("model", REGRESSORS[::2], ids=repr)
def test_a_sliding_window_does_not_wear_out(model):
    X, y = linear_data(10_000)
    model = clone(model).fit(X[:50], y[:50])
    for at in range(50, 10_000, 25):
        model.partial_fit(X[at : at + 25], y[at : at + 25])
        model.unlearn(X[at - 50 : at - 25], y[at - 50 : at - 25])
    assert_has_learned(model, X[-50:], y[-50:])


def test_a_wide_model_that_learned_by_summing_a_gram_matrix():
    X, y = linear_data(1500, 100)
    model = kf.ForwardRegressor(1.0, k=1).fit(X, y).unlearn(X[:1300], y[:1300])
    assert_has_learned(model, X[1300:], y[1300:])


def test_rows_that_came_by_merging():
    X, y = linear_data()
    model = kf.ForwardRegressor(1.0, k=1).fit(X[:60], y[:60])
    model.merge(clone(model).fit(X[60:], y[60:])).unlearn(X[30:90], y[30:90])
    kept = np.r_[:30, 90:120]
    assert_has_learned(model, X[kept], y[kept])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("unit", [1, 1000])
def test_timestamps(unit, copies, intercept):
    t = np.arange(200.0)
    X = np.column_stack([unit * (1.7e9 + 60 * t)] * copies + [np.sin(t)])
    y = 0.01 * t + np.sin(t) + np.cos(7 * t)
    model = kf.ForwardRegressor(1.0, k=0, fit_intercept=intercept).fit(X, y).unlearn(X[:70], y[:70])
    expected = exact_fitted_values(X[70:], y[70:], 1.0, intercept)
    assert_close(model.predict(X[70:]), expected, attainable(X, 1.0, intercept))


def test_a_column_that_falls_silent_again():
    X, y = linear_data(600, 3)
    X[:, 0] = np.where(np.arange(600) < 545, 0, 33)
    model = kf.ForwardRegressor(1.0, k=1).fit(X, y).unlearn(X[545:], y[545:])
    assert_has_learned(model, X[:545], y[:545])
    assert abs(model.coef_[0]) < 1e-9


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
@pytest.mark.parametrize("where", ["target", "feature", "weight"])
@pytest.mark.parametrize("row", [0, 60])
def test_an_outlier_is_removed_accurately_or_refused(model, where, row):
    kept = np.arange(120) != row
    accepted = []
    for size in 10.0 ** np.arange(1, 16):
        (X, y), w = linear_data(), np.ones(120)
        {"target": y, "feature": X[:, 0], "weight": w}[where][row] = size
        full = clone(model).fit(X, y, w)
        before = snapshot(full)
        try:
            full.unlearn(X[~kept], y[~kept], w[~kept])
        except ValueError:
            assert snapshot(full) == before
            continue
        accepted.append(size)
        # Sums may shrink 1e7-fold before a refusal, and each has gathered 120 rows' rounding.
        tolerance = 1e-9 if size <= 1e3 else 1e7 * 120 * 4 * np.finfo(float).eps
        assert_has_learned(full, X[kept], y[kept], tolerance=tolerance)
        if isinstance(model, kf.ForwardRegressor) and model.fit_intercept:
            deviations = full.predict(X[kept], return_std=True)[1]
            assert_close(deviations, ridge_deviations(X[kept], y[kept], 3.0), tolerance)
    assert 1e3 <= max(accepted) <= 1e10


@pytest.mark.parametrize("spread", [1, 1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("size", [1, 30, 300, 3e3, 3e4])
def test_collinear_columns_keep_six_digits_or_are_refused(spread, size):
    rng = np.random.default_rng(0)
    X = 1e3 * (rng.normal(size=(500, 1)) + spread * rng.normal(size=(500, 3)))
    y = X[:, 0] / 1e3 + rng.normal(size=500)
    X[100], y[100] = size * X[100], size * y[100]
    model = kf.ForwardRegressor(1.0, k=0).fit(X, y)
    try:
        model.unlearn(X[100:101], y[100:101])
    except np.linalg.LinAlgError:
        assert size >= 300
    else:
        expected = direct_solve(np.delete(X, 100, 0), np.delete(y, 100), 1.0, None, True)
        assert_close(model.coef_, expected[0][:, 0], 1e-6)


def test_digits_cannot_be_lost_a_little_at_a_time():
    X, y = linear_data()
    sizes = 10.0 ** np.arange(12, 0, -1)
    X[:12, 0] = sizes
    model = kf.ForwardRegressor().fit(X, y)
    with pytest.raises(ValueError, match="digits"):  # noqa: PT012
        for row in range(12):
            model.unlearn(X[row : row + 1], y[row : row + 1])


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_a_result_that_no_data_could_give_is_refused(model):
    X, y = linear_data()
    model = clone(model).fit(X, y)
    refused(model, "not learned", 100 * X[:1], y[:1])
    refused(model, "not learned", X[:1], y[:1] + 100)
    refused(model, "not learned", X[:1], y[:1], [100])
    refused(model, "all the weight", X[:1], y[:1], [120])
    refused(model, "new model", X, y)


def test_classes_that_were_not_learned_are_refused():
    X, y = class_data()
    y[0] = 7
    model = kf.ForwardClassifier().fit(X, y)
    refused(model, "class 9", X[:1], [9])
    refused(model, "more rows of a class", X[:2], [7, 7])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("k", "bayes"),
        ("solver", "woodbury"),
        ("forgetting_factor", 0.99),
        ("forgetting_factor", "auto"),
        ("class_weight", "balanced"),
    ],
)
@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_what_cannot_be_exact_is_refused_by_name(model, name, value):
    X, y = class_data(40)
    refused(clone(model).set_params(**{name: value}).fit(X, y), name, X[:1], y[:1])


def test_inputs_are_read_as_in_learning():
    X, y = linear_data(d=2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(NotFittedError):
        kf.ForwardRegressor(1.0).unlearn(X, y)
    model = kf.ForwardRegressor(1.0, k=1).fit(frame, y)
    refused(model, "row 1", X[:3], [y[0], None, y[2]])
    refused(model, "features", X[:1, :1], y[:1])
    model.unlearn(frame[["b", "a"]][:10], y[:10]).unlearn(sparse.csr_matrix(X[10:20]), y[10:20])
    model.set_params(on_missing="skip").unlearn(X[20:22], [y[20], None])
    assert_has_learned(model, X[21:], y[21:])


def test_during_the_warm_up_the_rows_leave_the_scale_and_the_file(tmp_path):
    X, y = linear_data(100)
    model = kf.EdRVFLRegressor(0.3, **{**NETWORK, "input_scale": "auto"})
    never = clone(model).partial_fit(X[10:], y[10:])
    model.partial_fit(X, y).unlearn(X[:10], y[:10]).save(tmp_path / "model.kf")
    assert_close(model.predict(X), never.predict(X))
    content = (tmp_path / "model.kf").read_bytes()
    assert [x.tobytes() in content for x in X] == [False] * 10 + [True] * 90
    refused(model, "not learned", X[:1], y[:1])


def test_after_the_warm_up_the_scale_stays_and_the_heads_are_exact():
    X, y = linear_data(100)
    model = kf.EdRVFLRegressor(
        0.3, k=1, nodes="random", n_warmup=30, **NETWORK | {"input_scale": "auto"}
    )
    scale = model.fit(X, y).input_scale_
    np.testing.assert_array_equal(model.unlearn(X[:40], y[:40]).input_scale_, scale)
    assert_has_learned(model, X[40:], y[40:])


def test_the_first_row_does_not_stay_in_the_file_as_the_origin_of_the_means(tmp_path):
    X, y = linear_data()
    kf.ForwardRegressor().fit(X, y).unlearn(X[:1], y[:1]).save(tmp_path / "model.kf")
    content = (tmp_path / "model.kf").read_bytes()
    assert not any(value.tobytes() in content for value in [*X[0], y[0]])

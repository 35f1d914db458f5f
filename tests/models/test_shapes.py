"""Each shape of data takes its own way through the core, and all give ridge's answer."""

import pickle
import tracemalloc

import numpy as np
import oracle
import pandas as pd
import pytest
from helpers import assert_close, class_data, exported, linear_data
from scipy import sparse
from scipy.optimize import minimize_scalar

import kforward as kf


def form_of(model):
    return ["factor", "sums", "rows"][int(exported(model)[1]["head0.ridge0.summed"][0, 0])]


def assert_is_ridge(model, X, Y, weights=None, tolerance=1e-9):
    intercept, penalties = model.fit_intercept, model.alpha
    if penalties == "auto":
        penalties = model.alpha_ * oracle.column_sizes(X, weights, intercept)
    coef, bias = oracle.direct_solve(X, Y, penalties, weights, intercept)
    assert_close(oracle.as_columns(model.coef_.T), coef, tolerance)
    assert_close(oracle.as_columns(model.predict(X, lookahead=None)), X @ coef + bias, tolerance)


def sparse_data(n, d, m=2):
    """One column is constant, one is nearly always there, and one never."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.03)
    X[:, :3] = np.c_[
        np.full(n, 7.0), (50 + rng.normal(size=n)) * (rng.random(n) < 0.9), 0 * X[:, 2]
    ]
    return X, X @ rng.normal(size=(d, m)) + rng.normal(size=(n, m))


@pytest.mark.parametrize("alpha", [0.7, "auto"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("n", "d", "form"), [(900, 2, "sums"), (900, 170, "sums"), (60, 150, "rows"), (2, 70, "rows")]
)
def test_fit_is_ridge_at_any_shape(n, d, form, weighted, intercept, alpha):
    X, Y = linear_data(n, d, 3, noise=1)
    X, weights = X + 0.5, (np.arange(n) + 1.0) % 3 * 0.7 if weighted else None
    model = kf.ForwardRegressor(alpha, k=0, fit_intercept=intercept).fit(X, Y, weights)
    assert form_of(model) == form
    assert_is_ridge(model, X, Y, weights)


@pytest.mark.parametrize("alpha", [0.7, "auto"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_rows_are_summed_and_predicted_as_dense_ones(weighted, intercept, alpha):
    X, Y = sparse_data(1500, 90)
    rows, weights = sparse.csr_matrix(X), np.arange(1500.0) % 3 if weighted else np.ones(1500)
    model = kf.ForwardRegressor(alpha, k=0, fit_intercept=intercept)
    assert form_of(model.fit(rows, Y, weights)) == "sums"
    assert_close(
        model.predict(rows), kf.ForwardRegressor(**model.get_params()).fit(X, Y, weights).predict(X)
    )
    if alpha != "auto":
        assert_is_ridge(model, X, Y, weights)
        model.fit(rows[:700], Y[:700], weights[:700]).partial_fit(
            rows[700:], Y[700:], weights[700:]
        )
        assert_is_ridge(model, X, Y, weights)


def test_a_sparse_matrix_keeps_the_digits_of_timestamps():
    X, Y = sparse_data(400, 40, 1)
    X[:, 0] = 1.7e9 + np.arange(400)
    y, rows = Y[:, 0] + 0.01 * np.arange(400), sparse.csr_matrix(X)
    model = kf.ForwardRegressor(1.0, k=0).fit(rows, y)
    X[:, 0] -= 1.7e9  # Which is exact, and moves only the intercept.
    coef, bias = oracle.direct_solve(X, y, 1.0, None, True)
    assert_close(model.predict(rows), (X @ coef + bias)[:, 0], 1e-11)


def test_repeated_and_unsorted_entries_of_a_sparse_matrix_add_up():
    X, Y = sparse_data(600, 90)
    halves = sparse.csr_matrix(X / 2)
    starts, ends = halves.indptr[:-1], halves.indptr[1:]
    order = np.concatenate([np.r_[a:b, a:b][::-1] for a, b in zip(starts, ends, strict=True)])
    rows = sparse.csr_matrix(
        (halves.data[order], halves.indices[order], 2 * halves.indptr), X.shape
    )
    model = kf.ForwardRegressor(0.7, k=0).fit(rows, Y)
    assert_is_ridge(model, X, Y)
    assert_close(model.predict(rows), model.predict(X))


@pytest.mark.parametrize(("n", "d"), [(80, 300), (500, 200)])
@pytest.mark.parametrize("noise", [1, 10, 100])
def test_a_wide_fit_finds_the_best_evidence(n, d, noise):
    X, Y = linear_data(n, d, 2, noise)
    X *= np.geomspace(1e-3, 1e3, d)

    def cost(log_alpha):
        return oracle.automatic_cost(X, Y, np.exp(log_alpha))

    lowest = minimize_scalar(cost, bounds=(-10, 15)).fun
    assert cost(np.log(kf.ForwardRegressor().fit(X, Y).alpha_)) < lowest + 0.5


@pytest.mark.parametrize("rows_a_class", [3, 12, 100])
def test_a_classifier_with_few_rows_a_class_takes_less_of_a_penalty(rows_a_class):
    X, y = class_data(20 * rows_a_class, 140, 20)
    X += 8 * np.random.default_rng(1).normal(size=X.shape)
    Y = np.eye(20)[y]
    best = minimize_scalar(lambda at: oracle.automatic_cost(X, Y, np.exp(at)), bounds=(-5, 12)).x
    share = max(0.5, len(y) / (len(y) + 4 * len(set(y))))
    assert kf.ForwardClassifier().fit(X, y).alpha_ == pytest.approx(share * np.exp(best), rel=0.06)


def test_a_fit_on_few_rows_goes_on_as_any_other(tmp_path):
    X, y = linear_data(160, 100)
    model = kf.ForwardRegressor(0.5, k=1).fit(X[:40], y[:40])
    model.save(tmp_path / "model.kf")
    for copy in kf.load(tmp_path / "model.kf"), pickle.loads(pickle.dumps(model)):
        assert form_of(copy) == "rows"
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))
    expected = oracle.direct_stream(X, y, 0.5, 1, intercept=True)[40:80, 0]
    assert_close(model.prequential(X[40:80], y[40:80]), expected)
    others = [
        kf.ForwardRegressor(0.5, k=1).fit(X[at : at + 40], y[at : at + 40]) for at in (80, 120)
    ]
    assert_is_ridge(model.merge(others[0].merge(others[1])), X, y)
    model.fit(X[:40], y[:40]).unlearn(X[:5], y[:5])
    assert_is_ridge(model, X[5:40], y[5:40], tolerance=1e-8)


@pytest.mark.parametrize("alpha", [1.0, "auto"])
def test_a_fit_on_few_rows_keeps_none_of_them(alpha):
    X, y = linear_data(60, 1000)
    arrays = exported(kf.ForwardRegressor(alpha).fit(X, y))[1]
    held = arrays["head0.ridge0.dual.rows"] * np.sqrt(arrays["head0.ridge0.dual.sizes"]).T
    likeness = np.corrcoef(held, X - X.mean(axis=0))[: len(held), len(held) :]
    assert np.abs(likeness).max() < 0.8


def test_merged_sums_are_those_of_all_the_rows():
    X, Y = linear_data(1500, 40, 2)
    X[500:] += 0.3
    first, *others = (
        kf.ForwardRegressor(2.0, k=0).fit(X[at : at + 500], Y[at : at + 500])
        for at in (0, 500, 1000)
    )
    for other in others:
        first.merge(other)
    assert form_of(first) == "sums"
    assert_is_ridge(first, X, Y)


def test_single_precision_is_not_copied_whole():
    X, y = linear_data(40_000, 50)
    X = X.astype(np.float32)
    tracemalloc.start()
    model = kf.ForwardRegressor().fit(X, y)
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_is_ridge(model, X.astype(float), y)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e200])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_matrix])
@pytest.mark.parametrize("column", [0, 2, 36])  # The model has seen no change in the first two.
def test_predict_finds_a_bad_value_in_any_column(bad, form, column):
    X, Y = sparse_data(700, 37)
    for model in kf.ForwardRegressor().fit(X, Y), kf.ForwardClassifier().fit(X, Y[:, 0] > 0):
        spoiled = X.copy()
        spoiled[650, column] = bad
        with pytest.raises(ValueError, match="row 650"):
            model.predict(form(spoiled))


@pytest.mark.parametrize("order", [1, -1])
def test_dicts_of_numbers_are_read_by_name(order):
    X, y = linear_data(60, 4)
    rows = [dict(list(zip("abcd", x.tolist(), strict=True))[::order]) for x in X]
    model = kf.ForwardRegressor(0.5, k=1).partial_fit(pd.DataFrame(X[:5], columns=[*"abcd"]), y[:5])
    found = []
    for row, target in zip(rows[5:], y[5:], strict=True):
        found.append(model.predict_one(row))
        model.learn_one(row, target)
    assert_close(found, oracle.direct_stream(X, y, 0.5, 1, intercept=True)[5:, 0])
    with pytest.raises(ValueError, match="'d'"):
        model.predict_one({"a": 1.0, "b": 1.0, "c": 1.0, "e": 1.0})
    with pytest.raises(ValueError, match="'b'"):
        model.learn_one({**rows[0], "b": np.nan}, 1.0)
    assert model.n_samples_seen_ == 60


def test_small_batches_are_learned_or_refused_whole():
    X, y = linear_data(200, 6)
    model = kf.ForwardRegressor(0.5, k=0)
    for at in range(0, 200, 8):
        model.partial_fit(X[at : at + 8], y[at : at + 8])
    for rows, targets in (X[:8], y[:7]), (X[:8, 1:], y[:8]), (X[:2], np.array([1, np.nan])):
        with pytest.raises(ValueError, match=r"rows|features|NaN"):
            model.partial_fit(rows, targets)
    assert model.n_samples_seen_ == 200
    assert_is_ridge(model, X, y)

"""merge equals learning both streams."""

import functools
import itertools
import threading

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, class_data, linear_data, snapshot
from oracle import automatic_cost, direct_solve, exact_fitted_values
from sklearn.base import clone
from state_oracle import (
    CLASSIFIERS,
    NETWORK,
    REGRESSORS,
    assert_has_learned,
    attainable,
    ridge_deviations,
)

import kforward as kf


def merged(model, X, y, cuts, w=None):
    pieces = np.split(np.arange(len(X)), cuts)
    parts = [clone(model).partial_fit(X[i], y[i], None if w is None else w[i]) for i in pieces]
    return functools.reduce(type(model).merge, parts)


@pytest.mark.parametrize("cuts", [[60], [1], [119], [1, 8, 100]], ids=str)
@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_regression_equals_a_direct_solve(model, cuts):
    X, Y = linear_data(m=2)
    X[60:] += 2
    Y[60:] -= 30
    w = np.arange(120.0) % 4  # With the cut at 1, the first model has no weight at all.
    assert_has_learned(merged(model, X, Y, cuts, w), X, Y, w)


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_a_merged_model_goes_on_learning_and_the_other_is_untouched(model):
    X, y = linear_data()
    one, other = clone(model).fit(X[:40], y[:40]), clone(model).fit(X[40:80], y[40:80])
    before = snapshot(other)
    assert one.merge(other) is one
    for x, target in zip(X[80:], y[80:], strict=True):
        one.learn_one(x, target)
    assert_has_learned(one, X, y)
    assert snapshot(other) == before


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("groups", [["ab", "cd"], ["d", "c", "b", "a"], ["dab", "bc"]], ids=str)
def test_models_that_saw_different_classes(model, groups):
    X, numbers = class_data(classes=4)
    y = np.array(list("abcd"))[numbers]
    rows = [np.flatnonzero(np.isin(y, list(group))) for group in groups]
    model = clone(model).set_params(class_weight={"b": 2.5})
    shards = [clone(model).partial_fit(X[i], y[i]) for i in rows]  # Some lack the weighted class.
    result = functools.reduce(type(model).merge, shards)
    X, y = X[np.concatenate(rows)], y[np.concatenate(rows)]
    assert list(result.classes_) == list("abcd")
    assert_has_learned(result, X, y, np.where(y == "b", 2.5, 1))
    assert [result.predict_one(x) for x in X] == list(result.predict(X))


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_probabilities_equal_those_of_one_stream(model):
    X, y = class_data(classes=4)
    order = np.argsort(-y, kind="stable")
    result = merged(model, X[order], y[order], [100])
    assert_close(result.predict_proba(X), clone(model).fit(X[order], y[order]).predict_proba(X))


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_probabilities_do_not_depend_on_which_model_merges_which(model):
    X, y = class_data(classes=4)
    X += np.random.default_rng(0).normal(size=X.shape)
    low, high = (clone(model).fit(X[rows], y[rows]) for rows in (y < 2, y >= 2))
    one_way, other_way = clone(model).merge(low).merge(high), clone(model).merge(high).merge(low)
    assert_close(one_way.predict_proba(X), other_way.predict_proba(X))


def test_wide_models_of_long_streams():
    """These learn by summing a Gram matrix."""
    X, y = linear_data(1500, 100)
    assert_has_learned(merged(kf.ForwardRegressor(1.0, k=1), X + 5, y, [400, 1000]), X + 5, y)


def test_labels_of_different_types():
    one = kf.ForwardClassifier().fit([[1, 0, 0]], [7])
    one.merge(kf.ForwardClassifier().fit([[0, 1, 0], [0, 0, 1]], ["long name", (1, 2)]))
    assert one.predict(np.eye(3)).tolist() == [7, "long name", (1, 2)]


def test_the_noise_estimate_and_a_prior_count_once():
    X, y = linear_data(noise=4)
    prior = np.arange(5.0)
    model = merged(kf.ForwardRegressor(20.0, prior_coef=prior), X, y, [30, 60])
    assert_close(model.coef_, prior + direct_solve(X, y - X @ prior, 20.0, None, True)[0][:, 0])
    assert_close(model.predict(X, return_std=True)[1], ridge_deviations(X, y - X @ prior, 20.0))


def test_alpha_is_chosen_again_on_all_the_rows():
    X, y = linear_data(200, 20, noise=5)
    model = merged(kf.ForwardRegressor("auto", k=0), X, y, [1, 10, 50])
    costs = [automatic_cost(X, y, model.alpha_ * factor, True) for factor in (1, 0.8, 1.25)]
    assert costs[0] == min(costs)
    assert_has_learned(model, X, y)


def test_automatic_alpha_after_parts_that_each_saw_one_class():
    X, y = class_data()
    X, y = X[np.argsort(y)], np.sort(y)
    for model in (kf.ForwardClassifier("auto", k=0), kf.EdRVFLClassifier(k=0, **NETWORK)):
        result = merged(model, X, y, np.flatnonzero(np.diff(y)) + 1)
        assert_has_learned(result, X, y)
        assert_close(result.alpha_, clone(model).fit(X, y).alpha_, 1e-6)


def test_automatic_k_leaves_the_weights_exact():
    X, y = linear_data()
    model = merged(kf.ForwardRegressor(1.0), X, y, [50])
    assert_close(model.coef_, direct_solve(X, y, 1.0, None, True)[0][:, 0])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("unit", "copies"), list(itertools.product([1, 1000], [1, 2])))
def test_timestamps(unit, copies, intercept):
    t = np.arange(200.0)
    X = np.column_stack([unit * (1.7e9 + 60 * t)] * copies + [np.sin(t)])
    y = 0.01 * t + np.sin(t) + np.cos(7 * t)
    model = merged(kf.ForwardRegressor(1.0, k=0, fit_intercept=intercept), X, y, [70, 140])
    assert_close(
        model.predict(X), exact_fitted_values(X, y, 1.0, intercept), attainable(X, 1.0, intercept)
    )


def test_a_column_that_only_one_model_saw_move():
    X, y = linear_data(600, 3)
    X[:, 0] = np.where(np.arange(600) < 545, 0, 33)
    assert_has_learned(merged(kf.ForwardRegressor(1.0, k=1), X, y, [545]), X, y)


def test_two_single_rows_and_a_tiny_alpha():
    model = merged(kf.ForwardRegressor(1e-9, k=0), np.array([[0], [1]]), np.arange(2), [1])
    assert model.predict_one([0.5]) == pytest.approx(0.5, abs=1e-12)
    assert model.predict_one([1.0]) == pytest.approx(1, abs=1e-8)


def test_five_rows_a_hundred_nodes_and_a_tiny_alpha():
    X, y = linear_data(5)
    model = kf.EdRVFLRegressor(1e-12, k=0, **{**NETWORK, "n_nodes": 100})
    assert_close(merged(model, X, y, [2]).predict(X), y)


def test_a_model_that_has_learned_nothing_is_neutral():
    X, y = linear_data()
    model = kf.ForwardRegressor(k=1).fit(X, y)
    before = snapshot(model)
    assert snapshot(model.merge(clone(model))) == before
    copy = clone(model).merge(model)
    assert snapshot(copy) == before
    copy.partial_fit(X, y)
    assert snapshot(model) == before


def refused(one, other, message):
    before = snapshot(one), snapshot(other)
    with pytest.raises(ValueError, match=message):
        one.merge(other)
    assert (snapshot(one), snapshot(other)) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alpha", 2.0),
        ("k", 1.0),
        ("k", "bayes"),
        ("fit_intercept", False),
        ("forgetting_factor", 0.99),
        ("forgetting_factor", "auto"),
        ("solver", "woodbury"),
        ("class_weight", {0: 2}),
        ("class_weight", "balanced"),
        ("n_layers", 1),
        ("n_nodes", 5),
        ("activation", "relu"),
        ("weight_scale", 2.0),
        ("random_state", 1),
        ("random_state", None),
        ("input_scale", (0.0, 9.0)),
        ("input_scale", "auto"),
    ],
)
def test_a_mismatch_is_refused_by_name(name, value):
    X, y = class_data(40)
    for model in CLASSIFIERS:
        if name in model.get_params():
            one, other = clone(model).fit(X, y), clone(model).set_params(**{name: value}).fit(X, y)
            refused(one, other, name)
            refused(other, one, name)


def test_other_mismatches_are_refused_by_name():
    X, Y = linear_data(30, 2, m=2)
    frame, targets = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(Y, columns=["u", "v"])
    model = kf.ForwardRegressor().fit(frame, targets)
    for other, message in [
        (model, "itself"),
        (kf.ForwardClassifier().fit(X, [1] * 30), "ForwardClassifier"),
        (kf.ForwardRegressor().fit(X[:, :1], Y), "n_features_in_"),
        (kf.ForwardRegressor().fit(frame[["b", "a"]], Y), "feature_names_in_"),
        (kf.ForwardRegressor().fit(X, Y[:, 0]), "targets"),
        (kf.ForwardRegressor().fit(X, targets[["v", "u"]]), "targets"),
        (kf.ForwardRegressor(prior_coef=np.eye(2)).fit(X, Y), "prior_coef"),
    ]:
        refused(model, other, message)


def test_two_models_may_merge_each_other_at_once():
    X, y = linear_data(10)
    one, other = kf.ForwardRegressor(1.0).fit(X, y), kf.ForwardRegressor(1.0).fit(X, y)
    threads = [
        threading.Thread(target=lambda a=a, b=b: [a.merge(b) for _ in range(8)], daemon=True)
        for a, b in ((one, other), (other, one))
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(30)
    assert not any(thread.is_alive() for thread in threads)
    copies = one.n_samples_seen_ / 10
    assert_close(one.coef_, direct_solve(X, y, 1.0, np.full(10, copies), True)[0][:, 0])


def test_an_unfitted_model_merges_one_with_other_free_parameters():
    X, y = linear_data()
    other = kf.EdRVFLRegressor(5.0, k=0, batch_size=4, **NETWORK).fit(X, y)
    assert_has_learned(kf.EdRVFLRegressor(k=0, **NETWORK).merge(other), X, y)
    # It takes over the other's layers and scale, so the parameters behind those must agree.
    for name, value in {"n_warmup": 9, "random_state": None, "input_scale": "auto"}.items():
        model = kf.EdRVFLRegressor(k=0, **{**NETWORK, name: value})
        with pytest.raises(ValueError, match=name):
            model.merge(other)
        assert not hasattr(model, "coef_")

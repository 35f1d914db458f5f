"""Inputs on which online learners commonly fail."""

import numpy as np
import oracle
import pytest
from helpers import assert_close, linear_data
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import kforward as kf
from kforward._data.columns import Columns


@pytest.mark.parametrize("k", [0, 1, "auto", "bayes"])
@pytest.mark.parametrize("solver", ["sqrt", "woodbury"])
def test_a_column_that_wakes_up_stays_on_the_targets_scale(k, solver):
    X, y = linear_data(600, 3)
    X = np.column_stack([X, np.r_[np.zeros(545), np.full(55, 33.0)]])
    predictions = kf.ForwardRegressor(k=k, solver=solver).prequential(X, y)
    assert np.abs(predictions[545:]).max() < 1.2 * np.abs(y).max()


def test_two_points_give_their_line():
    model = kf.ForwardRegressor(1e-9, k=0).fit([[0], [1]], [0, 1])
    assert model.predict_one([0.5]) == pytest.approx(0.5, abs=1e-9)


def test_uneven_calls_equal_scikit_learn_and_single_rows():
    X, y = linear_data(100)
    ridge = Ridge(alpha=10).fit(X, y)
    calls, rows = kf.ForwardRegressor(10), kf.ForwardRegressor(10)
    for part in (slice(1), slice(1, 8), slice(8, None)):
        calls.partial_fit(X[part], y[part])
    for x, target in zip(X, y, strict=True):
        rows.learn_one(x, target)
    assert_close(calls.coef_, ridge.coef_)
    assert_close(calls.intercept_, ridge.intercept_)
    assert_close(rows.predict(X), calls.predict(X))


def test_partial_fit_goes_on_from_fit_and_fit_starts_again():
    X, y = linear_data()
    expected = kf.ForwardRegressor(1.0).fit(X, y).predict(X)
    model = kf.ForwardRegressor(1.0).fit(X[:60], y[:60]).partial_fit(X[60:], y[60:])
    assert_close(model.predict(X), expected)
    assert_close(model.fit(X[:, :2], y).fit(X, y).predict(X), expected)


@pytest.mark.parametrize("solver", ["sqrt", "woodbury"])
def test_std_tends_to_the_noise(solver):
    X, y = linear_data(20_000, noise=4)
    std = kf.ForwardRegressor(solver=solver).fit(X, y).predict(X[:50], return_std=True)[1]
    np.testing.assert_allclose(std, 4, rtol=0.02)


def test_std_is_the_bayesian_predictive_one():
    X, Y = linear_data(30, 4, 2)
    theta, offset = oracle.direct_solve(X, Y, 2.0, intercept=True)
    noise = (((Y - X @ theta - offset) ** 2).sum(axis=0) + 2 * (theta**2).sum(axis=0)) / 29
    U = X - X.mean(axis=0)
    leverage = np.diag(U @ np.linalg.solve(U.T @ U + 2 * np.eye(4), U.T))
    std = kf.ForwardRegressor(2.0).fit(X, Y).predict(X, return_std=True)[1]
    assert_close(std, np.sqrt(np.outer(1 + leverage + 1 / 30, noise)))
    assert kf.ForwardRegressor().fit(X[:1], Y[:1, 0]).predict(X, return_std=True)[1][0] == np.inf


def test_before_any_learning():
    with pytest.raises(NotFittedError):
        kf.ForwardRegressor().predict([[1.0]])
    assert kf.ForwardRegressor().predict_one([1, 2]) == 0
    assert kf.ForwardRegressor(prior_coef=[2, 3]).predict_one([1, 2]) == 8
    assert kf.ForwardRegressor(prior_coef=[2, 3]).prequential([[1, 2]], [5])[0] == 8
    assert_close(kf.ForwardRegressor(prior_coef=[[2, 3], [0, 1]]).predict_one([1, 2]), [8, 2])


def test_a_prior_with_an_intercept_is_ridge_on_what_the_prior_leaves():
    X, y = linear_data()
    prior = np.arange(5.0)
    model = kf.ForwardRegressor(50, prior_coef=prior).fit(X, y + 7)
    ridge = Ridge(50).fit(X, y + 7 - X @ prior)
    assert_close(model.coef_, prior + ridge.coef_)
    assert_close(model.predict(X, lookahead=None), X @ prior + ridge.predict(X))


@pytest.mark.parametrize("shape", [(), (1,), (3,)])
def test_predictions_keep_the_shape_of_the_targets(shape):
    X = linear_data(20)[0]
    y = np.ones((20, *shape))
    model = kf.ForwardRegressor()
    assert model.prequential(X, y).shape == y.shape
    assert model.learn_one(X[0], y[0]).predict(X).shape == y.shape
    assert np.shape(model.predict_one(X[0])) == np.shape(model.intercept_) == shape
    assert model.coef_.shape == (*shape, 5)


def test_the_state_does_not_grow_with_the_stream():
    X, y = linear_data(5000)
    for options in ({}, {"k": "bayes", "batch_size": 50}, {"forgetting_factor": "auto"}):
        models = [kf.ForwardRegressor(**options).fit(X[:n], y[:n]) for n in (500, 5000)]
        short, long = ({k: a.shape for k, a in m._state.export().arrays.items()} for m in models)
        assert short == long


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": "bayes"},
        {"solver": "woodbury"},
        {"forgetting_factor": 0.99},
        {"forgetting_factor": "auto"},
    ],
    ids=repr,
)
def test_a_new_feature_is_one_that_was_always_zero(options):
    X, y = linear_data(d=11)
    X[:47, 3:] = 0
    model = kf.ForwardRegressor(1.0, **options).fit(X[:47, :3], y[:47])
    expected = kf.ForwardRegressor(1.0, **options).prequential(X, y)
    with model._widened(Columns(11, None)):
        assert_close(model.prequential(X[47:], y[47:]), expected[47:])

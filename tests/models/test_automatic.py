"""k="auto" and alpha="auto"."""

import numpy as np
import oracle
import pytest
from helpers import assert_close, linear_data, load_regression
from scipy.optimize import minimize_scalar

import kforward as kf

FIXED_KS = [0, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 2, 4, 8, 16]


def loss(X, y, first=1, **options):
    return ((kf.ForwardRegressor(**options).prequential(X, y) - y)[first:] ** 2).sum()


@pytest.mark.parametrize(
    "name",
    ["barrett_wam", "elevators", "kin40k", "pumadyn32nm", "sarcos_gpml_small", "sarcos_mpi"],
)
@pytest.mark.parametrize("rows", [2000, None])
@pytest.mark.filterwarnings("ignore:.* still outweighs the data")  # On elevators it does.
def test_auto_k_is_close_to_ridge_and_to_the_best_fixed_k(name, rows):
    X, y = (part[:rows] for part in load_regression(name)[:2])
    fixed = [loss(X, y, k=k) for k in FIXED_KS]
    automatic = loss(X, y)
    assert automatic <= 1.01 * fixed[0]
    assert automatic <= 1.03 * min(fixed)


def test_auto_k_rises_with_the_noise():
    clean = kf.ForwardRegressor(1.0).fit(*linear_data(100, 20, noise=0.01))
    noisy = kf.ForwardRegressor(1.0).fit(*linear_data(100, 20, noise=20))
    assert clean.k_ < 0.05
    assert noisy.k_ > 1


@pytest.mark.parametrize("row", [1, 3, 20])
def test_auto_k_recovers_from_an_early_outlier(row):
    X, y = linear_data(40_000, 5)
    y[row] *= 1000
    # Ridge itself carries the outlier, so compare with the best that any k can do with it.
    assert loss(X, y, first=2000) <= 1.05 * min(loss(X, y, first=2000, k=k) for k in FIXED_KS)


def test_auto_k_rests_at_ridge_once_it_gains_nothing_however_calls_cut_the_stream():
    X, y = linear_data(3000, 10, noise=3)
    whole, single = kf.ForwardRegressor(1.0), kf.ForwardRegressor(1.0)
    predictions, ks = whole.prequential(X, y, return_k=True)
    rest = np.flatnonzero(ks)[-1] + 1
    assert 256 <= rest < 2000
    assert_close(predictions[rest:], oracle.direct_stream(X, y, 1.0, 0, intercept=True)[rest:, 0])
    for x, target in zip(X[:rest], y[:rest], strict=True):
        single.learn_one(x, target)
    for model in whole, single, kf.ForwardRegressor(1.0).partial_fit(X, y):
        assert model.k_ == 0
        assert_close(model.predict(X), X @ model.coef_ + model.intercept_)


def test_auto_k_does_not_rest_while_it_gains_or_forgets():
    X, y = linear_data(600, 300, noise=50)
    assert kf.ForwardRegressor(1.0).partial_fit(X, y).k_ > 1
    assert kf.ForwardRegressor(1.0, forgetting_factor=0.9).partial_fit(X[:, :5], y).k_ > 1


def best_alpha(X, Y, intercept):
    def cost(log_alpha):
        return oracle.automatic_cost(X, Y, np.exp(log_alpha), intercept)

    start = min(np.linspace(-30, 30, 41), key=cost)
    return np.exp(minimize_scalar(cost, bounds=(start - 2, start + 2)).x)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("n", "d", "noise"), [(200, 8, 3.0), (200, 8, 0.05), (300, 150, 10.0)])
@pytest.mark.parametrize("unit", [1e-4, 1.0, 1e4])
def test_auto_alpha_maximises_the_evidence(n, d, noise, unit, intercept):
    X, Y = linear_data(n, d, 2, noise)
    X *= unit
    model = kf.ForwardRegressor("auto", fit_intercept=intercept).fit(X, Y)
    assert model.alpha_ == pytest.approx(best_alpha(X, Y, intercept), rel=0.06)
    penalties = model.alpha_ * oracle.column_sizes(X, None, intercept)
    assert_close(model.coef_, oracle.direct_solve(X, Y, penalties, None, intercept)[0].T)


@pytest.mark.parametrize("k", [0.5, "auto"])
def test_a_stream_chooses_alpha_when_its_rows_have_doubled(k):
    X, y = linear_data(300, 6, noise=4)
    whole = kf.ForwardRegressor("auto", k=k).partial_fit(X, y)
    assert whole.alpha_ == pytest.approx(best_alpha(X[:256], y[:256], True), rel=0.06)
    single = kf.ForwardRegressor("auto", k=k)
    predictions = []
    for x, target in zip(X, y, strict=True):
        predictions.append(single.predict_one(x))
        single.learn_one(x, target)
    assert_close(single.predict(X), whole.predict(X))
    assert_close(kf.ForwardRegressor("auto", k=k).prequential(X, y), predictions)


@pytest.mark.parametrize("targets", ["noiseless", "constant"])
def test_auto_alpha_with_nothing_to_penalise(targets):
    X, y = linear_data(200, 5, noise=0)
    y = y if targets == "noiseless" else np.full(200, 3.0)
    X = np.column_stack([X, X[:, 0], np.ones(200)])
    for learn in (kf.ForwardRegressor.fit, kf.ForwardRegressor.partial_fit):
        model = learn(kf.ForwardRegressor("auto", k=0), X, y)
        assert_close(model.predict(X), y, 1e-6)


def test_weights_that_sum_to_one_are_relative():
    X, y = linear_data(500, noise=2)
    plain = kf.ForwardRegressor("auto", k=0).fit(X, y)
    shares = kf.ForwardRegressor("auto", k=0).fit(X, y, np.full(500, 1 / 512))
    assert shares.alpha_ == pytest.approx(plain.alpha_ / 512)
    assert_close(shares.predict(X, return_std=True), plain.predict(X, return_std=True))


@pytest.mark.parametrize("learn", [kf.ForwardRegressor.fit, kf.ForwardRegressor.partial_fit])
def test_a_huge_column_does_not_bury_those_that_vary_later(learn):
    rng = np.random.default_rng(0)
    flags = rng.integers(2, size=(600, 2)) * (np.arange(600) >= 20)[:, None]
    X = np.column_stack([1.7e12 + 8.64e7 * np.arange(600), flags])
    y = flags @ [2, -3] + 0.1 * rng.normal(size=600)
    assert learn(kf.ForwardRegressor("auto"), X, y).score(X, y) > 0.99

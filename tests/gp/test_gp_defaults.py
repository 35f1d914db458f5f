"""With no settings, the sparse GP finds the inputs that matter and has honest error bars."""

import numpy as np
import pytest
from helpers import load_regression
from numpy.testing import assert_array_equal

import kforward as kf

METHODS = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def taught(method, X, y, n_inducing=32, seed=0, **options):
    return getattr(kf.SparseGPRegressor(n_inducing, random_state=seed, **options), method)(X, y)


def covered(model, X, y):
    mean, std = model.predict(X, return_std=True)
    return np.abs(y - mean) < 1.96 * std


def table(n, d, function, noise, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, d))
    return X, function(X) + noise * rng.normal(size=n)


@pytest.mark.full_size
@METHODS
def test_the_interval_on_sarcos(method):
    X, Y, X_test, Y_test = load_regression("sarcos_gpml_small")
    assert 0.92 <= covered(taught(method, X, Y[:, 0], 256), X_test, Y_test[:, 0]).mean() <= 0.98


@pytest.mark.parametrize("key", [lambda X, y: X[:, 0], lambda X, y: y], ids=["input", "target"])
def test_a_sorted_table_is_calibrated_as_a_shuffled_one(key):
    X, y = table(3000, 2, lambda X: np.sin(4 * X[:, 0]) + X[:, 1], 0.5)
    order = np.argsort(key(X[:1500], y[:1500]))
    assert 0.93 < covered(taught("fit", X[order], y[order]), X[1500:], y[1500:]).mean() < 0.97


@METHODS
@pytest.mark.parametrize("rows", [1, 2, 4, 12, 30])
def test_the_interval_is_honest_from_the_first_rows(method, rows):
    shares = []
    for seed in range(20):
        X, y = table(rows + 50, 6, lambda X: 1000 * X.sum(axis=1), 500, seed)
        shares.append(covered(taught(method, X[:rows], y[:rows]), X[rows:], y[rows:]))
    assert np.mean(shares) > 0.87


def test_a_frozen_basis_keeps_its_calibration():
    X, y = table(600, 2, lambda X: np.sin(4 * X[:, 0]), 0.1)
    model = taught("fit", X, y)
    expected = model.predict(X, return_std=True)
    assert_array_equal(model.set_params(learn_basis=False).predict(X, return_std=True), expected)


@pytest.mark.full_size
@METHODS
@pytest.mark.parametrize("seed", range(4))
def test_pumadyn_is_learned_from_every_seed(method, seed):
    X, y, X_test, y_test = load_regression("pumadyn32nm")
    assert taught(method, X, y, 64, seed).score(X_test, y_test) > 0.9


@METHODS
def test_an_interaction_is_found_among_irrelevant_inputs(method):
    X, y = table(3500, 60, lambda X: 3 * X[:, 0] * X[:, 1], 0.2)
    assert taught(method, X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.93  # At best 0.96.


@pytest.mark.parametrize("irrelevant", [0, 10])
def test_a_table_that_is_grouped_by_many_categories(irrelevant):
    X, y = table(2000, 1 + irrelevant, lambda X: np.sin(3 * X[:, 0]), 0.1)
    stores = np.r_[np.arange(1500) // 50, np.arange(500) % 30]
    X, y = np.c_[X, np.eye(30)[stores]], y + np.random.default_rng(1).normal(size=30)[stores]
    model = taught("fit", X[:1500], y[:1500], 96)
    assert model.score(X[1500:], y[1500:]) > 0.98  # At best 0.992.
    assert 0.92 < covered(model, X[1500:], y[1500:]).mean() < 0.985


@pytest.mark.full_size
def test_many_categories_with_the_default_number_of_points():
    X, y = table(2500, 1, lambda X: np.sin(3 * X[:, 0]), 0.1)
    stores = np.arange(2500) % 40
    X, y = np.c_[X, np.eye(40)[stores]], y + np.random.default_rng(1).normal(size=40)[stores]
    assert taught("fit", X[:2000], y[:2000], 256).score(X[2000:], y[2000:]) > 0.98


def test_a_fit_takes_its_scale_from_all_rows():
    X, y = table(2000, 2, lambda X: np.sin(3 * X[:, 0]), 0.05)
    X[:, 1] = np.where(np.arange(2000) < 600, 0, 2500 * (1 + X[:, 1]))
    y += X[:, 1] / 2000
    assert taught("fit", X, y).score(X, y) > 0.99

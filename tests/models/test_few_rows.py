"""The short cuts of wide heads: rows held during the warm-up, and calibration kept current."""

import pickle

import numpy as np
import pytest
from helpers import assert_close, class_data, exported, layer_features, linear_data, snapshot
from oracle import direct_solve, evidence_cost

import kforward as kf

WIDE = {"nodes": "random", "n_layers": 1, "n_nodes": 300, "random_state": 0}


def holds_rows(model):
    return any(
        name.endswith("dual.rows") and len(part) for name, part in exported(model)[1].items()
    )


@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"batch_size": 3}], ids=str)
def test_held_rows_answer_as_a_linear_model_on_the_nodes_does(settings):
    X, Y = linear_data(120, m=2)
    weights = np.random.default_rng(0).uniform(0.5, 2, 120)
    weights[105] = 0
    # The scale is taken at 100 rows, and not again before 151.
    model = kf.EdRVFLRegressor(0.3, k=0.5, **WIDE, **settings).partial_fit(X[:102], Y[:102])
    (F,) = layer_features(model, X)
    linear = kf.ForwardRegressor(0.3, k=0.5, **settings).partial_fit(F[:102], Y[:102])
    model = pickle.loads(pickle.dumps(model))
    later = (Y[102:], weights[102:])
    assert_close(model.prequential(X[102:], *later), linear.prequential(F[102:], *later))
    assert holds_rows(model)
    before = snapshot(model)
    assert_close(model.predict(X, return_std=True), linear.predict(F, return_std=True))
    assert_close(model.predict(X, X[:7]), linear.predict(F, F[:7]))
    assert_close(model.coef_[0], linear.coef_)
    assert_close(model.eta(X[:3])[0], linear.eta(F[:3]))
    assert_close(model.eta_dagger()[0], linear.eta_dagger())
    assert snapshot(model) == before


@pytest.mark.parametrize("rows", [100, 700])
def test_lambda_is_the_evidences_with_few_rows_and_many(rows):
    X, y = linear_data(rows, noise=1.0)
    model = kf.EdRVFLRegressor(k=0, **WIDE).fit(X, y)
    assert holds_rows(model) == (rows == 100)
    (F,) = layer_features(model, X)
    costs = [evidence_cost(F, y, factor * model.alpha_[0], True) for factor in (1, 0.8, 1.25)]
    assert np.argmin(costs) == 0
    theta, level = direct_solve(F, y, model.alpha_[0], None, True)
    assert_close(model.predict(X), (F @ theta + level).ravel())


def test_a_tiny_lambda_takes_the_accurate_route():
    X, y = linear_data(100)
    model = kf.EdRVFLRegressor(1.0, k=0, **WIDE).fit(X, y).set_params(alpha=1e-7)
    (F,) = layer_features(model, X)
    theta, _ = direct_solve(F, y, 1e-7, None, True)
    assert_close(model.coef_[0], theta.ravel(), 1e-6)
    assert not holds_rows(model)
    assert not holds_rows(kf.EdRVFLRegressor(1e-7, k=0, **WIDE).fit(X, y))


def test_no_row_is_held_after_the_warm_up_or_without_one():
    X, y = linear_data(40)
    assert holds_rows(kf.EdRVFLRegressor(1.0, **WIDE, n_warmup=41).partial_fit(X, y))
    assert not holds_rows(kf.EdRVFLRegressor(1.0, **WIDE, n_warmup=40).partial_fit(X, y))
    assert not holds_rows(kf.EdRVFLRegressor(1.0, **WIDE, input_scale=None).partial_fit(X, y))


@pytest.mark.parametrize("settings", [{}, {"forgetting_factor": 0.99}, {"n_nodes": 300}], ids=str)
def test_calibration_from_row_to_row_equals_a_fresh_one(settings):
    X, y = class_data(130, classes=4)
    X += 2 * np.random.default_rng(1).normal(size=X.shape)
    model = kf.EdRVFLClassifier(
        **{"nodes": "random", "n_layers": 2, "n_nodes": 80, "random_state": 0, **settings}
    )
    model.partial_fit(X[:102], y[:102])
    for rows in np.split(np.arange(102, 130), [1, 2, 5, 6, 7, 12, 13, 14, 27]):
        model.partial_fit(X[rows], y[rows])
        fresh = pickle.loads(pickle.dumps(model))
        np.testing.assert_array_equal(model.predict_proba(X[:9]), fresh.predict_proba(X[:9]))

"""ForwardRegressor's coef_std_ and noise_std_, against the posterior written out."""

import numpy as np
import pytest
from helpers import assert_close, linear_data

import kforward as kf


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "settings", [{}, {"solver": "woodbury"}, {"forgetting_factor": 0.98}], ids=str
)
def test_they_are_those_of_the_posterior(settings, intercept):
    X, Y = linear_data(64, 3, m=2)
    weights = 1.0 + np.arange(64) % 3
    model = kf.ForwardRegressor(1e-9 if "forgetting_factor" in settings else 2.0, k=0, **settings)
    model.set_params(fit_intercept=intercept).partial_fit(X, Y, weights)
    weights = weights * model.forgetting_factor ** np.arange(64)[::-1]
    X, Y = (part - intercept * np.average(part, 0, weights) for part in (X, Y))
    inverse = np.linalg.inv(X.T * weights @ X + model.alpha * np.eye(3))
    coef = inverse @ (X.T * weights @ Y)
    squares = weights @ (Y - X @ coef) ** 2 + model.alpha * (coef**2).sum(axis=0)
    noise = np.sqrt(squares / (weights.sum() - intercept))
    assert_close(model.noise_std_, noise)
    assert_close(model.coef_std_, np.outer(noise, np.sqrt(np.diag(inverse))))


def test_small_weights_are_relative_and_one_row_tells_nothing():
    X, y = linear_data()
    plain = kf.ForwardRegressor(1.0).fit(X, y)
    scaled = kf.ForwardRegressor(0.25).fit(X, y, np.full(len(y), 0.25))
    assert plain.coef_std_.shape == plain.coef_.shape
    assert_close(scaled.coef_std_, plain.coef_std_)
    assert_close(scaled.noise_std_, plain.noise_std_)
    for weight in (0, 1):
        first = kf.ForwardRegressor().learn_one(X[0], y[0], weight)
        assert np.isposinf([first.noise_std_, *first.coef_std_]).all()

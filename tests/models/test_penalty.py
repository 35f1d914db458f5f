"""λ under forgetting."""

import numpy as np
import pytest
from helpers import assert_close, linear_data
from late_oracle import penalty_after
from oracle import column_sizes, direct_solve
from scipy.optimize import minimize_scalar
from sklearn.base import clone

import kforward as kf


def best_alpha(X, y, factor):
    """Of the marginal likelihood with faded weights, by a direct solve for each trial."""
    w = factor ** np.arange(len(X))[::-1]
    X = X / np.sqrt(column_sizes(X, w))
    U = np.sqrt(w)[:, None] * (X - w @ X / w.sum())

    def cost(exponent):
        penalty = penalty_after(len(X), np.exp(exponent), factor)
        theta, offset = direct_solve(X, y, penalty, w, True)
        residual = w @ (y - X @ theta[:, 0] - offset) ** 2 + penalty * (theta**2).sum()
        spectrum = np.linalg.eigvalsh(U.T @ U)
        ratio, rows = np.exp(exponent) / X.shape[1], w.sum() ** 2 / (w @ w) - 1
        prior = 0.5 * np.log1p(1 / ratio) + 4 * np.log1p(ratio)
        return rows * np.log(residual) + np.log1p(spectrum / penalty).sum() + prior

    return np.exp(minimize_scalar(cost, bounds=(-20, 10), method="bounded").x)


@pytest.mark.parametrize("factor", [0.95, 0.99, 0.999])
@pytest.mark.parametrize("scale", [0.01, 30])
def test_auto_maximises_the_evidence_of_the_faded_rows(factor, scale):
    X, y = linear_data(523, 4, noise=1)
    X *= scale
    model = kf.ForwardRegressor("auto", forgetting_factor=factor).fit(X, y)
    assert model.alpha_ == pytest.approx(best_alpha(X, y, factor), rel=0.05)
    w, penalty = factor ** np.arange(523)[::-1], penalty_after(523, model.alpha_, factor)
    assert_close(model.coef_, direct_solve(X, y, penalty * column_sizes(X, w), w, True)[0][:, 0])


def test_a_memory_as_short_as_the_model_is_wide_keeps_its_signal():
    X, y = linear_data(3000, 10)
    errors = kf.ForwardRegressor("auto", forgetting_factor=0.9).prequential(X, y) - y
    assert errors[100:].std() < 2 * 0.3


def test_a_stream_that_forgets_goes_on_choosing():
    X, y = linear_data(3072, 4, noise=0.1)
    y[2100:] += 2 * np.random.default_rng(1).normal(size=972)
    whole, cut = (kf.ForwardRegressor("auto", forgetting_factor=0.99) for _ in range(2))
    expected = whole.prequential(X, y)
    assert whole.alpha_ == pytest.approx(best_alpha(X, y, 0.99), rel=0.05)
    parts = [cut.prequential(X[r], y[r]) for r in np.array_split(np.arange(3072), 7)]
    assert_close(np.concatenate(parts), expected)


@pytest.mark.parametrize("factor", [0.99, "auto"])
def test_auto_needs_no_particular_units(factor):
    X, y = linear_data(600, 3)
    y[300:] *= -1
    model = kf.ForwardRegressor("auto", forgetting_factor=factor)
    assert_close(
        clone(model).prequential(X / 2**20, y), clone(model).prequential(X / 2**5, y), 1e-6
    )


@pytest.mark.parametrize("factor", [0.9, 0.99, "auto"])
def test_a_new_alpha_acts_as_if_it_had_always_held(factor):
    X, y = linear_data(203, 3)
    changed = kf.ForwardRegressor(5.0, forgetting_factor=factor).fit(X[:102], y[:102])
    changed.set_params(alpha=0.5).partial_fit(X[102:], y[102:])
    f = changed.forgetting_factor_
    w, penalty = f ** np.arange(203)[::-1], penalty_after(203, changed.alpha_, f)
    U = X - w @ X / w.sum()
    assert changed.alpha_ in (0.5, 0.5 * 1e-2, 0.5 * 1e-4)
    assert_close(changed.eta_dagger(), np.linalg.inv((U.T * w) @ U + penalty * np.eye(3)))


def test_a_network_that_forgets_chooses_too():
    X, y = linear_data(400, 3, noise=0.01)
    model = kf.EdRVFLRegressor(n_nodes=20, n_layers=1, forgetting_factor=0.99, random_state=0)
    first, synonym = (clone(model).set_params(alpha=a).fit(X, y) for a in (0.2, "evidence"))
    assert model.fit(X, y).alpha_[0] < 0.01
    assert model.score(X, y) > first.score(X, y)
    assert synonym.alpha_ == model.alpha_

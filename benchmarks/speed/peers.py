"""Other ways to do our work, each at its best.

Each function prepares its input, untimed, and returns the work to time. The online peers run ridge
with λ = 1 and no intercept, which all of them can.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

Work = Callable[[], Any]


def numpy_loop(X: np.ndarray, y: np.ndarray) -> Work:
    d = X.shape[1]
    outer = np.empty((d, d))

    def work() -> np.ndarray:
        eta, theta, predictions = np.eye(d), np.zeros(d), np.empty(len(X))
        for i, x in enumerate(X):
            g = eta.dot(x)
            gain = g / (1 + g.dot(x))
            predictions[i] = prediction = x.dot(theta)
            theta += (y[i] - prediction) * gain
            eta -= np.dot(gain[:, None], g[None], out=outer)
        return predictions

    return work


def polars_ols(X: np.ndarray, y: np.ndarray) -> Work:
    """Its fastest mode, whose predictions come after each row's update rather than before."""
    import polars as pl
    import polars_ols  # noqa: F401  (Registers the least_squares namespace.)

    frame = pl.DataFrame(X)
    rls = pl.col("y").least_squares.rls(*frame.columns, initial_state_covariance=1.0)
    frame = frame.with_columns(y=y)
    return lambda: frame.select(rls).to_series().to_numpy()


def padasip(X: np.ndarray, y: np.ndarray) -> Work:
    from padasip.filters import FilterRLS

    return lambda: FilterRLS(X.shape[1], mu=1, eps=1.0, w="zeros").run(y, X)[0]


def river(X: np.ndarray, y: np.ndarray) -> Work:
    from river.linear_model import BayesianLinearRegression

    pairs = [(dict(enumerate(x)), t) for x, t in zip(X.tolist(), y.tolist(), strict=True)]
    return row_by_row(BayesianLinearRegression, pairs)


def row_by_row(make: Callable[[], Any], pairs: list[tuple[Any, Any]]) -> Work:
    def work() -> list[Any]:
        model, predictions = make(), []
        for x, target in pairs:
            predictions.append(model.predict_one(x))
            model.learn_one(x, target)
        return predictions

    return work


def statsmodels(X: np.ndarray, y: np.ndarray) -> Work:
    """The Kalman filter alone: `fit` would also smooth."""
    from statsmodels.regression.recursive_ls import RecursiveLS

    d = X.shape[1]
    model = RecursiveLS(y, X)
    model.ssm.initialize_known(np.zeros(d), np.eye(d))
    model.ssm.filter_concentrated = False
    return lambda: model.ssm.filter().forecasts[0]


ONLINE = {
    "polars-ols": polars_ols,
    "NumPy loop": numpy_loop,
    "padasip": padasip,
    "river": river,
    "statsmodels": statsmodels,
}


def bayes_recursion(X: np.ndarray, y: np.ndarray, b: int, sigma: float = 1e-5) -> Work:
    """The paper's (20) to (22), with every product in its cheapest order and none repeated."""
    identity = np.eye(b)

    def harmonic_k(eta: np.ndarray, B: np.ndarray) -> float:
        return b / np.trace(np.linalg.inv(B @ eta @ B.T + sigma * identity))

    def woodbury(eta: np.ndarray, B: np.ndarray, k: float) -> np.ndarray:
        G = B @ eta
        return eta - G.T @ (k * np.linalg.inv(identity + k * (G @ B.T)) @ G)

    def work() -> np.ndarray:
        eta = eta_dagger = np.eye(X.shape[1])
        theta, predictions = np.zeros(X.shape[1]), np.zeros(len(X))
        for i in range(0, len(X) - b, b):
            B, ahead = X[i : i + b], X[i + b : i + 2 * b]
            k_now, k_next = harmonic_k(eta, B), harmonic_k(eta, ahead)
            eta_dagger = woodbury(eta_dagger, B, 1.0)
            eta = woodbury(eta_dagger, ahead, k_next)
            gradient = B.T @ ((1 - k_now) * (B @ theta) - y[i : i + b])
            theta = theta - eta @ (gradient + k_next * (ahead.T @ (ahead @ theta)))
            predictions[i + b : i + 2 * b] = ahead @ theta
        return predictions

    return work


def numpy_network(
    layers: list[np.ndarray], alpha: float, X: np.ndarray, y: np.ndarray, unseen: np.ndarray
) -> Work:
    """Offline edRVFL with our cosine layers: a Gram matrix and a Cholesky solve for each."""

    def work() -> np.ndarray:
        inputs = features = np.vstack([X, unseen])
        targets = np.eye(y.max() + 1, dtype=X.dtype)[y]
        shares, scores = targets.mean(axis=0), 0.0
        for weights in layers:
            hidden = features @ weights[:-1]
            hidden += weights[-1]
            features = np.hstack([np.cos(hidden, out=hidden), inputs])
            train = features[: len(X)]
            mean = train.mean(axis=0)
            gram = train.T @ train - len(X) * np.outer(mean, mean)
            gram[np.diag_indices_from(gram)] += alpha
            theta = linalg.cho_solve(linalg.cho_factor(gram), train.T @ (targets - shares))
            scores = scores + features[len(X) :] @ theta + (shares - mean @ theta)
        return np.argmax(scores, axis=1)

    return work

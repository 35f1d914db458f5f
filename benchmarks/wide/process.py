"""The sparse Gaussian process."""

import math

import numpy as np
from scipy.spatial.distance import cdist

import kforward as kf
from benchmarks.wide.cases import BY_HAND, PLAIN_GP, Case, Draw, add, require_error_near

HELD_OUT = 2000


def curved(draw: Draw, n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = draw.regression(n, d)
    return X, y + np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]


def fit(draw: Draw, n: int, d: int) -> Case:
    """The peer neither searches for its inputs nor calibrates, and makes at most 150 passes."""
    n, d = max(260, draw.size(n)), draw.size(d)
    rows, values = curved(draw, n + HELD_OUT, d)
    X, y, new = rows[:n], values[:n], rows[n:]
    passes = min(150, math.ceil(300 / math.ceil(n / 512)))
    plain = kf.SparseGPRegressor(
        n_passes=passes, length_scale=d**0.5, calibrate=False, random_state=0
    )

    def check(model: kf.SparseGPRegressor) -> None:
        require_error_near(model.predict(new), plain.fit(X, y).predict(new), values[n:])

    return Case(
        f"{n:,} × {d}",
        lambda: kf.SparseGPRegressor(random_state=0).fit(X, y),
        check,
        {PLAIN_GP: {"300 steps": lambda: plain.fit(X, y)}},
    )


def predict(draw: Draw, n: int, d: int) -> Case:
    """The peer has the model's points and length scales, and weights that match its answers."""
    n, d = draw.size(n), draw.size(d)
    X, y = curved(draw, n + 1000, d)
    model, X = kf.SparseGPRegressor(random_state=0).fit(X[n:], y[n:]), X[:n]
    points = model.inducing_points_ / model.length_scale_

    def kernel(rows: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * cdist(rows / model.length_scale_, points, "sqeuclidean"))

    weights = np.linalg.lstsq(np.c_[kernel(X[:2000]), np.ones(2000)], model.predict(X[:2000]))[0]

    def plain() -> np.ndarray:
        blocks = [kernel(X[at : at + 512]) @ weights[:-1] for at in range(0, n, 512)]
        return np.concatenate(blocks) + weights[-1]

    def check(predictions: np.ndarray) -> None:
        np.testing.assert_allclose(predictions, plain(), atol=1e-2)

    return Case(f"{n:,} × {d}", lambda: model.predict(X), check, {BY_HAND: {"SciPy": plain}})


for label, rows in ("small", 300), ("medium", 3000):
    add(f"GP fit, {label}, few inputs", fit, rows, 6)
    add(f"GP fit, {label}", fit, rows, 30)
add("GP predict", predict, 20_000, 10)

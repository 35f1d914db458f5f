"""Long calls against themselves: on two threads, and on ten times the rows."""

from typing import Any

import numpy as np

import kforward as kf
from benchmarks.wide.cases import TENFOLD, THREADS, Case, Draw, add, require_error_near


def call(name: str, X: np.ndarray, y: np.ndarray, threads: int) -> Any:
    """Returns a function that makes the call, and gives predictions of the last rows."""
    if name == "rolling":
        return lambda: kf.rolling(X, y, 1000, n_jobs=threads).forecast[-500:]
    if name == "GP fit":
        model = kf.SparseGPRegressor(random_state=0, n_jobs=threads)
        return lambda: model.fit(X, y).predict(X[-500:])
    model = kf.ForwardRegressor(n_jobs=threads)
    if name == "fit":
        return lambda: model.fit(X, y).predict(X[-500:])
    if name == "predict":
        model.fit(X[:5000], y[:5000])
        return lambda: model.predict(X)[-500:]
    return lambda: kf.ForwardRegressor(n_jobs=threads).prequential(X, y)[-500:]


def threads(draw: Draw, name: str, n: int, d: int) -> Case:
    n, d = draw.size(n), draw.size(d)
    X, y = draw.regression(n, d)
    alone = call(name, X, y, 1)
    return Case(
        f"{n:,} × {d:,}",
        call(name, X, y, 2),
        lambda predictions: np.testing.assert_array_equal(predictions, alone()),
        {THREADS: {"one thread": alone}},
    )


def tenfold(draw: Draw, name: str, n: int, d: int) -> Case:
    n, d = draw.size(n), draw.size(d)
    X, y = draw.regression(10 * n, d)
    tenths = [call(name, X[at : at + n], y[at : at + n], 1) for at in range(0, 10 * n, n)]
    return Case(
        f"{10 * n:,} × {d:,}",
        call(name, X, y, 1),
        lambda predictions: require_error_near(predictions, tenths[-1](), y[-500:]),
        {TENFOLD: {"ten calls": lambda: [tenth() for tenth in tenths]}},
    )


for name, *shape in (
    ("fit", 40_000, 500),
    ("predict", 40_000, 500),
    ("prequential", 5000, 1500),
    ("rolling", 200_000, 20),
    ("GP fit", 2000, 10),
):
    add(f"two threads, {name}", threads, name, *shape)
for name in "fit", "prequential", "rolling":
    add(f"ten times the rows, {name}", tenfold, name, 20_000, 20)

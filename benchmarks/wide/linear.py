"""The linear models, on many rows a call."""

from typing import Any

import numpy as np
import polars as pl
import polars_ols  # noqa: F401  (It gives polars' expressions their least_squares.)
from scipy.linalg import blas
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, RidgeCV

import kforward as kf
from benchmarks.wide import by_hand
from benchmarks.wide.cases import (
    BY_HAND,
    LABELS,
    LIBRARY,
    RLS,
    Case,
    Draw,
    add,
    in_form,
    require_error_near,
)

HELD_OUT = 1000
ALPHAS = np.geomspace(1e-3, 1e5, 17)


def solved(model: Any) -> Any:
    """A model solves when it is first read, and that belongs to the time of its fit."""
    assert model.coef_.size
    return model


def fit(draw: Draw, n: int, d: int, targets: int = 1, form: str = "", each: int = 0) -> Case:
    n, d, targets = draw.size(n), draw.size(d), targets if targets == 1 else draw.size(targets)
    total = n + HELD_OUT
    rows, values = draw.sparse(total, d, each) if each else draw.regression(total, d, targets)
    X, y, new = in_form(rows[:n], form), values[:n], in_form(rows[n:], form)
    peer = RidgeCV(ALPHAS) if n < d else Ridge()

    def ours() -> kf.ForwardRegressor:
        return solved(kf.ForwardRegressor().fit(X, y))

    def check(model: kf.ForwardRegressor) -> None:
        require_error_near(model.predict(new), peer.fit(X, y).predict(new), values[n:])

    peers = {}
    if not (each and d > 1000):  # There Ridge iterates, and is not exact.
        peers[LIBRARY] = {type(peer).__name__: lambda: peer.fit(X, y)}
    if form in ("", "float32"):
        peers[BY_HAND] = {"SciPy": lambda: by_hand.ridge(X, y)}
    return Case(f"{n:,} × {d:,}" + f", {targets} targets" * (targets > 1), ours, check, peers)


def fit_classes(draw: Draw, n: int, d: int, count: int) -> Case:
    n, d, count = draw.size(n), draw.size(d), max(2, draw.size(count))
    rows, labels = draw.classes(n + HELD_OUT, d, count)
    X, y = rows[:n], labels[:n]

    def check(model: kf.ForwardClassifier) -> None:
        ours, theirs = (m.score(rows[n:], labels[n:]) for m in (model, RidgeClassifier().fit(X, y)))
        assert ours >= theirs - 0.03, (ours, theirs)

    peers = {
        LIBRARY: {"RidgeClassifier": lambda: RidgeClassifier().fit(X, y)},
        BY_HAND: {"SciPy": lambda: by_hand.ridge(X, np.eye(count)[y])},
    }
    shape = f"{n:,} × {d:,}, {count} classes"
    return Case(shape, lambda: solved(kf.ForwardClassifier().fit(X, y)), check, peers)


def partial_fit(draw: Draw, calls: int, size: int, d: int, form: str = "") -> Case:
    size, d = draw.size(size), draw.size(d)
    n = calls * size
    X, y = draw.regression(n + HELD_OUT, d)
    parts = [(in_form(X[at : at + size], form), y[at : at + size]) for at in range(0, n, size)]

    def ours() -> np.ndarray:
        model = kf.ForwardRegressor()
        for part in parts:
            model.partial_fit(*part)
        return model.coef_

    def check(coef: np.ndarray) -> None:
        require_error_near(X[n:] @ coef, X[n:] @ by_hand.ridge_in_parts(parts), y[n:])

    peers = {BY_HAND: {"SciPy": lambda: by_hand.ridge_in_parts(parts)}}
    return Case(f"{calls} calls of {size:,} × {d:,}", ours, check, peers)


def prequential(draw: Draw, n: int, d: int) -> Case:
    n, d = draw.size(n), d if d == 12 else draw.size(d)
    X, y = draw.regression(n, d)
    peers = {BY_HAND: {"SciPy": lambda: by_hand.prequential(X, y)}}
    if d == 12:
        frame = pl.DataFrame(X).with_columns(y=y)
        rls = pl.col("y").least_squares.rls(*frame.columns[:-1], initial_state_covariance=1.0)
        peers[RLS] = {"polars-ols": lambda: frame.select(rls)}

    def check(predictions: np.ndarray) -> None:
        require_error_near(predictions, by_hand.prequential(X, y), y)

    return Case(f"{n:,} × {d:,}", lambda: kf.ForwardRegressor().prequential(X, y), check, peers)


def prequential_probabilities(draw: Draw, n: int, d: int, count: int) -> Case:
    n, d = draw.size(n), draw.size(d)
    X, y = draw.classes(n, d, count)

    def check(result: tuple[np.ndarray, np.ndarray]) -> None:
        half = slice(n // 2, None)
        of_truth = result[1][np.arange(n), y][half]
        peer = LogisticRegression().fit(X[: n // 2], y[: n // 2]).predict_proba(X[half])
        require_error_near(of_truth, peer[np.arange(len(peer)), y[half]], 1, 1.25)

    return Case(
        f"{n:,} × {d:,}, {count} classes",
        lambda: kf.ForwardClassifier().prequential(X, y, return_proba=True),
        check,
        {LABELS: {"labels": lambda: kf.ForwardClassifier().prequential(X, y)}},
    )


def predict(draw: Draw, n: int, d: int, form: str = "", each: int = 0) -> Case:
    n, d = draw.size(n), draw.size(d)
    known = max(1000, 2 * d)
    rows, y = draw.sparse(n + known, d, each) if each else draw.regression(n + known, d)
    learned, X = in_form(rows[n:], form), in_form(rows[:n], form)
    model, peer = kf.ForwardRegressor().fit(learned, y[n:]), Ridge().fit(learned, y[n:])
    return Case(
        f"{n:,} × {d:,}",
        lambda: model.predict(X),
        lambda ours: require_error_near(ours, peer.predict(X), y[:n], 1.05 if n > 500 else 1.5),
        {LIBRARY: {"Ridge": lambda: peer.predict(X)}},
    )


def predict_deviations(draw: Draw, n: int, d: int) -> Case:
    n, d = draw.size(n), draw.size(d)
    rows, y = draw.regression(n + 5 * d, d)
    X, learned = rows[:n], rows[n:]
    model, theta = kf.ForwardRegressor().fit(learned, y[n:]), by_hand.ridge(learned, y[n:])
    root = np.asfortranarray(np.linalg.inv(np.linalg.cholesky(learned.T @ learned + np.eye(d))))

    def plain() -> tuple[np.ndarray, np.ndarray]:
        blocks = (blas.dtrmm(1.0, root, X[at : at + 512].T, lower=1) for at in range(0, n, 512))
        leverages = np.concatenate([np.einsum("ji,ji->i", block, block) for block in blocks])
        return X @ theta, 0.5 * np.sqrt(1 + leverages)

    def check(result: tuple[np.ndarray, np.ndarray]) -> None:
        np.testing.assert_allclose(result[1], plain()[1], rtol=0.3)

    peers = {BY_HAND: {"SciPy": plain}}
    return Case(f"{n:,} × {d:,}", lambda: model.predict(X, return_std=True), check, peers)


def predict_classes(draw: Draw, n: int, d: int, count: int, method: str) -> Case:
    n, d, count = draw.size(n), draw.size(d), max(2, draw.size(count))
    rows, y = draw.classes(n + max(2000, 10 * count), d, count)
    X, model = rows[:n], kf.ForwardClassifier().fit(rows[n:], y[n:])
    reference = RidgeClassifier().fit(rows[n:], y[n:])
    peer = reference if method == "predict" else LogisticRegression(max_iter=1).fit(rows[n:], y[n:])

    def check(result: np.ndarray) -> None:
        labels = result if result.ndim == 1 else result.argmax(axis=1)
        assert np.mean(labels == y[:n]) >= reference.score(X, y[:n]) - 0.02

    peers = {LIBRARY: {type(peer).__name__: lambda: getattr(peer, method)(X)}}
    return Case(f"{n:,} × {d:,}, {count} classes", lambda: getattr(model, method)(X), check, peers)


for label, *shape in (
    ("small", 200, 30),
    ("narrow", 500_000, 3),
    ("tall", 200_000, 30),
    ("medium", 20_000, 300),
    ("large", 5000, 1500),
    ("few rows", 300, 2000),
    ("very few rows", 150, 5000),
    ("many targets", 20_000, 30, 300),
):
    add(f"fit, {label}", fit, *shape)
for form in "float32", "pandas", "polars":
    add(f"fit, tall, {form}", fit, 200_000, 30, form=form)
    add(f"fit, medium, {form}", fit, 20_000, 300, form=form)
    add(f"predict, tall, {form}", predict, 200_000, 30, form)
add("fit, sparse", fit, 50_000, 300, each=5)
add("fit, sparse and wide", fit, 10_000, 2000, each=20)
add("fit, classes, tall", fit_classes, 200_000, 30, 2)
add("fit, classes, medium", fit_classes, 20_000, 300, 10)
add("fit, many classes", fit_classes, 10_000, 300, 500)
add("fit, classes, few rows", fit_classes, 300, 2000, 5)
add("partial_fit, small batches", partial_fit, 1000, 16, 30)
add("partial_fit, large batches", partial_fit, 20, 10_000, 30)
add("partial_fit, medium, small batches", partial_fit, 250, 16, 300)
add("partial_fit, medium, large batches", partial_fit, 10, 2000, 300)
add("partial_fit, wide", partial_fit, 12, 256, 1500)
for form in "pandas", "polars":
    add(f"partial_fit, small batches, {form}", partial_fit, 100, 16, 300, form)
    add(f"predict, few rows, {form}", predict, 10, 300, form)
for label, *shape in ("narrow", 200_000, 12), ("medium", 10_000, 300), ("wide", 2000, 1500):
    add(f"prequential, {label}", prequential, *shape)
    add(f"predict, {label}", predict, *shape)
add("prequential, probabilities of 2", prequential_probabilities, 5000, 12, 2)
add("prequential, probabilities of 10", prequential_probabilities, 2000, 60, 10)
add("predict, few rows", predict, 10, 30)
add("predict, sparse", predict, 3000, 1500, each=20)
add("predict, deviations, narrow", predict_deviations, 100_000, 30)
add("predict, deviations, medium", predict_deviations, 10_000, 300)
for method in "predict", "predict_proba":
    add(f"{method}, classes, tall", predict_classes, 200_000, 30, 2, method)
    add(f"{method}, classes, medium", predict_classes, 20_000, 300, 10, method)
    add(f"{method}, many classes", predict_classes, 5000, 300, 500, method)

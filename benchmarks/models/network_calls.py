"""The cost of a network's single rows, and of its eight-bit arithmetic, on letters."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import kforward as kf
from benchmarks.common import show, start_table, timed
from benchmarks.models.networks import standard_letters
from benchmarks.speed.peers import numpy_network


def row_times(nodes: str) -> list[float]:
    """In seconds, in the order of `report_rows`."""
    X, y = standard_letters()

    def new() -> kf.EdRVFLClassifier:
        return kf.EdRVFLClassifier(nodes=nodes, random_state=0)

    def step(row: int, ask: Callable[[Any], Any]) -> float:
        start = time.perf_counter()
        model.learn_one(X[row], y[row])
        ask(X[row - 1 : row])
        return time.perf_counter() - start

    short = timed(lambda: new().prequential(X[:600], y[:600]), 3)[1] / 600
    long = timed(lambda: new().prequential(X, y))[1] / len(y)
    model = new()
    each = [step(row, model.predict) for row in range(1, len(y))]
    asks = model.predict, model.predict_proba
    turns = [[np.mean([step(row, ask) for row in range(1, 51)]) for ask in asks] for _ in range(7)]
    return [short, long, *np.median(turns, axis=0), max(each)]


def report_rows() -> None:
    ours, random = row_times("auto"), row_times("random")
    start_table("milliseconds", "default", "random nodes")
    jobs = (
        "a row of `prequential`, in a stream of 600",
        "the same in a stream of 20,000",
        "`learn_one`, and `predict` of a row",
        "the same with `predict_proba`",
        "the worst of 20,000 such rows",
    )
    for job, *seconds in zip(jobs, ours, random, strict=True):
        show(job, *(f"{1000 * each:.3g}" for each in seconds))


def report_bytes() -> None:
    """NumPy is given the weights and λ. We draw the weights, and at first choose λ too."""
    X, y = standard_letters()
    y = np.unique(y, return_inverse=True)[1]
    start_table("`fit` and `predict`", "`int8`", "float32 NumPy", "ratio", "accuracies")
    for alpha in ("auto", 1.0):
        model = kf.EdRVFLClassifier(alpha, nodes="random", precision="int8", random_state=0)
        labels, ours = timed(lambda m=model: m.fit(X[:15000], y[:15000]).predict(X[15000:]), 3)
        layers = [each.astype(np.float32) for each in model._describe("layers")]
        rows = X.astype(np.float32)
        peer = numpy_network(layers, model.alpha_.mean(), rows[:15000], y[:15000], rows[15000:])
        expected, theirs = timed(peer, 3)
        right = ", ".join(f"{100 * np.mean(each == y[15000:]):.1f}" for each in (labels, expected))
        show(
            f"`alpha={alpha!r}`",
            f"{ours:.2f} s",
            f"{theirs:.2f} s",
            f"{theirs / ours:.2f} ×",
            right,
        )

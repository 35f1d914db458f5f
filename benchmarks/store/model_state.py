"""What saving, loading, merging and unlearning cost, and how exact the last two are (target 1e-9).

python -m benchmarks.store.model_state
"""

import copy
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

import kforward as kf
from benchmarks import answers, common

ROWS = 4000
CASES = {
    "linear, 12 features": (kf.ForwardClassifier(k=1), 12),
    "linear, 1024 features": (kf.ForwardClassifier(k=1), 1024),
    "edRVFL 3 x 1024, 16 features": (
        kf.EdRVFLClassifier(1.0, k=1, input_scale=None, random_state=0),
        16,
    ),
}


def error(model: Any, expected: Any, X: Any) -> float:
    """The largest difference in scores, relative to the largest score."""
    scores = expected.decision_function(X)
    return np.abs(model.decision_function(X) - scores).max() / np.abs(scores).max()


def edit(model: Any, method: str, arguments: tuple[Any, ...], X: Any, expected: Any) -> str:
    times, errors = [], []
    for _ in range(3):
        edited = copy.deepcopy(model)
        start = time.perf_counter()
        getattr(edited, method)(*arguments)
        times.append(time.perf_counter() - start)
        errors.append(error(edited, expected, X))
    answers.agree(errors, 0, 1e-9)
    return f"{1e3 * min(times):.2f} | {max(errors):.0e}"


def measure(model: Any, features: int, path: Path) -> str:
    """Ten classes, in order, so that the two halves hold different ones."""
    rng, half = np.random.default_rng(0), ROWS // 2
    y = np.arange(ROWS) * 10 // ROWS
    X = rng.normal(size=(10, features))[y] + rng.normal(size=(ROWS, features))
    first, second, whole, rest = (
        clone(model).fit(X[rows], y[rows])
        for rows in (slice(half), slice(half, None), slice(None), slice(100, None))
    )
    for fresh, rows in ((whole, slice(None)), (rest, slice(100, None))):
        expected = answers.outputs(fresh, X[rows], y[rows], X[::20])
        answers.agree(fresh.decision_function(X[::20], lookahead=None), expected)

    def check(loaded: Any) -> None:
        assert error(loaded, whole, X[::20]) == 0

    save = common.best_seconds(lambda: whole.save(path), lambda _: check(kf.load(path)))
    load = common.best_seconds(lambda: kf.load(path), check)
    return (
        f"{path.stat().st_size:,} | {1e3 * save:.1f} | {1e3 * load:.1f} "
        f"| {edit(first, 'merge', (second,), X[::20], whole)} "
        f"| {edit(whole, 'unlearn', (X[:100], y[:100]), X[::20], rest)}"
    )


if __name__ == "__main__":
    print(f"{common.processor()}, one thread; times in ms")
    print("| model | file, bytes | save | load | merge | its error | unlearn 100 | its error |")
    with tempfile.TemporaryDirectory() as folder:
        for name, case in CASES.items():
            print(f"| {name} | {measure(*case, Path(folder, 'model.kf'))} |")

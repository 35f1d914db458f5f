"""The speed of ordinary calls, divided by their speed in another installation of kforward.

    python -m benchmarks.project.against_release OTHER_PYTHON [PATTERN]

Each installation runs in its own process, on one thread, and the two take turns. A time is the
processor's, and the least of five turns. It checks no answer: the tests do that.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import kforward as kf

Work = Callable[[], Any]


def numbers(n: int, d: int, classes: int = 0) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    scores = X @ rng.normal(size=(d, classes or 1)) / d**0.5 + 0.3 * rng.normal(size=(n, 1))
    return X, scores.argmax(axis=1) if classes else np.tanh(scores[:, 0])


def table(n: int) -> tuple[pd.DataFrame, np.ndarray]:
    X, y = numbers(n, 4)
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame["time"] = pd.date_range("2020-01-01", periods=n, freq="h")
    frame["kind"] = np.array(list("uvwxyz"))[np.random.default_rng(1).integers(6, size=n)]
    return frame, y + np.sin(np.arange(n) * np.pi / 12)


def call(name: str, method: str, n: int, d: int, **settings: Any) -> Work:
    X, y = numbers(n, d, 5 * name.endswith("Classifier"))
    new = partial(getattr(kf, name), **settings)
    if method in ("fit", "prequential"):
        return lambda: (getattr(model := new(), method)(X, y), model.predict(X[:1]))
    model = new().fit(X[:2000], y[:2000])
    if method == "rows":
        return lambda: [
            (model.predict_one(x), model.learn_one(x, t)) for x, t in zip(X, y, strict=True)
        ]
    return lambda: getattr(model, method)(X)


def stream(name: str, n: int) -> Work:
    frame, y = table(n)
    y = y > 0 if name.endswith("Classifier") else y
    return lambda: getattr(kf, name)(time="time").prequential(frame, y)


def encode(n: int) -> Work:
    frame, _ = table(n)
    return lambda: kf.preprocessing.TableEncoder().fit_transform(frame)


def rolling(n: int, d: int, **settings: Any) -> Work:
    X, y = numbers(n, d)
    return lambda: kf.rolling(X, y, **settings)


def learn_file(n: int, folder: str) -> Work:
    from kforward._cli import main

    X, y = numbers(n, 12)
    path = Path(folder, "rows.csv")
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(path, index=False, float_format="%.6g")

    def work() -> None:
        Path(folder, "m.kf").unlink(missing_ok=True)
        main(["learn", str(path), "--target", "y", "--model", f"{folder}/m.kf"])

    return work


def cases(folder: str) -> dict[str, Callable[[], Work]]:
    found: dict[str, Callable[[], Work]] = {}

    def add(name: str, methods: str, n: int, d: int, **settings: Any) -> None:
        given = "".join(f" {key}={value}" for key, value in settings.items())
        for method in methods.split():
            rows = (
                min(n, 500 if "RVFL" in name or "GP" in name else 5000) if method == "rows" else n
            )
            found[f"{name} {method} d={d}{given}"] = partial(
                call, name, method, rows, d, **settings
            )

    for n, d in (200_000, 4), (100_000, 12), (20_000, 64), (3000, 256), (1500, 1024):
        add("ForwardRegressor", "fit prequential predict rows", n, d)
        add("ForwardRegressor", "prequential", n, d, alpha=1.0, k=1.0)
    for setting in (
        {"alpha": 1.0},
        {"forgetting_factor": "auto"},
        {"forgetting_factor": 0.99},
        {"solver": "woodbury"},
        {"k": "bayes"},
        {"batch_size": 64},
        {"robust": True},
    ):
        add("ForwardRegressor", "prequential", 10_000, 32, **setting)
    add("ForwardClassifier", "fit prequential predict_proba rows", 20_000, 16)
    for setting in {}, {"precision": "single"}, {"precision": "int8"}, {"nodes": "relevant"}:
        add("EdRVFLRegressor", "fit predict", 4000, 16, n_nodes=512, **setting)
    add("EdRVFLClassifier", "fit prequential predict_proba rows", 2000, 16, n_nodes=256)
    add("EmbeddingClassifier", "fit predict", 3000, 384, n_nodes=2048)
    add("SparseGPRegressor", "fit prequential predict rows", 2000, 8, n_inducing=64)
    for name in "StreamRegressor", "StreamClassifier":
        found[f"{name} prequential"] = partial(stream, name, 10_000)
    found["TableEncoder fit_transform"] = partial(encode, 100_000)
    for d in 2, 12:
        found[f"rolling d={d} window"] = partial(rolling, 100_000, d, window=250)
        found[f"rolling d={d} half_life"] = partial(rolling, 100_000, d, half_life=100)
    found["command learn"] = partial(learn_file, 100_000, folder)
    return found


def serve() -> None:
    """Times the case that each line of input names."""
    warnings.simplefilter("ignore")
    answers, sys.stdout = sys.stdout, sys.stderr
    with tempfile.TemporaryDirectory() as folder:
        last, work = "", None
        for name in map(str.strip, sys.stdin):
            if name != last:
                last, work = name, cases(folder)[name]()
            start = time.process_time()
            work()
            print(time.process_time() - start, file=answers, flush=True)


def start(python: str, **environment: str) -> Callable[[str], float]:
    worker = subprocess.Popen(
        [python, __file__, "--serve"],
        env={**os.environ, "OMP_NUM_THREADS": "1", **environment},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def seconds(name: str) -> float:
        print(name, file=worker.stdin, flush=True)
        return float(worker.stdout.readline())

    return seconds


def main(other: str, pattern: str = "") -> None:
    sides, ratios = (start(sys.executable), start(other, PYTHONPATH="")), []
    for name in filter(re.compile(pattern).search, cases("")):
        ours, theirs = np.min([[side(name) for side in sides] for _ in range(5)], axis=0)
        ratios.append(theirs / ours)
        print(f"{ratios[-1]:5.2f} {1000 * ours:8.1f} ms  {name}", flush=True)
    print(f"{statistics.geometric_mean(ratios):5.2f} the geometric mean of {len(ratios)} cases")


if __name__ == "__main__":
    serve() if sys.argv[1] == "--serve" else main(*sys.argv[1:])

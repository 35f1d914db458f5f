"""Ten times the rows, each length in a process of its own so that its peak memory is its own."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import kforward as kf
from benchmarks import answers


def chunk(kind: str) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 128) if kind == "linear" else (1000, 16))
    return X, rng.integers(10, size=len(X))


def learn_chunks(kind: str, chunks: int) -> tuple[float, float, Any]:
    """Seconds, the peak resident memory, and the model."""
    X, y = chunk(kind)
    model = kf.ForwardRegressor() if kind == "linear" else kf.EdRVFLClassifier(n_nodes=256)
    start = time.perf_counter()
    for _ in range(chunks):
        model.prequential(X, y)
    seconds = time.perf_counter() - start
    # Not getrusage, whose peak a child inherits from its parent.
    peak = float(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return seconds, peak, model


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's /proc")
@pytest.mark.parametrize("kind", ["linear", "network"])
def test_ten_times_the_rows(figures: dict[str, float], kind: str) -> None:
    for multiple in (1, 10):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            runs = [pool.submit(learn_chunks, kind, 10 * multiple).result() for _ in range(3)]
        figures[f"{kind} seconds x{multiple}"] = min(seconds for seconds, _, _ in runs)
        figures[f"{kind} memory x{multiple}"] = runs[-1][1]
        X, y = chunk(kind)
        for _, _, model in runs:  # Checked here, where it adds nothing to their peak memory.
            answer = model.predict if kind == "linear" else model.decision_function
            expected = answers.outputs(model, X, y, X[:100], times=10 * multiple)
            answers.agree(answer(X[:100], lookahead=None), expected)

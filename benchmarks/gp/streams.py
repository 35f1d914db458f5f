"""SparseGPRegressor on streams: single passes in a given order, memory, and the cost of a row.

python -m benchmarks.gp.streams [--seed N]
"""

import argparse
import math
import pickle
from functools import partial
from pathlib import Path

import data_sets
import numpy as np

import kforward as kf
from benchmarks.common import best_seconds, processor
from benchmarks.gp.splits import scores

Result = dict[str, dict[str, float]]


def single_passes(seed: int) -> Result:
    """kin40k in two orders, with the posterior's own intervals."""
    X, Y, X_test, Y_test = data_sets.regression("kin40k", float)
    new = partial(kf.SparseGPRegressor, calibrate=False, random_state=seed)
    orders = {
        "shuffled": np.random.default_rng(seed).permutation(len(X)),
        "sorted by one input": np.argsort(X[:, 0]),
    }
    return {
        label: scores(Y_test, *new().partial_fit(X[order], Y[order]).predict(X_test, True))
        for label, order in orders.items()
    }


def resident_mebibytes() -> float:
    """NaN where the system does not say."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    sizes = [int(line.split()[1]) / 1024 for line in lines if line.startswith("VmRSS")]
    return sizes[0] if sizes else math.nan


def long_stream(seed: int) -> Result:
    """Memory along a stream, and the cost of single rows, with M = 256 and 8 inputs."""
    rng = np.random.default_rng(seed)
    model = kf.SparseGPRegressor(random_state=seed)
    results = {}
    for call in range(1, 101):
        X = rng.normal(size=(5120, 8))
        y = np.sin(X.sum(axis=1) / 2) + 0.1 * rng.normal(size=len(X))
        model.partial_fit(X, y)
        if call in (10, 100):
            results[f"after {model.n_samples_seen_:,} rows"] = {
                "process MiB": resident_mebibytes(),
                "pickle MiB": len(pickle.dumps(model)) / 2**20,
            }

    def alternate() -> list[float]:
        predictions = []
        for x, target in zip(X, y, strict=True):
            predictions.append(model.predict_one(x))
            model.learn_one(x, target)
        return predictions

    def check(predictions: list[float]) -> None:
        """They explain nine tenths of the true function's variance."""
        truth = np.sin(X.sum(axis=1) / 2)
        assert np.mean((predictions - truth) ** 2) < 0.1 * truth.var()

    timed = {
        "predict_one, learn_one": alternate,
        "predict_one": lambda: [*map(model.predict_one, X)],
    }
    results["µs a row"] = {
        name: 1e6 * best_seconds(work, check) / len(X) for name, work in timed.items()
    }
    return results


def report(title: str, results: Result) -> None:
    print(f"\n{title}")
    for label, values in results.items():
        print(f"  {label}: " + ", ".join(f"{what} {x:.4g}" for what, x in values.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    print(f"{processor()}, one thread, kforward's {kf.instruction_set()} build")
    report("kin40k, one pass", single_passes(seed))
    report("a long stream", long_stream(seed))


if __name__ == "__main__":
    main()

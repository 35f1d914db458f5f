"""kf.dask.fit on one worker against two, and against fit in one process.

The rows are already in the workers' memory, so the times are those of learning and merging.

python -m benchmarks.adapters.dask_workers
"""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import kforward as kf
from benchmarks import answers, common

PARTITIONS = 8
CASES = {
    "linear, 12 features": (kf.ForwardRegressor(), 8_000_000, 12),
    "linear, 128 features": (kf.ForwardRegressor(), 800_000, 128),
    "edRVFL 3 x 1024, 16 features": (kf.EdRVFLRegressor(random_state=0), 40_000, 16),
}


def make_data(rows: int, features: int) -> tuple[Any, Any]:
    rng, chunk = da.random.default_rng(0), rows // PARTITIONS
    X = rng.standard_normal((rows, features), chunks=(chunk, features))
    return X, np.sin(X[:, 0]) + X[:, 1] + rng.standard_normal(rows, chunks=chunk)


def make_check(model: Any, rows: int, features: int) -> Callable[[Any], None]:
    """One direct solve serves every run: they share their layers, scale and nearly their λ."""
    X, y = da.compute(*make_data(rows, features))
    unseen = np.random.default_rng(1).normal(size=(100, features))
    expected = answers.outputs(model.fit(X, y), X, y, unseen)

    def check(fitted: Any) -> None:
        assert fitted.n_samples_seen_ == rows
        tolerance = 1e-3 if fitted.alpha == "auto" else 1e-7
        answers.agree(fitted.predict(unseen, lookahead=None), expected, tolerance)

    return check


def local_seconds(check: Any, model: Any, rows: int, features: int) -> float:
    X, y = da.compute(*make_data(rows, features))
    return common.best_seconds(lambda: model.fit(X, y), check, 2)


def cluster_seconds(client: Client, check: Any, model: Any, rows: int, features: int) -> float:
    X, y = client.persist(list(make_data(rows, features)))
    wait([X, y])
    return common.best_seconds(lambda: kf.dask.fit(model, X, y), check, 2)


def main() -> None:
    checks = {name: make_check(*case) for name, case in CASES.items()}
    seconds = {name: [local_seconds(checks[name], *case)] for name, case in CASES.items()}
    for workers in (1, 2):
        with (
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            ) as cluster,
            Client(cluster) as client,
        ):
            for name, case in CASES.items():
                seconds[name].append(cluster_seconds(client, checks[name], *case))
    print(f"{common.processor()}, {PARTITIONS} partitions, one thread a worker")
    print("| model | rows | fit, s | 1 worker | 2 workers | speed-up | worker-hours for 1e9 rows |")
    for name, (local, one, two) in seconds.items():
        rows = CASES[name][1]
        print(
            f"| {name} | {rows:,} | {local:.2f} | {one:.2f} | {two:.2f} | {one / two:.2f} "
            f"| {2 * two * 1e9 / rows / 3600:.3g} |"
        )


if __name__ == "__main__":
    main()

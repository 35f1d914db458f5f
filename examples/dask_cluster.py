"""Fit a million rows on a local cluster of two workers. Needs the dask extra."""

import dask.array as da
from distributed import Client, LocalCluster

import kforward as kf


def main() -> None:
    rng = da.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 4), chunks=(125_000, 4))
    y = X @ [2.0, -1.0, 0.5, 0.0] + 10 + rng.normal(size=1_000_000, chunks=125_000)
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster),
    ):
        model = kf.dask.fit(kf.ForwardRegressor(), X, y)
    print(f"{model.n_samples_seen_:,} rows, alpha {model.alpha_:.2f}")
    print(f"weights {model.coef_.round(2)}, intercept {model.intercept_:.2f}")


if __name__ == "__main__":  # Workers import this file.
    main()

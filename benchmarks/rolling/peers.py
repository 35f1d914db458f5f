"""kf.rolling beside polars-ols, polars-ds and statsmodels: errors, speed and memory.

python -m benchmarks.rolling.peers [errors] [speed] [scaling] [memory]
"""

import os

os.environ["POLARS_MAX_THREADS"] = "1"  # It is read once, at import.

import argparse
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl
import polars_ds
import polars_ols
from numpy.typing import NDArray
from statsmodels.regression.rolling import RollingOLS
from threadpoolctl import threadpool_limits
from window_oracle import by_qr, exactly, market

import kforward as kf
from benchmarks.common import processor

Floats = NDArray[np.float64]
Slopes = Callable[[], Floats]  # Unpacking a peer's result is no part of its time.
WINDOW = 250


def frame_of(X: Floats, y: Floats) -> pl.DataFrame:
    return pl.DataFrame(X, orient="row").with_columns(y=y)


def features_of(frame: pl.DataFrame) -> list[str]:
    return [name for name in frame.columns if name not in ("y", "group")]


def in_groups(frame: pl.DataFrame, fit: pl.Expr) -> pl.Series:
    return frame.select(fit.over("group") if "group" in frame else fit).to_series()


def ours(frame: pl.DataFrame, window: int, n_jobs: int = 1) -> Slopes:
    fit = kf.rolling(frame, "y", window, by="group" if "group" in frame else None, n_jobs=n_jobs)
    if fit.coef.shape[1] <= 12:
        assert np.isfinite(fit.coef_std[-1]).all()
    return lambda: fit.coef


def by_polars_ols(frame: pl.DataFrame, window: int) -> Slopes:
    names, settings = features_of(frame), polars_ols.RollingKwargs(window_size=window)
    fit = polars_ols.compute_rolling_least_squares(
        "y", *names, add_intercept=True, mode="coefficients", rolling_kwargs=settings
    )
    found = in_groups(frame, fit)
    return lambda: found.struct.unnest().to_numpy()[:, : len(names)]


def by_polars_ds(frame: pl.DataFrame, window: int) -> Slopes:
    names = features_of(frame)
    fit = polars_ds.rolling_lin_reg(*names, target="y", window_size=window, add_bias=True)
    found = in_groups(frame, fit).struct.field("coeffs")
    return lambda: found.list.to_array(len(names) + 1).to_numpy()[:, :-1]


def by_statsmodels(frame: pl.DataFrame, window: int) -> Slopes:
    X = frame.select(*features_of(frame), one=1.0).to_numpy()
    params = RollingOLS(frame["y"].to_numpy(), X, window).fit(params_only=True).params
    return lambda: params[:, :-1]


LIBRARIES = {
    "kforward": ours,
    "polars-ols": by_polars_ols,
    "polars-ds": by_polars_ds,
    "statsmodels": by_statsmodels,
}


def table(*header: str) -> None:
    print()
    row(*header)
    print("|---" * len(header) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def hard_cases() -> Iterator[tuple[str, Floats, Floats]]:
    X, y = market(1000)
    yield "ordinary", X, y
    for power in (8, 12):
        spiked = X.copy()
        spiked[700, 0] = 10.0**power
        yield f"after one x = 1e{power}", spiked, y
    yield "x is Unix time", np.c_[1.7e9 + np.arange(1000), X[:, 1]], y + np.arange(1000)
    close = np.c_[X[:, 0], X[:, 0] + 1e-6 * X[:, 1]]
    yield "columns collinear to 1e-6", close, y - 2 * X[:, 1] + 2 * close[:, 1]
    yield "noise of 1e-10", *market(1000, noise=1e-10)
    steps, noise = np.random.default_rng(0).normal(size=(2, 10_000_000))
    walk = np.cumsum(steps)
    yield "end of a walk of 1e7 rows", walk[:, None], 2 * walk + noise


def errors() -> None:
    """The worst relative error in 25 windows of 50 rows, against arithmetic with 80 digits."""

    def worst(found: object, right: list[Floats]) -> str:
        error = np.abs(np.divide(found, right) - 1).max()
        return f"{error:.0e}" if np.isfinite(error) else "NaN"

    table("slopes", *LIBRARIES, "QR alone", "kforward's errors", "QR's errors")
    for name, X, y in hard_cases():
        lasts = np.arange(len(y) - 241, len(y), 10)
        windows = [(X[last - 49 : last + 1], y[last - 49 : last + 1]) for last in lasts]
        coef, std, _ = zip(*(exactly(*window) for window in windows), strict=True)
        qr_coef, qr_std, _ = zip(*(by_qr(*window) for window in windows), strict=True)
        frame, cells = frame_of(X, y), []
        for library in LIBRARIES.values():
            # statsmodels starts afresh every 5,000 rows, and would take minutes over the walk.
            part = frame.tail(20_000) if library is by_statsmodels else frame
            cells.append(worst(library(part, 50)()[lasts - len(y)], [*coef]))
        our_std = kf.rolling(X, y, 50).coef_std[lasts]
        row(name, *cells, worst(qr_coef, [*coef]), worst(our_std, [*std]), worst(qr_std, [*std]))


def race(works: dict[str, Callable[[], object]], clock: Callable[[], float]) -> dict[str, float]:
    """The best of three rounds. They take turns, so that a busy spell slows all alike."""
    best = dict.fromkeys(works, np.inf)
    for _ in range(3):
        for name, work in works.items():
            start = clock()
            result = work()
            best[name] = min(best[name], clock() - start)
            del result
    return best


def rates(rows: int, seconds: dict[str, float]) -> list[str]:
    return [f"{float(f'{rows / each:.3g}'):,.0f}" for each in seconds.values()]


def against_peers(name: str, frame: pl.DataFrame, clock: Callable[[], float]) -> None:
    fast = {key: LIBRARIES[key] for key in ("kforward", "polars-ols", "polars-ds")}
    sample = frame.filter(group=0) if "group" in frame else frame.head(1000)
    expected = ours(sample, WINDOW)()[-1]
    for library in LIBRARIES.values():
        np.testing.assert_allclose(library(sample, WINDOW)()[-1], expected, rtol=1e-6)
    seconds = race({key: partial(fit, frame, WINDOW) for key, fit in fast.items()}, clock)
    slow = race({"statsmodels": partial(by_statsmodels, sample, WINDOW)}, clock)
    ratio = min(seconds["polars-ols"], seconds["polars-ds"]) / seconds["kforward"]
    row(name, *rates(len(frame), seconds), *rates(len(sample) - WINDOW, slow), f"{ratio:.1f} ×")


def panel(groups: int, interleaved: bool) -> pl.DataFrame:
    rows = np.arange(groups * 1000)
    keys = rows % groups if interleaved else rows // 1000
    return frame_of(*market(len(rows), 3)).with_columns(group=keys)


def speed(clock: Callable[[], float], share: float) -> None:
    """Rows a second with one thread. Only kforward's include standard errors, up to d = 12."""
    table("rows a second, W = 250", *LIBRARIES, "kforward / faster peer")
    sizes = {1: 1_000_000, 3: 1_000_000, 5: 1_000_000, 12: 400_000, 32: 100_000, 100: 40_000}
    for features, rows in sizes.items():
        against_peers(f"d = {features}", frame_of(*market(int(rows * share), features)), clock)
    groups = int(5000 * share)
    for name, interleaved in [("groups", False), ("interleaved groups", True)]:
        against_peers(f"d = 3, {groups:,} {name}", panel(groups, interleaved), clock)


def scaling(clock: Callable[[], float], share: float) -> None:
    windows = (50, 250, 1000, 5000, 50_000)
    table("ns a row", *(f"W = {window:,}" for window in windows), "slowest / fastest")
    for features, rows in [(1, 2_000_000), (3, 2_000_000), (12, 1_000_000)]:
        frame = frame_of(*market(int(rows * share), features))
        seconds = race({str(w): partial(ours, frame, w) for w in windows}, clock).values()
        cells = (f"{1e9 * each / len(frame):.0f}" for each in seconds)
        row(f"d = {features}", *cells, f"{max(seconds) / min(seconds):.2f} ×")

    X, y = market(int(200_000 * share), 3)
    times = np.cumsum(np.random.default_rng(0).exponential(size=len(y)))
    kinds = {
        "rows": {"window": WINDOW},
        "time": {"window": WINDOW, "time": times},
        "expanding": {"window": None},
        "half-life": {"half_life": WINDOW},
        "White": {"window": WINDOW, "covariance": "white"},
        "Newey–West": {"window": WINDOW, "covariance": "newey-west"},
    }
    works = {name: partial(kf.rolling, X, y, **given) for name, given in kinds.items()}
    works["live"] = lambda: kf.RollingRegressor(WINDOW).prequential(X, y)
    table("d = 3", *works)
    row("rows a second", *rates(len(y), race(works, clock)))

    os.environ.pop("OMP_NUM_THREADS", None)  # It caps n_jobs.
    frame = panel(int(5000 * share), interleaved=False)
    seconds = race({str(n): partial(ours, frame, WINDOW, n) for n in (1, 2)}, time.perf_counter)
    print(f"\nTwo threads on the groups: {seconds['1'] / seconds['2']:.2f} ×")


def resident_peak() -> int:
    """Bytes since the last call, on Linux."""
    with open("/proc/self/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    with open("/proc/self/clear_refs", "w") as marks:
        marks.write("5")
    return 1024 * peak


def memory() -> None:
    """The rise in resident memory, less the array of results."""
    sizes = (1_000_000, 4_000_000)
    table("MB beyond input and output", *(f"{rows:,} rows" for rows in sizes))
    found: dict[str, list[str]] = {}
    for rows in sizes:
        X, y = market(rows, 3)
        order = np.arange(rows)
        kinds = {
            "rows": {"window": WINDOW},
            "expanding": {"window": None},
            "time": {"window": "1h", "time": order.astype("M8[s]")},
            "groups": {"window": WINDOW, "by": order // 1000},
            "interleaved groups": {"window": WINDOW, "by": order % 1000},
        }
        for name, given in kinds.items():
            kf.rolling(X[:9], y[:9])
            resident_peak()
            before = resident_peak()
            tracemalloc.start()  # It sees NumPy's arrays, and so the results.
            fit = kf.rolling(X, y, **given)
            results = max(trace.size for trace in tracemalloc.take_snapshot().traces)
            tracemalloc.stop()
            found.setdefault(name, []).append(f"{(resident_peak() - before - results) / 1e6:.1f}")
            del fit
    for name, cells in found.items():
        row(name, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="errors, speed, scaling or memory; default: all")
    parser.add_argument(
        "--busy", action="store_true", help="a fifth of the rows, by processor time"
    )
    options = parser.parse_args()
    timing = (time.process_time, 0.2) if options.busy else (time.perf_counter, 1.0)
    parts = {
        "errors": errors,
        "speed": partial(speed, *timing),
        "scaling": partial(scaling, *timing),
        "memory": memory,
    }
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()!r}")
    print(f"{processor()}, {kf.instruction_set()}")
    with threadpool_limits(1):
        for name in options.parts or parts:
            parts[name]()


if __name__ == "__main__":
    main()

"""StreamRegressor and StreamClassifier with their defaults, on raw frames, beside river.

python -m benchmarks.models.forecasting [accuracy] [intervals] [ahead] [log_loss] [speed] [picture]
"""

import pickle
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

import data_sets
import numpy as np
import pandas as pd
from river import datasets, forest, linear_model, preprocessing
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import kforward as kf
from benchmarks import common
from benchmarks.common import show, start_table, timed

# The best on river's own leaderboard, over all its models.
RIVER_BEST = {"Bananas": 88.94, "Phishing": 91.35, "ImageSegments": 90.17, "ChickWeights": 23.11}
SEEDS = range(3)


@cache
def stream(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    if name[0].isupper():  # One of river's.
        rows, labels = zip(*getattr(datasets, name)(), strict=True)
        return pd.DataFrame(rows), np.array(labels)
    table = pd.read_csv(data_sets.path(f"streams/{name}.csv.gz"))
    return table.iloc[:, :-1], table.iloc[:, -1].to_numpy()


def spread(values: Iterable[float], form: str) -> str:
    """The mean over the seeds, and the range if it shows."""
    numbers = list(values)
    low, high = (format(end, form) for end in (min(numbers), max(numbers)))
    return format(np.mean(numbers), form) + f" ({low} to {high})" * (low != high)


def beside_best_member(reports: list[Any]) -> str:
    ratios = [r.error / min(member.error for member in r.members.values()) for r in reports]
    return spread(ratios, ".2f")


def accuracy() -> None:
    """Every row counts from the first whose forecast could use a label."""
    start_table("stream", "MAE", "last target", "river's best", "target", "beside its best member")
    for name, delay, target in [
        ("bike_hourly", 0, "≤ 28"),
        ("bike_hourly", 24, "≤ 45"),
        ("trump_approval", 0, "≤ 0.97 × the last target"),
        ("ChickWeights", 0, "≤ river's best"),
        ("AirlinePassengers", 0, ""),
        ("WaterFlow", 0, ""),
    ]:
        X, y = stream(name)
        errors, reports = [], []
        for seed in SEEDS:
            model = kf.StreamRegressor(delay=delay, random_state=seed)
            errors.append(np.abs(model.prequential(X, y) - y)[delay + 1 :].mean())
            reports.append(model.report())
        last = np.abs(y[delay + 1 :] - y[: -delay - 1]).mean()
        title = name + f", delay={delay}" * bool(delay)
        cells = (spread(errors, ".3g"), f"{last:.3g}", RIVER_BEST.get(name, ""), target)
        show(title, *cells, beside_best_member(reports))

    start_table(
        "stream", "accuracy", "last label", "river's best", "target", "beside its best member"
    )
    for name in ("elec2", "noaa_weather", "Bananas", "Phishing", "ImageSegments"):
        X, y = stream(name)
        scores, reports = [], []
        for seed in SEEDS:
            model = kf.StreamClassifier(random_state=seed)
            scores.append(100 * (model.prequential(X, y) == y)[1:].mean())
            reports.append(model.report())
        best = {"elec2": 90.64, **RIVER_BEST}.get(name, "")
        target = "≥ 91.0" if name == "elec2" else "≥ river's best" * bool(best)
        last = f"{100 * (y[1:] == y[:-1]).mean():.1f}"
        show(name, spread(scores, ".1f"), last, best, target, beside_best_member(reports))


def intervals() -> None:
    """Targets: 89 to 91%, at least 80% in every hour; with outliers, MAE within 5% and width
    within 10%. Rows whose band is still infinite do not count."""
    X, y = stream("bike_hourly")
    outliers = np.zeros(len(y), bool)
    outliers[np.random.default_rng(0).choice(len(y), len(y) // 500, replace=False)] = True
    names = ("coverage", "worst hour", "mean width", "MAE with outliers", "width with them")
    start_table("bike_hourly, 90% band", *names)
    for delay in (0, 24):
        (clean, lower, upper), (dirty, low, high) = (
            kf.StreamRegressor(delay=delay, random_state=0).prequential(X, given, level=0.9)
            for given in (y, np.where(outliers, 99999, y))
        )
        finite = np.isfinite(upper) & np.isfinite(high)
        covered = pd.Series((lower <= y) & (y <= upper))[finite]
        others = finite & ~outliers
        width = (upper - lower)[others].mean()
        show(
            f"delay={delay}",
            f"{covered.mean():.1%}",
            f"{covered.groupby(X['hr']).mean().min():.1%}",
            f"{width:.0f}",
            f"{np.abs(dirty - y)[others].mean() / np.abs(clean - y)[others].mean():.3f} ×",
            f"{(high - low)[others].mean() / width:.3f} ×",
        )


def ahead() -> None:
    """A week is predicted before it is learned, from each of 50 origins in the second year."""
    X, y = stream("bike_hourly")
    first, week = len(y) - 50 * 173, 168
    model, errors, covered = kf.StreamRegressor(random_state=0).fit(X[:first], y[:first]), [], []
    for origin in range(first, len(y), 173):
        rows, real = X[origin : origin + week], y[origin : origin + week]
        lower, upper = model.predict_interval(rows)
        errors.append(np.abs([model.predict(rows), y[origin - week : origin]] - real))
        covered.append((lower <= real) & (real <= upper))
        model.partial_fit(X[origin : origin + 173], y[origin : origin + 173])
    start_table("bike_hourly, rows ahead", "MAE", "168 rows before", "coverage of the 90% band")
    for a, b in [(1, 6), (7, 24), (25, 168)]:
        ours, naive = np.array(errors)[:, :, a - 1 : b].mean(axis=(0, 2))
        show(
            f"{a} to {b}",
            f"{ours:.1f}",
            f"{naive:.1f}",
            f"{np.array(covered)[:, a - 1 : b].mean():.0%}",
        )


def dicts(X: pd.DataFrame, y: np.ndarray) -> list[tuple[dict[str, Any], Any]]:
    return list(zip(X.to_dict("records"), y.tolist(), strict=True))


def log_loss() -> None:
    """Probabilities are kept above 1e-15, and the first row does not count."""
    start_table("log loss", "kforward", "river's logistic regression", "its adaptive random forest")
    for name in ("elec2", "noaa_weather"):
        X, y = stream(name)
        shares = kf.StreamClassifier(random_state=0).prequential(X, y, return_proba=True)[1]
        said = [shares[np.arange(len(y)), y]]
        logistic = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        for peer in (logistic, forest.ARFClassifier(seed=0)):
            said.append([])
            for x, label in dicts(X, y.astype(bool)):
                said[-1].append(peer.predict_proba_one(x).get(label, 0.0))
                peer.learn_one(x, label)
        show(name, *(f"{-np.log(np.maximum(own[1:], 1e-15)).mean():.3f}" for own in said))


def row_by_row(model: Any, rows: list[tuple[dict[str, Any], Any]]) -> None:
    for x, label in rows:
        model.predict_one(x)
        model.learn_one(x, label)


def speed() -> None:
    """Whole streams from a blank model, on one thread. The forest gets the numeric columns, and
    only bike_hourly's first 5,000 rows, on which it is faster than on the rest."""
    print(f"\n{common.processor()}")
    start_table(
        "rows a second", "river's forest", "prequential (target 10 ×)", "dicts (target 3 ×)"
    )
    for name in ("bike_hourly", "elec2", "noaa_weather", "Phishing"):
        show(name, *rates(name))

    start_table("seconds of fit", "ours", "HistGradientBoosting", "its time (target 1.5 ×)")
    for name in ("elec2", "noaa_weather", "Phishing", "bike_hourly"):
        show(name, *fit_times(name))

    start_table("rows", "seconds", "bytes saved")
    X, y = stream("elec2")
    for copies in (1, 10):
        table, model = pd.concat([X] * copies), kf.StreamClassifier(random_state=0)
        taken = timed(lambda: model.fit(table, np.tile(y, copies)), 2)[1]  # noqa: B023
        show(f"{len(table):,}", f"{taken:.2f}", f"{len(pickle.dumps(model)):,}")


def rates(name: str) -> list[str]:
    X, y = stream(name)
    regresses = name == "bike_hourly"
    ours = kf.StreamRegressor if regresses else kf.StreamClassifier
    theirs = forest.ARFRegressor if regresses else forest.ARFClassifier
    rows, numeric = dicts(X, y), dicts(X.select_dtypes("number"), y)[: 5000 if regresses else None]
    peer = len(numeric) / timed(lambda: row_by_row(theirs(seed=0), numeric), 2)[1]
    whole = len(y) / timed(lambda: ours(random_state=0).prequential(X, y), 3)[1]
    single = len(y) / timed(lambda: row_by_row(ours(random_state=0), rows), 2)[1]
    return [f"{peer:,.0f}", *(f"{rate:,.0f} ({rate / peer:.1f} ×)" for rate in (whole, single))]


def fit_times(name: str) -> list[str]:
    X, y = stream(name)
    regresses, numbers = name == "bike_hourly", X.select_dtypes("number")
    ours = kf.StreamRegressor if regresses else kf.StreamClassifier
    theirs = HistGradientBoostingRegressor if regresses else HistGradientBoostingClassifier
    with threadpool_limits(1):
        peer = timed(lambda: theirs(random_state=0).fit(numbers, y), 3)[1]
    own = timed(lambda: ours(random_state=0).fit(X, y), 3)[1]
    return [f"{own:.3f}", f"{peer:.3f}", f"{peer / own:.1f} ×"]


def picture() -> None:
    X, y = stream("bike_hourly")
    times = pd.to_datetime(X["dteday"]) + pd.to_timedelta(X["hr"], "h")
    rows = times < "2012-10-15"
    band = kf.StreamRegressor(delay=24, random_state=0).prequential(X[rows], y[rows], level=0.9)
    real = pd.Series(y[rows], name="rentals an hour")
    ax = kf.plot.forecast(*band, y=real, time=times[rows], last=240)
    ax.figure.savefig(common.ROOT / "docs" / "figures" / "forecast.png", dpi=110)


if __name__ == "__main__":
    parts = (accuracy, intervals, ahead, log_loss, speed, picture)
    for part in sys.argv[1:] or [part.__name__ for part in parts[:-1]]:
        {own.__name__: own for own in parts}[part]()

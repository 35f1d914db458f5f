"""Forecaster with its defaults, beside statsforecast's AutoETS, mlforecast and LightGBM.

python -m benchmarks.models.panels [accuracy] [prices] [update] [scaling] [picture] [--whole]

It needs the extra bench-forecast. Every side gets one thread, and times are processor times. Ours
is told the horizon and the columns; the peers are told the season too. AutoETS would take several
minutes, so it gets every nth series of a panel, and its time is scaled by the rows. With --whole it
gets them all.
"""

import os
import pickle
import sys

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import data_sets
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from mlforecast.target_transforms import Differences, LocalStandardScaler
from statsforecast import StatsForecast
from statsforecast.models import AutoETS

import kforward as kf
from benchmarks import common
from benchmarks.common import show, start_table, timed
from benchmarks.models.panel_errors import error

PANELS = ("M3 monthly", "Tourism quarterly", "hospital", "m4_hourly", "M3 yearly", "carparts")
# The ensembles of Lago et al. (2021), from their published forecasts.
LEAR = {"NP": 1.74, "DE": 3.61, "PJM": 3.01, "FR": 3.98}
TEST_HOURS, ROWS_FOR_AUTOETS = 728 * 24, 12_000
COLUMNS = {"id_col": "id", "time_col": "time", "target_col": "y"}


def boosting(season: int, counts: bool = False) -> MLForecast:
    """Lags over two seasons, or a week of hours. Series are differenced by the season and scaled,
    as mlforecast's guide advises, unless they are sparse counts."""
    lags = (
        [*range(1, 25), *range(48, 169, 24)]
        if season == 24
        else [*range(1, max(4, 2 * season) + 1)]
    )
    return MLForecast(
        {"forecast": LGBMRegressor(n_jobs=1, verbose=-1)},
        freq=1,
        lags=lags,
        lag_transforms={1: [RollingMean(max(3, season))]},
        target_transforms=None if counts else [Differences([season]), LocalStandardScaler()],
    )


def coverage(made: pd.DataFrame, steps: pd.Series) -> str:
    inside = made["y"].between(made["lower_90"], made["upper_90"]).groupby(steps).mean()
    return f"{inside.iloc[0]:.1%}; {inside.iloc[-1]:.1%}"


def accuracy() -> None:
    start_table(
        *(
            "panel",
            "ours",
            "LightGBM",
            "AutoETS (ours on its series)",
            "90% band: first; last step",
        ),
        *("seconds", "LightGBM's time", "AutoETS's time"),
    )
    for name in PANELS:
        show(name, *one_panel(name))


def one_panel(name: str) -> list[str]:
    table, season, horizon = data_sets.panel(name)
    is_test = table["time"] > table["time"].max() - horizon
    train, test = table[~is_test], table[is_test]
    ours, seconds = timed(
        lambda: kf.Forecaster(horizon, time="time", by="id").fit(train).forecast(levels=0.9), 3
    )
    trees = boosting(season, counts=name == "carparts")
    boosted, boosting_seconds = timed(lambda: trees.fit(train, **COLUMNS).predict(horizon), 2)
    some = train[
        train["id"] % (1 if "--whole" in sys.argv else 1 + len(train) // ROWS_FOR_AUTOETS) == 0
    ]
    ets = StatsForecast([AutoETS(season_length=season, alias="forecast")], freq=1)
    smoothed, ets_seconds = timed(lambda: ets.forecast(df=some, h=horizon, **COLUMNS))
    scores = [
        error(name, train, test, made, season)
        for made in (ours, boosted, smoothed, ours[ours["id"].isin(some["id"])])
    ]
    judged = ours.merge(test)
    return [
        *(f"{score:.3f}" for score in scores[:2]),
        f"{scores[2]:.3f} ({scores[3]:.3f})",
        coverage(judged, judged["time"]),
        f"{seconds:.3f}",
        f"{boosting_seconds / seconds:.1f} ×",
        f"{ets_seconds * len(train) / len(some) / seconds:,.0f} ×",
    ]


def boosted_prices(table: pd.DataFrame) -> np.ndarray:
    """Each hour's distance from the mean of the day before, from the same hour of earlier days and
    the inputs. It is fitted again every eight weeks, on the last three years."""
    day = table.index // 24
    yesterday = (
        table["y"]
        .groupby(day)
        .agg(["mean", "min", "max", "last"])
        .shift(1)
        .loc[day]
        .set_axis(table.index)
    )
    level = yesterday.pop("mean")
    features = {f"y {days}": table["y"].shift(24 * days) - level for days in (1, 2, 3, 7)}
    features |= {name: own - level for name, own in yesterday.items()}
    for name in ("x1", "x2"):
        features |= {f"{name} {days}": table[name].diff(24 * days) for days in (1, 7)} | {
            name: table[name]
        }
    X = pd.DataFrame(
        features
        | {"level": level, "hour": table["time"].dt.hour, "day": table["time"].dt.dayofweek}
    ).to_numpy()
    y, made = (table["y"] - level).to_numpy(), []
    for first in range(len(y) - TEST_HOURS, len(y), 56 * 24):
        rows = slice(first - 3 * 365 * 24, first)
        model = LGBMRegressor(objective="l1", n_estimators=300, n_jobs=1, verbose=-1).fit(
            X[rows], y[rows]
        )
        made.append(model.booster_.predict(X[first : first + 56 * 24]))
    return np.concatenate(made) + level.to_numpy()[-TEST_HOURS:]


def prices() -> None:
    """Every day is forecast at the end of the day before, and the last 728 are scored."""
    start_table(
        "market",
        "our MAE",
        "LightGBM",
        "LEAR",
        "90% band: first; last hour",
        "seconds",
        "LightGBM's time",
    )
    for market, published in LEAR.items():
        table = data_sets.prices(market)
        made, seconds = timed(lambda: kf.Forecaster(24).backtest(table, levels=0.9)[-TEST_HOURS:])  # noqa: B023
        boosted, boosting_seconds = timed(lambda: boosted_prices(table))  # noqa: B023
        errors = (f"{np.abs(made['y'] - own).mean():.2f}" for own in (made["forecast"], boosted))
        show(
            market,
            *errors,
            published,
            coverage(made, made["step"]),
            f"{seconds:.2f}",
            f"{boosting_seconds / seconds:.1f} ×",
        )


def simulated(series: int, periods: int) -> pd.DataFrame:
    rng, shape = np.random.default_rng(0), (series, periods)
    wave = np.sin(np.arange(periods) * np.pi / 6 + rng.uniform(0, 6, (series, 1)))
    values = np.exp(
        rng.normal(4, 1, (series, 1))
        + 0.2 * wave
        + rng.normal(0, 0.02, shape).cumsum(1)
        + rng.normal(0, 0.1, shape)
    )
    names = np.array([f"item {n}" for n in range(series)], object)
    return pd.DataFrame(
        {
            "id": np.repeat(names, periods),
            "time": np.tile(np.arange(periods), series),
            "y": values.ravel(),
        }
    )


def update() -> None:
    """The median over twelve new periods, each followed by a forecast of twelve more."""
    table = simulated(10_000, 84)
    old, new = (
        table[table["time"] < 72],
        [rows for _, rows in table[table["time"] >= 72].groupby("time")],
    )
    ours, trees = kf.Forecaster(12, time="time", by="id").fit(old), boosting(12).fit(old, **COLUMNS)
    seconds = np.median(
        [
            [
                timed(lambda rows=rows: ours.partial_fit(rows).forecast())[1],
                timed(lambda rows=rows: (trees.update(rows), trees.predict(12)))[1],
            ]
            for rows in new
        ],
        axis=0,
    )
    start_table("10,000 series", "our seconds", "mlforecast's update and predict")
    show("one period and a forecast", f"{seconds[0]:.3f}", f"{seconds[1] / seconds[0]:.1f} ×")


def scaling() -> None:
    start_table("series", "periods", "seconds", "bytes saved")
    for series, periods in ((500, 120), (5000, 120), (500, 1200)):
        table = simulated(series, periods)
        model, seconds = timed(lambda: kf.Forecaster(12, time="time", by="id").fit(table), 3)  # noqa: B023
        show(f"{series:,}", f"{periods:,}", f"{seconds:.2f}", f"{len(pickle.dumps(model)):,}")


def picture() -> None:
    """The manual's first sample."""
    page, names = (common.ROOT / "docs" / "forecasting.md").read_text("utf-8"), {}
    exec(page.split("```python")[1].split("```")[0], names)
    figure = kf.plot.forecasts(names["made"], names["table"], target="sold")
    figure.savefig(common.ROOT / "docs" / "figures" / "forecasts.png", dpi=110)


if __name__ == "__main__":
    print(common.processor())
    for part in (accuracy, prices, update, scaling):
        if part.__name__ in sys.argv or not {*sys.argv[1:]} - {"--whole"}:
            part()
    if "picture" in sys.argv:
        picture()

"""StreamRegressor where time matters: several steps ahead, with late labels, and with none.

python -m benchmarks.models.keeping_time [panels] [late] [bands]
"""

import sys

import data_sets
import numpy as np
import pandas as pd

import kforward as kf
from benchmarks.common import show, start_table, timed
from benchmarks.models.panel_errors import error

STEPS = [(1, 1), (2, 6), (7, 24), (25, 168)]


def panels() -> None:
    """Each series' last values are forecast at once, from a table that is stacked as in its file.
    Target: at most 1.1 times the Forecaster's error."""
    names = ("StreamRegressor", "Forecaster", "ratio", "sum ÷ real sum", "90% band", "seconds")
    start_table("MASE; for car parts RMSE", *names)
    for name in ("hospital", "m4_hourly", "carparts", "Tourism quarterly", "M3 yearly"):
        show(name, *one_panel(name))


def one_panel(name: str) -> list[str]:
    table, season, horizon = data_sets.panel(name)
    table = table.dropna()
    is_test = table["time"] > table["time"].max() - horizon
    train = table[~is_test]
    model = kf.StreamRegressor(time="time", by="id", random_state=0)
    seconds = timed(lambda: model.fit(train[["id", "time"]], train["y"]))[1]
    forecasts = kf.Forecaster(horizon, time="time", by="id").fit(train).forecast()
    test = table.merge(forecasts[["id", "time"]])
    made = test[["id", "time"]].assign(forecast=model.predict(test[["id", "time"]]))
    ours, theirs = (error(name, train, test, own, season) for own in (made, forecasts))
    covered = test["y"].between(*model.predict_interval(test[["id", "time"]])).mean()
    shares = (ours / theirs, made["forecast"].sum() / test["y"].sum())
    return [
        *(f"{score:.3f}" for score in (ours, theirs)),
        *(f"{share:.2f}" for share in shares),
        f"{covered:.0%}",
        f"{seconds:.1f}",
    ]


def metro() -> tuple[pd.DataFrame, np.ndarray]:
    """Its last two years, with one row for each hour that has any."""
    table = pd.read_csv(data_sets.path("forecasting/metro_traffic.csv.gz"))
    table["date_time"] = pd.to_datetime(table["date_time"], format="%m/%d/%y %H:%M")
    table = table[table["date_time"] >= "2016-10-01"].drop_duplicates("date_time")
    return table.drop(columns="traffic_volume"), table["traffic_volume"].to_numpy(float)


def late() -> None:
    """Each day is forecast, and then the labels that have come by its end are learned. The first
    90 days do not count. Target: at most 1.1 times the error with prompt labels."""
    X, y = metro()
    days, rng = (
        (X["date_time"] - X["date_time"].iloc[0]).dt.days.to_numpy(),
        np.random.default_rng(0),
    )
    start_table("metro_traffic, a day ahead", "MAE", "beside prompt labels")
    errors = []
    for share in (0, 0.1):
        arrival = days + (rng.random(len(y)) < share) * rng.integers(1, 4, len(y))
        model, misses = kf.StreamRegressor(random_state=0), []
        for day in np.unique(days):
            if day >= 90:
                misses.extend(np.abs(model.predict(X[days == day]) - y[days == day]))
            if (arrival == day).any():
                model.partial_fit(X[arrival == day], y[arrival == day])
        errors.append(np.mean(misses))
        show(
            f"{share:.0%} are 1 to 3 days late",
            f"{errors[-1]:.0f}",
            f"{errors[-1] / errors[0]:.2f}",
        )


def hourly_streams() -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    bike, prices = pd.read_csv(data_sets.path("streams/bike_hourly.csv.gz")), data_sets.prices("NP")
    walk = np.random.default_rng(0).normal(size=60_000).cumsum()
    hours = pd.DataFrame({"at": pd.date_range("2020-01-01", periods=len(walk), freq="h")})
    return {
        "bike_hourly": (bike.iloc[:, :-1], bike.iloc[:, -1].to_numpy(float)),
        "metro_traffic": metro(),
        "prices, NP": (prices.drop(columns="y"), prices["y"].to_numpy()),
        "a random walk": (hours, walk),
    }


def bands() -> None:
    """From an origin every 173 rows after the first 4,000. Target: 86 to 94%."""
    names = (f"{a} to {b}" if a < b else "1 step ahead" for a, b in STEPS)
    start_table("coverage of the 90% band", *names, "through 100 missing labels")
    for name, (X, y) in hourly_streams().items():
        model, covered = kf.StreamRegressor(random_state=0).fit(X[:4000], y[:4000]), []
        for origin in range(4000, len(y) - 168, 173):
            lower, upper = model.predict_interval(X[origin : origin + 168])
            covered.append(
                (lower <= y[origin : origin + 168]) & (y[origin : origin + 168] <= upper)
            )
            model.partial_fit(X[origin : origin + 173], y[origin : origin + 173])
        shares = [np.array(covered)[:, a - 1 : b].mean() for a, b in STEPS]
        unknown = (np.arange(len(y)) >= 4000) & (np.arange(len(y)) % 347 < 100)
        model = kf.StreamRegressor(random_state=0)
        _, lower, upper = model.prequential(X, np.where(unknown, np.nan, y), level=0.9)
        shares.append(((lower <= y) & (y <= upper))[unknown].mean())
        show(name, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    parts = (panels, late, bands)
    for part in sys.argv[1:] or [part.__name__ for part in parts]:
        {own.__name__: own for own in parts}[part]()

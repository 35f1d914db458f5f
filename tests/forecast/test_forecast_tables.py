"""The tables that a forecaster takes and gives, and those that it refuses."""

import dask.dataframe as dd
import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_close, snapshot
from panels import shops, split

import kforward as kf

matplotlib.use("Agg")

TABLE = shops(3, 70, promotions=True)[0].assign(
    price=lambda t: 2 + t.index % 5 / 10, region=lambda t: t["shop"].str[-1] + " west"
)
TRAIN, TEST = split(TABLE, 7)
PLAIN = TRAIN[["shop", "day", "y"]]


def fitted(table=TRAIN, **more):
    return kf.Forecaster(7, by="shop", **more).fit(table)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda table: pa.Table.from_pandas(table, preserve_index=False),
        lambda table: table.set_index(["shop", "day"]),
        lambda table: table.astype({"shop": "category", "day": str}),
        lambda table: table.to_dict("list"),
        lambda table: table.to_dict("records"),
    ],
)
def test_every_kind_of_table_gives_one_forecast_in_its_own_kind(convert):
    expected = fitted().forecast(TEST, levels=0.9, quantiles=0.5)
    assert [*expected] == ["shop", "day", "forecast", "lower_90", "upper_90", "q_50"]
    made = fitted(convert(TRAIN)).forecast(convert(TEST), levels=90, quantiles=[0.5])
    assert type(made) is (dict if isinstance(convert(TRAIN), list) else type(convert(TRAIN)))
    assert_close(np.asarray(made["upper_90"]), expected["upper_90"])
    assert np.asarray(made["shop"]).tolist() == TEST["shop"].tolist()


@pytest.mark.parametrize(
    "convert", [list, np.array, pd.Series, pl.Series, pa.array, lambda v: np.array(v)[:, None]]
)
def test_a_bare_series_goes_on_step_by_step(convert):
    values = [3.0, 9.0, 5.0, 1.0] * 20
    made = (
        kf.Forecaster(4)
        .partial_fit(convert(values[:50]))
        .partial_fit(convert(values[50:]))
        .forecast()
    )
    assert np.asarray(made["time"]).tolist() == [80, 81, 82, 83]
    assert_close(np.asarray(made["forecast"]), values[:4], 0.01)


def test_a_pandas_series_has_its_times_in_its_index():
    series = PLAIN[:63].set_index("day")["y"].rename("sales")
    made = kf.Forecaster(7).fit(series).forecast()
    assert made["day"].tolist() == TEST["day"][:7].tolist()


def test_the_inputs_may_come_in_several_ways():
    expected = fitted().forecast(TEST)
    blank = TABLE.assign(y=TRAIN["y"])
    assert fitted(blank).forecast().equals(expected)
    assert fitted().partial_fit(blank).forecast().equals(expected)
    for future in (TABLE[::-1], TEST.drop(columns=["y", "region"]), TEST.assign(unknown=1)):
        assert fitted().forecast(future).equals(expected)
    shared = TEST[TEST["shop"] == "shop 1"][["day", "promo", "price"]]
    assert fitted().forecast(shared).equals(fitted().forecast(TEST[["shop", "day"]].merge(shared)))
    assert not fitted().forecast(TEST.assign(promo=True)).equals(expected)


def test_a_series_that_ended_early_is_forecast_from_its_end_or_for_the_times_that_are_asked():
    is_gone = (TRAIN["shop"] == "shop 0") & (TRAIN["day"] > "2023-02-10")
    own = fitted(PLAIN[~is_gone]).forecast(levels=0.9)
    assert own["day"][0] == pd.Timestamp("2023-02-11")
    asked = fitted(TRAIN[~is_gone]).forecast(TEST)
    assert asked["day"].tolist() == TEST["day"].tolist()
    assert np.abs(asked["forecast"] - TEST["y"].to_numpy()).max() < 15
    assert {*fitted(TRAIN[~is_gone]).forecast(TEST[7:])["shop"]} == {"shop 1", "shop 2"}


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (
            None,
            r"inputs 'promo', 'price' for series 'shop 0' at 7 times from 2023-03-06 to "
            r"2023-03-12, and the like for 2 more series\.",
        ),
        (TEST.drop(columns="price"), "inputs 'price' for series 'shop 0' at 7 times"),
        (TEST.drop(139), r"inputs 'promo', 'price' for series 'shop 1' at 2023-03-12\. Pass"),
        (TEST[:14], "series 'shop 2' at 7 times"),
        (
            TEST.assign(price=TEST["price"].where(TEST.index != 64)),
            "inputs 'price' for series 'shop 0' at 2023-03-07",
        ),
        (TEST.assign(shop="new"), "series 'new', which has had no value"),
        (TEST.drop(columns="day"), "future lacks the columns 'day'"),
        (TEST[:0], "needs the inputs"),
    ],
)
def test_a_missing_input_is_named_with_its_times(future, message):
    with pytest.raises(ValueError, match=message):
        fitted().forecast(future)


def changed(column, value, row=65):
    table = (
        TEST.astype({column: object})
        if isinstance(value, str) and column != "shop"
        else TEST.copy()
    )
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (changed("y", np.inf), "column 'y', which is infinity.*series 'shop 0' at 2023-03-08"),
        (
            changed("y", "many"),
            "'many' at row 2, column 'y', which is not a number.*'shop 0' at 2023-03-08",
        ),
        (
            changed("price", 1e200),
            "column 'price', which is too large.*series 'shop 0' at 2023-03-08",
        ),
        (changed("day", pd.NaT), "row 2, column 'day', which is no time"),
        (changed("day", "soon"), "'soon' at row 2, column 'day'"),
        (
            changed("day", pd.Timestamp("2023-03-08 12:00")),
            "'day' has series 'shop 0' at 2023-03-08 12:00, which is off the clock",
        ),
        (
            changed("day", pd.Timestamp("2023-03-07")),
            "'y' has both .* for series 'shop 0' at 2023-03-07",
        ),
        (
            changed("day", pd.Timestamp("2203-03-08")),
            "'day', series 'shop 0' jumps from 2023-03-12 to 2203-03-08.*limit is 7,305",
        ),
        (changed("shop", None), "no series at row 2, column 'shop'"),
        (TEST.assign(day=TEST["day"].dt.tz_localize("UTC")), "time zone"),
        (TEST.drop(columns="promo"), "lacks the columns 'promo'"),
        (TEST.assign(more=1), "has the columns 'more', which the forecaster has not learned"),
    ],
)
@pytest.mark.parametrize("method", ["partial_fit", "backtest"])
def test_bad_rows_are_named_and_change_nothing(table, message, method):
    forecaster = fitted()
    before = snapshot(forecaster)
    with pytest.raises(ValueError, match=message):
        getattr(forecaster, method)(
            pd.concat(
                [table, TEST[:1].assign(shop="new")[table.columns.intersection(TEST.columns)]]
            )
            if "day" not in message and "zone" not in message
            else table
        )
    assert snapshot(forecaster) == before


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        ({"horizon": 1025}, PLAIN, "horizon must be a whole number from 1 to 1024"),
        ({"horizon": 0}, PLAIN, "horizon must be"),
        ({"season": 1e6}, PLAIN, "season must be a number from 2 to 10080"),
        ({"frequency": "fortnight"}, PLAIN, "frequency must be"),
        ({"frequency": 7}, PLAIN, "holds dates, so frequency must be a length of time"),
        ({"frequency": "1s"}, PLAIN.iloc[[0, 9]], "limit is 100,000"),
        ({"frequency": "mo"}, PLAIN, "has both"),
        ({"target": "sales"}, PLAIN, "target names 'sales', but The table has the columns"),
        ({"by": None}, PLAIN, "name their columns in by"),
        ({"time": "shop"}, PLAIN, "must name a column of dates or numbers"),
        ({}, PLAIN[:0], "no rows"),
        ({}, PLAIN.assign(y=np.nan), "no value to learn from"),
        ({}, PLAIN.assign(born=PLAIN["day"]), "'day', 'born' all hold dates"),
        (
            {},
            PLAIN.assign(
                day=pd.Timestamp("2023")
                + pd.to_timedelta(np.random.default_rng(0).exponential(9, len(PLAIN)).cumsum(), "h")
            ),
            "follow no regular clock",
        ),
        (
            {},
            PLAIN.assign(**{f"x{n}": 1.0 for n in range(3)}).join(
                pd.DataFrame(0.0, PLAIN.index, [f"z{n}" for n in range(300)])
            ),
            "limit is 256",
        ),
    ],
)
def test_a_failed_fit_keeps_the_old_model(options, table, message):
    forecaster = fitted(PLAIN)
    before, parameters = snapshot(forecaster), forecaster.get_params()
    with pytest.raises(ValueError, match=message):
        forecaster.set_params(**options).fit(table)
    assert snapshot(forecaster.set_params(**parameters)) == before


def test_what_cannot_be_forecast_is_refused():
    with pytest.raises(ValueError, match="frequency is unknown"):
        fitted(PLAIN[:1]).forecast()
    with pytest.raises(ValueError, match=r"levels must lie between 0 and 1, as 0\.9 does; got 1"):
        fitted(PLAIN).forecast(levels=1)
    with pytest.raises(ValueError, match="horizon changed from 7 to 3"):
        fitted(PLAIN).set_params(horizon=3).forecast()
    years = pd.DataFrame({"at": pd.date_range("2000", periods=9, freq="YS", unit="ns"), "y": 1.0})
    with pytest.raises(ValueError, match="would go past 2262"):
        kf.Forecaster(300).fit(years).forecast()


def test_dask_forecasts_each_series_as_its_partition_alone_would():
    train, test = split(shops(12, 70, promotions=True)[0], 7)
    spread = dd.from_pandas(
        train.sample(frac=1, random_state=0).reset_index(drop=True), npartitions=3
    )
    made = kf.dask.forecast(kf.Forecaster(7, by="shop"), spread, test, levels=0.9)
    parts = [part.compute(scheduler="sync") for part in made.partitions]
    assert sorted(shop for part in parts for shop in part["shop"].unique()) == sorted(
        {*train["shop"]}
    )
    for part in parts:
        rows, future = (table[table["shop"].isin(part["shop"])] for table in (train, test))
        assert_close(part["upper_90"], fitted(rows).forecast(future, levels=0.9)["upper_90"])
    sparse = kf.dask.forecast(
        kf.Forecaster(7, by="shop"), spread[["shop", "day", "y"]], npartitions=30
    )
    assert len(sparse.compute(scheduler="sync")) == len(test)
    one = kf.dask.forecast(kf.Forecaster(7, by="shop"), spread[["shop", "day", "y"]], test[:7])
    assert {*one.compute(scheduler="sync")["shop"]} == {"shop 0"}
    with pytest.raises(ValueError, match="Name their columns in by"):
        kf.dask.forecast(kf.Forecaster(7), spread)


def test_the_picture_has_each_series_with_its_history_and_bands():
    made = fitted().forecast(TEST, levels=[0.5, 0.9])
    figure = kf.plot.forecasts(made, TRAIN[::-1], last=10)
    assert [ax.get_title("left") for ax in figure.axes] == ["shop 0", "shop 1", "shop 2"]
    past, ahead = figure.axes[1].lines
    assert past.get_ydata().tolist() == TRAIN["y"][TRAIN["shop"] == "shop 1"][-10:].tolist()
    assert ahead.get_ydata().tolist() == made["forecast"][7:14].tolist()
    assert len(figure.axes[1].collections) == 2
    tested = kf.Forecaster(7, by="shop").backtest(PLAIN, every=2)
    (ax,) = kf.plot.forecasts(tested, series="shop 2").axes
    assert ax.lines[1].get_ydata()[-1] == tested["forecast"].iloc[-1]
    bare = kf.plot.forecasts(kf.Forecaster(2).fit([1, 2, 3]).forecast(), [1, 2, 3])
    assert bare.axes[0].lines[0].get_xdata().tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="no forecast for the series 'other'"):
        kf.plot.forecasts(made, series="other")
    matplotlib.pyplot.close("all")

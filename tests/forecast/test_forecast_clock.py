"""The frequency and the seasons are found, and the forecast's times are the calendar's."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kforward as kf

RNG = np.random.default_rng


def noise_at(times):
    return pd.DataFrame({"at": times, "y": RNG(0).normal(size=len(times))})


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize(
    ("start", "rule", "zone", "seasons"),
    [
        ("2021-03-01", "D", None, [7, 365.2425]),
        ("2021-03-01", "B", None, [5, 260.8875]),
        (
            "2021-03-01",
            pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu"),
            None,
            [5, 260.8875],
        ),
        ("2021-03-01", pd.offsets.CustomBusinessDay(weekmask="Mon Wed Fri"), None, [3, 156.5325]),
        ("2021-03-01", "bh", None, [8, 40]),
        ("2021-03-01", "W-WED", None, [52.1775]),
        ("2001-03-01", "28D", None, [13.044375]),
        *[("1950-01-01", rule, None, [12]) for rule in ("MS", "ME", "BMS", "BME")],
        ("1950-01-15", pd.DateOffset(months=1), None, [12]),
        *[("1950-01-01", rule, None, [4]) for rule in ("QS", "QE-NOV")],
        ("1800-01-01", "YE-JUN", None, []),
        ("2021-03-01 00:07", "15min", None, [96, 672]),
        ("2021-03-01", "250ms", None, []),
        # The clocks change within the horizon, or shortly before it.
        ("2024-03-24 12:00", "h", "Europe/Paris", [24, 168]),
        ("2024-10-20 12:00", "h", "Europe/Paris", [24, 168]),
        ("2024-10-24 00:00", "30min", "Europe/London", [48, 336]),
        ("2023-10-08", "D", "America/New_York", [7, 365.2425]),
        ("2023-08-01", "B", "Australia/Sydney", [5, 260.8875]),
        ("1990-01-01", "ME", "Europe/Berlin", [12]),
    ],
)
def test_the_times_go_on_as_pandas_counts_them(start, rule, zone, seasons, gaps):
    times = pd.date_range(start, periods=162, freq=rule, tz=zone)
    known = times[:150][np.append(RNG(1).random(149) >= gaps, True)]
    model = kf.Forecaster(12).fit(noise_at(known).sample(frac=1, random_state=0))
    made = model.forecast()["at"]
    assert made.tolist() == times[150:].tolist()
    assert made.dtype == times.dtype
    assert model.seasons_ == pytest.approx(seasons)


def test_a_daily_wave_stays_on_the_wall_clock_when_clocks_change():
    times = pd.date_range("2024-02-20", "2024-04-03", freq="h", tz="Europe/Paris")
    table = pd.DataFrame(
        {"at": times, "y": 10 + 50.0 * (times.hour == 8) + RNG(0).normal(0, 0.2, len(times))}
    )
    for last in ("2024-03-30 12:00", "2024-03-31 12:00"):
        known = table[table["at"] <= last]
        made = kf.Forecaster(48).fit(known).forecast().merge(table)
        assert len(made) == 48
        assert (made["forecast"] - made["y"]).abs().max() < 3


def test_times_with_no_zone_may_skip_an_hour_and_repeat_one():
    times = pd.date_range("2024-03-01", "2024-11-05", freq="h", tz="Europe/Paris").tz_localize(None)
    model = kf.Forecaster(2).fit(noise_at(times))
    assert model.n_samples_seen_ == len(times) - 1
    assert model.forecast()["at"].tolist() == [
        pd.Timestamp("2024-11-05 01:00"),
        pd.Timestamp("2024-11-05 02:00"),
    ]


def test_text_with_offsets_follows_the_wall_clock():
    times = pd.date_range("2024-01-01", periods=120, freq="D", tz="Europe/Paris")
    made = kf.Forecaster(2).fit(noise_at([time.isoformat() for time in times[:118]])).forecast()
    assert made["at"].tolist() == times[118:].tolist()


def test_times_that_jitter_are_taken_for_their_periods():
    times = pd.date_range("2024-01-01", periods=500, freq="5min")
    model = kf.Forecaster(1).fit(
        noise_at(times + pd.to_timedelta(RNG(0).integers(-4, 5, 500), "s"))
    )
    assert model.frequency_ == "5min"
    assert abs(model.forecast()["at"][0] - (times[-1] + pd.Timedelta("5min"))) < pd.Timedelta("3s")


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (range(1990, 2020), [2020, 2021]),
        (range(-50, 100, 5), [100, 105]),
        ([n / 10 for n in range(30)], [3.0, 3.1]),
        ([100 * year + month for year in (2022, 2023) for month in range(1, 13)], [202401, 202402]),
        ([20240200 + day for day in range(1, 29)], [20240229, 20240301]),
        (
            [dt.date(2024, 2, day) for day in range(1, 29)],
            [dt.date(2024, 2, 29), dt.date(2024, 3, 1)],
        ),
        (pd.period_range("2020Q1", "2023Q4", freq="Q"), [pd.Period("2024Q1"), pd.Period("2024Q2")]),
        (
            [f"{day}/01/2024" for day in range(1, 32)],
            [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-02-02")],
        ),
        (
            [f"2023-{month:02}" for month in range(1, 13)],
            [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-02-01")],
        ),
        (pd.to_timedelta(range(0, 90, 3), "s"), [pd.Timedelta("90s"), pd.Timedelta("93s")]),
    ],
)
def test_times_come_back_in_their_own_kind(times, following):
    assert kf.Forecaster(2, time="at").fit(noise_at(times)).forecast()["at"].tolist() == following


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime("ms"), pl.Datetime("ns", "Asia/Kolkata")])
def test_polars_keeps_its_types(kind):
    days = pl.date_range(dt.date(2024, 1, 1), dt.date(2024, 2, 1), eager=True).cast(kind)
    table = pl.DataFrame({"at": days, "y": range(32)}).with_columns(
        pl.lit("a").cast(pl.Categorical).alias("shop"), pl.lit(3, pl.Int16).alias("item")
    )
    made = kf.Forecaster(2, by=["shop", "item"]).fit(table[:30]).forecast()
    assert made.select("shop", "item", "at").equals(table[30:].select("shop", "item", "at"))
    assert made.drop("forecast").schema == table.select("shop", "item", "at").schema


@pytest.mark.parametrize(
    ("frequency", "rule"),
    [
        ("h", "h"),
        ("B", "B"),
        ("MS", "MS"),
        ("1mo", "MS"),
        ("QS-JAN", "QS"),
        ("w", "7D"),
        ("daily", "D"),
        (dt.timedelta(minutes=5), "5min"),
        (pd.offsets.MonthBegin(2), "2MS"),
    ],
)
def test_a_given_frequency_needs_only_one_time(frequency, rule):
    times = pd.date_range("2024-01-01", periods=9, freq=rule)
    made = kf.Forecaster(8, frequency=frequency).fit(noise_at(times[:1])).forecast()
    assert made["at"].tolist() == times[1:].tolist()


def test_a_weekend_that_comes_after_the_first_rows_is_found():
    times, model = pd.bdate_range("2024-01-01", periods=50), kf.Forecaster(5)
    for n in range(45):
        model.partial_fit(noise_at(times)[n : n + 1])
    assert model.forecast()["at"].tolist() == times[45:].tolist()


def pattern(length, periods, seed=0):
    return RNG(seed).normal(size=length)[np.arange(periods) % length]


@pytest.mark.parametrize(
    ("make", "seasons"),
    [
        (lambda n: pattern(5, n), [5]),
        (lambda n: pattern(12, n) + np.arange(n) / 50, [12]),
        (lambda n: 3 * np.sin(np.arange(n) * 2 * np.pi / 100), [100]),
        (lambda n: pattern(24, n) + (np.arange(n) % 168 >= 120), [24, 168]),
        (lambda n: pattern(7, n) + 2 * np.sin(np.arange(n) * 2 * np.pi / 365), [7, 365]),
        (lambda n: np.zeros(n), []),
        (lambda n: RNG(5).normal(size=n).cumsum(), []),
    ],
)
def test_seasons_are_found_without_a_calendar_and_forecast(make, seasons):
    best = make(2050)
    model = kf.Forecaster(50).fit(best[:2000] + RNG(1).normal(0, 0.3, 2000))
    assert model.seasons_ == pytest.approx(seasons, rel=0.01)
    if seasons:
        assert np.abs(model.forecast()["forecast"] - best[2000:]).mean() < 0.25


def test_a_cycle_that_the_calendar_lacks_is_found_beside_its_own():
    best = 5 * pattern(10, 420) + pattern(7, 420, 1)
    table = noise_at(pd.date_range("2024-01-01", periods=420)).assign(y=lambda t: t["y"] / 2 + best)
    model = kf.Forecaster(20).fit(table[:400])
    assert {7, 10} <= {*model.seasons_}
    assert np.abs(model.forecast()["forecast"] - best[400:]).mean() < 0.5


def test_six_hours_keep_their_times_of_day_when_the_clocks_first_change():
    times = pd.date_range(end="2024-11-05", periods=400, freq="6h").tz_localize("Europe/Berlin")
    model = kf.Forecaster(4).fit(noise_at(times[:350])).partial_fit(noise_at(times)[:396])
    assert model.forecast()["at"].tolist() == times[396:].tolist()


def test_numbered_weeks_go_on_into_the_next_year():
    weeks = [int(f"{day:%G%V}") for day in pd.date_range("2020-01-06", periods=210, freq="7D")]
    assert (
        kf.Forecaster(5, time="at").fit(noise_at(weeks[:205])).forecast()["at"].tolist()
        == weeks[205:]
    )


def test_half_months_are_not_taken_for_days():
    with pytest.raises(ValueError, match="no regular clock"):
        kf.Forecaster(3).fit(noise_at(pd.date_range("2020-01-01", periods=72, freq="SMS")))


def test_times_beyond_the_horizon_are_forecast_when_they_are_asked_for():
    table = noise_at(pd.date_range("2020-01-01", periods=110))
    assert (
        kf.Forecaster(3).fit(table[:100]).forecast(table[105:])["at"].tolist()
        == table["at"][105:108].tolist()
    )

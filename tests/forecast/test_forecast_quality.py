"""Forecasts beside means that are known, and beside the best published figures."""

import data_sets
import numpy as np
import pandas as pd
import pytest
from helpers import or_skip
from panels import mase, shops, split, weekly

import kforward as kf

RNG = np.random.default_rng


def beside_the_best(make, periods=400, count=3, horizon=7):
    """The error over that of the true mean, and the coverage, in the last third of a backtest."""
    rng, days = RNG(0), pd.date_range("2023-01-02", periods=periods)
    table = pd.concat(
        [
            pd.DataFrame({"shop": n, "day": days, **make(rng, np.arange(periods))})
            for n in range(count)
        ]
    )
    made = kf.Forecaster(horizon, by="shop").backtest(table.drop(columns="best"), levels=0.9)
    made = made[made["day"] > days[periods * 2 // 3]].merge(table[["shop", "day", "best"]])
    ratio = (made["y"] - made["forecast"]).abs().mean() / (made["y"] - made["best"]).abs().mean()
    return ratio, made["y"].between(made["lower_90"], made["upper_90"]).mean()


def around(rng, best, noise=3, **inputs):
    return {"best": best, "y": best + noise * rng.normal(size=len(best)), **inputs}


def promotion(rng, days, share=0.1):
    promo = rng.random(len(days)) < share
    return around(rng, 100 + weekly(days) + 300 * promo, 1, promo=promo)


def blank_unless_promoted(rng, days):
    return (rows := promotion(rng, days)) | {"promo": np.where(rows["promo"], 1, np.nan)}


def holiday(rng, days):
    names = np.where(days % 23 == 0, "fair", np.where(days % 31 == 5, "strike", None))
    return around(
        rng, 100 + weekly(days) + 80 * (names == "fair") - 50 * (names == "strike"), holiday=names
    )


def doubling(rng, days):
    promo = rng.random(len(days)) < 0.1
    best = (100 + 3 * weekly(days)) * (1 + promo)
    return around(rng, best, best / 50, promo=promo)


def own_price(rng, days):
    price = np.repeat(rng.uniform(5, 10, len(days)), 10)[: len(days)]
    return around(rng, 200 + rng.uniform(-15, 5) * price + weekly(days), price=price)


def temperature(rng, days):
    degrees = rng.normal(15, 8, len(days))
    return around(rng, 100 + 0.3 * (degrees - 15) ** 2, degrees=degrees)


def useless_inputs(rng, days):
    return around(
        rng, 100 + weekly(days), **{f"x{n}": rng.normal(size=len(days)).cumsum() for n in range(6)}
    )


def first_of_the_month(rng, days):
    return around(rng, 100 + 30.0 * (pd.date_range("2023-01-02", periods=len(days)).day == 1))


def glitches(rng, days):
    rows = around(rng, 100 + weekly(days))
    rows["y"][(rng.random(len(days)) < 0.02) & (days < 2 * len(days) // 3)] = 1e5
    return rows


def gaps(rng, days):
    rows = around(rng, 100 + weekly(days))
    rows["y"][(rng.random(len(days)) < 0.3) | ((days > 100) & (days < 200))] = np.nan
    return rows


def new_level(rng, days):
    return around(rng, 100 + weekly(days) + 1000 * (days > 2 * len(days) // 3 - 60))


def closed_on_sundays(rng, days):
    is_open = days % 7 < 6
    return around(rng, 1000.0 * is_open, 20 * is_open)


@pytest.mark.parametrize(
    ("make", "options", "most"),
    [
        (lambda rng, days: around(rng, 100 + weekly(days)), {"count": 1}, 1.15),
        (lambda rng, days: around(rng, 100 + days / 2 + weekly(days)), {}, 1.15),
        (
            lambda rng, days: around(rng, 100 + 30 * np.sin(days / 58.13)),
            {"periods": 1200, "horizon": 28},
            1.15,
        ),
        (promotion, {}, 1.15),
        (promotion, {"periods": 120}, 1.2),
        (lambda rng, days: promotion(rng, days, 0.02), {"periods": 800}, 1.2),
        (blank_unless_promoted, {}, 1.2),
        (holiday, {}, 1.15),
        (doubling, {}, 1.2),
        (own_price, {}, 1.15),
        (temperature, {}, 1.2),
        (useless_inputs, {}, 1.15),
        (first_of_the_month, {}, 1.15),
        (glitches, {}, 1.3),
        (gaps, {}, 1.15),
        (new_level, {}, 1.5),
        (closed_on_sundays, {}, 1.2),
    ],
)
def test_the_error_is_near_that_of_the_true_mean(make, options, most):
    ratio, coverage = beside_the_best(make, **options)
    assert ratio < most
    assert 0.83 < coverage < 0.97


@pytest.mark.parametrize("kind", ["walk", "noise"])
def test_bands_and_quantiles_hold_their_shares_at_every_step(kind):
    values = RNG(0).standard_t(5, (3000, 60)) * RNG(1).lognormal(0, 2, (3000, 1))
    values = values.cumsum(axis=1) if kind == "walk" else values
    table = pd.DataFrame(
        {"id": np.repeat(range(3000), 60), "time": np.tile(range(60), 3000), "y": values.ravel()}
    )
    train, test = split(table, 10, "time")
    made = (
        kf.Forecaster(10, by="id")
        .fit(train)
        .forecast(levels=[0.5, 0.9, 99], quantiles=[0.05, 0.3])
        .merge(test)
    )
    for level, slack in ((50, 0.06), (90, 0.035), (99, 0.012)):
        inside = (
            made["y"]
            .between(made[f"lower_{level}"], made[f"upper_{level}"])
            .groupby(made["time"])
            .mean()
        )
        assert (inside - level / 100).abs().max() < slack
    assert ((made["y"] < made["q_30"]).groupby(made["time"]).mean() - 0.3).abs().max() < 0.05
    assert made["q_5"].equals(made["lower_90"])
    ordered = made[
        ["lower_99", "lower_90", "lower_50", "q_30", "forecast", "upper_50", "upper_90", "upper_99"]
    ]
    assert (np.diff(ordered, axis=1) >= 0).all()


@pytest.mark.parametrize("kind", ["rare", "lumpy", "overdispersed", "weights"])
def test_counts_add_up_to_the_demand(kind):
    rng, shape = RNG(0), (800, 72)
    rates = rng.lognormal(-1.5, 0.8, (800, 1))
    values = {
        "rare": rng.poisson(rates, shape),
        "lumpy": (rng.random(shape) < rates) * rng.poisson(80, shape),
        "overdispersed": rng.negative_binomial(1.5, 1.5 / (1.5 + 100 * rates), shape),
        "weights": (rng.random(shape) < rates) * rng.exponential(0.01, shape),
    }[kind]
    table = pd.DataFrame(
        {"id": np.repeat(range(800), 72), "time": np.tile(range(72), 800), "y": values.ravel()}
    )
    train, test = split(table, 12, "time")
    made = kf.Forecaster(12, by="id").fit(train).forecast(levels=0.9).merge(test)
    assert made["forecast"].sum() == pytest.approx(made["y"].sum(), rel=0.07)
    assert made["lower_90"].min() >= 0
    assert made["y"].between(made["lower_90"], made["upper_90"]).mean() > 0.86
    if kind == "rare":
        assert (made["upper_90"] % 1 == 0).all()


@pytest.mark.parametrize(
    "values",
    [
        [5.0],
        [5.0, 6.0],
        [0] * 30,
        [7] * 30,
        [-2.5] * 3,
        [1e100, 0] * 9,
        [1e-300, 2e-300] * 9,
        [3, None, None, 4, None],
    ],
)
def test_a_very_short_or_a_flat_series_has_a_sane_forecast(values):
    made = kf.Forecaster(5).fit(values).forecast(levels=0.9)
    known = [value for value in values if value is not None]
    margin = 2 * (max(known) - min(known)) + 1e-12 * abs(known[0])
    assert (made["forecast"] >= min(known) - margin).all()
    assert (made["forecast"] <= max(known) + margin).all()
    assert np.isfinite([made["lower_90"], made["upper_90"]]).all()
    assert (made["lower_90"] <= made["forecast"]).all()
    assert (made["forecast"] <= made["upper_90"]).all()


def test_a_series_that_has_never_been_negative_stays_so_and_a_long_horizon_stays_bounded():
    falling = kf.Forecaster(50).fit(np.linspace(100, 3, 60)).forecast(levels=0.99)
    assert falling["lower_99"].min() == 0
    walk = 90 + RNG(0).normal(size=60).cumsum() + weekly(np.arange(60))
    far = kf.Forecaster(1024).fit(walk).forecast(levels=0.9)
    assert (np.abs(far["forecast"] - 90) < 400).all()
    widths = far["upper_90"] - far["lower_90"]
    assert widths[-1] > 3 * widths[0]


def test_a_series_that_starts_late_is_forecast_from_its_own_few_values():
    table, best = shops(5)
    train, test = split(table[(table["shop"] != "shop 4") | (table["day"] > "2023-04-25")], 7)
    assert (
        np.abs(
            kf.Forecaster(7, by="shop").fit(train).forecast()["forecast"] / best[test.index] - 1
        ).max()
        < 0.04
    )


@pytest.mark.full_size
@pytest.mark.parametrize(("name", "best_peer"), [("hospital", 0.764), ("m4_hourly", 0.893)])
def test_public_panels(name, best_peer):
    table, season, horizon = or_skip(data_sets.panel)(name)
    train, test = split(table, horizon, "time")
    assert (
        mase(train, test, kf.Forecaster(horizon, by="id").fit(train).forecast(), season) < best_peer
    )


@pytest.mark.full_size
def test_car_parts_in_any_order():
    train, test = split(or_skip(data_sets.panel)("carparts")[0], 12, "time")
    made = kf.Forecaster(12, by="id").fit(train[::-1]).forecast().merge(test)
    assert np.sqrt(((made["y"] - made["forecast"]) ** 2).mean()) < 1.103


@pytest.mark.full_size
@pytest.mark.parametrize(("market", "lear"), [("NP", 1.74), ("FR", 3.98)])
def test_day_ahead_prices(market, lear):
    made = kf.Forecaster(24).backtest(or_skip(data_sets.prices)(market))[-728 * 24 :]
    assert (made["y"] - made["forecast"]).abs().mean() < lear


@pytest.mark.parametrize("since", [3, 10, 40])
@pytest.mark.parametrize("others", [0, 50])
def test_a_new_level_is_followed_from_its_third_period(since, others):
    values = 100 + RNG(0).normal(size=(1 + others, 200 + since))
    values[0, 200:] += 100
    days = pd.date_range("2020-01-01", periods=200 + since)
    table = pd.DataFrame(values.T, days.rename("day")).melt(
        var_name="id", value_name="y", ignore_index=False
    )
    made = kf.Forecaster(7, by="id").fit(table).forecast(levels=0.9)[:7]
    assert np.abs(made["forecast"] - 200).max() < 3
    assert made["lower_90"].min() > 185


def test_a_short_run_of_bad_values_leaves_no_trace():
    values = 100 + RNG(0).normal(size=234)
    values[200:204] = -9999
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=234), "y": values})
    assert np.abs(kf.Forecaster(7).fit(table).forecast()["forecast"] - 100).max() < 2


def test_a_line_goes_on():
    made = kf.Forecaster(3).fit(100 + 10.0 * np.arange(20)).forecast()
    assert made["forecast"] == pytest.approx([300, 310, 320], abs=1)


@pytest.mark.full_size
def test_a_gap_of_ten_months_gives_no_wild_forecast():
    table = pd.read_csv(or_skip(data_sets.path)("forecasting/metro_traffic.csv.gz"), usecols=[0, 1])
    made = kf.Forecaster(24, target="traffic_volume").backtest(table)[500:]
    assert made["forecast"].max() < 1.25 * table["traffic_volume"].max()


@pytest.mark.parametrize("days", [60, 350, 800])
def test_a_steep_line_is_continued(days):
    y = 2.0 * np.arange(days) + np.random.default_rng(0).normal(0, 0.5, days)
    table = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=days), "y": y})
    found = kf.Forecaster(60).fit(table).forecast()["forecast"]
    assert np.abs(found - 2 * np.arange(days, days + 60)).max() < 2

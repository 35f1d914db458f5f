"""Extremes that are real and glitches that are not, in the targets and in the inputs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from streams import days, hours, mae, regressor

RNG = np.random.default_rng


def every(period, n):
    return pd.DataFrame({"at": pd.date_range("2010-01-01", periods=n, freq=period)})


def third_time_on(peaks):
    return peaks & (np.cumsum(peaks) >= 3)


@pytest.mark.parametrize("noise", [0.01, 1.0])
@pytest.mark.parametrize(
    ("clock", "is_peak", "usual", "peak"),
    [
        (hours(24 * 40), lambda at: at.hour == 3, 5, 200),
        (days(200), lambda at: at.day_of_week == 6, 1000, 0),
        (days(200, "2024-01-02"), lambda at: at.day_of_week == 0, 100, 1000),
        (days(700, "2024-01-10"), lambda at: at.is_month_end, 100, 900),
        (hours(24 * 100), lambda at: (at.hour == 22) & (at.day_of_week == 4), 50, 900),
        (every("MS", 180), lambda at: at.month == 12, 100, 1000),
        (every("min", 1200)[7:], lambda at: at.minute == 0, 100, 2000),
        (every("B", 700)[5:], lambda at: np.diff(at.month, prepend=1) != 0, 100, 400),
    ],
    ids=["night", "Sundays", "Mondays", "month ends", "backup", "December", "hour", "payday"],
)
def test_an_extreme_that_recurs_with_the_calendar_is_learned(clock, is_peak, usual, peak, noise):
    peaks = np.asarray(is_peak(pd.DatetimeIndex(clock["at"])))
    y = np.where(peaks, peak, usual) + noise * RNG(0).normal(size=len(peaks)) * (
        ~peaks | (peak > 0)
    )
    model, known = regressor(), len(y) * 3 // 4
    predictions = model.prequential(clock[:known], y[:known])
    predictions = np.r_[predictions, model.predict(clock[known:])]
    assert_allclose(predictions[third_time_on(peaks)], peak, atol=0.1 * abs(peak - usual))
    assert mae(predictions[~peaks], usual, 50) < max(noise, 0.002 * abs(peak - usual))


@pytest.mark.parametrize("share", [0.01, 0.05, 0.2])
@pytest.mark.parametrize("flag", [(0, 1), ("no", "yes")])
def test_an_extreme_that_recurs_with_an_input_is_learned(share, flag):
    rng = RNG(1)
    promo = rng.random(1500) < share
    y = np.where(promo, 400, 100) + 3 * rng.normal(size=1500)
    X = days(1500).assign(promo=np.array(flag)[promo.astype(int)], heat=rng.normal(size=1500))
    predictions, lower, upper = regressor().prequential(X, y, level=0.9)
    later = promo & (np.cumsum(promo) >= 5)
    assert np.median(np.abs(predictions[later] - 400)) < 10
    assert ((lower <= y) & (y <= upper))[later].mean() > 0.7
    assert mae(predictions[~promo], 100, 200) < 2


def test_a_peak_that_stops_is_no_longer_forecast():
    X = hours(24 * 30)
    peaks = (X["at"].dt.hour == 3).to_numpy()
    y = np.where(peaks & (np.arange(720) < 480), 200, 5) + RNG(0).normal(size=720)
    assert_allclose(regressor().prequential(X, y)[peaks][22:], 5, atol=3)


@pytest.mark.parametrize(("share", "size"), [(0.01, 999), (0.05, 999), (0.05, 1e30)])
@pytest.mark.parametrize("seed", range(3))
def test_glitches_at_odd_times_are_never_forecast(share, size, seed):
    rng = RNG(seed)
    y = np.where(rng.random(3000) < share, size, 50 + rng.normal(size=3000))
    predictions = regressor().prequential(hours(3000).assign(sky=rng.choice([*"abc"], 3000)), y)
    assert np.abs(predictions[300:] - 50).max() < 5


def test_a_peak_at_equal_spaces_is_learned_with_no_times():
    peaks = np.arange(1000) % 50 == 20
    y = np.where(peaks, 2000, 100) + RNG(0).normal(size=1000)
    assert_allclose(regressor().prequential(np.zeros((1000, 1)), y)[peaks][3:], 2000, atol=5)


def test_the_size_of_a_peak_follows_its_input():
    rng = RNG(1)
    discount = (rng.random(2000) < 0.02) * rng.choice([10, 20, 30, 50], 2000)
    y = 100 + 20 * discount + rng.normal(size=2000)
    predictions = regressor().prequential(days(2000).assign(discount=discount), y)
    assert mae(predictions[discount > 0], y[discount > 0], 15) < 5


def test_a_series_learns_a_rare_peak_from_the_others():
    rng, X = RNG(2), days(200).merge(pd.DataFrame({"shop": range(40)}), how="cross")
    promo = rng.random(len(X)) < 0.01
    y = 100 + 300 * promo + 2 * rng.normal(size=len(X))
    assert_allclose(
        regressor(by="shop").prequential(X.assign(promo=promo), y)[promo][-20:], 400, atol=10
    )


def test_a_large_series_that_comes_late_is_learned_and_harms_no_other():
    rng = RNG(3)
    X = days(1000).merge(pd.DataFrame({"shop": [*"abcdefghijk"]}), how="cross")
    X = X[(X["shop"] != "k") | (X["at"] >= X["at"].iloc[11 * 900])]
    new = (X["shop"] == "k").to_numpy()
    y = np.where(new, 1e5, 17) * (1 + 0.05 * rng.normal(size=len(X)))
    predictions = regressor(by="shop").prequential(X, y)
    assert_allclose(predictions[new][1:], 1e5, rtol=0.2)
    assert mae(predictions[new], 1e5, 30) < 4000
    assert mae(predictions[~new], 17, 9000) < 0.3


@pytest.mark.parametrize("plan", [0, 500, 3000, 10_000])
@pytest.mark.parametrize("dated", [False, True])
def test_an_extreme_input_gives_a_band_that_holds_what_it_explains(plan, dated):
    rng = RNG(4)
    plans = np.r_[1000 + 15 * rng.normal(size=600), [plan] * 30]
    X = days(630).assign(plan=plans) if dated else pd.DataFrame({"plan": plans})
    y = plans / 2 + rng.normal(size=630)
    predictions, lower, upper = regressor().prequential(X, y, level=0.9)
    assert lower[600] <= plan / 2 + 1e-9 <= upper[600]
    assert_allclose(predictions[601:], plan / 2, atol=0.3 * abs(plan / 2 - 500))


@pytest.mark.parametrize("dated", [False, True])
def test_a_gap_in_a_rising_input_gives_no_jump(dated):
    x = np.linspace(50, 90, 300) + 0.05 * RNG(5).normal(size=300)
    X = days(301)[["at"] * dated].assign(x=np.r_[x, np.nan])
    model = regressor().fit(X[:300], 2 * x)
    lower, upper = model.predict_interval(X[300:])
    assert model.predict(X[300:])[0] == pytest.approx(180, abs=1.5)
    assert lower[0] < 180.3 < upper[0]


def test_a_gap_in_an_input_that_matters_widens_the_band_by_what_it_hides():
    rng = RNG(6)
    X = rng.normal(size=(1000, 2))
    model = regressor().fit(X, 10 * X[:, 0] + rng.normal(size=1000))
    lower, upper = model.predict_interval([[0, 0], [np.nan, 0], [0, np.nan]])
    assert_allclose(upper - lower, 2 * 1.645 * np.array([1, 10, 1]), rtol=0.3)


@pytest.mark.parametrize("noise", [0.0, 1.0, 4.0])
def test_the_first_of_the_month_is_learned(noise):
    X = days(1096 + 62)
    truth = np.where(X["at"].dt.day == 1, 120, 100)
    model = regressor().fit(X[:1096], (truth + noise * RNG(7).normal(size=len(X)))[:1096])
    assert_allclose(model.predict(X[1096:]), truth[1096:], atol=1 + noise)

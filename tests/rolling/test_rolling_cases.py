"""Small cases, worked by hand. Each stands for a fault that other libraries have had."""

import datetime as dt
import doctest

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from window_oracle import market

import kforward as kf
from kforward._rolling import function, live


def assert_slopes(fit, expected):
    assert_allclose(fit.coef[..., 0], expected, rtol=1e-13)


def test_a_window_may_start_short():
    fit = kf.rolling([1, 2, 3, 4, 5], [1, 3, 4, 8, 9], 3, min_rows=2)
    assert_slopes(fit, [nan, 2, 3 / 2, 5 / 2, 5 / 2])
    assert list(fit.reason) == ["too few rows", "no degrees of freedom", "", "", ""]
    assert_allclose(fit.forecast, [nan, nan, 5, 17 / 3, 10])
    assert_array_equal(np.isnan(fit.sigma), [True, True, False, False, False])


def test_a_spike_leaves_nothing_behind():
    fit = kf.rolling([1, 3e12, 2, 4, 5, 7], [2, 1, 5, 9, 11, 15], 3)
    assert_allclose(fit.coef[-2:, 0], 2, rtol=1e-14)


def test_a_constant_stretch_is_nan_and_the_fit_recovers():
    fit = kf.rolling([1, 2, 6, 6, 6, 8], [1, 3, 4, 5, 9, 11], 3, min_rows=2)
    assert_slopes(fit, [nan, 2, 1 / 2, 3 / 8, nan, 2])
    assert fit.reason[4] == "constant column"
    assert np.isnan([fit.intercept[4], fit.r2[4], fit.sigma[4], fit.forecast[5]]).all()


def test_a_gap_keeps_its_place_and_only_its_target_loses_it():
    y = [[2, 1], [4, 3], [None, 4], [11, 8], [12, 9]]
    fit = kf.rolling([1, 2, 3, 4, 5], y, 3, min_rows=2)
    assert_slopes(fit, np.transpose([[nan, 2, 2, 7 / 2, 1], [nan, 2, 3 / 2, 5 / 2, 5 / 2]]))
    assert_array_equal(fit.n_rows.T, [[1, 2, 2, 2, 2], [1, 2, 3, 3, 3]])
    assert fit.forecast[2, 0] == pytest.approx(6)


@pytest.mark.parametrize("window", [3, 40])
def test_a_constant_target_has_no_slope_and_no_r2(window):
    fit = kf.rolling(market(100, 1)[0], np.full(100, 0.1), window)
    assert_array_equal(fit.coef[window:], 0)
    assert_array_equal(fit.intercept[window:], 0.1)
    assert np.isnan(fit.r2).all()
    assert set(fit.reason[window:]) == {"constant target"}


@pytest.mark.parametrize(
    ("days", "window"),
    [
        (np.array([1, 2, 2], "M8[D]"), "2d"),
        (np.array([1, 2, 2], "M8[D]").astype("M8[ns]"), dt.timedelta(days=2)),
        (np.array([1, 2, 2], "m8[D]"), np.timedelta64(2, "D")),
        (["2024-01-01", "2024-01-02", "2024-01-02"], "1d12h"),
        ([dt.date(2024, 1, day) for day in (1, 2, 2)], "2d"),
        ([1, 2, 2], 2),
        ([0.1, 0.2, 0.2], 0.2),
    ],
)
def test_a_window_holds_no_later_row_and_a_forecast_none_of_its_own_time(days, window):
    fit = kf.rolling([1, 2, 3], [1, 2, 6], window, time=days, min_rows=2)
    assert_slopes(fit, [nan, 1, 5 / 2])
    assert np.isnan(fit.forecast).all()


def test_all_rows_of_a_time_are_forecast_by_the_last_window_before_it():
    fit = kf.rolling([1, 2, 3, 4, 5], [1, 2, 6, 0, 0], 9, time=[1, 2, 2, 3, 3])
    assert_allclose(fit.forecast, [nan, nan, nan, 8, 10.5])


def test_the_edge_of_a_window_of_decimal_times_is_left_out():
    fit = kf.rolling(*market(50), 0.3, time=np.arange(50) / 10)
    assert_array_equal(fit.n_rows[2:], 3)


def test_nanoseconds_stay_exact():
    times = 1_700_000_000_000_000_000 + np.arange(20)
    for time, window in [(times, 5), (times.astype("M8[ns]"), "5ns")]:
        assert_array_equal(kf.rolling(*market(20), window, time=time).n_rows[4:], 5)


@pytest.mark.parametrize("as_text", [False, True])
def test_days_follow_the_clocks_and_hours_do_not(as_text):
    time = pd.date_range("2024-03-28", periods=7, tz="Europe/Berlin")  # The 31st has 23 hours.
    time = [moment.isoformat() for moment in time] if as_text else time
    assert list(kf.rolling(*market(7), "2d", time=time).n_rows) == [1, 2, 2, 2, 2, 2, 2]
    assert list(kf.rolling(*market(7), "48h", time=time).n_rows) == [1, 2, 2, 2, 3, 3, 2]


def test_the_hour_that_is_repeated():
    time = pd.date_range("2024-10-25", periods=400, freq="20min", tz="Europe/Berlin")
    wall = time.tz_localize(None)
    starts = np.array([np.argmax(wall > moment - pd.Timedelta(days=1)) for moment in wall])
    assert (np.diff(starts) < 0).any()
    X, y = market(400, 1)
    fit = kf.rolling(X, y, "1d", time=time)
    assert_array_equal(fit.n_rows, np.arange(400) - starts + 1)
    slopes = [np.polyfit(X[a : b + 1, 0], y[a : b + 1], 1)[0] for b, a in enumerate(starts) if b]
    assert_allclose(fit.coef[1:, 0], slopes, rtol=1e-11)


def test_months_follow_the_calendar():
    time = pd.date_range("2023-12-01", "2025-04-02")
    for window, months in [("1mo", 1), ("1q", 3), ("1y", 12), ("500y", 24)]:
        starts = time.searchsorted(time - pd.DateOffset(months=months), side="right")
        fit = kf.rolling(*market(len(time)), window, time=time)
        assert_array_equal(fit.n_rows, np.arange(len(time)) - starts + 1)


def test_too_few_rows_are_nan_and_no_error():
    X, y = market(10)
    assert set(kf.rolling(X, y).reason) == {"too few rows"}
    assert kf.rolling(X[:0], y[:0], by=[]).coef.shape == (0, 2)
    fit = kf.rolling(X, y, 5, by=[0] * 4 + [1] * 6)
    assert_array_equal(np.isnan(fit.intercept), [True] * 8 + [False] * 2)
    assert_array_equal(np.isnan(kf.rolling(X, y, None).intercept), [True] * 2 + [False] * 8)
    assert np.isnan(kf.rolling(X, y, None, min_rows=1).coef[:2]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time": [1, 2, None, 4]}, "time, at row 2, has no time"),
        ({"time": np.array([1, 2, "NaT", 4], "M8[D]")}, "at row 2, has no time"),
        ({"time": ["2024-01-01", "2024-01-02", "soon", ""]}, "at row 2, .* not a date"),
        ({"time": [1, 2, 1, 4]}, "at row 2, is earlier than at row 1"),
        ({"time": [5, 1, 4, 0], "by": list("abab")}, "at row 2, is earlier than at row 0, which"),
        ({"time": [1, 2, 3]}, "time has 3 rows, but X has 4"),
        ({"window": 3, "min_rows": 4}, "min_rows=4 is more than window=3"),
        ({"window": 0}, "window must be a whole number"),
        ({"window": 2.5}, "window must be a whole number"),
        ({"window": "2d"}, "needs the time of each row"),
        ({"window": "2d", "time": [1, 2, 3, 4]}, "holds plain numbers"),
        *(({"window": text}, "such as '90d'") for text in ("3M", "0d", "-1d", "d", "", "1.5mo")),
        ({"half_life": "1mo", "time": np.arange(4).astype("M8[D]")}, "no fixed length"),
        ({"covariance": "HC3"}, "covariance must be"),
        ({"alpha": -1}, "alpha must be"),
        ({"by": "ticker"}, "by='ticker' names no column"),
        ({"sample_weight": [1, 1, -1, 1]}, "sample_weight, at row 2, has -1"),
        ({"y": [1, np.inf, 2, 3]}, "y, at row 1, has inf"),
        ({"X": pd.DataFrame({"a": 1.0, "b": [1, 2, 3, 1e200]})}, "row 3, column 'b', has 1e"),
        ({"X": pd.DataFrame({"a": 1.0, "b": [1, 2, "x", 3]})}, "'x' at row 2, column 'b'"),
        ({"X": pd.Series(range(4)), "y": pd.Series(range(4))[::-1]}, "another index"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        kf.rolling(**{"X": [1, 2, 3, 4], "y": [1, 3, 4, 8], **arguments})


@pytest.mark.parametrize("module", [function, live])
def test_docstring_examples(module):
    result = doctest.testmod(module)
    assert (result.failed, result.attempted > 0) == (0, True)


def test_each_group_keeps_its_own_clock():
    hours = pd.date_range("2024-01-01", periods=72, freq="h", tz="UTC")
    zones = ["Asia/Tokyo", "America/New_York"]
    time = [hour.tz_convert(zone).isoformat() for hour in hours for zone in zones]
    fit = kf.rolling(*market(144), "1d", time=time, by=zones * 72)
    assert_array_equal(fit.n_rows, np.minimum(np.arange(144) // 2 + 1, 24))


def test_a_target_that_varies_by_rounding_alone_is_never_significant():
    x = market(40, 1)[0][:, 0]
    fit = kf.rolling(x, np.where(x > np.median(x), 0.1 + 0.2, 0.3), 20)
    assert set(fit.reason[19:]) == {"constant target"}
    assert np.isnan(fit.t).all()
    assert np.isnan(fit.p).all()


@pytest.mark.parametrize(
    "time", [np.arange(5).astype(">M8[D]"), [dt.timedelta(day) for day in range(5)]]
)
def test_times_in_the_other_byte_order_and_a_list_of_durations(time):
    assert list(kf.rolling(*market(5), "3d", time=time).n_rows) == [1, 2, 3, 3, 3]

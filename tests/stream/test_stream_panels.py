"""Many series in one stream: their order, and what one may learn from another."""

import numpy as np
import pandas as pd
import pytest
from helpers import snapshot
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from streams import coverage, days, hours, mae, regressor

import kforward as kf

RNG = np.random.default_rng


def panel(clock, names):
    return clock.merge(pd.DataFrame({"shop": names}), how="cross")


def stacked(X):
    return np.argsort(X["shop"].to_numpy(), kind="stable")


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**16),
    names=st.sampled_from([["b", "a"], [7, 3, 5], [*"vwxyz"]]),
    periods=st.integers(8, 70),
    by=st.sampled_from(["shop", None]),
    kind=st.sampled_from([kf.StreamRegressor, kf.StreamClassifier]),
)
def test_fit_finds_one_model_in_any_order_of_a_panel(seed, names, periods, by, kind):
    rng = RNG(seed)
    X = panel(days(periods), names)
    X = X.assign(price=rng.normal(size=len(X)), sky=rng.choice(["sun", "rain"], len(X)))
    y = rng.normal(size=(periods, len(names))).cumsum(axis=0).ravel() + X["price"].to_numpy()
    y = y > 0 if kind is kf.StreamClassifier else np.where(rng.random(len(y)) < 0.1, np.nan, y)
    kept = rng.random(len(y)) < 0.95
    X, y = X[kept], y[kept]
    expected = snapshot(kind(by=by, random_state=0).fit(X, y))
    for rows in (rng.permutation(len(y)), stacked(X), stacked(X)[::-1]):
        assert snapshot(kind(by=by, random_state=0).fit(X.iloc[rows], y[rows])) == expected


def test_series_with_no_times_may_be_stacked_or_in_turn():
    X, y = panel(days(60), [*"abc"])[["shop"]], RNG(0).normal(size=180).cumsum()
    rows = stacked(X)
    one, other = regressor(by="shop").fit(X, y), regressor(by="shop").fit(X.iloc[rows], y[rows])
    assert snapshot(one) == snapshot(other)


@pytest.mark.parametrize("names", [[*"abcd"], [4, 8, 15, 16]])
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_stacked_series_are_found(names, call):
    X, levels = panel(days(201), names), [50, 500, 200, 5]
    y = (levels + 0.3 * RNG(1).normal(size=(201, 4)).cumsum(axis=0)).ravel()
    rows = stacked(X[:800])
    model = getattr(regressor(), call)(X.iloc[rows], y[rows])
    assert model.report().series == ["shop"]
    assert_allclose(model.predict(X[800:]), y[796:800], atol=1)


def test_two_columns_are_found_to_name_the_series():
    X = panel(days(101), [*"abc"]).merge(pd.DataFrame({"item": [1, 2]}), how="cross")
    y = (100 * np.arange(6) + RNG(1).normal(size=(101, 6)).cumsum(axis=0)).ravel()
    model = regressor().fit(X[:600], y[:600])
    assert model.report().series == ["shop", "item"]
    assert_allclose(model.predict(X[600:]), y[594:600], atol=2)


def test_a_few_short_meters_beat_yesterday():
    rng, X = RNG(2), panel(hours(24 * 15), [*"abcdef"])
    shapes = 1 + 0.5 * np.sin(np.arange(24)[:, None] * np.pi / 12 + rng.uniform(0, 6, 6))
    y = (np.tile(shapes, (15, 1)) * 3.0 ** np.arange(6)).ravel() * rng.normal(1, 0.025, len(X))
    rows = stacked(X[:-144])
    ours = regressor(by="shop").fit(X.iloc[rows], y[rows]).predict(X[-144:])
    assert mae(ours / y[-144:], 1) < mae(y[-288:-144] / y[-144:], 1)


def shared_shocks(names, periods=300):
    rng = RNG(3)
    y = 100 + 10 * rng.normal(size=(periods, 1)) + 2 * rng.normal(size=(periods, len(names)))
    return panel(days(periods), names), y.ravel()


@pytest.mark.parametrize("names", [[*"abcdefghij"], range(10)])
@pytest.mark.parametrize("by", ["shop", None])
def test_a_shock_that_all_series_share_is_not_claimed(names, by):
    X, y = shared_shocks(names)
    model = regressor(by=by)
    predictions, lower, upper = model.prequential(X, y, level=0.9)
    assert 0.98 < mae(predictions, y, 500) / mae(100, y, 500) < 1.1
    assert model.report().error > 0.95 * mae(100, y)
    assert coverage(lower[500:], upper[500:], y[500:]) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("classifies", [False, True])
@pytest.mark.parametrize("day", [0, 1, 2, 3, 6, 12, 19, 40, 51])
def test_no_label_reaches_another_series_at_its_time(classifies, day):
    X, y = shared_shocks(range(10), 55)
    changed = y.copy()
    changed[10 * day] = 200 - y[10 * day]

    def answers(labels):
        if not classifies:
            return np.column_stack(regressor(by="shop").prequential(X, labels, level=0.9))
        model = kf.StreamClassifier(by="shop", random_state=0)
        return model.prequential(X, labels > 100, return_proba=True)[1]

    before, after, end = answers(y), answers(changed), 10 * day + 10
    assert_array_equal(after[:end], before[:end])
    assert (after[end:] != before[end:]).any()


def test_a_coarse_clock_still_goes_row_by_row():
    y = RNG(4).normal(size=24 * 60).cumsum()
    X = days(60).merge(pd.DataFrame({"hour": range(24)}), how="cross")
    model = regressor()
    assert mae(model.prequential(X, y), y, 500) < 1.05 * mae(np.roll(y, 1), y, 500)
    assert model.report().series == []


def test_the_baselines_keep_to_each_series():
    X = panel(days(400), ["north", "south"])
    y = (np.array([20, 500]) + RNG(5).normal(size=(400, 2)).cumsum(axis=0)).ravel()
    report = regressor(by="shop").fit(X, y).report()
    assert report.baseline_error == pytest.approx(mae(y[2:], y[:-2]))
    assert report.seasonal_error == pytest.approx(mae(y[14:], y[:-14]), rel=0.03)


def test_slow_sellers_in_file_order_add_up_to_their_demand():
    rng = RNG(6)
    rates, months = rng.gamma(0.7, 0.6, 150), pd.date_range("2020-01-01", periods=48, freq="MS")
    X, y = panel(pd.DataFrame({"at": months}), range(150)), rng.poisson(rates, (48, 150)).ravel()
    rows = stacked(X[: 36 * 150])
    forecasts = regressor(by="shop").fit(X.iloc[rows], y[rows]).predict(X[36 * 150 :])
    assert forecasts.mean() == pytest.approx(rates.mean(), rel=0.15)


@pytest.mark.parametrize("delay", [0, 7, "2d"])
def test_a_long_fit_forecasts_as_the_same_rows_do_in_a_stream(delay):
    X, y = shared_shocks([*"abcde"], 440)
    y[100:2000:37] = np.nan
    fitted = regressor(by="shop", delay=delay).fit(X[:2150], y[:2150])
    streamed = regressor(by="shop", delay=delay).partial_fit(X[:2150], y[:2150])
    assert fitted.n_pending_ == streamed.n_pending_
    assert_array_equal(
        fitted.prequential(X[2150:], y[2150:]), streamed.prequential(X[2150:], y[2150:])
    )
    assert fitted.report().error == pytest.approx(streamed.report().error, rel=0.05)


def test_series_that_are_seldom_present_are_found():
    X, y = shared_shocks([f"shop {n}" for n in range(20)])
    kept = RNG(0).random(len(y)) < 0.2
    report = regressor().partial_fit(X[kept], y[kept]).report()
    assert report.series == ["shop"]
    assert report.error > 0.95 * mae(100, y[kept])


def test_two_periods_give_each_series_its_last_label():
    X, y = panel(days(3), range(100)), np.tile(RNG(0).uniform(0, 100, 100), 3)
    assert_allclose(regressor(by="shop").fit(X[:200], y[:200]).predict(X[200:]), y[200:])


def test_the_first_row_of_a_stacked_series_is_not_scored():
    X = panel(days(100), ["north", "south"])
    y = (np.array([20, 500]) + RNG(5).normal(size=(100, 2)).cumsum(axis=0)).ravel()
    report = regressor(by="shop").partial_fit(X.iloc[stacked(X)], y[stacked(X)]).report()
    assert (report.rows, report.baseline_error) == (198, pytest.approx(mae(y[2:], y[:-2])))


def test_a_late_row_lets_no_label_reach_another_series_at_its_time():
    X, y = shared_shocks(range(10), 40)
    rows = np.r_[0:289, 290:303, 289, 303:400]  # The last shop's day comes amid the day after next.
    before, after = (
        regressor(by="shop").prequential(X.iloc[rows], labels[rows])
        for labels in (y, y + 20 * (np.arange(400) == 300))
    )
    assert_array_equal(after[:310], before[:310])
    assert (after[310:] != before[310:]).any()

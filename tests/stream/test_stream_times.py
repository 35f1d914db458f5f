"""Each row is forecast for its own time, and labels come when they come."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import snapshot
from numpy.testing import assert_allclose, assert_array_equal
from streams import autoregression, coverage, days, hours, mae, regressor, shop, shop_classes

import kforward as kf

RNG = np.random.default_rng


@pytest.fixture(scope="module")
def trend():
    X, y = days(800), 2.0 * np.arange(800)
    return regressor().fit(X[:350], y[:350] + 0.5 * RNG(0).normal(size=350)), X, y


def test_a_row_alone_is_forecast_for_its_own_time(trend):
    model, X, y = trend
    assert model.predict(X[379:380])[0] == pytest.approx(y[379], abs=3)
    assert model.predict_one(X.iloc[379].to_dict()) == pytest.approx(y[379], abs=3)


@pytest.mark.parametrize("rows", [np.r_[356:349:-1], np.r_[0:362], np.r_[350, 350, 500, 3, 351]])
def test_other_rows_do_not_affect_a_forecast(trend, rows):
    model, X, y = trend

    def answers(table):
        return np.column_stack([model.predict(table), *model.predict_interval(table)])

    together = answers(X.iloc[rows])
    for place in np.flatnonzero(rows >= 345):
        assert_array_equal(together[place], answers(X.iloc[rows[[place]]])[0])
    assert_allclose(together[rows >= 350, 0], y[rows[rows >= 350]], rtol=0.02)


def test_learned_months_and_new_ones_in_one_table():
    X, y = pd.DataFrame({"at": pd.date_range("2010-01-01", periods=108, freq="MS")}), np.arange(108)
    y = 100 + 3 * y + 20 * np.sin(y * np.pi / 6)
    model = regressor().fit(X[:96], y[:96] + RNG(0).normal(size=96))
    assert_allclose(model.predict(X)[96:], y[96:], rtol=0.02)


def test_rows_for_one_time_are_scenarios():
    price = RNG(1).uniform(5, 15, 400)
    y = 200 - 8 * price + autoregression(400, 0.9)
    model = regressor().fit(days(400).assign(price=price), y)
    tomorrow = days(401).iloc[[400] * 3].assign(price=[6, 10, 14])
    level = 0.9 * (y[-1] - 200 + 8 * price[-1])
    assert_allclose(model.predict(tomorrow), 200 - 8 * tomorrow["price"] + level, atol=1)


@pytest.mark.parametrize("memory", [0.0, 0.8, 1.0])
def test_a_band_widens_with_the_time_since_the_last_label(memory):
    X, y = (
        days(1000),
        100 + 3 * np.sin(np.arange(600) * 2 * np.pi / 7) + autoregression(600, memory),
    )
    lower, upper = regressor().fit(X[:600], y).predict_interval(X.iloc[[600, 606, 964]])
    expected = np.sqrt([np.sum(memory ** (2 * np.arange(steps))) for steps in (1, 7, 365)])
    assert_allclose((upper - lower)[:2], 2 * 1.645 * expected[:2], rtol=0.35)
    assert 0.6 * expected[2] < (upper - lower)[2] / (2 * 1.645) < 2 * np.sqrt(365)
    assert (upper - lower)[2] > 0.9 * (upper - lower)[0]


@pytest.mark.parametrize("dated", [False, True])
def test_a_band_holds_through_missing_labels(dated):
    covered = []
    for seed in range(12):
        y, unknown = autoregression(1400, 1.0, seed), np.arange(1400) % 200 >= 100
        unknown[:400] = False
        X = days(1400) if dated else np.zeros((1400, 1))
        _, lower, upper = regressor().prequential(X, np.where(unknown, np.nan, y), level=0.9)
        covered.append(coverage(lower[unknown], upper[unknown], y[unknown]))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("dated", [False, True])
def test_far_ahead_it_stays_bounded_and_recovers(seed, dated):
    y = 90 + autoregression(600, 1.0, seed) + 5 * np.sin(np.arange(600) * 2 * np.pi / 7)
    X = days(600) if dated else np.zeros((600, 1))
    far = regressor().fit(X[:60], y[:60]).predict(X[60:150])
    assert np.abs(far - y[59]).max() < 50
    predictions = regressor().prequential(X, np.r_[y[:60], [np.nan] * 365, y[425:]])
    assert np.abs(predictions[60:425] - y[59]).max() < 100
    assert mae(predictions, y, 450) < 1.3


def late_and_prompt(share):
    """A day is forecast, and then the labels that have come by its end are learned."""
    X, y = shop(24 * 70)
    rng = RNG(2)
    arrival = np.arange(len(y)) // 24 + (rng.random(len(y)) < share) * rng.integers(1, 4, len(y))
    model, errors = regressor(), []
    for day in range(70):
        rows = slice(24 * day, 24 * day + 24)
        errors += [mae(model.predict(X[rows]), y[rows])] if day >= 30 else []
        model.partial_fit(X[arrival == day], y[arrival == day])
    return np.mean(errors)


def test_late_labels_cost_little():
    assert late_and_prompt(0.1) < 1.1 * late_and_prompt(0)


@pytest.mark.parametrize("classifies", [False, True])
def test_a_day_that_is_sent_twice_is_learned_once(classifies):
    X, y = (shop_classes if classifies else shop)(400)
    kind = kf.StreamClassifier if classifies else kf.StreamRegressor
    X, rows = X.fillna(0), np.r_[0:240, 216:240, 240:300, 100:124, 300:360]
    once = kind(random_state=0).partial_fit(X[:360], y[:360])
    twice = kind(random_state=0).partial_fit(X.iloc[rows], y[rows])
    assert twice.n_samples_seen_ == 360
    method = "predict_proba" if classifies else "predict"
    assert_allclose(getattr(twice, method)(X[360:]), getattr(once, method)(X[360:]), rtol=1e-9)


def test_a_row_may_come_first_without_its_label():
    X, y = shop(500)
    X, rows = X.fillna(0), np.repeat(np.arange(500), 2)
    asked = regressor().prequential(X.iloc[rows], np.where(np.arange(1000) % 2, y[rows], np.nan))
    assert mae(asked[::2], y, 200) < 1.05 * mae(regressor().prequential(X, y), y, 200)


def test_a_mistyped_year_is_soon_forgotten():
    X, y = shop(600)
    clean = regressor().prequential(X, y)
    X.loc[400, "at"] = pd.Timestamp("2042-03-17 16:00")
    model = regressor()
    assert mae(model.prequential(X[:576], y[:576]), y[:576], 405) < 1.1 * mae(clean, y, 405)
    assert mae(model.predict(X[576:]), y[576:]) < 3


@pytest.mark.parametrize("delay", ["1d", "24h", dt.timedelta(days=1), np.timedelta64(1, "D")])
@pytest.mark.parametrize("row", [0, 25, 200])
def test_a_label_waits_for_a_length_of_time(delay, row):
    X, y = shop(320)
    kept = np.r_[0:210, 216:320]
    X, y = X.iloc[kept], y[kept]
    before = regressor(delay=delay).prequential(X, y)
    after = regressor(delay=delay).prequential(X, y + 4 * (np.arange(len(y)) == row))
    first_due = np.argmax(X["at"] > X["at"].iloc[row] + pd.Timedelta("1D"))
    assert_array_equal(after[:first_due], before[:first_due])
    assert (after != before)[first_due : first_due + 2].any()


@pytest.mark.parametrize(
    ("times", "delay", "pending"),
    [
        (pd.date_range("2024-09-01", "2024-10-28", tz="Europe/Paris"), "1d", 2),  # 25 hours.
        (pd.date_range("2020-01-31", "2024-03-31", freq="ME"), "1mo", 2),
        (pd.date_range("2020-01-01", "2024-03-01", freq="MS"), "1q", 4),
    ],
)
def test_days_and_months_of_delay_follow_the_calendar(times, delay, pending):
    model = regressor(delay=delay).fit({"at": times}, np.arange(len(times)))
    assert model.n_pending_ == pending
    assert model.report().baseline_error == pytest.approx(pending)


def test_a_length_of_time_is_kept_by_single_rows_saves_and_the_report(tmp_path):
    X, y = shop(150)
    model, single, answers = regressor(delay="6h"), regressor(delay=dt.timedelta(hours=6)), []
    expected = model.prequential(X, y)
    for n, (x, label) in enumerate(zip(X.to_dict("records"), y, strict=True)):
        answers.append(single.predict_one(x))
        single.learn_one(x, label)
        if n % 50 == 9:
            single.save(tmp_path / "model.kf")
            single = pickle.loads(pickle.dumps(kf.load(tmp_path / "model.kf")))
    assert_allclose(answers, expected, rtol=1e-6)
    assert (single.report().delay, single.n_pending_) == ("6h", 7)
    assert_array_equal(regressor().prequential(X, y, delay="6h"), expected)


def test_a_length_of_time_needs_dates():
    X, y = shop(30)
    model = regressor().fit(X[["heat"]], y)
    before = snapshot(model)
    with pytest.raises(ValueError, match="delay='1d' is a length of time, but X has no dates"):
        model.prequential(X[["heat"]], y, delay="1d")
    with pytest.raises(ValueError, match="delay must be"):
        model.prequential(X[["heat"]], y, delay="soon")
    assert snapshot(model) == before


def test_a_classifier_uses_no_stale_lag_for_a_far_row():
    y = (RNG(0).random(1500) < 0.05).cumsum() % 2
    X = hours(3000)
    shares = (
        kf.StreamClassifier(random_state=0).fit(X[:1500], y).predict_proba(X.iloc[[2000, 1500]])
    )
    assert shares[1, y[-1]] > 0.85 > shares[0, y[-1]]


def test_the_report_has_the_seasonal_baseline():
    X, y = shop(600)
    report = regressor().partial_fit(X, y).report()
    guesses = np.r_[y[:23], y[:-24]]
    assert report.season == 24
    assert report.seasonal_error == pytest.approx(mae(guesses, y[1:]), rel=0.02)
    assert "that of 24 periods ago" in str(report)


def test_saved_bytes_do_not_depend_on_the_calls():
    X, y = shop(300)
    whole, cut = regressor().partial_fit(X, y), regressor()
    for rows in np.split(np.arange(300), [1, 2, 40, 41, 200]):
        cut.partial_fit(X.iloc[rows], y[rows])
    assert pickle.dumps(cut) == pickle.dumps(whole)


def test_no_class_yet_is_said_the_same_way_by_every_call():
    model, X = kf.StreamClassifier(), days(3)
    first = (
        model.prequential(X[:1], [None]).tolist() + model.prequential(X[1:], ["a", "b"]).tolist()
    )
    assert first == kf.StreamClassifier().prequential(X, [None, "a", "b"]).tolist()


@pytest.mark.parametrize(("first", "then"), [("D", "h"), ("h", "15min"), ("h", "D")])
def test_a_change_of_frequency_costs_little(first, then):
    old = pd.date_range("2020-01-01", periods=1000, freq=first)
    times = old.append(pd.date_range(old[-1], periods=501, freq=then)[1:])
    y = autoregression(1500, 1.0)
    predictions, lower, upper = regressor().prequential({"at": times}, y, level=0.9)
    assert mae(predictions, y, 1010) < 1.1 * mae(np.roll(y, 1), y, 1010)
    assert np.median((upper - lower)[1010:]) < 4


def test_events_may_share_their_second():
    seconds = RNG(0).exponential(2.5, 3000).cumsum().round()
    X, y = {"at": pd.to_datetime(seconds, unit="s")}, autoregression(3000, 1.0)
    model = regressor()
    assert mae(model.prequential(X, y), y, 300) < 1.05 * mae(np.roll(y, 1), y, 300)
    assert model.n_samples_seen_ == 3000


def test_a_class_lasts_through_a_missing_period():
    rng = RNG(0)
    y, kept = (rng.random(4000) < 0.05).cumsum() % 3, rng.random(4000) > 0.1
    after_gap = np.diff(np.flatnonzero(kept), prepend=0) > 1
    labels = kf.StreamClassifier(random_state=0).prequential(hours(4000)[kept], y[kept])
    assert (labels != y[kept])[after_gap].mean() < (np.roll(y[kept], 1) != y[kept])[
        after_gap
    ].mean() + 0.03


def test_single_rows_wait_for_as_many_rows_as_a_table_does_across_gaps():
    X, y = shop(200)
    kept, model, answers = RNG(0).random(200) > 0.1, regressor(delay=5), []
    for x, label in zip(X[kept].to_dict("records"), y[kept], strict=True):
        answers.append(model.predict_one(x))
        model.learn_one(x, label)
    assert_allclose(answers, regressor(delay=5).prequential(X[kept], y[kept]), rtol=1e-6)


def test_a_week_that_is_filled_in_later_sets_no_clock_back():
    X, y = shop(1000)
    rows = np.r_[0:700, 868:976, 700:868]
    late, prompt = regressor().partial_fit(X.iloc[rows], y[rows]), regressor().fit(X[:976], y[:976])
    assert late.predict(X[976:])[0] == pytest.approx(prompt.predict(X[976:])[0], abs=1)
    assert np.ptp(late.predict_interval(X[976:977])) < 1.5 * np.ptp(
        prompt.predict_interval(X[976:977])
    )


@pytest.mark.parametrize("period", ["QE", "YS-JUL", "W", "B"])
def test_a_clock_from_before_1970_is_saved(period):
    X = pd.DataFrame({"at": pd.date_range("1890-02-10", periods=70, freq=period)})
    model = regressor(delay=1).fit(X[:60], autoregression(60, 1.0))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X[60:]), model.predict(X[60:]))

"""What the stream estimators find, against the known truth of synthetic streams."""

import numpy as np
import pandas as pd
import pytest
from helpers import exported
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss
from streams import NOISE_MAE, autoregression, coverage, mae, noise_inputs, regressor, shop

import kforward as kf


def classifier(**parameters):
    return kf.StreamClassifier(random_state=0, **parameters)


@pytest.mark.parametrize(("delay", "lags"), [(0, 4), (3, "auto")])
def test_an_autoregression_is_forecast_as_by_its_own_equation(delay, lags):
    y = autoregression(1500, 0.8)
    best = 0.8 ** (delay + 1) * np.roll(y, delay + 1)
    predictions, lower, upper, std = regressor(delay=delay, lags=lags).prequential(
        noise_inputs(1500), y, level=0.9, return_std=True
    )
    assert mae(predictions, y, 300) < 1.05 * mae(best, y, 300)
    assert coverage(lower[300:], upper[300:], y[300:]) == pytest.approx(0.9, abs=0.02)
    deviation = np.sqrt(np.sum(0.64 ** np.arange(delay + 1)))
    assert std[300:].mean() == pytest.approx(deviation, rel=0.12)


def test_a_given_lag_counts_rows_from_the_present_one():
    noise = np.random.default_rng(0).normal(size=900)
    y = noise.copy()
    for t in range(17, 900):
        y[t] -= 0.9 * y[t - 17]
    errors = [
        mae(regressor(delay=5, lags=[lag]).prequential(noise_inputs(900), y), y, 300)
        for lag in (17, 16)
    ]
    assert errors[0] < 1.1 * mae(noise, 0, 300) < 0.7 * errors[1]


def test_a_season_is_found_without_a_time_and_survives_a_trend():
    rng = np.random.default_rng(0)
    truth = np.tile(8 * rng.normal(size=19), 70) + 0.3 * np.arange(1330)
    y = truth + rng.normal(size=1330)
    model = regressor()
    assert mae(model.prequential(noise_inputs(1330), y), y, 600) < 1.25 * NOISE_MAE
    assert any("cycle of 19 rows" in lag for lag in model.report().lags)


def test_a_season_survives_missing_rows_times_and_labels_and_swapped_rows():
    rng = np.random.default_rng(0)
    hours = np.flatnonzero(rng.random(2200) < 0.7)
    for i in range(10, len(hours) - 1, 25):
        hours[[i, i + 1]] = hours[[i + 1, i]]
    y = 8 * rng.normal(size=24)[hours % 24] + rng.normal(size=len(hours))
    times = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"))
    timeless = rng.random(len(y)) < 0.02
    given = np.where(rng.random(len(y)) < 0.2, np.nan, y)
    predictions = regressor().prequential(pd.DataFrame({"at": times.mask(timeless)}), given)
    assert mae(predictions[~timeless], y[~timeless], 600) < 1.25 * NOISE_MAE


def test_shuffled_rows_get_no_lags():
    X = noise_inputs(900, 4)
    y = X @ [3, 2, 1, 0] + np.random.default_rng(0).normal(size=900)
    model = regressor()
    predictions = model.prequential(X, y)
    assert model.report().lags == []
    assert mae(predictions, y, 200) < 1.03 * mae(X @ [3, 2, 1, 0], y, 200)
    assert_array_equal(model.predict(X[:50])[::-1], model.predict(X[:50][::-1]))


def walks(n=300, sizes=(1, 30, 1000)):
    """Random walks in turn, each with steps of its own size."""
    steps = np.random.default_rng(0).normal(size=(n, len(sizes)))
    y = ((100 + steps.cumsum(axis=0)) * sizes).ravel()
    X = pd.DataFrame({"day": np.arange(len(y)) // len(sizes), "store": np.tile([7, 8, 9], n)})
    return X, y, np.tile(sizes, n)


@pytest.mark.parametrize("by", ["store", None])
def test_each_series_has_its_own_lags_and_intervals(by):
    X, y, sizes = walks()
    model = regressor(time="day", by=by)
    predictions, lower, upper = model.prequential(X, y, level=0.9)
    for store in range(3):
        own = slice(300 + store, None, 3)
        assert mae(predictions[own], y[own]) < 1.1 * mae(np.roll(y, 3)[own], y[own])
        assert np.median((upper - lower)[own] / sizes[own]) == pytest.approx(2 * 1.645, rel=0.2)
    assert (model.report().series, model.report().n_series) == (["store"], 3)


def test_a_new_series_borrows_no_lag():
    X, y, _ = walks(100, (1, 1, 1))
    model = regressor(time="day", by="store").fit(X, y)
    new = {"day": 100, "store": 10}
    moved = regressor(time="day", by="store").fit(X, y).learn_one(new, 5000.0)
    assert moved.predict_one({"day": 101, "store": 10}) == pytest.approx(5000, rel=0.1)
    old = {"day": 100, "store": 7}
    assert moved.predict_one(old) == pytest.approx(model.predict_one(old), abs=1.5)


@pytest.mark.parametrize("memory", [0.7, 1.0])
def test_forecasts_far_ahead_decay_and_widen_as_the_process_does(memory):
    y = autoregression(2000, memory, seed=3)
    y[-1] = y[-2] + 3
    model = regressor().fit(np.zeros((2000, 1)), y)
    steps, future = np.arange(1, 13), np.zeros((12, 1))
    predictions, std = model.predict(future, return_std=True)
    expected = np.sqrt(np.cumsum(memory ** (2 * steps - 2)))
    assert_allclose(std, expected, rtol=0.3)
    assert (np.abs(predictions - y[-1] * memory**steps) < 0.5 * expected).all()
    lower, upper = model.predict_interval(future, level=0.5)
    assert_allclose(upper - lower, 2 * 0.6745 * expected, rtol=0.3)


def test_intervals_widen_where_errors_are_larger():
    X = noise_inputs(2500)
    sizes = np.exp(0.7 * X[:, 0])
    y = 3 * X[:, 1] + sizes * np.random.default_rng(0).normal(size=2500)
    _, lower, upper = regressor().prequential(X, y, level=0.9)
    assert np.isinf(upper[:20]).all()
    assert np.isfinite(upper[20:]).all()
    for part in (X[:, 0] < -0.7, X[:, 0] > 0.7):
        part[:500] = False
        assert coverage(lower[part], upper[part], y[part]) == pytest.approx(0.9, abs=0.05)


def test_counts_get_no_negative_bound_and_rare_sales_are_no_outliers():
    rng = np.random.default_rng(0)
    offer = rng.random(1200) < 0.04
    y = rng.poisson(np.where(offer, 6, 0.05))
    model = regressor()
    predictions, lower, _ = model.prequential({"offer": offer}, y, level=0.9)
    assert min(predictions.min(), lower[1:].min()) == 0
    assert predictions[600:][offer[600:]].mean() == pytest.approx(6, rel=0.25)


def outliers_and_judged_rows():
    outliers = np.zeros(900, bool)
    outliers[[2, 20, 60, 150, 400, 401, 402, 640]] = True
    return outliers, ~outliers & (np.arange(900) >= 100)


@pytest.mark.parametrize("delay", [0, 6])
def test_outliers_add_little_to_the_error(delay):
    """Over several streams: on one, other nodes alone move the ratio by 3% either way."""
    outliers, judged = outliers_and_judged_rows()
    clean = dirty = 0
    for X, y in (shop(900, seed) for seed in range(6)):
        clean += mae(regressor(delay=delay).prequential(X, y)[judged], y[judged])
        spoiled = np.where(outliers, 99999, y)
        dirty += mae(regressor(delay=delay).prequential(X, spoiled)[judged], y[judged])
    assert dirty < 1.05 * clean


@pytest.mark.parametrize("delay", [0, 6])
def test_outliers_are_counted_and_hardly_widen_the_band(delay):
    X, y = shop(900)
    outliers, judged = outliers_and_judged_rows()
    _, lower, upper = regressor(delay=delay).prequential(X, y, level=0.9)
    model = regressor(delay=delay)
    _, low, high = model.prequential(X, np.where(outliers, 99999, y), level=0.9)
    assert (high - low)[judged].mean() < 1.1 * (upper - lower)[judged].mean()
    assert model.report().wild == 8
    given = np.where(outliers, 99999, y)[: 900 - delay]
    assert model.report().baseline_error == pytest.approx(
        mae(given[: -delay - 1], given[delay + 1 :])
    )
    ruined = regressor(robust=False).prequential(X[:300], np.where(outliers, 99999, y)[:300])
    assert mae(ruined, y[:300], 151) > 100


def test_an_outlier_in_an_input_spoils_little_beyond_its_row():
    X, y = shop(700)
    clean = regressor().prequential(X, y)
    X.loc[[60, 580], "heat"] = 1e9
    dirty = regressor().prequential(X, y)
    assert np.abs(dirty - y)[60:].max() < 50
    assert mae(dirty, y, 590) < 1.15 * mae(clean, y, 590)


def test_a_lasting_shift_is_followed():
    y = autoregression(700, 0.8) + 1000 * (np.arange(700) >= 600)
    predictions = regressor().prequential(noise_inputs(700), y)
    assert np.median(np.abs(predictions - y)[615:]) < 3


def test_an_input_that_starts_late_is_learned():
    x = np.where(np.arange(3500) < 2200, 0, 1e-4 * noise_inputs(3500)[:, 0])
    y = 3e4 * x + np.random.default_rng(0).normal(size=3500)
    assert mae(regressor().prequential(x[:, None], y), y, 3000) < 1.1 * NOISE_MAE


@pytest.mark.parametrize("value", [0.0, 7.25, -1e80])
def test_a_constant_is_forecast_exactly(value):
    model = regressor()
    predictions, lower, upper = model.prequential(noise_inputs(80), np.full(80, value), level=0.9)
    assert_array_equal(predictions[1:], value)
    assert_array_equal([lower[-1], upper[-1]], value)


def test_very_short_streams_and_streams_without_labels():
    assert_array_equal(regressor().prequential([[1], [2], [3]], [5.0, 5.5, 6.0])[:2], [0, 5])
    assert regressor().fit([[1.0]], [4.0]).predict([[2.0], [3.0]]).tolist() == [4, 4]
    model = regressor(delay=50)
    assert_array_equal(model.prequential(noise_inputs(9), [np.nan] * 4 + [1.0] * 5), 0)
    assert (model.n_pending_, model.report().rows) == (5, 0)
    model = classifier()
    labels, shares = model.prequential(noise_inputs(2), [None, None], return_proba=True)
    assert (len(labels), shares.shape, model.predict_proba_one([0, 0])) == (2, (2, 0), {})
    assert model.learn_one([0, 0], "a").predict_one([1, 1]) == "a"


def test_the_report_counts_what_was_issued():
    X, y = shop(500)
    model = regressor(delay=4)
    predictions, lower, upper = model.prequential(X, y, level=0.9)
    report, judged = model.report(), slice(5, -4)
    assert (report.rows, report.delay) == (491, 4)
    assert report.error == pytest.approx(mae(predictions[judged], y[judged]))
    assert report.baseline_error == pytest.approx(mae(np.roll(y, 5)[judged], y[judged]))
    banded = np.isfinite(upper) & (np.arange(500) < 496)
    assert report.coverage == pytest.approx(coverage(lower[banded], upper[banded], y[banded]))
    assert sum(member.weight for member in report.members.values()) == pytest.approx(1)
    assert report.members["last target"].error == pytest.approx(report.baseline_error)
    assert report.error <= 1.03 * min(member.error for member in report.members.values())
    assert f"{report.coverage:.1%}" in str(report)


def test_probabilities_are_near_the_true_ones():
    X = noise_inputs(2000, 3)
    truth = expit(1.5 * X[:, 0] - X[:, 1])
    y = np.random.default_rng(0).random(2000) < truth
    shares = classifier().prequential(X, y, return_proba=True)[1]
    assert np.isnan(shares[0]).all()
    assert log_loss(y[300:], shares[300:]) < 1.03 * log_loss(y[300:], truth[300:])


def test_a_classifier_uses_earlier_labels_and_changes_of_inputs():
    rng = np.random.default_rng(0)
    price = rng.normal(size=1500).cumsum()
    rises = np.diff(price, prepend=0) > 0
    assert (classifier().prequential(price[:, None], rises) == rises)[300:].mean() > 0.95
    sticky = (rng.random(1500) < 0.1).cumsum() % 3
    labels = classifier().prequential(noise_inputs(1500), sticky)
    assert (labels == sticky)[300:].mean() >= (np.roll(sticky, 1) == sticky)[300:].mean() - 0.01


def test_a_class_that_comes_late_is_learned():
    rng = np.random.default_rng(0)
    y = np.r_[rng.integers(2, size=2100), rng.integers(3, size=400)]
    X = rng.normal(size=(2500, 2)) + np.array([[0, 0], [6, 0], [0, 6]])[y]
    model = classifier(delay=3)
    labels, shares = model.prequential(X, np.array(["c", "b", "a"])[y], return_proba=True)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert_array_equal(shares[4 : np.argmax(y == 2) + 4, 0], 0)
    assert_allclose(shares[4:].sum(axis=1), 1)
    assert (labels[-250:] == np.array(["c", "b", "a"])[y[-250:]]).mean() > 0.97


@pytest.mark.full_size
def test_memory_is_flat_once_the_first_rows_are_dropped():
    X, y = noise_inputs(13_000, 1), autoregression(13_000, 0.9) > 0
    model, sizes = classifier(), []
    for rows in (slice(9000), slice(9000, None)):
        model.partial_fit(X[rows], y[rows])
        sizes.append(sum(array.size for array in exported(model)[1].values()))
    assert len(exported(model)[1]["held"]) == 0
    assert sizes[1] == pytest.approx(sizes[0], rel=0.1)


def test_a_series_that_was_found_borrows_no_label_of_its_own_time():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(300, 1))  # Most of each day's step, which no store can know before.
    y = (np.cumsum(shared + 0.2 * rng.normal(size=(300, 3)), axis=0) + 50 * np.arange(3)).ravel()
    X = walks()[0]
    model = regressor(time="day")
    predictions = model.prequential(X, y)
    assert model.report().series == ["store"]
    assert mae(predictions[300:], y[300:]) > 0.9 * mae(y[297:-3], y[300:])


def scattered(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    truth = np.sin(X[:, 0]) + X[:, 1]
    return X, truth, truth + 0.5 * rng.normal(size=n)


@pytest.mark.parametrize("rows", [1, 2, 5, 200])
def test_a_constant_target_is_not_certain(rows):
    """By Laplace's rule of succession, the next one differs with a chance of 1 in rows + 2."""
    model = kf.StreamRegressor().fit(scattered(rows)[0], np.zeros(rows))
    mean, std = model.predict_one([100, -50, 0], return_std=True)
    assert mean == 0
    assert std**2 > 1 / (rows + 2)


@pytest.mark.parametrize("rows", [40, 1000])
@pytest.mark.parametrize("size", [8, 30, 1000])
def test_a_row_far_from_the_data_is_uncertain(rows, size):
    X, _, y = scattered(rows)
    model, far = kf.StreamRegressor(random_state=0).fit(X, y), [[size, -size, 0]]
    mean, std = model.predict(far, return_std=True)
    lower, upper = model.predict_interval(far, level=0.9)
    assert abs(np.sin(size) - size - mean[0]) < 3 * std[0]
    assert upper[0] - lower[0] > 2 * std[0]


@pytest.mark.parametrize("rows", [200, 2000])
def test_the_deviation_without_noise_is_the_size_of_the_error_in_the_function(rows):
    X, truth, y = scattered(3000)
    model = kf.StreamRegressor(random_state=0).fit(X[:rows], y[:rows])
    mean, std = model.predict(X[2000:], return_std=True, include_noise=False)
    assert 0.6 < np.sqrt(np.mean(((truth[2000:] - mean) / std) ** 2)) < 1.6
    assert (std < model.predict(X[2000:], return_std=True)[1] + 1e-12).all()


@pytest.mark.parametrize("unit", [1e-5, 1e5])
@pytest.mark.parametrize("serial", [False, True])
def test_no_unit_matters(unit, serial):
    X, _, y = scattered(600)
    y, weights = np.cumsum(y) if serial else y, np.exp(X[:, 2] / 2)
    expected = kf.StreamRegressor(random_state=0).prequential(X, y, weights)
    model = kf.StreamRegressor(random_state=0)
    found = model.prequential(X * [unit, 1 / unit, 1], unit * y, unit * weights) / unit
    np.testing.assert_allclose(found, expected, atol=1e-6)

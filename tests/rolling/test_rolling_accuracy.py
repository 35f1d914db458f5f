"""Hard data, and what must leave no trace in a result."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from window_oracle import by_qr, exactly, market

import kforward as kf

FIELDS = ("coef", "intercept", "coef_std", "intercept_std", "r2", "sigma", "n_rows", "forecast")


def assert_same(ours, theirs, here=..., there=..., fields=FIELDS):
    for name in fields:
        assert_array_equal(getattr(ours, name)[here], getattr(theirs, name)[there], name)


def assert_like_qr(X, y, window, lasts, weights=None):
    fit = kf.rolling(X, y, window, sample_weight=weights)
    for last in lasts:
        inside = slice(last + 1 - window, last + 1)
        expected = by_qr(X[inside], y[inside], None if weights is None else weights[inside])
        for found, right in zip((fit.coef, fit.coef_std, fit.sigma), expected, strict=True):
            assert_allclose(found[last], right, rtol=1e-9)


@pytest.mark.parametrize(("features", "window"), [(1, 5), (3, 50), (3, 600), (40, 130)])
def test_spikes_inside_and_outside_the_window(features, window):
    X, y = market(window + 500, features)
    X[window + 7, 0], X[window + 128, -1], y[window + 300] = 1e12, -1e12, 1e12
    assert_like_qr(X, y, window, range(window, len(y), 1 + features // 8))


def test_unix_time_and_a_walk_far_from_its_start():
    X, y = market(600)
    X[:, 0], X[:, 1] = 1.7e9 + np.arange(600), 1e7 + np.cumsum(X[:, 1])
    y += 0.3 * np.arange(600) + X[:, 1]
    assert_like_qr(X, y, 50, range(50, 600))
    plain = kf.rolling(X - X[0], y, 50)
    assert_allclose(kf.rolling(X, y, 50).forecast, plain.forecast, rtol=1e-14)


def test_a_wild_row_of_almost_no_weight_costs_no_digits():
    X, y = market(300)
    weights = np.ones(300)
    X[64], weights[64] = 1e12, 1e-40
    fit = kf.rolling(X, y, 50, sample_weight=weights)
    weights[64] = 0
    assert_allclose(
        fit.coef[49:], kf.rolling(X, y, 50, sample_weight=weights, min_rows=9).coef[49:]
    )


def test_a_spike_fades_under_a_half_life():
    X, y = market(2000)
    clean = kf.rolling(X, y, half_life=5)
    X[0] = 1e12
    assert_allclose(kf.rolling(X, y, half_life=5).coef[1000:], clean.coef[1000:], rtol=1e-12)


@pytest.mark.parametrize(("closeness", "noise"), [(1e-6, 0.5), (1, 1e-10), (1e-6, 1e-8)])
@pytest.mark.parametrize("window", [12, 50])
def test_collinear_columns_and_near_perfect_fits_keep_the_digits_of_qr(window, closeness, noise):
    X, _ = market(200, 3)
    X[:, 1] = X[:, 0] + closeness * X[:, 1]
    y = 1 + X @ [1, 2, 3] + noise * np.random.default_rng(5).normal(size=200)
    fit = kf.rolling(X, y, window)
    ours, plain = [], []
    for last in range(120, 132):
        inside = slice(last + 1 - window, last + 1)
        right = np.hstack(exactly(X[inside], y[inside]))
        ours.append(np.hstack([fit.coef[last], fit.coef_std[last], fit.sigma[last]]) / right - 1)
        plain.append(np.hstack(by_qr(X[inside], y[inside])) / right - 1)
    assert (np.abs(ours).max(axis=0) <= 100 * np.abs(plain).max(axis=0)).all()


def dependent_columns():
    a, b = market(700)[0].T
    dummies = np.eye(3)[np.arange(700) % 3]
    return {
        "a copy": ([a, b, a], "collinear columns"),
        "a sum": ([a, b, 0.1 * a + 0.7 * b], "collinear columns"),
        "all dummies": (dummies.T, "collinear columns"),
        "a rounded offset first": ([1e9 + a, b, a], "collinear columns"),
        "a small difference": ([a, a + 1e-7 * b, b], "collinear columns"),
        "zeros": ([a, 0 * a], "constant column"),
        "a rounded constant": ([a, np.where(b > 0, 0.3, 0.1 + 0.2)], "constant column"),
    }


@pytest.mark.parametrize("name", dependent_columns())
@pytest.mark.parametrize("extent", [{"window": 30}, {"window": None}, {"half_life": 9}])
def test_dependent_columns_are_nan_and_never_large(name, extent):
    columns, reason = dependent_columns()[name]
    fit = kf.rolling(np.transpose(columns), market(700)[1], **extent)
    assert set(fit.reason[30:]) == {reason}
    assert np.isnan(fit.coef[30:]).all()


def test_a_rare_indicator_is_estimated_just_while_it_is_in_the_window():
    X, y = market(400)
    X[:, 1] = np.arange(400) == 201
    assert_like_qr(X, y, 50, range(201, 251))
    assert_array_equal(np.flatnonzero(kf.rolling(X, y, 50).reason == ""), range(201, 251))


@pytest.mark.parametrize("scale", [1e-100, 1e90])
def test_extreme_scales(scale):
    X, y = market(200)
    fit, plain = kf.rolling(X * scale, y * scale), kf.rolling(X, y)
    assert_allclose([fit.coef, fit.coef_std], [plain.coef, plain.coef_std], rtol=1e-12)


@pytest.mark.parametrize("value", [1e12, np.nan])
@pytest.mark.parametrize(
    ("features", "window", "more"),
    [
        (1, 3, {}),
        (3, 50, {}),
        (3, 50, {"covariance": "newey-west"}),
        (3, 560, {"alpha": 1.0}),
        (3, 560, {"time": np.arange(1100)}),
        (30, 100, {}),
    ],
)
def test_a_row_outside_a_window_changes_no_bit_of_it(features, window, more, value):
    X, y = market(1100, features)
    weights = np.random.default_rng(3).lognormal(size=1100)
    before = kf.rolling(X, y, window, sample_weight=weights, **more)
    before.sigma  # noqa: B018  (A wide fit reads its input again for the errors.)
    for row in [0, 448, 449, 510, 511]:
        changed = X.copy(), y.copy(), weights.copy()
        for values in changed:
            values[row] = value
        after = kf.rolling(*changed[:2], window, sample_weight=changed[2], **more)
        outside = np.r_[:row, row + window : 1100]
        assert_same(before, after, outside, outside, FIELDS[:-1])
        assert not np.array_equal(before.coef, after.coef, equal_nan=True)


@pytest.mark.parametrize(
    "extent", [{"window": 30}, {"window": 600}, {"half_life": 9}, {"window": 600, "half_life": 90}]
)
def test_later_rows_change_no_earlier_result(extent):
    X, y = market(900)
    assert_same(kf.rolling(X, y, **extent), kf.rolling(X[:777], y[:777], **extent), slice(777))


@pytest.mark.parametrize(
    "extent", [{"window": 20}, {"window": 590}, {"window": None}, {"half_life": 9}, {"window": 7.5}]
)
@pytest.mark.parametrize("interleaved", [True, False])
def test_each_group_is_as_if_alone(extent, interleaved):
    X, y = market(2000)
    numbers = np.random.default_rng(4).choice(5, 2000, p=[0.6, 0.2, 0.15, 0.048, 0.002])
    numbers = numbers if interleaved else np.sort(numbers)
    keys = np.array(["a", None, "b", "c", "d"], object)[numbers]
    keys[np.flatnonzero(numbers == 1)[::2]] = np.nan
    time = np.arange(2000) // 3 if extent.get("window") == 7.5 else None
    fit = kf.rolling(X, y, by=keys, time=time, **extent)
    for number in range(5):
        own = numbers == number
        alone = kf.rolling(X[own], y[own], time=None if time is None else time[own], **extent)
        assert_same(fit, alone, own)


def test_many_targets_are_as_if_alone():
    X, _ = market(200)
    Y = market(200, 70, seed=1)[0]
    Y[50, 3] = np.nan
    fit = kf.rolling(X, Y, 30)
    for target in [0, 3, 33, 69]:
        assert_same(fit, kf.rolling(X, Y[:, target], 30), (slice(None), target))


@pytest.mark.full_size
@pytest.mark.parametrize("window", [100, 3000])
def test_threads_and_the_cuts_between_tasks_change_nothing(window, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, y = market(100_000)
    assert_same(kf.rolling(X, y, window), kf.rolling(X, y, window, n_jobs=2))
    assert_like_qr(X, y, window, [32767, 32768, 32769, 65536, 99_999])


def test_no_copy_of_the_input_is_made():
    X, y = market(200_000, 3)
    X = np.asfortranarray(X, np.float32)
    kf.rolling(X[:9], y[:9])
    time = np.arange(200_000.0)
    tracemalloc.start()
    fit = kf.rolling(X, y, 2.5, time=time)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - held < 100_000
    assert_same(fit, kf.rolling(X.astype(float), y, 2.5, time=time))


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("covariance", ["classical", "newey-west"])
def test_a_long_gap_under_a_half_life_ends_in_too_few_rows(alpha, covariance):
    X, y = market(2500)
    y[100:2400] = np.nan
    settings = {"half_life": 2, "alpha": alpha, "covariance": covariance}
    fit = kf.rolling(X, y, **settings)
    assert set(fit.reason[99:1000]) == {""}
    assert set(fit.reason[1100:2400]) == {"too few rows"}
    assert_array_equal(np.isnan(fit.sigma), fit.reason != "")
    if not alpha:
        assert_allclose(fit.coef_std[1000], fit.coef_std[99], rtol=1e-9)
    assert_allclose(fit.coef[-1], kf.rolling(X[2400:], y[2400:], **settings).coef[-1], rtol=1e-9)

"""RollingRegressor gives what kf.rolling does, and keeps every estimator's rules."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks
from window_oracle import by_qr, market

import kforward as kf

SETTINGS = [
    {"window": 5},
    {"window": 60, "min_rows": 10, "covariance": "newey-west"},
    {"window": 600, "alpha": 2.0, "fit_intercept": False},
    {"window": None},
    {"half_life": 20, "alpha": 0.1},
    {"window": 250, "half_life": 60},
]
NAMES = {"coef_": "coef", "intercept_": "intercept", "coef_std_": "coef_std", "r2_": "r2"}
NAMES |= {"intercept_std_": "intercept_std", "noise_std_": "sigma", "n_rows_": "n_rows"}


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_row_by_row_and_in_blocks_it_is_the_function(settings):
    X, y = market(900)
    weights = np.random.default_rng(1).lognormal(size=900)
    X[100, 0] = 1e12
    fit = kf.rolling(X, y, sample_weight=weights, **settings)
    model, forecasts = kf.RollingRegressor(**settings), []
    for row in range(900):
        forecasts.append(model.predict_one(X[row]))
        model.learn_one(X[row], y[row], weights[row])
        if row % 97 == 1:
            assert model.reason_ == fit.reason[row]
            for ours, theirs in NAMES.items():
                assert_allclose(getattr(model, ours), getattr(fit, theirs)[row], rtol=1e-9)
    assert_allclose(forecasts, fit.forecast, rtol=1e-9)
    assert_array_equal(kf.RollingRegressor(**settings).prequential(X, y, weights), forecasts)
    assert_array_equal(kf.RollingRegressor(**settings).fit(X, y, weights).coef_, model.coef_)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("stop", [1, 128, 129, 700])
def test_a_saved_model_goes_on_bit_for_bit_and_predicting_changes_no_byte(settings, stop, tmp_path):
    X, Y = market(900)[0], market(900, seed=1)[0]
    model, quiet = kf.RollingRegressor(**settings), kf.RollingRegressor(**settings)
    model.prequential(X[:stop], Y[:stop], return_std=True)
    model.save(tmp_path / "a.kf")
    quiet.fit(X[:stop], Y[:stop]).save(tmp_path / "b.kf")
    assert (tmp_path / "a.kf").read_bytes() == (tmp_path / "b.kf").read_bytes()
    copies = kf.load(tmp_path / "a.kf"), pickle.loads(pickle.dumps(model))
    expected = model.prequential(X[stop:], Y[stop:])
    for copy in copies:
        assert_array_equal(copy.prequential(X[stop:], Y[stop:]), expected)


@pytest.mark.parametrize("window", [60, None])
def test_the_state_does_not_grow(window):
    X, y = market(6400)
    sizes = [len(pickle.dumps(kf.RollingRegressor(window).fit(X[:n], y[:n]))) for n in (640, 6400)]
    assert sizes[0] == sizes[1]


def test_a_skipped_row_keeps_its_place():
    X, y = [[1], [2], [3], [4], [np.inf], [6], [7]], [2, 4, None, 11, 12, 13, 14]
    for on_missing, third in [("skip", np.nan), ("predict", 6)]:
        model = kf.RollingRegressor(3, min_rows=2, on_missing=on_missing)
        expected = [np.nan, np.nan, third, 8, np.nan, np.nan, 14]
        assert_allclose(model.prequential(X, y), expected)
        assert (model.n_rows_, model.learn_one([8], None).learn_one([9], None).n_rows_) == (2, 1)
    with pytest.raises(ValueError, match="NaN"):
        kf.RollingRegressor().fit([[1], [2]], [1, None])


def test_late_labels(tmp_path):
    X, y = market(200)
    y[98] = np.nan
    fit = kf.rolling(X, y, 20, min_rows=9)
    model = kf.RollingRegressor(20, min_rows=9, on_missing="predict")
    early = model.prequential(X[:100], y[:100], delay=5)
    model.save(tmp_path / "a.kf")
    late = kf.load(tmp_path / "a.kf").prequential(X[100:], y[100:], delay=5)
    assert_allclose(np.r_[early, late][6:], fit.intercept[:-6] + (fit.coef[:-6] * X[6:]).sum(1))


def test_the_deviation_of_a_new_observation():
    X, y = market(100)
    design = np.column_stack([np.ones(100), X])
    leverage = design[0] @ np.linalg.solve(design[-60:].T @ design[-60:], design[0])
    expected = by_qr(X[-60:], y[-60:])[2] * np.sqrt(1 + leverage)
    model = kf.RollingRegressor().fit(X, y)
    assert model.predict_one(X[0], return_std=True)[1] == pytest.approx(expected, rel=1e-12)
    assert model.predict(X, return_std=True)[1][0] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": "90d"}, "window must be a whole number"),
        ({"min_rows": 61}, "more than window=60"),
        ({"window": None, "covariance": "white"}, "needs the rows"),
    ],
)
def test_what_cannot_be_done_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        kf.RollingRegressor(**settings).fit(*market(9))


def test_a_change_of_window_is_refused():
    model = kf.RollingRegressor().fit(*market(9)).set_params(window=5)
    with pytest.raises(ValueError, match="window changed from 60 to 5"):
        model.predict_one([1, 2])


@pytest.mark.parametrize(
    ("window", "name", "change"),
    [
        (60, "rows", lambda rows: rows[1:]),
        (60, "rows", lambda rows: rows[:, 1:]),
        (60, "rows", lambda rows: -rows),
        (60, "chunk", lambda chunk: chunk / 2),
        (None, "seen", lambda seen: seen + 1),
        (None, "earlier", lambda factor: factor * 2),
    ],
)
def test_a_damaged_state_is_refused(window, name, change):
    state = kf.RollingRegressor(window).fit(*market(200)).__getstate__()
    arrays = state["_exported"][2]
    arrays[name] = change(arrays[name])
    with pytest.raises(ValueError, match=f"damaged: '{name if window else '(rows|earlier)'}'"):
        kf.RollingRegressor().__setstate__(state)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks([kf.RollingRegressor(), kf.RollingRegressor(None, min_rows=1, alpha=0.1)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("window", "rows"), [(60, 400), (None, 700)])
def test_the_core_fits_indicators_that_come_and_go(window, rows):
    from kforward._base.core import native

    random = np.random.default_rng(0)
    shop = np.where(np.arange(rows) < 300, random.integers(0, 2, rows), random.integers(1, 4, rows))
    x = random.normal(size=rows) * 1e-3
    X = np.column_stack([x, np.eye(4)[shop]])
    y = (2000 * x + shop**2 + random.normal(size=rows))[:, None]
    options = {"n_features": 3, "n_outputs": 1, "window": window, "min_rows": 5, "alpha": 0}
    core = native.LiveWindow({**options, "fit_intercept": True, "indicators": [1, 2]})
    core.learn(X[:300, :3].copy(), y[:300], None, [])
    core.add_features(2)
    core.learn(X[300:], y[300:], None, [])
    last = slice(-(window or rows), None)
    used = X[last].any(axis=0)
    expected = sm.OLS(y[last], X[last][:, used]).fit().get_prediction(X[-9:, used])
    values, deviations = core.predict(X[-9:], ["values", "deviations"])
    assert_allclose(values.ravel(), expected.predicted_mean, rtol=1e-6)
    assert_allclose(deviations.ravel(), expected.se_obs, rtol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("unit", [1, 1e-9, 1e6])
def test_a_deviation_does_not_depend_on_the_unit_of_the_weights(unit, fit_intercept):
    X, y = market(60)
    weights = np.random.default_rng(0).uniform(1, 3, 60)
    design = sm.add_constant(X) if fit_intercept else X
    fitted = sm.WLS(y, design, weights).fit().get_prediction(design[:5], weights=weights.mean())
    model = kf.RollingRegressor(fit_intercept=fit_intercept).fit(X, y, weights * unit)
    assert_allclose(model.predict(X[:5], return_std=True)[1], fitted.se_obs)
    assert_allclose(model.predict(X[:5], return_std=True, include_noise=False)[1], fitted.se_mean)


def test_a_constant_target_gives_no_certainty_far_from_the_rows():
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = kf.RollingRegressor().fit(X, np.zeros(60))
    near, far = model.predict([[0, 0], [100, -50]], return_std=True)[1]
    assert 0.1 < near < 0.2
    assert far > 1

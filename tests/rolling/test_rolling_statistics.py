"""Every statistic, against statsmodels and against formulas written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from window_oracle import market

import kforward as kf

sm = pytest.importorskip("statsmodels.api")
RollingOLS = pytest.importorskip("statsmodels.regression.rolling").RollingOLS

COVARIANCES = {
    "classical": lambda rows: {},
    "white": lambda rows: {"cov_type": "HC0"},
    "newey-west:3": lambda rows: {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}},
    "newey-west": lambda rows: {
        "cov_type": "HAC",
        "cov_kwds": {"maxlags": int(4 * (rows / 100) ** (2 / 9))},
    },
}


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize(("features", "window"), [(1, 5), (3, 60), (30, 150)])
def test_against_rolling_ols(features, window):
    X, y = market(400, features)
    fit = kf.rolling(X, y, window)
    theirs = RollingOLS(y, sm.add_constant(X), window).fit(use_t=True, reset=1)
    close(np.column_stack([fit.intercept, fit.coef]), theirs.params)
    close(np.column_stack([fit.intercept_std, fit.coef_std]), theirs.bse)
    close(fit.t, theirs.tvalues[:, 1:])
    close(fit.p, theirs.pvalues[:, 1:])
    close(fit.r2, theirs.rsquared)
    close(fit.sigma**2, theirs.mse_resid)
    close(fit.forecast[1:], (theirs.params[:-1] * sm.add_constant(X)[1:]).sum(axis=1))


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("window", [20, 700, None, 33.5, 500.5])
def test_weights_gaps_and_targets_against_wls(window, intercept, covariance):
    random = np.random.default_rng(1)
    rows = 1500
    X, y = market(rows, 3)
    Y = np.column_stack([y, y + X[:, 0] * random.normal(size=rows), -y + X[:, 1] ** 2]) + 3
    X += 2
    weights = random.lognormal(size=rows)
    for values, gap in [(X[:, 1], np.nan), (Y[:, 1], np.nan), (weights, np.nan), (weights, 0)]:
        values[random.random(rows) < 0.03] = gap
    time = np.cumsum(random.poisson(0.7, rows)) if isinstance(window, float) else None
    settings = {"fit_intercept": intercept, "covariance": covariance, "sample_weight": weights}
    fit = kf.rolling(X, Y, window, time=time, min_rows=8, **settings)
    design = sm.add_constant(X) if intercept else X
    for number, last in enumerate([15, 63, 64, 300, 701, 770, 1023, 1024, 1301, 1302, 1499]):
        first = max(0, last + 1 - (window or rows))
        if time is not None:
            first = np.argmax(time > time[last] - window)
        target, inside = number % 3, np.arange(first, last + 1)
        inside = inside[np.isfinite(X[inside, 1] + Y[inside, target]) & (weights[inside] > 0)]
        model = sm.WLS(Y[inside, target], design[inside], weights[inside])
        theirs = model.fit(**COVARIANCES[covariance](len(inside)))
        at = last, target
        close(fit.coef[at], theirs.params[-3:])
        close(fit.coef_std[at], theirs.bse[-3:])
        close(fit.intercept[at], theirs.params[0] * intercept)
        close(fit.intercept_std[at], theirs.bse[0] * intercept)
        close(fit.p[at], theirs.pvalues[-3:])
        close([fit.r2[at], fit.sigma[at] ** 2], [theirs.rsquared, theirs.scale])
        assert fit.n_rows[at] == len(inside)
        if last + 1 < rows and (time is None or time[last + 1] > time[last]):
            close(fit.forecast[last + 1, target], design[last + 1] @ theirs.params)


def test_more_lags_than_rows():
    X, y = market(30)
    fit = kf.rolling(X, y, 10, covariance="newey-west:25")
    theirs = sm.OLS(y[-10:], sm.add_constant(X[-10:])).fit(cov_type="HAC", cov_kwds={"maxlags": 25})
    close(fit.coef_std[-1], theirs.bse[1:])


@pytest.mark.parametrize("by_time", [False, True])
@pytest.mark.parametrize("half_life", [3, 200])
def test_a_half_life_is_weighted_least_squares_on_its_effective_rows(half_life, by_time):
    X, y = market(900)
    y[[5, 640]] = np.nan
    hours = np.cumsum(np.random.default_rng(2).poisson(1, 900)) if by_time else np.arange(900)
    given = {"time": hours.astype("M8[h]"), "half_life": f"{half_life}h"} if by_time else {}
    fit, robust = (
        kf.rolling(X, y, **{"half_life": half_life, **given}, covariance=covariance)
        for covariance in ("classical", "white")
    )
    for last in [9, 64, 640, 899]:
        inside = np.flatnonzero(~np.isnan(y[: last + 1]))
        decay = 0.5 ** ((hours[last] - hours[inside]) / half_life)
        model = sm.WLS(y[inside], sm.add_constant(X[inside]), decay * decay.sum() / (decay @ decay))
        model.df_resid = decay.sum() ** 2 / (decay @ decay) - 3
        theirs = model.fit()
        close(fit.coef[last], theirs.params[1:])
        close(fit.coef_std[last], theirs.bse[1:])
        close(fit.p[last], theirs.pvalues[1:])
        close([fit.r2[last], fit.sigma[last] ** 2], [theirs.rsquared, theirs.scale])
        close(robust.coef_std[last], theirs.HC0_se[1:])


@pytest.mark.parametrize("half_life", [40, 700, "90h"])
@pytest.mark.parametrize("window", [30, 200, 1100, "50h", "1300h"])
def test_a_half_life_within_a_window(window, half_life):
    """Two groups take turns. The long windows are put together from whole chunks of rows."""
    X, y = market(6000)
    y[[5, 4640]] = np.nan
    hours = np.cumsum(np.random.default_rng(2).poisson(0.5, 6000))
    given = {"time": hours.astype("M8[h]"), "by": np.arange(6000) % 2, "min_rows": 5}
    fit, robust = (
        kf.rolling(X, y, window, half_life=half_life, covariance=covariance, **given)
        for covariance in ("classical", "white")
    )

    def ages(extent, rows):
        if isinstance(extent, str):
            return (hours[rows[-1]] - hours[rows]) / int(extent[:-1])
        return (rows[-1] - rows) / 2 / extent

    for last in range(41, 6000, 157):
        rows = np.arange(last % 2, last + 1, 2)
        counts = (ages(window, rows) < 1) & ~np.isnan(y[rows])
        inside, decay = rows[counts], 0.5 ** ages(half_life, rows)[counts]
        model = sm.WLS(y[inside], sm.add_constant(X[inside]), decay * decay.sum() / (decay @ decay))
        model.df_resid = decay.sum() ** 2 / (decay @ decay) - 3
        theirs = model.fit()
        assert fit.n_rows[last] == len(inside)
        close(fit.coef[last], theirs.params[1:])
        close(fit.coef_std[last], theirs.bse[1:])
        close([fit.r2[last], fit.sigma[last] ** 2], [theirs.rsquared, theirs.scale])
        close(robust.coef_std[last], theirs.HC0_se[1:])


@pytest.mark.parametrize(
    "extent", [{"window": 4}, {"window": 560}, {"half_life": 10}, {"window": 540, "half_life": 99}]
)
@pytest.mark.parametrize("features", [6, 26])
def test_ridge(extent, features):
    X, y = market(600, features)
    X[:, 1] = X[:, 0]
    fit = kf.rolling(X, y, alpha=2.5, min_rows=2, **extent)
    for last in [3, 130, 599]:
        inside = np.arange(max(0, last + 1 - extent.get("window", 600)), last + 1)
        decay = 0.5 ** ((last - inside) / extent.get("half_life", np.inf))
        theirs = Ridge(2.5).fit(X[inside], y[inside], decay)
        close(fit.coef[last], theirs.coef_)
        close(fit.intercept[last], theirs.intercept_)
        close(fit.r2[last], theirs.score(X[inside], y[inside], decay))
        design = sm.add_constant(X[inside])
        gram = design.T * decay @ design
        inverse = np.linalg.inv(gram + np.diag([0] + [2.5] * features))
        freedom = decay.sum() ** 2 / (decay @ decay) - np.trace(inverse @ gram)
        squares = decay @ (y[inside] - theirs.predict(X[inside])) ** 2
        close(fit.coef_std[last], np.sqrt(squares / freedom * np.diag(inverse)[1:]))


def test_the_errors_of_a_wide_fit_refuse_input_that_has_changed():
    X, y = market(100, 30)
    fit = kf.rolling(X, y)
    before = fit.coef.copy()
    X[70] += 1
    with pytest.raises(ValueError, match="has been changed since the fit"):
        fit.coef_std  # noqa: B018
    assert_array_equal(fit.coef, before)

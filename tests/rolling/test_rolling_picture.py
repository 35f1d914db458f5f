"""What coefficient_paths draws."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from window_oracle import market

import kforward as kf

matplotlib.use("Agg")
X, Y = market(240)
DAYS = np.repeat(np.arange(80), 3).astype("M8[D]")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_line_in_a_band_for_each_feature():
    fit = kf.rolling(pd.DataFrame(X, pd.date_range("2024", periods=240), ["a", "b"]), Y, 20)
    ax = kf.plot.coefficient_paths(fit, level=0.9)
    assert legend(ax) == ["a", "b"]
    assert_array_equal(ax.lines[1].get_ydata(), fit.coef[:, 1])
    assert ax.lines[1].get_xdata()[0] == np.datetime64("2024-01-01")
    upper = fit.coef[:, 1] + stats.t(17).ppf(0.95) * fit.coef_std[:, 1]
    assert_allclose(ax.collections[1].get_paths()[0].vertices[:, 1].max(), np.nanmax(upper))


def test_groups_are_chosen_by_key_and_names_stay_text():
    fit = kf.rolling(X, Y, "20d", time=DAYS, by=["$\\x$", None, "B"] * 80)
    ax = kf.plot.coefficient_paths(fit, features="x1", groups=[None, "$\\x$"])
    ax.figure.canvas.draw()
    assert legend(ax) == ["None, x1", "$\\x$, x1"]
    assert_array_equal(ax.lines[0].get_ydata(), fit.coef[1::3, 1])
    assert_array_equal(ax.lines[0].get_xdata(), DAYS[1::3])
    with pytest.raises(ValueError, match="groups has 'C'"):
        kf.plot.coefficient_paths(fit, groups="C")


def test_many_groups_share_their_feature_colour_and_have_no_bands():
    ax = kf.plot.coefficient_paths(kf.rolling(X, Y, 9, by=np.arange(240) % 12))
    assert (len(ax.lines), len(ax.collections), legend(ax)) == (24, 0, ["x0", "x1"])
    assert len({line.get_color() for line in ax.lines}) == 2
    assert_array_equal(ax.lines[5].get_xdata(), range(20))


@pytest.mark.parametrize("as_text", [False, True])
def test_times_are_drawn_as_their_clocks_showed_them(as_text):
    local = pd.date_range("2024-01-01 09:00", periods=240, freq="min")
    time = local.tz_localize("Asia/Tokyo")
    time = [moment.isoformat() for moment in time] if as_text else time
    ax = kf.plot.coefficient_paths(kf.rolling(X, Y, 20, time=time))
    assert_array_equal(ax.lines[0].get_xdata(), local.to_numpy())

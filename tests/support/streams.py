"""Synthetic streams whose best forecasts are known."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import kforward as kf

# The mean absolute value of standard normal noise.
NOISE_MAE = np.sqrt(2 / np.pi)


def regressor(**parameters):
    return kf.StreamRegressor(random_state=0, **parameters)


def days(n, start="2024-01-01"):
    return pd.DataFrame({"at": pd.date_range(start, periods=n)})


def hours(n):
    return pd.DataFrame({"at": pd.date_range("2024-01-01", periods=n, freq="h")})


def autoregression(n, memory, seed=0):
    """With innovations of deviation 1."""
    return lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=n))


def noise_inputs(n, d=2, seed=1):
    return np.random.default_rng(seed).normal(size=(n, d))


def shop(n=400, seed=0):
    """Hourly rows with a time, a category and gaps, and a target that depends on all of them."""
    rng = np.random.default_rng(seed)
    heat, sky = rng.normal(size=n), rng.choice(["clear", "grey", "rain"], n)
    y = 50 + 9 * np.sin(np.arange(n) * np.pi / 12) + 3 * heat - 6 * (sky == "rain")
    heat[rng.random(n) < 0.03] = np.nan
    times = pd.date_range("2024-03-01", periods=n, freq="h")
    return pd.DataFrame({"at": times, "heat": heat, "sky": sky}), y + autoregression(
        n, 0.8, seed + 9
    )


def shop_classes(n=400, seed=0):
    X, y = shop(n, seed)
    return X, np.array(["low", "mid", "high"], object)[np.digitize(y, [44, 53])]


def mae(predictions, y, start=0):
    return np.abs(predictions - y)[start:].mean()


def coverage(lower, upper, y):
    return ((lower <= y) & (y <= upper)).mean()

"""Data and comparisons that many tests share."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("KFORWARD_DATA", ROOT.parent / "shared" / "data"))


def data_path(name):
    """A file of the data folder. Without it the test skips, unless the data is required."""
    path = DATA / name
    if not path.exists():
        reason = f"{name} is not in the data folder; set KFORWARD_DATA"
        if os.environ.get("KFORWARD_REQUIRE_DATA"):
            pytest.fail(reason)
        pytest.skip(reason)
    return path


def load_uci(name):
    table = np.loadtxt(data_path(f"uci/{name}.csv.gz"), delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1].astype(int)


def linear_data(n=120, d=5, m=None, noise=0.3, seed=0):
    """y is 1-d unless m is given."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    Y = X @ rng.normal(size=(d, m or 1)) + noise * rng.normal(size=(n, m or 1))
    return X, Y if m else Y[:, 0]


def class_data(n=240, d=4, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=n)
    return 2 * rng.normal(size=(classes, d))[y] + rng.normal(size=(n, d)), y


def assert_close(actual, expected, tolerance=1e-9):
    """Relative to the largest expected value."""
    expected = np.asarray(expected, float)
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def snapshot(model):
    """Bytes that differ if anything that the model has learned does."""
    values, arrays = model._export(model._state)
    return repr(values), {name: pickle.dumps(np.array(array)) for name, array in arrays.items()}

"""Data and comparisons that many tests share."""

import os
import pickle
import signal
import sys
import threading
import time

import data_sets
import numpy as np
import pytest
from scipy.special import expit

from kforward import EdRVFLRegressor

ROOT = data_sets.ROOT

ACTIVATIONS = {
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "sigmoid": expit,
    "selu": lambda z: 1.0507009873554805 * np.where(z > 0, z, 1.6732632423543772 * np.expm1(z)),
    "cosine": np.cos,
    "square": lambda z: z**2 / 4,
}


def or_skip(read):
    """Without its file the test skips, unless the data is required."""

    def load(name):
        try:
            return read(name)
        except data_sets.MissingData as error:
            (pytest.fail if os.environ.get("KFORWARD_REQUIRE_DATA") else pytest.skip)(str(error))

    return load


data_path = or_skip(data_sets.path)
load_uci = or_skip(data_sets.uci)
load_nist = or_skip(data_sets.nist)
load_regression = or_skip(data_sets.regression)
load_stream = or_skip(data_sets.stream)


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


def exported(model):
    saved = model._state.export()
    return saved.values, saved.arrays


def snapshot(model):
    """Bytes that differ if anything that the model has learned does."""
    values, arrays = exported(model)
    return repr(values), {name: pickle.dumps(np.array(array)) for name, array in arrays.items()}


def layer_features(model, X):
    """[H_l, X] for each layer, in NumPy, from the model's random weights."""
    centre, scale = model.input_scale_
    features = inputs = (X - centre) / scale
    for weights in model._state.body.core.describe("layers"):
        hidden = ACTIVATIONS[model._plan()["activation"]](features @ weights[:-1] + weights[-1])
        features = np.hstack([hidden, inputs])
        yield features


def rounded_features(model, X):
    """For each layer of bytes, its features of X, as a model with the same layers reveals them.

    With one target for each row, no intercept and a huge λ, ridge's weights are the rows over λ.
    """
    names = ("n_layers", "n_nodes", "activation", "weight_scale", "random_state", "precision")
    shape = {"nodes": "random"} | {name: getattr(model, name) for name in names}
    probe = EdRVFLRegressor(1e30, k=0, fit_intercept=False, input_scale=model.input_scale_, **shape)
    return 1e30 / 2 * probe.fit(X, np.eye(len(X)), np.full(len(X), 2.0)).coef_


def interrupt(work, seconds=0.5):
    """Calls work() until another thread sends Ctrl-C, which it can only do without the GIL.

    Python drops a KeyboardInterrupt that lands in a finalizer, so that one is sent again.
    """
    timers, report = [], sys.unraisablehook

    def send(delay):
        timers.append(threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)))
        timers[-1].start()

    def on_dropped(dropped):
        send(0.01) if dropped.exc_type is KeyboardInterrupt else report(dropped)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.unraisablehook = on_dropped
    try:
        send(seconds)
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        timers[-1].cancel()
        timers[-1].join()
        sys.unraisablehook = report
        signal.signal(signal.SIGINT, previous)


def assert_hears_ctrl_c(work):
    start = time.process_time()
    interrupt(work, 0.4)
    assert time.process_time() - start < 1.5

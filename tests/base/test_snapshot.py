"""Serving from a snapshot while the model learns. No test here depends on how long work takes."""

import copy
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, class_data, snapshot
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kforward as kf

X, LABELS = class_data(160)
LABELS[100:] += LABELS[100:] == 2  # A class that arrives after the snapshot.
VALUES = np.sin(X[:, 0]) + X[:, 1]
PATIENCE = 60  # Seconds, which only a failing test waits for.

NETWORK = {"n_layers": 2, "n_nodes": 16, "random_state": 0}
MODELS = {
    "linear": kf.ForwardRegressor(forgetting_factor="auto"),
    "labels": kf.ForwardClassifier(),
    "bayes": kf.ForwardRegressor(k="bayes", solver="woodbury"),
    "network": kf.EdRVFLRegressor(**NETWORK, n_warmup=40),
    "warming up": kf.EdRVFLClassifier(**NETWORK, n_warmup=120),
    "embeddings": kf.EmbeddingClassifier(64, random_state=0),
    "gp": kf.SparseGPRegressor(8, random_state=0),
    "control loop": kf.SparseGPRegressor.for_control_loop(n_inducing=8, random_state=0),
    "rolling": kf.RollingRegressor(30),
    "stream": kf.StreamRegressor(delay=3, random_state=0),
    "stream of labels": kf.StreamClassifier(random_state=0),
}
every_model = pytest.mark.parametrize("blank", MODELS.values(), ids=MODELS)


def taught(blank, rows=80):
    y = LABELS if is_classifier(blank) else VALUES
    return clone(blank).partial_fit(X[:rows], y[:rows]), y


def answers(model):
    if is_classifier(model):
        parts = [model.predict_proba(X[:5]), [*model.predict_proba_one(X[0]).values()]]
    else:
        parts = [model.predict(X[:5], return_std=True), model.predict_one(X[0], return_std=True)]
    parts += [model.predict(X[:5]), model.predict_one(X[1]), model.n_samples_seen_]
    return np.concatenate(list(map(np.ravel, parts)))


def test_every_estimator_is_covered():
    """The forecaster takes no X and y, and has its test in tests/forecast."""
    public = {name for name in kf.__all__ if isinstance(getattr(kf, name), type)}
    assert {type(model).__name__ for model in MODELS.values()} == public - {"Forecaster"}


@every_model
def test_it_answers_as_the_model_did_and_changes_nothing(blank):
    (model, y), (control, _) = taught(blank), taught(blank)
    served, expected = model.snapshot(), answers(taught(blank)[0])
    for each in (model, control):
        each.learn_one(X[80], y[80]).partial_fit(X[81:], y[81:])
    assert_close(answers(served), expected, 1e-12)
    assert snapshot(model) == snapshot(control)
    assert_close(answers(model), answers(control))


class Gate:
    """Weights that stop a call in the middle, with the model's lock held."""

    def __init__(self, count):
        self.count, self.reached, self.open = count, threading.Event(), threading.Event()

    def __array__(self, dtype=None, copy=None):
        self.reached.set()
        assert self.open.wait(PATIENCE)
        return np.ones(self.count)


@every_model
def test_it_predicts_during_a_call_and_a_new_one_gets_the_whole_call(blank):
    model, y = taught(blank)
    served, gate, expected = model.snapshot(), Gate(80), answers(model)
    with ThreadPoolExecutor(5) as pool:
        learning = pool.submit(model.partial_fit, X[80:], y[80:], sample_weight=gate)
        try:
            assert gate.reached.wait(PATIENCE)
            assert not model._lock.acquire(blocking=False)
            later = pool.submit(model.snapshot)
            for found in pool.map(answers, [served, served, served.snapshot()], timeout=PATIENCE):
                assert_close(found, expected, 1e-12)
            assert not later.done()
        finally:
            gate.open.set()
        assert_close(answers(later.result()), answers(learning.result()), 1e-12)


def test_snapshots_taken_at_any_moment_are_ridge_on_whole_batches():
    model = kf.ForwardRegressor(1.0, k=0).partial_fit(X[:10], VALUES[:10])
    taken = []
    with ThreadPoolExecutor(1) as pool:
        for start in range(10, 160, 10):
            call = pool.submit(model.partial_fit, X[start : start + 10], VALUES[start : start + 10])
            taken.append(model.snapshot())
            call.result()
    for served in taken:
        rows = served.n_samples_seen_
        assert rows % 10 == 0
        assert_close(served.predict(X), Ridge(1.0).fit(X[:rows], VALUES[:rows]).predict(X))


def test_other_threads_run_while_the_core_is_copied():
    core = taught(MODELS["network"])[0]._state.core
    go, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The thread now runs only if a call gives up the GIL.
    try:
        thread.start()
        go.set()
        ran_meanwhile = any(core.copy() and ran for _ in range(200_000))
    finally:
        sys.setswitchinterval(interval)
    thread.join()
    assert ran_meanwhile


@every_model
def test_it_refuses_every_change(blank):
    model, y = taught(blank)
    served = model.snapshot()
    names = ("fit", "partial_fit", "prequential", "learn_one", "learn_pending", "set_params")
    for name in (*names, *(name for name in ("merge", "unlearn") if hasattr(model, name))):
        with pytest.raises(TypeError, match=f"{name} on a snapshot.*{type(model).__name__}"):
            getattr(served, name)(X, y)
        assert name not in dir(served)
    with pytest.raises(TypeError, match="set n_jobs on a snapshot"):
        served.n_jobs = 2
    with pytest.raises(TypeError, match="delete predict"):
        del served.predict
    assert {"predict", "n_jobs", "n_samples_seen_"} <= set(dir(served))
    assert not hasattr(served, "_learn")


@every_model
def test_before_any_learning_it_is_as_unfitted_as_the_model(blank):
    model = clone(blank)
    served, expected = model.snapshot(), model.predict_one(X[0])
    model.partial_fit(X, LABELS)
    np.testing.assert_equal(served.predict_one(X[0]), expected)
    with pytest.raises(NotFittedError):
        served.predict(X)


def test_it_has_the_parameters_of_its_moment():
    model = kf.ForwardRegressor(1.0, k=0).fit(X, VALUES)
    served = model.set_params(alpha=50.0).snapshot()
    model.set_params(alpha=-1)
    assert served.alpha == served.get_params()["alpha"] == 50
    assert_close(served.coef_, Ridge(50).fit(X, VALUES).coef_)
    assert repr(served) == "ForwardRegressor(alpha=50.0, k=0).snapshot()"
    for invalid in (model, clone(model)):
        with pytest.raises(ValueError, match="alpha"):
            invalid.snapshot()


def test_series_and_categories_that_come_later_do_not_reach_it():
    shops = ["a", "b"] * 40 + ["a", "b", "c", "d"] * 20
    frame = pd.DataFrame({"shop": shops, "price": X[:, 0]})
    model = kf.StreamRegressor(by="shop", lags=2, random_state=0).fit(frame[:80], VALUES[:80])
    served, expected, report = model.snapshot(), model.predict(frame[80:]), str(model.report())
    model.partial_fit(frame[80:], VALUES[80:])
    assert_close(served.predict(frame[80:]), expected, 1e-12)
    assert str(served.report()) == report


def test_it_is_saved_as_a_model_and_pickled_as_a_snapshot(tmp_path):
    model, y = taught(MODELS["labels"])
    served = model.snapshot()
    model.save(tmp_path / "model.kf")
    model.partial_fit(X[80:], y[80:])
    served.save(tmp_path / "served.kf")
    assert (tmp_path / "served.kf").read_bytes() == (tmp_path / "model.kf").read_bytes()
    for other in (pickle.loads(pickle.dumps(served)), copy.deepcopy(served), clone(served)):
        assert_close(answers(other), answers(served), 1e-12)
        with pytest.raises(TypeError, match="read-only"):
            other.partial_fit(X, y)


def test_it_ends_a_pipeline():
    scaler = StandardScaler().fit(X)
    served = kf.ForwardRegressor(1.0, k=0).fit(scaler.transform(X), VALUES).snapshot()
    expected = make_pipeline(StandardScaler(), Ridge(1.0)).fit(X, VALUES).predict(X)
    assert_close(make_pipeline(scaler, served).predict(X), expected)

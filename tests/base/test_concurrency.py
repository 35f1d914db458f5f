"""Threads, signals and forks."""

import itertools
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import oracle
import pytest
from helpers import assert_close, class_data, interrupt, linear_data, snapshot
from sklearn.base import clone

import kforward as kf
from kforward._base import resources
from kforward._base.resources import thread_count

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and fork")


def long_stream():
    return class_data(200_000, 3)


@posix
@pytest.mark.parametrize("k", [0, "auto"])
def test_ctrl_c_keeps_a_prefix_and_only_its_classes(k):
    X, y = long_stream()
    y[-1] = 99
    model = kf.EdRVFLClassifier(
        1.0, k=k, n_layers=1, n_nodes=1500, input_scale=None, random_state=0
    )
    model.partial_fit(X[:1], y[:1])
    interrupt(lambda: model.partial_fit(X[1:], y[1:]))
    kept = model.n_samples_seen_
    assert 1 <= kept < len(X)
    prefix = clone(model).partial_fit(X[:kept], y[:kept])
    np.testing.assert_array_equal(model.classes_, prefix.classes_)
    assert_close(model.decision_function(X[:9]), prefix.decision_function(X[:9]))


@posix
@pytest.mark.parametrize("method", ["fit", "score"])
def test_ctrl_c_in_fit_or_predict_changes_nothing(method):
    X, y = long_stream()
    model = kf.EdRVFLRegressor(1.0, nodes="random", n_layers=1, n_nodes=2500).fit(X[:5], y[:5])
    before = snapshot(model)
    interrupt(lambda: getattr(model, method)(X, y))
    assert snapshot(model) == before


def test_ctrl_c_at_any_call_while_a_class_arrives_leaves_a_whole_model():
    X, y = class_data(40)
    fitted = pickle.dumps(kf.ForwardClassifier().fit(X, y))

    def interrupt_at(number, model):
        """Python looks for signals as functions start and end. Returns whether it got that far."""
        events = itertools.count()

        def profile(frame, event, argument):
            in_models = "_models" in frame.f_code.co_filename
            if in_models and event in ("call", "c_return") and next(events) == number:
                raise KeyboardInterrupt

        try:
            sys.setprofile(profile)
            model.partial_fit(X[:1], [7])
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
        return False

    for number in itertools.count():
        model = pickle.loads(fitted)
        model.predict(X[:1])
        if not interrupt_at(number, model):
            break
        model = pickle.loads(pickle.dumps(model))
        assert (7 in model.classes_) == (model.n_samples_seen_ == 41)
    assert number > 20


def wide():
    return kf.EdRVFLRegressor(1.0, k=1, n_layers=1, n_nodes=4000, input_scale=None, random_state=0)


# Each would take from several seconds to minutes, in one step of the model.
ONE_LONG_STEP = {
    "one batch": lambda model, X, y: model.set_params(batch_size=None).prequential(
        X[:9000], y[:9000]
    ),
    "a look-ahead": lambda model, X, y: model.predict(X[:9], X[:9000]),
    "eta": lambda model, X, y: model.eta(X[:9000]),
}


@posix
@pytest.mark.parametrize("step", ONE_LONG_STEP)
def test_ctrl_c_in_the_middle_of_one_long_step_changes_nothing(step):
    X, y = long_stream()
    model = wide().fit(X[:5], y[:5])
    before = snapshot(model)[1]
    interrupt(lambda: ONE_LONG_STEP[step](model, X, y))
    assert snapshot(model)[1] == before


@pytest.mark.parametrize("estimator", [kf.ForwardRegressor, kf.ForwardClassifier])
def test_threads_that_share_a_model_lose_nothing(estimator):
    X, _ = linear_data(8000, 40)
    y = np.arange(8000) // 400  # Classes keep arriving.
    model = estimator(1.0, k=1)

    def work(part):
        for first in range(part * 100, 8000, 400):
            if part % 2:
                model.partial_fit(X[first : first + 100], y[first : first + 100]).predict(X[:50])
                continue
            for i in range(first, first + 100):
                model.predict_one(X[i])
                model.learn_one(X[i], y[i])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    targets = y if estimator is kf.ForwardRegressor else np.eye(20)[y]
    assert model.n_samples_seen_ == 8000
    assert_close(model.coef_, oracle.direct_solve(X, targets, 1.0, intercept=True)[0].T.squeeze())


@pytest.mark.parametrize(
    "model",
    [
        kf.ForwardRegressor("auto"),
        kf.EdRVFLRegressor(k=0, n_layers=2, n_nodes=300, random_state=0),
        kf.ForwardRegressor(k="bayes", batch_size=128),
        kf.ForwardRegressor(solver="woodbury", batch_size=200),
        kf.EdRVFLRegressor(n_layers=2, n_nodes=300, random_state=0),
    ],
    ids=repr,
)
def test_two_threads_give_the_same_bits_as_one(model, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, Y = linear_data(600, 300, 40)
    one, two = clone(model), clone(model).set_params(n_jobs=2)
    np.testing.assert_array_equal(two.prequential(X, Y), one.prequential(X, Y))
    for each in (one, two):
        each.partial_fit(np.tile(X, (4, 1)), np.tile(Y, (4, 1)))
    np.testing.assert_array_equal(two.predict(X), one.predict(X))


def test_threads_stay_within_what_the_process_is_allowed(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    # joblib knows the affinity and a container's quota.
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 4)
    monkeypatch.setattr(resources, "_cpu_count", resources._cpu_count.__wrapped__)
    assert [thread_count(n) for n in (None, 2, 64, -1, -2, -9)] == [1, 2, 4, 4, 3, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [thread_count(n) for n in (None, 3, -1)] == [1, 2, 2]


@posix
def test_a_forked_child_can_use_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, y = linear_data(300, 400)
    model = kf.ForwardRegressor(n_jobs=2).fit(X, y)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(False)
    child = context.Process(target=lambda: sender.send(model.partial_fit(X, y).coef_), daemon=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # About NumPy's BLAS threads.
        child.start()
    assert receiver.poll(60)
    np.testing.assert_array_equal(receiver.recv(), model.partial_fit(X, y).coef_)
    child.join()


@pytest.mark.skipif(sys.platform != "linux", reason="needs control groups")
@pytest.mark.parametrize(
    ("listing", "files"),
    [
        ("0::/pod/job", {"pod/job/memory.max": "max", "pod/memory.max": 2**26}),
        ("0::/pod/job", {"pod/job/memory.max": 2**26, "memory.max": 2**30}),
        ("5:cpu:/\n4:memory:/pod", {"memory/pod/memory.limit_in_bytes": 2**26}),
        ("4:memory:/seen/from/the/host", {"memory/memory.limit_in_bytes": 2**26}),
    ],
)
def test_a_memory_limit_counts_at_any_depth(listing, files, tmp_path, monkeypatch):
    paths = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    for name, value in {"proc/self/cgroup": listing, **paths}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    monkeypatch.setattr(resources, "_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_machine_memory", resources._machine_memory.__wrapped__)
    assert resources.memory_limit() == 2**26


def test_a_merge_that_cannot_fit_in_memory_is_refused(monkeypatch):
    X, _ = linear_data(600)
    ours = kf.ForwardClassifier().fit(X[:300], np.arange(300))
    theirs = kf.ForwardClassifier().fit(X[300:], np.arange(300, 600))
    monkeypatch.setattr(resources, "memory_limit", lambda: 4 * 10**6)
    ours.partial_fit(X[:1], [0], [0.0]).unlearn(X[:1], [0], [0.0])  # It fits as it is.
    before = snapshot(ours)
    with pytest.raises(MemoryError, match="600 outputs"):
        ours.merge(theirs)
    assert snapshot(ours) == before


@posix
@pytest.mark.parametrize("kind", [kf.ForwardRegressor, kf.SparseGPRegressor])
def test_a_fork_while_another_thread_learns_raises_and_spares_idle_models(kind):
    X, y = linear_data()
    busy, idle = (kind().partial_fit(X, y) for _ in range(2))
    inside, forked = threading.Event(), threading.Event()

    class SlowRows:
        def __array__(self, dtype=None, copy=None):
            inside.set()
            forked.wait(60)
            return X

    def child():
        with pytest.raises(RuntimeError, match="forked while another thread"):
            busy.partial_fit(X, y)
        assert idle.partial_fit(X, y).n_samples_seen_ == 2 * len(X)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    with ThreadPoolExecutor(1) as pool, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking beside threads.
        pool.submit(busy.partial_fit, SlowRows(), y)
        assert inside.wait(60)
        process.start()
        forked.set()
    process.join(60)
    assert process.exitcode == 0
    assert busy.n_samples_seen_ == 2 * len(X)


def test_joblib_workers_share_the_machine(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    workers = max(2, joblib.cpu_count())
    with joblib.parallel_config("loky", n_jobs=workers):
        assert joblib.Parallel()(joblib.delayed(thread_count)(-1) for _ in range(2)) == [1, 1]


def test_single_rows_are_not_lost_while_another_thread_merges():
    X, y = linear_data(200, 150)
    model, other = (kf.ForwardRegressor(k=0).fit(X, y) for _ in range(2))
    with ThreadPoolExecutor(1) as pool:
        merging = pool.submit(lambda: [model.merge(other).unlearn(X[:9], y[:9]) for _ in range(10)])
        learned = 0
        while not merging.done():
            model.learn_one(X[learned % 200], y[learned % 200])
            learned += 1
        merging.result()
    assert model.n_samples_seen_ == 200 + 10 * 191 + learned


@pytest.mark.parametrize("rows", [50, 20_000])
def test_python_exits_cleanly_while_a_daemon_thread_learns(rows):
    program = f"""
import threading, time
import numpy as np
import kforward as kf

X = np.random.default_rng(0).normal(size=({rows}, 400))
model, started = kf.ForwardRegressor(), threading.Event()

def learn():
    while True:
        model.partial_fit(X, X[:, 0])
        started.set()

threading.Thread(target=learn, daemon=True).start()
started.wait()
time.sleep(0.02)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")

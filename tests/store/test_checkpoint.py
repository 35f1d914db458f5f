"""Saving and loading what is whole. test_checkpoint_damage.py has the rest."""

import collections
import datetime as dt
import enum
import errno
import hashlib
import json
import os
import signal
import struct
import subprocess
import sys
import threading
import uuid
import zoneinfo
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_close, class_data, linear_data, snapshot
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import kforward as kf
from kforward._base.files import replacing
from kforward._loading import load_with_metadata
from kforward._store import codec

SMALL = {"n_nodes": 12, "n_layers": 2, "n_warmup": 30, "random_state": 0}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")

MODELS = [
    kf.ForwardRegressor(),
    kf.ForwardRegressor("auto"),
    kf.ForwardRegressor(k="bayes", batch_size=3),
    kf.ForwardRegressor(k="bayes-shared", solver="woodbury", fit_intercept=False),
    kf.ForwardRegressor(forgetting_factor=0.995, prior_coef=[1.0, 0, 0, 2]),
    kf.ForwardRegressor(forgetting_factor="auto"),
    kf.ForwardClassifier(class_weight={0: 2.0}),
    kf.ForwardClassifier(forgetting_factor="auto", batch_size=None),
    kf.EdRVFLRegressor(**SMALL),
    kf.EdRVFLRegressor(**{**SMALL, "random_state": None}, input_scale=(1.0, 2.0), k=0.5),
    kf.EdRVFLClassifier(**SMALL),
    kf.EdRVFLClassifier(**SMALL, k="bayes", probability="softmax", weight_scale=[1, 2]),
    kf.SparseGPRegressor(6, batch_size=10, random_state=0),
    kf.SparseGPRegressor(6, batch_size=10, basis="multiscale", forgetting_factor=0.99),
    kf.SparseGPRegressor(inducing_points=[[0.0] * 4, [1.0] * 4], batch_size=10, learn_basis=False),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.kf"


def data_for(model, n=120):
    return class_data(n) if is_classifier(model) else linear_data(n, 4)


def reloaded(model, path):
    model.save(path)
    return kf.load(path)


def saved_bytes(model, path):
    model.save(path)
    return path.read_bytes()


@pytest.mark.parametrize("stop", [1, 17, 77])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_resumed_model_goes_on_bit_for_bit(model, stop, path):
    X, y = data_for(model)
    model = clone(model).partial_fit(X[:stop], y[:stop])
    resumed = reloaded(model, path)
    assert type(resumed) is type(model)
    assert resumed.get_params() == model.get_params()
    np.testing.assert_array_equal(
        resumed.prequential(X[stop:100], y[stop:100]), model.prequential(X[stop:100], y[stop:100])
    )
    for x, target in zip(X[100:], y[100:], strict=True):
        assert resumed.predict_one(x) == model.predict_one(x)
        resumed.learn_one(x, target)
        model.learn_one(x, target)
    assert saved_bytes(resumed, path) == saved_bytes(model, path)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_saving_and_predicting_change_nothing(model, path):
    X, y = data_for(model)
    model = clone(model).fit(X, y)
    state, first = snapshot(model), saved_bytes(model, path)
    (model.predict_proba if is_classifier(model) else model.predict)(X)
    assert saved_bytes(model, path) == first
    assert saved_bytes(kf.load(path), path) == first
    assert snapshot(model) == state


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(("learn", "settled"), [("prequential", 60), ("partial_fit", 1200)])
def test_the_size_does_not_grow_with_the_stream(model, learn, settled, path):
    """Long calls of partial_fit leave Gram sums, which are a little larger than a factor."""

    def size_after(rows):
        """Less the summary, whose numbers have more or fewer digits, and the header's padding."""
        getattr(model, learn)(X[rows], y[rows])
        content = saved_bytes(model, path)
        text_size, data_size = struct.unpack_from("<IQ", content, 12)
        header = json.loads(content[24 : 24 + text_size])
        del header["metadata"]["summary"]
        return len(json.dumps(header)) + data_size

    X, y = data_for(model, 4000)
    model = clone(model)
    size = size_after(slice(60))
    if settled > 60:
        size = max(size, size_after(slice(60, settled)))
    if isinstance(model, kf.SparseGPRegressor):
        size += 128 * (4 + 2) * 8  # Rows wait, with their targets and weights, for the next step.
        size += 2048 * 2 * 8  # The latest errors calibrate its intervals.
    for rows in np.array_split(np.arange(settled, 4000), 3):
        assert size_after(rows) <= size


def test_two_processes_write_the_same_bytes(tmp_path):
    script = """
import sys, kforward as kf
labels = [frozenset("abcdef"), frozenset("uvwxyz")]
model = kf.EdRVFLClassifier(n_nodes=8, random_state=3, class_weight={labels[0]: 2})
model.fit([[0.0], [1.0]], labels).save(sys.argv[1])
"""
    for seed in "12":
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-c", script, tmp_path / seed], env=environment, check=True)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_the_documented_layout_is_enough_to_read_a_file(path):
    X, y = linear_data()
    content = saved_bytes(kf.ForwardRegressor().fit(X, y), path)
    magic, version, text_size, data_size = struct.unpack_from("<8sIIQ", content)
    assert (magic, version) == (b"\x89KFW\r\n\x1a\n", 1)
    assert len(content) == 24 + text_size + data_size + 32
    assert content[-32:] == hashlib.sha256(content[:-32]).digest()
    arrays = json.loads(content[24 : 24 + text_size])["state"]["arrays"]
    mean = 0
    for part in ("origin", "offset"):
        dtype, shape, offset = arrays[f"head0.ridge0.feature_mean.{part}"]["value"]
        mean += np.frombuffer(content, dtype, np.prod(shape), 24 + text_size + offset)
    assert_close(mean, X.mean(axis=0))


def test_a_model_that_has_learned_nothing(path):
    model = reloaded(kf.ForwardClassifier(3.0, k=1), path)
    assert model.get_params() == kf.ForwardClassifier(3.0, k=1).get_params()
    with pytest.raises(NotFittedError):
        model.predict([[1.0]])


def test_names_of_features_and_targets(path):
    X, Y = linear_data(d=3, m=2)
    X, Y = pd.DataFrame(X, columns=["a", "é", "$"]), pd.DataFrame(Y, columns=["u", "v"])
    model = kf.ForwardRegressor().fit(X, Y)
    resumed = reloaded(model, path).partial_fit(X[["$", "a", "é"]], Y[["v", "u"]])
    np.testing.assert_array_equal(resumed.predict(X), model.partial_fit(X, Y).predict(X))


def test_a_parameter_set_before_saving_takes_effect(path):
    X, y = linear_data()
    model = kf.ForwardRegressor(k=0).fit(X, y).set_params(alpha=50.0)
    first = saved_bytes(model, path)
    assert_close(kf.load(path).predict(X), kf.ForwardRegressor(50.0, k=0).fit(X, y).predict(X))
    model.predict(X)
    assert saved_bytes(model, path) == first
    with pytest.raises(ValueError, match="fit_intercept changed"):
        model.set_params(fit_intercept=False).save(path)
    assert path.read_bytes() == first


def test_metadata_travels_with_the_model(path):
    metadata = {"rows": 2**70, "$": [None, True, 0.1, float("inf")], "nested": {"é": "\ud800"}}
    model = kf.ForwardRegressor().fit(*linear_data())
    model._save_with(path, metadata)
    resumed, found = load_with_metadata(path)
    assert found == {**metadata, "summary": found["summary"]}
    assert snapshot(resumed) == snapshot(kf.load(path)) == snapshot(model)
    model.save(path)
    assert list(load_with_metadata(path)[1]) == ["summary"]


PARIS = zoneinfo.ZoneInfo("Europe/Paris")
LABELS = {
    "text": ["é", "", "b\n"],
    "empty text": np.array([""]),
    "bytes": [b"\xff", b"a"],
    "bool": [True, False],
    "int8": np.array([-3, 5], np.int8),
    "uint64": np.array([2**64 - 1, 0], np.uint64),
    "huge": [2**80, 1],
    "float32": np.array([1, 2], np.float32),
    "mixed": [1, "1", b"1", (1,), 2.0],
    "numpy scalars": [np.int16(1), np.str_("a"), np.float32(3), np.datetime64("2020-01-01")],
    "tuples": [("a", 1), ("a", (2, None)), ()],
    "sets": [frozenset({1, 2}), frozenset()],
    "datetime64": np.array(["2020-01-01", "1960-01-01"], "M8[ns]"),
    "timedelta64": np.array([1, 2], "m8[15m]"),
    "dates": [dt.date(2020, 1, 1), dt.date(1, 1, 1)],
    "zoned": [
        dt.datetime(2020, 10, 25, 2, 30, tzinfo=PARIS, fold=1),
        dt.datetime(2020, 1, 1, 0, 0, 0, 5, tzinfo=dt.timezone(dt.timedelta(hours=-3))),
    ],
    "times": [dt.time(1, 2), dt.timedelta(-1, 2, 3)],
    "exact": [Decimal("1.10"), Fraction(1, 3)],
    "uuid": [uuid.UUID(int=1), uuid.UUID(int=2)],
    "timestamps": pd.Series(pd.to_datetime([1, 2]).tz_localize(PARIS)),
    "spans": [pd.Timedelta(1), "none"],
    "intervals": pd.cut(pd.Series([1.0, 7.0]), [0, 5, 10]),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_keep_their_values_and_types(labels, path):
    X = np.eye(len(labels))
    model = kf.ForwardClassifier(class_weight=dict.fromkeys(labels, 2.0)).fit(X, labels)
    resumed = reloaded(model, path)
    assert resumed.classes_.dtype == model.classes_.dtype
    assert list(map(repr, resumed.classes_)) == list(map(repr, model.classes_))
    assert repr(resumed.class_weight) == repr(model.class_weight)
    np.testing.assert_array_equal(
        resumed.partial_fit(X, labels).predict_proba(X),
        model.partial_fit(X, labels).predict_proba(X),
    )


@pytest.mark.parametrize("dtype", [">i4", "T"])
def test_labels_of_unportable_dtypes_keep_their_values(dtype, path):
    if dtype == "T" and not hasattr(getattr(np, "dtypes", None), "StringDType"):
        pytest.skip("needs NumPy 2")
    labels = np.array([1, 2]).astype(dtype)
    resumed = reloaded(kf.ForwardClassifier().fit(np.eye(2), labels), path)
    assert resumed.partial_fit(np.eye(2), labels).classes_.tolist() == labels.tolist()


class Colour(enum.Enum):
    RED = 1


class Mine(kf.ForwardRegressor):
    pass


Pair = collections.namedtuple("Pair", "a b")


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (kf.ForwardClassifier(), [Colour.RED], "classes.*Colour"),
        (kf.ForwardClassifier(), [Pair(1, 2)], "classes.*Pair"),
        (kf.ForwardClassifier(class_weight={1: 1, Colour.RED: 2}), [1], "class_weight.*Colour"),
        (Mine(), [1.0], "Mine.*pickle"),
    ],
)
def test_what_cannot_come_back_is_refused_by_name(model, y, message, path):
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match=message):
        model.fit([[1.0]], y).save(path)
    assert path.read_bytes() == b"old"
    assert os.listdir(path.parent) == [path.name]


FRAME = pd.DataFrame(linear_data(40, 3)[0] * [1, 10, 100], columns=["a", "b", "c"])
SHUFFLED = FRAME[["c", "a", "b"]]
SCALES = {
    "none": None,
    "number": np.float32(2.5),
    "lists": ([0, 1, 2], [1, 2, 3]),
    "fortran": np.asfortranarray(FRAME),
    "sparse": sparse.csr_matrix(FRAME.to_numpy()),
    "pandas": SHUFFLED,
    "unnamed": pd.DataFrame(FRAME.to_numpy()),
    "polars": pl.from_pandas(SHUFFLED),
    "arrow": pa.Table.from_pandas(SHUFFLED),
    "series": (SHUFFLED.mean(), SHUFFLED.std()),
    "dicts": (SHUFFLED.mean().to_dict(), pl.Series([1.0, 2.0, 3.0])),
}


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_every_form_of_input_scale(scale, path):
    y = np.arange(40.0)
    model = kf.EdRVFLRegressor(**SMALL, input_scale=scale).fit(FRAME, y)
    resumed = reloaded(model, path)
    assert type(resumed.input_scale) is type(scale)
    np.testing.assert_array_equal(resumed.predict(FRAME), model.predict(FRAME))
    np.testing.assert_array_equal(clone(resumed).fit(FRAME, y).predict(FRAME), model.predict(FRAME))
    assert saved_bytes(resumed, path) == saved_bytes(model, path)


@pytest.mark.parametrize(
    "model",
    [
        *(
            kf.EdRVFLRegressor(**SMALL, input_scale=SCALES[s])
            for s in ("pandas", "series", "polars")
        ),
        kf.ForwardRegressor(prior_coef=FRAME.mean()),
    ],
    ids=["pandas", "series", "polars", "prior"],
)
def test_a_file_opens_without_the_dataframe_library(model, path, monkeypatch):
    y = np.arange(40.0)
    model.fit(FRAME, y).save(path)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "polars", None)
        patch.setitem(sys.modules, "pandas", None)
        resumed = kf.load(path)
    assert "pandas" not in repr([type(value) for value in resumed.get_params().values()])
    np.testing.assert_array_equal(resumed.fit(FRAME, y).predict(FRAME), model.predict(FRAME))
    np.testing.assert_array_equal(reloaded(resumed, path).predict(FRAME), model.predict(FRAME))


@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.Generator])
@pytest.mark.parametrize("bits", codec._BIT_GENERATORS)
def test_a_random_generator_goes_on_where_it_was(kind, bits, path):
    random = kind(getattr(np.random, bits)(5))
    model = kf.EdRVFLRegressor(n_nodes=3, n_layers=1, random_state=random).fit(*linear_data(9))
    resumed = reloaded(model, path).random_state
    assert type(resumed) is kind
    np.testing.assert_array_equal(resumed.standard_normal(700), random.standard_normal(700))


def test_saving_while_another_thread_learns(path):
    X, y = linear_data(4000)
    model = kf.ForwardRegressor(1.0, k=0).fit(X[:1], y[:1])
    learner = threading.Thread(target=lambda: list(map(model.learn_one, X[1:], y[1:])))
    learner.start()
    copies = [reloaded(model, path) for _ in range(10)]
    learner.join()
    for copy in copies:
        n = copy.n_samples_seen_
        assert_close(copy.predict(X), clone(model).fit(X[:n], y[:n]).predict(X))


@posix_only
def test_a_full_disk_and_then_a_kill_leave_the_old_file(path):
    old = saved_bytes(kf.ForwardRegressor().fit(*linear_data()), path)
    # A limit on file size fails a write part of the way, as a full disk does.
    script = """
import os, resource, signal, sys, numpy as np, kforward as kf
model = kf.ForwardRegressor().fit(np.eye(100), np.arange(100))
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (20000, limits[1]))
try:
    model.save(sys.argv[1])
except OSError as error:
    print(error.errno, *os.listdir(os.path.dirname(sys.argv[1])), flush=True)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
model.save(sys.argv[1])
"""
    child = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert child.stdout.split() == [str(errno.EFBIG), path.name]
    assert child.returncode == -signal.SIGKILL
    assert path.read_bytes() == old


def test_an_interrupt_leaves_the_old_file_and_no_other(path):
    def interrupted():
        with replacing(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert path.read_bytes() == b"old"
    assert os.listdir(path.parent) == [path.name]


@posix_only
def test_replacing_follows_a_link_and_keeps_permissions(path):
    path.write_bytes(b"old")
    path.chmod(0o660)
    link = path.with_name("l" * 255)
    link.symlink_to(path)
    with replacing(link) as file, file:  # Closing it early, as a text wrapper would, is allowed.
        file.write(b"new")
    assert link.is_symlink()
    assert path.read_bytes() == b"new"
    assert path.stat().st_mode & 0o777 == 0o660


@posix_only
def test_a_pipe_is_written_and_not_replaced(path):
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(path) as file:
            file.write(b"new")
        assert reader.read() == b"new"
    assert path.is_fifo()


def test_errors_name_the_path_that_was_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.model\.kf'|absent..model\.kf'"):
        kf.ForwardRegressor().save(tmp_path / "absent" / "model.kf")
    with pytest.raises(OSError, match=tmp_path.name):
        kf.ForwardRegressor().save(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"model\.kf"):
        kf.load(tmp_path / "model.kf")
    assert os.listdir(tmp_path) == []


def test_a_pickle_from_before_a_parameter_existed():
    X, y = linear_data()
    model = kf.EdRVFLRegressor(nodes="random", precision="double", n_nodes=8, random_state=0)
    model.fit(X, y)
    pickled = model.__getstate__()
    del pickled["precision"], pickled["_exported"][1]["plan"]["precision"]
    old = kf.EdRVFLRegressor.__new__(kf.EdRVFLRegressor)
    old.__setstate__(pickled)
    assert old.get_params() == model.get_params()
    assert snapshot(old.partial_fit(X, y))[1] == snapshot(model.partial_fit(X, y))[1]

"""The loader against damaged and forged files: a quick, clear refusal, or a model that works."""

import contextlib
import copy
import hashlib
import json
import os
import pickle
import random
import struct

import numpy as np
import pandas as pd
import pytest
from helpers import class_data, linear_data
from sklearn.base import is_classifier

import kforward as kf
from kforward._store import container

X = linear_data(40, 3)[0]
SMALL = {"n_nodes": 4, "n_layers": 2}


def fitted(name):
    y, labels = linear_data(40, 3)[1], np.array(["a", "b", "c"])[class_data(40)[1]]
    frame = pd.DataFrame(X, columns=["u", "v", "w"])
    return {
        "linear": lambda: kf.ForwardRegressor(prior_coef=np.ones(3)).fit(frame, y),
        "forgetting": lambda: kf.ForwardRegressor(forgetting_factor=0.99).fit(X, y),
        "bayes": lambda: kf.ForwardClassifier(k="bayes", solver="woodbury").fit(X, labels),
        "warm-up": lambda: kf.EdRVFLClassifier(
            **SMALL, random_state=np.random.RandomState(0), class_weight={(1, b"a"): 2}
        ).partial_fit(X, labels),
        "network": lambda: kf.EdRVFLRegressor(**SMALL, input_scale=frame, random_state=0).fit(X, y),
        "embedding": lambda: kf.EmbeddingClassifier(64, random_state=0).fit(X, labels),
        "gp": lambda: kf.SparseGPRegressor(4, batch_size=12, random_state=0).partial_fit(X, y),
        "control loop": lambda: kf.SparseGPRegressor.for_control_loop(
            n_inducing=2, batch_size=8, random_state=0
        ).partial_fit(np.tile(X, (2, 1)), np.tile(np.c_[y, X[:, 0]], (2, 1))),
    }[name]()


NAMES = ["linear", "forgetting", "bayes", "warm-up", "network", "gp", "control loop"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.kf"


def parts(name, path):
    model = fitted(name.removeprefix("exported "))
    (model.export if name.startswith("exported") else model.save)(path)
    content = path.read_bytes()
    text_size = struct.unpack_from("<I", content, 12)[0]
    return json.loads(content[24 : 24 + text_size]), content[24 + text_size : -32]


def forge(path, header, data, version=1):
    """Write a file with a valid checksum, so that the checks behind it are reached."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    body = struct.pack("<8sIIQ", container.MAGIC, version, len(text), len(data)) + text + data
    overwrite(path, body + hashlib.sha256(body).digest())


def overwrite(path, content):
    path.unlink(missing_ok=True)  # Truncating a file makes some file systems wait for the disk.
    path.write_bytes(content)


def refused(path, message):
    with pytest.raises(ValueError, match=rf"Cannot load .*model\.kf.*{message}"):
        kf.load(path)


def test_a_cut_or_a_flipped_bit_anywhere_is_refused(path):
    fitted("linear").save(path)
    content = path.read_bytes()
    for at in [*range(40), *range(40, len(content), 7), len(content) - 1]:
        overwrite(path, content[:at])
        refused(path, "truncated")
        overwrite(path, content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
        refused(path, "checksum" if at >= 24 else "")


def test_other_files_are_refused_and_a_pickle_is_not_run(path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(path.with_name("ran")),)

    for content in (pickle.dumps(Trap()), b"x,y\n1,2\n"):
        path.write_bytes(content)
        refused(path, "not a kforward checkpoint")
    assert not path.with_name("ran").exists()


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting(path):
    os.mkfifo(path)
    refused(path, "not a regular file")


@pytest.mark.skipif(os.name != "posix", reason="needs sparse files")
def test_oversized_files_are_refused_unread(path, monkeypatch):
    fitted("linear").save(path)
    os.truncate(path, 2**36)
    refused(path, "oversized")

    def claim(text_size, data_size):
        path.write_bytes(struct.pack("<8sIIQ", container.MAGIC, 1, text_size, data_size))
        os.truncate(path, 56 + text_size + data_size)

    claim(2**31, 0)
    refused(path, "oversized")
    claim(8, 2**36)
    monkeypatch.setattr("kforward._base.resources.memory_limit", lambda: 2**33)
    with pytest.raises(ValueError, match=r"model\.kf.* needs 192\.0 GiB"):
        kf.load(path)
    path.unlink()


def test_saving_refuses_a_header_that_loading_would(path, monkeypatch):
    monkeypatch.setattr(container, "LARGEST_HEADER", 1000)
    with pytest.raises(ValueError, match="the limit is 1,000"):
        fitted("linear").save(path)
    assert not path.exists()


def test_newer_files_ask_for_an_upgrade(path):
    header, data = parts("linear", path)
    forge(path, header, data, version=2)
    refused(path, "newer release.*Upgrade")
    for change in (
        {"state_version": 1000},
        {"estimator": "load"},
        {"parameters": {**header["parameters"], "_state": 1}},
    ):
        forge(path, {**header, **change}, data)
        refused(path, "newer release.*Upgrade")


def test_a_parameter_that_a_file_lacks_never_takes_its_default(path):
    header, data = parts("linear", path)
    del header["parameters"]["on_missing"]
    forge(path, header, data)
    refused(path, "damaged.*'on_missing' is missing")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("k", -1.0),
        ("forgetting_factor", 2.0),
        ("batch_size", -5),
        ("n_layers", 2**50),
        ("n_nodes", 2**40),
        ("n_warmup", 3),
        ("activation", "exec"),
    ],
)
@pytest.mark.parametrize("parameters_too", [False, True])
def test_a_forged_plan_is_refused(name, value, parameters_too, path):
    header, data = parts("warm-up", path)
    header["state"]["values"]["plan"][name] = value
    if parameters_too:
        header["parameters"][name] = value
    forge(path, header, data)
    refused(path, "damaged")


def tagged(tag, *arguments):
    return {"$": tag, "value": list(arguments)}


@pytest.mark.parametrize(
    "value",
    [
        tagged("os.system", "true"),
        tagged("array", "|O", [1], 0),
        tagged("array", "<U0", [8], 0),
        tagged("array", "<f8", [2**60, 0], 0),
        tagged("array", "<f8", [-1], 0),
        tagged("array", "<f8", [2], 0),
        tagged("array", "<U2", [1], 0),
        tagged("array", "|b1", [8], 0),
        [tagged("array", "|u1", [8], 0)] * 2,
        tagged("objects", [2**40], []),
        tagged("fraction", "1e999999999", 1),
        tagged("fraction", tagged("decimal", "1e999999999"), 1),
        tagged("scalar", "<i8", tagged("decimal", "1e999999999")),
        tagged("scalar", "|S1", 2**40),
        tagged("datetime", "2020-01-01", "Nowhere/Land", 0),
        tagged("datetime", "2020-01-01", "Europe", 0),
        tagged("Generator", {"bit_generator": "seed", "state": {}}),
        tagged("Generator", {"bit_generator": "MT19937", "state": {"key": [1] * 624, "pos": 9999}}),
        tagged("sparse", [1.0], [7], [0, 1], 2),
    ],
    ids=lambda value: json.dumps(value)[:70],
)
def test_forged_values_are_refused(value, path):
    header = {"estimator": "ForwardRegressor", "state_version": 1, "parameters": {}, "state": None}
    data = b"\xff" * 8 if '"array"' in json.dumps(value) else b""
    forge(path, {**header, "metadata": value}, data)
    refused(path, "damaged")


@pytest.mark.parametrize("text", [b"", b"[]", b"\xff", b"[" * 100_000], ids=len)
def test_a_header_that_is_no_json_object_is_refused(text, path):
    forge(path, text, b"")
    refused(path, "damaged")


ODD_VALUES = [None, True, 0, 1, -1, 3, 2**31, 2**53, 2**70, 0.5, -1e308, "", "auto", "bayes", "<i8"]
ODD_VALUES += [[], {}, [0], [[1]], {"$": 1}, tagged("float", "nan"), tagged("tuple", 1, 2)]
ODD_DOUBLES = [0.0, -1.0, 0.5, 1.0, 7.0, 2.0**53, 1e300, -1e300, 5e-324, np.inf, np.nan]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutated(header, data, rng):
    header, data = copy.deepcopy(header), bytearray(data)
    kind = rng.randrange(5)
    if kind < 2:
        _, shape, offset = rng.choice(list(header["state"]["arrays"].values()))["value"]
        at = min(offset + 8 * rng.randrange(max(1, np.prod(shape))), len(data) - 8)
        data[at : at + 8] = struct.pack("<d", rng.choice(ODD_DOUBLES)) if kind else rng.randbytes(8)
    elif kind == 2:  # Parameters and plan in agreement.
        plan = header["state"]["values"]["plan"]
        name = rng.choice(list(plan))
        plan[name] = header["parameters"][name] = rng.choice(ODD_VALUES)
    else:
        node, key = rng.choice(list(places(header)))
        if kind == 3:
            node[key] = rng.choice(ODD_VALUES)
        else:
            del node[key]
    return header, bytes(data)


@pytest.mark.parametrize(
    "name", [*NAMES, "embedding", *(f"exported {n}" for n in ("linear", "warm-up", "embedding"))]
)
def test_fuzzing_behind_the_checksum(name, path):
    """Set KFORWARD_FUZZ_ROUNDS for a longer run."""
    rounds = int(os.environ.get("KFORWARD_FUZZ_ROUNDS", 250))
    rng, original, messages = random.Random(0), parts(name, path), []
    for _ in range(rounds):
        forge(path, *mutated(*original, rng))
        try:
            model = kf.load(path)
        except ValueError as error:
            messages.append(str(error))
            continue
        # Forged numbers may be absurd, so using them may fail, but only with an ordinary error.
        with contextlib.suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
            assert len(model.predict(X)) == len(X)
            if is_classifier(model):
                model.predict_proba(X)
            if "embedding" in name:
                model.is_known(X)
            if "exported" not in name:
                model.partial_fit(X, ["a", "z"] * 20 if is_classifier(model) else X[:, 0])
    assert rounds / 4 < len(messages) < rounds
    assert all("model.kf" in message and len(message) < 500 for message in messages)

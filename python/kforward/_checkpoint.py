"""Saving and loading. docs/checkpoints.md specifies the file, which every later release must open.

preamble | JSON header | the arrays' bytes | SHA-256 of all that precedes it
"""

import hashlib
import json
import os
import stat
import struct
from typing import Any

import numpy as np

import kforward
from kforward._base.files import PathName, replacing
from kforward._base.resources import require_memory
from kforward._codec import ALIGNMENT, Decoder, Encoder, UnsupportedError
from kforward._estimator import STATE_VERSION, StreamEstimator

# As in PNG, these bytes are spoiled by any transfer that treats the file as text.
MAGIC = b"\x89KFW\r\n\x1a\n"
FORMAT_VERSION = 1
LARGEST_HEADER = 2**26

_PREAMBLE = struct.Struct("<8sIIQ")  # The magic, the version, the header's and the data's bytes.
_DIGEST_SIZE = 32
_ESTIMATORS = (
    "EdRVFLClassifier",
    "EdRVFLRegressor",
    "ForwardClassifier",
    "ForwardRegressor",
    "SparseGPRegressor",
)
_UPGRADE = "Upgrade kforward to open it."

# How constructors, NumPy and the bindings reject arguments of the wrong kind.
_FAULTS = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


class _RefusalError(ValueError):
    """Its message completes "Cannot load the file: ..."."""


def load(path: PathName) -> Any:
    """Open a model that ``save`` wrote. It goes on exactly as the saved one would have.

    Loading runs no code from the file, and checks everything in it.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator
        Of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, truncated, too large, from a newer release, or no checkpoint.
    """
    return read(path)[0]


def write(model: StreamEstimator[Any], path: PathName, metadata: Any = None) -> None:
    """Save a model, and in the same atomic step any JSON-able metadata for `read` to return."""
    encoder = Encoder()
    with model._lock:
        header = _describe(model, metadata, encoder)
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode("ascii")
    text += b" " * (-len(text) % ALIGNMENT)
    if len(text) > LARGEST_HEADER:
        raise ValueError(
            f"Cannot save: the labels, names and parameters take {len(text):,} bytes as text, and "
            f"the limit is {LARGEST_HEADER:,}. Pass large parameters as NumPy arrays."
        )
    preamble = _PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(text), encoder.size)
    digest = hashlib.sha256()
    with replacing(path) as file:
        for chunk in (memoryview(preamble + text), *encoder.chunks):
            digest.update(chunk)
            file.write(chunk)
        file.write(digest.digest())


def _describe(model: StreamEstimator[Any], metadata: Any, encoder: Encoder) -> dict[str, Any]:
    name = type(model).__name__
    if name not in _ESTIMATORS or type(model) is not getattr(kforward, name):
        raise ValueError(
            f"Cannot save a {name}: a checkpoint holds no code, so it can only name kforward's own "
            "estimators. Use pickle for a subclass."
        )

    def encode(what: str, value: Any) -> Any:
        try:
            return encoder.encode(value)
        except UnsupportedError as error:
            raise ValueError(
                f"Cannot save {what}: it holds {error}, which a checkpoint cannot store. Use "
                "numbers, text, dates, or tuples of them."
            ) from None

    def encode_each(parts: dict[str, Any]) -> dict[str, Any]:
        return {key: encode(key, parts[key]) for key in sorted(parts)}

    header = {
        "estimator": name,
        "written_by": kforward.__version__,
        "state_version": STATE_VERSION,
        "parameters": encode_each(model.get_params(deep=False)),
        "state": None,
    }
    if model._state is not None:
        # A parameter that was just set takes effect first, so that a prediction changes no byte.
        values, arrays = model._export(model._current())
        header["state"] = {"values": encode_each(values), "arrays": encode_each(arrays)}
    return {**header, "metadata": encode("the metadata", metadata)}


def read(path: PathName) -> tuple[Any, Any]:
    """The model in a file, and the metadata that `write` was given."""
    name = os.fsdecode(path)
    try:
        header = _read_header(name)
        return _rebuild(header), header["metadata"]
    except MemoryError:  # This may be a ValueError too, and says nothing of damage.
        raise
    except _RefusalError as error:
        raise ValueError(f"Cannot load {name!r}: {error}") from None
    except _FAULTS as error:
        reason = str(error).partition("\n")[0].removeprefix("The saved state is damaged: ")
        if isinstance(error, KeyError):
            reason += " is missing or unknown"
        raise ValueError(
            f"Cannot load {name!r}: it is damaged ({reason.rstrip('.'):.200})."
        ) from None


def _read_sections(name: str) -> tuple[memoryview, memoryview]:
    """The header's text and the data. Sizes are checked before either is read."""
    kind = os.stat(name).st_mode
    if not (stat.S_ISREG(kind) or stat.S_ISDIR(kind)):  # Opening a pipe could wait for ever.
        raise _RefusalError("it is not a regular file.")
    with open(name, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        preamble = file.read(_PREAMBLE.size)
        if not MAGIC.startswith(preamble[: len(MAGIC)]):
            raise _RefusalError("it is not a kforward checkpoint. Only save() writes those.")
        if len(preamble) < _PREAMBLE.size:
            raise _RefusalError(f"it is truncated: it has only {size} bytes.")
        _, version, text_size, data_size = _PREAMBLE.unpack(preamble)
        _require_known("format", version, FORMAT_VERSION)
        expected = _PREAMBLE.size + text_size + data_size + _DIGEST_SIZE
        if size != expected:
            fault = "truncated" if size < expected else "oversized"
            raise _RefusalError(f"it is {fault}: it has {size:,} bytes, and claims {expected:,}.")
        if text_size > LARGEST_HEADER:
            raise _RefusalError(f"it is oversized: its header has {text_size:,} bytes.")
        # The data is held three times on its way into the core; parsed JSON grows up to 32-fold.
        require_memory(
            3 * data_size // 8 + 4 * text_size, f"Loading {name!r}", "Use a larger machine."
        )
        rest = memoryview(file.read(size - _PREAMBLE.size))
    digest = hashlib.sha256(preamble)
    digest.update(rest[:-_DIGEST_SIZE])
    if digest.digest() != rest[-_DIGEST_SIZE:]:
        raise _RefusalError("it is damaged: its checksum does not match. Use another copy.")
    return rest[:text_size], rest[text_size:-_DIGEST_SIZE]


def _require_known(what: str, version: object, newest: int) -> None:
    if type(version) is not int or version < 1:
        raise ValueError(f"its {what} version is {version!r}")
    if version > newest:
        raise _RefusalError(
            f"it is from a newer release: its {what} version is {version}, and kforward "
            f"{kforward.__version__} reads up to {newest}. {_UPGRADE}"
        )


def _read_header(name: str) -> dict[str, Any]:
    text, data = _read_sections(name)
    tree = json.loads(str(text, "ascii"))
    _require_known("state", tree["state_version"], STATE_VERSION)
    if tree["estimator"] not in _ESTIMATORS:
        raise _RefusalError(
            f"its estimator {tree['estimator']!r:.60} is unknown, so it is damaged or from a newer "
            f"release. {_UPGRADE}"
        )
    decoder = Decoder(data)
    header: dict[str, Any] = decoder.decode(tree)
    if decoder.position != len(data):
        raise ValueError("it has data that the header does not mention")
    return header


def _rebuild(header: dict[str, Any]) -> Any:
    model = getattr(kforward, header["estimator"])()
    if unknown := header["parameters"].keys() - model.get_params(deep=False).keys():
        raise _RefusalError(
            f"its parameter {min(unknown)!r:.60} is unknown, so it is damaged or from a newer "
            f"release. {_UPGRADE}"
        )
    model.set_params(**header["parameters"])
    if header["state"] is None:
        return model
    values, arrays = header["state"]["values"], header["state"]["arrays"]
    _check_state(values, arrays)
    if "plan" in values:
        # The core trusts a plan, so it only gets one that has passed the parameters' checks.
        plan = model._make_plan()
        added_since = {key: plan[key] for key in plan.keys() - header["parameters"].keys()}
        if plan != {**added_since, **values["plan"]}:
            raise ValueError("its parameters are not those that its state was learned with")
        values["plan"] = plan
    with model._lock:
        model._adopt(model._restore(values, arrays))
        model._current()
    return model


def _check_state(values: dict[str, Any], arrays: dict[str, Any]) -> None:
    """The types that `_restore` takes for granted."""
    for key, array in arrays.items():
        if not isinstance(array, np.ndarray):
            raise ValueError(f"{key!r} is not an array")
        if key != "classes" and not (array.dtype == np.float64 and np.isfinite(array).all()):
            raise ValueError(f"{key!r} does not hold finite doubles")
    for key in ("n_features", "n_targets"):
        if type(values.get(key, 0)) is not int:
            raise ValueError(f"{key} is not a whole number")
    for key in ("feature_names", "target_names"):
        names = values.get(key) or []
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise ValueError(f"{key} is not a list of text")

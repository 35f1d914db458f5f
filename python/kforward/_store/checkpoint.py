"""Checkpoint files. docs/checkpoints.md specifies the file, which every later release must open.

preamble | JSON header | the arrays' bytes | SHA-256 of all that precedes it
"""

import hashlib
import json
import os
import stat
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from kforward._base.errors import DamageError, InputError
from kforward._base.files import PathName, replacing
from kforward._base.resources import require_memory
from kforward._base.version import __version__
from kforward._store.codec import ALIGNMENT, Decoder, Encoder, UnsupportedError
from kforward._store.migrations import STATE_VERSION, migrate
from kforward._store.saved import Saved

# As in PNG, these bytes are spoiled by any transfer that treats the file as text.
MAGIC = b"\x89KFW\r\n\x1a\n"
FORMAT_VERSION = 1
LARGEST_HEADER = 2**26

_PREAMBLE = struct.Struct("<8sIIQ")  # The magic, the version, the header's and the data's bytes.
_DIGEST_SIZE = 32
_UPGRADE = "Upgrade kforward to open it."

# How constructors, NumPy and the bindings reject arguments of the wrong kind.
_FAULTS = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


class _RefusalError(ValueError):
    """Its message completes "Cannot load the file: ..."."""


@dataclass(frozen=True)
class Record:
    estimator: str
    parameters: dict[str, Any]
    state: Saved | None  # None before any learning.
    metadata: object


def encode(record: Record) -> list[memoryview]:
    """The file's content, without its digest."""
    encoder = Encoder()

    def encode_one(what: str, value: object) -> object:
        try:
            return encoder.encode(value)
        except UnsupportedError as error:
            raise InputError(
                f"Cannot save {what}: it holds {error}, which a checkpoint cannot store. Use "
                "numbers, text, dates, or tuples of them."
            ) from None

    def encode_each(parts: dict[str, Any]) -> dict[str, object]:
        return {key: encode_one(key, parts[key]) for key in sorted(parts)}

    state = record.state
    header = {
        "estimator": record.estimator,
        "written_by": __version__,
        "state_version": STATE_VERSION,
        "parameters": encode_each(record.parameters),
        "state": state
        and {"values": encode_each(state.values), "arrays": encode_each(state.arrays)},
        "metadata": encode_one("the metadata", record.metadata),
    }
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode("ascii")
    text += b" " * (-len(text) % ALIGNMENT)
    if len(text) > LARGEST_HEADER:
        raise InputError(
            f"Cannot save: the labels, names and parameters take {len(text):,} bytes as text, and "
            f"the limit is {LARGEST_HEADER:,}. Pass large parameters as NumPy arrays."
        )
    preamble = _PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(text), encoder.size)
    return [memoryview(preamble + text), *encoder.chunks]


def write(path: PathName, content: list[memoryview]) -> None:
    digest = hashlib.sha256()
    with replacing(path) as file:
        for chunk in content:
            digest.update(chunk)
            file.write(chunk)
        file.write(digest.digest())


@contextmanager
def reading(path: PathName, estimators: Collection[str]) -> Iterator[Record]:
    """The file's record, with its state in today's version. An error in the block, where a model is
    made of it, is blamed on the file too."""
    name = os.fsdecode(path)
    try:
        yield _read_record(name, estimators)
    except MemoryError:  # This may be a ValueError too, and says nothing of damage.
        raise
    except _RefusalError as error:
        raise InputError(f"Cannot load {name!r}: {error}") from None
    except _FAULTS as error:
        reason = error.reason if isinstance(error, DamageError) else str(error).partition("\n")[0]
        if isinstance(error, KeyError):
            reason += " is missing or unknown"
        raise InputError(
            f"Cannot load {name!r}: it is damaged ({reason.rstrip('.'):.200})."
        ) from None


def refuse_unknown(what: str, name: object) -> NoReturn:
    raise _RefusalError(
        f"its {what} {name!r:.60} is unknown, so it is damaged or from a newer release. {_UPGRADE}"
    )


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
        raise DamageError(f"its {what} version is {version!r}")
    if version > newest:
        raise _RefusalError(
            f"it is from a newer release: its {what} version is {version}, and kforward "
            f"{__version__} reads up to {newest}. {_UPGRADE}"
        )


def _read_record(name: str, estimators: Collection[str]) -> Record:
    text, data = _read_sections(name)
    tree = json.loads(str(text, "ascii"))
    _require_known("state", tree["state_version"], STATE_VERSION)
    if tree["estimator"] not in list(estimators):
        refuse_unknown("estimator", tree["estimator"])
    decoder = Decoder(data)
    header = decoder.decode(tree)
    if decoder.position != len(data):
        raise DamageError("it has data that the header does not mention")
    state = None
    if header["state"] is not None:
        state = Saved(header["state"]["values"], header["state"]["arrays"])
        _check_arrays(state)
        state = migrate(header["state_version"], state)
    return Record(header["estimator"], header["parameters"], state, header["metadata"])


def _check_arrays(state: Saved) -> None:
    for key, array in state.arrays.items():
        if not isinstance(array, np.ndarray):
            raise DamageError(f"{key!r} is not an array")
        if key != "classes" and not (array.dtype == np.float64 and np.isfinite(array).all()):
            raise DamageError(f"{key!r} does not hold finite doubles")

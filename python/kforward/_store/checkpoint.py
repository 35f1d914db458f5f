"""Checkpoint files. docs/checkpoints.md specifies the file, which every later release must open."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kforward._base.errors import DamageError, InputError
from kforward._base.files import PathName
from kforward._base.version import __version__
from kforward._store import container
from kforward._store.codec import ALIGNMENT, Decoder, Encoder, UnsupportedError
from kforward._store.container import refuse_unknown as refuse_unknown
from kforward._store.container import write as write
from kforward._store.migrations import STATE_VERSION, migrate
from kforward._store.saved import Record as Record
from kforward._store.saved import Saved

# How constructors, NumPy and the bindings reject arguments of the wrong kind.
_FAULTS = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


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
    return [container.head(text, encoder.size), *encoder.chunks]


@contextmanager
def reading(path: PathName, estimators: Collection[str]) -> Iterator[Record]:
    """The file's record, with its state in today's version. An error in the block, where a model is
    made of it, is blamed on the file too."""
    name = os.fsdecode(path)
    try:
        yield _read_record(name, estimators)
    except MemoryError:  # This may be a ValueError too, and says nothing of damage.
        raise
    except container.RefusalError as error:
        raise InputError(f"Cannot load {name!r}: {error}") from None
    except _FAULTS as error:
        reason = error.reason if isinstance(error, DamageError) else str(error).partition("\n")[0]
        if isinstance(error, KeyError):
            reason += " is missing or unknown"
        raise InputError(
            f"Cannot load {name!r}: it is damaged ({reason.rstrip('.'):.200})."
        ) from None


def _read_record(name: str, estimators: Collection[str]) -> Record:
    text, data = container.read_sections(name)
    tree = json.loads(str(text, "ascii"))
    container.require_known("state", tree["state_version"], STATE_VERSION)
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
    record = Record(header["estimator"], header["parameters"], state, header["metadata"])
    migrate(header["state_version"], record)
    return record


def _check_arrays(state: Saved) -> None:
    for key, array in state.arrays.items():
        if not isinstance(array, np.ndarray):
            raise DamageError(f"{key!r} is not an array")
        if key != "classes" and not (array.dtype == np.float64 and np.isfinite(array).all()):
            raise DamageError(f"{key!r} does not hold finite doubles")

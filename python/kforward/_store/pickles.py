"""What an estimator's pickle holds: its attributes, and its state as a checkpoint has it."""

from typing import Any

from kforward._base.errors import InputError
from kforward._store.migrations import STATE_VERSION, migrate
from kforward._store.saved import Record, Saved

_KEY = "_exported"


class PickledEncoder:
    """Takes the place of the encoder that a TableEncoder pickled in state version 2."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.schema = state[0]


def pack(attributes: dict[str, Any], state: Saved | None) -> dict[str, Any]:
    parts = () if state is None else (state.values, state.arrays)
    return {**attributes, _KEY: (STATE_VERSION, *parts)}


def unpack(estimator: str, pickled: dict[str, Any]) -> Record:
    """In today's version. The record's parameters include any other attributes."""
    attributes = dict(pickled)
    # Until version 3, a model that had learned nothing did not name its version.
    version, *parts = attributes.pop(_KEY, (1,))
    if older := attributes.pop("_state", None):  # A TableEncoder of version 2.
        version, parts = 2, [{"encoder": older[0].schema, "plan": older[1]}, {}]
    if version > STATE_VERSION:
        raise InputError("This model was pickled by a newer kforward. Upgrade to open it.")
    record = Record(estimator, attributes, Saved(*parts) if parts else None)
    migrate(version, record)
    return record

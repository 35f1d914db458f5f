"""From state version 2 to 3: the descriptions of raw columns."""

from kforward._store.saved import Record, Saved


def lift(record: Record, state: Saved) -> None:
    pass

"""From state version 2 to 3: the arrays of stream models, GPs, outliers and pending labels."""

from kforward._store.saved import Record, Saved


def lift(record: Record, state: Saved) -> None:
    pass

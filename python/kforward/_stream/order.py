"""The order in which `fit` takes a table's rows, which must not depend on the one they came in."""

from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kforward._base.core import native
from kforward._data.arrays import Floats
from kforward._data.keys import distinct_rows, group_keys, keys_of
from kforward._table.encoding import GAP_KEY, Encoder
from kforward._table.raw import Raw
from kforward._table.reading import as_list

_Order: TypeAlias = NDArray[np.intp]

_ROWS_SEARCHED = 2**15


def order_of(raw: Raw, encoder: Encoder, by: list[int], labels: NDArray[Any]) -> _Order | None:
    """By time and then by series, or None to take the rows as they are."""
    table, time = _Table(raw, encoder), encoder.time_input
    # A time of day does not say which row is older.
    if time is None or getattr(encoder.inputs[time], "clock", False):
        order = _in_turn([table.ranks(n) for n in by]) if by else None
    else:
        order = _by_time(table, time, by, labels)
    return None if order is None or (np.diff(order) == 1).all() else order


class _Table:
    def __init__(self, raw: Raw, encoder: Encoder) -> None:
        self.raw, self.encoder = raw, encoder
        self.keys = cache(partial(encoder.keys_in, raw))  # Of a column. Do not change them.

    def ranks(self, column: int) -> Floats:
        """Names go by the alphabet, as they do in most tables that are in order already."""
        keys = self.keys(column)
        if not self.encoder.has_names(column) or column >= len(self.raw.names or ()):
            return keys
        firsts, places = distinct_rows(keys_of(keys))
        names = [str(cell) for cell in as_list(self.raw.in_order(firsts).cells(column))]
        return np.argsort(np.lexsort((keys[firsts], np.array(names))))[places].astype(float)


def _in_turn(series: list[Floats]) -> _Order:
    """Each series' first row, then each one's second, and so on."""
    stacked = np.lexsort(series[::-1])
    firsts, places = distinct_rows(group_keys(series)[stacked])
    return stacked[np.argsort(np.arange(len(stacked)) - firsts[places], kind="stable")]


def _by_time(table: _Table, time: int, by: list[int], labels: NDArray[Any]) -> _Order | None:
    times = table.keys(time).copy()
    dated = np.flatnonzero(times != GAP_KEY)
    steps = np.diff(times[dated])
    if (steps > 0).all():
        return None
    falls, rises = np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)
    rows = np.arange(len(times))[:: -1 if falls and not rises else 1]  # Even ties are newest first.
    # A row with no time stays behind the row before it.
    known = np.flatnonzero(times[rows] != GAP_KEY)
    leaders = known[np.maximum(0, np.searchsorted(known, np.arange(len(rows)), "right") - 1)]
    times[rows] = times[rows][leaders]

    keys = [times, *map(table.ranks, by)]
    if _distinct_share(keys) < 1:
        columns = [table.keys(n) for n in range(table.encoder.n_columns)]
        first = times <= np.sort(times)[:_ROWS_SEARCHED][-1]
        codes = np.column_stack([column[first] for column in columns])
        keys += map(table.ranks, native.completing_columns(codes, [time, *by]))
        # Where many rows still tie, the clock is coarse, and only their order says more.
        if distinct := _distinct_share(keys) >= 0.7:
            keys += [*columns, labels if labels.dtype.kind in "biuf" else labels.astype(str)]
        # In a shuffled table half of the steps fall. Fewer are runs with no name under each other,
        # whose histories a sort would shuffle together.
        if not (distinct or by) and rises and falls < 0.4 * (falls + rises):
            return None
    return rows[np.lexsort([key.ravel()[rows] for key in reversed(keys)])]


def _distinct_share(keys: list[Floats]) -> float:
    return len(np.unique(group_keys(keys))) / len(keys[0])

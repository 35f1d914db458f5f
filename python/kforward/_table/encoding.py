"""One pass over a table's columns: for a block of rows, or for the cells of one row.

Both give the same numbers. They change nothing, and return the columns as they are afterwards.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kforward._table import first_row, reading
from kforward._table.columns import Calendar, Category, Input, Number, Order
from kforward._table.layout import Layout
from kforward._table.notes import shown
from kforward._table.raw import Raw
from kforward._table.reading import LARGEST
from kforward._table.values import CellError, Floats, Times, Words, identity

GAP_KEY = -(2.0**53)

# X, keys, time and local, as Encoded describes them.
Arrays: TypeAlias = tuple[Floats, Floats, Floats | None, Floats | None]


class FirstValue(NamedTuple):
    """Of a column that has had only gaps."""

    row: int
    column: Input  # What the value says that the column is.


def blank(layout: Layout, rows: int) -> Arrays:
    return (
        np.zeros((rows, layout.width)),
        np.empty((rows, len(layout.names))),
        None if layout.time is None else np.empty(rows),
        np.empty(rows) if layout.has_calendar else None,
    )


def first_values(
    inputs: Sequence[Input], raw: Raw, places: Sequence[int | None]
) -> dict[int, FirstValue]:
    firsts = {}
    for n, (column, place) in enumerate(zip(inputs, places, strict=True)):
        if isinstance(column, Number) and column.is_open:
            row = reading.first_value(cells := raw.cells(place))
            if row is not None and (
                kind := first_row.column_for(column.name, cells[row : row + 1])
            ):
                firsts[n] = FirstValue(row, kind)
    return firsts


def read(layout: Layout, column: Input, cells: Any) -> Any:
    if isinstance(column, Category):
        return reading.words_of(cells)
    if isinstance(column, Number | Order):
        return reading.numbers_of(cells, layout.mark, column.unit)
    return reading.times_of(cells, layout.order_for(column.clock))


def encode_block(
    layout: Layout,
    inputs: Sequence[Input],
    raw: Raw,
    places: Sequence[int | None],
    firsts: dict[int, FirstValue],
    learn: bool,
) -> tuple[Arrays, list[Input]]:
    """A column whose first value is no number has no feature for it yet, and is left as it is."""
    X, keys, time, local = arrays = blank(layout, len(raw))
    out, afterwards = X.T, []
    for n, (column, place) in enumerate(zip(inputs, places, strict=True)):
        cells, kind = raw.cells(place), firsts[n].column if n in firsts else None
        values: Any
        try:
            if isinstance(column, Number) and column.is_open and not isinstance(kind, Number):
                values = read(layout, kind, cells) if kind else np.full(len(raw), np.nan)
                after: Input = column
            else:
                if isinstance(column, Number) and isinstance(kind, Number):
                    column = replace(column, unit=kind.unit or column.unit)
                values = read(layout, column, cells)
                after = column.encode(values, out[layout.starts[n] : layout.stops[n]], learn)
        except CellError as error:
            error.column, error.cell = column.name, reading.as_list(cells[error.row :][:1])[0]
            raise
        own = _keys_of(values)
        if n in firsts:  # Text such as "NA" is a gap until the column's kind is known.
            own = np.where(np.arange(len(own)) < firsts[n].row, np.nan, own)
        gaps = np.isnan(own)
        keys[:, n] = np.where(gaps, GAP_KEY, own)
        if n in layout.flags:
            out[layout.flags[n], gaps] = 1
        if n == layout.time and time is not None:
            time[:] = own
            if isinstance(column, Calendar) and local is not None:
                local[:] = column.local(values)
        afterwards.append(after if after is column else _with_doubt_raised(after))
    return arrays, afterwards


def _keys_of(values: Floats | Times | Words) -> Floats:
    if isinstance(values, Words):
        return values.identities()
    return values.seconds if isinstance(values, Times) else values


def encode_row(
    layout: Layout, inputs: Sequence[Any], cells: Iterable[Any], learn: bool
) -> tuple[Arrays, list[Input]] | None:
    """None for the first value of a column that has had only gaps."""
    X = np.zeros((1, layout.width))
    row, keys, afterwards, local = X[0], list[float](), [], None
    for column, start, cell in zip(inputs, layout.starts, cells, strict=True):
        kind, form = type(column), type(cell)
        if kind is Number and (form is float or form is int) and -LARGEST <= cell <= LARGEST:
            row[start] = cell  # The usual case, in as few steps as can be.
            keys.append(cell)
            afterwards.append(column.counting(cell) if learn else column)
            continue
        if kind is Number or kind is Order:
            if kind is Number and column.is_open and not reading.says_nothing(cell):
                return None
            key = reading.number_of(cell, layout.mark, column.unit)
            after = column.encode_one(key, row, start, learn)
        elif kind is Category:
            text = reading.word_of(cell)
            key = np.nan if text is None else identity(text)
            if (after := column.encode_one(text, row, start, learn)) is not column:
                after = _with_doubt_raised(after)
        else:
            moment = reading.moment_of(cell, layout.order_for(column.clock))
            key, after = moment[0], column.encode_one(moment, row, start, learn)
            if kind is Calendar and len(keys) == layout.time:
                local = np.array([column.local_one(moment)])
        if key != key:
            key = GAP_KEY
            if (flag := layout.flags.get(len(keys))) is not None:
                row[flag] = 1
        keys.append(key)
        afterwards.append(after)
    time = None
    if layout.time is not None:
        time = np.array([np.nan if keys[layout.time] == GAP_KEY else keys[layout.time]], float)
    return (X, np.array([keys], float), time, local), afterwards


def _with_doubt_raised(column: Input) -> Input:
    """Codes may be written as numbers, but a fraction among them puts that in doubt, once."""
    if not (isinstance(column, Category) and column.guessed):
        return column
    if not any(map(first_row.is_fraction, column.values)):
        return column
    warnings.warn(
        f"Column {shown(column.name)} holds numbers as text, and is read as categories. If it is a "
        "quantity, convert it to numbers and start again.",
        stacklevel=2,
    )
    return replace(column, guessed=False)

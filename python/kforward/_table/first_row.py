"""What a table's first row says each column is.

Later rows have no say, so a table that comes in one call, in many or as single dicts gets the same
features. Only what a frame declares, and a dict cannot, is added: that numbers are categories. And
a column that is named as the time need not begin with a value, if the first call has one.
"""

import datetime as dt
import math
import numbers
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from kforward._base.errors import InputError, Setting
from kforward._data.frames import is_categorical
from kforward._table import dates, reading
from kforward._table.columns import Calendar, Category, Column, Input, Number, Order
from kforward._table.notes import listed, shown
from kforward._table.numbers import DURATION, read_dressed, read_duration, read_number
from kforward._table.raw import Raw
from kforward._table.schema import Schema
from kforward._table.values import CellError, Times, Words, zone_name
from kforward._table.words import tidy

# A row costs a model the square of its width, so the categories' features have a budget.
_CATEGORY_BUDGET, _WIDEST, _NARROWEST = 160, 40, 10
_ROOMS, _ROOM_WIDTH = 2, 25  # A calendar fits.
_QUANTITY = re.compile(r"[.%$€£¥₹]|\d[eE][-+]")  # What a code does not have.


@dataclass(frozen=True)
class Wishes:
    time: str | None = None
    categorical: Sequence[str | int] = ()
    max_categories: int | None = None

    def sized(self, category: Category, width: int) -> Category:
        slots = self.max_categories or width - width // 5
        return replace(category, slots=slots, shared=math.ceil(slots / 4))


def settle(raw: Raw, wishes: Wishes) -> Schema:
    """Its columns have learned nothing yet."""
    own_names, raw = raw.shown_names, raw.with_index(wishes.categorical, wishes.time)
    if not len(raw) or not raw.columns:
        lack = "columns" if len(raw) else "rows"
        raise InputError(f"{raw.title} has no {lack}. Pass at least one.")
    names = raw.shown_names
    if len(set(names)) < len(names):
        name = next(name for n, name in enumerate(names) if name in names[:n])
        raise InputError(f"Two columns are called {shown(name)}. Rename one.", column=name)
    declared = {_place(names, each, "categorical") for each in wishes.categorical}
    time = None if wishes.time is None else _place(names, wishes.time, "time")
    first, found, rooms = raw.cut(0, 1), list[Input](), 0
    for place, name in enumerate(names):
        cells = first.cells(place)
        column = Category(name, 0) if place in declared else column_for(name, cells)
        if place == time:
            if column is None and (row := reading.first_value(raw.cells(place))) is not None:
                column = column_for(name, raw.cut(row, row + 1).cells(place))
            column = _as_time(name, column, raw, place)
        if column is None:
            column = Number(name, guessed=True, count=0)
            rooms += _holds_no_numbers(cells)
        found.append(column)
    rooms = max(rooms, min(_ROOMS, sum(isinstance(c, Number) and c.is_open for c in found)))
    count = sum(isinstance(column, Category) for column in found)
    width = min(_WIDEST, max(_NARROWEST, _CATEGORY_BUDGET // max(1, count)))
    columns: list[Column] = [
        wishes.sized(c, width) if isinstance(c, Category) else c for c in found
    ]
    room = wishes.sized(Category("", 0), _ROOM_WIDTH)
    dated = (n for n, c in enumerate(found) if isinstance(c, Calendar) and not c.clock)
    time = next(dated, None) if time is None else time
    return Schema(
        columns,
        by_position=raw.names is None,
        habits=_habits(first, found),
        time=None if time is None else names[time],
        time_was_index=time is not None and names[time] not in own_names,
        rooms=rooms,
        room_width=max(_ROOM_WIDTH, room.slots + room.shared) * bool(rooms),
    )


def housed(schema: Schema, column: Input, row: Raw) -> Schema:
    """With a column that began with a gap, and has shown in this row that it holds no numbers."""
    if len(schema.housed) == schema.rooms:
        raise InputError(
            f"Column {shown(column.name)} began with a gap and has no number at {row.cite(0)}, "
            f"but {listed(schema.housed)} have taken the features kept for such columns. Start "
            "again with a row that has a value in it, or with a dataframe.",
            row=row.rows[0],
            column=column.name,
        )
    if isinstance(column, Category):
        column = Wishes().sized(column, schema.room_width)
    columns = [column if each.name == column.name else each for each in schema.columns]
    return replace(schema, columns=columns, housed=[*schema.housed, column.name])


def column_for(name: str, cells: Any) -> Input | None:
    """From the one cell that ``cells`` has, or None if that is a gap. A category has no size."""
    if isinstance(cells, Times):
        if math.isnan(cells.seconds[0]):
            return None
        zone = None if math.isnan(cells.offsets[0]) else cells.zone
        return Calendar(name, cells.clock, zone)
    (cell,) = reading.as_list(cells)
    if reading.says_nothing(cell) and not isinstance(cells, Words):
        return None
    try:
        if (text := reading.word_of(cell)) is None:
            return None
    except CellError:  # Reading it will name the row.
        return Number(name, count=0)
    if isinstance(cells, Words) or (isinstance(cells, nw.Series) and is_categorical(cells)):
        return Category(name, 0)
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return Number(name, unit=DURATION, count=0)
    if isinstance(cell, numbers.Real | Decimal | np.bool_):
        return Number(name, truth=isinstance(cell, bool | np.bool_), count=0)
    if isinstance(cell, dt.datetime | dt.time):
        zone = None if cell.utcoffset() is None else zone_name(cell.tzinfo)
        return Calendar(name, isinstance(cell, dt.time), zone)
    if isinstance(cell, dt.date | np.datetime64) or reading.is_period(cell):
        return Calendar(name)
    return _column_for_text(name, text)


def _column_for_text(name: str, text: str) -> Input:
    if _QUANTITY.search(text) and read_number(text, ".", "") is not None:
        return Number(name, count=0)
    if " day" in text and read_duration(text) is not None:
        return Number(name, unit=DURATION, count=0)
    if read_dressed(text, ".") or read_dressed(text, ","):
        return Category(name, 0, guessed=True)
    if parts := dates.parts_of(text):
        for order in (dates.DAY_FIRST, dates.MONTH_FIRST):
            seconds, offset = dates.moment_of(text, order)
            if not math.isnan(seconds):
                return Calendar(name, "y" not in parts, None if math.isnan(offset) else "")
    return Category(name, 0)


def is_fraction(text: str) -> bool:
    """With either decimal mark."""
    return any((found := read_dressed(text, mark)) and found[0] % 1 for mark in ".,")


def _habits(first: Raw, columns: Sequence[Input]) -> dict[str, str]:
    """The order of day and month, if dates such as 31/01/2024 show one."""
    orders = set()
    for place, column in enumerate(columns):
        if isinstance(column, Calendar):
            (cell,) = reading.as_list(first.cells(place))
            orders.add(
                dates.order_shown(dates.parts_of(tidy(cell))) if isinstance(cell, str) else None
            )
    shown_orders = set(filter(None, orders))
    return {"date_order": shown_orders.pop()} if len(shown_orders) == 1 else {}


def _as_time(name: str, column: Input | None, raw: Raw, place: int) -> Input:
    if isinstance(column, Calendar):
        return column
    if isinstance(column, Number) and not column.truth:
        return Order(name, column.unit)
    first = raw.cut(reading.first_value(raw.cells(place)) or 0, len(raw)).cut(0, 1)
    cell = reading.as_list(first.cells(place))[0]
    if isinstance(cell, str) and cell.strip().isdecimal():
        return Order(name)
    found = "a gap" if column is None else shown(cell)
    raise InputError(
        Setting("time", name),
        f" must name a column of times or numbers, but it has {found} at {first.cite(0)}.",
        row=first.rows[0],
        column=name,
    )


def _place(names: Sequence[str], column: str | int, setting: str) -> int:
    if isinstance(column, str) and column in names:
        return names.index(column)
    if not isinstance(column, str) and 0 <= column < len(names):
        return column
    cause = f" names {column!r:.60}, which is no column. The columns are {listed(names)}."
    raise InputError(Setting(setting), cause, column=column)


def _holds_no_numbers(cells: Any) -> bool:
    """Whether a frame's type says so."""
    if isinstance(cells, nw.Series):
        kind = cells.dtype
        return not (kind.is_numeric() or isinstance(kind, nw.Boolean | nw.Duration))
    return isinstance(cells, Times | Words)

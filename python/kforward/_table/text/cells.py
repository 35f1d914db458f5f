"""Reads a table's cells, and keeps what it has found out about how the table spells them."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kforward._base.errors import InputError, Part, Setting
from kforward._table.choices import Spelling
from kforward._table.dates import CLOCK, DAY_FIRST, MONTH_FIRST, moment_of
from kforward._table.notes import Notes, shown
from kforward._table.numbers import DURATION
from kforward._table.text import dates, numbers
from kforward._table.text.block import Block, Header, distinct
from kforward._table.values import Floats, Mask, Times, named_zone, offsets_at
from kforward._table.words import Missing, tidy

_ALTERNATIVES: Mapping[str, tuple[Part, ...]] = {
    "decimal": (Setting("decimal", "."), " or ", Setting("decimal", ",")),
    "date_order": (Setting("date_order", DAY_FIRST), f" or {MONTH_FIRST}"),
}


class Cells:
    """A column's own cells decide its decimal mark and its order of day and month. If they do not
    tell, the other columns do, and then the table that the model learned from (``habits``).
    """

    def __init__(
        self, header: Header, spelling: Spelling, habits: Mapping[str, str], notes: Notes
    ) -> None:
        self.header, self.names, self.notes = header, header.names, notes
        self.missing = Missing(spelling.missing)
        self.habits: dict[str, str] = {}
        self._earlier_habits, self.spelling = habits, spelling
        self._marks: dict[int, str] = {}
        self._orders: dict[int, str] = {}
        self._latest: dict[tuple[int, str], tuple[pa.Array, tuple[Floats, Mask]]] = {}

    def numbers(self, block: Block, column: int, unit: str = "") -> tuple[Floats, Mask]:
        """Both totals and features ask for them, so each column's latest are kept."""
        cells, latest = block.columns[column], self._latest.get((column, unit))
        if latest is None or latest[0] is not cells:
            mark = self._decimal_mark(block, column)
            source, cast = block.cast.get(column, (None, None))
            cast = cast if source is cells else None
            latest = cells, numbers.read_numbers(cells, mark, unit, self.missing, cast)
            self._latest[column, unit] = latest
        return latest[1]

    def holds_durations(self, sample: Block, column: int) -> bool:
        if column in self.spelling.durations or column in self.spelling.times_of_day:
            return column in self.spelling.durations
        return numbers.clock_or_duration(sample.columns[column], self.missing) == "duration"

    def numbers_and_unit(self, sample: Block, column: int) -> tuple[Floats, int, str]:
        """The numbers that it has, how many cells are neither that nor missing, and the unit."""
        unit = DURATION if self.holds_durations(sample, column) else ""
        values, unreadable = self.numbers(sample, column, unit)
        if unit:
            self.notes.add(f"Column {shown(self.names[column])} was read as [h:]m:s, in seconds.")
        elif unreadable.any():
            unit = numbers.common_unit(sample.columns[column], self._decimal_mark(sample, column))
            if unit:
                values, unreadable = self.numbers(sample, column, unit)
        return values[~np.isnan(values)], int(unreadable.sum()), unit

    def dates(self, block: Block, column: int, clock: bool = False) -> tuple[Floats, Mask]:
        order = CLOCK if clock else self._date_order(block, column)
        return dates.read_dates(block.columns[column], order, self.missing)

    def times(self, block: Block, column: int, clock: bool = False) -> tuple[Times, Mask]:
        """As ``dates``, with their zones."""
        seconds, unreadable = self.dates(block, column, clock)
        zone = self.header.zones.get(column, "")
        if zone.startswith(("+", "-")):
            zone, offsets = "", np.full(len(block), moment_of(f"00:00{zone}", None)[1])
        elif zone:
            offsets = offsets_at(named_zone(zone), seconds)
        else:
            order = CLOCK if clock else self._date_order(block, column)
            offsets = dates.read_offsets(block.columns[column], order)
        return Times(seconds, offsets, zone, clock), unreadable

    def words(self, block: Block, column: int) -> tuple[list[str | None], NDArray[np.intp]]:
        """The different texts, with None for a missing one, and each cell's number among them."""
        texts, codes = distinct(block.columns[column])
        return [None if self.missing.among_words(t) else t for t in map(tidy, texts)], codes

    def note(self, what: str, block: Block, column: int, rows: Mask) -> None:
        if rows.any():
            self.notes.count(what, int(rows.sum()), block.cite(column, int(rows.argmax())))

    def _decimal_mark(self, block: Block, column: int) -> str:
        cells = block.columns[column]
        mark = self.spelling.decimal or self._marks.get(column) or numbers.evident_mark(cells)
        if mark is None:
            if (row := numbers.first_ambiguous(cells)) is None:
                return "."
            mark = _only(self._marks.values() or map(numbers.evident_mark, block.columns))
            habit = self._earlier_habits.get("decimal")
            point = "." in cells[row].as_py() and not self.spelling.points_may_group
            if not mark and point and habit != ",":
                mark = "."
                if not habit:
                    doubt = f"Column {shown(self.names[column])} was read with decimal points"
                    advice = f", as at {block.cite(column, row)}. If they mark thousands, pass "
                    self.notes.add(doubt, advice, Setting("decimal", ","))
            mark = mark or self._habit("decimal", block, column, row)
        self._marks[column] = mark
        self.habits.setdefault("decimal", mark)
        return mark

    def _date_order(self, block: Block, column: int) -> str | None:
        order = self.spelling.date_order or self._orders.get(column)
        if order is None:
            order, row = dates.evident_order(block.columns[column])
            if row is not None:
                texts = (cells for cells in block.columns if pa.types.is_string(cells.type))
                others = (cells for cells in texts if dates.looks_like_dates(cells, self.missing))
                order = _only(self._orders.values() or (dates.evident_order(c)[0] for c in others))
                order = order or self._habit("date_order", block, column, row)
        if order:
            self._orders[column] = order
            self.habits.setdefault("date_order", order)
        return order

    def _habit(self, setting: str, block: Block, column: int, row: int) -> str:
        name = self.names[column]
        doubt = f"Column {shown(name)} can be read in two ways at {block.cite(column, row)}."
        if (habit := self._earlier_habits.get(setting)) is None:
            raise InputError(f"{doubt} Pass ", *_ALTERNATIVES[setting], row=row, column=name)
        outcome = f"It was read like the {self.header.noun} that the model learned from"
        self.notes.add(f"{doubt} {outcome}, as with ", Setting(setting, habit))
        return habit


def _only(answers: Iterable[str | None]) -> str | None:
    """The answer, if all who have one agree."""
    known = set(filter(None, answers))
    return known.pop() if len(known) == 1 else None

"""Reads a table's cells, and keeps what it has found out about how the file spells them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kforward._cli import dates, numbers
from kforward._cli.block import Block, Floats, Mask, distinct
from kforward._cli.messages import Notes, Refusal, shown
from kforward._cli.table import Reading, Table
from kforward._cli.words import Missing, tidy


class Cells:
    """A column's own cells decide its decimal mark and its order of day and month. If they do not
    tell, the other columns do, and then the file that the model learned from (``habits``).
    """

    def __init__(
        self, table: Table, reading: Reading, habits: Mapping[str, str], notes: Notes
    ) -> None:
        self.names, self.notes = table.names, notes
        self.missing = Missing(reading.missing)
        self.habits: dict[str, str] = {}
        self._earlier_habits, self._reading, self._delimiter = habits, reading, table.delimiter
        self._marks: dict[int, str] = {}
        self._orders: dict[int, str] = {}

    def numbers(self, block: Block, column: int, unit: str = "") -> tuple[Floats, Mask]:
        mark = self.decimal_mark(block, column)
        return numbers.read_numbers(block.columns[column], mark, unit, self.missing)

    def dates(self, block: Block, column: int) -> tuple[Floats, Mask]:
        order = self._date_order(block, column)
        return dates.read_dates(block.columns[column], order, self.missing)

    def words(self, block: Block, column: int) -> tuple[list[str | None], NDArray[np.intp]]:
        """The different texts, with None for a missing one, and each cell's number among them."""
        texts, codes = distinct(block.columns[column])
        return [None if self.missing.among_words(t) else t for t in map(tidy, texts)], codes

    def cite(self, block: Block, column: int, row: int) -> str:
        return f"{block.place(row)}: {shown(block.columns[column][row].as_py() or '')}"

    def note(self, what: str, block: Block, column: int, rows: Mask) -> None:
        if rows.any():
            what = what.format(shown(self.names[column]))
            self.notes.count(what, int(rows.sum()), self.cite(block, column, int(rows.argmax())))

    def decimal_mark(self, block: Block, column: int) -> str:
        cells = block.columns[column]
        mark = self._reading.decimal or self._marks.get(column) or numbers.evident_mark(cells)
        if mark is None:
            row = numbers.first_ambiguous(cells) if numbers.has_marks(cells) else None
            if row is None:
                return "."
            mark = self._mark_from_elsewhere(block, column, row)
        self._marks[column] = mark
        self.habits.setdefault("decimal", mark)
        return mark

    def _mark_from_elsewhere(self, block: Block, column: int, row: int) -> str:
        marks: set[str | None] = {*self._marks.values()}
        marks = marks or set(map(numbers.evident_mark, block.columns))
        if len(known := [mark for mark in marks if mark]) == 1:
            return known[0]
        # Semicolons are the sign of a language in which a point may separate thousands.
        if "." in block.columns[column][row].as_py() and self._delimiter != ";":
            return "."
        return self._habit("decimal", block, column, row, "--decimal . or --decimal ,")

    def _date_order(self, block: Block, column: int) -> str | None:
        order = self._reading.date_order or self._orders.get(column)
        if order is None:
            order, row = dates.evident_order(block.columns[column])
            if row is not None:
                order = self._order_from_elsewhere(block, column, row)
        if order:
            self._orders[column] = order
            self.habits.setdefault("date_order", order)
        return order

    def _order_from_elsewhere(self, block: Block, column: int, row: int) -> str:
        orders: set[str | None] = {*self._orders.values()}
        orders = orders or {
            dates.evident_order(cells)[0]
            for cells in block.columns
            if pa.types.is_string(cells.type) and dates.looks_like_dates(cells, self.missing)
        }
        if len(known := [order for order in orders if order]) == 1:
            return known[0]
        return self._habit(
            "date_order", block, column, row, "--date-order day-first or month-first"
        )

    def _habit(self, name: str, block: Block, column: int, row: int, flags: str) -> str:
        doubt = (
            f"Column {shown(self.names[column])} can be read in two ways at "
            f"{self.cite(block, column, row)}."
        )
        if name not in self._earlier_habits:
            raise Refusal(f"{doubt} Pass {flags}")
        habit = self._earlier_habits[name]
        self.notes.add(
            f"{doubt} It was read like the file that the model learned from, as with "
            f"--{name.replace('_', '-')} {habit}"
        )
        return habit

"""Blocks of cells as features and targets, with every gap accounted for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kforward._base.errors import InputError, Setting
from kforward._table.choices import OnMissing
from kforward._table.columns import Calendar, Category, Date, Input, Number, Order
from kforward._table.notes import listed, shown
from kforward._table.raw import Raw
from kforward._table.schema import Schema
from kforward._table.text.block import Block, Skip, Values, as_mask, joined
from kforward._table.text.cells import Cells
from kforward._table.text.doubts import note_backward_time, note_sentinels
from kforward._table.text.inference import match
from kforward._table.text.target import Target
from kforward._table.text.totals import Totals
from kforward._table.values import CellError, Floats, Mask, Times, Words


@dataclass(frozen=True)
class Rows:
    """``X`` and ``y`` hold only the rows of ``block`` that are ``usable``."""

    block: Block
    usable: Mask
    X: Floats
    y: Values

    def split(self, count: int) -> tuple["Rows", "Rows"]:
        """Before the usable row of this number, or at the end."""
        end = len(self.block)
        return self.cut(end if count >= len(self.X) else int(np.flatnonzero(self.usable)[count]))

    def cut(self, at: int) -> tuple["Rows", "Rows"]:
        end, count = len(self.block), int(np.count_nonzero(self.usable[:at]))
        return (
            Rows(self.block.cut(0, at), self.usable[:at], self.X[:count], self.y[:count]),
            Rows(self.block.cut(at, end), self.usable[at:], self.X[count:], self.y[count:]),
        )

    def followed_by(self, other: "Rows") -> "Rows":
        return Rows(
            joined([self.block, other.block]),
            np.concatenate([self.usable, other.usable]),
            np.concatenate([self.X, other.X]),
            np.concatenate([self.y, other.y]),
        )


class RowReader:
    """``others`` are the columns, the target among them, that the caller has another use for.

    Only with a ``target`` are the rows being learned, and may new categories take spare slots.
    Without ``features``, X has no columns: the model has its own encoder, and is given ``raw``.
    """

    def __init__(
        self,
        cells: Cells,
        schema: Schema,
        on_missing: OnMissing,
        others: Sequence[int] = (),
        target: Target | None = None,
        features: bool = True,
    ) -> None:
        self.schema, self.notes = schema, cells.notes
        self._cells, self._features = cells, features
        self._on_missing, self._target = on_missing, target
        places = match(schema, cells.header, others)
        self._inputs = list(zip(schema.inputs, places, strict=True))
        self._units = {
            p: column.unit for column, p in self._inputs if isinstance(column, Number | Order)
        }
        # Classes are summed only where no other column could show a total.
        if target and (not target.labels or (target.labels.are_numbers and not self._units)):
            self._units[target.column] = schema.target_unit
        self._dates = {
            p: column for column, p in self._inputs if isinstance(column, Date | Calendar)
        }
        self._totals = Totals(cells, self._units, [*self._dates])
        self._ranges: dict[int, list[float]] = {}
        self._edges = np.cumsum([0] + [len(column.features()) for column in schema.inputs])
        self.width = int(self._edges[-1]) * features
        spare = sorted({*range(len(cells.names))} - {*places, *others})
        self._unnamed = [place for place in spare if not cells.names[place]]
        known = {c.name.casefold() for c in schema.columns} | {"", (schema.target or "").casefold()}
        if unknown := [cells.names[p] for p in spare if cells.names[p].casefold() not in known]:
            cells.notes.add(f"Not used, as the model did not learn from them: {listed(unknown)}.")
        if schema.by_position:
            names = [cells.names[place] for place in places]
            cells.notes.add(f"The model has no column names; it got, in order, {listed(names)}.")

    def without_totals(self, sample: Block) -> Block:
        return Totals(self._cells, self._units, [*self._dates]).mark(sample).data()

    def note_order(self, sample: Block) -> None:
        for place, column in self._dates.items():
            if not column.clock:
                note_backward_time(self._cells, sample, place)

    def check(self, sample: Block) -> None:
        """Refuse a column that is not at all what the model learned: filling it would mislead."""
        for column, place in self._inputs:
            if isinstance(column, Category) or (isinstance(column, Number) and column.guessed):
                continue
            _, gaps, unreadable = self._read(column, sample, place)
            if unreadable.sum() > (~gaps).sum():
                name, row = self._cells.names[place], int(unreadable.argmax())
                need = f"The model needs a {column.kind} in column {shown(name)}"
                raise InputError(
                    f"{need}, but finds at {sample.cite(place, row)}.", row=row, column=name
                )

    def encode(self, block: Block) -> Rows:
        if not self._features and len(block.columns) > 1:  # They would shift every later lag.
            block = block.skipping(block.empty_rows(), Skip.EMPTY)
        block = self._without_totals(block)
        for place, unit in self._units.items():
            values, earlier = (
                self._cells.numbers(block, place, unit)[0],
                self._ranges.get(place, []),
            )
            self._ranges[place] = note_sentinels(self._cells, place, values, earlier)
        X = np.zeros((self.width, len(block)))
        y, has_target = self._read_target(block)
        usable = has_target & (block.skips == 0)
        for n, (column, place) in enumerate(self._inputs):
            cells, gaps, unreadable = self._read(column, block, place)
            if isinstance(cells, Times) and isinstance(column, Calendar):
                # A month whose rows have no target has not been learned.
                cells = replace(cells, seconds=np.where(has_target, cells.seconds, np.nan))
            if self._features:
                self._encode(n, cells, X[self._edges[n] : self._edges[n + 1]], block)
            fills = self._on_missing == "fill"
            fills &= not (isinstance(column, Number) and not column.fills_gaps)
            self._account(block, place, gaps, unreadable, column.kind, fills)
            if not fills:
                usable &= ~gaps
        self._note_unnamed(block)
        if usable.all():
            return Rows(block, usable, X.T, y)
        block = block.skipping(~has_target, Skip.NO_TARGET).skipping(~usable, Skip.MISSING_INPUT)
        return Rows(block, usable, X.T[usable], y[usable])

    def _encode(self, n: int, cells: Any, out: Floats, block: Block) -> None:
        column, place = self._inputs[n]
        name = self._cells.names[place]
        try:
            after = column.encode(cells, out, learn=self._target is not None)
        except CellError as error:
            cause = f"Column {shown(name)} at {block.cite(place, error.row)} {error.fault}."
            raise InputError(cause, row=error.row, column=name) from None
        if after is not column:
            self._inputs[n] = after, place
            self.schema.columns[self.schema.columns.index(column)] = after
        if isinstance(column, Category):
            what = f"Categories of {shown(name)} that the model has no feature for"
            self._cells.note(what, block, place, ~out.any(axis=0) & ~cells.gaps())
        elif isinstance(column, Date) and not self._target:
            what = self._cells.notes.worded(
                f"Dates in {shown(name)} over a month beyond those learned, where predictions may "
                "go far astray unless the model is learned with ",
                Setting("calendar"),
            )
            self._cells.note(what, block, place, column.strays(cells))

    def raw(self, rows: Rows) -> Raw:
        """The values of the rows that hold data, whether or not they are usable."""
        block, data = rows.block, rows.block.holds_data()
        values = [self._read(column, block, place)[0][data] for column, place in self._inputs]
        names = tuple(column.name for column, _ in self._inputs)
        lines = block.positions[data].tolist()
        title = self._cells.header.title
        return Raw(names, values, range(len(lines)), title=title, places=(block.noun, lines))

    def _read(self, column: Input, block: Block, place: int) -> tuple[Any, Mask, Mask]:
        """The values, the gaps, and the unreadable cells among those."""
        if isinstance(column, Category):
            words = Words(*self._cells.words(block, place))
            return words, words.gaps(), np.zeros(len(block), bool)
        if isinstance(column, Number | Order):
            values, unreadable = self._cells.numbers(block, place, column.unit)
            return values, np.isnan(values), unreadable
        if isinstance(column, Calendar):
            times, unreadable = self._cells.times(block, place, column.clock)
            return times, np.isnan(times.seconds), unreadable
        seconds, unreadable = self._cells.dates(block, place, column.clock)
        return Times(seconds, np.full(len(block), np.nan)), np.isnan(seconds), unreadable

    def _without_totals(self, block: Block) -> Block:
        marked, notes = self._totals.mark(block), self._cells.notes
        for row in np.flatnonzero(marked.skips != block.skips).tolist():
            cells = (str(c[row]) for c in block.columns if c[row].is_valid)
            place = f"{block.noun} {block.positions[row]}: {shown(','.join(cells))}"
            if marked.skips[row] == Skip.TOTAL:
                keep = notes.worded(Setting("totals", "keep"))
                notes.count(f"Rows of totals skipped, which {keep} takes for data", 1, place)
            else:
                notes.count("Rows of text or statistics below a total skipped", 1, place)
        return marked

    def _read_target(self, block: Block) -> tuple[Values, Mask]:
        y: Values = np.zeros(len(block))
        gaps = unreadable = np.zeros(len(block), bool)
        if target := self._target:
            if target.labels:
                y, gaps = target.labels.read(self._cells, block, target.column)
            else:
                y, unreadable = self._cells.numbers(block, target.column, self.schema.target_unit)
                gaps = np.isnan(y)
            self._account(block, target.column, gaps, unreadable, Number.kind, fills=False)
        return y, ~gaps

    def _account(
        self, block: Block, place: int, gaps: Mask, unreadable: Mask, kind: str, fills: bool
    ) -> None:
        if not gaps.any() or not (gaps := gaps & (block.skips == 0)).any():
            return
        name, row = self._cells.names[place], int(gaps.argmax())
        if self._on_missing == "raise":
            cause = f"Column {shown(name)} has no usable value at {block.cite(place, row)}. "
            advice = ("Correct it, or pass ", Setting("on_missing", "fill"), " or skip.")
            raise InputError(cause, *advice, row=row, column=name)
        outcome = f"in {shown(name)}, {'filled in' if fills else 'rows skipped'}"
        self._cells.note(f"Missing values {outcome}", block, place, gaps & ~unreadable)
        self._cells.note(f"Not a usable {kind} {outcome}", block, place, unreadable)

    def _note_unnamed(self, block: Block) -> None:
        for place in self._unnamed:
            cells = block.columns[place]
            if pa.types.is_string(cells.type):
                cells = pc.not_equal(pc.utf8_trim_whitespace(cells), "")
            else:
                cells = cells.is_valid()
            if as_mask(cells).any():
                self._cells.notes.add(f"Column {place + 1} has no name, and is not used.")

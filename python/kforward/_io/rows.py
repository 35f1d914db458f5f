"""Blocks of cells as typed rows and their targets, with every gap accounted for."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from kforward._base.errors import InputError, Setting
from kforward._io.block import Block, Skip, Values, hashed_rows, text_counts
from kforward._io.cells import CellReader
from kforward._io.columns import FileColumns
from kforward._io.numbers import read_numbers
from kforward._io.sentinels import find_sentinels
from kforward._io.target import Target
from kforward._io.totals import Totals, called_totals
from kforward._table.columns import Calendar, Category, Number
from kforward._table.encoding import Encoder
from kforward._table.notes import Notes, listed, shown
from kforward._table.values import Mask, Words
from kforward._table.words import tidy

_MANY_SLIPS = 20


def likely_data(sample: Block) -> Block:
    """The rows from which to tell what the columns are, before any total or comment is certain."""
    suspects = called_totals(sample) | hashed_rows(sample)
    return sample if suspects.all() else sample.only(~suspects)


class RowReader:
    """It reads a file's blocks in order, and counts what it meets in ``notes``."""

    def __init__(
        self,
        cells: CellReader,
        columns: FileColumns,
        notes: Notes,
        target: Target | None = None,
        fills: bool = True,
    ) -> None:
        """Unless it ``fills`` them, blank cells are the model's to deal with, and get no note."""
        self._fills = fills
        self._cells, self._inputs, self._target = cells, columns.inputs, target
        self._on_missing, self._notes = cells.file.options.on_missing or "fill", notes
        if self._on_missing == "fill" and cells.file.schema and not cells.file.schema.fills_gaps:
            self._on_missing = "skip"
        self._units = {p: c.unit for p, c in self._inputs.items() if isinstance(c, Number)}
        # Classes are summed only where no other column could show a total.
        if target and (not target.labels or (target.labels.are_numbers and not self._units)):
            self._units[target.place] = target.unit
        self._dates = {p: c for p, c in self._inputs.items() if isinstance(c, Calendar)}
        self._totals = Totals(cells, self._units, [*self._dates], notes)
        # What each column's true values span. Of a saved model's, only the mean is known.
        means = {p: c for p, c in self._inputs.items() if isinstance(c, Number) and c.count}
        self._ranges = {place: [column.total / column.count] for place, column in means.items()}

    def check(self, sample: Block, others: Collection[int]) -> None:
        """Say which columns are left out, but for the ``others``, which have another use. Refuse a
        column that is not at all what a saved model learned."""
        names, schema = self._cells.names, self._cells.file.schema
        spare = sorted({*range(len(names))} - {*self._inputs, *others})
        for place in spare:
            if not names[place] and any(map(tidy, text_counts(sample.columns[place]))):
                self._notes.add(f"Column {place + 1} has no name, and is not used.")
        if schema is None:
            return
        known = {c.name.casefold() for c in schema.columns} | {"", (schema.target or "").casefold()}
        if unknown := [names[place] for place in spare if names[place].casefold() not in known]:
            self._notes.add(f"Not used, as the model did not learn from them: {listed(unknown)}.")
        if schema.by_position:
            used = listed([names[place] for place in self._inputs])
            self._notes.add(f"The model has no column names; it got, in order, {used}.")
        for place, column in self._inputs.items():
            values, unreadable = self._cells.read(sample, place, column)
            self._require_kind(sample, place, column.kind, values.gaps, unreadable, 1)

    def _require_kind(
        self, block: Block, place: int, kind: str, gaps: Mask, unreadable: Mask, fewest: int
    ) -> None:
        """Cells that are mostly unreadable are no slips, and filling them in would mislead."""
        if unreadable.sum() >= max(fewest, (~gaps).sum() + 1):
            row, name = int(unreadable.argmax()), self._cells.file.label(place)
            cause = f"The model needs a {kind} in column {shown(name)}, but finds at "
            advice = ". If that marks a gap, name it with ", Setting("missing"), "."
            raise InputError(cause, block.cite(place, row), *advice, row=row, column=name)

    def marked(self, block: Block) -> Block:
        """With its comments and totals set aside."""
        return self._without_totals(self._without_comments(block))

    def read(self, block: Block) -> Block:
        """With its inputs and targets, and a reason for each row that is skipped."""
        block = self.marked(block)
        self._check_sentinels(block)
        y, has_target = self._read_target(block)
        usable, inputs, fills = has_target & (block.skips == 0), {}, self._on_missing == "fill"
        for place, column in self._inputs.items():
            inputs[column.name], unreadable = self._cells.read(block, place, column)
            if (gaps := inputs[column.name].gaps).any():
                self._account(block, place, gaps, unreadable, column.kind, fills)
                usable &= fills | ~gaps
        if not usable.all():
            block = block.skipping(~has_target, Skip.NO_TARGET)
            block = block.skipping(~usable, Skip.MISSING_INPUT)
        return replace(block, inputs=inputs, targets=y)

    def _check_sentinels(self, block: Block) -> None:
        """Once the user has said what marks a gap, another such number is only pointed out."""
        found, target = dict[str, str](), self._target
        classes = (
            {target.place: ""} if target and target.labels and target.labels.are_numbers else {}
        )
        for place, unit in (classes | self._units).items():
            values = self._cells.numbers(block, place, unit)[0].values
            texts, self._ranges[place] = find_sentinels(values, self._ranges.get(place, []))
            for text in texts:
                if place not in classes or text.startswith("-"):  # A class may be called 99.
                    found.setdefault(text, self._cells.file.label(place))
        for text, name in found.items():
            cause = f"Column {shown(name)} holds {text}, far from its other values."
            cause += " If that marks a gap, pass "
            if not self._cells.spelling.missing:
                flags = [part for each in found for part in (" ", Setting("missing", each))][1:]
                advice = ". If it is a true value, pass ", Setting("missing", "NA"), "."
                raise InputError(cause, *flags, *advice, column=name)
            self._notes.add(cause, Setting("missing", text), " too.")

    def note_unknown(self, rows: Block, encoder: Encoder) -> None:
        """Of the categories that a model has not learned."""
        for place, column in zip(self._inputs, encoder.inputs, strict=True):
            if isinstance(column, Category) and column.slots:
                words: Words = rows.inputs[column.name]
                unknown = np.array([bool(text and not column.knows(text)) for text in words.texts])
                what = f"Categories of {shown(column.name)} that the model has not learned"
                if unknown.any():
                    self._count(what, rows, place, unknown[words.codes] & rows.usable)

    def _without_comments(self, block: Block) -> Block:
        """A row that starts with # is data if it reads as data: '#1 Deli' is a shop, but '#12'
        among numbers is a row that someone has switched off."""
        if not self._cells.file.has_comments or not (hashed := hashed_rows(block)).any():
            return block
        suspects, wrong = block.only(hashed), np.zeros(int(hashed.sum()), bool)
        for place, unit in self._units.items():
            cells = suspects.columns[place]
            readings = [read_numbers(cells, mark, unit, self._cells.spelling)[1] for mark in ".,"]
            wrong |= readings[0] & readings[1]
        for place, column in self._dates.items():
            wrong |= self._cells.times(block, place, column.clock)[1][hashed]
        hashed[hashed] = wrong
        self._count(
            "Rows skipped as comments, which --no-comments takes for data", block, 0, hashed
        )
        return block.without(hashed, Skip.COMMENT)

    def _without_totals(self, block: Block) -> Block:
        marked = self._totals.mark(block)
        for row in np.flatnonzero(marked.skips != block.skips).tolist():
            cells = (str(c[row]) for c in block.columns if c[row].is_valid)
            place = f"{block.noun} {block.positions[row]}: {shown(','.join(cells))}"
            what = "Rows of text or statistics below a total skipped"
            if marked.skips[row] == Skip.TOTAL:
                what = "Rows of totals skipped, which --totals keep takes for data"
            self._notes.count(what, 1, place)
        return marked

    def _read_target(self, block: Block) -> tuple[Values, Mask]:
        y: Values = np.zeros(len(block))
        gaps = unreadable = np.zeros(len(block), bool)
        if target := self._target:
            if target.labels:
                y, gaps = target.labels.read(self._cells, block, target.place)
            else:
                numbers, unreadable = self._cells.numbers(block, target.place, target.unit)
                y, gaps = numbers.values, numbers.gaps
            self._account(block, target.place, gaps, unreadable, Number.kind, fills=False)
        return y, ~gaps

    def _account(
        self, block: Block, place: int, gaps: Mask, unreadable: Mask, kind: str, fills: bool
    ) -> None:
        if not gaps.any():
            return
        self._require_kind(block, place, kind, gaps, unreadable, _MANY_SLIPS)
        if not (gaps := gaps & (block.skips == 0)).any():
            return
        name, row = self._cells.file.label(place), int(gaps.argmax())
        if self._on_missing == "raise":
            cause = f"Column {shown(name)} has no usable value at {block.cite(place, row)}. "
            advice = ("Correct it, or pass ", Setting("on_missing", "fill"), " or skip.")
            raise InputError(cause, *advice, row=row, column=name)
        done = "rows skipped" if not fills else "filled in" if self._fills else "taken for gaps"
        outcome = f"in {shown(name)}, {done}"
        if self._fills:
            self._count(f"Missing values {outcome}", block, place, gaps & ~unreadable)
        self._count(f"Not a usable {kind} {outcome}", block, place, unreadable)

    def _count(self, what: str, block: Block, place: int, rows: Mask) -> None:
        if rows.any():
            self._notes.count(what, int(rows.sum()), block.cite(place, int(rows.argmax())))

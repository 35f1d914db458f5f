"""Rows that add up the rows above them, and are therefore no data."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kforward._base.errors import Setting
from kforward._io.block import Block, Skip, as_mask
from kforward._io.cells import CellReader
from kforward._io.numbers import read_numbers
from kforward._table.notes import Notes
from kforward._table.values import Floats, Mask

_WORD = (
    "(?i:total(s|e|es|t)?|totaal|sum(s|me|ma|a)?|gesamt|somme|soma|overall"
    "|итого|всего|合計|合计|总计|합계)"
)
_LABEL = rf"(?i)(^|[^\pL])(sub|grand|zwischen|gesamt|ins)?{_WORD}([^\pL]|$)"
_STATISTIC = r"(?i)^\s*(mean|average|avg|median|min(imum)?|max(imum)?|count|std|sd)\W*$"
_ROUNDING = 0.01  # Reports add up the exact values, and print rounded ones.
_MANY = 8  # The sum of so many rows is not met by chance.
# Nor is it, unless it dwarfs its terms. Its square over the sum of theirs is n for n equal values,
# but 1 for one value among zeros, about 1 if the signs are mixed, and 3 for values that double.
_DWARFS = 3.5
_MOST_MISSES = 20  # After so many that do not add up, such a label is only a category.


def _has_word(cells: pa.Array) -> bool:
    """One search through all of the column's bytes is far quicker than one for each cell."""
    text = np.frombuffer((data := cells.buffers()[2]) or b"", np.uint8)
    if text.max(initial=0) < ord("A"):
        return False
    ends = pa.py_buffer(np.array([0, data.size], np.int32))
    return bool(
        pc.match_substring_regex(pa.StringArray.from_buffers(1, ends, data), _WORD)[0].as_py()
    )


def called_totals(block: Block) -> Mask:
    """The rows whose first cell that is not empty has a word such as 'Total'."""
    found, unseen = np.zeros(len(block), bool), np.ones(len(block), bool)
    for cells in block.columns:
        if pa.types.is_string(cells.type) and _has_word(cells):
            found |= unseen & as_mask(pc.match_substring_regex(cells, _LABEL))
        if not cells.null_count or not (unseen := unseen & as_mask(cells.is_null())).any():
            break
    return found


class Totals:
    """Running sums of the columns of numbers, which ``units`` lists with their units.

    In those and in the columns of ``dates``, the word 'Total' is no value, so needs no proof.
    """

    def __init__(
        self, cells: CellReader, units: Mapping[int, str], dates: Sequence[int], notes: Notes
    ) -> None:
        self._cells, self._units, self._wordless = cells, units, {*units, *dates}
        # Of the values and their squares, for each column and last for a 1 in each row of data.
        self._sums, self._at_total = np.zeros((2, 2, len(units) + 1))
        self._below_total, self._misses, self._notes = False, 0, notes

    def mark(self, block: Block) -> Block:
        """The next block, with its totals set aside, and any text or statistics just below them."""
        choice = self._cells.file.options.totals
        if choice == "keep":
            return block
        called = called_totals(block)
        if choice == "skip":
            return block.without(called, Skip.TOTAL)
        if not self._units:
            if called.any():
                self._note_miss(block, int(called.argmax()))
            return block
        suspects = called & (self._misses < _MOST_MISSES)
        # A total's cells must not settle the decimal mark: 1,234 may be the only such number.
        rest = block.without(suspects, Skip.TOTAL)
        values = [self._cells.numbers(rest, c, unit)[0].values for c, unit in self._units.items()]
        values.append((rest.skips == 0).astype(float))
        totals, start = np.zeros(len(block), bool), 0
        for row in np.flatnonzero(suspects | self._are_exact_sums(values)).tolist():
            self._add(values, start, row)
            start, readings = row + 1, self._readings(block, row)
            first = next(n for n, cells in enumerate(block.columns) if cells[row].is_valid)
            certain = not called[row] or first in self._wordless
            if certain or (self._misses < _MOST_MISSES and any(map(self._adds_up, readings))):
                totals[row], self._at_total = True, self._sums.copy()
                continue
            self._sums += np.append(np.nan_to_num(readings[0]), 1) ** [[1], [2]]
            self._note_miss(block, row)
        self._add(values, start, len(block))
        if not (totals.any() or self._below_total):
            return block
        wordy = np.isnan(values[:-1]).all(axis=0) & ~suspects
        if pa.types.is_string(block.columns[0].type):
            wordy |= as_mask(pc.match_substring_regex(block.columns[0], _STATISTIC))
        latest = np.maximum.accumulate(np.where(wordy, -1, np.arange(len(block))))
        below = np.where(latest < 0, self._below_total, totals[latest])
        self._below_total = bool(below[-1])
        return block.without(totals, Skip.TOTAL).without(below, Skip.FOOTER)

    def _note_miss(self, block: Block, row: int) -> None:
        if not self._misses:
            place = f"{block.noun} {block.positions[row]}"
            found = f"The row at {place} is called a total but does not add up, so it is data. "
            self._notes.add(found, Setting("totals", "skip"), " skips such rows.")
        self._misses += 1

    def _add(self, values: list[Floats], start: int, stop: int) -> None:
        for n, column in enumerate(values):
            part = column[start:stop]
            if math.isnan(total := np.einsum("i->", part)):
                total = (part := part[~np.isnan(part)]).sum()
            self._sums[0, n] += total
            self._sums[1, n] += np.einsum("i,i", part, part)  # A dot product may wake threads.

    def _are_exact_sums(self, values: list[Floats]) -> Mask:
        """Under any label, or none: all numbers, two at least, are the sums of many rows above."""
        same, evidence = np.ones(len(values[0]), bool), np.zeros(len(values[0]), np.int16)
        for n in reversed(range(len(self._units))):
            gaps = np.isnan(values[n])
            own = np.where(gaps, 0, values[n]) if gaps.any() else values[n]
            size, (before, squares) = np.abs(own), self._sums[:, n]
            same &= gaps | (np.abs(before + own.cumsum() - 2 * own) <= 1e-9 * size)
            if not same.any():
                return same
            dwarfs = own**2 > _DWARFS * (squares + (own**2).cumsum() - own**2)
            evidence += dwarfs & (size > 2 * _MANY)  # Small counts are equal by chance.
        many: Mask = self._sums[0, -1] + values[-1].cumsum() > _MANY
        return same & (evidence > 1) & many

    def _readings(self, block: Block, row: int) -> list[Floats]:
        """The row's numbers, with either decimal mark, unless one makes fewer of them readable."""
        cells = [(block.columns[c][row : row + 1], unit) for c, unit in self._units.items()]
        spelling = self._cells.spelling
        readings = [
            np.concatenate([read_numbers(c, mark, u, spelling)[0] for c, u in cells])
            for mark in (",." if spelling.decimal == "," else ".,")
        ]
        fewest = min(np.isnan(reading).sum() for reading in readings)
        return [reading for reading in readings if np.isnan(reading).sum() == fewest]

    def _adds_up(self, row: Floats) -> bool:
        """Over all rows above, or those since the last total. Some columns may hold means."""
        for sums, squares in (self._sums, self._sums - self._at_total):
            same = (np.abs(row - sums[:-1]) <= _ROUNDING * np.abs(row)) & (row != 0)
            filled = np.count_nonzero(np.nan_to_num(row))
            evidence = same & (sums**2 > _DWARFS * squares)[:-1]
            if (evidence.any() and sums[-1] >= _MANY) or (sums[-1] > 1 and 2 * same.sum() > filled):
                return True
        return False

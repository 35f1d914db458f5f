"""A table as steps of features and targets, with every gap accounted for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kforward._cli.block import Block, Floats, Mask, as_mask, joined
from kforward._cli.cells import Cells
from kforward._cli.columns import Category, Number
from kforward._cli.messages import Refusal, listed, shown
from kforward._cli.schema import Schema
from kforward._cli.table import Table
from kforward._cli.target import Labels

_STEP_VALUES = 2**19
_HELD_ROWS = 2**17


@dataclass(frozen=True)
class Rows:
    """``X`` and ``y`` hold only the rows of ``block`` that are ``usable``."""

    block: Block
    usable: Mask
    X: Floats
    y: NDArray[Any]

    def split(self, count: int) -> tuple["Rows", "Rows"]:
        """Before the usable row of this number, or at the end."""
        at = len(self.block) if count >= len(self.X) else int(np.flatnonzero(self.usable)[count])
        return (
            Rows(self.block.cut(0, at), self.usable[:at], self.X[:count], self.y[:count]),
            Rows(
                self.block.cut(at, len(self.block)),
                self.usable[at:],
                self.X[count:],
                self.y[count:],
            ),
        )

    def followed_by(self, other: "Rows") -> "Rows":
        return Rows(
            joined([self.block, other.block]),
            np.concatenate([self.usable, other.usable]),
            np.concatenate([self.X, other.X]),
            np.concatenate([self.y, other.y]),
        )


class Encoder:
    def __init__(
        self,
        table: Table,
        cells: Cells,
        schema: Schema,
        on_missing: str,
        others: Sequence[int],
        target: int | None = None,
        labels: Labels | None = None,
    ) -> None:
        """``others`` are the columns, the target among them, that the user has named."""
        self._table, self._cells, self._schema, self._on_missing = table, cells, schema, on_missing
        self._target, self._labels = target, labels
        self._places = schema.match(table, others)
        self._edges = np.cumsum([0] + [len(column.features()) for column in schema.inputs])
        known = {column.name for column in schema.columns} | {schema.target}
        taken = {*self._places, *others}
        spare = [place for place in range(len(table.names)) if place not in taken]
        self._unnamed = [place for place in spare if not table.names[place]]
        known = {name.casefold() for name in known if name}
        names = [table.names[place] for place in spare]
        if unknown := [name for name in names if name and name.casefold() not in known]:
            cells.notes.add(f"Not used, as the model did not learn from them: {listed(unknown)}.")
        if schema.by_position:
            names = [table.names[place] for place in self._places]
            cells.notes.add(f"The model has no column names; it got, in order, {listed(names)}.")

    def check(self, sample: Block) -> None:
        """Refuse a column that is not at all what the model learned: filling it would mislead."""
        for column, place in zip(self._schema.inputs, self._places, strict=True):
            if isinstance(column, Category) or (isinstance(column, Number) and column.guessed):
                continue
            out = np.empty((len(column.features()), len(sample)))
            gaps, unreadable = column.encode(self._cells, sample, place, out)
            if unreadable.sum() > (~gaps).sum():
                raise Refusal(
                    f"The model needs a {column.kind} in column {shown(self._table.names[place])}, "
                    f"but finds at {self._cells.cite(sample, place, int(unreadable.argmax()))}."
                )

    def steps(self, size: int, batch: int = 1) -> Iterator[Rows]:
        """Up to about ``size`` usable rows at a time, in whole batches wherever blocks end."""
        size = max(1, size // batch) * batch
        at_once = max(1, _STEP_VALUES // int(self._edges[-1]))
        held = None
        for block in self._table.blocks():
            for start in range(0, len(block), at_once):
                rows = self._encode(block.cut(start, start + at_once))
                held = rows if held is None else held.followed_by(rows)
                while held is not None and _is_due(held, batch):
                    count = min(size, len(held.X) // batch * batch) or len(held.X)
                    step, rest = held.split(count)
                    held = rest if len(rest.block) else None
                    yield step
        if held is not None:
            yield held

    def _encode(self, block: Block) -> Rows:
        X = np.empty((self._edges[-1], len(block)))
        y, usable = self._read_target(block)
        for n, (column, place) in enumerate(zip(self._schema.inputs, self._places, strict=True)):
            out = X[self._edges[n] : self._edges[n + 1]]
            if isinstance(column, Category):
                found = column.encode(self._cells, block, place, out, self._target is not None)
            else:
                found = column.encode(self._cells, block, place, out)
            fills = self._on_missing == "fill"
            fills &= not (isinstance(column, Number) and column.mean is None)
            self._account(block, place, *found, column.kind, fills)
            if not fills:
                usable &= ~found[0]
        self._note_unnamed(block)
        if usable.all():
            return Rows(block, usable, X.T, y)
        return Rows(block, usable, X.T[usable], y[usable])

    def _read_target(self, block: Block) -> tuple[NDArray[Any], Mask]:
        y: NDArray[Any] = np.zeros(len(block))
        gaps = unreadable = np.zeros(len(block), bool)
        if self._target is not None:
            if self._labels:
                y, gaps = self._labels.read(self._cells, block, self._target)
            else:
                y, unreadable = self._cells.numbers(block, self._target, self._schema.target_unit)
                gaps = np.isnan(y)
            self._account(block, self._target, gaps, unreadable, "number", fills=False)
        return y, ~gaps

    def _account(
        self, block: Block, place: int, gaps: Mask, unreadable: Mask, kind: str, fills: bool
    ) -> None:
        if not gaps.any():
            return
        if self._on_missing == "raise":
            raise Refusal(
                f"Column {shown(self._table.names[place])} has no usable value at "
                f"{self._cells.cite(block, place, int(gaps.argmax()))}. Correct it, or pass "
                "--on-missing fill or skip."
            )
        outcome = "filled in" if fills else "rows skipped"
        self._cells.note(f"Missing values in {{}}, {outcome}", block, place, gaps & ~unreadable)
        self._cells.note(f"Not a usable {kind} in {{}}, {outcome}", block, place, unreadable)

    def _note_unnamed(self, block: Block) -> None:
        for place in self._unnamed:
            cells = block.columns[place]
            if pa.types.is_string(cells.type):
                cells = pc.not_equal(pc.utf8_trim_whitespace(cells), "")
            else:
                cells = cells.is_valid()
            if as_mask(cells).any():
                self._cells.notes.add(f"Column {place + 1} has no name, and is not used.")


def _is_due(held: Rows, batch: int) -> bool:
    # Skipped rows wait with their batch, but not in any number.
    return len(held.X) >= batch or not len(held.X) or len(held.block) - len(held.X) > _HELD_ROWS

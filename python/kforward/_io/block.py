"""A file's header, and its blocks of rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kforward._base.errors import InputError
from kforward._table.notes import shown
from kforward._table.raw import UNNAMED_INDEX, Raw
from kforward._table.values import Floats, Mask, concatenated
from kforward._table.words import USUAL_SPELLING, name_key, tidy

Values: TypeAlias = NDArray[Any]  # Numbers, or labels of any type.


class Header:
    """The columns' names. Messages call the file by its ``title``."""

    def __init__(self, names: Sequence[str], title: str = "The file") -> None:
        self.names, self.title = names, title
        self._by_key = defaultdict(list)
        for place, name in enumerate(names):
            self._by_key[name_key(name)].append(place)
        # pandas writes an index with no name as a column with none.
        is_free = "" in names and UNNAMED_INDEX not in self._by_key
        self._index = names.index("") if is_free else None

    def label(self, place: int) -> str:
        """What a column is called, which is '' if it has no name and is no index."""
        return UNNAMED_INDEX if place == self._index else self.names[place]

    def find(self, name: str) -> int | None:
        """The column of that name or, failing that, of that name in another case or spacing. An
        index with no name is also found by its number."""
        name = tidy(name)
        alike = self._by_key.get(name_key(name), []) if name else []
        matches = [place for place in alike if self.names[place] == name] or alike
        if len(matches) > 1:
            raise InputError(
                f"Columns {matches[0] + 1} and {matches[1] + 1} of the header could both be "
                f"{shown(name)}. Give each column its own name.",
                column=name,
            )
        is_index = self._index is not None and name in (UNNAMED_INDEX, str(self._index + 1))
        return matches[0] if matches else self._index if is_index else None


class Skip(IntEnum):
    """Why a row is not used. Those before NO_TARGET hold no data at all."""

    EMPTY = 1
    COMMENT = 2
    TOTAL = 3
    FOOTER = 4
    NO_TARGET = 5
    MISSING_INPUT = 6


@dataclass
class Block:
    """Each column is ``plain``. Messages point to a row by the ``noun`` and its ``position``."""

    columns: list[pa.Array]
    positions: NDArray[np.int64]
    noun: str = "row"
    skips: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))  # 0, or a Skip.
    # By column: cells, and the plain numbers that a reader with time to spare has made of them.
    cast: dict[int, tuple[pa.Array, Floats | None]] = field(default_factory=dict)
    # Once it has been read: each input's typed values, and the targets.
    inputs: dict[str, Any] = field(default_factory=dict)
    targets: Values = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        if not len(self.skips):
            self.skips = np.zeros(len(self), np.uint8)

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def usable(self) -> Mask:
        return np.asarray(self.skips == 0)

    @cached_property
    def y(self) -> Values:
        """The targets of the usable rows."""
        return self.targets if self.usable.all() else self.targets[self.usable]

    def table(self, rows: Mask) -> Raw:
        """The inputs of these rows, as an encoder takes them."""
        chosen = slice(None) if rows.all() else rows
        lines, columns = self.positions[chosen], [each[chosen] for each in self.inputs.values()]
        places = self.noun, lines
        return Raw((*self.inputs,), columns, range(len(lines)), title="The file", places=places)

    def cut(self, start: int, stop: int) -> "Block":
        if start == 0 and stop >= len(self):
            return self
        rows = slice(start, stop)
        inputs = {name: values[rows] for name, values in self.inputs.items()}
        cells = [cells[rows] for cells in self.columns], self.positions[rows], self.noun
        return Block(*cells, self.skips[rows], {}, inputs, self.targets[rows])

    def split(self, at: int) -> tuple["Block", "Block"]:
        return self.cut(0, at), self.cut(at, len(self))

    def split_usable(self, count: int) -> tuple["Block", "Block"]:
        """Before the usable row of this number, or at the end."""
        places = np.flatnonzero(self.usable)
        return self.split(int(places[count]) if count < len(places) else len(self))

    def skipping(self, rows: Mask, reason: Skip) -> "Block":
        """A row keeps its place, and its first reason."""
        skips = self.skips.copy()
        skips[rows & (skips == 0)] = reason
        return replace(self, skips=skips)

    def without(self, rows: Mask, reason: Skip) -> "Block":
        """The rows are skipped and emptied, so that no cell of theirs is taken for a value."""
        if not rows.any():
            return self
        order = pa.array(np.arange(len(self)), mask=rows)
        return replace(self.skipping(rows, reason), columns=[c.take(order) for c in self.columns])

    def only(self, rows: Mask) -> "Block":
        """Of a block that has not been read."""
        if rows.all():
            return self
        columns = [pc.filter(cells, rows) for cells in self.columns]
        return Block(columns, self.positions[rows], self.noun, self.skips[rows])

    def holds_data(self) -> Mask:
        """The rows that are used, or are skipped for a gap."""
        return np.asarray((self.skips == 0) | (self.skips >= Skip.NO_TARGET))

    def empty_rows(self) -> Mask:
        if not all(cells.null_count for cells in self.columns):
            return np.zeros(len(self), bool)
        return np.asarray(np.all([as_mask(cells.is_null()) for cells in self.columns], axis=0))

    def cite(self, place: int, row: int) -> str:
        cell = self.columns[place][row].as_py()
        return f"{self.noun} {self.positions[row]}: {shown('' if cell is None else cell)}"


def joined(blocks: Sequence[Block]) -> Block:
    columns = [pa.concat_arrays(parts) for parts in zip(*(b.columns for b in blocks), strict=True)]
    rows = zip(*((block.positions, block.skips, block.targets) for block in blocks), strict=True)
    (positions, skips, targets), first = map(np.concatenate, rows), blocks[0]
    inputs = {name: concatenated([b.inputs[name] for b in blocks]) for name in first.inputs}
    return Block(columns, positions, first.noun, skips, {}, inputs, targets)


def plain(cells: pa.Array) -> pa.Array:
    """Numbers and timestamps stay as they are, and whatever has a spelling becomes text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    kind = cells.type
    if pa.types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return pa.array(cells.cast(pa.int64()).to_numpy(zero_copy_only=False) / per_second)
    if pa.types.is_timestamp(kind):
        return cells.cast(pa.timestamp(kind.unit))  # In UTC, with no need of a table of zones.
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return cells
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:  # Lists, records and bytes.
        return cells


def is_nested(cells: pa.Array) -> bool:
    return not (pa.types.is_string(cells.type) or pa.types.is_primitive(cells.type))


def as_mask(booleans: pa.Array) -> Mask:
    """Nulls are False."""
    return np.asarray(booleans.fill_null(False).to_numpy(zero_copy_only=False))


def distinct(cells: pa.Array) -> tuple[list[str], NDArray[np.intp]]:
    """The different texts in order of arrival, and each cell's number among them. Null is ''."""
    coded = cells.cast(pa.string()).fill_null("").dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.intp)


def text_counts(cells: pa.Array) -> dict[str, int]:
    """The different texts in order of arrival, and how many cells have each. Null is ''."""
    if is_nested(cells):
        return {}
    texts, codes = distinct(cells)
    return dict(zip(texts, np.bincount(codes).tolist(), strict=True))


def hashed_rows(block: Block) -> Mask:
    """Those that start with #, but not with a spreadsheet's #N/A."""
    cells = block.columns[0]
    data = cells.buffers()[2] if pa.types.is_string(cells.type) else None
    if data is None or b"#" not in data.to_pybytes():
        return np.zeros(len(block), bool)
    texts, codes = distinct(cells)
    return np.array([*map(starts_like_comment, texts)])[codes]


def starts_like_comment(cell: str) -> bool:
    return (cell := cell.strip()).startswith("#") and not USUAL_SPELLING.is_missing_word(cell)

"""A table before its cells have a meaning: a header, and blocks of rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kforward._base.errors import InputError
from kforward._table.notes import shown
from kforward._table.words import name_key, tidy

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Values: TypeAlias = NDArray[Any]  # Numbers, or labels of any type.


class Header:
    """Messages call this table by its ``title``, and others like it by the ``noun``."""

    def __init__(self, names: Sequence[str], title: str = "The table", noun: str = "table") -> None:
        self.names, self.title, self.noun = names, title, noun
        self._by_key = defaultdict(list)
        for column, name in enumerate(names):
            self._by_key[name_key(name)].append(column)

    def find(self, name: str) -> int | None:
        """The column of that name or, failing that, of that name in another case or spacing."""
        name = tidy(name)
        alike = self._by_key.get(name_key(name), []) if name else []
        matches = [column for column in alike if self.names[column] == name] or alike
        if len(matches) > 1:
            raise InputError(
                f"Columns {matches[0] + 1} and {matches[1] + 1} of the header could both be "
                f"{shown(name)}. Give each column its own name.",
                column=name,
            )
        return matches[0] if matches else None


@dataclass(frozen=True)
class Block:
    """Each column is ``plain``. Messages point to a row by the ``noun`` and its ``position``."""

    columns: list[pa.Array]
    positions: NDArray[np.int64]
    noun: str = "row"

    def __len__(self) -> int:
        return len(self.positions)

    def cut(self, start: int, stop: int) -> "Block":
        if start == 0 and stop >= len(self):
            return self
        return Block([c[start:stop] for c in self.columns], self.positions[start:stop], self.noun)

    def cite(self, column: int, row: int) -> str:
        cell = self.columns[column][row].as_py()
        return f"{self.noun} {self.positions[row]}: {shown(cell or '')}"


def joined(blocks: Sequence[Block]) -> Block:
    columns = [pa.concat_arrays(parts) for parts in zip(*(b.columns for b in blocks), strict=True)]
    return Block(columns, np.concatenate([block.positions for block in blocks]), blocks[0].noun)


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

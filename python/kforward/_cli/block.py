"""Some rows of a table, before their cells have a meaning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array: TypeAlias = Any  # An Arrow array; pyarrow has no annotations.
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Block:
    columns: list[Array]
    lines: NDArray[np.int64]  # Where each row is in the file, from 1.
    unit: str = "line"  # Parquet has rows instead.

    def __len__(self) -> int:
        return len(self.lines)

    def cut(self, start: int, stop: int) -> "Block":
        if start == 0 and stop >= len(self):
            return self
        return Block([c[start:stop] for c in self.columns], self.lines[start:stop], self.unit)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"


def joined(blocks: Sequence[Block]) -> Block:
    columns = [pa.concat_arrays(parts) for parts in zip(*(b.columns for b in blocks), strict=True)]
    return Block(columns, np.concatenate([block.lines for block in blocks]), blocks[0].unit)


def as_mask(booleans: Array) -> Mask:
    """Nulls are False."""
    return np.asarray(booleans.fill_null(False).to_numpy(zero_copy_only=False))


def distinct(cells: Array) -> tuple[list[str], NDArray[np.intp]]:
    """The different texts in order of arrival, and each cell's number among them. Null is ''."""
    coded = cells.cast(pa.string()).fill_null("").dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.intp)

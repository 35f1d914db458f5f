"""How a table's columns become a model's features. It is saved with the model."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from kforward._base.errors import InputError, Remedy, Setting
from kforward._table import columns
from kforward._table.block import Block, Floats, Header
from kforward._table.cells import Cells
from kforward._table.columns import Column, Input, Number, Unused
from kforward._table.notes import listed

SAMPLE_ROWS = 10_000
MAX_FEATURES = 4096

_VERSION = 1
_SAMPLE_CELLS = 2_000_000


@dataclass
class Schema:
    columns: list[Column]
    target: str | None = None
    target_unit: str = ""
    by_position: bool = False  # For a model from Python that learned from a plain array.
    habits: dict[str, str] = field(default_factory=dict)

    @property
    def inputs(self) -> list[Input]:
        return [column for column in self.columns if not isinstance(column, Unused)]

    def features(self) -> list[str]:
        return [name for column in self.inputs for name in column.features()]

    def input_scale(self) -> tuple[Floats, Floats]:
        centre, scale = np.array([pair for column in self.inputs for pair in column.scales()]).T
        return centre.copy(), scale.copy()

    def describe(self) -> list[dict[str, object]]:
        return [
            {
                "name": column.name,
                "kind": column.kind,
                "features": 0 if isinstance(column, Unused) else len(column.features()),
                "reason": column.reason if isinstance(column, Unused) else None,
            }
            for column in self.columns
        ]

    def export(self) -> dict[str, object]:
        kinds = [{"kind": column.kind, **asdict(column)} for column in self.columns]
        return {**asdict(self), "version": _VERSION, "columns": kinds}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "Schema":
        saved = dict(saved)
        if saved.pop("version") != _VERSION:
            raise InputError(
                "The model's columns were saved by a newer kforward. Upgrade to open it."
            )
        parts = [dict(column) for column in saved.pop("columns")]
        return cls([columns.KINDS[part.pop("kind")](**part) for part in parts], **saved)

    @classmethod
    def of_numbers(cls, width: int, names: Iterable[str] | None) -> "Schema":
        """For a model that was given its features as they are."""
        if names is None:
            return cls([Number(str(n + 1)) for n in range(width)], by_position=True)
        return cls([Number(name) for name in names])

    def match(self, header: Header, others: Sequence[int]) -> list[int]:
        """Where each input is in the table. ``others`` are the columns that have another use."""
        if self.by_position:
            places = [n for n, name in enumerate(header.names) if name and n not in others]
            if len(places) != len(self.inputs):
                cause = (
                    f"The model learned from {len(self.inputs)} columns with no names, so they are "
                    f"matched by position, but {header.title} has {len(places)}."
                )
                raise InputError(cause, " Name the others with ", Setting("ignore"), ".")
            return places
        found = [header.find(column.name) for column in self.inputs]
        # If "T" is absent, it must not fall back on a "t" that is an input of its own.
        pairs = [(column.name, place) for column, place in zip(self.inputs, found, strict=True)]
        exact = {p: name for name, p in pairs if p is not None and header.names[p] == name}
        absent = [name for name, p in pairs if p is None or exact.get(p, name) != name]
        if absent:
            raise InputError(
                f"{header.title} lacks columns that the model needs: {listed(absent)}. It has "
                f"{listed([name for name in header.names if name])}.",
                column=absent[0],
            )
        return [place for place in found if place is not None]


def sample_size(header: Header) -> int:
    return min(SAMPLE_ROWS, _SAMPLE_CELLS // len(header.names))


def infer_columns(
    cells: Cells,
    sample: Block,
    target: int | None,
    ignored: Sequence[int],
    categorical: Sequence[int],
    whole: bool = True,
) -> list[Column]:
    """``whole`` says that the sample is all of the table."""
    header = cells.header
    wanted = [n for n, name in enumerate(header.names) if name and n != target and n not in ignored]
    _require_width(len(wanted), "columns")
    found: list[Column] = []
    for place, name in enumerate(header.names):
        if place in ignored:
            found.append(Unused(name, "ignored, as asked"))
        elif name and place != target:
            header.find(name)  # This refuses a name that two columns have.
            found.append(columns.infer(cells, sample, place, place in categorical, whole))
    schema = Schema(found)
    if not schema.inputs:
        reasons = [f" Unused: {column}." for column in found]
        cause = f"{header.title} has no column to learn from, besides the target."
        raise InputError(cause, *(reasons[:10] or (" ", Remedy.MORE_COLUMNS, ".")))
    _require_width(len(schema.features()), "features")
    return found


def _require_width(count: int, what: str) -> None:
    if count > MAX_FEATURES:
        cause = f"The inputs are {count:,} {what}, and the limit is {MAX_FEATURES:,}, since time"
        advice = "and memory grow with the square of that. Drop some, or name them with"
        raise InputError(f"{cause} {advice} ", Setting("ignore"), ".")

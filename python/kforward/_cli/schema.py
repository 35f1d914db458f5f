"""How a file's columns become a model's features. It is saved with the model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from kforward._cli import columns
from kforward._cli.block import Block, Floats
from kforward._cli.cells import Cells
from kforward._cli.columns import Column, Input, Number, Unused
from kforward._cli.messages import Refusal, listed, shown
from kforward._cli.table import Table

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

    def describe(self) -> list[dict[str, Any]]:
        return [
            {
                "name": column.name,
                "kind": column.kind,
                "features": 0 if isinstance(column, Unused) else len(column.features()),
                "reason": column.reason if isinstance(column, Unused) else None,
            }
            for column in self.columns
        ]

    def export(self) -> dict[str, Any]:
        kinds = [{"kind": column.kind, **asdict(column)} for column in self.columns]
        return {**asdict(self), "version": _VERSION, "columns": kinds}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "Schema":
        saved = dict(saved)
        if saved.pop("version") != _VERSION:
            raise Refusal("The model's columns were saved by a newer kforward. Upgrade to open it.")
        parts = [dict(column) for column in saved.pop("columns")]
        return cls([columns.KINDS[part.pop("kind")](**part) for part in parts], **saved)

    @classmethod
    def of_python_model(cls, model: Any) -> "Schema":
        names = getattr(model, "feature_names_in_", None)
        if names is None:
            numbered = range(1, model.n_features_in_ + 1)
            return cls([Number(str(n)) for n in numbered], by_position=True)
        return cls([Number(name) for name in names])

    def match(self, table: Table, others: Sequence[int]) -> list[int]:
        """Where each input is in the table. ``others`` are the columns that have another use."""
        if self.by_position:
            places = [n for n, name in enumerate(table.names) if name and n not in others]
            if len(places) != len(self.inputs):
                raise Refusal(
                    f"The model learned from {len(self.inputs)} columns with no names, so they are "
                    f"matched by position, but {table.name} has {len(places)}. Name the others "
                    "with --ignore."
                )
            return places
        found = [table.find(column.name) for column in self.inputs]
        # If "T" is absent, it must not fall back on a "t" that is an input of its own.
        exact = {p for c, p in zip(self.inputs, found, strict=True) if _is_exact(table, c, p)}
        absent = [
            column.name
            for column, place in zip(self.inputs, found, strict=True)
            if place is None or (place in exact and not _is_exact(table, column, place))
        ]
        if absent:
            raise Refusal(
                f"{table.name} lacks columns that the model needs: {listed(absent)}. It has "
                f"{listed([name for name in table.names if name])}."
            )
        return [place for place in found if place is not None]


def _is_exact(table: Table, column: Input, place: int | None) -> bool:
    return place is not None and table.names[place] == column.name


def sample_size(table: Table) -> int:
    return min(SAMPLE_ROWS, _SAMPLE_CELLS // len(table.names))


def infer_columns(
    table: Table,
    cells: Cells,
    sample: Block,
    target: int,
    ignored: Sequence[int],
    categorical: Sequence[int],
) -> list[Column]:
    wanted = [n for n, name in enumerate(table.names) if name and n != target and n not in ignored]
    _require_width(len(wanted), "columns")
    whole = len(sample) < sample_size(table)
    found: list[Column] = []
    for place, name in enumerate(table.names):
        if place in ignored:
            found.append(Unused(name, "ignored, as asked"))
        elif name and place != target:
            table.find(name)  # This refuses a name that two columns have.
            found.append(columns.infer(cells, sample, place, place in categorical, whole))
    schema = Schema(found)
    if not schema.inputs:
        reasons = [
            f" Unused: {shown(c.name)} ({c.reason})." for c in found if isinstance(c, Unused)
        ]
        advice = "".join(reasons[:10]) or " If the file has more columns, pass --delimiter."
        raise Refusal(f"{table.name} has no column to learn from, besides the target.{advice}")
    _require_width(len(schema.features()), "features")
    return found


def _require_width(count: int, what: str) -> None:
    if count > MAX_FEATURES:
        raise Refusal(
            f"The inputs are {count:,} {what}, and the limit is {MAX_FEATURES:,}, since time and "
            "memory grow with the square of that. Drop some, or name them with --ignore."
        )

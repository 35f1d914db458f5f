"""A table's columns, and all that is known about them. It is saved with the model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, get_args, get_origin

from kforward._base.errors import DamageError, InputError
from kforward._table.columns import (
    PERIODS,
    Calendar,
    Category,
    Column,
    Input,
    Number,
    Unused,
    feature_count,
)
from kforward._table.values import named_zone
from kforward._table.words import Spelling

MAX_FEATURES = 4096
MAX_CATEGORIES = 2000  # In one column.

_KINDS: dict[str, type[Column]] = {kind.__name__.lower(): kind for kind in get_args(Column)}


@dataclass(frozen=True)
class Schema:
    columns: list[Column]
    spelling: Spelling = field(default_factory=Spelling)
    by_position: bool = False  # The columns came as a plain array.
    fills_gaps: bool = True  # Otherwise a row with a gap is all NaN, for the model to deal with.
    time: str | None = None
    time_was_index: bool = False  # Then rows that lack it have lost it, and it is no gap.
    # What a layout of fixed width has besides the columns' own features.
    reserves: int = 0
    reserve_width: int = 0
    moved: list[str] = field(default_factory=list)  # The column in each reserve that is taken.
    # For each feature of a layout that grows: its owner, and the learned rows in which it is not 0.
    grows: bool = False
    owners: list[int] = field(default_factory=list)  # If there are none, the columns' order holds.
    counts: list[int] = field(default_factory=list)
    # What only a file has.
    target: str | None = None
    target_unit: str = ""
    file_options: dict[str, str] = field(default_factory=dict)

    @property
    def inputs(self) -> list[Input]:
        return [column for column in self.columns if not isinstance(column, Unused)]

    def with_inputs(self, inputs: Iterable[Input]) -> "Schema":
        new = iter(inputs)
        return replace(self, columns=[c if c.kind == "unused" else next(new) for c in self.columns])

    def renamed(self, names: Sequence[str]) -> "Schema":
        """With these names for its inputs."""
        new = dict(zip((column.name for column in self.inputs), names, strict=True))
        return replace(
            self.with_inputs(replace(column, name=new[column.name]) for column in self.inputs),
            time=self.time and new[self.time],
            moved=[new[name] for name in self.moved],
        )

    def describe(self) -> list[dict[str, object]]:
        return [
            {
                "name": column.name,
                "kind": column.kind,
                "features": feature_count(column),
                "reason": column.reason if isinstance(column, Unused) else None,
            }
            for column in self.columns
        ]

    def export(self) -> dict[str, object]:
        columns = [{"kind": type(c).__name__.lower(), **asdict(c)} for c in self.columns]
        return {**asdict(replace(self, columns=[])), "columns": columns}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "Schema":
        """It may come from a damaged file."""
        try:
            parts = [dict(column) for column in saved["columns"]]
            columns = [_KINDS[part.pop("kind")](**part) for part in parts]
            schema = cls(**{**saved, "columns": columns, "spelling": Spelling(**saved["spelling"])})
            is_sound = schema._is_sound()
        except (AttributeError, LookupError, TypeError, ValueError):
            is_sound = False
        if not is_sound:
            raise DamageError("its description of the columns is damaged")
        for column in schema.inputs:
            if isinstance(column, Calendar) and column.zone:
                _require_zone(column.zone)
        return schema

    def _is_sound(self) -> bool:
        parts: list[Any] = [self, self.spelling, *self.columns]
        if not all(_has_type(getattr(p, f.name), f.type) for p in parts for f in fields(p)):
            return False
        inputs = {column.name: column for column in self.inputs}
        own = [
            n
            for n, column in enumerate(self.inputs)
            if _is_possible(column)
            for _ in column.features()
        ]
        flags = sorted({*self.owners} & {*range(len(inputs), 2 * len(inputs))})
        return (
            all(map(_is_possible, self.inputs))
            and len(inputs) == len(self.inputs) > 0
            and self.spelling.decimal in (None, ".", ",")
            and (self.time is None or inputs[self.time].kind in ("date", "order"))
            and len(set(self.moved)) == len(self.moved) <= self.reserves <= len(inputs)
            and self.reserve_width <= MAX_FEATURES
            and all(feature_count(inputs[name]) <= self.reserve_width for name in self.moved)
            and sorted(self.owners) in ([], own + flags)
            and len(self.counts) == len(self.owners or own) * self.grows
        )

    @classmethod
    def of_numbers(cls, width: int, names: Iterable[str] | None) -> "Schema":
        """For a model that was given its features as they are, and so has no means for gaps."""
        own = map(str, range(1, width + 1)) if names is None else names
        columns: list[Column] = [Number(name, flagged=False) for name in own]
        return cls(columns, by_position=names is None, fills_gaps=False)


def _has_type(value: object, kind: Any) -> bool:
    """Numbers must also be finite, and whole ones are counts."""
    if get_origin(kind) is list:
        return isinstance(value, list) and all(_has_type(v, get_args(kind)[0]) for v in value)
    if get_origin(kind) is dict:
        return isinstance(value, dict) and _has_type([*value, *value.values()], list[str])
    if isinstance(value, float):
        return isinstance(value, kind) and math.isfinite(value)
    if type(value) is int:
        return 0 <= value < 2**63 and (isinstance(value, kind) or isinstance(0.0, kind))
    return isinstance(value, kind)


def _is_possible(column: Input) -> bool:
    if isinstance(column, Category):
        return column.spare >= 0 and feature_count(column) <= MAX_FEATURES
    if isinstance(column, Calendar):
        has_unit = not column.trend or (len(column.trend) == 2 and column.trend[1] > 0)
        return has_unit and {*column.waves} <= PERIODS.keys() and bool(column.features())
    return True


def _require_zone(name: str) -> None:
    try:
        named_zone(name)
    except (OSError, LookupError, ValueError):
        raise InputError(f"The time zone {name!r:.60} is unknown on this machine") from None

"""A table's columns, and all that is known about them. It is saved with the model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, get_args, get_origin

import numpy as np

from kforward._base.errors import DamageError, InputError
from kforward._table.columns import Calendar, Category, Column, Date, Input, Number, Order, Unused
from kforward._table.values import Floats, named_zone

MAX_FEATURES = 4096

_VERSION = 1
_KINDS: dict[str, type[Column]] = {kind.__name__.lower(): kind for kind in get_args(Column)}


@dataclass
class Schema:
    columns: list[Column]
    target: str | None = None
    target_unit: str = ""
    by_position: bool = False  # The columns came as a plain array.
    habits: dict[str, str] = field(default_factory=dict)
    time: str | None = None
    time_was_index: bool = False  # Then rows that lack it have lost it, and it is no gap.
    # For columns that began with a gap and turn out to hold no numbers: see Layout.
    rooms: int = 0
    room_width: int = 0
    housed: list[str] = field(default_factory=list)

    @property
    def inputs(self) -> list[Input]:
        return [column for column in self.columns if not isinstance(column, Unused)]

    def features(self) -> list[str]:
        """Those of the columns themselves, which are all that a sample's columns have."""
        return [name for column in self.inputs for name in column.features()]

    def input_scale(self) -> tuple[Floats, Floats]:
        centre, scale = np.array([pair for column in self.inputs for pair in column.scales()]).T
        return centre.copy(), scale.copy()

    def renamed(self, names: Sequence[str]) -> "Schema":
        """With these names for its inputs."""
        new = dict(zip((column.name for column in self.inputs), names, strict=True))
        columns: list[Column] = [replace(c, name=new[c.name]) for c in self.inputs]
        housed = [new[name] for name in self.housed]
        return replace(self, columns=columns, time=self.time and new[self.time], housed=housed)

    def as_in(self, file: "Schema") -> "Schema":
        """With what only a file shows: its target, its other columns, and how it spells values."""
        own, columns = iter(self.inputs), []
        for theirs in file.columns:
            column = theirs if isinstance(theirs, Unused) else next(own)
            if isinstance(column, Number | Order) and isinstance(theirs, Number | Order):
                column = replace(column, unit=theirs.unit)
            columns.append(column)
        spelling = {name: getattr(file, name) for name in ("target", "target_unit", "habits")}
        return replace(self, columns=columns, **spelling)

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
        kinds = [{"kind": type(c).__name__.lower(), **asdict(c)} for c in self.columns]
        return {**asdict(self), "version": _VERSION, "columns": kinds}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "Schema":
        """It may come from a damaged file."""
        try:
            saved = dict(saved)
            if saved.pop("version") != _VERSION:
                raise InputError(
                    "The model's columns were saved by a newer kforward. Upgrade to open it."
                )
            parts = [dict(column) for column in saved.pop("columns")]
            schema = cls([_KINDS[part.pop("kind")](**part) for part in parts], **saved)
            is_sound = schema._is_sound()
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError):
            is_sound = False
        if not is_sound:
            raise DamageError("its description of the columns is damaged")
        for column in schema.inputs:
            if isinstance(column, Calendar) and column.zone:
                _require_zone(column.zone)
        return schema

    def _is_sound(self) -> bool:
        parts: list[Any] = [self, *self.columns]
        if not all(_has_type(getattr(p, f.name), f.type) for p in parts for f in fields(p)):
            return False
        inputs = {column.name: column for column in self.inputs}
        return (
            all(map(_is_possible, self.inputs))
            and len(inputs) == len(self.inputs) > 0
            and (self.time is None or inputs[self.time].kind in ("date", "order"))
            and len(set(self.housed)) == len(self.housed) <= self.rooms <= len(inputs)
            and self.room_width <= MAX_FEATURES
            and all(len(inputs[name].features()) <= self.room_width for name in self.housed)
        )

    @classmethod
    def of_numbers(cls, width: int, names: Iterable[str] | None) -> "Schema":
        """For a model that was given its features as they are."""
        if names is None:
            return cls([Number(str(n + 1)) for n in range(width)], by_position=True)
        return cls([Number(name) for name in names])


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
        return len(column.values) <= column.slots and column.slots + column.shared <= MAX_FEATURES
    if isinstance(column, Date):
        return bool(column.cycles) and {*column.cycles} <= {"day", "week", "year"}
    return True


def _require_zone(name: str) -> None:
    try:
        named_zone(name)
    except (OSError, LookupError, ValueError):
        raise InputError(f"The time zone {name!r:.60} is unknown on this machine") from None

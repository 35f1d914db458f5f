"""All that a model has learned, free of anything that depends on the instruction set."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from kforward._base.errors import DamageError


@dataclass(frozen=True)
class Saved:
    """``values`` are what JSON can hold. They may come from a damaged file, so readers check."""

    values: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)

    def __or__(self, other: "Saved") -> "Saved":
        return Saved(self.values | other.values, self.arrays | other.arrays)

    def count(self, name: str, least: int = 1) -> int:
        count = self.values[name]
        if type(count) is not int or count < least:
            raise DamageError(f"{name} is not a whole number of at least {least}")
        return count

    def names(self, name: str, count: int) -> tuple[str, ...] | None:
        names = self.values[name]
        if names is None:
            return None
        if not isinstance(names, list) or len(names) != count or set(map(type, names)) != {str}:
            raise DamageError(f"{name} is not a list of {count} names")
        return tuple(names)


@dataclass(frozen=True)
class Record:
    """A whole model, as a file or a pickle holds it."""

    estimator: str  # The name of its class.
    parameters: dict[str, Any]
    state: Saved | None  # None before any learning.
    metadata: object = None

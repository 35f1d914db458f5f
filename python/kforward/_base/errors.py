"""Errors whose facts are fields, so that no caller has to read a message.

A message is a sequence of parts. Those that depend on how the library is called, such as a
parameter with its value, are objects, and each front end words them in its own terms.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias


@dataclass(frozen=True)
class Setting:
    """A parameter, alone or with a value."""

    name: str
    value: object = ...

    def __str__(self) -> str:
        return self.name if self.value is ... else f"{self.name}={self.value!r}"


class Remedy(Enum):
    MORE_COLUMNS = "Give it at least one more"
    LEAVE_OUT = "Leave it out"
    START_AGAIN = "call fit to start again"

    def __str__(self) -> str:
        return self.value


Part: TypeAlias = str | Setting | Remedy


class InputError(ValueError):
    """A request that cannot be met. ``row`` counts from 0; ``column`` is a name or a number."""

    def __init__(self, *parts: Part, row: int | None = None, column: Hashable = None) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts, self.row, self.column = parts, row, column

    @property
    def parameter(self) -> str | None:
        """The first parameter that the message names."""
        return next((part.name for part in self.parts if isinstance(part, Setting)), None)

    def worded(self, word: Callable[[Setting | Remedy], str]) -> str:
        return "".join(part if isinstance(part, str) else word(part) for part in self.parts)


class TooLargeError(InputError, MemoryError):
    """The request is bad input, and would have ended as a lack of memory."""


class DamageError(InputError):
    """A saved state whose parts do not fit together."""

    def __init__(self, reason: str) -> None:
        super().__init__("The saved state is damaged: ", reason, ".")
        self.reason = reason

    def __reduce__(self) -> tuple[type["DamageError"], tuple[str]]:
        return DamageError, (self.reason,)

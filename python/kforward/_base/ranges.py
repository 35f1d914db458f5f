"""The values that a parameter may take. Each check returns a plain value, or names the fault.

Nothing here imports NumPy, so that the command line can list its flags at once.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import NoReturn, Protocol, TypeAlias, TypeGuard, cast

from kforward._base.errors import InputError, Setting
from kforward._base.shared_nodes import ScaleAndNodes

Value: TypeAlias = bool | int | float | str | list[float] | list[str | int] | None
_Words: TypeAlias = tuple[str | None, ...]


class Range(Protocol):
    def check(self, name: str, value: object) -> Value: ...


def refuse(name: str, value: object, allowed: str, words: Sequence[object] = ()) -> NoReturn:
    options = [allowed] * bool(allowed) + [repr(word) for word in words]
    listed = ", ".join(options[:-1]) + " or " * (len(options) > 1) + options[-1]
    raise InputError(Setting(name), f" must be {listed}; got {value!r}.")


def _is_one_of(value: object, words: _Words) -> TypeGuard[str | None]:
    return (value is None or isinstance(value, str)) and value in words


def _whole(value: object) -> int | None:
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None


@dataclass(frozen=True)
class Choice:
    words: tuple[str, ...]

    def check(self, name: str, value: object) -> str:
        if not _is_one_of(value, self.words):
            refuse(name, value, "", self.words)
        return str(value)


@dataclass(frozen=True)
class Switch:
    words: _Words = ()

    def check(self, name: str, value: object) -> bool | str | None:
        if _is_one_of(value, self.words):
            return value
        if type(value).__name__ not in ("bool", "bool_"):  # Python's, or either NumPy's.
            refuse(name, value, "", (True, False, *self.words))
        return bool(value)


@dataclass(frozen=True)
class Number:
    """From ``least`` to ``most``; with no ``least``, above 0."""

    least: float | None = None
    most: float = 1e100
    words: _Words = ()
    synonyms: Mapping[str, str] = field(default_factory=dict)  # Other spellings of the words.

    def check(self, name: str, value: object) -> float | str | None:
        if isinstance(value, str):
            value = self.synonyms.get(value, value)
        return value if _is_one_of(value, self.words) else self.number(name, value)

    def number(self, name: str, value: object) -> float:
        real = math.nan
        if isinstance(value, Real) and not isinstance(value, bool):
            whole = _whole(value)
            real = math.inf if whole and whole.bit_length() > 1000 else float(value)
        if not (real <= self.most and (real > 0 if self.least is None else real >= self.least)):
            lower = "above 0 and up" if self.least is None else f"from {self.least:g}"
            refuse(name, value, f"a number {lower} to {self.most:g}", self.words)
        return real


@dataclass(frozen=True)
class Numbers:
    """One number, or a list of them."""

    each: Number

    def check(self, name: str, value: object) -> Value:
        is_list = isinstance(value, list | tuple) or getattr(value, "ndim", None) == 1
        if is_list and isinstance(value, Iterable):
            return [self.each.number(name, item) for item in value]
        return self.each.check(name, value)


@dataclass(frozen=True)
class Whole:
    least: int = 1
    words: _Words = ()
    most: int | None = None

    def check(self, name: str, value: object) -> int | str | None:
        return value if _is_one_of(value, self.words) else self.number(name, value)

    def number(self, name: str, value: object) -> int:
        whole = _whole(value)
        if whole is None or whole < self.least:
            refuse(name, value, f"a whole number of at least {self.least}", self.words)
        if self.most is not None and whole > self.most:
            refuse(name, value, f"a whole number from {self.least} to {self.most}", self.words)
        return min(whole, 2**53)


class Lags:
    """ "auto", or the distances in rising order."""

    MOST, LONGEST = 256, 10_000

    def check(self, name: str, value: object) -> str | list[float]:
        if _is_one_of(value, ("auto",)):
            return "auto"
        count = 0 if value is None else _whole(value)
        if count is not None and 0 <= count <= self.MOST:
            return list(range(1, count + 1))
        if isinstance(value, list | tuple | range) or getattr(value, "ndim", None) == 1:
            lags = {_whole(lag) or 0 for lag in cast(Iterable[object], value)}
            if len(lags) <= self.MOST and all(1 <= lag <= self.LONGEST for lag in lags):
                return [*sorted(lags)]
        allowed = f"a count from 0 to {self.MOST}, a list of as many lags from 1 to {self.LONGEST}"
        refuse(name, value, allowed, ["auto"])


class ColumnName:
    def check(self, name: str, value: object) -> str | None:
        if value is not None and not isinstance(value, str):
            refuse(name, value, "the name of a column", [None])
        return value


class ColumnList:
    """Names or positions; one alone stands for a list."""

    def check(self, name: str, value: object) -> list[str | int]:
        is_list = isinstance(value, Collection) and not isinstance(value, str)
        given = [] if value is None else [*cast(Collection[object], value)] if is_list else [value]
        columns = [column if isinstance(column, str) else _whole(column) for column in given]
        if None in columns:
            refuse(name, value, "a column's name or position, a list of them", [None])
        return [column for column in columns if column is not None]


class Jobs:
    def check(self, name: str, value: object) -> int | None:
        if value is not None and not _whole(value):
            refuse(name, value, "a number of threads, -1 for all", [None])
        return _whole(value)


class Seed:
    def check(self, name: str, value: object) -> int | str | None:
        if hasattr(value, "standard_normal"):  # NumPy's RandomState or Generator.
            return "generator"
        seed = Whole(0, (None,)).check(name, value)
        if isinstance(seed, int) and seed >= 2**32:
            refuse(name, value, "below 2**32")
        return seed


class ClassWeights:
    def check(self, name: str, value: object) -> str | None:
        if isinstance(value, Mapping):
            for label, weight in value.items():
                Number(0, 1e20).number(f"{name}[{label!r}]", weight)
            return "given"
        if not _is_one_of(value, ("balanced", None)):
            refuse(name, value, "a dict by label", ["balanced", None])
        return value


@dataclass(frozen=True)
class Data:
    """Arrays or tables, which only a model that knows its columns can check; or a word."""

    allowed: str = ""
    words: _Words = ()

    def check(self, name: str, value: object) -> str:
        if isinstance(value, ScaleAndNodes):
            return "shared"
        if not (isinstance(value, str) and self.words):
            return "given"
        if value not in self.words:
            refuse(name, value, self.allowed, self.words)
        return value

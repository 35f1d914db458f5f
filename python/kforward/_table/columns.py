"""The kinds of input column, and the features that each becomes.

A column is never changed. ``encode`` fills ``out``, which is features × rows and all zero, and
returns the column as it is after those rows: itself, unless it is to ``learn`` from them.
``encode_one`` does the same for one value, in a ``row`` from ``start`` on.
"""

import math
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from kforward._table.dates import DAY, EPOCH
from kforward._table.notes import shown
from kforward._table.values import (
    CellError,
    Floats,
    Mask,
    Moment,
    Times,
    Words,
    identity,
    named_zone,
    offset_in,
    offsets_at,
)

FeatureKind: TypeAlias = Literal["number", "indicator", "calendar", "gap"]

_PERIODS = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
_WAVES = ("sin day", "cos day", "sin half day", "cos half day")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_FIRST_WEEKDAY, _FIRST_MONTH = len(_WAVES), len(_WAVES) + len(_WEEKDAYS)
_THURSDAY = 3  # 1 January 1970.


@dataclass(slots=True)
class Number:
    """The value as it is. A gap gets the mean: a sample's, or that of the rows before it."""

    kind: ClassVar[str] = "number"
    name: str
    mean: float | None = None  # A sample's. A model that was given its features has none.
    spread: float = 1.0
    unit: str = ""
    guessed: bool = False  # The first rows had no value, so numbers are only a guess.
    truth: bool = False
    count: int | None = None  # With ``total``, the running mean. None if there is a sample's.
    total: float = 0.0

    @property
    def is_open(self) -> bool:
        """Whether its first value is still to come, and to show its kind."""
        return self.guessed and self.count == 0

    @property
    def fills_gaps(self) -> bool:
        return self.mean is not None or self.count is not None

    def features(self) -> list[str]:
        return [self.name]

    def feature_kind(self) -> FeatureKind:
        return "indicator" if self.truth else "number"

    def scales(self) -> list[tuple[float, float]]:
        return [(self.mean or 0.0, self.spread)]

    def encode(self, values: Floats, out: Floats, learn: bool) -> "Number":
        out[0] = values
        gaps = np.isnan(values)
        if self.count is None or not learn:
            if gaps.any():
                out[0, gaps] = self._filling()
            return self
        # Sums in the rows' order round alike, however calls cut the rows.
        totals = np.cumsum(np.concatenate([[self.total], np.where(gaps, 0.0, values)]))
        rows = np.flatnonzero(gaps)
        out[0, rows] = totals[rows] / np.maximum(1, self.count + rows - np.arange(len(rows)))
        return replace(self, count=self.count + len(values) - len(rows), total=float(totals[-1]))

    def encode_one(self, value: float, row: Floats, start: int, learn: bool) -> "Number":
        if value != value:
            row[start] = self._filling()
            return self
        row[start] = value
        return self.counting(value) if learn else self

    def counting(self, value: float) -> "Number":
        if self.count is None:
            return self
        # Spelled out, since replace() would take half of a row's time.
        count, total = self.count + 1, self.total + value
        return Number(self.name, None, 1.0, self.unit, self.guessed, self.truth, count, total)

    def _filling(self) -> float:
        return self.total / self.count if self.count else self.mean or 0.0


@dataclass
class Order:
    """A time that is a plain number. It has no feature, which would be a trend."""

    kind: ClassVar[str] = "order"
    name: str
    unit: str = ""

    def features(self) -> list[str]:
        return []

    def feature_kind(self) -> FeatureKind:
        return "number"

    def scales(self) -> list[tuple[float, float]]:
        return []

    def encode(self, values: Floats, out: Floats, learn: bool) -> "Order":
        return self

    def encode_one(self, value: float, row: Floats, start: int, learn: bool) -> "Order":
        return self


@dataclass
class Date:
    """A trend, and a sine and a cosine for each cycle, in UTC. They extrapolate."""

    kind: ClassVar[str] = "date"
    name: str
    middle: float
    span: float  # The trend's unit, in seconds; 0 for a time of day, which has no trend.
    cycles: list[str]
    latest: float | None = field(default=None, compare=False)  # Of the times learned, if known.

    @property
    def clock(self) -> bool:
        return not self.span

    def features(self) -> list[str]:
        waves = [f"{wave} {cycle}" for cycle in self.cycles for wave in ("sin", "cos")]
        return [f"{self.name} ({part})" for part in ["trend"] * bool(self.span) + waves]

    def feature_kind(self) -> FeatureKind:
        return "calendar"

    def scales(self) -> list[tuple[float, float]]:
        # Time goes far beyond the first rows, so a network's nodes must see it change slowly.
        return [(0.0, 10.0)] * bool(self.span) + [(0.0, 1.0)] * (2 * len(self.cycles))

    def encode(self, values: Times, out: Floats, learn: bool) -> "Date":
        seconds = values.seconds
        parts = [(seconds - self.middle) / self.span] if self.span else []
        for cycle in self.cycles:
            angle = seconds % _PERIODS[cycle] * (2 * math.pi / _PERIODS[cycle])
            parts += [np.sin(angle), np.cos(angle)]
        out[:] = parts
        out[:, np.isnan(seconds)] = 0
        if self.latest is None or not learn:
            return self
        return replace(self, latest=float(np.fmax.reduce(seconds, initial=self.latest)))

    def strays(self, values: Times) -> Mask:
        """The times in a part of the year that the model has not come near."""
        if self.latest is None or self.latest - (self.middle - self.span / 2) >= _PERIODS["year"]:
            return np.zeros(len(values.seconds), bool)
        return values.seconds > self.latest + 31 * DAY

    def encode_one(self, value: Moment, row: Floats, start: int, learn: bool) -> "Date":
        out = row[start : start + len(self.features()), None]
        return self.encode(Times(*np.array([value]).T), out, learn)


@dataclass
class Calendar:
    """Waves of the local day, and indicators of the weekday and the month.

    Nothing here extrapolates. A trend, or a wave of the year that is fitted to a part of it, can
    take any value in the other part. A month that no earlier row had sets no indicator, so it is
    predicted like the average month, even by a network, whose nodes would react to any new input.
    """

    kind: ClassVar[str] = "date"
    name: str
    clock: bool = False  # A time of day, which has only the waves.
    zone: str | None = None  # None if the times have none; '' if each has its own offset.
    months: int = 0  # A bit for each month that has been seen.

    def features(self) -> list[str]:
        parts = _WAVES if self.clock else _WAVES + _WEEKDAYS + _MONTHS
        return [f"{self.name} ({part})" for part in parts]

    def feature_kind(self) -> FeatureKind:
        return "calendar"

    def scales(self) -> list[tuple[float, float]]:
        return [(0.0, 1.0)] * len(self.features())

    def local(self, values: Times) -> Floats:
        """What the clock on the wall shows, in seconds since 1970."""
        odd = (np.isnan(values.offsets) != (self.zone is None)) & ~np.isnan(values.seconds)
        if odd.any():
            raise self._mixed_zones(int(odd.argmax()))
        if self.zone and self.zone != values.zone:
            return values.seconds + offsets_at(named_zone(self.zone), values.seconds)
        return values.seconds + np.nan_to_num(values.offsets)

    def local_one(self, value: Moment) -> float:
        seconds, offset = value
        if seconds != seconds:
            return seconds
        if (offset != offset) != (self.zone is None):
            raise self._mixed_zones(0)
        if self.zone:
            return seconds + offset_in(self.zone, seconds)
        return seconds if self.zone is None else seconds + offset

    def _mixed_zones(self, row: int) -> CellError:
        own, first = ("a", "none") if self.zone is None else ("no", "one")
        fault = f"has {own} time zone, but the column's first time had {first}"
        return CellError(f"{fault}. Give all of them a zone, or none", row)

    def encode(self, values: Times, out: Floats, learn: bool) -> "Calendar":
        local = self.local(values)
        rows = np.flatnonzero(~np.isnan(local))
        days, seconds = np.divmod(local[rows], DAY)
        angle = seconds * (2 * math.pi / DAY)
        out[:_FIRST_WEEKDAY, rows] = [f(n * angle) for n in (1, 2) for f in (np.sin, np.cos)]
        if self.clock:
            return self
        whole_days = days.astype(np.int64)
        out[_FIRST_WEEKDAY + (whole_days + _THURSDAY) % 7, rows] = 1
        months = whole_days.astype("M8[D]").astype("M8[M]").astype(np.int64) % 12
        known, seen = (self.months >> months) & 1, self.months
        if learn and not known.all():
            found, firsts = np.unique(months, return_index=True)
            known[np.setdiff1d(np.arange(len(rows)), firsts, assume_unique=True)] = 1
            seen |= int((1 << found).sum())
        out[_FIRST_MONTH + months, rows] = known
        return self if seen == self.months else replace(self, months=seen)

    def encode_one(self, value: Moment, row: Floats, start: int, learn: bool) -> "Calendar":
        local = self.local_one(value)
        if local != local:
            return self
        days, seconds = divmod(local, DAY)
        angle = seconds * (2 * math.pi / DAY)
        row[start], row[start + 1] = math.sin(angle), math.cos(angle)
        row[start + 2], row[start + 3] = math.sin(2 * angle), math.cos(2 * angle)
        if self.clock:
            return self
        day = date.fromordinal(EPOCH + int(days))
        row[start + _FIRST_WEEKDAY + day.weekday()] = 1
        if self.months >> (month := day.month - 1) & 1:
            row[start + _FIRST_MONTH + month] = 1
            return self
        return replace(self, months=self.months | 1 << month) if learn else self


@dataclass
class Category:
    """One 0/1 feature for each value, in order of arrival, while there are free ``slots``.

    Values after those are hashed to the ``shared`` features, and are not remembered. A column
    that has such features also leaves a new value's first row at 0, as it was when predicted.
    """

    kind: ClassVar[str] = "category"
    name: str
    slots: int
    values: list[str] = field(default_factory=list)
    shared: int = 0
    guessed: bool = False  # Its first value was a number in text, so it may be a quantity.

    @cached_property
    def _known(self) -> dict[int, int]:
        return {identity(value): slot for slot, value in enumerate(self.values)}

    def features(self) -> list[str]:
        spare = [f"(spare {n + 1})" for n in range(self.slots - len(self.values))]
        shared = [f"(shared {n + 1})" for n in range(self.shared)]
        return [f"{self.name}={value}" for value in self.values + spare + shared]

    def feature_kind(self) -> FeatureKind:
        return "indicator"

    def scales(self) -> list[tuple[float, float]]:
        return [(0.0, 1.0)] * (self.slots + self.shared)

    def encode(self, values: Words, out: Floats, learn: bool) -> "Category":
        column, slots, new = self, np.full(len(values.texts), -1), []
        for n, text in enumerate(values.texts):
            if text is not None:
                if learn and (grown := column._with(text)) is not column:
                    column = grown
                    new.append(n)
                slots[n] = column._slot(text)
        taken = slots[values.codes]
        if self.shared:
            taken[[(values.codes == n).argmax() for n in new]] = -1
        rows = np.flatnonzero(taken >= 0)
        out[taken[rows], rows] = 1
        return column

    def encode_one(self, value: str | None, row: Floats, start: int, learn: bool) -> "Category":
        if value is None:
            return self
        column = self._with(value) if learn else self
        if (slot := (self if self.shared else column)._slot(value)) >= 0:
            row[start + slot] = 1
        return column

    def _with(self, text: str) -> "Category":
        if len(self.values) == self.slots or identity(text) in self._known:
            return self
        return replace(self, values=[*self.values, text])

    def _slot(self, text: str) -> int:
        """Or -1 if it has none."""
        slot = self._known.get(number := identity(text), -1)
        if slot < 0 and self.shared and len(self.values) == self.slots:
            return self.slots + number % self.shared
        return slot


@dataclass
class Unused:
    kind: ClassVar[str] = "unused"
    name: str
    reason: str  # For people to read.

    def __str__(self) -> str:
        return f"{shown(self.name)} ({self.reason})"


Input: TypeAlias = Number | Order | Date | Calendar | Category
Column: TypeAlias = Input | Unused

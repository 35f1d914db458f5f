"""The kinds of input column, and the features that each becomes.

A column is never changed: ``after`` gives the column that has also learned some values. Each kind
can ``read`` a block of cells as typed values, give their ``keys``, and ``encode`` them into the
``places`` that the layout keeps for it in ``out``, which is features × rows and all zero. A column
that has learned and encoded them can ``rewind`` each row to what the rows before it showed.
``encode_one`` gives the features of one cell, at a fraction of the cost, and its key.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from kforward._table import reading
from kforward._table.dates import DAY, EPOCH
from kforward._table.notes import shown
from kforward._table.values import (
    CellError,
    Floats,
    Mask,
    Moment,
    Numbers,
    Times,
    Words,
    named_zone,
    offset_in,
    offsets_at,
)
from kforward._table.words import Spelling, loose_key

FeatureKind: TypeAlias = Literal["number", "indicator", "calendar", "gap"]
Places: TypeAlias = Sequence[int]

PERIODS = {"day": DAY, "half day": DAY / 2, "week": 7 * DAY, "year": 365.2425 * DAY}

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_THURSDAY = 3  # 1 January 1970.


@dataclass(slots=True)
class Number:
    """The value as it is. A gap gets the mean of the values learned so far."""

    kind: ClassVar[str] = "number"
    name: str
    unit: str = ""
    truth: bool = False
    flagged: bool = True  # A layout of fixed width gives it a feature that is 1 in a gap.
    guessed: bool = False  # The first rows had no value in it.
    count: int = 0
    total: float = 0.0
    origin: float = 0.0  # The value whose feature is 0, which is what a gap gets before any value.
    ahead: int = 0  # The next values to be learned that the mean has already.

    @property
    def is_undecided(self) -> bool:
        """Whether its first value is still to come, and to show its kind."""
        return self.guessed and self.count == 0

    @property
    def feature_kind(self) -> FeatureKind:
        return "indicator" if self.truth else "number"

    def features(self) -> list[str]:
        return [f"{self.name} (less {self.origin:.15g})" if self.origin else self.name]

    def read(self, cells: Any, spelling: Spelling) -> Numbers:
        return reading.numbers_of(cells, spelling, self.unit)

    def keys(self, numbers: Numbers) -> Floats:
        return numbers.values

    def after(self, numbers: Numbers) -> "Number":
        known, ahead = numbers.known[self.ahead :], max(0, self.ahead - len(numbers.known))
        # Sums in the rows' order round alike however calls cut them, which a stream model needs.
        total = (
            np.append(self.total, known).cumsum()[-1] if self.flagged else self.total + known.sum()
        )
        return replace(self, count=self.count + len(known), total=float(total), ahead=ahead)

    def encode(self, numbers: Numbers, out: Floats, places: Places) -> None:
        np.subtract(numbers.values, self.origin, out=out[places[0]])
        out[places[0], np.flatnonzero(numbers.gaps)] = self._fill

    @property
    def _fill(self) -> float:
        return self.total / self.count - self.origin if self.count else 0.0

    def rewind(
        self, before: Any, numbers: Numbers, out: Floats, places: Places, rows: Mask
    ) -> None:
        """Of which the ``rows`` were learned."""
        if len(gaps := np.flatnonzero(numbers.gaps)):
            known = rows & ~numbers.gaps
            known &= known.cumsum() > before.ahead
            totals = np.append(before.total, np.where(known, numbers.values, 0)).cumsum()[gaps]
            counts = before.count + known.cumsum()[gaps]
            out[places[0], gaps] = (totals / np.maximum(1, counts) - self.origin) * (counts > 0)

    def encode_one(self, cell: Any, spelling: Spelling, row: Floats, places: Places) -> float:
        value = reading.number_of(cell, spelling, self.unit)
        if places:
            row[places[0]] = value - self.origin if value == value else self._fill
        return value

    def counting(self, value: float) -> "Number":
        # Spelled out, since replace() would take half of a row's time.
        count, total = self.count + 1, self.total + value
        return Number(
            self.name, self.unit, self.truth, self.flagged, self.guessed, count, total, self.origin
        )


@dataclass(slots=True)
class Order(Number):
    """A time that is a plain number. It has no feature, which would be a trend."""

    kind: ClassVar[str] = "order"
    flagged: bool = False

    def features(self) -> list[str]:
        return []

    def after(self, numbers: Numbers) -> Number:
        return self


@dataclass
class Calendar:
    """A sine and a cosine for each of the ``waves``. A date also has indicators of its weekday
    and its month, unless it has a ``trend``.

    Inference chooses nothing that extrapolates. A trend, or a wave of the year that is fitted to a
    part of it, can take any value in the other part. A month that no earlier row had sets no
    indicator, so it is predicted like the average month, even by a network, whose nodes would
    react to any new input.
    """

    kind: ClassVar[str] = "date"
    feature_kind: ClassVar[FeatureKind] = "calendar"
    name: str
    clock: bool = False  # A time of day, with no date.
    zone: str | None = None  # None if the times have none; '' if each has its own offset.
    utc: bool = False  # Every time is read in UTC, whether or not it has a zone.
    trend: list[float] = field(default_factory=list)  # Its origin and its unit, in seconds.
    waves: list[str] = field(default_factory=lambda: ["day", "half day"])
    months: int = 0  # A bit for each month that has been learned.

    @cached_property
    def indicators(self) -> bool:
        return not (self.clock or self.trend)

    def features(self) -> list[str]:
        parts = ["trend"] if self.trend else []
        parts += [f"{function} {wave}" for wave in self.waves for function in ("sin", "cos")]
        parts += _WEEKDAYS + _MONTHS if self.indicators else ()
        return [f"{self.name} ({part})" for part in parts]

    def read(self, cells: Any, spelling: Spelling) -> Times:
        times = reading.times_of(cells, spelling, self.clock)
        odd = (np.isnan(times.offsets) != (self.zone is None)) & ~times.gaps
        if odd.any() and not self.utc:
            raise self._mixed_zones(int(odd.argmax()))
        return times

    def keys(self, times: Times) -> Floats:
        return times.seconds

    def local(self, times: Times) -> Floats:
        """What the clock on the wall shows, in seconds since 1970."""
        if self.utc or self.zone is None:
            return times.seconds
        if self.zone and self.zone != times.zone:
            return times.seconds + offsets_at(named_zone(self.zone), times.seconds)
        return times.seconds + times.offsets

    def local_one(self, moment: Moment) -> float:
        seconds, offset = moment
        if seconds != seconds or self.utc:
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

    def after(self, times: Times) -> "Calendar":
        if not self.indicators or self.months == 2**12 - 1:
            return self
        months = _days_and_months(self.local(times)[~times.gaps])[1]
        return replace(self, months=self.months | int(np.bitwise_or.reduce(1 << months)))

    def encode(self, times: Times, out: Floats, places: Places) -> None:
        local, free = self.local(times), iter(places)
        if self.trend:
            out[next(free)] = (local - self.trend[0]) / self.trend[1]
        for wave in self.waves:
            period = PERIODS[wave]  # NumPy's own remainder is several times as slow.
            angle = (local - np.floor(local / period) * period) * (2 * math.pi / period)
            np.sin(angle, out=out[next(free)])
            np.cos(angle, out=out[next(free)])
        if times.gaps.any():
            out[np.ix_(np.array(places), times.gaps)] = 0
        if self.indicators:
            rows = np.flatnonzero(~times.gaps)
            days, months = _days_and_months(local[rows])
            out[np.take([*free], (days + _THURSDAY) % 7), rows] = 1
            out[np.take(places[-12:], months), rows] = (self.months >> months) & 1

    def rewind(self, before: Any, times: Times, out: Floats, places: Places, rows: Mask) -> None:
        for month, place in enumerate(places[-12:] if self.indicators else ()):
            if (self.months - before.months) >> month & 1:
                out[place, out[place].argmax()] = 0

    def encode_one(
        self, cell: Any, spelling: Spelling, row: Floats, places: Places
    ) -> tuple[float, float, bool]:
        """The time in UTC and on the wall clock, and whether its month is new."""
        moment = reading.moment_of(cell, spelling, self.clock)
        local, free = self.local_one(moment), iter(places)
        if local != local:
            return local, local, False
        if self.trend:
            row[next(free)] = (local - self.trend[0]) / self.trend[1]
        for wave in self.waves:
            angle = local % PERIODS[wave] * (2 * math.pi / PERIODS[wave])
            row[next(free)], row[next(free)] = math.sin(angle), math.cos(angle)
        is_known = 1
        if self.indicators:
            day = date.fromordinal(EPOCH + int(local // DAY))
            row[places[day.weekday() - 19]] = 1
            row[places[day.month - 13]] = is_known = self.months >> (day.month - 1) & 1
        return moment[0], local, not is_known


def _days_and_months(seconds: Floats) -> tuple[Any, Any]:
    """The days since 1970, and the months from 0 to 11."""
    days = np.floor(seconds / DAY).astype(np.int64)
    # Rows of one day mostly come together, and NumPy is slow to find a day's month.
    starts = np.flatnonzero(np.diff(days, prepend=days[:1] - 1))
    months = days[starts].astype("M8[D]").astype("M8[M]").astype(np.int64) % 12
    return days, np.repeat(months, np.diff(starts, append=len(days)))


@dataclass
class Category:
    """One 0/1 feature for each value, in order of arrival, while some are spare.

    Its features are the ``slots`` and the ``shared`` ones. Values that find no slot are hashed to
    the shared features, and are not remembered. A column of identifiers has neither.
    """

    kind: ClassVar[str] = "category"
    feature_kind: ClassVar[FeatureKind] = "indicator"
    name: str
    slots: int = 0
    shared: int = 0
    values: list[str] = field(default_factory=list)  # One that was unlearned may leave ''.
    declared: bool = False  # Then NA and the like are names, and no gaps.
    ignores_case: bool = False

    @property
    def spare(self) -> int:
        return self.slots - len(self.values)

    @cached_property
    def numbers(self) -> dict[int, int]:
        """From a value's key to the number of its feature."""
        return {self.key(text): n for n, text in enumerate(self.values)}

    def key(self, text: str) -> int:
        return _hashed(text, self.ignores_case)

    def knows(self, text: str) -> bool:
        return self.key(text) in self.numbers

    def features(self) -> list[str]:
        own = [text or f"(unlearned {n + 1})" for n, text in enumerate(self.values)]
        own += [f"(spare {n + 1})" for n in range(self.spare)]
        own += [f"(shared {n + 1})" for n in range(self.shared)]
        return [f"{self.name}={value}" for value in own]

    def read(self, cells: Any, spelling: Spelling) -> Words:
        return reading.words_of(cells, spelling, self.declared)

    def keys(self, words: Words) -> Floats:
        found = [np.nan if text is None else self.key(text) for text in words.texts]
        return np.array(found, np.float64)[words.codes]

    def new_values(self, texts: Sequence[str | None], most: int) -> list[str]:
        """The first ones that it does not know."""
        new: dict[int, str] = {}
        for text in texts:
            if len(new) >= most:
                break
            if text and (key := self.key(text)) not in self.numbers:
                new.setdefault(key, text)
        return [*new.values()]

    def after(self, words: Words) -> "Category":
        return self.with_values(self.new_values(words.texts, self.spare))

    def with_values(self, new: list[str]) -> "Category":
        values = self.values + new
        return replace(self, values=values, slots=max(self.slots, len(values))) if new else self

    def _number(self, key: int) -> int:
        """Of the value's feature, or -1 if it has none."""
        number = self.numbers.get(key, -1)
        if number < 0 and self.shared and not self.spare:
            return self.slots + key % self.shared
        return number

    def encode(self, words: Words, out: Floats, places: Places) -> None:
        numbers = [-1 if text is None else self._number(self.key(text)) for text in words.texts]
        features = np.append(places, -1).astype(np.intp)[numbers][words.codes]
        rows = np.flatnonzero(features >= 0)
        out[features[rows], rows] = 1

    def rewind(self, before: Any, words: Words, out: Floats, places: Places, rows: Mask) -> None:
        for place in places[len(before.values) : len(self.values)]:
            out[place, out[place].argmax()] = 0

    def encode_one(self, cell: Any, spelling: Spelling, row: Floats, places: Places) -> float:
        if (text := reading.word_of(cell, spelling, self.declared)) is None:
            return math.nan
        if (number := self._number(key := _hashed(text, self.ignores_case))) >= 0:
            row[places[number]] = 1
        return key


@lru_cache(maxsize=4096)
def _hashed(text: str, ignores_case: bool) -> int:
    """A category's key, alike in every process. It has 53 bits, so a double holds it."""
    key = loose_key(text) if ignores_case else text
    digest = hashlib.blake2b(key.encode("utf-8", "surrogatepass"), digest_size=8)
    return int.from_bytes(digest.digest(), "little") >> 11


@dataclass
class Unused:
    """A column of a file that is no input."""

    kind: ClassVar[str] = "unused"
    name: str
    reason: str  # For people to read.

    def features(self) -> list[str]:
        return []

    def __str__(self) -> str:
        return f"{shown(self.name)} ({self.reason})"


Input: TypeAlias = Number | Order | Calendar | Category
Column: TypeAlias = Input | Unused


def feature_count(column: Column) -> int:
    """A category may have thousands, which are slow to name."""
    return column.slots + column.shared if isinstance(column, Category) else len(column.features())

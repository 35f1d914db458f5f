"""The kinds of input column, and the features that each becomes.

A column is never changed: ``after`` gives the column that has also learned some values. Each kind
can ``read`` a block of cells as typed values, give their ``keys``, and ``encode`` them into the
``places`` that the layout keeps for it in ``out``, which is features × rows and all zero. With
``learn``, each row is encoded by the rows before it, and the column after them is returned.
``encode_one`` gives the same numbers for one cell, at a fraction of the cost, with its key.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from kforward._base.errors import InputError
from kforward._table import reading
from kforward._table.dates import DAY, EPOCH
from kforward._table.notes import shown
from kforward._table.values import (
    CellError,
    Floats,
    Moment,
    Numbers,
    Times,
    Words,
    first_rows,
    named_zone,
    offset_in,
    offsets_at,
)
from kforward._table.words import Spelling, exact_key, loose_key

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
    flagged: bool = True  # The layout gives it a feature that is 1 in a gap.
    guessed: bool = False  # The first rows had no value in it.
    count: int = 0
    total: float = 0.0

    @property
    def is_undecided(self) -> bool:
        """Whether its first value is still to come, and to show its kind."""
        return self.guessed and self.count == 0

    @property
    def feature_kind(self) -> FeatureKind:
        return "indicator" if self.truth else "number"

    def features(self) -> list[str]:
        return [self.name]

    def read(self, cells: Any, spelling: Spelling) -> Numbers:
        return reading.numbers_of(cells, spelling, self.unit)

    def keys(self, numbers: Numbers) -> Floats:
        return numbers.values

    def after(self, numbers: Numbers) -> "Number":
        return self.encode(numbers, np.empty((1, len(numbers.values))), [0], learn=True)

    def encode(self, numbers: Numbers, out: Floats, places: Places, learn: bool) -> "Number":
        own, gaps = out[places[0]], np.flatnonzero(numbers.gaps)
        if not learn:
            own[:] = numbers.values
            own[gaps] = self.total / max(1, self.count)
            return self
        if not (self.flagged or len(gaps)):  # No stream's column, so a quicker sum will do.
            own[:] = numbers.values
            return replace(self, count=self.count + len(own), total=self.total + float(own.sum()))
        # Sums in the rows' order round alike, however calls cut a stream's rows.
        own[:], own[gaps] = numbers.values, 0
        first, own[0] = own[0], own[0] + self.total
        totals = own.cumsum()
        means = totals[gaps] / np.maximum(1, self.count + gaps - np.arange(len(gaps)))
        own[0], own[gaps] = first, means
        return replace(self, count=self.count + len(own) - len(gaps), total=float(totals[-1]))

    def encode_one(
        self, cell: Any, spelling: Spelling, row: Floats, places: Places, learn: bool
    ) -> tuple["Number", float]:
        value = reading.number_of(cell, spelling, self.unit)
        row[places[0]] = value if value == value else self.total / max(1, self.count)
        return self.counting(value) if learn and value == value else self, value

    def counting(self, value: float) -> "Number":
        # Spelled out, since replace() would take half of a row's time.
        count, total = self.count + 1, self.total + value
        return Number(self.name, self.unit, self.truth, self.flagged, self.guessed, count, total)


@dataclass(slots=True)
class Order(Number):
    """A time that is a plain number. It has no feature, which would be a trend."""

    kind: ClassVar[str] = "order"
    flagged: bool = False

    def features(self) -> list[str]:
        return []

    def encode(self, numbers: Numbers, out: Floats, places: Places, learn: bool) -> Number:
        return self

    def encode_one(
        self, cell: Any, spelling: Spelling, row: Floats, places: Places, learn: bool
    ) -> tuple[Number, float]:
        return self, reading.number_of(cell, spelling, self.unit)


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
        months = _days_and_months(self.local(times)[~times.gaps])[1]
        return self._with_months(months) if self.indicators else self

    def merged(self, other: Any) -> "Calendar":
        if self.trend != other.trend:
            cause = f"the models measure the trend of {shown(self.name)} from different dates"
            raise InputError(f"Cannot merge: {cause}.", column=self.name)
        return replace(self, months=self.months | other.months)

    def _with_months(self, months: Any) -> "Calendar":
        return replace(self, months=self.months | int(np.bitwise_or.reduce(1 << months)))

    def encode(self, times: Times, out: Floats, places: Places, learn: bool) -> "Calendar":
        local, place = self.local(times), places[0]
        if self.trend:
            out[place] = (local - self.trend[0]) / self.trend[1]
            place += 1
        for wave in self.waves:
            period = PERIODS[wave]  # NumPy's own remainder is several times as slow.
            angle = (local - np.floor(local / period) * period) * (2 * math.pi / period)
            np.sin(angle, out=out[place])
            np.cos(angle, out=out[place + 1])
            place += 2
        out[places[0] : place, np.flatnonzero(times.gaps)] = 0
        if not self.indicators:
            return self
        rows = np.flatnonzero(~times.gaps)
        days, months = _days_and_months(local[rows])
        out[place + (days + _THURSDAY) % 7, rows] = 1
        known, after = (self.months >> months) & 1, self
        if learn and not known.all():
            known |= np.arange(len(rows)) > first_rows(months, 12)[months]
            after = self._with_months(months)
        out[place + len(_WEEKDAYS) + months, rows] = known
        return after

    def encode_one(
        self, cell: Any, spelling: Spelling, row: Floats, places: Places, learn: bool
    ) -> tuple["Calendar", Moment]:
        """In place of a key, it gives the time in UTC and on the wall clock."""
        moment = reading.moment_of(cell, spelling, self.clock)
        local, place, after = self.local_one(moment), places[0], self
        if local != local:
            return self, (local, local)
        if self.trend:
            row[place] = (local - self.trend[0]) / self.trend[1]
            place += 1
        for wave in self.waves:
            angle = local % PERIODS[wave] * (2 * math.pi / PERIODS[wave])
            row[place], row[place + 1] = math.sin(angle), math.cos(angle)
            place += 2
        if self.indicators:
            day = date.fromordinal(EPOCH + int(local // DAY))
            row[place + day.weekday()] = 1
            if self.months >> (month := day.month - 1) & 1:
                row[place + len(_WEEKDAYS) + month] = 1
            elif learn:
                after = replace(self, months=self.months | 1 << month)
        return after, (moment[0], local)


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

    Its features are the ``slots``, the ``shared`` ones, and the slots ``added`` since. Values that
    find no slot are hashed to the shared features, and are not remembered. A new value's first row
    is left at 0, as it was when it was predicted.
    """

    kind: ClassVar[str] = "category"
    feature_kind: ClassVar[FeatureKind] = "indicator"
    name: str
    slots: int = 0
    shared: int = 0
    added: int = 0
    values: list[str] = field(default_factory=list)
    declared: bool = False  # Then NA and the like are names, and no gaps.
    ignores_case: bool = False

    @property
    def spare(self) -> int:
        return self.slots + self.added - len(self.values)

    @cached_property
    def _numbers(self) -> dict[int, int]:
        """From a value's key to the number of its feature."""
        values = enumerate(self.values)
        return {self.key(text): n + self.shared * (n >= self.slots) for n, text in values}

    def key(self, text: str) -> int:
        return _hashed(text, self.ignores_case)

    def knows(self, text: str) -> bool:
        return self.key(text) in self._numbers

    def features(self) -> list[str]:
        own = self.values + [f"(spare {n + 1})" for n in range(self.spare)]
        own[self.slots : self.slots] = [f"(shared {n + 1})" for n in range(self.shared)]
        return [f"{self.name}={value}" for value in own]

    def read(self, cells: Any, spelling: Spelling) -> Words:
        return reading.words_of(cells, spelling, self.declared)

    def keys(self, words: Words) -> Floats:
        found = [np.nan if text is None else self.key(text) for text in words.texts]
        return np.array(found, np.float64)[words.codes]

    def new_values(self, words: Words, most: int) -> list[int]:
        """The codes of the first values that it does not know."""
        new: dict[int, int] = {}
        for code, text in enumerate(words.texts):
            if len(new) >= most:
                break
            if text is not None and (key := self.key(text)) not in self._numbers:
                new.setdefault(key, code)
        return [*new.values()]

    def after(self, words: Words) -> "Category":
        return self._with([words.texts[code] for code in self.new_values(words, self.spare)])

    def merged(self, other: Any) -> "Category":
        pairs = zip(self.values, other.values, strict=False)
        if any(self.key(ours) != self.key(theirs) for ours, theirs in pairs):
            cause = f"gave the spare features of {shown(self.name)} to different categories"
            raise InputError(f"Cannot merge: the models {cause}.", column=self.name)
        return self._with(other.values[len(self.values) :])

    def _with(self, texts: list[Any]) -> "Category":
        return replace(self, values=self.values + texts) if texts else self

    def _number(self, key: int) -> int:
        """Of the value's feature, or -1 if it has none."""
        number = self._numbers.get(key, -1)
        if number < 0 and self.shared and not self.spare:
            return self.slots + key % self.shared
        return number

    def encode(self, words: Words, out: Floats, places: Places, learn: bool) -> "Category":
        new = self.new_values(words, self.spare) if learn else []
        after = self._with([words.texts[code] for code in new])
        numbers = [-1 if text is None else after._number(self.key(text)) for text in words.texts]
        features = np.append(places, -1).astype(np.intp)[numbers][words.codes]
        if new:
            features[first_rows(words.codes, len(words.texts))[new]] = -1
        rows = np.flatnonzero(features >= 0)
        out[features[rows], rows] = 1
        return after

    def encode_one(
        self, cell: Any, spelling: Spelling, row: Floats, places: Places, learn: bool
    ) -> tuple["Category", float]:
        if (text := reading.word_of(cell, spelling, self.declared)) is None:
            return self, math.nan
        if (number := self._number(key := _hashed(text, self.ignores_case))) >= 0:
            row[places[number]] = 1
        elif learn and self.spare:
            return self._with([text]), key
        return self, key


@lru_cache(maxsize=4096)
def _hashed(text: str, ignores_case: bool) -> int:
    """A category's key, alike in every process. It has 53 bits, so a double holds it."""
    key = loose_key(text) if ignores_case else exact_key(text)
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

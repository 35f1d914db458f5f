"""The kinds of input column, how each is recognised, and the features that it becomes."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

import numpy as np

from kforward._base.core import native
from kforward._base.errors import InputError, Setting
from kforward._table import dates, numbers
from kforward._table.block import Block, Floats, Mask, is_nested
from kforward._table.cells import Cells
from kforward._table.notes import shown
from kforward._table.words import value_key

MAX_CATEGORIES = 200
SPARE_CATEGORIES = 8

_PERIODS = {"day": dates.DAY, "week": 7 * dates.DAY, "year": 365.2425 * dates.DAY}


@dataclass
class Number:
    kind: ClassVar[str] = "number"
    name: str
    mean: float | None = None  # Fills the gaps. A model from Python has none.
    spread: float = 1.0
    unit: str = ""
    guessed: bool = False  # The first rows had no value, so numbers are only a guess.

    def features(self) -> list[str]:
        return [self.name]

    def scales(self) -> list[tuple[float, float]]:
        return [(self.mean or 0.0, self.spread)]

    def encode(self, cells: Cells, block: Block, column: int, out: Floats) -> tuple[Mask, Mask]:
        """Fill ``out``, features × rows. Returns the gaps, and the unreadable among them."""
        values, unreadable = cells.numbers(block, column, self.unit)
        out[0] = values
        gaps = np.isnan(values)
        if gaps.any():
            out[0, gaps] = self.mean or 0.0
        return gaps, unreadable


@dataclass
class Date:
    """A trend, and a sine and a cosine for each cycle."""

    kind: ClassVar[str] = "date"
    name: str
    middle: float
    span: float  # The trend's unit, in seconds; 0 for a time of day, which has no trend.
    cycles: list[str]

    def features(self) -> list[str]:
        waves = [f"{wave} {cycle}" for cycle in self.cycles for wave in ("sin", "cos")]
        return [f"{self.name} ({part})" for part in ["trend"] * bool(self.span) + waves]

    def scales(self) -> list[tuple[float, float]]:
        # Time goes far beyond the first rows, so a network's nodes must see it change slowly.
        return [(0.0, 10.0)] * bool(self.span) + [(0.0, 1.0)] * (2 * len(self.cycles))

    def encode(self, cells: Cells, block: Block, column: int, out: Floats) -> tuple[Mask, Mask]:
        seconds, unreadable = cells.dates(block, column, clock=not self.span)
        parts = [(seconds - self.middle) / self.span] if self.span else []
        for cycle in self.cycles:
            angle = seconds % _PERIODS[cycle] * (2 * math.pi / _PERIODS[cycle])
            parts += [np.sin(angle), np.cos(angle)]
        gaps = np.isnan(seconds)
        out[:] = parts
        out[:, gaps] = 0
        return gaps, unreadable


@dataclass
class Category:
    """One 0/1 feature for each value. Values that come late take the spare slots."""

    kind: ClassVar[str] = "category"
    name: str
    slots: int
    values: list[str] = field(default_factory=list)

    def features(self) -> list[str]:
        spare = [f"(spare {n + 1})" for n in range(self.slots - len(self.values))]
        return [f"{self.name}={value}" for value in self.values + spare]

    def scales(self) -> list[tuple[float, float]]:
        return [(0.0, 1.0)] * self.slots

    def encode(
        self, cells: Cells, block: Block, column: int, out: Floats, grow: bool = False
    ) -> tuple[Mask, Mask]:
        texts, codes = cells.words(block, column)
        known = {value_key(value): slot for slot, value in enumerate(self.values)}
        slots = np.full(len(texts), -1, np.int16)
        for n, text in enumerate(texts):
            if text is not None:
                key = value_key(text)
                if grow and key not in known and len(self.values) < self.slots:
                    known[key] = len(self.values)
                    self.values.append(text)
                slots[n] = known.get(key, -1)
        taken = slots[codes]
        out[:] = np.arange(self.slots, dtype=np.int16)[:, None] == taken
        gaps = np.array([text is None for text in texts])[codes]
        unknown = (taken < 0) & ~gaps
        what = f"Categories of {shown(cells.names[column])} that the model has no feature for"
        cells.note(what, block, column, unknown)
        return gaps, np.zeros(len(block), bool)


@dataclass
class Unused:
    kind: ClassVar[str] = "unused"
    name: str
    reason: str  # For people to read.

    def __str__(self) -> str:
        return f"{shown(self.name)} ({self.reason})"


Input: TypeAlias = Number | Date | Category
Column: TypeAlias = Input | Unused
KINDS: dict[str, type[Column]] = {kind.kind: kind for kind in (Number, Date, Category, Unused)}


def infer(cells: Cells, sample: Block, column: int, categorical: bool, whole: bool) -> Column:
    name = cells.names[column]
    if is_nested(sample.columns[column]):
        return Unused(name, f"its type is {sample.columns[column].type!s:.40}")
    if categorical:
        found = _as_category(cells, sample, column, forced=True)
        if isinstance(found, Unused):
            cause = f": column {shown(name)} has {found.reason}; the limit is {MAX_CATEGORIES}."
            raise InputError(Setting("categorical"), cause, column=name)
        return found
    if not cells.holds_durations(sample, column) and (time := _as_time(cells, sample, column)):
        return time
    values, words, unit = cells.numbers_and_unit(sample, column)
    if words >= max(1, len(values)):
        return _as_category(cells, sample, column)
    # Words that are common among a few numbers, as in "2, 3, 4, more", are values and not slips.
    if words >= max(3, len(values) / 20) and len(np.unique(values)) <= 20:
        return _as_category(cells, sample, column)
    if not len(values):
        return Unused(name, "it has no values") if whole else Number(name, 0.0, guessed=True)
    values = native.without_accidents(values[:, None])[:, 0]
    spread = float(values.std()) if values.min() < values.max() else 0.0
    return Number(name, float(values.mean()), spread or abs(float(values[0])) or 1.0, unit)


def _as_time(cells: Cells, sample: Block, column: int) -> Date | None:
    name, texts = cells.names[column], sample.columns[column]
    dotted = dates.dotted_times(texts, cells.missing)
    if dotted == dates.CLOCK or column in cells.spelling.times_of_day:
        return Date(name, 0.0, 0.0, ["day"])
    if not dates.looks_like_dates(texts, cells.missing, name):
        return None
    if dotted:
        doubt = f"Column {shown(name)} was read as dates. If it holds times, name it with "
        cells.notes.add(doubt, Setting("time_of_day"), ".")
    elif numbers.clock_or_duration(texts, cells.missing):
        doubt = (
            f"Column {shown(name)} was read as times of day. If it holds durations, name it with "
        )
        cells.notes.add(doubt, Setting("duration"), ".")
    return _as_date(name, cells.dates(sample, column)[0])


def _as_date(name: str, seconds: Floats) -> Date:
    seconds = seconds[~np.isnan(seconds)]
    if seconds.any() and seconds.min() >= 0 and seconds.max() <= dates.DAY:
        return Date(name, 0.0, 0.0, ["day"])
    cycles = ["day"] * bool((seconds % dates.DAY).any()) + ["week", "year"]
    middle = float(seconds.min() + seconds.max()) / 2
    return Date(name, middle, float(np.ptp(seconds)) or dates.DAY, cycles)


def _as_category(cells: Cells, sample: Block, column: int, forced: bool = False) -> Column:
    texts = [text for text in cells.words(sample, column)[0] if text is not None]
    spellings: dict[str, str] = {}
    for text in texts:
        spellings.setdefault(value_key(text), text)
    count, name = len(spellings), cells.names[column]
    # Names and identifiers hardly repeat, so there is nothing to learn from them.
    if count > MAX_CATEGORIES or (not forced and count > max(20, len(sample) / 2)):
        return Unused(name, f"{count:,} different texts in {len(sample):,} rows")
    return Category(name, count + SPARE_CATEGORIES, list(spellings.values()))

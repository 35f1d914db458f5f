"""Typed columns: numbers, times or words. They are what the encoder takes, from any source."""

import datetime as dt
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kforward._table.dates import DAY

Floats: TypeAlias = NDArray[np.float64]  # With NaN in a gap.
Mask: TypeAlias = NDArray[np.bool_]
Moment: TypeAlias = tuple[float, float]  # One cell of Times.

# Two days inside the years 1 to 9999, so that Python has a date for it in any zone.
EARLIEST, LATEST = -62_135_424_000.0, 253_402_128_000.0

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)


class CellError(Exception):
    """``fault`` completes "The cell ...". Whoever catches it adds the cell and its place."""

    def __init__(self, fault: str, row: int = 0, may_be_category: bool = False) -> None:
        self.fault, self.row, self.may_be_category = fault, row, may_be_category


@dataclass(frozen=True)
class Numbers:
    values: Floats
    unit: str = ""
    truth: bool = False  # They were true and false.

    def __getitem__(self, rows: slice | Mask) -> "Numbers":
        return Numbers(self.values[rows], self.unit, self.truth)

    @cached_property
    def gaps(self) -> Mask:
        return np.isnan(self.values)

    @property
    def known(self) -> Floats:
        return self.values[~self.gaps] if self.gaps.any() else self.values

    def tolist(self) -> list[float]:
        return list(self.values.tolist())


@dataclass(frozen=True)
class Times:
    seconds: Floats  # Since 1970 in UTC. A time with no zone counts as UTC.
    offsets: Floats  # What its zone adds to that, or NaN if it has none.
    zone: str = ""  # The name of the zone, if all have the same.
    clock: bool = False  # They are times of day.

    def __getitem__(self, rows: slice | Mask) -> "Times":
        return Times(self.seconds[rows], self.offsets[rows], self.zone, self.clock)

    @cached_property
    def gaps(self) -> Mask:
        return np.isnan(self.seconds)

    def tolist(self) -> list[dt.datetime | None]:
        """In UTC, with no zone."""
        start = _EPOCH.replace(tzinfo=None)
        return [None if s != s else start + dt.timedelta(seconds=s) for s in self.seconds.tolist()]


@dataclass(frozen=True)
class Words:
    texts: list[str | None]  # Those that some row has, in order of arrival. None is a gap.
    codes: NDArray[np.intp]  # Each row's place among them.
    declared: bool = False  # The user or the source's own types said that they are categories.

    def __getitem__(self, rows: slice | Mask) -> "Words":
        codes = self.codes[rows]
        if len(codes) == len(self.codes):
            return self
        firsts = first_rows(codes, len(self.texts))
        present = np.argsort(firsts)[: np.count_nonzero(firsts < len(codes))]
        places = np.empty(len(self.texts), np.intp)
        places[present] = np.arange(len(present))
        return Words([self.texts[n] for n in present.tolist()], places[codes], self.declared)

    @cached_property
    def gaps(self) -> Mask:
        return np.array([text is None for text in self.texts], bool)[self.codes]

    def tolist(self) -> list[str | None]:
        return [self.texts[code] for code in self.codes.tolist()]


Typed: TypeAlias = Numbers | Times | Words


def concatenated(parts: Sequence[Any]) -> Any:
    """Of typed values of one kind."""
    if isinstance(first := parts[0], Words):
        starts = np.cumsum([0, *(len(part.texts) for part in parts)])
        codes = np.concatenate([part.codes + n for part, n in zip(parts, starts, strict=False)])
        return replace(first, texts=[text for part in parts for text in part.texts], codes=codes)
    names = ["values"] if isinstance(first, Numbers) else ["seconds", "offsets"]
    return replace(first, **{n: np.concatenate([getattr(p, n) for p in parts]) for n in names})


def first_rows(codes: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    """The first row that has each of ``count`` codes, or the number of rows if none has."""
    firsts = np.full(count, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    return firsts


def zone_name(zone: dt.tzinfo | None) -> str:
    """Its name in the IANA database, or '' for one that is only an offset."""
    if zone is dt.timezone.utc:
        return "UTC"
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or ""  # zoneinfo, or pytz.


def named_zone(name: str) -> dt.tzinfo:
    return dt.timezone.utc if name == "UTC" else zoneinfo.ZoneInfo(name)


def offset_at(zone: dt.tzinfo, seconds: float) -> float:
    offset = (_EPOCH + dt.timedelta(seconds=seconds)).astimezone(zone).utcoffset()
    return offset.total_seconds() if offset else 0.0


@lru_cache(maxsize=64)
def offset_in(name: str, seconds: float) -> float:
    """A single row asks several times."""
    return offset_at(named_zone(name), seconds)


def offsets_at(zone: dt.tzinfo, seconds: Floats) -> Floats:
    """The zone is asked about each day's ends, and about single times only if those differ."""
    seconds = np.nan_to_num(seconds).clip(EARLIEST, LATEST)
    days, which = np.unique(seconds // DAY * DAY, return_inverse=True)
    ends = [[offset_at(zone, day + end) for day in days.tolist()] for end in (0, DAY)]
    offsets, later = np.array(ends)[:, which]
    changing = offsets != later
    offsets[changing] = [offset_at(zone, moment) for moment in seconds[changing].tolist()]
    return np.asarray(offsets)

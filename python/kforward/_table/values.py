"""What a column's cells mean: numbers, times or words. Each has a form for one cell too."""

import datetime as dt
import hashlib
import zoneinfo
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kforward._table.dates import DAY
from kforward._table.words import value_key

Floats: TypeAlias = NDArray[np.float64]  # With NaN in a gap.
Mask: TypeAlias = NDArray[np.bool_]
Moment: TypeAlias = tuple[float, float]  # One cell of Times.

# Two days inside the years 1 to 9999, so that Python has a date for it in any zone.
EARLIEST, LATEST = -62_135_424_000.0, 253_402_128_000.0

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)


class CellError(Exception):
    """``fault`` completes "The cell ...". Those who catch it add what they know."""

    column = ""
    cell: object = None

    def __init__(self, fault: str, row: int = 0, may_be_category: bool = False) -> None:
        self.fault, self.row, self.may_be_category = fault, row, may_be_category


@dataclass(frozen=True)
class Times:
    seconds: Floats  # Since 1970 in UTC. A time with no zone counts as UTC.
    offsets: Floats  # What its zone adds to that, or NaN if it has none.
    zone: str = ""  # The name of the zone, if all have the same.
    clock: bool = False  # They are times of day.

    def __getitem__(self, rows: slice | Mask) -> "Times":
        return Times(self.seconds[rows], self.offsets[rows], self.zone, self.clock)


@dataclass(frozen=True)
class Words:
    texts: list[str | None]  # In order of arrival, with None for a gap.
    codes: NDArray[np.intp]  # Each cell's number among them.

    def __getitem__(self, rows: slice | Mask) -> "Words":
        codes = self.codes[rows].tolist()
        numbers = {code: n for n, code in enumerate(dict.fromkeys(codes))}
        renumbered = np.fromiter(map(numbers.__getitem__, codes), np.intp, len(codes))
        return Words([self.texts[code] for code in numbers], renumbered)

    def gaps(self) -> Mask:
        return np.array([text is None for text in self.texts], bool)[self.codes]

    def identities(self) -> Floats:
        found = [np.nan if text is None else identity(text) for text in self.texts]
        return np.array(found, np.float64)[self.codes]


@lru_cache(maxsize=4096)
def identity(text: str) -> int:
    """A category's number, alike in every process. It has 53 bits, so a double holds it."""
    digest = hashlib.blake2b(value_key(text).encode("utf-8", "surrogatepass"), digest_size=8)
    return int.from_bytes(digest.digest(), "little") >> 11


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

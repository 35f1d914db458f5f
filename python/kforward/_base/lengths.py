"""Lengths of time, such as "90d". Like ranges.py, it imports neither NumPy nor pandas."""

import datetime as dt
import re
import sys
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from kforward._base.ranges import refuse

SECOND_NS = 10**9
DAY_NS = 86_400 * SECOND_NS
_ELAPSED = {
    **{"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND_NS},
    **{"m": 60 * SECOND_NS, "min": 60 * SECOND_NS, "h": 3600 * SECOND_NS},
}
_DAYS = {"d": DAY_NS, "D": DAY_NS, "w": 7 * DAY_NS, "W": 7 * DAY_NS}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_PART = r"(\d{1,18}(?:\.\d{1,18})?) ?([a-zA-Z]+) ?"
_FORM = "a number, or a length of time such as '90d' (ns, us, ms, s, min, h, d, w, mo, q, y)"


@dataclass(frozen=True)
class Length:
    """Months and days follow the local calendar, and the rest is time that has elapsed."""

    months: int = 0
    days: Fraction = Fraction(0)  # These two in nanoseconds.
    elapsed: Fraction = Fraction(0)
    offset: Any = None  # In place of them all, one of pandas' rules, such as business days.

    @property
    def varies(self) -> bool:
        return bool(self.months) or self.offset is not None


def _is_offset(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.offsets.BaseOffset)


def _is_numpys(value: object) -> bool:
    return type(value).__name__ == "timedelta64"


def is_length(value: object) -> bool:
    return isinstance(value, str | dt.timedelta) or _is_numpys(value) or _is_offset(value)


def read_length(name: str, value: Any) -> Length:
    if _is_offset(value):
        return _read_offset(name, value)
    if isinstance(value, dt.timedelta):
        nanoseconds = value // dt.timedelta(microseconds=1) * 1000
        length = Length(elapsed=Fraction(nanoseconds + getattr(value, "nanoseconds", 0)))
    elif _is_numpys(value):
        unit, step = sys.modules["numpy"].datetime_data(value.dtype)
        words = {"M": "mo", "Y": "y", "D": "h", "W": "h"}
        count = int(value.astype("int64")) * step * {"D": 24, "W": 168}.get(unit, 1)
        return read_length(name, f"{count}{words.get(unit, unit)}")
    else:
        parts = re.findall(_PART, value) if re.fullmatch(f"(?:{_PART})+", value) else []
        months, days, elapsed = (
            sum((Fraction(count) * units.get(unit, 0) for count, unit in parts), Fraction(0))
            for units in (_MONTHS, _DAYS, _ELAPSED)
        )
        if months % 1 or any(unit not in _MONTHS | _DAYS | _ELAPSED for _, unit in parts):
            refuse(name, value, _FORM)
        length = Length(int(months), days, elapsed)
    if length.months + length.days + length.elapsed <= 0:
        refuse(name, value, _FORM)
    return length


def _read_offset(name: str, offset: Any) -> Length:
    pandas = sys.modules["pandas"]
    if (moment := pandas.Timestamp("2001-01-01")) - offset >= moment:
        refuse(name, offset, "an offset that goes forward in time")
    if isinstance(offset, pandas.offsets.Day):
        return Length(days=Fraction(offset.n * DAY_NS))
    if isinstance(offset, pandas.offsets.Week) and offset.weekday is None:
        return Length(days=Fraction(offset.n * 7 * DAY_NS))
    if isinstance(offset, pandas.offsets.Tick):
        return Length(elapsed=Fraction(offset.nanos))
    return Length(offset=offset)

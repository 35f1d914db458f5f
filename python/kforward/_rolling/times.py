"""A column of times, and the windows on it, as the core takes them."""

import datetime as dt
import sys
import warnings
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from kforward._base.errors import InputError, Setting
from kforward._base.lengths import DAY_NS, SECOND_NS, Length, read_length
from kforward._data.arrays import is_missing
from kforward._data.frames import cells
from kforward._data.keys import rows_by_group
from kforward._rolling.columns import Given
from kforward._table.reading import times_of
from kforward._table.values import CellError, Times

_EARLIEST_TICK = np.iinfo(np.int64).min  # NumPy's NaT.


@dataclass(frozen=True)
class Clock:
    given: Given
    values: NDArray[Any]  # float64, int64, datetime64 or timedelta64; contiguous, with no gap.
    parsed: Times | None = None

    @classmethod
    def read(cls, given: Given) -> "Clock":
        values, parsed = _values(given)
        kind = values.dtype.kind
        if kind in "mM" and np.datetime_data(values.dtype)[0] in "YM":
            values = values.astype(f"{kind}8[D]", casting="unsafe")
        elif kind in "biuf":
            values = values.astype(np.float64 if kind == "f" else np.int64, copy=False)
        values = np.require(values, values.dtype.newbyteorder("="), ["C", "A"])
        ends = np.array([values.min(), values.max()]) if len(values) else values
        if not np.isfinite(ends).all():
            row = int(np.isfinite(values).argmin())
            raise given.error("has no time", row, "Remove such rows, or fill in their times.")
        return cls(given, values, parsed)

    @property
    def has_unit(self) -> bool:
        return self.values.dtype.kind in "mM"

    @property
    def for_core(self) -> NDArray[Any]:
        return self.values.view(np.int64) if self.has_unit else self.values

    @property
    def local(self) -> NDArray[Any]:
        """The times as their own clocks showed them."""
        offsets = self._offsets() if self.values.dtype.kind == "M" else None
        return self.values if offsets is None else (self.for_core + offsets).view(self.values.dtype)

    @property
    def _tick(self) -> Fraction:
        """In nanoseconds."""
        return read_length("time", np.ones((), f"m8{self.values.dtype.str[3:]}")[()]).elapsed

    def span(
        self, name: str, value: object, keys: NDArray[np.int64] | None
    ) -> tuple[float, NDArray[np.int64] | None]:
        """A length in ticks. For a window that follows the calendar, also the last tick before each
        row's window."""
        length = read_length(name, value)
        if not self.has_unit:
            raise InputError(
                *(Setting(name, value), " needs dates or times, but ", Setting("time")),
                " holds plain numbers. Give it as a number in their unit, or convert them.",
            )
        is_date = self.values.dtype.kind == "M"
        if length.varies and not (name == "window" and is_date):
            raise InputError(Setting(name, value), " has no fixed length. Give it in days.")
        offsets = None
        if name == "window" and is_date and (length.varies or length.days):
            offsets = self._offsets()
        if offsets is None and not length.varies:
            return float((length.days + length.elapsed) / self._tick), None
        return 1.0, self._since(length, offsets, keys)

    def _offsets(self) -> NDArray[np.int64] | None:
        """What the zone adds to each time, in ticks, or None if that is always 0."""
        if not (self.parsed or getattr(self.given.cells.dtype, "time_zone", None)):
            return None
        seconds = np.nan_to_num((self.parsed or times_of(self.given.cells)).offsets)
        return seconds.astype(np.int64) * int(SECOND_NS / self._tick) if seconds.any() else None

    def _since(
        self, length: Length, offsets: NDArray[np.int64] | None, keys: NDArray[np.int64] | None
    ) -> NDArray[np.int64]:
        ticks = self.for_core
        wall = edge = ticks if offsets is None else ticks + offsets
        if not len(ticks):
            return ticks
        whole = length.months * 28 * DAY_NS + length.days + length.elapsed
        if whole / self._tick > int(wall.max()) - int(wall.min()):
            return np.full(len(ticks), _EARLIEST_TICK)
        if length.offset is not None:
            edge = _offset_earlier(wall.view(self.values.dtype), length.offset)
        if length.months:
            edge = _months_earlier(wall.view(self.values.dtype), length.months).view(np.int64)
        edge = edge + (-(length.days + length.elapsed) // self._tick)
        if offsets is None:
            return np.asarray(edge)
        # Clocks are set back, so a window begins when they first show a time beyond its edge.
        # Each group goes by its own rows, since the next may be in another zone.
        since = np.empty_like(ticks)
        for own in [np.arange(len(ticks))] if keys is None else rows_by_group(keys):
            first = np.searchsorted(np.maximum.accumulate(wall[own]), edge[own], side="right")
            since[own] = ticks[own[first]] - 1
        return since


def _months_earlier(times: NDArray[Any], months: int) -> NDArray[Any]:
    """A day that the earlier month lacks becomes its last."""
    month, day = times.astype("M8[M]"), times.astype("M8[D]")
    earlier = month - np.timedelta64(months, "M")
    last = (earlier + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")
    moved = np.minimum(earlier.astype("M8[D]") + (day - month.astype("M8[D]")), last)
    return np.asarray((moved + (times - day)).astype(times.dtype))


def _offset_earlier(times: NDArray[Any], offset: Any) -> NDArray[Any]:
    """In ticks. No window leaves out its own row, whatever the offset makes of its time."""
    pandas = sys.modules["pandas"]
    with warnings.catch_warnings():  # Some offsets can only be taken from one time after another.
        warnings.simplefilter("ignore", pandas.errors.PerformanceWarning)
        earlier = pandas.DatetimeIndex(pandas.DatetimeIndex(times) - offset).to_numpy()
    return np.asarray(
        np.minimum(earlier.astype(times.dtype).view(np.int64), times.view(np.int64) - 1)
    )


def _values(given: Given) -> tuple[NDArray[Any], Times | None]:
    source = given.cells
    if not isinstance(source, Times):
        values = cells(source) if isinstance(source, nw.Series) else source
        if values.dtype.kind in "biufmM":
            return values, None
        if all(isinstance(cell, int | float | np.number) or is_missing(cell) for cell in values):
            return np.array([np.nan if is_missing(cell) else cell for cell in values]), None
        if all(isinstance(cell, dt.timedelta) or is_missing(cell) for cell in values):
            return np.array([None if is_missing(cell) else cell for cell in values], "m8[us]"), None
    try:
        parsed = times_of(source)
    except CellError as error:
        raise given.error(f"has a cell that {error.fault}", error.row) from None
    return np.round(parsed.seconds * 1e6).astype("M8[us]"), parsed

"""A table's column of times: as seconds or plain numbers for the core, and back in its own type."""

import datetime as dt
import importlib
import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from kforward._base.errors import InputError, Setting
from kforward._data.keys import distinct_rows, keys_of, taken
from kforward._table import inference, reading
from kforward._table.columns import Calendar, Number
from kforward._table.dates import DAY
from kforward._table.notes import shown
from kforward._table.numbers import DURATION
from kforward._table.raw import Raw
from kforward._table.values import (
    EARLIEST,
    LATEST,
    CellError,
    Floats,
    Times,
    named_zone,
    offsets_at,
)
from kforward._table.words import USUAL_SPELLING

_YEAR = 365 * DAY
_MOST_CHANGES = 2000
_DATED = ("datetime", "date", "period", "digits")
_TICKS = ("s", "ms", "us", "ns")


@dataclass(frozen=True)
class TimeColumn:
    """``kind`` is one of _DATED, "duration", "whole" or "real"; or "rows" with no column."""

    name: str
    kind: str
    unit: str = ""  # Of a datetime or a duration; a period's frequency; or M, W or D for digits.
    zone: str | None = None  # As in a Calendar.
    shown_zone: str | None = None  # As the frame's type spells it.
    date_order: str | None = None
    changes: list[list[float]] = field(default_factory=list)  # [UTC, the offset from then on].

    @classmethod
    def of(cls, raw: Raw, place: int) -> "TimeColumn":
        name, cells = raw.shown_names[place], raw.cut(0, 64).cells(place)
        column, (first, *rest) = (
            inference.column_of(name, cells, USUAL_SPELLING),
            reading.as_list(cells),
        )
        dtype = getattr(cells, "dtype", None)
        unit = getattr(dtype, "time_unit", getattr(first, "unit", "us"))
        if isinstance(dtype, nw.Categorical | nw.Enum):
            column = inference.column_of(name, [first, *rest], USUAL_SPELLING)
        if isinstance(column, Calendar) and not column.clock:
            if reading.is_period(first):
                return cls(name, "period", first.freqstr)
            if type(first) is dt.date:
                return cls(name, "date")
            shown_zone = getattr(dtype, "time_zone", None) or column.zone
            return cls(
                name, "datetime", unit, column.zone, "UTC" if shown_zone == "" else shown_zone
            )
        if isinstance(column, Number) and column.unit == DURATION:
            return cls(name, "duration", unit)
        if (
            column is None
            or (isinstance(column, Number) and not column.truth)
            or str(first).isdecimal()
        ):
            numbers = (own := cls(name, "real")).read(raw, place)[0]
            if (numbers != np.round(numbers)).any():
                return own
            return (
                cls(name, "digits", unit)
                if (unit := _unit_of_digits(numbers))
                else cls(name, "whole")
            )
        raise InputError(
            Setting("time", name),
            f" must name a column of dates or numbers, but it has {shown(first)} at {raw.cite(0)}.",
            column=name,
        )

    @property
    def is_dated(self) -> bool:
        return self.kind in _DATED

    def read(self, raw: Raw, place: int) -> "tuple[Floats, TimeColumn]":
        """The times, and this column once it knows their zone's changes and their spelling."""
        cells, rows, after = raw.cells(place), None, self
        try:
            if not self.is_dated or (self.kind == "digits" and _holds_numbers(cells)):
                times = reading.numbers_of(
                    cells, USUAL_SPELLING, DURATION * (self.kind == "duration")
                ).values
                times = _from_digits(times, self.unit) if self.is_dated else times
            else:
                if not _holds_times(cells):  # Text is slow to read, and a panel repeats its times.
                    rows, places = distinct_rows(keys_of(cells))
                    cells = taken(cells, rows)
                    after = replace(
                        self, date_order=reading.date_order_in(cells) or self.date_order
                    )
                spelling = replace(USUAL_SPELLING, date_order=after.date_order)
                moments = Calendar(self.name, zone=self.zone).read(cells, spelling)
                times = moments.seconds if rows is None else moments.seconds[places]
                after = after if moments.gaps.any() else after._with_changes(moments)
            if (gaps := np.isnan(times)).any():
                rows = None
                raise CellError("is no time. Remove the row, or fill it in", int(gaps.argmax()))
        except CellError as error:
            row = error.row if rows is None else int(rows[error.row])
            message = raw.bad_cell(row, place, self.name, error.fault)
            raise InputError(message, row=row, column=self.name) from None
        return times, after

    def _with_changes(self, times: Times) -> "TimeColumn":
        if self.zone is None or self.zone == "UTC" or not len(times.seconds):
            return self
        if self.zone:  # Three years more cover any horizon whose steps are under a day.
            years = range(
                int(times.seconds.min() // _YEAR) - 1, int(times.seconds.max() // _YEAR) + 4
            )
            new = np.concatenate([_changes_in(self.zone, year) for year in years])
        else:
            new = np.column_stack([times.seconds, times.offsets])
        both = np.concatenate([np.reshape(self.changes, (-1, 2)), new])
        both = both[np.unique(both[:, 0], return_index=True)[1]]
        both = both[np.diff(both[:, 1], prepend=np.nan) != 0]
        # Rows from several zones have no one wall clock.
        return replace(
            self, changes=both.tolist() if self.zone or len(both) < _MOST_CHANGES else []
        )

    def _offsets(self, times: Floats) -> Floats:
        if not self.changes:
            return np.zeros(len(times))
        starts, offsets = np.array(self.changes).T
        return np.asarray(offsets[np.maximum(0, np.searchsorted(starts, times, "right") - 1)])

    def on_the_wall(self, times: Floats) -> Floats:
        return times + self._offsets(times) if self.changes else times

    def from_the_wall(self, shown_times: Floats) -> Floats:
        """A time that the clocks skip becomes the one after it."""
        before = self._offsets(shown_times - DAY)
        after = self._offsets(shown_times - before)
        return shown_times - np.where(self._offsets(shown_times - after) == after, after, before)

    def worded(self, time: float) -> str:
        if not self.is_dated or not EARLIEST <= time <= LATEST:
            return f"{'step ' * (self.kind == 'rows')}{time:.15g}"
        moment = np.datetime64(round(float(self.on_the_wall(np.array([time]))[0]) * 1e3), "ms")
        return (
            str(moment)
            .removesuffix(".000")
            .removesuffix(":00")
            .removesuffix("T00:00")
            .replace("T", " ")
        )

    def write(self, name: str, times: Floats, library: str | None) -> Any:
        """A narwhals series or, with no library, an array."""
        values = self._array(times)
        if library is None:
            return values
        if self.kind == "period" and library == "pandas":
            own = importlib.import_module("pandas").Series(values, name=name)
            return nw.from_native(own.dt.to_period(self.unit), series_only=True)
        if values.dtype == "M8[D]" and library == "pandas":
            values = values.astype(object)
        elif values.dtype.kind in "mM" and library == "polars" and self.unit == "s":
            values = values.astype(f"{values.dtype.kind}8[ms]")
        series = nw.new_series(name, values, backend=library)  # type: ignore[arg-type]
        if self.shown_zone:
            series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(self.shown_zone)
        return series

    def _array(self, times: Floats) -> NDArray[Any]:
        if self.kind == "real":
            size = float(np.abs(times).max(initial=1e-200))
            return np.round(times, 12 - math.ceil(math.log10(size)))
        if self.kind in ("whole", "rows"):
            whole = np.round(times)
            return whole.astype(np.int64) if (np.abs(whole - times) < 1e-6).all() else times
        latest = min(LATEST, 2**63 / 1e9) if self.unit == "ns" else LATEST
        if times.max(initial=0) > latest:
            raise InputError(
                f"The forecast would go past {self.worded(latest)}, the last time that column "
                f"{shown(self.name)} can hold. Choose a shorter ",
                *(Setting("horizon"), "."),
                column=self.name,
            )
        ticks = np.round(times * 1e6).astype(np.int64).view("M8[us]" if self.is_dated else "m8[us]")
        if self.kind == "digits":
            months, days = ticks.astype("M8[M]"), ticks.astype("M8[D]")
            if self.unit == "W":
                return _weeks(days.view(np.int64))
            digits = (1970 + months.view(np.int64) // 12) * 100 + months.view(np.int64) % 12 + 1
            return np.asarray(
                digits if self.unit == "M" else digits * 100 + (days - months).astype(int) + 1
            )
        unit = "D" if self.kind == "date" else self.unit if self.unit in _TICKS else "us"
        return ticks.astype(
            f"{ticks.dtype.kind}8[{'us' if self.kind == 'period' else unit}]", copy=False
        )


def _holds_times(cells: Any) -> bool:
    dtype = getattr(cells, "dtype", None)
    is_typed = isinstance(dtype, nw.Datetime | nw.Date) or getattr(dtype, "kind", "") == "M"
    return is_typed or isinstance(cells, Times)


def _holds_numbers(cells: Any) -> bool:
    return not isinstance(cells, Times) and isinstance(reading.as_list(cells[:1])[0], int | float)


def _unit_of_digits(numbers: Floats) -> str:
    """Whether whole numbers are dates such as 202401, week 202452 or 20240131."""
    for unit, scale in (("M", 100), ("W", 100), ("D", 10_000)):
        is_in_range = 1900 * scale < numbers.min() and numbers.max() < 2200 * scale
        if is_in_range and not np.isnan(_from_digits(numbers, unit)).any():
            return unit
    return ""


def _from_digits(numbers: Floats, unit: str) -> Floats:
    """NaN for one that is no date."""
    digits = np.nan_to_num(numbers).clip(0, 99_999_999).astype(np.int64)
    months, day = (digits, 1) if unit != "D" else np.divmod(digits, 100)
    year, month = np.divmod(months, 100)
    if unit == "W":  # The first week of ISO 8601 has 4 January in it.
        fourth = (year - 1970).view("M8[Y]").astype("M8[D]").view(np.int64) + 3
        monday = fourth - (fourth + 3) % 7 + 7 * (month - 1)
        return np.where(_weeks(monday) == digits, monday * float(DAY), np.nan)
    start = (12 * (year - 1970) + month - 1).view("M8[M]")
    date = start.astype("M8[D]") + np.asarray(day - 1).astype("m8[D]")
    is_date = (year >= 1000) & (month >= 1) & (month <= 12) & (date.astype("M8[M]") == start)
    return np.where(is_date, date.view(np.int64) * float(DAY), np.nan)


def _weeks(mondays: NDArray[np.int64]) -> NDArray[np.int64]:
    thursdays = (mondays + 3).view("M8[D]")
    years = thursdays.astype("M8[Y]")
    weeks = (thursdays - years).view(np.int64) // 7 + 1
    return np.asarray((1970 + years.view(np.int64)) * 100 + weeks)


@lru_cache(maxsize=256)
def _changes_in(zone: str, year: int) -> Floats:
    """Rows of [UTC, offset] for the start of a year, and for each change in it."""
    own, weeks = named_zone(zone), year * _YEAR + np.linspace(0, _YEAR, 74)
    changing = weeks[:-1][np.diff(offsets_at(own, weeks)) != 0]
    times = np.append(weeks[0], np.add.outer(changing, np.arange(0, 5 * DAY + 1, 900)))
    rows = np.column_stack([times, offsets_at(own, times)])
    return np.asarray(rows[np.diff(rows[:, 1], prepend=np.nan) != 0])

"""Python's cells as values. The functions for one cell say what a cell means, and those for a
column are the same, with a short cut for each typed array."""

import datetime as dt
import math
import numbers
import re
import sys
from collections.abc import Callable, Hashable, Sized
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeVar

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from kforward._base.core import native
from kforward._data import frames
from kforward._data.arrays import is_missing
from kforward._table import dates
from kforward._table.numbers import read_number
from kforward._table.values import (
    EARLIEST,
    LATEST,
    CellError,
    Floats,
    Moment,
    Times,
    Words,
    offsets_at,
    zone_name,
)
from kforward._table.words import Missing, tidy

T = TypeVar("T")

LARGEST = native.LARGEST_VALUE
MISSING = Missing()
NO_MOMENT = (math.nan, math.nan)

_PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, type(None)}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?([-+]\d\d:\d\d)?)?")
_PLAIN_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?")
_WITH_CLOCK = (dt.datetime, dt.time)
_SECOND = np.timedelta64(1, "s")
_NO_NUMBER = "is not a number, unlike the column's first value"
_OUT_OF_RANGE = "is not in the years 1 to 9999"


class CellTypeError(CellError):
    def __init__(self, cell: object) -> None:
        super().__init__(
            f"is a {type(cell).__name__}. Each cell of the argument must be a string, a number, a "
            "time or a gap"
        )


def number_of(cell: Any, mark: str, unit: str) -> float:
    if type(cell) in _PLAIN_NUMBERS and type(cell) is not int:
        value = math.nan if cell is None else float(cell)
    elif isinstance(cell, str):
        if MISSING.among_values(text := tidy(cell)):
            return math.nan
        if (found := read_number(text, mark, unit)) is None:
            raise CellError(_NO_NUMBER, may_be_category=True)
        value = found
    elif is_gap(cell):
        return math.nan
    elif isinstance(cell, dt.timedelta):
        value = cell.total_seconds()
    elif isinstance(cell, np.timedelta64):
        value = float(cell.astype("m8[us]") / _SECOND)
    elif isinstance(cell, numbers.Real | Decimal | np.bool_):
        value = float(cell) if not isinstance(cell, int) or abs(cell) <= LARGEST else math.inf
    else:
        _require_single(cell)
        raise CellError(_NO_NUMBER, may_be_category=True)
    if abs(value) > LARGEST:
        raise _too_large(value, 0)
    return value


def _too_large(value: float, row: int) -> CellError:
    if math.isinf(value):
        return CellError("is infinity. Use NaN or None for a gap", row)
    return CellError(f"is too large: its square must stay finite. The limit is {LARGEST:g}", row)


def moment_of(cell: Any, order: str | None) -> Moment:
    """``order`` is that of day and month in text, or CLOCK for a column of times of day."""
    if isinstance(cell, str):
        moment = _moment_in_text(cell, order)
    elif is_gap(cell):
        return NO_MOMENT
    elif isinstance(cell, _WITH_CLOCK):
        # The method of date itself, since that of a pandas timestamp is ten times as slow.
        days = dt.date.toordinal(cell) - dates.EPOCH if isinstance(cell, dt.datetime) else 0
        whole = days * dates.DAY + cell.hour * 3600 + cell.minute * 60 + cell.second
        offset = cell.utcoffset()
        shift = 0 if offset is None else round(offset.total_seconds())
        seconds = ((whole - shift) * 10**6 + cell.microsecond) / 10**6
        moment = seconds, math.nan if offset is None else float(shift)
        if isinstance(cell, dt.time) and order != dates.CLOCK:
            raise CellError("has no date, unlike the column's first value")
    elif isinstance(cell, dt.date):
        moment = float((cell.toordinal() - dates.EPOCH) * dates.DAY), math.nan
    elif isinstance(cell, np.datetime64):
        moment = float(_seconds(np.array([cell]))[0]), math.nan
    elif is_period(cell):
        return moment_of(cell.start_time, order)
    else:  # Such as 20240131.
        moment = _moment_in_text(word_of(cell) or "", order)
    if moment[0] < EARLIEST or moment[0] > LATEST:
        raise CellError(_OUT_OF_RANGE)
    return moment


@lru_cache(maxsize=256)
def _moment_in_text(text: str, order: str | None) -> Moment:
    if _ISO.fullmatch(text):  # Five times as fast as the forms.
        try:
            return moment_of(dt.datetime.fromisoformat(text), order)
        except ValueError:
            pass
    if MISSING.among_values(text := tidy(text)):
        return NO_MOMENT
    if order is None and "first" in (dates.parts_of(text) or ()):
        fault = "may have its day or its month first. Parse the column, or write it as 2024-01-31"
        raise CellError(fault, may_be_category=True)
    moment = dates.moment_of(text, order)
    if math.isnan(moment[0]):
        raise CellError(
            "is not a date or time, unlike the column's first value", may_be_category=True
        )
    return moment


def word_of(cell: Any) -> str | None:
    if isinstance(cell, str):
        return _word_in_text(cell)
    if is_gap(cell):
        return None
    _require_single(cell)
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, bytes):
        return _word_in_text(cell.decode(errors="backslashreplace"))
    return _word_in_text(str(cell))


@lru_cache(maxsize=4096)
def _word_in_text(text: str) -> str | None:
    return tidy(text) or None  # Python has its own gaps, so "NA" is a name like any other.


def says_nothing(cell: Any) -> bool:
    """Whether it could be a gap in a column of any kind."""
    return MISSING.among_words(tidy(cell)) if isinstance(cell, str) else is_gap(cell)


def is_period(cell: object) -> bool:
    """One of pandas, which counts as the time that it starts."""
    return "pandas" in sys.modules and isinstance(cell, sys.modules["pandas"].Period)


def is_gap(cell: object) -> bool:
    return cell is np.ma.masked or (not hasattr(cell, "__len__") and is_missing(cell))


def _require_single(cell: object) -> None:
    """An object with no text of its own would be known by its address, which does not last."""
    kind = type(cell)
    if not isinstance(cell, Hashable) or isinstance(cell, Sized) != isinstance(cell, bytes):
        raise CellTypeError(cell)
    is_nameless = kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__
    if is_nameless or isinstance(cell, complex):
        raise CellTypeError(cell)


def numbers_of(cells: Any, mark: str, unit: str) -> Floats:
    if isinstance(cells, nw.Series):
        is_plain = cells.dtype.is_float() or (cells.dtype.is_integer() and not _is_odd(cells))
        cells = cells.to_numpy() if is_plain else _unwrapped(cells)
    kind = cells.dtype.kind if isinstance(cells, np.ndarray) else "O"
    if kind == "m":
        return np.asarray(cells.astype("m8[us]") / _SECOND)
    try:
        if kind in "biuf" or set(map(type, cells)) <= _PLAIN_NUMBERS:
            with np.errstate(over="ignore"):
                values = np.asarray(cells, np.float64)
            if (huge := np.abs(values) > LARGEST).any():
                raise _too_large(values[huge][0], int(huge.argmax()))
            return values
    except OverflowError:
        pass
    return np.array(_each(cells, lambda cell: number_of(cell, mark, unit)), np.float64)


def times_of(cells: Any, order: str | None) -> Times:
    if isinstance(cells, Times):
        return cells
    zone = None
    if isinstance(series := cells, nw.Series):
        cells = _unwrapped(series)
        if getattr(series.dtype, "time_zone", None) and len(present := series.drop_nulls()):
            zone = present[:1].to_list()[0].tzinfo
            cells = cells if cells.dtype.kind == "M" else series.to_list()
    if not (isinstance(cells, np.ndarray) and cells.dtype.kind == "M"):
        if (seconds := _plain_iso(cells)) is not None:
            return Times(seconds, np.full(len(seconds), np.nan))
        moments = _each(cells, lambda cell: moment_of(cell, order))
        return Times(*np.array(moments, np.float64).reshape(-1, 2).T)
    seconds = _seconds(cells)  # In UTC, which is how narwhals gives times with a zone.
    if (outside := (seconds < EARLIEST) | (seconds > LATEST)).any():
        raise CellError(_OUT_OF_RANGE, int(outside.argmax()))
    offsets = np.full(len(seconds), np.nan) if zone is None else offsets_at(zone, seconds)
    return Times(seconds, offsets, zone_name(zone))


def _plain_iso(cells: Any) -> Floats | None:
    """NumPy reads text such as 2024-01-31 18:00:00, if all of it is that."""
    try:
        if all(map(_PLAIN_ISO.fullmatch, cells)):
            return _seconds(np.array(cells, "M8[s]"))
    except (TypeError, ValueError):
        pass
    return None


def _seconds(times: NDArray[Any]) -> Floats:
    coarse = np.can_cast(times.dtype, "M8[s]")  # In microseconds, far years would overflow.
    return np.asarray(
        (times.astype("M8[s]" if coarse else "M8[us]") - np.datetime64(0, "s")) / _SECOND
    )


def words_of(cells: Any) -> Words:
    if isinstance(cells, Words):
        return cells
    cells = as_list(cells)
    if not set(map(type, cells)) <= {str, int, type(None)}:  # True and 1.0 are one key of a dict.
        cells = _each(cells, word_of)
    places = {cell: n for n, cell in enumerate(dict.fromkeys(cells))}
    codes = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
    return Words([word_of(cell) for cell in places], codes)


def as_list(cells: Any) -> list[Any]:
    """Each cell as the object that a dict would hold."""
    if isinstance(cells, nw.Series):
        return cells.to_list()
    if isinstance(cells, Words):
        return [cells.texts[code] for code in cells.codes.tolist()]
    if isinstance(cells, Times):
        return [
            None if s != s else dt.datetime(1970, 1, 1) + dt.timedelta(seconds=s)
            for s in cells.seconds.tolist()
        ]
    if not isinstance(cells, np.ndarray):
        return list(cells)
    if cells.dtype.kind in "mM":  # Finer units would become plain numbers.
        cells = cells.astype(f"{cells.dtype.kind}8[us]")
    return list(cells.tolist())


def first_value(cells: Any) -> int | None:
    """The first row that is no gap."""
    if isinstance(cells, Times) or (isinstance(cells, np.ndarray) and cells.dtype.kind == "f"):
        rows = np.flatnonzero(~np.isnan(cells.seconds if isinstance(cells, Times) else cells))
        return int(rows[0]) if len(rows) else None
    return next((row for row, cell in enumerate(as_list(cells)) if not says_nothing(cell)), None)


def _is_odd(series: frames.Series) -> bool:
    """Whether NumPy has no type for one of its cells."""
    return series.dtype.is_nested() or isinstance(series.dtype, nw.Int128 | nw.UInt128)


def _unwrapped(series: frames.Series) -> NDArray[Any]:
    return frames.objects(series.to_list()) if _is_odd(series) else frames.cells(series)


def _each(cells: Any, read: Callable[[Any], T]) -> list[T]:
    values: list[T] = []
    try:
        for cell in cells:
            values.append(read(cell))
    except CellError as error:
        error.row = len(values)
        raise
    return values

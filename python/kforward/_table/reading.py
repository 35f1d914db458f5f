"""Python's cells as values. The functions for one cell say what a cell means, and those for a
column are the same, with a short cut for each typed array."""

import datetime as dt
import math
import numbers
import re
import sys
from collections.abc import Callable, Hashable, Sized
from contextlib import suppress
from dataclasses import replace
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
    Numbers,
    Times,
    Typed,
    Words,
    offsets_at,
    zone_name,
)
from kforward._table.words import USUAL_SPELLING, Spelling, exact_key, tidy

T = TypeVar("T")

LARGEST = native.LARGEST_VALUE
NO_MOMENT = (math.nan, math.nan)

_PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, type(None)}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?([-+]\d\d:\d\d)?)?")
_PLAIN_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?")
_DAY_AND_MONTH = re.compile(r"(?<!\d)\d\d?[-/]\d\d?[-/]")
_WITH_CLOCK = (dt.datetime, dt.time)
_SECOND = np.timedelta64(1, "s")
_NO_NUMBER = "is not a number, unlike the column's first values"
_OUT_OF_RANGE = "is not in the years 1 to 9999"
_tidy = lru_cache(maxsize=4096)(tidy)


class CellTypeError(CellError):
    def __init__(self, cell: object) -> None:
        super().__init__(
            f"is a {type(cell).__name__}. Each cell of the argument must be a string, a number, a "
            "time or a gap"
        )


def number_of(cell: Any, spelling: Spelling, unit: str) -> float:
    if type(cell) in _PLAIN_NUMBERS and type(cell) is not int:
        value = math.nan if cell is None else float(cell)
    elif isinstance(cell, str):
        if spelling.is_missing_value(text := tidy(cell)):
            return math.nan
        if (found := read_number(text, spelling.decimal or ".", unit)) is None:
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
    return math.nan if value in spelling.missing_numbers else value


def _too_large(value: float, row: int) -> CellError:
    if math.isinf(value):
        return CellError("is infinity. Use NaN or None for a gap", row)
    return CellError(f"is too large: its square must stay finite. The limit is {LARGEST:g}", row)


def moment_of(cell: Any, spelling: Spelling, clock: bool) -> Moment:
    """``clock`` says that the column holds times of day."""
    if isinstance(cell, str):
        if spelling.is_missing_value(_tidy(cell)):
            return NO_MOMENT
        moment = _moment_in_text(cell, dates.CLOCK if clock else spelling.date_order)
        if moment[0] != moment[0]:
            fault = "is not a date or time, unlike the column's first values"
            raise CellError(fault, may_be_category=True)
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
        if isinstance(cell, dt.time) and not clock:
            raise CellError("has no date, unlike the column's first value")
    elif isinstance(cell, dt.date):
        moment = float((cell.toordinal() - dates.EPOCH) * dates.DAY), math.nan
    elif isinstance(cell, np.datetime64):
        moment = float(_seconds(np.array([cell]))[0]), math.nan
    elif is_period(cell):
        return moment_of(cell.start_time, spelling, clock)
    else:  # Such as 20240131.
        return moment_of(text_of(cell), spelling, clock)
    if moment[0] < EARLIEST or moment[0] > LATEST:
        raise CellError(_OUT_OF_RANGE)
    return moment


@lru_cache(maxsize=256)
def _moment_in_text(text: str, order: str | None) -> Moment:
    if _ISO.fullmatch(text):  # Five times as fast as the forms.
        try:
            return moment_of(dt.datetime.fromisoformat(text), USUAL_SPELLING, False)
        except ValueError:
            pass
    text = tidy(text)
    if order is None:
        order, ambiguous = dates.date_order_in([text])
        if ambiguous is not None:
            fault = "may have its day or its month first. Parse the column, or write 2024-01-31"
            raise CellError(fault, may_be_category=True)
    return dates.moment_of(text, order)


def word_of(cell: Any, spelling: Spelling, declared: bool) -> str | None:
    text = text_of(cell)
    if spelling.exact:
        return text if text.strip() else None
    return None if spelling.is_missing_word(text := _tidy(text), declared) else exact_key(text)


def text_of(cell: Any) -> str:
    """A gap's is empty."""
    if isinstance(cell, str):
        return str.__str__(cell)  # Of a subclass too, such as NumPy's or an enum.
    if is_gap(cell):
        return ""
    _require_single(cell)
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def says_nothing(cell: Any, spelling: Spelling) -> bool:
    """Whether it would be a gap in a column of any kind."""
    return spelling.is_missing_word(_tidy(cell)) if isinstance(cell, str) else is_gap(cell)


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


def numbers_of(cells: Any, spelling: Spelling, unit: str) -> Numbers:
    if isinstance(cells, Numbers):
        return cells
    if isinstance(cells, Typed):  # Gaps, in a column whose first value is still to come.
        cells = cells.tolist()
    if isinstance(cells, nw.Series):
        is_plain = cells.dtype.is_float() or cells.dtype in (nw.Int64, nw.Int32)  # Even with gaps.
        cells = cells.to_numpy() if is_plain else _unwrapped(cells)
    kind = cells.dtype.kind if isinstance(cells, np.ndarray) else "O"
    if kind == "m":
        return Numbers(cells.astype("m8[us]") / _SECOND)
    try:
        if kind in "biuf" or set(map(type, cells)) <= _PLAIN_NUMBERS:
            with np.errstate(over="ignore"):
                values = np.asarray(cells, np.float64)
            if (huge := np.abs(values) > LARGEST).any():
                raise _too_large(values[huge][0], int(huge.argmax()))
            if spelling.missing_numbers:
                values = np.where(np.isin(values, spelling.missing_numbers), np.nan, values)
            return Numbers(values)
    except OverflowError:
        pass
    return Numbers(np.array(_each(cells, lambda cell: number_of(cell, spelling, unit)), np.float64))


def times_of(cells: Any, spelling: Spelling = USUAL_SPELLING, clock: bool = False) -> Times:
    if isinstance(cells, Times):
        return cells
    zone = None
    if isinstance(series := cells, nw.Series):
        cells = _unwrapped(series)
        if getattr(series.dtype, "time_zone", None) and len(present := series.drop_nulls()):
            zone = present[:1].to_list()[0].tzinfo
            cells = cells if cells.dtype.kind == "M" else series.to_list()
    if not (isinstance(cells, np.ndarray) and cells.dtype.kind == "M"):
        if not spelling.missing and (seconds := _plain_iso(cells)) is not None:
            return Times(seconds, np.full(len(seconds), np.nan))
        if spelling.date_order is None:
            spelling = replace(spelling, date_order=date_order_in(cells))
        moments = _each(cells, lambda cell: moment_of(cell, spelling, clock))
        return Times(*np.array(moments, np.float64).reshape(-1, 2).T)
    seconds = _seconds(cells)  # In UTC, which is how narwhals gives times with a zone.
    if (outside := (seconds < EARLIEST) | (seconds > LATEST)).any():
        raise CellError(_OUT_OF_RANGE, int(outside.argmax()))
    offsets = np.full(len(seconds), np.nan) if zone is None else offsets_at(zone, seconds)
    return Times(seconds, offsets, zone_name(zone))


def date_order_in(cells: Any) -> str | None:
    """The order of day and month, if some text among the cells shows it."""
    texts = (cell for cell in cells if isinstance(cell, str) and _DAY_AND_MONTH.search(cell))
    return dates.date_order_in(map(tidy, texts))[0]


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


def words_of(cells: Any, spelling: Spelling, declared: bool) -> Words:
    if isinstance(cells, Words):
        return cells
    is_long = isinstance(cells, nw.Series) and len(cells) > 1000
    if is_long and (found := frames.factorized(cells)):
        with suppress(CellError):  # The long way names the row.
            return Words(
                [word_of(cell, spelling, declared) for cell in found[0]], found[1], declared
            )
    cells = as_list(cells)
    if not set(map(type, cells)) <= {str, int, type(None)}:  # True and 1.0 are one key of a dict.
        cells = _each(cells, text_of)
    places = {cell: n for n, cell in enumerate(dict.fromkeys(cells))}
    codes = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
    return Words([word_of(cell, spelling, declared) for cell in places], codes, declared)


def as_list(cells: Any) -> list[Any]:
    """Each cell as the object that a dict would hold."""
    if isinstance(cells, nw.Series):
        return cells.to_list()
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "mM":
        cells = cells.astype(f"{cells.dtype.kind}8[us]")  # Finer units would become plain numbers.
    return list(cells.tolist() if isinstance(cells, np.ndarray | Typed) else cells)


def first_value(cells: Any, spelling: Spelling) -> int | None:
    """The first row that is no gap."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
        cells = Numbers(cells)
    if isinstance(cells, Typed):
        return None if cells.gaps.all() else int(cells.gaps.argmin())
    rows = enumerate(as_list(cells))
    return next((row for row, cell in rows if not says_nothing(cell, spelling)), None)


def _unwrapped(series: frames.Series) -> NDArray[Any]:
    return frames.objects(series.to_list()) if series.dtype.is_nested() else frames.cells(series)


def _each(cells: Any, read: Callable[[Any], T]) -> list[T]:
    values: list[T] = []
    try:
        for cell in cells:
            values.append(read(cell))
    except CellError as error:
        error.row = len(values)
        raise
    return values

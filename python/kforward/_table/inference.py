"""What each column of a table is, and which features it gets.

A sample of the rows decides. A stream's sample is its first row, so that no way of cutting the rows
into calls changes its features, and it keeps features spare for whatever may come. A whole table
shows what it has no need of.
"""

import datetime as dt
import math
import numbers
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import filterfalse, islice
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np

from kforward._base.errors import InputError, Setting
from kforward._data.frames import is_categorical
from kforward._table import dates, reading
from kforward._table.columns import Calendar, Category, Column, Input, Number, Order, feature_count
from kforward._table.notes import listed, shown
from kforward._table.numbers import (
    DAYS_FORM,
    DURATION,
    DURATION_FORM,
    TRUTHS,
    decimal_mark_in,
    read_number,
    read_quantity,
)
from kforward._table.raw import Raw
from kforward._table.schema import Schema
from kforward._table.values import CellError, Numbers, Times, Words, zone_name
from kforward._table.words import DOUBTFUL_GAPS, USUAL_SPELLING, Spelling, tidy

SAMPLE_ROWS = 10_000  # Those that decide the kinds of a whole table's columns.
FEW_ROWS = 20  # A table with fewer shows too little, and gets a stream's features.
DOTTED_TIME = re.compile(r"([01]?\d|2[0-4])\.[0-5]\d\.[0-5]\d")

# A row costs a model the square of its width, so a stream's categories have a budget.
_CATEGORY_BUDGET, _WIDEST, _NARROWEST = 160, 40, 10
_RESERVES, _RESERVE_WIDTH = 2, 25  # A calendar fits.
_DATE_NAME = re.compile(r"(?<![a-z])(date(time)?|timestamp)s?(?![a-z])", re.I)
_PLAIN_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")
_CODE = re.compile(r"0\d+")


# The kind of a column of text, from a file or from Python.


def column_of_texts(name: str, counts: Mapping[str, int], spelling: Spelling) -> Input | None:
    """``counts`` has each text and how often it comes. None means that all are gaps."""
    counts = value_counts(counts, spelling)
    if not counts:
        return None
    unit = unit_of(counts)
    if unit != DURATION and (calendar := calendar_of(name, counts)):
        return calendar
    words = [
        text
        for text in filterfalse(_PLAIN_NUMBER.fullmatch, counts)
        if read_number(text, ".", unit) is None and read_number(text, ",", unit) is None
    ]
    word_rows = sum(map(counts.__getitem__, words))
    number_rows = sum(counts.values()) - word_rows
    # Words that are common among a few numbers, as in "2, 3, 4, more", are values and not slips.
    are_common = word_rows >= max(3, number_rows / 20) and len(counts) - len(words) <= 20
    if word_rows >= number_rows or are_common:
        return Category(name)
    return Number(name, unit, truth=all(text.lower() in TRUTHS for text in counts))


def value_counts(counts: Mapping[str, int], spelling: Spelling) -> Counter[str]:
    """Tidy, and without what would be a gap among numbers."""
    found = Counter[str]()
    for text, count in counts.items():
        if not spelling.is_missing_value(text := tidy(text)):
            found[text] += count
    return found


def unit_of(texts: Iterable[str]) -> str:
    """DURATION if no clock could show the texts, or else the unit that most numbers have."""
    texts = list(texts)
    hours = [int(text.partition(":")[0]) for text in filter(DURATION_FORM.fullmatch, texts)]
    # A rare 99:00 is more likely a slip.
    if 2 * len(hours) > len(texts) and 20 * sum(not 0 <= hour <= 24 for hour in hours) > len(hours):
        return DURATION
    texts = texts[:200]
    if 2 * sum(map(bool, map(DAYS_FORM.fullmatch, texts))) > len(texts):
        return DURATION
    if len(texts) == 1 and texts[0].isalnum():  # Alone, 1st or 5G is more likely a name.
        return ""
    found = (read_quantity(text, ".") or read_quantity(text, ",") for text in texts)
    units = [quantity[1] for quantity in found if quantity and quantity[1]]
    return units[0] if len(set(units)) == 1 and 2 * len(units) > len(texts) else ""


def calendar_of(name: str, texts: Iterable[str], is_time: bool = False) -> Calendar | None:
    """If most of these different texts are times."""
    texts = list(texts)
    dotted = list(filter(DOTTED_TIME.fullmatch, texts))
    # 10.05.12 is a date, unless many others in its column are none, as 18.00.00 is.
    if len(dotted) > 0.9 * len(texts) and 4 * sum(map(dates.is_time, dotted)) < 3 * len(dotted):
        return Calendar(name, True, None)
    texts = texts[:40]
    if all(map(_PLAIN_NUMBER.fullmatch, texts)):
        # Only its name tells a count of days from another number, but 20240131 speaks for itself.
        # A "time" may also be how long something took, but then it does not keep rising.
        rises = name.lower() in ("time", "day") and len(texts) > 4 and texts == sorted(texts)
        is_named = is_time or rises or _DATE_NAME.search(name)
        are_dates = all((is_named or dates.parts_of(t)) and dates.is_time(t) for t in texts)
        return Calendar(name) if texts and are_dates else None
    times = [text for text in texts if dates.parts_of(text) and dates.is_time(text)]
    if 2 * len(times) <= len(texts):
        return None
    order = dates.date_order_in(times)[0]
    has_zone = not math.isnan(dates.moment_of(times[0], order)[1])
    is_clock = not any("y" in (dates.parts_of(text) or ()) for text in times)
    return Calendar(name, is_clock, "" if has_zone else None)


def are_identifiers(values: int, rows: int) -> bool:
    """Names and identifiers hardly repeat, so there is nothing to learn from them."""
    return values > max(20, rows / 2)


# The kind of any column.


def column_of(name: str, cells: Any, spelling: Spelling) -> Input | None:
    """From cells of which the first is no gap, or None if it is one. A category has no slots."""
    is_declared = isinstance(cells, Words) and cells.declared
    if is_declared or (isinstance(cells, nw.Series) and is_categorical(cells)):
        return Category(name, declared=True)
    if reading.first_value(cells[:1], spelling) is None:
        return None
    if isinstance(cells, Numbers):
        return Number(name, cells.unit, cells.truth)
    if isinstance(cells, Times):
        return Calendar(name, cells.clock, None if math.isnan(cells.offsets[0]) else cells.zone)
    if isinstance(cells, Words):
        return Category(name)
    (cell,) = reading.as_list(cells[:1])
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return Number(name, DURATION)
    if isinstance(cell, numbers.Real | Decimal | np.bool_) and not _has_words(cells):
        return Number(name, truth=isinstance(cell, bool | np.bool_))
    if isinstance(cell, dt.datetime | dt.time):
        zone = None if cell.utcoffset() is None else zone_name(cell.tzinfo)
        return Calendar(name, isinstance(cell, dt.time), zone)
    if isinstance(cell, dt.date | np.datetime64) or reading.is_period(cell):
        return Calendar(name)
    counts = _text_counts(cells)
    if any(map(_CODE.fullmatch, counts)):  # A number would have lost its leading zero.
        return Category(name)
    return column_of_texts(name, counts, spelling) or Category(name)


def _has_words(cells: Any) -> bool:
    """More than a slip or two, which reading the column would name."""
    is_typed = isinstance(cells, np.ndarray) and cells.dtype != object
    return not is_typed and [*map(type, reading.as_list(cells))].count(str) > 2


def _text_counts(cells: Any) -> Counter[str]:
    with suppress(CellError):  # Reading the column will name the row.
        words = reading.words_of(cells, USUAL_SPELLING, declared=True)
        counts = Counter[str]()
        for text, count in zip(words.texts, np.bincount(words.codes).tolist(), strict=True):
            counts.update({text: count} if text else {})
        return counts
    return Counter()


def _first_rows(raw: Raw, place: int, count: int) -> Raw:
    """From the column's first value on, if it has one."""
    for start, size in ((0, 1), *((n, SAMPLE_ROWS) for n in range(1, len(raw), SAMPLE_ROWS))):
        cells = raw.cut(start, start + size).cells(place)
        if (row := reading.first_value(cells, USUAL_SPELLING)) is not None:
            return raw.cut(start + row, start + row + count)
    return raw.cut(0, 1)


# The schema.


def infer_schema(
    raw: Raw,
    whole: bool,
    time: str | None = None,
    categorical: Sequence[str | int] = (),
    max_categories: int | None = None,
) -> Schema:
    """With a stream's features, and columns that have learned nothing.

    Unless the table is ``whole``, later rows have a say only where the first one cannot tell:
    they may show the order of day and month, the kind of a ``time`` that begins with a gap, or that
    'None' is a gap among numbers.
    """
    own_names, raw = raw.shown_names, raw.with_index(categorical, time)
    if not len(raw) or not raw.columns:
        lack = "columns" if len(raw) else "rows"
        raise InputError(f"{raw.title} has no {lack}. Pass at least one.")
    names = raw.shown_names
    if len(set(names)) < len(names):
        name = next(name for n, name in enumerate(names) if name in names[:n])
        raise InputError(f"Two columns are called {shown(name)}. Rename one.", column=name)
    declared = {place_of(raw, each, "categorical") for each in categorical}
    timed = None if time is None else place_of(raw, time, "time")
    found, number_texts, reserves = list[Input](), list[str](), 0
    for place, name in enumerate(names):
        count = SAMPLE_ROWS if whole else 1
        sample = _first_rows(raw, place, count) if whole or place == timed else raw.cut(0, 1)
        (first,) = reading.as_list(sample.cut(0, 1).cells(place))
        if isinstance(first, str) and first.lower() in DOUBTFUL_GAPS:
            sample = raw.cut(0, SAMPLE_ROWS)
        cells = sample.cells(place)
        if place in declared:
            column: Input | None = Category(name, declared=True)
        else:
            column = column_of(name, cells, USUAL_SPELLING)
        if place == timed:
            column = _as_time(name, column, sample, place)
        if column is None:
            column = Number(name, guessed=True)
            reserves += _holds_no_numbers(cells)
        elif isinstance(column, Number) and isinstance(reading.as_list(cells[:1])[0], str):
            number_texts += _text_counts(cells)
        found.append(column)
    if not whole or len(raw) < FEW_ROWS:
        undecided = sum(isinstance(column, Number) and column.guessed for column in found)
        reserves = max(reserves, min(_RESERVES, undecided))
    dated = [n for n, c in enumerate(found) if isinstance(c, Calendar) and not c.clock]
    timed = next(iter(dated), None) if timed is None else timed
    spelling = Spelling(decimal_mark_in(number_texts), _date_order(raw, dated), exact=True)
    width = _CATEGORY_BUDGET // max(1, sum(isinstance(column, Category) for column in found))
    width, columns = min(_WIDEST, max(_NARROWEST, width)), list[Column](found)
    is_telling = whole and len(raw) >= FEW_ROWS
    for place, column in enumerate(found):
        with suppress(CellError):  # Encoding the column will name the row.
            if isinstance(column, Category):
                columns[place] = _sized(column, width, max_categories)
                if (
                    is_telling
                    and not max_categories
                    and _holds_identifiers(column, raw, place, spelling)
                ):
                    columns[place] = column
            elif isinstance(column, Calendar) and is_telling and place in dated:
                times = (
                    column.read(part.cells(place), spelling) for part in raw.blocks(SAMPLE_ROWS)
                )
                if not any((column.local(part) % dates.DAY > 0).any() for part in times):
                    columns[place] = replace(column, waves=[])
    reserved = _sized(Category(""), _RESERVE_WIDTH, max_categories)
    return Schema(
        columns,
        spelling,
        by_position=raw.names is None,
        time=None if timed is None else names[timed],
        time_was_index=timed is not None and names[timed] not in own_names,
        reserves=reserves,
        reserve_width=max(_RESERVE_WIDTH, feature_count(reserved)) if reserves else 0,
    )


def _sized(category: Category, width: int, max_categories: int | None = None) -> Category:
    slots = max_categories or width - width // 5
    return replace(category, slots=slots, shared=math.ceil(slots / 4))


def _date_order(raw: Raw, places: Sequence[int]) -> str | None:
    """If the columns of text that show one agree."""
    orders = set()
    for place in places:
        (first,) = reading.as_list(_first_rows(raw, place, 1).cells(place))
        if isinstance(first, str) and "first" in (dates.parts_of(tidy(first)) or ()):
            blocks = (reading.as_list(block.cells(place)) for block in raw.blocks(SAMPLE_ROWS))
            orders |= {*islice(filter(None, map(reading.date_order_in, blocks)), 1)}
    return orders.pop() if len(orders) == 1 else None


def _as_time(name: str, column: Input | None, sample: Raw, place: int) -> Input:
    if isinstance(column, Calendar):
        return column
    if isinstance(column, Number) and not column.truth:
        return Order(name, column.unit)
    cell = reading.as_list(sample.cells(place))[0]
    if isinstance(cell, str) and cell.strip().isdecimal():
        return Order(name)
    found = "a gap" if column is None else shown(cell)
    raise InputError(
        Setting("time", name),
        f" must name a column of times or numbers, but it has {found} at {sample.cite(0)}.",
        row=sample.rows[0],
        column=name,
    )


def place_of(raw: Raw, column: str | int, setting: str) -> int:
    """Of the column that a setting gives by name or by position."""
    names = raw.shown_names
    if column in (names if isinstance(column, str) else range(len(names))):
        return names.index(column) if isinstance(column, str) else column
    has = f"the columns {listed(names)}" if raw.names else f"{len(names)} unnamed columns"
    raise InputError(
        Setting(setting), f" names {column!r:.60}, but {raw.title} has {has}.", column=column
    )


def _holds_no_numbers(cells: Any) -> bool:
    """Whether a frame's type says so."""
    if isinstance(cells, nw.Series):
        kind = cells.dtype
        return not (kind.is_numeric() or isinstance(kind, nw.Boolean | nw.Duration))
    return isinstance(cells, Times | Words)


def _holds_identifiers(column: Category, raw: Raw, place: int, spelling: Spelling) -> bool:
    """With a warning, if it does."""
    sample = column.read(raw.cut(0, SAMPLE_ROWS).cells(place), spelling)
    count, rows = len({*sample.texts} - {None}), len(sample.codes)
    if found := are_identifiers(count, rows) and not column.declared:
        warnings.warn(
            f"Column {shown(column.name)} has {count:,} different texts in {rows:,} rows, and gets "
            "no feature. Drop it, or declare it to be categorical.",
            stacklevel=2,
        )
    return found


def decided(schema: Schema, n: int, row: Raw, place: int | None) -> Schema:
    """With the kind that this row shows for input n, which has had only gaps."""
    inputs = schema.inputs
    column = column_of(name := inputs[n].name, row.cells(place), schema.spelling)
    if column is None or isinstance(column, Number):
        inputs[n] = replace(cast(Number, inputs[n]), unit=column.unit if column else "")
        return schema.with_inputs(inputs)
    if schema.grows:  # The number's feature, which has been 0 so far, becomes its first.
        inputs[n] = replace(column, slots=1) if isinstance(column, Category) else column
        return schema.with_inputs(inputs)
    if len(schema.moved) == schema.reserves:
        raise InputError(
            f"Column {shown(name)} began with a gap and has no number at {row.cite(0)}, and no "
            "features are left for such a column. Start again with a row that has a value in it, "
            "or with a dataframe.",
            row=row.rows[0],
            column=name,
        )
    inputs[n] = _sized(column, schema.reserve_width) if isinstance(column, Category) else column
    return replace(schema.with_inputs(inputs), moved=[*schema.moved, name])

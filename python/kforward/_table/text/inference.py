"""What a sample of the first rows says each column is, and where a model's columns are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kforward._base.core import native
from kforward._base.errors import InputError, Remedy, Setting
from kforward._table.columns import Category, Column, Date, Number, Unused
from kforward._table.dates import CLOCK, DAY
from kforward._table.first_row import column_for
from kforward._table.notes import listed, shown
from kforward._table.schema import MAX_FEATURES, Schema
from kforward._table.text import dates, numbers
from kforward._table.text.block import Block, Header, is_nested
from kforward._table.text.cells import Cells
from kforward._table.values import Floats
from kforward._table.words import value_key

SAMPLE_ROWS = 10_000
MAX_CATEGORIES = 200
SPARE_CATEGORIES = 8

_SAMPLE_CELLS = 2_000_000


def match(schema: Schema, header: Header, others: Sequence[int]) -> list[int]:
    """Where each input is in the table. ``others`` are the columns that have another use."""
    if schema.by_position:
        places = [n for n, name in enumerate(header.names) if name and n not in others]
        if len(places) != len(schema.inputs):
            cause = (
                f"The model learned from {len(schema.inputs)} columns with no names, so they are "
                f"matched by position, but {header.title} has {len(places)}."
            )
            raise InputError(cause, " Name the others with ", Setting("ignore"), ".")
        return places
    found = [header.find(column.name) for column in schema.inputs]
    # If "T" is absent, it must not fall back on a "t" that is an input of its own.
    pairs = [(column.name, place) for column, place in zip(schema.inputs, found, strict=True)]
    exact = {p: name for name, p in pairs if p is not None and header.names[p] == name}
    absent = [name for name, p in pairs if p is None or exact.get(p, name) != name]
    if absent:
        raise InputError(
            f"{header.title} lacks columns that the model needs: {listed(absent)}. It has "
            f"{listed([name for name in header.names if name])}.",
            column=absent[0],
        )
    return [place for place in found if place is not None]


def sample_size(header: Header) -> int:
    return min(SAMPLE_ROWS, _SAMPLE_CELLS // len(header.names))


def infer_columns(
    cells: Cells,
    sample: Block,
    target: int | None,
    ignored: Sequence[int],
    categorical: Sequence[int],
    whole: bool = True,
    calendar: bool = False,
    hashed: bool = False,
) -> list[Column]:
    """``whole`` says that the sample is all of the table, and ``calendar`` that dates are to have
    no trend. ``hashed`` is for a model with an encoder of its own, which takes any number of
    categories."""
    header = cells.header
    wanted = [n for n, name in enumerate(header.names) if name and n != target and n not in ignored]
    _require_width(len(wanted), "columns")
    found: list[Column] = []
    for place, name in enumerate(header.names):
        if place in ignored:
            found.append(Unused(name, "ignored, as asked"))
        elif name and place != target:
            header.find(name)  # This refuses a name that two columns have.
            most = len(sample) if hashed else MAX_CATEGORIES
            column = _infer(cells, sample, place, place in categorical, whole, most)
            found.append(_as_calendar(column, cells, sample, place) if calendar else column)
    schema = Schema(found)
    if not schema.inputs:
        reasons = [f" Unused: {column}." for column in found]
        cause = f"{header.title} has no column to learn from, besides the target."
        raise InputError(cause, *(reasons[:10] or (" ", Remedy.MORE_COLUMNS, ".")))
    if not hashed:
        _require_width(len(schema.features()), "features")
    return found


def with_kinds(schema: Schema, cells: Cells, sample: Block, others: Sequence[int]) -> Schema:
    """The sample says what those columns are in which a model has met nothing but gaps."""
    columns = schema.columns.copy()
    for column, place in zip(schema.inputs, match(schema, cells.header, others), strict=True):
        if isinstance(column, Number) and column.is_open:
            found = _infer(cells, sample, place, False, False, len(sample))
            if not isinstance(found := _as_calendar(found, cells, sample, place), Unused):
                columns[columns.index(column)] = replace(found, name=column.name)
    return replace(schema, columns=columns)


def _as_calendar(column: Column, cells: Cells, sample: Block, place: int) -> Column:
    if not isinstance(column, Date):
        return column
    times = cells.times(sample, place, column.clock)[0]
    return column_for(column.name, times[~np.isnan(times.seconds)]) or column


def _require_width(count: int, what: str) -> None:
    if count > MAX_FEATURES:
        cause = f"The inputs are {count:,} {what}, and the limit is {MAX_FEATURES:,}, since time"
        advice = "and memory grow with the square of that. Drop some, or name them with"
        raise InputError(f"{cause} {advice} ", Setting("ignore"), ".")


def _infer(
    cells: Cells, sample: Block, column: int, categorical: bool, whole: bool, most: int
) -> Column:
    name = cells.names[column]
    if is_nested(sample.columns[column]):
        return Unused(name, f"its type is {sample.columns[column].type!s:.40}")
    if categorical:
        found = _as_category(cells, sample, column, most, forced=True)
        if isinstance(found, Unused):
            cause = f": column {shown(name)} has {found.reason}; the limit is {MAX_CATEGORIES}."
            raise InputError(Setting("categorical"), cause, column=name)
        return found
    if not cells.holds_durations(sample, column) and (time := _as_time(cells, sample, column)):
        return time
    values, words, unit = cells.numbers_and_unit(sample, column)
    if words >= max(1, len(values)):
        return _as_category(cells, sample, column, most)
    # Words that are common among a few numbers, as in "2, 3, 4, more", are values and not slips.
    if words >= max(3, len(values) / 20) and len(np.unique(values)) <= 20:
        return _as_category(cells, sample, column, most)
    if not len(values):
        return Unused(name, "it has no values") if whole else Number(name, 0.0, guessed=True)
    values = native.without_accidents(values[:, None])[:, 0]
    spread = float(values.std()) if values.min() < values.max() else 0.0
    return Number(name, float(values.mean()), spread or abs(float(values[0])) or 1.0, unit)


def _as_time(cells: Cells, sample: Block, column: int) -> Date | None:
    name, texts = cells.names[column], sample.columns[column]
    dotted = dates.dotted_times(texts, cells.missing)
    if dotted == CLOCK or column in cells.spelling.times_of_day:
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
    if seconds.any() and seconds.min() >= 0 and seconds.max() <= DAY:
        return Date(name, 0.0, 0.0, ["day"])
    cycles = ["day"] * bool((seconds % DAY).any()) + ["week", "year"]
    middle = float(seconds.min() + seconds.max()) / 2
    return Date(name, middle, float(np.ptp(seconds)) or DAY, cycles, float(seconds.max()))


def _as_category(
    cells: Cells, sample: Block, column: int, most: int, forced: bool = False
) -> Column:
    texts = [text for text in cells.words(sample, column)[0] if text is not None]
    spellings: dict[str, str] = {}
    for text in texts:
        spellings.setdefault(value_key(text), text)
    count, name = len(spellings), cells.names[column]
    # Names and identifiers hardly repeat, so there is nothing to learn from them.
    if count > most or (not forced and count > max(20, len(sample) / 2)):
        return Unused(name, f"{count:,} different texts in {len(sample):,} rows")
    return Category(name, count + SPARE_CATEGORIES, list(spellings.values()))

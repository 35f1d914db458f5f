"""What the first rows of a file say its columns are, or where a saved model's columns are."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from kforward._base.errors import InputError, Remedy, Setting
from kforward._io import dates, numbers
from kforward._io.block import Block, Header, is_nested, text_counts
from kforward._io.cells import CellReader
from kforward._table import inference
from kforward._table.columns import Calendar, Category, Column, Input, Number, Unused
from kforward._table.notes import listed, shown
from kforward._table.numbers import DURATION, DURATION_FORM
from kforward._table.schema import MAX_FEATURES, Schema


@dataclass(frozen=True)
class FileColumns:
    """They say how to read each column. An encoder gives them their features."""

    columns: list[Column]
    places: list[int]  # Of the inputs, in the file.

    @property
    def inputs(self) -> dict[int, Input]:
        return dict(zip(self.places, Schema(self.columns).inputs, strict=True))


def infer_columns(
    cells: CellReader,
    sample: Block,
    target: int | None,
    ignored: Collection[int],
    declared: Collection[int],
    named: Collection[int] = (),
    times: Collection[int] = (),
) -> FileColumns:
    """The ``declared`` ones hold categories. A column with no name is used only if it holds dates,
    as a frame's index does, or if an option has ``named`` it. The ``times`` may hold dates as
    counts of days or seconds, whatever their names."""
    file, columns, places = cells.file, list[Column](), []
    if (count := sum(map(bool, file.names)) - len({target, *ignored} - {None})) > MAX_FEATURES:
        cause = f"The inputs are {count:,} columns, and the limit is {MAX_FEATURES:,}, since time"
        advice = "and memory grow with the square of that. Drop some, or name them with"
        raise InputError(f"{cause} {advice} ", Setting("ignore"), ".")
    for place, name in enumerate(map(file.label, range(len(file.names)))):
        if place == target or not name:
            continue
        if place in ignored:
            columns.append(Unused(name, "ignored, as asked"))
            continue
        file.find(name)  # This refuses a name that two columns have.
        column = _infer(cells, sample, place, place in declared, place in times)
        if not (file.names[place] or place in {*named, *declared} or _is_dated(column)):
            continue
        columns.append(column)
        places += [] if isinstance(column, Unused) else [place]
    if not places:
        reasons = [f" Unused: {column}." for column in columns]
        cause = f"{file.title} has no column to learn from, besides the target."
        raise InputError(cause, *(reasons[:10] or (" ", Remedy.MORE_COLUMNS, ".")))
    return FileColumns(columns, places)


def saved_columns(
    cells: CellReader, sample: Block, schema: Schema, others: Collection[int]
) -> FileColumns:
    """The sample says what those columns are in which the model has met nothing but gaps."""
    places, inputs = match(schema, cells.file, others), schema.inputs
    for n, (column, place) in enumerate(zip(schema.inputs, places, strict=True)):
        if isinstance(column, Category):
            inputs[n] = column = replace(column, declared=column.declared or schema.spelling.exact)
            cells.sample_categories(sample, place, column.declared, column.values)
        elif (
            isinstance(column, Number) and column.is_undecided and (schema.reserves or schema.grows)
        ):
            found = _infer(cells, sample, place, False)
            inputs[n] = column if isinstance(found, Unused) else replace(found, name=column.name)
    return FileColumns(schema.with_inputs(inputs).columns, places)


def match(schema: Schema, header: Header, others: Collection[int]) -> list[int]:
    """Where each input is in the file. ``others`` are the columns that have another use."""
    if schema.by_position:
        places = [n for n, name in enumerate(header.names) if name and n not in others]
        if len(places) != len(schema.inputs):
            cause = (
                f"The model learned from {len(schema.inputs)} columns with no names, so they are "
                f"matched by position, but {header.title} has {len(places)}."
            )
            raise InputError(cause, " Name the others with ", Setting("ignore"), ".")
        return places
    pairs = [(column.name, header.find(column.name)) for column in schema.inputs]
    # If "T" is absent, it must not fall back on a "t" that is an input of its own.
    exact = {p: name for name, p in pairs if p is not None and header.names[p] == name}
    if absent := [name for name, p in pairs if p is None or exact.get(p, name) != name]:
        raise InputError(
            f"{header.title} lacks columns that the model needs: {listed(absent)}. It has "
            f"{listed([name for name in header.names if name])}.",
            column=absent[0],
        )
    return [place for _, place in pairs if place is not None]


def _is_dated(column: Column) -> bool:
    return isinstance(column, Calendar) and not column.clock


def _infer(
    cells: CellReader, sample: Block, place: int, declared: bool, is_time: bool = False
) -> Column:
    name = cells.file.label(place)
    if is_nested(sample.columns[place]):
        return Unused(name, f"its type is {sample.columns[place].type!s:.40}")
    column = Category(name, declared=True) if declared else kind_of(cells, sample, place, is_time)
    if column is None:
        is_whole = len(sample) < cells.file.sample_size
        return Unused(name, "it has no values") if is_whole else Number(name, guessed=True)
    if isinstance(column, Category):
        count = len(cells.sample_categories(sample, place, declared))
        if inference.are_identifiers(count, len(sample)) and not declared:
            return Unused(name, f"{count:,} different texts in {len(sample):,} rows")
    return column


def kind_of(cells: CellReader, sample: Block, place: int, is_time: bool) -> Input | None:
    """None if the column has only gaps."""
    file, name, own = cells.file, cells.file.label(place), sample.columns[place]
    if place in file.times_of_day:
        return Calendar(name, clock=True)
    if place in file.durations:
        return Number(name, DURATION)
    if pa.types.is_timestamp(own.type):
        return Calendar(name) if own.null_count < len(own) else None
    if (values := numbers.cast_plain(own)) is not None:  # A few texts show dates such as 20240131.
        if np.isnan(values).all():
            return None
        texts = inference.value_counts(text_counts(own.drop_null()[:40]), cells.spelling)
        return inference.calendar_of(name, texts, is_time) or Number(name)
    counts = text_counts(own.drop_null()[:40] if dates.are_iso(own) else own)
    column = inference.column_of_texts(name, counts, cells.spelling)
    guess, usual = f"Column {shown(name)} was read as", max(counts, key=counts.__getitem__).strip()
    if isinstance(column, Number) and column.unit == DURATION:
        cells.notes.add(f"{guess} [h:]m:s, in seconds.")
    elif isinstance(column, Calendar) and DURATION_FORM.fullmatch(usual):
        advice = "If it holds durations, name it with "
        cells.notes.add(f"{guess} times of day. {advice}", Setting("duration"), ".")
    elif column and _is_dated(column) and inference.DOTTED_TIME.fullmatch(usual):
        advice = "If it holds times, name it with "
        cells.notes.add(f"{guess} dates. {advice}", Setting("time_of_day"), ".")
    return column

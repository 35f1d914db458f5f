"""kforward forecast."""

import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kforward._base.errors import InputError
from kforward._cli import flags, output, paths, report
from kforward._cli.interrupts import Interrupts
from kforward._cli.model_file import ModelFile
from kforward._cli.options import Forecast
from kforward._cli.reading import open_file
from kforward._cli.transaction import Transaction, transaction
from kforward._forecast.public import Forecaster
from kforward._io.block import joined
from kforward._io.cells import CellReader
from kforward._io.columns import FileColumns, infer_columns
from kforward._io.file import TableFile
from kforward._io.rows import RowReader, likely_data
from kforward._loading import load_with_metadata
from kforward._table.columns import Category, Number, Unused
from kforward._table.notes import Notes, listed, shown
from kforward._table.raw import Raw
from kforward._table.schema import Schema

_FLAGS = {"levels": "--level", "quantiles": "--quantile"}


def forecast(options: Forecast) -> int:
    outputs = {"--output": options.output, "--backtest": options.backtest}
    for flag, path in outputs.items():
        output.check_format(flag, path)
    if options.model == "-":
        raise InputError("--model must name a file.")
    inputs = {"DATA": options.data} | ({"--future": options.future} if options.future else {})
    paths.check_paths(inputs, {**outputs, "--model": options.model})
    asked: dict[str, Any] = {
        "levels": options.level or (() if options.quantile else 0.9),
        "quantiles": options.quantile or (),
    }
    with transaction() as files, flags.in_flags(_FLAGS):
        stored = None if options.model is None else ModelFile(options.model, files)
        model, schema = _load(stored.path) if stored and stored.exists else (None, None)
        file = open_file(
            options, [options.target] if options.target else [], files, Interrupts(), schema
        )
        table, schema = _read(file, options, model, schema)
        model = _model(file, table, schema, options, model)
        with model._in_library("pyarrow"):
            if options.backtest:
                _write(options.backtest, model.backtest(table, **asked), files)
            elif model.__sklearn_is_fitted__():
                model.partial_fit(table)
            else:
                model.fit(table)
            future, notes = _read_future(options, model, schema, files)
            _write(options.output, model.forecast(future, **asked), files)
        if stored:
            metadata: dict[str, object] = {"command_line": {"schema": schema.export()}}
            stored.save(lambda path: model._save_with(path, metadata))
        with files.reporting():
            is_taken = paths.take_standard_output(*outputs.values(), options.model)
            print(model.report(), file=sys.stderr if is_taken else sys.stdout)
            for own in (file.notes, notes):
                report.print_notes(own)
    return files.interrupts.exit_status


def _load(path: str) -> tuple[Forecaster, Schema | None]:
    """And how its last file was read, if it has had one."""
    model, metadata = load_with_metadata(path)
    if not isinstance(model, Forecaster):
        raise InputError(
            f"{shown(path)} holds a {type(model).__name__}, and no Forecaster. Name another "
            "--model."
        )
    own = metadata.get("command_line") if isinstance(metadata, dict) else None
    return model, Schema.restore(own.get("schema", {})) if isinstance(own, dict) else None


def _read(
    file: TableFile,
    options: Forecast,
    model: Forecaster | None,
    schema: Schema | None,
    whole: bool = True,
) -> tuple[Raw, Schema]:
    """The typed columns, under the names that a saved model has for them."""
    known = {name: file.find(name) for name in getattr(model, "feature_names_in_", ())}
    names = {place: name for name, place in known.items() if place is not None}
    given: dict[str, Any] = {
        "ignore": options.ignore,
        "categorical": options.categorical,
        "by": options.by,
        "time": [options.time] * bool(options.time),
        "target": [options.target] * bool(options.target),
    }
    roles = {
        role: file.places(own, flags.flag(role)) if whole else [] for role, own in given.items()
    }
    kinds = {file.find(column.name): column for column in (schema.inputs if schema else ())}
    if model is not None:
        by = [model.by] if isinstance(model.by, str) else model.by or ()
        roles["by"] += [place for place, name in names.items() if name in by]
        roles["time"] += [place for place, name in names.items() if name == model.time]
    ignored = (
        [place for place in range(len(file.names)) if place not in names]
        if known
        else roles["ignore"]
    )
    declared = {
        *roles["by"],
        *roles["categorical"],
        *(p for p, c in kinds.items() if isinstance(c, Category) and p is not None),
    }
    if known and not names:
        raise InputError(
            f"{file.title} has none of the model's columns, which are {listed([*known])}."
        )
    cells, sample = CellReader(file), likely_data(file.sample())
    found = infer_columns(
        cells, sample, None, ignored, declared, [*names, *roles["time"], *roles["target"]]
    )
    used = dict(found.inputs)
    for (
        place,
        name,
    ) in names.items():  # A few new rows may leave a column blank, or not show its kind.
        if place not in declared and (place in kinds or place not in used):
            used[place] = kinds.get(place) or Number(name)
    for column in found.columns if whole else ():
        if isinstance(column, Unused) and file.find(column.name) not in {*used, *roles["ignore"]}:
            reason = "the model did not learn from it" if known else column.reason
            file.notes.add(f"Column {shown(column.name)} is not used: {reason}.")
    used = {
        place: replace(used[place], name=names.get(place, used[place].name))
        for place in sorted(used)
    }
    reader = RowReader(
        cells,
        FileColumns([*used.values()], [*used]),
        Notes() if not whole else file.notes,
        fills=False,
    )
    block = joined([*map(reader.read, file.blocks())])
    columns: list[Any] = [*used.values()]
    read = Schema(columns, cells.spelling, file_options=file.options_to_save())
    return replace(block.table(block.holds_data()), title=file.title), read


def _model(
    file: TableFile, table: Raw, schema: Schema, options: Forecast, model: Forecaster | None
) -> Forecaster:
    """A saved model refuses, by name, a flag that differs from its parameter."""
    names = {file.find(name): name for name in table.shown_names}

    def column(name: str) -> str:
        return names.get(file.find(name), name)

    given: dict[str, Any] = {
        "horizon": options.horizon,
        "target": options.target and column(options.target),
        "time": options.time and column(options.time),
        "by": options.by and [*map(column, options.by)],
        "frequency": options.frequency and _number(options.frequency),
        "season": options.season
        and [
            _number(part) for text in options.season for part in text.split(",") if part != "none"
        ],
        "n_jobs": options.n_jobs,
    }
    given = {
        name: value
        for name, value in given.items()
        if value is not None and (value or name == "season")
    }
    if model is not None:
        return model.set_params(**given)  # type: ignore[no-any-return]
    if "horizon" not in given:
        raise InputError("Say how many periods to forecast, with --horizon.")
    if "target" not in given:
        numbers = [
            c.name
            for c in schema.inputs
            if isinstance(c, Number) and c.name not in (given.get("time"), "time", "ds")
        ]
        if "y" not in numbers and len(numbers) != 1:
            raise InputError(
                f"Name the column to forecast with --target. {file.title} has "
                f"{listed(table.shown_names)}."
            )
        given["target"] = "y" if "y" in numbers else numbers[0]
    return Forecaster(**given)


def _read_future(
    options: Forecast, model: Forecaster, schema: Schema, files: Transaction
) -> tuple[Raw | None, Notes]:
    if options.future is None:
        return None, Notes()
    spelling: dict[str, Any] = {
        name: getattr(options, name) for name in ("decimal", "date_order", "encoding", "missing")
    }
    own = Forecast(data=options.future, **spelling)
    file = open_file(own, [], files, Interrupts(), schema)
    return _read(file, own, model, schema, whole=False)[0], file.notes


def _number(text: str) -> Any:
    with suppress(ValueError):
        return float(text)
    return text


def _write(path: str, made: pa.Table, files: Transaction) -> None:
    columns = [column.combine_chunks() for column in made.columns]
    output.Writer(path, {}, made.column_names, files).write_columns([*map(_as_written, columns)])


def _as_written(column: pa.Array) -> pa.Array:
    """Times in ISO 8601, with no more of the clock than they need."""
    if pa.types.is_timestamp(kind := column.type):
        wall = (pc.local_timestamp(column) if kind.tz else column).to_numpy(zero_copy_only=False)
        is_whole = {unit: bool(np.all(wall == wall.astype(f"M8[{unit}]"))) for unit in "Ds"}
        column = column.cast(pa.timestamp("s", kind.tz)) if is_whole["s"] else column
        form = "%Y-%m-%d %H:%M:%S%Ez" if kind.tz else "%Y-%m-%d" + " %H:%M:%S" * (not is_whole["D"])
        return pc.strftime(column, form)
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    return column if is_number else column.cast(pa.string())

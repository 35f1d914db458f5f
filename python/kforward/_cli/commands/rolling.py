"""kforward rolling."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from kforward._base.errors import InputError
from kforward._cli import flags, output, paths, report
from kforward._cli.interrupts import Interrupts
from kforward._cli.options import Rolling
from kforward._cli.reading import kept_columns, open_file
from kforward._cli.transaction import transaction
from kforward._io.block import Block, joined
from kforward._io.cells import CellReader
from kforward._io.columns import FileColumns, infer_columns
from kforward._io.file import TableFile
from kforward._io.rows import RowReader, likely_data
from kforward._rolling import function
from kforward._rolling.fit import STATISTICS, RollingFit
from kforward._table.columns import Calendar, Category, Number
from kforward._table.notes import counted, listed, shown
from kforward._table.raw import Raw

_ROWS_WRITTEN_TOGETHER = 2**16
_FLAGS = {"X": "DATA", "y": "--target", "sample_weight": "--weight"}


def rolling(options: Rolling) -> int:
    output.check_format("--output", options.output)
    paths.check_paths({"DATA": options.data}, {"--output": options.output})
    statistics = [name.strip() for text in options.statistics or () for name in text.split(",")]
    for name in {*statistics} - {*STATISTICS}:
        raise InputError(f"--statistics has {shown(name)}. Choose among {', '.join(STATISTICS)}.")
    with transaction() as files:
        file = open_file(options, options.target[:1], files, Interrupts())
        roles = _roles(file, options)
        block, raw = _read(file, roles, options)
        fit = _fit(raw, file, roles, options)
        names, results = zip(*fit._columns(statistics or STATISTICS), strict=True)
        kept = {file.label(place): place for place in roles["time"] + roles["by"]}
        kept |= kept_columns(file, options)
        _write(output.Writer(options.output, kept, names, files), block, results)
        if np.isnan(fit.coef).all():
            reasons = ", ".join(sorted(set(fit.reason.ravel().tolist())))
            file.notes.add(f"No window of these {counted(len(raw), 'row')} has a fit: {reasons}.")
        with files.reporting():
            report.print_notes(file.notes)
    return files.interrupts.exit_status


def _roles(file: TableFile, options: Rolling) -> dict[str, list[int]]:
    """The columns that each option names."""
    roles = {
        name: file.places(getattr(options, name), flags.flag(name))
        for name in ("target", "feature", "by", "ignore")
    }
    for name in ("time", "weight"):
        column = getattr(options, name)
        roles[name] = [] if column is None else [file.require(column, flags.flag(name))]
    first_role: dict[int, str] = {}
    for name, places in roles.items():
        for place in places:
            if (other := first_role.setdefault(place, name)) != name:
                raise InputError(f"--{other} and --{name} both name {shown(file.label(place))}.")
    return roles


def _read(file: TableFile, roles: dict[str, list[int]], options: Rolling) -> tuple[Block, Raw]:
    """The whole file, and the columns of its rows of data that are used."""
    cells, sample = CellReader(file), likely_data(file.sample())
    named = [place for name in ("target", "feature", "weight", "time") for place in roles[name]]
    others = [place for place in range(len(file.names)) if place not in named + roles["by"]]
    found = infer_columns(
        cells, sample, None, others if roles["feature"] else roles["ignore"], roles["by"], named
    )
    used = {
        place: column
        for place, column in found.inputs.items()
        if isinstance(column, Number)
        or (isinstance(column, Calendar) and place in roles["time"])
        or (isinstance(column, Category) and place in roles["by"])
    }
    for place in sorted({*named} - used.keys()):
        name, wanted = file.label(place), "dates or " * (place in roles["time"]) + "numbers"
        raise InputError(f"Column {shown(name)} must hold {wanted}.", column=name)
    features = [used[place].name for place in roles["feature"] or others if place in used]
    if not features:
        raise InputError(f"{file.title} has no column of numbers to use as a feature.")
    if not roles["feature"]:
        file.notes.add(f"The features are {listed(features)}.")
        for place in {*others} - {*used, *roles["ignore"]}:
            if name := file.names[place]:
                file.notes.add(f"Column {shown(name)} is no feature: it does not hold numbers.")
    reader = RowReader(cells, FileColumns([*used.values()], [*used]), file.notes)
    block = joined([*map(reader.read, file.blocks())])
    for place, column in used.items():
        ticks = block.columns[place]
        if isinstance(column, Number) and ticks.null_count == 0 and str(ticks.type) == "int64":
            block.inputs[column.name] = ticks.to_numpy()  # Nanoseconds outrun a double's digits.
        elif not isinstance(column, Calendar):
            block.inputs[column.name] = column.keys(block.inputs[column.name])
    # A row with a gap keeps its place in the window, and has its results.
    block = replace(block, skips=np.where(block.holds_data(), 0, block.skips))
    return block, block.table(block.usable)


def _fit(raw: Raw, file: TableFile, roles: dict[str, list[int]], options: Rolling) -> RollingFit:
    names = {role: [file.label(place) for place in places] for role, places in roles.items()}
    extents = {"window": options.window, "half_life": options.half_life}
    with flags.in_flags(_FLAGS, none="all"):
        return function.rolling(
            raw,
            names["target"] if len(names["target"]) > 1 else names["target"][0],
            time=next(iter(names["time"]), None),
            by=names["by"] or None,
            sample_weight=next(iter(names["weight"]), None),
            min_rows=options.min_rows,
            alpha=options.alpha,
            fit_intercept=options.fit_intercept,
            covariance=options.covariance,
            n_jobs=options.n_jobs,
            **{name: _extent(text) for name, text in extents.items() if text is not None},
        )


def _extent(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return None if text == "all" else text


def _write(writer: output.Writer, block: Block, results: tuple[Any, ...]) -> None:
    """Totals and empty rows keep later rows in place. NaN is an empty cell."""
    block, done = block.cut(0, int(np.flatnonzero(block.usable)[-1]) + 1), 0
    for start in range(0, len(block), _ROWS_WRITTEN_TOGETHER):
        part = block.cut(start, start + _ROWS_WRITTEN_TOGETHER)
        rows = slice(done, done := done + len(part.y))
        writer.write(part, [np.ma.array(v[rows], mask=v[rows] != v[rows]) for v in results])

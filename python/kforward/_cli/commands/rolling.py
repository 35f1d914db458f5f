"""kforward rolling."""

from contextlib import suppress
from typing import Any

import numpy as np

from kforward._base.errors import InputError, Remedy, Setting
from kforward._cli import flags, output, paths, report
from kforward._cli.interrupts import Interrupts
from kforward._cli.options import Rolling
from kforward._cli.reading.table import Table
from kforward._cli.transaction import transaction
from kforward._rolling import function
from kforward._rolling.fit import STATISTICS, RollingFit
from kforward._table.columns import Date, Number, Unused
from kforward._table.notes import counted, listed, shown
from kforward._table.raw import Raw
from kforward._table.schema import Schema
from kforward._table.text.block import Block, joined
from kforward._table.text.cells import Cells
from kforward._table.text.inference import infer_columns, sample_size
from kforward._table.text.rows import RowReader, Rows
from kforward._table.text.totals import without_called_totals
from kforward._table.values import Words

_ROWS_WRITTEN_TOGETHER = 2**16
_FLAGS = {"y": "target", "sample_weight": "weight"}


def rolling(options: Rolling) -> int:
    output.check_format("--output", options.output)
    paths.check_paths({"DATA": options.data}, {"--output": options.output})
    statistics = [name.strip() for text in options.statistics or () for name in text.split(",")]
    for name in {*statistics} - {*STATISTICS}:
        raise InputError(f"--statistics has {shown(name)}. Choose among {', '.join(STATISTICS)}.")
    with transaction() as files:
        table = Table(options, options.target[:1], Interrupts(), files)
        roles = _roles(table, options)
        block, raw = _read(table, roles, options)
        fit = _fit(raw, table, roles, options)
        names, results = zip(*fit._columns(statistics or STATISTICS), strict=True)
        kept = {table.names[place]: place for place in roles["time"] + roles["by"]} | table.kept()
        _write(output.Writer(options.output, kept, names, files), block, results)
        if np.isnan(fit.coef).all():
            reasons = ", ".join(sorted(set(fit.reason.ravel().tolist())))
            table.notes.add(f"No window of these {counted(len(raw), 'row')} has a fit: {reasons}.")
        with files.reporting():
            report.print_notes(table.notes)
    return files.interrupts.exit_status


def _roles(table: Table, options: Rolling) -> dict[str, list[int]]:
    """The columns that each option names."""
    roles = {
        name: table.places(getattr(options, name), flags.flag(name))
        for name in ("target", "feature", "by", "ignore")
    }
    for name in ("time", "weight"):
        column = getattr(options, name)
        roles[name] = [] if column is None else [table.require(column, flags.flag(name))]
    first_role: dict[int, str] = {}
    for name, places in roles.items():
        for place in places:
            if (other := first_role.setdefault(place, name)) != name:
                raise InputError(f"--{other} and --{name} both name {shown(table.names[place])}.")
    return roles


def _read(table: Table, roles: dict[str, list[int]], options: Rolling) -> tuple[Block, Raw]:
    """The whole file, and the columns of its rows of data that are used."""
    cells, everything = table.cells({}), range(len(table.names))
    named = [place for name in ("target", "feature", "weight", "time") for place in roles[name]]
    idle = [p for p in everything if p not in named] if roles["feature"] else roles["ignore"]
    sample = without_called_totals(table.sample(sample_size(table)))
    whole = len(sample) < sample_size(table)
    found = infer_columns(cells, sample, None, [*idle, *roles["by"]], [], whole, hashed=True)
    used: dict[int, Number | Date] = {}
    for place, column in zip((p for p in everything if table.names[p]), found, strict=True):
        if isinstance(column, Number) or (isinstance(column, Date) and place in roles["time"]):
            used[place] = column
        elif place in named:
            wanted = "dates or numbers" if place in roles["time"] else "numbers"
            raise InputError(f"Column {shown(column.name)} must hold {wanted}.", column=column.name)
        elif place not in idle and place not in roles["by"]:
            reason = column.reason if isinstance(column, Unused) else "it does not hold numbers"
            table.notes.add(f"Column {shown(column.name)} is no feature: {reason}.")
    features = [table.names[p] for p in used if p not in named or p in roles["feature"]]
    if not features:
        raise InputError(f"{table.title} has no column of numbers to use as a feature.")
    if not roles["feature"]:
        table.notes.add(f"The features are {listed(features)}.")
    reader = RowReader(cells, Schema([*used.values()]), options.on_missing, everything, None, False)
    block = joined([reader.encode(part).block for part in table.blocks()])
    data = block.holds_data()
    columns = {p: _values(cells, block, p, used.get(p))[data] for p in [*used, *roles["by"]]}
    lines = block.positions[data].tolist()
    names = tuple(table.names[place] for place in columns)
    return block, Raw(names, [*columns.values()], range(len(lines)), places=(block.noun, lines))


def _values(cells: Cells, block: Block, place: int, column: Number | Date | None) -> Any:
    if column is None:
        return Words(*cells.words(block, place)).identities()
    if isinstance(column, Date):
        return cells.times(block, place, column.clock)[0]
    if (ticks := block.columns[place]).null_count == 0 and str(ticks.type) == "int64":
        return ticks.to_numpy()  # Nanoseconds have more digits than a double.
    return cells.numbers(block, place, column.unit)[0]


def _fit(raw: Raw, table: Table, roles: dict[str, list[int]], options: Rolling) -> RollingFit:
    names = {role: [table.names[place] for place in places] for role, places in roles.items()}
    extents = {"window": options.window, "half_life": options.half_life}
    try:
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
    except InputError as error:
        raise InputError(error.worded(_word), row=error.row, column=error.column) from None


def _extent(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return None if text == "all" else text


def _word(part: Setting | Remedy) -> str:
    if isinstance(part, Remedy):
        return flags.word(part)
    name = "DATA" if part.name == "X" else flags.flag(_FLAGS.get(part.name, part.name))
    return name if part.value is ... else f"{name} {'all' if part.value is None else part.value}"


def _write(writer: output.Writer, block: Block, results: tuple[Any, ...]) -> None:
    """Totals and empty rows keep later rows in place. NaN is an empty cell."""
    data, done = block.holds_data(), 0
    end = int(np.flatnonzero(data)[-1]) + 1
    for start in range(0, end, _ROWS_WRITTEN_TOGETHER):
        stop = min(end, start + _ROWS_WRITTEN_TOGETHER)
        count = int(data[start:stop].sum())
        parts = [values[done : done + count] for values in results]
        rows = Rows(block.cut(start, stop), data[start:stop], np.empty((count, 0)), np.empty(count))
        writer.write(rows, [np.ma.array(part, mask=part != part) for part in parts])
        done += count

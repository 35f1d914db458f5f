"""A command's file, and its rows in steps: short enough to stop between, and of whole batches."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import fields

from tqdm import tqdm

from kforward._cli import flags
from kforward._cli.interrupts import Interrupts
from kforward._cli.options import Predict, Reading
from kforward._io.block import Block, joined
from kforward._io.file import TableFile
from kforward._io.options import ReadOptions
from kforward._io.rows import RowReader
from kforward._table.notes import Notes
from kforward._table.schema import Schema

STEP_VALUES = 2**19

_HELD_ROWS = 2**17


def open_file(
    options: Reading,
    wanted: Sequence[str],
    stack: ExitStack,
    interrupts: Interrupts,
    schema: Schema | None = None,
    keeps_empty_rows: bool = False,
) -> TableFile:
    told = ReadOptions(
        **{field.name: getattr(options, field.name) for field in fields(ReadOptions)}
    )
    notes, live = Notes(flags.word), isinstance(options, Predict)
    return TableFile(
        options.data,
        told,
        wanted,
        notes,
        stack,
        interrupts.wait_for,
        schema,
        live,
        keeps_empty_rows,
    )


def kept_columns(file: TableFile, options: Reading) -> dict[str, int]:
    return {file.label(place): place for place in file.places(options.keep, "--keep")}


def steps(
    file: TableFile,
    reader: RowReader,
    interrupts: Interrupts,
    width: int,
    size: int,
    batch: int = 1,
) -> Iterator[Block]:
    """Up to about ``size`` usable rows at a time, with a progress bar, until a signal comes.

    Each row will become ``width`` values, which bounds the rows that are read together.
    """
    together, size = max(1, STEP_VALUES // max(1, width)), max(1, size // batch) * batch
    blocks = (b.cut(n, n + together) for b in file.blocks() for n in range(0, len(b), together))
    # disable=None shows the bar only on a terminal.
    with tqdm(unit=" rows", unit_scale=True, leave=False, file=sys.stderr, disable=None) as bar:
        for rows in _in_batches(map(reader.read, blocks), size, batch):
            if interrupts.stop:
                return
            yield rows
            bar.total = file.expected_rows()
            bar.update(len(rows))


def _in_batches(parts: Iterator[Block], size: int, batch: int) -> Iterator[Block]:
    held = None
    for rows in parts:
        held = rows if held is None else joined([held, rows])
        while held is not None and _is_due(held, batch):
            step, rest = held.split_usable(min(size, len(held.y) // batch * batch) or len(held.y))
            held = rest if len(rest) else None
            yield step
    if held is not None:
        yield held


def _is_due(held: Block, batch: int) -> bool:
    # Skipped rows wait with their batch, but not in any number.
    return len(held.y) >= batch or not len(held.y) or len(held) - len(held.y) > _HELD_ROWS

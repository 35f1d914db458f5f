"""A table's rows in steps: short enough to stop between, and made of whole batches."""

import sys
from collections.abc import Iterator

from tqdm import tqdm

from kforward._cli.reading.table import Table
from kforward._table.text.rows import RowReader, Rows

STEP_VALUES = 2**19

_HELD_ROWS = 2**17


def steps(table: Table, encoder: RowReader, size: int, batch: int = 1) -> Iterator[Rows]:
    """Up to about ``size`` usable rows at a time, with a progress bar, until a signal comes."""
    # disable=None shows the bar only on a terminal.
    with tqdm(unit=" rows", unit_scale=True, leave=False, file=sys.stderr, disable=None) as bar:
        for rows in _in_batches(table, encoder, max(1, size // batch) * batch, batch):
            if table.interrupts.stop:
                return
            yield rows
            bar.total = table.expected_rows()
            bar.update(len(rows.block))


def _in_batches(table: Table, encoder: RowReader, size: int, batch: int) -> Iterator[Rows]:
    at_once = max(1, STEP_VALUES // (encoder.width or len(table.names)))
    held = None
    for block in table.blocks():
        for start in range(0, len(block), at_once):
            rows = encoder.encode(block.cut(start, start + at_once))
            held = rows if held is None else held.followed_by(rows)
            while held is not None and _is_due(held, batch):
                step, rest = held.split(min(size, len(held.X) // batch * batch) or len(held.X))
                held = rest if len(rest.block) else None
                yield step
    if held is not None:
        yield held


def _is_due(held: Rows, batch: int) -> bool:
    # Skipped rows wait with their batch, but not in any number.
    return len(held.X) >= batch or not len(held.X) or len(held.block) - len(held.X) > _HELD_ROWS

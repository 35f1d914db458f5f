"""Notes on values that are read as they stand, but may not mean what they say."""

import re
from collections.abc import Sequence

import numpy as np

from kforward._base.errors import Setting
from kforward._table.notes import shown
from kforward._table.text.block import Block
from kforward._table.text.cells import Cells
from kforward._table.text.dates import looks_like_dates
from kforward._table.values import Floats

_SENTINEL = re.compile(r"-?9{2,}(\.9+)?|-9(\.9+)?|-?[78]{3,}|-200|-10{2,}|-3276[78]|32767|65535")


def note_sentinels(
    cells: Cells, column: int, values: Floats, earlier: Sequence[float] = ()
) -> list[float]:
    """A number such as -999, far from the column's others, usually marks a gap.

    Returns the ends of the others' range, which are ``earlier`` for the next block.
    """
    ends = _ends(values, earlier)
    for end in ends:
        if not _SENTINEL.fullmatch(text := f"{end:.15g}"):
            continue
        others = _ends(values[values != end], [value for value in earlier if value != end])
        low, high = others or (end, end)
        lone_sign = end < 0 <= low and np.count_nonzero(values == end) > 1
        if lone_sign or (low < high and max(low - end, end - high) > high - low):
            doubt = f"Column {shown(cells.names[column])} holds {text}, far from its other values. "
            cells.notes.add(doubt, "If that marks a gap, pass ", Setting("missing", text), ".")
            return note_sentinels(cells, column, values[values != end], others)
    return ends


def _ends(values: Floats, earlier: Sequence[float]) -> list[float]:
    ends = [f.reduce(values, initial=np.nan) for f in (np.fmin, np.fmax)]
    known = [float(end) for end in (*ends, *earlier) if end == end]
    return [min(known), max(known)] if known else []


def note_backward_time(cells: Cells, sample: Block, column: int) -> None:
    seconds = cells.dates(sample, column)[0]
    steps = np.diff(seconds[~np.isnan(seconds)])
    if (steps < 0).sum() > max(1, 3 * (steps > 0).sum()):
        cells.notes.add(
            f"Time runs backwards in {shown(cells.names[column])}, so earlier rows are predicted "
            "from later ones. Sort the rows oldest first."
        )


def note_undated_time(cells: Cells, sample: Block, column: int) -> None:
    if looks_like_dates(sample.columns[column], cells.missing, "date"):
        cells.notes.add(
            f"The time {shown(cells.names[column])} was read as plain numbers, with no calendar. "
            "If they are a spreadsheet's days or Unix times, put 'date' in the column's name."
        )

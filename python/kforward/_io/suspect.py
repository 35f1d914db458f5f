"""Notes on values that are read as they stand, but may not mean what they say."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kforward._base.errors import Setting
from kforward._io.block import text_counts
from kforward._table.inference import calendar_of
from kforward._table.notes import Notes, shown
from kforward._table.values import Floats, Times

_SENTINEL = re.compile(r"-?9{2,}(\.9+)?|-9(\.9+)?|-?[78]{3,}|-200|-10{2,}|-3276[78]|32767|65535")


def note_sentinels(
    notes: Notes, name: str, values: Floats, earlier: Sequence[float] = ()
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
            found = f"Column {shown(name)} holds {text}, far from its other values. "
            notes.add(found, "If that marks a gap, pass ", Setting("missing", text), ".")
            return note_sentinels(notes, name, values[values != end], others)
    return ends


def _ends(values: Floats, earlier: Sequence[float]) -> list[float]:
    ends = [f.reduce(values, initial=np.nan) for f in (np.fmin, np.fmax)]
    known = [float(end) for end in (*ends, *earlier) if end == end]
    return [min(known), max(known)] if known else []


def note_backward_time(notes: Notes, name: str, times: Times) -> None:
    steps = np.diff(times.seconds[~times.gaps])
    if not times.clock and (steps < 0).sum() > max(1, 3 * (steps > 0).sum()):
        notes.add(
            f"Time runs backwards in {shown(name)}, so earlier rows are predicted from later "
            "ones. Sort the rows oldest first."
        )


def note_undated_time(notes: Notes, name: str, cells: pa.Array) -> None:
    if calendar_of("date", filter(None, text_counts(cells[:200]))):
        notes.add(
            f"The time {shown(name)} was read as plain numbers, with no calendar. If they are a "
            "spreadsheet's days or Unix times, put 'date' in the column's name."
        )

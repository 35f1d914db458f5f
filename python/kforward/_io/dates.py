"""Arrow's columns as times. Arrow reads ISO 8601, and Python each other text once."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kforward._io.block import distinct
from kforward._table import dates
from kforward._table.values import Floats, Mask, Times
from kforward._table.words import Spelling, tidy

_NO_ZONE, _IN_UTC = pa.timestamp("us"), pa.timestamp("us", "UTC")


def evident_order(cells: pa.Array) -> tuple[str | None, int | None]:
    """The order that a day above 12 shows or, failing that, the first row that needs one."""
    if not pa.types.is_string(cells.type) or are_iso(cells):
        return None, None
    texts, codes = distinct(cells)
    order, ambiguous = dates.date_order_in(map(tidy, texts))
    return order, None if ambiguous is None else int((codes == ambiguous).argmax())


def are_iso(cells: pa.Array) -> bool:
    return any(_cast(cells, kind) is not None for kind in (_NO_ZONE, _IN_UTC))


def _cast(cells: pa.Array, kind: pa.DataType) -> Floats | None:
    try:
        cells[:16].cast(kind, safe=False)  # A cast that fails is slow, so fail early.
        ticks = cells.cast(kind, safe=False).cast(pa.int64())
    except pa.ArrowException:
        return None
    return np.asarray(ticks.to_numpy(zero_copy_only=False) / 1e6)


def read_times(
    cells: pa.Array, find_order: Callable[[], str | None], spelling: Spelling
) -> tuple[Times, Mask]:
    """The values, with NaN where there is none, and which of those cells were unreadable. Only
    text that is not ISO 8601 needs the order of day and month."""
    if not pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.string())
    if not spelling.missing or not pa.types.is_string(cells.type):  # 1900-01-01 may be a gap.
        readable = np.zeros(len(cells), bool)
        if (seconds := _cast(cells, _NO_ZONE)) is not None:
            return Times(seconds, np.full(len(cells), np.nan)), readable
        if (seconds := _cast(cells, _IN_UTC)) is not None:
            return Times(seconds, _offsets(cells)), readable
    raw, codes = distinct(cells)
    texts, order = list(map(tidy, raw)), find_order()
    gaps = np.array([*map(spelling.is_missing_value, texts)])
    seconds, offsets = np.array([dates.moment_of(text, order) for text in texts]).T
    seconds[gaps] = np.nan
    return Times(seconds[codes], offsets[codes]), (np.isnan(seconds) & ~gaps)[codes]


def _offsets(cells: pa.Array) -> Floats:
    """Of ISO 8601 times that all have a zone, which is among their last few characters."""
    ends, codes = distinct(pc.utf8_slice_codeunits(cells, -len("+01:00")))
    zones = (end[max(map(end.rfind, "+-Z")) :] for end in ends)
    return np.array([dates.moment_of(f"00:00{zone}", None)[1] for zone in zones])[codes]

"""Columns of dates and times in text, as seconds since 1970 in UTC. Arrow reads ISO 8601."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kforward._table.dates import (
    CLOCK,
    DAY_FIRST,
    MONTH_FIRST,
    moment_of,
    order_shown,
    parts_of,
    seconds_of,
)
from kforward._table.text.block import distinct
from kforward._table.values import Floats, Mask
from kforward._table.words import Missing, tidy

_DATE_NAME = re.compile(r"(?<![a-z])(date(time)?|timestamp)s?(?![a-z])", re.I)
_ISO = (pa.timestamp("us"), pa.timestamp("us", "UTC"))
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")
_DOTTED_TIME = re.compile(r"([01]?\d|2[0-4])\.[0-5]\d\.[0-5]\d")


def evident_order(cells: pa.Array) -> tuple[str | None, int | None]:
    """The order that a day above 12 shows or, failing that, the first cell that needs to know."""
    if not pa.types.is_string(cells.type) or _cast(cells) is not None:
        return None, None
    texts, codes = distinct(cells)
    doubtful = None
    for n, text in enumerate(texts):
        parts = parts_of(tidy(text))
        if parts and "first" in parts:
            if order := order_shown(parts):
                return order, None
            first, other = int(parts["first"]), int(parts["other"])
            if doubtful is None and first != other and first <= 12:
                doubtful = int((codes == n).argmax())
    return None, doubtful


def dotted_times(cells: pa.Array, missing: Missing) -> str | None:
    """For a column of such as 18.00.00, 'clock' if many of them are no date, or else 'either'."""
    if not pa.types.is_string(cells.type):
        return None
    for part in (cells.drop_null()[:20], cells):
        texts = [text for text in map(tidy, distinct(part)[0]) if not missing.among_values(text)]
        times = list(filter(_DOTTED_TIME.fullmatch, texts))
        if len(times) <= 0.9 * len(texts):
            return None
    no_dates = sum(math.isnan(seconds_of(text, None)) for text in times)
    return CLOCK if 4 * no_dates > len(times) else "either"


def looks_like_dates(cells: pa.Array, missing: Missing, name: str = "") -> bool:
    if pa.types.is_timestamp(cells.type):
        return bool(cells.null_count < len(cells))
    texts = [tidy(text) for text in distinct(cells.drop_null()[:200])[0][:40]]
    texts = [text for text in texts if not missing.among_values(text)]

    def is_date(text: str) -> bool:
        return not all(math.isnan(seconds_of(text, order)) for order in (DAY_FIRST, MONTH_FIRST))

    if not all(map(_NUMBER.fullmatch, texts)):
        return 2 * sum(bool(parts_of(text)) and is_date(text) for text in texts) > len(texts)
    # Only its name tells a count of days from another number, but 20240131 speaks for itself.
    named = _DATE_NAME.search(name)
    return bool(texts) and all((named or parts_of(text)) and is_date(text) for text in texts)


def _cast(cells: pa.Array, kinds: Sequence[pa.DataType] = _ISO) -> Floats | None:
    """Arrow reads ISO 8601, if all cells have a zone or none has."""
    for kind in kinds:
        try:
            cells[:16].cast(kind, safe=False)
            ticks = cells.cast(kind, safe=False).cast(pa.int64())
        except pa.ArrowException:
            continue
        return np.asarray(ticks.to_numpy(zero_copy_only=False) / 1e6)
    return None


def read_offsets(cells: pa.Array, order: str | None) -> Floats:
    """What each cell's zone adds to UTC, or NaN if it has none."""
    if not pa.types.is_string(cells.type) or _cast(cells, _ISO[:1]) is not None:
        return np.full(len(cells), np.nan)
    texts, codes = distinct(cells)
    return np.array([moment_of(tidy(text), order)[1] for text in texts])[codes]


def read_dates(cells: pa.Array, order: str | None, missing: Missing) -> tuple[Floats, Mask]:
    """The values, with NaN where there is none, and which of those cells were unreadable."""
    if not pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.string())
    if not missing.given and (values := _cast(cells)) is not None:
        return values, np.zeros(len(cells), bool)
    raw, codes = distinct(cells)
    texts = list(map(tidy, raw))
    gaps = np.array([missing.among_values(text) for text in texts])
    values = np.where(gaps, np.nan, [seconds_of(text, order) for text in texts])
    return values[codes], (np.isnan(values) & ~gaps)[codes]

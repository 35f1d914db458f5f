"""Arrow's columns as numbers. Arrow reads the plain ones, and Python each other text once."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kforward._io.block import as_mask, distinct
from kforward._table.numbers import ONLY_WITH_MARK, WITH_EITHER_MARK, read_number
from kforward._table.reading import LARGEST
from kforward._table.values import Floats, Mask
from kforward._table.words import Spelling, tidy

_PLAIN = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"


def _has_marks(cells: pa.Array) -> bool:
    """A quick look at the bytes, which spares columns of whole numbers the patterns."""
    data = cells.buffers()[2] if pa.types.is_string(cells.type) else None
    text = data.to_pybytes() if data else b""
    return b"." in text or b"," in text


def evident_mark(cells: pa.Array) -> str | None:
    """The decimal mark that most cells show, if any cell shows one."""
    if not _has_marks(cells):
        return None
    for part in (cells[:200], cells):
        votes = {
            mark: int(as_mask(pc.match_substring_regex(part, pattern)).sum())
            for mark, pattern in ONLY_WITH_MARK.items()
        }
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    return None


def first_ambiguous(cells: pa.Array) -> int | None:
    """The first cell such as 1,234, which is one number in English and another in German."""
    if not _has_marks(cells):
        return None
    ambiguous = as_mask(pc.match_substring_regex(cells, WITH_EITHER_MARK))
    return int(ambiguous.argmax()) if ambiguous.any() else None


def read_numbers(
    cells: pa.Array, mark: str, unit: str, spelling: Spelling, cast: Floats | None = None
) -> tuple[Floats, Mask]:
    """The values, with NaN where there is none, and which of those cells were unreadable.

    ``cast`` may hold ``cast_plain(cells)``.
    """
    unreadable, values = np.zeros(len(cells), bool), None
    if mark == "." or not pa.types.is_string(cells.type):
        values = cast_plain(cells) if cast is None else cast
    if values is None:
        values = _read_untidy(cells.cast(pa.string()), mark, unit, spelling, unreadable)
    if spelling.missing_numbers:
        values = np.where(np.isin(values, spelling.missing_numbers), np.nan, values)
    if max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) > LARGEST:
        huge = np.abs(values) > LARGEST
        return np.where(huge, np.nan, values), unreadable | huge
    return values, unreadable


def cast_plain(cells: pa.Array) -> Floats | None:
    try:
        cells[:16].cast(pa.float64(), safe=False)  # A cast that fails is slow, so fail early.
        return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    except pa.ArrowException:
        return None


def _read_untidy(
    cells: pa.Array, mark: str, unit: str, spelling: Spelling, unreadable: Mask
) -> Floats:
    bare = pc.utf8_trim_whitespace(cells)
    if mark == ",":
        bare = pc.replace_substring(pc.replace_substring(bare, ".", "_"), ",", ".")
    if (whole := cast_plain(bare)) is not None:
        return whole
    plain = as_mask(pc.match_substring_regex(bare, _PLAIN))
    values = np.empty(len(cells))
    values[plain] = bare.filter(pa.array(plain)).cast(pa.float64()).to_numpy()
    texts, codes = distinct(cells.filter(pa.array(~plain)))
    others, wrong = np.full(len(texts), math.nan), np.zeros(len(texts), bool)
    for n, text in enumerate(map(tidy, texts)):
        if spelling.is_missing_value(text):
            continue
        if (value := read_number(text, mark, unit)) is None:
            wrong[n] = True
        else:
            others[n] = value
    values[~plain], unreadable[~plain] = others[codes], wrong[codes]
    return values

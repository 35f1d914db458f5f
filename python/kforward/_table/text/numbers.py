"""Columns of numbers in text. Arrow reads the plain ones."""

import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kforward._base.core import native
from kforward._table.numbers import DURATION_FORM, read_dressed, read_number
from kforward._table.text.block import as_mask, distinct
from kforward._table.values import Floats, Mask
from kforward._table.words import Missing, tidy

_SPACES = " \u00a0\u202f'’"
_SIGN = r"[-+−($€£¥₹ ]*"
_AFTER = r"(?:[eE][-+]?\d+)?[^\d.,]*$"


def _pattern(mark: str, separator: str) -> str:
    """The cells that can be read only with this decimal mark."""
    mark, separator = re.escape(mark), re.escape(separator)
    return (
        rf"^{_SIGN}(?:\d*{mark}(?:\d{{1,2}}|\d{{4,}})|(?:0?|\d{{4,}}){mark}\d+|\d{mark}\d+[eE].\d*"
        rf"|\d{{1,3}}(?:[{separator}{_SPACES}]\d{{3}})+{mark}\d+"
        rf"|\d{{1,3}}(?:{separator}\d{{3}}){{2,}}){_AFTER}"
    )


_ONLY_WITH = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_EITHER = rf"^{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}[^\d.,]*$"
_PLAIN = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"


def _has_marks(cells: pa.Array) -> bool:
    """A quick look at the bytes, which spares columns of whole numbers the patterns."""
    data = cells.buffers()[2] if pa.types.is_string(cells.type) else None
    text = data.to_pybytes() if data else b""
    return b"." in text or b"," in text


def evident_mark(cells: pa.Array) -> str | None:
    """The decimal mark that most of the telling cells have, if any cell tells."""
    if not _has_marks(cells):
        return None
    for part in (cells[:200], cells):
        votes = {
            mark: int(as_mask(pc.match_substring_regex(part, pattern)).sum())
            for mark, pattern in _ONLY_WITH.items()
        }
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    return None


def first_ambiguous(cells: pa.Array) -> int | None:
    """The first cell such as 1,234, which is one number in English and another in German."""
    if not _has_marks(cells):
        return None
    ambiguous = as_mask(pc.match_substring_regex(cells, _EITHER))
    return int(ambiguous.argmax()) if ambiguous.any() else None


def clock_or_duration(cells: pa.Array, missing: Missing) -> str | None:
    """For a column of such as 12:34, 'duration' if no clock shows them all, or else 'either'."""
    if not pa.types.is_string(cells.type):
        return None
    if not any(
        DURATION_FORM.fullmatch(text.strip()) for text in cells.drop_null()[:40].to_pylist()
    ):
        return None
    texts = [text for text in map(tidy, distinct(cells)[0]) if not missing.among_values(text)]
    leads = [int(text.partition(":")[0]) for text in texts if DURATION_FORM.fullmatch(text)]
    if 2 * len(leads) <= len(texts):
        return None
    # A rare 99:00 is more likely a slip.
    return "duration" if 20 * sum(not 0 <= lead <= 24 for lead in leads) > len(leads) else "either"


def common_unit(cells: pa.Array, mark: str) -> str:
    """The unit, if the numbers that have one all have the same and most have one."""
    texts = distinct(cells[:200].drop_null())[0]
    units = [found[1] for text in texts if (found := read_dressed(tidy(text), mark)) and found[1]]
    return units[0] if len(set(units)) == 1 and 2 * len(units) > len(texts) else ""


def read_numbers(
    cells: pa.Array, mark: str, unit: str, missing: Missing, cast: Floats | None = None
) -> tuple[Floats, Mask]:
    """The values, with NaN where there is none, and which of those cells were unreadable.

    ``cast`` may hold ``cast_plain(cells)``.
    """
    unreadable, values = np.zeros(len(cells), bool), None
    if mark == "." or not pa.types.is_string(cells.type):
        values = cast_plain(cells) if cast is None else cast
    if values is None:
        values = _read_untidy(cells.cast(pa.string()), mark, unit, missing, unreadable)
    if missing.numbers:
        values = np.where(np.isin(values, missing.numbers), np.nan, values)
    huge = (values > native.LARGEST_VALUE) | (values < -native.LARGEST_VALUE)
    return (
        (np.where(huge, np.nan, values), unreadable | huge) if huge.any() else (values, unreadable)
    )


def cast_plain(cells: pa.Array) -> Floats | None:
    try:
        cells[:16].cast(pa.float64(), safe=False)  # A cast that fails is slow, so fail early.
        return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    except pa.ArrowException:
        return None


def _read_untidy(
    cells: pa.Array, mark: str, unit: str, missing: Missing, unreadable: Mask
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
        if missing.among_values(text):
            continue
        if (value := read_number(text, mark, unit)) is None:
            wrong[n] = True
        else:
            others[n] = value
    values[~plain], unreadable[~plain] = others[codes], wrong[codes]
    return values

"""Numbers such as -999, which mark a gap without saying so."""

import re
from collections.abc import Sequence

import numpy as np

from kforward._table.values import Floats

# How far from the others each must lie, in units of their range, if it comes once and if it comes
# often. A positive one is often a true value, or the cap on one, as 99999 is on a capital gain.
_APART = (
    (r"-(9{3,}(\.9+)?|99\.9+|[78]{3,}|3276[78])", 1, 0.5),
    (r"9{4,}(\.9+)?|32767|65535", 5, 5),
    (r"-(99?|9\.9+|200|10{2,})", np.inf, 2),
    (r"9{2,3}(\.9+)?|777+|888+", np.inf, 5),
)
_OFTEN = 3


def find_sentinels(values: Floats, earlier: Sequence[float]) -> tuple[list[str], list[float]]:
    """Those that stand clearly apart, and the ends of the others' range, which are ``earlier`` for
    the next block."""
    ends = _ends(values, earlier)
    for end in ends:
        text = f"{end:.15g}"
        for once, often in (apart for form, *apart in _APART if re.fullmatch(form, text)):
            rest, is_often = values[values != end], np.count_nonzero(values == end) >= _OFTEN
            low, high = others = _ends(rest, [e for e in earlier if e != end]) or [end, end]
            is_far = max(low - end, end - high) > (often if is_often else once) * (
                high - low or np.inf
            )
            # In a column that is never negative, however wide.
            if is_far or (low >= 0 and once == 1 and (is_often or low == high)):
                more, ends = find_sentinels(rest, others)
                return [text, *more], ends
    return [], ends


def _ends(values: Floats, earlier: Sequence[float]) -> list[float]:
    ends = [f.reduce(values, initial=np.nan) for f in (np.fmin, np.fmax)]
    known = [float(end) for end in (*ends, *earlier) if end == end]
    return [min(known), max(known)] if known else []

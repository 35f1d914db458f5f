"""From state version 2 to 3: the arrays of linear models and networks."""

import re

from kforward._store.saved import Record, Saved

# A network may be a member of a stream model, so these match under any prefix.
_RENAMED = (
    (r"(head\d+)\.tallied$", r"\1.has_bytes"),
    (r"(head\d+)\.tally\.", r"\1.bytes."),
    (r"relevant\.views\.", "relevant.transforms."),
)


def lift(record: Record, state: Saved) -> None:
    for old in list(state.arrays):
        new = old
        for pattern, replacement in _RENAMED:
            new = re.sub(pattern, replacement, new)
        state.arrays[new] = state.arrays.pop(old)

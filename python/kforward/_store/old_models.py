"""From state version 2 to 3: the arrays of linear models, networks and sparse GPs."""

import re

import numpy as np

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
        # A sparse GP and a stream's design took weights as they were given.
        if found := re.fullmatch(r"(.*)dropped_moves|(.*design\.)spread", old):
            state.arrays[f"{found[1] or found[2] or ''}unit_weight"] = np.ones((1, 1))

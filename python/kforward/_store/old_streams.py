"""From state version 2 to 3: the arrays of the stream estimators' core."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward._store.saved import Record, Saved

_RENAMED = {
    "design.inputs.woken": "design.inputs.late_columns",
    "design.inputs.energy": "design.inputs.total_variance",
    "ensemble.wild": "ensemble.outliers",
    "ensemble.seats": "ensemble.members",
    "ensemble.negative": "ensemble.bands.has_negative",
    "ensemble.squares": "ensemble.bands.mean_square",
    "ensemble.squares_count": "ensemble.bands.sizes",
    "ensemble.stretch": "ensemble.bands.stretch",
    "ensemble.window": "ensemble.bands.window",
    "ensemble.window_length": "ensemble.bands.window_length",
}


def lift(record: Record, state: Saved) -> None:
    arrays = state.arrays
    if "committee.seats" not in arrays:
        return
    state.values["encoder"] = state.values.pop("table_encoder")
    for old in list(arrays):
        name = re.sub(r"^committee\.", "ensemble.", old)
        arrays[_RENAMED.get(name, name)] = arrays.pop(old)
    arrays["ensemble.bands.has_labels"] = np.sign(arrays["ensemble.learned"])
    arrays["pending.any"] = np.zeros((1, 1))  # That of Online, which now wraps this core too.
    arrays["totals"] = arrays["totals"].T.copy()
    arrays |= _pending("metrics", arrays.pop("marks"))
    arrays |= _pending("ensemble.pending", arrays.pop("ensemble.waiting"))

    # An input's place now comes before its scale, and a profile's error before its means. A series
    # has means too, and had such an error, which nothing used.
    arrays["design.inputs.columns"] = _moved(arrays["design.inputs.columns"], 5, 1)
    for name in arrays:
        if re.fullmatch(r"ensemble\.history\.profile\d+", name):
            arrays[name] = _moved(arrays[name], 4, 2)
    unused = -1 - 2 * int(arrays["design.slots"].item())
    arrays["ensemble.history.series"] = np.delete(arrays["ensemble.history.series"], unused, axis=1)


def _pending(name: str, rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Each of the latest rows had one entry, the oldest first. Now each has its age."""
    if not len(rows):
        return {f"{name}.any": np.zeros((1, 1))}
    return {
        f"{name}.any": np.ones((1, 1)),
        f"{name}.rows": np.c_[np.arange(len(rows), 0, -1), rows],
    }


def _moved(table: NDArray[Any], column: int, to: int) -> NDArray[Any]:
    return np.insert(np.delete(table, column, axis=1), to, table[:, column], axis=1)

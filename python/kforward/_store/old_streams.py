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
_NO_TIME = -(2.0**53)
_NEW_ZEROS = (
    *("delay_months", "delay_seconds", "delay_by_wall", "ensemble.any_recorded"),
    *("ensemble.bands.tried", "ensemble.bands.missed"),
    *("ensemble.any_peaks", "ensemble.explained", "ensemble.persistence"),
    *(f"design.timing.{name}" for name in ("clocked", "regular", "has_ties", "by_wall", "lead")),
    *(f"ensemble.history.{name}" for name in ("entered", "runs", "lasting_runs", "has_peaks")),
)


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
    _add_time(arrays, bool(state.values["plan"].get("robust")))


def _add_time(arrays: dict[str, NDArray[Any]], robust: bool) -> None:
    """It gets no clock, and no row is far: it counts rows as it did, until its next design."""
    classes = int(arrays["ensemble.classes"].item())
    arrays["design.timing.interval"] = arrays.pop("design.interval")
    scalars = dict.fromkeys(_NEW_ZEROS, 0.0)
    scalars |= {"design.timing.slack": 1, "design.timing.crowd": 1, "design.timing.reach": 10_000}
    scalars |= dict.fromkeys(["last_time", "last_wall", "ensemble.shared_at"], _NO_TIME)
    if not classes and arrays["design.serial"].item():
        scalars["ensemble.ahead.has_begun"] = 0
    arrays |= {name: np.full((1, 1), float(value)) for name, value in scalars.items()}
    arrays |= {name: np.zeros((0, 1)) for name in ("design.timing.seasons", "repeats")}
    arrays["ensemble.members"] = np.insert(arrays["ensemble.members"], 8, 0, axis=1)  # Unhurried.
    arrays["ensemble.history.series"] = _extended(arrays["ensemble.history.series"], *[0] * 12)

    # The seasonal error, whether the row has a label, and its time.
    totals, moment = arrays["totals"], (_NO_TIME, _NO_TIME)
    arrays["totals"] = _extended(totals, totals[:, 2], 0, *moment)
    if (metrics := arrays.get("metrics.rows")) is None:
        return
    held = arrays["held"]
    has_label = held[-len(metrics) :, -1] > 0 if len(held) else metrics[:, 1]
    arrays["metrics.rows"] = _extended(metrics, metrics[:, 3], has_label, *moment)
    # A forecast's place in its series, its time and its value; it is no peak, and has no trial.
    pending = arrays["ensemble.pending.rows"]
    value = 0 if classes else pending[:, 2 + len(arrays["ensemble.members"])]
    # After four flags and sizes come its marks and its trial.
    rest = 4 + 77 * robust + 74 * ("ensemble.ahead.has_begun" in arrays)
    arrays["ensemble.pending.rows"] = _extended(pending, *[0] * 7, *moment, value, *[0] * rest)


def _extended(table: NDArray[Any], *columns: Any) -> NDArray[Any]:
    return np.column_stack([table, *(np.broadcast_to(own, len(table)) for own in columns)])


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

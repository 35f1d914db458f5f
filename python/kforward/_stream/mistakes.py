"""Tables and labels that a stream model could take in silence, and get wrong."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward._base.errors import InputError
from kforward._data import arrays
from kforward._data.arrays import Floats, Mask
from kforward._data.labels import label_keys
from kforward._table.encoding import GAP_KEY, Encoded
from kforward._table.notes import shown
from kforward._table.raw import Raw
from kforward._table.reading import as_list

_ROWS_COMPARED, _FEWEST_CHANGES = 256, 4


def unlabelled(labels: NDArray[Any], missing: Mask | None) -> Mask | None:
    """The ``missing`` rows, and those with blank text. That is how a file says that it has no
    label, and how a model says "no class yet". Infinity says neither, and is refused."""
    for row in () if missing is None else map(int, np.flatnonzero(missing)):
        if not arrays.is_missing(labels.flat[row]):
            raise InputError(
                f"y has infinity at row {row}. For a label that is unknown, pass NaN or None.",
                row=row,
            )
    if labels.dtype.kind not in "OU":
        return missing
    cells = labels.tolist()
    if not (blanks := {cell for cell in set(cells) if isinstance(cell, str) and not cell.strip()}):
        return missing
    blank = np.fromiter(map(blanks.__contains__, cells), bool, len(cells))
    return blank if missing is None else blank | missing


def warn_of_target_in(raw: Raw, labels: NDArray[Any], weights: Floats) -> None:
    """A column of earlier labels differs wherever the label changes, so it is never taken."""
    rows = np.flatnonzero(weights[:_ROWS_COMPARED])
    known = labels.ravel()[rows]
    if np.count_nonzero(known[1:] != known[:-1]) < _FEWEST_CHANGES:
        return
    start, keys = raw.cut(0, _ROWS_COMPARED), label_keys(known)
    for place, name in enumerate(raw.names or ()):
        cells = as_list(start.cells(place))
        if all(_is_label(cells[row], key) for row, key in zip(rows, keys, strict=True)):
            warnings.warn(
                f"Column {shown(name)} of X is the same as y, so the model is shown each answer "
                "before it predicts. Drop the column: the model finds its own lags.",
                stacklevel=2,
            )
            return


def warn_of_order(rows: Encoded) -> None:
    if (place := rows.encoder.time_input) is None or len(rows.keys) < 16:
        return
    times = rows.keys[:, place]
    steps = np.diff(times[times != GAP_KEY])
    if (steps < 0).sum() > max(8, 20 * (steps > 0).sum()):
        warnings.warn(
            f"Column {rows.encoder.input_names[place]!r} runs backwards in time, so the model "
            "would learn to predict the past from the future. Sort the rows by it, oldest first.",
            stacklevel=2,
        )


def _is_label(cell: object, label: object) -> bool:
    return isinstance(cell, str | int | float) and cell == label

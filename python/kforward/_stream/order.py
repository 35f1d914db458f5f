"""The order in which `fit` takes a table's rows."""

import numpy as np
from numpy.typing import NDArray

from kforward._data.arrays import Floats


def time_order(times: Floats) -> NDArray[np.intp] | None:
    """The rows from the oldest, or None to take them as they are. NaN is a row with no time.

    Times that repeat and seldom fall are series under each other, or a clock that was reset.
    Sorting those would shuffle their histories together.
    """
    dated = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[dated])
    falls, rises = np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)
    if falls == 0:
        return None
    if rises == 0:  # Newest first, and so are the rows that share a time.
        return np.arange(len(times))[::-1]
    # In a shuffled table half of the steps fall. In stacked series of three rows, a third do.
    if falls < 0.4 * (falls + rises) and len(np.unique(times[dated])) < len(dated):
        return None
    # A row with no time stays behind the row before it.
    leaders = dated[np.maximum(0, np.searchsorted(dated, np.arange(len(times)), "right") - 1)]
    return np.argsort(times[leaders], kind="stable")

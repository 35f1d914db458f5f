"""Where a call's rows stand in the stream, for a `prequential` whose labels are late or missing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward._data import arrays
from kforward._data.arrays import Mask


@dataclass(frozen=True)
class Timing:
    """See cpp/kforward/online/online.hpp."""

    length: int  # The caller's rows, of which skipped ones count toward the delay too.
    places: NDArray[np.intp] | None  # Of the labelled rows, and then of the unlabelled ones.
    unlabelled: Any  # Rows for the core, or None.

    @classmethod
    def of(cls, rows: arrays.Table, kept: Mask | None, unlabelled: Mask | None) -> "Timing":
        places = None if kept is None else np.flatnonzero(kept)
        if places is None or unlabelled is None or not unlabelled.any():
            return cls(rows.shape[0], places, None)
        places = np.concatenate([places, np.flatnonzero(unlabelled)])
        return cls(rows.shape[0], places, arrays.for_core(rows[unlabelled]))

    def put_back(self, values: NDArray[Any]) -> NDArray[Any]:
        """An output of the core, with a row for each of the caller's."""
        if self.places is None:
            return values
        answered = np.zeros(self.length, bool)
        answered[self.places] = True
        return arrays.put_back(values[np.argsort(self.places, kind="stable")], answered)

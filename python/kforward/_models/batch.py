"""One call's rows, targets and weights, checked against each other."""

from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from kforward._base.core import native
from kforward._data import arrays
from kforward._data.arrays import Floats, Mask, Table, for_core, is_ordinary
from kforward._data.columns import Columns
from kforward._data.frames import Tabular
from kforward._models.state import O
from kforward._models.timing import Timing


@dataclass
class Batch(Generic[O]):
    """One call's rows, checked, without those that are skipped."""

    rows: Table
    targets: NDArray[Any]  # n × m values, or n class numbers
    weights: Floats | None
    kept: Mask | None
    columns: Columns
    outputs: O  # The model's outputs once it has learned these rows.
    extreme: bool  # As for State.
    all_rows: Table  # With the skipped ones.
    incomplete: Mask | None  # Those of all the rows that lack an input.
    timing: Timing | None = None

    @property
    def is_empty(self) -> bool:
        return len(self.targets) == 0

    @property
    def has_weight(self) -> bool:
        return not self.is_empty and (self.weights is None or bool(self.weights.any()))

    def set_targets(self, targets: NDArray[Any], weights: Floats | None) -> None:
        """Take them as the outputs have prepared them for the core."""
        if weights is not None:
            weights = np.where(weights < native.SMALLEST_WEIGHT, 0.0, weights)
            self.extreme |= not is_ordinary(weights[:, None])
        self.extreme |= targets.ndim == 2 and not is_ordinary(targets)
        self.targets, self.weights = targets, weights

    def set_timing(self, delay: int, probabilities: bool, predicts_unlabelled: bool) -> None:
        unlabelled = None
        if predicts_unlabelled and self.kept is not None:
            unlabelled = ~self.kept if self.incomplete is None else ~self.kept & ~self.incomplete
        if delay or probabilities or unlabelled is not None:
            self.timing = Timing.of(self.all_rows, self.kept, unlabelled, delay, probabilities)

    def for_core(self) -> tuple[Any, NDArray[Any], Floats | None]:
        return for_core(self.rows), self.targets, self.weights


def read_batch(
    rows: Table,
    columns: Columns,
    y: Tabular,
    sample_weight: Tabular,
    kind: type[O],
    known: O | None,
    skips: bool,
) -> Batch[O]:
    """Its targets and weights are still the caller's: the outputs have yet to prepare them."""
    ordinary = is_ordinary(rows)  # Most rows need no second look.
    no_row = None if ordinary else arrays.find_missing(rows, "X", skips, columns.names)
    outputs, targets, no_target = kind.read(y, rows.shape[0], skips, known)
    weights, no_weight = arrays.read_weights(sample_weight, rows.shape[0], skips)
    kept = arrays.rows_kept(no_row, no_target, no_weight)
    all_rows = rows
    if kept is not None:
        rows, targets = rows[kept], targets[kept]
        weights = None if weights is None else weights[kept]
    extreme = not (ordinary or is_ordinary(rows))
    return Batch(rows, targets, weights, kept, columns, outputs, extreme, all_rows, no_row)

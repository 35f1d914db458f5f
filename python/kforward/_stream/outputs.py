"""The outputs of the two stream estimators."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from kforward._base.errors import InputError, Setting
from kforward._base.hints import Self
from kforward._data.arrays import Floats, Mask
from kforward._models.batch import Results
from kforward._models.labels import Labels
from kforward._models.outputs import Given
from kforward._models.targets import Targets

_MOST_CLASSES = 2000  # Each row costs time for every class.


class StreamTarget(Targets):
    details: ClassVar = ("values", "deviations")  # The core's names for all that it can predict.

    @classmethod
    def read(
        cls, y: object, rows: int, skip: bool, known: Self | None
    ) -> tuple[Self, NDArray[Any], Mask | None]:
        targets, values, missing = super().read(y, rows, skip, known)
        if targets.count > 1:
            raise InputError(
                f"y has {targets.count} columns, but StreamRegressor forecasts one target. Use a "
                "model for each, or put the series under each other and name them in ",
                Setting("by"),
                ".",
            )
        if not targets.flat:
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
            targets = replace(targets, flat=True)
        return targets, values, missing

    def decode_details(self, results: Results) -> tuple[Floats, ...]:
        """An array for each column of the core's outputs."""
        return tuple(np.ascontiguousarray(column) for part in results for column in part.T)


class StreamLabels(Labels):
    @classmethod
    def read(
        cls, y: object, rows: int, skip: bool, known: Self | None
    ) -> tuple[Self, NDArray[Any], Mask | None]:
        classes, labels, missing = super().read(y, rows, skip, known)
        if not len(classes) and labels.dtype.kind in "OU":  # Even gaps tell what "no class" is.
            classes = cls(labels[:0])
        return classes, labels, missing

    def prepare(
        self, y: NDArray[Any], weights: Floats | None, given: Given, whole: bool
    ) -> tuple[Self, NDArray[Any], Floats | None]:
        classes, numbers, weights = super().prepare(y, weights, given, whole)
        if len(classes) > max(len(self), _MOST_CLASSES):
            raise InputError(
                f"y would bring the classes to {len(classes):,}, and StreamClassifier takes at "
                f"most {_MOST_CLASSES:,}. Check that y is not a column of identifiers or amounts."
            )
        runs = 1 + np.count_nonzero(np.diff(numbers)) if whole else 0
        if len(numbers) >= 32 and runs == len(classes) > 1:
            warnings.warn(
                "The rows are sorted by class, and a stream model takes their order for time: it "
                "will favour the last class. Unless this is their real order, shuffle them.",
                stacklevel=2,
            )
        return classes, numbers, weights

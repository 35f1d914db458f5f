"""How each class came to be in a model, which `unlearn` needs in order to be exact."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward._base.core import native
from kforward._data.arrays import Floats

# In place of a factor.
NO_ROWS, MIXED = -1.0, -2.0

_FACTOR, _WEIGHTED, _WEIGHTLESS, _DECLARED = range(4)


@dataclass(frozen=True)
class ClassHistory:
    """A column for each class: the factor from ``class_weight`` that all its rows had, whether it
    has rows of positive weight, how many it has of weight 0, and whether it was declared."""

    table: Floats

    @classmethod
    def blank(cls, classes: int) -> "ClassHistory":
        table = np.zeros((4, classes))
        table[_FACTOR] = NO_ROWS
        return cls(table)

    def fits(self, classes: int) -> bool:
        if self.table.shape != (4, classes):
            return False
        marks = np.isin(self.factors, (NO_ROWS, MIXED))
        return bool((marks | (self.factors >= 0)).all() and (self.table[1:] >= 0).all())

    @property
    def factors(self) -> Floats:
        return np.asarray(self.table[_FACTOR])

    @property
    def has_weight(self) -> NDArray[np.bool_]:
        return np.asarray(self.table[_WEIGHTED] > 0)

    def steady_factors(self) -> list[float]:
        """For each class, the factor with which one more row would change nothing here; MIXED if
        any would do."""
        return list(np.where(self.has_weight, self.factors, NO_ROWS).tolist())

    def select(self, places: list[int]) -> "ClassHistory":
        """A place of -1 stands for a new class."""
        return ClassHistory(np.hstack([self.table, self.blank(1).table]).take(places, axis=1))

    def grouped(self, groups: NDArray[Any]) -> "ClassHistory":
        """Each class joins the one that ``groups`` names for it."""
        table = self.blank(groups.max() + 1).table
        for number, group in enumerate(groups):
            table[:, [group]] = (
                ClassHistory(table[:, [group]]) + ClassHistory(self.table[:, [number]])
            ).table
        return ClassHistory(table)

    def __add__(self, other: "ClassHistory") -> "ClassHistory":
        ours, theirs = self.factors, other.factors
        agreed = (ours == theirs) | (theirs == NO_ROWS)
        table = np.maximum(self.table, other.table)
        table[_FACTOR] = np.where(agreed, ours, np.where(ours == NO_ROWS, theirs, MIXED))
        table[_WEIGHTLESS] = self.table[_WEIGHTLESS] + other.table[_WEIGHTLESS]
        return ClassHistory(table)

    def _of_rows(self, numbers: NDArray[Any], weights: Floats | None, factors: Floats) -> Floats:
        table = self.blank(len(factors)).table
        rows = np.bincount(numbers, minlength=len(factors))
        if weights is not None:
            table[_WEIGHTLESS] = np.bincount(
                numbers[weights < native.SMALLEST_WEIGHT], minlength=len(factors)
            )
        table[_FACTOR] = np.where(rows > 0, factors, NO_ROWS)
        table[_WEIGHTED] = rows > table[_WEIGHTLESS]
        return table

    def with_rows(
        self, numbers: NDArray[Any], weights: Floats | None, factors: Floats
    ) -> "ClassHistory":
        # Most calls only add rows of full weight to classes that have such rows already.
        if weights is None and self.steady_factors() == factors.tolist():
            return self
        return self + ClassHistory(self._of_rows(numbers, weights, factors))

    def with_declared(self, numbers: NDArray[Any]) -> "ClassHistory":
        table = self.table.copy()
        table[_DECLARED, numbers] = 1
        return ClassHistory(table)

    def without_rows(
        self, numbers: NDArray[Any], weights: Floats | None, emptied: list[int]
    ) -> tuple["ClassHistory", list[int]]:
        """Also returns the classes that remain. The ``emptied`` have no weight left."""
        table, removed = self.table.copy(), self._of_rows(numbers, weights, self.factors)
        table[_WEIGHTLESS] = np.maximum(table[_WEIGHTLESS] - removed[_WEIGHTLESS], 0)
        table[_WEIGHTED, emptied] = 0
        has_rows = table[_WEIGHTED] + table[_WEIGHTLESS] > 0
        table[_FACTOR, ~has_rows] = NO_ROWS
        remains = has_rows | (table[_DECLARED] > 0) | ~np.isin(np.arange(len(has_rows)), numbers)
        return ClassHistory(table), np.flatnonzero(remains).tolist()

"""Classes whose ``class_weight`` scales their scores and weighs no row, so that the sums of rows
stay whole numbers. See cpp/kforward/forward/decoder.hpp."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward._base.errors import InputError, Setting
from kforward._base.hints import Self
from kforward._data.arrays import Floats
from kforward._models import class_weights
from kforward._models.class_history import NO_ROWS
from kforward._models.outputs import Given
from kforward._models.tags import LabelsOrTags


class BoostedLabels(LabelsOrTags):
    """A stored model may have classes whose rows were weighed. Those go on in that way, and a boost
    makes up only the difference."""

    def prepare(
        self, y: NDArray[Any], weights: Floats | None, given: Given, whole: bool
    ) -> tuple[Self, NDArray[Any], Floats | None]:
        class_weight = given["class_weight"]
        # Beside rebalancing, "balanced" does nothing, and so needs no other rows.
        is_idle = class_weight == "balanced" and bool(given["rebalance"])
        prepared = super().prepare(y, weights, given, whole or is_idle)
        if whole and not class_weights.given_factors(class_weight, prepared[0]).any():
            raise InputError(Setting("class_weight"), " is 0 for every class, which leaves none.")
        return prepared

    def _row_factors(self, class_weight: object) -> Floats:
        return self._steady_factors(super()._row_factors(class_weight))

    def _steady_factors(self, otherwise: Floats) -> Floats:
        factors = np.where(self.history.factors == NO_ROWS, 1.0, self.history.factors)
        return np.where(factors > 0, factors, otherwise)

    def _balancing(self, numbers: NDArray[Any], weights: Floats | None) -> tuple[Floats, Floats]:
        return np.ones(len(self)), np.ones(len(self))

    def check_changes(self, old: Given, new: Given) -> None:
        if new["class_weight"] is not old.get("class_weight"):
            class_weights.check_keys(new["class_weight"], self, False)

    def inform(self, core: Any, given: Given) -> None:
        wanted = class_weights.given_factors(given["class_weight"], self)
        if given["class_weight"] == "balanced" and not given["rebalance"]:
            wanted = class_weights.balanced_factors(core.describe("class_counts")[0][0])
        factors = self._steady_factors(wanted)
        core.boost_classes(np.divide(wanted, factors, np.ones(len(self)), where=factors > 0))

"""The core's results. See Record in cpp/kforward/rolling/statistics.hpp."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward._data.arrays import Floats

REASONS = (
    *("", "constant target", "no degrees of freedom"),
    *("collinear columns", "constant column", "too few rows"),
)
_FORECAST, _STATUS, _R2, _INTERCEPT = range(4)
_STATUS_STEP = 8


@dataclass(frozen=True)
class Records:
    """The last axis of ``values`` is one record. Most fields are views of it."""

    values: Floats
    features: int

    @property
    def _errors(self) -> int:
        return _INTERCEPT + 1 + self.features

    @property
    def forecast(self) -> Floats:
        return self.values[..., _FORECAST]

    @property
    def n_rows(self) -> NDArray[np.int64]:
        return self.values[..., _STATUS].astype(np.int64) // _STATUS_STEP

    @property
    def _reason_number(self) -> NDArray[np.int64]:
        return self.values[..., _STATUS].astype(np.int64) % _STATUS_STEP

    @property
    def reason(self) -> Any:
        return np.array(REASONS, object)[self._reason_number]

    @property
    def has_constant_target(self) -> NDArray[np.bool_]:
        return np.asarray(self._reason_number == REASONS.index("constant target"))

    @property
    def r2(self) -> Floats:
        return self.values[..., _R2]

    @property
    def intercept(self) -> Floats:
        return self.values[..., _INTERCEPT]

    @property
    def coef(self) -> Floats:
        return self.values[..., _INTERCEPT + 1 : self._errors]

    @property
    def intercept_std(self) -> Floats:
        return self.values[..., self._errors]

    @property
    def coef_std(self) -> Floats:
        return self.values[..., self._errors + 1 :][..., : self.features]

    @property
    def sigma(self) -> Floats:
        return self.values[..., self._errors + 1 + self.features]

    def freedom(self, has_intercept: bool) -> NDArray[Any]:
        """The degrees of freedom of the residuals."""
        if self.values.shape[-1] > self._errors + 2 + self.features:
            return self.values[..., -1]
        return self.n_rows - (self.features + has_intercept)

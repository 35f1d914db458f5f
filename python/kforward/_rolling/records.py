"""The core's results. See cpp/kforward/kernels/rolling/record.hpp."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward._data.arrays import Floats

REASONS = (
    *("", "constant target", "no degrees of freedom"),
    *("collinear columns", "constant column", "too few rows"),
)
_STATUS_STEP = 8
# In their order. A record ends after `coef` if it has no errors, and after `sigma` unless a penalty
# or a half-life makes the degrees of freedom fractional.
_FIELDS = ("forecast", "status", "r2", "intercept", "coef", "intercept_std", "coef_std", "sigma")


@dataclass(frozen=True)
class Records:
    """The last axis of ``values`` is one record. Each of its fields is an attribute, and a view."""

    values: Floats
    features: int

    def __getattr__(self, name: str) -> Floats:
        if name not in _FIELDS:
            raise AttributeError(name)
        earlier = _FIELDS[: _FIELDS.index(name)]
        at = sum(self.features if field.startswith("coef") else 1 for field in earlier)
        return self.values[..., slice(at, at + self.features) if name.startswith("coef") else at]

    @property
    def n_rows(self) -> NDArray[np.int64]:
        return self.status.astype(np.int64) // _STATUS_STEP

    @property
    def reason(self) -> Any:
        return np.array(REASONS, object)[self.status.astype(np.int64) % _STATUS_STEP]

    @property
    def has_constant_target(self) -> NDArray[np.bool_]:
        return np.asarray(self.status % _STATUS_STEP == REASONS.index("constant target"))

    def freedom(self, has_intercept: bool) -> NDArray[Any]:
        """The degrees of freedom of the residuals."""
        if self.values.shape[-1] > len(_FIELDS) + 2 * (self.features - 1):
            return self.values[..., -1]
        return self.n_rows - (self.features + has_intercept)

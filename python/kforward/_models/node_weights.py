"""A network's ``coef_``."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from kforward._base.errors import InputError
from kforward._data.arrays import Floats


class _RankingError(InputError, AttributeError):
    """As an AttributeError, it lets `numpy.ndim` convert the weights and ask again."""


class NodeWeights(NDArrayOperatorsMixin):
    """An array in all but ``ndim``. scikit-learn's selectors take any ``coef_`` for a weight of
    each input and offer no hook, but they ask for that first."""

    def __init__(self, values: Floats) -> None:
        self._values = values

    def __getattr__(self, name: str) -> Any:
        if name == "ndim":
            raise _RankingError(
                "A network's coef_ weighs its nodes, so it cannot rank the features. Pass "
                "importance_getter='feature_importances_', or use permutation_importance. For a "
                "plain array, use numpy.asarray(model.coef_)."
            )
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._values, name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self._values, dtype) if copy else np.asarray(self._values, dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        plain = (each._values if isinstance(each, NodeWeights) else each for each in inputs)
        if "out" in options:  # As in ``weights *= 2``.
            options["out"] = tuple(map(np.asarray, options["out"]))
        return getattr(ufunc, method)(*plain, **options)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        return self._values[index]

    def __repr__(self) -> str:
        return repr(self._values)

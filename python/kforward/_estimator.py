"""What every estimator shares: its lock, its learned state, and how that state is copied."""

import inspect
import threading
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from kforward._base.files import PathName
from kforward._inputs import Columns

State = TypeVar("State")

# Plain values (None, bool, int, float, str, lists and dicts of them), and named arrays.
Exported = tuple[dict[str, Any], dict[str, NDArray[Any]]]

STATE_VERSION = 1


class StreamEstimator(BaseEstimator, Generic[State]):
    """All that a model has learned is one object, so that replacing it is atomic."""

    _state: State | None = None

    def _export(self, state: State) -> Exported:
        """The state, free of anything that depends on the instruction set."""
        raise NotImplementedError

    def _restore(self, values: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> State:
        """The inverse of ``_export``. Raises ValueError if the parts do not fit together."""
        raise NotImplementedError

    def _columns(self, state: State) -> Columns:
        raise NotImplementedError

    def _adopt(self, state: State) -> None:
        self._state = state

    def _set_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's ``locals()`` unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    @property
    def _lock(self) -> "threading.RLock":
        # scikit-learn forbids other state in __init__. setdefault is atomic, so two threads that
        # race for the first call still get one lock.
        return cast("threading.RLock", self.__dict__.setdefault("_rlock", threading.RLock()))

    def _fitted(self) -> State:
        if self._state is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call fit, partial_fit or "
                "learn_one first."
            )
        return self._state

    def _current(self) -> State:
        """The state, once any change of parameters has taken effect. Hold the lock."""
        return self._fitted()

    def save(self, path: PathName) -> None:
        """Write the parameters and all that was learned to a file, which `kforward.load` opens.

        The file holds no pickle, and equal models give equal bytes. It is replaced atomically: a
        kill or a full disk leaves the old one whole.

        Parameters
        ----------
        path : str or path-like
            By convention it ends in ``.kf``.

        Raises
        ------
        ValueError
            If a parameter is invalid, or a label or parameter is of a type that cannot be saved.
        """
        from kforward._checkpoint import write  # It imports the estimators.

        write(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    @property
    def n_features_in_(self) -> int:
        """The number of input columns."""
        return self._columns(self._fitted()).count

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The input columns' names, if the model first learned from a dataframe."""
        names = self._columns(self._fitted()).names
        if names is None:
            raise AttributeError("feature_names_in_: the model learned from unnamed columns.")
        return np.array(names, dtype=object)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            private = ("_rlock", "_state", "_quick")
            pickled = {key: value for key, value in self.__dict__.items() if key not in private}
            if self._state is not None:
                pickled["_exported"] = (STATE_VERSION, *self._export(self._state))
            return pickled

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        # A parameter that was added after the pickle was made takes its default.
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if name not in pickled and parameter.default is not parameter.empty:
                self.__dict__[name] = parameter.default
        self.__dict__.update(pickled)
        if exported := self.__dict__.pop("_exported", None):
            version, values, arrays = exported
            if version > STATE_VERSION:
                raise ValueError("This model was pickled by a newer kforward. Upgrade to open it.")
            self._adopt(self._restore(values, arrays))
        self._lock  # noqa: B018  (Made now, so that a first prediction leaves __dict__ alone.)

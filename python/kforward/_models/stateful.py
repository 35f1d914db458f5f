"""What every estimator and the encoder share: checked parameters, one guarded state, and saving."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from kforward._base import plans
from kforward._base.errors import DamageError, InputError
from kforward._base.files import PathName
from kforward._base.hints import Self
from kforward._base.parameters import Plan, Table
from kforward._base.plans import Settings
from kforward._models import describing, locks
from kforward._models.outputs import Quick
from kforward._models.reader import Reader
from kforward._store import checkpoint, pickles
from kforward._store.saved import Record, Saved

CLOSED = Quick()

_SHOWN = ("n_features_in_", "feature_names_in_", "classes_", "n_samples_seen_", "n_pending_")


@dataclass
class State:
    """All that has been learned. It is one object, so that replacing it is atomic."""

    settings: Settings
    reader: Reader
    # False from the moment that a parameter is set, until it is compared with the settings.
    checked: bool = field(default=True, kw_only=True)

    def under(self, settings: Settings) -> Self:
        """The state, or a copy of it, once a change that is allowed has taken effect."""
        self.settings, self.checked = settings, True
        return self

    def begin_call(self) -> None:
        """Look up what may have changed outside the model."""

    def quick(self, lock: AbstractContextManager[object]) -> Quick:
        """The single-row calls, which need no checks."""
        return CLOSED

    def export(self) -> Saved:
        settings = {"plan": dict(self.settings.plan), "resolved": list(self.settings.resolved)}
        return self.reader.export() | Saved(settings)


@dataclass(frozen=True)
class Parts:
    """What a class is composed of."""

    parameters: Table
    reader: Reader  # With no columns yet.

    def settle(self, plan: Plan) -> Plan:
        return plan

    def restore(self, settings: Settings, saved: Saved) -> State:
        return State(settings, self.reader.restore(saved, settings), checked=False)


S = TypeVar("S", bound=State)


class Stateful(BaseEstimator, Generic[S]):
    """A subclass names its ``_parts``. It overrides no private method: what differs is a part."""

    _parts: Parts
    _state: S | None = None
    _quick = CLOSED

    # Parameters.

    def _set_parameters(self, arguments: dict[str, object]) -> None:
        """Store a constructor's ``locals()`` unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_") or locks.ATTRIBUTE not in vars(self):  # Or it was never used.
            super().__setattr__(name, value)
            return
        with self._lock:  # A call in progress would adopt a state that misses the change.
            super().__setattr__(name, value)
            if self._state is not None:
                self._state.checked = False
                self._quick = CLOSED

    def _settings(self, last: Settings | None = None) -> Settings:
        """The parameters, checked: for a new state, or for one that had the ``last`` settings."""
        table, owner = self._parts.parameters, type(self).__name__
        # A subclass's constructor may leave some out.
        given = {each.name: getattr(self, each.name, each.default) for each in table}
        return plans.make_settings(owner, table, given, self._parts.settle, last)

    def _plan(self) -> Plan:
        """See interface.py."""
        return self._settings().plan

    # The state.

    @property
    def _lock(self) -> AbstractContextManager[object]:
        return locks.lock_of(self)

    def _fitted(self) -> S:
        if self._state is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call fit or partial_fit "
                "first."
            )
        return self._state

    def _current(self) -> S:
        """The state, once any change of parameters has taken effect. Hold the lock."""
        state = self._fitted()
        if not state.checked:
            settings = self._settings(state.settings)
            plans.check_changes(self._parts.parameters, state.settings.plan, settings.plan)
            self._adopt(state := state.under(settings))
        state.begin_call()
        return state

    def _continued(self) -> S | None:
        """The same, or None before any learning."""
        return None if self._state is None else self._current()

    def _adopt(self, state: S) -> None:
        self._quick = CLOSED
        self._state = state
        self._quick = state.quick(self._lock)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    @property
    def n_features_in_(self) -> int:
        """The number of input columns."""
        return self._fitted().reader.columns.count

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The input columns' names, if the first rows had names."""
        names = self._fitted().reader.columns.names
        if names is None:
            raise AttributeError("feature_names_in_: the model learned from unnamed columns.")
        return np.array(names, dtype=object)

    def _get_fitted_attr_html(self, *arguments: Any, **named: Any) -> Any:
        """For a notebook, scikit-learn would read every attribute. Most of ours solve the model,
        and refuse while a parameter is set to a value that it cannot take."""
        shown = {name: getattr(self, name) for name in _SHOWN if hasattr(self, name)}
        return BaseEstimator._get_fitted_attr_html(SimpleNamespace(**shown), *arguments, **named)

    __dir__ = object.__dir__  # scikit-learn's reads them too, at each completion of a name.

    # Files and pickles.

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
        self._save_with(path, {})

    def _save_with(self, path: PathName, metadata: dict[str, object], delay: int | str = 0) -> None:
        kind = type(self)
        if kind is not _own_class(kind):
            raise InputError(
                f"Cannot save a {kind.__name__}: a checkpoint holds no code, so it can only name "
                "kforward's own estimators. Use pickle for a subclass."
            )
        with self._lock:
            # A parameter that was just set takes effect first, so that predicting changes no byte.
            state = self._continued()
            saved = None if state is None else state.export()
            if kind.__name__ in describing.KINDS:
                metadata = {**metadata, "summary": describing.summary_to_store(self, delay)}
            content = checkpoint.encode(
                Record(kind.__name__, self.get_params(deep=False), saved, metadata)
            )
        checkpoint.write(path, content)

    def _load(self, saved: Saved) -> None:
        """Take a file's state. The core trusts a plan, so it gets only one that was checked."""
        claimed = _saved_settings(type(self).__name__, {}, saved)
        settings = self._settings(claimed)
        if settings.plan != claimed.plan:
            raise DamageError("its parameters are not those that its state was learned with")
        with self._lock:
            self._adopt(cast(S, self._parts.restore(settings, saved)).under(settings))

    def _attributes(self) -> dict[str, Any]:
        """The parameters, and whatever the caller has added."""
        own = (locks.ATTRIBUTE, "_state", "_quick")
        return {name: value for name, value in vars(self).items() if name not in own}

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            saved = None if self._state is None else self._state.export()
            return pickles.pack(self._attributes(), saved)

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        """A parameter that was set just before pickling has yet to take effect, or be refused."""
        record = pickles.unpack(_own_class(type(self)).__name__, pickled)
        self.__dict__.update(record.parameters)
        if record.state is not None:
            settings = _saved_settings(type(self).__name__, record.parameters, record.state)
            self._adopt(cast(S, self._parts.restore(settings, record.state)))


def _own_class(kind: type) -> type:
    return next(base for base in kind.__mro__ if base.__module__.startswith("kforward."))


def _saved_settings(owner: str, given: dict[str, Any], saved: Saved) -> Settings:
    return Settings(owner, given, saved.values["plan"], tuple(saved.values["resolved"]))

"""A model as it was at one moment, for threads that must not wait for its learning."""

import operator
from typing import Any, NoReturn

# Listed by what they may do, so that a new way to learn is refused without being named here.
_READING = (
    "decision_function",
    "elbo",
    "eta",
    "eta_dagger",
    "forecast",
    "is_known",
    "report",
    "score",
)
_DESCRIBING = ("export", "get_params", "save", "snapshot", "__sklearn_is_fitted__")


def _only_reads(name: str) -> bool:
    return name.startswith("predict") or name in _READING or name in _DESCRIBING


class Snapshot:
    """What an estimator's ``snapshot`` returns, and `load` for an exported file: a read-only model.

    It has the estimator's predicting methods, ``score``, ``save``, ``get_params``, parameters and
    learned attributes. Whatever would change it raises `TypeError`.
    """

    _model: Any

    def __init__(self, model: object) -> None:
        """``model`` must have no other owner."""
        vars(self)["_model"] = model

    @property
    def _is_exported(self) -> bool:
        return getattr(self._model, "_is_exported", False)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and not _only_reads(name):
            raise AttributeError(f"'Snapshot' object has no attribute {name!r}")
        value = getattr(self._model, name)
        if _only_reads(name):
            vars(self)[name] = value  # A narrow row costs less than this search does.
        elif callable(value):  # It exists, since scikit-learn knows an estimator by its fit.
            return lambda *arguments, **named: self._refuse(f"call {name}")
        return value

    def __setattr__(self, name: str, value: object) -> NoReturn:
        self._refuse(f"set {name}")

    def __delattr__(self, name: str) -> NoReturn:
        self._refuse(f"delete {name}")

    def _refuse(self, action: str) -> NoReturn:
        if self._is_exported:
            raise TypeError(
                f"Cannot {action} on an exported model: it only predicts. Use the "
                f"{type(self._model).__name__} that it came from, and then export it again."
            )
        raise TypeError(
            f"Cannot {action} on a snapshot: it is read-only, and cannot learn. Use the "
            f"{type(self._model).__name__} that it came from, and then take a new snapshot."
        )

    def __dir__(self) -> list[str]:
        kind = type(self._model)
        public = (name for name in dir(self._model) if not name.startswith("_"))
        return [
            name for name in public if _only_reads(name) or not callable(getattr(kind, name, 0))
        ]

    def __repr__(self) -> str:
        return f"<exported {self._model!r}>" if self._is_exported else f"{self._model!r}.snapshot()"

    def __sizeof__(self) -> int:
        return int(self._model.__sizeof__())

    def __sklearn_tags__(self) -> Any:
        """Not left to ``__getattr__``: scikit-learn 1.6 looks for it in the class."""
        return self._model.__sklearn_tags__()

    def __sklearn_clone__(self) -> "Snapshot":
        return self

    def __reduce__(self) -> tuple[object, tuple[object]]:
        """The pickle is the model's, so it names nothing private, and arrives ready to predict."""
        return operator.methodcaller("snapshot"), (self._model,)

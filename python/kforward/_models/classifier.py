"""Classification as regression on one-hot targets: what every body shares, and the calls of a
linear or a network body."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from kforward._base.errors import InputError
from kforward._base.hints import Self
from kforward._data.arrays import Floats
from kforward._data.frames import Tabular, as_array
from kforward._data.labels import read_labels
from kforward._models.batch import Results
from kforward._models.class_weights import check_keys
from kforward._models.estimator import Estimator
from kforward._models.forward import ForwardEstimator
from kforward._models.heads import Heads
from kforward._models.labels import Labels
from kforward._models.state import B

L = TypeVar("L", bound=Labels)
_Method = TypeVar("_Method", bound=Callable[..., object])


def _minding_classes(partial_fit: _Method) -> _Method:
    """In scikit-learn the third argument is ``classes``, and here it is ``sample_weight``."""

    @functools.wraps(partial_fit)
    def checked(self: object, *arguments: Tabular, **named: Tabular) -> object:
        if len(arguments) == 3 and _lists_the_classes(*arguments[1:]):
            raise InputError(
                "The third argument of partial_fit is sample_weight, but this one looks like a "
                "list of the classes. Pass it by name, as classes= or as sample_weight=."
            )
        return partial_fit(self, *arguments, **named)

    return cast(_Method, checked)


def _lists_the_classes(y: Tabular, third: Tabular) -> bool:
    try:
        if not 1 < len(third) <= 10_000:
            return False
        values = set(as_array(third).tolist())
        return len(values) == len(third) and values.issuperset(as_array(y).ravel().tolist())
    except (TypeError, ValueError):  # The usual checks explain.
        return False


class BaseClassifier(ClassifierMixin, Estimator[B, L]):
    @_minding_classes
    def partial_fit(
        self, X: Tabular, y: Tabular, sample_weight: Tabular = None, *, classes: Tabular = None
    ) -> Self:
        """Go on learning. A new class may come at any time.

        Bad input changes nothing. An interrupted call may keep its first rows, which
        ``n_samples_seen_`` counts.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array-like, optional
            Classes to list in ``classes_`` already; never needed. Until one has rows, its
            probability is 0.

        Returns
        -------
        self
        """
        with self._lock:
            batch = self._read_batch(X, y, sample_weight)
            if classes is not None:
                batch.outputs = batch.outputs.declared(read_labels(classes, False, "classes")[0])
                check_keys(batch.call.settings.given.get("class_weight"), batch.outputs, True)
            if not batch.is_empty:
                self._learn_batch(batch)
            elif len(batch.outputs):  # Every row is skipped, but the declared classes count.
                state = self._state or self._parts.start(batch)
                state.set_outputs(batch.outputs)
                self._adopt(state)
        return self

    def predict_one(self, x: Tabular) -> Any:
        """Predict one row: a 1-d array, a list, or a dict by feature name.

        Returns its label, or None for "no label yet": before any learning, or for a skipped row.
        """
        answer = self._quick.predict(x)
        if answer is not None:
            return answer
        found = self._predict_row(x, ["labels"])
        return found and found[1].one_answer(found[0][0])

    def predict_proba_one(self, x: Tabular) -> dict[Any, float]:
        """The probabilities of one row, given as for `predict_one`.

        Returns
        -------
        dict
            By label, in the order of ``classes_``. It is empty where `predict_one` gives None.
        """
        answer: dict[Any, float] | None = self._quick.detail(x)
        if answer is not None:
            return answer
        if (found := self._predict_row(x, ["labels", "values"], probabilities=True)) is None:
            return {}
        ((number,), (values,)), classes = found
        return {} if number < 0 else {classes.keys[c]: float(values[c]) for c in classes.order}

    def _predict_row(self, x: Tabular, wanted: list[str], **query: Any) -> tuple[Results, L] | None:
        with self._lock:
            if self._state is not None:
                return self._predict(self._one_row(x), wanted, **query)
            self._predict_by_prior(x)  # It checks the parameters and the row.
            return None

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes so far, sorted, with those whose labels are pending. Columns of scores move
        when a new one arrives."""
        classes = self._fitted().outputs
        return classes.labels[classes.order]


class Classifier(BaseClassifier[Heads, Labels], ForwardEstimator[Labels]):
    def prequential(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular = None,
        *,
        delay: int = 0,
        return_proba: bool = False,
        return_k: bool = False,
    ) -> Any:
        """Predict each batch of ``batch_size`` rows, then learn it.

        Parameters
        ----------
        X, y, sample_weight, delay, return_k
            As for `ForwardRegressor.prequential`.
        return_proba : bool, default=False
            Also return each row's probabilities, as `predict_proba` would have given them then.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            Each from before its row was learned. A model's very first batch and skipped rows have
            no label yet, and get a value that is not in ``classes_``: -1 among numbers (lower, if
            that is a class), "" among text, NaT among dates, and otherwise None.
        probabilities : ndarray of shape (n_rows, n_classes)
            Only with ``return_proba``. In the order of ``classes_`` after the call; 0 for a class
            that had not been learned yet, and NaN in a row with no label yet.
        k : ndarray of shape (n_rows,), or (n_rows, n_layers) for a network
            Only with ``return_k``.
        """
        wanted = ["labels"] + ["values"] * bool(return_proba) + ["ks"] * bool(return_k)
        (numbers, *rest), classes = self._prequential(
            X, y, sample_weight, wanted, delay, probabilities=bool(return_proba)
        )
        if return_proba:
            rest[0] = classes.in_order(rest[0])
            rest[0][numbers < 0] = np.nan
        if return_k:
            rest[-1] = self._by_row(rest[-1])
        return (classes.decode(numbers), *rest) if rest else classes.decode(numbers)

    def predict(self, X: Tabular, lookahead: Tabular = "row") -> NDArray[Any]:
        """The class with the highest score for each row; skipped rows as in `prequential`.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
        lookahead : "row", None or a batch of rows, default="row"
            What the forward term looks at. With ``"row"`` each row is its own look-ahead, so rows
            never affect each other. A batch gives the paper's weights for that batch. ``None``
            gives plain ridge.
        """
        (numbers,), classes = self._look_ahead(X, lookahead, ["labels"])
        return classes.decode(numbers)

    def decision_function(self, X: Tabular, lookahead: Tabular = "row") -> Floats:
        """Scores, in the order of ``classes_``. The arguments are those of `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            With exactly two classes, shape (n_rows,): the second score less the first.
        """
        (values,), classes = self._look_ahead(X, lookahead, ["values"])
        scores = classes.in_order(values)
        unseen = np.isneginf(scores)
        if unseen.any():
            lowest = np.where(unseen, 0.0, scores).min(axis=1, keepdims=True)
            scores = np.where(unseen, lowest - 1, scores)
        return scores[:, 1] - scores[:, 0] if len(classes) == 2 else scores

    def predict_proba(self, X: Tabular, lookahead: Tabular = "row") -> Floats:
        """Probabilities, in the order of ``classes_``. The arguments are those of `predict`.

        They rank the classes as `decision_function` does.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        (values,), classes = self._look_ahead(X, lookahead, ["values"], probabilities=True)
        return classes.in_order(values)

    def predict_log_proba(self, X: Tabular, lookahead: Tabular = "row") -> Floats:
        """The logarithm of `predict_proba`; −∞ for a class that has no rows yet."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, lookahead))

"""Classification as regression on one-hot targets: what every body shares, and the calls of a
linear or a network body."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from kforward._base.errors import InputError
from kforward._base.hints import Self
from kforward._data.arrays import Floats
from kforward._data.frames import Tabular, as_array
from kforward._data.labels import read_labels
from kforward._models import class_edits, tags
from kforward._models.batch import Results, row_count
from kforward._models.class_weights import check_keys
from kforward._models.estimator import Estimator
from kforward._models.forward import ForwardEstimator
from kforward._models.heads import Heads
from kforward._models.labels import Labels
from kforward._models.reader import Use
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
        found = self._predict_row(x, False)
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
        found = self._predict_row(x, True)
        return found[1].by_class(found[0]) if found else {}

    def _predict_row(self, x: Tabular, detailed: bool) -> tuple[Results, L] | None:
        with self._lock:
            if self._state is not None:
                classes = self._state.outputs
                wanted = classes.details if detailed else [classes.answer]
                return self._predict(self._one_row(x), wanted, probabilities=detailed)
            self._predict_by_prior(x)  # It checks the parameters and the row.
            return None

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes so far, sorted, with those whose labels are pending. Columns of scores move
        when a new one arrives."""
        classes = self._fitted().outputs
        return classes.labels[classes.order]


class Classifier(BaseClassifier[Heads, Labels], ForwardEstimator[Labels]):
    def __sklearn_tags__(self) -> Any:
        described = super().__sklearn_tags__()
        described.classifier_tags.multi_label = True
        return described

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
            that is a class), "" among text, NaT among dates, and otherwise None. Tags
            are all 0 in the first batch, and -1 in a skipped row.
        probabilities : ndarray of shape (n_rows, n_classes)
            Only with ``return_proba``. In the order of ``classes_`` after the call; 0 for a class
            that had not been learned yet, and NaN in a row with no label yet.
        k : ndarray of shape (n_rows,), or (n_rows, n_layers) for a network
            Only with ``return_k``.
        """
        with self._lock:
            kind = tags.kind_of(y, None if self._state is None else self._state.outputs)
            wanted = [*(kind.details if return_proba else [kind.answer]), *["ks"] * bool(return_k)]
            results, classes = self._prequential(
                X, y, sample_weight, wanted, delay, probabilities=bool(return_proba)
            )
        ks = [self._by_row(results.pop())] if return_k else []
        answers = classes.decode_details(results) if return_proba else [classes.decode(*results)]
        return (*answers, *ks) if return_proba or return_k else answers[0]

    def predict(self, X: Tabular, lookahead: Tabular = "row") -> NDArray[Any]:
        """The class with the highest score for each row; skipped rows as in `prequential`.

        A model of tags gives a matrix of zeros and ones, with -1 in skipped rows.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
        lookahead : "row", None or a batch of rows, default="row"
            What the forward term looks at. With ``"row"`` each row is its own look-ahead, so rows
            never affect each other. A batch gives the paper's weights for that batch. ``None``
            gives plain ridge.
        """
        with self._lock:
            (answers,), classes = self._look_ahead(X, lookahead, [self._fitted().outputs.answer])
        return classes.decode(answers)

    def decision_function(self, X: Tabular, lookahead: Tabular = "row") -> Floats:
        """Scores, in the order of ``classes_``. The arguments are those of `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            With exactly two classes, shape (n_rows,): the second score less the first. A tag's
            score is positive where the tag is predicted.
        """
        (values,), classes = self._look_ahead(X, lookahead, ["values"])
        return classes.shown_scores(values)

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

    def score(self, X: Tabular, y: Tabular, sample_weight: Tabular = None) -> float:
        """The accuracy. Among tags it is the share of rows that have all theirs right."""
        from sklearn.metrics import accuracy_score  # It is slow to import.

        known, predicted = self._fitted().outputs, self.predict(X)
        if known.are_tags:  # They may come in another order.
            y = known.read(y, len(predicted), False, known)[1]
        elif known.labels.dtype == object and {*map(type, known.keys)} != {str}:
            # scikit-learn cannot sort such labels.
            classes, y = known.encode(known.read(y, len(predicted), False, known)[1])
            predicted = classes.encode(predicted)[1]
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    # Editing the classes.

    def relabel(
        self, X: Tabular, old: Tabular, new: Tabular, sample_weight: Tabular = None
    ) -> Self:
        """Correct the labels of rows that were learned, as if they had come with the new ones.

        It takes the settings that `unlearn` takes, and like it cannot always tell that a row was
        never learned. A new label may be a new class, and a class leaves with its last row.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
        old, new : array-like of shape (n_rows,), or one label for all the rows
        sample_weight : array-like of shape (n_rows,), optional
            The weights that the rows were learned with.

        Returns
        -------
        self
            If the call fails, the model is as it was.
        """
        with self._lock:
            state = self._current()
            rows, reader = state.reader.read(X, state.settings, learn=True)
            count = row_count(rows)
            old, new = (class_edits.listed_labels(y, count, state.outputs) for y in (old, new))
            batch = self._check_learned(rows, reader, old, sample_weight, Use.RELABEL)
            class_edits.relabel(state, batch, new, self._adopt)
            return self

    def rename_classes(self, names: Mapping[Any, Any]) -> Self:
        """Give classes other labels, also among the keys of ``class_weight``.

        Parameters
        ----------
        names : dict
            From each old label to its new one. Classes that get one label become one class, as if
            their rows had come with it. That takes the settings that `unlearn` takes.

        Returns
        -------
        self
        """
        with self._lock:
            self.set_params(**class_edits.rename(self._current(), names, self._adopt))
            return self

    def drop_classes(self, labels: Tabular) -> Self:
        """Stop predicting these classes. It needs none of their rows.

        Their keys leave ``class_weight``, and their rows the model, if it still holds those.
        Otherwise the rows stay in its sums, as rows of none of the remaining classes, and can no
        longer be unlearned. To erase them, use `unlearn` instead.

        Parameters
        ----------
        labels : array-like, or one label

        Returns
        -------
        self
        """
        with self._lock:
            old = self._current()
            old.require_none_pending("drop classes")
            if len(kept := class_edits.remaining(old.outputs, labels)) < len(old.outputs):
                with old.draft() as state:
                    state.body.core.keep_classes(kept)
                    state.outputs = old.outputs.selected(kept)
                    self._adopt(state)
                self.set_params(**class_edits.weights_of(old, kept))
            return self

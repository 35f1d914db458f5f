"""Classification as regression on one-hot targets, for a linear or a network body."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from kforward import _checks, _inputs
from kforward._estimator import Exported
from kforward._forward import Batch, ForwardEstimator, Learned
from kforward._inputs import Floats, Mask, NamedTable
from kforward._labels import Classes, read_labels
from kforward._plan import Plan

if TYPE_CHECKING:
    from typing_extensions import Self


class Classification(ClassifierMixin, ForwardEstimator):
    class_weight: Mapping[Any, float] | str | None
    probability: str

    _is_classifier = True

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, classes: Any = None
    ) -> "Self":
        """Go on learning. A new class may come at any time.

        Bad input changes nothing. An interrupted call keeps its first rows, which
        ``n_samples_seen_`` counts.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array-like, optional
            Classes to list in ``classes_`` already; never needed. Until one has rows, its
            probability is 0. A model that has yet to learn a row keeps none.

        Returns
        -------
        self
        """
        self._learn(X, y, sample_weight, classes=classes)
        return self

    def prequential(
        self, X: Any, y: Any, sample_weight: Any = None, *, return_k: bool = False
    ) -> Any:
        """Predict each batch of ``batch_size`` rows, then learn it.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        return_k : bool, default=False
            Also return the k of each row's prediction.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            Each from before its row was learned. A model's very first batch and skipped rows have
            no label yet, and get a value that is not in ``classes_``: -1 among numbers (lower, if
            that is a class), "" among text, NaT among dates, and otherwise None.
        k : ndarray of shape (n_rows,), or (n_rows, n_layers) for a network
            Only with ``return_k``.
        """
        results, classes = self._learn(X, y, sample_weight, ["labels"] + ["ks"] * bool(return_k))
        labels = classes.decode(results["labels"])
        return (labels, self._k_trace(results["ks"])) if return_k else labels

    def predict(self, X: Any, lookahead: Any = "row") -> NDArray[Any]:
        """The class with the highest score for each row; skipped rows as in `prequential`.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
        lookahead : "row", None or a batch of rows, default="row"
            What the forward term looks at. With ``"row"`` each row is its own look-ahead, so rows
            never affect each other. A batch gives the paper's weights for that batch. ``None``
            gives plain ridge.
        """
        results, classes = self._predict(X, lookahead, ["labels"])
        labels: NDArray[Any] = classes.decode(results["labels"])
        return labels

    def decision_function(self, X: Any, lookahead: Any = "row") -> Floats:
        """Scores, in the order of ``classes_``. The arguments are those of `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            With exactly two classes, shape (n_rows,): the second score less the first.
        """
        results, classes = self._predict(X, lookahead, ["values"])
        scores: Floats = results["values"][:, classes.order]
        unseen = np.isneginf(scores)
        if unseen.any():
            lowest = np.where(unseen, 0.0, scores).min(axis=1, keepdims=True)
            scores = np.where(unseen, lowest - 1, scores)
        return scores[:, 1] - scores[:, 0] if len(classes) == 2 else scores

    def predict_proba(self, X: Any, lookahead: Any = "row") -> Floats:
        """Probabilities, in the order of ``classes_``. The arguments are those of `predict`.

        They rank the classes as `decision_function` does.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        results, classes = self._predict(X, lookahead, ["probabilities"])
        probabilities: Floats = results["probabilities"][:, classes.order]
        return probabilities

    def predict_one(self, x: Any) -> Any:
        """The label of one row: a 1-d array, a list, or a dict by feature name.

        Returns None, for "no label yet", before any learning.
        """
        label = self._quick.predict(x)
        if label is not None:
            return label
        row = NamedTable(*_inputs.one_row(x))
        with self._lock:
            if self._state is None:
                self._make_plan()
                _inputs.find_missing(row.values, "x", self._skips, row.columns)
                return None
            results, classes = self._predict(row, "row", ["labels"])
        number = results["labels"][0]
        return None if number < 0 else classes.keys[number]

    def learn_one(self, x: Any, y: Any, sample_weight: float = 1.0) -> "Self":
        """Learn one row, given as for `predict_one`, and its label.

        Returns
        -------
        self
        """
        if not self._quick.learn(x, y, sample_weight):
            self._learn(NamedTable(*_inputs.one_row(x)), [y], [sample_weight])
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes so far, sorted. Columns of scores move when a new one arrives."""
        classes: Classes = self._fitted().outputs
        return classes.labels[classes.order]

    def _make_plan(self) -> Plan:
        weights = self.class_weight
        if isinstance(weights, Mapping):
            for label, weight in weights.items():
                _checks.number(f"class_weight[{label!r}]", weight, zero=True, most=1e20)
        elif not (weights is None or (isinstance(weights, str) and weights == "balanced")):
            _checks.refuse("class_weight", weights, "a dict by label", ["balanced", None])
        probability = _checks.choice("probability", self.probability, ["calibrated", "softmax"])
        return {**super()._make_plan(), "probability": probability}

    def _read_targets(
        self, y: Any, rows: int, known: Classes | None
    ) -> tuple[NDArray[Any], Mask | None, Classes]:
        labels, missing = read_labels(y, self._skips)
        _inputs.require_length(labels, rows, "y")
        return labels, missing, known or Classes()

    def _encode(self, batch: Batch, whole: bool) -> Batch:
        classes, numbers = batch.outputs.encode(batch.targets)
        weights = batch.weights
        if self.class_weight is not None:
            if isinstance(self.class_weight, Mapping):
                factors = np.array([self.class_weight.get(key, 1.0) for key in classes.keys], float)
            elif whole:
                totals = np.bincount(numbers, weights, len(classes))
                even = totals.sum() / max(1, np.count_nonzero(totals))
                factors = np.divide(even, totals, out=np.zeros(len(totals)), where=totals > 0)
            else:
                raise ValueError(
                    "class_weight='balanced' needs all the rows at once, so it works only in fit. "
                    "On a stream, pass a dict of weights."
                )
            weights = factors[numbers] * (1.0 if weights is None else weights)
        return replace(batch, targets=numbers, weights=weights, outputs=classes)

    def _declare(self, batch: Batch, classes: Any = None) -> Batch:
        if classes is None:
            return batch
        declared = read_labels(classes, False, "classes")[0]
        return replace(batch, outputs=batch.outputs.encode(declared)[0])

    def _add_outputs(self, state: Learned, outputs: Classes) -> None:
        if len(outputs) > len(state.outputs):
            self._require_room(state.plan, state.columns.count, len(outputs))
            self._resize(state, outputs)

    def _continue(
        self, state: Learned, batch: Batch, wanted: Sequence[str], known: int
    ) -> dict[str, NDArray[Any]]:
        if len(batch.outputs) == known:
            return self._run(state, batch, wanted)
        self._add_outputs(state, batch.outputs)
        before = state.core.rows_seen()
        try:
            return self._run(state, batch, wanted)
        except BaseException:
            # Keep only the classes of the rows that were learned.
            learned = batch.targets[: state.core.rows_seen() - before]
            count = max(known, int(learned.max(initial=0)) + 1)
            self._resize(state, Classes(batch.outputs.labels[:count]))
            raise

    def _resize(self, state: Learned, classes: Classes) -> None:
        """Add or drop classes at the end."""
        is_ours = state is self._state
        if is_ours:
            self._quick.close()
        old = len(state.outputs)
        state.core.select_targets([c if c < old else -1 for c in range(len(classes))])
        state.outputs = classes
        if is_ours:
            self._open_quick(state)

    def _open_quick(self, state: Learned) -> None:
        predict, learn = state.core.quick_functions()
        keys, numbers = state.outputs.keys, state.outputs.numbers
        class_weight = self.class_weight

        def predict_label(x: object) -> Any:
            number = predict(x)
            return None if number is None or number < 0 else keys[number]

        def learn_label(x: object, y: Any, weight: Any) -> bool:
            try:
                if isinstance(class_weight, Mapping):
                    weight = weight * class_weight.get(y, 1.0)
                number = numbers.get(y)
            except TypeError:  # The checked path explains.
                return False
            return learn(x, number, weight)

        self._quick.predict = predict_label
        if not isinstance(class_weight, str):
            self._quick.learn = learn_label

    def _without(self, state: Learned, batch: Batch) -> Learned:
        if len(batch.outputs) > len(state.outputs):
            label = batch.outputs.keys[len(state.outputs)]
            raise ValueError(f"Cannot unlearn rows of the class {label!r}: it was never learned.")
        kept = state.core.unlearn(_inputs.for_core(batch.rows), batch.targets, batch.weights)
        return replace(state, outputs=Classes(state.outputs.labels[kept]))

    def _check_mergeable(self, other: "Classification") -> None:
        if "balanced" in (self.class_weight, other.class_weight):
            raise ValueError(
                "merge cannot be exact with class_weight='balanced', which weighs each model's "
                "rows by its own class shares. Use a dict of weights."
            )
        if (self.class_weight or {}) != (other.class_weight or {}):
            raise ValueError(
                f"Cannot merge: class_weight is {self.class_weight!r} here and "
                f"{other.class_weight!r} in the other model."
            )

    def _align(self, state: Learned, other: Learned) -> None:
        classes = state.outputs.encode(other.outputs.labels)[0]
        self._resize(state, classes)
        other.core.select_targets([other.outputs.numbers.get(key, -1) for key in classes.keys])

    def _output_count(self, outputs: Classes) -> int:
        return len(outputs)

    def _by_output(self, values: Floats, outputs: Classes) -> Floats:
        ordered: Floats = values[outputs.order]
        return ordered[1:] - ordered[:1] if len(outputs) == 2 else ordered

    def _export_outputs(self, outputs: Classes) -> Exported:
        return {}, {"classes": outputs.labels}

    def _restore_outputs(self, values: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Classes:
        labels = arrays.pop("classes")
        if labels.ndim != 1 or len((classes := Classes(labels)).numbers) != len(labels):
            raise ValueError("The saved state is damaged: its classes are not distinct labels.")
        return classes

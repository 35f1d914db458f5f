"""A classifier's outputs: one-hot columns, in the order in which the classes arrived."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from kforward._base.errors import DamageError, InputError, Setting
from kforward._base.hints import Self
from kforward._data.arrays import Floats, Mask, require_length
from kforward._data.labels import Classes, read_labels
from kforward._models import class_weights
from kforward._models.class_history import MIXED, NO_ROWS, ClassHistory
from kforward._models.outputs import Given, Outputs, Quick
from kforward._store.saved import Saved


class Labels(Classes, Outputs):
    answer: ClassVar[str] = "labels"
    details: ClassVar[tuple[str, ...]] = ("labels", "values")  # What `by_class` needs of the core.

    def __init__(
        self, labels: NDArray[Any] | None = None, history: ClassHistory | None = None
    ) -> None:
        super().__init__(labels)
        self.history = history or ClassHistory.blank(len(self))

    def _with_history(self, history: ClassHistory) -> Self:
        if history is self.history or np.array_equal(history.table, self.history.table):
            return self
        changed = copy.copy(self)
        changed.history = history
        return changed

    def encode(self, labels: NDArray[Any]) -> tuple[Self, NDArray[np.int64]]:
        classes, numbers = super().encode(labels)
        if classes is not self:
            classes.history = self.history.select(self._places(classes))
        return classes, numbers

    def _places(self, other: Classes) -> list[int]:
        return list(map(self.number_of, other.keys))

    def declared(self, labels: NDArray[Any]) -> Self:
        classes, numbers = self.encode(labels)
        return classes._with_history(classes.history.with_declared(numbers))

    @classmethod
    def read(
        cls, y: object, rows: int, skip: bool, known: Self | None
    ) -> tuple[Self, NDArray[Any], Mask | None]:
        labels, missing = read_labels(y, skip)
        require_length(labels, rows, "y")
        return known or cls(), labels, missing

    def prepare(
        self, y: NDArray[Any], weights: Floats | None, given: Given, whole: bool
    ) -> tuple[Self, NDArray[Any], Floats | None]:
        classes, numbers = self.encode(y)
        class_weight = given.get("class_weight")
        class_weights.check_keys(class_weight, classes, whole)
        if not isinstance(class_weight, str):
            factors = recorded = classes._row_factors(class_weight)
        elif whole:
            factors, recorded = classes._balancing(numbers, weights)
        else:
            raise InputError(
                Setting("class_weight", "balanced"),
                " needs all the rows at once, so it works only in fit. On a stream, pass a dict of "
                "weights.",
            )
        weights = _weighted(numbers, weights, factors)
        history = classes.history.with_rows(numbers, weights, recorded)
        return classes._with_history(history), numbers, weights

    def _row_factors(self, class_weight: object) -> Floats:
        return class_weights.given_factors(class_weight, self)

    def _balancing(self, numbers: NDArray[Any], weights: Floats | None) -> tuple[Floats, Floats]:
        """The factors, and how the history records them: they depend on all the other rows."""
        totals = np.bincount(numbers, weights, len(self)).astype(np.float64)
        return class_weights.balanced_factors(totals), np.full(len(self), MIXED)

    def after_first_rows(
        self, known: Self | None, targets: NDArray[Any], weights: Floats | None, given: Given
    ) -> Self:
        return (known or type(self)()).prepare(self.labels[targets], weights, given, False)[0]

    def one_answer(self, answers: NDArray[np.int64]) -> object:
        return None if answers[0] < 0 else self.keys[answers[0]]

    def by_class(self, details: Sequence[NDArray[Any]]) -> dict[Any, float]:
        """One row's probabilities; none if it has no label."""
        (number,), (values,) = details
        return {} if number < 0 else {self.keys[c]: float(values[c]) for c in self.order}

    def shown_scores(self, values: Floats) -> Floats:
        """As `decision_function` gives them."""
        scores = self.in_order(values)
        if (unseen := np.isneginf(scores)).any():
            lowest = np.where(unseen, 0.0, scores).min(axis=1, keepdims=True)
            scores = np.where(unseen, lowest - 1, scores)
        return scores[:, 1] - scores[:, 0] if len(self) == 2 else scores

    def decode_details(self, details: Sequence[NDArray[Any]]) -> tuple[NDArray[Any], Floats]:
        """Labels and probabilities, which are NaN in a row with no label."""
        probabilities = self.in_order(details[1])
        probabilities[details[0] < 0] = np.nan
        return self.decode(details[0]), probabilities

    def quick(self, core: Quick, given: Given) -> Quick:
        predict, learn, keys, numbers = core.predict, core.learn, self.keys, self.numbers
        class_weight, steady = given.get("class_weight"), self.history.steady_factors()
        factors = self._row_factors(class_weight).tolist()

        def predict_label(x: object) -> object:
            number = predict(x)
            return None if number is None or number < 0 else keys[number]

        order = self.order.tolist()

        def probabilities(x: object) -> dict[Any, float] | None:
            values = core.detail(x)
            return None if values is None else {keys[number]: values[number] for number in order}

        def learn_label(x: object, y: Any, weight: Any) -> bool | None:
            try:
                factor = factors[number := numbers[y]]
                if steady[number] != factor and steady[number] != MIXED:
                    return False
                return learn(x, number, weight if factor == 1 else weight * factor)
            except (KeyError, TypeError):  # The checked path explains.
                return False

        if isinstance(class_weight, str):
            return Quick(predict_label, detail=probabilities)
        return Quick(predict_label, learn_label, probabilities)

    def by_output(self, values: Floats) -> Floats:
        ordered: Floats = values[self.order]
        return ordered[1:] - ordered[:1] if len(self) == 2 else ordered

    def joined(self, other: Self) -> tuple[Self, list[int]]:
        if other.are_tags:
            raise InputError("Cannot merge: one model has learned tags, and the other classes.")
        classes = self.encode(other.labels)[0]
        places = other._places(classes)
        return classes._with_history(classes.history + other.history.select(places)), places

    def prepare_removal(
        self, y: NDArray[Any], weights: Floats | None
    ) -> tuple[NDArray[Any], Floats | None]:
        classes, numbers = self.encode(y)
        factors = classes.history.factors
        if len(classes) > len(self):
            label = classes.keys[len(self)]
            raise InputError(f"Cannot take back rows of the class {label!r}: it was never learned.")
        if len(mixed := numbers[factors[numbers] == MIXED]):
            raise InputError(
                f"unlearn cannot be exact for the class {self.keys[mixed[0]]!r}: ",
                Setting("class_weight"),
                " was 'balanced', or changed while its rows were learned, so their weights are not "
                "known. Fit a new model without these rows.",
            )
        return numbers, _weighted(numbers, weights, np.where(factors == NO_ROWS, 1.0, factors))

    def without(
        self, targets: NDArray[Any], weights: Floats | None, kept: list[int]
    ) -> tuple[Self, list[int]]:
        places = {number: place for place, number in enumerate(kept)}
        emptied = [number for number in range(len(self)) if number not in places]
        history, remaining = self.history.without_rows(targets, weights, emptied)
        classes = self._with_history(history).selected(remaining)
        return classes, [places.get(number, -1) for number in remaining]

    def selected(self, numbers: list[int]) -> Self:
        labels = self.labels[numbers]
        if labels.dtype.kind in "SU":  # Its width would tell the length of a label that has left.
            labels = np.array(labels.tolist(), labels.dtype.kind)
        return type(self)(labels, self.history.select(numbers))

    def export(self) -> Saved:
        return Saved(arrays={"classes": self.labels, "class_history": self.history.table})

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        labels = saved.arrays.pop("classes")
        if labels.ndim != 1 or len((classes := cls(labels)).numbers) != len(labels):
            raise DamageError("its classes are not distinct labels")
        table = saved.arrays.pop("class_history")
        if not ClassHistory(table).fits(len(classes)):
            raise DamageError("'class_history' does not fit the rest")
        return classes._with_history(ClassHistory(table))


def _weighted(numbers: NDArray[Any], weights: Floats | None, factors: Floats) -> Floats | None:
    if (factors == 1).all():
        return weights
    return np.asarray(factors[numbers] * (1.0 if weights is None else weights))

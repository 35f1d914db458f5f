"""A classifier's outputs: one-hot columns, in the order in which the classes arrived."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from kforward._base import parameters as p
from kforward._base.errors import DamageError, InputError, Setting
from kforward._data.arrays import Floats, Mask, require_length
from kforward._data.labels import Classes, read_labels
from kforward._models.outputs import Quick
from kforward._store.saved import Saved


class Labels(Classes):
    parameters: ClassVar[p.Table] = p.LABELS
    answer: ClassVar[str] = "labels"

    @classmethod
    def read(
        cls, y: object, rows: int, skip: bool, known: "Labels | None"
    ) -> tuple["Labels", NDArray[Any], Mask | None]:
        labels, missing = read_labels(y, skip)
        require_length(labels, rows, "y")
        return known or cls(), labels, missing

    @staticmethod
    def as_batch(y: object) -> object:
        return [y]

    def prepare(
        self, y: NDArray[Any], weights: Floats | None, given: Mapping[str, object], whole: bool
    ) -> tuple["Labels", NDArray[Any], Floats | None]:
        classes, numbers = self.encode(y)
        class_weight = given["class_weight"]
        if class_weight is None:
            return classes, numbers, weights
        if isinstance(class_weight, Mapping):
            factors = np.array([class_weight.get(key, 1.0) for key in classes.keys], float)
        elif whole:
            totals = np.bincount(numbers, weights, len(classes))
            even = totals.sum() / max(1, np.count_nonzero(totals))
            factors = np.divide(even, totals, out=np.zeros(len(totals)), where=totals > 0)
        else:
            raise InputError(
                Setting("class_weight", "balanced"),
                " needs all the rows at once, so it works only in fit. On a stream, pass a dict of "
                "weights.",
            )
        return classes, numbers, factors[numbers] * (1.0 if weights is None else weights)

    def one_answer(self, answers: NDArray[np.int64]) -> object:
        return None if answers[0] < 0 else self.keys[answers[0]]

    def quick(self, core: Quick, given: Mapping[str, object]) -> Quick:
        predict, learn, keys, numbers = core.predict, core.learn, self.keys, self.numbers
        class_weight = given["class_weight"]

        def predict_label(x: object) -> object:
            number = predict(x)
            return None if number is None or number < 0 else keys[number]

        def learn_label(x: object, y: Any, weight: Any) -> bool | None:
            try:
                if isinstance(class_weight, Mapping):
                    weight = weight * class_weight.get(y, 1.0)
                number = numbers.get(y)
            except TypeError:  # The checked path explains.
                return False
            return learn(x, number, weight)

        if isinstance(class_weight, str):
            return Quick(predict_label)
        return Quick(predict_label, learn_label)

    def by_output(self, values: Floats) -> Floats:
        ordered: Floats = values[self.order]
        return ordered[1:] - ordered[:1] if len(self) == 2 else ordered

    def joined(self, other: "Labels") -> tuple["Labels", list[int]]:
        classes = self.encode(other.labels)[0]
        return classes, [other.numbers.get(key, -1) for key in classes.keys]

    def require_known(self, removed: "Labels") -> None:
        for label in removed.keys[len(self) :]:
            raise InputError(f"Cannot unlearn rows of the class {label!r}: it was never learned.")

    def select(self, kept: Sequence[int]) -> "Labels":
        return Labels(self.labels[list(kept)])

    def export(self) -> Saved:
        return Saved(arrays={"classes": self.labels})

    @classmethod
    def restore(cls, saved: Saved) -> "Labels":
        labels = saved.arrays.pop("classes")
        if labels.ndim != 1 or len((classes := cls(labels)).numbers) != len(labels):
            raise DamageError("its classes are not distinct labels")
        return classes


def check_mergeable_weights(ours: object, theirs: object) -> None:
    if "balanced" in (ours, theirs):
        raise InputError(
            "merge cannot be exact with ",
            Setting("class_weight", "balanced"),
            ", which weighs each model's rows by its own class shares. Use a dict of weights.",
        )
    if (ours or {}) != (theirs or {}):
        raise InputError(
            "Cannot merge: ",
            Setting("class_weight"),
            f" is {ours!r} here and {theirs!r} in the other model.",
        )

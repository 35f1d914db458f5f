"""What an estimator needs of its outputs: from the caller's y to the core's columns, and back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

from numpy.typing import NDArray

from kforward._base.hints import Self
from kforward._data.arrays import Floats, Mask
from kforward._store.saved import Saved

Given: TypeAlias = Mapping[str, object]


def _decline(*arguments: object) -> None:
    return None


@dataclass(frozen=True)
class Quick:
    """The compiled single-row calls. Each returns None or False to ask for the checked path."""

    predict: Callable[[object], Any] = _decline
    learn: Callable[[object, Any, Any], bool | None] = _decline
    detail: Callable[[object], Any] = _decline  # With the deviation, or the probabilities.
    learn_rows: Callable[[object, object], bool | None] = _decline  # A few, with no weights.


class Outputs(Protocol):
    """Never changed once made. ``given`` holds the parameters, as the caller set them. The defaults
    are for outputs that the first call fixes, and whose targets the core takes as they are."""

    answer: ClassVar[str]  # The core's name for the output that `predict` gives.
    are_tags: ClassVar[bool] = False

    def __len__(self) -> int: ...

    @classmethod
    def read(
        cls, y: object, rows: int, skip: bool, known: Self | None
    ) -> tuple[Self, NDArray[Any], Mask | None]:
        """The outputs as far as known, y as an array, and the rows where it is missing."""

    @staticmethod
    def as_batch(y: object) -> object:
        """One row's y, as `read` takes it."""
        return [y]

    def prepare(
        self, y: NDArray[Any], weights: Floats | None, given: Given, whole: bool
    ) -> tuple[Self, NDArray[Any], Floats | None]:
        """The outputs once these rows are learned, and their targets and weights for the core."""
        return self, y, weights

    def after_first_rows(
        self, known: Self | None, targets: NDArray[Any], weights: Floats | None, given: Given
    ) -> Self:
        """The outputs if, of the rows that `prepare` gave, only these first ones were learned."""
        return self

    def one_answer(self, answers: NDArray[Any]) -> object:
        """What `predict_one` returns for the core's answer to one row."""

    def quick(self, core: Quick, given: Given) -> Quick:
        """The core's single-row calls, in the caller's terms."""

    def check_changes(self, old: Given, new: Given) -> None:
        """Refuse new values of parameters that act at once, if they cannot be meant."""
        return

    def inform(self, core: Any, given: Given) -> None:
        """Tell the core what it needs of the parameters that may change at any call."""
        return

    def by_output(self, values: Floats) -> Any:
        """An array whose first axis is the core's outputs, as callers expect it."""

    def joined(self, other: Self) -> tuple[Self, list[int]]:
        """The outputs of a merged model, and for each its place in the other, or -1."""

    def prepare_removal(
        self, y: NDArray[Any], weights: Floats | None
    ) -> tuple[NDArray[Any], Floats | None]:
        """The targets and weights that the core learned these rows with."""
        return y, weights

    def without(
        self, targets: NDArray[Any], weights: Floats | None, kept: list[int]
    ) -> tuple[Self, list[int]]:
        """The outputs after unlearning, and for each its place among the ``kept``, or -1."""
        return self, kept

    def export(self) -> Saved: ...

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        """Takes its arrays out of ``saved``."""

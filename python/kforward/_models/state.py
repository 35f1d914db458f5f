"""What a model has learned."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from kforward._base.core import native
from kforward._base.errors import InputError
from kforward._base.numerical import NumericalError
from kforward._base.parameters import Plan
from kforward._data.columns import Columns
from kforward._models.body import Body
from kforward._models.encoded import export_columns
from kforward._models.outputs import Outputs
from kforward._store.saved import Saved

B = TypeVar("B", bound=Body[Any])
O = TypeVar("O", bound=Outputs)  # noqa: E741

NEVER = 2**62  # As a count of rows.

_OVERFLOW = (
    "These values, or those learned before, are so large that their products overflow. Scale X, y "
    f"and the weights to at most {native.LARGEST_ORDINARY:g}."
)


def require_numbers(results: Sequence[NDArray[Any]]) -> None:
    if any(np.isnan(part).any() for part in results):
        raise NumericalError(_OVERFLOW)


@dataclass
class State(Generic[B, O]):
    """It is one object, so that replacing it is atomic."""

    body: B
    outputs: O
    plan: Plan
    columns: Columns
    checked: bool = True  # False from the moment a parameter is set until it is compared.
    extreme: bool = False  # Whether it has met values whose products may overflow.
    next_review: int = 128  # In rows learned. It is not saved, since it changes no answer.

    @property
    def core(self) -> "native.Online":
        return cast("native.Online", self.body.core)

    @property
    def rows_taken(self) -> int:
        return self.core.rows_seen() + self.core.pending()

    def review(self) -> None:
        """Whenever the rows have doubled, let the body warn; but only once."""
        if (rows := self.core.rows_seen()) >= self.next_review:
            doubt = self.body.doubt(self.plan)
            self.next_review = self.core.quick_until = NEVER if doubt else 2 * rows
            if doubt:
                warnings.warn(doubt, stacklevel=2)

    def require_none_pending(self, action: str) -> None:
        if count := self.core.pending():
            raise InputError(
                f"Cannot {action} while {count:,} labels are pending from prequential's delay. "
                "Call learn_pending() first."
            )

    def copy(self) -> "State[B, O]":
        body = self.body.copy()
        body.core.threads = self.core.threads
        return replace(self, body=body)

    def require_finite(self, results: Sequence[NDArray[Any]] = ()) -> None:
        """Check a step that was taken on a copy. An ordinary model needs no check."""
        if self.extreme:
            require_numbers(results)
            if not all(np.isfinite(part).all() for part in self.core.save_state().values()):
                raise NumericalError(_OVERFLOW)

    def export(self) -> Saved:
        learned = Saved({"plan": dict(self.plan), "extreme": self.extreme}, self.core.save_state())
        return self.outputs.export() | self.body.export() | export_columns(self.columns) | learned

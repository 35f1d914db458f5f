"""What a model has learned, and the rows that it is about to."""

from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

from numpy.typing import NDArray

from kforward._base.core import native
from kforward._base.parameters import Plan
from kforward._data.arrays import Floats, Mask, Table, for_core
from kforward._data.columns import Columns
from kforward._models.body import Body
from kforward._models.outputs import Outputs
from kforward._store.saved import Saved

B = TypeVar("B", bound=Body[Any])
O = TypeVar("O", bound=Outputs)  # noqa: E741


@dataclass
class State(Generic[B, O]):
    """It is one object, so that replacing it is atomic."""

    body: B
    outputs: O
    plan: Plan
    columns: Columns
    checked: bool = True  # False from the moment a parameter is set until it is compared.

    @property
    def core(self) -> "native.Learner":
        return cast("native.Learner", self.body.core)

    def copy(self) -> "State[B, O]":
        body = self.body.copy()
        body.core.threads = self.core.threads
        return replace(self, body=body)

    def export(self) -> Saved:
        names = None if self.columns.names is None else list(self.columns.names)
        values = {"plan": dict(self.plan), "n_features": self.columns.count, "feature_names": names}
        learned = Saved(values, self.core.save_state())
        return self.outputs.export() | self.body.export() | learned


@dataclass
class Batch(Generic[O]):
    """One call's rows, checked, without those that are skipped."""

    rows: Table
    targets: NDArray[Any]  # n × m values, or n class numbers
    weights: Floats | None
    kept: Mask | None
    columns: Columns
    outputs: O  # The model's outputs once it has learned these rows.

    @property
    def is_empty(self) -> bool:
        return len(self.targets) == 0

    @property
    def has_weight(self) -> bool:
        return not self.is_empty and (self.weights is None or bool(self.weights.any()))

    def for_core(self) -> tuple[Any, NDArray[Any], Floats | None]:
        return for_core(self.rows), self.targets, self.weights

"""What an estimator needs of its body: the compiled learner, and the arrays it is made from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from sklearn.utils import check_random_state

from kforward._base.core import native
from kforward._base.hints import Self
from kforward._base.numerical import NumericalError
from kforward._base.parameters import Plan
from kforward._base.plans import Settings
from kforward._data.arrays import Floats
from kforward._data.columns import Columns
from kforward._models.batch import Batch, Results
from kforward._models.outputs import Outputs, Quick
from kforward._models.reader import Reader
from kforward._store.saved import Saved

Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
Watch: TypeAlias = Callable[[int, int], None]  # It gets the rows that are done, and their total.
Core = TypeVar("Core", bound="native.Online")

OVERFLOW = (
    "These values, or those learned before, are so large that their products overflow. Scale X, y "
    f"and the weights to at most {native.LARGEST_ORDINARY:g}."
)


def require_numbers(results: Results) -> Results:
    if any(part.dtype.kind == "f" and part.size and np.isnan(part.max()) for part in results):
        raise NumericalError(OVERFLOW)
    return results


def draw_seed(random_state: object) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    return int(check_random_state(random_state).randint(2**32, dtype=np.uint64))


@dataclass(frozen=True)
class Spec:
    """The model that is asked for."""

    settings: Settings
    reader: Reader
    n_outputs: int
    classifier: bool  # Whether a row has one class.
    tags: bool = False  # Whether it has any number of them.
    exported: bool = False  # Whether the model only predicts.

    @classmethod
    def of(
        cls, settings: Settings, reader: Reader, outputs: Outputs, exported: bool = False
    ) -> Self:
        classifier = outputs.answer == "labels"
        return cls(settings, reader, len(outputs), classifier, outputs.are_tags, exported)

    @property
    def plan(self) -> Plan:
        return self.settings.plan

    @property
    def given(self) -> Mapping[str, object]:
        return self.settings.given

    @property
    def columns(self) -> Columns:
        return self.reader.features

    def options(self, **more: object) -> dict[str, object]:
        """As the core takes them; see cpp/kforward/base/options.hpp."""
        shape = {"n_features": self.columns.count, "n_outputs": self.n_outputs}
        rare = {name: True for name in ("tags", "exported") if getattr(self, name)}
        return {**self.plan, **shape, "classifier": self.classifier, **rare, **more}


@dataclass
class Body(ABC, Generic[Core]):
    core: Core

    # Before there is one.

    @classmethod
    def settle(cls, plan: Plan) -> Plan:
        """Resolve the "auto" values that depend on other parameters, or refuse them."""
        return plan

    @classmethod
    @abstractmethod
    def require_room(cls, spec: Spec, rows: int | None = None) -> None:
        """Refuse a model that could never fit in memory. ``rows`` are all those of a fit."""

    @classmethod
    def require_delay(cls, plan: Plan, delay: int) -> None:
        """Refuse a delay that these settings cannot honour."""

    @staticmethod
    def layout(plan: Plan) -> tuple[int, int]:
        """The number of heads, and the nodes that each has beside the inputs."""
        return 1, 0

    @classmethod
    def prior(cls, spec: Spec, rows: Floats) -> tuple[Floats, float]:
        """What a regressor that has learned nothing predicts, and its deviation."""
        return np.zeros(len(rows)), np.inf

    @classmethod
    @abstractmethod
    def start(cls, spec: Spec) -> Self:
        """A body that has learned nothing."""

    @classmethod
    @abstractmethod
    def restore(cls, spec: Spec, saved: Saved) -> Self:
        """The same from what `export` gave, which it takes out of ``saved``. The saved sizes are
        claims until the arrays bear them out, so it checks them before it allocates."""

    # Rows go to the core from here.

    def fit(self, batch: Batch[Any], watch: Watch | None) -> None:
        self.core.fit(*batch.for_core(), watch)

    def learn(self, batch: Batch[Any]) -> Results:
        request, (rows, y, weights) = batch.call.request, batch.for_core()
        if batch.timing is None:
            return self.core.learn(rows, y, weights, request.wanted)
        when = (request.delay or 0, *batch.timing)
        return self.core.prequential(rows, y, weights, request.wanted, *when, request.probabilities)

    def predict(self, rows: Any, wanted: Sequence[str], **query: Any) -> Results:
        return require_numbers(self.core.predict(rows, wanted, **query))

    def predict_unchecked(self, rows: Any, wanted: Sequence[str], **query: Any) -> Results | None:
        """For rows that may have gaps or huge values. None if the caller must look for those."""
        return None

    def quick(self, plan: Plan) -> Quick:
        return Quick(*self.core.quick_functions())

    # What it holds.

    @property
    def rows_learned(self) -> int:
        return self.core.rows_seen()

    def blank_row(self, spec: Spec) -> Floats:
        """A row that the core can predict."""
        return np.zeros((1, spec.columns.count))

    @abstractmethod
    def doubles_held(self, spec: Spec) -> int:
        """About the size of the state."""

    def export(self) -> Saved:
        """The fixed parts. The core saves what it has learned."""
        return Saved()

    def export_to_predict(self) -> Saved:
        """With the core's part. Only a body of heads is asked."""
        raise NotImplementedError

    def copy(self) -> Self:
        return replace(self, core=self.core.copy())

    # Changing it.

    def check_arrays(self, spec: Spec) -> None:
        """Refuse a change of the parameters that are arrays."""

    def configure(self, spec: Spec) -> None:
        """Take a change of the adjustable parameters. It may fail halfway, so use a copy."""
        self.core.configure(spec.options())

    def widen(self, spec: Spec, count: int) -> None:
        """Add the spec's last features, which were 0 in every row so far."""
        self.core.add_features(count)

    def resize(self, count: int) -> None:
        """Add or drop outputs at the end. Only a classifier's body is asked to."""
        raise NotImplementedError

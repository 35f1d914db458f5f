"""All that the adapters and the command line may use of an estimator, beside its public names.

tests/project/test_layers.py refuses any other private name there.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from numpy.typing import NDArray

from kforward._base.files import PathName
from kforward._base.hints import Self
from kforward._base.parameters import Plan
from kforward._data.arrays import Mask
from kforward._data.columns import Columns
from kforward._data.frames import Tabular
from kforward._models.batch import Batch, Results
from kforward._table.encoding import Encoder


class Adaptable(Protocol):
    """Every estimator."""

    def _plan(self) -> Plan:
        """The parameters, checked."""

    def _save_with(self, path: PathName, metadata: dict[str, object], delay: int | str = 0) -> None:
        """Save, with any JSON-able metadata in the same atomic step. `info` shows the delay."""

    @property
    def _is_exported(self) -> bool:
        """Whether it only predicts."""

    @property
    def _has_tags(self) -> bool:
        """Whether it is a classifier that gives a row several labels."""

    @property
    def _encoder(self) -> Encoder | None:
        """What makes the features from raw rows, if anything. Only a fitted model takes one."""

    @_encoder.setter
    def _encoder(self, encoder: Encoder) -> None: ...

    def _read_batch(self, X: Tabular, y: Tabular, sample_weight: Tabular) -> Batch[Any]:
        """The first half of `partial_fit`, which checks the rows and changes nothing."""

    def _learn_batch(self, batch: Batch[Any]) -> Results:
        """The second half. No other call may come between the two."""

    def _fit_batch(self, batch: Batch[Any]) -> None:
        """In its place for a model that has learned nothing, to learn the rows as `fit` would."""


class Regressing(Adaptable, Protocol):
    """Every regressor."""

    def _target_names(self) -> list[str]:
        """The targets, by name if the model knows them, and otherwise by number."""


class Forecasting(Adaptable, Protocol):
    """The stream estimators."""

    def _beside_baselines(self, X: Tabular, y: Tabular) -> tuple[Mask, list[NDArray[Any]]]:
        """`prequential`. It gives the rows for which some label was due; and the predictions, the
        last label of each row's series and, if there is a season, that of a season ago."""

    def _ahead(self, level: float | None = None) -> Callable[[Tabular], tuple[Any, ...]]:
        """A `predict` whose calls each go on where the last one stopped, and that later learning
        does not reach. It gives (labels, probabilities), or (values, std), with a level followed
        by (lower, upper)."""


class PanelForecasting(Protocol):
    """The forecaster. It also has `_plan` and `_save_with`."""

    def _in_library(self, library: str) -> AbstractContextManager[None]:
        """Within the block, its results are frames of that library."""


class Mergeable(Adaptable, Protocol):
    """The linear models and the networks."""

    def _require_mergeable(self, action: str) -> None:
        """Refuse settings under which `merge` could not be exact."""

    def _share_layers(self, other: Self, batch: Batch[Any]) -> None:
        """Start a network, for this batch, with the layers that another's warm-up has drawn."""

    def _take_over(self, other: Self) -> None:
        """Take the state of a model whose settings are ones that this one's could have led to."""

    def _widened(self, columns: Columns) -> AbstractContextManager[None]:
        """Give a linear model new inputs, exactly as if they had been 0 in every row so far. It
        keeps them only if the block learns something."""

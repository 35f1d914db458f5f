"""What the two stream estimators add to `Estimator`."""

from collections.abc import Callable
from typing import Any, TypeVar

from kforward._base.core import native
from kforward._data.arrays import Floats
from kforward._data.frames import Tabular
from kforward._models.estimator import Estimator
from kforward._stream.body import StreamBody, encoder_of
from kforward._stream.outputs import StreamLabels, StreamTarget
from kforward._stream.report import Report, make_report

_Outputs = TypeVar("_Outputs", StreamTarget, StreamLabels)


class StreamEstimator(Estimator[StreamBody, _Outputs]):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def report(self) -> Report:
        """How the model has done so far, and what it is made of. Print it, or read its fields.

        Every figure comes from forecasts as they were issued, and counts once its label is due.

        Returns
        -------
        report
            With the fields that the manual's page on forecasting lists.
        """
        with self._lock:
            state = self._current()
            return make_report(state.body, encoder_of(state.spec), state.spec.classifier)

    def _series_in(self, X: Tabular) -> Floats:
        """See _models/interface.py."""
        with self._lock:
            state = self._current()
            rows: Floats = state.reader.rows_to_predict(X, state.settings)[0]
            return rows[:, state.body.core.describe("columns")[0].ravel().astype(int)]

    def _ahead(self, level: float | None = None) -> Callable[[Tabular], tuple[Any, ...]]:
        """See _models/interface.py."""
        with self._lock:
            state = self._current()
            rollout, reader, outputs = native.Rollout(state.body.core), state.reader, state.outputs

        def predict(X: Tabular) -> tuple[Any, ...]:
            rows = reader.rows_to_predict(X, state.settings)[0]
            return outputs.in_detail(rollout.forecast(rows, outputs.details, level))

        return predict

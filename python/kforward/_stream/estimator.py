"""What the two stream estimators add to `Estimator`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from kforward._base.core import native
from kforward._base.delays import RowsOrLength
from kforward._data.arrays import Mask
from kforward._data.frames import Tabular
from kforward._models.batch import Results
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

    def _advance(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular,
        wanted: Sequence[str],
        delay: object = None,
        level: float | None = None,
    ) -> tuple[Results, _Outputs]:
        """`prequential`, by default at the model's own delay."""
        own = RowsOrLength().check("delay", self.get_params()["delay"] if delay is None else delay)
        rows, lateness = (0, own) if isinstance(own, str) else (own, None)
        return self._prequential(X, y, sample_weight, wanted, rows, level=level, lateness=lateness)

    def _beside_baselines(self, X: Tabular, y: Tabular) -> tuple[Mask, list[NDArray[Any]]]:
        """See _models/interface.py."""
        wanted = [self._parts.outputs.answer, "baselines"]
        results, outputs = self._advance(X, y, None, wanted)
        answers: NDArray[Any] = results[0]
        guesses: NDArray[Any] = results[1]
        count: int = 2 if self.report().season else 1
        is_informed = ~np.isnan(guesses[:, 0])
        parts = [answers.ravel(), *np.nan_to_num(guesses, nan=-1).T[:count]]
        if isinstance(outputs, StreamLabels):
            parts = [outputs.decode(part.astype(np.int64)) for part in parts]
        return is_informed, parts

    def _ahead(self, level: float | None = None) -> Callable[[Tabular], tuple[Any, ...]]:
        """See _models/interface.py."""
        with self._lock:
            state = self._current()
            rollout, reader, outputs = native.Rollout(state.body.core), state.reader, state.outputs

        def predict(X: Tabular) -> tuple[Any, ...]:
            rows = reader.rows_to_predict(X, state.settings)[0]
            return outputs.decode_details(rollout.forecast(rows, outputs.details, level))

        return predict

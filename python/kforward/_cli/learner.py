"""A model that predicts and then learns a file's rows, with its score and its time."""

import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, cast

import numpy as np

from kforward._cli import models
from kforward._cli.scores import Score
from kforward._io.block import Block, Values
from kforward._models.interface import Forecasting
from kforward._table.encoding import Encoder
from kforward._table.notes import Notes
from kforward._table.raw import Raw
from kforward._table.values import Mask


class Learner:
    """The model encodes the rows itself, and a new one starts from this ``encoder``.

    Rows that are skipped still pass for the model, if it counts rows for a ``delay`` or for lags.
    """

    def __init__(
        self, model: models.Model, encoder: Encoder | None, delay: int | str, notes: Notes
    ) -> None:
        self.model, self.is_stream = model, models.is_stream(model)
        self._encoder, self._delay, self._notes = encoder, delay, notes
        self.counts_rows = self.is_stream or bool(delay)
        self.score = Score(models.kind_of(model)[1] == "classification")
        self.seconds = 0.0
        # A stream model's baselines for the last rows, which keep to each row's series: see
        # Forecasting._beside_baselines.
        self.guesses: tuple[Mask, list[Values]] | None = None

    @property
    def _is_fitted(self) -> bool:
        return self.model.__sklearn_is_fitted__()

    @property
    def pending(self) -> int:
        return self.model.n_pending_ if self._is_fitted else 0

    @property
    def rows_taken(self) -> int:
        return self.model.n_samples_seen_ + self.pending if self._is_fitted else 0

    def kept(self, rows: Block, before: int) -> int:
        """How many of the usable rows an interrupted call has kept."""
        taken = self.rows_taken - before
        return len(rows.y) * bool(taken) if self.is_stream else taken  # That takes all, or none.

    def prequential(self, rows: Block) -> Values:
        """The predictions of the usable rows."""
        self.guesses = None
        passing = rows.holds_data() if self.counts_rows else rows.usable
        if not len(rows.y) and not (passing.any() and self._is_fitted):
            return rows.y
        usable = rows.usable[passing]
        may_lack_labels = self._delay or not self._is_fitted
        with warnings_as_notes(self._notes), ExitStack() as stack:
            X = replace(rows.table(passing), encoder=self._encoder)
            if not self.is_stream:  # The file's reader has taken the target from each skipped row.
                stack.callback(self.model.set_params, on_missing=self.model.on_missing)
                self.model.set_params(on_missing="fill")
            start = time.perf_counter()
            try:
                predictions: Values = self._prequential(X, _spread(rows.y, usable), usable)
            finally:
                self.seconds += time.perf_counter() - start
        predictions = predictions if usable.all() else predictions[usable]
        if may_lack_labels and hasattr(self.model, "classes_"):
            classes = set(self.model.classes_.tolist())
            return np.ma.array(predictions, mask=[p not in classes for p in predictions.tolist()])
        return predictions if predictions.ndim == 1 else predictions[:, 0]

    def _prequential(self, X: Raw, y: Values, usable: Mask) -> Any:
        if not self.is_stream:
            return self.model.prequential(X, y, **({"delay": self._delay} if self._delay else {}))
        is_informed, (predictions, *guesses) = cast(Forecasting, self.model)._beside_baselines(X, y)
        self.guesses = is_informed[usable], [own[usable] for own in guesses]
        return predictions


def _spread(values: Values, usable: Mask) -> Values:
    """With gaps in the rows that are not usable."""
    if usable.all():
        return values
    spread = np.full(len(usable), np.nan if values.dtype.kind == "f" else None)
    spread[usable] = values
    return spread


@contextmanager
def warnings_as_notes(notes: Notes) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for warning in caught:
        notes.add(str(warning.message))

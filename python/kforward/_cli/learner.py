"""A model that predicts and then learns a file's rows, with its score and its time."""

import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import cast

import numpy as np

from kforward._cli import models
from kforward._cli.scores import Score
from kforward._data.keys import distinct_rows, group_keys
from kforward._io.block import Block, Values
from kforward._models.interface import Forecasting
from kforward._table.encoding import Encoder
from kforward._table.notes import Notes
from kforward._table.values import Mask


class Learner:
    """The model encodes the rows itself, and a new one starts from this ``encoder``.

    Rows that are skipped still pass for the model, if it counts rows for a ``delay`` or for lags.
    """

    def __init__(
        self, model: models.Model, encoder: Encoder | None, delay: int, notes: Notes
    ) -> None:
        self.model, self.is_stream = model, models.is_stream(model)
        self._encoder, self._delay, self._notes = encoder, delay, notes
        self.counts_rows = self.is_stream or delay > 0
        self.score = Score(models.kind_of(model)[1] == "classification")
        self.seconds = 0.0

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

    def series_in(self, rows: Block) -> list[str] | None:
        """A key for each usable row's series, if the user has named them. The row from which a
        model finds some by itself depends on the blocks, and a score must not."""
        if not (len(rows.y) and self.is_stream and self.model.get_params()["by"]):
            return None
        codes = cast(Forecasting, self.model)._series_in(rows.table(rows.usable))
        firsts, places = distinct_rows(group_keys([*codes.T]))
        keys = [" ".join(map(repr, own)) for own in codes[firsts].tolist()]
        return [keys[place] for place in places.tolist()]

    def prequential(self, rows: Block) -> Values:
        """The predictions of the usable rows."""
        passing = rows.holds_data() if self.counts_rows else rows.usable
        if not len(rows.y) and not (passing.any() and self._is_fitted):
            return rows.y
        usable = rows.usable[passing]
        may_lack_labels = self._delay or not self._is_fitted
        late = {"delay": self._delay} if self._delay else {}
        with warnings_as_notes(self._notes), ExitStack() as stack:
            X = replace(rows.table(passing), encoder=self._encoder)
            if not self.is_stream:  # The file's reader has taken the target from each skipped row.
                stack.callback(self.model.set_params, on_missing=self.model.on_missing)
                self.model.set_params(on_missing="fill")
            start = time.perf_counter()
            try:
                predictions: Values = self.model.prequential(X, _spread(rows.y, usable), **late)
            finally:
                self.seconds += time.perf_counter() - start
        predictions = predictions if usable.all() else predictions[usable]
        if may_lack_labels and hasattr(self.model, "classes_"):
            classes = set(self.model.classes_.tolist())
            return np.ma.array(predictions, mask=[p not in classes for p in predictions.tolist()])
        return predictions if predictions.ndim == 1 else predictions[:, 0]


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

"""A model that predicts and then learns a table's rows, with its score and its time."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from kforward._cli import models
from kforward._cli.scores import Score
from kforward._table.notes import Notes
from kforward._table.text.block import Values
from kforward._table.text.rows import RowReader, Rows
from kforward._table.values import Mask


class Contestant:
    """Rows that are skipped still pass for it, if it counts rows for a ``delay`` or for lags."""

    def __init__(self, model: models.Model, reader: RowReader, delay: int = 0) -> None:
        self.model, self._reader, self._delay = model, reader, delay
        self.encodes = models.encodes(model)
        self.counts_rows = self.encodes or delay > 0
        # Only the first call names the features: a spare slot's name must not change later.
        self._features = () if self.encodes else tuple(reader.schema.features())
        self.score = Score(models.kind_of(model)[1] == "classification")
        self.seconds = 0.0

    @property
    def pending(self) -> int:
        return self.model.n_pending_ if self.model.__sklearn_is_fitted__() else 0

    @property
    def rows_taken(self) -> int:
        return (
            self.model.n_samples_seen_ + self.pending if self.model.__sklearn_is_fitted__() else 0
        )

    def kept(self, rows: Rows, before: int) -> int:
        """How many of the usable rows an interrupted call has kept."""
        taken = self.rows_taken - before
        return len(rows.y) * bool(taken) if self.encodes else taken  # That takes all, or none.

    def prequential(self, rows: Rows) -> Values:
        """The predictions of the usable rows."""
        from kforward._data.frames import NamedTable

        usable = rows.usable[rows.block.holds_data()] if self.counts_rows else rows.usable[:0]
        has_gaps = not usable.all()
        if not len(rows.y) and not (has_gaps and self.model.__sklearn_is_fitted__()):
            return rows.y
        X, y = (_spread(rows.X, usable), _spread(rows.y, usable)) if has_gaps else (rows.X, rows.y)
        named = X if self.model.__sklearn_is_fitted__() else NamedTable(X, self._features)
        table = self._reader.raw(rows) if self.encodes else named
        may_lack_labels = self._delay or not self.model.__sklearn_is_fitted__()
        late = {"delay": self._delay} if self._delay else {}
        start = time.perf_counter()
        try:
            with _as_notes(self._reader.notes), self._skipping(has_gaps and not self.encodes):
                predictions: Values = self.model.prequential(table, y, **late)
        finally:
            self.seconds += time.perf_counter() - start
        predictions = predictions[usable] if has_gaps else predictions
        if may_lack_labels and hasattr(self.model, "classes_"):
            classes = set(self.model.classes_.tolist())
            return np.ma.array(predictions, mask=[p not in classes for p in predictions.tolist()])
        return predictions if predictions.ndim == 1 else predictions[:, 0]

    @contextmanager
    def _skipping(self, wanted: bool) -> Iterator[None]:
        own = self.model.get_params().get("on_missing") if wanted else None
        try:
            if own:
                self.model.set_params(on_missing="skip")
            yield
        finally:
            if own:
                self.model.set_params(on_missing=own)


def _spread(values: Values, usable: Mask) -> Values:
    """With gaps in the rows that are not usable."""
    spread = np.full((len(usable), *values.shape[1:]), np.nan if values.dtype.kind == "f" else None)
    spread[usable] = values
    return spread


@contextmanager
def _as_notes(notes: Notes) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for warning in caught:
        notes.add(str(warning.message))

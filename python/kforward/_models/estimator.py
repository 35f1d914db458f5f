"""The one estimator. A row goes one way from here: parts.py has it read into a batch, state.py
takes the batch, and body.py hands it to the core."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kforward._base.errors import InputError
from kforward._base.hints import Self
from kforward._base.ranges import Whole
from kforward._data import arrays
from kforward._data.arrays import Floats
from kforward._data.frames import Tabular
from kforward._models.batch import Batch, O, Request, Results
from kforward._models.parts import ModelParts
from kforward._models.reader import Use
from kforward._models.snapshot import Snapshot
from kforward._models.state import B, Learned
from kforward._models.stateful import Stateful
from kforward._table.encoding import Encoder

_LEARN, _FIT = Request(), Request(use=Use.FIT)


class Estimator(Stateful[Learned[B, O]]):
    """A public class names its ``_parts``, and lists its parameters in its constructor."""

    _parts: ModelParts[B, O]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        on_missing = getattr(self, "on_missing", None)
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = isinstance(on_missing, str) and on_missing != "raise"
        return tags

    def __sizeof__(self) -> int:
        """Dask and river measure a model by this, and cannot see into the core."""
        with self._lock:
            doubles = 0 if (state := self._state) is None else state.body.doubles_held(state.spec)
            return object.__sizeof__(self) + 8 * doubles

    @property
    def n_samples_seen_(self) -> int:
        """The rows learned, counting those of weight 0 but not those skipped, and each once."""
        with self._lock:
            return self._fitted().body.rows_learned

    @property
    def n_pending_(self) -> int:
        """The rows whose labels wait, under `prequential`'s ``delay``, and are not yet learned."""
        with self._lock:
            return self._fitted().core.pending()

    @property
    def feature_names_(self) -> NDArray[np.object_]:
        """The features that the columns have become, in the order of a linear model's ``coef_``."""
        if (encoder := self._fitted().reader.encoder) is None:
            return self.feature_names_in_
        return np.array(encoder.features(), dtype=object)

    # Learning.

    def fit(self, X: Tabular, y: Tabular, sample_weight: Tabular = None) -> Self:
        """Forget everything, then learn these rows in order.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
            A dataframe, a dict of columns or a list of dicts may have text, categories and times.
        y : array-like of shape (n_rows,), or (n_rows, n_targets)
            For a linear classifier or a network, a matrix is of zeros and ones, and gives each row
            several labels.
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 2 counts as two such rows.

        Returns
        -------
        self
            If the call fails or is interrupted, the model is as it was.
        """
        return self._fit(X, y, sample_weight)

    def _fit(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular,
        watch: Callable[[B, int, int], None] | None = None,
    ) -> Self:
        """``watch`` gets the unfinished body after each step, the rows done and their total."""
        with self._lock:
            batch = self._parts.read(X, y, sample_weight, _FIT, self._settings(), None)
            if not batch.has_weight:
                raise InputError(
                    "Every row has a missing value or a sample_weight of zero, so there is nothing "
                    "to fit."
                )
            self._fit_batch(batch, watch)
            return self

    def _fit_batch(
        self, batch: Batch[O], watch: Callable[[B, int, int], None] | None = None
    ) -> None:
        state = self._parts.start(batch)
        state.fit(batch, watch and partial(watch, state.body))
        self._adopt(state)

    def partial_fit(self, X: Tabular, y: Tabular, sample_weight: Tabular = None) -> Self:
        """Go on learning, from any number of rows. The arguments are those of `fit`.

        Bad input changes nothing. An interrupted call keeps its first rows, which
        ``n_samples_seen_`` counts. Labels that are pending are learned first.

        Returns
        -------
        self
        """
        if sample_weight is not None or not self._quick.learn_rows(X, y):
            with self._lock:
                self._learn_batch(self._read_batch(X, y, sample_weight))
        return self

    def learn_one(self, x: Tabular, y: Any, sample_weight: float = 1.0) -> Self:
        """Learn one row, given as for `predict_one`, and its label, target or targets.

        Returns
        -------
        self
        """
        if not self._quick.learn(x, y, sample_weight):
            with self._lock:
                row, target = self._one_row(x), self._parts.outputs.as_batch(y)
                self._learn_batch(self._read_batch(row, target, [sample_weight]))
        return self

    def learn_pending(self) -> Self:
        """Learn the labels that wait under `prequential`'s ``delay``, as at the end of a stream.

        Returns
        -------
        self
        """
        with self._lock:
            if self._state is not None and self.n_pending_:
                with self._current().draft() as state:
                    state.core.learn_pending()
                    state.require_finite()
                    self._adopt(state)
            return self

    def _prequential(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular,
        wanted: Sequence[str],
        delay: object,
        probabilities: bool = False,
        level: float | None = None,
        lateness: str | None = None,
    ) -> tuple[Results, O]:
        """Returns the wanted outputs of the core, with a row for each of X."""
        request = Request(wanted, Whole(0).number("delay", delay), lateness, probabilities, level)
        with self._lock:
            batch = self._read_batch(X, y, sample_weight, request)
            return self._learn_batch(batch), batch.outputs

    def _read_batch(
        self, X: Tabular, y: Tabular, sample_weight: Tabular, request: Request = _LEARN
    ) -> Batch[O]:
        state = self._continued()
        settings = self._settings() if state is None else state.settings
        return self._parts.read(X, y, sample_weight, request, settings, state)

    def _learn_batch(self, batch: Batch[O]) -> Results:
        old = self._state
        if batch.is_empty and batch.timing is None:  # With a timing, time passes all the same.
            wanted = batch.call.request.wanted
            results = [batch.put_back(self._parts.no_results(name, batch)) for name in wanted]
        elif batch.needs_draft or (old and old.extreme):
            with old.draft() if old else nullcontext(self._parts.start(batch)) as state:
                results = state.learn(batch)
                self._adopt(state)
        else:
            state = old or self._parts.start(batch)
            try:
                results = state.learn_in_place(batch)
            finally:  # An interrupted call keeps its first rows, even if it is the model's first.
                if (not state.core.quick) if old else state.rows_taken:
                    self._adopt(state)
        return results

    # Predicting.

    def _one_row(self, x: Tabular) -> Tabular:
        return (self._state or self._parts).reader.one_row(x)

    def _predict(self, X: Tabular, wanted: Sequence[str], **query: Any) -> tuple[Results, O]:
        with self._lock:
            state = self._current()
            rows = state.reader.to_predict(X, state.settings, "X")
            if results := state.body.predict_unchecked(rows, wanted, **query):
                return results, state.outputs
            rows, kept = state.reader.complete_rows(rows, state.settings, "X")
            results = state.body.predict(rows, wanted, **query)
            return [arrays.put_back(part, kept) for part in results], state.outputs

    def _predict_by_prior(self, x: Tabular) -> tuple[Floats, Floats]:
        """Check one row for a model that has learned nothing. Returns its mean and deviation."""
        settings, row = self._settings(), self._one_row(x)
        rows, reader = self._parts.reader.read(row, settings, "x")
        reader = reader.encode(rows, settings, Use.LEARN, None)[1]
        rows, kept = reader.rows_to_predict(row, settings, "x")
        means, deviation = self._parts.body.prior(self._parts.first_spec(settings, reader), rows)
        mean = arrays.put_back(means, kept)[0]
        return mean, np.where(np.isnan(mean), np.nan, deviation)

    def _describe(self, name: str) -> list[Floats]:
        with self._lock:
            if self._is_exported:
                raise AttributeError("An exported model only predicts, and shows no weights.")
            return self._current().core.describe(name)

    def snapshot(self) -> Snapshot:
        """A read-only copy, whose predictions never wait for this model's learning.

        It waits for a call in progress, so it never holds half of one. Take it on the thread that
        learns, and hand it to those that predict. It also does the solving that a first prediction
        would need. Later learning does not reach it: take another.

        Returns
        -------
        Snapshot
            With this model's predicting methods and attributes, and about its size in memory.

        Examples
        --------
        >>> import kforward as kf
        >>> model = kf.ForwardRegressor().fit([[0], [1]], [0, 1])
        >>> served = model.snapshot()
        >>> model.learn_one([2], 2).n_samples_seen_, served.n_samples_seen_
        (3, 2)
        """
        if self._is_exported:  # Nothing can change it.
            return Snapshot(self)
        twin = object.__new__(type(self))
        with self._lock:
            vars(twin).update(self._attributes())
            if (state := self._continued()) is None:
                self._settings()
                return Snapshot(twin)
            spec = state.spec
            row = state.body.blank_row(spec)
            # The core solves when it is asked. What this model solves, the next snapshot reuses.
            state.core.predict(row, ["values"])
            state = state.copy()
        # What copies do not carry, or only some predictions need.
        classifies = spec.classifier or spec.tags
        detailed = ["values", *["labels"] * spec.classifier, *["deviations"] * (not classifies)]
        state.core.predict(row, ["values"], own_lookahead=False)
        state.core.predict(row, detailed, probabilities=classifies)
        twin._adopt(state)
        return Snapshot(twin)

    # See interface.py.

    @property
    def _is_exported(self) -> bool:
        return self._state is not None and self._state.exported

    @property
    def _has_tags(self) -> bool:
        return self._state is not None and self._state.outputs.are_tags

    @property
    def _encoder(self) -> Encoder | None:
        return None if self._state is None else self._state.reader.encoder

    @_encoder.setter
    def _encoder(self, encoder: Encoder) -> None:
        with self._lock:
            state = self._fitted()
            state.reader = self._parts.reader.with_encoder(encoder)
            self._adopt(state)  # The single-row calls are the reader's.


AnyEstimator: TypeAlias = Estimator[Any, Any]

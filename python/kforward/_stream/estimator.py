"""What the two stream estimators add to `Estimator`: raw rows in, and a delay for each call."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from kforward._base import parameters as p
from kforward._base.core import native
from kforward._base.errors import InputError, Setting
from kforward._base.resources import thread_count
from kforward._data import arrays
from kforward._data.columns import Columns
from kforward._data.frames import Tabular
from kforward._models.batch import Batch
from kforward._models.estimator import Estimator, Results
from kforward._models.outputs import Quick
from kforward._models.state import O, State
from kforward._stream import mistakes
from kforward._stream.body import Forecaster, SingleRows, StreamSpec, core_rows, places_of
from kforward._stream.report import Report, make_report
from kforward._table.encoder import Encoded, Encoder
from kforward._table.raw import Raw, read_row, read_table

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(kw_only=True)
class RawBatch(Batch[O]):
    """Its rows are a `Raw` table, encoded as they are learned. No label is a weight of 0."""

    encoder: Encoder
    delay: int
    level: float | None = None  # Of the intervals, if they are wanted.


class StreamEstimator(Estimator[Forecaster, O]):
    _body = Forecaster
    _first_encoder: Encoder | None = None
    _details: ClassVar[
        tuple[str, str]
    ]  # The core's names for the answer and for what goes with it.

    time: str | None

    @property
    def _table(self) -> p.Table:
        robust = (p.STREAM_ROBUST,) if self._outputs.answer == "values" else ()
        return (*self._body.parameters, *robust, p.N_JOBS)

    @property
    def _skips(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    # The state.

    def _adopt(self, state: State[Forecaster, O]) -> None:
        self._quick = Quick()
        self._state = state
        if state.checked:
            given = self._given(self._outputs.parameters)
            self._quick = state.outputs.quick(self._single_rows(state), given)

    def _single_rows(self, state: State[Forecaster, O]) -> Quick:
        body, lock = state.body, self._lock
        predict, learn, detail = body.core.quick_functions()
        rows = SingleRows()

        def predict_row(x: object) -> object:
            with lock:
                return predict(rows.encode(body.encoder, x, False)[0])

        def detail_row(x: object) -> object:
            with lock:
                return detail(rows.encode(body.encoder, x, False)[0])

        def learn_row(x: object, y: object, weight: object) -> bool:
            with lock:
                (row, after), before = rows.encode(body.encoder, x, True), body.core.rows_seen()
                try:
                    return learn(row, y, weight)
                finally:  # Ctrl-C may come between the two.
                    if body.core.rows_seen() > before:
                        body.encoder = after

        # After a call with a delay of its own, the checked path puts the model's back.
        if body.core.delay() != p.STREAM_DELAY.of(state.plan):
            return Quick(predict_row, detail=detail_row)
        return Quick(predict_row, learn_row, detail_row)

    def _new_state(self, batch: Batch[O], whole: bool = False) -> State[Forecaster, O]:
        spec = self._spec(self._plan(), batch.columns, len(batch.outputs))
        self._body.require_room(spec)
        body = self._body.start(StreamSpec(**vars(spec), encoder=cast(RawBatch[O], batch).encoder))
        body.core.threads = thread_count(self.n_jobs)
        return State(body, batch.outputs, spec.plan, batch.columns)

    @property
    def n_samples_seen_(self) -> int:
        """The rows of the stream, with or without a label, less those whose labels are pending."""
        with self._lock:
            return super().n_samples_seen_ - self.n_pending_

    def report(self) -> Report:
        """How the model has done so far, and what it is made of. Print it, or read its fields.

        Every figure comes from forecasts as they were issued, and counts once its label is due.

        Returns
        -------
        report
            With the fields that the manual's page on forecasting lists.
        """
        with self._lock:
            return make_report(self._current().body, self._outputs.answer == "labels")

    # Learning.

    def _fit(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular,
        watch: Callable[[Forecaster, int, int], None] | None = None,
    ) -> "Self":
        with self._lock:
            batch = self._read_batch(X, y, sample_weight, whole=True)
            if not batch.has_weight:
                raise InputError(
                    "Every row has a missing label or a sample_weight of zero, so there is nothing "
                    "to fit."
                )
            state = self._new_state(batch)
            self._run(state, batch, ())
            self._adopt(state)
            return self

    def _one_row(self, x: Tabular) -> Raw:
        return read_row(x)

    def _advance(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular,
        wanted: Sequence[str],
        delay: int | None,
        level: float | None = None,
    ) -> tuple[Results, O]:
        with self._lock:
            batch = self._read_batch(X, y, sample_weight, self._continued())
            batch.level = level
            if delay is not None:
                batch.delay = cast(int, p.STREAM_DELAY.range.check("delay", delay))
            return self._learn_batch(batch, wanted), batch.outputs

    def _run(self, state: State[Forecaster, O], batch: Batch[O], wanted: Sequence[str]) -> Results:
        """A short call is encoded whole first, so that bad input finds the model unchanged."""
        assert isinstance(batch, RawBatch)
        assert batch.weights is not None
        body, raw, level = state.body, batch.rows, batch.level
        short = len(raw) <= native.MOST_ROWS_IN_PLACE
        blocks = [body.encoder.encode(raw, True)] if short else body.encoder.blocks(raw, True)
        parts, first = [], 0
        for block in blocks:
            if first == 0:
                self._warn_of_order(block)
            span, before = slice(first, first := first + len(block.X)), body.core.rows_seen()
            labelled = core_rows(block), batch.targets[span], batch.weights[span]
            try:
                body.core.quick = False  # Until the single-row calls know the new outputs.
                self._take_outputs(state, batch.outputs)
                body.core.set_delay(batch.delay)
                parts.append(body.core.advance(*labelled, wanted, level))
            finally:  # Ctrl-C may come at any point, and the parts must still agree.
                if body.core.rows_seen() > before:
                    body.encoder = block.encoder
                if state is self._state:
                    self._adopt(state)
                body.core.quick = True
        return _joined(parts)

    def _take_outputs(self, state: State[Forecaster, O], outputs: O) -> None:
        state.outputs = outputs
        if len(outputs) > state.core.output_count():
            state.body.core.set_targets(len(outputs))

    def _warn_of_order(self, rows: Encoded) -> None:
        if rows.time is None or len(rows.time) < 16 or self._plan()["lags"] == []:
            return
        steps = np.diff(rows.time)
        if (steps < 0).sum() > max(8, 20 * (steps > 0).sum()):
            warnings.warn(
                f"Column {rows.encoder.time_name!r} runs backwards in time, so the model would "
                "learn to predict the past from the future. Sort the rows by it, oldest first.",
                stacklevel=2,
            )

    # Predicting.

    def predict_one(self, x: Tabular) -> Any:
        """Predict the stream's next row: a dict by column name, a list, or a 1-d array.

        Until a label has been learned, a classifier gives None and a regressor 0.0.
        """
        if self._state is not None:
            return super().predict_one(x)
        self._settled_encoder(row := read_row(x)).encode(row)  # Checks the parameters and the row.
        return None if self._outputs.answer == "labels" else 0.0

    def _predict(self, X: Tabular, wanted: Sequence[str], **query: Any) -> tuple[Results, O]:
        """With a ``level``, the bounds follow the wanted outputs."""
        with self._lock:
            state = self._current()
            rows = core_rows(state.body.encoder.encode(X))
            return state.body.core.forecast(rows, wanted, query.get("level")), state.outputs

    @staticmethod
    @abstractmethod
    def _answers(results: Results, outputs: O) -> tuple[Any, ...]:
        """The core's outputs in the caller's terms."""

    # For adapters.

    @property
    def _encoder(self) -> Encoder | None:
        """One that is set before any learning gives the columns."""
        return self._first_encoder if self._state is None else self._state.body.encoder

    @_encoder.setter
    def _encoder(self, encoder: Encoder | None) -> None:
        if self._state is None:
            self._first_encoder = encoder
        elif encoder is not None:
            self._state.body.encoder = encoder

    def _ahead(self, level: float | None = None) -> Callable[[Tabular], tuple[Any, ...]]:
        """A `predict` whose calls each go on where the last one stopped, and that later learning
        does not reach. It gives (labels, probabilities), or (values, std), with a level followed
        by (lower, upper)."""
        with self._lock:
            state = self._current()
            outlook, encoder, outputs = (
                native.Outlook(state.body.core),
                state.body.encoder,
                state.outputs,
            )

        def predict(X: Tabular) -> tuple[Any, ...]:
            rows = core_rows(encoder.encode(X))
            return self._answers(outlook.forecast(rows, self._details, level), outputs)

        return predict

    def _read_batch(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular,
        state: State[Forecaster, O] | None = None,
        whole: bool = False,
    ) -> RawBatch[O]:
        plan, raw = self._plan() if state is None else state.plan, read_table(X)
        if len(raw) == 0:
            raise InputError("X has no rows. Pass at least one row.")
        encoder = state.body.encoder if state else self._settled_encoder(raw)
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        known = state.outputs if state else None
        outputs, labels, no_label = self._outputs.read(y, len(raw), True, known)
        if no_label is not None:
            _refuse_infinity(labels, no_label)
        no_label = mistakes.with_blanks(labels, no_label)
        weights = mistakes.checked_weights(sample_weight, len(raw))
        if state is None:
            arrays.warn_of_shares(weights, alpha=1.0)
        weights = np.ones(len(raw)) if weights is None else np.minimum(weights, 1e30)
        kept = slice(None) if no_label is None else ~no_label
        given = self._given(self._outputs.parameters)
        outputs, prepared, _ = outputs.prepare(labels[kept], weights[kept], given, False)
        targets = np.zeros((len(raw), *prepared.shape[1:]), prepared.dtype)
        targets[kept] = prepared
        if no_label is not None:
            weights[no_label] = 0
        columns, delay = Columns(encoder.n_columns, encoder.names), p.STREAM_DELAY.of(plan)
        outputs = self._check_outputs(outputs, targets, whole)
        if state is None:
            mistakes.warn_of_target_in(raw, labels, weights)
        plain = (raw, targets, weights, None, columns, outputs, False, raw, None)
        return RawBatch(*plain, encoder=encoder, delay=delay)

    def _check_outputs(self, outputs: O, targets: Any, whole: bool) -> O:
        """Refuse, or warn of, labels that are no stream."""
        return outputs

    def _settled_encoder(self, raw: Raw) -> Encoder:
        if self._first_encoder is not None:
            return self._first_encoder.settled_by(raw)
        plan, owner = self._plan(), type(self).__name__
        series = p.BY.of(plan) or []
        raw = raw.with_index(series, None)
        plain = Encoder(time=self.time, owner=owner).settled_by(raw) if raw.columns else None
        time = self.time
        if time is None and (plain is None or plain.time_name is None):
            time = raw.time_in_index()
        if plain is None or time != self.time:
            plain = Encoder(time=time, owner=owner).settled_by(raw)
        if plain.time_input in places_of(plan, plain) and time is not None:
            raise InputError(Setting("by"), " and ", Setting("time"), " name the same column.")
        if not series:
            return plain
        return Encoder(time=time, categorical=series, owner=owner).settled_by(raw)

    def _learn_batch(self, batch: Batch[O], wanted: Sequence[str] = ()) -> Results:
        """A call that is long enough to be interrupted runs on a copy."""
        old = self._state
        if old is not None and len(batch.rows) <= native.MOST_ROWS_IN_PLACE:
            return self._run(old, batch, wanted)
        with self._replacement(old) if old else nullcontext(self._new_state(batch)) as state:
            results = self._run(state, batch, wanted)
            self._adopt(state)
            return results


def _joined(parts: list[Results]) -> Results:
    return parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))


def _refuse_infinity(labels: Any, missing: arrays.Mask) -> None:
    cells = labels.ravel()
    for row in map(int, np.flatnonzero(missing)):
        if not arrays.is_missing(cells[row]):
            raise InputError(
                f"y has infinity at row {row}. For a label that is unknown, pass NaN or None.",
                row=row,
            )

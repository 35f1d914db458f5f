"""Estimators with linear heads, whose state is a sum over rows that can be added and undone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from kforward._base import conflicts, plans
from kforward._base.conflicts import Ability
from kforward._base.errors import InputError, Setting
from kforward._base.files import PathName
from kforward._base.hints import Self
from kforward._base.resources import require_memory
from kforward._data.arrays import Floats
from kforward._data.columns import Columns
from kforward._data.frames import Tabular
from kforward._data.labels import Classes
from kforward._models import class_weights
from kforward._models.batch import Batch, Call, O, Request, Results
from kforward._models.estimator import Estimator
from kforward._models.heads import Heads
from kforward._models.node_weights import NodeWeights
from kforward._models.numbers import NumberReader
from kforward._models.parts import require_targets
from kforward._models.reader import Reader, Use
from kforward._models.state import Learned


class ForwardEstimator(Estimator[Heads, O]):
    # Learning and predicting.

    def _by_row(self, ks: Floats) -> Floats:
        return np.asarray(self._parts.body.per_head(list(ks.T))).T

    def _read_lookahead(self, batch: Tabular, name: str) -> Any:
        state = self._current()
        rows, kept = state.reader.rows_to_predict(batch, state.settings, name)
        return rows if kept is None or kept.any() else None

    def _look_ahead(
        self, X: Tabular, lookahead: Tabular, wanted: Sequence[str], **query: bool
    ) -> tuple[Results, O]:
        own = isinstance(lookahead, str)
        if own and lookahead != "row":
            raise InputError(
                f"lookahead must be 'row', None or a batch of rows; got {lookahead!r}."
            )
        with self._lock:
            has_batch = not own and lookahead is not None
            batch = self._read_lookahead(lookahead, "lookahead") if has_batch else None
            return self._predict(X, wanted, own_lookahead=own, lookahead=batch, **query)

    # Editing what was learned.

    def merge(self, other: Self) -> Self:
        """Add what another model has learned, as if this one had learned both streams.

        The models may have seen different classes, and linear ones different categories. ``other``
        is not changed, and neither is this model if the merge is refused.

        Returns
        -------
        self
        """
        if type(other) is not type(self):
            raise InputError(
                f"Cannot merge a {type(other).__name__} into a {type(self).__name__}: the "
                "estimators must be of one class."
            )
        if other is self:
            raise InputError("Cannot merge a model into itself: its rows would count twice.")
        # One lock at a time, so that a.merge(b) and b.merge(a) cannot wait for each other.
        with other._lock:
            theirs = None if other._state is None else other._current().copy()
            their_settings = other._settings() if theirs is None else theirs.settings
        with self._lock:
            ours = self._continued()
            settings = self._settings() if ours is None else ours.settings
            for state in filter(None, (ours, theirs)):
                state.require_none_pending("merge")
            table = self._parts.parameters
            plans.check_mergeable(table, settings.plan, their_settings.plan, ours is not None)
            class_weights.check_mergeable(settings.given, their_settings.given)
            if theirs is not None and ours is None:
                theirs.body.check_arrays(replace(theirs.spec, settings=settings))
                self._adopt(replace(theirs, checked=False))
            elif theirs is not None and ours is not None:
                with ours.draft() as merged:
                    _add(merged, theirs)
                    self._adopt(merged)
            return self

    def unlearn(self, X: Tabular, y: Tabular, sample_weight: Tabular = None) -> Self:
        """Remove rows, as if they had never been learned.

        Pass the values and weights that they were learned with. The model cannot check that they
        were, but it refuses a result that no data could give, or that would lose its digits,
        and rows that shaped a network's nodes. A class or a category leaves with its last row.

        Returns
        -------
        self
        """
        with self._lock:
            old = self._current()
            rows, reader = old.reader.read(X, old.settings, learn=True)
            batch = self._check_learned(rows, reader, y, sample_weight, Use.UNLEARN)
            if not batch.is_empty:
                batch.set_targets(*old.outputs.prepare_removal(batch.targets, batch.weights))
                batch.drop_skipped()
                with old.draft() as state:
                    _remove(state, batch)
                    self._adopt(state)
            return self

    def _check_learned(
        self, rows: Any, reader: Reader, y: Tabular, sample_weight: Tabular, use: Use
    ) -> Batch[O]:
        state, action = self._current(), use.name.lower()
        conflicts.require(state.plan, Ability.UNLEARN, action)
        state.require_none_pending(action)
        call = Call(Request(use=use), state.settings, self._parts.outputs, state.outputs)
        return Batch.check(call, rows, reader, require_targets(y, state.settings), sample_weight)

    def export(self, path: PathName) -> None:
        """Write a small file that only predicts, and holds no rows. `kforward.load` opens it.

        It predicts as plain ridge does, which is ``predict(X, lookahead=None)``, and gives no
        standard deviations. It is replaced atomically, as by `save`. Keep a saved model too, since
        an exported one cannot learn.

        Parameters
        ----------
        path : str or path-like
        """
        with self._lock:
            state = self._current()
            small: Any = object.__new__(type(self))
            vars(small).update(self._attributes() | state.body.parameters_without_rows(state.spec))
            small._load(state.export(to_predict=True))
        small.save(path)

    # What was learned.

    def eta_dagger(self) -> Floats:
        """The paper's η†: the inverse of ``alpha·I + Σ w·xxᵀ``, with x centred for an intercept.

        Returns
        -------
        ndarray of shape (width, width), or (n_layers, width, width) for a network
        """
        with self._lock:
            return self._learning_rates(self._current(), None)

    def eta(self, B: Tabular) -> Floats:
        """The paper's learning rate η of equation (9), with the batch ``B`` as the look-ahead.

        A Bayes rule gives B its own k; ``k="auto"`` uses ``k_``.

        Returns
        -------
        ndarray of shape (width, width), or (n_layers, width, width) for a network
        """
        with self._lock:
            return self._learning_rates(self._current(), self._read_lookahead(B, "B"))

    def _learning_rates(self, state: Learned[Heads, O], batch: Any) -> Floats:
        heads, nodes = self._parts.body.layout(state.plan)
        width = nodes + state.reader.width
        require_memory((2 * heads + 2) * width**2, "η", "Use a narrower model.")
        rates = [state.body.core.learning_rate(head, batch) for head in range(heads)]
        return np.asarray(self._parts.body.per_head(rates))

    def _numbers(self, name: str) -> Any:
        return self._parts.body.per_head([cell.item() for cell in self._describe(name)])

    @property
    def coef_(self) -> Any:
        """The ridge weights: a row for each target or class, and for each layer of a network."""
        with self._lock:
            heads, state = self._describe("coefficients"), self._fitted()
            weights = state.body.per_head([state.outputs.by_output(each.T) for each in heads])
            return NodeWeights(weights) if state.body.layout(state.plan)[1] else weights

    @property
    def intercept_(self) -> Any:
        """The intercepts that go with ``coef_``."""
        with self._lock:
            heads, outputs = self._describe("intercepts"), self._fitted().outputs
        return self._parts.body.per_head([outputs.by_output(intercepts[0]) for intercepts in heads])

    @property
    def alpha_(self) -> Any:
        """The λ in use; one for each layer of a network."""
        return self._numbers("alpha")

    @property
    def k_(self) -> Any:
        """The fixed k, the weighted mean of the candidates, or the last batch's Bayes k."""
        return self._numbers("k")

    @property
    def k_recomputed_(self) -> Any:
        """The k with which the paper's (20) took out the last batch's forward term; or ``k_``."""
        return self._numbers("recomputed_k")

    @property
    def forgetting_factor_(self) -> Any:
        """The forgetting factor; under ``"auto"``, the one with the most weight at present."""
        return self._numbers("forgetting_factor")

    # See interface.py.

    def _require_mergeable(self, action: str) -> None:
        settings = self._settings()
        conflicts.require(settings.plan, Ability.MERGE, action)
        class_weights.check_mergeable(settings.given, settings.given)

    def _share_layers(self, other: Self, batch: Batch[O]) -> None:
        with other._lock:
            state = self._parts.start(batch)
            state.with_room(batch)
            state.body.core.take_nodes(other._current().body.core.fitted_nodes())
        with self._lock:
            self._adopt(state)

    def _take_over(self, other: Self) -> None:
        state = replace(other._current(), settings=self._settings(), checked=False)
        if isinstance(state.outputs, Classes):
            class_weights.check_keys(state.settings.given["class_weight"], state.outputs, True)
        with self._lock:
            self._adopt(state)

    @contextmanager
    def _widened(self, columns: Columns) -> Iterator[None]:
        with self._lock:
            old = self._current()
            reader = NumberReader(columns)
            old.body.require_room(replace(old.spec, reader=reader))
            with old.draft() as wider:
                wider.reader = reader
                wider.body.widen(wider.spec, columns.count - old.reader.width)
                self._adopt(wider)
            try:
                yield
            finally:
                if self._fitted().rows_taken == old.rows_taken:
                    self._adopt(old)


def _add(ours: Learned[Heads, O], theirs: Learned[Heads, O]) -> None:
    """Both are copies."""
    reader = ours.reader.merged(theirs.reader)
    for state in (ours, theirs):
        _select_features(state, reader)
    ours.body.check_same(theirs.body, ours.plan)
    outputs, places = ours.outputs.joined(theirs.outputs)
    ours.set_outputs(outputs)
    if places != list(range(len(theirs.outputs))):
        theirs.body.core.select_targets(places)
    ours.body.core.merge(theirs.body.core)
    ours.extreme |= theirs.extreme
    ours.require_finite()


def _remove(state: Learned[Heads, O], batch: Batch[O]) -> None:
    """The state is a copy."""
    state.extreme |= batch.extreme
    follow_removal(state, batch, state.body.core.unlearn(*batch.for_core()))
    if batch.reader.width < state.reader.width:
        _select_features(state, batch.reader)
    state.reader = batch.reader
    state.require_finite()


def follow_removal(state: Learned[Heads, O], batch: Batch[O], kept: list[int]) -> None:
    """The core has removed the batch, and ``kept`` these outputs."""
    state.outputs, places = state.outputs.without(batch.targets, batch.weights, kept)
    if places != list(range(len(kept))):
        state.body.core.select_targets(places)


def _select_features(state: Learned[Heads, O], reader: Reader) -> None:
    """The features that come or go are 0 in every row."""
    if (places := reader.places_in(state.reader)) != list(range(state.reader.width)):
        if state.body.layout(state.plan)[1]:
            raise InputError(
                "Cannot merge: the networks met different categories, or in another order, so "
                "their nodes differ. Give both one sample of rows that has every category as ",
                Setting("input_scale"),
                ", or use kforward.dask.fit.",
            )
        state.body.require_room(replace(state.spec, reader=reader))
        state.body.core.select_features(places)
        state.body = state.copy().body  # The core notes its width when it is made.
    state.reader = reader


AnyForward: TypeAlias = ForwardEstimator[Any]

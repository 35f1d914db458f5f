"""Estimators with linear heads, whose state is a sum over rows that can be added and undone."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kforward._base import conflicts, plans
from kforward._base.conflicts import Ability
from kforward._base.errors import InputError
from kforward._base.resources import require_memory
from kforward._data.arrays import Floats
from kforward._data.columns import Columns
from kforward._data.frames import Tabular
from kforward._data.labels import Classes
from kforward._models import class_weights
from kforward._models.batch import Batch
from kforward._models.estimator import Estimator, Results
from kforward._models.heads import Heads
from kforward._models.state import O, State

if TYPE_CHECKING:
    from typing_extensions import Self


class ForwardEstimator(Estimator[Heads, O]):
    # Learning and predicting.

    def _by_row(self, ks: Floats) -> Floats:
        return np.asarray(self._body.per_head(list(ks.T))).T

    def _no_results(self, name: str, outputs: O) -> NDArray[Any]:
        if name == "ks":
            return np.empty((0, self._body.layout(self._plan())[0]))
        return super()._no_results(name, outputs)

    def _read_lookahead(self, batch: Tabular, name: str) -> Any:
        rows, kept = self._read_rows(batch, name)
        return rows if kept is None or kept.any() else None

    def _look_ahead(
        self, X: Tabular, lookahead: Tabular, wanted: Sequence[str], probabilities: bool = False
    ) -> tuple[Results, O]:
        own = isinstance(lookahead, str)
        if own and lookahead != "row":
            raise InputError(
                f"lookahead must be 'row', None or a batch of rows; got {lookahead!r}."
            )
        with self._lock:
            self._current()
            has_batch = not own and lookahead is not None
            batch = self._read_lookahead(lookahead, "lookahead") if has_batch else None
            return self._predict(
                X, wanted, own_lookahead=own, lookahead=batch, probabilities=probabilities
            )

    def _resize(self, state: State[Heads, O], outputs: O) -> None:
        """Add or drop outputs at the end."""
        old, new = len(state.outputs), len(outputs)
        if new > old:
            self._body.require_room(self._spec(state.plan, state.columns, new))
        core = state.body.core
        try:
            core.quick = False  # Until the single-row calls know the new outputs.
            if new != old:
                core.select_targets([column if column < old else -1 for column in range(new)])
            self._name_outputs(state, outputs)
        except BaseException:  # Ctrl-C may come at any point, and the two must still agree.
            self._name_outputs(state, outputs if core.output_count() == new else state.outputs)
            raise

    def _name_outputs(self, state: State[Heads, O], outputs: O) -> None:
        state.outputs = outputs
        if state is self._state:
            self._adopt(state)
        state.core.quick = True

    # Editing what was learned.

    def merge(self, other: "Self") -> "Self":
        """Add what another model has learned, as if this one had learned both streams.

        The models may have seen different classes. ``other`` is not changed, and neither is this
        model if the merge is refused.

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
            their_plan = other._plan()
            theirs = None if other._state is None else other._current().copy()
        with self._lock:
            for state in filter(None, (self._state, theirs)):
                state.require_none_pending("merge")
            plans.check_mergeable(self._table, self._plan(), their_plan, self._state is not None)
            class_weights.check_mergeable(self._class_weight, other._class_weight)
            if theirs is not None and self._state is None:
                spec = self._spec(self._plan(), theirs.columns, len(theirs.outputs))
                theirs.body.check_arrays(spec)
                self._adopt(replace(theirs, checked=False))
            elif theirs is not None:
                with self._replacement(self._current()) as ours:
                    self._add(ours, theirs)
                    self._adopt(ours)
            return self

    @property
    def _class_weight(self) -> object:
        return self._given().get("class_weight")

    def _add(self, ours: State[Heads, O], theirs: State[Heads, O]) -> None:
        ours.columns = ours.columns.merged(theirs.columns)
        ours.body.check_same(theirs.body)
        outputs, places = ours.outputs.joined(theirs.outputs)
        self._resize(ours, outputs)
        if places != list(range(len(theirs.outputs))):
            theirs.body.core.select_targets(places)
        ours.body.core.merge(theirs.body.core)
        ours.extreme |= theirs.extreme
        ours.require_finite()

    def unlearn(self, X: Tabular, y: Tabular, sample_weight: Tabular = None) -> "Self":
        """Remove rows, as if they had never been learned.

        Pass the values and weights that they were learned with. The model cannot check that they
        were, but it refuses a result that no data could give, or that would lose its digits.

        Returns
        -------
        self
        """
        with self._lock, self._replacement(self._current()) as state:
            conflicts.require(state.plan, Ability.UNLEARN, "unlearn")
            state.require_none_pending("unlearn")
            batch = self._read_labelled(X, y, sample_weight, state, whole=False)
            if batch.is_empty:
                return self
            batch.set_targets(*state.outputs.prepare_removal(batch.targets, batch.weights))
            state.extreme |= batch.extreme
            kept = state.body.core.unlearn(*batch.for_core())
            outputs, places = state.outputs.without(batch.targets, batch.weights, kept)
            if places != list(range(len(kept))):
                state.body.core.select_targets(places)
            state.require_finite()
            self._adopt(replace(state, outputs=outputs))
            return self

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
        """The paper's learning rate η, (9), with the batch ``B`` as the look-ahead.

        A Bayes rule gives B its own k; ``k="auto"`` uses ``k_``.

        Returns
        -------
        ndarray of shape (width, width), or (n_layers, width, width) for a network
        """
        with self._lock:
            return self._learning_rates(self._current(), self._read_lookahead(B, "B"))

    def _learning_rates(self, state: State[Heads, O], batch: Any) -> Floats:
        heads, nodes = self._body.layout(state.plan)
        width = nodes + state.columns.count
        require_memory((2 * heads + 2) * width**2, "η", "Use a narrower model.")
        rates = [state.body.core.learning_rate(head, batch) for head in range(heads)]
        return np.asarray(self._body.per_head(rates))

    def _numbers(self, name: str) -> Any:
        return self._body.per_head([cell.item() for cell in self._describe(name)])

    @property
    def coef_(self) -> Any:
        """The ridge weights: a row for each target or class, and for each layer of a network."""
        # scikit-learn's selectors take any coef_ for a weight of each input, and offer no hook.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller.startswith("sklearn.feature_selection") and "n_nodes" in self._fitted().plan:
            raise InputError(
                "A network's coef_ weighs its nodes, so it cannot rank the features. Use "
                "SequentialFeatureSelector or permutation_importance."
            )
        with self._lock:
            heads, outputs = self._describe("coefficients"), self._fitted().outputs
        return self._body.per_head([outputs.by_output(weights.T) for weights in heads])

    @property
    def intercept_(self) -> Any:
        """The intercepts that go with ``coef_``."""
        with self._lock:
            heads, outputs = self._describe("intercepts"), self._fitted().outputs
        return self._body.per_head([outputs.by_output(intercepts[0]) for intercepts in heads])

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
        """The k_t with which (20) removed the last batch's forward term; otherwise ``k_``."""
        return self._numbers("recomputed_k")

    @property
    def forgetting_factor_(self) -> Any:
        """The forgetting factor; under ``"auto"``, the one with the most weight at present."""
        return self._numbers("forgetting_factor")

    # For adapters.

    def _require_mergeable(self, action: str) -> None:
        conflicts.require(self._plan(), Ability.MERGE, action)
        class_weights.check_mergeable(self._class_weight, self._class_weight)

    def _share_layers(self, other: "Self", batch: Batch[O]) -> None:
        """Start a network, for this batch, with the layers that another's warm-up has drawn."""
        with other._lock:
            theirs = other._current().body.core
            state = self._new_state(batch)
            state.body.core.share_layers(theirs)
        with self._lock:
            self._adopt(state)

    def _take_over(self, other: "Self") -> None:
        """Take the state of a model whose settings are ones that this one's could have led to."""
        state = replace(other._current(), plan=self._plan(), checked=False)
        if isinstance(state.outputs, Classes):
            class_weights.check_keys(self._class_weight, state.outputs, whole=True)
        with self._lock:
            self._adopt(state)

    @contextmanager
    def _widened(self, columns: Columns) -> Iterator[None]:
        """Give a linear model new inputs, exactly as if they had been 0 in every row so far. It
        keeps them only if the block learns something."""
        with self._lock:
            old = self._current()
            old.require_none_pending("take new features")
            self._body.require_room(self._spec(old.plan, columns, len(old.outputs)))
            wider = replace(old.copy(), columns=columns)
            wider.body.core.add_features(columns.count - old.columns.count)
            self._adopt(wider)
            try:
                yield
            finally:
                if self.n_samples_seen_ == old.body.core.rows_seen():
                    self._adopt(old)


AnyForward: TypeAlias = ForwardEstimator[Any]

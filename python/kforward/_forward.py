"""What the forward estimators share, whatever their task and their features."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kforward import _inputs, _plan
from kforward._base.core import native
from kforward._base.resources import require_memory, thread_count
from kforward._estimator import Exported, StreamEstimator
from kforward._inputs import Columns, Floats, Mask, Table
from kforward._plan import Plan

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass
class Learned:
    core: "native.Model"
    plan: Plan
    columns: Columns
    outputs: Any  # A regressor's Targets, or a classifier's Classes.
    prior: Floats | None = None
    checked: bool = True  # False from the moment a parameter is set until it is compared.


@dataclass
class Batch:
    """One call's rows, checked, without those that are skipped."""

    rows: Table
    targets: NDArray[Any]  # n × m values, or n class numbers
    weights: Floats | None
    kept: Mask | None
    columns: Columns
    outputs: Any  # The model's outputs once it has learned these rows.


def _decline(*arguments: object) -> None:
    return None


class Quick:
    """The compiled single-row calls. Each returns None or False to ask for the checked path."""

    def __init__(self) -> None:
        self.close()

    def close(self) -> None:
        self.predict: Callable[[object], Any] = _decline
        self.learn: Callable[[object, object, object], bool | None] = _decline


class ForwardEstimator(StreamEstimator[Learned]):
    """A task (regression or classification) and a body (linear or network) complete this class."""

    alpha: float | str
    k: float | str
    on_missing: str
    n_jobs: int | None

    _is_classifier = False
    _quick: Any = Quick()

    # The task provides these.

    def _read_targets(self, y: Any, rows: int, known: Any) -> tuple[NDArray[Any], Mask | None, Any]:
        """The targets, the rows where they are missing, and the outputs as far as known yet."""
        raise NotImplementedError

    def _encode(self, batch: Batch, whole: bool) -> Batch:
        return batch

    def _output_count(self, outputs: Any) -> int:
        raise NotImplementedError

    def _export_outputs(self, outputs: Any) -> Exported:
        raise NotImplementedError

    def _restore_outputs(self, values: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Any:
        raise NotImplementedError

    def _open_quick(self, state: Learned) -> None:
        raise NotImplementedError

    def _check_mergeable(self, other: Any) -> None:
        """Refuse, by name, a mismatch in the task's own parameters."""

    def _align(self, state: Learned, other: Learned) -> None:
        """Give two copied states the same outputs, before they are merged."""
        raise NotImplementedError

    # The body provides these.

    def _head_widths(self, plan: Plan, features: int) -> tuple[int, int]:
        """The number of heads, and the features of each."""
        raise NotImplementedError

    def _settings(self, plan: Plan) -> dict[str, Any]:
        raise NotImplementedError

    def _build(
        self, plan: Plan, columns: Columns, outputs: Any, saved: dict[str, NDArray[Any]] | None
    ) -> Learned:
        """A state that has learned nothing. Its fixed arrays come out of ``saved``, if given."""
        raise NotImplementedError

    def _fixed_arrays(self, state: Learned) -> dict[str, NDArray[Any]]:
        raise NotImplementedError

    def _check_array_parameters(self, state: Learned) -> None:
        raise NotImplementedError

    def _check_same_body(self, state: Learned, other: Learned) -> None:
        raise NotImplementedError

    def _per_head(self, values: Sequence[Any]) -> Any:
        raise NotImplementedError

    # Parameters.

    def _make_plan(self) -> Plan:
        return _plan.common_plan(self)

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if self._state is not None and not name.startswith("_"):
            self._state.checked = False
            self._quick.close()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._skips
        return tags

    @property
    def _skips(self) -> bool:
        return isinstance(self.on_missing, str) and self.on_missing == "skip"

    def _adopt(self, state: Learned) -> None:
        self._quick.close()
        self._state = state
        self._quick = Quick()
        if state.checked:
            self._open_quick(state)

    def _current(self) -> Learned:
        """The state, once any change of parameters has taken effect. Hold the lock."""
        state = self._fitted()
        if not state.checked:
            plan = self._make_plan()
            _plan.check_changes(state.plan, plan)
            self._check_array_parameters(state)
            if plan != state.plan:
                with self._replacement(state) as changed:
                    changed.core.configure(self._settings(plan))
                    state.core, state.plan = changed.core, plan
            state.checked = True
            self._open_quick(state)
        state.core.threads = thread_count(self.n_jobs)
        return state

    def _require_room(self, plan: Plan, features: int, targets: int) -> None:
        heads, width = self._head_widths(plan, features)
        layers = (heads - 1) * width * (width - features)
        require_memory(
            heads * _plan.head_doubles(plan, width, targets) + 2 * layers,
            f"A model with {width:,} features a head (X has {features:,}) and {targets:,} outputs",
            "The state grows with the square of the width: use fewer columns or nodes, for "
            "example by hashing or projecting X.",
        )

    def _new_state(self, plan: Plan, columns: Columns, outputs: Any) -> Learned:
        self._require_room(plan, columns.count, self._output_count(outputs))
        state = self._build(plan, columns, outputs, None)
        state.core.threads = thread_count(self.n_jobs)
        return state

    # Learning.

    def _read_batch(
        self, X: Any, y: Any, sample_weight: Any, state: Learned | None, whole: bool = False
    ) -> Batch:
        owner = type(self).__name__
        if state is None:
            rows = _inputs.as_table(X)
            columns = Columns(rows.shape[1], _inputs.column_names(X))
            self._require_room(self._make_plan(), columns.count, 1)
        else:
            columns = state.columns
            rows = columns.read(X, owner)
        _inputs.require_targets(y, owner)
        no_row = _inputs.find_missing(rows, "X", self._skips, columns.names)
        known = state.outputs if state else None
        targets, no_target, outputs = self._read_targets(y, rows.shape[0], known)
        weights, no_weight = _inputs.read_weights(sample_weight, rows.shape[0], self._skips)
        kept = _inputs.rows_kept(no_row, no_target, no_weight)
        if kept is not None:
            rows, targets = rows[kept], targets[kept]
            weights = None if weights is None else weights[kept]
        return self._encode(Batch(rows, targets, weights, kept, columns, outputs), whole)

    def _run(
        self, state: Learned, batch: Batch, wanted: Sequence[str] = (), whole: bool = False
    ) -> dict[str, NDArray[Any]]:
        rows = _inputs.for_core(batch.rows)
        return state.core.learn(rows, batch.targets, batch.weights, wanted, whole)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Self":
        """Forget everything, then learn these rows in order.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,), or (n_rows, n_targets) for a regressor
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 2 counts as two such rows.

        Returns
        -------
        self
            If the call fails or is interrupted, the model is as it was.
        """
        with self._lock:
            plan = self._make_plan()
            batch = self._read_batch(X, y, sample_weight, None, whole=True)
            if batch.rows.shape[0] == 0:
                raise ValueError("Every row has a missing value, so there is nothing to fit.")
            if batch.weights is not None and not batch.weights.any():
                raise ValueError("Every sample_weight is zero, so there is nothing to fit.")
            state = self._new_state(plan, batch.columns, batch.outputs)
            self._run(state, batch, whole=True)
            self._adopt(state)
            return self

    def _learn(
        self, X: Any, y: Any, sample_weight: Any, wanted: Sequence[str] = (), classes: Any = None
    ) -> tuple[dict[str, NDArray[Any]], Any]:
        """Go on learning. Returns the wanted arrays, with a row for each of X, and the outputs."""
        with self._lock:
            state = None if self._state is None else self._current()
            plan = state.plan if state else self._make_plan()
            batch = self._declare(self._read_batch(X, y, sample_weight, state), classes)
            results: dict[str, NDArray[Any]]
            if batch.rows.shape[0] == 0:
                widths = {"ks": self._head_widths(plan, 1)[0]}
                count = self._output_count(batch.outputs)
                results = {name: np.empty((0, widths.get(name, count))) for name in wanted}
                if "labels" in results:
                    results["labels"] = np.empty(0, np.int64)
                if state is not None:
                    self._add_outputs(state, batch.outputs)
            elif state is None:
                state = self._new_state(plan, batch.columns, batch.outputs)
                try:
                    results = self._continue(state, batch, wanted, known=0)
                finally:
                    if state.core.rows_seen() > 0:
                        self._adopt(state)
            else:
                results = self._continue(state, batch, wanted, self._output_count(state.outputs))
            spread = {name: _inputs.put_back(part, batch.kept) for name, part in results.items()}
            return spread, batch.outputs

    def _declare(self, batch: Batch, classes: Any = None) -> Batch:
        return batch

    def _add_outputs(self, state: Learned, outputs: Any) -> None:
        """Make room for those of ``outputs`` that the state lacks."""

    def _continue(
        self, state: Learned, batch: Batch, wanted: Sequence[str], known: int
    ) -> dict[str, NDArray[Any]]:
        """Learn a batch into a state of which ``known`` outputs come from earlier calls."""
        return self._run(state, batch, wanted)

    def _k_trace(self, ks: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self._per_head(list(ks.T))).T

    # Predicting.

    def _read_lookahead(self, state: Learned, batch: Any, name: str = "lookahead") -> Any:
        table = state.columns.read(batch, type(self).__name__, name)
        missing = _inputs.find_missing(table, name, self._skips, state.columns.names)
        if missing is None:
            return _inputs.for_core(table)
        return None if missing.all() else _inputs.for_core(table[~missing])

    def _predict(
        self, X: Any, lookahead: Any, wanted: Sequence[str]
    ) -> tuple[dict[str, NDArray[Any]], Any]:
        with self._lock:
            state = self._current()
            rows = state.columns.read(X, type(self).__name__)
            own = isinstance(lookahead, str)
            if own and lookahead != "row":
                raise ValueError(
                    f"lookahead must be 'row', None or a batch of rows; got {lookahead!r}."
                )
            kept = _inputs.rows_kept(
                _inputs.find_missing(rows, "X", self._skips, state.columns.names)
            )
            batch = None if own or lookahead is None else self._read_lookahead(state, lookahead)
            rows = _inputs.for_core(rows if kept is None else rows[kept])
            results = state.core.predict(rows, own, batch, wanted)
            return {name: _inputs.put_back(r, kept) for name, r in results.items()}, state.outputs

    def eta_dagger(self) -> Floats:
        """The paper's η†: the inverse of ``alpha·I + Σ w·xxᵀ``, with x centred for an intercept.

        Returns
        -------
        ndarray of shape (width, width), or (n_layers, width, width) for a network
        """
        return self._learning_rates(None)

    def eta(self, B: Any) -> Floats:
        """The paper's learning rate η, (9), with the batch ``B`` as the look-ahead.

        A Bayes rule gives B its own k; ``k="auto"`` uses ``k_``.

        Returns
        -------
        ndarray of shape (width, width), or (n_layers, width, width) for a network
        """
        with self._lock:
            return self._learning_rates(self._read_lookahead(self._current(), B, "B"))

    def _learning_rates(self, batch: Any) -> Floats:
        with self._lock:
            state = self._current()
            heads, width = self._head_widths(state.plan, state.columns.count)
            require_memory((2 * heads + 2) * width**2, "η", "Use a narrower model.")
            rates = [state.core.learning_rate(head, batch) for head in range(heads)]
            return np.asarray(self._per_head(rates))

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
            raise ValueError(
                f"Cannot merge a {type(other).__name__} into a {type(self).__name__}: the "
                "estimators must be of one class."
            )
        if other is self:
            raise ValueError("Cannot merge a model into itself: its rows would count twice.")
        # One lock at a time, so that a.merge(b) and b.merge(a) cannot wait for each other.
        with other._lock:
            their_plan = other._make_plan()
            theirs = None if other._state is None else other._copy(other._current())
        with self._lock:
            plan = self._make_plan()
            _plan.require_exact(plan, "merge")
            _plan.require_exact(their_plan, "merge")
            _plan.check_mergeable(plan, their_plan, has_layers=self._state is not None)
            self._check_mergeable(other)
            if theirs is None:
                return self
            if self._state is None:
                theirs.checked = False
                self._check_array_parameters(theirs)
                self._adopt(theirs)
                return self
            with self._replacement(self._current()) as ours:
                _check_same_columns(ours.columns, theirs.columns)
                self._check_same_body(ours, theirs)
                self._align(ours, theirs)
                ours.core.merge(theirs.core)
                self._adopt(ours)
            return self

    def unlearn(self, X: Any, y: Any, sample_weight: Any = None) -> "Self":
        """Remove rows, as if they had never been learned.

        Pass the values and weights that they were learned with. The model cannot check that they
        were, but it refuses a result that no data could give, or that would lose its digits.

        Returns
        -------
        self
        """
        with self._lock, self._replacement(self._current()) as state:
            _plan.require_reversible(state.plan)
            batch = self._read_batch(X, y, sample_weight, state)
            if batch.rows.shape[0] > 0:
                self._adopt(self._without(state, batch))
            return self

    def _without(self, state: Learned, batch: Batch) -> Learned:
        state.core.unlearn(_inputs.for_core(batch.rows), batch.targets, batch.weights)
        return state

    def _copy(self, state: Learned) -> Learned:
        core = state.core.copy()
        core.threads = thread_count(self.n_jobs)
        return replace(state, core=core)

    @contextmanager
    def _replacement(self, state: Learned) -> Iterator[Learned]:
        """A copy to edit and swap in. Meanwhile single rows wait for the lock, or they would be
        learned by a core that is about to be dropped."""
        core = state.core
        core.quick = False
        try:
            yield self._copy(state)
        finally:
            core.quick = self._fitted().core is core

    # What was learned.

    def _of_heads(self, read: Callable[["native.Model"], Sequence[float]]) -> Any:
        with self._lock:
            return self._per_head(read(self._current().core))

    def _linear_part(self, part: int) -> Any:
        with self._lock:
            state = self._current()
            heads = self._head_widths(state.plan, state.columns.count)[0]
            values = [state.core.coefficients(head)[part].T for head in range(heads)]
            return self._per_head([self._by_output(value, state.outputs) for value in values])

    def _by_output(self, values: Floats, outputs: Any) -> Any:
        """An array whose first axis is the core's outputs, as callers expect it."""
        raise NotImplementedError

    @property
    def coef_(self) -> Any:
        """The ridge weights: a row for each target or class, and for each layer of a network."""
        return self._linear_part(0)

    @property
    def intercept_(self) -> Any:
        """The intercepts that go with ``coef_``."""
        return self._linear_part(1)

    @property
    def alpha_(self) -> Any:
        """The λ in use; one for each layer of a network."""
        return self._of_heads(native.Model.alphas)

    @property
    def k_(self) -> Any:
        """The fixed k, the weighted mean of the candidates, or the last batch's Bayes k."""
        return self._of_heads(native.Model.ks)

    @property
    def k_recomputed_(self) -> Any:
        """The k_t with which (20) removed the last batch's forward term; otherwise ``k_``."""
        return self._of_heads(native.Model.recomputed_ks)

    @property
    def forgetting_factor_(self) -> Any:
        """The forgetting factor; under ``"auto"``, the one with the most weight at present."""
        return self._of_heads(native.Model.forgetting_factors)

    @property
    def n_samples_seen_(self) -> int:
        """The rows learned, counting those of weight 0 but not those skipped."""
        with self._lock:
            return self._fitted().core.rows_seen()

    # Copying.

    def _columns(self, state: Learned) -> Columns:
        return state.columns

    def _export(self, state: Learned) -> Exported:
        values, arrays = self._export_outputs(state.outputs)
        values.update(plan=dict(state.plan), **state.columns.export())
        return values, {**arrays, **self._fixed_arrays(state), **state.core.save_state()}

    def _restore(self, values: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Learned:
        arrays = dict(arrays)
        plan, columns = values["plan"], Columns.restore(values)
        outputs = self._restore_outputs(values, arrays)
        # The sizes are claims until the arrays bear them out: check before allocating.
        heads, width = self._head_widths(plan, columns.count)
        least = heads * width * (width // 2 + self._output_count(outputs))
        if width < 1 or least > sum(array.size for array in arrays.values()):
            raise ValueError("The saved state is damaged: it is too small for its own width.")
        if columns.names is not None and len(columns.names) != columns.count:
            raise ValueError("The saved state is damaged: its feature names do not fit its width.")
        self._require_room(plan, columns.count, self._output_count(outputs))
        state = self._build(plan, columns, outputs, arrays)
        state.core.load_state(arrays)
        state.checked = False
        return state


def _check_same_columns(ours: Columns, theirs: Columns) -> None:
    if ours.count != theirs.count:
        raise ValueError(
            f"Cannot merge: n_features_in_ is {ours.count} here and {theirs.count} in the other."
        )
    if ours.names and theirs.names and ours.names != theirs.names:
        raise ValueError(
            "Cannot merge: feature_names_in_ differ, in their names or their order: "
            f"{list(ours.names[:10])} here and {list(theirs.names[:10])} in the other."
        )

"""The one estimator: it checks parameters and rows, guards its state, and calls the core.

Adapters and the command line may call the methods under "For adapters", and no other private name.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from kforward._base import parameters as p
from kforward._base import plans
from kforward._base.errors import DamageError, InputError
from kforward._base.files import PathName
from kforward._base.parameters import Plan
from kforward._base.ranges import Whole
from kforward._base.resources import require_memory, thread_count
from kforward._data import arrays
from kforward._data.arrays import Floats, Mask
from kforward._data.columns import Columns, one_row
from kforward._data.frames import NamedTable, Tabular, column_names
from kforward._models import locks
from kforward._models.batch import Batch, read_batch
from kforward._models.body import Spec
from kforward._models.encoded import EncodedColumns, restore_columns, with_encoder
from kforward._models.outputs import Quick
from kforward._models.snapshot import Snapshot
from kforward._models.state import NEVER, B, O, State, require_numbers
from kforward._store import checkpoint, pickles
from kforward._store.saved import Saved
from kforward._table.encoder import Encoder

if TYPE_CHECKING:
    from typing_extensions import Self

Results: TypeAlias = list[NDArray[Any]]

_CLOSED = Quick()


class Estimator(BaseEstimator, Generic[B, O]):
    """A public class names its ``_body`` and ``_outputs``, and lists its parameters."""

    _body: type[B]
    _outputs: type[O]
    _state: State[B, O] | None = None
    _quick = _CLOSED

    on_missing: str
    n_jobs: int | None

    # Parameters.

    def _set_parameters(self, arguments: dict[str, object]) -> None:
        """Store a constructor's ``locals()`` unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if self._state is not None and not name.startswith("_"):
            self._state.checked = False
            self._quick = _CLOSED

    @property
    def _table(self) -> p.Table:
        return (*self._body.parameters, *self._outputs.parameters, *p.COMMON)

    def _given(self, table: p.Table | None = None) -> dict[str, object]:
        """As the caller set them: those of ``table``, or all."""
        table = self._table if table is None else table
        return {each.name: getattr(self, each.name, each.default) for each in table}

    def _spec(self, plan: Plan, columns: Columns, n_outputs: int) -> Spec:
        classifier = self._outputs.answer == "labels"
        return Spec(type(self).__name__, self._given(), plan, columns, n_outputs, classifier)

    @property
    def _skips(self) -> bool:
        return isinstance(self.on_missing, str) and self.on_missing in ("skip", "predict")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._skips
        return tags

    # The state.

    @property
    def _lock(self) -> AbstractContextManager[object]:
        return locks.lock_of(self)

    def _fitted(self) -> State[B, O]:
        if self._state is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call fit, partial_fit or "
                "learn_one first."
            )
        return self._state

    def _current(self) -> State[B, O]:
        """The state, once any change of parameters has taken effect. Hold the lock."""
        state = self._fitted()
        if not state.checked:
            spec = self._spec(self._plan(), state.columns, len(state.outputs))
            plans.check_changes(self._table, state.plan, spec.plan)
            state.body.check_arrays(spec)
            if spec.plan != state.plan:
                self._body.require_room(spec)
                with self._replacement(state) as changed:
                    changed.body.configure(spec)
                    changed.require_finite()
                    state.body, state.plan = changed.body, spec.plan
            state.checked = True
            self._adopt(state)
        state.core.threads = thread_count(self.n_jobs)
        return state

    def _adopt(self, state: State[B, O]) -> None:
        self._quick = _CLOSED
        self._state = state
        state.core.quick_until = state.next_review
        if state.checked and not state.extreme:
            core = Quick(*state.core.quick_functions())
            self._quick = state.outputs.quick(core, self._given())

    @contextmanager
    def _replacement(self, state: State[B, O]) -> Iterator[State[B, O]]:
        """A copy to edit and swap in. Meanwhile single rows wait for the lock, or they would be
        learned by a core that is about to be dropped."""
        core = state.core
        core.quick = False
        try:
            yield state.copy()
        finally:
            core.quick = self._fitted().core is core

    def _new_state(self, batch: Batch[O], whole: bool = False) -> State[B, O]:
        spec = self._spec(self._plan(), batch.columns, len(batch.outputs))
        self._body.require_room(spec, len(batch.targets) if whole else None)
        warned = arrays.warn_of_shares(batch.weights, spec.plan.get("alpha", 1.0))
        body = self._body.start(spec)
        body.core.threads = thread_count(self.n_jobs)
        state = State(body, batch.outputs, spec.plan, batch.columns, extreme=batch.extreme)
        return replace(state, next_review=NEVER) if warned else state

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sizeof__(self) -> int:
        """Dask and river measure a model by this, and cannot see into the core."""
        with self._lock:
            if (state := self._state) is None:
                return object.__sizeof__(self)
            spec = self._spec(state.plan, state.columns, len(state.outputs))
            return object.__sizeof__(self) + 8 * state.body.doubles_held(spec)

    @property
    def n_features_in_(self) -> int:
        """The number of input columns."""
        return self._fitted().columns.count

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The input columns' names, if the model first learned from a dataframe."""
        names = self._fitted().columns.names
        if names is None:
            raise AttributeError("feature_names_in_: the model learned from unnamed columns.")
        return np.array(names, dtype=object)

    @property
    def n_samples_seen_(self) -> int:
        """The rows learned, counting those of weight 0 but not those skipped, and each once."""
        with self._lock:
            return self._fitted().core.rows_seen()

    @property
    def n_pending_(self) -> int:
        """The rows whose labels wait, under `prequential`'s ``delay``, and are not yet learned."""
        with self._lock:
            return self._fitted().core.pending()

    # Learning.

    def fit(self, X: Tabular, y: Tabular, sample_weight: Tabular = None) -> "Self":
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
        return self._fit(X, y, sample_weight)

    def _fit(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular,
        watch: Callable[[B, int, int], None] | None = None,
    ) -> "Self":
        """``watch`` gets the unfinished body after each step, the rows done and their total."""
        with self._lock:
            batch = self._read_batch(X, y, sample_weight, whole=True)
            if batch.is_empty:
                raise InputError("Every row has a missing value, so there is nothing to fit.")
            if not batch.has_weight:
                raise InputError("Every sample_weight is zero, so there is nothing to fit.")
            state = self._new_state(batch, whole=True)
            report = None if watch is None else lambda done, total: watch(state.body, done, total)
            state.core.fit(*batch.for_core(), report)
            state.require_finite()
            self._adopt(state)
            state.review()
            return self

    def partial_fit(self, X: Tabular, y: Tabular, sample_weight: Tabular = None) -> "Self":
        """Go on learning, from any number of rows. The arguments are those of `fit`.

        Bad input changes nothing. An interrupted call keeps its first rows, which
        ``n_samples_seen_`` counts. Labels that are pending are learned first.

        Returns
        -------
        self
        """
        self._learn(X, y, sample_weight)
        return self

    def learn_one(self, x: Tabular, y: Any, sample_weight: float = 1.0) -> "Self":
        """Learn one row, given as for `predict_one`, and its label, target or targets.

        Returns
        -------
        self
        """
        if not self._quick.learn(x, y, sample_weight):
            self._learn(self._one_row(x), self._outputs.as_batch(y), [sample_weight])
        return self

    def _one_row(self, x: Tabular) -> Tabular:
        return one_row(x) if (state := self._state) is None else state.columns.one_row(x)

    def learn_pending(self) -> "Self":
        """Learn the labels that wait under `prequential`'s ``delay``, as at the end of a stream.

        Returns
        -------
        self
        """
        with self._lock:
            if self._state is not None and self.n_pending_:
                with self._replacement(self._current()) as state:
                    state.core.learn_pending()
                    state.require_finite()
                    self._adopt(state)
                state.review()
            return self

    def _learn(self, X: Tabular, y: Tabular, sample_weight: Tabular) -> None:
        with self._lock:
            self._learn_batch(self._read_batch(X, y, sample_weight, self._continued()))

    def _prequential(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular,
        wanted: Sequence[str],
        delay: object,
        probabilities: bool = False,
    ) -> tuple[Results, O]:
        """Returns the wanted outputs of the core, with a row for each of X."""
        delay = Whole(0).number("delay", delay)
        with self._lock:
            batch = self._read_batch(X, y, sample_weight, self._continued())
            if delay:
                self._body.require_delay(self._state.plan if self._state else self._plan(), delay)
                held = min(delay, len(batch.targets)) * (batch.columns.count + len(batch.outputs))
                require_memory(held, "The rows that wait for their labels", "Lower the delay.")
            batch.set_timing(delay, probabilities, self.on_missing == "predict")
            return self._learn_batch(batch, wanted), batch.outputs

    def _read_labelled(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular,
        state: State[B, O] | None,
        whole: bool,
    ) -> Batch[O]:
        """A batch whose targets and weights are still the caller's."""
        owner = type(self).__name__
        if state is None:
            plan, rows = self._plan(), arrays.as_table(X)
            columns = Columns(rows.shape[1], column_names(X))
            # Already here, since merely looking through a very wide sparse X would take ages.
            self._body.require_room(self._spec(plan, columns, 1), rows.shape[0] if whole else None)
        else:
            rows, columns = state.columns.rows(X, owner, "X", self._skips, learn=True)
        if y is None:
            raise InputError(f"{owner} requires y to be passed, but the target y is None.")
        known = state.outputs if state else None
        return read_batch(rows, columns, y, sample_weight, self._outputs, known, self._skips)

    def _continued(self) -> State[B, O] | None:
        return None if self._state is None else self._current()

    def _run(self, state: State[B, O], batch: Batch[O], wanted: Sequence[str]) -> Results:
        state.columns = batch.columns  # Raw rows may have brought new categories.
        if batch.timing:
            return batch.timing.run(state.core, batch.for_core(), wanted)
        return state.core.learn(*batch.for_core(), wanted)

    def _run_aside(self, batch: Batch[O], wanted: Sequence[str]) -> Results:
        old = self._state
        with self._replacement(old) if old else nullcontext(self._new_state(batch)) as state:
            state.extreme = True
            results = self._run(state, batch, wanted)
            state.require_finite(results)
            self._adopt(state)
            return results

    def _no_results(self, name: str, outputs: O) -> NDArray[Any]:
        """What the core would give for no rows."""
        return np.empty(0, np.int64) if name == "labels" else np.empty((0, len(outputs)))

    # Predicting.

    def predict_one(self, x: Tabular) -> Any:
        """Predict one row: a 1-d array, a list, or a dict by feature name.

        Returns a label, a float, or an array for several targets. Before any learning, a
        classifier gives None, for "no label yet", and a regressor its prior's prediction.
        """
        answer = self._quick.predict(x)
        if answer is not None:
            return answer
        row = self._one_row(x)
        with self._lock:
            if self._state is None:
                self._plan()
                missing = arrays.find_missing(row.values, "x", self._skips, row.columns)
                return self._prior_answer(row, missing is not None)
            (answers,), outputs = self._predict(row, [self._outputs.answer])
        return outputs.one_answer(answers)

    def _prior_answer(self, row: NamedTable, skipped: bool) -> object:
        return np.nan if skipped else 0.0

    def _read_rows(self, X: Tabular, name: str = "X") -> tuple[Any, Mask | None]:
        """The rows that are not skipped, for the core, and which those are. Hold the lock."""
        columns = self._fitted().columns
        rows = columns.rows(X, type(self).__name__, name, self._skips)[0]
        kept = arrays.rows_kept(arrays.find_missing(rows, name, self._skips, columns.names))
        return arrays.for_core(rows if kept is None else rows[kept]), kept

    def _predict(self, X: Tabular, wanted: Sequence[str], **query: Any) -> tuple[Results, O]:
        with self._lock:
            state = self._current()
            rows, kept = self._read_rows(X)
            results = state.core.predict(rows, wanted, **query)
            require_numbers(results)
            return [arrays.put_back(part, kept) for part in results], state.outputs

    def _describe(self, name: str) -> list[Floats]:
        with self._lock:
            return self._current().core.describe(name)

    # Saving and copying.

    def save(self, path: PathName) -> None:
        """Write the parameters and all that was learned to a file, which `kforward.load` opens.

        The file holds no pickle, and equal models give equal bytes. It is replaced atomically: a
        kill or a full disk leaves the old one whole.

        Parameters
        ----------
        path : str or path-like
            By convention it ends in ``.kf``.

        Raises
        ------
        ValueError
            If a parameter is invalid, or a label or parameter is of a type that cannot be saved.
        """
        self._save_with(path, None)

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
        twin = object.__new__(type(self))
        with self._lock:
            vars(twin).update(self._without_state())
            if (state := self._continued()) is None:
                self._plan()
                return Snapshot(twin)
            spec = self._spec(state.plan, state.columns, len(state.outputs))
            row = state.body.blank_row(spec)
            # The core solves when it is asked. What this model solves, the next snapshot reuses.
            state.core.predict(row, ["values"])
            state = state.copy()
        # What copies do not carry, or only some predictions need.
        detailed = ["values", "labels" if spec.classifier else "deviations"]
        state.core.predict(row, ["values"], own_lookahead=False)
        state.core.predict(row, detailed, probabilities=spec.classifier)
        twin._adopt(state)
        return Snapshot(twin)

    def _load(self, saved: Saved) -> None:
        """Take a file's state. The core trusts a plan, so it gets only one that was checked."""
        with self._lock:
            plan = self._plan()
            if plan != saved.values["plan"]:
                raise DamageError("its parameters are not those that its state was learned with")
            self._restore(saved, plan)
            self._current()

    def _restore(self, saved: Saved, plan: Plan) -> None:
        rest = Saved(saved.values, dict(saved.arrays))
        columns = restore_columns(rest)
        outputs = self._outputs.restore(rest, self._given())
        body = self._body.restore(self._spec(plan, columns, len(outputs)), rest)
        body.core.load_state(rest.arrays)
        extreme = bool(saved.values["extreme"])
        self._adopt(State(body, outputs, plan, columns, checked=False, extreme=extreme))

    def _without_state(self) -> dict[str, Any]:
        private = (locks.ATTRIBUTE, "_state", "_quick")
        return {key: value for key, value in self.__dict__.items() if key not in private}

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return pickles.pack(self._without_state(), self._state and self._state.export())

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        ours = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("kforward."))
        record = pickles.unpack(ours.__name__, pickled)
        self.__dict__.update(record.parameters)
        if record.state is not None:
            self._restore(record.state, record.state.values["plan"])
        self._lock  # noqa: B018  (Made now, so that a first prediction leaves __dict__ alone.)

    # For adapters.

    def _plan(self) -> Plan:
        """The parameters, checked."""
        return self._body.settle(plans.make_plan(self._table, self._given()))

    def _read_batch(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular,
        state: State[B, O] | None = None,
        whole: bool = False,
    ) -> Batch[O]:
        """Check rows for that state or a new one. With ``whole``, they are all of a fit's."""
        batch = self._read_labelled(X, y, sample_weight, state, whole)
        batch.outputs, targets, weights = batch.outputs.prepare(
            batch.targets, batch.weights, self._given(self._outputs.parameters), whole
        )
        batch.set_targets(targets, weights)
        return batch

    def _learn_batch(self, batch: Batch[O], wanted: Sequence[str] = ()) -> Results:
        """Learn what `_read_batch` gave. Hold the lock between the two if the model is shared."""
        # Even with no labels, time passes and rows may be predicted.
        timing = batch.timing if len(batch.outputs) else None
        if batch.is_empty and not timing:
            results = [self._no_results(name, batch.outputs) for name in wanted]
        elif batch.extreme or (self._state and self._state.extreme):
            results = self._run_aside(batch, wanted)
        elif self._state is not None:
            results = self._run(self._state, batch, wanted)
        else:
            state = self._new_state(batch)
            try:
                results = self._run(state, batch, wanted)
            finally:
                if state.rows_taken > 0:
                    self._adopt(state)
        if self._state is not None:
            self._state.review()
        if timing is None:
            return [arrays.put_back(part, batch.kept) for part in results]
        if timing.unlabelled is not None:
            require_numbers(results)
        return list(map(timing.put_back, results))

    def _save_with(self, path: PathName, metadata: object) -> None:
        """Save, with any JSON-able metadata in the same atomic step."""
        kind = type(self)
        if not kind.__module__.startswith("kforward."):
            raise InputError(
                f"Cannot save a {kind.__name__}: a checkpoint holds no code, so it can only name "
                "kforward's own estimators. Use pickle for a subclass."
            )
        with self._lock:
            # A parameter that was just set takes effect first, so that predicting changes no byte.
            state = self._continued()
            saved = None if state is None else state.export()
            record = checkpoint.Record(kind.__name__, self.get_params(deep=False), saved, metadata)
            content = checkpoint.encode(record)
        checkpoint.write(path, content)

    @property
    def _encoder(self) -> Encoder | None:
        """What makes the features from raw rows, if the model learned from a file."""
        columns = self._state and self._state.columns
        return columns.encoder if isinstance(columns, EncodedColumns) else None

    @_encoder.setter
    def _encoder(self, encoder: Encoder) -> None:
        with self._lock:
            state = self._fitted()
            state.columns = with_encoder(state.columns, encoder)

    def _target_names(self) -> list[str]:
        """A fitted regressor's targets: by name if it knows them, and otherwise by number."""
        values = self._fitted().outputs.export().values
        return list(values["target_names"] or map(str, range(1, values["n_targets"] + 1)))


AnyEstimator: TypeAlias = Estimator[Any, Any]

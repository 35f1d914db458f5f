"""Incremental variational sparse Gaussian process regression."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin
from tqdm import tqdm

from kforward import _checks, _inputs, _sparse_gp_plan
from kforward._base.core import native
from kforward._base.resources import thread_count
from kforward._estimator import Exported, StreamEstimator
from kforward._inputs import Columns, Floats, Mask, NamedTable, Targets
from kforward._plan import Plan, refuse_change

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass
class Learned:
    core: "native.SparseGp"
    plan: Plan
    columns: Columns
    targets: Targets
    points: Floats  # The given inducing points; no rows if none were given.
    seed: int
    checked: bool = True  # False from the moment a parameter is set until it is compared.


@dataclass
class Batch:
    """One call's rows, checked, without those that are skipped."""

    rows: Any  # As the core takes them.
    values: NDArray[Any]  # n × m
    weights: Floats | None
    kept: Mask | None
    columns: Columns
    targets: Targets


class SparseGPRegressor(MultiOutputMixin, RegressorMixin, StreamEstimator[Learned]):
    """A variational sparse Gaussian process, learned from a stream at a fixed cost a batch.

    The function is summarised at M inducing points. Each step is a closed-form update of their
    distribution (Cheng and Boots, 2016), followed, if the basis is learned, by a gradient step on
    the points, the kernel and the noise. A step of n rows costs O(M²n + M³) time and O(M² + Mn)
    memory.

    Several targets share the points and the kernel; each has its own scale and noise.

    Parameters
    ----------
    n_inducing : int, default=256
        M, the most inducing points. They start as distinct rows, drawn at random.
    batch_size : int or "auto", default="auto"
        The rows of one step, and the rows that `prequential` predicts together. ``"auto"`` takes
        steps of ``max(2M, 128)`` rows and predicts row by row. Rows that wait for their step count
        in predictions at once.
    n_passes : int or "auto", default="auto"
        The shuffled passes in which `fit` learns the basis: ``"auto"`` makes enough for 300 steps,
        from 5 to 150. One more, cheaper pass then makes the posterior exact for that basis.
    learn_basis : bool, default=True
        Learn the inducing points, the length scales, the signal variance and the noise. Otherwise
        they stay as they start, and one pass gives Titsias' batch solution.
    basis : "ard" or "multiscale", default="ard"
        The kernel is squared-exponential, with a length scale for each feature. ``"multiscale"``
        also learns a width for each inducing function along each feature.
    inducing_points : array-like of shape (M, n_features), optional
        Where the points start, in the units of X. Their number replaces ``n_inducing``.
    length_scale : float, array-like of shape (n_features,) or "auto", default="auto"
        The first length scales. ``"auto"`` is the root of the number of features that vary.
    signal_variance, noise_variance : float, default=1.0 and 0.1
        The first prior variance of the function, and the first variance of the noise.
    normalize : bool, default=True
        Standardise the features and targets, by all rows in `fit` and by the first step's in a
        stream. The three parameters above are then in standardised units.
    forgetting_factor : float, default=1.0
        Each row multiplies the weight of all earlier rows by this.
    learning_rate : float, default=1.0
        A factor on the rates at which the basis is learned.
    step_floor : float or "auto", default="auto"
        The least share of the evidence that a learned step replaces, before annealing. ``"auto"``
        is 0.3 for a batch that looks like a random sample of the stream, and otherwise 0.
    jitter : float, default=1e-6
        Added to the diagonal of the inducing points' kernel matrix, times the signal variance.
    progress : bool or "auto", default="auto"
        Whether `fit` shows a progress bar. ``"auto"`` shows it on a terminal, after a second.
    on_missing : "raise" or "skip", default="raise"
        What to do with a row that has NaN or infinity. A skipped row is predicted as NaN.
    n_jobs : int, optional
        Threads; -1 for all. Results do not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        Draws the first inducing points and shuffles the passes.

    Notes
    -----
    The model holds rows that wait for their step, and its inducing points start as rows, so a saved
    model reveals some of its data.

    References
    ----------
    - C.-A. Cheng and B. Boots, "Incremental variational sparse Gaussian process regression",
      NIPS 2016.
    - M. Titsias, "Variational learning of inducing variables in sparse Gaussian processes",
      AISTATS 2009.

    Examples
    --------
    >>> import numpy as np
    >>> import kforward as kf
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-3, 3, (2000, 1))
    >>> y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=2000)
    >>> model = kf.SparseGPRegressor(16, random_state=0).fit(X, y)
    >>> mean, std = model.predict([[1.5]], return_std=True)
    >>> print(mean.round(1), std.round(1))
    [1.] [0.1]
    """

    on_missing: str
    progress: bool | str
    n_jobs: int | None
    inducing_points: Any
    random_state: Any

    def __init__(
        self,
        n_inducing: int = 256,
        *,
        batch_size: int | str = "auto",
        n_passes: int | str = "auto",
        learn_basis: bool = True,
        basis: str = "ard",
        inducing_points: Any = None,
        length_scale: Any = "auto",
        signal_variance: float = 1.0,
        noise_variance: float = 0.1,
        normalize: bool = True,
        forgetting_factor: float = 1.0,
        learning_rate: float = 1.0,
        step_floor: float | str = "auto",
        jitter: float = 1e-6,
        progress: bool | str = "auto",
        on_missing: str = "raise",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._set_parameters(locals())

    # Parameters.

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if self._state is not None and not name.startswith("_"):
            self._state.checked = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._skips
        return tags

    @property
    def _skips(self) -> bool:
        return isinstance(self.on_missing, str) and self.on_missing == "skip"

    def _make_plan(self) -> Plan:
        _checks.choice("on_missing", self.on_missing, ["raise", "skip"])
        _checks.jobs(self.n_jobs)
        if not (isinstance(self.progress, bool | np.bool_) or str(self.progress) == "auto"):
            _checks.refuse("progress", self.progress, "", [True, False, "auto"])
        return _sparse_gp_plan.make_plan(vars(self))

    def _given_points(self, columns: Columns) -> Floats:
        return _sparse_gp_plan.read_points(self.inducing_points, columns, type(self).__name__)

    def _current(self) -> Learned:
        """The state, once any change of parameters has taken effect. Hold the lock."""
        state = self._fitted()
        if not state.checked:
            plan = self._make_plan()
            _sparse_gp_plan.check_changes(state.plan, plan)
            if not np.array_equal(self._given_points(state.columns), state.points):
                refuse_change("inducing_points")
            if plan != state.plan:
                settings = _sparse_gp_plan.core_settings(
                    plan, state.points, state.targets.count, state.seed
                )
                _sparse_gp_plan.require_room(settings)
                state.core.configure(settings)
                state.plan = plan
            state.core.threads = thread_count(self.n_jobs)
            state.checked = True
        return state

    def _new_state(self, plan: Plan, batch: Batch, rows: int | None = None) -> Learned:
        points = self._given_points(batch.columns)
        seed = _sparse_gp_plan.draw_seed(self.random_state)
        settings = _sparse_gp_plan.core_settings(plan, points, batch.targets.count, seed)
        _sparse_gp_plan.require_room(settings, rows)
        core = native.SparseGp(settings)
        core.threads = thread_count(self.n_jobs)
        return Learned(core, plan, batch.columns, batch.targets, points, seed)

    # Learning.

    def _read_batch(self, X: Any, y: Any, sample_weight: Any, state: Learned | None) -> Batch:
        owner = type(self).__name__
        if state is None:
            rows = _inputs.as_table(X)
            columns = Columns(rows.shape[1], _inputs.column_names(X))
        else:
            columns = state.columns
            rows = columns.read(X, owner)
        _inputs.require_targets(y, owner)
        no_row = _inputs.find_missing(rows, "X", self._skips, columns.names)
        known = state.targets if state else None
        targets, values, no_target = _inputs.read_targets(y, rows.shape[0], self._skips, known)
        weights, no_weight = _inputs.read_weights(sample_weight, rows.shape[0], self._skips)
        kept = _inputs.rows_kept(no_row, no_target, no_weight)
        if kept is not None:
            rows, values = rows[kept], values[kept]
            weights = None if weights is None else weights[kept]
        return Batch(_inputs.for_core(rows), values, weights, kept, columns, targets)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Self":
        """Forget everything, then learn these rows in ``n_passes`` shuffled passes.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 2 counts as two such rows.

        Returns
        -------
        self
            If the call fails or is interrupted, the model is as it was.
        """
        self._make_plan()
        automatic = isinstance(self.progress, str)
        with tqdm(
            desc=type(self).__name__,
            unit=" rows",
            unit_scale=True,
            disable=None if automatic else not self.progress,  # None: unless on a terminal.
            delay=1 if automatic else 1e-9,  # The total is known only after the first step.
        ) as bar:

            def show(state: Learned, done: int, total: int) -> None:
                bar.total = total
                bar.update(done - bar.n)

            return self._fit(X, y, sample_weight, None if bar.disable else show)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, watch: Callable[[Learned, int, int], None] | None
    ) -> "Self":
        """``watch`` gets the unfinished state after each step, the rows done and their total."""
        with self._lock:
            plan = self._make_plan()
            batch = self._read_batch(X, y, sample_weight, None)
            if len(batch.values) == 0:
                raise ValueError("Every row has a missing value, so there is nothing to fit.")
            if batch.weights is not None and not batch.weights.any():
                raise ValueError("Every sample_weight is zero, so there is nothing to fit.")
            state = self._new_state(plan, batch, len(batch.values))
            passes = 0 if plan["n_passes"] == "auto" else plan["n_passes"]
            report = None if watch is None else lambda done, total: watch(state, done, total)
            state.core.fit(batch.rows, batch.values, batch.weights, passes, report)
            self._adopt(state)
            return self

    def _learn(self, X: Any, y: Any, sample_weight: Any, moments: int = 0) -> list[Floats]:
        """Go on learning. Returns that many of the prior predictions' means and deviations."""
        with self._lock:
            state = None if self._state is None else self._current()
            plan = state.plan if state else self._make_plan()
            batch = self._read_batch(X, y, sample_weight, state)
            if len(batch.values) == 0:
                results = [np.empty((0, batch.targets.count))] * moments
            else:
                state = state or self._new_state(plan, batch)
                try:
                    results = state.core.learn(batch.rows, batch.values, batch.weights, moments)
                finally:
                    if state.core.rows_seen() > 0:
                        self._adopt(state)
            return [batch.targets.shaped(_inputs.put_back(part, batch.kept)) for part in results]

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Self":
        """Go on learning, from any number of rows. The arguments are those of `fit`.

        The result depends on the rows and their order, and not on how calls cut them. Bad input
        changes nothing. An interrupted call keeps its first rows, which ``n_samples_seen_`` counts.

        Returns
        -------
        self
        """
        self._learn(X, y, sample_weight)
        return self

    def prequential(
        self, X: Any, y: Any, sample_weight: Any = None, *, return_std: bool = False
    ) -> Any:
        """Predict each batch of ``batch_size`` rows (by default each row), then learn it.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        return_std : bool, default=False
            Also return each prediction's standard deviation, noise included.

        Returns
        -------
        predictions : ndarray shaped like y
            Each made before its row was learned. Before any learning that is 0, with an infinite
            deviation if ``normalize`` is set. NaN for skipped rows.
        std : ndarray of the same shape
            Only with ``return_std``.
        """
        results = self._learn(X, y, sample_weight, 2 if return_std else 1)
        return tuple(results) if return_std else results[0]

    def learn_one(self, x: Any, y: Any, sample_weight: float = 1.0) -> "Self":
        """Learn one row, given as for `predict_one`, and its target or targets.

        Returns
        -------
        self
        """
        with self._lock:
            if self._state is None or not self._current().core.learn_row(x, y, sample_weight):
                several = hasattr(y, "keys") or np.ndim(y) > 0
                targets = NamedTable(*_inputs.one_row(y, "y")) if several else [y]
                self._learn(NamedTable(*_inputs.one_row(x)), targets, [sample_weight])
            return self

    def merge(self, other: Any) -> NoReturn:
        """Refused: two processes hold their evidence in different bases."""
        raise ValueError(
            "SparseGPRegressor cannot merge: each model holds its evidence in its own basis and "
            "scale, so the sum would not be exact. Give one model both streams with partial_fit."
        )

    def unlearn(self, X: Any, y: Any, sample_weight: Any = None) -> NoReturn:
        """Refused: rows have shaped the basis, and cannot be taken out of it."""
        raise ValueError(
            "SparseGPRegressor cannot unlearn: the rows have shaped its basis and scale, so their "
            "removal would not be exact. Call fit on the rows that remain."
        )

    # Predicting.

    def predict(self, X: Any, return_std: bool = False, *, include_noise: bool = True) -> Any:
        """Predict, and learn nothing.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
        return_std : bool, default=False
            Also return the standard deviation of a new observation.
        include_noise : bool, default=True
            With False, the deviation is that of the function itself.

        Returns
        -------
        predictions : ndarray of shape (n_rows,) or (n_rows, n_targets)
        std : ndarray of the same shape
            Only with ``return_std``.
        """
        deviations = _checks.flag("return_std", return_std)
        noisy = _checks.flag("include_noise", include_noise)
        with self._lock:
            state = self._current()
            rows = state.columns.read(X, type(self).__name__)
            kept = _inputs.rows_kept(
                _inputs.find_missing(rows, "X", self._skips, state.columns.names)
            )
            rows = _inputs.for_core(rows if kept is None else rows[kept])
            results = state.core.predict(rows, deviations, noisy)
        shaped = tuple(state.targets.shaped(_inputs.put_back(part, kept)) for part in results)
        return shaped if deviations else shaped[0]

    def predict_one(self, x: Any) -> Any:
        """Predict one row: a 1-d array, a list, or a dict by feature name.

        Returns a float, or an array for several targets. Before any learning, that is 0.
        """
        with self._lock:
            if self._state is None:
                self._make_plan()
                values, names = _inputs.one_row(x)
                missing = _inputs.find_missing(values, "x", self._skips, names)
                return 0.0 if missing is None else np.nan
            state = self._current()
            prediction = state.core.predict_row(x, state.targets.flat)
            if prediction is None:
                prediction = self.predict(NamedTable(*_inputs.one_row(x)))[0]
            return float(prediction) if state.targets.flat else prediction

    def elbo(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The variational lower bound on the log marginal likelihood of these rows, in nats.

        It is ``Σ w·E[log p(y | f)] − KL(q‖p)`` for the model's present posterior q, in the units of
        y and summed over the targets. For the rows of a `fit` it is Titsias' collapsed bound.
        """
        with self._lock:
            state = self._current()
            batch = self._read_batch(X, y, sample_weight, state)
            return state.core.bound(batch.rows, batch.values, batch.weights)

    # What was learned.

    def _described(self, name: str) -> Floats:
        with self._lock:
            return self._current().core.describe()[name]

    def _by_target(self, name: str) -> Any:
        with self._lock:
            values = self._described(name)[0]
            return float(values[0]) if self._fitted().targets.flat else values

    @property
    def inducing_points_(self) -> Floats:
        """The inducing points, in the units of X: at most ``n_inducing`` rows."""
        return self._described("points")

    @property
    def length_scale_(self) -> Floats:
        """Each feature's length scale, in its own units. A long one marks it as irrelevant."""
        return np.asarray(self._described("lengths")[0])

    @property
    def inducing_widths_(self) -> Floats:
        """Each inducing function's own length scales; they differ only in a multi-scale basis."""
        with self._lock:
            parts = self._current().core.describe()
        if parts["log_widths"].size == 0:
            return np.repeat(parts["lengths"], len(parts["points"]), axis=0)
        return parts["lengths"] * np.exp(parts["log_widths"])

    @property
    def signal_variance_(self) -> Any:
        """The prior variance of the function, in the units of y²; one for each target."""
        return self._by_target("signals")

    @property
    def noise_variance_(self) -> Any:
        """The variance of the noise, in the units of y²; one for each target."""
        return self._by_target("noises")

    @property
    def n_dropped_moves_(self) -> int:
        """The moves of the basis that failed numerically, and were left out."""
        return int(self._described("dropped_moves")[0, 0])

    @property
    def n_samples_seen_(self) -> int:
        """The rows learned, counting those of weight 0 but not those skipped, and each once."""
        with self._lock:
            return self._fitted().core.rows_seen()

    # Copying.

    def _columns(self, state: Learned) -> Columns:
        return state.columns

    def _export(self, state: Learned) -> Exported:
        values = {
            **state.targets.export(),
            "plan": dict(state.plan),
            "seed": state.seed,
            **state.columns.export(),
        }
        return values, {"given_points": state.points.copy(), **state.core.save_state()}

    def _restore(self, values: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Learned:
        arrays = dict(arrays)
        plan = _sparse_gp_plan.restore_plan(values["plan"])
        _checks.integer("The saved n_features", values["n_features"])
        columns = Columns.restore(values)
        targets = Targets.restore(values)
        seed = _checks.integer("The saved seed", values["seed"], least=0)
        points = np.array(arrays.pop("given_points", np.nan), np.float64)
        _check_sizes(columns, targets, points, arrays)
        settings = _sparse_gp_plan.core_settings(plan, points, targets.count, seed)
        _sparse_gp_plan.require_room(settings, len(arrays.get("evidence.gram", arrays["waiting"])))
        core = native.SparseGp(settings)
        core.load_state(arrays)
        return Learned(core, plan, columns, targets, points, seed, checked=False)


def _check_sizes(
    columns: Columns, targets: Targets, points: Floats, arrays: dict[str, NDArray[Any]]
) -> None:
    """Saved sizes are claims until the arrays bear them out, so check them before allocating."""

    def require(holds: bool, name: str) -> None:
        if not holds:
            raise ValueError(f"The saved state is damaged: '{name}' does not fit the rest.")

    def shape(name: str) -> tuple[int, ...]:
        return np.shape(arrays.get(name, 0.0))

    for name, array in arrays.items():
        require(np.ndim(array) == 2, name)
    require(columns.names is None or len(columns.names) == columns.count, "feature_names")
    require(
        points.shape[1:] == (columns.count,) and bool(np.isfinite(points).all()), "given_points"
    )
    require(shape("waiting")[1:] == (columns.count + targets.count + 1,), "waiting")
    if "basis.size" in arrays:
        require(shape("basis.size") == (1, 1), "basis.size")
        size = arrays["basis.size"][0, 0]
        require(shape("basis.points") == (size, columns.count), "basis.points")
        require(shape("evidence.gram") == (size, size), "evidence.gram")
        require(shape("evidence.cross") == (size, targets.count), "evidence.cross")

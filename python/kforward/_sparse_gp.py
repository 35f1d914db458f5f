"""Incremental variational sparse Gaussian process regression."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from sklearn.exceptions import NotFittedError
from tqdm import tqdm

from kforward._base import parameters as p
from kforward._base.errors import InputError
from kforward._base.hints import Self
from kforward._data.arrays import Floats
from kforward._data.frames import Tabular
from kforward._models.body import Seed
from kforward._models.parts import ModelParts
from kforward._models.process import Process
from kforward._models.regressor import BaseRegressor
from kforward._models.targets import Targets


class SparseGPRegressor(BaseRegressor[Process, Targets]):
    """A variational sparse Gaussian process, learned from a stream at a fixed cost a batch.

    The function is summarised at M inducing points. Each step is a closed-form update of their
    distribution (Cheng and Boots, 2016), followed, if the basis is learned, by a gradient step on
    the points, the kernel and the noise. A step of n rows costs O(M²n + M³) time and O(M² + Mn)
    memory.

    The result depends on the rows and their order, and not on how calls cut them.
    `for_control_loop` sets it up for a trajectory that comes a row at a time.

    Parameters
    ----------
    n_inducing : int, default=256
        M, the most inducing points. They start as distinct rows, drawn at random.
    batch_size : int or "auto", default="auto"
        The rows of one step, and the rows that `prequential` predicts together. ``"auto"`` takes
        steps of ``max(2M, 128)`` rows and predicts row by row. Rows that wait for their step count
        in predictions at once. With a ``delay``, each row is predicted alone.
    n_passes : int or "auto", default="auto"
        The shuffled passes in which `fit` learns the basis: ``"auto"`` makes from 40 on few rows
        down to 5 on many, and 150 if each row is an inducing point. One more, cheaper pass then
        makes the posterior exact for that basis.
    learn_basis : bool, default=True
        Learn the inducing points, the length scales, the signal variance and the noise. Otherwise
        they stay as they start, and one pass gives Titsias' batch solution.
    basis : "ard" or "multiscale", default="ard"
        The kernel is squared-exponential, with a length scale for each feature. ``"multiscale"``
        also learns a width for each inducing function along each feature.
    inducing_points : array-like of shape (M, n_features), optional
        Where the points start, in the units of X. Their number replaces ``n_inducing``.
    length_scale : float, array-like of shape (n_features,), "auto" or "exact", default="auto"
        The first length scales. ``"auto"`` is the root of the number of features that vary. Among
        ten or more, it then looks for those that matter, by the exact likelihood of small subsets
        of the rows. ``"exact"`` makes `fit` do that for any basis, and with larger subsets.
    signal_variance, noise_variance : float, default=1.0 and 0.1
        The first prior variance of the function, and the first variance of the noise.
    normalize : bool, default=True
        Standardise the features, the targets and the weights, by all rows in `fit` and by the first
        step's in a stream. The three parameters above are then in standardised units, and a
        prediction before any learning has an infinite deviation.
    forgetting_factor : float, default=1.0
        Each row multiplies the weight of all earlier rows by this.
    learning_rate : float, default=1.0
        A factor on the rates at which the basis is learned.
    step_floor : float or "auto", default="auto"
        The least share of the evidence that a learned step replaces, before annealing. ``"auto"``
        is 0.3 for a batch that looks like a random sample of the stream, and otherwise 0.
    jitter : float, default=1e-6
        Added to the diagonal of the inducing points' kernel matrix, times the signal variance.
    shared_basis : bool, default=True
        Several targets share the points and the kernel; each has its own scale and noise. With
        False each has a basis of its own, and the attributes of the basis are lists, by target.
    background : bool, default=False
        Take a stream's steps on a second thread while later rows arrive, so that no row pays for a
        whole step. A row then counts once its step is done, which is at a fixed later row: timing
        changes no result. Until the first step is done, the prediction is the targets' mean.
    recent_rows : int, default=0
        Correct each prediction by the model's errors on this many latest rows, at most 64, as far
        as that has been helping and the row lies near them, and mix in a linear model that forgets
        while it does better. In a stream, rows whose errors repeat their neighbours' then count for
        less in the basis and the posterior.
    calibrate : bool or "auto", default="auto"
        Scale the deviations so that 95% intervals cover 95% of rows that had not been learned: in a
        stream, the latest 2,048; in `fit`, each half of the rows given the other. The predictions
        stay as they are. ``"auto"`` does so whenever the basis is learned.
    progress : bool or "auto", default="auto"
        Whether `fit` shows a progress bar. ``"auto"`` shows it on a terminal, after a second.
    robust : bool, default=False
        As for `ForwardRegressor`. `fit` then starts with one pass in order, to weigh the rows.
    on_missing : "raise", "skip" or "predict", default="raise"
        As for `ForwardRegressor`. A skipped row is predicted as NaN.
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

    _parts = ModelParts((*p.PROCESS, p.ROBUST, *p.COMMON), body=Process, outputs=Targets)

    def __init__(
        self,
        n_inducing: int = p.N_INDUCING.default,
        *,
        batch_size: int | str = p.GP_BATCH_SIZE.default,
        n_passes: int | str = p.N_PASSES.default,
        learn_basis: bool = p.LEARN_BASIS.default,
        basis: str = p.BASIS.default,
        inducing_points: Tabular = p.INDUCING_POINTS.default,
        length_scale: Tabular = p.LENGTH_SCALE.default,
        signal_variance: float = p.SIGNAL_VARIANCE.default,
        noise_variance: float = p.NOISE_VARIANCE.default,
        normalize: bool = p.NORMALIZE.default,
        forgetting_factor: float = p.GP_FORGETTING_FACTOR.default,
        learning_rate: float = p.LEARNING_RATE.default,
        step_floor: float | str = p.STEP_FLOOR.default,
        jitter: float = p.JITTER.default,
        shared_basis: bool = p.SHARED_BASIS.default,
        background: bool = p.BACKGROUND.default,
        recent_rows: int = p.RECENT_ROWS.default,
        calibrate: bool | str = p.CALIBRATE.default,
        progress: bool | str = p.PROGRESS.default,
        robust: bool = p.ROBUST.default,
        on_missing: str = p.ON_MISSING.default,
        n_jobs: int | None = p.N_JOBS.default,
        random_state: Seed = p.RANDOM_STATE.default,
    ) -> None:
        self._set_parameters(locals())

    @classmethod
    def for_control_loop(cls, **overrides: Any) -> Self:
        """A model for a trajectory that comes a row at a time, such as a robot arm's.

        It has ``shared_basis=False, background=True, recent_rows=8, calibrate=True``.

        Parameters
        ----------
        **overrides
            Any parameters of the class, these among them.
        """
        preset = {"shared_basis": False, "background": True, "recent_rows": 8, "calibrate": True}
        return cls(**{**preset, **overrides})

    def fit(self, X: Tabular, y: Tabular, sample_weight: Tabular = None) -> Self:
        """Forget everything, then learn these rows in ``n_passes`` shuffled passes.

        The arguments are as for `ForwardRegressor.fit`. If the call fails or is interrupted, the
        model is as it was.
        """
        self._plan()
        automatic = isinstance(self.progress, str)
        with tqdm(
            desc=type(self).__name__,
            unit=" rows",
            unit_scale=True,
            disable=None if automatic else not self.progress,  # None: unless on a terminal.
            delay=1 if automatic else 1e-9,  # The total is known only after the first step.
        ) as bar:

            def show(body: Process, done: int, total: int) -> None:
                bar.total = total
                bar.update(done - bar.n)

            return self._fit(X, y, sample_weight, None if bar.disable else show)

    def merge(self, other: object) -> NoReturn:
        """Refused: two processes hold their evidence in different bases."""
        raise InputError(
            "SparseGPRegressor cannot merge: each model holds its evidence in its own basis and "
            "scale, so the sum would not be exact. Give one model both streams with partial_fit."
        )

    def unlearn(self, X: Tabular, y: Tabular, sample_weight: Tabular = None) -> NoReturn:
        """Refused: rows have shaped the basis, and cannot be taken out of it."""
        raise InputError(
            "SparseGPRegressor cannot unlearn: the rows have shaped its basis and scale, so their "
            "removal would not be exact. Call fit on the rows that remain."
        )

    def elbo(self, X: Tabular, y: Tabular, sample_weight: Tabular = None) -> float:
        """The variational lower bound on the log marginal likelihood of these rows, in nats.

        It is ``Σ w·E[log p(y | f)] − KL(q‖p)`` for the model's present posterior q, in the units of
        y and summed over the targets. For the rows of a `fit` it is Titsias' collapsed bound.
        ``recent_rows`` and ``calibrate`` add nothing to it.
        """
        with self._lock:
            state = self._current()
            rows, targets, weights = self._read_batch(X, y, sample_weight).for_core()
            if isinstance(rows, np.ndarray):  # A category that it has not learned has no feature.
                rows = rows[:, : state.reader.width]
            return state.body.core.bound(rows, targets, weights)

    # What was learned.

    def _learned(self, name: str) -> list[Floats]:
        parts = self._describe(name)
        if not parts:
            raise NotFittedError(
                "There is no basis until the first step in the background is done."
                if p.BACKGROUND.of(self._plan())
                else "Every row so far has had a weight of zero."
            )
        return parts

    def _by_basis(self, name: str, shape: Callable[[Floats], Floats] = np.asarray) -> Any:
        with self._lock:
            parts = [shape(part) for part in self._learned(name)]
            alone = p.SHARED_BASIS.of(self._plan()) or self._fitted().outputs.flat
            return parts[0] if alone else parts

    def _by_target(self, name: str) -> Any:
        with self._lock:
            values = np.concatenate(self._learned(name), axis=1)[0]
            return float(values[0]) if self._fitted().outputs.flat else values

    @property
    def inducing_points_(self) -> Any:
        """The inducing points, in the units of X: at most ``n_inducing`` rows."""
        return self._by_basis("points")

    @property
    def length_scale_(self) -> Any:
        """Each feature's length scale, in its own units. A long one marks it as irrelevant."""
        return self._by_basis("lengths", np.ravel)

    @property
    def inducing_widths_(self) -> Any:
        """Each inducing function's own length scales; they differ only in a multi-scale basis."""
        return self._by_basis("widths")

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
        return sum(int(part.item()) for part in self._describe("dropped_moves"))

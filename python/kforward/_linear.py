"""The linear estimators."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kforward import _inputs, _plan
from kforward._base.core import native
from kforward._classification import Classification
from kforward._forward import ForwardEstimator, Learned
from kforward._inputs import Columns, Floats
from kforward._plan import Plan
from kforward._regression import Regression


class Linear(ForwardEstimator):
    """One head, on the columns as they are."""

    def _make_plan(self) -> Plan:
        plan = super()._make_plan()
        if plan["alpha"] == "auto" and (found := _plan.obstacle(plan)):
            raise ValueError(
                f"alpha='auto' cannot change λ under {found[0]}. Give alpha as a number, or use "
                f"{found[1]}."
            )
        return plan

    def _add_features(self, count: int) -> None:
        """Append unnamed inputs, exactly as if they had been 0 in every row so far."""
        with self._lock:
            state = self._current()
            columns = Columns(state.columns.count + count, None)
            self._require_room(state.plan, columns.count, self._output_count(state.outputs))
            state.core.add_features(count)
            state.columns = columns

    def _prior(self, features: int, targets: int | None) -> Floats | None:
        """θ₀, as features × targets."""
        return None

    def _head_widths(self, plan: Plan, features: int) -> tuple[int, int]:
        return 1, features

    def _settings(self, plan: Plan) -> dict[str, Any]:
        return _plan.core_settings(plan, self._is_classifier, None)

    def _build(
        self, plan: Plan, columns: Columns, outputs: Any, saved: dict[str, NDArray[Any]] | None
    ) -> Learned:
        targets = self._output_count(outputs)
        prior = self._prior(columns.count, targets) if saved is None else saved.pop("prior", None)
        core = native.Model.linear(self._settings(plan), columns.count, targets, prior)
        return Learned(core, plan, columns, outputs, prior)

    def _fixed_arrays(self, state: Learned) -> dict[str, NDArray[Any]]:
        return {} if state.prior is None else {"prior": state.prior}

    def _check_array_parameters(self, state: Learned) -> None:
        prior = self._prior(state.columns.count, self._output_count(state.outputs))
        if not _same_prior(prior, state.prior):
            _plan.refuse_change("prior_coef")

    def _check_same_body(self, state: Learned, other: Learned) -> None:
        if not _same_prior(state.prior, other.prior):
            raise ValueError("Cannot merge: the models have different prior_coef.")

    def _per_head(self, values: Sequence[Any]) -> Any:
        return values[0]


def _same_prior(one: Floats | None, other: Floats | None) -> bool:
    return one is other if one is None or other is None else np.array_equal(one, other)


class ForwardRegressor(Linear, Regression):
    """Online linear regression with variable forward regularization.

    The model is exact ridge regression on all the rows so far. The forward term then shrinks each
    prediction toward the running mean by ``1 / (1 + k·h)``, where the leverage ``h`` says how
    unfamiliar the row is. It keeps O(d² + dm) numbers for d features and m targets.

    Parameters
    ----------
    alpha : float or "auto", default=1.0
        The ridge penalty λ. ``"auto"`` maximises the marginal likelihood: `fit` does so on all its
        rows, and a stream whenever its row count has doubled.
    k : float, "auto", "bayes" or "bayes-shared", default="auto"
        The strength of the forward term: 0 is ridge and 1 the forward algorithm. ``"auto"`` mixes
        16 values by their past errors. ``"bayes"`` is the paper's (20, 22), and ``"bayes-shared"``
        its (21, 66).
    bayes_scale, bayes_jitter : float, default=1.0 and 1e-5
        The Bayes rules' κ and σ.
    fit_intercept : bool, default=True
        Learn an unpenalised intercept. Without one, as in the paper, predictions shrink toward 0.
    prior_coef : array-like shaped like ``coef_``, optional
        The weights θ₀ that the penalty and the forward term pull toward, (33).
    forgetting_factor : float or "auto", default=1.0
        Each row multiplies the weight of all earlier rows by this; the penalty does not fade.
        ``"auto"`` mixes several factors by their past errors.
    batch_size : int or None, default=1
        The paper's b: the rows that are predicted together, as one look-ahead, and that a Bayes
        rule treats as one step. A call's last batch may be short. None makes each call one batch.
    solver : "auto", "sqrt" or "woodbury", default="auto"
        ``"sqrt"``, which ``"auto"`` selects, updates a triangular factor and tolerates
        ill-conditioned columns. ``"woodbury"`` updates the paper's explicit η†.
    on_missing : "raise" or "skip", default="raise"
        What to do with a row that holds NaN, None or infinity.
    n_jobs : int, optional
        Threads for wide models; -1 for all. The result does not depend on it.

    Examples
    --------
    >>> import kforward as kf
    >>> model = kf.ForwardRegressor(alpha=1e-9, k=0)
    >>> model.prequential([[0], [1], [2], [3]], [1, 3, 5, 7]).round(3)
    array([0., 1., 5., 7.])
    >>> round(model.predict_one([10]), 3)
    21.0
    """

    def __init__(
        self,
        alpha: float | str = 1.0,
        *,
        k: float | str = "auto",
        bayes_scale: float = 1.0,
        bayes_jitter: float = 1e-5,
        fit_intercept: bool = True,
        prior_coef: ArrayLike | None = None,
        forgetting_factor: float | str = 1.0,
        batch_size: int | None = 1,
        solver: str = "auto",
        on_missing: str = "raise",
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    prior_coef: ArrayLike | None

    def _prior(self, features: int, targets: int | None) -> Floats | None:
        if self.prior_coef is None:
            return None
        prior = np.atleast_2d(_inputs.as_floats(self.prior_coef, "prior_coef"))
        shape = (targets or len(prior), features)
        if prior.shape != shape:
            raise ValueError(
                f"prior_coef has the shape {np.shape(self.prior_coef)}, but coef_ needs "
                f"{shape[1:] if shape[0] == 1 else shape}. Give one weight for each feature."
            )
        if not (np.abs(prior) <= native.LARGEST_VALUE**0.5).all():
            raise ValueError("prior_coef has NaN, infinity or a huge value. Give finite weights.")
        return np.array(prior.T, np.float64, order="C")

    def _prior_prediction(self, rows: Floats) -> Floats:
        prior = self._prior(rows.shape[1], None)
        if self.prior_coef is None or prior is None:
            return super()._prior_prediction(rows)
        return np.asarray(np.dot(rows, prior[:, 0] if np.ndim(self.prior_coef) < 2 else prior))


class ForwardClassifier(Linear, Classification):
    """Online linear classification, in which a new class may arrive at any time.

    It is `ForwardRegressor` on one-hot targets. Labels may be of any hashable type, and one class
    is enough to start.

    Parameters
    ----------
    alpha, k, bayes_scale, bayes_jitter, fit_intercept, forgetting_factor, batch_size, solver, \
on_missing, n_jobs
        As for `ForwardRegressor`.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows. ``"balanced"`` works only in `fit`.
    probability : "calibrated" or "softmax", default="calibrated"
        ``"calibrated"`` fits the link from scores to probabilities, from the state alone.
        ``"softmax"`` is the paper's softmax of the scores, which is far too flat to be read as a
        probability; `decision_function` then returns it too.

    Examples
    --------
    >>> import kforward as kf
    >>> model = kf.ForwardClassifier()
    >>> for x, label in [([0, 0], "a"), ([5, 0], "b"), ([0, 5], "c")]:
    ...     _ = model.learn_one(x, label)
    >>> model.predict_one([4, 1])
    'b'
    """

    def __init__(
        self,
        alpha: float | str = 1.0,
        *,
        k: float | str = "auto",
        bayes_scale: float = 1.0,
        bayes_jitter: float = 1e-5,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        probability: str = "calibrated",
        forgetting_factor: float | str = 1.0,
        batch_size: int | None = 1,
        solver: str = "auto",
        on_missing: str = "raise",
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

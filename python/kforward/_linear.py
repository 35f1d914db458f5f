"""The linear estimators."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kforward._base import parameters as p
from kforward._data.arrays import Floats
from kforward._models.classifier import Classifier
from kforward._models.forward import AnyForward
from kforward._models.linear import Linear
from kforward._models.parts import ModelParts
from kforward._models.regressor import Regressor
from kforward._models.tags import LabelsOrTags
from kforward._models.targets import Targets


def _penalties(model: AnyForward) -> Floats:
    """What is added to each feature's sum of squares: ``alpha_``, times the feature's size if that
    is automatic."""
    penalties: Floats = model._describe("penalties")[0][0]
    return penalties


class ForwardRegressor(Regressor):
    """Online linear regression with variable forward regularization.

    The model is exact ridge regression on all the rows so far. The forward term then shrinks each
    prediction toward the running mean by ``1 / (1 + k·h)``, where the leverage ``h`` says how
    unfamiliar the row is. It keeps O(d² + dm) numbers for d features and m targets.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The ridge penalty λ. A number is added to each column's sum of squares, as in ``Ridge``.
        ``"auto"`` gives each column λ times its own size, so that its units do not matter, and
        takes λ from the marginal likelihood: `fit` does so on all its rows, and a stream at growing
        intervals. Under a Bayes rule or ``solver="woodbury"``, λ cannot change and ``"auto"`` is 1.
    k : float, "auto", "bayes" or "bayes-shared", default="auto"
        The strength of the forward term: 0 is ridge and 1 the forward algorithm. ``"auto"`` mixes
        16 values by their past errors; after a `fit` with ``alpha="auto"`` it starts at 0.
        ``"bayes"`` is the paper's (20, 22), and ``"bayes-shared"``
        its (21, 66).
    bayes_scale, bayes_jitter : float, default=1.0 and 1e-5
        The Bayes rules' κ and σ.
    fit_intercept : bool, default=True
        Learn an unpenalised intercept. Without one, as in the paper, predictions shrink toward 0.
    prior_coef : array-like shaped like ``coef_``, optional
        The weights θ₀ that the penalty and the forward term pull toward, as in the paper's equation
        (33). A pandas series or a dataframe is matched to the columns by name.
    forgetting_factor : float or "auto", default=1.0
        Each row multiplies the weight of all earlier rows by this; the penalty does not fade.
        ``"auto"`` mixes several factors by their past errors.
    batch_size : int or None, default=1
        The paper's b: the rows that are predicted together, as one look-ahead, and that a Bayes
        rule treats as one step. A call's last batch may be short. None makes each call one batch.
    solver : "auto", "sqrt" or "woodbury", default="auto"
        ``"sqrt"``, which ``"auto"`` selects, updates a triangular factor and tolerates
        ill-conditioned columns. ``"woodbury"`` updates the paper's explicit η†.
    robust : bool, default=False
        Give little or no weight to an outlier: a target whose error is beyond 8 times the recent
        mean absolute error. A change that lasts for 12 rows is followed. It rules out `merge` and
        `unlearn`.
    on_missing : "raise", "skip", "predict" or "fill", default="raise"
        What to do with a row that holds NaN, None or infinity. ``"predict"`` skips it too, but
        `prequential` still predicts a row whose inputs are whole. ``"fill"`` does the same where
        the target is missing, and gives a gap in X the column's mean and a feature that flags it.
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

    _parts = ModelParts(
        (p.ALPHA, p.K, *p.HEAD, p.PRIOR_COEF, p.ROBUST, *p.COMMON), body=Linear, outputs=Targets
    )
    penalties_ = property(_penalties)

    def __init__(
        self,
        alpha: float | str = p.ALPHA.default,
        *,
        k: float | str = p.K.default,
        bayes_scale: float = p.BAYES_SCALE.default,
        bayes_jitter: float = p.BAYES_JITTER.default,
        fit_intercept: bool = p.FIT_INTERCEPT.default,
        prior_coef: ArrayLike | None = p.PRIOR_COEF.default,
        forgetting_factor: float | str = p.FORGETTING_FACTOR.default,
        batch_size: int | None = p.BATCH_SIZE.default,
        solver: str = p.SOLVER.default,
        robust: bool = p.ROBUST.default,
        on_missing: str = p.ON_MISSING.default,
        n_jobs: int | None = p.N_JOBS.default,
    ) -> None:
        self._set_parameters(locals())

    @property
    def noise_std_(self) -> Any:
        """The noise's standard deviation s, as in ``return_std``; one for each target.

        s² is ``(RSS + Σ penalties_·coef_²) / (n - 1)``, with n in place of n - 1 if there is no
        intercept. It is infinite until that is positive.
        """
        with self._lock:
            return self._fitted().outputs.by_output(np.sqrt(self._describe("noise")[0][0]))

    @property
    def coef_std_(self) -> Any:
        """The posterior standard deviations of ``coef_``: s times the roots of η†'s diagonal."""
        with self._lock:
            variances = np.outer(self._describe("noise")[0][1], np.diag(self.eta_dagger()))
            return self._fitted().outputs.by_output(np.sqrt(variances))


class ForwardClassifier(Classifier):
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
        ``"calibrated"`` turns the scores into probabilities, with no rows kept.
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

    _parts = ModelParts(
        (p.ALPHA, p.K, *p.HEAD, *p.LABELS, *p.COMMON), body=Linear, outputs=LabelsOrTags
    )
    penalties_ = property(_penalties)

    def __init__(
        self,
        alpha: float | str = p.ALPHA.default,
        *,
        k: float | str = p.K.default,
        bayes_scale: float = p.BAYES_SCALE.default,
        bayes_jitter: float = p.BAYES_JITTER.default,
        fit_intercept: bool = p.FIT_INTERCEPT.default,
        class_weight: Mapping[Any, float] | str | None = p.CLASS_WEIGHT.default,
        probability: str = p.PROBABILITY.default,
        forgetting_factor: float | str = p.FORGETTING_FACTOR.default,
        batch_size: int | None = p.BATCH_SIZE.default,
        solver: str = p.SOLVER.default,
        on_missing: str = p.ON_MISSING.default,
        n_jobs: int | None = p.N_JOBS.default,
    ) -> None:
        self._set_parameters(locals())

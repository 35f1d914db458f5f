"""The edRVFL estimators: fixed random layers, each with a linear head of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward import _checks, _layers, _plan
from kforward._base.core import native
from kforward._classification import Classification
from kforward._forward import ForwardEstimator, Learned
from kforward._inputs import Columns, Floats
from kforward._plan import Plan
from kforward._regression import Regression


def _default_alpha(plan: Plan) -> float:
    """The squares of a row's features add up in proportion to the nodes, so λ must too."""
    return float(plan["n_nodes"] / 100)


class Network(ForwardEstimator):
    n_layers: int
    n_nodes: int
    activation: str
    weight_scale: Any
    input_scale: Any
    n_warmup: int
    random_state: Any
    precision: str

    @property
    def input_scale_(self) -> tuple[Floats, Floats]:
        """The (centre, scale) in use. Pass it as ``input_scale`` to give another model the same."""
        with self._lock:
            return self._current().core.input_scale()

    def _make_plan(self) -> Plan:
        plan = super()._make_plan()
        layers = _checks.integer("n_layers", self.n_layers)
        from_stream = isinstance(self.input_scale, str)
        if from_stream and self.input_scale != "auto":
            allowed = "a tuple (centre, scale), a sample of rows"
            _checks.refuse("input_scale", self.input_scale, allowed, ["auto", None])
        plan.update(
            n_layers=layers,
            n_nodes=_checks.integer("n_nodes", self.n_nodes),
            activation=_checks.choice("activation", self.activation, _layers.ACTIVATIONS),
            weight_scale=_layers.weight_scale_plan(self.weight_scale, layers),
            input_scale="auto" if from_stream else "given",
            n_warmup=_checks.integer("n_warmup", self.n_warmup),
            random_state=_layers.seed_plan(self.random_state),
            precision=_checks.choice("precision", self.precision, ["double", "single"]),
        )
        if plan["alpha"] == "auto" and _plan.obstacle(plan):
            plan["alpha"] = _default_alpha(plan)
        return plan

    def _head_widths(self, plan: Plan, features: int) -> tuple[int, int]:
        return plan["n_layers"], plan["n_nodes"] + features

    def _settings(self, plan: Plan) -> dict[str, Any]:
        return _plan.core_settings(plan, self._is_classifier, _default_alpha(plan))

    def _build(
        self, plan: Plan, columns: Columns, outputs: Any, saved: dict[str, NDArray[Any]] | None
    ) -> Learned:
        warmup = plan["n_warmup"] if plan["input_scale"] == "auto" else 0
        centre, scale = np.zeros(columns.count), np.ones(columns.count)
        if saved is None:
            if not warmup:
                centre, scale = _layers.given_scale(self.input_scale, columns, type(self).__name__)
            weights = _layers.draw_weights(plan, columns.count, self.random_state)
        else:
            weights = [saved.pop(f"layer{layer}") for layer in range(plan["n_layers"])]
            if any(layer.shape[1:] != (plan["n_nodes"],) for layer in weights):
                raise ValueError("The saved state is damaged: its layers have the wrong width.")
        settings, targets = self._settings(plan), self._output_count(outputs)
        core = native.Model.network(
            settings, targets, weights, plan["activation"], centre, scale, warmup
        )
        return Learned(core, plan, columns, outputs)

    def _fixed_arrays(self, state: Learned) -> dict[str, NDArray[Any]]:
        return {f"layer{i}": weights for i, weights in enumerate(state.core.layer_weights())}

    def _check_array_parameters(self, state: Learned) -> None:
        if isinstance(self.input_scale, str):
            return
        scale = _layers.given_scale(self.input_scale, state.columns, type(self).__name__)
        if not _layers.same_scale(scale, state.core.input_scale()):
            _plan.refuse_change("input_scale")

    def _check_same_body(self, state: Learned, other: Learned) -> None:
        pairs = zip(state.core.layer_weights(), other.core.layer_weights(), strict=True)
        if not all(np.allclose(ours, theirs, rtol=1e-12, atol=1e-15) for ours, theirs in pairs):
            raise ValueError(
                "Cannot merge: the models have different random layers. Give both the same whole "
                "number as random_state."
            )
        warming_up = state.core.warming_up() or other.core.warming_up()
        if warming_up or not _layers.same_scale(state.core.input_scale(), other.core.input_scale()):
            raise ValueError(
                "Cannot merge: the models do not share one final input scale. Give both the same "
                "input_scale: a tuple (centre, scale) or a sample of rows."
            )

    def _per_head(self, values: Sequence[Any]) -> Any:
        return np.array(values)


class EdRVFLRegressor(Network, Regression):
    """An ensemble deep random vector functional link network for regression on a stream.

    Each layer has fixed random weights, sees the layer before it and the input, and has its own
    `ForwardRegressor` as a head. The prediction is the mean over the heads.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The ridge penalty λ; ``"auto"`` chooses one for each layer. It starts at ``n_nodes / 100``,
        and stays there under a Bayes rule, ``solver="woodbury"`` or forgetting.
    n_layers : int, default=3
    n_nodes : int, default=1024
        In each layer. Time and memory grow with its square.
    activation : "cosine", "relu", "selu", "sigmoid", "square" or "tanh", default="cosine"
        ``"square"`` is z²/4. In one wide layer it suits the embeddings of pretrained models.
    weight_scale : float, a float for each layer, or "auto", default="auto"
        The standard deviation of a node's input, for scaled columns. Larger values fit finer
        detail. ``"auto"`` gives each layer's nodes a range of scales.
    input_scale : "auto", tuple, 2-d array-like or None, default="auto"
        How columns are standardised: by a tuple ``(centre, scale)`` of numbers or arrays, by the
        moments of an unlabelled sample of rows, not at all (None), or by the moments of the first
        ``n_warmup`` rows of the stream (``"auto"``).
    n_warmup : int, default=512
        With ``input_scale="auto"``, the model **holds the rows and targets** that it has seen, in
        memory and in saved files, until there are this many. It predicts all the while.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the random layers.
    precision : "double" or "single", default="double"
        ``"single"`` does the large products in single precision, which is faster
        in wide layers. Scores then keep three to seven digits, and `unlearn` is refused.
    k, bayes_scale, bayes_jitter, fit_intercept, forgetting_factor, batch_size, solver, \
on_missing, n_jobs
        As for `ForwardRegressor`. Each layer has its own k.

    Examples
    --------
    >>> import numpy as np
    >>> import kforward as kf
    >>> X = np.random.default_rng(0).uniform(-3, 3, (400, 1))
    >>> model = kf.EdRVFLRegressor(n_nodes=64, random_state=0).fit(X, np.sin(X[:, 0]))
    >>> round(model.predict_one([np.pi / 2]), 2)
    1.0
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        n_layers: int = 3,
        n_nodes: int = 1024,
        activation: str = "cosine",
        weight_scale: float | Sequence[float] | str = "auto",
        input_scale: Any = "auto",
        n_warmup: int = 512,
        random_state: Any = None,
        precision: str = "double",
        k: float | str = "auto",
        bayes_scale: float = 1.0,
        bayes_jitter: float = 1e-5,
        fit_intercept: bool = True,
        forgetting_factor: float | str = 1.0,
        batch_size: int | None = 1,
        solver: str = "auto",
        on_missing: str = "raise",
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())


class EdRVFLClassifier(Network, Classification):
    """An edRVFL network for classes that arrive over time, with no task boundaries and no replay.

    It is `EdRVFLRegressor` on one-hot targets: the paper's edRVFL-R with ``k=0``, edRVFL-kF with a
    positive ``k``, and edRVFL-kF-Bayes with ``k="bayes"``. With the input scale, ``alpha`` and
    ``k`` fixed, the order of the rows does not matter, so no class is forgotten.

    Parameters
    ----------
    alpha, n_layers, n_nodes, activation, weight_scale, input_scale, n_warmup, random_state, \
precision
        As for `EdRVFLRegressor`.
    k : float, "auto", "bayes" or "bayes-shared", default=0.0
        As for `ForwardRegressor`; each layer has its own. The default is ridge, because the forward
        term pulls toward the commonest class and lowered the final accuracy where we measured it.
    bayes_scale, bayes_jitter, fit_intercept, forgetting_factor, batch_size, solver, \
on_missing, n_jobs
        As for `ForwardRegressor`.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows. ``"balanced"`` works only in `fit`.
    probability : "calibrated" or "softmax", default="calibrated"
        ``"calibrated"`` averages the layers' scores and fits a link to probabilities, from the
        state alone. ``"softmax"`` is the paper's mean of the layers' softmaxes, (71); `predict` and
        `decision_function` then use it too.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import kforward as kf
    >>> X, y = load_iris(return_X_y=True)
    >>> model = kf.EdRVFLClassifier(n_nodes=128, random_state=0)
    >>> for label in range(3):
    ...     _ = model.partial_fit(X[y == label], y[y == label])
    >>> model.score(X, y) > 0.95
    True
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        n_layers: int = 3,
        n_nodes: int = 1024,
        activation: str = "cosine",
        weight_scale: float | Sequence[float] | str = "auto",
        input_scale: Any = "auto",
        n_warmup: int = 512,
        random_state: Any = None,
        precision: str = "double",
        k: float | str = 0.0,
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

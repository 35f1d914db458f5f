"""The edRVFL estimators: fixed layers of nodes, each with a linear head of its own."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from kforward._base import parameters as p
from kforward._data.arrays import Floats
from kforward._data.frames import Tabular
from kforward._models.body import Seed
from kforward._models.classifier import Classifier
from kforward._models.forward import AnyForward
from kforward._models.layers import Scale
from kforward._models.network import Network
from kforward._models.parts import ModelParts
from kforward._models.regressor import Regressor
from kforward._models.tags import LabelsOrTags
from kforward._models.targets import Targets


def _input_scale(model: AnyForward) -> Scale:
    """The (centre, scale) in use. Pass it as ``input_scale`` to give another model the same, and
    any learned nodes with it, so that the two can merge."""
    with model._lock:
        state = model._fitted()
        return cast(Network, state.body).scale_to_share(state.plan, state.reader.encoder)


def _feature_importances(model: AnyForward) -> Floats:
    """How much each column of X mattered to the learned nodes. The shares add up to 1."""
    with model._lock:
        state = model._fitted()
        shares, encoder = cast(Network, state.body).importances(), state.reader.encoder
    if shares is None:
        raise AttributeError(
            "These nodes were not learned with feature_importances_. Fit with nodes='relevant', or "
            "use sklearn.inspection.permutation_importance."
        )
    if encoder is not None:
        shares = np.array([shares[encoder.features_of(n)].sum() for n in range(encoder.n_columns)])
    return shares


class EdRVFLRegressor(Regressor):
    """An ensemble deep random vector functional link (edRVFL) network, for regression.

    Each layer has fixed nodes, and its own `ForwardRegressor` as its output layer, or head. The
    prediction is a weighted mean over the heads.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The ridge penalty λ; ``"auto"`` chooses one for each layer. Under a Bayes rule or
        ``solver="woodbury"`` it is ``n_nodes / 100``, or about 10.
    n_layers : int, default=3
    n_nodes : int or "auto", default="auto"
        In each layer. Time and memory grow with its square. ``"auto"`` is 1024 for random nodes.
        Learned ones follow the rows, up to 2048 in `fit` and 1024 in a stream.
    nodes : "auto", "relevant" or "random", default="auto"
        ``"relevant"`` nodes are learned from a sample of rows: waves along the directions that
        matter, and the leaves of small trees. ``"random"`` ones are the paper's, and each layer
        also sees the one before it. ``"auto"`` learns them, unless you give ``activation``,
        ``weight_scale`` or ``input_scale``.
    activation : "auto", "cosine", "relu", "selu", "sigmoid", "square" or "tanh", default="auto"
        Of random nodes; ``"auto"`` is the cosine. ``"square"`` is z²/4. In one wide layer it suits
        the embeddings of pretrained models.
    weight_scale : float, a float for each layer, or "auto", default="auto"
        The standard deviation of a node's input, for scaled columns. Larger values fit finer
        detail. ``"auto"`` gives each layer's nodes a range of scales.
    input_scale : "auto", tuple, 2-d array-like or None, default="auto"
        How columns are standardised: by a tuple ``(centre, scale)`` of numbers or arrays, by the
        moments of an unlabelled sample of rows, not at all (None), or by the moments of the first
        ``n_warmup`` rows of the stream (``"auto"``). Another network's ``input_scale_`` also
        hands on any nodes that it has learned.
    n_warmup : int, default=512
        A stream **holds the rows and targets** that it has seen, in memory and in saved files,
        until there are eight times this many, or with random nodes this many. It predicts all the
        while. So does a `fit` on fewer than this many. Random nodes with a given scale hold none.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the nodes.
    precision : "auto", "double", "single" or "int8", default="auto"
        ``"int8"`` rounds the nodes to bytes, which `fit` and `partial_fit` sum in integers, exactly
        and several times faster. ``"single"`` does the large products in single precision; scores
        then keep three to seven digits, and `unlearn` is refused. ``"auto"`` is ``"int8"`` for
        learned nodes and ``"double"`` for random ones.
    k, bayes_scale, bayes_jitter, fit_intercept, forgetting_factor, batch_size, solver, \
robust, on_missing, n_jobs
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

    _parts = ModelParts((*p.NETWORK, p.K, p.ROBUST), body=Network, outputs=Targets)
    input_scale_ = property(_input_scale)
    feature_importances_ = property(_feature_importances)

    def __init__(
        self,
        alpha: float | str = p.ALPHA.default,
        *,
        n_layers: int = p.N_LAYERS.default,
        n_nodes: int | str = p.N_NODES.default,
        nodes: str = p.NODES.default,
        activation: str = p.ACTIVATION.default,
        weight_scale: float | Sequence[float] | str = p.WEIGHT_SCALE.default,
        input_scale: Tabular = p.INPUT_SCALE.default,
        n_warmup: int = p.N_WARMUP.default,
        random_state: Seed = p.RANDOM_STATE.default,
        precision: str = p.PRECISION.default,
        k: float | str = p.K.default,
        bayes_scale: float = p.BAYES_SCALE.default,
        bayes_jitter: float = p.BAYES_JITTER.default,
        fit_intercept: bool = p.FIT_INTERCEPT.default,
        forgetting_factor: float | str = p.FORGETTING_FACTOR.default,
        batch_size: int | None = p.BATCH_SIZE.default,
        solver: str = p.SOLVER.default,
        robust: bool = p.ROBUST.default,
        on_missing: str = p.ON_MISSING.default,
        n_jobs: int | None = p.N_JOBS.default,
    ) -> None:
        self._set_parameters(locals())


class EdRVFLClassifier(Classifier):
    """An edRVFL network for classes that arrive over time, with no task boundaries and no replay.

    It is `EdRVFLRegressor` on one-hot targets. With ``nodes="random"`` it is the paper's edRVFL-R
    with ``k=0``, edRVFL-kF with a positive ``k``, and edRVFL-kF-Bayes with ``k="bayes"``. Once the
    nodes are final, the heads do not depend on the order of the rows, so no class is forgotten.

    Parameters
    ----------
    alpha, n_layers, n_nodes, nodes, activation, weight_scale, input_scale, n_warmup, \
random_state, precision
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
        ``"calibrated"`` averages the layers' scores and turns them into probabilities, with no
        rows kept. ``"softmax"`` is the mean of the layers' softmaxes, the paper's equation (71);
        `predict` and `decision_function` then use it too.
    decoder : "largest" or "cosine", default="largest"
        The class with the largest score, or the one whose typical scores make the least angle with
        the row's. That helps with many classes that resemble each other, and slows `prequential`.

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

    _parts = ModelParts(
        (*p.NETWORK, p.NETWORK_CLASSIFIER_K, *p.LABELS, p.DECODER),
        body=Network,
        outputs=LabelsOrTags,
    )
    input_scale_ = property(_input_scale)
    feature_importances_ = property(_feature_importances)

    def __init__(
        self,
        alpha: float | str = p.ALPHA.default,
        *,
        n_layers: int = p.N_LAYERS.default,
        n_nodes: int | str = p.N_NODES.default,
        nodes: str = p.NODES.default,
        activation: str = p.ACTIVATION.default,
        weight_scale: float | Sequence[float] | str = p.WEIGHT_SCALE.default,
        input_scale: Tabular = p.INPUT_SCALE.default,
        n_warmup: int = p.N_WARMUP.default,
        random_state: Seed = p.RANDOM_STATE.default,
        precision: str = p.PRECISION.default,
        k: float | str = p.NETWORK_CLASSIFIER_K.default,
        bayes_scale: float = p.BAYES_SCALE.default,
        bayes_jitter: float = p.BAYES_JITTER.default,
        fit_intercept: bool = p.FIT_INTERCEPT.default,
        class_weight: Mapping[Any, float] | str | None = p.CLASS_WEIGHT.default,
        probability: str = p.PROBABILITY.default,
        decoder: str = p.DECODER.default,
        forgetting_factor: float | str = p.FORGETTING_FACTOR.default,
        batch_size: int | None = p.BATCH_SIZE.default,
        solver: str = p.SOLVER.default,
        on_missing: str = p.ON_MISSING.default,
        n_jobs: int | None = p.N_JOBS.default,
    ) -> None:
        self._set_parameters(locals())

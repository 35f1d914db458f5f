"""What any estimator must predict, by direct solves, once it holds exactly some weighted rows.

Of the model it reads only the parameters, λ, the input scale and the nodes.
"""

import numpy as np
from helpers import assert_close, exported
from nodes_oracle import Nodes
from oracle import as_columns, direct_solve
from sklearn.base import is_classifier

import kforward as kf

NETWORK = {"n_nodes": 12, "n_layers": 2, "input_scale": (0.5, 2.0), "random_state": 0}
# Models whose state is a plain sum over their rows.
REGRESSORS = [
    kf.ForwardRegressor(3.0, k=0.5),
    kf.ForwardRegressor(3.0, k=0.5, fit_intercept=False, batch_size=7),
    kf.EdRVFLRegressor(0.3, k=0.5, **NETWORK),
    kf.EdRVFLRegressor(0.3, k=0.5, fit_intercept=False, **NETWORK),
]
CLASSIFIERS = [kf.ForwardClassifier(3.0, k=0.5), kf.EdRVFLClassifier(0.3, k=0.5, **NETWORK)]


def head_features(model, X):
    if not hasattr(model, "n_layers"):
        return [X]
    assert model._plan()["activation"] == "cosine"
    if "learned.seed" in (saved := exported(model)[1]):
        return Nodes(saved).padded_features(X, model.n_layers)
    centre, scale = model.input_scale_
    inputs = below = (X - centre) / scale
    heads = []
    for weights in model._state.body.core.describe("layers"):
        below = np.column_stack([np.cos(below @ weights[:-1] + weights[-1]), inputs])
        heads.append(below)
    return heads


def head_penalties(model):
    return [model.penalties_] if hasattr(model, "penalties_") else np.ravel(model.alpha_)


def leverages(F, alpha, w, intercept, queries):
    mean = w @ F / w.sum() if intercept else 0
    stacked = np.vstack([np.sqrt(w)[:, None] * (F - mean), np.sqrt(alpha) * np.eye(F.shape[1])])
    return (np.linalg.solve(np.linalg.qr(stacked, "r").T, (queries - mean).T) ** 2).sum(axis=0)


def expected_outputs(model, X, y, w, queries):
    """The mean over heads of ridge, shrunk by the forward term of a fixed k."""
    Y = 1.0 * (y[:, None] == np.unique(y)) if is_classifier(model) else as_columns(y)
    level = w @ Y / w.sum() if model.fit_intercept else 0
    outputs = []
    for F, Q, alpha in zip(
        head_features(model, X), head_features(model, queries), head_penalties(model), strict=True
    ):
        theta, offset = direct_solve(F, Y, alpha, w, model.fit_intercept)
        shrink = 1 + model.k * leverages(F, alpha, w, model.fit_intercept, Q)
        outputs.append(level + (Q @ theta + offset - level) / shrink[:, None])
    return np.mean(outputs, axis=0)


def outputs_of(model, X):
    return as_columns(model.decision_function(X) if is_classifier(model) else model.predict(X))


def assert_has_learned(model, X, y, w=None, tolerance=1e-9):
    queries = np.vstack([X, X[::-1] / 2 + X / 3])
    expected = expected_outputs(model, X, y, np.ones(len(X)) if w is None else w, queries)
    if is_classifier(model) and expected.shape[1] == 2:
        expected = expected[:, 1:] - expected[:, :1]
    assert model.n_samples_seen_ == len(X)
    assert_close(outputs_of(model, queries), expected, tolerance)


def attainable(X, alpha, intercept):
    """1e-9, unless rounding, which parts twin columns by ε‖x‖, rivals the penalty on their gap."""
    rounding = np.finfo(float).eps * np.linalg.norm(X - intercept * X.mean(axis=0), axis=0).max()
    has_twins = np.unique(X, axis=1).shape[1] < X.shape[1]
    return max(1e-9, has_twins * rounding**2 / alpha)


def ridge_deviations(X, y, alpha):
    """√(s²(1 + h + 1/n)), with s² = (RSS + λ‖θ‖²)/(n − 1)."""
    n = len(X)
    theta, offset = direct_solve(X, y, alpha, None, True)
    noise = (((as_columns(y) - X @ theta - offset) ** 2).sum() + alpha * (theta**2).sum()) / (n - 1)
    return np.sqrt(noise * (1 + leverages(X, alpha, np.ones(n), True, X) + 1 / n))

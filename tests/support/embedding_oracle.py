"""Rows like embeddings, and EmbeddingClassifier's scores in NumPy."""

import numpy as np
from oracle import direct_solve
from sklearn.base import clone


def embeddings(n, classes=5, d=24, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=n)
    return 0.5 * rng.normal(size=(classes, d))[y] + noise * rng.normal(size=(n, d)) + 0.3, y


def nodes_of(model, X):
    """With a class for each row and a huge λ, ridge's weights are the centred rows over λ."""
    probe = clone(model).set_params(alpha=1e30, class_weight=None)
    return (
        1e30
        * probe.fit(X, np.arange(len(X)).astype(str).astype("U9")).coef_[
            np.argsort(np.argsort(np.arange(len(X)).astype(str)))
        ]
    )


def smallness(y):
    return np.bincount(y).mean() / np.bincount(y)


def decoded(training_scores, y, scores, rebalance=False):
    """Each row's length along each class's typical scores, relative to equal scores."""
    level, small = 1 / scores.shape[1], smallness(y) ** rebalance
    means = np.array([training_scores[y == c].mean(axis=0) for c in np.unique(y)])
    typical = means * small**0.3 - level
    lengths = (scores * small**0.3 - level) @ (typical.T / np.linalg.norm(typical, axis=1))
    return (lengths + level) * small**0.2


def expected_scores(model, X, y, unseen, weights=None):
    F = nodes_of(model, np.vstack([X, unseen]))
    theta, level = direct_solve(F[: len(X)], np.eye(y.max() + 1)[y], model.alpha_, weights, True)
    scores = F @ theta + level
    return scores[: len(X)], scores[len(X) :]

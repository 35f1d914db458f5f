"""What a timed run should have answered, by direct solves in NumPy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from helpers import ACTIVATIONS
from scipy import linalg


def agree(actual: Any, expected: Any, tolerance: float = 1e-7) -> None:
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


def ridge(X: np.ndarray, Y: np.ndarray, alpha: float = 1.0) -> np.ndarray:
    """The coefficients with no intercept, from the smaller of XᵀX and XXᵀ."""
    wide = len(X) < X.shape[1]
    gram = X @ X.T if wide else X.T @ X
    factor = linalg.cho_factor(gram + alpha * np.eye(len(gram)))
    return X.T @ linalg.cho_solve(factor, Y) if wide else linalg.cho_solve(factor, X.T @ Y)


def ridge_outputs(X: np.ndarray, Y: np.ndarray, unseen: np.ndarray, alpha: float = 1.0) -> Any:
    """With an intercept."""
    centre, level = X.mean(axis=0), Y.mean(axis=0)
    return (unseen - centre) @ ridge(X - centre, Y - level, alpha) + level


def forward(X: np.ndarray, y: np.ndarray, row: int, k: float, intercept: bool) -> float:
    """The prediction of one row from those before it: ridge, with that row at weight k, by (6)."""
    centre, level = (a[:row].mean(axis=0) if intercept else 0.0 for a in (X, y))
    roots = np.sqrt(np.r_[np.ones(row), k])
    theta = ridge(roots[:, None] * (X[: row + 1] - centre), np.r_[y[:row] - level, 0])
    return float((X[row] - centre) @ theta + level)


def check_stream(
    predictions: Any, X: np.ndarray, y: np.ndarray, k: float, intercept: bool = False
) -> None:
    """The middle and the last prediction, which depend on every row before them."""
    assert len(predictions) == len(X)
    assert np.isfinite(predictions).all()
    for row in (len(X) // 2, len(X) - 1):
        agree(predictions[row], forward(X, y, row, k, intercept))


def check_near_ridge(predictions: Any, X: np.ndarray, y: np.ndarray, share: float) -> None:
    """For a learner with no closed form, on a steady stream.

    Over the second half, its RMS distance from ridge is at most this share of the targets' spread.
    """
    late = slice(len(X) // 2, None)
    gaps = np.asarray(predictions[late]) - ridge_outputs(X, y, X[late])
    agree(np.sqrt(np.mean(gaps**2)), 0, share * y.std())


def layer_weights(model: Any) -> list[np.ndarray]:
    """The random weights are the one thing here that has no public name."""
    return model._state.body.core.describe("layers")


def head_features(model: Any, X: np.ndarray) -> Iterator[np.ndarray]:
    if not hasattr(model, "n_layers"):
        yield X * np.sqrt(model.alpha_ / model.penalties_)  # So that each has the penalty λ.
        return
    centre, scale = model.input_scale_
    features = inputs = (X - centre) / scale
    for weights in layer_weights(model):
        hidden = ACTIVATIONS[model.activation](features @ weights[:-1] + weights[-1])
        features = np.hstack([hidden, inputs])
        yield features


def outputs(model: Any, X: np.ndarray, y: np.ndarray, unseen: np.ndarray, times: int = 1) -> Any:
    """The scores or values with no forward term, after learning each row so many times.

    Of the model it reads only its kind, λ, the input scale and the random weights.
    """
    Y = 1.0 * (y[:, None] == np.unique(y)) if hasattr(model, "classes_") else y
    heads = zip(head_features(model, np.vstack([X, unseen])), np.ravel(model.alpha_), strict=True)
    return np.mean([ridge_outputs(F[: len(X)], Y, F[len(X) :], a / times) for F, a in heads], 0)

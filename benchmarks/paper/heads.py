"""Two closed-form baselines, in single precision and straight on BLAS, to run at full speed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, cho_factor, cho_solve
from sklearn.base import BaseEstimator


class NearestMean(BaseEstimator):
    """The class whose mean is nearest, by angle or by distance."""

    def __init__(self, metric: str = "cosine") -> None:
        self.metric = metric

    def partial_fit(self, X: NDArray, y: NDArray, classes: Any = None) -> None:
        if classes is not None:
            self.classes_ = classes
            self.sums_ = np.zeros((len(classes), X.shape[1]), np.float32)
            self.counts_ = np.zeros(len(classes), np.float32)
        one_hot = (y[:, None] == self.classes_).astype(np.float32)
        self.sums_ += one_hot.T @ X
        self.counts_ += one_hot.sum(axis=0)

    def predict(self, X: NDArray) -> NDArray:
        seen = self.counts_ > 0
        means = self.sums_[seen] / self.counts_[seen, None]
        lengths = np.linalg.norm(means, axis=1)
        scores = X @ means.T / lengths if self.metric == "cosine" else X @ means.T - lengths**2 / 2
        return self.classes_[seen][scores.argmax(axis=1)]


class RanPACHead(BaseEstimator):
    """Ridge regression on random ReLU features. It sums a Gram matrix, and solves to predict."""

    def __init__(self, n_nodes: int = 10_000, alpha: float = 1.0, random_state: int = 0) -> None:
        self.n_nodes = n_nodes
        self.alpha = alpha
        self.random_state = random_state

    def _features(self, X: NDArray) -> NDArray:
        nodes = X.astype(np.float32, copy=False) @ self.weights_
        return np.maximum(nodes, 0, out=nodes)

    def partial_fit(self, X: NDArray, y: NDArray, classes: Any = None) -> None:
        if classes is not None:
            rng, width = np.random.default_rng(self.random_state), X.shape[1]
            self.weights_ = rng.standard_normal((width, self.n_nodes), np.float32) / width**0.5
            self.classes_, self.seen_ = classes, np.zeros(len(classes), bool)
            self.gram_ = np.zeros((self.n_nodes, self.n_nodes), np.float32, order="F")
            self.sums_ = np.zeros((self.n_nodes, len(classes)), np.float32)
        nodes, one_hot = self._features(X), y[:, None] == self.classes_
        blas.ssyrk(1.0, nodes.T, beta=1.0, c=self.gram_, lower=True, overwrite_c=True)
        self.sums_ += nodes.T @ one_hot.astype(np.float32)
        self.seen_ |= one_hot.any(axis=0)

    def predict(self, X: NDArray) -> NDArray:
        system = self.gram_.copy(order="F")
        system[np.diag_indices(self.n_nodes)] += self.alpha
        factor = cho_factor(system, lower=True, overwrite_a=True, check_finite=False)
        theta = cho_solve(factor, self.sums_[:, self.seen_], check_finite=False)
        blocks = [self._features(X[i : i + 2048]) @ theta for i in range(0, len(X), 2048)]
        return self.classes_[self.seen_][np.concatenate(blocks).argmax(axis=1)]

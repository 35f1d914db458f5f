"""Ridge regression as a careful user of SciPy would write it."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import blas, lapack


def solve(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    """With λ = 1. It reads the upper triangle, and overwrites it."""
    gram.flat[:: len(gram) + 1] += 1
    factor = linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, right, check_finite=False)


def ridge(X: Any, Y: np.ndarray) -> np.ndarray:
    n, d = X.shape
    mean, Y = np.asarray(X.mean(axis=0)).ravel(), Y - Y.mean(axis=0)
    if sparse.issparse(X):
        gram = (X.T @ X).toarray(order="F")
        return solve(blas.dsyr(-n, mean, a=gram, overwrite_a=True), X.T @ Y)
    if n < d:  # One eigendecomposition gives the evidence for every λ.
        centred = X - mean
        values, vectors = np.linalg.eigh(centred @ centred.T)
        rotated = (vectors.T @ Y).reshape(n, -1)[1:]
        spreads = values[1:] + np.geomspace(1e-3, 1e5, 17)[:, None]
        costs = n * np.log((1 / spreads) @ np.square(rotated).sum(axis=1))
        best = spreads[(costs + np.log(spreads).sum(axis=1)).argmin()]
        return centred.T @ (vectors[:, 1:] @ (rotated / best[:, None]))
    syrk = blas.get_blas_funcs("syrk", (X,))
    gram, right = np.zeros((d, d), X.dtype, "F"), 0
    for first in range(0, n, 2048):
        block = X[first : first + 2048] - mean
        gram = syrk(1.0, block.T, 1.0, gram, overwrite_c=True)
        right = right + block.T @ Y[first : first + 2048].astype(X.dtype, copy=False)
    return solve(gram, right)


def ridge_in_parts(parts: list[tuple[Any, np.ndarray]]) -> np.ndarray:
    d = parts[0][0].shape[1]
    gram, right = np.zeros((d, d), order="F"), np.zeros(d)
    for table, targets in parts:
        rows = np.ascontiguousarray(table)
        gram = blas.dsyrk(1.0, rows.T, 1.0, gram, overwrite_c=True)
        right += targets @ rows
    return solve(gram, right)


def prequential(X: np.ndarray, y: np.ndarray, size: int = 64) -> np.ndarray:
    """The Cholesky factor of a block's covariance gives each row's error before it is learned."""
    d = X.shape[1]
    covariance, theta, predictions = np.eye(d, order="F"), np.zeros(d), y.copy()
    for first in range(0, len(X), size):
        block = slice(first, first + size)
        cross = blas.dsymm(1.0, covariance, X[block].T)
        lower = lapack.dpotrf(X[block] @ cross + np.eye(cross.shape[1]), lower=1)[0]
        whitened = blas.dtrsv(lower, y[block] - X[block] @ theta, lower=1)
        predictions[block] -= whitened * lower.diagonal()
        cross = blas.dtrsm(1.0, lower, cross, side=1, lower=1, trans_a=1, overwrite_b=True)
        theta += cross @ whitened
        covariance = blas.dsyrk(-1.0, cross, 1.0, covariance, overwrite_c=True)
    return predictions

"""Each window solved alone. It never imports kforward."""

import mpmath
import numpy as np
from scipy import linalg


def by_qr(X, y, weights=None, intercept=True):
    """Slopes, their errors, and σ. The first row is taken off, which is exact for Unix time."""
    root = np.ones(len(y)) if weights is None else np.sqrt(weights)
    if intercept:
        X, y = np.column_stack([np.ones(len(y)), X - X[0]]), y - y[0]
    count = X.shape[1]
    R = np.linalg.qr(np.column_stack([X, y]) * root[:, None], mode="r")
    inverse = linalg.solve_triangular(R[:count, :count], np.eye(count))
    coef = linalg.solve_triangular(R[:count, :count], R[:count, count])
    sigma = abs(R[count, count]) / np.sqrt(len(y) - count)
    first = int(intercept)
    return coef[first:], sigma * np.linalg.norm(inverse, axis=1)[first:], sigma


def exactly(X, y):
    """Slopes, their errors, and σ, by the normal equations in 80 digits."""
    with mpmath.workdps(80):
        A = mpmath.matrix(np.column_stack([np.ones(len(y)), X]).tolist())
        b = mpmath.matrix(y.tolist())
        inverse = (A.T * A) ** -1
        coef = inverse * (A.T * b)
        sigma = mpmath.norm(b - A * coef) / mpmath.sqrt(A.rows - A.cols)
        stds = [sigma * mpmath.sqrt(inverse[j, j]) for j in range(1, A.cols)]
        return np.array(coef[1:, 0].T.tolist()[0], float), np.array(stds, float), float(sigma)


def market(rows, features=2, seed=0, noise=0.5):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features))
    return X, 1 + X @ np.linspace(1, 2, features) + noise * random.normal(size=rows)

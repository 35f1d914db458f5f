"""The paper's equations in plain NumPy, and direct solves. Nothing here uses kforward."""

from fractions import Fraction

import numpy as np


def as_columns(Y):
    Y = np.asarray(Y, float)
    return Y[:, None] if Y.ndim == 1 else Y


def column_sizes(X, w=None, intercept=True):
    """Each column's variance, divided by the share of its rows that are not 0; 1 for a constant."""
    w = np.ones(len(X)) if w is None else np.asarray(w, float)
    squares = w @ (X - intercept * (w @ X / w.sum())) ** 2
    return np.divide(squares, w @ (X != 0), np.ones(X.shape[1]), where=squares > 0)


def harmonic_k(M, kappa, sigma):
    """(22)."""
    return kappa * len(M) / np.trace(np.linalg.inv(M + sigma * np.eye(len(M))))


def woodbury(eta, B, k):
    """Either line of (9)."""
    G = eta @ B.T
    return eta - k * G @ np.linalg.inv(np.eye(len(B)) + k * B @ G) @ G.T


class Paper:
    """The recursion (8, 9), with a prior as in (33) and the Bayes rules (20) to (22)."""

    def __init__(self, d, m, alpha, k, prior=None, kappa=1.0, sigma=1e-5):
        self.rule, self.kappa, self.sigma = k, kappa, sigma
        self.k = 0.0 if isinstance(k, str) else k
        self.prior = np.zeros((d, m)) if prior is None else prior
        self.theta = self.prior.copy()
        self.eta_dagger = np.eye(d) / alpha

    def start(self, B):
        self.eta = woodbury(self.eta_dagger, B, self.k)

    def step(self, B, Y, ahead):
        """Learn (B, Y), looking ahead to the next batch."""
        k_now = k_next = self.k
        if isinstance(self.rule, str):
            k_now = k_next = harmonic_k(B @ self.eta @ B.T, self.kappa, self.sigma)
        if self.rule == "bayes":
            k_next = harmonic_k(ahead @ self.eta @ ahead.T, self.kappa, self.sigma)
        self.eta_dagger = woodbury(self.eta_dagger, B, 1.0)
        self.eta = woodbury(self.eta_dagger, ahead, k_next)
        offset = self.theta - self.prior
        gradient = B.T @ (B @ self.theta - Y - k_now * (B @ offset))
        gradient += k_next * ahead.T @ (ahead @ offset)
        self.theta = self.theta - self.eta @ gradient
        self.k, self.k_recomputed = k_next, k_now


def paper_stream(X, Y, alpha, k, b=1, last=None, **options):
    """Predictions, the k of each row, and the learner after looking ahead to ``last``."""
    Y = as_columns(Y)
    learner = Paper(X.shape[1], Y.shape[1], alpha, k, **options)
    learner.start(X[:b])
    predictions, ks = np.empty_like(Y), np.empty(len(X))
    for i in range(0, len(X), b):
        predictions[i : i + b], ks[i : i + b] = X[i : i + b] @ learner.theta, learner.k
        ahead = X[i + b : i + 2 * b] if i + b < len(X) else (X[:1] if last is None else last)
        learner.step(X[i : i + b], Y[i : i + b], ahead)
    return predictions, ks, learner


def direct_solve(X, Y, alpha, weights=None, intercept=False, ahead=None, k=0.0):
    """The minimiser of (6), as (coefficients, intercept), by Householder QR."""
    Y = as_columns(Y)
    d, m = X.shape[1], Y.shape[1]
    w = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    x_mean, y_mean = np.zeros(d), np.zeros(m)
    if intercept and w.sum() > 0:
        x_mean, y_mean = w @ X / w.sum(), w @ Y / w.sum()
    ahead = np.empty((0, d)) if ahead is None else ahead
    root = np.sqrt(w)[:, None]
    A = np.vstack([root * (X - x_mean), np.sqrt(k) * (ahead - x_mean), np.sqrt(alpha) * np.eye(d)])
    Q, R = np.linalg.qr(A)
    theta = np.linalg.solve(R, Q[: len(X)].T @ (root * (Y - y_mean)))
    return theta, y_mean - x_mean @ theta


def direct_stream(X, Y, alpha, k, b=1, weights=None, intercept=False, forgetting=1.0):
    """Predict each batch from a fresh solve on all the rows before it."""
    Y = as_columns(Y)
    w = np.ones(len(X)) if weights is None else weights
    predictions = np.empty_like(Y)
    for i in range(0, len(X), b):
        faded = w[:i] * forgetting ** np.arange(i)[::-1]
        theta, offset = direct_solve(X[:i], Y[:i], alpha, faded, intercept, X[i : i + b], k)
        predictions[i : i + b] = X[i : i + b] @ theta + offset
    return predictions


def exact_fitted_values(X, y, alpha, intercept):
    """Ridge's fitted values in rational arithmetic."""
    exact = np.vectorize(Fraction, otypes=[object])
    U, v, mean = exact(X), exact(y), 0
    if intercept:
        mean = v.sum() / len(v)
        U, v = U - U.sum(axis=0) / len(U), v - mean
    d = X.shape[1]
    system = np.column_stack([U.T @ U + exact(np.eye(d) * alpha), U.T @ v])
    for j in range(d):
        system[j] = system[j] / system[j, j]
        for i in set(range(d)) - {j}:
            system[i] = system[i] - system[i, j] * system[j]
    return (U @ system[:, d] + mean).astype(float)


def automatic_cost(X, Y, alpha, intercept=True):
    """What a linear model's alpha="auto" minimises: the evidence on sized columns, and a prior."""
    X = (X - intercept * X.mean(axis=0)) / np.sqrt(column_sizes(X, None, intercept))
    ratio = alpha * len(X) / (X**2).sum()
    return evidence_cost(X, Y, alpha, intercept) + 0.5 * np.log1p(1 / ratio) + 4 * np.log1p(ratio)


def evidence_cost(X, Y, alpha, intercept):
    """Minus twice the log marginal likelihood of a target, up to a constant, by SVD."""
    Y = as_columns(Y)
    if intercept:
        X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    U, s, _ = np.linalg.svd(X, full_matrices=False)
    residual = (Y**2).sum() - (((U.T @ Y) ** 2).sum(axis=1) * s**2 / (s**2 + alpha)).sum()
    return (len(X) - intercept) * np.log(residual) + np.log1p(s**2 / alpha).sum()

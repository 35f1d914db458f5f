"""Sparse Gaussian processes by dense textbook formulas, in terms of u = f(Z) itself."""

from typing import NamedTuple

import numpy as np
from numpy.linalg import inv, slogdet, solve


class Parameters(NamedTuple):
    points: np.ndarray
    log_widths: np.ndarray  # No columns unless the basis is multi-scale.
    log_lengths: np.ndarray
    log_signal: float
    log_noises: np.ndarray


def kernel(p, left, right, left_widths=None, right_widths=None):
    """Gibbs' kernel for Gaussian functions whose widths are the length scales times exp(κ)."""

    def widths(points, logs):
        return np.exp(p.log_lengths + (0 * points if logs is None or logs.size == 0 else logs))

    a, b = widths(left, left_widths)[:, None], widths(right, right_widths)[None]
    gaps = left[:, None] - right[None]
    factors = np.sqrt(2 * a * b / (a**2 + b**2)) * np.exp(-(gaps**2) / (a**2 + b**2))
    return np.exp(p.log_signal) * factors.prod(axis=2)


def gram(p, jitter):
    K = kernel(p, p.points, p.points, p.log_widths, p.log_widths)
    return K + jitter * np.exp(p.log_signal) * np.eye(len(K))


def cross(p, X):
    return kernel(p, X, p.points, None, p.log_widths)


def projection(p, X, jitter):
    """E[f(X) | u] = projection @ u."""
    return solve(gram(p, jitter), cross(p, X).T).T


def condition(prior, H, y, noises):
    """A Gaussian (mean, covariance), given y = Hu + noise."""
    mean, covariance = prior
    gain = solve(H @ covariance @ H.T + np.diag(noises), H @ covariance).T
    return mean + gain @ (y - H @ mean), covariance - gain @ H @ covariance


def titsias(p, X, Y, w, jitter):
    """The optimal q(u) of each target."""
    K, Kx = gram(p, jitter), cross(p, X)
    q = []
    for y, noise in zip(Y.T, np.exp(p.log_noises), strict=True):
        inner = K + (Kx.T * w) @ Kx / noise
        q.append((K @ solve(inner, Kx.T @ (w * y)) / noise, K @ solve(inner, K)))
    return q


def predict(p, q, X, jitter):
    """The mean and variance of f, each rows × targets."""
    H = projection(p, X, jitter)
    unexplained = np.exp(p.log_signal) - (H * cross(p, X)).sum(axis=1)
    means = [H @ mean for mean, _ in q]
    variances = [unexplained + ((H @ covariance) * H).sum(axis=1) for _, covariance in q]
    return np.transpose(means), np.transpose(variances)


def divergence(one, other):
    (m, S), (n, T) = one, other
    gap = m - n
    return (
        np.trace(solve(T, S)) + gap @ solve(T, gap) - len(m) + slogdet(T)[1] - slogdet(S)[1]
    ) / 2


def bound(p, q, X, Y, w, jitter):
    means, variances = predict(p, q, X, jitter)
    noises = np.exp(p.log_noises)
    expected = -(np.log(2 * np.pi * noises) + ((Y - means) ** 2 + variances) / noises) / 2
    prior = (np.zeros(len(p.points)), gram(p, jitter))
    return w @ expected.sum(axis=1) - sum(divergence(each, prior) for each in q)


def log_density(y, mean, covariance):
    gap = y - mean
    return -(gap @ solve(covariance, gap) + slogdet(2 * np.pi * covariance)[1]) / 2


def collapsed_bound(p, X, Y, jitter):
    """Titsias' bound: log N(y | 0, Q + σ²I) − tr(k(X, X) − Q) / 2σ²."""
    Q = projection(p, X, jitter) @ cross(p, X).T
    lost = len(X) * np.exp(p.log_signal) - np.trace(Q)
    return sum(
        log_density(y, 0, Q + noise * np.eye(len(X))) - lost / (2 * noise)
        for y, noise in zip(Y.T, np.exp(p.log_noises), strict=True)
    )


def exact(p, X, y, queries):
    """The mean and variance of f, and the log marginal likelihood, of the full process."""
    K = kernel(p, X, X) + np.exp(p.log_noises[0]) * np.eye(len(X))
    Kq = kernel(p, queries, X)
    variance = np.exp(p.log_signal) - (Kq * solve(K, Kq.T).T).sum(axis=1)
    return Kq @ solve(K, y), variance, log_density(y, 0, K)


def modified_prior(q, K, gamma):
    """p^γ · q^(1 − γ), as appendix A.3 gives it."""
    mean, covariance = q
    new = inv((1 - gamma) * inv(covariance) + gamma * inv(K))
    return (1 - gamma) * new @ solve(covariance, mean), new


def carry(old, new, q, jitter):
    """q for moved points: its likelihood factor, applied to E[old u | new u]."""
    K, new_K = gram(old, jitter), gram(new, jitter)
    between = kernel(new, old.points, new.points, old.log_widths, new.log_widths)
    H = solve(new_K, (between + jitter * np.exp(new.log_signal) * np.eye(len(K))).T).T
    carried = []
    for mean, covariance in q:
        moved = inv(inv(new_K) + H.T @ (inv(covariance) - inv(K)) @ H)
        carried.append((moved @ H.T @ solve(covariance, mean), moved))
    return carried


def slopes(function, value, step=2e-3):
    """The gradient by central differences of the sixth order."""
    value = np.asarray(value, float)
    gradient = np.zeros(value.shape)
    for index in np.ndindex(value.shape):
        for k, weight in ((1, 45), (2, -9), (3, 1)):
            shift = np.zeros(value.shape)
            shift[index] = k * step
            gradient[index] += weight * (function(value + shift) - function(value - shift))
    return gradient / (60 * step)

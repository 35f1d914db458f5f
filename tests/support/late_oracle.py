"""A stream whose labels come late, by direct solves: every candidate for k and forgetting, and
their mixture. Nothing here uses kforward."""

import numpy as np
from oracle import as_columns

KS = np.array([0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.25, 0.4, 0.6, 1, 1.5, 2.5, 4, 8, 16])
# The factor and the multiple of λ, for a head of at most 32 features.
STATES = [
    *[(1, 1), (1, 1e-2), (1, 1e-4), (0.9999, 1), (0.999, 1), (0.999, 1e-2), (0.999, 1e-4)],
    *[(factor, multiple) for factor in (0.99, 0.95, 0.8, 0.5) for multiple in (1, 1e-4)],
]


def penalty_after(rows, alpha, factor):
    """It fades with the data, and is topped up once a period so that its mean is alpha."""
    if factor == 1:
        return alpha
    ages = factor ** np.arange(max(1, int(0.05 / (1 - factor))))
    return alpha * ages[rows % len(ages)] / ages.mean()


def ridge_forecast(X, Y, w, x, alpha, factor=1.0, intercept=True):
    """The baseline, signal, leverage and deviation of x, after these rows."""
    w = w * factor ** np.arange(len(X))[::-1]
    if w.sum() == 0:
        return np.zeros(Y.shape[1]), np.zeros(Y.shape[1]), 0.0, np.full(Y.shape[1], np.inf)
    x_mean, y_mean = intercept * w @ X / w.sum(), intercept * w @ Y / w.sum()
    U, V, u = X - x_mean, Y - y_mean, x - x_mean
    penalty = penalty_after(len(X), alpha, factor)
    solved = np.linalg.solve((U.T * w) @ U + penalty * np.eye(len(x)), np.c_[u, (U.T * w) @ V])
    leverage, theta = u @ solved[:, 0], solved[:, 1:]
    squares = w @ (V - U @ theta) ** 2 + penalty * (theta**2).sum(axis=0)
    freedom = w.sum() - intercept
    variance = squares / freedom if freedom > 0 else np.full(Y.shape[1], np.inf)
    return y_mean, u @ theta, leverage, np.sqrt(variance * (1 + leverage + intercept / w.sum()))


class Mixture:
    """Exponential weights on states × ks, as cpp/kforward/forward/hedge.hpp describes them."""

    def __init__(self, states):
        self.handicaps = 5.0 * (np.arange(states) > 0)[:, None] + 2.0 * (KS > 0)
        self.penalties, self.scale, self.rows = self.handicaps, 0.0, 0
        self.refresh()

    def refresh(self):
        self.penalties = np.minimum(self.penalties - self.penalties.min(), self.handicaps + 20)
        self.weights = np.exp(-self.penalties) / np.exp(-self.penalties).sum()
        self.due = self.rows + (1 if self.rows < 256 else 8 if len(self.weights) > 1 else 32)

    def judge(self, own_loss, losses):
        self.rows += 1
        own_loss = min(own_loss, 25 * self.scale) if self.scale else own_loss
        self.scale += (own_loss - self.scale) / min(self.rows, 32)
        self.penalties = self.penalties + np.minimum(losses / (2 * self.scale), 12.5)
        if self.rows >= self.due:
            self.refresh()


def late_stream(X, Y, delay, alpha=1.0, k="auto", forgetting=1.0, weights=None, intercept=True):
    """Predictions, the k of each, and the first state's deviations. Row t knows the labels before
    t − delay. A row whose label is NaN is predicted, and counts only toward the delay."""
    Y, w = as_columns(Y), np.ones(len(X)) if weights is None else weights
    labelled = np.flatnonzero(~np.isnan(Y).any(axis=1))
    states = STATES if forgetting == "auto" else [(forgetting, 1)]
    ks = KS if k == "auto" else np.full(len(KS), k)
    mixture, made, results = Mixture(len(states)), {}, []
    for t, x in enumerate(X):
        known = labelled[labelled < t - delay]
        forecasts = [
            ridge_forecast(X[known], Y[known], w[known], x, alpha * multiple, factor, intercept)
            for factor, multiple in states
        ]
        candidates = np.array([b + s / (1 + ks * h)[:, None] for b, s, h, _ in forecasts])
        answer = np.einsum("sk,skm->m", mixture.weights, candidates)
        results.append((answer, mixture.weights.sum(axis=0) @ ks, forecasts[0][3]))
        if w[known].sum() > 0:
            made[t] = answer, candidates
        if (due := t - delay) in made and due in labelled and w[due] > 0:
            own, others = ((Y[due] - forecast) ** 2 for forecast in made[due])
            mixture.judge(w[due] * own.sum(), w[due] * others.sum(axis=2))
    return tuple(map(np.array, zip(*results, strict=True)))

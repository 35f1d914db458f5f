"""Learn the torques of a simulated two-joint arm from a stream, with error bars."""

import numpy as np
from numpy.typing import NDArray

import kforward as kf

rng = np.random.default_rng(0)


def record(rows: int, speed: float = 1.0) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Angles, velocities and accelerations, and the noisy torques of two unit links."""
    X = rng.uniform(-1, 1, (rows, 6)) * [2, 2, speed, speed, 1, 1]
    q1, q2, v1, v2, a1, a2 = X.T
    elbow = (1 + np.cos(q2)) * a1 + a2 + np.sin(q2) * v1**2 + 9.81 * np.cos(q1 + q2)
    shoulder = elbow + (2 + np.cos(q2)) * a1 + np.cos(q2) * a2 + 2 * 9.81 * np.cos(q1)
    shoulder -= np.sin(q2) * (v1 + v2) ** 2
    return X, np.c_[shoulder, elbow] + rng.normal(size=(rows, 2)) * [0.5, 0.2]


model = kf.SparseGPRegressor(n_inducing=96, random_state=0)
X_test, Y_test = record(2000)
print("  rows      nMSE   within the 95% interval")
for rows in (50, 450, 4500, 25000):
    model.partial_fit(*record(rows))
    mean, std = model.predict(X_test, return_std=True)
    within = np.mean(np.abs(Y_test - mean) < 1.96 * std)
    print(f"{model.n_samples_seen_:6} {kf.metrics.nmse(Y_test, mean):9.4f} {within:9.1%}")

print("noise by joint:", np.sqrt(model.noise_variance_).round(2), "(truly 0.5 and 0.2)")
for speed in (1, 10):
    std = model.predict(record(500, speed)[0], return_std=True)[1]
    print(f"error bars at {speed} times the speeds it has seen:", std.mean(axis=0).round(2))

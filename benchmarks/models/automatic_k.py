"""The loss of k="auto" on real regression streams, beside ridge and the best fixed k."""

import data_sets
import numpy as np

import kforward as kf

SETS = ["barrett_wam", "elevators", "kin40k", "pumadyn32nm", "sarcos_gpml_small", "sarcos_mpi"]
FIXED_KS = [0, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 2, 4, 8, 16]


def loss(X: np.ndarray, y: np.ndarray, k: float | str) -> float:
    """From the second row on: nothing is known before the first."""
    return float(((kf.ForwardRegressor(1.0, k=k).prequential(X, y) - y)[1:] ** 2).sum())


def main() -> None:
    print("| set | best fixed k | k = 1 over ridge | auto over ridge | auto over the best |")
    print("|---|---|---|---|---|")
    for name in SETS:
        X, y, _, _ = data_sets.regression(name)
        fixed = {k: loss(X, y, k) for k in FIXED_KS}
        best, auto = min(fixed, key=fixed.__getitem__), loss(X, y, "auto")
        ratios = [fixed[1] / fixed[0], auto / fixed[0], auto / fixed[best]]
        print(f"| {name} | {best} | " + " | ".join(f"{ratio:.3f}" for ratio in ratios) + " |")


if __name__ == "__main__":
    main()

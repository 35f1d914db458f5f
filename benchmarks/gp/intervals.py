"""How many held-out rows the 95% intervals of a fitted SparseGPRegressor cover.

python -m benchmarks.gp.intervals
"""

import math

import numpy as np

import kforward as kf
from benchmarks.gp.splits import Split, supplied

SETS = ("sarcos_gpml_small", "sarcos_mpi", "barrett_wam", "kin40k")


def intervals(split: Split, calibrate: bool) -> str:
    """The coverage, and the mean half-width in deviations of the training targets."""
    passes = max(math.ceil(50_000 / len(split.X)), 5 * (split.Y.shape[1] == 1))
    model = kf.SparseGPRegressor(
        n_passes=passes, shared_basis=False, calibrate=calibrate, random_state=0
    )
    mean, std = model.fit(split.X, split.Y).predict(split.X_test, return_std=True)
    return f"{np.mean(np.abs(split.Y_test - mean) < 1.96 * std):.1%} | {1.96 * std.mean():.2f}"


def main() -> None:
    print("| | calibrate=False | half-width | default | half-width |")
    for name in SETS:
        split = supplied(name)
        print(f"| {name} | {intervals(split, False)} | {intervals(split, True)} |", flush=True)


if __name__ == "__main__":
    main()

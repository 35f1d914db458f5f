"""What both sides are given in each comparison: the data, the points, the batch and the passes."""

import math
from dataclasses import dataclass

from benchmarks.gp.splits import Split, make_split, supplied

ARMS = ("sarcos_gpml_small", "sarcos_mpi", "barrett_wam")
ARM_ROWS = 50_000  # An arm is learned in whole passes over at least so many rows.

# The data set, the inducing points, the rows of a batch, and the passes.
SIZES = {
    "kin40k-256": ("kin40k", 256, 512, 5),
    "kin40k-512": ("kin40k", 512, 2048, 10),
    # These two are SparseGPRegressor's default sizes.
    "pumadyn32nm": ("pumadyn32nm", 256, 512, 20),
    "elevators": ("elevators", 256, 512, 10),
}
NAMES = (*SIZES, *ARMS)


@dataclass(frozen=True)
class Case:
    name: str
    split: Split
    points: int
    batch: int
    passes: int

    @property
    def targets(self) -> range:
        return range(self.split.Y.shape[1])

    def held_out(self) -> "Case":
        """The same case inside the training rows, for choosing settings.

        An arm is tested on a later stretch of its trajectory, so it holds out its last fifth. The
        other sets are in random order, and hold out their last tenth.
        """
        X, Y = self.split.X, self.split.Y
        cut = len(X) - len(X) // (10 if self.name in SIZES else 5)
        split = make_split(X[:cut], Y[:cut], X[cut:], Y[cut:])
        return Case(self.name, split, self.points, self.batch, self.passes)


def arm(name: str, split: Split) -> Case:
    return Case(name, split, 256, 512, max(3, math.ceil(ARM_ROWS / len(split.X))))


def load(name: str) -> Case:
    if name in ARMS:
        return arm(name, supplied(name))
    if name not in SIZES:
        raise SystemExit(f"There is no case {name}. Choose from {', '.join(NAMES)}.")
    data, *sizes = SIZES[name]
    return Case(name, supplied(data), *sizes)

"""One timed training of each learner, with its test scores along the way if they are wanted."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import kforward as kf
from benchmarks.gp.cases import Case
from benchmarks.gp.peer import Settings, Svgp, first_points
from benchmarks.gp.splits import Floats, scores

CHECKPOINTS = 8

Point = dict[str, float]  # The rows and the seconds so far, the nMSE and the coverage.
Predictor = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Run:
    case: Case
    target: int
    seed: int
    traced: bool = False  # Whether to score the unfinished model too.

    @property
    def y(self) -> Floats:
        return np.ascontiguousarray(self.case.split.Y[:, self.target])


class Curve:
    """Scores a learner now and then, with the clock stopped."""

    def __init__(self, run: Run, passes: int) -> None:
        self.run = run
        self.total = passes * len(run.y)
        count = CHECKPOINTS if run.traced else 0
        self.due = list(np.geomspace(run.case.batch, self.total, count, endpoint=False))
        self.points: list[Point] = []
        self.seconds = 0.0
        self.start = time.perf_counter()

    def see(self, rows: int, predict: Predictor) -> None:
        if self.due and self.due[0] <= rows < self.total:
            self.due = [later for later in self.due if later > rows]
            self.score(rows, predict)

    def score(self, rows: int, predict: Predictor) -> None:
        self.seconds += time.perf_counter() - self.start
        split = self.run.case.split
        mean, std = map(np.ravel, predict(split.X_test))
        result = scores(split.Y_test[:, self.run.target], mean, std)
        self.points.append({"rows": rows, "seconds": self.seconds, **result})
        self.start = time.perf_counter()

    def finish(self, predict: Predictor) -> list[Point]:
        predict(self.run.case.split.X_test[:1])  # What is put off until a prediction counts too.
        self.score(self.total, predict)
        return self.points


def ours(run: Run, **parameters: Any) -> list[Point]:
    case = run.case
    sizes = {"n_inducing": case.points, "batch_size": case.batch, "n_passes": case.passes}
    # The method as it is published: no search for the inputs that matter, and no calibration.
    plain = {
        "length_scale": np.sqrt(np.count_nonzero(case.split.X.std(axis=0))),
        "calibrate": False,
    }
    model = kf.SparseGPRegressor(**{**sizes, **plain, **parameters}, random_state=run.seed)
    curve = Curve(run, model.n_passes if model.learn_basis else 1)

    def watch(body: Any, done: int, total: int) -> None:
        curve.see(done, lambda X: body.core.predict(X, ["values", "deviations"]))

    # This is fit, with a view of the unfinished model. Its closing pass counts in the seconds.
    model._fit(case.split.X, run.y, None, watch)
    return curve.finish(partial(model.predict, return_std=True))


def gpytorch(run: Run, settings: Settings, learn_basis: bool = True) -> list[Point]:
    next(Svgp(run.case, Settings(), run.seed).steps(run.target))  # PyTorch's first step is slow.
    curve = Curve(run, run.case.passes if learn_basis else 1)
    model = Svgp(run.case, settings, run.seed)
    for done in model.steps(run.target, learn_basis):
        curve.see(done, model.predict)
    return curve.finish(model.predict)


def ours_fixed(run: Run) -> list[Point]:
    """The same points and kernel as `gpytorch_fixed`, so the two must give the same answers."""
    return ours(run, learn_basis=False, inducing_points=first_points(run.case, False, run.seed))


def gpytorch_fixed(run: Run) -> list[Point]:
    return gpytorch(run, Settings(), learn_basis=False)


def linear(run: Run) -> list[Point]:
    order = np.random.default_rng(run.seed).permutation(len(run.y))
    X, y, batch = run.case.split.X[order], run.y[order], run.case.batch
    model = kf.ForwardRegressor(k=0)
    predict = partial(model.predict, return_std=True)
    curve = Curve(run, 1)
    for first in range(0, len(y), batch):
        model.partial_fit(X[first : first + batch], y[first : first + batch])
        curve.see(model.n_samples_seen_, predict)
    return curve.finish(predict)

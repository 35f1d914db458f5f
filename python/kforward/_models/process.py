"""The sparse Gaussian process, as a body."""

from dataclasses import dataclass

import numpy as np

from kforward._base import parameters as p
from kforward._base import plans, ranges
from kforward._base.core import native
from kforward._base.errors import DamageError, InputError, Setting
from kforward._base.hints import Self
from kforward._base.resources import require_memory
from kforward._data.arrays import Floats, as_floats, find_missing
from kforward._models.body import Body, Spec, draw_seed
from kforward._store.saved import Saved


@dataclass
class Process(Body["native.SparseGp"]):
    points: Floats  # The given inducing points; no rows if none were given.
    seed: int  # The core's draws all follow from this one number.

    @classmethod
    def prior(cls, spec: Spec, rows: Floats) -> tuple[Floats, float]:
        variance = p.SIGNAL_VARIANCE.of(spec.plan) + p.NOISE_VARIANCE.of(spec.plan)
        return np.zeros(len(rows)), np.inf if p.NORMALIZE.of(spec.plan) else variance**0.5

    @classmethod
    def require_room(cls, spec: Spec, rows: int | None = None) -> None:
        _require_room(spec, len(_given_points(spec)), rows)

    @classmethod
    def start(cls, spec: Spec) -> Self:
        lengths, inputs = p.LENGTH_SCALE.of(spec.plan), spec.columns.count
        if isinstance(lengths, list) and len(lengths) != inputs:
            allowed = f"one number, or one for each of {inputs} features"
            ranges.refuse("length_scale", lengths, allowed)
        return cls._made_of(spec, _given_points(spec), draw_seed(spec.given["random_state"]))

    @classmethod
    def restore(cls, spec: Spec, saved: Saved) -> Self:
        points = np.array(saved.arrays.pop("given_points", np.nan), np.float64)
        rows = _checked_saved_rows(spec, points, saved)
        _require_room(spec, len(points), rows)
        return cls._made_of(spec, points, saved.count("seed", least=0))

    @classmethod
    def _made_of(cls, spec: Spec, points: Floats, seed: int) -> Self:
        return cls(native.SparseGp(spec.options(points=points, seed=seed)), points, seed)

    def export(self) -> Saved:
        return Saved({"seed": self.seed}, {"given_points": self.points.copy()})

    def check_arrays(self, spec: Spec) -> None:
        if not np.array_equal(_given_points(spec), self.points):
            plans.refuse_change("inducing_points")

    def widen(self, spec: Spec, count: int) -> None:
        self.core.add_features(count)
        self.points = np.pad(self.points, [(0, 0), (0, count)])

    def doubles_held(self, spec: Spec) -> int:
        size = len(self.points) or min(p.N_INDUCING.of(spec.plan), self.core.rows_seen())
        return size * (_bases(spec) * (3 * size + 6 * spec.columns.count) + 4 * spec.n_outputs)


def _bases(spec: Spec) -> int:
    return 1 if p.SHARED_BASIS.of(spec.plan) else spec.n_outputs


def _given_points(spec: Spec) -> Floats:
    """``inducing_points`` as a new array, which has no rows for None."""
    name, columns = "inducing_points", spec.columns
    if spec.given[name] is None:
        return np.empty((0, columns.count))
    table = columns.read(spec.given[name], spec.settings.owner, name)
    points = np.array(as_floats(table, name), np.float64, order="C")
    if not np.isfinite(points).all():
        row = int(np.isfinite(points).all(axis=1).argmin())
        fault = f" has NaN or infinity at row {row}. Remove that row."
        raise InputError(Setting(name), fault, row=row)
    find_missing(points, name, False, columns.names)
    return points


def _require_room(spec: Spec, given_points: int, rows: int | None) -> None:
    inputs, targets, batch = spec.columns.count, spec.n_outputs, p.GP_BATCH_SIZE.of(spec.plan)
    size = given_points or p.N_INDUCING.of(spec.plan)
    step = max(0 if isinstance(batch, str) else batch, 2 * size)
    if rows is not None:
        step, size = min(step, rows), given_points or min(size, rows)
    factors = targets if p.LEARN_BASIS.of(spec.plan) else 1
    further_bases = (_bases(spec) - 1) * (size * (9 * size + 10 * inputs) + step * inputs)
    require_memory(
        further_bases
        + size * ((16 + factors) * size + 20 * inputs + 6 * targets)
        + step * (4 * size + 4 * (inputs + targets)),
        f"A model with {size:,} inducing points, {inputs:,} features, {targets:,} targets and "
        f"steps of {step:,} rows",
        "Lower n_inducing or batch_size.",
    )


def _checked_saved_rows(spec: Spec, points: Floats, saved: Saved) -> int:
    """The most points that a saved basis has, or rows that wait for one.

    The core allocates by these sizes, so they must agree with what the file really holds.
    """

    def require(holds: bool, name: str) -> None:
        if not holds:
            raise DamageError(f"'{name}' does not fit the rest")

    def shape(name: str) -> tuple[int, ...]:
        return np.shape(saved.arrays.get(name, 0.0))

    def rows_of(basis: str) -> int:
        require(shape(f"{basis}waiting")[1:] == (inputs + targets + 1,), f"{basis}waiting")
        if f"{basis}basis.size" not in saved.arrays:
            return shape(f"{basis}waiting")[0]
        require(shape(f"{basis}basis.size") == (1, 1), f"{basis}basis.size")
        size = saved.arrays[f"{basis}basis.size"][0, 0]
        widths = {"basis.points": inputs, "evidence.gram": size, "evidence.cross": targets}
        for name, width in widths.items():
            require(shape(basis + name) == (size, width), basis + name)
        return int(size)

    inputs, targets = spec.columns.count, spec.n_outputs // _bases(spec)
    for name in saved.arrays:
        require(len(shape(name)) == 2, name)
    require(points.shape[1:] == (inputs,) and bool(np.isfinite(points).all()), "given_points")
    if p.SHARED_BASIS.of(spec.plan):
        return rows_of("")
    return max(rows_of(f"target{j}.") for j in range(spec.n_outputs))

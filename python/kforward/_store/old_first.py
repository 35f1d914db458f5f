"""From state version 1 to 2: what the first release left unsaid."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from kforward._base.errors import DamageError
from kforward._data.labels import Classes
from kforward._store.saved import Record, Saved


def lift(record: Record, state: Saved) -> None:
    _name_the_grids(state)
    if "classes" in state.arrays:
        _assume_class_history(record.parameters["class_weight"], state)
    state.values.update(extreme=False, encoder=None)
    match record.metadata:
        case {"command_line": {"schema": schema}}:
            state.values["encoder"] = schema


def _assume_class_history(class_weight: object, state: Saved) -> None:
    """Only the parameter can tell which factor each class's rows had. −1 stands for a class with no
    rows, and −2 for factors that are not known."""
    classes, has_rows = Classes(state.arrays["classes"]), state.arrays["class_counts"][0] > 0
    factors = np.full(len(classes), -2.0 if isinstance(class_weight, str) else 1.0)
    for label, factor in class_weight.items() if isinstance(class_weight, Mapping) else ():
        if (number := classes.number_of(label)) >= 0:
            factors[number] = factor
    zeros = np.zeros(len(classes))
    state.arrays["class_history"] = np.array(
        [np.where(has_rows, factors, -1.0), has_rows, zeros, zeros]
    )


def _name_the_grids(state: Saved) -> None:
    """The grids that a model ran on were constants of the core."""
    old, plan = state.arrays, state.values["plan"]
    new: dict[str, ArrayLike] = {"pending.any": 0}
    for name, array in old.items():
        if ridge := re.fullmatch(r"((head\d+)\.ridge(\d+))\.peak_pivots", name):
            new[f"{ridge[1]}.summed"] = 0
            if ridge[3] == "0":
                grid = _first_head_grid(plan["forgetting_factor"], width=array.size)
                new |= {f"{ridge[2]}.grid.{part}": value for part, value in grid.items()}
    if "warmup.length" in old:
        new["warmup.passed"] = 0
        new["warmup.points"] = _first_warmup_points(old.pop("warmup.length").item())
    if "waiting" in old:  # A sparse GP.
        capacity = len(old["given_points"]) or plan["n_inducing"]
        new |= {
            "grid.full_step": max(2 * capacity, 128),
            "grid.chunk": 32,
            "grid.growth_divisor": 3,
        }
    if "adam.steps" in old:
        new |= {"adam.first_decay": 0.9, "adam.second_decay": 0.99}
    old.update({name: np.array(value, np.float64, ndmin=2) for name, value in new.items()})


def _first_head_grid(forgetting: float | str, width: int) -> dict[str, ArrayLike]:
    ks = [0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.25, 0.4, 0.6, 1, 1.5, 2.5, 4, 8, 16]
    # The factor, the multiple of λ, and the widest head that ran the pair.
    automatic = [
        *[(1.0, 1, 2**53), (1.0, 1e-2, 160), (1.0, 1e-4, 160), (0.9999, 1, 2**53)],
        *[(0.999, 1, 1599), (0.999, 1e-2, 160), (0.999, 1e-4, 160)],
        *[(0.99, 1, 159), (0.99, 1e-4, 159)],
        *[(factor, multiple, 32) for factor in (0.95, 0.8, 0.5) for multiple in (1, 1e-4)],
    ]
    offered = automatic if isinstance(forgetting, str) else [(forgetting, 1, 2**53)]
    states = [
        (factor, 0 if factor == 1 else int(min(max(0.05 / (1 - factor), 1), 1e15)), times, widest)
        for factor, times, widest in offered
        if width <= widest
    ]
    handicaps = np.zeros((len(states), len(ks)))
    handicaps[:, 1:] += 2
    handicaps[1:] += 5
    return {"states": states, "ks": np.c_[ks], "handicaps": handicaps, "memory": 32}


def _first_warmup_points(length: float) -> ArrayLike:
    if not 0 <= length <= 2**53 or length % 1:
        raise DamageError("'warmup.length' is out of range")
    points, point = [], int(length)
    while point:
        points.append(point)
        point = point * 2 // 3
    return np.reshape(points[::-1], (-1, 1))

"""The parameters of the sparse Gaussian process, checked, and as the core takes them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from kforward import _checks, _inputs
from kforward._base.resources import require_memory
from kforward._inputs import Columns, Floats
from kforward._layers import seed_plan
from kforward._plan import Plan, refuse_change

# Changing any other parameter would change what the state means. n_passes is for fit alone.
_ADJUSTABLE = {
    "batch_size",
    "forgetting_factor",
    "learn_basis",
    "learning_rate",
    "n_passes",
    "step_floor",
}


def _between(name: str, value: object, least: float, most: float) -> float:
    try:
        number: float = _checks.number(name, value, most=most)
    except ValueError:
        number = 0.0
    if number < least:
        _checks.refuse(name, value, f"a number from {least:g} to {most:g}")
    return number


def _length_scale(value: Any) -> str | float | list[float]:
    if isinstance(value, str):
        return _checks.choice("length_scale", value, ["auto"])
    if isinstance(value, list | tuple) or np.ndim(value) == 1:
        return [_between("length_scale", length, 1e-30, 1e30) for length in value]
    return _between("length_scale", value, 1e-30, 1e30)


def make_plan(given: Mapping[str, Any]) -> Plan:
    """Plain values by name, for all that shapes the state but ``inducing_points``."""
    return {
        "n_inducing": _checks.integer("n_inducing", given["n_inducing"]),
        "batch_size": _checks.integer("batch_size", given["batch_size"], words=["auto"]),
        "n_passes": _checks.integer("n_passes", given["n_passes"], words=["auto"]),
        "learn_basis": _checks.flag("learn_basis", given["learn_basis"]),
        "basis": _checks.choice("basis", given["basis"], ["ard", "multiscale"]),
        "length_scale": _length_scale(given["length_scale"]),
        "signal_variance": _between("signal_variance", given["signal_variance"], 1e-30, 1e30),
        "noise_variance": _between("noise_variance", given["noise_variance"], 1e-30, 1e30),
        "normalize": _checks.flag("normalize", given["normalize"]),
        "forgetting_factor": _between("forgetting_factor", given["forgetting_factor"], 1e-6, 1),
        "learning_rate": _checks.number("learning_rate", given["learning_rate"], most=100),
        "step_floor": _checks.number(
            "step_floor", given["step_floor"], zero=True, most=1, words=["auto"]
        ),
        "jitter": _between("jitter", given["jitter"], 1e-12, 1),
        "random_state": seed_plan(given["random_state"]),
    }


def restore_plan(saved: Mapping[str, Any]) -> Plan:
    """A saved plan, checked as the parameters were."""
    if saved["random_state"] == "generator":
        return {**make_plan({**saved, "random_state": None}), "random_state": "generator"}
    return make_plan(saved)


def check_changes(old: Plan, new: Plan) -> None:
    """Refuse, by name, a change that cannot take effect mid-stream."""
    for name, value in new.items():
        if value != old[name] and name not in _ADJUSTABLE:
            refuse_change(name, old[name], value)


def draw_seed(random_state: Any) -> int:
    """The core's draws all follow from this one number."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    return int(check_random_state(random_state).randint(2**32, dtype=np.uint64))


def read_points(value: Any, columns: Columns, owner: str) -> Floats:
    """``inducing_points`` as a new array, which has no rows for None."""
    if value is None:
        return np.empty((0, columns.count))
    table = columns.read(value, owner, "inducing_points")
    points = np.array(_inputs.as_floats(table, "inducing_points"), np.float64, order="C")
    if not np.isfinite(points).all():
        row = int(np.isfinite(points).all(axis=1).argmin())
        raise ValueError(f"inducing_points has NaN or infinity at row {row}. Remove that row.")
    _inputs.find_missing(points, "inducing_points", False, columns.names)
    return points


def core_settings(plan: Plan, points: Floats, targets: int, seed: int) -> dict[str, Any]:
    inputs, lengths = points.shape[1], plan["length_scale"]
    if isinstance(lengths, list) and len(lengths) != inputs:
        _checks.refuse("length_scale", lengths, f"one number, or one for each of {inputs} features")
    return {
        "inputs": inputs,
        "targets": targets,
        "capacity": len(points) or plan["n_inducing"],
        "points": points,
        "multiscale": plan["basis"] == "multiscale",
        "normalize": plan["normalize"],
        "lengths": np.empty(0) if lengths == "auto" else np.full(inputs, lengths),
        "signal": plan["signal_variance"],
        "noise": plan["noise_variance"],
        "jitter": plan["jitter"],
        "seed": seed,
        "learn_basis": plan["learn_basis"],
        "batch_size": 0 if plan["batch_size"] == "auto" else plan["batch_size"],
        "rate": plan["learning_rate"],
        "step_floor": -1.0 if plan["step_floor"] == "auto" else plan["step_floor"],
        "forgetting": plan["forgetting_factor"],
    }


def require_room(settings: Mapping[str, Any], rows: int | None = None) -> None:
    """Refuse a model whose step could never fit. ``rows`` limits the step of a fit."""
    size, inputs, targets = settings["capacity"], settings["inputs"], settings["targets"]
    step = max(settings["batch_size"], 2 * size)
    if rows is not None:
        step = min(step, rows)
        size = len(settings["points"]) or min(size, rows)
    factors = targets if settings["learn_basis"] else 1
    require_memory(
        size * ((16 + factors) * size + 20 * inputs + 6 * targets)
        + step * (4 * size + 4 * (inputs + targets)),
        f"A model with {size:,} inducing points, {inputs:,} features, {targets:,} targets and "
        f"steps of {step:,} rows",
        "Lower n_inducing or batch_size.",
    )

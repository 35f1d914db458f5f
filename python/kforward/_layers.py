"""The random weights of a network, and its input scale."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from kforward import _checks, _inputs
from kforward._base.core import native
from kforward._inputs import Columns, Floats
from kforward._plan import Plan

ACTIVATIONS = ("cosine", "relu", "selu", "sigmoid", "square", "tanh")

# Small scales fit smooth trends and large ones local detail. With both in every layer, each head
# takes what the data reward.
_AUTOMATIC_SCALES = (0.7, 4.0)

# The scale of the weights on the layer below. Its nodes are already nonlinear, and at full scale
# they make deep layers too rough: 1.0 cost a third of a point of accuracy on tabular sets.
_DEPTH_SCALE = 0.2


def weight_scale_plan(value: Any, layers: int) -> str | list[float] | float:
    if isinstance(value, list | tuple | np.ndarray) and np.ndim(value) == 1:
        if len(value) != layers:
            _checks.refuse("weight_scale", value, f"one number for each of the {layers} layers")
        return [_checks.number("weight_scale", scale, most=1e6) for scale in value]
    scale: str | float = _checks.number("weight_scale", value, most=1e6, words=["auto"])
    return scale


def seed_plan(value: Any) -> int | str | None:
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return "generator"
    seed: int | None = _checks.integer("random_state", value, least=0, words=[None])
    if seed is not None and seed >= 2**32:
        _checks.refuse("random_state", value, "below 2**32")
    return seed


def draw_weights(plan: Plan, features: int, random_state: Any) -> list[Floats]:
    """For each layer, its weights on [previous nodes, inputs], with the biases as a last row."""
    if isinstance(random_state, np.random.Generator):
        random_state = random_state.integers(2**32)
    # RandomState, unlike Generator, promises the same numbers in every version of NumPy.
    random = check_random_state(random_state)
    nodes, periodic = plan["n_nodes"], plan["activation"] == "cosine"
    layers = []
    for layer in range(plan["n_layers"]):
        scales = plan["weight_scale"]
        if scales == "auto":
            scales = np.geomspace(*_AUTOMATIC_SCALES, nodes)
        elif isinstance(scales, list):
            scales = scales[layer]
        below = nodes if layer else 0
        weights = np.empty((below + features + 1, nodes))
        weights[:below] = random.uniform(-1, 1, (below, nodes)) * (
            _DEPTH_SCALE * np.sqrt(3 / nodes)
        )
        weights[below:-1] = random.standard_normal((features, nodes)) * scales / np.sqrt(features)
        weights[-1] = random.uniform(-1, 1, nodes) * (np.pi if periodic else scales)
        layers.append(weights)
    return layers


def given_scale(value: Any, columns: Columns, owner: str) -> tuple[Floats, Floats]:
    """The (centre, scale) of each column, for any ``input_scale`` but "auto"."""
    if value is None:
        value = 1.0
    if not isinstance(value, tuple):
        if len(getattr(value, "shape", None) or np.shape(value)) == 2:
            sample = columns.read(value, owner, "input_scale")
            _inputs.find_missing(sample, "input_scale", False, columns.names)
            return native.estimate_scale(_inputs.for_core(sample))
        value = (0.0, value)
    parts = [_inputs.as_floats(_in_order(part, columns), "input_scale") for part in value]
    if len(parts) != 2 or any(part.shape not in ((), (columns.count,)) for part in parts):
        raise ValueError(
            f"input_scale must be 'auto', None, a sample of rows, a scale, or a tuple (centre, "
            f"scale), each a number or one for each of the {columns.count} features."
        )
    centre, scale = (np.full(columns.count, part, np.float64) for part in parts)
    if not (np.isfinite(centre).all() and np.isfinite(scale).all() and (scale >= 0).all()):
        raise ValueError("input_scale must be finite, with no negative scale.")
    if not scale.any():
        raise ValueError("input_scale is 0 for every column. Give a positive scale.")
    # A constant column has a standard deviation of 0, and nothing to scale.
    return centre, np.where(scale > 0, scale, 1.0)


def _in_order(part: Any, columns: Columns) -> Any:
    """A pandas series, such as ``frame.mean()``, is matched by name."""
    if not hasattr(part, "keys"):
        return part
    row, names = _inputs.one_row(part, "input_scale")
    order = _inputs.column_order(names, columns.names, "input_scale")
    return row[0] if order is None else row[0, order]


def same_scale(one: tuple[Floats, Floats], other: tuple[Floats, Floats]) -> bool:
    """Equal, up to the rounding in which instruction sets differ."""
    tolerance = 1e-12 * one[1]
    return bool(
        (np.abs(one[0] - other[0]) <= tolerance + 1e-15 * np.abs(one[0])).all()
        and (np.abs(one[1] - other[1]) <= tolerance).all()
    )

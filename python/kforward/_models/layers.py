"""The random weights of a network, and its input scale."""

from typing import TypeAlias, cast

import numpy as np
from sklearn.utils import check_random_state

from kforward._base import parameters as p
from kforward._base.core import native
from kforward._base.errors import InputError, Setting
from kforward._base.parameters import Plan
from kforward._data.arrays import Floats, as_floats, find_missing, for_core
from kforward._data.frames import Tabular
from kforward._models.body import Spec

Scale: TypeAlias = tuple[Floats, Floats]  # Each column's centre and scale.

# Small scales fit smooth trends and large ones local detail. With both in every layer, each head
# takes what the data reward.
_AUTOMATIC_SCALES = (0.7, 4.0)

# The scale of the weights on the layer below. Its nodes are already nonlinear, and at full scale
# they make deep layers too rough: 1.0 cost a third of a point of accuracy on tabular sets.
_DEPTH_SCALE = 0.2


def node_count(plan: Plan, automatic: int) -> int:
    given = p.N_NODES.of(plan)
    return automatic if isinstance(given, str) else given


def random_numbers(spec: Spec) -> np.random.RandomState:
    """RandomState, unlike Generator, promises the same numbers in every version of NumPy."""
    random_state = spec.given["random_state"]
    if isinstance(random_state, np.random.Generator):
        random_state = random_state.integers(2**32)
    random: np.random.RandomState = check_random_state(random_state)
    return random


def draw_weights(spec: Spec) -> list[Floats]:
    """For each layer, its weights on [previous nodes, inputs], with the biases as a last row."""
    plan, features, random = spec.plan, spec.columns.count, random_numbers(spec)
    nodes, periodic = cast(int, p.N_NODES.of(plan)), p.ACTIVATION.of(plan) == "cosine"
    layers = []
    for layer in range(p.N_LAYERS.of(plan)):
        given = p.WEIGHT_SCALE.of(plan)
        own = given[layer] if isinstance(given, list) else given
        scales = np.geomspace(*_AUTOMATIC_SCALES, nodes) if isinstance(own, str) else own
        below = nodes if layer else 0
        weights = np.empty((below + features + 1, nodes))
        weights[:below] = random.uniform(-1, 1, (below, nodes)) * (
            _DEPTH_SCALE * np.sqrt(3 / nodes)
        )
        weights[below:-1] = random.standard_normal((features, nodes)) * scales / np.sqrt(features)
        weights[-1] = random.uniform(-1, 1, nodes) * (np.pi if periodic else scales)
        layers.append(weights)
    return layers


def given_scale(spec: Spec) -> Scale | None:
    """The (centre, scale) of each column, or None if that is left to the model. Outliers and
    rounding noise in a sample do not count."""
    value: Tabular = spec.given.get("input_scale", "auto")
    columns = spec.columns
    if isinstance(value, str):
        return None
    if value is None:
        value = 1.0
    if not isinstance(value, tuple):
        if len(getattr(value, "shape", None) or np.shape(value)) == 2:
            sample = columns.read(value, spec.settings.owner, "input_scale")
            find_missing(sample, "input_scale", False, columns.names)
            return native.estimate_scale(native.without_outliers(for_core(sample)))
        value = (0.0, value)
    parts = [as_floats(columns.in_order(part, "input_scale"), "input_scale") for part in value]
    if spec.reader.encoder:  # Categories that came later are not scaled.
        parts[:2] = [
            np.r_[part, [fill] * (columns.count - len(part))] if part.ndim == 1 else part
            for part, fill in zip(parts, (0.0, 1.0), strict=False)
        ]
    if len(parts) != 2 or any(part.shape not in ((), (columns.count,)) for part in parts):
        raise InputError(
            Setting("input_scale"),
            f" must be 'auto', None, a sample of rows, a scale, or a tuple (centre, "
            f"scale), each a number or one for each of the {columns.count} features.",
        )
    centre, scale = (np.full(columns.count, part, np.float64) for part in parts)
    if not (np.isfinite(centre).all() and np.isfinite(scale).all() and (scale >= 0).all()):
        raise InputError(Setting("input_scale"), " must be finite, with no negative scale.")
    if not scale.any():
        raise InputError(Setting("input_scale"), " is 0 for every column. Give a positive scale.")
    # A constant column has a standard deviation of 0, and nothing to scale.
    return centre, np.where(scale > 0, scale, 1.0)


def same_scale(one: Scale, other: Scale) -> bool:
    """Equal, up to the rounding in which instruction sets differ."""
    tolerance = 1e-12 * one[1]
    return bool(
        (np.abs(one[0] - other[0]) <= tolerance + 1e-15 * np.abs(one[0])).all()
        and (np.abs(one[1] - other[1]) <= tolerance).all()
    )

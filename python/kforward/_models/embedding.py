"""The body for embeddings: a network of one wide layer of bytes, on the rows' directions."""

import numpy as np
from scipy.linalg import hadamard

from kforward._base import parameters as p
from kforward._base.errors import DamageError, InputError
from kforward._base.hints import Self
from kforward._base.parameters import Plan
from kforward._data.arrays import Floats
from kforward._models import layers
from kforward._models.body import Spec
from kforward._models.heads import Heads
from kforward._models.network import OTHER_LAYERS, Network, same_nodes
from kforward._store.saved import Saved

# A node is (w·x + b)²/4. The larger b is, the more the linear part of it counts.
_BIAS_DEVIATION = 0.5

# The settings of a network that are no parameters here. Saved plans hold them, so a change needs a
# migration.
_FIXED: Plan = {
    **{"k": 0.0, "bayes_scale": 1.0, "bayes_jitter": 1e-5, "fit_intercept": True},
    **{"forgetting_factor": 1.0, "solver": "sqrt", "n_layers": 1, "nodes": "random"},
    **{"activation": "square", "weight_scale": "auto", "input_scale": None, "n_warmup": 512},
    **{"precision": "int8", "embeddings": True},
}


def _spread_directions(inputs: int, count: int, random: np.random.RandomState) -> list[Floats]:
    """Directions of about length 1, in frames that each cover all directions evenly. They repeat
    each other less than independent ones do.

    A frame is some rows of H·diag(signs)·H, for a Hadamard matrix H, each with a sign of its own.
    That is exact in integers, and so the same on every machine. Entry (i, k) of the product depends
    only on i xor k, so a table and the rows' places in it say all; see embedding_nodes.hpp.
    """
    side = 2 ** max(4, ((inputs - 1).bit_length() + 1) // 2)
    small = hadamard(side, np.float64)  # H is its Kronecker square.
    tables, places = [], []
    for _ in range(-(-count // side**2)):
        rows = random.permutation(side**2)[:inputs]
        table = (small @ random.choice([-1.0, 1.0], (side, side)) @ small).ravel()
        tables.append(np.r_[table, -table] / (side * np.sqrt(inputs)))
        places.append(rows + side**2 * random.choice([1.0, 0.0], inputs))
    return [np.array(tables), np.array(places)]


class Embedding(Network):
    per_head = staticmethod(Heads.per_head)

    @classmethod
    def settle(cls, plan: Plan) -> Plan:
        return super().settle({**_FIXED, **plan})

    @staticmethod
    def draw_weights(spec: Spec) -> list[Floats]:
        """The core gives each row a mean square of 1, so w·x is about standard normal."""
        random, nodes = layers.random_numbers(spec), p.EMBEDDING_NODES.of(spec.plan)
        directions = _spread_directions(spec.columns.count, nodes, random)
        return [*directions, _BIAS_DEVIATION * random.standard_normal((1, nodes))]

    @classmethod
    def restore(cls, spec: Spec, saved: Saved) -> Self:
        cls._check_saved_size(spec, saved)
        if saved.arrays["layer.weights"].size < cls._sizes(spec)[2]:
            raise DamageError("its layers have the wrong width")
        return cls._made_of(spec, [], None)

    def export(self) -> Saved:
        return Saved()  # The core saves the layer.

    def check_same(self, other: Self, plan: Plan) -> None:
        if not same_nodes(self.core.fitted_nodes(), other.core.fitted_nodes()):
            raise InputError(OTHER_LAYERS)

    @classmethod
    def _sizes(cls, spec: Spec) -> tuple[int, int, int]:
        nodes = p.EMBEDDING_NODES.of(spec.plan)
        return 1, nodes, nodes * spec.columns.count // 6  # The layer is of bytes.

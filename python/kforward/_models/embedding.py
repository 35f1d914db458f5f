"""The body for embeddings: a network of one wide layer of bytes, on the rows' directions."""

import numpy as np
from scipy.linalg import hadamard

from kforward._base import parameters as p
from kforward._base.parameters import Plan
from kforward._data.arrays import Floats
from kforward._models import layers
from kforward._models.body import Spec
from kforward._models.heads import Heads
from kforward._models.network import Network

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


def _spread_directions(inputs: int, count: int, random: np.random.RandomState) -> Floats:
    """Columns of about length 1, in frames that each cover all directions evenly. They repeat each
    other less than independent ones do. A frame is random signs mixed twice by a Hadamard matrix,
    which is exact in integers, and so the same on every machine."""
    side = 2 ** max(4, ((inputs - 1).bit_length() + 1) // 2)
    small = hadamard(side, np.float64)  # The large one is its Kronecker square.
    frames = np.empty((inputs, -(-count // side**2), side, side))
    for frame in frames.swapaxes(0, 1):
        rows, columns = np.divmod(random.permutation(side**2)[:inputs], side)
        signs = random.choice([-1.0, 1.0], (side, side))
        frame[:] = small @ (small[rows, :, None] * small[columns, None, :] * signs) @ small
        frame *= random.choice([-1.0, 1.0], (inputs, 1, 1))
    frames /= side * np.sqrt(inputs)
    return frames.reshape(inputs, -1)[:, :count]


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
        return [np.vstack([directions, _BIAS_DEVIATION * random.standard_normal(nodes)])]

    @classmethod
    def _sizes(cls, spec: Spec) -> tuple[int, int, int]:
        nodes = p.EMBEDDING_NODES.of(spec.plan)
        return 1, nodes, nodes * spec.columns.count

"""The body for embeddings: a network of one wide layer of bytes, on the rows' directions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kforward._base import parameters as p
from kforward._base import plans
from kforward._base.parameters import Plan
from kforward._data.arrays import Floats
from kforward._models import layers
from kforward._models.body import Spec
from kforward._models.network import Network

# A node is (w·x + b)²/4. The larger b is, the more the linear part of it counts.
_BIAS_DEVIATION = 0.5

_FIXED: Plan = {
    **plans.make_plan(Network.parameters, {}),
    **{"n_layers": 1, "activation": "square", "precision": "int8", "k": 0.0},
    **{"input_scale": None, "embeddings": True},
}


class Embedding(Network):
    parameters = (p.EMBEDDING_ALPHA, p.EMBEDDING_NODES, p.BATCH_SIZE, p.RANDOM_STATE)

    @staticmethod
    def per_head(values: Sequence[float] | Sequence[Floats]) -> Any:
        return values[0]

    @classmethod
    def settle(cls, plan: Plan) -> Plan:
        return super().settle({**_FIXED, **plan})

    @staticmethod
    def draw_weights(spec: Spec) -> list[Floats]:
        """The core gives each row a mean square of 1, so w·x is standard normal."""
        shape = (spec.columns.count + 1, p.N_NODES.of(spec.plan))
        weights = layers.random_numbers(spec).standard_normal(shape)
        weights[:-1] /= np.sqrt(spec.columns.count)
        weights[-1] *= _BIAS_DEVIATION
        return [weights]

    @staticmethod
    def given_scale(spec: Spec) -> None:
        return None

    def check_arrays(self, spec: Spec) -> None:
        pass

    @classmethod
    def _sizes(cls, spec: Spec) -> tuple[int, int, int]:
        nodes = p.N_NODES.of(spec.plan)
        return 1, nodes, nodes * spec.columns.count

"""The network body: fixed random layers, each with a linear head of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kforward._base import parameters as p
from kforward._base import plans, ranges
from kforward._base.core import native
from kforward._base.errors import DamageError, InputError, Setting
from kforward._base.hints import Self
from kforward._base.parameters import Plan
from kforward._base.shared_nodes import ScaleAndNodes
from kforward._data.arrays import Floats
from kforward._models import layers
from kforward._models.body import Spec, draw_seed
from kforward._models.heads import Heads
from kforward._store.saved import Saved
from kforward._table.encoding import Encoder

OTHER_LAYERS = (
    "Cannot merge: the models have different random layers. Give both the same whole number as "
    "random_state."
)
_OWN_NODES = (
    "Cannot merge: each of these networks has learned its own nodes. Give one the other's "
    "input_scale_ as its input_scale, which hands the nodes on; or use kforward.dask.fit; or give "
    "both one input_scale and one random_state, for random nodes."
)


def sample_rows(plan: Plan) -> int:
    """The most rows that `fit` draws for the scale and the nodes; see features/feature_map.hpp."""
    return p.N_WARMUP.of(plan) * (native.WARMUPS_IN_SAMPLE if learns_nodes(plan) else 1)


def first_alpha(plan: Plan) -> float:
    """The squares of a row's features add up in proportion to the nodes, so λ must too."""
    return layers.node_count(plan, p.USUAL_NODES) / (10 if plan.get("embeddings") else 100)


def learns_nodes(plan: Plan) -> bool:
    return plan.get("nodes") == "relevant"


def scale_of(description: list[Floats]) -> layers.Scale:
    return description[0][0], description[1][0]


def same_nodes(one: Mapping[str, Floats], other: Mapping[str, Floats]) -> bool:
    """Equal, up to the rounding in which instruction sets differ."""
    return one.keys() == other.keys() and all(
        part.shape == other[name].shape and np.allclose(part, other[name], rtol=1e-9, atol=1e-9)
        for name, part in one.items()
    )


def _settle_nodes(plan: Plan) -> Plan:
    nodes, activation, precision = p.chosen_nodes(plan), p.ACTIVATION.of(plan), p.PRECISION.of(plan)
    if precision == "auto":
        precision = "double" if nodes == "random" else "int8"
    if nodes == "random":
        plan = {**plan, "n_nodes": layers.node_count(plan, p.USUAL_NODES)}
    activation = "cosine" if activation == "auto" else activation
    return {**plan, "nodes": nodes, "activation": activation, "precision": precision}


class Network(Heads):
    draw_weights = staticmethod(layers.draw_weights)
    fixed_alpha = staticmethod(first_alpha)

    @staticmethod
    def layout(plan: Plan) -> tuple[int, int]:
        return p.N_LAYERS.of(plan), layers.node_count(plan, native.MOST_AUTOMATIC_NODES)

    @staticmethod
    def per_head(values: Sequence[Any]) -> Any:
        return np.array(values)

    @classmethod
    def settle(cls, plan: Plan) -> Plan:
        plan = _settle_nodes(plan)
        scales, count = p.WEIGHT_SCALE.of(plan), p.N_LAYERS.of(plan)
        if isinstance(scales, list) and len(scales) != count:
            ranges.refuse("weight_scale", scales, f"one number for each of the {count} layers")
        for name, unused in (("activation", "cosine"), ("weight_scale", "auto")):
            if learns_nodes(plan) and plan[name] != unused:
                raise InputError(
                    Setting(name, plan[name]),
                    " cannot be used with ",
                    Setting("nodes", "relevant"),
                    ", whose nodes have kinds and scales of their own. Leave one of the two out.",
                )
        if (plan.get("decoder"), plan.get("probability")) == ("cosine", "softmax"):
            raise InputError(
                *(Setting("decoder", "cosine"), " decodes the layers' mean scores, which "),
                *(Setting("probability", "softmax"), " does not take. Leave one of the two out."),
            )
        return super().settle(plan)

    @classmethod
    def start(cls, spec: Spec) -> Self:
        scale = layers.given_scale(spec)
        if not learns_nodes(spec.plan):
            return cls._made_of(spec, cls.draw_weights(spec), scale)
        body = cls._made_of(spec, [], scale, draw_seed(spec.given["random_state"]))
        given = spec.given["input_scale"]
        if isinstance(given, ScaleAndNodes) and given.layout == cls.layout(spec.plan):
            body.core.take_nodes(given.nodes)
        return body

    @classmethod
    def restore(cls, spec: Spec, saved: Saved) -> Self:
        if learns_nodes(spec.plan) and "layer0" not in saved.arrays:
            cls._check_learned_size(spec, saved)
            return cls._made_of(spec, [], None)
        cls._check_saved_size(spec, saved)
        count, nodes = cls.layout(spec.plan)
        weights = [saved.arrays.pop(f"layer{layer}") for layer in range(count)]
        if any(layer.shape[1:] != (nodes,) for layer in weights):
            raise DamageError("its layers have the wrong width")
        return cls._made_of(spec, weights, None)

    @classmethod
    def _check_learned_size(cls, spec: Spec, saved: Saved) -> None:
        """Its layers may be far narrower than n_nodes, and the core holds them to that."""
        if f"learned.layer{p.N_LAYERS.of(spec.plan) - 1}.splits" not in saved.arrays:
            raise DamageError("it has too few layers")
        if layers.node_count(spec.plan, 0) > 2**20:  # Nothing so wide can have been made.
            raise DamageError("its layers have the wrong width")
        if not spec.exported:
            cls.require_room(spec)

    @classmethod
    def _made_of(
        cls, spec: Spec, weights: list[Floats], scale: layers.Scale | None, seed: int = 0
    ) -> Self:
        centre, spread = scale or (np.zeros(spec.columns.count), np.ones(spec.columns.count))
        options = spec.options(
            first_alpha=first_alpha(spec.plan),
            layers=tuple(weights),
            centre=centre,
            scale=spread,
            seed=seed,
        )
        return cls(native.Model(options))

    def export(self) -> Saved:
        return Saved(arrays={f"layer{i}": w for i, w in enumerate(self.core.describe("layers"))})

    def parameters_without_rows(self, spec: Spec) -> dict[str, object]:
        given = spec.given.get("input_scale")
        is_plain = given is None or np.isscalar(given) or isinstance(given, tuple)
        return {} if is_plain else {"input_scale": self.scale()}

    def configure(self, spec: Spec) -> None:
        self.core.configure(spec.options(first_alpha=first_alpha(spec.plan)))

    def scale(self) -> layers.Scale:
        return scale_of(self.core.describe("input_scale"))

    def scale_to_share(self, plan: Plan, encoder: Encoder | None) -> layers.Scale:
        """With the nodes, once they have been learned from as many rows as make a scale final."""
        is_early = self.core.warming_up() and self.rows_learned < p.N_WARMUP.of(plan)
        if is_early or not self.core.describe("input_shares"):
            return self.scale()
        saved = encoder.export() if encoder and encoder.schema.target is None else None
        return ScaleAndNodes(*self.scale(), self.layout(plan), self.core.fitted_nodes(), saved)

    def importances(self) -> Floats | None:
        """Of each feature. Random nodes have none."""
        if not (shares := self.core.describe("input_shares")):
            return None
        return np.asarray(self.core.describe("head_weights")[0][0] @ np.vstack(shares))

    def check_arrays(self, spec: Spec) -> None:
        if (given := layers.given_scale(spec)) is None:
            return
        centre, scale = self.scale()
        # The inputs that came later are not scaled, whatever is given.
        own = (centre != 0) | (scale != 1) | (spec.reader.encoder is None)
        if not layers.same_scale((given[0][own], given[1][own]), (centre[own], scale[own])):
            plans.refuse_change("input_scale")

    def check_same(self, other: Self, plan: Plan) -> None:
        learned = learns_nodes(plan)
        cores = self.core, other.core
        # Learned nodes have no random layers, and are compared below.
        pairs = zip(*(core.describe("layers") for core in cores), strict=False)
        if not all(np.allclose(ours, theirs, rtol=1e-12, atol=1e-15) for ours, theirs in pairs):
            raise InputError(OTHER_LAYERS)
        warming_up = [core.warming_up() for core in cores]
        if learned and (all(warming_up) or not same_nodes(*(c.fitted_nodes() for c in cores))):
            raise InputError(_OWN_NODES)
        if (any(warming_up) and not learned) or not layers.same_scale(self.scale(), other.scale()):
            raise InputError(
                "Cannot merge: the models do not share one final input scale. Give both the same "
                "input_scale: a tuple (centre, scale) or a sample of rows."
            )

"""The network body: fixed random layers, each with a linear head of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kforward._base import parameters as p
from kforward._base import plans, ranges
from kforward._base.core import native
from kforward._base.errors import DamageError, InputError, Setting
from kforward._base.hints import Self
from kforward._base.parameters import Plan
from kforward._data.arrays import Floats
from kforward._models import layers
from kforward._models.body import Spec, draw_seed
from kforward._models.heads import Heads
from kforward._store.saved import Saved


def warmup_rows(plan: Plan) -> int:
    """As cpp/kforward/network/model.cpp counts them, for a model that has a warm-up."""
    return p.N_WARMUP.of(plan) * (4 if is_relevant(plan) else 1)


def first_alpha(plan: Plan) -> float:
    """The squares of a row's features add up in proportion to the nodes, so λ must too."""
    return p.N_NODES.of(plan) / (10 if plan.get("embeddings") else 100)


def is_relevant(plan: Plan) -> bool:
    return plan.get("nodes") == "relevant"


def scale_of(description: list[Floats]) -> layers.Scale:
    return description[0][0], description[1][0]


def _same_part(one: Floats, other: Floats) -> bool:
    """Equal, up to the rounding in which instruction sets differ."""
    return one.shape == other.shape and np.allclose(one, other, rtol=1e-9, atol=1e-9)


class Network(Heads):
    draw_weights = staticmethod(layers.draw_weights)
    fixed_alpha = staticmethod(first_alpha)

    @staticmethod
    def layout(plan: Plan) -> tuple[int, int]:
        return p.N_LAYERS.of(plan), p.N_NODES.of(plan)

    @staticmethod
    def per_head(values: Sequence[Any]) -> Any:
        return np.array(values)

    @classmethod
    def settle(cls, plan: Plan) -> Plan:
        scales, count = p.WEIGHT_SCALE.of(plan), p.N_LAYERS.of(plan)
        if isinstance(scales, list) and len(scales) != count:
            ranges.refuse("weight_scale", scales, f"one number for each of the {count} layers")
        for name, unused in (("activation", "cosine"), ("weight_scale", "auto")):
            if is_relevant(plan) and plan[name] != unused:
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
        scale, weights = layers.given_scale(spec), cls.draw_weights(spec)
        seed = draw_seed(spec.given["random_state"]) if is_relevant(spec.plan) else 0
        return cls._made_of(spec, weights, scale, seed)

    @classmethod
    def restore(cls, spec: Spec, saved: Saved) -> Self:
        cls._check_saved_size(spec, saved)
        count, nodes = cls.layout(spec.plan)
        weights = [saved.arrays.pop(f"layer{layer}") for layer in range(count)]
        if any(layer.shape[1:] != (nodes,) for layer in weights):
            raise DamageError("its layers have the wrong width")
        return cls._made_of(spec, weights, None)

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

    def configure(self, spec: Spec) -> None:
        self.core.configure(spec.options(first_alpha=first_alpha(spec.plan)))

    def scale(self) -> layers.Scale:
        return scale_of(self.core.describe("input_scale"))

    def check_arrays(self, spec: Spec) -> None:
        if (given := layers.given_scale(spec)) is None:
            return
        centre, scale = self.scale()
        # The inputs that came later are not scaled, whatever is given.
        own = (centre != 0) | (scale != 1) | (spec.reader.encoder is None)
        if not layers.same_scale((given[0][own], given[1][own]), (centre[own], scale[own])):
            plans.refuse_change("input_scale")

    def check_same(self, other: Self) -> None:
        pairs = zip(self.core.describe("layers"), other.core.describe("layers"), strict=True)
        if not all(np.allclose(ours, theirs, rtol=1e-12, atol=1e-15) for ours, theirs in pairs):
            raise InputError(
                "Cannot merge: the models have different random layers. Give both the same whole "
                "number as random_state."
            )
        ours, theirs = (each.core.describe("relevant_layers") for each in (self, other))
        same = len(ours) == len(theirs) and all(map(_same_part, ours, theirs))
        warming_up = self.core.warming_up() or other.core.warming_up()
        if ours and (warming_up or not same):
            raise InputError(
                "Cannot merge: with ",
                Setting("nodes", "relevant"),
                " each model draws its layers by its own warm-up, and these two do not share one "
                "that has ended. Use kforward.dask.fit, which gives all parts the same layers.",
            )
        if warming_up or not layers.same_scale(self.scale(), other.scale()):
            raise InputError(
                "Cannot merge: the models do not share one final input scale. Give both the same "
                "input_scale: a tuple (centre, scale) or a sample of rows."
            )

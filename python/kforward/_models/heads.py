"""What the linear and the network bodies share: one or more linear heads."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from kforward._base import conflicts
from kforward._base import parameters as p
from kforward._base.core import native
from kforward._base.errors import DamageError, InputError, Setting
from kforward._base.hints import Self
from kforward._base.parameters import Plan
from kforward._base.resources import require_memory
from kforward._data.arrays import for_core
from kforward._models.batch import Results
from kforward._models.body import Body, Spec, require_numbers
from kforward._store.saved import Saved


class Heads(Body["native.Model"]):
    @staticmethod
    def per_head(values: Sequence[Any]) -> Any:
        """A value for each head, as callers see them: alone, unless the number is theirs to set."""
        return values[0]

    @staticmethod
    def fixed_alpha(plan: Plan) -> float:
        """What ``alpha="auto"`` means where λ cannot change."""
        return 1.0

    @abstractmethod
    def check_same(self, other: Self, plan: Plan) -> None:
        """Refuse to merge with a body whose features mean something else."""

    @classmethod
    def settle(cls, plan: Plan) -> Plan:
        if p.ALPHA.of(plan) == "auto" and conflicts.obstacle(plan, conflicts.Ability.CHANGE_ALPHA):
            plan = {**plan, "alpha": cls.fixed_alpha(plan)}
        return {**plan, "solver": "sqrt"} if p.SOLVER.of(plan) == "auto" else plan

    @classmethod
    def require_delay(cls, plan: Plan, delay: int) -> None:
        if (size := p.BATCH_SIZE.of(plan)) != 1:
            raise InputError(
                *(Setting("delay", delay), " predicts each row alone, by the labels due by then, "),
                *("so it cannot honour ", Setting("batch_size", size), ". Use "),
                *(Setting("batch_size", 1), "."),
            )

    def predict_unchecked(self, rows: Any, wanted: Sequence[str], **query: Any) -> Results | None:
        """Looking through the rows takes as long as a linear prediction, so the core does both."""
        results = self.core.predict(for_core(rows), wanted, checked=False, **query)
        return require_numbers(results) if results else None

    def export_to_predict(self) -> Saved:
        return self.export() | Saved(arrays=self.core.exported_state())

    def parameters_without_rows(self, spec: Spec) -> dict[str, object]:
        """Values of the same effect for the parameters that hold rows."""
        return {}

    def resize(self, count: int) -> None:
        old = self.core.output_count()
        self.core.select_targets([column if column < old else -1 for column in range(count)])

    @classmethod
    def _sizes(cls, spec: Spec) -> tuple[int, int, int]:
        """The heads, their width, and the weights between layers."""
        heads, nodes = cls.layout(spec.plan)
        width = nodes + spec.columns.count
        return heads, width, (heads - 1) * width * nodes

    @classmethod
    def require_room(cls, spec: Spec, rows: int | None = None) -> None:
        heads, width, layers = cls._sizes(spec)
        require_memory(
            heads * _peak_doubles(spec.plan, width, spec.n_outputs) + 2 * layers,
            f"A model with {width:,} features a head (X has {spec.columns.count:,}) and "
            f"{spec.n_outputs:,} outputs",
            "The state grows with the square of the width: use fewer columns or nodes, for "
            "example by hashing or projecting X.",
        )

    @classmethod
    def _check_saved_size(cls, spec: Spec, saved: Saved) -> None:
        heads, width, _ = cls._sizes(spec)
        # A state of a few rows is smaller than a matrix of its width.
        holds_rows = any(name.endswith(".dual.rows") for name in saved.arrays)
        needed = heads * width * (1 if holds_rows else width // 2 + spec.n_outputs)
        if spec.exported:  # Six coefficients may share a number.
            needed = heads * width * spec.n_outputs // 6
        if needed > sum(array.size for array in saved.arrays.values()):
            raise DamageError("it is too small for its own width")
        if not spec.exported:
            cls.require_room(spec)

    def doubles_held(self, spec: Spec) -> int:
        heads, width, layers = self._sizes(spec)
        if spec.exported:
            return heads * width * spec.n_outputs + layers
        return heads * _states(spec.plan, width) * width * (width // 2 + spec.n_outputs) + layers


def _states(plan: Plan, width: int) -> int:
    factor = p.FORGETTING_FACTOR.of(plan)
    return native.ridge_states(0.0 if isinstance(factor, str) else factor, min(width, 2**40))


def _peak_doubles(plan: Plan, width: int, targets: int) -> int:
    """About the most that one head needs at once."""
    woodbury, k = p.SOLVER.of(plan) == "woodbury", p.K.of(plan)
    matrix = width * width if woodbury else width * (width + 32) // 2
    copies = 1
    if woodbury or k in p.BAYES_RULES:
        copies = 2  # A block that fails is rolled back.
    elif p.ALPHA.of(plan) == "auto":
        copies = 3  # Other values are tried on copies.
    if width <= 10_000 and k not in p.BAYES_RULES and p.FORGETTING_FACTOR.of(plan) == 1:
        copies = 6  # Gram sums and their factor, before and after a call, and scratch.
    if plan.get("embeddings"):
        copies = 2  # Integer sums, of half the size, and their factor.
    state = copies * (matrix + 2 * width * (targets + 8)) + 1024 * (width + targets)
    return _states(plan, width) * state

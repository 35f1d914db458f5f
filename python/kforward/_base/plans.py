"""Plans: a model's parameters, checked one by one, against each other, and against another plan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NoReturn

from kforward._base import conflicts
from kforward._base.conflicts import Ability
from kforward._base.errors import InputError, Remedy, Setting
from kforward._base.parameters import BAYES_RULES, Merging, Plan, Role, Table

_PLANNED = (Role.FIXED, Role.ADJUSTABLE)
_WHICH_NODES = (
    " An input_scale, activation or weight_scale makes the nodes random; give both the same. Only "
    "the input_scale_ of a network that has learned n_warmup rows hands its nodes on."
)


def make_plan(table: Table, given: Mapping[str, object]) -> Plan:
    checked = {p.name: p.range.check(p.name, given[p.name]) for p in table}
    plan = {p.name: checked[p.name] for p in table if p.role in _PLANNED}
    if (factor := plan.get("forgetting_factor", 1)) != 1:
        conflicts.require(plan, Ability.FORGET, Setting("forgetting_factor", factor))
    return plan


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters at one moment."""

    owner: str  # The estimator's name, for messages.
    given: Mapping[str, object]  # As the caller set them.
    plan: Plan
    resolved: tuple[str, ...]  # Those that were given as "auto", and that the plan has made exact.

    @property
    def skips(self) -> bool:
        """Whether a row with a missing value is skipped, and not refused."""
        return self.given.get("on_missing", "raise") != "raise"

    @property
    def fills(self) -> bool:
        """Whether a gap among the inputs is filled. A row with no target is still skipped."""
        return self.given.get("on_missing") == "fill"

    @property
    def gap_rule(self) -> bool | None:
        """As the encoder takes it: True fills a gap, False marks its row, and None refuses it."""
        return self.fills if self.skips else None


def make_settings(
    owner: str,
    table: Table,
    given: Mapping[str, object],
    settle: Callable[[Plan], Plan],
    last: Settings | None = None,
) -> Settings:
    """A parameter that was "auto" in the ``last`` settings, and still is, keeps the value that it
    had there. So a saved model does not depend on what "auto" means in a later release."""
    plan, kept = make_plan(table, given), {}
    automatic = [name for name, value in plan.items() if value == "auto"]
    if last is not None:
        stays = [name for name in automatic if name in last.resolved or last.plan[name] == "auto"]
        plan = make_plan(table, {**given, **{name: last.plan[name] for name in stays}})
        kept = {name: plan[name] for name in stays}
    plan = {**settle(plan), **kept}
    return Settings(owner, given, plan, tuple(name for name in automatic if plan[name] != "auto"))


def refuse_change(name: str, values: str = "") -> NoReturn:
    raise InputError(
        Setting(name),
        f" changed{values} after learning began, and what was learned cannot follow. Set it back, "
        "or ",
        Remedy.START_AGAIN,
        ".",
    )


def check_changes(table: Table, old: Plan, new: Plan) -> None:
    """Refuse, by name, a change that cannot take effect mid-stream."""
    adjustable = {p.name for p in table if p.role is Role.ADJUSTABLE}
    if old.get("k") in BAYES_RULES or new.get("k") in BAYES_RULES:
        adjustable.remove("k")
    if conflicts.obstacle(new, Ability.CHANGE_ALPHA):
        adjustable.discard("alpha")
    for name in new:
        if new[name] != old[name] and name not in adjustable:
            refuse_change(name, f" from {old[name]!r} to {new[name]!r}")


def check_mergeable(table: Table, ours: Plan, theirs: Plan, has_learned: bool) -> None:
    """Refuse, by name, two models whose rows were not learned in the same terms."""
    for plan in (ours, theirs):
        conflicts.require(plan, Ability.MERGE, "merge")
    compared = {Merging.SAME} if has_learned else {Merging.SAME, Merging.BY_RESULT}
    for name in (p.name for p in table if p.role in _PLANNED and p.merging in compared):
        # A model that chooses its λ can take any other's.
        if ours[name] != theirs[name] and (name, ours[name]) != ("alpha", "auto"):
            raise InputError(
                "Cannot merge: ",
                Setting(name),
                f" is {ours[name]!r} here and {theirs[name]!r} in the other model.",
                _WHICH_NODES
                * (name.endswith("nodes") and ours.get("nodes") != theirs.get("nodes")),
            )

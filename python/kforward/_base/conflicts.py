"""What cannot be combined, declared once. docs/limits.md shows this table."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from kforward._base.errors import InputError, Part, Setting
from kforward._base.parameters import BAYES_RULES, Plan
from kforward._base.ranges import Value


class Ability(Enum):
    """What a model can do exactly only while its state is a plain sum over rows."""

    FORGET = "forgetting"
    MERGE = "`merge`"
    UNLEARN = "`unlearn`"
    CHANGE_ALPHA = "changing λ"


@dataclass(frozen=True)
class Conflict:
    title: str
    parameter: str
    applies: Callable[[Value], bool]
    prevents: frozenset[Ability]
    remedy: tuple[Part, ...]


_ALL = frozenset(Ability)

CONFLICTS = (
    Conflict(
        "a Bayes rule",
        "k",
        lambda k: k in BAYES_RULES,
        _ALL,
        (Setting("k", "auto"), " or a number"),
    ),
    Conflict(
        '`solver="woodbury"`',
        "solver",
        lambda solver: solver == "woodbury",
        _ALL,
        (Setting("solver", "auto"),),
    ),
    Conflict(
        "forgetting",
        "forgetting_factor",
        lambda factor: factor != 1,
        frozenset({Ability.MERGE, Ability.UNLEARN}),
        (Setting("forgetting_factor", 1),),
    ),
    Conflict(
        '`precision="single"`',
        "precision",
        lambda precision: precision == "single",
        frozenset({Ability.UNLEARN}),
        (Setting("precision", "double"),),
    ),
    Conflict(
        "`robust=True`",
        "robust",
        bool,
        frozenset({Ability.MERGE, Ability.UNLEARN}),
        (Setting("robust", False),),
    ),
)


def obstacle(plan: Plan, ability: Ability) -> tuple[Setting, tuple[Part, ...]] | None:
    """The first setting of the plan that prevents the ability, and the remedy."""
    for conflict in CONFLICTS:
        name = conflict.parameter
        if ability in conflict.prevents and name in plan and conflict.applies(plan[name]):
            return Setting(name, plan[name]), conflict.remedy
    return None


def require(plan: Plan, ability: Ability, action: Part) -> None:
    if found := obstacle(plan, ability):
        raise InputError(action, " cannot be exact with ", found[0], ". Use ", *found[1], ".")

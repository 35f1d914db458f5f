"""The parameters of a forward estimator, checked one by one and against each other.

A plan is a dict of plain values by parameter name. A model keeps the plan that it learned under,
which is how a later change of parameters is noticed.
"""

from typing import Any, TypeAlias

from kforward import _checks
from kforward._base.core import native

Plan: TypeAlias = dict[str, Any]

BAYES_RULES = ("bayes", "bayes-shared")

# Changing any other parameter would change what the state means.
_ADJUSTABLE = {"alpha", "k", "bayes_scale", "bayes_jitter", "batch_size", "probability"}


def common_plan(model: Any) -> Plan:
    solver = _checks.choice("solver", model.solver, ["auto", "sqrt", "woodbury"])
    plan = {
        "alpha": _checks.number("alpha", model.alpha, words=["auto"]),
        "k": _checks.number("k", model.k, zero=True, words=["auto", *BAYES_RULES]),
        "bayes_scale": _checks.number("bayes_scale", model.bayes_scale),
        "bayes_jitter": _checks.number("bayes_jitter", model.bayes_jitter),
        "fit_intercept": _checks.flag("fit_intercept", model.fit_intercept),
        "forgetting_factor": _checks.number(
            "forgetting_factor", model.forgetting_factor, most=1, words=["auto"]
        ),
        "batch_size": _checks.integer("batch_size", model.batch_size, words=[None]),
        "solver": "sqrt" if solver == "auto" else solver,
    }
    _checks.choice("on_missing", model.on_missing, ["raise", "skip"])
    _checks.jobs(model.n_jobs)
    factor = plan["forgetting_factor"]
    if factor != "auto" and factor < 1e-6:
        _checks.refuse("forgetting_factor", factor, "a number from 1e-06 to 1", ["auto"])
    if factor != 1:
        require_exact({**plan, "forgetting_factor": 1}, f"forgetting_factor={factor!r}")
    return plan


def obstacle(plan: Plan) -> tuple[str, str] | None:
    """The setting, if any, under which the state is not a plain sum over rows, and its remedy."""
    if plan["k"] in BAYES_RULES:
        return f"k={plan['k']!r}", "k='auto' or a number"
    if plan["solver"] == "woodbury":
        return "solver='woodbury'", "solver='auto'"
    if plan["forgetting_factor"] != 1:
        return f"forgetting_factor={plan['forgetting_factor']!r}", "forgetting_factor=1"
    return None


def require_exact(plan: Plan, action: str) -> None:
    if found := obstacle(plan):
        raise ValueError(f"{action} cannot be exact with {found[0]}. Use {found[1]}.")


def require_reversible(plan: Plan) -> None:
    require_exact(plan, "unlearn")
    if plan.get("precision") == "single":
        raise ValueError("unlearn cannot be exact with precision='single'. Use precision='double'.")


def refuse_change(name: str, old: object = ..., new: object = ...) -> None:
    values = "" if old is ... else f" from {old!r} to {new!r}"
    raise ValueError(
        f"{name} changed{values} after learning began, and what was learned cannot follow. Set it "
        "back, or call fit to start again."
    )


def check_changes(old: Plan, new: Plan) -> None:
    """Refuse, by name, a change that cannot take effect mid-stream."""
    for name in sorted(new, key=lambda name: name == "alpha"):  # Others may have resolved alpha.
        if name not in old or new[name] == old[name]:  # An older release's plan may lack a name.
            continue
        changes_rule = name == "k" and (old["k"] in BAYES_RULES or new["k"] in BAYES_RULES)
        if name not in _ADJUSTABLE or changes_rule or (name == "alpha" and obstacle(new)):
            refuse_change(name, old[name], new[name])


def core_settings(plan: Plan, classifier: bool, first_alpha: float | None) -> dict[str, Any]:
    """``first_alpha`` is where alpha="auto" starts; with None, the first rows' size is."""
    chooses = plan["alpha"] == "auto"
    k, factor = plan["k"], plan["forgetting_factor"]
    return {
        "alpha": max(native.SMALLEST_ALPHA, (first_alpha or 1.0) if chooses else plan["alpha"]),
        "choose_alpha": chooses,
        "seed_alpha": first_alpha is None,
        # With fewer rows than features, duplicate rows would draw the evidence to λ = 0. Only a
        # regressor's targets can be smooth enough to want a very small one.
        "least_alpha": (0.03 if classifier else 1e-5) * (first_alpha or 0.0),
        # Averaging heads removes variance, so each needs less of a penalty than it would alone.
        "alpha_share": 1 / min(plan.get("n_layers", 1), 4),
        "rule": k if isinstance(k, str) else "fixed",
        "k": 0.0 if isinstance(k, str) else k,
        "bayes_scale": plan["bayes_scale"],
        "bayes_jitter": plan["bayes_jitter"],
        "forgetting": 0.0 if factor == "auto" else factor,
        "intercept": plan["fit_intercept"],
        "woodbury": plan["solver"] == "woodbury",
        "single": plan.get("precision") == "single",
        "batch_size": plan["batch_size"] or 0,
        "classifier": classifier,
        "softmax": plan.get("probability") == "softmax",
    }


def head_doubles(plan: Plan, width: int, targets: int) -> int:
    """About the most doubles that one head needs at once."""
    factor = plan["forgetting_factor"]
    states = native.ridge_states(0.0 if factor == "auto" else factor, min(width, 2**40))
    matrix = width * width if plan["solver"] == "woodbury" else width * (width + 32) // 2
    copies = 1
    if plan["solver"] == "woodbury" or plan["k"] in BAYES_RULES:
        copies = 2  # A block that fails is rolled back.
    elif plan["alpha"] == "auto":
        copies = 3  # Other values are tried on copies.
    if width <= 10_000 and not isinstance(plan["k"], str):
        copies = 4  # Long calls sum a Gram matrix aside.
    return states * (copies * (matrix + 2 * width * (targets + 8)) + 1024 * (width + targets))


def check_mergeable(ours: Plan, theirs: Plan, has_layers: bool) -> None:
    """Refuse, by name, two models whose rows were not learned in the same terms."""
    free = {"batch_size", "bayes_scale", "bayes_jitter", "probability"}
    if has_layers:  # The layers and the scale themselves are compared, wherever they came from.
        free |= {"random_state", "n_warmup", "input_scale"}
    if ours["alpha"] == "auto":  # A model that chooses its λ can take any other's.
        free.add("alpha")
    for name, value in ours.items():
        if name not in free and theirs[name] != value:
            raise ValueError(
                f"Cannot merge: {name} is {value!r} here and {theirs[name]!r} in the other model."
            )

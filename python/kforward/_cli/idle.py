"""Options that a model accepts, but that do nothing as things stand. Each gets a note."""

from collections.abc import Callable, Mapping, Sequence

from kforward._base import parameters as p
from kforward._cli.flags import flag
from kforward._cli.models import Model
from kforward._cli.options import Given
from kforward._table.notes import Notes, listed

_Need = tuple[Callable[[p.Plan], bool], str]
_BAYES: _Need = (lambda plan: plan.get(p.K.name) in p.BAYES_RULES, "without --k bayes")
_NEEDS: Mapping[str, _Need] = {
    p.BAYES_SCALE.name: _BAYES,
    p.BAYES_JITTER.name: _BAYES,
    p.LEARNING_RATE.name: (lambda plan: bool(plan.get(p.LEARN_BASIS.name)), "on a fixed basis"),
}


def note_idle_options(models: Sequence[Model], given: Given, notes: Notes) -> None:
    """The models have learned the same rows. An option is idle if it is so in all of them."""
    for name in given.keys() & _NEEDS.keys():
        is_used, circumstance = _NEEDS[name]
        if not any(is_used(model._plan()) for model in models):
            notes.add(f"{flag(name)} has no effect {circumstance}.")
    weights = getattr(models[0], "class_weight", None)
    if isinstance(weights, dict):
        classes = models[0].classes_.tolist()
        if unseen := [label for label in weights if label not in classes]:
            notes.add(f"--class-weight names classes that have not come: {listed(unseen)}.")

"""Edits of a classifier's labels: of some rows, and of whole classes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kforward._base import conflicts
from kforward._base.errors import InputError
from kforward._data.frames import Tabular
from kforward._data.labels import Classes, label_keys, read_labels
from kforward._models.batch import Batch
from kforward._models.forward import follow_removal
from kforward._models.heads import Heads
from kforward._models.labels import Labels
from kforward._models.state import Learned

_State = Learned[Heads, Labels]


def listed_labels(labels: Tabular, count: int, known: Labels) -> Tabular:
    """One label stands for ``count`` of itself. A tuple is one only if it is a class."""
    is_one = isinstance(labels, str | bytes) or not np.iterable(labels)
    if is_one or (isinstance(labels, tuple) and labels in known.keys):
        return [labels] * count
    return list(labels) if isinstance(labels, Mapping | type({}.keys())) else labels


def relabel(
    state: _State, old: Batch[Labels], new: Tabular, adopt: Callable[[_State], None]
) -> None:
    """``old`` is checked, and has the caller's labels."""
    count = old.rows.shape[0]
    try:
        labels = old.call.kind.read(new, count, False, state.outputs)[1]
    except InputError as error:
        raise InputError(f"The new labels do not fit. {error}", row=error.row) from None
    if old.is_empty:
        return
    old.drop_skipped()
    fresh = replace(old, targets=labels if old.kept is None else labels[old.kept])
    old.set_targets(*state.outputs.prepare_removal(old.targets, old.weights))
    fresh.prepare()
    rows, *before = old.for_core()
    arguments: Any = (rows, *before, fresh.targets, fresh.weights)

    # A copy of a wide model would take longer than the edit.
    is_plain = fresh.outputs is state.outputs and old.weights is None and fresh.weights is None
    if is_plain and not old.extreme and state.body.core.relabels_in_place(rows, old.targets):
        state.body.core.relabel(*arguments)
        return
    with state.draft() as edited:
        edited.extreme |= old.extreme or fresh.extreme
        edited.set_outputs(fresh.outputs)
        follow_removal(edited, old, edited.body.core.relabel(*arguments))
        edited.require_finite()
        adopt(edited)


def _numbers(classes: Labels, labels: Tabular, action: str) -> list[int]:
    keys = label_keys(read_labels(labels, False, "The list of classes")[0])
    if unknown := [key for key in keys if classes.number_of(key) < 0]:
        raise InputError(
            f"Cannot {action} {unknown[0]!r}: it is not among the classes "
            f"{classes.keys[:10]}{' and more' * (len(classes) > 10)}."
        )
    return list(map(classes.number_of, keys))


def rename(state: _State, names: object, adopt: Callable[[_State], None]) -> dict[str, object]:
    """Returns the parameters that have to follow."""
    if not isinstance(names, Mapping):
        raise InputError("rename_classes takes a dict from each old label to its new one.")
    old = state.outputs
    changes = dict(zip(_numbers(old, list(names), "rename"), names.values(), strict=True))
    wanted = [changes.get(number, key) for number, key in enumerate(old.keys)]
    labels = read_labels(wanted, False, "The list of new labels")[0]
    # Of classes that get one label, the first takes the rows of the others.
    _, firsts, groups = np.unique(
        Classes().encode(labels)[1], return_index=True, return_inverse=True
    )
    new = type(old)(labels[firsts], old.history.grouped(groups))
    if len(new) == len(old):
        state.core.quick = False
        adopt(replace(state, outputs=new, checked=False))
    elif old.are_tags:
        raise InputError("Cannot give two tags one label: the rows that have both are not known.")
    else:
        conflicts.require(state.plan, conflicts.Ability.UNLEARN, "joining classes")
        state.require_none_pending("join classes")
        with state.draft() as edited:
            edited.body.core.join_classes(firsts[groups].tolist())
            adopt(replace(edited, outputs=new, checked=False))
    if not isinstance(weights := state.settings.given["class_weight"], Mapping):
        return {}
    # A class that others join keeps its own weight, or its lack of one.
    stay = {key: w for key, w in weights.items() if old.number_of(key) not in changes}
    taken = {key for number, key in enumerate(old.keys) if number not in changes}
    moved = {changes[old.number_of(key)]: w for key, w in weights.items() if key not in stay}
    return {"class_weight": stay | {key: w for key, w in moved.items() if key not in taken}}


def remaining(classes: Labels, labels: Tabular) -> list[int]:
    """The numbers of the classes that stay when these are dropped."""
    dropped = set(_numbers(classes, listed_labels(labels, 1, classes), "drop"))
    kept = [number for number in range(len(classes)) if number not in dropped]
    if dropped and not (kept if classes.are_tags else classes.history.has_weight[kept].any()):
        raise InputError("Cannot drop every class that has rows. Start a new model instead.")
    return kept


def weights_of(state: _State, kept: list[int]) -> dict[str, object]:
    """The parameters that have to follow when only these classes stay."""
    if not isinstance(weights := state.settings.given["class_weight"], Mapping):
        return {}
    stay = {-1, *kept}  # A key may name a class that is still to come.
    return {
        "class_weight": {k: w for k, w in weights.items() if state.outputs.number_of(k) in stay}
    }

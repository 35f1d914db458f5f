"""``class_weight``: each class's factor, and the keys that cannot be meant."""

from collections.abc import Mapping
from numbers import Number

import numpy as np

from kforward._base.errors import InputError, Setting
from kforward._data.arrays import Floats
from kforward._data.labels import Classes


def given_factors(class_weight: object, classes: Classes) -> Floats:
    factors = np.ones(len(classes) + 1)  # The last is for keys that name no class.
    for key, factor in class_weight.items() if isinstance(class_weight, Mapping) else ():
        factors[classes.number_of(key)] = factor
    return factors[:-1]


def balanced_factors(totals: Floats) -> Floats:
    even = totals.sum() / max(1, np.count_nonzero(totals))
    return np.asarray(np.divide(even, totals, out=np.zeros(len(totals)), where=totals > 0))


def _kind(label: object) -> type:
    if isinstance(label, Number | np.bool_):
        return Number
    return next((kind for kind in (str, bytes) if isinstance(label, kind)), object)


def _spelling(label: object) -> str:
    return str(label).strip().casefold()


def check_keys(class_weight: object, classes: Classes, whole: bool) -> None:
    """As in scikit-learn, a key that names no class is a mistake only if some class goes without a
    weight. In a stream its class may still come, unless it is text among numbers, or such, or
    another spelling of a class that has no weight."""
    keys = list(class_weight) if isinstance(class_weight, Mapping) else []
    unknown = [key for key in keys if classes.number_of(key) < 0]
    if not unknown or len(keys) - len(unknown) >= len(classes):
        return
    if not whole:
        kinds = {object, *map(_kind, classes.keys)}
        lacking = {_spelling(label) for label in classes.keys if label not in keys}
        unknown = [key for key in unknown if _kind(key) not in kinds or _spelling(key) in lacking]
    if unknown:
        raise InputError(
            Setting("class_weight"),
            f" has the keys {unknown[:10]}, which are not among the classes {classes.keys[:10]}. "
            "Use the labels as y has them. For classes that come later, give every class a weight.",
        )


def check_mergeable(given: Mapping[str, object], other: Mapping[str, object]) -> None:
    ours, theirs = given.get("class_weight"), other.get("class_weight")
    if "balanced" in (ours, theirs):
        raise InputError(
            "merge cannot be exact with ",
            Setting("class_weight", "balanced"),
            ", which depends on each model's own class shares. Use a dict of weights.",
        )
    if (ours or {}) != (theirs or {}):
        raise InputError(
            "Cannot merge: ",
            Setting("class_weight"),
            f" is {ours!r} here and {theirs!r} in the other model.",
        )

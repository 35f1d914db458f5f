"""The estimators' parameters as flags, and the library's messages in terms of flags."""

import contextlib
import inspect
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Annotated

from kforward._base.errors import InputError, Remedy, Setting
from kforward._base.parameters import FAMILIES, Parameter
from kforward._base.ranges import ClassWeights, Jobs, Number, Numbers, Seed, Switch, Whole
from kforward._cli.options import Given, Learn, option

_REMEDIES = {
    Remedy.START_AGAIN: "name a new file with --model",
    Remedy.LEAVE_OUT: "Name it with --ignore",
    Remedy.MORE_COLUMNS: "If the file has more columns, pass --delimiter",
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def word(part: Setting | Remedy) -> str:
    if isinstance(part, Remedy):
        return _REMEDIES.get(part, str(part))
    if part.name not in {*_flagged(), *(field.name for field in fields(Learn))}:
        return str(part)
    return flag(part.name) if part.value is ... else f"{flag(part.name)} {part.value}"


@contextlib.contextmanager
def in_flags(spellings: Mapping[str, str], none: str = "None") -> Iterator[None]:
    """For a command in which every setting is a flag: of its own name, or one of ``spellings``.
    ``none`` is its word for the value None."""

    def own_word(part: Setting | Remedy) -> str:
        if isinstance(part, Remedy):
            return word(part)
        name = spellings.get(part.name, flag(part.name))
        return name if part.value is ... else f"{name} {none if part.value is None else part.value}"

    try:
        yield
    except InputError as error:
        raise InputError(error.worded(own_word), row=error.row, column=error.column) from None


def _flagged() -> dict[str, tuple[Parameter[object], str]]:
    """Each parameter that has a flag, and its panel in the help. The shared ones come first."""
    families = Counter(p.name for table in FAMILIES.values() for p in table)
    found = [(p, family) for family, table in FAMILIES.items() for p in table if p.flag]
    shared = {p.name: (p, "All estimators") for p, _ in found if families[p.name] > 1}
    return shared | {p.name: (p, family) for p, family in found if p.name not in shared}


def estimator_options() -> list[inspect.Parameter]:
    kind = inspect.Parameter.KEYWORD_ONLY
    return [
        inspect.Parameter(name, kind, default=None, annotation=_annotation(parameter, panel))
        for name, (parameter, panel) in _flagged().items()
    ]


def _annotation(parameter: Parameter[object], panel: str) -> object:
    kind: type = str
    names, least = [], None
    match parameter.range:
        case Switch():
            kind, metavar = bool, " "
            names = [f"{flag(parameter.name)}/{flag('no_' + parameter.name)}"]
        case Whole(words=(None,)) as whole:  # The estimator's refusal would offer None.
            kind, metavar, least = int, "N", whole.least
        case Whole(words=()) | Jobs() | Seed():
            kind, metavar = int, "N"
        case Number(words=()):
            kind, metavar = float, "NUMBER"
        case Whole() | Number() | Numbers():
            metavar = "NUMBER"
        case ClassWeights():
            kind, metavar = list[str], "LABEL=W"
        case _:
            metavar = "NAME"
    text = (parameter.flag or "").format(default=parameter.default)
    return Annotated[kind | None, option(metavar, text, *names, panel=panel, least=least)]


def given(values: Mapping[str, object]) -> Given:
    """The estimator's parameters among a command's options."""
    chosen = [p for name, (p, _) in _flagged().items() if values.get(name) not in (None, [])]
    return {parameter.name: _value(parameter, values[parameter.name]) for parameter in chosen}


def _value(parameter: Parameter[object], value: object) -> object:
    match parameter.range, value:
        case ClassWeights(), list(texts):
            return dict(map(_class_weight, texts))
        case ((Whole() | Number() | Numbers()) as allowed, str(text)):
            with contextlib.suppress(ValueError):  # Then it is a word.
                return int(text) if isinstance(allowed, Whole) else float(text)
    return value


def lags(text: str) -> object:
    """The estimator checks them."""
    with contextlib.suppress(ValueError):
        numbers = [int(part) for part in text.removesuffix(",").split(",")]
        return numbers if "," in text else numbers[0]
    return text


def _class_weight(text: str) -> tuple[str, float]:
    label, _, weight = text.rpartition("=")
    with contextlib.suppress(ValueError):
        if label:
            return label, float(weight)
    raise InputError(f"--class-weight must be LABEL=NUMBER, such as rain=3; got {text!r}.")

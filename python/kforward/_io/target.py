"""The column to predict: which task it sets, and its labels."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from kforward._base.errors import InputError, Part, Setting
from kforward._io.block import Block, Values, is_nested, text_counts
from kforward._io.cells import CellReader
from kforward._io.numbers import cast_plain
from kforward._io.options import Task
from kforward._table.inference import calendar_of, unit_of, value_counts
from kforward._table.notes import counted, shown
from kforward._table.numbers import DURATION, TRUTHS
from kforward._table.values import Mask
from kforward._table.words import exact_key, name_key, tidy, whole_number

MAX_CLASSES = 1000

_FEW_VALUES = 20
_CLASS_NAMES = {"label", "class", "category"}
_AS_NUMBERS, _AS_CLASSES = Setting("task", "regression"), Setting("task", "classification")


class Labels:
    """Whole numbers become ints, and the rest text in its usual spelling."""

    def __init__(
        self, known: Iterable[Hashable] = (), are_numbers: bool = False, guessed_from: int = 0
    ) -> None:
        """``guessed_from`` counts the whole numbers that looked like classes, for being few."""
        self._by_key = {exact_key(tidy(str(label))): label for label in map(_unboxed, known)}
        self.are_numbers, self._guessed_from = are_numbers, guessed_from
        self._resumed = bool(self._by_key)  # Then new classes are to be expected.

    def read(self, cells: CellReader, block: Block, place: int) -> tuple[Values, Mask]:
        """The labels, and the rows that have none."""
        words = cells.words(block, place)
        for code, text in enumerate(words.texts):
            if text is not None and exact_key(text) not in self._by_key:
                self._admit(text, cells, block, place, words.codes == code)
                self._by_key[exact_key(text)] = self.label(text)
        found = [text and self.label(text) for text in words.texts]
        if all(label is None or type(label) is int for label in found):
            return np.array([label or 0 for label in found])[words.codes], words.gaps
        return np.fromiter(found, object, len(found))[words.codes], words.gaps

    def label(self, text: str) -> Hashable:
        """The class that a text stands for, whether or not it has come yet."""
        whole = whole_number(text)
        return self._by_key.get(exact_key(text), text if whole is None else whole)

    def _admit(self, text: str, cells: CellReader, block: Block, place: int, rows: Mask) -> None:
        """Refuse a new class that shows the target to hold no classes."""
        advice: tuple[Part, ...]
        name, count, first = cells.names[place], len(self._by_key), self._guessed_from
        if count >= MAX_CLASSES:
            fault = f"passes the limit of {MAX_CLASSES:,} classes"
            advice = ("For numbers, pass ", _AS_NUMBERS)
        elif self.are_numbers and whole_number(text) is None and _is_fraction(text):
            fault = "began with a few whole numbers, like classes, but has a fraction"
            advice = ("Pass ", _AS_NUMBERS, " or ", _AS_CLASSES)
        elif not first or count < first or whole_number(text) is None:
            return
        elif count >= max(_FEW_VALUES, 2 * first) and not self._resumed:
            fault = (
                f"began with a few whole numbers, like classes, but has {count + 1} different ones"
            )
            advice = ("Pass ", _AS_NUMBERS, " or ", _AS_CLASSES)
        else:
            guess = f"The target {shown(name)} was taken for classes, and new numbers came later. "
            cells.notes.add(guess, "If it is a quantity, start again with ", _AS_NUMBERS, ".")
            return
        row = int(rows.argmax())
        cause = f"The target {shown(name)} {fault} at {block.cite(place, row)}. "
        raise InputError(cause, *advice, ".", row=row, column=name)


def _unboxed(label: Hashable) -> Hashable:
    return label.item() if isinstance(label, np.generic) and label.dtype.kind in "biufU" else label


def _is_fraction(text: str) -> bool:
    before, mark, after = text.replace(",", ".").lstrip("+-").partition(".")
    return bool(mark) and (before + after).isdecimal()


@dataclass
class Target:
    place: int
    reason: str  # Why it has its task, for people to read.
    unit: str = ""
    labels: Labels | None = None  # None for regression.

    @property
    def task(self) -> Task:
        return "classification" if self.labels else "regression"


def resumed_classes(
    cells: CellReader, sample: Block, place: int, known: list[Hashable], told: bool
) -> Target:
    """``told`` says that the user has asked for classes."""
    cells.sample_categories(sample, place, False, [tidy(str(_unboxed(label))) for label in known])
    certain = not known or told or any(isinstance(label, str) for label in known)
    is_guess = not (certain or name_key(cells.names[place]) in _CLASS_NAMES)
    labels = Labels(known, not certain, max(_FEW_VALUES, len(known)) * is_guess)
    return Target(place, "as in the saved model", labels=labels)


def infer_target(cells: CellReader, sample: Block, place: int, task: Task | None) -> Target:
    name, own = cells.names[place], sample.columns[place]
    subject = f"The target {shown(name)}"
    if is_nested(own):
        raise InputError(f"{subject} has the type {own.type}.", column=name)

    def classes(reason: str, are_numbers: bool = False, guessed_from: int = 0) -> Target:
        cells.sample_categories(sample, place)
        return Target(place, reason, labels=Labels((), are_numbers, guessed_from))

    if task == "classification":
        return classes("as asked")
    texts = value_counts({} if cast_plain(own) is not None else text_counts(own), cells.spelling)
    unit = DURATION if place in cells.file.durations else unit_of(texts)
    if task == "regression":
        return Target(place, "as asked", unit)
    numbers, unreadable = cells.numbers(sample, place, unit)
    values = numbers.values[~numbers.gaps]
    if unreadable.sum() >= max(1, len(values)):
        calendar = calendar_of("", texts)
        if calendar and calendar.clock:
            cause = f"{subject} holds times. If they are durations, name it with "
            advice = (Setting("duration"), ", or else pass ", _AS_CLASSES, ".")
            raise InputError(cause, *advice, column=name)
        if calendar:
            cause = f"{subject} holds dates. Predict a number, such as a duration, or pass "
            raise InputError(cause, _AS_CLASSES, ".", column=name)
        return classes("it holds text")
    if not len(values):
        rows = counted(len(sample), "row")
        raise InputError(f"{subject} has no value in the first {rows}.", column=name)
    if (values % 1).any():
        return Target(place, "it holds fractions", unit)
    if any(text.lower() in TRUTHS for text in texts):
        return classes("it holds true and false")
    count, is_named = len(np.unique(values)), name_key(name) in _CLASS_NAMES
    reason = f"it holds {counted(count, 'different whole number')}"
    if (is_named or count <= min(_FEW_VALUES, max(2, len(values) / 3))) and not unit:
        return classes(reason, are_numbers=True, guessed_from=0 if is_named else count)
    return Target(place, reason, unit)

"""The column to predict: which task it sets, and its labels."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kforward._base.errors import InputError, Part, Setting
from kforward._table.choices import Task
from kforward._table.notes import counted, shown
from kforward._table.numbers import TRUTHS
from kforward._table.text import dates
from kforward._table.text.block import Block, Values, is_nested
from kforward._table.text.cells import Cells
from kforward._table.text.doubts import note_sentinels
from kforward._table.text.numbers import clock_or_duration
from kforward._table.values import Mask
from kforward._table.words import name_key, tidy, value_key, whole_number

MAX_CLASSES = 1000

_FEW_VALUES = 20
_CLASS_NAMES = {"label", "class", "category"}
_AS_NUMBERS, _AS_CLASSES = Setting("task", "regression"), Setting("task", "classification")


class Labels:
    """Whole numbers become ints and the rest text, each class under its first spelling."""

    def __init__(
        self, known: Iterable[Hashable] = (), allow_fractions: bool = True, guessed_from: int = 0
    ) -> None:
        """``guessed_from`` counts the whole numbers that looked like classes, for being few."""
        self._by_text = {tidy(str(label)): label for label in map(_unboxed, known)}
        self._by_key = {value_key(text): label for text, label in self._by_text.items()}
        self._allow_fractions, self._guessed_from = allow_fractions, guessed_from
        self.are_numbers = not allow_fractions
        self._resumed = bool(self._by_key)  # Then new classes are to be expected.

    def read(self, cells: Cells, block: Block, column: int) -> tuple[Values, Mask]:
        """The labels, and the rows that have none."""
        texts, codes = cells.words(block, column)
        for n, text in enumerate(texts):
            if text is not None and text not in self._by_text:
                if value_key(text) not in self._by_key:
                    self._admit(text, cells, block, column, codes == n)
                self._by_text[text] = self._by_key.setdefault(value_key(text), self.label(text))
        found = [None if text is None else self._by_text[text] for text in texts]
        gaps = np.array([label is None for label in found])
        if all(label is None or type(label) is int for label in found):
            return np.array([label or 0 for label in found])[codes], gaps[codes]
        return np.fromiter(found, object, len(found))[codes], gaps[codes]

    def label(self, text: str) -> Hashable:
        """The class that a user's spelling stands for, whether or not it has come yet."""
        text, whole = tidy(text), whole_number(tidy(text))
        return self._by_key.get(value_key(text), text if whole is None else whole)

    def _admit(self, text: str, cells: Cells, block: Block, column: int, rows: Mask) -> None:
        """Refuse a new class that shows the target to hold no classes."""
        advice: tuple[Part, ...]
        name, count, first = cells.names[column], len(self._by_key), self._guessed_from
        if count >= MAX_CLASSES:
            fault = f"passes the limit of {MAX_CLASSES:,} classes"
            advice = ("For numbers, pass ", _AS_NUMBERS)
        elif not self._allow_fractions and whole_number(text) is None and _is_fraction(text):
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
            doubt = f"The target {shown(name)} was taken for classes, and new numbers came later. "
            cells.notes.add(doubt, "If it is a quantity, start again with ", _AS_NUMBERS, ".")
            return
        row = int(rows.argmax())
        cause = f"The target {shown(name)} {fault} at {block.cite(column, row)}. "
        raise InputError(cause, *advice, ".", row=row, column=name)


def _unboxed(label: Hashable) -> Hashable:
    return label.item() if isinstance(label, np.generic) and label.dtype.kind in "biufU" else label


def _is_fraction(text: str) -> bool:
    before, mark, after = text.replace(",", ".").lstrip("+-").partition(".")
    return bool(mark) and (before + after).isdecimal()


def resumed_labels(known: Sequence[Hashable], name: str, task: Task | None) -> Labels:
    certain = not known or bool(task) or any(isinstance(label, str) for label in known)
    named = name_key(name) in _CLASS_NAMES
    return Labels(known, certain, 0 if certain or named else max(_FEW_VALUES, len(known)))


@dataclass
class Target:
    column: int
    reason: str  # Why it has its task, for people to read.
    unit: str = ""
    labels: Labels | None = None  # None for regression.

    @property
    def task(self) -> Task:
        return "classification" if self.labels else "regression"


def infer_target(cells: Cells, sample: Block, column: int, task: Task | None) -> Target:
    name = cells.names[column]
    subject = f"The target {shown(name)}"
    if is_nested(sample.columns[column]):
        raise InputError(f"{subject} has the type {sample.columns[column].type}.", column=name)
    if task == "classification":
        return Target(column, "as asked", labels=Labels())
    values, words, unit = cells.numbers_and_unit(sample, column)
    if task == "regression":
        return Target(column, "as asked", unit)
    if words >= max(1, len(values)):
        if clock_or_duration(sample.columns[column], cells.missing):
            cause = f"{subject} holds times. If they are durations, name it with "
            raise InputError(
                cause, Setting("duration"), ", or else pass ", _AS_CLASSES, ".", column=name
            )
        if dates.looks_like_dates(sample.columns[column], cells.missing):
            cause = f"{subject} holds dates. Predict a number, such as a duration, or pass "
            raise InputError(cause, _AS_CLASSES, ".", column=name)
        return Target(column, "it holds text", labels=Labels())
    if not len(values):
        rows = counted(len(sample), "row")
        raise InputError(f"{subject} has no value in the first {rows}.", column=name)
    if (values % 1).any():
        return Target(column, "it holds fractions", unit)
    if any(text and text.lower() in TRUTHS for text in cells.words(sample, column)[0]):
        return Target(column, "it holds true and false", labels=Labels())
    count = len(np.unique(values))
    reason = f"it holds {counted(count, 'different whole number')}"
    repeats = count <= min(_FEW_VALUES, max(2, len(values) / 3))
    if (repeats or name_key(name) in _CLASS_NAMES) and not unit:
        note_sentinels(cells, column, values)
        first = 0 if name_key(name) in _CLASS_NAMES else count
        return Target(column, reason, labels=Labels(allow_fractions=False, guessed_from=first))
    return Target(column, reason, unit)

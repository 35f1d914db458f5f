"""The column to predict: which task it sets, and its values or labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward._cli import columns, dates
from kforward._cli.block import Block, Mask
from kforward._cli.cells import Cells
from kforward._cli.messages import Refusal, counted, shown
from kforward._cli.numbers import TRUTHS
from kforward._cli.words import name_key, tidy, value_key, whole_number

REGRESSION, CLASSIFICATION = "regression", "classification"
MAX_CLASSES = 1000

_FEW_VALUES = 20
_CLASS_NAMES = {"label", "class", "category"}


def infer_task(cells: Cells, sample: Block, column: int, task: str | None) -> tuple[str, str, str]:
    """The task, the reason for it, and the unit of the target's numbers."""
    name = shown(cells.names[column])
    if columns.is_nested(sample, column):
        raise Refusal(f"The target {name} has the type {sample.columns[column].type}.")
    if task == CLASSIFICATION:
        return task, "as asked", ""
    values, unreadable, unit = columns.read_sample_numbers(cells, sample, column)
    values = values[~np.isnan(values)]
    if task == REGRESSION:
        return task, "as asked", unit
    if unreadable.sum() >= max(1, len(values)):
        if dates.looks_like_dates(sample.columns[column], cells.missing):
            raise Refusal(
                f"The target {name} holds dates. Predict a number, such as a duration, or pass "
                "--task classification."
            )
        return CLASSIFICATION, "it holds text", ""
    if not len(values):
        raise Refusal(f"The target {name} has no value in the first {counted(len(sample), 'row')}.")
    if (values % 1).any():
        return REGRESSION, "it holds fractions", unit
    if any(text and text.lower() in TRUTHS for text in cells.words(sample, column)[0]):
        return CLASSIFICATION, "it holds true and false", ""
    count = len(np.unique(values))
    repeats = count <= min(_FEW_VALUES, max(2, len(values) / 3))
    named = name_key(cells.names[column]) in _CLASS_NAMES
    reason = f"it holds {counted(count, 'different whole number')}"
    return (
        (CLASSIFICATION, reason, "")
        if (repeats or named) and not unit
        else (REGRESSION, reason, unit)
    )


class Labels:
    """Whole numbers become ints and the rest text, each class under its first spelling."""

    def __init__(self, known: Iterable[Any], allow_fractions: bool) -> None:
        self._by_text = {tidy(str(label)): label for label in known}
        self._by_key = {value_key(text): label for text, label in self._by_text.items()}
        self._allow_fractions = allow_fractions

    def read(self, cells: Cells, block: Block, column: int) -> tuple[NDArray[Any], Mask]:
        """The labels, and the rows that have none."""
        texts, codes = cells.words(block, column)
        found = []
        for n, text in enumerate(texts):
            if text is not None and text not in self._by_text:
                try:
                    self._add(text)
                except Refusal as refusal:
                    place = cells.cite(block, column, int((codes == n).argmax()))
                    raise Refusal(str(refusal).format(shown(cells.names[column]), place)) from None
            found.append(None if text is None else self._by_text[text])
        gaps = np.array([label is None for label in found])
        if all(label is None or type(label) is int for label in found):
            return np.array([label or 0 for label in found])[codes], gaps[codes]
        return np.fromiter(found, object, len(found))[codes], gaps[codes]

    def label(self, text: str) -> Any:
        """The class that a user's spelling stands for, whether or not it has come yet."""
        text, whole = tidy(text), whole_number(tidy(text))
        return self._by_key.get(value_key(text), text if whole is None else whole)

    def _add(self, text: str) -> None:
        key, whole = value_key(text), whole_number(text)
        if key not in self._by_key:
            if len(self._by_key) >= MAX_CLASSES:
                raise Refusal(
                    f"The target {{}} passes the limit of {MAX_CLASSES:,} classes at {{}}. For "
                    "numbers, pass --task regression."
                )
            if not self._allow_fractions and whole is None and _is_fraction(text):
                raise Refusal(
                    "The target {} began with a few whole numbers, like classes, but has a "
                    "fraction at {}. Pass --task regression or --task classification."
                )
            self._by_key[key] = self.label(text)
        self._by_text[text] = self._by_key[key]


def _is_fraction(text: str) -> bool:
    before, mark, after = text.replace(",", ".").lstrip("+-").partition(".")
    return bool(mark) and (before + after).isdecimal()

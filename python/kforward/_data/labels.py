"""Class labels of any type, and their numbers in the core."""

import contextlib
import datetime as dt
import functools
import itertools
import math
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from kforward._base.errors import InputError
from kforward._base.hints import Self
from kforward._data.arrays import SKIP_ADVICE, Floats, Mask, is_missing
from kforward._data.frames import Tabular, as_array, as_series, cells, objects, single_values


def _tightest(labels: Sequence[Any]) -> NDArray[Any]:
    """An array of NumPy's own type if that changes no label, and otherwise of objects.

    NumPy would turn [1, "a"] into text, tuples into a second dimension, members of an enum into
    pieces of their names, and large whole numbers into floats.
    """
    plain = (bool, int, float, str, bytes)
    if all(kind in plain or issubclass(kind, np.generic) for kind in set(map(type, labels))):
        with contextlib.suppress(TypeError, ValueError):
            array = np.array(labels)
            # Python's own comparison is exact where NumPy's would round.
            given = (x.item() if isinstance(x, np.number) else x for x in labels)
            if all(
                a == b or (a != a and b != b) for a, b in zip(label_keys(array), given, strict=True)
            ):
                return array
    return objects(labels)


def as_label_array(y: Tabular, name: str = "y") -> NDArray[Any]:
    """A 1-d array in which no label has changed its type."""
    if isinstance(y, set | frozenset | range):
        y = list(y)
    if isinstance(y, list | tuple):
        nested = len(y) > 0 and all(isinstance(label, list) for label in y)
        y = y if nested else _tightest(single_values(y, "A label"))
    elif isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        y = np.where(np.ma.getmaskarray(y), np.array(None), np.asarray(y).astype(object))
    elif sparse.issparse(y):
        y = y.toarray()
    elif not isinstance(y, np.ndarray) and (found := as_series(y, name)):
        columns, is_frame = found
        if len(columns) == 1:
            y = cells(columns[0])[:, None] if is_frame else cells(columns[0])
    labels = as_array(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
            DataConversionWarning,
            stacklevel=2,
        )
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"{name} must be 1-d, with one label a row; got the shape {labels.shape}.")
    if labels.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} must hold class labels.")
    if (
        labels.dtype.kind == "O"
        and (values := single_values(given := labels.tolist(), "A label")) is not given
    ):
        return _tightest(values)
    return labels


def read_labels(y: Tabular, skip: bool, name: str = "y") -> tuple[NDArray[Any], Mask | None]:
    """The labels, and the rows where one is missing."""
    labels = as_label_array(y, name)
    missing = np.zeros(len(labels), bool)
    fractions = np.zeros(len(labels), bool)
    if labels.dtype.kind == "f":
        missing = ~np.isfinite(labels)
        fractions = ~missing & (labels != np.floor(labels))
    elif labels.dtype.kind in "mM":
        missing = np.isnat(labels)
    elif labels.dtype.kind == "O":
        try:
            distinct = set(labels)
        except TypeError as error:
            raise TypeError(f"{name} has a label that cannot be a class ({error}).") from None
        if any(map(_is_gap, distinct)):
            missing = np.fromiter(map(_is_gap, labels), bool, len(labels))
        if any(map(_is_fraction, distinct)):
            fractions = np.fromiter(map(_is_fraction, labels), bool, len(labels))
    if fractions.any():
        row = int(fractions.argmax())
        raise InputError(
            f"Unknown label type: continuous. {name} has {labels[row]} at row {row}. Use a "
            "regressor, or pass the classes as whole numbers or text.",
            row=row,
        )
    if missing.any() and not skip:
        row = int(missing.argmax())
        raise InputError(
            f"{name} has no label at row {row} ({labels[row]}: None, NaN or infinity). "
            + (SKIP_ADVICE if name == "y" else "Remove it."),
            row=row,
        )
    return labels, missing if missing.any() else None


def _is_gap(label: object) -> bool:
    return is_missing(label) or (isinstance(label, float | np.floating) and math.isinf(label))


def _is_fraction(label: object) -> bool:
    return isinstance(label, float | np.floating) and math.isfinite(label) and bool(label % 1)


def _joined(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
    if len(old) == 0:
        return new
    if old.dtype.kind == new.dtype.kind:
        return np.concatenate([old, new])
    return _tightest([*label_keys(old), *label_keys(new)])


def label_keys(labels: NDArray[Any]) -> list[Hashable]:
    # tolist() would turn dates of nanosecond precision into integers.
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def _instant(label: object) -> Hashable:
    """One key for a time or a duration, whichever library spells it; None for other labels."""
    if not isinstance(label, dt.date | dt.timedelta | np.datetime64 | np.timedelta64):
        return None
    if isinstance(label, dt.datetime) and label.tzinfo is not None:
        label = label.astimezone(dt.timezone.utc).replace(tzinfo=None)  # As a frame's column is.
    kind = "m" if isinstance(label, dt.timedelta | np.timedelta64) else "M"
    exact = np.array(getattr(label, "asm8", label), f"{kind}8")  # pandas keeps nanoseconds there.
    seconds = exact.astype(f"{kind}8[s]")
    return kind, int(seconds.astype(np.int64)), float((exact - seconds) / np.timedelta64(1, "s"))


class Classes:
    """The classes of a model; never changed once made.

    The core numbers classes in their order of arrival, so that a number keeps its meaning while
    the model learns. Callers see them sorted.
    """

    def __init__(self, labels: NDArray[Any] | None = None) -> None:
        self.labels = np.empty(0) if labels is None else labels
        self.keys = label_keys(self.labels)
        self.numbers = {key: number for number, key in enumerate(self.keys)}
        keys: list[Any] = self.keys
        try:
            order = sorted(range(len(keys)), key=keys.__getitem__)
        except TypeError:  # Mixed types have no order of their own.
            order = sorted(range(len(keys)), key=lambda i: (type(keys[i]).__name__, repr(keys[i])))
        self.order = np.array(order, dtype=np.intp)

    def __len__(self) -> int:
        return len(self.keys)

    @functools.cached_property
    def instants(self) -> dict[Hashable, int]:
        found = {_instant(key): number for number, key in enumerate(self.keys)}
        found.pop(None, None)
        return found

    def number_of(self, label: Hashable) -> int:
        """-1 for a label that is no class."""
        number = self.numbers.get(label)
        return self.instants.get(_instant(label), -1) if number is None else number

    def encode(self, labels: NDArray[Any]) -> tuple[Self, NDArray[np.int64]]:
        """These classes plus any new ones among the labels, and each label's number."""
        if labels.dtype.kind == "O":
            places = {key: i for i, key in enumerate(dict.fromkeys(labels))}
            # Numbers that gaps had forced into objects get their own dtype again.
            distinct = _tightest(list(places))
            distinct = distinct if distinct.dtype.kind in "biuf" else objects(list(places))
            inverse = np.fromiter(map(places.__getitem__, labels), np.intp, len(labels))
            arrivals = np.arange(len(distinct))
        else:
            distinct, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
            arrivals = np.argsort(first)
        keys = label_keys(distinct)
        new = [i for i in arrivals if self.number_of(keys[i]) < 0]
        classes = type(self)(_joined(self.labels, distinct[new])) if new else self
        return classes, np.array([classes.number_of(key) for key in keys], np.int64)[inverse]

    def in_order(self, values: Floats) -> Floats:
        """The core's columns, sorted by class."""
        return values.take(self.order, axis=1)

    def decode(self, numbers: NDArray[np.int64]) -> NDArray[Any]:
        """Labels for class numbers, where -1 stands for no label."""
        if (numbers >= 0).all():
            return self.labels[numbers]
        return _joined(self.labels, self._no_label())[numbers]

    def _no_label(self) -> NDArray[Any]:
        """A value that is no class, of the labels' own type if possible, so that metrics work."""
        kind = self.labels.dtype.kind
        if kind in "biuf":
            return np.array([next(n for n in itertools.count(-1, -1) if n not in self.numbers)])
        if kind in "mM":
            return np.array(["NaT"], self.labels.dtype)
        for empty in ("", b""):
            if empty not in self.numbers and all(isinstance(k, type(empty)) for k in self.keys):
                return np.array([empty], self.labels.dtype)
        return np.array([None])

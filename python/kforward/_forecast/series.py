"""The names of a panel's series. The core knows each by a number."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from kforward._base.errors import InputError
from kforward._data.frames import objects
from kforward._data.keys import Wholes, distinct_rows, group_keys, taken
from kforward._table.notes import shown
from kforward._table.raw import Raw
from kforward._table.reading import text_of
from kforward._table.values import CellError, Floats, Typed, Words

_KEPT_TYPES = {
    "Categorical",
    "String",
    *(f"{u}Int{bits}" for u in ("", "U") for bits in (8, 16, 32, 64)),
}


@dataclass(frozen=True)
class SeriesNames:
    """With no columns there is one series. Labels match by their text, so 7 in a frame is "7" in a
    file."""

    columns: list[str]
    types: list[Any]  # Of each column: narwhals' name for it, an enum's categories, or None.
    labels: list[list[Any]] = field(default_factory=list)  # Of each column, by series.

    @classmethod
    def of(cls, raw: Raw, places: Sequence[int]) -> "SeriesNames":
        dtypes = [getattr(raw.cells(place), "dtype", None) for place in places]
        types = [
            [*d.categories]
            if isinstance(d, nw.Enum)
            else str(d)
            if str(d) in _KEPT_TYPES
            else "Int64"
            if str(d) == "int64"
            else None
            for d in dtypes
        ]
        return cls([raw.shown_names[place] for place in places], types, [[] for _ in places])

    def __len__(self) -> int:
        return len(self.labels[0]) if self.columns else 1

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {texts: n for n, texts in enumerate(_texts(self.labels))}

    @cached_property
    def order(self) -> Wholes:
        """The series, sorted by their labels."""
        keys: list[Any] = [*zip(*self.labels, strict=True)] or [()]
        try:
            return np.array(sorted(range(len(self)), key=keys.__getitem__), np.int64)
        except TypeError:
            return np.array(sorted(range(len(self)), key=_texts(self.labels).__getitem__), np.int64)

    def read(
        self, raw: Raw, places: Sequence[int], times: Floats | None
    ) -> "tuple[Wholes, SeriesNames]":
        """Each row's series, and the names with the new ones. Those are numbered by their first
        time and then by their text, which no order of the rows changes."""
        if not self.columns:
            return np.zeros(len(raw), np.int64), self
        columns = [raw.cells(place) for place in places]
        columns = [
            objects(c.tolist()) if isinstance(c, Typed) and not isinstance(c, Words) else c
            for c in columns
        ]
        rows, codes = distinct_rows(
            group_keys([c.codes if isinstance(c, Words) else c for c in columns])
        )
        labels = [
            [c.texts[n] for n in c.codes[rows]] if isinstance(c, Words) else taken(c, rows)
            for c in columns
        ]
        try:
            texts = _texts(labels)
        except CellError as error:
            raise InputError(f"A label in the columns {self.columns} {error.fault}.") from None
        numbers = np.array([self._numbers.get(own, -1) for own in texts], np.int64)
        if not len(new := np.flatnonzero(numbers < 0)):
            return numbers[codes], self
        starts = np.zeros(len(rows)) if times is None else np.full(len(rows), np.inf)
        if times is not None:
            np.minimum.at(starts, codes, times)
        known, added = dict(self._numbers), []
        for _, own, n in sorted((float(starts[n]), texts[n], n) for n in new.tolist()):
            for name, text in zip(self.columns, own, strict=True):
                if not text.strip():
                    raise InputError(
                        f"{raw.title} has no series at {raw.cite(int(rows[n]))}, column "
                        f"{shown(name)}. Remove such rows, or give them a label.",
                        row=int(rows[n]),
                        column=name,
                    )
            if own not in known:
                known[own] = len(known)
                added.append(n)
            numbers[n] = known[own]
        longer = [
            old + [own[n] for n in added] for old, own in zip(self.labels, labels, strict=True)
        ]
        after = SeriesNames(self.columns, self.types, longer)
        vars(after)["_numbers"] = known
        return numbers[codes], after

    def find(self, labels: Sequence[object]) -> int | None:
        return self._numbers.get(tuple(map(text_of, labels)))

    @staticmethod
    def steps(series: Wholes) -> Floats:
        """Each row's number within its series."""
        order, steps = np.argsort(series, kind="stable"), np.empty(len(series))
        steps[order] = np.arange(len(series)) - np.searchsorted(series[order], series[order])
        return steps

    def worded(self, series: int) -> str:
        if not self.columns:
            return "the series"
        return "series " + ", ".join(shown(labels[series]) for labels in self.labels)

    def write(self, series: Wholes, library: Any) -> dict[str, Any]:
        """A narwhals series or, with no library, an array for each column."""
        written: dict[str, Any] = {}
        for name, kind, labels in zip(self.columns, self.types, self.labels, strict=True):
            kinds = set(map(type, labels))
            if len(kinds) > 1 or (kind == "String" and kinds != {str}):
                labels, kinds, kind = [*map(text_of, labels)], {str}, None
            if library is None:
                written[name] = (np.array(labels) if kinds <= {int, float} else objects(labels))[
                    series
                ]
                continue
            own = nw.new_series(name, labels, backend=library)
            if isinstance(kind, list) and library != "pyarrow":
                own = own.cast(nw.Enum([*dict.fromkeys(kind + labels)]))
            elif kind == "Categorical" and (library == "pandas" or kinds == {str}):
                own = own.cast(nw.Categorical)
            elif isinstance(kind, str) and "Int" in kind and kinds == {int}:
                limits = np.iinfo(kind.lower())
                if limits.min <= min(labels) and max(labels) <= limits.max:
                    own = own.cast(getattr(nw, kind))
            written[name] = nw.maybe_reset_index(own[series])
        return written


def _texts(labels: list[list[Any]]) -> list[tuple[str, ...]]:
    texts = [own if set(map(type, own)) <= {str} else [*map(text_of, own)] for own in labels]
    return [*zip(*texts, strict=True)]

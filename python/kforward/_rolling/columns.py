"""The arguments of `rolling` as single columns, which are views of the caller's where possible."""

import sys
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray
from scipy import sparse

from kforward._base.errors import InputError, Part, Setting
from kforward._data import arrays
from kforward._data.frames import Tabular, as_series, objects
from kforward._table.notes import shown
from kforward._table.raw import Raw, read_table


@dataclass(frozen=True)
class Given:
    """One column of an argument."""

    argument: str
    name: Hashable  # Its number if it has none, or None if it is the whole argument.
    cells: Any  # A narwhals series, a 1-d array, or a file's Times.
    position: int | None = None  # Among the columns of X, if it is one of them.
    cite: Callable[[int], str] = "row {}".format

    def error(self, fault: str, row: int, *remedy: Part) -> InputError:
        place = self.cite(row) + f", column {self.name!r}" * (self.name is not None)
        cause = f", at {place}, {fault}." + " " * bool(remedy)
        return InputError(Setting(self.argument), cause, *remedy, row=row, column=self.name)

    def numbers(self) -> NDArray[Any]:
        """float32 or float64, with NaN in a gap."""
        values = self.cells
        if isinstance(values, nw.Series):
            if not values.dtype.is_float():
                return arrays.as_floats(values.to_frame().to_native(), self.argument)[:, 0]
            values = values.to_numpy()
        return arrays.as_floats(values, self.argument, None if self.name is None else [self.name])


def split(values: Tabular, argument: str, numeric: bool = True) -> tuple[list[Given], bool]:
    """The columns, and whether they came as a table rather than as one column."""
    if hasattr(values, "to_series") and not hasattr(values, "columns"):  # A pandas index.
        values = values.to_series()
    pandas = sys.modules.get("pandas")
    if pandas and not numeric and isinstance(values, pandas.api.extensions.ExtensionArray):
        values = pandas.Series(values)  # NumPy would round whole numbers that have a gap.
    if isinstance(values, Raw | Mapping) and not sparse.issparse(values):
        raw = read_table(values)
        parts = [
            objects(c) if isinstance(c, list) else c
            for c in map(raw.cells, range(len(raw.columns)))
        ]
        pairs = zip(raw.names or (), parts, strict=True)
        return [Given(argument, *pair, cite=raw.cite) for pair in pairs], True
    if found := as_series(values, argument):
        columns, is_table = found
        named = [None if series.name == "" else series.name for series in columns]
        return [Given(argument, *each) for each in zip(named, columns, strict=True)], is_table
    if values is None or isinstance(values, str):
        kind = type(values).__name__
        raise TypeError(f"{argument} must be an array, a series or a dataframe; got {kind}.")
    if numeric:
        array = arrays.as_floats(values, argument)
    elif isinstance(values, list | tuple):
        array = objects(values)
    elif isinstance(values, np.ma.MaskedArray):
        array = objects(values.tolist())
    else:
        array = np.asarray(values)
    if array.ndim not in (1, 2):
        raise InputError(f"{argument} must be 1-d or 2-d; got the shape {array.shape}.")
    if array.ndim == 1:
        return [Given(argument, None, array)], False
    return [Given(argument, number, column) for number, column in enumerate(array.T)], True


class Source:
    """X, from whose columns the other arguments may take theirs by name."""

    def __init__(self, X: Tabular) -> None:
        self._columns = split(X, "X")[0]
        self._taken: set[int] = set()
        self.index = _index(X, "X")
        self.rows = len(X if isinstance(X, Raw) else self.features()[0].cells)

    def features(self) -> list[Given]:
        """The columns that nothing else has taken."""
        left = [each for at, each in enumerate(self._columns) if at not in self._taken]
        if not left:
            raise InputError("X has no column left to use as a feature. Pass at least one.")
        return left

    def require_numbers(self) -> None:
        for each in self.features():
            dtype = each.cells.dtype if isinstance(each.cells, nw.Series) else nw.Float64()
            if dtype.is_temporal() or isinstance(dtype, nw.Categorical | nw.Enum):
                kind, role = (
                    ("dates or durations", "time") if dtype.is_temporal() else ("categories", "by")
                )
                raise InputError(
                    f"X has {kind} in column {each.name!r}, which would be a feature. Name it as ",
                    *(Setting(role), ", leave it out, or convert it to numbers."),
                    column=each.name,
                )

    def take(self, values: Tabular, argument: str, numeric: bool) -> tuple[list[Given], bool]:
        """As `split`, for an argument that may also be a name or a list of names."""
        if isinstance(values, str):
            return [self._named(values, argument)], False
        if self._are_names(values):
            return [self._named(name, argument) for name in values], True
        index = _index(values, argument)
        columns, is_table = split(values, argument, numeric)
        if not columns:
            raise InputError(f"{argument} has no columns. Pass at least one.")
        arrays.require_length(np.broadcast_to(0, len(columns[0].cells)), self.rows, argument)
        if self.index is None:
            self.index = index
        elif index is not None and not index.equals(self.index):
            raise InputError(
                f"{argument} has another index than X, so their rows may not match. Align them, or "
                f"pass {argument}.to_numpy() to match them by position."
            )
        return columns, is_table

    def take_one(self, values: Tabular, argument: str, numeric: bool) -> Given:
        columns = self.take(values, argument, numeric)[0]
        if len(columns) > 1:
            raise InputError(f"{argument} must be one column; got {len(columns)}.")
        return columns[0]

    def _are_names(self, values: Tabular) -> bool:
        """A list of text may also hold a value for each row."""
        if not (isinstance(values, list | tuple) and values):
            return False
        if not all(isinstance(value, str) for value in values):
            return False
        known = {each.name for each in self._columns} | {*getattr(self.index, "names", ())}
        has_names = any(isinstance(name, str) for name in known)
        return known.issuperset(values) or (
            has_names and len(values) <= min(len(known), self.rows - 1)
        )

    def _named(self, name: str, argument: str) -> Given:
        found = [at for at, each in enumerate(self._columns) if each.name == name]
        if len(found) == 1:
            self._taken.add(found[0])
            return replace(self._columns[found[0]], argument=argument, position=found[0])
        if not found and name in getattr(self.index, "names", ()):
            return split(self.index.get_level_values(name), argument)[0][0]
        names = [shown(each.name) for each in self._columns[:20] if isinstance(each.name, str)]
        raise InputError(
            Setting(argument, name),
            f" names {len(found) or 'no'} column{'s' * bool(found)} of X, ",
            f"which has {', '.join(names)}." if names else "whose columns have no names.",
            column=name,
        )


def _index(values: Tabular, argument: str) -> Any:
    if isinstance(values, Mapping):
        indices = {name: c.index for name, c in values.items() if is_pandas_series(c)}
        first = next(iter(indices), None)
        for name, index in indices.items():
            if not index.equals(indices[first]):
                raise InputError(
                    f"Column {shown(name)} of {argument} has another index than {shown(first)}, so "
                    f"their rows may not match. Align them, as pandas.DataFrame({argument}) does.",
                    column=name,
                )
        return indices.get(first)
    return values.index if is_pandas_dataframe(values) or is_pandas_series(values) else None

"""Whatever holds a table in Python, seen as columns of cells that are read a block at a time."""

import datetime as dt
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray
from scipy import sparse

from kforward._base.errors import InputError
from kforward._data import arrays
from kforward._data.frames import Tabular, as_array, as_series, column_names, single_values
from kforward._table.notes import shown
from kforward._table.reading import as_list, is_period

UNNAMED_INDEX = "index"  # As reset_index calls it.


@dataclass(frozen=True)
class _Field:
    """One key of a list of dicts."""

    rows: Sequence[Mapping[str, object]]
    key: str

    def __getitem__(self, rows: slice) -> Sequence[object]:
        return single_values([row.get(self.key) for row in self.rows[rows]])


@dataclass(frozen=True)
class Level:
    """One level of a pandas index."""

    name: str | None
    has_times: bool
    read: Callable[[], Any]  # Its cells, which most calls never need.

    def stands_for(self, time: str | None) -> bool:
        """A new index of times, and a row's own label, seldom come with a name."""
        return self.has_times and (self.name is None or time == UNNAMED_INDEX)


@dataclass(frozen=True)
class Raw:
    """The ``rows`` of a table. Messages count them as the caller does, or by ``places``."""

    names: tuple[str, ...] | None
    # Each can be sliced, which gives an array, a list, a narwhals series, or typed values.
    columns: Sequence[Any]
    rows: range
    from_dicts: bool = False  # Then a column that is left out is a gap.
    index: tuple["Level", ...] = ()  # Of pandas: the levels that have a name, or hold times.
    title: str = "X"
    places: tuple[str, Any] | None = None  # Such as "line", and an array of each row's number.
    encoder: Any = None  # For a model that has none yet, if the source knows its columns best.

    def __len__(self) -> int:
        return len(self.rows)

    def cut(self, start: int, stop: int) -> "Raw":
        return replace(self, rows=self.rows[start:stop])

    def in_order(self, order: NDArray[np.intp]) -> "Raw":
        """A copy with the rows in that order, by which its messages count them."""

        def taken(cells: Any) -> Any:
            return [cells[row] for row in order] if isinstance(cells, list) else cells[order]

        index = [replace(level, read=partial(taken, level.read())) for level in self.index]
        columns = [taken(self.cells(n)) for n in range(len(self.columns))]
        return replace(self, columns=columns, rows=range(len(order)), index=tuple(index))

    def blocks(self, size: int) -> Iterator["Raw"]:
        return (self.cut(start, start + size) for start in range(0, len(self), size))

    def cells(self, column: int | None) -> Any:
        if column is None:
            return [None] * len(self)
        own = self.columns[column]
        if isinstance(own, nw.Series) and len(own) == len(self):  # Its slices are slow.
            return own
        return own[self.rows.start : self.rows.stop]

    def cite(self, row: int) -> str:
        row = self.rows[row]
        return f"{self.places[0]} {self.places[1][row]}" if self.places else f"row {row}"

    def bad_cell(self, row: int, place: int | None, name: str, fault: str) -> str:
        """The sentence that shows a cell, says where it is, and what is wrong with it."""
        (cell,) = as_list(self.cut(row, row + 1).cells(place))
        where = f"{self.cite(row)}, column {shown(name)}"
        return f"{self.title} has {shown(cell)} at {where}, which {fault}."

    @property
    def shown_names(self) -> tuple[str, ...]:
        return self.names or tuple(f"x{n}" for n in range(len(self.columns)))

    def with_index(self, names: Iterable[object], time: str | None) -> "Raw":
        """With the index's levels as last columns, where they are wanted and no column is."""
        if not self.index:
            return self
        absent = {*names, time} - {*self.shown_names, None}
        taken = {level.name: level for level in self.index if level.name and level.name in absent}
        stand_ins = [level for level in self.index if time in absent and level.stands_for(time)]
        if time and stand_ins:
            taken.setdefault(time, stand_ins[0])
        if not taken:
            return self
        columns = [*self.columns, *(_sliceable(level.read()) for level in taken.values())]
        return replace(self, names=(*self.shown_names, *taken), columns=columns)

    def time_in_index(self) -> str | None:
        """What to call the index's first level of times, unless a column has that name."""
        names = (level.name or UNNAMED_INDEX for level in self.index if level.has_times)
        return next((name for name in names if name not in self.shown_names), None)


def read_table(X: Tabular) -> Raw:
    """From a frame, an array, a list of rows or of dicts, a dict of columns, or a dict of cells."""
    if isinstance(X, Raw):
        return X
    if isinstance(X, Mapping) and not sparse.issparse(X):
        return _of_columns(X) if any(map(_is_column, X.values())) else _of_dicts([X])
    if isinstance(X, list | tuple) and X:
        if isinstance(X[0], Mapping):
            return _of_dicts(X)
        if all(map(_is_column, X)):
            return _of_lists(X)
    if is_pandas_dataframe(X):
        index = _levels(X.index)
        _require_shape((len(X), X.shape[1] + len(index)))
        columns = [_sliceable(column) for _, column in X.items()]
        return Raw(column_names(X), columns, range(len(X)), index=index)
    if not isinstance(X, np.ndarray) and (found := as_series(X, "X")) and found[1]:
        _require_shape((len(X), len(found[0])))
        return Raw(column_names(X), found[0], range(len(X)))
    return _of_array(X)


def read_row(x: Tabular) -> Raw:
    """One row: a dict, a list, a 1-d array, a pandas series, or a table of one row."""
    if is_pandas_series(x) and all(isinstance(key, str) for key in x.index):
        is_timed = isinstance(x.name, dt.date) or is_period(x.name)
        index = (Level(None, True, lambda: [x.name]),) if is_timed else ()
        raw = Raw(tuple(x.index), [[cell] for cell in x.tolist()], range(1), index=index)
    elif isinstance(x, Mapping):
        raw = _of_dicts([x])
    elif isinstance(x, np.ndarray) and x.ndim == 1 and not x.dtype.names:
        raw = _of_array(x[None])
    elif _is_column(x) and len(x) and not any(isinstance(c, Mapping) or _is_column(c) for c in x):
        raw = _of_lists([x])
    else:
        raw = read_table(x)
    if len(raw) != 1:
        raise InputError(f"x must be one row; got {len(raw):,}.")
    return replace(raw, title="x")


def _levels(index: Any) -> tuple[Level, ...]:
    levels = []
    for n, values in enumerate(getattr(index, "levels", [index])):
        name = values.name if isinstance(values.name, str) and values.name else None
        has_times = values.inferred_type in ("datetime64", "datetime", "date", "period")
        if name or has_times:
            levels.append(Level(name, has_times, partial(index.get_level_values, n)))
    return tuple(levels)


def _is_column(value: object) -> bool:
    if isinstance(value, list | tuple | range):
        return True
    return (
        getattr(value, "ndim", None) == 1
        or nw.dependencies.is_into_series(value)
        or (type(value).__module__.startswith("pyarrow") and hasattr(value, "null_count"))
    )


def _sliceable(column: Any) -> Any:
    if isinstance(column, np.ma.MaskedArray):
        return column.tolist()
    if isinstance(column, np.ndarray | list):
        return column
    if type(column).__module__.startswith("pandas"):  # An index or an array keeps its type.
        column = column if is_pandas_series(column) else sys.modules["pandas"].Series(column)
    if (
        is_pandas_series(column)
        and isinstance(kind := column.dtype, np.dtype)
        and kind.kind in "biuf"
    ):
        return column.to_numpy()  # A view, which spares each call narwhals' time.
    found = as_series(column, "X")
    return found[0][0] if found else single_values(list(column))


def _text_keys(keys: Iterable[object]) -> tuple[str, ...]:
    names = tuple(keys)
    for key in names:
        if not isinstance(key, str):
            raise TypeError(f"The key {key!r:.60} is not text. Pass lists, or name the columns.")
    return tuple(map(str, names))


def _of_dicts(rows: Sequence[Any]) -> Raw:
    if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        row = next(n for n, each in enumerate(rows) if not isinstance(each, Mapping))
        found = type(rows[row]).__name__
        raise InputError(f"X has a {found} at row {row}, but a dict at row 0.", row=row)
    names = _text_keys(dict.fromkeys(chain.from_iterable(rows)))
    return Raw(names, [_Field(rows, name) for name in names], range(len(rows)), from_dicts=True)


def _of_columns(table: Mapping[Any, Any]) -> Raw:
    names = _text_keys(table)
    first = next(name for name in names if _is_column(table[name]))
    for name, column in table.items():
        if not _is_column(column) or len(column) != len(table[first]):
            found = f"{len(column):,} values" if _is_column(column) else "a single value"
            raise InputError(
                f"X has {found} in column {shown(name)}, but {len(table[first]):,} in column "
                f"{shown(first)}. Give each column one value for each row.",
                column=name,
            )
    return Raw(names, [*map(_sliceable, table.values())], range(len(table[first])))


def _of_lists(rows: Sequence[Any]) -> Raw:
    if len(set(map(len, rows))) > 1:
        raise InputError(arrays.describe_ragged(rows, "X"))
    _require_shape((len(rows), len(rows[0])))
    return Raw(
        None, [single_values([*cells]) for cells in zip(*rows, strict=True)], range(len(rows))
    )


def _of_array(X: Tabular) -> Raw:
    if X is None or isinstance(X, str | Iterator):
        raise TypeError(f"X must be a table; got {type(X).__name__}.")
    names = column_names(X)
    if sparse.issparse(X):
        X = X.toarray()
    elif not isinstance(X, np.ma.MaskedArray):
        X = np.asarray(X, object) if isinstance(X, list | tuple) else as_array(X)
    if X.dtype.names and X.ndim == 1:
        return _of_columns({name: X[name] for name in X.dtype.names})
    _require_shape(X.shape)
    if X.dtype.kind == "c":
        raise InputError("Complex data not supported: X must hold real numbers.")
    return Raw(names, [*map(_sliceable, X.T)], range(len(X)))


def _require_shape(shape: tuple[int, ...]) -> None:
    arrays.as_table(np.broadcast_to(0.0, shape), may_be_empty=True)

"""Rows grouped by the values of some columns, each a narwhals series, an array or a list."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from kforward._data import arrays
from kforward._data.frames import cells, is_whole, objects

Wholes: TypeAlias = NDArray[np.int64]


def keys_of(values: Any) -> Wholes:
    """A whole number for each distinct value. All gaps share one."""
    if isinstance(values, list):
        values = objects(values)
    if isinstance(values, nw.Series):
        is_plain = is_whole(values.dtype) and values.null_count() == 0
        values = values.to_numpy() if is_plain else _codes(values)
    if values.dtype.kind in "biumM":
        return np.asarray(values.astype(np.int64, copy=False))
    if values.dtype.kind == "f":  # Adding 0 makes -0 and 0 one value.
        return np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0).view(np.int64)
    # Rows of a group often lie together, and then only the first needs looking up.
    starts = np.arange(len(values))
    if values.dtype.kind != "O":
        starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])
    heads = values[starts].tolist()
    codes = {key: n for n, key in enumerate(dict.fromkeys(heads))}
    codes.update({key: -1 for key in codes if arrays.is_missing(key)})
    found = np.fromiter(map(codes.__getitem__, heads), np.int64, len(heads))
    return np.repeat(found, np.diff(starts, append=len(values)))


def _codes(series: "nw.Series[Any]") -> NDArray[Any]:
    """Each library numbers its own text far faster than Python could."""
    native = series.to_native()
    if series.implementation.is_pandas():
        return np.asarray(native.factorize()[0])
    if series.dtype != nw.String and not isinstance(series.dtype, nw.Categorical | nw.Enum):
        return cells(series)
    if series.implementation.is_polars():
        coded = series.cast(nw.Categorical).to_native() if series.dtype == nw.String else native
        return np.asarray(coded.to_physical().cast(int).fill_null(-1))
    text = series.cast(nw.String).to_arrow()
    return np.asarray(text.dictionary_encode().indices.fill_null(-1))


def group_keys(columns: Sequence[Any]) -> Wholes:
    keys = keys_of(columns[0])
    for column in columns[1:]:
        outer, inner = (np.unique(part, return_inverse=True)[1] for part in (keys, keys_of(column)))
        keys = outer.astype(np.int64) * len(keys) + inner
    return keys


def rows_by_group(keys: Wholes) -> list[NDArray[np.intp]]:
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def distinct_rows(keys: Wholes) -> tuple[Wholes, Wholes]:
    """The first row of each distinct key, and each row's place among those."""
    starts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))  # Equal keys often lie together.
    _, firsts, places = np.unique(keys[starts], return_index=True, return_inverse=True)
    return starts[firsts], np.repeat(places, np.diff(starts, append=len(keys)))


def taken(column: Any, rows: Wholes) -> list[Any]:
    """Some cells, as Python's own objects."""
    if isinstance(column, list):
        return [
            cell.item() if isinstance(cell := column[row], np.number | np.str_) else cell
            for row in rows.tolist()
        ]
    if isinstance(column, nw.Series):
        return (
            column if len(rows) == len(column) and (np.diff(rows) > 0).all() else column[rows]
        ).to_list()
    is_time = column.dtype.kind in "mM"
    return list(
        (column[rows].astype(f"{column.dtype.kind}8[us]") if is_time else column[rows]).tolist()
    )

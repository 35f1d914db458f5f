"""The one way in for dataframes and series, so that each library's nulls, categories and chunks
mean the same."""

import datetime as dt
import math
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import (
    is_pandas_dataframe,
    is_pandas_series,
    is_polars_dataframe,
    is_polars_lazyframe,
)
from numpy.typing import NDArray

from kforward._base.errors import InputError

# What a caller may hand over: an array, a list, a sparse matrix, or any library's frame or series.
Tabular: TypeAlias = Any
Series: TypeAlias = "nw.Series[Any]"

_WIDE_INTEGERS = (nw.Int128, nw.UInt128)
_RAW_CELLS = (str, dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64)
_NAMELESS = (np.ndarray, list, dict)  # Asking narwhals takes longer than a short call's work.


@dataclass(frozen=True)
class NamedTable:
    """An array with column names, read like a dataframe."""

    values: NDArray[Any]
    columns: tuple[str, ...] | None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.values, dtype)


def objects(values: Sequence[object]) -> NDArray[np.object_]:
    return np.fromiter(values, dtype=object, count=len(values))


def as_array(values: Any) -> NDArray[Any]:
    """NumPy cannot read a tensor that is on another device, or that has a gradient."""
    try:
        return np.asarray(values)
    except (RuntimeError, TypeError):
        if isinstance(values, list | tuple):
            return np.asarray([*map(as_array, values)])
        if not hasattr(values, "tolist"):
            raise
        return np.asarray(values.tolist())


def single_values(cells: Sequence[Any], what: str = "A cell") -> Sequence[Any]:
    """An array or a tensor that holds one value is that value. ``cells`` itself if it has none."""
    examples = dict(zip(map(type, cells), cells, strict=True)).items()
    kinds = {k for k, cell in examples if hasattr(cell, "shape") and not issubclass(k, np.generic)}
    return [_only_value(c, what) if type(c) in kinds else c for c in cells] if kinds else cells


def _only_value(array: Any, what: str) -> object:
    if math.prod(array.shape) != 1:
        raise InputError(f"{what} has the shape {tuple(array.shape)}, but must be a single value.")
    value = (array if isinstance(array, np.ndarray) else as_array(array)).reshape(1)[0]
    return value.item() if isinstance(value, np.number | np.bool_) else value


def column_names(table: Tabular) -> tuple[str, ...] | None:
    """A dataframe's column names if they are all text, and otherwise None."""
    if type(table) is NamedTable:
        return table.columns
    if isinstance(table, _NAMELESS) or is_pandas_series(table) or is_polars_lazyframe(table):
        return None
    # On the type, since pandas offers each column as an attribute.
    attribute = "column_names" if hasattr(type(table), "column_names") else "columns"
    names: Any = getattr(table, attribute, None)
    names = names.tolist() if hasattr(names, "tolist") else names  # pandas is slow to iterate.
    if names is None or len(names) == 0:
        return None
    if (kinds := set(map(type, names))) == {str}:
        return tuple(names)
    return tuple(map(str, names)) if all(issubclass(kind, str) for kind in kinds) else None


def _wrapped(values: Tabular, name: str) -> Any:
    """A narwhals frame or series; anything else as it came."""
    if is_polars_lazyframe(values):
        raise TypeError(f"{name} is a LazyFrame, which has no rows yet. Pass {name}.collect().")
    if arrow := sys.modules.get("pyarrow"):
        if isinstance(values, arrow.Array):
            values = arrow.chunked_array([values])
        elif isinstance(values, arrow.RecordBatch):
            values = arrow.Table.from_batches([values])
    return nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)


def as_series(values: Tabular, name: str) -> "tuple[list[Series], bool] | None":
    """The columns of a frame or series, and whether it is a frame. None for anything else."""
    if is_pandas_dataframe(values):  # pandas allows repeated names, which narwhals does not.
        return [_wrapped(column, name) for _, column in values.items()], True
    wrapped = _wrapped(values, name)
    if isinstance(wrapped, nw.DataFrame):
        return [wrapped.get_column(column) for column in wrapped.columns], True
    return ([wrapped], False) if isinstance(wrapped, nw.Series) else None


def is_categorical(series: Series) -> bool:
    return isinstance(series.dtype, nw.Categorical | nw.Enum)


def is_raw(values: Tabular) -> bool:
    """Whether it is a frame, or a row by name, that has text, categories or times."""
    if isinstance(values, Mapping) or is_pandas_series(values):
        return any(_is_raw_cell(cell) for _, cell in values.items())
    if isinstance(values, np.ndarray | list) or _has_only_numbers(values):
        return False
    columns, is_frame = as_series(values, "X") or ([], False)
    return is_frame and any(map(_is_raw_column, columns))


def _is_raw_column(series: Series) -> bool:
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        return False
    is_declared = is_categorical(series) or series.dtype.is_temporal()
    return is_declared or any(map(_is_raw_cell, series.to_list()))


def _is_raw_cell(cell: object) -> bool:
    return isinstance(cell, _RAW_CELLS) or hasattr(cell, "to_timestamp")  # A period of pandas.


def _has_only_numbers(values: Tabular, name: str = "X") -> bool:
    """Whether it is a frame whose types say so. Each type is looked at once, since going through
    the columns takes longer than learning a small frame."""
    if is_pandas_dataframe(values):
        dtypes = set(values.dtypes.to_numpy())
        return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    kinds: Iterable[Any]
    if is_polars_dataframe(values):
        kinds = set(map(type, values.dtypes))
        if kinds <= {(polars := sys.modules["polars"]).Float64, polars.Float32, polars.Int64}:
            return bool(kinds)
    frame = _wrapped(values, name)
    kinds = frame.schema.values() if isinstance(frame, nw.DataFrame) else ()
    return bool(kinds) and all(kind.is_float() or is_whole(kind) for kind in kinds)


def is_whole(dtype: object) -> bool:
    """Whether it is a type of integers that NumPy has too."""
    return isinstance(dtype, nw.dtypes.IntegerType) and not isinstance(dtype, _WIDE_INTEGERS)


def cells(series: Series) -> NDArray[Any]:
    """The values, with categories decoded. Gaps are NaN among floats and NaT among times; otherwise
    they make every cell an object, so that whole numbers stay whole."""
    dtype = series.dtype
    if isinstance(dtype, _WIDE_INTEGERS):
        if not series.is_between(-(2**63) if dtype.is_signed_integer() else 0, 2**63 - 1).all():
            return objects(series.to_list())
        series = series.cast(nw.Int64)
    # Arrow's own conversion of an encoded column reads its nulls as values.
    encoded = is_categorical(series) or dtype == nw.Unknown
    if (encoded and not series.implementation.is_pandas_like()) or (
        not (dtype.is_float() or isinstance(dtype, nw.Date | nw.Datetime | nw.Duration))
        and series.null_count() > 0
    ):
        return objects(series.to_list())
    return series.to_numpy()


def factorized(series: Series) -> tuple[list[Any], NDArray[np.intp]] | None:
    """The distinct cells of a typed column of text, in their order of arrival, and each row's place
    among them. None for any other column."""
    if not (series.dtype == nw.String or is_categorical(series)):
        return None
    if series.implementation.is_pandas():
        if (own := series.to_native()).dtype == object:  # Its cells may be anything.
            return None
        codes, distinct = own.factorize(use_na_sentinel=False)
        return distinct.tolist(), codes
    if series.dtype != nw.String or series.null_count() > 0:
        return None
    texts = series.unique(maintain_order=True).to_list()
    places = series.replace_strict(texts, [*range(len(texts))], return_dtype=nw.Int64)
    return texts, places.to_numpy()


def frame_values(
    values: Tabular, name: str, convert: Callable[[NDArray[Any], Hashable], NDArray[Any]]
) -> Tabular:
    """A frame or series as an array, through ``convert(cells, column)``; anything else as it is."""
    if _has_only_numbers(values, name):
        is_native = is_pandas_dataframe(values) or is_polars_dataframe(values)
        numbers = (values if is_native else _wrapped(values, name)).to_numpy()
        # pandas makes objects of truth values beside numbers.
        return values.to_numpy(np.float64) if numbers.dtype == object else numbers
    if (found := as_series(values, name)) is None:
        return values
    columns, is_frame = found
    converted = []
    for series in columns:
        if series.dtype.is_temporal():
            raise InputError(
                f"{name} has dates or durations in column {series.name!r}. Convert them to "
                "numbers, such as seconds.",
                column=series.name,
            )
        own = series.to_numpy() if is_whole(series.dtype) else cells(series)
        converted.append(convert(own, series.name if is_frame else None))
    if not is_frame:
        return converted[0]
    return np.column_stack(converted) if converted else np.empty((len(values), 0))

"""From whatever the caller has to rows that the core can read, with errors that name the cell."""

import functools
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kforward._base.core import native

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
# A 2-d float32 or float64 array in any layout, or a SciPy CSR matrix of float64.
Table: TypeAlias = Any

LARGEST_WEIGHT = 1e50
SKIP_ADVICE = "Remove or fill in such rows, or pass on_missing='skip'."


def for_core(table: Table) -> Any:
    """The form in which the compiled module takes a table."""
    if isinstance(table, np.ndarray):
        return table
    indices, starts = (np.ascontiguousarray(a, np.int64) for a in (table.indices, table.indptr))
    return np.ascontiguousarray(table.data), indices, starts, table.shape[1]


def is_missing(value: object) -> bool:
    """None, NaN, NaT, pandas' NA, or NumPy's masked constant."""
    if value is None or value is np.ma.masked:
        return True
    if "pandas" in sys.modules and value is sys.modules["pandas"].NA:
        return True
    differs = value != value
    return isinstance(differs, bool | np.bool_) and bool(differs)


def _convert_cell_by_cell(values: NDArray[Any], name: str) -> Floats:
    """The slow way, for arrays that NumPy could not convert: fills gaps or finds the culprit."""
    converted = np.empty(values.shape)
    for index, value in np.ndenumerate(values):
        try:
            converted[index] = math.nan if is_missing(value) else float(value)
        except OverflowError:
            converted[index] = math.inf
        except (TypeError, ValueError) as error:
            place = ", ".join(f"{a} {i}" for a, i in zip(("row", "column"), index, strict=False))
            shown = value.item() if isinstance(value, np.generic) else value
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(
                f"{name} has {shown!r} at {place or 'row 0'}, which is not a number ({error}). "
                "Encode text, categories and dates as numbers."
            ) from None
    return converted


def as_floats(values: Any, name: str) -> NDArray[Any]:
    """A float32 or float64 array, with NaN for missing values. Copies only if it must."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, as_floats(values.filled(0), name))
    if sparse.issparse(values):
        values = values.toarray()
    elif not isinstance(values, np.ndarray):
        values = _frame_values(values, name)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(_describe_ragged(values, name)) from None
    if array.dtype in (np.float64, np.float32):
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind in "mMV":
        raise ValueError(
            f"{name} has the dtype {array.dtype}. Convert dates, durations and records to numbers."
        )
    try:
        with np.errstate(over="ignore"):
            return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        return _convert_cell_by_cell(array, name)


def _describe_ragged(rows: Any, name: str) -> str:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    row = next((i for i, length in enumerate(lengths) if length != lengths[0]), None)
    if row is None:
        return f"{name} has cells that are not single numbers. Give each row one number a column."
    return (
        f"{name} has {lengths[row]} values at row {row}, but {lengths[0]} at row 0. "
        "Give every row the same length."
    )


def _frame_values(values: Any, name: str) -> Any:
    """The cells of a dataframe or series of any library; anything else as it came."""
    if nw.dependencies.is_pandas_dataframe(values) or nw.dependencies.is_pandas_series(values):
        # pandas allows repeated and unnamed columns, which narwhals does not.
        dtypes = values.dtypes.items() if values.ndim == 2 else [(values.name, values.dtype)]
        dates = [column for column, dtype in dtypes if dtype.kind in "mM"]
        frame = values
    else:
        frame = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
        if isinstance(frame, nw.Series):
            schema = {frame.name: frame.dtype}
        elif isinstance(frame, nw.DataFrame):
            schema = dict(frame.schema)
        else:
            return values
        dates = [column for column, dtype in schema.items() if dtype.is_temporal()]
    if dates:
        raise ValueError(
            f"{name} has dates or durations in column {dates[0]!r}. Convert them to numbers, such "
            "as seconds."
        )
    return frame.to_numpy()


def column_names(table: Any) -> tuple[str, ...] | None:
    """A dataframe's column names if they are all text, and otherwise None."""
    if isinstance(table, np.ndarray):
        return None
    names = getattr(table, "column_names", None) or getattr(table, "columns", None)
    if names is None or len(names) == 0 or not all(isinstance(name, str) for name in names):
        return None
    return tuple(str(name) for name in names)


def as_table(values: Any, name: str = "X") -> Table:
    if sparse.issparse(values) and values.ndim == 2:
        if values.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
        table = sparse.csr_matrix(values, dtype=np.float64)
    elif values is None or isinstance(values, str | Mapping):
        raise TypeError(f"{name} must be an array or a dataframe; got {type(values).__name__}.")
    else:
        table = as_floats(values, name)
    if table.ndim > 0 and table.shape[0] == 0:
        raise ValueError(f"{name} has no rows (shape={table.shape}). Pass at least one row.")
    if table.ndim != 2:
        raise ValueError(
            f"{name} must be 2-d, with a row for each sample; got the shape {table.shape}. Reshape "
            f"your data with {name}.reshape(-1, 1) for one feature or {name}.reshape(1, -1) for "
            "one row."
        )
    if table.shape[1] == 0:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    return table


def column_order(
    given: Sequence[str] | None, known: Sequence[str] | None, name: str
) -> list[int] | None:
    """Where each known column is among the given ones, or None if they need no reordering."""
    if given is None or known is None or tuple(given) == tuple(known):
        return None
    positions = {column: i for i, column in enumerate(given)}
    expected = set(known)
    faults = []
    if missing := [column for column in known if column not in positions]:
        faults.append(f"lacks the columns {missing[:10]}")
    if extra := [column for column in given if column not in expected]:
        faults.append(f"has the unknown columns {extra[:10]}")
    if not faults and (len(positions) < len(given) or len(expected) < len(known)):
        faults.append("repeats column names, in another order than before")
    if faults:
        raise ValueError(
            f"{name} {' and '.join(faults)}. The feature names should match those that the model "
            "learned; their order is free."
        )
    return [positions[column] for column in known]


@dataclass(frozen=True)
class Columns:
    """The inputs that a model learned from."""

    count: int
    names: tuple[str, ...] | None

    def read(self, values: Any, owner: str, name: str = "X") -> Table:
        """A table in the learned order. Dataframes are matched by name, the rest by position."""
        order = column_order(column_names(values), self.names, name)
        table = as_table(values, name)
        if table.shape[1] != self.count:
            raise ValueError(
                f"{name} has {table.shape[1]} features, but {owner} is expecting {self.count} "
                "features as input. Pass the columns that it learned, or call fit to start again."
            )
        return table if order is None else table[:, order]

    def export(self) -> dict[str, Any]:
        names = None if self.names is None else list(self.names)
        return {"n_features": self.count, "feature_names": names}

    @classmethod
    def restore(cls, values: Mapping[str, Any]) -> "Columns":
        """The caller checks the count against the saved arrays, and the names against it."""
        names = values["feature_names"]
        return cls(values["n_features"], None if names is None else tuple(names))


def one_row(x: Any, name: str = "x") -> tuple[Table, tuple[str, ...] | None]:
    """One row as a table, with the names that a dict, a pandas series or a dataframe gives it."""
    names = column_names(x)
    if isinstance(x, Mapping) or nw.dependencies.is_pandas_series(x):
        keys = tuple(x.keys())
        if all(isinstance(key, str) for key in keys):
            names = keys
        elif isinstance(x, Mapping):
            raise TypeError(
                f"{name} has keys that are not text. Pass a list, or name the features."
            )
        x = [[value for _, value in x.items()]]
    elif isinstance(x, list | tuple) and not (x and np.ndim(x[0]) > 0):
        x = [x]
    row = as_floats(x, name)
    if row.ndim == 0 or row.size == 0 or (row.ndim > 1 and row.shape != (1, row.size)):
        raise ValueError(
            f"{name} must be one row of numbers; got the shape {row.shape}. For many rows, use "
            "partial_fit or predict."
        )
    return row.reshape(1, -1), names


@dataclass(frozen=True)
class NamedTable:
    """An array with column names, read like a dataframe."""

    values: Table
    columns: tuple[str, ...] | None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.values, dtype)


def find_missing(
    table: Table, name: str, skip: bool, names: Sequence[str] | None = None
) -> Mask | None:
    """Mark the rows with NaN or infinity if they may be skipped, and otherwise refuse them.

    Returns None if there are none.
    """
    cell = native.first_unusable(for_core(table))
    if cell is None:
        return None
    missing = None
    if skip:
        if isinstance(table, np.ndarray):
            missing = np.asarray(~np.isfinite(table).all(axis=1))
        else:
            missing = np.asarray(~np.isfinite(table @ np.zeros(table.shape[1])))
        kept = np.flatnonzero(~missing)
        cell = native.first_unusable(for_core(table[kept]))
        if cell is None:
            return missing
        cell = (int(kept[cell[0]]), *cell[1:])
    row, column, value = cell
    place = f"row {row}"
    if names or table.shape[1] > 1:
        place += f", column {names[column] if names else column!r}"
    if math.isfinite(value):
        raise ValueError(
            f"{name} has {value:g} at {place}, which is too large: its square must stay finite. "
            f"Scale it to at most {native.LARGEST_VALUE:g}."
        )
    fault = "NaN (a missing value)" if math.isnan(value) else "infinity"
    advice = "Remove or fill in such rows." if name == "input_scale" else SKIP_ADVICE
    raise ValueError(f"{name} has {fault} at {place}. {advice}")


def require_length(values: NDArray[Any], rows: int, name: str) -> None:
    if values.ndim == 0 or len(values) != rows:
        found = f"{len(values)} rows" if values.ndim else "a single value"
        raise ValueError(
            f"{name} has {found}, but X has {rows} rows: inconsistent numbers of samples. Pass one "
            "for each row."
        )


def require_targets(y: object, owner: str) -> None:
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")


def read_weights(sample_weight: Any, rows: int, skip: bool) -> tuple[Floats | None, Mask | None]:
    """The weights, and the rows whose weight is missing."""
    if sample_weight is None:
        return None, None
    weights = as_floats(sample_weight, "sample_weight").astype(np.float64, copy=False)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1-d; got the shape {weights.shape}.")
    require_length(weights, rows, "sample_weight")
    missing = find_missing(weights[:, None], "sample_weight", skip)
    wrong = np.isfinite(weights) & ((weights < 0) | (weights > LARGEST_WEIGHT))
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(
            f"sample_weight has {weights[row]:g} at row {row}. Use weights from 0 to "
            f"{LARGEST_WEIGHT:g}."
        )
    return weights, missing


@dataclass(frozen=True)
class Targets:
    """The shape of a regressor's targets."""

    count: int
    flat: bool  # Whether y came as a 1-d array, and so predictions leave as one.
    names: tuple[str, ...] | None

    def shaped(self, values: NDArray[Any]) -> NDArray[Any]:
        return values[:, 0] if self.flat else values

    def export(self) -> dict[str, Any]:
        names = None if self.names is None else list(self.names)
        return {"n_targets": self.count, "flat_targets": self.flat, "target_names": names}

    @classmethod
    def restore(cls, values: Mapping[str, Any]) -> "Targets":
        count, flat, names = values["n_targets"], values["flat_targets"], values["target_names"]
        if count < 1 or (flat and count > 1) or (names is not None and len(names) != count):
            raise ValueError("The saved state is damaged: its targets do not fit together.")
        return cls(count, bool(flat), None if names is None else tuple(names))


def read_targets(
    y: Any, rows: int, skip: bool, known: Targets | None
) -> tuple[Targets, Table, Mask | None]:
    """The shape of y, y as a table in the learned order, and the rows where it is missing."""
    names = column_names(y)
    values = as_floats(y, "y")
    require_length(values, rows, "y")
    if values.ndim > 2 or values.size == 0:
        raise ValueError(f"y must have the shape (rows,) or (rows, targets); got {values.shape}.")
    table = values.reshape(rows, -1)
    targets = known or Targets(table.shape[1], values.ndim == 1, names)
    if table.shape[1] != targets.count:
        raise ValueError(
            f"y has {table.shape[1]} targets, but the model has learned {targets.count}. Pass the "
            "same targets, or call fit to start again."
        )
    if targets.count > 1 and (order := column_order(names, targets.names, "y")):
        table = table[:, order]
    return targets, table, find_missing(table, "y", skip, targets.names)


def rows_kept(*masks: Mask | None) -> Mask | None:
    """The rows that none of the masks marks, or None if that is all of them."""
    marked = [mask for mask in masks if mask is not None]
    return ~functools.reduce(np.logical_or, marked) if marked else None


def put_back(values: NDArray[Any], kept: Mask | None) -> NDArray[Any]:
    """Give skipped rows their place in an output: NaN, or -1 among class numbers."""
    if kept is None:
        return values
    gap = np.nan if values.dtype.kind == "f" else -1
    full = np.full((len(kept), *values.shape[1:]), gap, values.dtype)
    full[kept] = values
    return full

"""From whatever the caller has to rows that the core can read, with errors that name the cell."""

import functools
import math
import sys
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kforward._base.core import native
from kforward._base.errors import InputError
from kforward._data.frames import NamedTable, Tabular, as_array, frame_values

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
# A 2-d float32 or float64 array in any layout, or a SciPy CSR matrix of float64.
Table: TypeAlias = Any

_FLOAT_TYPES = (np.dtype(np.float64), np.dtype(np.float32))

LARGEST_WEIGHT = 1e50
_RAW_ADVICE = (
    "A model encodes text and dates only if its first rows are a frame or dicts with some."
)
SKIP_ADVICE = "Remove or fill in such rows, or pass on_missing='skip'."
_OWN_ADVICE = {
    "input_scale": "Remove or fill in such rows.",
    "sample_weight": "For a row that should teach nothing, pass 0.",
}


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


def _convert_cell_by_cell(
    values: NDArray[Any], name: str, names: Sequence[Hashable] | None
) -> Floats:
    """The slow way, for arrays that NumPy could not convert: fills gaps or finds the culprit."""
    converted = np.empty(values.shape)
    for index, value in np.ndenumerate(values):
        try:
            converted[index] = math.nan if is_missing(value) else float(value)
        except OverflowError:
            converted[index] = math.inf
        except (TypeError, ValueError) as error:
            row, number = (*index, 0, 0)[:2]
            column = names[number] if names else number if values.ndim > 1 else None
            place = f"row {row}" + f", column {column!r}" * (column is not None)
            shown = value.item() if isinstance(value, np.generic) else value
            message = f"{name} has {shown!r} at {place}, which is not a number ({error}). " + (
                _RAW_ADVICE if name in ("X", "x") else "Encode it as one."
            )
            if isinstance(error, TypeError):
                raise TypeError(message) from None
            raise InputError(message, row=row, column=column) from None
    return converted


def as_floats(values: Tabular, name: str, names: Sequence[Hashable] | None = None) -> NDArray[Any]:
    """A float32 or float64 array, with NaN for missing values. Copies only if it must."""
    if type(values) is np.ndarray:
        return _floats(values, name, names)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, as_floats(values.filled(0), name))
    names = values.columns if isinstance(values, NamedTable) else names
    if sparse.issparse(values):
        values = values.toarray()
    elif not isinstance(values, np.ndarray | list | NamedTable):
        values = frame_values(values, name, lambda cells, column: _floats(cells, name, [column]))
    try:
        array = as_array(values)
    except ValueError:
        raise InputError(describe_ragged(values, name)) from None
    return _floats(array, name, names)


def _floats(array: NDArray[Any], name: str, names: Sequence[Hashable] | None) -> NDArray[Any]:
    if array.dtype in _FLOAT_TYPES:
        return array
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind in "mMV":
        raise InputError(
            f"{name} has the dtype {array.dtype}. Convert dates, durations and records to numbers."
        )
    try:
        with np.errstate(over="ignore"):
            return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        return _convert_cell_by_cell(array, name, names)


def describe_ragged(rows: Any, name: str) -> str:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    row = next((i for i, length in enumerate(lengths) if length != lengths[0]), None)
    if row is None:
        return f"{name} has cells that are not single numbers. Give each row one number a column."
    return (
        f"{name} has {lengths[row]} values at row {row}, but {lengths[0]} at row 0. "
        "Give every row the same length."
    )


def as_table(values: Tabular, name: str = "X", may_be_empty: bool = False) -> Table:
    if sparse.issparse(values) and values.ndim == 2:
        if values.dtype.kind == "c":
            raise InputError(f"Complex data not supported: {name} must hold real numbers.")
        is_ready = type(values) is sparse.csr_matrix and values.dtype == np.float64
        table = values if is_ready else sparse.csr_matrix(values, dtype=np.float64)
        if not table.has_canonical_format:
            (table := table.copy()).sum_duplicates()
    elif values is None or isinstance(values, str | Mapping):
        raise TypeError(f"{name} must be an array or a dataframe; got {type(values).__name__}.")
    else:
        table = as_floats(values, name)
    if table.ndim > 0 and table.shape[0] == 0 and not (may_be_empty and table.ndim == 2):
        raise InputError(f"{name} has no rows (shape={table.shape}). Pass at least one row.")
    if table.ndim != 2:
        raise InputError(
            f"{name} must be 2-d, with a row for each sample; got the shape {table.shape}. Reshape "
            f"your data with {name}.reshape(-1, 1) for one feature or {name}.reshape(1, -1) for "
            "one row."
        )
    if table.shape[1] == 0:
        raise InputError(
            f"{name} has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    return table


def is_ordinary(table: Table) -> bool:
    """Whether every value is present, and too small for any product to overflow."""
    return native.first_beyond(for_core(table), native.LARGEST_ORDINARY) is None


def find_missing(
    table: Table, name: str, skip: bool, names: Sequence[str] | None = None
) -> Mask | None:
    """Mark the rows with NaN or infinity if they may be skipped, and otherwise refuse them.

    Returns None if there are none.
    """
    cell = native.first_beyond(for_core(table), native.LARGEST_VALUE)
    if cell is None:
        return None
    missing = None
    if skip:
        if isinstance(table, np.ndarray):
            missing = np.asarray(~np.isfinite(table).all(axis=1))
        else:
            missing = np.asarray(~np.isfinite(table @ np.zeros(table.shape[1])))
        kept = np.flatnonzero(~missing)
        cell = native.first_beyond(for_core(table[kept]), native.LARGEST_VALUE)
        if cell is None:
            return missing
        cell = (int(kept[cell[0]]), *cell[1:])
    row, column, value = cell
    place, label = f"row {row}", names[column] if names else column
    if names or table.shape[1] > 1:
        place += f", column {label!r}"
    if math.isfinite(value):
        raise InputError(
            f"{name} has {value:g} at {place}, which is too large: its square must stay finite. "
            f"Scale it to at most {native.LARGEST_VALUE:g}.",
            row=row,
            column=label,
        )
    fault = "NaN (a missing value)" if math.isnan(value) else "infinity"
    advice = _OWN_ADVICE.get(name, SKIP_ADVICE)
    raise InputError(f"{name} has {fault} at {place}. {advice}", row=row, column=label)


def require_length(values: NDArray[Any], rows: int, name: str) -> None:
    if values.ndim == 0 or len(values) != rows:
        found = f"{len(values)} rows" if values.ndim else "a single value"
        raise InputError(
            f"{name} has {found}, but X has {rows} rows: inconsistent numbers of samples. Pass one "
            "for each row."
        )


def read_weights(
    sample_weight: Tabular, rows: int, skip: bool
) -> tuple[Floats | None, Mask | None]:
    """The weights, and the rows whose weight is missing."""
    if sample_weight is None:
        return None, None
    weights = as_floats(sample_weight, "sample_weight").astype(np.float64, copy=False)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.ndim != 1:
        raise InputError(f"sample_weight must be 1-d; got the shape {weights.shape}.")
    require_length(weights, rows, "sample_weight")
    missing = find_missing(weights[:, None], "sample_weight", skip)
    wrong = np.isfinite(weights) & ((weights < 0) | (weights > LARGEST_WEIGHT))
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"sample_weight has {weights[row]:g} at row {row}. Use weights from 0 to "
            f"{LARGEST_WEIGHT:g}.",
            row=row,
        )
    return weights, missing


def warn_of_shares(weights: Floats | None, alpha: object) -> None:
    """Weights that were made to add up to 1 leave the prior in charge, unless λ follows them."""
    if weights is None or not isinstance(alpha, float):
        return
    if (rows := np.count_nonzero(weights)) >= 10 and weights.sum() < min(3, 30 * alpha):
        warnings.warn(
            f"The weights of these {rows:,} rows add up to {weights.sum():.3g}. A weight counts "
            "rows, so the model takes them for next to no data. Divide sample_weight by its mean.",
            stacklevel=2,
        )


def rows_kept(*masks: Mask | None) -> Mask | None:
    """The rows that none of the masks marks, or None if that is all of them."""
    marked = [mask for mask in masks if mask is not None]
    return ~functools.reduce(np.logical_or, marked) if marked else None


def put_back(values: NDArray[Any], kept: Mask | None, gap: float | None = None) -> NDArray[Any]:
    """Give skipped rows their place again. By default they get NaN, or -1 among class numbers."""
    if kept is None:
        return values
    if gap is None:
        gap = np.nan if values.dtype.kind == "f" else -1
    full = np.full((len(kept), *values.shape[1:]), gap, values.dtype)
    full[kept] = values
    return full

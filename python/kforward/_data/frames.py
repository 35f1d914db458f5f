"""The one way in for dataframes and series, of any library."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from kforward._base.errors import InputError


@dataclass(frozen=True)
class NamedTable:
    """An array with column names, read like a dataframe."""

    values: NDArray[Any]
    columns: tuple[str, ...] | None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.values, dtype)


def frame_values(values: Any, name: str) -> Any:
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
        raise InputError(
            f"{name} has dates or durations in column {dates[0]!r}. Convert them to numbers, such "
            "as seconds.",
            column=dates[0],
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

"""A model's input columns, and matching a table or a row to them by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import narwhals.stable.v2 as nw

from kforward._base.errors import InputError, Remedy
from kforward._data.arrays import Table, as_floats, as_table
from kforward._data.frames import NamedTable, Tabular, as_array, column_names, single_values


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
        raise InputError(
            f"{name} {' and '.join(faults)}. The feature names should match those that the model "
            "learned; their order is free.",
            column=[*missing, *extra, None][0],
        )
    return [positions[column] for column in known]


@dataclass(frozen=True)
class Columns:
    """The inputs that a model learned from."""

    count: int
    names: tuple[str, ...] | None

    def read(
        self, values: Tabular, owner: str, name: str = "X", may_be_empty: bool = False
    ) -> Table:
        """A table in the learned order. Dataframes are matched by name, the rest by position."""
        order = column_order(column_names(values), self.names, name)
        table = as_table(values, name, may_be_empty)
        if table.shape[1] != self.count:
            raise InputError(
                f"{name} has {table.shape[1]} features, but {owner} is expecting {self.count} "
                "features as input. Pass the columns that it learned, or ",
                Remedy.START_AGAIN,
                ".",
            )
        return table if order is None else table[:, order]

    def in_order(self, values: Tabular, name: str) -> Tabular:
        """Values for each column. A frame, a dict or a pandas series is matched by name."""
        if (given := by_name(values, name)) is None:
            return values
        order = column_order(given.columns, self.names, name)
        return given.values if order is None else given.values[..., order]

    def check_mergeable(self, other: "Columns") -> None:
        if self.count != other.count:
            raise InputError(
                f"Cannot merge: n_features_in_ is {self.count} here and {other.count} in the other."
            )
        if self.names and other.names and self.names != other.names:
            raise InputError(
                "Cannot merge: feature_names_in_ differ, in their names or their order: "
                f"{list(self.names[:10])} here and {list(other.names[:10])} in the other."
            )


def by_name(values: Tabular, name: str) -> NamedTable | None:
    """A frame, a dict or a pandas series as numbers with their names; None for anything else."""
    if column_names(values) is not None:
        return NamedTable(as_floats(values, name), column_names(values))
    if hasattr(values, "keys") and getattr(values, "ndim", 1) == 1:
        row = one_row(values, name)
        return NamedTable(row.values[0], row.columns)
    return None


def one_row(x: Tabular, name: str = "x") -> NamedTable:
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
        x = [single_values([value for _, value in x.items()])]
    elif isinstance(x, list | tuple) and not (x and as_array(x[0]).ndim > 0):
        x = [x]
    row = as_floats(x, name, names)
    if row.ndim == 0 or row.size == 0 or (row.ndim > 1 and row.shape != (1, row.size)):
        raise InputError(
            f"{name} must be one row of numbers; got the shape {row.shape}. For many rows, use "
            "partial_fit or predict."
        )
    return NamedTable(row.reshape(1, -1), names)

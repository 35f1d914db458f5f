"""The inputs of a model that was learned from a file: it takes their features, or raw rows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kforward._base.errors import DamageError, InputError
from kforward._base.plans import Settings
from kforward._data.arrays import Table, is_ordinary
from kforward._data.columns import Columns, one_row
from kforward._data.frames import Tabular, column_names
from kforward._models.reader import Reader, saved_columns
from kforward._store.saved import Saved
from kforward._table.columns import Category, Date, Input, Number
from kforward._table.encoder import GAP_KEY, Encoder
from kforward._table.notes import shown
from kforward._table.raw import Raw, read_row
from kforward._table.values import identity


@dataclass
class EncodedReader(Reader):
    columns: Columns  # Those of the features.
    encoder: Encoder = field()

    @cached_property
    def _made(self) -> frozenset[str]:
        """The features that are no raw columns."""
        return frozenset(self.columns.names or ()) - {*self.encoder.input_names}

    @cached_property
    def _takes_raw_rows(self) -> bool:
        """Not if it began in Python: the command line then only took its features as they were."""
        return all(c.fills_gaps for c in self.encoder.schema.inputs if isinstance(c, Number))

    def _are_features(self, names: Tabular, width: int | None) -> bool:
        if names is None:
            return width == self.columns.count or width != self.encoder.n_columns
        return not self._made.isdisjoint(names)

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> tuple[Table, Reader]:
        def as_features() -> Table:
            return self.columns.read(X, settings.owner, name, name == "X" and not learn)

        names = column_names(X)
        first = X[0] if isinstance(X, list | tuple) and X else X
        if not isinstance(X, Raw) and not isinstance(first, Mapping):
            shape = (0, len(first)) if isinstance(first, list | tuple) else getattr(X, "shape", ())
            if not self._takes_raw_rows or self._are_features(names, [*shape, None, None][1]):
                return as_features(), self
            if not self._made:  # Whole rows of plain numbers are their own features.
                with suppress(TypeError, ValueError):
                    if is_ordinary(rows := as_features()):
                        return rows, self
        elif not self._takes_raw_rows:
            return as_features(), self
        encoded = self.encoder.encode(X, learn)
        if learn and not len(encoded.X):
            raise InputError(f"{name} has no rows. Pass at least one row.")
        if settings.skips:
            encoded.X[(encoded.keys == GAP_KEY).any(axis=1)] = np.nan
        return encoded.X, replace(self, encoder=encoded.encoder) if learn else self

    def one_row(self, x: Tabular) -> Tabular:
        names = x.keys() if hasattr(x, "keys") else column_names(x)
        width = np.size(x) if isinstance(x, np.ndarray | list | tuple) else None
        if not self._takes_raw_rows or self._are_features(names, width):
            return one_row(x)
        if not self._made:
            with suppress(TypeError, ValueError):
                if len((row := one_row(x)).columns or ()) == self.columns.count:
                    return row
        return read_row(x)

    def check_mergeable(self, other: Reader) -> None:
        """Features of one name may still mean different things, if they come from two files."""
        self.columns.check_mergeable(other.columns)
        for ours, theirs in self._pairs(other):
            fault = None
            if isinstance(ours, Category) and isinstance(theirs, Category):
                pairs = zip(ours.values, theirs.values, strict=False)
                if any(identity(a) != identity(b) for a, b in pairs):
                    fault = "gave the spare features of {} to different categories"
            elif isinstance(ours, Date) and ours != theirs:
                fault = "measure the trend of {} from different dates"
            if fault:
                cause = f"Cannot merge: the models {fault.format(shown(ours.name))}."
                raise InputError(cause, column=ours.name)

    def merged(self, other: Reader) -> Reader:
        """It knows the categories of both."""
        self.check_mergeable(other)
        schema = self.encoder.schema
        for ours, theirs in self._pairs(other):
            if isinstance(ours, Category) and isinstance(theirs, Category):
                longer = max(ours, theirs, key=lambda column: len(column.values))
                schema.columns[schema.columns.index(ours)] = longer
        return replace(self, encoder=Encoder(schema))

    def with_encoder(self, encoder: Encoder) -> Reader:
        return with_encoder(self.columns, encoder)

    def export(self) -> Saved:
        return super().export() | Saved({"encoder": self.encoder.export()})

    def restore(self, saved: Saved, settings: Settings) -> Reader:
        return with_encoder(saved_columns(saved), Encoder.restore(saved.values["encoder"]))

    def _pairs(self, other: Reader) -> list[tuple[Input, Input]]:
        theirs = other.encoder.schema.inputs if isinstance(other, EncodedReader) else []
        return list(zip(self.encoder.schema.inputs, theirs, strict=False))


def with_encoder(columns: Columns, encoder: Encoder) -> EncodedReader:
    if encoder.width != columns.count:
        raise DamageError("its description of the columns is damaged")
    return EncodedReader(columns, encoder)

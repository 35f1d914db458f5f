"""The reader of a model whose features an encoder makes from raw rows.

It takes the features themselves too, since ``feature_names_in_`` lists them. X is taken for them if
it has a name that only a feature has or, with no names, if it is as wide as they are.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kforward._base.errors import DamageError, InputError
from kforward._base.plans import Settings
from kforward._data.arrays import Table, is_ordinary
from kforward._data.columns import Columns, one_row
from kforward._data.frames import Tabular, column_names
from kforward._models.reader import Reader, saved_columns
from kforward._store.saved import Saved
from kforward._table.encoding import GAP_KEY, Encoder


class _RawRow(NamedTuple):
    cells: Tabular


@dataclass
class EncodedReader(Reader):
    columns: Columns  # Those of the features.
    encoder: Encoder = field()

    @cached_property
    def _only_features(self) -> frozenset[str]:
        return frozenset(self.columns.names or ()) - {*self.encoder.input_names}

    def _are_features(self, names: Tabular, width: int | None) -> bool:
        if names is not None:
            return not self._only_features.isdisjoint(names)
        # The message for a width that fits neither is the one for features.
        return width == self.columns.count or width != self.encoder.n_columns

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> tuple[Table, Reader]:
        marks_gaps = settings.skips or not self.encoder.fills_gaps
        if isinstance(X, _RawRow):
            encoded = self.encoder.encode_one(X.cells, learn)
        elif (features := self._given_features(X, settings, name, learn)) is not None:
            return features, self
        else:
            encoded = self.encoder.encode(X, learn, keyed=marks_gaps)
        if learn and not len(encoded.X):
            raise InputError(f"{name} has no rows. Pass at least one row.")
        if marks_gaps:
            encoded.X[(encoded.keys == GAP_KEY).any(axis=1)] = np.nan
        return encoded.X, replace(self, encoder=encoded.encoder) if learn else self

    def _given_features(
        self, X: Tabular, settings: Settings, name: str, learn: bool
    ) -> Table | None:
        first, names = X[0] if isinstance(X, list | tuple) and X else X, column_names(X)
        if isinstance(first, Mapping):
            return None
        shape = (0, len(first)) if isinstance(first, list | tuple) else getattr(X, "shape", ())
        if self._are_features(names, [*shape, None, None][1]):
            return self.columns.read(X, settings.owner, name, name == "X" and not learn)
        if not (self._only_features or learn or self.encoder.schema.spelling.missing):
            with suppress(
                TypeError, ValueError
            ):  # Encoding whole rows of numbers only copies them.
                if is_ordinary(rows := self.columns.read(X, settings.owner, name)):
                    return rows
        return None

    def one_row(self, x: Tabular) -> Tabular:
        names = x.keys() if hasattr(x, "keys") else column_names(x)
        width = np.size(x) if isinstance(x, np.ndarray | list | tuple) else None
        return one_row(x) if self._are_features(names, width) else _RawRow(x)

    def merged(self, other: Reader) -> Reader:
        self.columns.check_mergeable(other.columns)
        if other.encoder is None:
            return self
        return replace(self, encoder=self.encoder.merged(other.encoder))

    def with_encoder(self, encoder: Encoder) -> Reader:
        return with_encoder(self.columns, encoder)

    def export(self) -> Saved:
        return super().export() | Saved({"encoder": self.encoder.export()})

    def restore(self, saved: Saved, settings: Settings) -> Reader:
        return with_encoder(saved_columns(saved), Encoder.restore(saved.values["encoder"]))


def with_encoder(columns: Columns, encoder: Encoder) -> EncodedReader:
    if encoder.width != columns.count:
        raise DamageError("its description of the columns is damaged")
    return EncodedReader(columns, encoder)

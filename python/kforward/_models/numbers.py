"""The reader of a model's first rows, and that of arrays, sparse matrices and frames of numbers."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from kforward._base.errors import InputError, Setting
from kforward._base.plans import Settings
from kforward._base.shared_nodes import ScaleAndNodes
from kforward._data.arrays import Mask, Table, as_floats, as_table, find_missing
from kforward._data.columns import Columns, one_row
from kforward._data.frames import NamedTable, Tabular, column_names, is_raw
from kforward._models.encoded import EncodedReader, reader_of, some_rows
from kforward._models.outputs import Quick
from kforward._models.reader import NO_COLUMNS, Holder, Reader, Use, saved_columns
from kforward._store.saved import Saved
from kforward._table.encoding import Encoder
from kforward._table.raw import Raw, read_row, read_table

# The parameters that may hold a value for each feature, or rows.
_BY_FEATURE = ("prior_coef", "input_scale", "inducing_points", "length_scale")


def _has_keys(X: Tabular) -> bool:
    first = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(first, Mapping | Raw) and not sparse.issparse(X)


def handed_encoder(input_scale: object, owner: str) -> Encoder | None:
    """Nodes that are handed on read the features of the network that learned them."""
    saved = input_scale.encoder if isinstance(input_scale, ScaleAndNodes) else None
    return Encoder.restore(saved, owner) if saved else None


@dataclass
class NumberReader(Reader):
    columns: Columns
    origin: Reader | None = None

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> tuple[Table, Reader]:
        if type(X) is not np.ndarray and _has_keys(X):
            raw = read_table(X)
            cells = [as_floats(raw.cells(n), name, [key]) for n, key in enumerate(raw.shown_names)]
            X = NamedTable(np.column_stack(cells), raw.names)
        rows = self.columns.read(X, settings.owner, name, name == "X" and not learn)
        if settings.fills and (gaps := find_missing(rows, name, True)) is not None:
            raise InputError(
                f"{name} has a gap at row {gaps.argmax()}, and the model has kept no means to fill "
                "it with. Give it ",
                Setting("on_missing", "fill"),
                " from its first rows on, and no sparse matrix.",
                row=int(gaps.argmax()),
            )
        return rows, self

    def quick(self, core: Quick, state: Holder, lock: AbstractContextManager[object]) -> Quick:
        names = self.columns.names or ()
        state.core.names = names if len(set(names)) == len(names) else ()
        return core


class FirstReader(Reader):
    """A model's first rows show whether it needs an encoder."""

    columns = NO_COLUMNS

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> tuple[Any, Reader]:
        if _has_keys(X) or is_raw(X) or (settings.fills and not sparse.issparse(X)):
            return some_rows(X), self
        rows = as_table(X, name)
        return rows, NumberReader(Columns(rows.shape[1], column_names(X)))

    def encode(
        self, rows: Any, settings: Settings, use: Use, counted: Mask | None
    ) -> tuple[Table, Reader]:
        fill, encoder, owner = settings.gap_rule, rows.encoder, settings.owner
        given = [settings.given.get(name) for name in _BY_FEATURE]
        encoder = encoder or handed_encoder(settings.given.get("input_scale"), owner)
        # Models that are given one sample of rows start with its features, so they can merge.
        for sample in filter(is_raw, given):
            encoder = encoder or Encoder.fit(sample, owner, None).encoder
        is_sized = not all(value is None or np.isscalar(value) for value in given)
        if encoder is None and use is Use.FIT and (is_sized or "n_layers" not in settings.plan):
            whole = Encoder.fit(rows, owner, fill, counted)
            return whole.X, reader_of(whole.encoder)
        origin = reader_of(encoder or Encoder.begin(rows, owner, use is Use.FIT))
        X, reader = origin.encode(rows, settings, use, counted)
        if is_sized and encoder is None:
            return X, reader
        # The features at the start do not depend on how calls cut the stream. A network scales its
        # weights to them, so that a column of many categories does not drown the others.
        return X, replace(cast(EncodedReader, reader), origin=origin)

    def one_row(self, x: Tabular) -> Tabular:
        return read_row(x) if is_raw(x) else one_row(x)

    def with_encoder(self, encoder: Encoder) -> Reader:
        return reader_of(encoder)

    def restore(self, saved: Saved, settings: Settings) -> Reader:
        if saved.values.get("encoder") is None:
            return NumberReader(saved_columns(saved))
        return super().restore(saved, settings)

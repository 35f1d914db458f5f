"""The readers of raw rows, whose features the encoder makes."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from kforward._base.errors import InputError
from kforward._base.plans import Settings
from kforward._data.arrays import Floats, Mask, Table, is_ordinary
from kforward._data.columns import Columns, one_row
from kforward._data.frames import NamedTable, Tabular, column_names, is_raw
from kforward._models.outputs import Quick
from kforward._models.reader import Holder, Reader, Use
from kforward._store.saved import Saved
from kforward._table.encoding import Encoder
from kforward._table.raw import Raw, read_row, read_table

# From an encoder, one row and whether to learn it, to the core's row and the next encoder.
RowEncoder: TypeAlias = Callable[[Encoder, Any, bool], tuple[Floats | None, Encoder]]


@dataclass
class RawReader(Reader):
    encoder: Encoder = field()

    @cached_property
    def columns(self) -> Columns:  # type: ignore[override]
        return Columns(self.encoder.n_columns, self.encoder.names)

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> tuple[Any, Reader]:
        """The rows stay raw until it is known which of them count."""
        return some_rows(X), self

    def one_row(self, x: Tabular) -> Tabular:
        return read_row(x)

    @abstractmethod
    def _row_encoder(self, settings: Settings) -> RowEncoder: ...

    def quick(self, core: Quick, state: Holder, lock: AbstractContextManager[object]) -> Quick:
        """The calls take the lock, so that the encoder and the core agree."""
        predict, learn, detail = core.predict, core.learn, core.detail
        encode, rows_seen, kind = (
            self._row_encoder(state.settings),
            state.core.rows_seen,
            type(self),
        )
        holder: Any = state  # Its reader is always one of this class.

        def predict_row(x: object) -> object:
            with lock:
                return predict(encode(holder.reader.encoder, x, False)[0])

        def detail_row(x: object) -> object:
            with lock:
                return detail(encode(holder.reader.encoder, x, False)[0])

        def learn_row(x: object, y: object, weight: object) -> bool | None:
            with lock:
                (row, after), before = encode(holder.reader.encoder, x, True), rows_seen()
                try:
                    if learned := learn(row, y, weight):
                        holder.reader = kind(after)
                    return learned
                except BaseException:  # Ctrl-C may come between the two.
                    if rows_seen() > before:
                        holder.reader = kind(after)
                    raise

        return Quick(predict_row, learn_row, detail_row)

    def export(self) -> Saved:
        return super().export() | Saved({"encoder": self.encoder.export()})


def some_rows(X: Tabular) -> Raw:
    if len(raw := read_table(X)) == 0:
        raise InputError("X has no rows. Pass at least one row.")
    return raw


@dataclass(frozen=True)
class _Features(Columns):
    encoder: Encoder

    def read(
        self, values: Tabular, owner: str, name: str = "X", may_be_empty: bool = False
    ) -> Table:
        """A parameter that holds rows may have them raw, as X does."""
        if is_raw(values):
            return self.encoder.encode(values, keyed=False, fill=None).X
        return super().read(values, owner, name, may_be_empty)


@dataclass
class EncodedReader(RawReader):
    """Its features grow with the categories, and the body's with them."""

    origin: Reader | None = None

    @cached_property
    def features(self) -> Columns:
        return _Features(self.width, tuple(self.encoder.features()), self.encoder)

    @property
    def width(self) -> int:
        return self.encoder.width

    def _gap_rule(self, settings: Settings) -> bool | None:
        return settings.gap_rule

    def encode(
        self, rows: Any, settings: Settings, use: Use, counted: Mask | None
    ) -> tuple[Table, Reader]:
        if not isinstance(rows, Raw):
            return rows, self
        fill, learn = self._gap_rule(settings), use in (Use.FIT, Use.LEARN)
        encoded = self.encoder.encode(rows, learn, False, fill, counted)
        if use not in (Use.UNLEARN, Use.RELABEL):
            return encoded.X, type(self)(encoded.encoder)
        complete = np.asarray(~np.isnan(encoded.X).any(axis=1))
        counted = complete if counted is None else complete & counted
        narrows = "n_layers" not in settings.plan  # A network's nodes need all of their inputs.
        # It refuses rows whose features are not those that were learned.
        without = self.encoder.without(rows, counted, narrows)
        return encoded.X, type(self)(without) if use is Use.UNLEARN else self

    def to_predict(self, X: Tabular, settings: Settings, name: str) -> Table:
        return self.encoder.encode(X, keyed=False, fill=self._gap_rule(settings)).X

    def _row_encoder(self, settings: Settings) -> RowEncoder:
        """The core declines a row that is marked, or that has a new feature."""
        fill = self._gap_rule(settings)

        def encode(encoder: Encoder, x: Any, learn: bool) -> tuple[Floats, Encoder]:
            row = encoder.encode_one(x, learn, fill)
            return row.X[0], row.encoder

        return encode

    def merged(self, other: Reader) -> Reader:
        if other.encoder is None:
            return super().merged(other)
        return type(self)(self.encoder.merged(other.encoder))

    def places_in(self, old: Reader) -> list[int]:
        return (
            super().places_in(old) if old.encoder is None else self.encoder.places_in(old.encoder)
        )


class FileReader(EncodedReader):
    """For a model that has learned at the command line. It fills gaps unless it is to skip them.

    Its ``feature_names_in_`` lists the features, and it takes those too. X is taken for them if it
    has a name that only a feature has or, with no names, if it is as wide as they are.
    """

    @cached_property
    def columns(self) -> Columns:  # type: ignore[override]
        is_plain = self.encoder.names is None and not self._only_features
        return Columns(self.width, None if is_plain else self.features.names)

    @cached_property
    def _only_features(self) -> frozenset[str]:
        return frozenset(self.features.names or ()) - {*self.encoder.input_names}

    def _gap_rule(self, settings: Settings) -> bool | None:
        return settings.gap_rule if settings.skips else self.encoder.fills_gaps or None

    def _are_features(self, names: Tabular, width: int | None) -> bool:
        if names is not None:
            return not self._only_features.isdisjoint(names)
        # The message for a width that fits neither is the one for features.
        return width == self.width or width != self.encoder.n_columns

    def _is_of_features(self, X: Tabular) -> bool:
        first = X[0] if isinstance(X, list | tuple) and X else X
        shape = (0, len(first)) if isinstance(first, list | tuple) else getattr(X, "shape", ())
        is_table = not isinstance(first, Mapping | Raw)
        return is_table and self._are_features(column_names(X), [*shape, None, None][1])

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> tuple[Any, Reader]:
        if self._is_of_features(X):
            return self.columns.read(X, settings.owner, name, name == "X" and not learn), self
        return super().read(X, settings, name, learn)

    def to_predict(self, X: Tabular, settings: Settings, name: str) -> Table:
        if self._is_of_features(X):
            return self.read(X, settings, name)[0]
        if not (self._only_features or self.encoder.schema.spelling.missing):
            with suppress(TypeError, ValueError):  # Encoding rows of numbers only copies them.
                if is_ordinary(rows := self.columns.read(X, settings.owner, name)):
                    return rows
        return super().to_predict(X, settings, name)

    def one_row(self, x: Tabular) -> NamedTable | Raw:
        names = x.keys() if hasattr(x, "keys") else column_names(x)
        width = np.size(x) if isinstance(x, np.ndarray | list | tuple) else None
        return one_row(x) if self._are_features(names, width) else read_row(x)

    def _row_encoder(self, settings: Settings) -> RowEncoder:
        encode, is_raw_row = super()._row_encoder(settings), self._only_features.isdisjoint
        return lambda encoder, x, learn: (
            encode(encoder, x, learn) if type(x) is dict and is_raw_row(x) else (None, encoder)
        )


def reader_of(encoder: Encoder) -> EncodedReader:
    return EncodedReader(encoder) if encoder.schema.target is None else FileReader(encoder)

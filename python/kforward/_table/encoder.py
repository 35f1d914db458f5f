"""The one encoder: a raw table in, rows of numbers out.

An encoder is never changed. Encoding returns the encoder as it is after those rows, so a caller
whose call fails just keeps the one that it had. A row is encoded by what the rows before it
showed, so it has the same features when it is predicted as when it is learned.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kforward._base.errors import InputError, Part, Setting
from kforward._data.frames import Tabular
from kforward._table import encoding, first_row
from kforward._table.columns import FeatureKind, Input, Number, Unused
from kforward._table.encoding import GAP_KEY as GAP_KEY
from kforward._table.first_row import Wishes
from kforward._table.layout import Layout
from kforward._table.matching import places_in
from kforward._table.notes import shown
from kforward._table.raw import Raw, read_row, read_table
from kforward._table.reading import CellTypeError
from kforward._table.schema import Schema
from kforward._table.values import CellError, Floats

_BLOCK_VALUES, _FEWEST_ROWS = 2**19, 1024


class Encoded(NamedTuple):
    X: Floats  # rows × features
    keys: Floats  # rows × inputs: the number, the seconds, the category's identity, or GAP_KEY.
    time: Floats | None  # Seconds in UTC, or the plain numbers of an Order. NaN in a gap.
    local: Floats | None  # The same on the wall clock, if the time is a Calendar.
    encoder: "Encoder"


class _WrongTypeError(InputError, TypeError):
    pass


class Encoder:
    """With no ``schema``, the first row settles one. Messages call it by its ``owner``'s name."""

    __slots__ = ("_inputs", "_layout", "_owner", "_wishes")

    def __init__(
        self,
        schema: Schema | None = None,
        *,
        time: str | None = None,
        categorical: Sequence[str | int] = (),
        max_categories: int | None = None,
        owner: str = "the model",
    ) -> None:
        self._wishes, self._owner = Wishes(time, categorical, max_categories), owner
        self._layout = None if schema is None else Layout(schema)
        self._inputs: list[Input] = [] if schema is None else schema.inputs

    @property
    def settled(self) -> bool:
        return self._layout is not None

    @property
    def _fixed(self) -> Layout:
        if self._layout is None:
            raise AttributeError("The encoder has seen no row yet.")
        return self._layout

    @property
    def schema(self) -> Schema:
        schema, inputs = self._fixed.schema, iter(self._inputs)
        columns = [c if isinstance(c, Unused) else next(inputs) for c in schema.columns]
        return replace(schema, columns=[*columns], habits=dict(schema.habits))

    @property
    def width(self) -> int:
        return self._fixed.width

    @property
    def kinds(self) -> tuple[FeatureKind, ...]:
        return self._fixed.kinds

    def features(self) -> list[str]:
        return self._fixed.features(self.schema)

    @property
    def n_columns(self) -> int:
        return len(self._fixed.names)

    @property
    def names(self) -> tuple[str, ...] | None:
        """None if the columns came as a plain array."""
        return None if self._fixed.schema.by_position else self._fixed.names

    @property
    def input_names(self) -> tuple[str, ...]:
        return self._fixed.names

    @property
    def input_kinds(self) -> tuple[str, ...]:
        return tuple(column.kind for column in self._inputs)

    @property
    def time_input(self) -> int | None:
        return self._fixed.time

    @property
    def time_name(self) -> str | None:
        return self._fixed.schema.time

    def with_schema(self, schema: Schema) -> "Encoder":
        return Encoder(schema, owner=self._owner)

    def export(self) -> dict[str, object]:
        return self.schema.export()

    @classmethod
    def restore(cls, saved: dict[str, Any], owner: str = "the model") -> "Encoder":
        return cls(Schema.restore(saved), owner=owner)

    def __getstate__(self) -> tuple[object, ...]:
        """As in a checkpoint, so that a pickle names no class of a column."""
        return self.export() if self.settled else None, vars(self._wishes), self._owner

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        saved, wishes, owner = state
        Encoder.__init__(self, saved and Schema.restore(saved), **wishes, owner=owner)

    def settled_by(self, X: Tabular) -> "Encoder":
        """With the columns of X's first row, unless it has its columns. It learns nothing."""
        if self.settled:
            return self
        return self.with_schema(first_row.settle(read_table(X), self._wishes))

    def encode(self, X: Tabular, learn: bool = False) -> Encoded:
        raw = read_table(X)
        encoder = self.settled_by(raw)
        whole, start = encoding.blank(encoder._fixed, len(raw)), 0
        for block in encoder.blocks(raw, learn):
            if len(block.X) == len(raw):
                return block
            for part, values in zip(whole, block[:-1], strict=True):
                if part is not None:
                    part[start : start + len(block.X)] = values
            start, encoder = start + len(block.X), block.encoder
        return Encoded(*whole, encoder)

    def after(self, X: Tabular) -> "Encoder":
        """Having learned X, whose features are not kept."""
        encoder = self
        for block in self.blocks(X, learn=True):
            encoder = block.encoder
        return encoder

    def check(self, X: Tabular) -> None:
        """Raise whatever learning X would."""
        self.after(X)

    def blocks(self, X: Tabular, learn: bool = False) -> Iterator[Encoded]:
        """The rows in order, a few megabytes at a time."""
        raw = read_table(X)
        encoder = self.settled_by(raw)
        schema = encoder._fixed.schema
        if raw.names is not None or len(raw.columns) < encoder.n_columns:
            raw = raw.with_index(encoder.input_names, schema.time)
        places = places_in(raw, schema, self._owner)
        size = max(_FEWEST_ROWS, _BLOCK_VALUES // max(1, encoder.width))
        while len(raw):
            block = encoder._next_block(raw.cut(0, size), places, learn)
            yield block
            raw, encoder = raw.cut(len(block.X), len(raw)), block.encoder

    def _next_block(self, raw: Raw, places: Sequence[int | None], learn: bool) -> Encoded:
        """The block ends early at a row that moves a column into a room."""
        firsts = encoding.first_values(self._inputs, raw, places)
        moving = {n: first for n, first in firsts.items() if not isinstance(first.column, Number)}
        if learn and moving:
            raw = raw.cut(0, min(first.row for first in moving.values()) + 1)
            firsts = {n: first for n, first in firsts.items() if first.row < len(raw)}
        try:
            arrays, inputs = encoding.encode_block(
                self._fixed, self._inputs, raw, places, firsts, learn
            )
        except CellError as error:
            raise self._worded(error, raw) from None
        if not learn:
            return Encoded(*arrays, self)
        encoder, last = self._followed_by(inputs), raw.cut(len(raw) - 1, len(raw))
        for n in sorted(moving.keys() & firsts.keys()):
            schema = first_row.housed(encoder.schema, moving[n].column, last)
            encoder = self.with_schema(schema)
            column = encoder._inputs[n]
            values = encoding.read(self._fixed, column, last.cells(places[n]))
            encoder._inputs[n] = column.encode(values, np.zeros((schema.room_width, 1)), True)
        return Encoded(*arrays, encoder)

    def _followed_by(self, inputs: list[Input]) -> "Encoder":
        after = Encoder.__new__(Encoder)
        after._wishes, after._owner, after._layout = self._wishes, self._owner, self._layout
        after._inputs = inputs
        return after

    def _worded(self, error: CellError, raw: Raw) -> InputError:
        place = f"{raw.cite(error.row)}, column {shown(error.column)}"
        parts: list[Part] = [
            f"{raw.title} has {shown(error.cell)} at {place}, which {error.fault}."
        ]
        if error.may_be_category and self._owner == "TableEncoder":
            parts += [" If the column holds categories, name it in ", Setting("categorical"), "."]
        elif error.may_be_category and self._fixed.schema.target is None:
            parts += [" If the column holds categories, start again with a frame that says so."]
        kind = _WrongTypeError if isinstance(error, CellTypeError) else InputError
        return kind(*parts, row=raw.rows[error.row], column=error.column)

    def encode_one(self, x: Tabular, learn: bool = False) -> Encoded:
        """One row. Anything unusual, and so every error, is left to ``encode``."""
        encoded = self.encode_plain_dict(x, learn)
        if encoded is None and (layout := self._layout):
            is_array = type(x) is np.ndarray and x.ndim == 1 and x.dtype.kind == "f"
            if (is_array or type(x) in (list, tuple)) and len(x) == len(layout.names):
                encoded = self._encode_cells(layout, x.tolist() if is_array else x, learn)
        return encoded or self.encode(read_row(x), learn)

    def encode_plain_dict(self, x: Tabular, learn: bool = False) -> Encoded | None:
        """None unless x is a dict of ordinary cells under known names."""
        if (layout := self._layout) and type(x) is dict and layout.keys.issuperset(x):
            if layout.schema.time_was_index and layout.schema.time not in x:
                return None
            return self._encode_cells(layout, map(x.get, layout.names), learn)
        return None

    def _encode_cells(self, layout: Layout, cells: Iterable[Any], learn: bool) -> Encoded | None:
        try:
            found = encoding.encode_row(layout, self._inputs, cells, learn)
        except CellError:
            return None
        return found and Encoded(*found[0], self._followed_by(found[1]) if learn else self)

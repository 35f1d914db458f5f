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
from kforward._table import inference, reading
from kforward._table.columns import Calendar, Category, Input, Number
from kforward._table.layout import Layout
from kforward._table.matching import places_in
from kforward._table.notes import shown
from kforward._table.raw import Raw, read_row, read_table
from kforward._table.reading import LARGEST, CellTypeError
from kforward._table.schema import MAX_FEATURES, Schema
from kforward._table.values import CellError, Floats

GAP_KEY = -(2.0**53)

_BLOCK_VALUES, _FEWEST_ROWS = 2**19, 1024
_IF_CATEGORIES = "If the column holds categories"


class Encoded(NamedTuple):
    X: Floats  # rows × features
    keys: Floats  # rows × inputs: the number, the seconds in UTC, the category's key, or GAP_KEY.
    wall_clock: Floats  # The time column's local seconds, or GAP_KEY if it has no dates.
    encoder: "Encoder"


class _WrongTypeError(InputError, TypeError):
    pass


class Encoder:
    """Messages call it by its ``owner``'s name."""

    def __init__(self, schema: Schema, owner: str = "the model") -> None:
        # Its successors share all of this but the inputs, so the schema's own may be out of date.
        self._schema, self._layout, self._owner = schema, Layout(schema), owner
        self.inputs, self.n_columns = schema.inputs, len(schema.inputs)
        self.input_names = tuple(column.name for column in self.inputs)
        self.names = None if schema.by_position else self.input_names
        self.time_input = None if schema.time is None else self.input_names.index(schema.time)
        self.fills_gaps = schema.fills_gaps
        self.kinds, self.width = self._layout.kinds, len(self._layout.kinds)
        self._known_names = {column.name for column in schema.columns} | {schema.target} - {None}

    @classmethod
    def for_stream(
        cls,
        X: Tabular,
        time: str | None = None,
        by: Sequence[str | int] = (),
        owner: str = "the model",
    ) -> "Encoder":
        """With the columns of X's first row, and nothing learned. If neither ``time`` nor a column
        of dates gives the time, an index does. The columns in ``by`` are categories."""
        raw = read_table(X).with_index(by, None)
        if time is None and (index := raw.time_in_index()):
            has_dates = raw.columns and inference.infer_schema(raw, False).time
            time = None if has_dates else index
        series = [inference.place_of(raw, column, "by") for column in by]
        if time in [raw.shown_names[place] for place in series]:
            raise InputError(Setting("by"), " and ", Setting("time"), " name the same column.")
        return cls(inference.infer_schema(raw, False, time, series), owner)

    @classmethod
    def fitted(
        cls,
        X: Tabular,
        categorical: Sequence[str | int] = (),
        max_categories: int | None = None,
        owner: str = "the model",
    ) -> "Encoder":
        """Having learned a whole table, with features to suit it."""
        raw = read_table(X)
        encoder = cls(inference.infer_schema(raw, True, None, categorical, max_categories), owner)
        if len(raw) < inference.FEW_ROWS:
            return encoder.after(raw)
        raw, places = encoder._matched(raw)
        inputs, blocks = [], [*raw.blocks(inference.SAMPLE_ROWS)]
        for column, place in zip(encoder.inputs, places, strict=True):
            values = (encoder._read(column, block, place) for block in blocks)
            inputs.append(inference.fitted_column(column, values, len(raw), bool(max_categories)))
        return cls(encoder._schema.with_inputs(inputs), owner)

    @property
    def schema(self) -> Schema:
        return self._schema.with_inputs(self.inputs)

    def features(self) -> list[str]:
        return self._layout.features(self.inputs)

    def with_schema(self, schema: Schema) -> "Encoder":
        return Encoder(schema, self._owner)

    def _with_inputs(self, inputs: list[Input]) -> "Encoder":
        after = Encoder.__new__(Encoder)
        after.__dict__ = self.__dict__.copy()
        after.inputs = inputs
        return after

    def export(self) -> dict[str, object]:
        return self.schema.export()

    @classmethod
    def restore(cls, saved: dict[str, Any], owner: str = "the model") -> "Encoder":
        return cls(Schema.restore(saved), owner)

    def with_slots_for(self, X: Tabular) -> "Encoder":
        """Wider, if X has more new categories than there are spare slots. The new features come
        last, so a model that can add inputs goes on as if they had been 0 so far."""
        (raw, places), inputs, added = self._matched(X), self.inputs.copy(), list[str]()
        for n, column in enumerate(inputs):
            if isinstance(column, Category) and column.slots:
                most = inference.MAX_CATEGORIES - len(column.values)
                most = min(most, column.spare + MAX_FEATURES - self.width - len(added))
                words = self._read(column, raw, places[n])
                if (lacking := len(column.new_values(words, most)) - column.spare) > 0:
                    inputs[n] = replace(column, added=column.added + lacking)
                    added += [column.name] * lacking
        if not added:
            return self
        schema = self._schema.with_inputs(inputs)
        return self.with_schema(replace(schema, added_slots=schema.added_slots + added))

    def merged(self, other: "Encoder") -> "Encoder":
        """For a model that has learned the rows of both, whose features have the same names."""
        inputs = self.inputs.copy()
        for n, (ours, theirs) in enumerate(zip(self.inputs, other.inputs, strict=False)):
            if isinstance(ours, Category | Calendar) and type(theirs) is type(ours):
                inputs[n] = ours.merged(theirs)
        return self._with_inputs(inputs)

    # Blocks of rows.

    def encode(self, X: Tabular, learn: bool = False, keyed: bool = True) -> Encoded:
        """Unless it is to be ``keyed``, the result has no column of keys and no wall clock."""
        raw, encoder, start = read_table(X), self, 0
        shapes: list[list[int]] = [[self.width], [self.n_columns * keyed], []]
        whole = [np.empty((len(raw), *shape)) for shape in shapes]
        for block in self.blocks(raw, learn, keyed):
            if len(block.X) == len(raw):
                return block
            for part, values in zip(whole, block[:-1], strict=True):
                part[start : start + len(values)] = values
            start, encoder = start + len(block.X), block.encoder
        return Encoded(whole[0], whole[1], whole[2], encoder)

    def after(self, X: Tabular) -> "Encoder":
        """Having learned X, whose features are not kept."""
        encoder = self
        for block in self.blocks(X, learn=True, keyed=False):
            encoder = block.encoder
        return encoder

    def blocks(self, X: Tabular, learn: bool = False, keyed: bool = True) -> Iterator[Encoded]:
        """The rows in order, a few megabytes at a time."""
        (raw, places), encoder = self._matched(X), self
        size = max(_FEWEST_ROWS, _BLOCK_VALUES // max(1, self.width))
        for part in raw.blocks(size):
            block = encoder._decided(part, places)._encode_block(part, places, learn, keyed)
            encoder = block.encoder if learn else self
            yield block._replace(encoder=encoder)

    def _matched(self, X: Tabular) -> tuple[Raw, list[int | None]]:
        raw = read_table(X)
        if raw.names is not None or len(raw.columns) < self.n_columns:
            raw = raw.with_index(self.input_names, self._schema.time)
        return raw, places_in(raw, self._schema, self._owner)

    def _decided(self, raw: Raw, places: Sequence[int | None]) -> "Encoder":
        """With the kind that its first value shows, for each input that has had only gaps."""
        found, spelling, encoder = [], self._schema.spelling, self
        for n, column in enumerate(self.inputs):
            if isinstance(column, Number) and column.is_undecided:
                row = reading.first_value(raw.cells(places[n]), spelling)
                found += [] if row is None else [(row, n)]
        for row, n in sorted(found):
            schema = inference.decided(encoder.schema, n, raw.cut(row, row + 1), places[n])
            encoder = self.with_schema(schema)
        return encoder

    def _encode_block(
        self, raw: Raw, places: Sequence[int | None], learn: bool, keyed: bool
    ) -> Encoded:
        layout, inputs = self._layout, self.inputs.copy()
        # With the rows last, each column writes to memory in order.
        out, keys = np.zeros((self.width, len(raw))), np.empty((len(inputs) * keyed, len(raw)))
        wall_clock = np.full(len(raw), GAP_KEY)
        for n, column in enumerate(self.inputs):
            values = self._read(column, raw, places[n])
            inputs[n] = column.encode(values, out, layout.places[n], learn)
            if n in layout.flags:
                out[layout.flags[n], values.gaps] = 1
            if keyed:
                keys[n] = column.keys(values)
                keys[n, values.gaps] = GAP_KEY
            if keyed and n == self.time_input and isinstance(column, Calendar):
                np.copyto(wall_clock, column.local(values), where=~values.gaps)
        return Encoded(out.T, keys.T, wall_clock, self._with_inputs(inputs))

    def _read(self, column: Input, raw: Raw, place: int | None) -> Any:
        """Its typed values, or an error that names the cell."""
        try:
            return column.read(raw.cells(place), self._schema.spelling)
        except CellError as error:
            (cell,) = reading.as_list(raw.cut(error.row, error.row + 1).cells(place))
            where = f"{raw.cite(error.row)}, column {shown(column.name)}"
            parts: list[Part] = [f"{raw.title} has {shown(cell)} at {where}, which {error.fault}."]
            if error.may_be_category and self._owner == "TableEncoder":
                parts += [f" {_IF_CATEGORIES}, name it in ", Setting("categorical"), "."]
            elif error.may_be_category and self._schema.target is None:
                parts += [f" {_IF_CATEGORIES}, start again with a frame that says so."]
            kind = _WrongTypeError if isinstance(error, CellTypeError) else InputError
            raise kind(*parts, row=raw.rows[error.row], column=column.name) from None

    # Single rows. Anything unusual, and so every error, is left to ``encode``.

    def encode_one(self, x: Tabular, learn: bool = False) -> Encoded:
        encoded = self.encode_plain_dict(x, learn)
        if encoded is None:
            is_array = type(x) is np.ndarray and x.ndim == 1 and x.dtype.kind == "f"
            if (is_array or type(x) in (list, tuple)) and len(x) == len(self.inputs):
                encoded = self._encode_cells(x.tolist() if is_array else x, learn)
        return encoded or self.encode(read_row(x), learn)

    def encode_plain_dict(self, x: Tabular, learn: bool = False) -> Encoded | None:
        """None unless x is a dict of ordinary cells under known names."""
        if type(x) is not dict or not self._known_names.issuperset(x):
            return None
        if self._schema.time_was_index and self._schema.time not in x:
            return None
        return self._encode_cells(map(x.get, self.input_names), learn)

    def _encode_cells(self, cells: Iterable[Any], learn: bool) -> Encoded | None:
        layout, spelling, wall_clock = self._layout, self._schema.spelling, GAP_KEY
        X, keys, inputs = np.zeros((1, self.width)), list[float](), list[Input]()
        row, largest = X[0], -1 if spelling.missing else LARGEST
        column: Any
        for column, places, cell in zip(self.inputs, layout.places, cells, strict=True):
            kind, form = type(column), type(cell)
            if kind is Number and (form is float or form is int) and -largest <= cell <= largest:
                row[places[0]] = cell  # The usual case, in as few steps as can be.
                keys.append(cell)
                inputs.append(column.counting(cell) if learn else column)
                continue
            if kind is Number and column.is_undecided and not reading.says_nothing(cell, spelling):
                return None
            try:
                after, key = column.encode_one(cell, spelling, row, places, learn)
            except CellError:
                return None
            if kind is Calendar:
                key, local = key
                wall_clock = local if len(keys) == self.time_input and key == key else wall_clock
            if key != key:
                key = GAP_KEY
                if (flag := layout.flags.get(len(keys))) is not None:
                    row[flag] = 1
            keys.append(key)
            inputs.append(after)
        encoder = self._with_inputs(inputs) if learn else self
        return Encoded(X, np.array([keys], float), np.array([wall_clock]), encoder)

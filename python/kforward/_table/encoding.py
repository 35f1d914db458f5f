"""The one encoder: a raw table in, rows of numbers out.

An encoder is never changed. Encoding returns the encoder as it is after those rows, so a caller
whose call fails just keeps the one that it had.

The encoder of a model that can add inputs grows (``growth``): learning adds the features that a row
needs. The others have a fixed width. They encode a row by what the rows before it showed, so it has
the same features when it is predicted as when it is learned.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kforward._base.errors import InputError, Part, Setting
from kforward._data.frames import Tabular
from kforward._table import growth, inference, reading
from kforward._table.columns import Calendar, Category, Input, Number
from kforward._table.layout import Layout
from kforward._table.matching import places_in
from kforward._table.notes import shown
from kforward._table.raw import Raw, read_row, read_table
from kforward._table.reading import LARGEST, CellTypeError
from kforward._table.schema import MAX_CATEGORIES, Schema
from kforward._table.values import CellError, Floats, Mask, Words, concatenated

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
        # Its successors share all but the inputs and the counts, so the schema's own may be old.
        self._schema, self._layout, self._owner = schema, Layout(schema), owner
        self.inputs, self.n_columns = schema.inputs, len(schema.inputs)
        self._counts = np.array(schema.counts, np.int64)
        self.input_names = tuple(column.name for column in self.inputs)
        self.names = None if schema.by_position else self.input_names
        self.time_input = None if schema.time is None else self.input_names.index(schema.time)
        self.fills_gaps = schema.fills_gaps
        self.kinds, self.width = self._layout.kinds, len(self._layout.kinds)
        self._known_names = {column.name for column in schema.columns} | {schema.target} - {None}

    @classmethod
    def begin(cls, X: Tabular, owner: str = "the model", whole: bool = False) -> "Encoder":
        """One that grows, with nothing learned. X's first row says what its columns are, unless X
        is the ``whole`` table."""
        schema = inference.infer_schema(read_table(X), whole)
        for n, column in enumerate(inputs := schema.inputs):
            if isinstance(column, Category):
                inputs[n] = replace(column, slots=min(1, column.slots), shared=0)
            elif isinstance(column, Number):
                inputs[n] = replace(column, flagged=False)
        counts = [0 for column in inputs for _ in column.features()]
        schema = replace(schema, grows=True, counts=counts, reserves=0, reserve_width=0)
        return cls(schema.with_inputs(inputs), owner)

    @classmethod
    def fit(
        cls,
        X: Tabular,
        owner: str = "the model",
        fill: bool | None = True,
        rows: Mask | None = None,
    ) -> Encoded:
        """A whole table, and an encoder that grows and has learned it."""
        raw = read_table(X)
        encoder: Encoder = raw.encoder or cls.begin(raw, owner, whole=True)
        raw, places = encoder._matched(raw)
        return encoder._encode_block(raw, places, True, False, fill, rows, at_once=True)

    @classmethod
    def for_stream(
        cls,
        X: Tabular,
        time: str | None = None,
        by: Sequence[str | int] = (),
        owner: str = "the model",
    ) -> "Encoder":
        """Of fixed width, with the columns of X's first row. If neither ``time`` nor a column
        of dates gives the time, an index does. The columns in ``by`` are categories."""
        raw = read_table(X).with_index(by, None)
        if time is None and (index := raw.time_in_index()):
            has_dates = raw.columns and inference.infer_schema(raw, False).time
            time = None if has_dates else index
        series = [inference.place_of(raw, column, "by") for column in by]
        if time in [raw.shown_names[place] for place in series]:
            raise InputError(Setting("by"), " and ", Setting("time"), " name the same column.")
        return cls(inference.infer_schema(raw, False, time, series), owner)

    @property
    def schema(self) -> Schema:
        return replace(self._schema.with_inputs(self.inputs), counts=self._counts.tolist())

    def features(self) -> list[str]:
        return self._layout.features(self.inputs)

    def features_of(self, n: int) -> list[int]:
        """The places of an input's features, and last that of its gaps, if it has one."""
        return [
            *self._layout.places[n],
            *([self._layout.flags[n]] if n in self._layout.flags else ()),
        ]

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

    # Only for one that grows.

    def merged(self, other: "Encoder") -> "Encoder":
        """For a model that has learned the rows of both. The other's new features come last."""
        return self.with_schema(growth.merged(self.schema, other.schema))

    def without(self, X: Tabular, rows: Mask | None = None, narrows: bool = True) -> "Encoder":
        """Having unlearned X, or these rows of it. A category leaves with its last row, and if the
        encoder ``narrows``, so does its feature. Otherwise that is 0 from then on."""
        raw, places = self._matched(X)
        rows = np.ones(len(raw), bool) if rows is None else rows
        values = [self._read(n, raw, place)[rows] for n, place in enumerate(places)]
        counts = np.count_nonzero(self.encode(raw, keyed=False).X[rows], axis=0)
        return self.with_schema(growth.without(self.schema, values, counts, narrows))

    def places_in(self, other: "Encoder") -> list[int]:
        """For each feature, its place among the other's, or -1."""
        return growth.places_in(self.schema, other.schema)

    # Blocks of rows.

    def encode(
        self,
        X: Tabular,
        learn: bool = False,
        keyed: bool = True,
        fill: bool | None = True,
        rows: Mask | None = None,
    ) -> Encoded:
        """Unless it is to be ``keyed``, the result has no column of keys and no wall clock.

        If ``fill`` is False a row with a gap is all NaN, and if it is None such a row is refused.
        Only the ``rows`` teach the encoder, and a row of NaN never does.
        """
        return self._encode_block(*self._matched(X), learn, keyed, fill, rows)

    def after(self, X: Tabular) -> "Encoder":
        """Of fixed width: having learned X, whose features are not needed."""
        (raw, places), encoder = self._matched(X), self
        for part in raw.blocks(inference.SAMPLE_ROWS):
            encoder, values = encoder._read_block(part, places, True)
            inputs = [column.after(own) for column, own in zip(encoder.inputs, values, strict=True)]
            encoder = encoder._with_inputs(inputs)
        return encoder

    def keys_in(self, X: Tabular, n: int) -> Floats:
        """One input's column of `Encoded.keys`."""
        raw, places = self._matched(X)
        encoder = self._with_first_values(raw, places)[0]
        values = encoder._read(n, raw, places[n])
        return np.where(values.gaps, GAP_KEY, encoder.inputs[n].keys(values))

    def has_names(self, n: int) -> bool:
        return isinstance(self.inputs[n], Category)

    @property
    def has_dates(self) -> bool:
        """Whether the times are dates."""
        column = None if self.time_input is None else self.inputs[self.time_input]
        return isinstance(column, Calendar) and not column.clock

    def sized_for(self, raw: Raw, spare: int | None) -> "Encoder":
        """Of fixed width: having learned a whole table, with the features that it needs and some
        ``spare`` ones for later categories. With None, categories keep their number of features."""
        inputs, own = self.schema.inputs, enumerate([] if spare is None else self.inputs)
        unsized = {n: column for n, column in own if isinstance(column, Category) and column.slots}
        for n, category in unsized.items():
            inputs[n] = replace(category, slots=MAX_CATEGORIES, shared=MAX_CATEGORIES // 4)
        encoder = self.with_schema(self.schema.with_inputs(inputs)).after(raw)
        for n, column in enumerate(inputs := encoder.inputs):
            if isinstance(column, Number):
                inputs[n] = replace(column, flagged=column.count < len(raw))
            elif isinstance(column, Category) and spare and n in unsized and column.spare:
                inputs[n] = replace(column, slots=len(column.values) + spare, shared=spare // 4)
        return encoder.with_schema(encoder.schema.with_inputs(inputs))

    def blocks(self, X: Tabular, learn: bool = False, keyed: bool = True) -> Iterator[Encoded]:
        """The rows in order, a few megabytes at a time."""
        (raw, places), encoder = self._matched(X), self
        size = max(_FEWEST_ROWS, _BLOCK_VALUES // max(1, self.width))
        for part in raw.blocks(size):
            yield (block := encoder._encode_block(part, places, learn, keyed))
            encoder = block.encoder

    def _matched(self, X: Tabular) -> tuple[Raw, list[int | None]]:
        raw = read_table(X)
        if raw.names is not None or len(raw.columns) < self.n_columns:
            raw = raw.with_index(self.input_names, self._schema.time)
        return raw, places_in(raw, self._schema, self._owner)

    def _read_block(
        self, raw: Raw, places: Sequence[int | None], fill: bool | None
    ) -> "tuple[Encoder, list[Any]]":
        """The typed values."""
        encoder, starts = self._with_first_values(raw, places)
        values = [encoder._read(n, raw, place) for n, place in enumerate(places)]
        for row, n in starts if fill else ():  # A leading NA was a gap, as in a call of its own.
            if row and isinstance(values[n], Words):
                values[n] = concatenated([Words([None], np.zeros(row, np.intp)), values[n][row:]])
        return encoder, values

    def _with_first_values(
        self, raw: Raw, places: Sequence[int | None]
    ) -> "tuple[Encoder, list[tuple[int, int]]]":
        """An input that has had only gaps takes the kind of its first value, at (row, input)."""
        starts, encoder = [], self
        for n, column in enumerate(self.inputs):
            if isinstance(column, Number) and column.is_undecided:
                row = reading.first_value(raw.cells(places[n]), self._schema.spelling)
                starts += [] if row is None else [(row, n)]
        for row, n in sorted(starts):
            schema = inference.decided(encoder.schema, n, raw.cut(row, row + 1), places[n])
            encoder = self.with_schema(schema)
        return encoder, starts

    def _encode_block(
        self,
        raw: Raw,
        places: Sequence[int | None],
        learn: bool,
        keyed: bool,
        fill: bool | None = True,
        rows: Mask | None = None,
        at_once: bool = False,
    ) -> Encoded:
        """Rows that are learned ``at_once`` have no order: each is encoded by all of them."""
        (before, values), grows = self._read_block(raw, places, fill), self._schema.grows
        gaps = np.zeros(len(raw), bool) if fill else self._gaps(raw, values, fill is None)
        learned = ~gaps if rows is None else rows & ~gaps
        after = self if grows else before
        if learn:
            taught = values if (has_all := learned.all()) else [each[learned] for each in values]
            inputs = [c.after(each) for c, each in zip(before.inputs, taught, strict=True)]
            after = before._with_inputs(inputs)
            if grows:
                if not at_once:
                    inputs = growth.with_origins(self._layout, self.inputs, inputs, taught)
                inputs, new = growth.new_features(self._layout, self.inputs, inputs, taught)
                after = before._with_inputs(inputs)
                if new:
                    after = self.with_schema(growth.wider(after.schema, self._layout, new, at_once))
        # With the rows last, each column writes to memory in order.
        out, layout = np.zeros((after.width, len(raw))), after._layout
        keys, wall_clock = np.empty((len(values) * keyed, len(raw))), np.full(len(raw), GAP_KEY)
        column: Any
        for n, (column, own) in enumerate(zip(after.inputs, values, strict=True)):
            is_unknown = type(column) is not type(before.inputs[n])  # So far it has had only gaps.
            if layout.places[n] and not is_unknown:
                column.encode(own, out, layout.places[n])
                if learn and len(raw) and not at_once and (isinstance(column, Number) or not grows):
                    column.rewind(before.inputs[n], own, out, layout.places[n], learned)
            if n in layout.flags:
                out[layout.flags[n], own.gaps | is_unknown] = 1
            if keyed:
                keys[n] = before.inputs[n].keys(own)
                keys[n, own.gaps] = GAP_KEY
            if keyed and n == self.time_input and isinstance(column, Calendar):
                np.copyto(wall_clock, column.local(own), where=~own.gaps)
        if learn and grows:
            after._counts = after._counts + np.count_nonzero(out if has_all else out[:, learned], 1)
        out[:, np.flatnonzero(gaps)] = np.nan
        return Encoded(out.T, keys.T, wall_clock, after if learn else self)

    def _gaps(self, raw: Raw, values: Sequence[Any], refuses: bool) -> Mask:
        """The rows that have a gap in a column that is used."""
        gaps = np.zeros(len(raw), bool)
        for name, own, places in zip(self.input_names, values, self._layout.places, strict=True):
            if places and own.gaps.any():
                gaps |= own.gaps
                if refuses:
                    row = int(gaps.argmax())
                    cause = f"{raw.title} has a gap (NaN) at {raw.cite(row)}, column {shown(name)}."
                    fill, skip = Setting("on_missing", "fill"), Setting("on_missing", "skip")
                    advice = (" Pass ", fill, " to fill gaps, or ", skip, " to skip such rows.")
                    raise InputError(cause, *advice, row=raw.rows[row], column=name)
        return gaps

    def _read(self, n: int, raw: Raw, place: int | None) -> Any:
        """An input's typed values, or an error that names the cell."""
        column = self.inputs[n]
        try:
            return column.read(raw.cells(place), self._schema.spelling)
        except CellError as error:
            parts: list[Part] = [raw.bad_cell(error.row, place, column.name, error.fault)]
            if error.may_be_category and self._owner == "TableEncoder":
                parts += [f" {_IF_CATEGORIES}, name it in ", Setting("categorical"), "."]
            elif error.may_be_category and self._schema.target is None:
                parts += [f" {_IF_CATEGORIES}, start again with a frame that says so."]
            kind = _WrongTypeError if isinstance(error, CellTypeError) else InputError
            raise kind(*parts, row=raw.rows[error.row], column=column.name) from None

    # Single rows. Anything unusual, and so every error, is left to ``encode``.

    def encode_one(self, x: Tabular, learn: bool = False, fill: bool | None = True) -> Encoded:
        encoded = self.encode_plain_dict(x, learn, fill)
        if encoded is None:
            is_array = type(x) is np.ndarray and x.ndim == 1 and x.dtype.kind == "f"
            if (is_array or type(x) in (list, tuple)) and len(x) == len(self.inputs):
                encoded = self._encode_cells(x.tolist() if is_array else x, learn, fill)
        return encoded or self.encode(read_row(x), learn, fill=fill)

    def encode_plain_dict(
        self, x: Tabular, learn: bool = False, fill: bool | None = True
    ) -> Encoded | None:
        """None unless x is a dict of ordinary cells under known names."""
        if type(x) is not dict or not self._known_names.issuperset(x):
            return None
        if self._schema.time_was_index and self._schema.time not in x:
            return None
        return self._encode_cells(map(x.get, self.input_names), learn, fill)

    def _encode_cells(self, cells: Iterable[Any], learn: bool, fill: bool | None) -> Encoded | None:
        layout, spelling, wall_clock = self._layout, self._schema.spelling, GAP_KEY
        X, keys, inputs = np.zeros((1, self.width)), list[float](), list[Input]()
        row, largest, grows = X[0], -1 if spelling.missing else LARGEST, self._schema.grows
        column: Any
        for column, places, cell in zip(self.inputs, layout.places, cells, strict=True):
            kind, form = type(column), type(cell)
            if kind is Number and not column.count and grows:
                return None
            if kind is Number and (form is float or form is int) and -largest <= cell <= largest:
                row[places[0]] = cell - column.origin  # The usual case, in few steps.
                keys.append(cell)
                inputs.append(column.counting(cell) if learn else column)
                continue
            if kind is Number and column.is_undecided and not reading.says_nothing(cell, spelling):
                return None
            try:
                key, is_new = column.encode_one(cell, spelling, row, places), False
            except CellError:
                return None
            if kind is Calendar:
                key, local, is_new = key
                wall_clock = local if len(keys) == self.time_input and key == key else wall_clock
            if key != key:
                key, flag = GAP_KEY, layout.flags.get(len(keys))
                is_new = grows and kind is Number and flag is None
                if flag is not None:
                    row[flag] = 1
            elif kind is Category:
                is_new = key not in column.numbers and (column.slots if grows else column.spare)
            elif kind is Number:
                column = column.counting(key)
            if (learn and is_new) or (key == GAP_KEY and not fill):
                return None
            keys.append(key)
            inputs.append(column)
        encoder = self._with_inputs(inputs) if learn else self
        if learn and grows:
            encoder._counts = self._counts + (row != 0)
        return Encoded(X, np.array([keys], float), np.array([wall_clock]), encoder)

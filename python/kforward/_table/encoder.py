"""The one encoder: a raw table in, rows of numbers out.

An encoder is never changed. Encoding returns the encoder as it is after those rows, so a caller
whose call fails just keeps the one that it had. A row is encoded by what the rows before it
showed, so it has the same features when it is predicted as when it is learned.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kforward._base.errors import InputError, Part, Setting
from kforward._data.frames import Tabular
from kforward._table import first_row, reading
from kforward._table.columns import Calendar, Category, FeatureKind, Input, Number, Order, Unused
from kforward._table.first_row import Wishes
from kforward._table.layout import Layout
from kforward._table.matching import places_in
from kforward._table.notes import shown
from kforward._table.raw import Raw, read_row, read_table
from kforward._table.reading import LARGEST, CellTypeError
from kforward._table.schema import Schema
from kforward._table.values import CellError, Floats, Words, identity

GAP_KEY = -(2.0**53)

_BLOCK_VALUES, _FEWEST_ROWS = 2**19, 1024


class Encoded(NamedTuple):
    X: Floats  # rows × features
    keys: Floats  # rows × inputs: the number, the seconds, the category's identity, or GAP_KEY.
    time: Floats | None  # Seconds in UTC, or the plain numbers of an Order. NaN in a gap.
    local: Floats | None  # The same on the wall clock, if the time is a Calendar.
    encoder: "Encoder"


class _WrongTypeError(InputError, TypeError):
    pass


class _Settled:
    """What an encoder shares with those that follow it, until a column moves into a room."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.layout = schema, Layout(schema)
        self.names = tuple(column.name for column in schema.inputs)
        self.name_set = frozenset(self.names)
        self.time = None if schema.time is None else self.names.index(schema.time)
        self.mark = schema.habits.get("decimal", ".")


class Encoder:
    """With no ``schema``, the first row settles one. Messages call it by its ``owner``'s name."""

    __slots__ = ("_inputs", "_owner", "_settled", "_wishes")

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
        self._settled = None if schema is None else _Settled(schema)
        self._inputs: list[Input] = [] if schema is None else schema.inputs

    @property
    def settled(self) -> bool:
        return self._settled is not None

    @property
    def _fixed(self) -> _Settled:
        if self._settled is None:
            raise AttributeError("The encoder has seen no row yet.")
        return self._settled

    @property
    def schema(self) -> Schema:
        schema, inputs = self._fixed.schema, iter(self._inputs)
        columns = [c if isinstance(c, Unused) else next(inputs) for c in schema.columns]
        return replace(schema, columns=[*columns], habits=dict(schema.habits))

    @property
    def width(self) -> int:
        return self._fixed.layout.width

    @property
    def kinds(self) -> tuple[FeatureKind, ...]:
        return self._fixed.layout.kinds

    def features(self) -> list[str]:
        return self._fixed.layout.features(self.schema)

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
        raw = read_table(X).with_index(self._wishes.time)
        return Encoder(first_row.settle(raw, self._wishes), owner=self._owner)

    def encode(self, X: Tabular, learn: bool = False) -> Encoded:
        raw = read_table(X)
        encoder = self.settled_by(raw)
        whole, start = encoder._blank(len(raw)), 0
        for block in encoder.blocks(raw, learn):
            if len(block.X) == len(raw):
                return block
            for part, values in zip(whole[:-1], block[:-1], strict=True):
                if part is not None:
                    part[start : start + len(block.X)] = values
            start, encoder = start + len(block.X), block.encoder
        return whole._replace(encoder=encoder)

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
        raw = raw.with_index(encoder.time_name)
        places = places_in(raw, encoder._fixed.schema, self._owner)
        size = max(_FEWEST_ROWS, _BLOCK_VALUES // max(1, encoder.width))
        while len(raw):
            part = raw.cut(0, size)
            firsts = encoder._first_values(part, places)
            if learn and (rows := [row for row, kind in firsts.values() if kind is not None]):
                part = part.cut(0, min(rows) + 1)
            block = encoder._encode_block(part, places, firsts, learn)
            yield block
            raw, encoder = raw.cut(len(part), len(raw)), block.encoder

    def _blank(self, rows: int) -> Encoded:
        time = self._fixed.time
        has_local = time is not None and isinstance(self._inputs[time], Calendar)
        return Encoded(
            np.zeros((rows, self.width)),
            np.empty((rows, len(self._inputs))),
            None if time is None else np.empty(rows),
            np.empty(rows) if has_local else None,
            self,
        )

    def _first_values(
        self, raw: Raw, places: Sequence[int | None]
    ) -> dict[int, tuple[int, Input | None]]:
        """For each column that has had only gaps: the row of its first value, and its kind."""
        firsts: dict[int, tuple[int, Input | None]] = {}
        for n, (column, place) in enumerate(zip(self._inputs, places, strict=True)):
            if isinstance(column, Number) and column.is_open:
                row = reading.first_value(cells := raw.cells(place))
                kind = (
                    None if row is None else first_row.column_for(column.name, cells[row : row + 1])
                )
                firsts[n] = (row or 0, kind)
        return firsts

    def _encode_block(
        self,
        raw: Raw,
        places: Sequence[int | None],
        firsts: dict[int, tuple[int, Input | None]],
        learn: bool,
    ) -> Encoded:
        fixed, block, inputs, moving = self._fixed, self._blank(len(raw)), [], []
        layout, out = fixed.layout, block.X.T
        for n, (column, place) in enumerate(zip(self._inputs, places, strict=True)):
            row, kind = firsts.get(n, (0, None))
            cells = raw.cells(place)
            try:
                if n not in firsts or (isinstance(kind, Number) and row < len(raw)):
                    values = self._read(column := _in_unit(column, kind), cells)
                    part = out[layout.starts[n] : layout.stops[n]]
                    after = column.encode(values, part, learn)
                else:  # No feature stands for it yet.
                    values, after = np.full(len(raw), np.nan), column
                    if kind is not None and row < len(raw):
                        values = self._read(kind, cells)
                        moving += [(n, kind, values[row:])] * learn
            except CellError as error:
                raise _worded(error, raw, column.name, cells, self._owner) from None
            keys = (
                values.identities()
                if isinstance(values, Words)
                else getattr(values, "seconds", values)
            )
            gaps = np.isnan(keys)
            block.keys[:, n] = np.where(gaps, GAP_KEY, keys)
            if n in layout.flags:
                out[layout.flags[n], gaps] = 1
            if n == fixed.time and block.time is not None:
                block.time[:] = keys
                if isinstance(column, Calendar) and block.local is not None:
                    block.local[:] = column.local(values)
            inputs.append(_with_doubt_raised(column, after))
        encoder = self._followed_by(inputs) if learn else self
        for n, kind, values in moving:
            encoder = encoder._moved(n, kind, values, raw.cut(len(raw) - 1, len(raw)))
        return block._replace(encoder=encoder)

    def _moved(self, n: int, kind: Input, values: Any, row: Raw) -> "Encoder":
        """With input ``n`` in a room, and having learned its first value."""
        encoder = Encoder(first_row.housed(self.schema, kind, row), owner=self._owner)
        column = encoder._inputs[n]
        encoder._inputs[n] = column.encode(values, np.zeros((len(column.features()), 1)), True)
        return encoder

    def _read(self, column: Input, cells: Any) -> Any:
        if isinstance(column, Category):
            return reading.words_of(cells)
        if isinstance(column, Number | Order):
            return reading.numbers_of(cells, self._fixed.mark, column.unit)
        return reading.times_of(cells, reading.order_in(self._fixed.schema.habits, column.clock))

    def _followed_by(self, inputs: list[Input]) -> "Encoder":
        after = Encoder.__new__(Encoder)
        after._wishes, after._owner, after._settled = self._wishes, self._owner, self._settled
        after._inputs = inputs
        return after

    def encode_one(self, x: Tabular, learn: bool = False) -> Encoded:
        """One row. Anything unusual, and so every error, is left to ``encode``."""
        encoded = self.encode_plain_dict(x, learn)
        if encoded is None and (fixed := self._settled):
            is_array = type(x) is np.ndarray and x.ndim == 1 and x.dtype.kind == "f"
            if (is_array or type(x) in (list, tuple)) and len(x) == len(fixed.names):
                encoded = self._encode_cells(fixed, x.tolist() if is_array else x, learn)
        return encoded or self.encode(read_row(x), learn)

    def encode_plain_dict(self, x: Tabular, learn: bool = False) -> Encoded | None:
        """None unless x is a dict of ordinary cells under known names."""
        if (fixed := self._settled) and type(x) is dict and x.keys() <= fixed.name_set:
            return self._encode_cells(fixed, map(x.get, fixed.names), learn)
        return None

    def _encode_cells(self, fixed: _Settled, cells: Any, learn: bool) -> Encoded | None:
        try:
            return self._encode_ordinary_cells(fixed, cells, learn)
        except CellError:
            return None

    def _encode_ordinary_cells(self, fixed: _Settled, cells: Any, learn: bool) -> Encoded | None:
        layout, inputs, keys = fixed.layout, [], []
        X = np.zeros((1, layout.width))
        row, time, local = X[0], None, None
        column: Any
        for n, (column, start, cell) in enumerate(zip(self._inputs, layout.starts, cells)):  # noqa: B905
            kind = type(column)
            if kind is Number or kind is Order:
                if kind is Number and column.count == 0 and not reading.is_gap(cell):
                    return None  # Its first value may show another kind.
                if (type(cell) is float or type(cell) is int) and -LARGEST <= cell <= LARGEST:
                    key = value = float(cell)
                else:
                    key = value = reading.number_of(cell, fixed.mark, column.unit)
                after = column.encode_one(value, row, start, learn)
            elif kind is Category:
                text = reading.word_of(cell)
                key = np.nan if text is None else identity(text)
                after = _with_doubt_raised(column, column.encode_one(text, row, start, learn))
            else:
                moment = reading.moment_of(
                    cell, reading.order_in(fixed.schema.habits, column.clock)
                )
                key, after = moment[0], column.encode_one(moment, row, start, learn)
                if n == fixed.time and kind is Calendar:
                    local = np.array([column.local_one(moment)])
            if n == fixed.time:
                time = np.array([key])
            if key != key:
                key = GAP_KEY
                if n in layout.flags:
                    row[layout.flags[n]] = 1
            keys.append(key)
            inputs.append(after)
        encoder = self._followed_by(inputs) if learn else self
        return Encoded(X, np.array([keys], np.float64), time, local, encoder)


def _in_unit(column: Any, first: Input | None) -> Any:
    """A column that began with a gap takes the unit of its first value."""
    return replace(column, unit=first.unit) if isinstance(first, Number) and first.unit else column


def _with_doubt_raised(before: Input, after: Input) -> Input:
    """Numbers in text are categories if the first is whole. A fraction puts that in doubt, once."""
    if after is before or not (isinstance(after, Category) and after.guessed):
        return after
    if not any(map(first_row.is_fraction, after.values)):
        return after
    warnings.warn(
        f"Column {shown(after.name)} holds numbers as text, and is read as categories. If it is a "
        "quantity, convert it to numbers and start again.",
        stacklevel=2,
    )
    return replace(after, guessed=False)


def _worded(error: CellError, raw: Raw, name: str, cells: Any, owner: str) -> InputError:
    cell = reading.as_list(cells[error.row : error.row + 1])[0]
    parts: list[Part] = [
        f"{raw.title} has {shown(cell)} at {raw.cite(error.row)}, column {shown(name)}, which "
        f"{error.fault}."
    ]
    if error.may_be_category and owner == "TableEncoder":
        parts += [" If the column holds categories, name it in ", Setting("categorical"), "."]
    elif error.may_be_category:
        parts.append(" If the column holds categories, start again with it as a frame's category.")
    kind = _WrongTypeError if isinstance(error, CellTypeError) else InputError
    return kind(*parts, row=raw.rows[error.row], column=name)

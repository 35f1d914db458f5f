"""The reader of a stream's raw rows."""

import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from kforward._base import parameters as p
from kforward._base.errors import DamageError, InputError
from kforward._base.plans import Settings
from kforward._data.arrays import Floats
from kforward._data.columns import Columns
from kforward._data.frames import Tabular
from kforward._models.outputs import Quick
from kforward._models.reader import NO_COLUMNS, Holder, Reader, saved_columns
from kforward._store.saved import Saved
from kforward._table.encoding import Encoded, Encoder
from kforward._table.raw import Raw, read_row, read_table


class FirstStreamReader(Reader):
    """For a model's first call, whose rows settle the columns."""

    columns = NO_COLUMNS

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> tuple[Raw, Reader]:
        raw = _some_rows(X)
        time, by = p.TIME.of(settings.plan), p.BY.of(settings.plan) or ()
        return raw, self.with_encoder(Encoder.for_stream(raw, time, by, settings.owner))

    def one_row(self, x: Tabular) -> Raw:
        return read_row(x)

    def with_encoder(self, encoder: Encoder) -> "StreamReader":
        return StreamReader(Columns(encoder.n_columns, encoder.names), encoder)

    def restore(self, saved: Saved, settings: Settings) -> Reader:
        reader = self.with_encoder(Encoder.restore(saved.values["table_encoder"], settings.owner))
        if reader.columns != saved_columns(saved):
            raise DamageError("its encoder has other columns")
        return reader


@dataclass
class StreamReader(FirstStreamReader):
    columns: Columns = field()
    encoder: Encoder = field()

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> tuple[Raw, Reader]:
        """The rows stay raw until `blocks` encodes them, since features take far more room."""
        return _some_rows(X), self

    def blocks(self, raw: Raw, at_once: bool) -> "Iterator[tuple[Encoded, StreamReader]]":
        """The encoded rows, each time with the reader that has learned them."""
        encoder = self.encoder
        for block in [encoder.encode(raw, True)] if at_once else encoder.blocks(raw, True):
            yield block, StreamReader(self.columns, block.encoder)

    def rows_to_predict(
        self, X: Tabular, settings: Settings, name: str = "X"
    ) -> tuple[Floats, None]:
        return core_rows(self.encoder.encode(X)), None

    def quick(self, core: Quick, state: Holder, lock: AbstractContextManager[object]) -> Quick:
        """The calls take the lock, so that the encoder and the core agree."""
        predict, learn, detail = core.predict, core.learn, core.detail
        encode, rows_seen, columns = _SingleRows().encode, state.core.rows_seen, self.columns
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
                        holder.reader = StreamReader(columns, after)
                    return learned
                except BaseException:  # Ctrl-C may come between the two.
                    if rows_seen() > before:
                        holder.reader = StreamReader(columns, after)
                    raise

        return Quick(predict_row, learn_row, detail_row)

    def export(self) -> Saved:
        return super().export() | Saved({"table_encoder": self.encoder.export()})


def _some_rows(X: Tabular) -> Raw:
    if len(raw := read_table(X)) == 0:
        raise InputError("X has no rows. Pass at least one row.")
    return raw


def core_rows(rows: Encoded) -> Floats:
    """See cpp/kforward/stream/settings.hpp."""
    return np.column_stack([rows.X, rows.wall_clock, rows.keys])


class _SingleRows:
    """The same for the quick path. A dict that is predicted is usually learned next, and
    encoding is half the cost of each, so the last one is remembered."""

    _last: tuple[Encoder, object, object, tuple[Floats, Encoder]] | None = None

    def encode(self, encoder: Encoder, x: object, learn: bool) -> tuple[Floats, Encoder]:
        """The core's row, and with ``learn`` the encoder after it."""
        last = self._last
        if last and last[0] is encoder and last[1] is x and _same_cells(last[2], x):
            return last[3]
        plain = encoder.encode_plain_dict(x, True)
        row = plain or encoder.encode_one(x, learn)
        result = np.concatenate((row.X[0], row.wall_clock, row.keys[0])), row.encoder
        if plain and not learn:
            self._last = encoder, x, cast(dict[str, object], x).copy(), result
        return result


def _same_cells(one: Any, other: Any) -> bool:
    """By identity: 1 equals True, and pandas' NA cannot be compared."""
    return [*one] == [*other] and all(map(operator.is_, one.values(), other.values()))

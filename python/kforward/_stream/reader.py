"""The reader of a stream's raw rows."""

import operator
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from kforward._base import parameters as p
from kforward._base.delays import Delay
from kforward._base.errors import InputError, Setting
from kforward._base.plans import Settings
from kforward._data.arrays import Floats
from kforward._data.frames import Tabular
from kforward._models.encoded import RawReader, RowEncoder, some_rows
from kforward._models.reader import NO_COLUMNS, Reader
from kforward._table.encoding import Encoded, Encoder
from kforward._table.raw import Raw, read_row


class FirstStreamReader(Reader):
    """For a model's first call, whose rows settle the columns."""

    columns = NO_COLUMNS

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> tuple[Raw, Reader]:
        raw = some_rows(X)
        time, by = p.TIME.of(settings.plan), p.BY.of(settings.plan) or ()
        return raw, self.with_encoder(Encoder.for_stream(raw, time, by, settings.owner))

    def one_row(self, x: Tabular) -> Raw:
        return read_row(x)

    def with_encoder(self, encoder: Encoder) -> "StreamReader":
        return StreamReader(encoder)


class StreamReader(RawReader):
    """The rows stay raw until `blocks` encodes them, since features take far more room."""

    def blocks(self, raw: Raw, at_once: bool) -> "Iterator[tuple[Encoded, StreamReader]]":
        """The encoded rows, each time with the reader that has learned them."""
        encoder = self.encoder
        for block in [encoder.encode(raw, True)] if at_once else encoder.blocks(raw, True):
            yield block, StreamReader(block.encoder)

    def to_predict(self, X: Tabular, settings: Settings, name: str) -> Floats:
        return core_rows(self.encoder.encode(X))

    def complete_rows(self, rows: Floats, settings: Settings, name: str) -> tuple[Floats, None]:
        return rows, None

    def _row_encoder(self, settings: Settings) -> RowEncoder:
        return _SingleRows().encode


def delay_for(encoder: Encoder, checked: int | str) -> Delay:
    if isinstance(checked, str) and not encoder.has_dates:
        raise InputError(
            *(Setting("delay", checked), " is a length of time, but X has no dates. Name their "),
            *("column in ", Setting("time"), ", or give a count of rows."),
        )
    return Delay.of(checked)


def series_inputs(encoder: Encoder, plan: p.Plan) -> list[int]:
    """The places of the columns that ``by`` names."""
    names = [c if isinstance(c, str) else encoder.input_names[c] for c in p.BY.of(plan) or ()]
    return [encoder.input_names.index(name) for name in names]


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

"""A stream's batch. Every row counts, and one with no label has the weight 0."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from kforward._base import parameters as p
from kforward._base.core import native
from kforward._data import arrays
from kforward._data.arrays import Floats
from kforward._data.frames import Tabular
from kforward._models.batch import Batch, Call, O
from kforward._models.reader import Reader
from kforward._stream import mistakes
from kforward._stream.order import order_of
from kforward._stream.reader import (
    FirstStreamReader,
    StreamReader,
    core_rows,
    delay_for,
    series_inputs,
)
from kforward._table.raw import Raw

_LARGEST_WEIGHT = 1e30


def delay_of(call: Call[O]) -> int | str:
    """The call's own, or else the model's."""
    own = call.request.lateness or call.request.delay
    return p.STREAM_DELAY.of(call.settings.plan) if own is None else own


@dataclass
class Block(Batch[O]):
    later: int = 0  # The call's rows that come after it.


@dataclass
class StreamBatch(Batch[O]):
    """Its rows are raw, and its reader has yet to learn them. A copy of the model learns it, since
    a bad cell may turn up after the first block, and the core cannot drop a new class again."""

    @classmethod
    def read(
        cls, call: Call[O], rows: Raw, reader: Reader, y: Tabular, sample_weight: Tabular
    ) -> Batch[O]:
        outputs, labels, missing = call.kind.read(y, len(rows), True, call.known)
        missing = mistakes.unlabelled(labels, missing)
        weights = arrays.read_weights(sample_weight, len(rows), False)[0]
        weights = np.ones(len(rows)) if weights is None else np.minimum(weights, _LARGEST_WEIGHT)
        encoder = cast(StreamReader, reader).encoder
        delay_for(encoder, delay_of(call))
        by = series_inputs(encoder, call.settings.plan)
        if call.request.whole and (order := order_of(rows, encoder, by, labels)) is not None:
            encoder.after(rows)  # So that an error names a bad cell by the caller's row.
            rows, reader = FirstStreamReader().read(rows.in_order(order), call.settings)
            labels, weights = labels[order], weights[order]
            missing = None if missing is None else missing[order]
        kept = arrays.rows_kept(missing)
        labelled = slice(None) if kept is None else kept
        batch = cls(call, rows, labels[labelled], weights[labelled], reader, outputs, kept)
        batch.prepare()
        batch.keep_skipped()
        batch.extreme = False  # The core bounds the values that it takes.
        if call.known is None:
            mistakes.warn_of_target_in(rows, labels, cast(Floats, batch.weights))
        elif batch.is_short and len(batch.outputs) == len(call.known):
            return next(batch.blocks())  # It is too short to be interrupted, and needs no copy.
        return batch

    @property
    def needs_draft(self) -> bool:
        return True

    @property
    def is_short(self) -> bool:
        return len(self.rows) <= native.most_rows_in_place(self.reader.width)

    def blocks(self) -> Iterator[Batch[O]]:
        first, weights = 0, cast(Floats, self.weights)
        for rows, reader in cast(StreamReader, self.reader).blocks(self.rows, self.is_short):
            if first == 0 and self.call.settings.plan["lags"] != []:
                mistakes.warn_of_order(rows)
            span = slice(first, first := first + len(rows.X))
            labels = self.targets[span], weights[span]
            later = len(self.rows) - first
            yield Block(self.call, core_rows(rows), *labels, reader, self.outputs, later=later)

"""The stream body: the compiled model that takes the encoder's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from kforward._base import parameters as p
from kforward._base.core import native
from kforward._base.delays import Delay
from kforward._base.errors import DamageError
from kforward._base.hints import Self
from kforward._base.resources import require_memory
from kforward._data.arrays import Floats
from kforward._models.batch import Batch, Results
from kforward._models.body import Body, Spec, Watch, draw_seed
from kforward._models.outputs import Quick
from kforward._store.saved import Saved
from kforward._stream.batch import Block, delay_of
from kforward._stream.reader import StreamReader, delay_for, series_inputs
from kforward._table.encoding import Encoder


def encoder_of(spec: Spec) -> Encoder:
    return cast(StreamReader, spec.reader).encoder


@dataclass
class StreamBody(Body["native.StreamModel"]):
    numbers: list[int]  # The encoder's features that have units, as they were at the start.
    seed: int

    @classmethod
    def require_room(cls, spec: Spec, rows: int | None = None) -> None:
        require_memory(
            3 * _doubles(spec.columns.count, spec.n_outputs),
            f"A stream model with {spec.columns.count:,} columns and {spec.n_outputs:,} outputs",
            "Its state grows with the square of the width: use fewer columns.",
        )

    @classmethod
    def start(cls, spec: Spec) -> Self:
        numbers = [j for j, kind in enumerate(encoder_of(spec).kinds) if kind == "number"]
        return cls._made_of(spec, numbers, draw_seed(spec.given["random_state"]))

    @classmethod
    def restore(cls, spec: Spec, saved: Saved) -> Self:
        encoder = encoder_of(spec)
        if np.shape(saved.arrays["design.inputs.columns"])[:1] != (encoder.width,):
            raise DamageError("'design.inputs.columns' does not fit the rest")
        cls.require_room(spec)
        numbers = saved.values["number_features"]
        if not isinstance(numbers, list) or not {*numbers} <= {*range(encoder.width)}:
            raise DamageError("number_features is not a list of its features")
        return cls._made_of(spec, numbers, saved.count("seed", least=0))

    @classmethod
    def _made_of(cls, spec: Spec, numbers: list[int], seed: int) -> Self:
        encoder, lags = encoder_of(spec), p.LAGS.of(spec.plan)
        codes = {name: encoder.width + 1 + n for n, name in enumerate(encoder.input_names)}
        series = [encoder.width + 1 + n for n in series_inputs(encoder, spec.plan)]
        features = encoder.features()
        options = spec.options(
            number_codes=[codes.get(features[j], j) for j in numbers] or None,
            n_inputs=encoder.width,
            n_codes=encoder.n_columns,
            time_code=encoder.time_input,
            number_columns=numbers or None,
            by=None,
            delay=None,
            by_columns=series or None,
            lags="auto" if lags == "auto" else None,
            given_lags=lags if isinstance(lags, list) and lags else None,
            seed=seed,
        )
        body = cls(native.StreamModel(options), numbers, seed)
        body.configure(spec)
        return body

    def fit(self, batch: Batch[Any], watch: Watch | None) -> None:
        self.core.fit_block(*batch.for_core(), cast(Block[Any], batch).later)

    def learn(self, batch: Batch[Any]) -> Results:
        request, delay = batch.call.request, Delay.of(delay_of(batch.call))
        if delay != self.core.delay():
            self.core.quick = False
            self.core.set_delay(*delay)
        return self.core.advance(*batch.for_core(), request.wanted, request.level)

    def predict(self, rows: Any, wanted: Sequence[str], **query: Any) -> Results:
        """With a ``level``, the bounds follow the wanted outputs."""
        if "level" in query:
            return self.core.forecast(rows, wanted, query["level"])
        return self.core.predict(rows, wanted, **query)

    def quick(self, plan: p.Plan) -> Quick:
        calls = super().quick(plan)
        if self.core.delay() == Delay.of(p.STREAM_DELAY.of(plan)):
            return calls
        # After a call with a delay of its own, the checked path puts the model's back.
        return Quick(calls.predict, detail=calls.detail)

    @property
    def rows_learned(self) -> int:
        """With those that have no label."""
        return self.core.rows_seen() - self.core.pending()

    def blank_row(self, spec: Spec) -> Floats:
        return np.zeros((1, encoder_of(spec).width + 1 + spec.columns.count))  # See core_rows.

    def doubles_held(self, spec: Spec) -> int:
        rows, width = int(self.core.describe("counts")[0][0, -1]), encoder_of(spec).width
        return _doubles(width, spec.n_outputs) + rows * (width + spec.columns.count)

    def export(self) -> Saved:
        return Saved({"number_features": self.numbers, "seed": self.seed})

    def configure(self, spec: Spec) -> None:
        self.core.set_delay(*delay_for(encoder_of(spec), p.STREAM_DELAY.of(spec.plan)))

    def resize(self, count: int) -> None:
        self.core.set_targets(count)


def _doubles(width: int, outputs: int) -> int:
    """About the size of four members."""
    return 4 * (width + 128) * (width + 128 + 4 * outputs)

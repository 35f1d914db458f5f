"""The parts of an estimator, and how they make a batch and a state."""

from dataclasses import dataclass, field
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from kforward._base.errors import InputError
from kforward._base.parameters import Plan
from kforward._base.plans import Settings
from kforward._base.resources import require_memory
from kforward._data.arrays import warn_of_shares
from kforward._data.frames import Tabular
from kforward._models.batch import Batch, Call, O, Request
from kforward._models.body import Spec
from kforward._models.numbers import FirstReader
from kforward._models.reader import Reader
from kforward._models.state import B, Learned
from kforward._models.stateful import Parts
from kforward._store.saved import Saved


@dataclass(frozen=True, kw_only=True)
class ModelParts(Parts, Generic[B, O]):
    """X goes through the reader, and y through the outputs. They meet in a batch, which the body
    hands to the core."""

    reader: Reader = field(default_factory=FirstReader)
    outputs: type[O]
    batch: type[Batch[O]] = Batch
    body: type[B]

    def settle(self, plan: Plan) -> Plan:
        return self.body.settle(plan)

    def first_spec(self, settings: Settings, reader: Reader) -> Spec:
        """Before the outputs are known."""
        return Spec(settings, reader, 1, self.outputs.answer == "labels")

    def read(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular,
        request: Request,
        settings: Settings,
        state: Learned[B, O] | None,
    ) -> Batch[O]:
        """Check a call's rows, for that state or for a new one. It changes nothing."""
        rows, reader = (state or self).reader.read(X, settings, learn=True)
        if state is None and reader.width:
            # Already here, since merely looking through a very wide sparse X would take ages.
            self.body.require_room(self.first_spec(settings, reader), 1 if request.whole else None)
        call = Call(request, settings, self.outputs, None if state is None else state.outputs)
        batch = self.batch.read(call, rows, reader, require_targets(y, settings), sample_weight)
        if request.delay:
            self.body.require_delay(settings.plan, request.delay)
            width = batch.reader.width + len(batch.outputs)
            held = min(request.delay, len(batch.targets)) * width
            require_memory(held, "The rows that wait for their labels", "Lower the delay.")
        return batch

    def start(self, batch: Batch[O]) -> Learned[B, O]:
        """A state that is ready for this batch, and has learned nothing."""
        settings, reader = batch.call.settings, batch.reader.origin or batch.reader
        if not reader.width:
            raise InputError("X gives no feature: each column has only gaps, or identifiers.")
        spec = Spec.of(settings, reader, batch.outputs)
        self.body.require_room(spec, len(batch.targets) if batch.call.request.whole else None)
        warn_of_shares(batch.weights, settings.plan.get("alpha"))
        state = Learned(settings, reader, self.body.start(spec), batch.outputs)
        state.begin_call()
        state.outputs.inform(state.core, settings.given)
        return state

    def restore(self, settings: Settings, saved: Saved) -> Learned[B, O]:
        rest = Saved(saved.values, dict(saved.arrays))  # Each part takes its own arrays out.
        reader, outputs = self.reader.restore(rest, settings), self.outputs.restore(rest)
        exported = bool(saved.values.get("exported"))
        body = self.body.restore(Spec.of(settings, reader, outputs, exported), rest)
        body.core.load_state(rest.arrays)
        extreme = bool(saved.values["extreme"])
        return Learned(settings, reader, body, outputs, extreme, exported, checked=False)

    def no_results(self, name: str, batch: Batch[O]) -> NDArray[Any]:
        """What the core would give for no rows."""
        if name == "labels":
            return np.empty(0, np.int64)
        heads = self.body.layout(batch.call.settings.plan)[0]
        return np.empty((0, heads if name == "ks" else len(batch.outputs)))


def require_targets(y: Tabular, settings: Settings) -> Tabular:
    if y is None:
        raise InputError(f"{settings.owner} requires y to be passed, but the target y is None.")
    return y

"""What a model has learned, and how a batch changes it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

import numpy as np

from kforward._base.core import native
from kforward._base.errors import InputError
from kforward._base.hints import Self
from kforward._base.numerical import NumericalError
from kforward._base.parameters import Plan
from kforward._base.plans import Settings
from kforward._base.resources import thread_count
from kforward._models.batch import Batch, O, Results
from kforward._models.body import OVERFLOW, Body, Spec, Watch, require_numbers
from kforward._models.outputs import Quick
from kforward._models.stateful import CLOSED, State
from kforward._store.saved import Saved

B = TypeVar("B", bound=Body[Any])
_T = TypeVar("_T")


@dataclass
class Learned(State, Generic[B, O]):
    """Whatever makes the single-row calls out of date sets ``core.quick`` to False. They then
    decline every row, and go on doing so once the estimator has asked for new ones."""

    body: B
    outputs: O
    extreme: bool = False  # Whether it has met values whose products may overflow.
    exported: bool = False  # Whether it only predicts.

    @property
    def core(self) -> "native.Online":
        core: native.Online = self.body.core
        return core

    @property
    def plan(self) -> Plan:
        return self.settings.plan

    @property
    def spec(self) -> Spec:
        return Spec.of(self.settings, self.reader, self.outputs, self.exported)

    @property
    def rows_taken(self) -> int:
        return self.body.rows_learned + self.core.pending()

    def begin_call(self) -> None:
        self.core.threads = thread_count(cast("int | None", self.settings.given["n_jobs"]))

    def quick(self, lock: AbstractContextManager[object]) -> Quick:
        compiled = self.body.quick(self.plan)
        if self.checked:
            self.outputs.inform(self.core, self.settings.given)
        if not self.checked or self.extreme:
            return CLOSED
        calls = self.reader.quick(compiled, self, lock)
        return self.outputs.quick(calls, self.settings.given)

    # Learning.

    def fit(self, batch: Batch[O], watch: Watch | None) -> None:
        self._by_block(batch, lambda block: self.body.fit(self.with_room(block), watch))
        self.require_finite()

    def learn(self, batch: Batch[O]) -> Results:
        """The wanted outputs, for the caller's rows."""
        parts = self._by_block(batch, self._learn_block)
        return parts[0] if len(parts) == 1 else [*map(np.concatenate, zip(*parts, strict=True))]

    def _learn_block(self, block: Batch[O]) -> Results:
        request, early = block.call.request, []
        if block.added and block.together == 1 and request.wanted:
            # The row that brings a feature is predicted without it, as `predict` would.
            row, wanted = block.rows[:1, : -block.added], [w for w in request.wanted if w != "ks"]
            early = self.body.predict(row, wanted, probabilities=request.probabilities)
        results = self.body.learn(self.with_room(block))
        for result, first in zip(results, early, strict=False):
            result[0] = first[0]
        if self.extreme or (block.timing and block.timing.unlabelled is not None):
            require_numbers(results)
            self.require_finite()
        return list(map(block.put_back, results))

    def with_room(self, block: Batch[O]) -> Batch[O]:
        """Take the features that these rows bring."""
        if block.added:
            self.body.require_room(spec := replace(self.spec, reader=block.reader))
            self.body.widen(spec, block.added)
            block.added = 0
        return block

    def learn_in_place(self, batch: Batch[O]) -> Results:
        """If it fails, it keeps only the classes of the rows that were learned, or are pending."""
        call = batch.call
        if batch.outputs is call.known:
            return self.learn(batch)
        before = self.rows_taken
        try:
            return self.learn(batch)
        except BaseException:
            first = slice(self.rows_taken - before)
            labels = batch.targets[first], None if batch.weights is None else batch.weights[first]
            if kept := batch.outputs.after_first_rows(call.known, *labels, call.settings.given):
                self.set_outputs(kept)
            raise

    def _by_block(self, batch: Batch[O], learn: Callable[[Batch[O]], _T]) -> list[_T]:
        self.extreme |= batch.extreme
        self.set_outputs(batch.outputs)
        parts = []
        for block in batch.blocks():
            before = None if block.reader is self.reader else self.rows_taken
            try:
                parts.append(learn(block))
                self.reader = block.reader
            except BaseException:  # Ctrl-C may come at any point, and the two must still agree.
                if before is not None and self.rows_taken > before:
                    self.reader = block.reader
                raise
        return parts

    def set_outputs(self, outputs: O) -> None:
        """They may have more or fewer at the end."""
        if outputs is self.outputs:
            return
        if len(outputs) > len(self.outputs):
            self.body.require_room(replace(self.spec, n_outputs=len(outputs)))
        self.core.quick = False
        try:
            if len(outputs) != len(self.outputs):
                self.body.resize(len(outputs))
            self.outputs = outputs
            outputs.inform(self.core, self.settings.given)
        except BaseException:  # Ctrl-C may come at any point, and the two must still agree.
            if self.core.output_count() == len(outputs):
                self.outputs = outputs
            raise

    # Changing a copy.

    def copy(self) -> Self:
        body = self.body.copy()
        body.core.threads = self.core.threads
        return replace(self, body=body)

    @contextmanager
    def draft(self) -> Iterator[Self]:
        """A copy to edit and adopt. Meanwhile single rows wait for the lock, or they would be
        learned by a core that is about to be dropped."""
        was_quick, self.core.quick = self.core.quick, False
        try:
            yield self.copy()
        except BaseException:
            self.core.quick = was_quick
            raise

    def under(self, settings: Settings) -> Self:
        spec = replace(self.spec, settings=settings)
        self.body.check_arrays(spec)
        self.outputs.check_changes(self.settings.given, settings.given)
        if settings.plan == self.plan:
            return super().under(settings)
        self.body.require_room(spec)
        with self.draft() as changed:
            changed.body.configure(spec)
            changed.require_finite()
            return replace(changed, settings=settings, checked=True)

    def require_finite(self) -> None:
        """Check a step that was taken on a copy. An ordinary model needs no check."""
        if self.extreme and not all(np.isfinite(a).all() for a in self.core.save_state().values()):
            raise NumericalError(OVERFLOW)

    def require_none_pending(self, action: str) -> None:
        if count := self.core.pending():
            raise InputError(
                f"Cannot {action} while {count:,} labels are pending from prequential's delay. "
                "Call learn_pending() first."
            )

    def export(self, to_predict: bool = False) -> Saved:
        """All of it, or only what predictions need."""
        if to_predict or self.exported:
            body = Saved({"exported": True}) | self.body.export_to_predict()
        else:
            body = self.body.export() | Saved(arrays=self.core.save_state())
        return self.outputs.export() | super().export() | Saved({"extreme": self.extreme}) | body

"""One call's rows, targets and weights, checked against each other and on their way to the core."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from kforward._base import parameters as p
from kforward._base.core import native
from kforward._base.hints import Self
from kforward._base.plans import Settings
from kforward._data import arrays
from kforward._data.arrays import Floats, Mask, is_ordinary
from kforward._data.frames import Tabular
from kforward._models.outputs import Outputs
from kforward._models.reader import Reader, Use
from kforward._table.raw import Raw

O = TypeVar("O", bound=Outputs)  # noqa: E741

Results: TypeAlias = list[NDArray[Any]]


def row_count(rows: Any) -> int:
    """Of what `Reader.read` gave."""
    return len(rows) if isinstance(rows, Raw) else int(rows.shape[0])


class Request(NamedTuple):
    """What a call asks for, beyond that its rows be learned."""

    wanted: Sequence[str] = ()  # The core's names for what it predicts before it learns.
    delay: int | None = None  # Of the labels, in rows.
    lateness: str | None = None  # In its place for a stream, a length of time.
    probabilities: bool = False  # Whether a classifier's values are to be those, or scores.
    level: float | None = None  # Of intervals, if they are wanted.
    use: Use = Use.LEARN

    @property
    def whole(self) -> bool:
        return self.use is Use.FIT


class Timing(NamedTuple):
    """Where a call's rows stand in the stream, if labels are late or missing. See online.hpp."""

    length: int  # The caller's rows, of which skipped ones count toward the delay too.
    places: NDArray[np.intp] | None  # Of the labelled rows, and then of the unlabelled ones.
    unlabelled: Any  # Rows for the core, or None.


@dataclass
class Call(Generic[O]):
    """A request, and what the model was like when it came."""

    request: Request
    settings: Settings
    kind: type[O]
    known: O | None  # The outputs; None before any learning.


@dataclass
class Batch(Generic[O]):
    """Rows with a missing value are skipped. A subclass may keep them, or read its rows lazily."""

    call: Call[O]
    rows: Any
    targets: NDArray[Any]  # n × m values, or n class numbers.
    weights: Floats | None
    reader: Reader  # The model's, once it has learned these rows.
    outputs: O  # Likewise.
    kept: Mask | None = None  # Among the caller's rows; None for all.
    incomplete: Mask | None = None  # Those of the caller's rows that lack an input.
    extreme: bool = False  # Whether it has values whose products may overflow.
    timing: Timing | None = None
    added: int = 0  # How many of its last features the model does not have yet.
    pieces: "Sequence[Batch[O]]" = ()  # If there are such features: the rows, cut where they come.

    @classmethod
    def read(
        cls, call: Call[O], rows: Any, reader: Reader, y: Tabular, sample_weight: Tabular
    ) -> "Batch[O]":
        """``rows`` and ``reader`` are what `Reader.read` gave."""
        batch = cls.check(call, rows, reader, y, sample_weight)
        batch.prepare()
        if batch.added and not call.request.whole:
            batch.pieces = [piece.finished() for piece in batch._cut()]
        return batch.finished()

    @classmethod
    def check(
        cls, call: Call[O], rows: Any, reader: Reader, y: Tabular, sample_weight: Tabular
    ) -> Self:
        """A batch with all the rows, and the caller's targets and weights for those it keeps."""
        count, skips = row_count(rows), call.settings.skips
        outputs, targets, no_target = call.kind.read(y, count, skips, call.known)
        weights, no_weight = arrays.read_weights(sample_weight, count, skips)
        added = 0
        if isinstance(rows, Raw):
            weightless = None if weights is None else weights < native.SMALLEST_WEIGHT
            counted = arrays.rows_kept(no_target, no_weight, weightless)
            rows, after = reader.encode(rows, call.settings, call.request.use, counted)
            before = reader if reader.encoder else after.origin or after
            added, reader = after.width - before.width, after
        ordinary = is_ordinary(rows)  # Most rows need no second look.
        no_row = None if ordinary else arrays.find_missing(rows, "X", skips, reader.features.names)
        kept = arrays.rows_kept(no_row, no_target, no_weight)
        if kept is not None:
            targets, weights = targets[kept], None if weights is None else weights[kept]
        extreme = not (ordinary or is_ordinary(rows if kept is None else rows[kept]))
        return cls(
            call, rows, targets, weights, reader, outputs, kept, no_row, extreme, None, added
        )

    def prepare(self) -> None:
        """Turn the caller's targets and weights into the core's."""
        given, whole = self.call.settings.given, self.call.request.whole
        prepared = self.outputs.prepare(self.targets, self.weights, given, whole)
        self.outputs = prepared[0]
        self.set_targets(*prepared[1:])

    def set_targets(self, targets: NDArray[Any], weights: Floats | None) -> None:
        if weights is not None:
            weights = np.where(weights < native.SMALLEST_WEIGHT, 0.0, weights)
            self.extreme |= not is_ordinary(weights[:, None])
        self.extreme |= targets.ndim == 2 and not is_ordinary(targets)
        self.targets, self.weights = targets, weights

    def _cut(self) -> Iterator[Self]:
        """A feature joins the model at the row that brings it, however calls cut the stream. Rows
        that are predicted together stay together."""
        count, width = self.rows.shape[0], self.reader.width - self.added
        places = np.arange(count) if self.kept is None else np.flatnonzero(self.kept)
        is_set = self.rows[places, width:] != 0
        if self.weights is not None:
            is_set[self.weights == 0] = False
        firsts = np.where(is_set.any(axis=0), is_set.argmax(axis=0), len(places) - 1)
        firsts = np.minimum.accumulate(firsts[::-1])[::-1]  # They are in their order of arrival.
        firsts -= firsts % (self.together or len(places))
        places = np.r_[0, places[1:], count]
        for start, stop in pairwise(np.unique([0, *firsts, len(self.targets)]).tolist()):
            own, theirs = slice(start, stop), slice(places[start], places[stop])
            width += (added := int(np.count_nonzero(firsts == start)))
            yield replace(
                self,
                rows=self.rows[theirs, :width],
                targets=self.targets[own],
                weights=None if self.weights is None else self.weights[own],
                kept=None if self.kept is None else self.kept[theirs],
                incomplete=None if self.incomplete is None else self.incomplete[theirs],
                added=added,
            )

    def finished(self) -> Self:
        """In the form that the body takes."""
        self.set_timing()
        self.drop_skipped()
        return self

    @property
    def together(self) -> int | None:
        """How many rows are predicted before any of them is learned; None for all."""
        plan = self.call.settings.plan
        return p.BATCH_SIZE.of(plan) if "k" in plan else 1

    @property
    def predicts_unlabelled(self) -> bool:
        """Whether a skipped row is predicted all the same, if it has its inputs."""
        asked = self.call.settings.given.get("on_missing") in ("predict", "fill")
        return asked and bool(self.call.request.wanted)

    def set_timing(self) -> None:
        request, kept = self.call.request, self.kept
        predicts = kept is not None and self.predicts_unlabelled
        # With no outputs yet there is no model, for which time could pass.
        if not ((request.delay or request.probabilities or predicts) and len(self.outputs)):
            return
        places, rows = None if kept is None else np.flatnonzero(kept), None
        if kept is not None and predicts:
            unlabelled = ~kept if self.incomplete is None else ~kept & ~self.incomplete
            places = np.r_[places, np.flatnonzero(unlabelled)]
            rows = arrays.for_core(self.rows[unlabelled]) if unlabelled.any() else None
        self.timing = Timing(self.rows.shape[0], places, rows)

    def drop_skipped(self) -> None:
        if self.kept is not None:
            self.rows = self.rows[self.kept]

    def keep_skipped(self) -> None:
        """For a body that goes by position: a skipped row keeps its place, with the weight 0."""
        if (kept := self.kept) is not None:
            weights = np.ones(len(self.targets)) if self.weights is None else self.weights
            self.targets = arrays.put_back(self.targets, kept, 0)
            self.weights, self.kept = arrays.put_back(weights, kept, 0), None

    @property
    def is_empty(self) -> bool:
        return len(self.targets) == 0

    @property
    def has_weight(self) -> bool:
        return not self.is_empty and (self.weights is None or bool(self.weights.any()))

    @property
    def needs_draft(self) -> bool:
        """Whether a failure halfway could not be undone, so that a copy has to learn it. An encoder
        has counted all of the rows, and cannot give back those that the core did not reach."""
        is_long = len(self.targets) > native.most_rows_in_place(0)
        return self.extreme or self.added > 0 or (is_long and self.reader.encoder is not None)

    def blocks(self) -> "Iterable[Batch[O]]":
        """The batch in pieces whose rows are numbers."""
        return self.pieces or (self,)

    def for_core(self) -> tuple[Any, NDArray[Any], Floats | None]:
        return arrays.for_core(self.rows), self.targets, self.weights

    def put_back(self, values: NDArray[Any]) -> NDArray[Any]:
        """An output of the core, with a row for each of the caller's."""
        if self.timing is None or (places := self.timing.places) is None:
            return arrays.put_back(values, self.kept)
        answered = np.zeros(self.timing.length, bool)
        answered[places] = True
        return arrays.put_back(values[np.argsort(places, kind="stable")], answered)

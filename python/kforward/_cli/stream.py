"""What learn and compare share: from a file to a task, and predict-then-learn with scores."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import lcm
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from kforward._cli import models
from kforward._cli.cells import Cells
from kforward._cli.columns import Category
from kforward._cli.interrupts import Interrupts
from kforward._cli.messages import Notes, Refusal, shown
from kforward._cli.rows import Encoder, Rows
from kforward._cli.schema import Schema, infer_columns, sample_size
from kforward._cli.scores import Baselines, Score
from kforward._cli.table import Reading, Table
from kforward._cli.target import CLASSIFICATION, Labels, infer_task


@dataclass(frozen=True)
class Roles:
    """What the user says about the columns."""

    target: str | None = None
    task: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    keep: Sequence[str] = ()
    on_missing: str = "fill"


def places(table: Table, names: Sequence[str], flag: str) -> list[int]:
    """A value is one name or, if no column has that name, several with commas between them."""
    parts = [
        p for name in names for p in ([name] if table.find(name) is not None else name.split(","))
    ]
    return list(dict.fromkeys(table.require(part, flag) for part in parts))


def with_progress(steps: Iterator[Rows], table: Table, interrupts: Interrupts) -> Iterator[Rows]:
    """Also stops, between two steps, once a signal has come."""
    # disable=None shows the bar only on a terminal.
    with tqdm(unit=" rows", unit_scale=True, leave=False, file=sys.stderr, disable=None) as bar:
        for rows in steps:
            if interrupts.stop:
                return
            yield rows
            bar.total = table.expected_rows()
            bar.update(len(rows.block))


class Contestant:
    def __init__(self, model: Any, features: Sequence[str]) -> None:
        self.model, self._features = model, tuple(features)
        self.score = Score(models.kind_of(model)[1] == CLASSIFICATION)
        self.seconds = 0.0

    def prequential(self, rows: Rows) -> NDArray[Any]:
        from kforward._data.frames import NamedTable

        # Only the first call names the features: a spare slot's name must not change later.
        is_new = not self.model.__sklearn_is_fitted__()
        X = NamedTable(rows.X, self._features) if is_new else rows.X
        start = time.perf_counter()
        predictions: NDArray[Any] = self.model.prequential(X, rows.y)
        self.seconds += time.perf_counter() - start
        if is_new and hasattr(self.model, "classes_"):  # Its first batch has no labels.
            classes = set(self.model.classes_.tolist())
            return np.ma.array(predictions, mask=[p not in classes for p in predictions.tolist()])
        return predictions if predictions.ndim == 1 else predictions[:, 0]


class Stream:
    def __init__(
        self, table: Table, reading: Reading, roles: Roles, notes: Notes, saved: models.Saved | None
    ) -> None:
        assert roles.target is not None
        self.table, self.notes = table, notes
        schema = saved.schema if saved else None
        self._cells = cells = Cells(table, reading, schema.habits if schema else {}, notes)
        target = table.require(roles.target, "--target")
        ignored = places(table, roles.ignore, "--ignore")
        categorical = places(table, roles.categorical, "--categorical")
        self.kept = {table.names[place]: place for place in places(table, roles.keep, "--keep")}
        if target in ignored + categorical:
            raise Refusal(
                f"{shown(roles.target)} is the target, so --ignore and --categorical do not apply "
                "to it. --task says whether it holds classes."
            )
        sample = table.sample(sample_size(table))
        task = models.kind_of(saved.model)[1] if saved else roles.task
        self.task, self.reason, unit = infer_task(cells, sample, target, task)
        self.classifies = self.task == CLASSIFICATION
        self.labels = None
        if self.classifies:
            known = list(saved.model.classes_) if saved and schema else []
            numeric = all(not isinstance(label, str) for label in known)
            strict = "whole number" in self.reason or (bool(known) and numeric and not roles.task)
            self.labels = Labels(map(_unboxed, known), allow_fractions=not strict)
            self.labels.read(cells, sample, target)  # Too many classes are refused at once.
        if schema is None:
            columns = infer_columns(table, cells, sample, target, ignored, categorical)
            self.schema = Schema(columns, target_unit=unit)
        else:
            self.schema = schema
            _check_roles(table, schema, target, ignored, categorical)
        self.schema.target = self.schema.target or table.names[target]
        others = [target, *ignored]
        self._encoder = Encoder(
            table, cells, self.schema, roles.on_missing, others, target, self.labels
        )
        if schema is not None:
            self._encoder.check(sample)
        self.baselines = Baselines(self.classifies, saved.baselines if saved else None)
        self.baseline_scores = {name: Score(self.classifies) for name in self.baselines.names}
        self.read = self.learned = 0

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The estimator's parameters, with labels as the model knows them."""
        given = dict(given)
        if self.labels and "class_weight" in given:
            weights = given["class_weight"].items()
            given["class_weight"] = {self.labels.label(text): weight for text, weight in weights}
        return given

    def run(
        self,
        contestants: Sequence[Contestant],
        interrupts: Interrupts,
        record: Callable[[Rows, NDArray[Any]], None] | None = None,
    ) -> None:
        features = len(self.schema.features())
        sizes, batches = zip(*(models.pace(c.model, features) for c in contestants), strict=True)
        size = int(1 / sum(1 / size for size in sizes))
        steps = self._encoder.steps(size, lcm(*batches))
        for rows in with_progress(steps, self.table, interrupts):
            predictions = self._learn(rows, contestants) if len(rows.y) else rows.y
            self.read += len(rows.block)
            if record:
                record(rows, predictions)
        self.schema.habits.update(self._cells.habits)
        if not self.learned:
            if interrupts.signal:
                raise KeyboardInterrupt
            raise Refusal(" ".join(["No row could be learned.", *self.notes.texts()]))

    def _learn(self, rows: Rows, contestants: Sequence[Contestant]) -> NDArray[Any]:
        # Nothing can be guessed before the first target, so that row is not scored.
        first = int(self.baselines.rows == 0)
        for contestant in contestants:
            predictions = contestant.prequential(rows)
            contestant.score.add(rows.y[first:], predictions[first:])
        guesses = self.baselines.prequential(rows.y)
        for score, guess in zip(self.baseline_scores.values(), guesses, strict=True):
            score.add(rows.y[first:], guess[first:])
        self.learned += len(rows.y)
        return predictions

    def summary(self, interrupts: Interrupts) -> dict[str, Any]:
        return {
            "task": self.task,
            "target": self.schema.target,
            "columns": self.schema.describe(),
            "rows": {
                "read": self.read,
                "learned": self.learned,
                "skipped": self.read - self.learned,
                "scored": self.baseline_scores["previous"].rows,
            },
            "baselines": {name: score.values() for name, score in self.baseline_scores.items()},
            "interrupted": bool(interrupts.signal),
            "notes": self.notes.texts(),
        }


def _unboxed(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) and label.dtype.kind in "biufU" else label


def _check_roles(
    table: Table, schema: Schema, target: int, ignored: Sequence[int], categorical: Sequence[int]
) -> None:
    """A model's columns are settled, so options may repeat them but not change them."""
    used = dict(zip(schema.match(table, [target, *ignored]), schema.inputs, strict=True))
    changes = [(place, "--ignore") for place in ignored if place in used]
    changes += [(p, "--categorical") for p in categorical if not isinstance(used.get(p), Category)]
    changes += [(target, "--target")] * (target in used)
    for place, flag in changes:
        role = f"uses it as a {used[place].kind}" if place in used else "does not use it"
        raise Refusal(
            f"{flag} {shown(table.names[place])}: the saved model {role}, and that cannot change. "
            "Name a new file with --model."
        )

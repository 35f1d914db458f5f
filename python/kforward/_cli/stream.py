"""What learn and compare share: from a file to a task, and predict-then-learn with scores."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from math import lcm

import numpy as np

from kforward._base.errors import InputError
from kforward._cli import models
from kforward._cli.interrupts import StepCut
from kforward._cli.options import Learning
from kforward._cli.output import Writer
from kforward._cli.reading.table import Table
from kforward._cli.scores import Baselines, Score
from kforward._cli.steps import steps
from kforward._table.columns import Category, Date, Number
from kforward._table.notes import counted, shown
from kforward._table.numbers import DURATION
from kforward._table.schema import Schema
from kforward._table.text.block import Block, Skip, Values
from kforward._table.text.inference import infer_columns, match, sample_size
from kforward._table.text.rows import RowReader, Rows
from kforward._table.text.target import infer_target, resumed_labels
from kforward._table.text.totals import without_called_totals


class Contestant:
    def __init__(self, model: models.Model, features: Sequence[str]) -> None:
        self.model, self._features = model, tuple(features)
        self.score = Score(models.kind_of(model)[1] == "classification")
        self.seconds = 0.0

    @property
    def rows_seen(self) -> int:
        return self.model.n_samples_seen_ if self.model.__sklearn_is_fitted__() else 0

    def prequential(self, rows: Rows) -> Values:
        from kforward._data.frames import NamedTable

        # Only the first call names the features: a spare slot's name must not change later.
        is_new = not self.model.__sklearn_is_fitted__()
        X = NamedTable(rows.X, self._features) if is_new else rows.X
        start = time.perf_counter()
        try:
            predictions: Values = self.model.prequential(X, rows.y)
        finally:
            self.seconds += time.perf_counter() - start
        if is_new and hasattr(self.model, "classes_"):  # Its first batch has no labels.
            classes = set(self.model.classes_.tolist())
            return np.ma.array(predictions, mask=[p not in classes for p in predictions.tolist()])
        return predictions if predictions.ndim == 1 else predictions[:, 0]


class Stream:
    def __init__(
        self, table: Table, options: Learning, target_name: str, saved: models.Saved | None = None
    ) -> None:
        self.table, task = table, options.task
        schema = saved.schema if saved else None
        self._cells = cells = table.cells(schema.habits if schema else {})
        place = table.require(target_name, "--target")
        ignored = table.places(options.ignore, "--ignore")
        categorical = table.places(options.categorical, "--categorical")
        self.kept = table.kept()
        if place in ignored + categorical:
            raise InputError(
                f"{shown(target_name)} is the target, so --ignore and --categorical do not apply "
                "to it. --task says whether it holds classes."
            )
        first_rows = table.sample(sample_size(table))
        whole = len(first_rows) < sample_size(table)
        known_task = models.kind_of(saved.model)[1] if saved else task
        declared = place in table.nominal and not known_task

        def settle(sample: Block) -> None:
            self.target = target = infer_target(
                cells, sample, place, "classification" if declared else known_task
            )
            target.reason = "the file declares its classes" if declared else target.reason
            if target.labels and saved and schema:
                target.labels = resumed_labels(list(saved.model.classes_), target_name, task)
            self.schema = schema or Schema(
                infer_columns(cells, sample, place, ignored, categorical + table.nominal, whole),
                target_unit=target.unit,
            )
            others = [place, *ignored]
            self._encoder = RowReader(cells, self.schema, options.on_missing, others, target)

        if schema:
            _check_roles(table, schema, place, ignored, categorical, options)
        # Sums show the totals only once the columns are known, and totals must not shape those.
        settle(likely := without_called_totals(first_rows))
        sample = self._encoder.without_totals(first_rows)
        if not np.array_equal(sample.positions, likely.positions):
            settle(sample)
        target = self.target
        if target.labels:
            target.labels.read(cells, sample, place)  # Too many classes are refused at once.
        self.schema.target = self.schema.target or table.names[place]
        if schema:
            self._encoder.check(sample)
        self._encoder.note_order(sample)
        classifies = target.labels is not None
        self.baselines = Baselines(classifies, saved.baselines if saved else {})
        self.baseline_scores = {name: Score(classifies) for name in self.baselines.names}
        self.read = self.learned = 0
        self._ending: list[Rows] = []
        self._skips = np.zeros(len(Skip) + 1, int)
        self.settings = dict(options.given)  # With labels as the model knows them.
        if target.labels and isinstance(weights := options.given.get("class_weight"), Mapping):
            self.settings["class_weight"] = {target.labels.label(t): w for t, w in weights.items()}

    def run(self, contestants: Sequence[Contestant], writer: Writer | None = None) -> None:
        features = len(self.schema.features())
        sizes, batches = zip(*(models.pace(c.model, features) for c in contestants), strict=True)
        size = int(1 / sum(1 / size for size in sizes))
        with self.table.interrupts.learning():
            for step in steps(self.table, self._encoder, size, lcm(*batches)):
                rows, predictions = self._learn(step, contestants)
                self.read += len(rows.block)
                skips = rows.block.skips
                self._skips += np.bincount(skips[skips > 0], minlength=len(self._skips))
                if writer:
                    self._write(writer, rows, predictions)
        self.schema.habits.update(self._cells.habits)
        if not self.learned:
            if self.table.interrupts.signal:
                raise KeyboardInterrupt
            raise InputError(" ".join(["No row could be learned.", *self.table.notes.texts()]))

    def _write(self, writer: Writer, rows: Rows, predictions: Values) -> None:
        """Totals and empty rows keep later rows in place, so are left out if none follows."""
        data = np.flatnonzero((rows.block.skips == 0) | (rows.block.skips >= Skip.NO_TARGET))
        rows, rest = rows.cut(data[-1] + 1 if len(data) else 0)
        if len(data):
            while self._ending:
                writer.write(part := self._ending.pop(0), [part.y, predictions[:0]])
            writer.write(rows, [rows.y, predictions])
        if len(rest.block):
            self._ending.append(rest)

    def _learn(self, rows: Rows, contestants: Sequence[Contestant]) -> tuple[Rows, Values]:
        """The rows that were dealt with, and the last contestant's predictions."""
        if not len(rows.y):
            return rows, rows.y
        # Nothing can be guessed before the first target, so that row is not scored.
        first = int(self.baselines.rows == 0)
        last, before = contestants[-1], contestants[-1].rows_seen
        try:
            answers = [
                self.table.interrupts.step(partial(c.prequential, rows)) for c in contestants
            ]
        except StepCut:
            return self._keep_start(rows, last.rows_seen - before)
        for contestant, predictions in zip(contestants, answers, strict=True):
            contestant.score.add(rows.y[first:], predictions[first:])
        guesses = self.baselines.prequential(rows.y)
        for score, guess in zip(self.baseline_scores.values(), guesses, strict=True):
            score.add(rows.y[first:], guess[first:])
        self.learned += len(rows.y)
        return rows, predictions

    def _keep_start(self, rows: Rows, count: int) -> tuple[Rows, Values]:
        """An interrupted model keeps the first rows of a step, but their predictions are lost."""
        start = rows.split(count)[0]
        if count:
            self.baselines.prequential(start.y)
            self.learned += count
            self.table.notes.add(f"Learned, but not scored, at Ctrl-C: {counted(count, 'row')}.")
        return start, np.ma.array(start.y, mask=True)

    def skipped(self) -> dict[str, int]:
        """How many rows were skipped for each reason."""
        return {skip.name.lower(): int(self._skips[skip]) for skip in Skip if self._skips[skip]}

    def summary(self) -> dict[str, object]:
        return {
            "task": self.target.task,
            "target": self.schema.target,
            "columns": self.schema.describe(),
            "rows": {
                "read": self.read,
                "learned": self.learned,
                "skipped": self.read - self.learned,
                "scored": self.baseline_scores["previous"].rows,
            },
            "skipped_rows": self.skipped(),
            "baselines": {name: score.values() for name, score in self.baseline_scores.items()},
            "interrupted": bool(self.table.interrupts.signal),
            "notes": self.table.notes.texts(),
        }


def _check_roles(
    table: Table,
    schema: Schema,
    target: int,
    ignored: Sequence[int],
    categorical: Sequence[int],
    options: Learning,
) -> None:
    """A model's columns are settled, so options may repeat them but not change them."""
    used = dict(zip(match(schema, table, [target, *ignored]), schema.inputs, strict=True))
    changes = [(place, "--ignore") for place in ignored if place in used]
    changes += [(p, "--categorical") for p in categorical if not isinstance(used.get(p), Category)]
    units = {p: c.unit for p, c in used.items() if isinstance(c, Number)} | {
        target: schema.target_unit
    }
    clocks = [p for p, c in used.items() if isinstance(c, Date) and not c.span]
    changes += [
        (p, "--duration")
        for p in table.places(options.duration, "--duration")
        if units.get(p) != DURATION
    ]
    changes += [
        (p, "--time-of-day")
        for p in table.places(options.time_of_day, "--time-of-day")
        if p not in clocks
    ]
    changes += [(target, "--target")] * (target in used)
    for place, flag in changes:
        role = f"uses it as a {used[place].kind}" if place in used else "does not use it"
        raise InputError(
            f"{flag} {shown(table.names[place])}: the saved model {role}, and that cannot change. "
            "Name a new file with --model."
        )

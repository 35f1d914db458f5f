"""What learn and compare share: from a file to a task, and predict-then-learn with scores."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from math import lcm

import numpy as np

from kforward._base.errors import InputError
from kforward._cli import flags, models
from kforward._cli.contestant import Contestant
from kforward._cli.interrupts import StepCut
from kforward._cli.options import Learning
from kforward._cli.output import Writer
from kforward._cli.reading.table import Table
from kforward._cli.scores import Baselines, Score
from kforward._cli.steps import steps
from kforward._table.columns import Calendar, Category, Date, Number, Order
from kforward._table.notes import counted, shown
from kforward._table.numbers import DURATION
from kforward._table.schema import Schema
from kforward._table.text.block import Block, Skip, Values
from kforward._table.text.doubts import note_undated_time
from kforward._table.text.inference import infer_columns, match, sample_size, with_kinds
from kforward._table.text.rows import RowReader, Rows
from kforward._table.text.target import infer_target, resumed_labels
from kforward._table.text.totals import without_called_totals

# Rows with no target wait for one that has it, but not in any number.
_HELD_ROWS = 2**17


class Stream:
    """``estimators`` are those that will run on it, as --estimator names them."""

    def __init__(
        self,
        table: Table,
        options: Learning,
        target_name: str,
        estimators: Collection[str],
        saved: models.Saved | None = None,
    ) -> None:
        self.table, task = table, options.task
        schema = saved.schema if saved else None
        self._cells = cells = table.cells(schema.habits if schema else {})
        place = table.require(target_name, "--target")
        ignored = table.places(options.ignore, "--ignore")
        categorical = table.places(options.categorical, "--categorical")
        series = table.places(options.by, "--by")
        times = [] if options.time is None else [table.require(options.time, "--time")]
        self.kept = table.kept()
        for flag, places in (("--by", series), ("--time", times)):
            for taken in {*places} & {place, *ignored}:
                role = "the target" if taken == place else "ignored"
                raise InputError(f"{flag} {shown(table.names[taken])}: that column is {role}.")
        if place in ignored + categorical:
            raise InputError(
                f"{shown(target_name)} is the target, so --ignore and --categorical do not apply "
                "to it. --task says whether it holds classes."
            )
        first_rows = table.sample(sample_size(table))
        whole = len(first_rows) < sample_size(table)
        known_task = models.kind_of(saved.model)[1] if saved else task
        declared = place in table.nominal and not known_task

        others, features = [place, *ignored], {*estimators} != {"stream"}

        def infer(sample: Block, for_stream: bool) -> Schema:
            codes = categorical + table.nominal + series * for_stream
            calendar = options.calendar or for_stream
            found = infer_columns(cells, sample, place, ignored, codes, whole, calendar, for_stream)
            return Schema(found, target_unit=self.target.unit)

        def settle(sample: Block) -> None:
            self.target = target = infer_target(
                cells, sample, place, "classification" if declared else known_task
            )
            target.reason = "the file declares its classes" if declared else target.reason
            if target.labels and saved and schema:
                target.labels = resumed_labels(list(saved.model.classes_), target_name, task)
            self.schema = (
                with_kinds(schema, cells, sample, others) if schema else infer(sample, not features)
            )
            self._reader = RowReader(
                cells, self.schema, options.on_missing, others, target, features
            )

        if schema:
            _check_roles(table, schema, place, ignored, categorical, options)
        # Sums show the totals only once the columns are known, and totals must not shape those.
        settle(likely := without_called_totals(first_rows))
        sample = self._reader.without_totals(first_rows)
        if not np.array_equal(sample.positions, likely.positions):
            settle(sample)
        target = self.target
        if target.labels:
            target.labels.read(cells, sample, place)  # Too many classes are refused at once.
        self.schema.target = self.schema.target or table.names[place]
        if schema:
            self._reader.check(sample)
        self._reader.note_order(sample)
        classifies = target.labels is not None
        self._own_reader = self._reader  # For a model that makes its own features.
        if features and "stream" in estimators:
            own = infer(sample, for_stream=True)
            self._own_reader = RowReader(cells, own, options.on_missing, others, features=False)
        self.delay = (saved.delay if saved else 0) if options.delay is None else options.delay
        self.baselines = Baselines(classifies, saved.baselines if saved else {}, self.delay)
        self.baseline_scores = {name: Score(classifies) for name in self.baselines.names}
        self.read = self.learned = 0
        self._ending: list[Rows] = []
        self._held: list[Rows] = []
        self._skips = np.zeros(len(Skip) + 1, int)
        self.settings = dict(options.given)  # With labels as the model knows them.
        if target.labels and isinstance(weights := options.given.get("class_weight"), Mapping):
            self.settings["class_weight"] = {target.labels.label(t): w for t, w in weights.items()}
        inputs = self._own_reader.schema.inputs
        names = dict(zip(match(self._own_reader.schema, table, others), inputs, strict=True))
        for flag, places in (("--by", series), ("--time", times)):
            for unused in {*places} - names.keys():
                raise InputError(f"{flag} {shown(table.names[unused])}: that column is not used.")
        if times:
            self.settings["time"] = names[times[0]].name
            if names[times[0]].kind != "date":
                note_undated_time(cells, sample, times[0])
        if series:
            self.settings["by"] = [names[each].name for each in series]
        if options.lags is not None:
            self.settings["lags"] = flags.lags(options.lags)

    def contestant(self, model: models.Model) -> Contestant:
        if not models.encodes(model):
            return Contestant(model, self._reader, self.delay)
        return Contestant(model.set_params(delay=self.delay), self._own_reader, self.delay)

    def run(self, contestants: list[Contestant], writer: Writer | None = None) -> None:
        """Among several, a model that makes its own features is dropped if it refuses the rows."""
        features = min(
            len(self.schema.features()), self._reader.width or 40 * len(self.schema.inputs)
        )
        sizes, batches = zip(*(models.pace(c.model, features) for c in contestants), strict=True)
        size = int(1 / sum(1 / size for size in sizes))
        with self.table.interrupts.learning():
            for step in steps(self.table, self._reader, size, lcm(*batches)):
                rows, predictions = self._step(step, contestants)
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
        if len(contestants) == 1 and contestants[0].encodes and contestants[0].model._encoder:
            self.schema = contestants[0].model._encoder.schema.as_in(self.schema)

    def _write(self, writer: Writer, rows: Rows, predictions: Values) -> None:
        """Totals and empty rows keep later rows in place, so are left out if none follows."""
        data = np.flatnonzero(rows.block.holds_data())
        rows, rest = rows.cut(data[-1] + 1 if len(data) else 0)
        if len(data):
            while self._ending:
                writer.write(part := self._ending.pop(0), [part.y, predictions[:0]])
            writer.write(rows, [rows.y, predictions])
        if len(rest.block):
            self._ending.append(rest)

    def _step(self, rows: Rows, contestants: list[Contestant]) -> tuple[Rows, Values]:
        """The rows that were dealt with, and the last contestant's predictions.

        Rows with no target at the end of a table are the future, which a later run will bring
        again. So a model that counts rows gets them only once a target follows.
        """
        if not any(contestant.counts_rows for contestant in contestants):
            return self._learn(rows, contestants) if len(rows.y) else (rows, rows.y)
        if len(rows.y) or sum(len(part.block) for part in self._held) > _HELD_ROWS:
            while self._held and not self.table.interrupts.stop:
                self._learn(self._held.pop(0), contestants)
        if not len(rows.y):
            self._held.append(rows)
            return rows, rows.y
        start, end = rows.cut(int(np.flatnonzero(rows.usable)[-1]) + 1)
        done, predictions = self._learn(start, contestants)
        self._held += [end] * bool(len(end.block))
        return rows if done is start else done, predictions

    def _learn(self, rows: Rows, contestants: list[Contestant]) -> tuple[Rows, Values]:
        last, before = contestants[-1], contestants[-1].rows_taken
        answers = {}
        try:
            for contestant in contestants.copy():
                try:
                    answers[contestant] = self.table.interrupts.step(
                        partial(contestant.prequential, rows)
                    )
                except InputError as refusal:
                    if len(contestants) == 1 or not contestant.encodes:
                        raise
                    self.table.notes.add("Left out stream, auto: ", *refusal.parts)
                    contestants.remove(contestant)
        except StepCut:
            return self._keep_start(rows, last.kept(rows, before))
        # Nothing can be guessed before the first target is due, so those rows are not scored.
        guesses, first = self._guess(rows)
        scores = [*(contestant.score for contestant in answers), *self.baseline_scores.values()]
        for score, predictions in zip(scores, [*answers.values(), *guesses], strict=True):
            score.add(rows.y[first:], predictions[first:])
        self.learned += len(rows.y)
        return rows, answers[contestants[-1]]

    def _guess(self, rows: Rows) -> tuple[list[Values], int]:
        return self.baselines.prequential(rows.y, rows.usable[rows.block.holds_data()])

    def _keep_start(self, rows: Rows, count: int) -> tuple[Rows, Values]:
        """An interrupted model keeps the first rows of a step, but their predictions are lost."""
        start = rows.split(count)[0]
        if count:
            self._guess(start)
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
            **({"delay": self.delay} if self.delay else {}),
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
    units = {p: c.unit for p, c in used.items() if isinstance(c, Number | Order)} | {
        target: schema.target_unit
    }
    clocks = [p for p, c in used.items() if isinstance(c, Date | Calendar) and c.clock]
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
    trends = [p for p, c in used.items() if isinstance(c, Date) and not c.clock]
    if options.calendar and trends:
        raise InputError(
            f"--calendar: the saved model has a trend for {shown(table.names[trends[0]])}, and "
            "that cannot change. Name a new file with --model."
        )
    changes += [(target, "--target")] * (target in used)
    for place, flag in changes:
        role = f"uses it as a {used[place].kind}" if place in used else "does not use it"
        raise InputError(
            f"{flag} {shown(table.names[place])}: the saved model {role}, and that cannot change. "
            "Name a new file with --model."
        )

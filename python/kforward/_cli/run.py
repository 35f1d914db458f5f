"""What learn and compare share: one pass that predicts and then learns, with its scores."""

import re
from functools import partial
from math import lcm

import numpy as np

from kforward._base.delays import RowsOrLength
from kforward._base.errors import InputError
from kforward._cli import models
from kforward._cli.interrupts import Interrupts, StepCut
from kforward._cli.learner import Learner
from kforward._cli.output import Writer
from kforward._cli.reading import steps
from kforward._cli.scores import Baselines, Score
from kforward._cli.task import FileTask
from kforward._io.block import Block, Skip, Values
from kforward._table.notes import counted
from kforward._table.values import Mask

# Rows with no target wait for one that has it, but not in any number.
_HELD_ROWS = 2**17


class Run:
    def __init__(
        self,
        task: FileTask,
        interrupts: Interrupts,
        delay: str | None,
        saved: models.Loaded | None = None,
    ) -> None:
        self.task, self.interrupts, self.notes = task, interrupts, task.file.notes
        classifies = task.target.labels is not None
        self.delay = (saved.delay if saved else 0) if delay is None else _read_delay(delay)
        rows = self.delay if isinstance(self.delay, int) else 0
        self.baselines = Baselines(classifies, saved.baselines if saved else {}, rows)
        self._scores = {name: Score(classifies) for name in (*self.baselines.names, "seasonal")}
        self._has_season = False
        self.read = self.learned = 0
        self._ending: list[Block] = []
        self._held: list[Block] = []
        self._skips = np.zeros(len(Skip) + 1, int)

    def learner(self, model: models.Model) -> Learner:
        if models.is_stream(model):
            self.task.require_order(model)
            model.set_params(delay=self.delay)
        elif isinstance(self.delay, str):
            raise InputError(
                f"--delay {self.delay} is a length of time, which only --estimator stream takes. "
                "For the others, give a count of rows."
            )
        encoder = None if models.is_stream(model) or self.task.file.schema else self.task.encoder
        return Learner(model, encoder, self.delay, self.notes)

    def learn(self, learners: list[Learner], writer: Writer | None = None) -> None:
        """Afterwards, ``schema`` describes the file as the first learner takes it."""
        task, width = self.task, self.task.width
        sizes, batches = zip(*(models.pace(each.model, width) for each in learners), strict=True)
        size, first = int(1 / sum(1 / size for size in sizes)), learners[0]
        with self.interrupts.learning():
            for step in steps(task.file, task.reader, self.interrupts, width, size, lcm(*batches)):
                rows, predictions = self._step(step, learners)
                self.read += len(rows)
                skips = rows.skips
                self._skips += np.bincount(skips[skips > 0], minlength=len(self._skips))
                if writer:
                    self._write(writer, rows, predictions)
        if not self.learned:
            if self.interrupts.signal:
                raise KeyboardInterrupt
            raise InputError(" ".join(["No row could be learned.", *self.notes.texts()]))
        self.schema = task.schema_of(first.model)

    def _write(self, writer: Writer, rows: Block, predictions: Values) -> None:
        """Totals and empty rows keep later rows in place, so are left out if none follows."""
        data = np.flatnonzero(rows.holds_data())
        rows, rest = rows.split(data[-1] + 1 if len(data) else 0)
        if len(data):
            while self._ending:
                writer.write(part := self._ending.pop(0), [part.y, predictions[:0]])
            writer.write(rows, [rows.y, predictions])
        if len(rest):
            self._ending.append(rest)

    def _step(self, rows: Block, learners: list[Learner]) -> tuple[Block, Values]:
        """The rows that were dealt with, and the last learner's predictions.

        Rows with no target at the end of a table are the future, which a later run will bring
        again. So a model that counts rows gets them only once a target follows.
        """
        if not any(learner.counts_rows for learner in learners):
            return self._learn(rows, learners) if len(rows.y) else (rows, rows.y)
        if len(rows.y) or sum(len(part) for part in self._held) > _HELD_ROWS:
            while self._held and not self.interrupts.stop:
                self._learn(self._held.pop(0), learners)
        if not len(rows.y):
            self._held.append(rows)
            return rows, rows.y
        start, end = rows.split(int(np.flatnonzero(rows.usable)[-1]) + 1)
        done, predictions = self._learn(start, learners)
        self._held += [end] * bool(len(end))
        return rows if done is start else done, predictions

    def _learn(self, rows: Block, learners: list[Learner]) -> tuple[Block, Values]:
        last, before = learners[-1], learners[-1].rows_taken
        try:
            answers = [self.interrupts.step(partial(each.prequential, rows)) for each in learners]
        except StepCut:
            return self._keep_start(rows, last.kept(rows, before))
        # Nothing can be guessed before the first target is due, so those rows are not scored.
        guesses, first = self._guess(rows)
        scored: slice | Mask = slice(first, None)
        guesses.append(guesses[0])
        if own := next(filter(None, (learner.guesses for learner in learners)), None):
            scored, guesses[0], guesses[-1] = own[0], own[1][0], own[1][-1]
            self._has_season = len(own[1]) > 1
        scores = [*(learner.score for learner in learners), *self._scores.values()]
        for score, predictions in zip(scores, [*answers, *guesses], strict=True):
            score.add(rows.y[scored], predictions[scored])
        self.learned += len(rows.y)
        return rows, answers[-1]

    def _guess(self, rows: Block) -> tuple[list[Values], int]:
        return self.baselines.prequential(rows.y, rows.usable[rows.holds_data()])

    def _keep_start(self, rows: Block, count: int) -> tuple[Block, Values]:
        """An interrupted model keeps the first rows of a step, but their predictions are lost."""
        start = rows.split_usable(count)[0]
        if count:
            self._guess(start)
            self.learned += count
            self.notes.add(f"Learned, but not scored, at Ctrl-C: {counted(count, 'row')}.")
        return start, np.ma.array(start.y, mask=True)

    def baseline_scores(self) -> dict[str, Score]:
        """The mean and the majority count rows, so they cannot keep to a length of time."""
        wanted = self.baselines.names[: 1 if isinstance(self.delay, str) else None]
        return {name: self._scores[name] for name in [*wanted, *["seasonal"] * self._has_season]}

    def skipped(self) -> dict[str, int]:
        """How many rows were skipped for each reason."""
        return {skip.name.lower(): int(self._skips[skip]) for skip in Skip if self._skips[skip]}

    def summary(self) -> dict[str, object]:
        return {
            "task": self.task.target.task,
            "target": self.schema.target,
            "columns": self.schema.describe(),
            "rows": {
                "read": self.read,
                "learned": self.learned,
                "skipped": self.read - self.learned,
                "scored": self._scores["previous"].rows,
            },
            **({"delay": self.delay} if self.delay else {}),
            "skipped_rows": self.skipped(),
            "baselines": {name: score.values() for name, score in self.baseline_scores().items()},
            "interrupted": bool(self.interrupts.signal),
            "notes": self.notes.texts(),
        }


def _read_delay(text: str) -> int | str:
    return RowsOrLength().check("delay", int(text) if re.fullmatch(r"-?\d{1,18}", text) else text)

"""kforward compare."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kforward._base.errors import InputError, Setting
from kforward._cli import curves, models, paths, report
from kforward._cli.flags import flag, word
from kforward._cli.idle import note_idle_options
from kforward._cli.learner import Learner
from kforward._cli.options import Compare, Given
from kforward._cli.reading import open_file
from kforward._cli.run import Run
from kforward._cli.task import FileTask
from kforward._cli.transaction import transaction
from kforward._io.options import Task
from kforward._models.describing import aligned, describe

_STYLES: dict[str, Given] = {
    "ridge": {"k": 0.0},
    "forward": {"k": 1.0},
    "bayes": {"k": "bayes"},
    "auto": {"k": "auto"},
    "forgetting": {"forgetting_factor": "auto"},
}
_STYLED = ("linear", "edrvfl")  # The others have a single style.


class _Entry(NamedTuple):
    estimator: str
    style: str

    def __str__(self) -> str:
        return f"{self.estimator}, {self.style}"


def _entries(estimators: Sequence[str], task: Task) -> list[_Entry]:
    # A network is a thousand times slower, so unasked it runs only in its default style.
    k = models.defaults("edrvfl", task)["k"]
    usual = next(style for style, settings in _STYLES.items() if settings.get("k") == k)
    entries = [("linear", style) for style in _STYLES] + [("edrvfl", usual)]
    entries += [("sparse-gp", "auto")] * (task == "regression")
    entries += [("stream", "auto")]
    if estimators:
        entries = [
            (name, style)
            for name in dict.fromkeys(estimators)
            for style in _STYLES
            if name in _STYLED or style == "auto"
        ]
    return [_Entry(*entry) for entry in entries]


def compare(options: Compare) -> int:
    curves.check_plot(options.plot)
    paths.check_paths({"DATA": options.data}, {"--plot": options.plot})
    is_taken = paths.take_standard_output(options.plot)
    if options.as_json and is_taken:
        raise InputError("--json and --plot would share standard output. Name a file.")
    with transaction() as files:
        if not os.path.isfile(options.data):  # A pipe may keep us waiting until Ctrl-C.
            models.import_all()
        file = open_file(options, [options.target], files, files.interrupts)
        run = Run(FileTask(file, options, options.target), files.interrupts, options.delay)
        estimators = [name.value for name in options.estimator or []]
        learners = _learners(run, _entries(estimators, run.task.target.task))
        _warm_up(run)
        run.learn([*learners.values()])
        note_idle_options([c.model for c in learners.values()], options.given, file.notes)
        if options.plot:
            scores = {str(entry): learner.score for entry, learner in learners.items()}
            curves.draw(options.plot, options.target, scores, report.baselines(run), files)
        with files.reporting():
            if options.as_json:
                report.print_json({"results": _results(run, learners), **run.summary()})
            else:
                print(_text(run, learners), file=sys.stderr if is_taken else sys.stdout)
            report.print_notes(file.notes)
    return files.interrupts.exit_status


def _results(run: Run, learners: Mapping[_Entry, Learner]) -> list[dict[str, object]]:
    return [
        {
            **entry._asdict(),
            "parameters": describe(learner.model)["parameters"],
            "scores": learner.score.values(),
            "rows_per_second": run.learned / learner.seconds,
        }
        for entry, learner in learners.items()
    ]


def _warm_up(run: Run) -> None:
    """A process's first call is slow, which would count against the first model's rate."""
    model = models.create("linear", run.task.target.task, {}, run.task.input_scale)
    model.prequential(np.ones((1, 1)), np.ones(1))


def _learners(run: Run, entries: Sequence[_Entry]) -> dict[_Entry, Learner]:
    """Each model takes the options that apply to it. One that refuses them is left out."""
    task, given = run.task.target.task, run.task.settings
    taken = {estimator: set(models.defaults(estimator, task)) for estimator, _ in entries}
    for name in given.keys() - set().union(*taken.values()):
        raise InputError(f"{flag(name)} applies to none of the models for {task}.")
    learners, refusals = {}, {}
    for entry in entries:
        style = _STYLES[entry.style]
        if style.keys() & given.keys():  # The option has settled what this style would try.
            continue
        wanted = {**given, **style}
        settings = {name: value for name, value in wanted.items() if name in taken[entry.estimator]}
        model = models.create(entry.estimator, task, settings, run.task.input_scale)
        try:
            model._plan()  # It asks the tables of parameters and of conflicts.
            learners[entry] = run.learner(model)
        except InputError as refusal:
            refusals[entry] = refusal
    accepted = set().union(*(taken[entry.estimator] for entry in learners))
    for entry, reason in refusals.items():
        blamed = {part.name for part in reason.parts if isinstance(part, Setting)}
        if not learners or blamed & (given.keys() - accepted):
            raise reason
        run.notes.add(f"Left out {entry}: {reason.worded(word)}")
    return learners


def _text(run: Run, learners: Mapping[_Entry, Learner]) -> str:
    scores = {str(entry): learner.score for entry, learner in learners.items()}
    everyone = scores | report.baselines(run)
    rates = [run.learned / learner.seconds for learner in learners.values()]
    pairs = report.run_fields(run, run.task.target.reason)
    parts = [aligned(pairs), report.score_table(everyone, rates)]
    if best := report.best(scores):
        estimator, style = next(entry for entry in learners if str(entry) == best)
        flags = [f"--estimator {estimator}"] * (estimator != "linear")
        usual = models.defaults(estimator, run.task.target.task)
        for name, value in _STYLES[style].items():
            if usual.get(name, value) != value:
                flags.append(f"{flag(name)} {str(value).removesuffix('.0')}")
        advice = f"Add to 'kforward learn': {' '.join(flags)}" if flags else "It is the default."
        measure = "Highest accuracy" if scores[best].classifies else "Lowest MAE"
        verdict = f"{measure}: {best}. {advice}"
        if report.best(everyone) != best:
            verdict += "\nA baseline does better than every model."
        parts.append(verdict)
    return "\n\n".join(parts)

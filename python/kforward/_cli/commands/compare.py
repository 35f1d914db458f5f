"""kforward compare."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kforward._base.errors import InputError, Setting
from kforward._cli import curves, models, paths, report
from kforward._cli.contestant import Contestant
from kforward._cli.flags import flag, word
from kforward._cli.idle import note_idle_options
from kforward._cli.options import Compare, Given
from kforward._cli.reading.table import Table
from kforward._cli.stream import Stream
from kforward._cli.transaction import transaction
from kforward._table.choices import Task

_STYLES: dict[str, Given] = {
    "ridge": {"k": 0.0},
    "forward": {"k": 1.0},
    "bayes": {"k": "bayes"},
    "auto": {"k": "auto"},
    "forgetting": {"forgetting_factor": "auto"},
    "alpha": {"alpha": "auto"},
}
# The networks choose their own alpha already, and the others have a single style.
_OFFERED = {
    "linear": [*_STYLES],
    "edrvfl": [*_STYLES][:-1],
    "sparse-gp": ["auto"],
    "stream": ["auto"],
    "embedding": ["auto"],
}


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
        entries = [(name, style) for name in dict.fromkeys(estimators) for style in _OFFERED[name]]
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
        table = Table(options, [options.target], files.interrupts, files)
        estimators = [name.value for name in options.estimator or []]
        stream = Stream(table, options, options.target, estimators or _OFFERED.keys())
        contestants = _contestants(stream, _entries(estimators, stream.target.task))
        _warm_up(stream)
        stream.run(running := list(contestants.values()))
        contestants = {entry: each for entry, each in contestants.items() if each in running}
        note_idle_options([c.model for c in contestants.values()], options.given, table.notes)
        if options.plot:
            scores = {str(entry): contestant.score for entry, contestant in contestants.items()}
            curves.draw(options.plot, options.target, scores, report.baselines(stream), files)
        with files.reporting():
            if options.as_json:
                report.print_json({"results": _results(stream, contestants), **stream.summary()})
            else:
                print(_text(stream, contestants), file=sys.stderr if is_taken else sys.stdout)
            report.print_notes(table.notes)
    return files.interrupts.exit_status


def _results(stream: Stream, contestants: Mapping[_Entry, Contestant]) -> list[dict[str, object]]:
    return [
        {
            **entry._asdict(),
            "parameters": models.describe(contestant.model)["parameters"],
            "scores": contestant.score.values(),
            "rows_per_second": stream.learned / contestant.seconds,
        }
        for entry, contestant in contestants.items()
    ]


def _warm_up(stream: Stream) -> None:
    """A process's first call is slow, which would count against the first model's rate."""
    model = models.create("linear", stream.target.task, stream.schema, {})
    model.prequential(np.ones((1, 1)), np.ones(1))


def _contestants(stream: Stream, entries: Sequence[_Entry]) -> dict[_Entry, Contestant]:
    """Each model takes the options that apply to it. One that refuses them is left out."""
    task, given = stream.target.task, stream.settings
    taken = {estimator: set(models.defaults(estimator, task)) for estimator, _ in entries}
    for name in given.keys() - set().union(*taken.values()):
        raise InputError(f"{flag(name)} applies to none of the models for {task}.")
    contestants, refusals = {}, {}
    for entry in entries:
        style = _STYLES[entry.style]
        if style.keys() & given.keys():  # The option has settled what this style would try.
            continue
        wanted = {**given, **style}
        settings = {name: value for name, value in wanted.items() if name in taken[entry.estimator]}
        model = models.create(entry.estimator, task, stream.schema, settings)
        try:
            model._plan()  # It asks the tables of parameters and of conflicts.
        except InputError as refusal:
            refusals[entry] = refusal
        else:
            contestants[entry] = stream.contestant(model)
    accepted = set().union(*(taken[entry.estimator] for entry in contestants))
    for entry, reason in refusals.items():
        blamed = {part.name for part in reason.parts if isinstance(part, Setting)}
        if not contestants or blamed & (given.keys() - accepted):
            raise reason
        stream.table.notes.add(f"Left out {entry}: {reason.worded(word)}")
    return contestants


def _text(stream: Stream, contestants: Mapping[_Entry, Contestant]) -> str:
    scores = {str(entry): contestant.score for entry, contestant in contestants.items()}
    everyone = scores | report.baselines(stream)
    rates = [stream.learned / contestant.seconds for contestant in contestants.values()]
    pairs = report.stream_fields(stream, stream.target.reason)
    parts = [report.fields(pairs), report.score_table(everyone, rates)]
    if best := report.best(scores):
        estimator, style = next(entry for entry in contestants if str(entry) == best)
        flags = [f"--estimator {estimator}"] * (estimator != "linear")
        usual = models.defaults(estimator, stream.target.task)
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

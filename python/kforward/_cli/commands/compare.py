"""kforward compare."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from kforward._base.errors import InputError
from kforward._cli import curves, models, output, report
from kforward._cli.flags import flag
from kforward._cli.interrupts import Interrupts
from kforward._cli.options import Compare, Given
from kforward._cli.reading.table import Table
from kforward._cli.stream import Contestant, Stream
from kforward._table.block import Block
from kforward._table.choices import Task
from kforward._table.encoder import Rows

_STYLES: dict[str, Given] = {
    "ridge": {"k": 0.0},
    "forward": {"k": 1.0},
    "bayes": {"k": "bayes"},
    "auto": {"k": "auto"},
    "forgetting": {"forgetting_factor": "auto"},
}


class _Entry(NamedTuple):
    estimator: str
    style: str

    def __str__(self) -> str:
        return f"{self.estimator}, {self.style}"


def _entries(estimators: Sequence[str], task: Task, given: Given) -> list[_Entry]:
    # A network is a thousand times slower, so unasked it runs only in its default style.
    k = models.defaults("edrvfl", task)["k"]
    usual = next(style for style, settings in _STYLES.items() if settings.get("k") == k)
    entries = [("linear", style) for style in _STYLES] + [("edrvfl", usual)]
    entries += [("sparse-gp", "auto")] * (task == "regression")
    if estimators:
        entries = [
            (estimator, style)
            for estimator in dict.fromkeys(estimators)
            for style in (["auto"] if estimator == "sparse-gp" else _STYLES)
        ]
    left_out = {"forgetting"} if "forgetting_factor" in given else set()
    if given.get("solver") == "woodbury":
        left_out = {"forgetting"}
    if given.get("forgetting_factor", 1) != 1:
        left_out.add("bayes")
    # A linear model chooses λ only while its state is a plain sum over the rows.
    fixed = {"bayes", "forgetting"} if given.get("alpha") == "auto" else set()
    return [
        _Entry(e, s) for e, s in entries if s not in left_out | (fixed if e == "linear" else set())
    ]


def compare(options: Compare) -> int:
    curves.check_plot(options.plot)
    output.check_paths({"DATA": options.data}, {"--plot": options.plot})
    interrupts = Interrupts()
    with interrupts.caught(), ExitStack() as files:
        table = Table(options, [options.target], interrupts, files)
        stream = Stream(table, options, options.target)
        estimators = [name.value for name in options.estimator or []]
        contestants = _contestants(stream, _entries(estimators, stream.target.task, options.given))
        _warm_up(stream)
        stream.run(list(contestants.values()))
        if options.plot:
            scores = {str(entry): contestant.score for entry, contestant in contestants.items()}
            curves.draw(options.plot, options.target, scores, report.baselines(stream), files)
    if options.as_json:
        results = [
            {
                **entry._asdict(),
                "parameters": models.describe(contestant.model)["parameters"],
                "scores": contestant.score.values(),
                "rows_per_second": stream.learned / contestant.seconds,
            }
            for entry, contestant in contestants.items()
        ]
        report.print_json({"results": results, **stream.summary()})
    else:
        print(_text(stream, contestants))
    report.print_notes(table.notes)
    return interrupts.exit_status


def _warm_up(stream: Stream) -> None:
    """A process's first call is slow, which would count against the first model's rate."""
    model = models.create("linear", stream.target.task, stream.schema, {})
    block = Block([], np.ones(1, np.int64))
    Contestant(model, ["x"]).prequential(Rows(block, np.ones(1, bool), np.ones((1, 1)), np.ones(1)))


def _contestants(stream: Stream, entries: Sequence[_Entry]) -> dict[_Entry, Contestant]:
    """Each model takes the options that apply to it."""
    task, given = stream.target.task, stream.settings
    taken = {estimator: set(models.defaults(estimator, task)) for estimator, _ in entries}
    for name in given.keys() - set().union(*taken.values()):
        raise InputError(f"{flag(name)} applies to none of the models for {task}.")
    contestants = {}
    for entry in entries:
        wanted = {**given, **_STYLES[entry.style]}
        settings = {name: value for name, value in wanted.items() if name in taken[entry.estimator]}
        model = models.create(entry.estimator, task, stream.schema, settings)
        contestants[entry] = Contestant(model, stream.schema.features())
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

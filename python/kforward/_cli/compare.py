"""kforward compare."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from kforward._base.files import replacing
from kforward._cli import curves, models, output, report
from kforward._cli.block import Block
from kforward._cli.interrupts import Interrupts
from kforward._cli.messages import Notes, Refusal
from kforward._cli.rows import Rows
from kforward._cli.stream import Contestant, Roles, Stream
from kforward._cli.table import Reading, open_table
from kforward._cli.target import REGRESSION

_STYLES: dict[str, dict[str, Any]] = {
    "ridge": {"k": 0.0},
    "forward": {"k": 1.0},
    "bayes": {"k": "bayes"},
    "auto": {"k": "auto"},
    "forgetting": {"forgetting_factor": "auto"},
}


def _entries(
    estimators: Sequence[str], task: str, given: Mapping[str, Any]
) -> list[tuple[str, str]]:
    """The estimator and the style of each model."""
    # A network is a thousand times slower, so unasked it runs only in its default style.
    k = models.defaults("edrvfl", task)["k"]
    usual = next(style for style, settings in _STYLES.items() if settings.get("k") == k)
    entries = [("linear", style) for style in _STYLES] + [("edrvfl", usual)]
    entries += [("sparse-gp", "auto")] * (task == REGRESSION)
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
    return [(e, s) for e, s in entries if s not in left_out and not (e == "linear" and s in fixed)]


def compare(
    reading: Reading,
    roles: Roles,
    estimators: Sequence[str],
    given: Mapping[str, Any],
    plot: str | None,
    as_json: bool,
) -> int:
    assert roles.target is not None
    kind = "" if plot is None else curves.check_plot(plot)
    output.check_paths({"DATA": reading.path}, {"--plot": plot})
    notes, interrupts = Notes(), Interrupts()
    with interrupts.caught(), ExitStack() as files:
        table = files.enter_context(open_table(reading, [roles.target], notes, interrupts))
        stream = Stream(table, reading, roles, notes, None)
        entries = _entries(estimators, stream.task, given)
        contestants = _contestants(stream, entries, stream.settings(given))
        _warm_up(stream)
        stream.run(list(contestants.values()), interrupts)
        if plot:
            scores = {name: contestant.score for name, contestant in contestants.items()}
            baselines = {report.BASELINES[n]: s for n, s in stream.baseline_scores.items()}
            file = files.enter_context(replacing(plot))
            curves.draw(file, kind, roles.target, stream.classifies, scores, baselines)
    results = [
        {
            "estimator": estimator,
            "style": style,
            "parameters": models.describe(contestant.model)["parameters"],
            "scores": contestant.score.values(),
            "rows_per_second": stream.learned / contestant.seconds,
        }
        for (estimator, style), contestant in zip(entries, contestants.values(), strict=True)
    ]
    result = {"results": results, **stream.summary(interrupts)}
    if as_json:
        report.print_json(result)
    else:
        print(_text(result, stream.reason))
    report.print_notes(notes)
    return interrupts.exit_status


def _warm_up(stream: Stream) -> None:
    """A process's first call is slow, which would count against the first model's rate."""
    model = models.create("linear", stream.task, stream.schema, {})
    block = Block([], np.ones(1, np.int64))
    Contestant(model, ["x"]).prequential(Rows(block, np.ones(1, bool), np.ones((1, 1)), np.ones(1)))


def _contestants(
    stream: Stream, entries: Sequence[tuple[str, str]], given: Mapping[str, Any]
) -> dict[str, Contestant]:
    """Each model takes the options that apply to it."""
    taken = {estimator: set(models.defaults(estimator, stream.task)) for estimator, _ in entries}
    for name in given.keys() - set().union(*taken.values()):
        raise Refusal(f"{models.flag(name)} applies to none of the models for {stream.task}.")
    contestants = {}
    for estimator, style in entries:
        wanted = {**given, **_STYLES[style]}
        settings = {name: value for name, value in wanted.items() if name in taken[estimator]}
        model = models.create(estimator, stream.task, stream.schema, settings)
        contestants[f"{estimator}, {style}"] = Contestant(model, stream.schema.features())
    return contestants


def _text(result: Mapping[str, Any], reason: str) -> str:
    entries = {f"{entry['estimator']}, {entry['style']}": entry for entry in result["results"]}
    scores = {name: entry["scores"] for name, entry in entries.items()}
    rates = [entry["rows_per_second"] for entry in entries.values()]
    parts = [
        report.fields(report.stream_fields(result, reason)),
        report.score_table(scores, result["baselines"], rates),
    ]
    if best := report.best(scores):
        entry = entries[best]
        flags = [f"--estimator {entry['estimator']}"] * (entry["estimator"] != "linear")
        usual = models.defaults(entry["estimator"], result["task"])
        for name, value in _STYLES[entry["style"]].items():
            if usual.get(name, value) != value:
                flags.append(f"{models.flag(name)} {str(value).removesuffix('.0')}")
        advice = f"Add to 'kforward learn': {' '.join(flags)}" if flags else "It is the default."
        measure = "Lowest MAE" if "mae" in entry["scores"] else "Highest accuracy"
        verdict = f"{measure}: {best}. {advice}"
        if report.best({**scores, **result["baselines"]}) != best:
            verdict += "\nA baseline does better than every model."
        parts.append(verdict)
    return "\n\n".join(parts)

"""kforward learn."""

import importlib
import os
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from kforward._base.files import replacing
from kforward._cli import curves, models, output, report
from kforward._cli.interrupts import Interrupts
from kforward._cli.messages import Notes, Refusal, listed, shown
from kforward._cli.rows import Rows
from kforward._cli.stream import Contestant, Roles, Stream
from kforward._cli.table import Reading, open_table
from kforward._cli.target import REGRESSION
from kforward._cli.words import name_key


def learn(
    reading: Reading,
    roles: Roles,
    estimator: str | None,
    given: Mapping[str, Any],
    model_path: str | None,
    predictions: str | None,
    plot: str | None,
    as_json: bool,
) -> int:
    _check_outputs(reading, roles, model_path, predictions, plot, as_json)
    saved = models.load(model_path) if model_path and os.path.exists(model_path) else None
    if saved:
        roles = _resumed_roles(saved, roles, estimator)
    if roles.target is None:
        raise Refusal("Name the column to predict with --target.")
    notes, interrupts = Notes(), Interrupts()
    with interrupts.caught(), ExitStack() as files:
        start = time.perf_counter()
        table = files.enter_context(open_table(reading, [roles.target], notes, interrupts))
        table.require(roles.target, "--target")  # A slip of the keys need not wait for imports.
        start += _seconds_importing()
        stream = Stream(table, reading, roles, notes, saved)
        if saved:
            model = saved.model
            models.configure(model, stream.settings(given))
        else:
            settings = stream.settings(given)
            model = models.create(estimator or "linear", stream.task, stream.schema, settings)
        contestant = Contestant(model, stream.schema.features())
        writer = None
        if predictions:
            names = ["target", "prediction"]
            writer = files.enter_context(output.open_writer(predictions, stream.kept, names))

        def record(rows: Rows, predicted: NDArray[Any]) -> None:
            if writer:
                writer.write(
                    rows.block, [output.spread(v, rows.usable) for v in (rows.y, predicted)]
                )

        stream.run([contestant], interrupts, record)
        seconds = time.perf_counter() - start
        name = models.kind_of(model)[0]
        if plot:
            baselines = {report.BASELINES[n]: s for n, s in stream.baseline_scores.items()}
            file, kind = files.enter_context(replacing(plot)), curves.check_plot(plot)
            scores = {name: contestant.score}
            curves.draw(file, kind, roles.target, stream.classifies, scores, baselines)
            file.flush()
        # The other files are written but not yet in place, so a failure here changes none.
        if model_path:
            models.save(model_path, model, stream.schema, stream.baselines)
        files.close()
    _note_unseen_classes(model, notes)
    result = {
        **models.describe(model),
        "resumed": saved is not None,
        "n_samples_seen": int(model.n_samples_seen_),
        "scores": contestant.score.values(),
        **stream.summary(interrupts),
        "seconds": seconds,
        "rows_per_second": stream.read / seconds,
    }
    if as_json:
        report.print_json(result)
    else:
        reason = "as in the saved model" if saved else stream.reason
        text = _text(result, reason, model_path)
        print(text, file=sys.stderr if predictions == "-" else sys.stdout)
    report.print_notes(notes)
    return interrupts.exit_status


def _seconds_importing() -> float:
    """Imports are no part of the rate."""
    start = time.perf_counter()
    importlib.import_module("kforward._linear")
    pa.array([0])  # Its first call imports pandas, if that is installed.
    return time.perf_counter() - start


def _check_outputs(
    reading: Reading,
    roles: Roles,
    model: str | None,
    predictions: str | None,
    plot: str | None,
    as_json: bool,
) -> None:
    if roles.keep and not predictions:
        raise Refusal("--keep copies columns into the file of --predictions. Name that too.")
    if predictions == "-" and as_json:
        raise Refusal("--json and --predictions - would share standard output. Name a file.")
    if model == "-":
        raise Refusal("--model must name a file.")
    if plot is not None:
        curves.check_plot(plot)
    output.check_format("--predictions", predictions)
    outputs = {"--model": model, "--predictions": predictions, "--plot": plot}
    output.check_paths({"DATA": reading.path}, outputs)


def _resumed_roles(saved: models.Saved, roles: Roles, estimator: str | None) -> Roles:
    kind, task = models.kind_of(saved.model)
    target = saved.schema.target if saved.schema else None
    for flag, old, new in (
        ("--estimator", kind, estimator),
        ("--task", task, roles.task),
        ("--target", target, roles.target),
    ):
        if old and new and name_key(old) != name_key(new):
            raise Refusal(
                f"The saved model has {flag} {shown(old)}, so it cannot go on with {shown(new)}. "
                "Name a new file with --model."
            )
    if saved.schema and not target and task == REGRESSION:
        names = models.target_names(saved.model)
        if len(names) > 1:
            raise Refusal(f"The saved model has {len(names)} targets, and learn takes only one.")
    return replace(roles, target=roles.target or target)


def _note_unseen_classes(model: Any, notes: Notes) -> None:
    weights = getattr(model, "class_weight", None)
    if isinstance(weights, dict):
        classes = model.classes_.tolist()
        if unseen := [label for label in weights if label not in classes]:
            notes.add(f"--class-weight names classes that have not come: {listed(unseen)}.")


def _text(result: Mapping[str, Any], reason: str, model_path: str | None) -> str:
    pairs = report.stream_fields(result, reason)
    if model_path:
        state = f"resumed and saved, {result['n_samples_seen']:,} rows in all"
        pairs.append(("Model", f"{model_path} ({state if result['resumed'] else 'new'})"))
    scores = {result["estimator"]: result["scores"]}
    parts = [report.fields(pairs), report.score_table(scores, result["baselines"])]
    if report.best({**scores, **result["baselines"]}) in result["baselines"]:
        parts.append("A baseline does better. 'kforward compare' tries other settings.")
    return "\n\n".join(parts)

"""kforward learn."""

import os
import sys
import time

from kforward._base.errors import InputError
from kforward._cli import curves, models, output, paths, report
from kforward._cli.idle import note_idle_options
from kforward._cli.learner import Learner
from kforward._cli.model_file import ModelFile
from kforward._cli.options import Learn
from kforward._cli.reading import kept_columns, open_file
from kforward._cli.run import Run
from kforward._cli.task import FileTask
from kforward._cli.transaction import transaction
from kforward._models.describing import aligned, describe
from kforward._table.notes import shown
from kforward._table.words import name_key


def learn(options: Learn) -> int:
    _check_outputs(options)
    with transaction(outlives_readers=True) as files:
        model_file = ModelFile(options.model, files) if options.model else None
        saved = models.load(model_file.path) if model_file and model_file.exists else None
        if saved:
            models.require_teachable(saved.model, str(options.model))
        target = _resumed_target(saved, options) if saved else options.target
        if target is None:
            raise InputError("Name the column to predict with --target.")
        if not os.path.isfile(options.data):  # A pipe may keep us waiting until Ctrl-C.
            models.import_all()
        start = time.perf_counter()
        file = open_file(
            options, [target], files, files.interrupts, saved.schema if saved else None
        )
        file.require(target, "--target")  # A slip of the keys need not wait for imports.
        start += models.import_all()  # Imports are no part of the rate.
        kept, task = kept_columns(file, options), FileTask(file, options, target, saved)
        if saved:
            model = models.configure(saved.model, task.settings)
        else:
            estimator = options.estimator.value if options.estimator else "linear"
            model = models.create(estimator, task.target.task, task.settings, task.input_scale)
        run = Run(task, files.interrupts, options.delay, saved)
        learner, writer = run.learner(model), None
        if options.predictions:
            writer = output.Writer(options.predictions, kept, ["target", "prediction"], files)
        run.learn([learner], writer)
        seconds = time.perf_counter() - start
        if options.plot:
            scores = {models.kind_of(model)[0]: learner.score}
            curves.draw(options.plot, target, scores, report.baselines(run), files)
        files.seal()
        for name in files.cut_short:
            file.notes.add(f"Nothing read {name} to its end, so it lacks some of the output.")
        if model_file:
            model_file.save(lambda to: models.save(to, model, run.schema, run.baselines))
        note_idle_options([model], options.given, file.notes)
        is_taken = paths.take_standard_output(options.model, options.predictions, options.plot)
        with files.reporting():
            if options.as_json:
                report.print_json(_result(run, learner, seconds, resumed=saved is not None))
            else:
                text = _text(run, learner, seconds, options.model, resumed=saved is not None)
                print(text, file=sys.stderr if is_taken else sys.stdout)
            report.print_notes(file.notes)
    return files.interrupts.exit_status


def _result(run: Run, learner: Learner, seconds: float, resumed: bool) -> dict[str, object]:
    return {
        **describe(learner.model),
        "resumed": resumed,
        "n_samples_seen": int(learner.model.n_samples_seen_),
        **({"n_pending": learner.pending} if run.delay else {}),
        "scores": learner.score.values(),
        **run.summary(),
        "seconds": seconds,
        "rows_per_second": run.read / seconds,
    }


def _check_outputs(options: Learn) -> None:
    if options.keep and not options.predictions:
        raise InputError("--keep copies columns into the file of --predictions. Name that too.")
    if options.predictions == "-" and options.as_json:
        raise InputError("--json and --predictions - would share standard output. Name a file.")
    if options.as_json and paths.take_standard_output(options.model, options.plot):
        raise InputError("--json would share standard output with a binary file. Name a file.")
    if options.model == "-":
        raise InputError("--model must name a file.")
    curves.check_plot(options.plot)
    output.check_format("--predictions", options.predictions)
    named = {"--model": options.model, "--predictions": options.predictions, "--plot": options.plot}
    paths.check_paths({"DATA": options.data}, named)


def _resumed_target(saved: models.Loaded, options: Learn) -> str | None:
    old_estimator, old_task = models.kind_of(saved.model)
    old_target = saved.schema.target if saved.schema else None
    for flag, old, new in (
        ("--estimator", old_estimator, options.estimator and options.estimator.value),
        ("--task", old_task, options.task),
        ("--target", old_target, options.target),
    ):
        if old and new and name_key(old) != name_key(new):
            raise InputError(
                f"The saved model has {flag} {shown(old)}, so it cannot go on with {shown(new)}. "
                "Name a new file with --model."
            )
    if saved.schema and not old_target and old_task == "regression":
        names = saved.model._target_names()
        if len(names) > 1:
            raise InputError(f"The saved model has {len(names)} targets, and learn takes only one.")
    return options.target or old_target


def _text(run: Run, learner: Learner, seconds: float, path: str | None, resumed: bool) -> str:
    reason = "as in the saved model" if resumed else run.task.target.reason
    pairs = report.run_fields(run, reason, seconds)
    if run.delay:
        pairs[-1] = "Delay", f"{pairs[-1][1]}; {learner.pending:,} targets are still pending"
    if path:
        state = f"resumed and saved, {int(learner.model.n_samples_seen_):,} rows in all"
        pairs.append(("Model", f"{path} ({state if resumed else 'new'})"))
    baselines = report.baselines(run)
    scores = {models.kind_of(learner.model)[0]: learner.score, **baselines}
    parts = [aligned(pairs), report.score_table(scores)]
    if report.best(scores) in baselines:
        parts.append("A baseline does better. 'kforward compare' tries other settings.")
    return "\n\n".join(parts)

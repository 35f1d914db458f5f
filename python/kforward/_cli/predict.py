"""kforward predict."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward._cli import models, output, report
from kforward._cli.block import Floats
from kforward._cli.cells import Cells
from kforward._cli.interrupts import Interrupts
from kforward._cli.messages import Notes, Refusal, shown
from kforward._cli.rows import Encoder
from kforward._cli.schema import sample_size
from kforward._cli.stream import Roles, places, with_progress
from kforward._cli.table import Reading, open_table
from kforward._cli.target import CLASSIFICATION

_STEP_VALUES = 2**19


def predict(reading: Reading, roles: Roles, model_path: str, path: str, level: float | None) -> int:
    if level is not None and not 0 < level < 1:
        raise Refusal(f"--level must be between 0 and 1, such as 0.95; got {level:g}.")
    output.check_format("--output", path)
    output.check_paths({"DATA": reading.path, "--model": model_path}, {"--output": path})
    saved = models.load(model_path)
    model, schema = saved.model, saved.schema
    if schema is None:
        raise Refusal(f"The model in {shown(model_path)} has not learned anything yet.")
    classifies = models.kind_of(model)[1] == CLASSIFICATION
    if classifies and level is not None:
        raise Refusal("--level is for regression; this model gives probabilities instead.")
    names = _class_columns(model) if classifies else _value_columns(model)
    # A signal is left to end the command, as half a file of predictions must not replace a whole.
    notes, interrupts = Notes(), Interrupts()
    wanted = [] if schema.by_position else [column.name for column in schema.inputs]
    with open_table(reading, wanted, notes, interrupts) as table:
        kept = {table.names[place]: place for place in places(table, roles.keep, "--keep")}
        others = [*kept.values()] * (not schema.by_position) + places(
            table, roles.ignore, "--ignore"
        )
        cells = Cells(table, reading, schema.habits, notes)
        encoder = Encoder(table, cells, schema, roles.on_missing, others)
        # A pipe may be live, so it is not kept waiting for a sample.
        encoder.check(table.sample(1 if reading.path == "-" else sample_size(table)))
        size = min(models.pace(model, model.n_features_in_)[0], _STEP_VALUES // len(names))
        with output.open_writer(path, kept, names) as writer:
            for rows in with_progress(encoder.steps(size), table, interrupts):
                columns: Sequence[NDArray[Any]] = [np.empty(0)] * len(names)
                if len(rows.X):
                    X = rows.X
                    columns = _classes(model, X) if classifies else _values(model, X, level or 0.95)
                writer.write(rows.block, [output.spread(part, rows.usable) for part in columns])
    report.print_notes(notes)
    return 0


def _class_columns(model: Any) -> list[str]:
    return ["prediction", *(f"probability_{label}" for label in model.classes_)]


def _classes(model: Any, X: Floats) -> list[NDArray[Any]]:
    return [model.predict(X), *model.predict_proba(X).T]


def _value_columns(model: Any) -> list[str]:
    targets = models.target_names(model)
    endings = [f"_{name}" for name in targets] if len(targets) > 1 else [""]
    return [part + ending for ending in endings for part in ("prediction", "std", "lower", "upper")]


def _values(model: Any, X: Floats, level: float) -> list[NDArray[Any]]:
    means, deviations = (part.reshape(len(X), -1).T for part in model.predict(X, return_std=True))
    reach = -NormalDist().inv_cdf((1 - level) / 2)
    return [
        part
        for mean, std in zip(means, deviations, strict=True)
        for part in (mean, std, mean - reach * std, mean + reach * std)
    ]

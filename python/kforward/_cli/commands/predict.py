"""kforward predict."""

from statistics import NormalDist

import numpy as np

from kforward._base.errors import InputError
from kforward._cli import models, output, paths, report
from kforward._cli.interrupts import Interrupts
from kforward._cli.options import Predict
from kforward._cli.reading import STEP_VALUES, kept_columns, open_file, steps
from kforward._cli.transaction import transaction
from kforward._io.block import Values
from kforward._io.cells import CellReader
from kforward._io.columns import saved_columns
from kforward._io.rows import RowReader, likely_data
from kforward._table.notes import shown
from kforward._table.raw import Raw

_LEVEL = 0.95


def predict(options: Predict) -> int:
    level, path = options.level, options.output
    if level is not None and not 0 < level < 1:
        raise InputError(f"--level must be between 0 and 1, such as 0.95; got {level:g}.")
    output.check_format("--output", path)
    paths.check_paths({"DATA": options.data, "--model": options.model}, {"--output": path})
    model = models.load(options.model).model
    encoder, is_stream = model._encoder, models.is_stream(model)
    if encoder is None:
        raise InputError(f"The model in {shown(options.model)} has not learned anything yet.")
    classifies = models.kind_of(model)[1] == "classification"
    if classifies and level is not None:
        raise InputError("--level is for regression; this model gives probabilities instead.")
    if model._is_exported and level is not None:
        raise InputError("--level needs a saved model: an exported one gives no intervals.")
    names = _class_columns(model) if classifies else _value_columns(model)
    if not is_stream:  # It gets only the rows that the file's reader has not skipped.
        model.set_params(on_missing="fill")
    with transaction() as files:
        # A signal is left to end the command: half a file of predictions must not replace a whole.
        interrupts, schema = Interrupts(), encoder.schema
        # An empty row would shift every later lag of a stream model.
        file = open_file(options, encoder.names or (), files, interrupts, schema, not is_stream)
        kept, ignored = kept_columns(file, options), file.places(options.ignore, "--ignore")
        others = ignored if schema.by_position else [*ignored, *kept.values()]
        cells, sample = CellReader(file, learns=False), likely_data(file.sample())
        columns = saved_columns(cells, sample, schema, others)
        for place in {*ignored} & {*columns.places}:
            file.notes.add(f"--ignore has no effect on {shown(file.label(place))}: it is an input.")
        reader = RowReader(cells, columns, file.notes)
        reader.check(sample, others)
        size = min(models.pace(model, encoder.width)[0], STEP_VALUES // len(names))
        writer = output.Writer(path, kept, names, files)
        ahead = model._ahead(None if classifies else level or _LEVEL) if is_stream else None
        for rows in steps(file, reader, interrupts, encoder.width, size):
            results: list[Values] = [np.empty(0)] * len(names)
            if ahead and (data := rows.holds_data()).any():
                first, *rest = (part[rows.usable[data]] for part in ahead(rows.table(data)))
                results = [first, *(rest[0].T if classifies else rest)]
            elif len(X := rows.table(rows.usable)):
                reader.note_unknown(rows, encoder)
                results = _classes(model, X) if classifies else _values(model, X, level or _LEVEL)
            writer.write(rows, results)
        with files.reporting():
            report.print_notes(file.notes)
    return files.interrupts.exit_status


def _class_columns(model: models.Model) -> list[str]:
    answers = [f"tag_{tag}" for tag in model.classes_] if model._has_tags else ["prediction"]
    return [*answers, *(f"probability_{label}" for label in model.classes_)]


def _classes(model: models.Model, X: Raw) -> list[Values]:
    return [*model.predict(X).reshape(len(X), -1).T, *model.predict_proba(X).T]


def _value_columns(model: models.Model) -> list[str]:
    targets = model._target_names()
    endings = [f"_{name}" for name in targets] if len(targets) > 1 else [""]
    parts = ("prediction",) if model._is_exported else ("prediction", "std", "lower", "upper")
    return [part + ending for ending in endings for part in parts]


def _values(model: models.Model, X: Raw, level: float) -> list[Values]:
    if model._is_exported:
        return [*model.predict(X).reshape(len(X), -1).T]
    means, deviations = (part.reshape(len(X), -1).T for part in model.predict(X, return_std=True))
    reach = -NormalDist().inv_cdf((1 - level) / 2)
    return [
        part
        for mean, std in zip(means, deviations, strict=True)
        for part in (mean, std, mean - reach * std, mean + reach * std)
    ]

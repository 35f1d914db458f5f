"""What a file asks a model to learn: its target, its columns, and the encoder for them."""

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from kforward._base.core import native
from kforward._base.errors import InputError
from kforward._cli import flags, models
from kforward._cli.learner import warnings_as_notes
from kforward._cli.options import Learning
from kforward._io import columns
from kforward._io.block import Block
from kforward._io.cells import CellReader
from kforward._io.file import TableFile
from kforward._io.rows import RowReader, likely_data
from kforward._io.target import infer_target, resumed_classes
from kforward._table.columns import Calendar, Category, Number, Unused
from kforward._table.encoding import Encoder
from kforward._table.notes import Notes, shown
from kforward._table.numbers import DURATION
from kforward._table.schema import MAX_CATEGORIES, Schema
from kforward._table.values import Floats, Numbers, Times
from kforward._table.words import tidy


class FileTask:
    """The first rows settle it, unless a ``saved`` model has."""

    def __init__(
        self, file: TableFile, options: Learning, target: str, saved: models.Loaded | None = None
    ) -> None:
        self.file, self._options, self._saved = file, options, saved
        self._cells = CellReader(file)
        self._place = file.require(target, "--target")
        self._ignored = file.places(options.ignore, "--ignore")
        self._categorical = file.places(options.categorical, "--categorical")
        self._series = file.places(options.by, "--by")
        self._times = [] if options.time is None else [file.require(options.time, "--time")]
        self._check_roles()
        # Totals and comments show only once the columns are known, and must not shape those.
        first_rows = file.sample()
        self._settle(likely := likely_data(first_rows))
        data = first_rows.only(self._reader(Notes()).marked(first_rows).usable)
        if len(data) and not np.array_equal(data.positions, likely.positions):
            self._settle(data)
        self._sample = self._reader(Notes()).read(first_rows)
        self.reader = self._reader(file.notes)
        self.reader.check(data, [self._place, *self._ignored])
        self.settings = self._settings()

    @cached_property
    def encoder(self) -> Encoder:
        """For a new model: with the features and the means of the first rows, which are to come."""
        sample = self._sample
        rows = sample.usable if len(sample.y) else np.ones(len(sample), bool)
        with warnings_as_notes(self.file.notes):
            schema = Encoder.fit(sample.table(rows)).encoder.schema
        inputs = [replace(c, ahead=c.count) if isinstance(c, Number) else c for c in schema.inputs]
        return Encoder(replace(schema.with_inputs(inputs), counts=[0] * len(schema.counts)))

    @property
    def width(self) -> int:
        """About how many features a row will have. More categories may come in any number."""
        columns, known = self.columns.inputs.items(), self._cells.categories
        return sum(
            min(MAX_CATEGORIES, len(known.get(p, ()))) + 32
            if c.kind == "category"
            else len(c.features())
            for p, c in columns
        )

    def _settle(self, sample: Block) -> None:
        """Find the target and the columns in the sample."""
        cells, place, schema, saved = self._cells, self._place, self.file.schema, self._saved
        task = models.kind_of(saved.model)[1] if saved else self._options.task
        if saved and schema and task == "classification":
            told = self._options.task is not None
            self.target = resumed_classes(cells, sample, place, list(saved.model.classes_), told)
        elif place in self.file.nominal and not task:
            self.target = infer_target(cells, sample, place, "classification")
            self.target.reason = "the file declares its classes"
        else:
            self.target = infer_target(cells, sample, place, task)
        if schema:
            self.target.unit = schema.target_unit if schema.target else self.target.unit
            self.columns = columns.saved_columns(cells, sample, schema, [place, *self._ignored])
            self._check_unchanged(schema)
        else:
            declared = self._categorical + self.file.nominal + self._series
            self.columns = columns.infer_columns(
                cells, sample, place, self._ignored, declared, self._times, self._times
            )

    def _reader(self, notes: Notes) -> RowReader:
        return RowReader(self._cells, self.columns, notes, self.target)

    def _check_roles(self) -> None:
        for flag, places in (("--by", self._series), ("--time", self._times)):
            for taken in {*places} & {self._place, *self._ignored}:
                role = "the target" if taken == self._place else "ignored"
                raise InputError(f"{flag} {shown(self.file.label(taken))}: that column is {role}.")
        if self._place in self._ignored + self._categorical:
            raise InputError(
                f"{shown(self.file.label(self._place))} is the target, so --ignore and "
                "--categorical do not apply to it. --task says whether it holds classes."
            )

    def _check_unchanged(self, schema: Schema) -> None:
        """A saved model's columns are settled, so options may repeat them but not change them."""
        file, used = self.file, self.columns.inputs
        units = {place: getattr(column, "unit", "") for place, column in used.items()}
        units[self._place] = schema.target_unit
        dated = {place: column for place, column in used.items() if isinstance(column, Calendar)}
        changes = {
            "--ignore": [p for p in self._ignored if p in used],
            "--categorical": [
                p for p in self._categorical if not isinstance(used.get(p), Category)
            ],
            "--duration": [p for p in file.durations if units.get(p) != DURATION],
            "--time-of-day": [p for p in file.times_of_day if p not in dated or not dated[p].clock],
            "--calendar": [p for p in dated if dated[p].trend and self._options.calendar],
            "--target": [p for p in used if p == self._place],
        }
        for flag, places in changes.items():
            for place in places:
                role = f"uses it as a {used[place].kind}" if place in used else "does not use it"
                role += " with a trend" * (flag == "--calendar")
                raise InputError(
                    f"{flag} {shown(file.label(place))}: the saved model {role}, and that cannot "
                    "change. Name a new file with --model."
                )

    def _settings(self) -> dict[str, object]:
        """The estimator's parameters, with classes and columns as the model knows them."""
        options, inputs, settings = self._options, self.columns.inputs, {**self._options.given}
        if self.target.labels and isinstance(weights := settings.get("class_weight"), dict):
            usual, label = self._cells.categories[self._place].usual, self.target.labels.label
            settings["class_weight"] = {label(usual(tidy(t))): w for t, w in weights.items()}
        for flag, places in (("--by", self._series), ("--time", self._times)):
            for unused in {*places} - inputs.keys():
                raise InputError(
                    f"{flag} {shown(self.file.label(unused))}: that column is not used."
                )
        for place in self._times:
            settings["time"] = inputs[place].name
        if self._series:
            settings["by"] = [inputs[place].name for place in self._series]
        if options.lags is not None:
            settings["lags"] = flags.lags(options.lags)
        return settings

    def require_order(self, model: models.Model) -> None:
        """A stream model's lags would come from the future."""
        dated = [n for n, v in self._sample.inputs.items() if isinstance(v, Times) and not v.clock]
        if (name := model.get_params()["time"] or next(iter(dated), None)) in dated:
            times = self._sample.inputs[name]
            steps = np.diff(times.seconds[~times.gaps])
            if (steps < 0).sum() > max(1, 3 * (steps > 0).sum()):
                cause = f"Time runs backwards in {shown(name)}, so earlier rows would be predicted"
                raise InputError(f"{cause} from later ones. Sort the rows oldest first.")

    def input_scale(self) -> tuple[Floats, Floats]:
        """Each feature's centre and scale in the first rows, which spares a network its warm-up."""
        centre, scale = np.zeros(self.encoder.width), np.ones(self.encoder.width)
        features = self.encoder.features()
        for name, numbers in self._sample.inputs.items():
            if isinstance(numbers, Numbers) and not numbers.truth and not numbers.gaps.all():
                values = native.without_outliers(numbers.values[~numbers.gaps, None])[:, 0]
                spread = values.std() if values.min() < values.max() else abs(values[0])
                centre[place := features.index(name)], scale[place] = values.mean(), spread or 1
        return centre, scale

    def schema_of(self, model: models.Model) -> Schema:
        """With all that the model is to remember of this file."""
        schema = cast(Encoder, model._encoder).schema
        inputs = iter(schema.inputs)
        return replace(
            schema,
            columns=[c if isinstance(c, Unused) else next(inputs) for c in self.columns.columns],
            spelling=self._cells.spelling,
            target=schema.target or self.file.label(self._place),
            target_unit=self.target.unit,
            file_options=self.file.options_to_save(),
        )

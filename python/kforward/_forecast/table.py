"""A caller's table as series, times, values and inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_series

from kforward._base import parameters as p
from kforward._base.errors import DamageError, InputError, Setting
from kforward._base.plans import Settings
from kforward._data.columns import Columns
from kforward._data.frames import Tabular, as_series
from kforward._data.keys import Wholes
from kforward._forecast import inputs
from kforward._forecast.series import SeriesNames
from kforward._forecast.settings import TARGET
from kforward._forecast.times import TimeColumn
from kforward._models.reader import NO_COLUMNS, Reader
from kforward._store.saved import Saved
from kforward._table import inference, reading
from kforward._table.columns import Calendar, Category
from kforward._table.encoding import Encoder
from kforward._table.notes import listed, shown
from kforward._table.raw import UNNAMED_INDEX, Raw, read_table
from kforward._table.values import CellError, Floats, Mask
from kforward._table.words import USUAL_SPELLING

LIBRARIES = ("pandas", "polars", "pyarrow")
_USUAL_TIMES = ("time", "ds")


@dataclass(frozen=True)
class Rows:
    series: Wholes
    times: Floats
    values: Floats  # NaN where the target is unknown.
    inputs: Floats  # rows × features

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, rows: Wholes | Mask) -> "Rows":
        return Rows(self.series[rows], self.times[rows], self.values[rows], self.inputs[rows])

    def sorted(self) -> "Rows":
        """By series and then by time. Equal rows keep their order."""
        rows = self
        if (
            self.series[1:] < self.series[:-1]
        ).any():  # NumPy sorts short integers by their digits.
            is_short = self.series.max() < 2**16
            rows = self[
                np.argsort(
                    self.series.astype(np.uint16) if is_short else self.series, kind="stable"
                )
            ]
        is_behind = (rows.times[1:] < rows.times[:-1]) & (rows.series[1:] == rows.series[:-1])
        return rows[np.lexsort((rows.times, rows.series))] if is_behind.any() else rows


def library_of(table: Tabular) -> str | None:
    library = type(table).__module__.partition(".")[0]
    return library if library in LIBRARIES else None


def as_raw(table: Tabular, target: str, title: str) -> Raw:
    """A bare series is a table of its target alone."""
    if is_pandas_series(table):
        table = table.to_frame(target)
    elif not isinstance(table, Raw | Mapping | str) and table is not None:
        found = None if hasattr(table, "columns") else as_series(table, title)
        is_flat = isinstance(table, np.ndarray) and table.ndim == 1 and not table.dtype.names
        is_list = isinstance(table, Sequence) and not any(
            isinstance(c, Mapping | list | tuple | np.ndarray) for c in table[:1]
        )
        if (found and not found[1]) or is_flat or is_list:
            table = {target: table}
    raw = read_table(table)
    if raw.names is None and len(raw.columns) == 1:
        raw = replace(raw, names=(target,))
    if raw.names is None:
        raise InputError(
            f"{title} needs names for its columns. Pass a dataframe, or one series alone."
        )
    if len({*raw.names}) < len(raw.names):
        name = next(name for n, name in enumerate(raw.names) if name in raw.names[:n])
        raise InputError(f"Two columns are called {shown(name)}. Rename one.", column=name)
    return raw if isinstance(table, Raw) else replace(raw, title=title)


class FirstPanelReader(Reader):
    """For a model's first table, which settles the columns."""

    columns = NO_COLUMNS

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> "tuple[Rows, PanelReader]":
        target, time, by = (
            TARGET.of(settings.plan) or "y",
            p.TIME.of(settings.plan),
            p.BY.of(settings.plan) or [],
        )
        raw = as_raw(X, target, name)
        if not len(raw):
            raise InputError(f"{raw.title} has no rows. Pass at least one.")
        raw = raw.with_index(by, time)
        series = [inference.place_of(raw, column, "by") for column in by]
        taken = [inference.place_of(raw, target, "target"), *series]
        time = time or _likely_time(raw, taken)
        if time is None:
            column = TimeColumn(
                next(n for n in ("time", "time_") if n not in raw.shown_names), "rows"
            )
        else:
            raw = raw.with_index((), time)
            taken.append(inference.place_of(raw, time, "time"))
            column = TimeColumn.of(raw, taken[-1])
        if len({*taken}) < len(taken):
            raise InputError(
                Setting("target"),
                ", ",
                Setting("time"),
                " and ",
                Setting("by"),
                " must name different columns.",
            )
        others = [own for place, own in enumerate(raw.shown_names) if place not in taken]
        reader = PanelReader(
            Columns(len(raw.columns), raw.names),
            target,
            column,
            SeriesNames.of(raw, series),
            others,
        )
        rows, after = reader.read(raw, settings, name, True)
        return rows, replace(after, library=library_of(X))

    def restore(self, saved: Saved, settings: Settings) -> "PanelReader":
        values, encoder = saved.values, saved.values["encoder"]
        names = saved.names("columns", len(values["columns"]))
        reader = PanelReader(
            Columns(len(values["columns"]), names),
            values["target"],
            TimeColumn(**values["time"]),
            SeriesNames(**values["series"]),
            values["inputs"],
            encoder and Encoder.restore(encoder, "the forecaster"),
            values["library"],
            saved.arrays.pop("row_counts").ravel().astype(np.int64),
        )
        labels = reader.series.labels
        if (
            reader.library not in (None, *LIBRARIES)
            or len({len(reader.series), *map(len, labels)}) > 1
        ):
            raise DamageError("its description of the series is damaged")
        return reader


def _likely_time(raw: Raw, taken: list[int]) -> str | None:
    """A column called time or ds, the first of dates, or an index that has times or a name."""
    free = {name: place for place, name in enumerate(raw.shown_names) if place not in taken}
    kinds = {
        name: inference.column_of(name, raw.cut(0, 64).cells(place), USUAL_SPELLING)
        for name, place in free.items()
    }
    dated = [name for name, kind in kinds.items() if isinstance(kind, Calendar) and not kind.clock]
    usual = [
        name
        for name, kind in kinds.items()
        if name in _USUAL_TIMES and not isinstance(kind, Category)
    ]
    levels = [level.name for level in raw.index if level.name not in raw.shown_names and level.name]
    if len(dated) > 1 and not {*dated} & {*usual}:
        raise InputError(
            f"The columns {listed(dated)} all hold dates. Name one as ", Setting("time"), "."
        )
    return next(
        filter(
            None,
            [*(n for n in usual if n in dated), *dated, raw.time_in_index(), *usual, *levels[-1:]],
        ),
        None,
    )


@dataclass
class PanelReader(Reader):
    columns: Columns
    target: str
    time: TimeColumn
    series: SeriesNames
    input_names: list[str]
    encoder: Encoder | None = None
    library: str | None = None  # Of the latest table that was a frame.
    row_counts: Any = None  # Of each series, if its rows are its steps.

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> "tuple[Rows, PanelReader]":
        """Unless they are to be learned, the rows need no target, and any input may be absent. Nor
        need they name a series, which is then -1."""
        raw = as_raw(X, self.target, name)
        has_times = self.time.kind != "rows"
        raw = raw.with_index(self.series.columns, self.time.name if has_times else None)
        places = {own: place for place, own in enumerate(raw.shown_names)}
        is_shared = not learn and not places.keys() & {*self.series.columns}
        needed = [self.time.name] * has_times + self.series.columns * (not is_shared)
        self._require(raw, needed + [self.target, *self.input_names] * learn, learn)

        times, time = (
            self.time.read(raw, places[self.time.name]) if has_times else (None, self.time)
        )
        if is_shared and self.series.columns:
            series, names = np.full(len(raw), -1), self.series
        else:
            series, names = self.series.read(
                raw, [places[own] for own in self.series.columns], times
            )
        after = replace(self, time=time, series=names, library=library_of(X) or self.library)
        if times is None:
            times, after.row_counts = self._steps(series, len(names))
        rows = Rows(series, times, np.full(len(raw), np.nan), np.empty((len(raw), 0)))
        given = [own for own in self.input_names if own in places]
        others = replace(
            raw, names=(*given,), columns=[raw.columns[places[own]] for own in given], index=()
        )
        try:
            if learn:
                rows = replace(rows, values=self._values(raw, places[self.target]))
            if learn and given and self.encoder is None:
                after.encoder = inputs.first_encoder(others, rows.values == rows.values)
            elif learn and self.encoder:
                after.encoder = inputs.with_new_categories(self.encoder, others)
            return (
                replace(rows, inputs=inputs.encoded(after.encoder, others))
                if after.encoder
                else rows
            ), after
        except InputError as error:
            if error.row is None:
                raise
            place = f" That row is {after.worded(series[error.row], times[error.row])}."
            raise InputError(*error.parts, place, row=error.row, column=error.column) from None

    def _require(self, raw: Raw, names: list[str], only: bool) -> None:
        if absent := [name for name in names if name not in raw.shown_names]:
            index = ", or such an index" * (absent == [UNNAMED_INDEX])
            raise InputError(
                f"{raw.title} lacks the columns {listed(absent)}{index}. It has "
                f"{listed(raw.shown_names)}.",
                column=absent[0],
            )
        if only and (unknown := [name for name in raw.shown_names if name not in names]):
            raise InputError(
                f"{raw.title} has the columns {listed(unknown)}, which the forecaster has not "
                "learned from. Leave them out, or call fit to start again.",
                column=unknown[0],
            )

    def _values(self, raw: Raw, place: int) -> Floats:
        cells = raw.cells(place)
        try:
            if isinstance(cells, nw.Series) and cells.dtype.is_temporal():
                raise CellError("is not a number")
            return reading.numbers_of(cells, USUAL_SPELLING, "").values
        except CellError as error:
            fault = error.fault.partition(", unlike")[0]
            message = raw.bad_cell(error.row, place, self.target, fault)
            raise InputError(message, row=error.row, column=self.target) from None

    def _steps(self, series: Wholes, count: int) -> tuple[Floats, Wholes]:
        """With no times, a series' rows go on from its last."""
        before = np.zeros(count + 1, np.int64)  # The last is for rows that name no series.
        if self.row_counts is not None:
            before[: len(self.row_counts)], before[-1] = (
                self.row_counts,
                self.row_counts.max(initial=0),
            )
        steps = self.series.steps(series)
        return steps + before[series], before[:-1] + np.bincount(
            series[series >= 0], minlength=count
        )

    def worded(self, series: int, time: float) -> str:
        name = "every series" if series < 0 else self.series.worded(series)
        return f"{name} at {self.time.worded(time)}"

    def export(self) -> Saved:
        values = {
            "columns": [*(self.columns.names or ())],
            "target": self.target,
            "time": asdict(self.time),
            "series": {name: getattr(self.series, name) for name in ("columns", "types", "labels")},
            "inputs": self.input_names,
            "encoder": self.encoder and self.encoder.export(),
            "library": self.library,
        }
        counts = np.zeros(0) if self.row_counts is None else self.row_counts
        return Saved(values, {"row_counts": counts.astype(np.float64)})

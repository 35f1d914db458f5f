"""A forecaster's results as the panels of a picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward._base.errors import InputError
from kforward._base.ranges import Whole
from kforward._data.frames import Tabular
from kforward._data.keys import Wholes
from kforward._forecast.series import SeriesNames
from kforward._forecast.table import as_raw
from kforward._forecast.times import TimeColumn
from kforward._table import inference, reading
from kforward._table.columns import Number
from kforward._table.notes import listed, shown
from kforward._table.raw import Raw
from kforward._table.values import Floats
from kforward._table.words import USUAL_SPELLING

_MOST_PANELS, _HORIZONS_OF_HISTORY = 9, 4


@dataclass(frozen=True)
class Panel:
    title: str
    times: NDArray[Any]
    columns: dict[str, Floats]  # The forecast, its bands and its quantiles.
    target: str
    past_times: NDArray[Any]
    past: Floats

    def draw(self, ax: Any) -> None:
        if len(self.past):
            ax.plot(
                self.past_times, self.past, color="black", linewidth=0.9, label=_plain(self.target)
            )
        is_lone = len(self.times) == 1
        ax.plot(
            self.times, self.columns["forecast"], color="C0", marker="o" * is_lone, label="forecast"
        )
        levels = sorted((name[6:] for name in self.columns if name.startswith("lower_")), key=float)
        for n, level in enumerate(levels):
            band = self.times, self.columns[f"lower_{level}"], self.columns[f"upper_{level}"]
            ax.fill_between(
                *band,
                color="C0",
                alpha=0.3 / (1 + n / 2),
                linewidth=6 * is_lone,
                label=f"{level}% band",
            )
        for name in (name for name in self.columns if name.startswith("q_")):
            ax.plot(self.times, self.columns[name], "--", linewidth=0.8, label=name)
        ax.set_title(_plain(self.title), loc="left", fontsize="medium")
        ax.set_xmargin(0.01)
        ax.grid(alpha=0.3)


def panels(
    made: Tabular, history: Tabular, series: object, target: str | None, last: int | None
) -> list[Panel]:
    raw = as_raw(made, "forecast", "The forecast")
    names = raw.shown_names
    is_backtest = {"origin", "step"} <= {*names}
    end = names.index("origin" if is_backtest else "forecast") if "forecast" in names else 0
    if end == 0 or not len(raw):
        raise InputError("Pass the rows that a Forecaster's forecast or backtest returned.")
    by = range(end - 1)
    times, time = TimeColumn.of(raw, end - 1).read(raw, end - 1)
    own_series, labels = SeriesNames.of(raw, by).read(raw, by, None)
    columns = {name: _numbers(raw, name) for name in names[names.index("forecast") :]}
    target = target or (names[end + 2] if is_backtest else None)
    if history is not None:
        past_series, past_times, past, target = _history(history, labels, time, target)
    elif is_backtest:
        past_series, past_times, past = own_series, times, _numbers(raw, str(target))
    else:
        past_series, past_times, past = own_series[:0], times[:0], times[:0]
    found = []
    for number in _chosen(labels, series):
        rows, before = (
            _in_time(own_series, times, number),
            _in_time(past_series, past_times, number),
        )
        count = (
            _HORIZONS_OF_HISTORY * max(6, len(rows))
            if last is None
            else Whole(0).number("last", last)
        )
        if is_backtest:
            rows = rows[-count:] if last else rows
            before = before[past_times[before] >= times[rows[0]]]
        else:
            before = before[max(0, np.searchsorted(past_times[before], times[rows[0]]) - count) :]
        before = before[past_times[before] <= times[rows[-1]]]
        title = ", ".join(reading.text_of(own[number]) for own in labels.labels)
        drawn = {name: values[rows] for name, values in columns.items()}
        found.append(
            Panel(
                title,
                _shown(time, times[rows]),
                drawn,
                str(target),
                _shown(time, past_times[before]),
                past[before],
            )
        )
    return found


def _history(
    table: Tabular, labels: SeriesNames, time: TimeColumn, target: str | None
) -> tuple[Wholes, Floats, Floats, str]:
    raw = as_raw(table, target or "y", "history").with_index(labels.columns, time.name)
    names = raw.shown_names
    if target is None:
        others = [name for name in names if name not in (*labels.columns, time.name)]
        kinds = (
            inference.column_of(name, raw.cut(0, 64).cells(names.index(name)), USUAL_SPELLING)
            for name in others
        )
        numbers = [kind.name for kind in kinds if isinstance(kind, Number) and not kind.truth]
        if "y" not in names and len(numbers) != 1:
            raise InputError(
                f"Name the column of history that was forecast as target=. It has {listed(others)}."
            )
        target = "y" if "y" in names else numbers[0]
    series = labels.read(
        raw, [inference.place_of(raw, name, "by") for name in labels.columns], None
    )[0]
    times = (
        time.read(raw, names.index(time.name))[0] if time.name in names else labels.steps(series)
    )
    return series, times, _numbers(raw, target), target


def _numbers(raw: Raw, name: str) -> Floats:
    return reading.numbers_of(
        raw.cells(inference.place_of(raw, name, "target")), USUAL_SPELLING, ""
    ).values


def _chosen(labels: SeriesNames, series: object) -> list[int]:
    if series is None:
        return [
            *labels.order[
                np.linspace(0, len(labels) - 1, min(len(labels), _MOST_PANELS)).round().astype(int)
            ]
        ]
    is_one = isinstance(series, str | tuple) or np.ndim(series) == 0  # type: ignore[arg-type]
    wanted: Any = [series] if is_one else series
    numbers = [labels.find(label if isinstance(label, tuple) else (label,)) for label in wanted]
    if not numbers or None in numbers:
        raise InputError(f"There is no forecast for the series {shown(series)}.")
    return [number for number in numbers if number is not None]


def _in_time(series: Wholes, times: Floats, number: int) -> Wholes:
    """One series' rows in order, and of those of one time the last."""
    rows = np.flatnonzero(series == number)[::-1]
    return rows[np.unique(times[rows], return_index=True)[1]]


def _shown(time: TimeColumn, times: Floats) -> NDArray[Any]:
    return np.round(time.on_the_wall(times) * 1e3).astype("M8[ms]") if time.is_dated else times


def _plain(text: str) -> str:
    """Matplotlib takes dollars for mathematics."""
    return text.replace("$", r"\$")

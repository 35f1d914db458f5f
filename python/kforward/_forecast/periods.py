"""Rows on a clock: one for each series and period, as the core takes them."""

from typing import NamedTuple

import numpy as np

from kforward._base.core import native
from kforward._base.errors import InputError, Setting
from kforward._data.keys import Wholes
from kforward._forecast.clock import Clock
from kforward._forecast.table import PanelReader, Rows
from kforward._table.dates import DAY
from kforward._table.notes import shown
from kforward._table.values import Floats, Mask

_LONGEST_GAP, _LONGEST_YEARS, _ANY_GAP = 100_000, 20, 200


class Panel(NamedTuple):
    series: Wholes
    periods: Wholes
    values: Floats
    inputs: Floats

    def only(self, rows: Mask) -> "Panel":
        return self if rows.all() else Panel._make(part[rows] for part in self)


def on_clock(rows: Rows, clock: Clock, reader: PanelReader, later_wins: bool = False) -> Panel:
    """Of sorted rows."""
    periods = clock.periods(reader.time, rows.times)
    if (strays := periods == native.OFF_THE_CLOCK).any():
        row = int(strays.argmax())
        raise InputError(
            f"Column {shown(reader.time.name)} has "
            f"{reader.worded(rows.series[row], rows.times[row])}, which is off the clock of the "
            f"other rows ({clock}). Correct it, or start again with a finer ",
            *(Setting("frequency"), "."),
            column=reader.time.name,
        )
    if clock.local:  # The wall clock may have been set back.
        order = np.lexsort((periods, rows.series))
        rows, periods = rows[order], periods[order]
    return one_each(rows, periods, reader, later_wins, clock.fields["dated"] and clock.step <= 3600)


def one_each(
    rows: Rows, periods: Wholes, reader: PanelReader, later_wins: bool = False, hourly: bool = False
) -> Panel:
    """The rows of one period become one. Unless the later wins, their targets must agree."""
    if not (repeats := (rows.series[1:] == rows.series[:-1]) & (periods[1:] == periods[:-1])).any():
        return Panel(rows.series, periods, rows.values, rows.inputs)
    starts = np.flatnonzero(np.append(True, ~repeats))
    if later_wins:
        cells = np.column_stack([rows.values, rows.inputs])
        places = np.where(cells == cells, np.arange(len(rows))[:, None], 0)
        latest = np.maximum(np.maximum.reduceat(places, starts), starts[:, None])
        cells = np.take_along_axis(cells, latest, axis=0)
        return Panel(rows.series[starts], periods[starts], cells[:, 0], cells[:, 1:])
    low, high = np.fmin.reduceat(rows.values, starts), np.fmax.reduceat(rows.values, starts)
    differ = low < high
    if hourly:
        wall = reader.time.on_the_wall(rows.times[starts])
        differ &= ~(_clocks_may_go_back(wall) & (np.diff(starts, append=len(rows)) == 2))
    if differ.any():
        n = int(differ.argmax())
        raise InputError(
            f"Column {shown(reader.target)} has both {low[n]:.10g} and {high[n]:.10g} for "
            f"{reader.worded(rows.series[starts[n]], rows.times[starts[n]])}. "
            "If those are different series, name their columns in ",
            *(Setting("by"), ". Otherwise sum such rows, or keep one of them."),
            column=reader.target,
        )
    inputs = np.fmax.reduceat(rows.inputs, starts) if rows.inputs.size else rows.inputs[starts]
    return Panel(rows.series[starts], periods[starts], low + (high - low) / 2, inputs)


def _clocks_may_go_back(wall: Floats) -> Mask:
    """Times with no zone repeat an hour, early on a Sunday in autumn of either hemisphere."""
    days, seconds = np.divmod(wall.astype(np.int64), DAY)
    months = days.view("M8[D]").astype("M8[M]").view(np.int64) % 12 + 1
    return np.asarray((days % 7 == 3) & (seconds < 4 * 3600) & np.isin(months, (3, 4, 9, 10, 11)))


def series_starts(series: Wholes) -> Wholes:
    return np.flatnonzero(np.diff(series, prepend=-2))


def periods_spanned(panel: Panel, latest: Wholes, clock: Clock, reader: PanelReader) -> int:
    """Those that the core must hold, gaps included. ``latest`` is that of each series of the panel.
    A jump past the limit is more likely a slip, after which every true row would come too late."""
    series, periods = panel.series, panel.periods
    if not (known := panel.values == panel.values).all():
        latest = latest[np.searchsorted(series[series_starts(series)], np.unique(series[known]))]
        series, periods = series[known], periods[known]
    starts, gaps = series_starts(series), np.diff(periods, prepend=periods[:1])
    gaps[starts] = np.where(latest == native.NEVER, 1, np.maximum(0, periods[starts] - latest))
    limit = _LONGEST_GAP
    if clock.fields["dated"]:
        limit = int(np.clip(_LONGEST_YEARS * 365.25 * DAY / clock.step, _ANY_GAP, _LONGEST_GAP))
    if gaps.max(initial=0) > limit:
        row = int(gaps.argmax())
        before, after = clock.times(reader.time, periods[row] - np.array([gaps[row], 0]))
        raise InputError(
            f"In column {shown(reader.time.name)}, {reader.series.worded(series[row])} jumps from "
            f"{reader.time.worded(before)} to {reader.time.worded(after)}. That is {gaps[row]:,} "
            f"periods of {clock}, and the limit is {limit:,}. Correct the time, or give the later "
            "rows a series of their own.",
            column=reader.time.name,
        )
    return int(gaps.sum())

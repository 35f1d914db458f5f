"""Which periods a forecast is for, and the inputs that those need."""

from typing import cast

import numpy as np

from kforward._base.core import native
from kforward._base.errors import InputError, Part, Setting
from kforward._data.keys import Wholes
from kforward._forecast.clock import Clock
from kforward._forecast.periods import Panel, on_clock
from kforward._forecast.state import Learned
from kforward._forecast.table import PanelReader, Rows
from kforward._table.notes import listed, shown
from kforward._table.values import Floats, Mask

_LONGEST_PAUSE = 100_000


def origins_and_inputs(
    state: Learned, rows: Rows | None, reader: PanelReader
) -> tuple[Wholes, Wholes, Floats]:
    """The series to forecast, in the order of their labels; the period after which each is
    forecast; and the inputs, of the shape (series, steps, features)."""
    series = state.reader.series.order
    latest = state.core.latest(series)
    series, latest = series[latest != native.NEVER], latest[latest != native.NEVER]
    if not len(series):
        raise InputError(
            f"Column {shown(reader.target)} has had no value yet, so there is nothing to forecast "
            "from.",
            column=reader.target,
        )
    is_current, origins, is_named = latest == state.span.last, latest, np.zeros(len(series), bool)
    if rows is not None:
        panel = on_clock(rows.sorted(), cast(Clock, state.clock), reader)
        places = _places(panel, series, reader)
        next_periods = _next_periods(panel, places, latest)
        is_named = next_periods < -native.NEVER
        # A series that has paused is forecast for the periods that are asked for, and so is any
        # for which all of them lie beyond the horizon.
        is_far = next_periods > state.span.last + state.horizon
        origins = np.where(is_far, next_periods - 1, np.minimum(next_periods - 1, state.span.last))
        origins = np.where(is_named, origins, latest)
        if (origins - latest).max() > _LONGEST_PAUSE:
            raise InputError(
                Setting("future"),
                f" begins over {_LONGEST_PAUSE:,} periods after a series' last value.",
            )
    steps = np.arange(1, state.horizon + 1)
    if reader.encoder is None:
        if rows is not None and not is_named.any():
            raise InputError(
                Setting("future"),
                f" has no time after {_worded(state, state.span.last)}, which has been learned "
                "already.",
            )
        kept = is_named if rows is not None else slice(None)
        return series[kept], origins[kept], np.empty((0, 0, 0))

    inputs = state.core.held(np.repeat(series, len(steps)), (origins[:, None] + steps).ravel())[
        :, 1:
    ]
    inputs = inputs.reshape(len(series), len(steps), -1)
    if rows is not None:
        _fill(inputs, panel, places, origins)
    is_fixed = state.core.varying_inputs().ravel() == 0
    needed = [
        n
        for n in range(reader.encoder.n_columns)
        if not is_fixed[reader.encoder.features_of(n)].all()
    ]
    absent = np.zeros((len(series), len(steps), len(needed)), bool)
    for k, n in enumerate(needed):
        absent[..., k] = np.isnan(inputs[..., reader.encoder.features_of(n)]).all(axis=-1)
    # One that has ended, and for which nothing is known ahead, is left out.
    kept = is_current | is_named | ~absent.all(axis=(1, 2)) | (not needed and rows is None)
    if absent[kept].any():
        raise _missing(
            state,
            series[kept],
            origins[kept],
            absent[kept],
            [reader.input_names[n] for n in needed],
        )
    last = state.core.held(series, latest)[:, None, 1:]
    return series[kept], origins[kept], np.where(np.isnan(inputs) & is_fixed, last, inputs)[kept]


def _places(panel: Panel, series: Wholes, reader: PanelReader) -> Wholes | None:
    """Of each row's series among those. None if the rows are for all of them."""
    if len(panel.series) and panel.series[0] < 0:
        return None
    places = np.full(len(reader.series), -1)
    places[series] = np.arange(len(series))
    if (unknown := (places := places[panel.series]) < 0).any():
        raise InputError(
            Setting("future"),
            f" has {reader.series.worded(panel.series[unknown.argmax()])}, which has had no value "
            f"of {shown(reader.target)} to be forecast from. Leave it out, or learn a row of it "
            "first.",
            column=next(iter(reader.series.columns), None),
        )
    return places


def _next_periods(panel: Panel, places: Wholes | None, latest: Wholes) -> Wholes:
    if places is None:
        return np.append(panel.periods, -native.NEVER)[
            np.searchsorted(panel.periods, latest, "right")
        ]
    periods, is_ahead = np.full(len(latest), -native.NEVER), panel.periods > latest[places]
    np.minimum.at(periods, places[is_ahead], panel.periods[is_ahead])
    return periods


def _fill(inputs: Floats, panel: Panel, places: Wholes | None, origins: Wholes) -> None:
    horizon = inputs.shape[1]
    if places is None:
        wanted = origins[:, None] + np.arange(1, horizon + 1)
        rows = np.searchsorted(panel.periods, wanted).clip(max=len(panel.periods) - 1)
        at, given = np.nonzero(found := panel.periods[rows] == wanted), panel.inputs[rows[found]]
    else:
        steps = panel.periods - origins[places] - 1
        found = (steps >= 0) & (steps < horizon)
        at, given = (places[found], steps[found]), panel.inputs[found]
    inputs[at] = np.where(np.isnan(given), inputs[at], given)


def _worded(state: Learned, period: int) -> str:
    time = state.reader.time
    return time.worded(cast(Clock, state.clock).times(time, np.array([period]))[0])


def _missing(
    state: Learned, series: Wholes, origins: Wholes, absent: Mask, names: list[str]
) -> InputError:
    lacking = absent.any(axis=(1, 2))
    first, others = int(lacking.argmax()), int(lacking.sum()) - 1
    columns = [name for name, lacks in zip(names, absent[first].any(axis=0), strict=True) if lacks]
    periods = origins[first] + 1 + np.flatnonzero(absent[first].any(axis=1))
    times = ", ".join(_worded(state, period) for period in periods[:3])
    if len(periods) > 3:
        start, end = _worded(state, periods[0]), _worded(state, periods[-1])
        times = f"{len(periods):,} times from {start} to {end}"
    rest = f", and the like for {others:,} more series" * bool(others)
    advice: list[Part] = [" If one of them holds the times, name it as ", Setting("time"), "."] * (
        state.reader.time.kind == "rows"
    )
    return InputError(
        f"The forecast needs the inputs {listed(columns)} for "
        f"{state.reader.series.worded(series[first])} at {times}{rest}. Pass them in ",
        *(
            Setting("future"),
            ". A column that is not known ahead must be left out of what is learned.",
        ),
        *advice,
        column=columns[0],
    )

"""The frequency that a forecaster's times follow. cpp/kforward/series/frequency.hpp finds it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kforward._base.core import native
from kforward._base.errors import InputError, Setting
from kforward._data.keys import Wholes
from kforward._forecast.times import TimeColumn
from kforward._table.dates import DAY
from kforward._table.notes import shown
from kforward._table.values import Floats

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_UNITS = (("w", 7 * DAY), ("d", DAY), ("h", 3600), ("min", 60), ("s", 1))


@dataclass(frozen=True)
class Clock:
    fields: dict[str, Any]  # Of the core's frequency.
    # Whether it steps by the wall clock, as days do, and not by the time that has passed.
    local: bool = False

    @classmethod
    def find(
        cls, column: TimeColumn, series: Wholes, times: Floats, asked: str | float | None
    ) -> "Clock | None":
        """Of rows that are sorted by series and time. None if no series has two times."""
        given = {"dated": column.is_dated, **_fields_of(asked, column)}
        if len(given) == 1 and not ((np.diff(times) > 0) & (np.diff(series) == 0)).any():
            return None
        choices = []
        for local in (False, True) if column.changes else (False,):
            own = column.on_the_wall(times) if local else times
            if fields := native.find_frequency(series, own, given):
                choices.append(
                    (_misfit(fields, own, local) if column.changes else (), cls(fields, local))
                )
        if not choices:
            raise InputError(
                f"The times in column {shown(column.name)} follow no regular clock. Sum or average "
                "the rows into equal periods, or pass ",
                *(Setting("frequency"), "."),
                column=column.name,
            )
        return min(choices, key=lambda choice: choice[0])[1]

    def periods(self, column: TimeColumn, times: Floats) -> Wholes:
        """native.OFF_THE_CLOCK for a time that is in none."""
        return native.periods_of(self.fields, column.on_the_wall(times) if self.local else times)

    def times(self, column: TimeColumn, periods: Wholes) -> Floats:
        times = native.times_of(self.fields, periods)
        return column.from_the_wall(times) if self.local else times

    def offsets(self, column: TimeColumn) -> Floats:
        """For the core, whose seasons follow the wall clock."""
        needed = not self.local and 0 < self.fields["step"] < DAY
        return np.reshape(column.changes if needed else [], (-1, 2)).astype(np.float64)

    @property
    def step(self) -> float:
        """About the length of a period."""
        return float(self.fields["step"] or self.fields["months"] * 30.436875 * DAY)

    def __str__(self) -> str:
        fields = self.fields
        if not fields["dated"]:
            return f"{fields['step']:.12g}"
        if months := fields["months"]:
            day = "the last day" if fields["day"] == 31 else f"day {fields['day']}"
            business = f"the {'last' if fields['day'] == 31 else 'first'} business day"
            return f"{months}mo, on {business if fields['weekdays'] else day}"
        unit, size = next((each for each in _UNITS if fields["step"] % each[1] == 0), _UNITS[-1])
        text, days, steps = (
            f"{fields['step'] / size:g}{unit}",
            fields["open_days"],
            fields["open_steps"],
        )
        if days and len(days) < 7:
            text += ", on " + " ".join(_WEEKDAYS[day] for day in days)
        if steps and len(steps) * fields["step"] < DAY:
            text += f", {len(steps)} times a day"
        return text


def _misfit(fields: dict[str, Any], times: Floats, local: bool) -> tuple[float, ...]:
    """To choose between the wall clock and UTC. Hours count the time that has passed, unless some
    are closed. Longer steps keep their time of day, unless they never did."""
    periods = native.periods_of(fields, times)
    periods, times = periods[is_on := periods != native.OFF_THE_CLOCK], times[is_on]
    moved = np.count_nonzero(np.abs(native.times_of(fields, periods) - times) > 1800)
    span = (
        np.ptp(periods) * (1.05 if local and 0 < fields["step"] <= 3600 else 1)
        if len(periods)
        else 0
    )
    is_odd = fields["origin"] % min(DAY, fields["step"] or DAY) != 0
    return len(is_on) - len(periods), float(moved), float(span), is_odd, not local


def _fields_of(asked: str | float | None, column: TimeColumn) -> dict[str, Any]:
    if asked is None or column.kind == "rows":
        if asked is not None:
            raise InputError(
                Setting("frequency"), " needs times. Name their column as ", Setting("time"), "."
            )
        return {"step": 1.0} if column.kind == "rows" else {}
    is_calendar = isinstance(asked, str) and not asked.endswith("s")
    if isinstance(asked, str) != column.is_dated and (is_calendar or column.kind != "duration"):
        held, needed = (
            ("dates", "a length of time, such as 'd'")
            if column.is_dated
            else ("plain numbers", "a number")
        )
        raise InputError(
            f"Column {shown(column.name)} holds {held}, so ",
            Setting("frequency"),
            f" must be {needed}.",
            column=column.name,
        )
    if asked == "B":
        return {"step": DAY, "open_days": [0, 1, 2, 3, 4], "open_steps": [0]}
    return (
        {"months": int(str(asked)[:-2])} if is_calendar else {"step": float(str(asked).rstrip("s"))}
    )

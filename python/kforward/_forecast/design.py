"""What a young forecaster makes of the rows that it holds.

The first rows may not show the frequency or the seasons. So it looks at them again whenever their
span has doubled, and starts a new core on them.
"""

from typing import NamedTuple

import numpy as np

from kforward._base.core import native
from kforward._forecast.clock import Clock
from kforward._forecast.periods import Panel, series_starts
from kforward._table.dates import DAY

LOOKS = [2**k for k in range(4, 12)]  # The spans, in periods, at which the seasons are looked for.

_FEWEST_PERIODS, _MOST_PERIODS_HELD, _SEASONS_SEEN = 32, 512, 4


class Span(NamedTuple):
    """The first and the last period that have a value, in any series."""

    first: int = 0
    last: int = -1

    @property
    def periods(self) -> int:
        return self.last - self.first + 1

    def including(self, panel: Panel) -> "Span":
        periods = panel.periods[panel.values == panel.values]
        if not len(periods):
            return self
        ends = [int(periods.min()), int(periods.max()), *(self if self.periods else ())]
        return Span(min(ends), max(ends))


def seasons_in_time(
    panel: Panel, clock: Clock, since: int, known: tuple[int, list[float]]
) -> dict[int, list[float]]:
    """The seasons from ``since`` on, by the first origin that may use them. None depends on a value
    after that. ``known`` is a period, and the seasons that were in force until then."""
    first, last = Span().including(panel)
    starts = [first - 1, *(first + look - 1 for look in LOOKS if first + look - 1 <= last)]
    found: dict[int, list[float]] = {}
    for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
        if end > since:
            past = panel.only(panel.periods <= start)
            seasons = known[1] if start <= known[0] else native.find_seasons(clock.fields, past)
            if [seasons] != [*found.values()][-1:]:
                found[start] = seasons
    return found


def is_final(clock: Clock, span: Span, seasons: list[float], are_given: bool) -> bool:
    """Whether the rows have shown any weekend's closure, or else a few of their seasons."""
    needed = 0.0
    if clock.fields["dated"]:
        needed = 15 * DAY / clock.step
    elif not are_given:
        needed = _SEASONS_SEEN * seasons[-1] if seasons else np.inf
    return span.periods >= min(max(needed, _FEWEST_PERIODS), _MOST_PERIODS_HELD)


def commonest_end(panel: Panel) -> int:
    own = panel.only(panel.values == panel.values)
    ends, counts = np.unique(own.periods[series_starts(own.series) - 1], return_counts=True)
    return int(ends[counts == counts.max()][-1])

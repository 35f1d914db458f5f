"""The parameters of a forecaster, and the levels and quantiles that a call asks for."""

import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from kforward._base import parameters as p
from kforward._base.errors import InputError, Setting
from kforward._base.lengths import DAY_NS, SECOND_NS, is_length, read_length
from kforward._base.parameters import Parameter
from kforward._base.ranges import ColumnName, Number, Value, Whole, refuse

_MOST_SEASONS = 4
_SEASON = Number(2, 10_080)
_FREQUENCIES = "a number, or a length of time such as '15min', 'h', 'd', 'B', 'w', 'mo', 'q' or 'y'"
# As pandas spells them. Where in its period a time lies is found from the rows.
_ALIASES = (
    (r"B?M[SE]?|month(ly)?", "mo"),
    (r"B?Q[SE]?(-\w+)?|quarter(ly)?", "q"),
    (r"B?[AY][SE]?(-\w+)?|year(ly)?", "y"),
    (r"W(-\w+)?|week(ly)?", "w"),
    ("day|daily", "d"),
    ("H|hour(ly)?", "h"),
    ("T", "min"),
)


class _Frequency:
    """A number, "B", or a length as months or seconds: "3mo", "900s"."""

    def check(self, name: str, value: Any) -> Value:
        if value is None or not is_length(value):
            return None if value is None else Number(words=(None,)).number(name, value)
        value = getattr(value, "freqstr", value)
        if isinstance(value, str) and (found := re.fullmatch(r"([\d.]*) ?([a-zA-Z-]+)", value)):
            count, unit = found.groups()
            if unit in ("B", "b") and count in ("", "1"):
                return "B"
            unit = next((own for other, own in _ALIASES if re.fullmatch(other, unit)), unit)
            spelled = f"{count or 1}{unit}"
        else:
            spelled = value
        try:
            length = read_length(name, spelled)
        except InputError:
            refuse(name, value, _FREQUENCIES, [None])
        fixed = length.days + length.elapsed
        if (length.months and fixed) or length.months > 1200 or fixed > 36_600 * DAY_NS:
            refuse(name, value, "either months or a fixed length, of at most 100 years")
        return f"{length.months}mo" if length.months else f"{float(fixed / SECOND_NS)!r}s"


class _Seasons:
    def check(self, name: str, value: Any) -> Value:
        if isinstance(value, str) and value == "auto":
            return value
        given = [] if value is None else value if np.ndim(value) == 1 else [value]
        are_numbers = all(isinstance(length, Real) for length in given)
        if not are_numbers or len(given) > _MOST_SEASONS:
            refuse(
                name, value, f"a number of periods, up to {_MOST_SEASONS} of them", ["auto", None]
            )
        return sorted({_SEASON.number(name, length) for length in given if length != 1})


HORIZON = Parameter("horizon", 1, Whole(most=1024))
TARGET = Parameter[str | None]("target", "y", ColumnName())
FREQUENCY = Parameter[str | float | None]("frequency", None, _Frequency())
SEASON = Parameter[str | list[float]]("season", "auto", _Seasons())
TABLE: p.Table = (HORIZON, TARGET, p.TIME, p.BY, FREQUENCY, SEASON, p.RANDOM_STATE, p.N_JOBS)


def quantile_columns(levels: Any, quantiles: Any) -> dict[str, float]:
    """The names of the columns that these ask for, and the share of outcomes below each."""
    columns = {}
    for level in _shares("levels", levels):
        columns[f"lower_{100 * level:.10g}"] = (1 - level) / 2
        columns[f"upper_{100 * level:.10g}"] = (1 + level) / 2
    columns |= {f"q_{100 * share:.10g}": share for share in _shares("quantiles", quantiles)}
    # So that the lower end of a 90% band is the very same number as the 5% quantile.
    return {name: round(share, 14) for name, share in columns.items()}


def _shares(name: str, given: Any) -> list[float]:
    """A number from 1 to 100 is a percentage, as other forecasting libraries have it."""
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    shares = []
    for value in () if given is None else given if is_list else [given]:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        share = float(str(value)) / (100 if value > 1 else 1) if is_number else np.nan
        if not 1e-9 <= share <= 1 - 1e-9:
            raise InputError(
                Setting(name), f" must lie between 0 and 1, as 0.9 does; got {value!r}."
            )
        shares.append(share)
    return shares

"""What a stream model says of itself."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from kforward._base.delays import Delay
from kforward._data.arrays import Floats
from kforward._stream.body import StreamBody
from kforward._table.encoding import Encoder
from kforward._table.notes import worded_delay

# In the order of the roles in cpp/kforward/stream/recipes.hpp.
_ROLES = (
    "network",
    "linear",
    "network, short memory",
    "linear, short memory",
    "last target",
    "linear with lags",
    "linear with lags, short memory",
    "linear with relative lags",
    "network with lags",
)
_CALENDAR = {24: "hour of the day", 7: "day of the week", 12: "month", 0: "day of the month"}
_NO_PART, _PERIOD = -2, -1


class Member(NamedTuple):
    weight: float
    error: float


@dataclass(frozen=True, repr=False)
class Report:
    rows: int  # Whose forecasts have been judged.
    delay: int | str
    metric: str
    error: float
    baseline_error: float  # Of repeating the series' last known label.
    coverage: float | None  # Of the 90% interval. None for a classifier.
    wild: int  # The outliers among the labels, which got little weight.
    members: dict[str, Member]
    series: list[str]  # The columns that name a series.
    n_series: int
    lags: list[str]
    season: int | None = None  # In periods.
    seasonal_error: float | None = None  # Of repeating its label of a season ago.

    def __repr__(self) -> str:
        seasonal = (
            f"; that of {self.season} periods ago: {self.seasonal_error:.4g}" if self.season else ""
        )
        lines = [
            f"{self.rows:,} forecasts judged, at a delay of {worded_delay(self.delay)}",
            f"{self.metric}: {self.error:.4g} "
            f"(repeating the last target: {self.baseline_error:.4g}{seasonal})",
        ]
        if self.coverage is not None and not math.isnan(self.coverage):
            lines.append(f"the 90% interval covered {self.coverage:.1%}")
        if self.wild:
            lines.append(f"outliers set aside: {self.wild:,}")
        if self.series:
            lines.append(f"{self.n_series:,} series, by {' and '.join(self.series)}")
        lines.append("remembers: " + ("; ".join(self.lags) or "no earlier labels"))
        width = max(map(len, self.members))
        lines += ["", f"{'member':<{width}}  weight  error"]
        for name, member in sorted(self.members.items(), key=lambda item: -item[1].weight):
            lines.append(f"{name:<{width}}  {member.weight:6.2f}  {member.error:.4g}")
        return "\n".join(lines)


def make_report(body: StreamBody, encoder: Encoder, classifier: bool) -> Report:
    describe = body.core.describe
    (error, baseline, seasonal), errors = (part[0].tolist() for part in describe("errors"))
    rows, bands, covered, latest, n_series, outliers, season, clocked, _ = map(
        int, describe("counts")[0][0]
    )
    series, distances, _ = (part.ravel().tolist() for part in describe("columns"))
    steps = "periods" if clocked else "rows"
    lags = [f"the latest {latest}"] * bool(latest) + [f"{int(d)} {steps} back" for d in distances]
    for key in describe("profiles"):
        parts = [_worded(part, encoder, steps) for part in key if part[0] != _NO_PART]
        lags.append("by " + " and ".join(parts) if parts else "the row before, of any series")
    weights = describe("weights")[0][0].tolist()
    return Report(
        rows=rows,
        delay=Delay(*body.core.delay()).text(),
        metric="error rate" if classifier else "mean absolute error",
        error=_share(error, rows),
        baseline_error=_share(baseline, rows),
        coverage=None if classifier else _share(covered, bands),
        wild=outliers,
        members={
            name: Member(weight, _share(own, rows))
            for name, weight, own in zip(_ROLES, weights, errors, strict=True)
            if weight >= 0
        },
        series=[_column_name(column, encoder) for column in series],
        n_series=n_series,
        lags=lags,
        season=season or None,
        seasonal_error=_share(seasonal, rows) if season else None,
    )


def _share(total: float, count: float) -> float:
    return total / count if count else math.nan


def _column_name(column: float, encoder: Encoder) -> str:
    return encoder.input_names[int(column) - encoder.width - 1]


def _worded(part: Floats, encoder: Encoder, steps: str) -> str:
    column, unit, period = part.tolist()
    if column == _PERIOD:
        return f"place in a cycle of {period:g} {steps}"
    if column == encoder.width:
        return "time of day" if unit < 3600 else _CALENDAR[period]
    name = _column_name(column, encoder)
    return f"place in a cycle of {period:g} steps of {name}" if period else name

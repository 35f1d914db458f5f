"""What a forecaster says of itself."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kforward._forecast.state import SCORES, Learned
from kforward._models.describing import aligned, as_json, plain
from kforward._store.summary import Summary
from kforward._table.notes import counted, listed, shown
from kforward._table.values import Floats

_MOST_STEPS_SHOWN = 24


class Step(NamedTuple):
    """How the forecasts of one step ahead have done. The errors are mean absolute ones."""

    step: int
    rows: int
    error: float
    naive_error: float
    rmse: float
    naive_rmse: float
    coverage: float  # Of the 90% band.


@dataclass(frozen=True, repr=False)
class Report:
    """Its ``error``, ``naive_error`` and ``coverage`` are over all the ``steps``."""

    rows: int
    error: float
    naive_error: float
    rmse: float
    naive_rmse: float
    coverage: float
    steps: list[Step]
    backtested: bool  # Otherwise the forecasts are a sample of those that could have been issued.
    n_series: int
    frequency: str | None
    seasons: list[float]
    inputs: list[str]
    lateness: int

    @property
    def naive_wins(self) -> list[int]:
        """The steps at which the seasonal naive forecast has the smaller error."""
        return [own.step for own in self.steps if own.naive_error < own.error]

    def __repr__(self) -> str:
        naive = "the seasonal naive forecast" if self.seasons else "repeating the last value"
        seasons = ", ".join(f"{length:g}" for length in self.seasons) or "none"
        lines = [
            f"{self.n_series:,} series; frequency: {self.frequency or 'not known yet'}; seasons: "
            f"{seasons}"
        ]
        lines += [f"inputs: {listed(self.inputs)}"] * bool(self.inputs)
        if not self.rows:
            return "\n".join([*lines, "No forecast has been judged yet: the history is too short."])
        source = "of the backtest" if self.backtested else "from a sample of the origins"
        lines += [
            f"{counted(self.rows, 'forecast')} {source}",
            f"mean absolute error: {self.error:.4g} ({naive}: {self.naive_error:.4g})",
            f"the 90% band covered {self.coverage:.1%}",
        ]
        if self.naive_error < self.error:
            gain = 1 - self.naive_error / self.error
            lines.append(f"{naive.capitalize()} wins: its error is {gain:.1%} smaller.")
        elif wins := self.naive_wins:
            steps = ", ".join(map(str, wins[:12])) + "..." * (len(wins) > 12)
            lines.append(f"{naive.capitalize()} wins at {counted(len(wins), 'step')}: {steps}")
        lines += ["", "step  forecasts      error      naive  covered"]
        shown = np.unique(
            np.linspace(0, len(self.steps) - 1, _MOST_STEPS_SHOWN).round().astype(int)
        )
        for own in (self.steps[n] for n in shown if self.steps[n].rows):
            lines.append(
                f"{own.step:4}  {own.rows:9,}  {own.error:9.4g}  {own.naive_error:9.4g}  "
                f"{own.coverage:7.1%}"
            )
        return "\n".join(lines)


def make_report(state: Learned) -> Report:
    return Report(
        *_step(0, state.scores.sum(axis=0))[1:],
        steps=[_step(n, sums) for n, sums in enumerate(state.scores, 1)],
        backtested=state.backtested,
        n_series=len(state.reader.series),
        frequency=None if state.clock is None else str(state.clock),
        seasons=[*state.seasons],
        inputs=[*state.reader.input_names],
        lateness=state.lateness,
    )


def _step(step: int, sums: Floats) -> Step:
    count = int(sums[0])
    means = dict(zip(SCORES, (sums / count if count else sums * math.nan).tolist(), strict=True))
    roots = math.sqrt(means["squares"]), math.sqrt(means["naive_squares"])
    return Step(step, count, means["error"], means["naive_error"], *roots, means["covered"])


def summarise(model: Any) -> Summary:
    """For ``kforward info``."""
    is_fitted = model.__sklearn_is_fitted__()
    report, count = (model.report(), model.n_samples_seen_) if is_fitted else (None, 0)
    parameters = plain(model.get_params())
    values = {"task": "forecasting", "estimator": "forecaster", "parameters": parameters}
    pairs = [
        ("Estimator", "forecaster (Forecaster)"),
        ("Task", f"{counted(model.horizon, 'period')} ahead of {shown(model.target)}"),
        ("Rows", f"{count:,} learned"),
        ("Size", ""),
    ]
    values |= {"n_samples_seen": count, "report": as_json(report)}
    return Summary(values, aligned(pairs), f"\n\n{report}" if report else "")

"""Results for people to read."""

import json
import math
import sys
from collections.abc import Mapping, Sequence

from kforward._cli.run import Run
from kforward._cli.scores import Score
from kforward._models.describing import column_fields
from kforward._table.notes import Notes, counted, shown, worded_delay

_HEADINGS = {"mae": "MAE", "rmse": "RMSE", "r2": "R2", "accuracy": "accuracy"}
_BASELINES = {
    "previous": "baseline: previous target",
    "seasonal": "baseline: a season ago",
    "mean": "baseline: mean so far",
    "majority": "baseline: majority so far",
}


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, indent=2))


def print_notes(notes: Notes) -> None:
    sys.stdout.flush()
    for text in notes.texts():
        print(f"kforward: note: {text}", file=sys.stderr)


def _figure(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    if name == "accuracy":
        return f"{value:.2%}"
    if name == "r2" and value > -100:
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:#.5g}"


def rate(rows_per_second: float) -> str:
    return f"{round(rows_per_second, 2 - int(math.log10(max(1, rows_per_second)))):,.0f}"


def run_fields(run: Run, reason: str, seconds: float = 0) -> list[tuple[str, str]]:
    count = f"{run.learned:,} learned"
    if skipped := run.read - run.learned:
        reasons = (f"{n:,} {reason.replace('_', ' ')}" for reason, n in run.skipped().items())
        count += f", {skipped:,} skipped ({', '.join(reasons)})"
    if seconds:
        count += f" in {seconds:.2f} s, {rate(run.read / seconds)} rows a second"
    if run.interrupts.signal:
        count += f"; interrupted after {counted(run.read, 'row')}"
    return [
        ("Task", f"{run.task.target.task} of {shown(run.schema.target)} ({reason})"),
        *column_fields(run.schema.columns),
        ("Rows", count),
        *[("Delay", worded_delay(run.delay))] * bool(run.delay),
    ]


def baselines(run: Run) -> dict[str, Score]:
    return {_BASELINES[name]: score for name, score in run.baseline_scores().items()}


def score_table(scores: Mapping[str, Score], rates: Sequence[float] = ()) -> str:
    """``scores`` are the models' and then the baselines'; ``rates`` the models' rows a second."""
    everyone = {who: score.values() for who, score in scores.items()}
    names = next(iter(everyone.values()))
    table = [["Predicted, then learned", *(_HEADINGS[name] for name in names)]]
    table += [[who, *(_figure(n, values[n]) for n in names)] for who, values in everyone.items()]
    if rates:
        for row, text in zip(table, ["rows/s", *map(rate, rates), "", ""], strict=True):
            row.append(text)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        row[0].ljust(widths[0])
        + "".join(cell.rjust(width + 3) for cell, width in zip(row[1:], widths[1:], strict=True))
        for row in table
    ]
    return "\n".join(line.rstrip() for line in lines)


def best(scores: Mapping[str, Score]) -> str | None:
    """Of equals, the first."""
    losses = {name: loss for name, score in scores.items() if (loss := score.loss()) is not None}
    return min(losses, key=losses.__getitem__, default=None)

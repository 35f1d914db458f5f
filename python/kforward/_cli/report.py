"""Results for people to read. They are made from the dicts that --json prints."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from kforward._cli.messages import Notes, counted, listed, shown

_HEADINGS = {"mae": "MAE", "rmse": "RMSE", "r2": "R2", "accuracy": "accuracy"}
BASELINES = {
    "previous": "baseline: previous target",
    "mean": "baseline: mean so far",
    "majority": "baseline: majority so far",
}


def print_json(result: Mapping[str, Any]) -> None:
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


def fields(pairs: Sequence[tuple[str, str]]) -> str:
    width = max(len(label) for label, _ in pairs) + 2
    return "\n".join(f"{label:<{width}}{text}" for label, text in pairs)


def column_fields(columns: Sequence[Mapping[str, Any]]) -> list[tuple[str, str]]:
    pairs = []
    for kind, label in (("number", "Numbers"), ("date", "Dates"), ("category", "Categories")):
        if names := [column["name"] for column in columns if column["kind"] == kind]:
            pairs.append((label, listed(names, 12)))
    unused = [f"{shown(c['name'])} ({c['reason']})" for c in columns if c["kind"] == "unused"]
    return pairs + [("Unused", text) for text in unused]


def stream_fields(result: Mapping[str, Any], reason: str) -> list[tuple[str, str]]:
    rows = result["rows"]
    count = f"{rows['learned']:,} learned" + f", {rows['skipped']:,} skipped" * bool(
        rows["skipped"]
    )
    if "seconds" in result:
        count += f" in {result['seconds']:.2f} s, {rate(result['rows_per_second'])} rows a second"
    if result["interrupted"]:
        count += f"; interrupted after {counted(rows['read'], 'row')}"
    return [
        ("Task", f"{result['task']} of {shown(result['target'])} ({reason})"),
        *column_fields(result["columns"]),
        ("Rows", count),
    ]


def score_table(
    scores: Mapping[str, Mapping[str, Any]],
    baselines: Mapping[str, Mapping[str, Any]],
    rates: Sequence[float] = (),
) -> str:
    """``scores`` are the models' by name, and ``rates`` their rows a second."""
    names = list(baselines["previous"])
    everyone = {**scores, **{BASELINES[name]: values for name, values in baselines.items()}}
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


def best(scores: Mapping[str, Mapping[str, Any]]) -> str | None:
    """Who has the highest accuracy or the lowest MAE; of equals, the first."""
    losses = {
        name: values["mae"] if "mae" in values else -values["accuracy"]
        for name, values in scores.items()
        if values.get("mae", values.get("accuracy")) is not None
    }
    return min(losses, key=losses.__getitem__, default=None)

"""From state version 2 to 3: the descriptions of raw columns.

Version 2 had two encoders. The command line's filled gaps with a sample's mean and had no gap
flags, gave dates a trend and waves in UTC, and hashed no categories. Both ignored letter case.
Each of their columns becomes one of today's that has the same features.
"""

from typing import Any

from kforward._base.errors import DamageError
from kforward._store.saved import Record, Saved

# A fixed mean becomes a running one over about the sample's rows. Being a power of two, this count
# gives the mean back exactly.
_SAMPLE_ROWS = 8192
_UNCOUNTED = 2**40  # The rows of a category, which therefore never leaves.


def lift(record: Record, state: Saved) -> None:
    for key in ("encoder", "table_encoder"):
        if state.values.get(key) is not None:
            state.values[key] = schema = _schema(state.values[key])
            if key == "encoder" and record.estimator != "TableEncoder":
                schema |= {"grows": True, "counts": [_UNCOUNTED] * state.count("n_features")}
    if record.estimator == "TableEncoder":
        state.values["first_names"] = None  # The present names will do.


def _schema(old: dict[str, Any]) -> dict[str, Any]:
    if old["version"] != 1:
        raise DamageError("its description of the columns is damaged")
    numbers = [column for column in old["columns"] if column["kind"] == "number"]
    # Text from Python had no words for a gap.
    is_from_python = old["target"] is None
    return {
        "columns": [_column(column, is_from_python) for column in old["columns"]],
        "spelling": {
            "decimal": old["habits"].get("decimal"),
            "date_order": old["habits"].get("date_order"),
            "missing": [],
            "exact": False,
        },
        "by_position": old["by_position"],
        "fills_gaps": all(c["mean"] is not None or c.get("count") is not None for c in numbers),
        "time": old.get("time"),
        "time_was_index": old.get("time_was_index", False),
        "reserves": old.get("rooms", 0),
        "reserve_width": old.get("room_width", 0),
        "moved": old.get("housed", []),
        "grows": False,
        "owners": [],
        "counts": [],
        "target": old["target"],
        "target_unit": old["target_unit"],
        "file_options": {},
    }


def _column(old: dict[str, Any], is_from_python: bool) -> dict[str, Any]:
    kind, name = old["kind"], old["name"]
    if kind == "number":
        return _number(old)
    if kind == "category":
        own = {"slots": old["slots"], "shared": old.get("shared", 0), "values": old["values"]}
        own |= {"declared": is_from_python, "ignores_case": True}
    elif kind == "calendar":
        own = {"clock": old["clock"], "zone": old["zone"], "months": old["months"]}
        own |= {"utc": False, "trend": [], "waves": ["day", "half day"]}
    elif kind == "date":
        trend = [old["middle"], old["span"]] if old["span"] else []
        own = {"kind": "calendar", "clock": not trend, "zone": None, "months": 0}
        own |= {"utc": True, "trend": trend, "waves": old["cycles"]}
    else:
        return old
    return {"kind": kind, "name": name, **own}


def _number(old: dict[str, Any]) -> dict[str, Any]:
    count, total = old.get("count"), old.get("total", 0.0)
    new = {key: old[key] for key in ("kind", "name", "unit", "guessed")}
    new |= {"truth": old.get("truth", False), "flagged": count is not None}
    if count is None:
        count = 0 if old["mean"] is None or old["guessed"] else _SAMPLE_ROWS
        total = count * (old["mean"] or 0.0)
    return {**new, "count": count, "total": total, "origin": 0.0, "ahead": 0}

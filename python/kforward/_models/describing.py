"""A model in words and in JSON: for ``kforward info``, and the other commands' reports."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import is_dataclass
from typing import Any, Literal

import numpy as np

from kforward._store.summary import Summary
from kforward._table.columns import Column, Unused
from kforward._table.notes import listed, shown, worded_delay
from kforward._table.schema import Schema

# The estimator, as --estimator names it, and the task.
KINDS: dict[str, tuple[str, Literal["regression", "classification"]]] = {
    "ForwardRegressor": ("linear", "regression"),
    "ForwardClassifier": ("linear", "classification"),
    "EdRVFLRegressor": ("edrvfl", "regression"),
    "EdRVFLClassifier": ("edrvfl", "classification"),
    "SparseGPRegressor": ("sparse-gp", "regression"),
    "EmbeddingClassifier": ("embedding", "classification"),
    "StreamRegressor": ("stream", "regression"),
    "StreamClassifier": ("stream", "classification"),
}
_MOST_STORED_NUMBERS = 2**16  # As text, more would pass the longest summary that is stored.
_COLUMNS = {"order": "Time", "number": "Numbers", "date": "Dates", "category": "Categories"}
_LEARNED = (
    "alpha_",
    "k_",
    "forgetting_factor_",
    "length_scale_",
    "signal_variance_",
    "noise_variance_",
)


def summary_to_store(model: Any, delay: int | str) -> str | None:
    """None where it would be slow to make or cannot be made. ``info`` then loads the model."""
    arrays = (value for value in model.get_params().values() if isinstance(value, np.ndarray))
    if sum(array.size for array in arrays) > _MOST_STORED_NUMBERS:
        return None
    try:
        return summarise(model, delay).export()
    except np.linalg.LinAlgError:  # A model that cannot solve must be saved too.
        return None


def summarise(model: Any, delay: int | str = 0) -> Summary:
    """``delay`` is that of the command line's last run. A stream model has its own."""
    schema, (estimator, task) = schema_of(model), KINDS[type(model).__name__]
    delay = model._plan().get("delay", delay)
    summary = model.report() if schema and estimator == "stream" else None
    result: dict[str, Any] = {
        **describe(model),
        "target": schema.target if schema else None,
        "columns": schema.describe() if schema and not schema.by_position else None,
        "classes": plain(model.classes_) if hasattr(model, "classes_") else None,
        "n_features_in": model.n_features_in_ if schema else None,
        "n_samples_seen": int(model.n_samples_seen_) if schema else 0,
        "learned": {n[:-1]: plain(getattr(model, n)) for n in _LEARNED if hasattr(model, n)},
    }
    pending = model.n_pending_ if schema else 0
    if late := bool(delay or pending):
        result |= {"delay": delay, "n_pending": pending}
    if model._is_exported:
        result["exported"] = True
    if summary:
        result["report"] = as_json(summary)
    pairs = [
        ("Estimator", f"{estimator} ({type(model).__name__})"),
        ("Task", task + f" of {shown(result['target'])}" * bool(result["target"])),
    ]
    if result["classes"]:
        pairs.append(("Classes", f"{len(result['classes']):,}: {listed(result['classes'], 12)}"))
    if schema:
        if task == "regression" and len(names := model._target_names()) > 1:
            pairs.append(("Targets", listed(names, 12)))
        pairs += column_fields([] if schema.by_position else schema.columns)
        width = model._encoder.width if model._encoder else model.n_features_in_
        pairs.append(("Features", f"{width:,}" + ", unnamed" * schema.by_position))
    defaults = plain(type(model)().get_params())
    chosen = {n: value for n, value in result["parameters"].items() if value != defaults[n]}
    pairs += [
        ("Rows", f"{result['n_samples_seen']:,} learned"),
        *[("Exported", "it only predicts")] * model._is_exported,
        *[("Delay", f"{worded_delay(delay)}; {pending:,} pending")] * late,
        ("Parameters", _settings(chosen) or "the defaults"),
        *[("In use", _settings(result["learned"]))] * bool(result["learned"]),
        ("Size", ""),
    ]
    return Summary(result, aligned(pairs), f"\n\n{summary}" if summary else "")


def schema_of(model: Any) -> Schema | None:
    """None if the model has learned nothing."""
    if not model.__sklearn_is_fitted__():
        return None
    if model._encoder is None:
        return Schema.of_numbers(model.n_features_in_, getattr(model, "feature_names_in_", None))
    schema: Schema = model._encoder.schema
    return schema


def plain(value: object) -> Any:
    """A parameter or a label, as JSON can hold it."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.itemsize <= 8:
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "mM":
        value = value.tolist()
    elif hasattr(value, "to_list"):  # A series, which a file may give back as an array.
        value = value.to_list()
    if isinstance(value, Mapping):
        return {
            str(plain(key) if isinstance(key, Set) else key): plain(part)
            for key, part in value.items()
        }
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(part) for part in value]
    if isinstance(value, Set):  # Its own order differs between processes.
        return sorted(map(plain, value), key=repr)
    if hasattr(value, "__array__") or hasattr(value, "toarray"):  # Its library may be absent later.
        return str(value) if isinstance(value, np.generic) else "table"
    return value if value is None or isinstance(value, bool | int | float | str) else str(value)


def describe(model: Any) -> dict[str, object]:
    estimator, task = KINDS[type(model).__name__]
    return {"task": task, "estimator": estimator, "parameters": plain(model.get_params())}


def aligned(pairs: Sequence[tuple[str, str]]) -> str:
    width = max(len(label) for label, _ in pairs) + 2
    return "\n".join(f"{label:<{width}}{text}" for label, text in pairs)


def column_fields(columns: Sequence[Column]) -> list[tuple[str, str]]:
    pairs = []
    for kind, label in _COLUMNS.items():
        if names := [column.name for column in columns if column.kind == kind]:
            pairs.append((label, listed(names, 12)))
    return pairs + [("Unused", str(column)) for column in columns if isinstance(column, Unused)]


def as_json(value: Any) -> Any:
    """A report, as JSON can hold it."""
    if is_dataclass(value) or hasattr(value, "_asdict"):
        value = vars(value) if is_dataclass(value) else value._asdict()
    if isinstance(value, dict):
        return {name: as_json(part) for name, part in value.items()}
    if isinstance(value, list):
        return [*map(as_json, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _settings(values: dict[str, object]) -> str:
    return ", ".join(f"{name}={_brief(value)}" for name, value in values.items())


def _brief(value: object) -> str:
    if isinstance(value, list):
        short = len(value) <= 8 and not any(isinstance(part, list) for part in value)
        return f"[{', '.join(map(_brief, value))}]" if short else "[...]"
    return f"{value:.6g}" if isinstance(value, float | np.floating) else repr(value)

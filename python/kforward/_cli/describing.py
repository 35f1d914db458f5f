"""The summary of a model, for ``info``."""

import math
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from kforward._cli import models, report
from kforward._cli.summary import Summary
from kforward._table.notes import counted, listed, shown

_LEARNED = (
    "alpha_",
    "k_",
    "forgetting_factor_",
    "length_scale_",
    "signal_variance_",
    "noise_variance_",
)


def summarise(saved: models.Loaded) -> Summary:
    model, schema = saved.model, saved.schema
    estimator, task = models.kind_of(model)
    summary = model.report() if schema and models.is_stream(model) else None
    result: dict[str, Any] = {
        **models.describe(model),
        "target": schema.target if schema else None,
        "columns": schema.describe() if schema and not schema.by_position else None,
        "classes": models.plain(model.classes_) if hasattr(model, "classes_") else None,
        "n_features_in": model.n_features_in_ if schema else None,
        "n_samples_seen": int(model.n_samples_seen_) if schema else 0,
        "learned": {n[:-1]: models.plain(getattr(model, n)) for n in _LEARNED if hasattr(model, n)},
    }
    pending = model.n_pending_ if schema else 0
    if late := bool(saved.delay or pending):
        result |= {"delay": saved.delay, "n_pending": pending}
    if summary:
        result["report"] = _fields(summary)
    pairs = [
        ("Estimator", f"{estimator} ({type(model).__name__})"),
        ("Task", task + f" of {shown(result['target'])}" * bool(result["target"])),
    ]
    if result["classes"]:
        pairs.append(("Classes", f"{len(result['classes']):,}: {listed(result['classes'], 12)}"))
    if schema and model._encoder:
        if task == "regression" and len(names := model._target_names()) > 1:
            pairs.append(("Targets", listed(names, 12)))
        pairs += report.column_fields([] if schema.by_position else schema.columns)
        width = model._encoder.width
        pairs.append(("Features", f"{width:,}" + ", unnamed" * schema.by_position))
    defaults = models.plain(type(model)().get_params())
    chosen = {n: value for n, value in result["parameters"].items() if value != defaults[n]}
    pairs += [
        ("Rows", f"{result['n_samples_seen']:,} learned"),
        *[("Delay", f"{counted(saved.delay, 'row')}; {pending:,} pending")] * late,
        ("Parameters", _settings(chosen) or "the defaults"),
        *[("In use", _settings(result["learned"]))] * bool(result["learned"]),
        ("Size", ""),
    ]
    return Summary(result, report.fields(pairs), f"\n\n{summary}" if summary else "")


def _fields(value: Any) -> Any:
    """A stream model's report, as JSON can hold it."""
    if is_dataclass(value) or hasattr(value, "_asdict"):
        value = vars(value) if is_dataclass(value) else value._asdict()
    if isinstance(value, dict):
        return {name: _fields(part) for name, part in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _settings(values: dict[str, object]) -> str:
    return ", ".join(f"{name}={_brief(value)}" for name, value in values.items())


def _brief(value: object) -> str:
    if isinstance(value, list):
        short = len(value) <= 8 and not any(isinstance(part, list) for part in value)
        return f"[{', '.join(map(_brief, value))}]" if short else "[...]"
    return f"{value:.6g}" if isinstance(value, float | np.floating) else repr(value)

"""Estimators from options, and models from files."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import kforward
from kforward._cli.messages import Refusal, shown
from kforward._cli.schema import Schema
from kforward._cli.scores import Baselines
from kforward._cli.target import CLASSIFICATION, REGRESSION

_CLASSES = {
    ("linear", REGRESSION): "ForwardRegressor",
    ("linear", CLASSIFICATION): "ForwardClassifier",
    ("edrvfl", REGRESSION): "EdRVFLRegressor",
    ("edrvfl", CLASSIFICATION): "EdRVFLClassifier",
    ("sparse-gp", REGRESSION): "SparseGPRegressor",
}
# The operations in one step: about a third of a second, which is how long Ctrl-C has to wait.
_STEP_WORK = 2 * 10**9


@dataclass
class Saved:
    model: Any
    schema: Schema | None  # None if the model has learned nothing.
    baselines: dict[str, Any] | None = None


def flag(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


def kind_of(model: Any) -> tuple[str, str]:
    """The estimator, as --estimator names it, and the task."""
    return next(kind for kind, name in _CLASSES.items() if name == type(model).__name__)


def defaults(estimator: str, task: str) -> dict[str, Any]:
    return dict(_construct(estimator, task).get_params())


def _construct(estimator: str, task: str) -> Any:
    if (estimator, task) not in _CLASSES:
        raise Refusal(
            f"--estimator {estimator} does only regression, and the task is {task}. Use linear or "
            "edrvfl or, for a target of numbers, --task regression."
        )
    return getattr(kforward, _CLASSES[estimator, task])()


def create(estimator: str, task: str, schema: Schema, given: Mapping[str, Any]) -> Any:
    model = _construct(estimator, task)
    # The same command should give the same model. The rows that settled the columns also settle
    # their scale, which spares the model a warm-up that keeps rows.
    ours = {"random_state": 0, "input_scale": schema.input_scale()}
    model.set_params(**{name: ours[name] for name in ours.keys() & model.get_params()})
    configure(model, given)
    return model


def configure(model: Any, given: Mapping[str, Any]) -> None:
    """A model that has learned takes a change or refuses it, when it next learns."""
    for name in given.keys() - model.get_params().keys():
        estimator, task = kind_of(model)
        raise Refusal(f"{flag(name)} does not apply to --estimator {estimator} for {task}.")
    model.set_params(**given)


def pace(model: Any, features: int) -> tuple[int, int]:
    """The rows of one step, and the batch that a step must not cut."""
    settings = model.get_params()
    width = features + settings.get("n_nodes", 0) + 2 * settings.get("n_inducing", 0)
    work = settings.get("n_layers", 1) * (width + 16) ** 2
    work *= 16 if settings.get("forgetting_factor") == "auto" else 1
    batch = settings["batch_size"]
    return max(64, _STEP_WORK // max(1, work)), batch if type(batch) is int and batch > 0 else 1


def load(path: str) -> Saved:
    from kforward._loading import load_with_metadata

    model, metadata = load_with_metadata(path)
    if not model.__sklearn_is_fitted__():
        return Saved(model, None)
    if not (isinstance(metadata, dict) and "command_line" in metadata):
        return Saved(model, Schema.of_python_model(model))
    try:
        saved = metadata["command_line"]
        schema = Schema.restore(saved["schema"])
        Baselines(False, saved["baselines"])
        fits = len(schema.features()) == model.n_features_in_
    except (AttributeError, LookupError, TypeError):
        fits = False
    if not fits:
        raise Refusal(f"Cannot load {shown(path)}: its description of the columns is damaged.")
    return Saved(model, schema, saved["baselines"])


def save(path: str, model: Any, schema: Schema, baselines: Baselines) -> None:
    model._save_with(
        path, {"command_line": {"schema": schema.export(), "baselines": baselines.export()}}
    )


def target_names(model: Any) -> list[str]:
    """A fitted regressor's targets: by name if it knows them, and otherwise by number."""
    return list(model._target_names())


def plain(value: Any) -> Any:
    """A parameter or a label, as JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "mM":
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(part) for part in value]
    return value if value is None or isinstance(value, bool | int | float | str) else str(value)


def describe(model: Any) -> dict[str, Any]:
    estimator, task = kind_of(model)
    return {"task": task, "estimator": estimator, "parameters": plain(model.get_params())}

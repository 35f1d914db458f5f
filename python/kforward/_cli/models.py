"""Estimators from options, and models from files."""

import importlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import pyarrow as pa

import kforward
from kforward._base.errors import InputError
from kforward._base.files import PathName
from kforward._base.parameters import USUAL_NODES, chosen_nodes
from kforward._cli.flags import flag
from kforward._cli.options import Given
from kforward._cli.scores import Baselines
from kforward._io.options import Task
from kforward._models.describing import KINDS, schema_of
from kforward._table.encoding import Encoder
from kforward._table.notes import shown
from kforward._table.schema import Schema

if TYPE_CHECKING:
    from kforward._models.estimator import Estimator

Model: TypeAlias = "Estimator[Any, Any]"  # Of any body and any outputs.

_CLASSES = {kind: name for name, kind in KINDS.items()}
# The operations in one step: about a third of a second, which is how long Ctrl-C has to wait.
_STEP_WORK = 2 * 10**9


@dataclass
class Loaded:
    model: Model
    baselines: Mapping[str, Any] = field(default_factory=dict)  # As JSON held them.

    @property
    def schema(self) -> Schema | None:
        """None if the model has learned nothing."""
        return self.model._encoder.schema if self.model._encoder else None

    @property
    def delay(self) -> int | str:
        """A stream model has its own. For the others, it is that of the last run."""
        return cast(int | str, self.model._plan().get("delay", self.baselines.get("delay", 0)))


def import_all() -> float:
    """The slow imports, and the seconds that they took."""
    start = time.perf_counter()
    importlib.import_module("kforward._linear")
    pa.array([0])  # Its first call imports pandas, if that is installed.
    return time.perf_counter() - start


def kind_of(model: Model) -> tuple[str, Task]:
    """The estimator, as --estimator names it, and the task."""
    return KINDS[type(model).__name__]


def is_stream(model: Model) -> bool:
    return kind_of(model)[0] == "stream"


def defaults(estimator: str, task: Task) -> dict[str, object]:
    return dict(_construct(estimator, task).get_params())


def _construct(estimator: str, task: Task) -> Model:
    if (estimator, task) not in _CLASSES:
        own = next(own for name, own in _CLASSES if name == estimator)
        target = "numbers" if own == "regression" else "classes"
        raise InputError(
            f"--estimator {estimator} does only {own}, and the task is {task}. Use linear, stream "
            f"or edrvfl or, for a target of {target}, --task {own}."
        )
    model: Model = getattr(kforward, _CLASSES[estimator, task])()
    return model


def create(estimator: str, task: Task, given: Given, input_scale: Callable[[], object]) -> Model:
    model = _construct(estimator, task)
    if "random_state" in model.get_params():  # The same command should give the same model.
        model.set_params(random_state=0)
    # Random nodes gain by a scale from many rows. Giving one would turn learned nodes into those.
    parameters = configure(model, given).get_params()
    if "input_scale" in parameters and chosen_nodes(parameters) == "random":
        model.set_params(input_scale=input_scale())
    return model


def configure(model: Model, given: Given) -> Model:
    """A model that has learned takes a change or refuses it, when it next learns."""
    for name in given.keys() - model.get_params().keys():
        estimator, task = kind_of(model)
        raise InputError(f"{flag(name)} does not apply to --estimator {estimator} for {task}.")
    model.set_params(**given)
    return model


def pace(model: Model, features: int) -> tuple[int, int]:
    """The rows of one step, and the batch that a step must not cut."""
    settings = model.get_params()
    if is_stream(model):  # Several members, of which some have nodes.
        return max(64, _STEP_WORK // (4 * (features + 256) ** 2)), 1
    nodes = settings.get("n_nodes", 0)
    nodes = USUAL_NODES if nodes == "auto" else nodes
    width = features + nodes + 2 * settings.get("n_inducing", 0)
    work = settings.get("n_layers", 1) * (width + 16) ** 2
    work *= 16 if settings.get("forgetting_factor") == "auto" else 1
    batch = settings["batch_size"]
    return max(64, _STEP_WORK // max(1, work)), batch if type(batch) is int and batch > 0 else 1


def load(path: str) -> Loaded:
    from kforward._loading import load_with_metadata

    return as_loaded(path, *load_with_metadata(path))


def as_loaded(path: str, model: Model, metadata: object) -> Loaded:
    if (name := type(model).__name__) not in KINDS:
        advice = "Use kforward forecast" if name == "Forecaster" else "Open it with kforward.load"
        raise InputError(f"{shown(path)} holds a {name}. {advice}.")
    if model._encoder is None and (schema := schema_of(model)):
        model._encoder = Encoder(schema)
    if not (isinstance(metadata, dict) and "command_line" in metadata):
        return Loaded(model)
    try:
        Baselines(False, baselines := metadata["command_line"]["baselines"])
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(f"Cannot load {shown(path)}: its baselines are damaged.") from None
    return Loaded(model, baselines)


def require_teachable(model: Model, path: str) -> None:
    if model._is_exported:
        raise InputError(f"{shown(path)} is exported, so it only predicts. Use a saved model.")
    if model._has_tags:
        raise InputError(f"{shown(path)} has learned tags, which only Python can teach it.")


def save(path: PathName, model: Model, schema: Schema, baselines: Baselines) -> None:
    model._encoder = cast(Encoder, model._encoder).with_schema(schema)
    saved = Loaded(model, baselines.export())
    model._save_with(path, {"command_line": {"baselines": saved.baselines}}, saved.delay)

"""The methods of Case 3, and the settings that each may choose from."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sklearn.linear_model import SGDClassifier

import kforward as kf
from benchmarks.paper.heads import NearestMean, RanPACHead
from benchmarks.paper.search import Choices, Settings


@dataclass(frozen=True)
class Method:
    build: Callable[..., Any]  # Takes random_state and the settings.
    fixed: Settings = field(default_factory=dict)
    # One setting is varied at a time, from the first values, and its best value is kept.
    choices: Choices = field(default_factory=dict)
    # Tried last, on one fitted model: a closed form can change its λ without learning again.
    alphas: tuple[float, ...] = ()
    borrows: str | None = None  # The method whose chosen settings this one starts from.
    batches_per_task: int = 1
    orders: int = 10
    later_choices: Choices = field(default_factory=dict)  # A second sweep.
    is_timed: bool = True  # Not those that may run on a GPU.


def _network(nodes: list[Any], **settings: Any) -> Any:
    activation, weight_scale, input_scale = nodes
    return kf.EdRVFLClassifier(
        nodes="random",
        activation=activation,
        weight_scale=weight_scale,
        input_scale=input_scale,
        probability="softmax",
        **settings,
    )


def _nearest_mean(random_state: int, metric: str) -> NearestMean:
    return NearestMean(metric)


def _imported(name: str, **settings: Any) -> Any:
    """Imports the class only now, so that the other methods run without torch."""
    return pkgutil.resolve_name(f"benchmarks.paper.{name}")(**settings)


def reimplemented(name: str, *settings: Settings, orders: int = 3, **more: Any) -> Method:
    build = partial(_imported, f"reimplemented.{name}")
    return Method(build, *settings, orders=orders, is_timed=False, **more)


def _avalanche(strategy: str, strengths: list[float]) -> Method:
    choices = {
        "local_loss": [False, True],
        "rate": [0.01, 0.001, 0.003, 0.03],
        "strength": strengths,
        "hidden": [0, 256],
        "epochs": [1, 3],
    }
    if strategy == "GSS":  # Its single rows have no gradient under a local loss, and it fails.
        del choices["local_loss"]
    build = partial(_imported, "gradient_baselines:GradientLearner")
    return Method(build, {"strategy": strategy}, choices)


STYLES = ("edRVFL-R", "edRVFL-kF", "edRVFL-kF-Bayes")
NEED_TORCH = ("EWC", "GEM", "GSS", "CRNet-I", "DYSON", "NICE")
CRNET = reimplemented(
    "crnet:CRNet",
    {},
    {
        "penalty": [1.0, 1e-2, 1e2, 1e3],
        ("fisher", "strength"): [
            *(("task", strength) for strength in (5e3, 50.0, 500.0, 5e4)),
            *(("rows", strength) for strength in (5e3, 5e4, 5e5, 5e6)),
        ],
        "activation": ["relu", "tanh", "cosine"],
        "scale": [1.0, 0.5, 2.0],
    },
    later_choices={"n_nodes": [300, 900]},
)
DYSON_CHOICES = {
    "loss": ["entries", "rows"],
    "restarts": [True, False],
    "rate": [2e-5, 2e-7, 2e-6, 2e-4],
    "memory_weight": [5.0, 1.0, 25.0],
}


def methods(small: bool) -> dict[str, Method]:
    shrink = 64 if small else 1
    # (activation, weight_scale, input_scale). Biases grow with weight_scale, so (0.1, 0.1) has
    # the same weights as (1, 1), in effect, and almost no bias.
    nodes = [
        ["relu", 1, 1],
        ["relu", 0.1, 0.1],
        ["cosine", 0.7, 1],
        ["selu", 1, 1],
        ["tanh", 1, 1],
        ["square", 0.1, 0.1],
    ]
    alphas = (10.0, 30.0, 100.0, 300.0, 1000.0)
    paper = {"n_layers": 2, "n_nodes": 256 // shrink, "fit_intercept": False}
    style = partial(Method, _network, batches_per_task=2)

    def wide(width: int, precision: str = "single") -> Settings:
        return {"n_layers": 1, "n_nodes": width // shrink, "precision": precision}

    return {
        "edRVFL-R": style({**paper, "k": 0}, {"nodes": nodes}, (0.1, 1.0, *alphas)),
        "edRVFL-kF": style({**paper, "k": 0.6}, borrows="edRVFL-R"),
        "edRVFL-kF-Bayes": style({**paper, "k": "bayes", "batch_size": None}, borrows="edRVFL-R"),
        "edRVFL, defaults": Method(
            kf.EdRVFLClassifier, {"nodes": "random", "n_nodes": 16 if small else 1024}
        ),
        "edRVFL, 4096 nodes": Method(_network, wide(4096), {"nodes": nodes}, alphas),
        "edRVFL, 7680 nodes": Method(_network, wide(7680), {}, alphas, "edRVFL, 4096 nodes"),
        "edRVFL, 7680 in double": Method(
            _network, wide(7680, "double"), borrows="edRVFL, 7680 nodes", orders=1
        ),
        "RanPAC head": Method(RanPACHead, {"n_nodes": 10_000 // shrink}, alphas=alphas),
        "nearest class mean": Method(_nearest_mean, {}, {"metric": ["cosine", "euclidean"]}),
        "SGDClassifier": Method(
            partial(SGDClassifier, learning_rate="constant"),
            choices={
                "eta0": [1e-3, 1e-7, 1e-6, 1e-5, 1e-4, 1e-2],
                "loss": ["hinge", "log_loss"],
                "average": [False, True],
            },
        ),
        "EWC": _avalanche("EWC", [1, 100, 10_000, 100_000]),
        "GEM": _avalanche("GEM", [0.5, 0, 1]),
        "GSS": _avalanche("GSS", [5, 1, 10]),
        # Tasks of this many rows may need a greater strength than a table's.
        "CRNet-I": replace(CRNET, later_choices=CRNET.later_choices | {"strength": [1.5e7, 5e7]}),
        "DYSON": reimplemented("dyson:DYSON", {"n_nodes": 32} if small else {}, DYSON_CHOICES),
        "NICE": reimplemented(
            "nice:NICE",
            {"batch": 128, "width": 512},
            {
                "rate": [0.02, 0.005, 0.08],
                "kept": [0.95, 0.8, 0.6],
                "depth": [1, 2],
                "epochs": [1, 3],
            },
            alphas=(200.0, 5.0, 30.0),
            orders=1,
        ),
    }

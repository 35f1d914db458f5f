"""Every parameter of the estimators, declared once: its default, range, role and flag.

The constructors take their defaults from here, the command line its flags, and docs/limits.md its
list of what may change. The core reads a parameter under the same name.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Generic, TypeAlias, TypeVar, cast

from kforward._base.delays import RowsOrLength
from kforward._base.ranges import (
    Choice,
    ClassWeights,
    ColumnList,
    ColumnName,
    Data,
    Jobs,
    Lags,
    Number,
    Numbers,
    Range,
    Seed,
    Switch,
    Value,
    Whole,
)

T_co = TypeVar("T_co", covariant=True)

# The checked parameters by name. A model keeps the plan that it learned under, which is how a later
# change is noticed.
Plan: TypeAlias = Mapping[str, Value]


class Role(Enum):
    FIXED = auto()  # What was learned depends on it, so a change mid-stream is refused.
    ADJUSTABLE = auto()  # A change takes effect at the next call.
    PER_CALL = auto()  # Each call reads it afresh. It is no part of the plan.
    ARRAY = auto()  # Fixed, but too large for the plan: the body compares it.


class Merging(Enum):
    """Whether two models that merge must agree on it."""

    SAME = auto()
    FREE = auto()
    BY_RESULT = auto()  # The body compares what it led to, such as the random layers.


@dataclass(frozen=True)
class Parameter(Generic[T_co]):
    name: str
    default: T_co
    range: Range
    flag: str | None = None  # The help of its flag, if it has one.
    role: Role = Role.FIXED
    merging: Merging = Merging.SAME

    def of(self, plan: Plan) -> T_co:
        return cast(T_co, plan[self.name])


Table: TypeAlias = tuple[Parameter[object], ...]

_AUTO = ("auto",)
_ADJUSTABLE, _FREE = Role.ADJUSTABLE, Merging.FREE
BAYES_RULES = ("bayes", "bayes-shared")

ON_MISSING = Parameter(
    "on_missing", "raise", Choice(("raise", "skip", "predict", "fill")), role=Role.PER_CALL
)
N_JOBS = Parameter[int | None](
    "n_jobs", None, Jobs(), "Threads; -1 for all. Default: 1.", Role.PER_CALL
)
RANDOM_STATE = Parameter[int | None](
    "random_state",
    None,
    Seed(),
    "The seed, where one is used. Default: 0.",
    merging=Merging.BY_RESULT,
)
COMMON: Table = (ON_MISSING, N_JOBS)

# Linear models, and each head of a network.

ALPHA = Parameter[float | str](
    "alpha",
    "auto",
    Number(words=_AUTO, synonyms={"evidence": "auto"}),
    "The ridge penalty, or auto (the default).",
    _ADJUSTABLE,
)
K = Parameter[float | str](
    "k",
    "auto",
    Number(0, words=("auto", *BAYES_RULES)),
    "The forward term's strength: 0 is ridge, 1 forward; or auto, bayes or bayes-shared.",
    _ADJUSTABLE,
)
BAYES_SCALE = Parameter(
    "bayes_scale", 1.0, Number(), "A factor on the k of a Bayes rule.", _ADJUSTABLE, _FREE
)
BAYES_JITTER = Parameter(
    "bayes_jitter",
    1e-5,
    Number(),
    "A small number that keeps a Bayes rule stable.",
    _ADJUSTABLE,
    _FREE,
)
FIT_INTERCEPT = Parameter("fit_intercept", True, Switch(), "Learn an intercept. Default: yes.")
FORGETTING_FACTOR = Parameter[float | str](
    "forgetting_factor",
    1.0,
    Number(1e-6, 1, _AUTO),
    "A factor on earlier rows' weight: below 1, or auto, for drift. Default: {default:g}.",
)
BATCH_SIZE = Parameter[int | None](
    "batch_size", 1, Whole(words=(None,)), "Rows that are predicted together.", _ADJUSTABLE, _FREE
)
SOLVER = Parameter(
    "solver",
    "auto",
    Choice(("auto", "sqrt", "woodbury")),
    "sqrt (also auto), or woodbury for the paper's recursion.",
)
# With an alpha and a k, whose defaults differ among the estimators.
HEAD: Table = (BAYES_SCALE, BAYES_JITTER, FIT_INTERCEPT, FORGETTING_FACTOR, BATCH_SIZE, SOLVER)

PRIOR_COEF = Parameter("prior_coef", None, Data(), role=Role.ARRAY)

# Regressors.

ROBUST = Parameter("robust", False, Switch(), "Give outliers in the target little weight.")

# Classifiers.

CLASS_WEIGHT = Parameter(
    "class_weight", None, ClassWeights(), "A class's weight. May be repeated.", Role.PER_CALL
)
PROBABILITY = Parameter(
    "probability",
    "calibrated",
    Choice(("calibrated", "softmax")),
    "calibrated (the default), or the paper's softmax.",
    _ADJUSTABLE,
    _FREE,
)
LABELS: Table = (CLASS_WEIGHT, PROBABILITY)

# Networks.

N_LAYERS = Parameter("n_layers", 3, Whole(), "Layers. Default: {default}.")
USUAL_NODES = 1024  # What "auto" is for random nodes, and about what it is for learned ones.
N_NODES = Parameter[int | str](
    "n_nodes", "auto", Whole(words=_AUTO), "Nodes in each layer. auto (the default) suits the rows."
)
NODES = Parameter(
    "nodes",
    "auto",
    Choice(("auto", "random", "relevant")),
    "relevant to learn them from the rows, or random. auto (the default) learns them.",
)
ACTIVATION = Parameter(
    "activation",
    "auto",
    Choice(("auto", "cosine", "relu", "selu", "sigmoid", "square", "tanh")),
    "Of random nodes: cosine (also auto), relu, selu, sigmoid, square or tanh.",
)
WEIGHT_SCALE = Parameter[float | list[float] | str](
    "weight_scale",
    "auto",
    Numbers(Number(most=1e6, words=_AUTO)),
    "Larger values fit finer detail. Default: {default}.",
)
INPUT_SCALE = Parameter(
    "input_scale",
    "auto",
    Data("a tuple (centre, scale), a sample of rows", ("auto", None)),
    merging=Merging.BY_RESULT,
)
N_WARMUP = Parameter("n_warmup", 512, Whole(), merging=Merging.BY_RESULT)
PRECISION = Parameter(
    "precision",
    "auto",
    Choice(("auto", "double", "single", "int8")),
    "double, single or int8. auto (the default) is int8, and double for random nodes.",
)
LAYERS: Table = (
    *(N_LAYERS, N_NODES, NODES, ACTIVATION, WEIGHT_SCALE),
    *(INPUT_SCALE, N_WARMUP, RANDOM_STATE, PRECISION),
)


def chosen_nodes(plan: Mapping[str, object]) -> str:
    """Whoever shapes the nodes or gives the scale means random ones, which need no warm-up."""
    if plan["nodes"] != "auto":
        return str(plan["nodes"])
    is_shaped = plan["activation"] != "auto" or plan["weight_scale"] != "auto"
    return "random" if is_shaped or plan["input_scale"] == "given" else "relevant"


DECODER = Parameter(
    "decoder",
    "largest",
    Choice(("largest", "cosine")),
    "How scores become a class: largest or cosine.",
    _ADJUSTABLE,
    _FREE,
)

NETWORK_CLASSIFIER_K = replace(K, default=0.0)
NETWORK: Table = (ALPHA, *HEAD, *LAYERS, *COMMON)

EMBEDDING_NODES = Parameter("n_nodes", 12288, Whole(), N_NODES.flag)
EMBEDDING_DECODER = replace(DECODER, default="cosine")
REBALANCE = Parameter(
    "rebalance",
    True,
    Switch(),
    "Give small classes an equal chance. Default: yes.",
    _ADJUSTABLE,
    _FREE,
)
EMBEDDING: Table = (ALPHA, REBALANCE, EMBEDDING_NODES, BATCH_SIZE, RANDOM_STATE, *COMMON)

# The sparse Gaussian process.

_SCALE = Number(1e-30, 1e30)

N_INDUCING = Parameter("n_inducing", 256, Whole(), "Inducing points. Default: {default}.")
GP_BATCH_SIZE = Parameter[int | str]("batch_size", "auto", Whole(words=_AUTO), role=_ADJUSTABLE)
N_PASSES = Parameter[int | str]("n_passes", "auto", Whole(words=_AUTO), role=_ADJUSTABLE)
LEARN_BASIS = Parameter(
    "learn_basis",
    True,
    Switch(),
    "Learn the inducing points and the kernel. Default: yes.",
    _ADJUSTABLE,
)
BASIS = Parameter(
    "basis",
    "ard",
    Choice(("ard", "multiscale")),
    "ard (the default), or multiscale for length scales at each point.",
)
INDUCING_POINTS = Parameter("inducing_points", None, Data(), role=Role.ARRAY)
LENGTH_SCALE = Parameter[float | list[float] | str](
    "length_scale",
    "auto",
    Numbers(replace(_SCALE, words=("auto", "exact"))),
    "The length scale at the start; or auto or exact.",
)
SIGNAL_VARIANCE = Parameter(
    "signal_variance", 1.0, _SCALE, "The function's variance at the start. Default: {default:g}."
)
NOISE_VARIANCE = Parameter(
    "noise_variance", 0.1, _SCALE, "The noise's variance at the start. Default: {default:g}."
)
NORMALIZE = Parameter("normalize", True, Switch())
GP_FORGETTING_FACTOR = Parameter("forgetting_factor", 1.0, Number(1e-6, 1), role=_ADJUSTABLE)
LEARNING_RATE = Parameter(
    "learning_rate",
    1.0,
    Number(most=100),
    "How fast the points and the kernel are learned. Default: {default:g}.",
    _ADJUSTABLE,
)
STEP_FLOOR = Parameter[float | str]("step_floor", "auto", Number(0, 1, _AUTO), role=_ADJUSTABLE)
JITTER = Parameter("jitter", 1e-6, Number(1e-12, 1))
SHARED_BASIS = Parameter("shared_basis", True, Switch())
BACKGROUND = Parameter("background", False, Switch())
RECENT_ROWS = Parameter("recent_rows", 0, Whole(0, most=64))
CALIBRATE = Parameter[bool | str]("calibrate", "auto", Switch(_AUTO))
PROGRESS = Parameter[bool | str]("progress", "auto", Switch(_AUTO), role=Role.PER_CALL)
PROCESS: Table = (
    *(N_INDUCING, GP_BATCH_SIZE, N_PASSES, LEARN_BASIS, BASIS, INDUCING_POINTS, LENGTH_SCALE),
    *(SIGNAL_VARIANCE, NOISE_VARIANCE, NORMALIZE, GP_FORGETTING_FACTOR, LEARNING_RATE),
    *(STEP_FLOOR, JITTER, SHARED_BASIS, BACKGROUND, RECENT_ROWS, CALIBRATE, PROGRESS, RANDOM_STATE),
)

# Raw streams.

TIME = Parameter[str | None]("time", None, ColumnName())
BY = Parameter[list[str | int] | None]("by", None, ColumnList())
LAGS = Parameter[str | list[int]]("lags", "auto", Lags())
STREAM_DELAY = Parameter[int | str]("delay", 0, RowsOrLength(), role=_ADJUSTABLE)
STREAM_ROBUST = Parameter("robust", True, Switch())
STREAM: Table = (TIME, BY, LAGS, STREAM_DELAY, RANDOM_STATE, N_JOBS)

FAMILIES: Mapping[str, Table] = {
    "Linear and edRVFL": (ALPHA, K, *HEAD, *LABELS, *COMMON),
    "edRVFL": (*LAYERS, DECODER),
    "Embeddings": (REBALANCE,),
    "Sparse GP": (*PROCESS, *COMMON),
    "Regressors": (ROBUST,),
}

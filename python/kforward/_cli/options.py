"""The options that several commands share. None stands for "not given"."""

from collections.abc import Mapping
from enum import Enum
from typing import Annotated, Any

import typer

from kforward._cli.messages import Refusal


class TaskName(Enum):
    REGRESSION = "regression"
    CLASSIFICATION = "classification"


class EstimatorName(Enum):
    LINEAR = "linear"
    EDRVFL = "edrvfl"
    SPARSE_GP = "sparse-gp"


class _Policy(Enum):
    FILL = "fill"
    SKIP = "skip"
    RAISE = "raise"


class _Mark(Enum):
    POINT = "."
    COMMA = ","


class _Order(Enum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


def option(panel: str | None, metavar: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(
        *names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **more
    )


_COLUMNS, _FILE, _MODEL, _NETWORK = "Columns", "Reading the file", "Linear and edRVFL", "edRVFL"
_ALL, _GP = "All estimators", "Sparse GP"

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A CSV, TSV or Parquet file, gzipped or not; - for standard input."
    ),
]
Json = Annotated[bool, option(None, " ", "Print the result as JSON.", "--json")]
Plot = Annotated[str | None, option(None, "FILE", "Draw the learning curve: .png, .svg or .pdf.")]
Task = Annotated[
    TaskName | None,
    option(None, "TASK", "regression or classification. Default: inferred from the target."),
]

Ignore = Annotated[list[str] | None, option(_COLUMNS, "COLUMN", "Do not use it. May be repeated.")]
Categorical = Annotated[
    list[str] | None,
    option(_COLUMNS, "COLUMN", "Its numbers are codes for categories. May be repeated."),
]
Keep = Annotated[
    list[str] | None, option(_COLUMNS, "COLUMN", "Copy it into the predictions. May be repeated.")
]
OnMissing = Annotated[
    _Policy | None,
    option(
        _COLUMNS, "ACTION", "fill a missing input (the default), skip its row, or raise an error."
    ),
]

Delimiter = Annotated[str | None, option(_FILE, "CHAR", "A character, tab or space.")]
Decimal = Annotated[_Mark | None, option(_FILE, "MARK", "The decimal mark: '.' or ','.")]
DateOrder = Annotated[_Order | None, option(_FILE, "ORDER", "day-first or month-first.")]
Encoding = Annotated[str | None, option(_FILE, "NAME", "Such as utf-8, cp1251 or shift_jis.")]
MissingWords = Annotated[
    list[str] | None,
    option(_FILE, "TEXT", "A missing value, in place of NA and the like. May be repeated."),
]
NoHeader = Annotated[bool, option(_FILE, " ", "Call the columns 1, 2, 3...", "--no-header")]
MaxRows = Annotated[int | None, option(_FILE, "N", "Read only the first N rows.", min=1)]

BatchSize = Annotated[int | None, option(_ALL, "N", "Rows that are predicted together.", min=1)]
RandomState = Annotated[int | None, option(_ALL, "N", "The seed, where one is used. Default: 0.")]
NJobs = Annotated[int | None, option(_ALL, "N", "Threads; -1 for all. Default: 1.")]

Alpha = Annotated[str | None, option(_MODEL, "NUMBER", "The ridge penalty, or auto.")]
K = Annotated[
    str | None,
    option(_MODEL, "NUMBER", "0 is ridge, 1 forward; or auto, bayes or bayes-shared."),
]
ForgettingFactor = Annotated[
    str | None, option(_ALL, "NUMBER", "Below 1, or auto, for data that drifts. Default: 1.")
]
BayesScale = Annotated[float | None, option(_MODEL, "NUMBER", "The Bayes rules' kappa.")]
BayesJitter = Annotated[float | None, option(_MODEL, "NUMBER", "The Bayes rules' sigma.")]
FitIntercept = Annotated[
    bool | None,
    option(_MODEL, " ", "Learn an intercept. Default: yes.", "--fit-intercept/--no-fit-intercept"),
]
Solver = Annotated[str | None, option(_MODEL, "NAME", "auto, sqrt or woodbury.")]
ClassWeight = Annotated[
    list[str] | None, option(_MODEL, "LABEL=W", "A class's weight. May be repeated.")
]
Probability = Annotated[str | None, option(_MODEL, "NAME", "calibrated or softmax.")]

NLayers = Annotated[int | None, option(_NETWORK, "N", "Layers. Default: 3.")]
NNodes = Annotated[int | None, option(_NETWORK, "N", "Nodes in each layer. Default: 1024.")]
Activation = Annotated[
    str | None,
    option(_NETWORK, "NAME", "cosine (the default), relu, selu, sigmoid, square or tanh."),
]
WeightScale = Annotated[
    str | None, option(_NETWORK, "NUMBER", "Larger values fit finer detail. Default: auto.")
]
Precision = Annotated[
    str | None, option(_NETWORK, "NAME", "double (the default), or single for speed.")
]

NInducing = Annotated[int | None, option(_GP, "N", "Inducing points. Default: 256.")]
LearnBasis = Annotated[
    bool | None,
    option(_GP, " ", "Learn them and the kernel. Default: yes.", "--learn-basis/--no-learn-basis"),
]
Basis = Annotated[str | None, option(_GP, "NAME", "ard (the default) or multiscale.")]
LengthScale = Annotated[str | None, option(_GP, "NUMBER", "The first length scale, or auto.")]
SignalVariance = Annotated[float | None, option(_GP, "NUMBER", "Its first value. Default: 1.")]
NoiseVariance = Annotated[float | None, option(_GP, "NUMBER", "Its first value. Default: 0.1.")]
LearningRate = Annotated[float | None, option(_GP, "NUMBER", "For the basis. Default: 1.")]

_NUMBERS_OR_WORDS = ("alpha", "k", "forgetting_factor", "weight_scale", "length_scale")
PARAMETERS = (
    *_NUMBERS_OR_WORDS,
    *("batch_size", "random_state", "n_jobs", "bayes_scale", "bayes_jitter", "fit_intercept"),
    *("solver", "class_weight", "probability", "n_layers", "n_nodes", "activation", "precision"),
    *("n_inducing", "learn_basis", "basis", "signal_variance", "noise_variance", "learning_rate"),
)


def word(choice: Enum | None) -> Any:
    return None if choice is None else choice.value


def parameters(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The estimator's parameters among a command's arguments. The estimator checks them."""
    given = {name: arguments[name] for name in PARAMETERS if arguments.get(name) not in (None, [])}
    for name in given.keys() & _NUMBERS_OR_WORDS:
        given[name] = _number_or_word(given[name])
    if "class_weight" in given:
        given["class_weight"] = dict(map(_class_weight, given["class_weight"]))
    return given


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _class_weight(text: str) -> tuple[str, float]:
    label, _, weight = text.rpartition("=")
    number = _number_or_word(weight)
    if not label or isinstance(number, str):
        raise Refusal(f"--class-weight must be LABEL=NUMBER, such as rain=3; got {text!r}.")
    return label, number

"""The commands' arguments, and the one place where errors become messages."""

import io
import re
import signal
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

import kforward
from kforward._cli import options as o
from kforward._cli.interrupts import terminated_as_interrupted
from kforward._cli.messages import Refusal

if TYPE_CHECKING:
    from kforward._cli.stream import Roles
    from kforward._cli.table import Reading

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"kforward {kforward.__version__} ({kforward.instruction_set()})")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool,
        o.option(
            None,
            " ",
            "Show the version and the instruction set.",
            "--version",
            callback=_print_version,
            is_eager=True,
        ),
    ] = False,
) -> None:
    """Learn from a table in one pass. Start with: kforward compare FILE --target COLUMN"""


@app.command()
def learn(
    data: o.Data,
    target: Annotated[
        str | None, o.option(None, "COLUMN", "The column to predict. A saved model knows its own.")
    ] = None,
    model: Annotated[
        str | None, o.option(None, "FILE", "Resume from this file if it exists, and save to it.")
    ] = None,
    predictions: Annotated[
        str | None, o.option(None, "FILE", "Write each row's prediction; - for standard output.")
    ] = None,
    estimator: Annotated[
        o.EstimatorName | None, o.option(None, "NAME", "linear (the default), edrvfl or sparse-gp.")
    ] = None,
    task: o.Task = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
    ignore: o.Ignore = None,
    categorical: o.Categorical = None,
    keep: o.Keep = None,
    on_missing: o.OnMissing = None,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    encoding: o.Encoding = None,
    missing: o.MissingWords = None,
    no_header: o.NoHeader = False,
    max_rows: o.MaxRows = None,
    batch_size: o.BatchSize = None,
    random_state: o.RandomState = None,
    n_jobs: o.NJobs = None,
    alpha: o.Alpha = None,
    k: o.K = None,
    forgetting_factor: o.ForgettingFactor = None,
    bayes_scale: o.BayesScale = None,
    bayes_jitter: o.BayesJitter = None,
    fit_intercept: o.FitIntercept = None,
    solver: o.Solver = None,
    class_weight: o.ClassWeight = None,
    probability: o.Probability = None,
    n_layers: o.NLayers = None,
    n_nodes: o.NNodes = None,
    activation: o.Activation = None,
    weight_scale: o.WeightScale = None,
    precision: o.Precision = None,
    n_inducing: o.NInducing = None,
    learn_basis: o.LearnBasis = None,
    basis: o.Basis = None,
    length_scale: o.LengthScale = None,
    signal_variance: o.SignalVariance = None,
    noise_variance: o.NoiseVariance = None,
    learning_rate: o.LearningRate = None,
) -> None:
    """Predict each row, then learn it. Ctrl-C keeps what was learned."""
    arguments = dict(locals())
    from kforward._cli.learn import learn as run_learn

    reading, roles, given = _reading(arguments), _roles(arguments), o.parameters(arguments)
    raise typer.Exit(
        run_learn(reading, roles, o.word(estimator), given, model, predictions, plot, as_json)
    )


@app.command()
def predict(
    data: o.Data,
    model: Annotated[str, o.option(None, "FILE", "A saved model.")],
    output: Annotated[
        str, o.option(None, "FILE", "Where to write. Default: standard output.", "--output", "-o")
    ] = "-",
    level: Annotated[
        float | None, o.option(None, "NUMBER", "The intervals' probability. Default: 0.95.")
    ] = None,
    ignore: o.Ignore = None,
    keep: o.Keep = None,
    on_missing: o.OnMissing = None,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    encoding: o.Encoding = None,
    missing: o.MissingWords = None,
    no_header: o.NoHeader = False,
    max_rows: o.MaxRows = None,
) -> None:
    """Write predictions, with intervals or probabilities, and learn nothing."""
    arguments = dict(locals())
    from kforward._cli.predict import predict as run_predict

    raise typer.Exit(run_predict(_reading(arguments), _roles(arguments), model, output, level))


@app.command()
def compare(
    data: o.Data,
    target: Annotated[str, o.option(None, "COLUMN", "The column to predict.")],
    estimator: Annotated[
        list[o.EstimatorName] | None,
        o.option(
            None,
            "NAME",
            "Every style of linear, edrvfl or sparse-gp. May be repeated. Default: every linear "
            "style, one network and, for regression, the GP.",
        ),
    ] = None,
    task: o.Task = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
    ignore: o.Ignore = None,
    categorical: o.Categorical = None,
    on_missing: o.OnMissing = None,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    encoding: o.Encoding = None,
    missing: o.MissingWords = None,
    no_header: o.NoHeader = False,
    max_rows: o.MaxRows = None,
    batch_size: o.BatchSize = None,
    random_state: o.RandomState = None,
    n_jobs: o.NJobs = None,
    alpha: o.Alpha = None,
    forgetting_factor: o.ForgettingFactor = None,
    bayes_scale: o.BayesScale = None,
    bayes_jitter: o.BayesJitter = None,
    fit_intercept: o.FitIntercept = None,
    solver: o.Solver = None,
    class_weight: o.ClassWeight = None,
    probability: o.Probability = None,
    n_layers: o.NLayers = None,
    n_nodes: o.NNodes = None,
    activation: o.Activation = None,
    weight_scale: o.WeightScale = None,
    precision: o.Precision = None,
    n_inducing: o.NInducing = None,
    learn_basis: o.LearnBasis = None,
    basis: o.Basis = None,
    length_scale: o.LengthScale = None,
    signal_variance: o.SignalVariance = None,
    noise_variance: o.NoiseVariance = None,
    learning_rate: o.LearningRate = None,
) -> None:
    """Run the styles side by side, in one pass."""
    arguments = dict(locals())
    from kforward._cli.compare import compare as run_compare

    reading, roles, given = _reading(arguments), _roles(arguments), o.parameters(arguments)
    estimators = [name.value for name in estimator or []]
    raise typer.Exit(run_compare(reading, roles, estimators, given, plot, as_json))


@app.command()
def info(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A saved model.")],
    as_json: o.Json = False,
) -> None:
    """Describe a saved model."""
    from kforward._cli.info import info as run_info

    raise typer.Exit(run_info(file, as_json))


def _reading(arguments: Mapping[str, Any]) -> "Reading":
    from kforward._cli.table import Reading

    return Reading(
        arguments["data"],
        delimiter=arguments["delimiter"],
        encoding=arguments["encoding"],
        header=not arguments["no_header"],
        decimal=o.word(arguments["decimal"]),
        date_order=o.word(arguments["date_order"]),
        missing=arguments["missing"] or (),
        max_rows=arguments["max_rows"],
    )


def _roles(arguments: Mapping[str, Any]) -> "Roles":
    from kforward._cli.stream import Roles

    return Roles(
        target=arguments.get("target"),
        task=o.word(arguments.get("task")),
        ignore=arguments["ignore"] or (),
        categorical=arguments.get("categorical") or (),
        keep=arguments.get("keep") or (),
        on_missing=o.word(arguments["on_missing"]) or "fill",
    )


def _in_flags(message: str) -> str:
    """An estimator's message, in the terms of the command line."""
    names = "|".join(o.PARAMETERS)
    message = re.sub(
        rf"\b({names})(?:='?([\w.+-]*\w)'?|(?= must| changed| as a))",
        lambda found: f"--{found[1].replace('_', '-')} {found[2] or ''}".strip(),
        message,
    )
    return message.replace("call fit to start again", "name a new file with --model")


def _explain(error: Exception) -> str:
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename!r}: " * (error.filename is not None) + f"{error.strerror}."
    if isinstance(error, ValueError | ArithmeticError | ImportError):
        return _in_flags(str(error))
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer columns, nodes or inducing points."
    return f"{type(error).__name__}: {error}"


def run(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A column's name may not fit the locale.
            stream.reconfigure(errors="backslashreplace")
    try:
        with terminated_as_interrupted():
            typer.main.get_command(app).main(arguments, prog_name="kforward")
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        print(f"kforward: error: {_explain(error)}", file=sys.stderr)
        return 1
    return 0

"""Each command's options. A class's docstring is its help, and None stands for "not given"."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Literal, TypeAlias

import typer

from kforward._io.options import DateOrder, DecimalMark, OnMissing, OnTotals, Task

Given: TypeAlias = Mapping[str, object]  # The estimator's parameters by name. It checks them.
# typer cannot repeat an option whose type is a Literal.
EstimatorName = Enum(
    "EstimatorName",
    {
        "LINEAR": "linear",
        "STREAM": "stream",
        "EDRVFL": "edrvfl",
        "GP": "sparse-gp",
        "EMBEDDING": "embedding",
    },
)


def option(
    metavar: str, text: str, *names: str, panel: str | None = None, least: int | None = None
) -> object:
    return typer.Option(
        *names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, min=least
    )


def _of_file(metavar: str, text: str, *names: str, least: int | None = None) -> object:
    return option(metavar, text, *names, panel="Reading the file", least=least)


def _columns(text: str) -> object:
    return option("COLUMN", f"{text} May be repeated.", panel="Columns")


_Text: TypeAlias = str | None
_Texts: TypeAlias = list[str] | None
_Json = Annotated[bool, option(" ", "Print the result as JSON.", "--json")]
_DATA = "A text table, a Parquet file or folder, ARFF or libsvm; - for standard input."
_MISSING = "A missing value, in place of NA and the like. May be repeated."
_ON_MISSING = "fill a missing input (the default), skip its row, or raise an error."
_TOTALS = "check that a total adds up before skipping it (the default), skip it, or keep it."
_HASH = "Every row that starts with # is data."
_DELIMITER = "What separates the cells: a character, tab or space."
_ENCODING = "The file's text encoding, such as utf-8, cp1251 or shift_jis."
_TASK = "regression or classification. Default: inferred from the target."
_ESTIMATOR = "linear (the default), stream, edrvfl, sparse-gp or embedding."
_ESTIMATORS = (
    "Try every setting of linear, stream, edrvfl, sparse-gp or embedding. May be repeated. "
    "Default: every linear setting, stream, one network and, for regression, the GP."
)
_DELAY = (
    "Learn each target only after N more rows have been predicted. A stream estimator also takes "
    "a length of time, such as 1d. Default: 0."
)
_CALENDAR = "Dates become weekdays and months, with no trend. This is the default."
_TIME = "The column of times. Default: the first one of dates."
_BY = "The column that names a row's series. May be repeated."
_LAGS = "auto (the default), N for the last N targets, or a list such as 1,2,24."
_TARGET = "The column to predict."
_MODEL = "Resume from this file if it exists, and save to it."
_PREDICTIONS = "Write each row's prediction; - for standard output."
_OUTPUT = "Where to write. Default: standard output."
_LEVEL = "The intervals' probability. Default: 0.95."


@dataclass(kw_only=True)
class Reading:
    """What the user says about the file and its columns."""

    data: Annotated[str, typer.Argument(metavar="DATA", help=_DATA)]
    ignore: Annotated[_Texts, _columns("Do not use this column.")] = None
    categorical: Annotated[_Texts, _columns("It holds categories, exactly as written.")] = None
    duration: Annotated[_Texts, _columns("In it, 12:34 is a length of time.")] = None
    time_of_day: Annotated[_Texts, _columns("In it, 10.05.12 is a time of day.")] = None
    keep: Annotated[_Texts, _columns("Copy this column into the predictions.")] = None
    on_missing: Annotated[OnMissing | None, option("ACTION", _ON_MISSING, panel="Columns")] = None
    delimiter: Annotated[_Text, _of_file("CHAR", _DELIMITER)] = None
    decimal: Annotated[DecimalMark | None, _of_file("MARK", "The decimal mark: '.' or ','.")] = None
    date_order: Annotated[DateOrder | None, _of_file("ORDER", "day-first or month-first.")] = None
    encoding: Annotated[_Text, _of_file("NAME", _ENCODING)] = None
    missing: Annotated[_Texts, _of_file("TEXT", _MISSING)] = None
    no_header: Annotated[bool, _of_file(" ", "Call the columns 1, 2, 3...", "--no-header")] = False
    skip_lines: Annotated[int | None, _of_file("N", "Skip the first N lines.", least=0)] = None
    header_line: Annotated[int | None, _of_file("N", "The names are on line N.", least=1)] = None
    data_line: Annotated[int | None, _of_file("N", "The rows begin on line N.", least=1)] = None
    no_comments: Annotated[bool, _of_file(" ", _HASH, "--no-comments")] = False
    totals: Annotated[OnTotals | None, _of_file("ACTION", _TOTALS)] = None
    max_rows: Annotated[int | None, _of_file("N", "Read only the first N rows.", least=1)] = None


@dataclass(kw_only=True)
class Learning(Reading):
    """What learn and compare share. ``given`` stands for all of the estimators' flags."""

    task: Annotated[Task | None, option("TASK", _TASK)] = None
    plot: Annotated[_Text, option("FILE", "Draw the learning curve: .png, .svg or .pdf.")] = None
    as_json: _Json = False
    delay: Annotated[_Text, option("N", _DELAY)] = None
    calendar: Annotated[bool, option(" ", _CALENDAR, "--calendar", panel="Columns")] = False
    time: Annotated[_Text, option("COLUMN", _TIME, panel="Stream")] = None
    by: Annotated[_Texts, option("COLUMN", _BY, panel="Stream")] = None
    lags: Annotated[_Text, option("LAGS", _LAGS, panel="Stream")] = None
    given: Given


@dataclass(kw_only=True)
class Learn(Learning):
    """Predict each row, then learn it. Ctrl-C keeps what was learned."""

    target: Annotated[_Text, option("COLUMN", f"{_TARGET} A saved model knows its own.")] = None
    model: Annotated[_Text, option("FILE", _MODEL)] = None
    predictions: Annotated[_Text, option("FILE", _PREDICTIONS)] = None
    estimator: Annotated[EstimatorName | None, option("NAME", _ESTIMATOR)] = None


@dataclass(kw_only=True)
class Predict(Reading):
    """Write predictions, with intervals or probabilities, and learn nothing."""

    model: Annotated[str, option("FILE", "A saved model.")]
    output: Annotated[str, option("FILE", _OUTPUT, "--output", "-o")] = "-"
    level: Annotated[float | None, option("NUMBER", _LEVEL)] = None


@dataclass(kw_only=True)
class Compare(Learning):
    """Run several models side by side, in one pass, to see which is best."""

    target: Annotated[str, option("COLUMN", _TARGET)]
    estimator: Annotated[list[EstimatorName] | None, option("NAME", _ESTIMATORS)] = None


_WINDOW = "A number of rows, a length of time such as 90d, or all. Default: 60."
_FEATURE = "Use this column as a feature. Default: every other column of numbers."
_MIN_ROWS = "The fewest rows without a gap. Default: the window's, or one for each coefficient."
_HALF_LIFE = "The rows or time in which a weight halves. The default window is then all."
_COVARIANCE = "classical (the default), white, newey-west or newey-west:LAGS."
_STATISTICS = "What to write, such as coef,coef_std. Default: everything."
_INTERCEPT = "--fit-intercept/--no-fit-intercept"
_GAPS = "skip a row with a missing value (the default), or raise an error."
_THREADS = "Threads; -1 for all. Default: 1."


@dataclass(kw_only=True)
class Rolling(Reading):
    """Write the least-squares fit of the window that ends at each row."""

    target: Annotated[list[str], option("COLUMN", "The column to explain. May be repeated.")]
    feature: Annotated[_Texts, _columns(_FEATURE)] = None
    window: Annotated[_Text, option("LENGTH", _WINDOW)] = None
    time: Annotated[_Text, option("COLUMN", "Dates, or numbers in the window's unit.")] = None
    by: Annotated[_Texts, option("COLUMN", "It names a row's group. May be repeated.")] = None
    min_rows: Annotated[int | None, option("N", _MIN_ROWS, least=1)] = None
    half_life: Annotated[_Text, option("LENGTH", _HALF_LIFE)] = None
    alpha: Annotated[float, option("NUMBER", "The ridge penalty. Default: 0.")] = 0.0
    fit_intercept: Annotated[bool, option(" ", "Fit an intercept. Default: yes.", _INTERCEPT)] = (
        True
    )
    weight: Annotated[_Text, option("COLUMN", "The weights of the rows.")] = None
    covariance: Annotated[str, option("NAME", _COVARIANCE)] = "classical"
    statistics: Annotated[_Texts, option("NAMES", _STATISTICS)] = None
    output: Annotated[str, option("FILE", _OUTPUT, "--output", "-o")] = "-"
    n_jobs: Annotated[int | None, option("N", _THREADS)] = None
    on_missing: Annotated[Literal["skip", "raise"], option("ACTION", _GAPS)] = "skip"


_HORIZON = "How many periods to forecast. A saved model knows its own."
_FORECAST = "The column to forecast. Default: y, or the only one of numbers."
_FUTURE = "A file with the inputs of the periods ahead. Or give them in DATA, with no target."
_FREQUENCY = "Such as 15min, h, d, B, w, mo, q or y. Default: found from the times."
_SEASON = "A season's length in periods, or none. May be repeated. Default: found."
_LEVELS = "Write a band that holds this share, such as 0.9 (the default). May be repeated."
_QUANTILE = "Write this quantile, such as 0.5. May be repeated."
_BACKTEST = "Also write the forecasts that would have been issued on the way."


@dataclass(kw_only=True)
class Forecast(Reading):
    """Learn a file of one series or many, and write the forecasts for the periods ahead."""

    horizon: Annotated[int | None, option("N", _HORIZON, least=1)] = None
    target: Annotated[_Text, option("COLUMN", _FORECAST)] = None
    time: Annotated[_Text, option("COLUMN", "Dates or numbers. Default: the column of dates.")] = (
        None
    )
    by: Annotated[_Texts, option("COLUMN", _BY)] = None
    future: Annotated[_Text, option("FILE", _FUTURE)] = None
    frequency: Annotated[_Text, option("LENGTH", _FREQUENCY)] = None
    season: Annotated[_Texts, option("N", _SEASON)] = None
    level: Annotated[list[float] | None, option("NUMBER", _LEVELS)] = None
    quantile: Annotated[list[float] | None, option("NUMBER", _QUANTILE)] = None
    model: Annotated[_Text, option("FILE", _MODEL)] = None
    output: Annotated[str, option("FILE", _OUTPUT, "--output", "-o")] = "-"
    backtest: Annotated[_Text, option("FILE", _BACKTEST)] = None
    n_jobs: Annotated[int | None, option("N", _THREADS)] = None


@dataclass(kw_only=True)
class Info:
    """Describe a saved model."""

    file: Annotated[str, typer.Argument(metavar="FILE", help="A saved model.")]
    as_json: _Json = False

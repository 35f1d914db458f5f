"""`kforward.rolling`."""

import datetime as dt
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kforward._base import parameters as p
from kforward._base import plans
from kforward._base.core import native
from kforward._base.errors import InputError, Setting
from kforward._base.lengths import is_length, read_length
from kforward._base.ranges import Number
from kforward._base.resources import thread_count
from kforward._data import arrays
from kforward._data.frames import Tabular
from kforward._data.keys import group_keys
from kforward._rolling import settings
from kforward._rolling.columns import Given, Source, split
from kforward._rolling.fit import Labels, RollingFit
from kforward._rolling.times import Clock

Extent: TypeAlias = "float | str | dt.timedelta | np.timedelta64 | None"

# Standard errors cost d³ a window. Up to this many features that is less than a second pass.
_WIDEST_WITH_ERRORS = 24


def rolling(
    X: Tabular,
    y: Tabular,
    window: Extent = settings.WINDOW.default,
    *,
    time: Tabular = None,
    by: Tabular = None,
    min_rows: int | None = settings.MIN_ROWS.default,
    half_life: Extent = settings.HALF_LIFE.default,
    alpha: float = settings.ALPHA.default,
    fit_intercept: bool = p.FIT_INTERCEPT.default,
    sample_weight: Tabular = None,
    covariance: str = settings.COVARIANCE.default,
    n_jobs: int | None = p.N_JOBS.default,
) -> RollingFit:
    """Fit least squares on the window that ends at each row.

    Each window is solved by QR from its own rows, so a value outside it has no effect on it. NaN
    and None are gaps: such a row keeps its place in a window, and is left out of the fit.

    Parameters
    ----------
    X : array-like, series or dataframe of shape (n_rows,) or (n_rows, n_features)
        ``y``, ``time``, ``by`` and ``sample_weight`` may each name a column of it, which is then no
        feature, or a level of its pandas index.
    y : array-like of shape (n_rows,) or (n_rows, n_targets), a name or a list of names
        Each target has its own gaps.
    window : int, float, str, timedelta, pandas offset or None, default="auto"
        A number of rows; a length of time, such as ``"90d"`` or ``pandas.offsets.BDay(5)``; or None
        for all the rows so far. If ``time`` holds plain numbers, a number is a length in their
        unit. A window of time is ``(t - window, t]``, and holds no later row. "auto" is 60,
        or all the rows with a ``half_life``.
    time : array-like or name, optional
        Dates, times or numbers that never fall within a group. For a length of time, the default is
        the pandas index.
    by : array-like, dataframe, name or list of names, optional
        Each group has its own windows. A missing key is a group.
    min_rows : int, optional
        With fewer whole rows a window gives NaN. The default is all of a window of rows, and
        otherwise the number of coefficients.
    half_life : float, str or timedelta, optional
        Weigh each earlier row by ``0.5 ** (age / half_life)``. It is counted as ``window`` is.
    alpha : float, default=0.0
        The ridge penalty. The intercept has none.
    fit_intercept : bool, default=True
    sample_weight : array-like or name, optional
        As in weighted least squares, the inverse of each row's variance up to a common factor. A
        row of weight 0 is a gap.
    covariance : "classical", "white", "newey-west" or "newey-west:<lags>", default="classical"
        The kind of standard errors. The robust kinds visit every row of every window.
    n_jobs : int, optional
        Threads; -1 for all. The result does not depend on it.

    Returns
    -------
    RollingFit
        Its arrays have a row for each row of X, in the same order.

    Examples
    --------
    >>> import kforward as kf
    >>> fit = kf.rolling([1, 2, 3, 4, 5], [1, 3, 4, 8, 9], window=3)
    >>> fit.coef[:, 0].round(3)
    array([nan, nan, 1.5, 2.5, 2.5])
    >>> fit.reason[0]
    'too few rows'
    """
    window = settings.window_of(window, half_life)
    extents: dict[str, object] = {"window": window, "half_life": half_life}
    p.N_JOBS.range.check("n_jobs", n_jobs)

    source = Source(X)
    targets, several = source.take(y, "y", numeric=True)
    groups = [] if by is None else source.take(by, "by", numeric=False)[0]
    clock = _clock(source, time, extents)
    weights = _weights(source, sample_weight)
    source.require_numbers()
    features = source.features()

    keys = group_keys([each.cells for each in groups]) if groups else None
    span, since = _extent_in_time(clock, "window", window, keys)
    half_time = _extent_in_time(clock, "half_life", half_life, keys)[0]
    in_rows = {"window": None if span else window, "half_life": None if half_time else half_life}
    given = {"min_rows": min_rows, "alpha": alpha, "fit_intercept": fit_intercept}
    plan = plans.make_plan(settings.TABLE, {**given, **in_rows, "covariance": covariance})
    settings.require_reachable(plan)
    options = settings.core_options(plan, len(features)) | {"span": span}
    if half_time:
        options |= {"half_life": half_time, "ages_by_time": True}

    with_errors = len(features) <= _WIDEST_WITH_ERRORS or covariance != "classical"
    results = source.rows * len(targets) * (len(features) + 4) * (1 + with_errors)
    trees = 8 * thread_count(n_jobs) * settings.factor_doubles(len(features), min(len(targets), 32))
    settings.require_room(len(features), results + trees)

    columns = [*features, *targets]
    numbers = [column.numbers() for column in columns]
    times = clock.for_core if clock else None
    table = native.RollingTable(options, numbers, len(features), weights, times, since, keys)
    del keys
    if cell := table.first_too_large():
        row, column = cell
        raise columns[column].error(
            f"has {numbers[column][row]:g}",
            row,
            f"Use NaN for a gap, and values of at most {native.LARGEST_VALUE:g}.",
        )
    if clock and (rows := table.first_out_of_order()):
        fault = f"is earlier than at {clock.given.cite(rows[1])}"
        fault += ", which is of the same group" * bool(groups)
        grouping = () if groups else (", or name their groups with ", Setting("by"))
        raise clock.given.error(fault, rows[0], "Sort the rows by time", *grouping, ".")
    labels = Labels(features, targets, several, groups, clock, source.index)
    return RollingFit(table, plan, labels, with_errors, n_jobs)


def _clock(source: Source, time: Tabular, extents: dict[str, object]) -> Clock | None:
    if time is not None:
        return Clock.read(source.take_one(time, "time", numeric=False))
    if not (lengths := [pair for pair in extents.items() if is_length(pair[1])]):
        return None
    name, extent = lengths[0]
    read_length(name, extent)
    index = source.index.to_timestamp() if hasattr(source.index, "to_timestamp") else source.index
    if index is None or getattr(index.dtype, "kind", "") not in ("m", "M"):
        raise InputError(
            Setting(name, extent), " needs the time of each row. Give it as ", Setting("time"), "."
        )
    return Clock.read(split(index, "time")[0][0])


def _extent_in_time(
    clock: Clock | None, name: str, extent: object, keys: NDArray[np.int64] | None
) -> tuple[float | None, NDArray[np.int64] | None]:
    """As `Clock.span`, or None for an extent in rows."""
    if clock and is_length(extent):
        return clock.span(name, extent, keys)
    if clock and extent is not None and not clock.has_unit:
        return Number().number(name, extent), None
    return None, None


def _weights(source: Source, sample_weight: Tabular) -> NDArray[Any] | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight) and not isinstance(sample_weight, str):
        sample_weight = np.broadcast_to(sample_weight, source.rows)
    column: Given = source.take_one(sample_weight, "sample_weight", numeric=True)
    weights = column.numbers()
    least, most = (float(end.reduce(weights, initial=0)) for end in (np.fmin, np.fmax))
    if least < 0 or most > arrays.LARGEST_WEIGHT:
        row = int(((weights < 0) | (weights.astype(np.float64) > arrays.LARGEST_WEIGHT)).argmax())
        remedy = f"Use weights from 0 to {arrays.LARGEST_WEIGHT:g}."
        raise column.error(f"has {weights[row]:g}", row, remedy)
    return weights

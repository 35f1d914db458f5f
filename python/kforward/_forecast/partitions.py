"""A panel that is spread over the partitions of a Dask dataframe."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from kforward._base import parameters as p
from kforward._base.errors import InputError, Setting
from kforward._forecast import settings
from kforward._forecast.public import Forecaster, Shares
from kforward._models.body import draw_seed


def forecast(
    model: Forecaster,
    table: Any,
    future: Any = None,
    *,
    levels: Shares = (),
    quantiles: Shares = (),
    npartitions: int | None = None,
) -> Any:
    """Fit and forecast a panel that is too large for one machine.

    The rows are shuffled so that each series lies in one partition. A copy of the model learns each
    partition, so series learn from the others in theirs, and each partition finds its own frequency
    and seasons unless the model names them. Keep a few hundred series in each.

    Parameters
    ----------
    model : Forecaster
        With ``by``. Only its parameters are used, and it does not change.
    table : Dask dataframe
        With the times in a column.
    future : Dask or pandas dataframe, optional
    levels, quantiles
        As for `kforward.Forecaster.forecast`.
    npartitions : int, optional
        By default, as many as ``table`` has.

    Returns
    -------
    Dask dataframe
        The forecasts, which are computed when they are asked for.
    """
    from dask.delayed import delayed

    dd: Any = importlib.import_module("dask.dataframe")  # It needs pandas, which arrays do not.

    if not isinstance(model, Forecaster) or not isinstance(table, dd.DataFrame):
        raise TypeError("kforward.dask.forecast takes a Forecaster and a Dask dataframe.")
    plan, model = model._plan(), clone(model)
    by, columns = p.BY.of(plan) or [], settings.quantile_columns(levels, quantiles)
    if not by:
        raise InputError("A panel is divided by series. Name their columns in ", Setting("by"), ".")
    if not isinstance(model.random_state, int | None):
        model.set_params(random_state=draw_seed(model.random_state))
    # A few real rows show the columns of the result, and any fault in the parameters.
    first = next((head for part in table.partitions if len(head := part.head(64))), None)
    if first is None:
        raise InputError("The table has no rows. Pass at least one.")
    reader = model._begin(first)[0].reader
    if reader.time.kind == "rows" or not {reader.time.name, *reader.series.columns} <= {
        *table.columns
    }:
        raise InputError(
            "A shuffle loses the order and the index of the rows, so ",
            Setting("time"),
            " and ",
            Setting("by"),
            " must name columns.",
        )
    model.set_params(time=reader.time.name)
    by_names = reader.series.columns
    meta = first[by_names][:0].reset_index(drop=True)
    meta[reader.time.name] = reader.time.write("time", np.zeros(0), "pandas").to_native()
    meta = meta.assign(**dict.fromkeys(["forecast", *columns], 0.0))

    shared, count = None, npartitions or table.npartitions
    parts = [table.shuffle(by_names, npartitions=count)]
    if future is not None and {*by_names} <= {*future.columns}:
        future = (
            future if isinstance(future, dd.DataFrame) else dd.from_pandas(future, npartitions=1)
        )
        # Equal labels of another type would go to another partition.
        parts.append(
            future.astype(table.dtypes[by_names].to_dict()).shuffle(by_names, npartitions=count)
        )
    elif future is not None:
        shared = future.compute() if isinstance(future, dd.DataFrame) else future
    pieces = zip(*(part.to_delayed() for part in parts), strict=True)
    one = delayed(_forecast_partition)
    return dd.from_delayed(
        [
            one(model, meta, (levels, quantiles), *own, *[shared] * (len(own) == 1))
            for own in pieces
        ],
        meta=meta,
        verify_meta=False,
    )


def _forecast_partition(
    model: Forecaster, meta: Any, shares: Sequence[Shares], rows: Any, future: Any
) -> Any:
    if not len(rows):
        return meta
    own = clone(model).fit(rows.reset_index(drop=True))
    if future is not None and not len(future):
        if not own.report().inputs:  # Then it only says which series are wanted.
            return meta
        future = None
    made = own.forecast(future, levels=shares[0], quantiles=shares[1])
    return made.astype({name: kind for name, kind in meta.dtypes.items() if kind != "category"})

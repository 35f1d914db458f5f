"""Fit on a Dask array or dataframe: learn each partition, and merge the results in a tree. Or
forecast a panel, whose partitions hold whole series."""

import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar, cast

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone, is_classifier

from kforward._base import parameters as p
from kforward._base.core import native
from kforward._base.ranges import Whole
from kforward._data.arrays import Floats
from kforward._data.columns import Columns
from kforward._data.frames import NamedTable, Tabular, is_raw
from kforward._forecast.partitions import forecast
from kforward._models.batch import Batch
from kforward._models.body import draw_seed
from kforward._models.forward import AnyForward, ForwardEstimator
from kforward._models.network import first_alpha, learns_nodes, sample_rows
from kforward._models.numbers import NumberReader, handed_encoder
from kforward._table.encoding import Encoder
from kforward._table.raw import read_table

try:
    import dask.array as da
    from dask.base import is_dask_collection
    from dask.delayed import delayed
    from dask.sizeof import sizeof
    from dask.utils import key_split
except ImportError as error:
    raise ImportError(
        'kforward.dask needs Dask. In the kforward source folder, run: pip install ".[dask]"'
    ) from error

__all__ = ["fit", "forecast"]

Model = TypeVar("Model", bound=AnyForward)

_NOTHING = "No row is complete and of positive weight, so there is nothing to fit."


class _Partition(NamedTuple):
    number: int
    X: Tabular
    y: Tabular
    sample_weight: Tabular


class _Sample(NamedTuple):
    rows: Floats
    targets: NDArray[Any]
    weights: Floats
    names: tuple[str, ...] | None


class _Result(NamedTuple):
    model: AnyForward
    has_weight: bool


def fit(
    estimator: Model,
    X: Tabular,
    y: Tabular,
    sample_weight: Tabular = None,
    *,
    split_every: int = 4,
    scheduler: object = None,
) -> Model:
    """Do what ``estimator.fit`` does, on data that may be spread over many machines.

    The categories, and a network's seed, input scale and learned nodes, are fixed first, from all
    the partitions. ``alpha="auto"`` is chosen last, on all the rows.

    Parameters
    ----------
    estimator : a linear or edRVFL estimator
        Its settings must allow `merge`. If the call fails, it is as it was.
    X : Dask array or dataframe of shape (n_rows, n_features)
    y : Dask array, series or dataframe, or str
        With the rows of X in each partition. Text names a column of the dataframe X, which is
        then not a feature. Beside an array of known chunks, it may also be held in memory.
    sample_weight : like y, optional
    split_every : int, default=4
        How many models one task merges.
    scheduler : str or distributed.Client, optional
        As for ``dask.compute``: by default the current client, or else threads.

    Returns
    -------
    estimator
        The one that was passed, fitted. Its parameters are unchanged.

    Examples
    --------
    >>> import dask.array as da
    >>> import kforward as kf
    >>> X = da.random.default_rng(0).normal(size=(100_000, 2), chunks=(10_000, 2))
    >>> kf.dask.fit(kf.ForwardRegressor(), X, X @ [2.0, -1.0]).coef_.round(3)
    array([ 2., -1.])
    """
    if not isinstance(estimator, ForwardEstimator):
        raise TypeError(
            "kforward.dask.fit needs a linear or edRVFL estimator, since only those can merge; "
            f"got {type(estimator).__name__}."
        )
    split_every = Whole(least=2).number("split_every", split_every)
    estimator._require_mergeable("kforward.dask.fit")
    partitions, template = _partitions(X, y, sample_weight), clone(estimator)

    def over_all(task: Callable[..., Any], join: Callable[[Any, Any], Any], *shared: Any) -> Any:
        """One reading of the data. A task gives None for a partition with nothing to learn."""
        shared = tuple(delayed(each, traverse=False) for each in shared)
        level = [delayed(task)(*shared, parts) for parts in partitions]
        while len(level) > 1:
            groups = (level[at : at + split_every] for at in range(0, len(level), split_every))
            level = [delayed(_joined)(join, *group) for group in groups]
        if (result := level[0].compute(scheduler=scheduler)) is None:
            raise ValueError(_NOTHING)
        return result

    encoder = first = None
    if template.on_missing == "fill" or _has_raw_columns(X, y, sample_weight):
        found = (delayed(_begun)(parts).compute(scheduler=scheduler) for parts in partitions)
        begun = handed_encoder(getattr(template, "input_scale", None), type(template).__name__)
        begun = begun or next(filter(None, found), None)
        encoder = over_all(_encoder_after, Encoder.merged, template, begun)
        shared, fill = delayed(encoder, traverse=False), template.on_missing == "fill"
        partitions = [delayed(_encoded)(shared, fill, parts) for parts in partitions]
        if template._plan().get("input_scale", "given") != "given":
            first = begun.width if begun else None
        template = _for_features(template, encoder)
    layers = _fix_layers(template, first, over_all) if "n_layers" in template._plan() else None
    merged, has_weight = over_all(_learn, _merge, template, layers, first)
    if not has_weight:
        raise ValueError(_NOTHING)
    if encoder:
        merged._encoder = encoder
    estimator._take_over(merged.set_params(alpha=estimator.alpha))
    return estimator


def _has_raw_columns(X: Tabular, *named: Tabular) -> bool:
    others = [name for name in named if isinstance(name, str)]
    return _is_frame(X) and any(kind.kind not in "biuf" for kind in X.dtypes.drop(others))


def _partitions(X: Tabular, y: Tabular, sample_weight: Tabular) -> list[Any]:
    """A delayed `_Partition` for each."""
    if not (is_dask_collection(X) and getattr(X, "ndim", None) == 2):
        raise TypeError(
            f"X must be a 2-d Dask array or a Dask dataframe; got {type(X).__name__}. For data in "
            "memory, call the estimator's own fit."
        )
    if y is None:
        raise ValueError("y is None. Pass the targets, or the name of X's column that holds them.")
    parts = {"X": X, "y": y, "sample_weight": sample_weight}
    for name in ("y", "sample_weight"):
        values = parts[name]
        if isinstance(values, str) and values not in getattr(X, "columns", ()):
            raise ValueError(f"{name} is {values!r}, but X has no column of that name.")
        if values is not None and not isinstance(values, str):
            parts[name] = _cut_like(X, values, name)
    frames = {name: values for name, values in parts.items() if _is_frame(values)}
    blocks = {name: _blocks(a) for name, a in parts.items() if isinstance(a, da.Array)}
    counts = {name: len(each) for name, each in blocks.items()}
    counts |= {name: frame.npartitions for name, frame in frames.items()}
    _require_alike({name: counts[name] for name in parts if name in counts})
    joint = _in_one_graph(frames) if frames else [{}] * counts["X"]
    _require_alike({**{name: len(each) for name, each in blocks.items()}, "a frame": len(joint)})
    _require_one_shuffle([each[0] for each in (*blocks.values(), joint)])
    plain = {name: values for name, values in parts.items() if name not in counts}
    return [
        delayed(_partition)(at, own, plain | {name: each[at] for name, each in blocks.items()})
        for at, own in enumerate(joint)
    ]


def _is_frame(values: Tabular) -> bool:
    return is_dask_collection(values) and not isinstance(values, da.Array)


def _in_one_graph(frames: dict[str, Any]) -> list[Any]:
    """For each partition, the frames' parts by name. Dask would optimise each frame into a graph
    of its own, and two runs of one shuffle give their rows in different orders."""
    first, *others = frames.values()
    named = partial(_by_name, tuple(frames))
    options = {"meta": first, "enforce_metadata": False, "align_dataframes": False}
    return list(first.map_partitions(named, *others, **options).to_delayed())


def _by_name(names: tuple[str, ...], *parts: Tabular) -> dict[str, Tabular]:
    return dict(zip(names, parts, strict=True))


def _require_one_shuffle(firsts: list[Any]) -> None:
    """An array that was made from a frame already has a graph of its own, so it cannot be joined to
    the others. The shuffles whose order is left to chance are those that wait at a barrier."""
    graphs = [first.__dask_graph__() for first in firsts if is_dask_collection(first)]
    shuffles = {frozenset(k for k in graph if key_split(k).endswith("barrier")) for graph in graphs}
    if len(shuffles - {frozenset()}) > 1:
        raise ValueError(
            "X and y, or sample_weight, each run their own shuffle, so their rows may come in "
            "different orders. Pass them as dataframes and series, or persist the dataframe before "
            "you make arrays of it."
        )


def _require_alike(partitions: dict[str, int]) -> None:
    for (first, count), (name, own) in itertools.pairwise(partitions.items()):
        if own != count:
            raise ValueError(
                f"{name} has {own} partitions, but {first} has {count}. Partition both alike."
            )


def _has_known_rows(values: Tabular) -> bool:
    return isinstance(values, da.Array) and values.ndim > 0 and not math.isnan(values.shape[0])


def _cut_like(X: Tabular, values: Tabular, name: str) -> Any:
    if not is_dask_collection(values):
        if not _has_known_rows(X):
            raise TypeError(
                f"{name} is a {type(values).__name__}, and the sizes of X's partitions are "
                "unknown. Pass a Dask collection that is partitioned like X."
            )
        values = cast(Any, da).from_array(np.atleast_1d(values), chunks=-1)
    if not (_has_known_rows(X) and _has_known_rows(values)):
        return values
    if len(values) != len(X):
        raise ValueError(f"{name} has {len(values)} rows, but X has {len(X)}.")
    return values.rechunk({0: X.chunks[0]})


def _blocks(values: Tabular) -> list[Any]:
    whole_rows = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    return list(whole_rows.to_delayed().ravel())


def _for_features(template: AnyForward, encoder: Encoder) -> AnyForward:
    """The partitions' models take the features, and the merged one gets the encoder."""
    if template.on_missing == "fill":
        template.set_params(on_missing="skip")
    if is_raw(sample := getattr(template, "input_scale", None)):
        template.set_params(input_scale=encoder.encode(sample, keyed=False, fill=None).X)
    return template


def _fix_layers(
    template: AnyForward, first: int | None, over_all: Callable[..., Any]
) -> AnyForward | None:
    """Leave a network nothing to choose, so that all partitions are learned in the same terms.
    Returns one that has taken its scale and its nodes from the rows that `fit` would draw."""
    plan, network, weight = template._plan(), None, 1.0
    if not isinstance(p.RANDOM_STATE.of(plan), int):
        template.set_params(random_state=draw_seed(template.random_state))
    if plan["input_scale"] == "auto" or (learns_nodes(plan) and plan["input_scale"] == "given"):
        counts = over_all(_count, operator.or_, network := clone(template))
        starts = np.cumsum([0, *counts.values()])
        places = np.array(native.sample_places(starts[-1], min(starts[-1], sample_rows(plan))))
        own = {
            number: places[(start <= places) & (places < start + count)] - start
            for (number, count), start in zip(counts.items(), starts, strict=False)
        }
        sample = over_all(_drawn, _stacked, network, own)
        if is_classifier(network):
            network.set_params(class_weight=None)  # The rows' weights include it.
        weight = sample.weights.mean()
        batch = network._read_batch(NamedTable(sample.rows, sample.names), *sample[1:3])
        network._fit_batch(_starting_with(first, batch))
    if plan["alpha"] == "auto" and not learns_nodes(plan):  # Learned nodes bring their λ.
        template.set_params(alpha=max(first_alpha(plan) * weight, native.SMALLEST_ALPHA))
    return network


# The rest runs on the workers. Dask may repeat a task, so none of them changes its arguments.


@contextmanager
def _in_partition(number: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In partition {number}: {error}") from error


def _partition(number: int, *found: dict[str, Tabular]) -> _Partition | None:
    """None if it is empty. ``y`` and ``sample_weight`` may come as the names of columns."""
    parts = found[0] | found[1]
    X = parts.pop("X")
    columns = {name: column for name, column in parts.items() if isinstance(column, str)}
    parts |= {name: X[column] for name, column in columns.items()}
    with _in_partition(number):
        for name, values in parts.items():
            if values is not None and values.shape[0] != X.shape[0]:
                counts = f"{name} has {values.shape[0]} rows, but X has {X.shape[0]}"
                raise ValueError(f"{counts}. Partition both alike.")
            indexed = nw.dependencies.is_pandas_dataframe(X) and hasattr(values, "index")
            if indexed and not X.index.equals(values.index):
                raise ValueError(f"{name} has another index than X, so their rows may not match.")
    X = X.drop(columns=[*columns.values()]) if columns else X
    return _Partition(number, X, **parts) if X.shape[0] else None


def _read(model: AnyForward, parts: _Partition | None) -> Any:
    """The checked rows, or None if there are none to learn."""
    if parts is None:
        return None
    with _in_partition(parts.number):
        batch = model._read_batch(*parts[1:])
    return None if batch.is_empty else batch


def _joined(join: Callable[[Any, Any], Any], *results: Any) -> Any:
    found = [result for result in results if result is not None]
    return reduce(join, found) if found else None


def _begun(parts: _Partition | None) -> Encoder | None:
    """The first partition says what the columns are."""
    return parts and Encoder.begin(parts.X, whole=True)


def _encoder_after(model: AnyForward, begun: Encoder, parts: _Partition | None) -> Encoder | None:
    batch = _read(model, parts and parts._replace(X=replace(read_table(parts.X), encoder=begun)))
    return cast("Encoder | None", batch and batch.reader.encoder)


def _encoded(encoder: Encoder, fill: bool, parts: _Partition | None) -> _Partition | None:
    if parts is None:
        return None
    X = encoder.encode(parts.X, keyed=False, fill=fill).X
    return parts._replace(X=NamedTable(X, tuple(encoder.features())))


def _count(model: AnyForward, parts: _Partition) -> dict[int, int] | None:
    """Of the rows that have weight, by the partition's number."""
    if (batch := _read(model, parts)) is None or not batch.has_weight:
        return None
    return {parts.number: len(_weighted(batch)[0])}


def _weighted(batch: Batch[Any]) -> tuple[NDArray[np.intp], Floats]:
    weights = np.ones(len(batch.targets)) if batch.weights is None else batch.weights
    return np.flatnonzero(weights), weights


def _drawn(model: AnyForward, wanted: dict[int, Any], parts: _Partition) -> _Sample | None:
    if (batch := _read(model, parts)) is None or not batch.has_weight:
        return None
    places, weights = _weighted(batch)
    # A partition that is drawn at random may be shorter in this reading.
    places = places.take(wanted.get(parts.number, []), mode="wrap")
    rows, targets = batch.rows[places], batch.targets[places]
    if batch.outputs.answer == "labels":  # As objects, since partitions may differ in type.
        targets = batch.outputs.labels[targets].astype(object)
    dense = np.array(rows.toarray() if sparse.issparse(rows) else rows, np.float64)
    return _Sample(dense, targets, weights[places], batch.reader.columns.names)


def _stacked(one: _Sample, other: _Sample) -> _Sample:
    rows, targets, weights = map(np.concatenate, zip(one[:3], other[:3], strict=True))
    return _Sample(rows, targets, weights, one.names)


def _starting_with(first: int | None, batch: Batch[Any]) -> Batch[Any]:
    """As in `fit`, a network draws its nodes for the ``first`` features, and then adds the rest."""
    if first is not None:
        batch.added = batch.reader.width - first
        batch.reader = NumberReader(batch.reader.columns, NumberReader(Columns(first, None)))
    return batch


def _learn(
    template: AnyForward, layers: AnyForward | None, first: int | None, parts: _Partition
) -> _Result | None:
    if (batch := _read(model := clone(template), parts)) is None:
        return None
    batch = _starting_with(first, batch)
    if layers is None:
        model._fit_batch(batch)
    else:
        model._share_layers(layers, batch)
        model._learn_batch(batch)
    return _Result(model, batch.has_weight)


def _merge(one: _Result, other: _Result) -> _Result:
    merged = clone(one.model).merge(one.model).merge(other.model)
    return _Result(merged, one.has_weight or other.has_weight)


# Dask schedules and spills by this figure.
cast(Any, sizeof).register(_Result, lambda result: sys.getsizeof(result.model))

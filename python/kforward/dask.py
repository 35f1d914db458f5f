"""Fit on a Dask array or dataframe: learn each partition, and merge the results in a tree."""

import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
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
from kforward._data.frames import Tabular
from kforward._data.labels import Classes
from kforward._models.batch import Batch
from kforward._models.body import draw_seed
from kforward._models.forward import AnyForward, ForwardEstimator
from kforward._models.network import first_alpha, is_relevant, warmup_rows
from kforward._networks import EdRVFLRegressor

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

__all__ = ["fit"]

Model = TypeVar("Model", bound=AnyForward)

_ROWS_FOR_ALPHA = 256
_NOTHING = "No row is complete and of positive weight, so there is nothing to fit."


class _Partition(NamedTuple):
    X: Tabular
    y: Tabular  # These two may name a column of X.
    sample_weight: Tabular

    @classmethod
    def of(cls, frames: dict[str, Tabular], others: dict[str, Tabular]) -> "_Partition":
        return cls(**frames, **others)


class _Head(NamedTuple):
    rows: Floats
    targets: NDArray[Any]
    weights: Floats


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

    The seed, the input scale and relevant nodes are fixed first, and ``alpha="auto"`` is chosen
    last, on all the rows. Only the weights of ``k="auto"`` depend on how the rows are partitioned.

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
    partitions = _partitions(X, y, sample_weight)
    template = _template(estimator, partitions, scheduler)
    warmed = _warmed_up(template, partitions, scheduler) if is_relevant(estimator._plan()) else None

    shared, layers = (delayed(model, traverse=False) for model in (template, warmed))
    level = [delayed(_learn)(shared, layers, at, parts) for at, parts in enumerate(partitions)]
    while len(level) > 1:
        groups = (level[at : at + split_every] for at in range(0, len(level), split_every))
        level = [delayed(_merge)(shared, *group) for group in groups]
    merged, has_weight = level[0].compute(scheduler=scheduler)
    if not has_weight:
        raise ValueError(_NOTHING)

    estimator._take_over(merged.set_params(alpha=estimator.alpha))
    return estimator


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
        delayed(_Partition.of)(own, plain | {name: each[at] for name, each in blocks.items()})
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


def _template(estimator: AnyForward, partitions: Sequence[Any], scheduler: object) -> AnyForward:
    """A copy with nothing left to choose, so that all partitions are learned in the same terms."""
    template: AnyForward = clone(estimator)
    plan = estimator._plan()
    if "n_layers" in plan:
        if not isinstance(p.RANDOM_STATE.of(plan), int):
            template.set_params(random_state=draw_seed(estimator.random_state))
        if plan["input_scale"] == "auto" and not is_relevant(plan):
            rows, _, weights = _first_rows(estimator, partitions, warmup_rows(plan), scheduler)
            probe = EdRVFLRegressor(1.0, n_layers=1, n_nodes=1, n_warmup=p.N_WARMUP.of(plan))
            probe.set_params(random_state=0).partial_fit(rows, np.zeros(len(rows)), weights)
            template.set_params(input_scale=probe.input_scale_)
        if plan["alpha"] == "auto":
            template.set_params(alpha=first_alpha(plan))
    elif plan["alpha"] == "auto":
        # A λ far from the size of the rows could not be changed later without losing digits.
        rows, _, weights = _first_rows(estimator, partitions, _ROWS_FOR_ALPHA, scheduler)
        squares = weights @ (rows - rows[0] * p.FIT_INTERCEPT.of(plan)) ** 2 / len(rows)
        size = np.median(squares[squares > 0]) if squares.any() else 1.0
        template.set_params(alpha=np.clip(size, native.SMALLEST_ALPHA, native.LARGEST_VALUE))
    return template


def _warmed_up(template: AnyForward, partitions: Sequence[Any], scheduler: object) -> AnyForward:
    """A network that has drawn its relevant nodes from the first rows."""
    first = _first_rows(template, partitions, warmup_rows(template._plan()), scheduler)
    network: AnyForward = clone(template)
    if is_classifier(network):
        network.set_params(class_weight=None)  # The rows' weights include it.
    if not isinstance(network.get_params()["input_scale"], str):  # It may name the columns.
        network.set_params(input_scale=None)
    return network.partial_fit(first.rows, first.targets, sample_weight=first.weights)


def _first_rows(
    estimator: AnyForward, partitions: Sequence[Any], count: int, scheduler: object
) -> _Head:
    """The first rows that have weight. Reads no more than it must."""
    found = []
    reader = delayed(clone(estimator), traverse=False)
    for number, parts in enumerate(partitions):
        head = delayed(_head)(reader, number, count, parts).compute(scheduler=scheduler)
        if head is not None:
            found.append(head)
            count -= len(head[0])
        if count == 0:
            break
    if not found:
        raise ValueError(_NOTHING)
    return _Head(*(np.concatenate(parts) for parts in zip(*found, strict=True)))


# The rest runs on the workers. Dask may repeat a task, so none of them changes its arguments.


@contextmanager
def _in_partition(number: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In partition {number}: {error}") from error


def _read(model: AnyForward, X: Tabular, y: Tabular, weights: Tabular) -> Batch[Any] | None:
    """One partition's checked rows, or None if it has none to learn."""
    columns = [values for values in (y, weights) if isinstance(values, str)]
    y, weights = (X[values] if isinstance(values, str) else values for values in (y, weights))
    for name, values in (("y", y), ("sample_weight", weights)):
        if values is not None and values.shape[0] != X.shape[0]:
            raise ValueError(
                f"{name} has {values.shape[0]} rows, but X has {X.shape[0]}. Partition both alike."
            )
        indexed = nw.dependencies.is_pandas_dataframe(X) and hasattr(values, "index")
        if indexed and not X.index.equals(values.index):
            raise ValueError(f"{name} has another index than X, so their rows may not match.")
    if X.shape[0] == 0:
        return None
    batch = model._read_batch(X.drop(columns=columns) if columns else X, y, weights)
    return None if batch.is_empty else batch


def _head(model: AnyForward, number: int, count: int, parts: _Partition) -> _Head | None:
    with _in_partition(number):
        batch = _read(model, *parts)
    if batch is None or not batch.has_weight:
        return None
    weights = np.ones(len(batch.targets)) if batch.weights is None else batch.weights
    first = np.flatnonzero(weights)[:count]
    rows = batch.rows[first]
    dense = np.array(rows.toarray() if sparse.issparse(rows) else rows, np.float64)
    targets = batch.targets[first]
    if isinstance(batch.outputs, Classes):  # As objects, since partitions may differ in type.
        targets = batch.outputs.labels[targets].astype(object)
    return _Head(dense, targets, weights[first])


def _learn(
    template: AnyForward, layers: AnyForward | None, number: int, parts: _Partition
) -> _Result:
    model = clone(template)
    with _in_partition(number):
        batch = _read(model, *parts)
    if batch is None:
        return _Result(model, False)
    if layers is not None:
        model._share_layers(layers, batch)
    model._learn_batch(batch)
    return _Result(model, batch.has_weight)


def _merge(template: AnyForward, *results: _Result) -> _Result:
    merged = clone(template)
    for result in results:
        merged.merge(result.model)
    return _Result(merged, any(result.has_weight for result in results))


# Dask schedules and spills by this figure.
cast(Any, sizeof).register(_Result, lambda result: sys.getsizeof(result.model))

"""The estimators as river models: rows are dicts, and features may come and go."""

import copy
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import repeat
from operator import itemgetter
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import is_classifier

from kforward._data.arrays import as_floats, is_missing
from kforward._data.columns import Columns
from kforward._data.frames import NamedTable, Tabular, is_raw, objects
from kforward._data.labels import label_keys
from kforward._linear import ForwardClassifier, ForwardRegressor
from kforward._models.estimator import AnyEstimator, Estimator
from kforward._stream.estimator import StreamEstimator

try:
    from river import base
except ImportError as error:
    raise ImportError(
        'kforward.river needs river. In the kforward source folder, run: pip install ".[river]"'
    ) from error

__all__ = ["Classifier", "Regressor"]

Row = Mapping[Any, Any]


class _Adapter:
    """Gives each key a column of an estimator."""

    def __init__(
        self, estimator: AnyEstimator | None = None, features: Sequence[Hashable] | None = None
    ) -> None:
        self.estimator = estimator
        self.features = features
        classifies = isinstance(self, base.Classifier)
        default = ForwardClassifier if classifies else ForwardRegressor
        chosen = default() if estimator is None else estimator
        if not isinstance(chosen, Estimator) or is_classifier(chosen) != classifies:
            kind = "classifier" if classifies else "regressor"
            raise TypeError(f"estimator must be a kforward {kind}; got {estimator!r}.")
        # river clones a model from its parameters, so those must never learn.
        self.estimator_: AnyEstimator = copy.deepcopy(chosen)
        self._set_keys(_first_keys(chosen, features))

    @property
    def features_(self) -> list[Hashable]:
        """The key of each of ``estimator_``'s columns."""
        return list(self._keys)

    @property
    def _is_fitted(self) -> bool:
        return self.estimator_.__sklearn_is_fitted__()

    def _set_keys(self, keys: Iterable[Hashable]) -> None:
        self._keys = dict.fromkeys(keys)
        by_position = len(self._keys) > 1 and not isinstance(self.estimator_, StreamEstimator)
        self._pick = itemgetter(*self._keys) if by_position else None

    def _raw_keys(self, x: Row | Tabular) -> Iterable[Hashable] | None:
        """The keys under which the estimator encodes this row or frame itself; None if it takes
        numbers. One from the command line takes its features too, unless x has a raw column."""
        model, encoder = self.estimator_, self.estimator_._encoder
        if encoder is None:
            encodes = isinstance(model, StreamEstimator) or (
                not self._is_fitted and (model.on_missing == "fill" or is_raw(x))
            )
            return (self._keys or _keys_of(x)) if encodes else None
        if only_raw := {*encoder.input_names}.difference(map(str, self._keys)):
            return None if only_raw.isdisjoint(_keys_of(x)) else encoder.input_names
        return self._keys

    def _full_row(self, x: Row) -> Sequence[Any] | None:
        """A short cut for the usual case, where x has the known keys and no others."""
        # A defaultdict would make up the keys that it lacks.
        if self._pick is None or type(x) is not dict or len(x) != len(self._keys):
            return None
        try:
            row: Sequence[Any] = self._pick(x)
        except KeyError:
            return None
        return row

    def _row(self, x: Row) -> Any:
        if (keys := self._raw_keys(x)) is not None:
            return {str(key): x.get(key) for key in keys}  # An absent key is a gap.
        # A model needs a column. Until a key arrives to take it over, it has one of zeros.
        return list(map(x.get, self._keys, repeat(0.0))) or [0.0]

    def _table(self, X: Tabular) -> Any:
        frame = _frame(X)
        given = {key: frame.get_column(key).to_native() for key in frame.columns}
        if (keys := self._raw_keys(X)) is not None:
            return {str(key): given.get(key, [None] * len(frame)) for key in keys}
        table = np.zeros((len(frame), max(1, len(self._keys))))
        for column, key in enumerate(self._keys):
            if key in given:
                table[:, column] = as_floats(given[key], f"Column {key!r} of X")
        return NamedTable(table, self._names())

    def predict_one(self, x: Row, **kwargs: object) -> Any:
        """Predict one row. Before any learning, that is None for a label, or the prior's value."""
        try:
            return self.estimator_.predict_one(self._full_row(x) or self._row(x))
        except (TypeError, ValueError):
            self._blame_key(x)
            raise

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn one row, with the weight ``w``."""
        try:
            if (full := self._full_row(x)) and self.estimator_.__sklearn_is_fitted__():
                self.estimator_.learn_one(full, y, w)
            elif self._is_fitted and x.keys() <= self._keys.keys():
                self.estimator_.learn_one(self._row(x), y, w)
            else:
                with self._admitting(x):
                    if isinstance(row := self._row(x), list):
                        row = NamedTable(objects(row)[None], self._names())
                    self.estimator_.learn_one(row, y, w)
        except (TypeError, ValueError):
            self._blame_key(x)
            raise

    def learn_many(self, X: Tabular, y: Tabular, w: Tabular = None) -> None:
        """Learn the rows of a dataframe, whose column names are the keys."""
        with self._admitting(X):
            if isinstance(self.estimator_, ForwardClassifier):
                # river expects the very model that learn_one gives, with its calibration.
                self.estimator_.prequential(self._table(X), y, w, return_proba=True)
            else:
                self.estimator_.partial_fit(self._table(X), y, sample_weight=w)

    def _admitting(self, x: Row | Tabular) -> AbstractContextManager[None]:
        """An encoder's first row fixes its columns."""
        if not self._is_fitted or (known := self._raw_keys(x)) is None:
            return self._growing(_keys_of(x))
        if new := {*_keys_of(x)}.difference(known):
            raise ValueError(
                f"x has the new keys {sorted(new, key=repr)[:10]}, but this estimator's columns "
                "are fixed by its first row. List every key in features=."
            )
        return nullcontext()

    def _names(self) -> tuple[str, ...] | None:
        names = tuple(key for key in self._keys if isinstance(key, str))
        return names if names and len(names) == len(self._keys) else None

    def _blame_key(self, x: Row) -> None:
        """The estimator would name the column, whose number means nothing to the caller."""
        for key, value in x.items() if self._raw_keys(x) is None else ():
            if is_missing(value):
                continue
            try:
                float(value)
            except OverflowError:
                continue
            except (TypeError, ValueError):
                raise ValueError(
                    f"x has {value!r} for {key!r}, which is not a number. The estimator encodes "
                    "text and times only if its first row has some."
                ) from None

    @contextmanager
    def _growing(self, keys: Iterable[Hashable]) -> Iterator[None]:
        """Add columns for new keys, and take them back unless the block learns something."""
        model, old = self.estimator_, self._keys
        # Sorted, so that the order within a dict changes nothing.
        new = sorted((key for key in keys if key not in old), key=repr)
        is_linear = isinstance(model, ForwardRegressor | ForwardClassifier)
        can_grow = is_linear and getattr(model, "prior_coef", None) is None
        if not can_grow and bool(old) == bool(new):
            found = f"x has the new keys {new[:10]}" if new else "The first x is empty"
            raise ValueError(
                f"{found}, but only a linear estimator without prior_coef can add columns. List "
                "every key in features=."
            )
        rows_before = self._rows_seen()
        try:
            self._set_keys([*old, *new])
            columns = Columns(len(self._keys), self._names())
            with model._widened(columns) if new and self._is_fitted else nullcontext():
                yield
        finally:
            if self._rows_seen() == rows_before:
                self._set_keys(old)

    def _rows_seen(self) -> int:
        model = self.estimator_
        return model.n_samples_seen_ + model.n_pending_ if self._is_fitted else 0


def _first_keys(model: AnyEstimator, features: Sequence[Hashable] | None) -> Sequence[Hashable]:
    fitted = model.__sklearn_is_fitted__()
    names = tuple(getattr(model, "feature_names_in_", ())) or None
    if features is None:
        scale = getattr(model, "input_scale", None)
        by_position = getattr(model, "prior_coef", None) is not None
        parts = scale if isinstance(scale, tuple) else (scale,)
        by_position |= not all(part is None or np.isscalar(part) for part in parts)
        if names is None and (fitted or by_position):
            reason = "learned from unnamed columns" if fitted else "has a prior_coef or input_scale"
            raise ValueError(f"The estimator {reason}. Pass its columns' keys as features=.")
        return names or ()
    if isinstance(features, str | set | frozenset) or len(set(features)) != len(features):
        raise ValueError(f"features must be a list of distinct keys; got {features!r}.")
    if fitted and (len(features) != model.n_features_in_ or (names and names != tuple(features))):
        raise ValueError(
            f"features is {list(features)[:10]}, but the estimator has learned the columns "
            f"{list(names or range(model.n_features_in_))[:10]} ({model.n_features_in_} in all)."
        )
    return features


def _frame(X: Tabular) -> Any:
    return nw.from_native(X, eager_only=True)


def _keys_of(x: Row | Tabular) -> Any:
    return x.keys() if isinstance(x, Mapping) else _frame(x).columns


def _series_like(X: Tabular, values: Any) -> Any:
    backend = _frame(X).implementation
    if backend.is_pandas_like():
        return backend.to_native_namespace().Series(values, index=X.index)
    return nw.new_series("", values, backend=backend).to_native()


def _frame_like(X: Tabular, values: Any, labels: list[Any]) -> Any:
    backend = _frame(X).implementation
    if backend.is_pandas_like():
        return backend.to_native_namespace().DataFrame(values, X.index, labels)
    columns = dict(zip(map(str, labels), values.T, strict=True))
    return nw.from_dict(columns, backend=backend).to_native()


class Regressor(_Adapter, base.Regressor):
    """A kforward regressor for river.

    An absent key counts as 0. A linear estimator gives a new key a column when it first learns
    it, as if that had been 0 all along. Predictions ignore keys that were never learned.

    A `StreamRegressor`, and any estimator whose first row has text or times, encodes the rows
    itself. The first row then fixes its keys, and an absent key is a gap.

    Parameters
    ----------
    estimator : kforward regressor, optional
        ``ForwardRegressor()`` by default. It is copied, with all that it has learned.
    features : list of keys, optional
        The keys of the estimator's columns, in order. An estimator with a ``prior_coef`` needs
        them, and so does a network unless its first row has every key.

    Attributes
    ----------
    estimator_ : kforward regressor
        The copy that learns.
    features_ : list
        The key of each of its columns.

    Examples
    --------
    >>> import kforward as kf
    >>> model = kf.river.Regressor(kf.ForwardRegressor(alpha=1e-9, k=0))
    >>> for x, y in [({}, 1), ({"a": 1}, 3), ({"a": 1, "b": 1}, 7)]:
    ...     model.learn_one(x, y)
    >>> round(model.predict_one({"b": 2}), 3)
    9.0
    """

    def predict_many(self, X: Tabular) -> Any:
        """A series of predictions, from the same library as the dataframe."""
        if self._is_fitted:
            return _series_like(X, self.estimator_.predict(self._table(X)))
        return _series_like(X, [*map(self.predict_one, _frame(X).iter_rows(named=True))])


class Classifier(_Adapter, base.Classifier):
    """A kforward classifier for river. New classes may come at any time.

    Keys are treated as in `Regressor`. If the first ``y`` is a dict of bools, it learns those tags.

    Parameters
    ----------
    estimator : kforward classifier, optional
        ``ForwardClassifier()`` by default. It is copied, with all that it has learned.
    features : list of keys, optional
        As for `Regressor`.

    Attributes
    ----------
    estimator_, features_
        As for `Regressor`.

    Examples
    --------
    >>> import kforward as kf
    >>> model = kf.river.Classifier()
    >>> for x, y in [({"goal": 2}, "sport"), ({"vote": 3}, "politics")]:
    ...     model.learn_one(x, y)
    >>> model.predict_one({"goal": 1})
    'sport'
    """

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_one(self, x: Row, **kwargs: object) -> Any:
        """One row's label, or a dict of its tags. It is None before any learning."""
        answer = _Adapter.predict_one(self, x)
        if type(answer) is np.ndarray:
            return dict(zip(self._labels(), (answer > 0).tolist(), strict=True))
        return answer

    def predict_proba_one(self, x: Row, **kwargs: object) -> dict[Any, float]:
        """The probability of each class; empty where `predict_one` gives None."""
        try:
            row = self._full_row(x) or self._row(x)
            return cast(dict[Any, float], self.estimator_.predict_proba_one(row))
        except (TypeError, ValueError):
            self._blame_key(x)
            raise

    def predict_many(self, X: Tabular) -> Any:
        """A series of labels, or a frame of tags, from the same library as the dataframe."""
        labels: Any = (
            self.estimator_.predict(self._table(X)) if self._is_fitted else [None] * len(X)
        )
        if getattr(labels, "ndim", 1) == 2:
            return _frame_like(X, labels > 0, self._labels())
        known = set(self._labels())
        if not known.issuperset(labels):  # river's "no label" is None.
            labels = [label if label in known else None for label in labels]
        return _series_like(X, labels)

    def predict_proba_many(self, X: Tabular) -> Any:
        """A dataframe with a column for each class. Only pandas keeps names that are not text."""
        table, labels = self._table(X), self._labels()
        values = self.estimator_.predict_proba(table) if labels else np.empty((len(X), 0))
        return _frame_like(X, values, labels)

    def _labels(self) -> list[Any]:
        return label_keys(self.estimator_.classes_) if self._is_fitted else []

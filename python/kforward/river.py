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
from kforward._data.frames import NamedTable, Tabular, is_raw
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

    def _takes_raw(self, x: Row | Tabular) -> bool:
        """Whether the estimator encodes this row or frame itself. One from the command line also
        takes its features, and is given those unless a raw column is among the keys."""
        model = self.estimator_
        if isinstance(model, StreamEstimator):
            return True
        if not self._is_fitted:
            return model.on_missing == "fill" or is_raw(x)
        if (encoder := model._encoder) is None:
            return False
        only_raw = {*encoder.input_names}.difference(getattr(model, "feature_names_in_", ()))
        keys = x if isinstance(x, Mapping) else _frame(x).columns
        return not (only_raw and only_raw.isdisjoint(keys))

    def _raw_names(self) -> Sequence[Hashable]:
        encoder = self.estimator_._encoder
        is_from_file = encoder is not None and encoder.schema.target is not None
        return encoder.input_names if encoder and is_from_file else list(self._keys)

    def _raw_row(self, x: Row) -> Any:
        """An absent key is a gap."""
        return {str(key): x.get(key) for key in self._raw_names() or x}

    def _raw_table(self, X: Tabular) -> Any:
        frame = _frame(X)
        gaps = [None] * len(frame)
        return {
            str(key): frame.get_column(key).to_native() if key in frame.columns else gaps
            for key in self._raw_names()
        }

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
        if self._takes_raw(x):
            return self._raw_row(x)
        # A model needs a column. Until a key arrives to take it over, it has one of zeros.
        return list(map(x.get, self._keys, repeat(0.0))) or [0.0]

    def _table(self, X: Tabular) -> Any:
        frame, takes_raw = _frame(X), self._takes_raw(X)
        if takes_raw and self._is_fitted:
            return self._raw_table(X)
        table = np.zeros((len(frame), max(1, len(self._keys))))
        if takes_raw:
            return table  # It has learned nothing, so only the number of rows matters.
        present = set(frame.columns)
        for column, key in enumerate(self._keys):
            if key in present:
                values = frame.get_column(key).to_native()
                table[:, column] = as_floats(values, f"Column {key!r} of X")
        return table

    def predict_one(self, x: Row, **kwargs: object) -> Any:
        """Predict one row. Before any learning, that is None for a label, or the prior's value."""
        try:
            return self.estimator_.predict_one(self._full_row(x) or self._row(x))
        except (TypeError, ValueError):
            self._blame_key(x)
            raise

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn one row, with the weight ``w``."""
        full = self._full_row(x)
        if not full and self._takes_raw(x):
            with self._admitting(x.keys()):
                self.estimator_.learn_one(self._raw_row(x), y, w)
        elif (full or x.keys() <= self._keys.keys()) and self.estimator_.__sklearn_is_fitted__():
            try:
                self.estimator_.learn_one(full or self._row(x), y, w)
            except (TypeError, ValueError):
                self._blame_key(x)
                raise
        else:
            with self._growing(x.keys()):
                self._blame_key(x)
                row = NamedTable(np.array([self._row(x)], object), self._names())
                self.estimator_.learn_one(row, y, w)

    def learn_many(self, X: Tabular, y: Tabular, w: Tabular = None) -> None:
        """Learn the rows of a dataframe, whose column names are the keys."""
        keys = _frame(X).columns
        if self._takes_raw(X):
            with self._admitting(keys):
                self.estimator_.partial_fit(self._raw_table(X), y, sample_weight=w)
            return
        with self._growing(keys):
            self.estimator_.partial_fit(
                NamedTable(self._table(X), self._names()), y, sample_weight=w
            )

    def _admitting(self, keys: Iterable[Hashable]) -> AbstractContextManager[None]:
        """An encoder's first row fixes its columns."""
        if not self._is_fitted:
            return self._growing(keys)
        if new := {*keys}.difference(self._raw_names()):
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
        for key, value in () if self._takes_raw(x) else x.items():
            if key not in self._keys or is_missing(value):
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


def _series_like(X: Tabular, values: Any) -> Any:
    backend = _frame(X).implementation
    if backend.is_pandas_like():
        return backend.to_native_namespace().Series(values, index=X.index)
    return nw.new_series("", values, backend=backend).to_native()


class Regressor(_Adapter, base.MiniBatchRegressor):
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
        model, table = self.estimator_, self._table(X)
        if self._is_fitted or isinstance(model, StreamEstimator):
            return _series_like(X, model.predict(table) if self._is_fitted else table[:, 0])
        values = list(map(model.predict_one, table))
        return _series_like(X, values)


class Classifier(_Adapter, base.MiniBatchClassifier):
    """A kforward classifier for river. New classes may come at any time.

    Keys are treated as in `Regressor`.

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

    def predict_proba_one(self, x: Row, **kwargs: object) -> dict[Any, float]:
        """The probability of each class; empty where `predict_one` gives None."""
        try:
            return cast(dict[Any, float], self.estimator_.predict_proba_one(self._row(x)))
        except (TypeError, ValueError):
            self._blame_key(x)
            raise

    def predict_many(self, X: Tabular) -> Any:
        """A series of labels, from the same library as the dataframe."""
        table = self._table(X)
        labels: Any = self.estimator_.predict(table) if self._is_fitted else [None] * len(table)
        known = set(self._labels())
        if not known.issuperset(labels):  # river's "no label" is None.
            labels = [label if label in known else None for label in labels]
        return _series_like(X, labels)

    def predict_proba_many(self, X: Tabular) -> Any:
        """A dataframe with a column for each class. Only pandas keeps names that are not text."""
        table, labels, backend = self._table(X), self._labels(), _frame(X).implementation
        values = self.estimator_.predict_proba(table) if labels else np.empty((len(X), 0))
        if backend.is_pandas_like():
            return backend.to_native_namespace().DataFrame(values, X.index, labels)
        columns = dict(zip(map(str, labels), values.T, strict=True))
        return nw.from_dict(columns, backend=backend).to_native()

    def _labels(self) -> list[Any]:
        return label_keys(self.estimator_.classes_) if self._is_fitted else []

"""The encoder of tables as a scikit-learn transformer."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from kforward._base.errors import InputError, Remedy, Setting
from kforward._base.files import PathName
from kforward._base.resources import require_memory
from kforward._data.frames import Tabular
from kforward._store import checkpoint
from kforward._store.saved import Saved
from kforward._table.encoder import Encoder
from kforward._table.raw import read_table
from kforward._table.schema import MAX_FEATURES
from kforward._table.values import Floats

if TYPE_CHECKING:
    from typing_extensions import Self

_MOST_CATEGORIES = MAX_FEATURES // 2


class TableEncoder(TransformerMixin, BaseEstimator):
    """Numbers, booleans, categories, times, durations and gaps, as a fixed number of features.

    It takes pandas, polars and Arrow tables, arrays, lists of rows or of dicts, a dict of columns,
    or one row as a dict. The first row settles what each column is, and the width. Later rows
    add categories and move the means that fill gaps, so `partial_fit` in any pieces equals `fit`.

    Parameters
    ----------
    categorical : list of str or int, optional
        Columns, by name or position, to read as categories whatever they hold. A frame's own
        categorical columns need not be named.
    max_categories : int, optional
        How many of a column's values get a feature of their own, in order of arrival. Later ones
        are hashed to a quarter as many more, and are not remembered. The default is 32, and down
        to 8 in a table with more than four such columns.

    Examples
    --------
    >>> from kforward.preprocessing import TableEncoder
    >>> rows = [{"shop": "north", "price": 2.0}, {"shop": "south", "price": None}]
    >>> encoder = TableEncoder(max_categories=2).fit(rows)
    >>> encoder.get_feature_names_out().tolist()
    ['shop=north', 'shop=south', 'shop=(shared 1)', 'price', 'price (gap)']
    >>> encoder.transform(rows).tolist()
    [[1.0, 0.0, 0.0, 2.0, 0.0], [0.0, 1.0, 0.0, 2.0, 1.0]]
    """

    # The encoder, and the parameters that it started with: one object, so replacing it is atomic.
    _state: tuple[Encoder, dict[str, Any]] | None = None

    def __init__(
        self, *, categorical: Sequence[str | int] | None = None, max_categories: int | None = None
    ) -> None:
        self.categorical = categorical
        self.max_categories = max_categories

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def _plan(self) -> dict[str, Any]:
        """The parameters, checked."""
        columns: Any = () if self.categorical is None else self.categorical
        columns = (
            list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]
        )
        if not all(isinstance(column, str) or _is_whole(column) for column in columns):
            cause = f" must list columns by name or by position; got {self.categorical!r:.60}."
            raise InputError(Setting("categorical"), cause)
        most = self.max_categories
        if most is not None and not (_is_whole(most) and 1 <= most <= _MOST_CATEGORIES):
            cause = f" must be None or a whole number from 1 to {_MOST_CATEGORIES}; got {most!r}."
            raise InputError(Setting("max_categories"), cause)
        return {
            "categorical": [str(c) if isinstance(c, str) else int(c) for c in columns],
            "max_categories": most and int(most),
        }

    def _fitted(self) -> Encoder:
        if self._state is None:
            raise NotFittedError(
                "This TableEncoder instance is not fitted yet. Call fit or partial_fit first."
            )
        return self._state[0]

    def _current(self) -> Encoder:
        encoder = self._fitted()
        for name, value in self._plan().items():
            if self._state and self._state[1][name] != value:
                cause = " cannot change once the columns are settled. Set it back, or "
                raise InputError(Setting(name), cause, Remedy.START_AGAIN, ".")
        return encoder

    @property
    def n_features_in_(self) -> int:
        """The number of input columns."""
        return self._fitted().n_columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The input columns' names, if the first rows had names."""
        if (names := self._fitted().names) is None:
            raise AttributeError("feature_names_in_: the encoder learned from unnamed columns.")
        return np.array(names, dtype=object)

    def fit(self, X: Tabular, y: object = None) -> "Self":
        """Forget everything, then learn these rows. If the call fails, nothing has changed.

        Returns
        -------
        self
        """
        return self._learn(Encoder(**self._plan(), owner="TableEncoder"), X)

    def partial_fit(self, X: Tabular, y: object = None) -> "Self":
        """Go on learning, from any number of rows. If the call fails, nothing has changed.

        Returns
        -------
        self
        """
        return self.fit(X) if self._state is None else self._learn(self._current(), X)

    def _learn(self, encoder: Encoder, X: Tabular) -> "Self":
        if (row := encoder.encode_plain_dict(X, learn=True)) is not None:
            encoder = row.encoder
        else:
            encoder = encoder.settled_by(raw := read_table(X)).after(raw)
        self._state = encoder, self._plan()
        return self

    def transform(self, X: Tabular) -> Floats:
        """Encode rows, and learn nothing from them.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            Every value is finite.
        """
        encoder = self._current()
        if (row := encoder.encode_plain_dict(X)) is not None:
            return row.X
        raw = read_table(X)
        doubles = len(raw) * (encoder.width + encoder.n_columns)
        require_memory(doubles, f"Encoding {len(raw):,} rows", "Pass fewer at a time.")
        return encoder.encode(raw).X

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[Any]:
        """The features' names. A spare feature gets its name when a category takes it.

        Parameters
        ----------
        input_features : list of str, optional
            Names for the columns of an array. Those of a frame must be its own.
        """
        encoder = self._fitted()
        if input_features is not None:
            names = tuple(map(str, input_features))
            if encoder.names not in (None, names):
                raise InputError("input_features is not equal to feature_names_in_.")
            if len(names) != encoder.n_columns:
                raise InputError(
                    "input_features should have length equal to the number of columns, "
                    f"{encoder.n_columns}; got {len(names)}."
                )
            encoder = Encoder(encoder.schema.renamed(names))
        return np.array(encoder.features(), dtype=object)

    def save(self, path: PathName) -> None:
        """Write the parameters and all that was learned to a file, which `kforward.load` opens.

        The file holds no pickle, and is replaced atomically.
        """
        if type(self) is not TableEncoder:
            raise InputError(
                f"Cannot save a {type(self).__name__}: a checkpoint holds no code. Use pickle for "
                "a subclass."
            )
        self._plan()
        saved = self._state and Saved({"encoder": self._current().export()})
        record = checkpoint.Record("TableEncoder", self.get_params(), saved, None)
        checkpoint.write(path, checkpoint.encode(record))

    def _load(self, saved: Saved) -> None:
        self._state = Encoder.restore(saved.values["encoder"], "TableEncoder"), self._plan()


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)

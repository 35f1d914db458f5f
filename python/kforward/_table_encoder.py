"""The encoder of tables as a scikit-learn transformer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.base import TransformerMixin

from kforward._base.errors import InputError
from kforward._base.parameters import Parameter
from kforward._base.plans import Settings
from kforward._base.ranges import ColumnList, Whole
from kforward._base.resources import require_memory
from kforward._data.columns import Columns
from kforward._data.frames import Tabular
from kforward._models.reader import NO_COLUMNS, Reader
from kforward._models.stateful import Parts, State, Stateful
from kforward._store.saved import Saved
from kforward._table.encoding import Encoder
from kforward._table.inference import FEW_ROWS, infer_schema
from kforward._table.raw import read_table
from kforward._table.schema import MAX_FEATURES
from kforward._table.values import Floats

if TYPE_CHECKING:
    from typing_extensions import Self

_SPARE = 8
_CATEGORICAL = Parameter[list[str | int] | None]("categorical", None, ColumnList())
_MAX_CATEGORIES = Parameter[int | None](
    "max_categories", None, Whole(1, (None,), MAX_FEATURES // 2)
)


@dataclass
class _FeatureReader(Reader):
    """Its rows are the encoder's output, for no body but the caller's."""

    columns: Columns = NO_COLUMNS
    encoder: Any = None
    first_names: Sequence[str] = ()  # Of the features, as the first call left them.

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> tuple[Any, Reader]:
        """Learning keeps no features."""
        if (row := self.encoder.encode_plain_dict(X, learn)) is not None:
            return row.X, _FeatureReader(self.columns, row.encoder, self.first_names)
        if learn:
            return None, replace(self, encoder=self.encoder.after(X))
        raw = read_table(X)
        doubles = len(raw) * self.encoder.width
        require_memory(doubles, f"Encoding {len(raw):,} rows", "Pass fewer at a time.")
        return self.encoder.encode(raw, keyed=False).X, self

    def with_encoder(self, encoder: Encoder) -> "_FeatureReader":
        columns = Columns(encoder.n_columns, encoder.names)
        return _FeatureReader(columns, encoder, encoder.features())

    def export(self) -> Saved:
        return Saved({"encoder": self.encoder.export(), "first_names": [*self.first_names]})

    def restore(self, saved: Saved, settings: Settings) -> Reader:
        reader = self.with_encoder(Encoder.restore(saved.values["encoder"], settings.owner))
        names = saved.names("first_names", reader.encoder.width)
        return replace(reader, first_names=names or reader.first_names)


class TableEncoder(TransformerMixin, Stateful[State]):
    """Numbers, booleans, categories, times, durations and gaps, as a fixed number of features.

    It takes pandas, polars and Arrow tables, arrays, lists of rows or of dicts, a dict of columns,
    or one row as a dict. The first call settles the features, and later rows add categories and
    move the means that fill gaps. `fit` looks at all of its rows. A first `partial_fit` looks only
    at its first row, as the stream estimators do, and keeps more features spare; so it gives one
    encoder however the rows are cut into calls.

    Parameters
    ----------
    categorical : list of str or int, optional
        Columns, by name or position, to read as categories whatever they hold. A frame's own
        categorical columns need not be named.
    max_categories : int, optional
        How many of a column's values get a feature of their own, in order of arrival. Later ones
        are hashed to a quarter as many more, and are not remembered. By default `fit` has a feature
        for each value, up to 2,000, and 8 spare ones. Otherwise there are 32, and down to 8 in a
        table with more than four such columns.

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

    _parts = Parts((_CATEGORICAL, _MAX_CATEGORIES), _FeatureReader())

    def __init__(
        self, *, categorical: Sequence[str | int] | None = None, max_categories: int | None = None
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def fit(self, X: Tabular, y: object = None) -> "Self":
        """Forget everything, then learn these rows. If the call fails, nothing has changed.

        Returns
        -------
        self
        """
        settings, raw = self._settings(), read_table(X)
        categorical, most = _choices(settings)
        schema = infer_schema(raw, True, None, categorical, most)
        encoder = Encoder(schema, "TableEncoder")
        is_telling = len(raw) >= FEW_ROWS
        encoder = (
            encoder.sized_for(raw, None if most else _SPARE) if is_telling else encoder.after(raw)
        )
        return self._begin(settings, encoder)

    def fit_transform(self, X: Tabular, y: object = None) -> Floats:
        """`fit`, and then `transform`."""
        raw = read_table(X)
        with self._lock:
            return self.fit(raw)._features(raw)

    def partial_fit(self, X: Tabular, y: object = None) -> "Self":
        """Go on learning, from any number of rows. If the call fails, nothing has changed.

        Returns
        -------
        self
        """
        with self._lock:
            if (state := self._continued()) is not None:
                state.reader = state.reader.read(X, state.settings, learn=True)[1]
                return self
            settings, raw = self._settings(), read_table(X)
            encoder = Encoder(infer_schema(raw, False, None, *_choices(settings)), "TableEncoder")
            return self._begin(settings, encoder.after(raw))

    def _begin(self, settings: Settings, encoder: Encoder) -> "Self":
        with self._lock:
            self._adopt(State(settings, self._parts.reader.with_encoder(encoder)))
        return self

    def transform(self, X: Tabular) -> Floats:
        """Encode rows, and learn nothing from them.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            Every value is finite.
        """
        return self._features(X)

    def _features(self, X: Tabular) -> Floats:
        """scikit-learn wraps `transform` itself, for `set_output`."""
        with self._lock:
            state = self._current()
        features: Floats = state.reader.read(X, state.settings)[0]
        return features

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[Any]:
        """The features' names. A spare feature gets its name when a category takes it.

        But with `set_output`, it keeps its first name, since later steps find columns by theirs.

        Parameters
        ----------
        input_features : list of str, optional
            Names for the columns of an array. Those of a frame must be its own.
        """
        reader: Any = self._fitted().reader
        encoder: Encoder = reader.encoder
        names = encoder.input_names if input_features is None else tuple(map(str, input_features))
        if encoder.names not in (None, names):
            raise InputError("input_features is not equal to feature_names_in_.")
        if len(names) != encoder.n_columns:
            raise InputError(
                "input_features should have length equal to the number of columns, "
                f"{encoder.n_columns}; got {len(names)}."
            )
        if names != encoder.input_names:
            return np.array(Encoder(encoder.schema.renamed(names)).features(), dtype=object)
        own = getattr(self, "_sklearn_output_config", {})
        gives_frames = own.get("transform", sklearn.get_config()["transform_output"]) != "default"
        return np.array(reader.first_names if gives_frames else encoder.features(), dtype=object)


def _choices(settings: Settings) -> tuple[list[str | int], int | None]:
    return _CATEGORICAL.of(settings.plan) or [], _MAX_CATEGORIES.of(settings.plan)

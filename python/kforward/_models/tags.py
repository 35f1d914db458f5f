"""A classifier's outputs where a row has several labels: a column of zeros and ones for each."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray
from scipy import sparse

from kforward._base.errors import InputError, Setting
from kforward._base.hints import Self
from kforward._data.arrays import Floats, Mask, is_missing
from kforward._data.columns import column_order, one_row
from kforward._data.frames import NamedTable, Tabular, column_names
from kforward._data.labels import as_label_array
from kforward._models.class_history import ClassHistory
from kforward._models.labels import Labels
from kforward._models.outputs import Given, Outputs, Quick
from kforward._models.targets import Targets
from kforward._store.saved import Saved

_MATRIX = (
    "Pass one label a row or, for several, a matrix of zeros and ones with a column for each tag, "
    "such as scikit-learn's MultiLabelBinarizer makes."
)


def kind_of(y: Tabular, known: Labels | None) -> type[Labels]:
    """A model's first y shows whether it learns tags."""
    if known is not None:
        return type(known)
    if isinstance(y, list):  # A tuple is one label.
        nested = bool(y) and isinstance(y[0], list | set | np.ndarray)
        is_matrix = nested and any(isinstance(row, set) or np.size(row) != 1 for row in y)
    else:
        shape: Any = getattr(y.values if isinstance(y, NamedTable) else y, "shape", ())
        is_matrix = len(shape) == 2 and shape[1] > 1
    return Tags if is_matrix else Labels


def _names(y: Tabular) -> list[Any] | None:
    """Unlike a feature, a tag may have any name that a class may."""
    names = y.columns.tolist() if is_pandas_dataframe(y) else list(column_names(y) or ())
    are_labels = len(set(names)) == len(names) > 0 and not any(map(is_missing, names))
    return names if are_labels else None


class LabelsOrTags(Labels):
    """One label a row, unless the first y is a matrix."""

    @classmethod
    def read(
        cls, y: object, rows: int, skip: bool, known: Any
    ) -> tuple[Any, NDArray[Any], Mask | None]:
        if kind_of(y, known).are_tags:
            return Tags.read(y, rows, skip, known)
        return super().read(y, rows, skip, known)

    @staticmethod
    def as_batch(y: Any) -> object:
        if (isinstance(y, Mapping) or is_pandas_series(y)) and len(y) > 1:
            return NamedTable(one_row([tag for _, tag in y.items()], "y").values, tuple(y.keys()))
        return [y]

    @classmethod
    def restore(cls, saved: Saved) -> Any:
        return Tags.restore(saved) if saved.values.get("tags") else super().restore(saved)


class Tags(Labels):
    """The core regresses on the columns, and gives each tag's log-odds or its probability. The
    first call fixes the tags, and their order."""

    answer: ClassVar[str] = "values"
    details: ClassVar[tuple[str, ...]] = ("values",)
    are_tags: ClassVar[bool] = True

    # Unlike classes, tags neither come nor leave with rows.
    after_first_rows = Outputs.after_first_rows
    prepare_removal = Outputs.prepare_removal
    without = Outputs.without

    def __init__(self, labels: NDArray[Any], history: ClassHistory | None = None) -> None:
        super().__init__(labels, history)
        self.order = np.arange(len(self))

    @classmethod
    def read(
        cls, y: Tabular, rows: int, skip: bool, known: Self | None
    ) -> tuple[Self, NDArray[Any], Mask | None]:
        names = _names(y)
        try:
            y = y.toarray() if sparse.issparse(y) else y
            columns = None if known is None else Targets(len(known), False, None)
            targets, table, missing = Targets.read(y, rows, skip, columns)
        except (TypeError, ValueError) as error:
            raise InputError(f"{error} {_MATRIX}", row=getattr(error, "row", None)) from None
        if (wrong := (table != 0) & (table != 1) & np.isfinite(table)).any():
            row = int(wrong.any(axis=1).argmax())
            raise InputError(f"y has {table[wrong][0]:g} at row {row}. {_MATRIX}", row=row)
        if known is None:
            return cls(as_label_array(names or range(targets.count))), table, missing
        order = known._order_among(names)
        return known, table if order is None else table[:, order], missing

    def _order_among(self, names: list[Any] | None) -> list[int] | None:
        """0, 1, 2 and so on are only places, unless the other side has the same numbers."""
        keys: list[Any] = self.keys
        if names is None or ([*range(len(keys))] in (names, keys) and {*names} != {*keys}):
            return None
        return column_order(names, keys, "y")

    def declared(self, labels: NDArray[Any]) -> Self:
        if len(labels) != len(self):
            raise InputError(f"classes lists {len(labels)} tags, but y has {len(self)}.")
        return self

    def prepare(
        self, y: NDArray[Any], weights: Floats | None, given: Given, whole: bool
    ) -> tuple[Self, NDArray[Any], Floats | None]:
        if given.get("class_weight") is not None:
            raise InputError(
                Setting("class_weight"),
                " cannot weigh a row that has several tags. Each tag's threshold already allows "
                "for how rare it is.",
            )
        return self, y, weights

    def decode(self, numbers: NDArray[Any], threshold: float = 0.0) -> NDArray[Any]:
        """From log-odds, by default. A skipped row gets -1."""
        return np.where(np.isnan(numbers), -1, numbers > threshold)

    def decode_details(self, details: Sequence[NDArray[Any]]) -> tuple[NDArray[Any], Floats]:
        return self.decode(details[0], 0.5), details[0]

    def one_answer(self, answers: NDArray[Any]) -> object:
        return None if np.isnan(answers).any() else self.decode(answers[0])

    def by_class(self, details: Sequence[NDArray[Any]]) -> dict[Any, float]:
        values = details[0][0]
        return {} if np.isnan(values).any() else dict(zip(self.keys, values.tolist(), strict=True))

    def shown_scores(self, values: Floats) -> Floats:
        return values

    def by_output(self, values: Floats) -> Floats:
        return values

    def quick(self, core: Quick, given: Given) -> Quick:
        def predict_tags(x: object) -> object:
            scores = core.predict(x)
            return None if scores is None else self.one_answer(np.reshape(scores, (1, -1)))

        def learn_tags(x: object, y: Any, weight: Any) -> bool | None:
            """The core would learn any numbers."""
            values = y.tolist() if type(y) is np.ndarray else y
            is_plain = type(values) is list and all(type(v) in (int, bool) for v in values)
            return is_plain and {*values} <= {0, 1} and core.learn(x, [*map(float, values)], weight)

        return Quick(predict_tags, learn_tags if given.get("class_weight") is None else Quick.learn)

    def joined(self, other: Self) -> tuple[Self, list[int]]:
        if not other.are_tags or self.numbers.keys() != other.numbers.keys():
            raise InputError("Cannot merge: the models have not learned the same tags.")
        return self, other._places(self)

    def export(self) -> Saved:
        return super().export() | Saved({"tags": True})

"""A regressor's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import NDArray

from kforward._base.errors import DamageError, InputError, Remedy
from kforward._base.hints import Self
from kforward._data.arrays import Floats, Mask, as_floats, find_missing, require_length
from kforward._data.columns import column_order, one_row
from kforward._data.frames import as_array, column_names
from kforward._models.outputs import Given, Outputs, Quick
from kforward._store.saved import Saved


@dataclass(frozen=True)
class Targets(Outputs):
    count: int
    flat: bool  # Whether y came as a 1-d array, and so predictions leave as one.
    names: tuple[str, ...] | None

    answer: ClassVar[str] = "values"

    def __len__(self) -> int:
        return self.count

    @classmethod
    def read(
        cls, y: object, rows: int, skip: bool, known: Self | None
    ) -> tuple[Self, NDArray[Any], Mask | None]:
        names, values = column_names(y), as_floats(y, "y")
        require_length(values, rows, "y")
        if values.ndim > 2 or values.size == 0:
            raise InputError(
                f"y must have the shape (rows,) or (rows, targets); got {values.shape}."
            )
        table = values.reshape(rows, -1)
        targets = known or cls(table.shape[1], values.ndim == 1, names)
        if table.shape[1] != targets.count:
            raise InputError(
                f"y has {table.shape[1]} targets, but the model has learned {targets.count}. Pass "
                "the same targets, or ",
                Remedy.START_AGAIN,
                ".",
            )
        if targets.count > 1 and (order := column_order(names, targets.names, "y")):
            table = table[:, order]
        return targets, table, find_missing(table, "y", skip, targets.names)

    @staticmethod
    def as_batch(y: Any) -> object:
        return one_row(y, "y") if hasattr(y, "keys") or as_array(y).ndim > 0 else [y]

    def shaped(self, values: Floats) -> Floats:
        return values[:, 0] if self.flat else values

    def answers(self, results: Sequence[Floats]) -> Any:
        """The predictions, or a tuple of them and their deviations, each shaped like y."""
        shaped = tuple(map(self.shaped, results))
        return shaped if len(shaped) > 1 else shaped[0]

    def one_answer(self, answers: Floats) -> object:
        return float(answers[0, 0]) if self.flat else answers[0]

    def quick(self, core: Quick, given: Given) -> Quick:
        # The core makes a lone target a float.
        return (
            core
            if self.flat or self.count > 1
            else Quick(learn=core.learn, learn_rows=core.learn_rows)
        )

    def by_output(self, values: Floats) -> Any:
        return values[0] if self.flat else values

    def joined(self, other: Self) -> tuple[Self, list[int]]:
        if self.count != other.count:
            raise InputError(
                f"Cannot merge: this model has {self.count} targets and the other {other.count}."
            )
        if self.count > 1 and self.names and other.names and self.names != other.names:
            raise InputError(
                f"Cannot merge: the targets are {self.names} here and {other.names} in the other."
            )
        return self, list(range(self.count))

    def export(self) -> Saved:
        names = None if self.names is None else list(self.names)
        return Saved({"n_targets": self.count, "flat_targets": self.flat, "target_names": names})

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        count, flat = saved.count("n_targets"), bool(saved.values["flat_targets"])
        if flat and count > 1:
            raise DamageError("its targets do not fit together")
        return cls(count, flat, saved.names("target_names", count))

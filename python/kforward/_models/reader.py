"""What an estimator needs of its reader: from the caller's X to the rows that its body takes."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import Any, Protocol

from kforward._base.core import native
from kforward._base.errors import DamageError
from kforward._base.plans import Settings
from kforward._data import arrays
from kforward._data.arrays import Mask
from kforward._data.columns import Columns, one_row
from kforward._data.frames import Tabular
from kforward._models.outputs import Quick
from kforward._store.saved import Saved
from kforward._table.encoding import Encoder

NO_COLUMNS = Columns(0, None)


class Use(Enum):
    """What is to be done with some rows."""

    FIT = auto()  # They are all that a new model learns.
    LEARN = auto()
    UNLEARN = auto()
    RELABEL = auto()


class Holder(Protocol):
    """A state, as the single-row calls see it."""

    reader: "Reader"
    settings: Settings

    @property
    def core(self) -> "native.Online": ...


class Reader(ABC):
    """Never changed once made, so a call that fails just keeps the reader that it had.

    An estimator starts with one that has `NO_COLUMNS`. Its successor has those of the first call.
    """

    columns: Columns  # Those of X.
    encoder: Encoder | None = None  # If it takes raw columns.
    origin: "Reader | None" = None  # The narrower one that a new model starts with, if any.

    @property
    def features(self) -> Columns:
        """The columns that the body takes."""
        return self.columns

    @property
    def width(self) -> int:
        """Their count, which costs less than their names."""
        return self.columns.count

    @abstractmethod
    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> "tuple[Any, Reader]":
        """The rows, and the reader for the calls after this one."""

    def encode(
        self, rows: Any, settings: Settings, use: Use, counted: Mask | None
    ) -> "tuple[Any, Reader]":
        """The features of what `read` gave, and the reader after the rows that are ``counted``."""
        return rows, self

    def to_predict(self, X: Tabular, settings: Settings, name: str) -> Any:
        return self.read(X, settings, name)[0]

    def rows_to_predict(
        self, X: Tabular, settings: Settings, name: str = "X"
    ) -> tuple[Any, Mask | None]:
        """The rows that are not skipped, as the core takes them, and which those are."""
        return self.complete_rows(self.to_predict(X, settings, name), settings, name)

    def complete_rows(self, rows: Any, settings: Settings, name: str) -> tuple[Any, Mask | None]:
        """The same, from what `to_predict` gave."""
        missing = arrays.find_missing(rows, name, settings.skips, self.features.names)
        kept = arrays.rows_kept(missing)
        return arrays.for_core(rows if kept is None else rows[kept]), kept

    def one_row(self, x: Tabular) -> Tabular:
        """As a table that `read` takes."""
        return one_row(x)

    def quick(self, core: Quick, state: Holder, lock: AbstractContextManager[object]) -> Quick:
        """The core's single-row calls, for rows as the caller has them."""
        return core

    def with_encoder(self, encoder: Encoder) -> "Reader":
        """The successor that has this encoder. Only a reader with `NO_COLUMNS` is asked."""
        raise NotImplementedError

    def merged(self, other: "Reader") -> "Reader":
        """The reader of a model that has learned the rows of both."""
        self.features.check_mergeable(other.features)
        return self

    def places_in(self, old: "Reader") -> list[int]:
        """For each feature, its place among those of a reader that this one came from, or -1."""
        return [*range(self.width)]

    def export(self) -> Saved:
        count, names = self.columns.count, self.columns.names
        return Saved({"n_features": count, "feature_names": None if names is None else list(names)})

    def restore(self, saved: Saved, settings: Settings) -> "Reader":
        """The successor that `export` described."""
        reader = self.with_encoder(Encoder.restore(saved.values["encoder"], settings.owner))
        if reader.columns.count != saved_columns(saved).count:
            raise DamageError("its description of the columns is damaged")
        return reader


def saved_columns(saved: Saved) -> Columns:
    count = saved.count("n_features")
    return Columns(count, saved.names("feature_names", count))

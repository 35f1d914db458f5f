"""The reader of arrays, sparse matrices and frames of numbers."""

from dataclasses import dataclass

from kforward._base.plans import Settings
from kforward._data.arrays import Table, as_table
from kforward._data.columns import Columns
from kforward._data.frames import Tabular, column_names
from kforward._models.encoded import with_encoder
from kforward._models.reader import NO_COLUMNS, Reader, saved_columns
from kforward._store.saved import Saved
from kforward._table.encoding import Encoder


@dataclass
class NumberReader(Reader):
    columns: Columns = NO_COLUMNS

    def read(
        self, X: Tabular, settings: Settings, name: str = "X", learn: bool = False
    ) -> tuple[Table, Reader]:
        if self.columns is NO_COLUMNS:
            rows = as_table(X, name)
            return rows, NumberReader(Columns(rows.shape[1], column_names(X)))
        may_be_empty = name == "X" and not learn
        return self.columns.read(X, settings.owner, name, may_be_empty), self

    def with_encoder(self, encoder: Encoder) -> Reader:
        return with_encoder(self.columns, encoder)

    def restore(self, saved: Saved, settings: Settings) -> Reader:
        reader, schema = NumberReader(saved_columns(saved)), saved.values.get("encoder")
        return reader if schema is None else reader.with_encoder(Encoder.restore(schema))

"""Names and blocks from a Parquet file."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from kforward._base.errors import InputError
from kforward._cli.reading.layout import MAX_COLUMNS
from kforward._cli.reading.source import Source
from kforward._table.block import Block, plain
from kforward._table.words import tidy


def read_parquet(source: Source, stack: ExitStack) -> tuple[list[str], Iterator[Block], int]:
    """The names, the blocks, and the number of rows."""
    file: IO[bytes] = source.file
    if source.size is None:  # Parquet keeps its index at the end.
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(source, file)
    with _damage_named(source):
        parquet = pyarrow.parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
    names = ["" if n.startswith("__index_level_") else tidy(n) for n in parquet.schema_arrow.names]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{source.title} has more than the limit of {MAX_COLUMNS:,} columns.")

    def blocks() -> Iterator[Block]:
        row = 1
        with _damage_named(source):
            for batch in parquet.iter_batches(max(64, 2**18 // len(names)), use_threads=False):
                if len(batch):
                    yield Block(list(map(plain, batch.columns)), np.arange(row, row + len(batch)))
                row += len(batch)

    return names, blocks(), parquet.metadata.num_rows


@contextmanager
def _damage_named(source: Source) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source.title} is a damaged Parquet file: {error}") from None

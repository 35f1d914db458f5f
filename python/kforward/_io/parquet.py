"""Names and blocks from a Parquet file, or a folder of them."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from kforward._base.errors import InputError
from kforward._io.block import Block, plain
from kforward._io.dialect import MAX_COLUMNS
from kforward._io.source import ByteSource
from kforward._table.notes import listed
from kforward._table.words import tidy

# Names, blocks, the number of rows, and the columns' time zones.
Parquet: TypeAlias = tuple[list[str], Iterator[Block], int, dict[int, str]]


def read_parquet(source: ByteSource, stack: ExitStack) -> Parquet:
    file: IO[bytes] = source.file
    if source.size is None:  # Parquet keeps its index at the end.
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(source, file)
    with _opened(file, source.title) as parquet:
        names, rows = _names(parquet.schema_arrow.names, source.title), parquet.metadata.num_rows
        zones = _zones(parquet.schema_arrow)
    return names, _numbered(_batches(file, source.title)), rows, zones


def read_folder(path: str) -> Parquet:
    """The files in the order of their numbers. A subfolder called key=value adds a column."""
    import pyarrow.dataset as datasets  # A slow import.

    try:
        dataset = datasets.dataset(os.path.abspath(path), partitioning="hive")
    except pa.ArrowException as error:
        raise InputError(f"{path} is a folder, but not of Parquet files alone: {error}") from None
    files = {
        part.path: datasets.get_partition_keys(part.partition_expression)
        for part in sorted(dataset.get_fragments(), key=lambda part: _by_numbers(part.path))
    }
    if not files:
        raise InputError(f"{path} is a folder with no Parquet file.")
    types: dict[str, set[pa.DataType]] = {name: set() for name in dataset.schema.names}
    rows = 0
    for file, keys in files.items():
        with _opened(file, file) as parquet:
            own, rows = parquet.schema_arrow, rows + parquet.metadata.num_rows
        if odd := sorted({*own.names, *keys} ^ set(types)):
            raise InputError(f"{file} differs from the other files in the columns {listed(odd)}.")
        for field in own:
            types[field.name].add(plain(pa.nulls(0, field.type)).type)

    def batches() -> Iterator[list[pa.Array]]:
        for file, keys in files.items():
            with _opened(file, file) as parquet:
                own = parquet.schema_arrow.names
            for columns in _batches(file, file):
                cells = {k: _repeated(v, len(columns[0])) for k, v in keys.items()}
                cells.update(zip(own, columns, strict=True))
                # Where the files disagree on a type, the values are read as their text would be.
                yield [
                    cells[n] if len(t) == 1 else cells[n].cast("string") for n, t in types.items()
                ]

    return _names(list(types), path), _numbered(batches()), rows, _zones(dataset.schema)


def _zones(schema: pa.Schema) -> dict[int, str]:
    return {n: kind.tz for n, kind in enumerate(schema.types) if getattr(kind, "tz", None)}


def _repeated(value: object, times: int) -> pa.Array:
    return pa.repeat(pa.scalar(None if value is None else str(value), pa.string()), times)


def _by_numbers(path: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _names(names: list[str], title: str) -> list[str]:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{title} has more than the limit of {MAX_COLUMNS:,} columns.")
    return ["" if name.startswith("__index_level_") else tidy(name) for name in names]


def _batches(file: IO[bytes] | str, title: str) -> Iterator[list[pa.Array]]:
    with _opened(file, title) as parquet:
        size = max(64, 2**18 // len(parquet.schema_arrow))
        for batch in parquet.iter_batches(size, use_threads=False):
            if len(batch):
                yield list(map(plain, batch.columns))


def _numbered(batches: Iterator[list[pa.Array]]) -> Iterator[Block]:
    row = 1
    for columns in batches:
        yield Block(columns, np.arange(row, row := row + len(columns[0])))


@contextmanager
def _opened(file: IO[bytes] | str, title: str) -> Iterator[pyarrow.parquet.ParquetFile]:
    try:
        with pyarrow.parquet.ParquetFile(
            file, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
        ) as parquet:
            yield parquet
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{title} is a damaged Parquet file: {error}") from None

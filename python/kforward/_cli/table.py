"""A stream of blocks with named columns, from a text or a Parquet file."""

import csv
import difflib
import shutil
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from kforward._cli import decoding, layout
from kforward._cli.block import Array, Block, joined
from kforward._cli.delimited import Splitter
from kforward._cli.interrupts import Interrupts
from kforward._cli.messages import Notes, Refusal, listed, shown
from kforward._cli.source import Source, open_source
from kforward._cli.words import name_key, tidy

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Reading:
    """What the user says about the file. None leaves it to be found out."""

    path: str
    delimiter: str | None = None
    encoding: str | None = None
    header: bool = True
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    max_rows: int | None = None


class Table:
    def __init__(
        self, source: Source, names: list[str], blocks: Iterator[Block], limit: int | None
    ) -> None:
        self.name, self.names = source.name, names
        self.delimiter: str | None = None
        self.total_rows: int | None = None
        self._source, self._blocks, self._limit = source, blocks, limit
        self._ahead: deque[Block] = deque()
        self._rows_read = 0
        self._by_key = defaultdict(list)
        for column, name in enumerate(names):
            self._by_key[name_key(name)].append(column)

    def _read(self) -> Block | None:
        if self._rows_read == self._limit or (block := next(self._blocks, None)) is None:
            return None
        if self._limit:
            block = block.cut(0, self._limit - self._rows_read)
        self._rows_read += len(block)
        return block

    def sample(self, rows: int) -> Block:
        """The first rows, which stay in the stream."""
        while self._rows_read < rows and (block := self._read()):
            self._ahead.append(block)
        if not self._ahead:
            raise Refusal(f"{self.name} has column names, but no rows.")
        return joined(self._ahead).cut(0, rows)

    def blocks(self) -> Iterator[Block]:
        while block := self._ahead.popleft() if self._ahead else self._read():
            yield block

    def expected_rows(self) -> int | None:
        total = self.total_rows
        if total is None and self._source.size:
            total = round(self._rows_read * self._source.size / self._source.position)
        return min(filter(None, (total, self._limit)), default=None)

    def find(self, name: str) -> int | None:
        """The column of that name or, failing that, of that name in another case or spacing."""
        name = tidy(name)
        alike = self._by_key.get(name_key(name), []) if name else []
        matches = [column for column in alike if self.names[column] == name] or alike
        if len(matches) > 1:
            raise Refusal(
                f"Columns {matches[0] + 1} and {matches[1] + 1} of the header could both be "
                f"{shown(name)}. Give each column its own name."
            )
        return matches[0] if matches else None

    def require(self, name: str, flag: str) -> int:
        column = self.find(name)
        if column is None:
            names = list(filter(None, self.names))
            close = difflib.get_close_matches(name, names, n=1)
            hint = f"Did you mean {shown(close[0])}?" if close else f"It has {listed(names)}."
            if not close and any(text.lstrip("-").replace(".", "", 1).isdigit() for text in names):
                hint += " With --no-header, the columns are called 1, 2, 3 and so on."
            raise Refusal(f"{flag}: {self.name} has no column {shown(name)}. {hint}")
        return column


@contextmanager
def open_table(
    reading: Reading, wanted: Sequence[str], notes: Notes, interrupts: Interrupts
) -> Iterator[Table]:
    """``wanted`` are names by which to recognise the header."""
    with ExitStack() as stack:
        source = stack.enter_context(open_source(reading.path, interrupts))
        # A column's name could begin with these letters, but no control character would follow.
        if source.magic.startswith((b"PAR1\x15", b"PAR1\x00")):
            yield _parquet_table(source, reading, stack)
        else:
            yield _text_table(source, reading, wanted, notes, stack)


def _text_table(
    source: Source, reading: Reading, wanted: Sequence[str], notes: Notes, stack: ExitStack
) -> Table:
    delimiter = _DELIMITER_NAMES.get(reading.delimiter or "", reading.delimiter)
    if delimiter is not None and not (delimiter.isascii() and len(delimiter.strip('"\r\n')) == 1):
        raise Refusal(f"--delimiter must be one character, 'tab' or 'space'; got {delimiter!r}.")
    csv.field_size_limit(4 * decoding.MAX_LINE_BYTES)
    chunks = decoding.whole_lines(source.chunks(), reading.encoding, notes)
    head = b""
    for chunk in chunks:
        head += chunk
        if head.count(b"\n") >= layout.HEAD_RECORDS or len(head) > 2**20:
            break
    if head.lstrip().startswith((b'{"', b"[{", b"{\n", b"[\n", b"<?xml", b"<!DOC", b"<html")):
        raise Refusal(f"{source.name} is JSON, XML or HTML. Give a CSV, TSV or Parquet file.")
    found = layout.find_layout(head.decode(), wanted, delimiter, reading.header, notes)
    if found is None:
        raise Refusal(f"{source.name} is empty.")
    rows = head.split(b"\n", found.lines_before_data)[-1]
    blocks = Splitter(found, notes).blocks(chain([rows], chunks))
    # Only the main thread can be woken from a pipe, and rows beyond a limit must leave no notes.
    if source.size is not None and reading.max_rows is None:
        blocks = _read_ahead(blocks, stack.enter_context(ThreadPoolExecutor(1)))
    table = Table(source, found.names, blocks, reading.max_rows)
    table.delimiter = found.delimiter
    return table


def _read_ahead(blocks: Iterator[Block], thread: ThreadPoolExecutor) -> Iterator[Block]:
    """Split the next chunk while this one is learned."""
    coming = thread.submit(next, blocks, None)
    while (block := coming.result()) is not None:
        coming = thread.submit(next, blocks, None)
        yield block


def _parquet_table(source: Source, reading: Reading, stack: ExitStack) -> Table:
    import pyarrow.parquet

    file = source.file
    if source.size is None:  # Parquet keeps its index at the end.
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(source, file)
    with _damage_named(source):
        parquet = pyarrow.parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
    names = ["" if n.startswith("__index_level_") else tidy(n) for n in parquet.schema_arrow.names]
    if len(names) > layout.MAX_COLUMNS:
        raise Refusal(f"{source.name} has more than the limit of {layout.MAX_COLUMNS:,} columns.")
    table = Table(source, names, _parquet_blocks(source, parquet, len(names)), reading.max_rows)
    table.total_rows = parquet.metadata.num_rows
    return table


def _parquet_blocks(source: Source, parquet: Any, width: int) -> Iterator[Block]:
    line = 1
    with _damage_named(source):
        for batch in parquet.iter_batches(max(64, 2**18 // width), use_threads=False):
            if len(batch):
                columns = [_plain(column) for column in batch.columns]
                yield Block(columns, np.arange(line, line + len(batch)), "row")
            line += len(batch)


def _plain(cells: Array) -> Array:
    """Numbers and timestamps stay as they are, and whatever has a spelling becomes text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    kind = cells.type
    if pa.types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return pa.array(cells.cast(pa.int64()).to_numpy(zero_copy_only=False) / per_second)
    if pa.types.is_timestamp(kind):
        return cells.cast(pa.timestamp(kind.unit))  # In UTC, with no need of a table of zones.
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return cells
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:  # Lists, records and bytes.
        return cells


@contextmanager
def _damage_named(source: Source) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise Refusal(f"{source.name} is a damaged Parquet file: {error}") from None

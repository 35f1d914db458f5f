"""A stream of blocks with named columns, from a text or a Parquet file."""

import csv
import difflib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain

from kforward._base.errors import InputError
from kforward._cli import flags
from kforward._cli.interrupts import Interrupts
from kforward._cli.options import Reading
from kforward._cli.reading import decoding, layout
from kforward._cli.reading.delimited import Splitter
from kforward._cli.reading.source import Source, open_source
from kforward._table.block import Block, Header, joined
from kforward._table.cells import Cells
from kforward._table.choices import Spelling
from kforward._table.notes import Notes, listed, shown

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
# A column's name could begin with these letters, but no control character would follow.
_PARQUET = (b"PAR1\x15", b"PAR1\x00")
_FOREIGN = {
    b"PK\x03\x04": "a ZIP archive, an Excel workbook or a saved model",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"%PDF": "a PDF document",
    b"ARROW1": "an Arrow file",
    b"\x93NUMPY": "a NumPy array",
}


class Table(Header):
    """``wanted`` are names by which to recognise the header. The ``stack`` closes the file."""

    def __init__(
        self, reading: Reading, wanted: Sequence[str], interrupts: Interrupts, stack: ExitStack
    ) -> None:
        self.notes, self.interrupts, self._reading = Notes(flags.word), interrupts, reading
        self._source = source = stack.enter_context(open_source(reading.data, interrupts))
        self._ahead: deque[Block] = deque()
        self._limit, self._rows_read = reading.max_rows, 0
        self._delimiter = self._total_rows = None
        start = source.peek(8)
        for magic, what in _FOREIGN.items():
            if start.startswith(magic):
                raise InputError(f"{source.title} is {what}. Give a CSV, TSV or Parquet file.")
        if start.startswith(_PARQUET):
            from kforward._cli.reading.parquet import read_parquet  # A slow import.

            names, self._blocks, self._total_rows = read_parquet(source, stack)
        else:
            found, self._blocks = _read_text(source, reading, wanted, self.notes)
            names, self._delimiter = found.names, found.delimiter
            # Only the main thread can be woken from a pipe, and rows beyond a limit leave no notes.
            if source.size is not None and reading.max_rows is None:
                self._blocks = _read_ahead(self._blocks, stack.enter_context(ThreadPoolExecutor(1)))
        super().__init__(names, source.title, "file")

    def cells(self, habits: Mapping[str, str]) -> Cells:
        # Semicolons are the sign of a language in which a point may separate thousands.
        told, semicolons = self._reading, self._delimiter == ";"
        spelling = Spelling(told.decimal, told.date_order, told.missing or (), semicolons)
        return Cells(self, spelling, habits, self.notes)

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
            raise InputError(f"{self.title} has column names, but no rows.")
        return joined(self._ahead).cut(0, rows)

    def blocks(self) -> Iterator[Block]:
        while block := self._ahead.popleft() if self._ahead else self._read():
            yield block

    def expected_rows(self) -> int | None:
        total = self._total_rows
        if total is None and self._source.size:
            total = round(self._rows_read * self._source.size / self._source.position)
        return min(filter(None, (total, self._limit)), default=None)

    def require(self, name: str, flag: str) -> int:
        column = self.find(name)
        if column is None:
            names = list(filter(None, self.names))
            close = difflib.get_close_matches(name, names, n=1)
            hint = f"Did you mean {shown(close[0])}?" if close else f"It has {listed(names)}."
            if not close and any(text.lstrip("-").replace(".", "", 1).isdigit() for text in names):
                hint += " With --no-header, the columns are called 1, 2, 3 and so on."
            raise InputError(f"{flag}: {self.title} has no column {shown(name)}. {hint}")
        return column

    def places(self, values: Sequence[str] | None, flag: str) -> list[int]:
        """A value is one name or, if no column has that name, several with commas between them."""
        names = [n for v in values or () for n in (v.split(",") if self.find(v) is None else [v])]
        return list(dict.fromkeys(self.require(name, flag) for name in names))

    def kept(self) -> dict[str, int]:
        return {self.names[place]: place for place in self.places(self._reading.keep, "--keep")}


def _read_text(
    source: Source, reading: Reading, wanted: Sequence[str], notes: Notes
) -> tuple[layout.Layout, Iterator[Block]]:
    delimiter = _DELIMITER_NAMES.get(reading.delimiter or "", reading.delimiter)
    if delimiter is not None and not (delimiter.isascii() and len(delimiter.strip('"\r\n')) == 1):
        raise InputError(f"--delimiter must be one character, 'tab' or 'space'; got {delimiter!r}.")
    csv.field_size_limit(4 * decoding.MAX_LINE_BYTES)
    chunks = decoding.whole_lines(source.chunks(), reading.encoding, notes)
    head = b""
    for chunk in chunks:
        head += chunk
        if head.count(b"\n") >= layout.HEAD_RECORDS or len(head) > 2**20:
            break
    head = head.removeprefix("\ufeff".encode())  # A named encoding leaves the mark in.
    if head.lstrip().startswith((b'{"', b"[{", b"{\n", b"[\n", b"<?xml", b"<!DOC", b"<html")):
        raise InputError(f"{source.title} is JSON, XML or HTML. Give a CSV, TSV or Parquet file.")
    found = layout.find_layout(head.decode(), wanted, delimiter, not reading.no_header, notes)
    if found is None:
        raise InputError(f"{source.title} is empty.")
    rows = head.split(b"\n", found.lines_before_data)[-1]
    return found, Splitter(found, notes).blocks(chain([rows], chunks))


def _read_ahead(blocks: Iterator[Block], thread: ThreadPoolExecutor) -> Iterator[Block]:
    """Split the next chunk while this one is learned."""
    coming = thread.submit(next, blocks, None)
    while (block := coming.result()) is not None:
        coming = thread.submit(next, blocks, None)
        yield block

"""A stream of blocks with named columns, from a file of any format that we read."""

import csv
import difflib
import os
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain

import numpy as np

from kforward._base.errors import InputError
from kforward._cli import flags
from kforward._cli.interrupts import Interrupts
from kforward._cli.options import Learning, Reading
from kforward._cli.reading import decoding, layout
from kforward._cli.reading.delimited import Splitter
from kforward._cli.reading.source import Source, open_source
from kforward._table.choices import Spelling
from kforward._table.columns import Category
from kforward._table.notes import Notes, listed, shown
from kforward._table.schema import Schema
from kforward._table.text.block import Block, Header, Skip, joined
from kforward._table.text.cells import Cells
from kforward._table.text.numbers import cast_plain
from kforward._table.words import name_key

_ARFF = re.compile(rb"(?:[ \t]*(?:%.*)?\n)*[ \t]*@relation\s", re.I)
_LIBSVM = re.compile(
    rb"(?:[ \t]*(?:#.*|[-+.\de]+[ \t]*)?\n)*"  # Comments, and rows of zeros alone.
    rb"[ \t]*[-+.\de]+(?:[ \t]+(?:qid|\d+):[-+.\de]+)+[ \t]*[#\n]",
    re.I,
)
_CLOCK = re.compile(rb"\s\d\d?:[0-5]\d\s*$")
_LAYOUT_OPTIONS = ("no_header", "delimiter", "skip_lines", "header_line", "data_line")
_ROWS_OF_NO_DATA = 2**17  # The most that a sample waits through.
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
    """``wanted`` are names by which to recognise the header. The ``stack`` closes the file.

    ``schema`` is that of the saved model, if there is one.
    """

    def __init__(
        self,
        reading: Reading,
        wanted: Sequence[str],
        interrupts: Interrupts,
        stack: ExitStack,
        schema: Schema | None = None,
    ) -> None:
        self.notes, self.interrupts, self._reading = Notes(flags.word), interrupts, reading
        self.nominal: list[int] = []  # The columns that the file declares to be categories.
        self._ahead: deque[Block] = deque()
        self._limit, self._rows_read = reading.max_rows, 0
        self._learns, self._schema = isinstance(reading, Learning), schema
        self._source: Source | None = None
        self._delimiter: str | None = None
        self._total_rows: int | None = None
        self._zones: dict[int, str] = {}
        self._live = False  # A pipe whose rows are answered as they come.
        if reading.data != "-" and os.path.isdir(reading.data):
            from kforward._cli.reading.parquet import read_folder

            names, self._blocks, self._total_rows, self._zones = read_folder(reading.data)
            self._note_text_options()
        else:
            self._source = stack.enter_context(open_source(reading.data, interrupts))
            names = self._open(self._source, wanted, stack)
        super().__init__(names, self._source.title if self._source else reading.data, "file")
        self.zones = self._zones

    def _open(self, source: Source, wanted: Sequence[str], stack: ExitStack) -> list[str]:
        start, told = source.peek(8), self._reading
        for magic, what in _FOREIGN.items():
            if start.startswith(magic):
                raise InputError(f"{source.title} is {what}. Give a CSV, TSV or Parquet file.")
        if start.startswith(_PARQUET):
            from kforward._cli.reading.parquet import read_parquet  # A slow import.

            names, self._blocks, self._total_rows, self._zones = read_parquet(source, stack)
            self._note_text_options()
            return names
        self._live = source.size is None and not self._learns
        csv.field_size_limit(4 * decoding.MAX_LINE_BYTES)
        chunks = decoding.whole_lines(source.chunks(), told.encoding, self.notes)
        head = self._head(chunks, wanted)
        if head.lstrip().startswith((b'{"', b"[{", b"{\n", b"[\n", b"<?xml", b"<!DOC", b"<html")):
            raise InputError(
                f"{source.title} is JSON, XML or HTML. Give a CSV, TSV or Parquet file."
            )
        if self._is_own_format(head):
            return self._open_own_format(source, head, chunks, wanted, stack)
        found = layout.find_layout(head.decode(), wanted, told, self.notes)
        if found is None:
            raise InputError(f"{source.title} is empty.")
        self._delimiter = found.delimiter
        for column in self._schema.inputs if self._schema else ():
            if isinstance(column, Category) and name_key(column.name) == name_key(found.names[0]):
                found.comments &= not any(value.startswith("#") for value in column.values)
        self._blocks = Splitter(found, self.notes).blocks(chain([_rows(head, found)], chunks))
        # Only the main thread can be woken from a pipe, and rows beyond a limit leave no notes.
        if source.size is not None and told.max_rows is None:
            self._blocks = _read_ahead(self._blocks, stack.enter_context(ThreadPoolExecutor(1)))
        return found.names

    def _note_text_options(self) -> None:
        for name in (*_LAYOUT_OPTIONS, "encoding", "no_comments"):
            if getattr(self._reading, name):
                self.notes.add(f"{flags.flag(name)} has no effect on Parquet.")

    def _head(self, chunks: Iterator[bytes], wanted: Sequence[str]) -> bytes:
        told, head = self._reading, b""
        skipped = max(told.skip_lines or 0, told.header_line or 0, told.data_line or 0)
        for chunk in chunks:
            head = (head + chunk).removeprefix("\ufeff".encode())  # --encoding leaves the mark in.
            lines = head.count(b"\n") - skipped
            plain = lines - head.count(b"\n#") - head.count(b"\n%") if len(head) < 2**19 else lines
            if plain >= layout.HEAD_RECORDS or (lines > 0 and len(head) > 2**20):
                break
            if self._live and lines >= 0 and self._can_answer(head, wanted):
                break
        return head

    def _can_answer(self, head: bytes, wanted: Sequence[str]) -> bool:
        """Whether the model's columns and a first row have come."""
        if self._is_own_format(head):
            return True
        found = layout.find_layout(head.decode(), wanted, self._reading, Notes())
        if not (found and self._schema):
            return False
        header, inputs, rows = Header(found.names), self._schema.inputs, _rows(head, found)
        if len(found.names) < len(inputs) or any(header.find(name) is None for name in wanted):
            return False
        # Words alone may be a row of units, which only the next row shows.
        rows = re.sub(rb"(?m)^ *#.*|\n", b"", rows)
        words = re.search(rb"[^\s,;|\"]", rows) and not re.search(rb"(?i)\d|true|false", rows)
        return bool(rows) and (not words or all(isinstance(c, Category) for c in inputs))

    def _is_own_format(self, head: bytes) -> bool:
        libsvm = _LIBSVM.match(head)  # Unless it is a number and a time of day, with no header.
        return bool(
            _ARFF.match(head)
            or (libsvm and not (self._reading.no_header and _CLOCK.search(libsvm[0])))
        )

    def _open_own_format(
        self,
        source: Source,
        head: bytes,
        chunks: Iterator[bytes],
        wanted: Sequence[str],
        stack: ExitStack,
    ) -> list[str]:
        told, lines = self._reading, chain([head], chunks)
        for name in _LAYOUT_OPTIONS:
            if getattr(told, name):
                raise InputError(
                    f"{flags.flag(name)} does not apply to ARFF or libsvm. In libsvm the "
                    "columns are called target, 1, 2 and so on."
                )
        self._reading = replace(told, decimal=told.decimal or ".")
        if _ARFF.match(head):
            from kforward._cli.reading.arff import read_arff

            names, self._blocks, self.nominal = read_arff(lines, source.title)
            return names
        from kforward._cli.reading.libsvm import read_libsvm

        preview: Iterable[bytes] = [head]
        if self._schema:  # Its columns are settled, and those that the file lacks are 0.
            wanted = [*wanted, *(column.name for column in self._schema.inputs)]
        elif source.size is not None and told.data != "-":  # The highest index may be anywhere.
            again = stack.enter_context(open_source(told.data, self.interrupts))
            preview = decoding.whole_lines(again.chunks(), told.encoding, Notes())
        names, self._blocks = read_libsvm(lines, preview, wanted, self.notes)
        return names

    def cells(self, habits: Mapping[str, str]) -> Cells:
        told = self._reading
        spelling = Spelling(
            told.decimal,
            told.date_order,
            told.missing or (),
            # Semicolons are the sign of a language in which a point may separate thousands.
            self._delimiter == ";",
            self.places(told.duration, "--duration"),
            self.places(told.time_of_day, "--time-of-day"),
            told.totals,
        )
        return Cells(self, spelling, habits, self.notes)

    def _read(self) -> Block | None:
        if self._rows_read == self._limit or (block := next(self._blocks, None)) is None:
            return None
        if self._learns:
            block = block.skipping(block.empty_rows(), Skip.EMPTY)
        counts = block.skips == 0  # Rows of no data take nothing from a limit or a sample.
        if self._limit and len(last := np.flatnonzero(counts)[self._limit - self._rows_read - 1 :]):
            block = block.cut(0, last[0] + 1)
        self._rows_read += int(np.count_nonzero(counts[: len(block)]))
        return block

    def sample(self, rows: int) -> Block:
        """The first rows of data, which stay in the stream. A live pipe is not kept waiting."""
        needed, room = 1 if self._live else rows, rows + _ROWS_OF_NO_DATA
        while self._rows_read < needed and room > 0 and (block := self._read()):
            self._ahead.append(block)
            room -= len(block)
        if not self._ahead or not len(sample := joined(self._ahead).data()):
            raise InputError(f"{self.title} has column names, but no rows.")
        return sample.cut(0, rows)

    def blocks(self) -> Iterator[Block]:
        while block := self._ahead.popleft() if self._ahead else self._read():
            yield block

    def expected_rows(self) -> int | None:
        total = self._total_rows
        if total is None and self._source and self._source.size:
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


def _rows(head: bytes, found: layout.Layout) -> bytes:
    return head.split(b"\n", found.lines_before_data)[-1]


def _read_ahead(blocks: Iterator[Block], thread: ThreadPoolExecutor) -> Iterator[Block]:
    """Split the next chunk while this one is learned, and read its numbers until it is wanted."""
    wanted = threading.Event()

    def prepare() -> Block | None:
        if (block := next(blocks, None)) is None:
            return None
        for column, cells in enumerate(block.columns):
            if wanted.is_set():  # The learner does the rest itself.
                break
            block.cast[column] = cells, cast_plain(cells)
        return block

    coming = thread.submit(prepare)
    while True:
        wanted.set()
        if (block := coming.result()) is None:
            return
        wanted.clear()
        coming = thread.submit(prepare)
        yield block

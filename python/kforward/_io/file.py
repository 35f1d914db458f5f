"""A stream of blocks with named columns, from a file of any format that we read."""

import csv
import difflib
import os
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from kforward._base.errors import InputError, Setting
from kforward._io import decoding, dialect
from kforward._io.block import Block, Header, Skip, joined
from kforward._io.delimited import Splitter
from kforward._io.numbers import cast_plain
from kforward._io.options import ReadOptions
from kforward._io.source import ByteSource, InputCut, Waiter, open_source
from kforward._table import inference
from kforward._table.columns import Category
from kforward._table.notes import Notes, listed, shown
from kforward._table.schema import Schema

_ARFF = re.compile(rb"(?:[ \t]*(?:%.*)?\n)*[ \t]*@relation\s", re.I)
_LIBSVM = re.compile(
    rb"(?:[ \t]*(?:#.*|[-+.\de]+[ \t]*)?\n)*"  # Comments, and rows of zeros alone.
    rb"[ \t]*[-+.\de]+(?:[ \t]+(?:qid|\d+):[-+.\de]+)+[ \t]*[#\n]",
    re.I,
)
_CLOCK = re.compile(rb"\s\d\d?:[0-5]\d\s*$")
_SAMPLE_CELLS = 2_000_000
_LINE_OPTIONS = ("skip_lines", "header_line", "data_line")
_DIALECT_OPTIONS = ("no_header", "delimiter", *_LINE_OPTIONS)
_SAVED_OPTIONS = (*_DIALECT_OPTIONS, "encoding", "no_comments", "totals", "on_missing")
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


class TableFile(Header):
    """The ``stack`` closes it.

    ``wanted`` are names by which to recognise the header, and ``schema`` is that of the saved
    model, if there is one. A ``live`` pipe is not kept waiting for more rows than it has sent.
    """

    def __init__(
        self,
        path: str,
        options: ReadOptions,
        wanted: Sequence[str],
        notes: Notes,
        stack: ExitStack,
        wait_for: Waiter,
        schema: Schema | None = None,
        live: bool = False,
        keeps_empty_rows: bool = False,
    ) -> None:
        self.notes, self.schema = notes, schema
        self._path, self._wanted, self._stack, self._wait_for = path, wanted, stack, wait_for
        self._live, self._keeps_empty_rows = live, keeps_empty_rows
        self._saved = schema.file_options if schema else {}
        self.options = replace(
            options,
            totals=options.totals or self._saved.get("totals"),
            on_missing=options.on_missing or self._saved.get("on_missing"),
        )
        self.nominal: list[int] = []  # The columns that the file declares to be categories.
        self.zones: dict[int, str] = {}  # Of typed columns of times, whose cells are in UTC.
        self.delimiter: str | None = None
        self.has_comments = False
        self._ahead: deque[Block] = deque()
        self._rows_read = 0
        self._source: ByteSource | None = None
        self._total_rows: int | None = None
        if path != "-" and os.path.isdir(path):
            from kforward._io.parquet import read_folder

            names = self._take_parquet(*read_folder(path))
        else:
            self._source = stack.enter_context(open_source(path, wait_for))
            names = self._open(self._source)
        super().__init__(names, self._source.title if self._source else path)
        self.durations = self.places(options.duration, "--duration")
        self.times_of_day = self.places(options.time_of_day, "--time-of-day")
        self.sample_size = min(inference.SAMPLE_ROWS, _SAMPLE_CELLS // len(names))

    def options_to_save(self) -> dict[str, str]:
        """A later file is read with them, unless it shows that they do not fit it."""
        told = {name: getattr(self.options, name) for name in _SAVED_OPTIONS}
        if (told["encoding"] or "").lower().startswith("utf"):  # Those show themselves.
            del told["encoding"]
        told["delimiter"] = told["delimiter"] and self.delimiter
        lines = _LINE_OPTIONS * any(map(told.get, _LINE_OPTIONS))  # They count together.
        kept = {name: value for name, value in self._saved.items() if name not in lines}
        return kept | {name: str(value) for name, value in told.items() if value}

    def _open(self, source: ByteSource) -> list[str]:
        start = source.peek(8)
        for magic, what in _FOREIGN.items():
            if start.startswith(magic):
                raise InputError(f"{source.title} is {what}. Give a CSV, TSV or Parquet file.")
        if start.startswith(_PARQUET):
            from kforward._io.parquet import read_parquet  # A slow import.

            return self._take_parquet(*read_parquet(source, self._stack))
        self._live &= source.size is None
        csv.field_size_limit(4 * decoding.MAX_LINE_BYTES)
        chunks = self._lines(source)
        head = self._head(chunks)
        if head.lstrip().startswith((b'{"', b"[{", b"{\n", b"[\n", b"<?xml", b"<!DOC", b"<html")):
            raise InputError(
                f"{source.title} is JSON, XML or HTML. Give a CSV, TSV or Parquet file."
            )
        if self._is_own_format(head):
            return self._open_own_format(source, head, chunks)
        if (found := self._dialect(head, self.notes)) is None:
            raise InputError(f"{source.title} is empty.")
        self.delimiter = found.delimiter
        self.has_comments = not self._text_options().no_comments
        splitter = Splitter(found, self.has_comments, self.notes)
        self._blocks = splitter.blocks(chain([_rows(head, found)], chunks))
        # Only the main thread can be woken from a pipe, and rows beyond a limit leave no notes.
        if source.size is not None and self.options.max_rows is None:
            thread = self._stack.enter_context(ThreadPoolExecutor(1))
            self._blocks = _read_ahead(self._blocks, thread)
        return found.names

    def _take_parquet(
        self, names: list[str], blocks: Iterator[Block], rows: int, zones: dict[int, str]
    ) -> list[str]:
        self._blocks, self._total_rows, self.zones, self._live = blocks, rows, zones, False
        for name in (*_DIALECT_OPTIONS, "encoding", "no_comments"):
            if getattr(self.options, name):
                self.notes.add(Setting(name), " has no effect on Parquet.")
        return names

    def _lines(self, source: ByteSource) -> Iterator[bytes]:
        chunks, start = source.chunks(), b""
        with suppress(InputCut):  # The input ends there.
            start = next(chunks, b"")
        encoding = self.options.encoding or decoding.detect_encoding(start)
        if encoding == "cp1252" and not self.options.encoding:
            encoding = self._saved.get("encoding", encoding)  # All code pages look alike.
            if "encoding" not in self._saved:
                guess = "The file is not UTF-8, and was read as Windows-1252."
                self.notes.add(f"{guess} --encoding names another.")
        return decoding.whole_lines(chain([start], chunks), encoding)

    def _text_options(self) -> ReadOptions:
        told = self.options
        no_header = told.no_header or ("no_header" in self._saved and not told.header_line)
        no_comments = told.no_comments or "no_comments" in self._saved
        return replace(told, no_header=no_header, no_comments=no_comments)

    def _dialect(self, head: bytes, notes: Notes) -> dialect.Dialect | None:
        text, told = head.decode(), self._text_options()
        find = partial(
            dialect.find_dialect, text, self._wanted, likely=self._saved.get("delimiter", "")
        )
        if self._saved_lines() and not any(getattr(told, name) for name in _LINE_OPTIONS):
            with suppress(InputError):
                found = find(remembered := replace(told, **self._saved_lines()), Notes())
                told = remembered if found and dialect.fits(text, found, self._wanted) else told
        return find(told, notes)

    def _saved_lines(self) -> dict[str, Any]:
        return {name: int(text) for name, text in self._saved.items() if name in _LINE_OPTIONS}

    def _head(self, chunks: Iterator[bytes]) -> bytes:
        head, skipped = b"", max(getattr(self.options, name) or 0 for name in _LINE_OPTIONS)
        skipped = max([skipped, *self._saved_lines().values()]) if not self._live else skipped
        for chunk in chunks:
            head = (head + chunk).removeprefix("\ufeff".encode())  # --encoding leaves the mark in.
            lines = decoding.count_lines(head) - skipped
            plain = lines - head.count(b"\n#") - head.count(b"\n%") if len(head) < 2**19 else lines
            if plain >= dialect.HEAD_RECORDS or (lines > 0 and len(head) > 2**20):
                break
            if self._live and lines >= 0 and self._can_answer(head):
                break
        return head

    def _can_answer(self, head: bytes) -> bool:
        """Whether the model's columns and a first row have come."""
        if self._is_own_format(head):
            return True
        if not ((found := self._dialect(head, Notes())) and self.schema):
            return False
        header, inputs, rows = Header(found.names), self.schema.inputs, _rows(head, found)
        if len(found.names) < len(inputs) or None in map(header.find, self._wanted):
            return False
        # Words alone may be a row of units, which only the next row shows.
        rows = re.sub(rb"(?m)^ *#.*|\n", b"", rows)
        words = re.search(rb"[^\s,;|\"]", rows) and not re.search(rb"(?i)\d|true|false", rows)
        return bool(rows) and (not words or all(isinstance(c, Category) for c in inputs))

    def _is_own_format(self, head: bytes) -> bool:
        libsvm = _LIBSVM.match(head)  # Unless it is a number and a time of day, with no header.
        is_table = libsvm and self._text_options().no_header and _CLOCK.search(libsvm[0])
        return bool(_ARFF.match(head) or (libsvm and not is_table))

    def _open_own_format(self, source: ByteSource, head: bytes, rest: Iterator[bytes]) -> list[str]:
        told, lines, wanted = self.options, chain([head], rest), self._wanted
        for name in _DIALECT_OPTIONS:
            if getattr(told, name):
                advice = "In libsvm the columns are called target, 1, 2 and so on."
                raise InputError(Setting(name), f" does not apply to ARFF or libsvm. {advice}")
        self.options = replace(told, decimal=told.decimal or ".")
        if _ARFF.match(head):
            from kforward._io.arff import read_arff

            names, self._blocks, self.nominal = read_arff(lines, source.title)
            return names
        from kforward._io.libsvm import read_libsvm

        preview: Iterable[bytes] = [head]
        if self.schema:  # Its columns are settled, and those that the file lacks are 0.
            wanted = [*wanted, *(column.name for column in self.schema.inputs)]
        elif source.size is not None and self._path != "-":  # The highest index may be anywhere.
            preview = self._lines(
                self._stack.enter_context(open_source(self._path, self._wait_for))
            )
        notes = self.notes if self.schema else None
        names, self._blocks = read_libsvm(lines, preview, wanted, notes)
        return names

    def _read(self) -> Block | None:
        limit = self.options.max_rows
        if self._rows_read == limit or (block := next(self._blocks, None)) is None:
            return None
        if not self._keeps_empty_rows and len(block.columns) > 1:
            block = block.skipping(block.empty_rows(), Skip.EMPTY)
        counts = block.skips == 0  # Rows of no data take nothing from a limit or a sample.
        if limit and len(last := np.flatnonzero(counts)[limit - self._rows_read - 1 :]):
            block = block.cut(0, last[0] + 1)
        self._rows_read += int(np.count_nonzero(counts[: len(block)]))
        return block

    def sample(self) -> Block:
        """The first rows of data, which stay in the stream."""
        needed, left = 1 if self._live else self.sample_size, self.sample_size + _ROWS_OF_NO_DATA
        while self._rows_read < needed and left > 0 and (block := self._read()):
            self._ahead.append(block)
            left -= len(block)
        if not self._ahead or not len(sample := (rows := joined(self._ahead)).only(rows.usable)):
            raise InputError(f"{self.title} has column names, but no rows.")
        return sample.cut(0, self.sample_size)

    def blocks(self) -> Iterator[Block]:
        while block := self._ahead.popleft() if self._ahead else self._read():
            yield block

    def expected_rows(self) -> int | None:
        total = self._total_rows
        if total is None and self._source and self._source.size:
            total = round(self._rows_read * self._source.size / self._source.position)
        return min(filter(None, (total, self.options.max_rows)), default=None)

    def require(self, name: str, flag: str) -> int:
        if (place := self.find(name)) is None:
            names = list(filter(None, self.names))
            close = difflib.get_close_matches(name, names, n=1)
            hint = f"Did you mean {shown(close[0])}?" if close else f"It has {listed(names)}."
            if not close and any(text.lstrip("-").replace(".", "", 1).isdigit() for text in names):
                hint += " With --no-header, the columns are called 1, 2, 3 and so on."
            raise InputError(f"{flag}: {self.title} has no column {shown(name)}. {hint}")
        return place

    def places(self, values: Sequence[str] | None, flag: str) -> list[int]:
        """A value is one name or, if no column has that name, several with commas between them."""
        names = [n for v in values or () for n in (v.split(",") if self.find(v) is None else [v])]
        return list(dict.fromkeys(self.require(name, flag) for name in names))


def _rows(head: bytes, found: dialect.Dialect) -> bytes:
    return head.split(b"\n", found.lines_before_data)[-1]


def _read_ahead(blocks: Iterator[Block], thread: ThreadPoolExecutor) -> Iterator[Block]:
    """Split the next chunk while this one is learned, and read its numbers until it is wanted."""
    wanted = threading.Event()

    def prepare() -> Block | None:
        if (block := next(blocks, None)) is None:
            return None
        for place, cells in enumerate(block.columns):
            if wanted.is_set():  # The learner does the rest itself.
                break
            block.cast[place] = cells, cast_plain(cells)
        return block

    coming = thread.submit(prepare)
    while True:
        wanted.set()
        if (block := coming.result()) is None:
            return
        wanted.clear()
        coming = thread.submit(prepare)
        yield block

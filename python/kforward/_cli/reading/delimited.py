"""From lines of text to blocks of cells.

Arrow parses every chunk in which each line is one row. It cannot say on which line a row is, so
the csv module takes the other chunks: those with empty or odd lines, or line breaks inside quotes.
"""

import csv
import io
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kforward._base.errors import InputError
from kforward._cli.reading.decoding import MAX_LINE_BYTES, count_lines
from kforward._cli.reading.layout import Layout, is_remark
from kforward._table.block import Block, as_mask
from kforward._table.notes import Notes, counted, shown
from kforward._table.words import tidy

_TOTALS = re.compile(rb"\W*(grand total|totals?|sum|summe|gesamt)\s*:?\"?\s*[,;|\t]", re.I)


class Splitter:
    def __init__(self, layout: Layout, notes: Notes) -> None:
        self._layout, self._notes = layout, notes
        self._width = len(layout.names)
        # A separator at the end of the header need not be on every row.
        self._least = max((n + 1 for n, name in enumerate(layout.names) if name), default=1)
        self._line = layout.lines_before_data + 1
        pa.enable_signal_handlers(False)  # Arrow would turn Ctrl-C into an error in mid-chunk.

    def blocks(self, chunks: Iterator[bytes]) -> Iterator[Block]:
        held = totals = b""
        for chunk in chunks:
            text, totals = self._without_totals(held + totals + chunk)
            block, held = self._split(text)
            if len(held) > MAX_LINE_BYTES:
                break
            if len(block):
                yield block
        if held:
            raise InputError(f"Line {self._line} opens a quote that is never closed.")
        if totals:
            row = shown(totals.decode().splitlines()[0])
            self._notes.add(f"Line {self._line} was skipped as a row of totals: {row}.")

    def _without_totals(self, text: bytes) -> tuple[bytes, bytes]:
        """Hold back a last row that is called a total, until it is known whether others follow."""
        end = len(text)
        while end and text[end - 1] in b"\n\t ,;|":
            end -= 1
        start = text.rfind(b"\n", 0, end) + 1
        return (text[:start], text[start:]) if _TOTALS.match(text, start) else (text, b"")

    def _split(self, text: bytes) -> tuple[Block, bytes]:
        """The rows, and the text of a last one whose quote is still open."""
        block = self._split_regular(text)
        return self._split_carefully(text) if block is None else (block, b"")

    def _split_regular(self, text: bytes) -> Block | None:
        delimiter = self._layout.delimiter
        # Arrow sees a quote only at the very start of a cell.
        padded = b'"' in text and (b' "' in text and re.search(rb'(?m)(^|[,;|\t]) +"', text))
        if padded or delimiter == " " or not text:
            return None
        names = [str(n) for n in range(self._width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(text) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != count_lines(text):
            return None
        columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        if "\n" in (columns[-1][-1].as_py() or "") or self._has_rows_without_data(columns):
            return None
        self._line += len(table)
        return Block(columns, np.arange(self._line - len(table), self._line), "line")

    def _has_rows_without_data(self, columns: list[pa.Array]) -> bool:
        """Whether a row may be empty, or the header again. The first column mostly settles it."""
        suspects = np.ones(len(columns[0]), bool)
        for name, cells in zip(self._layout.names, columns, strict=True):
            bare = pc.utf8_trim(cells, " \t\ufeff")
            suspects &= ~as_mask(pc.and_(pc.not_equal(bare, ""), pc.not_equal(bare, name)))
            if not suspects.any():
                return False
        return True

    def _split_carefully(self, text: bytes) -> tuple[Block, bytes]:
        source = io.StringIO(text.decode()).readlines()
        # An open quote swallows the extra line.
        reader = csv.reader(
            [*source, "end"], delimiter=self._layout.delimiter, skipinitialspace=True
        )
        rows, lines, done = [], [], 0
        for cells in reader:
            if reader.line_num > len(source):
                break
            if self._is_data(cells, self._line + done):
                rows.append(cells[: self._width] + [""] * (self._width - len(cells)))
                lines.append(self._line + done)
                if reader.line_num > done + 1:  # Two stray quotes would look just the same.
                    self._notes.count("Rows with line breaks in quotes", 1, f"line {lines[-1]}")
            done = reader.line_num
        self._line += done
        columns = [
            pa.array([cell or None for cell in column], pa.string())
            for column in zip(*rows, strict=True)
        ]
        return Block(columns, np.array(lines, np.int64), "line"), "".join(source[done:]).encode()

    def _is_data(self, cells: list[str], line: int) -> bool:
        names = self._layout.names
        if not "".join(cells).strip(" \t\x1a"):
            return False
        if len(cells) < self._least or "".join(cells[self._width :]).strip():
            text = shown(self._layout.delimiter.join(cells))
            if is_remark(cells):
                self._notes.count("Comment lines skipped", 1, f"line {line}: {text}")
                return False
            advice = "Complete or remove it."
            if len(cells) > self._width:
                advice = f"Put quotes around cells that contain {self._layout.delimiter!r}."
            raise InputError(
                f"Line {line} has {counted(len(cells), 'cell')}, but the table has "
                f"{counted(self._least, 'column')}: {text}. {advice}"
            )
        may_be_header = self._layout.has_header and names[0] in cells[0]
        if may_be_header and all(tidy(a) == b for a, b in zip(cells, names, strict=False)):
            self._notes.count("Repeated headers skipped", 1, f"line {line}")
            return False
        return True

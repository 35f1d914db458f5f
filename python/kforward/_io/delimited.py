"""From lines of text to blocks of cells.

Arrow parses every chunk in which each line is one row. It cannot say on which line a row is, so
the csv module takes the other chunks: those with empty or odd lines, or line breaks inside quotes.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kforward._base.errors import InputError
from kforward._io.block import Block, as_mask
from kforward._io.decoding import MAX_LINE_BYTES, count_lines
from kforward._io.dialect import Dialect, is_comment, is_number, without_remark
from kforward._table.notes import Notes, counted, shown
from kforward._table.words import tidy

_PROSE = re.compile(r"\s*#+(\s|$)")


def text_block(rows: Sequence[Sequence[str | None]], lines: Sequence[int]) -> Block:
    columns = [
        pa.array([c or None for c in cells], pa.string()) for cells in zip(*rows, strict=True)
    ]
    return Block(columns, np.array(lines, np.int64), "line")


def _is_prose(cells: Sequence[str]) -> bool:
    """Of a line that starts with #. Prose has a space after that, and no cell of a number."""
    has_number = any(is_number(cell.strip()) for cell in cells[1:])
    return cells[0] == "#" or bool(_PROSE.match(cells[0]) and not has_number)


class Splitter:
    """With ``comments``, it drops the lines that start with # and are not shaped like rows."""

    def __init__(self, dialect: Dialect, comments: bool, notes: Notes) -> None:
        self._dialect, self._comments, self._notes = dialect, comments, notes
        self._width = len(dialect.names)
        # A separator at the end of the header need not be on every row.
        self._least = max((n + 1 for n, name in enumerate(dialect.names) if name), default=1)
        self._line = dialect.lines_before_data + 1
        self._blank_lines: list[int] = []
        pa.enable_signal_handlers(False)  # Arrow would turn Ctrl-C into an error in mid-chunk.

    def blocks(self, chunks: Iterator[bytes]) -> Iterator[Block]:
        held = b""
        for chunk in chunks:
            block, held = self._split(held + chunk)
            if len(held) > MAX_LINE_BYTES:
                break
            if len(block):
                yield block
        if held:
            raise InputError(f"Line {self._line} opens a quote that is never closed.")

    def _split(self, text: bytes) -> tuple[Block, bytes]:
        """The rows, and the text of a last one whose quote is still open."""
        block = self._split_regular(text)
        return self._split_carefully(text) if block is None else (block, b"")

    def _split_regular(self, text: bytes) -> Block | None:
        delimiter, quoted = self._dialect.delimiter, b'"' in text
        # Arrow sees a quote only at the very start of a cell.
        padded = quoted and (b' "' in text and re.search(rb'(?m)(^|[,;|\t]) +"', text))
        if padded or delimiter == " " or not text or self._blank_lines:
            return None
        names = [str(n) for n in range(self._width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(text) + 1
                ),
                pyarrow.csv.ParseOptions(  # It is quicker if it need not look for quotes.
                    delimiter=delimiter, quote_char=quoted and '"', ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if quoted and len(table) != count_lines(text):
            return None
        columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        if "\n" in (columns[-1][-1].as_py() or "") or self._has_rows_without_data(columns):
            return None
        may_have_prose = self._comments and b"#" in text
        if (
            may_have_prose
            and as_mask(pc.match_substring_regex(columns[0], f"^{_PROSE.pattern}")).any()
        ):
            return None
        self._line += len(table)
        return Block(columns, np.arange(self._line - len(table), self._line), "line")

    def _has_rows_without_data(self, columns: list[pa.Array]) -> bool:
        """Whether a row may be empty, or the header again. The first column mostly settles it."""
        suspects = np.ones(len(columns[0]), bool)
        for name, cells in zip(self._dialect.names, columns, strict=True):
            # As signed bytes, the byte order mark too comes before the space.
            padded = np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=127) <= ord(" ")
            bare = pc.utf8_trim(cells, " \t\ufeff") if padded else cells
            suspects &= ~as_mask(pc.and_(pc.not_equal(bare, ""), pc.not_equal(bare, name)))
            if not suspects.any():
                return False
        return True

    def _split_carefully(self, text: bytes) -> tuple[Block, bytes]:
        delimiter, spaced = self._dialect.delimiter, self._dialect.delimiter == " "
        source = io.StringIO((text.replace(b"\t", b" ") if spaced else text).decode()).readlines()
        rows: list[list[str]] = []
        lines: list[int] = []
        done = 0

        def unquoted_comments() -> Iterator[str]:
            for n, line in enumerate(source):
                is_stray = n == done and (_PROSE.match(line) or line.count('"') % 2)
                yield line.replace('"', "") if is_stray and self._is_comment(line) else line
            yield "end"  # An open quote swallows the extra line.

        has_hash = b"#" in text
        feed = unquoted_comments() if has_hash else [*source, "end"]
        reader = csv.reader(feed, delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            if reader.line_num > len(source):
                break
            line, comment = self._line + done, has_hash and self._is_comment(source[done])
            if self._width == 1 and not source[done].strip(" \t\x1a\n"):
                self._blank_lines.append(line)  # That is a lone column's gap, unless it comes last.
            elif (row := self._row(cells, line, comment)) is not None:
                if self._blank_lines:
                    rows += [[""]] * len(self._blank_lines)
                    lines, self._blank_lines = lines + self._blank_lines, []
                rows.append(row + [""] * (self._width - len(row)))
                lines.append(line)
                if reader.line_num > done + 1:  # Two stray quotes would look just the same.
                    self._notes.count("Rows with line breaks in quotes", 1, f"line {line}")
            done = reader.line_num
        self._line += done
        return text_block(rows, lines), "".join(source[done:]).encode()

    def _is_comment(self, line: str) -> bool:
        return self._comments and is_comment(line, self._dialect.delimiter)

    def _row(self, cells: list[str], line: int, comment: bool) -> list[str] | None:
        """Its cells, or None for a line that is no row."""
        names, delimiter = self._dialect.names, self._dialect.delimiter
        if not "".join(cells).strip(" \t\x1a"):
            return [] if self._width == 1 or (len(cells) > 1 and delimiter != " ") else None
        if len(cells) > self._width:
            cells = without_remark(cells, self._width)
        fits = len(cells) >= self._least and not "".join(cells[self._width :]).strip()
        may_be_header = self._dialect.has_header and names[0] in cells[0]
        if may_be_header and fits and all(tidy(a) == b for a, b in zip(cells, names, strict=False)):
            self._notes.count("Repeated headers skipped", 1, f"line {line}")
            return None
        if fits and not (comment and _is_prose(cells)):
            return cells[: self._width]
        text = shown(delimiter.join(cells))
        if comment or cells[0].lstrip().startswith(("#", "```")):
            self._notes.count("Comment lines skipped", 1, f"line {line}: {text}")
            return None
        # Between spaces a gap has no cell, so the cells after it would be in the wrong columns.
        if len(cells) < self._least and delimiter != " ":
            what = "Rows with fewer cells than the header, whose last columns were left empty"
            self._notes.count(what, 1, f"line {line}: {text}")
            return cells
        advice = "Complete or remove it."
        if len(cells) > self._width:
            advice = f"Put quotes around cells that contain {delimiter!r}."
        raise InputError(
            f"Line {line} has {counted(len(cells), 'cell')}, but the table has "
            f"{counted(self._least, 'column')}: {text}. {advice}"
        )

"""Where the header of a text table is, and what separates its cells.

This is by hand because the names that the header should have are the best evidence, and no sniffer
takes them: those of csv, CleverCSV and DuckDB all choose the comma in a tab-separated file with
decimal commas and commas in its names, and DuckDB's takes a padded title for the header.
"""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from kforward._base.errors import InputError
from kforward._table.notes import Notes, shown
from kforward._table.words import Missing, name_key, tidy

HEAD_RECORDS = 60
MAX_COLUMNS = 10_000

# Commas and spaces also occur inside cells, so the others win a tie.
_DELIMITERS = "\t;|, "
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)(e[-+]?\d+)?", re.I)


@dataclass
class Layout:
    delimiter: str
    names: list[str]
    lines_before_data: int
    has_header: bool = True


@dataclass
class _Record:
    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def is_remark(cells: Sequence[str]) -> bool:
    """A comment, or the fence of a Markdown code block."""
    return bool(cells) and cells[0].lstrip().startswith(("#", "```"))


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _records(head: str, delimiter: str) -> list[_Record]:
    reader = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True)
    records, line = [], 1
    for cells in islice(reader, 4 * HEAD_RECORDS):
        if len(cells) > MAX_COLUMNS:
            cells = cells[: MAX_COLUMNS + 1]
        record = _Record(line, reader.line_num, [tidy(cell) for cell in cells])
        line = reader.line_num + 1
        if record.filled and not record.cells[0].startswith("```"):
            records.append(record)
        if len(records) == HEAD_RECORDS:
            break
    return records


def _find_header(records: list[_Record], wanted: set[str]) -> tuple[int, int]:
    """The header's place among the records, and how many of the wanted names it has."""
    widths = sorted(record.filled for record in records[len(records) // 2 :])
    usual = widths[len(widths) // 2]
    candidates: list[tuple[int, bool, int]] = []
    run = 0  # The full rows just above: after two of them, a wanted name is only a value.
    for place, record in enumerate(records):
        hits = len(wanted.intersection(map(name_key, record.cells)))
        # One name may be absent, above a dataframe's index.
        full = record.filled >= usual or (record.filled == usual - 1 and not record.cells[0])
        run *= place > 0 and records[place - 1].last_line + 1 == record.line
        candidates.append((hits * (run < 2), full, -place))
        run = (run + 1) * full
        if full and record.filled > 2 and any(map(_is_number, record.cells)):
            break  # This is data, unless it is the header: no later line can be.
    hits, _, place = max(candidates)
    return -place, hits


def _merit(records: list[_Record], delimiter: str, wanted: set[str]) -> tuple[bool, bool, float]:
    place, hits = _find_header(records, wanted)
    header, rows = records[place], records[place + 1 :]
    width = len(header.cells)
    fitting = sum(
        len(row.cells) >= header.filled and not any(row.cells[width:]) for row in rows
    ) / max(1, len(rows))
    splits = width > 1 and (delimiter != " " or fitting == 1)
    return hits > 0, splits, fitting


def _holds_units(row: _Record, later: list[_Record]) -> bool:
    """Whether a row has words, and no number, in the columns where later rows have numbers."""
    gaps = Missing()
    cells = [
        cell
        for column, cell in enumerate(row.cells)
        if 2 * sum(_is_number("".join(r.cells[column : column + 1])) for r in later) > len(later)
    ]
    words = [cell for cell in cells if not gaps.among_values(cell)]
    if not words or any(re.match(r"\W{0,2}\d", word) for word in words):
        return False
    return len(cells) > 1 or words[0][0] in "(["


def find_layout(
    head: str, wanted: Sequence[str], delimiter: str | None, has_header: bool, notes: Notes
) -> Layout | None:
    """``wanted`` are names that the header should have. None means that there is only space."""
    hint = re.match(r'"?sep=(.)"?\n', head, re.I)
    if hint:
        head, delimiter = head[hint.end() - 1 :], delimiter or hint[1]
    keys = {name_key(tidy(name)) for name in wanted} if has_header else set()
    readings = {d: _records(head, d) for d in delimiter or _DELIMITERS}
    if not all(readings.values()):
        return None
    merits = {d: _merit(records, d, keys) for d, records in readings.items()}
    delimiter = max(merits, key=merits.__getitem__)
    records = readings[delimiter]
    place, _ = _find_header(records, keys)
    header = records[place]
    if len(header.cells) > MAX_COLUMNS:
        raise InputError(f"Line {header.line} has more than the limit of {MAX_COLUMNS:,} columns.")
    if place:
        above = delimiter.join(filter(None, records[0].cells))
        notes.count(
            "Lines skipped above the table", place, f"line {records[0].line}: {shown(above)}"
        )
    if not has_header:
        names = [str(n + 1) for n in range(len(header.cells))]
        return Layout(delimiter, names, header.line - 1, has_header=False)
    numbered = [cell for cell in header.cells if cell] == [str(n) for n in range(header.filled)]
    if all(map(_is_number, filter(None, header.cells))) and not numbered:
        raise InputError(
            f"Line {header.line} holds numbers where the column names should be. With "
            "--no-header, the columns are called 1, 2, 3 and so on."
        )
    end, rows = header.last_line, records[place + 1 :]
    if len(rows) > 1 and rows[0].cells != header.cells and _holds_units(rows[0], rows[1:]):
        end, units = rows[0].last_line, delimiter.join(rows[0].cells)
        notes.add(f"Line {rows[0].line} was skipped as a row of units: {shown(units)}.")
    return Layout(delimiter, header.cells, end)

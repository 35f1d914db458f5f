"""Where the header of a text table is, and what separates its cells.

This is by hand because the names that the header should have are the best evidence, and no sniffer
takes them: those of csv, CleverCSV and DuckDB all choose the comma in a tab-separated file with
decimal commas and commas in its names, and DuckDB's takes a padded title for the header.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from kforward._base.errors import InputError
from kforward._io.block import starts_like_comment
from kforward._io.options import ReadOptions
from kforward._table.notes import Notes, shown
from kforward._table.words import USUAL_SPELLING, name_key, tidy

HEAD_RECORDS = 60
HEAD_COMMENTS = 1000
MAX_COLUMNS = 10_000

# Commas and spaces also occur inside cells, so the others win a tie.
_DELIMITERS = "\t;|, "
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)(e[-+]?\d+)?", re.I)
_SEVERAL_NUMBERS = re.compile(r"(?![-+]?\d{1,3}( \d{3})+([.,]\d+)?$)[-+]?[\d.]+( [-+]?[\d.]+)+$")


@dataclass
class Dialect:
    delimiter: str
    names: list[str]
    lines_before_data: int
    has_header: bool = True


@dataclass
class _Record:
    line: int
    last_line: int
    cells: list[str]
    comment: bool
    quoted: bool = False  # Its first cell is.

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def is_comment(line: str, delimiter: str) -> bool:
    return starts_like_comment(line.partition(delimiter)[0])


def without_remark(cells: list[str], width: int) -> list[str]:
    """A row that is too long only by what follows a # at its end."""
    marked = cells[width].startswith("#") or cells[width - 1].endswith("#")
    return cells[:width] if marked and not USUAL_SPELLING.is_missing_word(cells[width]) else cells


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _records(lines: list[str], delimiter: str) -> list[_Record]:
    source = [
        line.replace("\t", " ").strip(" \n") + "\n" if delimiter == " " else line for line in lines
    ]
    reader = csv.reader(
        # A stray quote in a comment must not swallow the table.
        (
            s.replace('"', "") if is_comment(s, delimiter) and s.count('"') % 2 else s
            for s in source
        ),
        delimiter=delimiter,
        skipinitialspace=True,
    )
    records, line, plain = [], 1, 0
    for cells in reader:
        texts = [tidy(cell) for cell in cells[: MAX_COLUMNS + 1]]
        record = _Record(line, reader.line_num, texts, is_comment(source[line - 1], delimiter))
        record.quoted = source[line - 1].startswith('"')
        line = reader.line_num + 1
        if record.filled and not record.cells[0].startswith("```"):
            records.append(record)
            plain += not record.comment
        if plain == HEAD_RECORDS or len(records) == HEAD_COMMENTS:
            break
    return records


def _without_comments(records: list[_Record], wanted: set[str], has_header: bool) -> list[_Record]:
    """A comment stays if it is the header, as NumPy writes one, with no other to be found."""
    plain = [record for record in records if not record.comment]
    if not plain:  # Every row begins with #, as tags and colours do.
        return records
    first = records.index(plain[0])
    if not has_header:  # A first row that is commented out keeps its place, like any other.
        numbers = list(map(is_number, plain[0].cells[1:]))
        while (
            first and any(numbers) and list(map(is_number, records[first - 1].cells[1:])) == numbers
        ):
            first -= 1
            plain.insert(0, records[first])
        return plain
    if not first or any(wanted.intersection(map(name_key, r.cells)) for r in plain[:2]):
        return plain
    for record in reversed(records[:first]):
        cells = record.cells[record.cells[0] == "#" and len(record.cells) > len(plain[-1].cells) :]
        if cells and name_key(bare := cells[0].lstrip("# ")) in wanted:
            cells = [bare, *cells[1:]]
        named = wanted.intersection(map(name_key, cells))
        likely = named or (record is records[first - 1] and any(map(is_number, plain[0].cells)))
        if likely and len(cells) == len(plain[-1].cells):
            return [_Record(record.line, record.last_line, cells, False), *plain]
    return plain


def _find_header(records: list[_Record], delimiter: str, wanted: set[str]) -> tuple[int, int]:
    """The header's place among the records, and how many of the wanted names it has."""
    widths = sorted(record.filled for record in records[len(records) // 2 :])
    usual = widths[len(widths) // 2]
    candidates: list[tuple[int, bool, int]] = []
    run = 0  # The full rows just above: after two of them, a wanted name is only a value.
    for place, record in enumerate(records):
        hits = len(wanted.intersection(map(name_key, record.cells)))
        # One name may be absent, above a dataframe's index.
        full = record.filled >= usual or (record.filled == usual - 1 and not record.cells[0])
        numbers = sum(map(is_number, record.cells))
        if delimiter == " " and wanted:  # Any sentence falls into many cells, and may hold a year.
            full, numbers = full and record.filled <= usual, numbers * (2 * numbers >= usual)
        run *= place > 0 and records[place - 1].last_line + 1 == record.line
        candidates.append((hits * (run < 2), full, -place))
        run = (run + 1) * full
        if full and record.filled > 2 and numbers:
            break  # This is data, unless it is the header: no later line can be.
    hits, _, place = max(candidates)
    return -place, hits


def _has_row_names(header: _Record, rows: list[_Record], delimiter: str) -> bool:
    """R leaves out the name above them. They never repeat, and are no fractions."""
    if not any(row.quoted for row in rows):
        if len(header.cells) == 1:
            return False  # A lone column's values may hold anything: New York, or 1,200.5.
        if delimiter == "," and not any("." in "".join(row.cells) for row in rows):
            return False  # The extra cell may come of a decimal comma.
    names = {row.cells[0] for row in rows if not re.fullmatch(r"|-?\d*\.\d+", row.cells[0])}
    longer = all(len(row.cells) == len(header.cells) + 1 for row in rows)
    return longer and len(names) == len(rows) and any(row.cells[-1] for row in rows)


def _merit(
    records: list[_Record], delimiter: str, place: int, hits: int
) -> tuple[bool, bool, float]:
    header, rows = records[place], records[place + 1 :]
    width = len(header.cells)
    if delimiter == " " and len(rows) > 1 and _holds_units(rows[0], rows[1:]):
        rows = rows[1:]
    fitting = sum(
        len(row.cells) >= header.filled
        and (not any(row.cells[width:]) or len(without_remark(row.cells, width)) == width)
        for row in rows
    ) / max(1, len(rows))
    splits = width > 1 and (delimiter != " " or fitting == 1)
    if hits and _has_row_names(header, rows, delimiter):
        return True, True, 0.98
    lumps = sum(any(map(_SEVERAL_NUMBERS.match, row.cells)) for row in rows if delimiter == "\t")
    return hits > 0, splits, fitting * (0.99 if 2 * lumps > len(rows) else 1)


def _holds_units(row: _Record, later: list[_Record]) -> bool:
    """Whether a row has words, and no number, in the columns where later rows have numbers."""
    cells = [
        cell
        for column, cell in enumerate(row.cells)
        if 2 * sum(is_number("".join(r.cells[column : column + 1])) for r in later) > len(later)
    ]
    words = [cell for cell in cells if not USUAL_SPELLING.is_missing_value(cell)]
    if not words or any(re.match(r"\W{0,2}\d", word) for word in words):
        return False
    return len(cells) > 1 or words[0][0] in "(["


def _skipping(head: str, told: ReadOptions) -> str:
    """With the lines that the user rules out made empty."""
    above = max(told.skip_lines or 0, (told.header_line or 1) - 1)
    data = told.data_line or 1
    if told.header_line and (told.no_header or above >= told.header_line):
        raise InputError("--header-line names a line that --no-header or --skip-lines rules out.")
    if told.data_line and data <= above + (not told.no_header):
        raise InputError("--data-line must come after the header, and after the skipped lines.")
    above = max(above, data - 1) if told.no_header else above
    lines = head.split("\n", max(above, data))
    below = range(told.header_line or data, data - 1)
    return "\n".join("" if n < above or n in below else line for n, line in enumerate(lines))


def fits(head: str, found: Dialect, wanted: Sequence[str]) -> bool:
    """Whether the line numbers that were given for another file suit this one: they find the
    ``wanted`` names, and the last line that they skip is unlike the first row."""
    above = head.split("\n")[max(0, found.lines_before_data - 1) : found.lines_before_data + 1]
    kinds = [[*map(is_number, record.cells)] for record in _records(above, found.delimiter)]
    has_names = {name_key(tidy(name)) for name in wanted} <= {"index", *map(name_key, found.names)}
    return (
        has_names and bool(kinds) and (len(kinds) == 1 or kinds[0] != kinds[1] or not any(kinds[1]))
    )


def find_dialect(
    head: str, wanted: Sequence[str], told: ReadOptions, notes: Notes, likely: str = ""
) -> Dialect | None:
    """``wanted`` are names that the header should have, and ``likely`` is a delimiter to try as
    well as the usual ones. None means that there is only space."""
    delimiter = _DELIMITER_NAMES.get(told.delimiter or "", told.delimiter)
    if delimiter is not None and not (delimiter.isascii() and len(delimiter.strip('"\r\n')) == 1):
        raise InputError(f"--delimiter must be one character, 'tab' or 'space'; got {delimiter!r}.")
    hint = re.match(r'"?sep=(.)"?\n', head, re.I)
    if hint:
        head, delimiter = head[hint.end() - 1 :], delimiter or hint[1]
    head, has_header = _skipping(head, told), not told.no_header
    keys = {name_key(tidy(name)) for name in wanted} if has_header else set()
    blank = len(head) - len(head.lstrip("\n"))
    lines = re.finditer(r".*\n|.+", head)
    first = [line[0] for line in islice(lines, blank + HEAD_COMMENTS + 4 * HEAD_RECORDS)]
    readings = {}
    candidates, text = delimiter or _DELIMITERS + likely, "".join(first)
    absent = [each for each in candidates if each != " " and each not in text]
    for candidate in (each for each in candidates if each not in absent[1:]):  # Those read alike.
        if not (everything := _records(first, candidate)):
            return None
        records = (
            everything if told.no_comments else _without_comments(everything, keys, has_header)
        )
        if told.header_line or (told.data_line and not has_header):
            records = everything[:1] + [r for r in records if r.line > everything[0].line]
            place, hits = 0, len(keys.intersection(map(name_key, records[0].cells)))
        else:
            place, hits = _find_header(records, candidate, keys)
        merit = _merit(records, candidate, place, hits)
        if candidate == " " and "\t" in text and not merit[1]:
            merit = (False, False, 0.0)  # One word of a name is no reason to split at every space.
        readings[candidate] = merit, everything, records[place:]
    delimiter = max(readings, key=lambda candidate: readings[candidate][0])
    _, everything, (header, *rows) = readings[delimiter]
    if len(header.cells) > MAX_COLUMNS:
        raise InputError(f"Line {header.line} has more than the limit of {MAX_COLUMNS:,} columns.")
    if above := [record for record in everything if record.line < header.line]:
        text = shown(delimiter.join(filter(None, above[0].cells)))
        notes.count("Lines skipped above the table", len(above), f"line {above[0].line}: {text}")
    if not has_header:
        names = [str(n + 1) for n in range(len(header.cells))]
        return Dialect(delimiter, names, header.line - 1, False)
    numbered = [cell for cell in header.cells if cell] == [str(n) for n in range(header.filled)]
    if all(map(is_number, filter(None, header.cells))) and not (numbered or told.header_line):
        raise InputError(
            f"Line {header.line} holds numbers where the column names should be. With "
            "--no-header, the columns are called 1, 2, 3 and so on."
        )
    end, names = max(header.last_line, (told.data_line or 1) - 1), header.cells
    rows = [row for row in rows if row.line > end]
    if _has_row_names(header, rows, delimiter):
        names = ["", *names]
        notes.add("The header is one name short, so each row's first cell was taken for an index.")
    elif (
        len(rows) > 1
        and not told.data_line
        and rows[0].cells != names
        and _holds_units(rows[0], rows[1:])
    ):
        end, units = rows[0].last_line, shown(delimiter.join(rows[0].cells))
        advice = f"--data-line {rows[0].line} takes it for data."
        notes.add(f"Line {rows[0].line} was skipped as a row of units: {units}. {advice}")
    return Dialect(delimiter, names, end, True)

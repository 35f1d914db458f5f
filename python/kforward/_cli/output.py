"""Files of predictions, and the checks that keep an output from harming another file."""

import gzip
import io
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import combinations
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kforward._base.errors import InputError
from kforward._base.files import replacing
from kforward._table.block import Mask, Values, as_mask, is_nested
from kforward._table.encoder import Rows
from kforward._table.notes import shown

# A spreadsheet set to another language starts a new cell at a semicolon or a tab, quoted or not.
_FORMULA = r'(^|[;\t\r\n])([\s"]*[-+=@＝＋－＠])'
_NUMBER = r"^\s*[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?\s*$"
_NOT_TEXT = (".parquet", ".xlsx", ".xls", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst")


def check_paths(inputs: Mapping[str, str], outputs: Mapping[str, str | None]) -> None:
    """Before any work: each output can be written, and is no other file of the command."""
    written = {what: path for what, path in outputs.items() if path is not None and path != "-"}
    for what, path in written.items():
        folder = os.path.dirname(os.path.realpath(path))
        if os.path.isdir(path) or not os.path.basename(path):
            raise InputError(f"{what} must name a file; got {shown(path)}.")
        if not os.path.isdir(folder):
            raise InputError(f"{what}: the folder {os.path.dirname(path)!r} does not exist.")
        if not os.access(path if os.path.exists(path) else folder, os.W_OK):
            raise InputError(f"{what}: there is no permission to write {path!r}.")
    paths = {what: path for what, path in {**inputs, **written}.items() if path}
    for (one, first), (other, second) in combinations(paths.items(), 2):
        if other in written and _same_file(first, second):
            raise InputError(f"{one} and {other} are the same file, {second!r}. Name another.")


def _same_file(one: str, other: str) -> bool:
    try:
        status = os.fstat(sys.stdin.fileno()) if one == "-" else os.stat(one)
        return os.path.isfile(other) and os.path.samestat(status, os.stat(other))
    except (AttributeError, OSError):
        return os.path.realpath(one) == os.path.realpath(other)


def _defused(texts: pa.Array) -> pa.Array:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    risky = as_mask(pc.match_substring_regex(texts, _FORMULA))
    if not risky.any():
        return texts
    risky &= ~as_mask(pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(risky, pc.replace_substring_regex(texts, _FORMULA, r"\1'\2"), texts)


def _spread(values: Values, usable: Mask) -> pa.Array:
    """A column with the values in the usable rows, and empty cells elsewhere or where masked."""
    absent, values = np.ma.getmaskarray(values), np.ma.getdata(values)
    if values.dtype.kind not in "iuf":
        values = np.array(list(map(str, values)), object)
    cells = pa.array(values, mask=absent, type=pa.string() if values.dtype == object else None)
    return cells if usable.all() else cells.take(pa.array(np.cumsum(usable) - 1, mask=~usable))


class Writer:
    """``kept`` columns of the input go in front. The file is in place once ``files`` closes."""

    def __init__(
        self, path: str, kept: Mapping[str, int], names: Sequence[str], files: ExitStack
    ) -> None:
        self._file: BinaryIO | gzip.GzipFile
        self._file = sys.stdout.buffer if path == "-" else files.enter_context(replacing(path))
        if path.lower().endswith(".gz"):
            self._file = files.enter_context(gzip.GzipFile("", "wb", 4, self._file, mtime=0))
        tabs = path.lower().removesuffix(".gz").endswith((".tsv", ".tab"))
        self._delimiter, self._kept = "\t" if tabs else ",", kept
        self._header: list[str] | None = [*kept, *names]
        for name in set(kept) & set(names):
            raise InputError(
                f"--keep: the output has a column {shown(name)} of its own. Rename it."
            )

    def write(self, rows: Rows, results: Sequence[Values]) -> None:
        """``results`` have a value for each usable row."""
        block, columns = rows.block, [_spread(values, rows.usable) for values in results]
        for name, place in self._kept.items():
            if is_nested(block.columns[place]):
                raise InputError(f"--keep: column {shown(name)} has a type that CSV cannot hold.")
        if self._header:
            self._write([pa.array([name]) for name in self._header])
            self._header = None
        self._write([*(block.columns[place] for place in self._kept.values()), *columns])
        self._file.flush()

    def _write(self, columns: Sequence[pa.Array]) -> None:
        columns = [_defused(c) if pa.types.is_string(c.type) else c for c in columns]
        # Arrow quotes all text or none.
        special = r'[",;\t\r\n]'
        quotes = any(
            as_mask(pc.match_substring_regex(c, special)).any()
            for c in columns
            if pa.types.is_string(c.type)
        )
        options = pyarrow.csv.WriteOptions(
            include_header=False,
            delimiter=self._delimiter,
            quoting_style="needed" if quotes else "none",
        )
        text = io.BytesIO()
        table = pa.table(columns, names=[str(n) for n in range(len(columns))])
        pyarrow.csv.write_csv(table, text, options)
        self._file.write(text.getvalue())


def check_format(what: str, path: str | None) -> None:
    if path and path.lower().endswith(_NOT_TEXT):
        raise InputError(
            f"{what} writes CSV or TSV, with gzip if the name ends in .gz; got {path!r}."
        )

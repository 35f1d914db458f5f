"""Files of predictions, and the checks that keep an output from harming another file."""

import gzip
import io
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from kforward._base.files import replacing
from kforward._cli.block import Array, Block, Mask, as_mask
from kforward._cli.columns import is_nested
from kforward._cli.messages import Refusal, shown

# A spreadsheet set to another language starts a new cell at a semicolon or a tab, quoted or not.
_FORMULA = r'(^|[;\t\r\n])([\s"]*[-+=@＝＋－＠])'
_NUMBER = r"^\s*[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?\s*$"
_NOT_TEXT = (".parquet", ".xlsx", ".xls", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst")


def check_paths(inputs: Mapping[str, str], outputs: Mapping[str, str | None]) -> None:
    """Before any work: each output can be written, and is no other file of the command."""
    written = {what: path for what, path in outputs.items() if path not in (None, "-")}
    for what, path in written.items():
        assert path is not None
        folder = os.path.dirname(os.path.realpath(path))
        if os.path.isdir(path) or not os.path.basename(path):
            raise Refusal(f"{what} must name a file; got {shown(path)}.")
        if not os.path.isdir(folder):
            raise Refusal(f"{what}: the folder {os.path.dirname(path)!r} does not exist.")
        if not os.access(path if os.path.exists(path) else folder, os.W_OK):
            raise Refusal(f"{what}: there is no permission to write {path!r}.")
    paths = {what: path for what, path in {**inputs, **written}.items() if path}
    for (one, first), (other, second) in combinations(paths.items(), 2):
        if other in written and _same_file(first, second):
            raise Refusal(f"{one} and {other} are the same file, {second!r}. Name another.")


def _same_file(one: str, other: str) -> bool:
    try:
        status = os.fstat(sys.stdin.fileno()) if one == "-" else os.stat(one)
        return os.path.isfile(other) and os.path.samestat(status, os.stat(other))
    except (AttributeError, OSError):
        return os.path.realpath(one) == os.path.realpath(other)


def defused(texts: Array) -> Array:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    risky = as_mask(pc.match_substring_regex(texts, _FORMULA))
    if not risky.any():
        return texts
    risky &= ~as_mask(pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(risky, pc.replace_substring_regex(texts, _FORMULA, r"\1'\2"), texts)


def spread(values: NDArray[Any], usable: Mask) -> Array:
    """A column with the values in the usable rows, and empty cells elsewhere or where masked."""
    absent, values = np.ma.getmaskarray(values), np.ma.getdata(values)
    if values.dtype.kind not in "iuf":
        values = np.array(list(map(str, values)), object)
    cells = pa.array(values, mask=absent, type=pa.string() if values.dtype == object else None)
    return cells if usable.all() else cells.take(pa.array(np.cumsum(usable) - 1, mask=~usable))


class Writer:
    """``kept`` are the columns of the input, by name, that are copied in front."""

    def __init__(self, file: Any, delimiter: str, kept: Mapping[str, int], names: Sequence[str]):
        self._file, self._delimiter, self._kept = file, delimiter, kept
        self._header: list[str] | None = [*kept, *names]
        for name in set(kept) & set(names):
            raise Refusal(f"--keep: the output has a column {shown(name)} of its own. Rename it.")

    def write(self, block: Block, columns: Sequence[Array]) -> None:
        for name, place in self._kept.items():
            if is_nested(block, place):
                raise Refusal(f"--keep: column {shown(name)} has a type that CSV cannot hold.")
        if self._header:
            self._write([pa.array([name]) for name in self._header])
            self._header = None
        self._write([*(block.columns[place] for place in self._kept.values()), *columns])
        self._file.flush()

    def _write(self, columns: Sequence[Array]) -> None:
        columns = [defused(c) if pa.types.is_string(c.type) else c for c in columns]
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
        raise Refusal(f"{what} writes CSV or TSV, with gzip if the name ends in .gz; got {path!r}.")


@contextmanager
def open_writer(path: str, kept: Mapping[str, int], names: Sequence[str]) -> Iterator[Writer]:
    with ExitStack() as stack:
        file: Any = sys.stdout.buffer if path == "-" else stack.enter_context(replacing(path))
        if path.lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 4, file, mtime=0))
        tabs = path.lower().removesuffix(".gz").endswith((".tsv", ".tab"))
        yield Writer(file, "\t" if tabs else ",", kept, names)

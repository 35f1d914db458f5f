"""Files of predictions, as CSV or TSV in which text stays text."""

import io
import zlib
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kforward._base.errors import InputError
from kforward._base.spreadsheets import CONTROL, FORMULA
from kforward._cli.transaction import Transaction, Write
from kforward._io.block import Block, Values, as_mask, is_nested
from kforward._table.notes import shown
from kforward._table.values import Mask

_DIGITS = r"((\d+|\d{1,3}([.,'’ \x{a0}\x{202f}]\d{2,3})+)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?"
_NUMBER = rf"^\s*[-+]?\p{{Sc}}?{_DIGITS}[ \x{{a0}}]?[%\p{{Sc}}]?\s*$"
_NOT_TEXT = (".parquet", ".xlsx", ".xls", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst")


def _defused(texts: pa.Array) -> pa.Array:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    risky = as_mask(pc.match_substring_regex(texts, f"{FORMULA}|{CONTROL}"))
    if not risky.any():
        return texts
    risky &= ~as_mask(pc.match_substring_regex(texts, _NUMBER))
    safe = pc.replace_substring_regex(texts, FORMULA, r"\1'\2")
    return pc.if_else(risky, pc.replace_substring_regex(safe, CONTROL, r"'\0"), texts)


def _gzipped(write: Write, files: Transaction) -> Write:
    packer = zlib.compressobj(4, wbits=16 + zlib.MAX_WBITS)  # 16 asks for gzip's frame.
    files.at_end(lambda: write(packer.flush()))
    return lambda data: write(packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH))


def _spread(values: Values, usable: Mask) -> pa.Array:
    """A column with the values in the usable rows, and empty cells elsewhere or where masked."""
    absent, values = np.ma.getmaskarray(values), np.ma.getdata(values)
    if values.dtype.kind not in "iuf":
        values = np.array(list(map(str, values)), object)
    cells = pa.array(values, mask=absent, type=pa.string() if values.dtype == object else None)
    return cells if usable.all() else cells.take(pa.array(np.cumsum(usable) - 1, mask=~usable))


class Writer:
    """``kept`` columns of the input go in front. The file is in place once ``files`` commits."""

    def __init__(
        self, path: str, kept: Mapping[str, int], names: Sequence[str], files: Transaction
    ) -> None:
        self._send = files.open(path)
        if path.lower().endswith(".gz"):
            self._send = _gzipped(self._send, files)
        tabs = path.lower().removesuffix(".gz").endswith((".tsv", ".tab"))
        self._delimiter, self._kept = "\t" if tabs else ",", kept
        self._header: list[str] | None = [*kept, *names]
        for name in set(kept) & set(names):
            raise InputError(
                f"--keep: the output has a column {shown(name)} of its own. Rename it."
            )

    def write(self, block: Block, results: Sequence[Values]) -> None:
        """``results`` have a value for each usable row."""
        columns = [_spread(values, block.usable) for values in results]
        for name, place in self._kept.items():
            if is_nested(block.columns[place]):
                raise InputError(f"--keep: column {shown(name)} has a type that CSV cannot hold.")
        self.write_columns([*(block.columns[place] for place in self._kept.values()), *columns])

    def write_columns(self, columns: Sequence[pa.Array]) -> None:
        if self._header:
            self._write([pa.array([name]) for name in self._header])
            self._header = None
        self._write(columns)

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
        self._send(text.getvalue())


def check_format(what: str, path: str | None) -> None:
    if path and path.lower().endswith(_NOT_TEXT):
        raise InputError(
            f"{what} writes CSV or TSV, with gzip if the name ends in .gz; got {path!r}."
        )

"""Names and blocks from Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import arff

from kforward._base.errors import InputError
from kforward._io.block import Block
from kforward._io.delimited import text_block
from kforward._table.words import tidy

# The library has no dates, and cuts off an integer's fraction, so all of these come as text.
_TYPE = re.compile(
    r"""(\s*@attribute\s+(?:'.*'|".*?"|\S+)\s+)(?:date|numeric|real|integer)\b.*""", re.I
)
_KEYWORD = re.compile(r"^\s*(@\w+)\s+")


def read_arff(chunks: Iterator[bytes], title: str) -> tuple[list[str], Iterator[Block], list[int]]:
    """The names, the blocks, and the columns that are declared to be nominal."""
    line = last_in_chunk = 0

    def lines() -> Iterator[str]:
        nonlocal line, last_in_chunk
        for chunk in chunks:
            texts = chunk.decode().split("\n")[:-1]
            last_in_chunk = line + len(texts)
            for text in texts:
                line += 1
                yield _KEYWORD.sub(r"\1 ", _TYPE.sub(r"\1string", text)) if "@" in text else text

    @contextmanager
    def faults_named() -> Iterator[None]:
        try:
            yield
        except arff.ArffException as error:
            fault = re.sub(r"(?<!^)(?=[A-Z])", " ", type(error).__name__).lower()
            raise InputError(f"{title} is not valid ARFF at line {line}: {fault}.") from None

    with faults_named():
        content = arff.load(lines(), return_type=arff.DENSE_GEN)
    names, types = zip(*content["attributes"], strict=True)

    def blocks() -> Iterator[Block]:
        rows, positions = [], []
        with faults_named():
            for row in content["data"]:
                rows.append(row)
                positions.append(line)
                if line == last_in_chunk or len(rows) * len(row) > 2**18:
                    yield text_block(rows, positions)
                    rows, positions = [], []
        if rows:
            yield text_block(rows, positions)

    nominal = [n for n, t in enumerate(types) if isinstance(t, list)]
    return list(map(tidy, names)), blocks(), nominal

"""Names and blocks from the sparse format of LIBSVM and SVMlight."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix
from sklearn.datasets import load_svmlight_file

from kforward._base.errors import InputError
from kforward._io.block import Block
from kforward._io.dialect import MAX_COLUMNS
from kforward._table.notes import Notes, shown
from kforward._table.values import Floats

_INDEX = re.compile(rb"#.*|[ \t](\d+):")


def read_libsvm(
    chunks: Iterator[bytes], preview: Iterable[bytes], known: Sequence[str], notes: Notes | None
) -> tuple[list[str], Iterator[Block]]:
    """The columns are the target, and the indices in ``preview`` or among the ``known`` names.
    Other indices are counted in the ``notes`` or, with none, refused."""
    indices = {int(index) for text in preview for index in set(_INDEX.findall(text)) if index}
    indices |= {int(name) for name in known if name.isdecimal()}
    first, width = min(indices | {1}), max(indices | {1}) + 1
    if width > MAX_COLUMNS:
        raise InputError(f"Index {width - 1:,} passes the limit of {MAX_COLUMNS:,} columns.")

    def blocks() -> Iterator[Block]:
        line, step = 1, max(64, 2**18 // width)
        for chunk in chunks:
            texts = chunk.split(b"\n")[:-1]
            rows = [(n, t) for n, t in enumerate(texts, line) if t.partition(b"#")[0].strip()]
            line += len(texts)
            for start in range(0, len(rows), step):
                X, y = _parsed(part := rows[start : start + step])
                positions = np.array([n for n, _ in part])
                late = positions[X.tocoo().row[(X.indices < first) | (X.indices >= width)]]
                if len(late) and not notes:
                    cause = f"Line {late[0]} has an index beyond those of the first lines."
                    raise InputError(f"{cause} Give a file, in which all indices can be found.")
                if len(late) and notes:
                    what = "Values not used, as the model did not learn from their index"
                    notes.count(what, len(late), f"line {late[0]}")
                X.resize(len(y), width)
                yield Block(list(map(pa.array, [y, *X.T.toarray("C")[first:]])), positions, "line")

    target = next((name for name in known if not name.isdecimal()), "target")
    return [target, *map(str, range(first, width))], blocks()


def _parsed(rows: Sequence[tuple[int, bytes]]) -> tuple[csr_matrix, Floats]:
    try:
        X, y = load_svmlight_file(io.BytesIO(b"\n".join(t for _, t in rows)), zero_based=True)
    except (ValueError, OverflowError) as error:
        if len(rows) > 1:  # The library does not say where.
            _parsed(rows[: len(rows) // 2])
            _parsed(rows[len(rows) // 2 :])
        line, text = rows[0]
        cause = f"Line {line} is not in the libsvm format: {shown(text.decode())} ({error})."
        raise InputError(cause) from None
    return X, y

"""The bytes of a file or of standard input, unpacked if they are compressed."""

import bz2
import gzip
import lzma
import os
import select
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kforward._cli.interrupts import InputCut, Interrupts
from kforward._cli.messages import Refusal

CHUNK_BYTES = 2**20

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_FOREIGN = {
    b"PK\x03\x04": "a ZIP archive, an Excel workbook or a saved model",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"%PDF": "a PDF document",
    b"ARROW1": "an Arrow file",
    b"\x93NUMPY": "a NumPy array",
}


class Source:
    def __init__(self, file: Any, name: str, interrupts: Interrupts) -> None:
        self.file, self.name, self._interrupts = file, name, interrupts
        status = os.fstat(file.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.position = 0
        self._ahead = b""
        while len(self._ahead) < 8 and (more := self._take(8)):
            self._ahead += more
        self.magic = self._ahead

    def _take(self, size: int) -> bytes:
        if self.size is not None:
            return bytes(self.file.read(size))
        return self._interrupts.wait_for(lambda: self.file.read1(size))

    def read(self, size: int = CHUNK_BYTES) -> bytes:
        """Up to ``size`` bytes; fewer if a pipe has no more at present."""
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        parts = [data or self._take(size)]
        length = len(parts[0])
        try:
            while parts[-1] and length < size and self._has_more():
                parts.append(self._take(size - length))
                length += len(parts[-1])
        except InputCut:
            pass  # The next read raises it again, once these bytes are used.
        self.position += length
        return b"".join(parts)

    def _has_more(self) -> bool:
        if self.size is not None:
            return True
        return sys.platform != "win32" and bool(select.select([self.file], [], [], 0.01)[0])

    def chunks(self) -> Iterator[bytes]:
        for magic, what in _FOREIGN.items():
            if self.magic.startswith(magic):
                raise Refusal(f"{self.name} is {what}. Give a CSV, TSV or Parquet file.")
        unpack = next((u for m, u in _UNPACKERS.items() if self.magic.startswith(m)), None)
        stream = unpack(self) if unpack else self
        try:
            while chunk := stream.read(CHUNK_BYTES):
                yield chunk
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise Refusal(f"{self.name} is damaged or cut short: {error}.") from None


@contextmanager
def open_source(path: str, interrupts: Interrupts) -> Iterator[Source]:
    if path != "-":
        with open(path, "rb") as file:
            yield Source(file, path, interrupts)
    elif sys.stdin is None or sys.stdin.isatty():
        raise Refusal("'-' means standard input, but nothing is piped into it.")
    else:
        yield Source(sys.stdin.buffer, "Standard input", interrupts)

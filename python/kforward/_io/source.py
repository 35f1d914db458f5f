"""The bytes of a file or of standard input, unpacked if they are compressed."""

import io
import os
import select
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO, TypeAlias, cast

from xopen import xopen

from kforward._base.errors import InputError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

CHUNK_BYTES = 2**21  # Smaller ones cost time in Python, and larger ones memory.

_GATHERING_SECONDS = 0.05  # A steady trickle must not hold up the lines that have come.


# It calls a read that may block for ever, and raises InputCut if a signal comes.
Waiter: TypeAlias = Callable[[Callable[[], bytes]], bytes]


class InputCut(KeyboardInterrupt):
    """A signal came while waiting for input, which therefore ends here."""


class ByteSource(io.RawIOBase):
    """It has no ``name``, so that its content alone says how it is compressed."""

    def __init__(self, file: io.BufferedReader, title: str, wait_for: Waiter) -> None:
        self.file, self.title, self._wait_for = file, title, wait_for
        status = os.fstat(file.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.position = 0
        self._ahead = b""

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        """Up to the end of the first line at least: a live pipe may have no more for now."""
        while len(self._ahead) < size and b"\n" not in self._ahead and (more := self._take(size)):
            self._ahead += more
        return self._ahead

    def read(self, size: int = CHUNK_BYTES) -> bytes:
        """Up to ``size`` bytes; fewer if a pipe has no more at present."""
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        parts = [data or self._take(size)]
        length, deadline = len(parts[0]), time.monotonic() + _GATHERING_SECONDS
        try:
            while parts[-1] and length < size and self._has_more(deadline):
                parts.append(self._take(size - length))
                length += len(parts[-1])
        except InputCut:
            pass  # The next read raises it again, once these bytes are used.
        self.position += length
        return b"".join(parts)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        return io.BytesIO(self.read(len(view))).readinto(view)

    def _take(self, size: int) -> bytes:
        if self.size is not None:
            return self.file.read(size)
        return self._wait_for(lambda: self.file.read1(size))

    def _has_more(self, deadline: float) -> bool:
        if self.size is not None:
            return True
        in_time = sys.platform != "win32" and time.monotonic() < deadline
        return in_time and bool(select.select([self.file], [], [], 0.01)[0])

    def chunks(self) -> Iterator[bytes]:
        # With threads, the reading would be out of a signal's reach.
        stream = xopen(cast(BinaryIO, self), "rb", threads=0)
        try:
            while chunk := stream.read(CHUNK_BYTES):
                yield chunk
        except Exception as error:  # Each unpacker has errors of its own.
            raise InputError(f"{self.title} is damaged or cut short: {error}.") from None


@contextmanager
def open_source(path: str, wait_for: Waiter) -> Iterator[ByteSource]:
    if path != "-":
        with open(path, "rb") as file:
            yield ByteSource(file, path, wait_for)
    elif sys.stdin is None or sys.stdin.isatty():
        raise InputError("'-' means standard input, but nothing is piped into it.")
    else:
        yield ByteSource(cast(io.BufferedReader, sys.stdin.buffer), "Standard input", wait_for)

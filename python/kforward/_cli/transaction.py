"""A command's files change together, and last, so that its exit status can say whether they did.

The order is: write every draft to its end, print the report, rename the drafts, the model's last.
Whatever fails before that last rename leaves the model as it was, and nothing follows it.
"""

import errno
import io
import os
import select
import signal
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from typing import BinaryIO, TextIO, TypeAlias

from kforward._base.errors import InputError
from kforward._base.files import Draft, errors_naming, is_replaceable, open_in_place
from kforward._cli.interrupts import Interrupts

Write: TypeAlias = Callable[[bytes], None]

_SIGHUP, _SIGPIPE = getattr(signal, "SIGHUP", 1), getattr(signal, "SIGPIPE", 13)


class Transaction(ExitStack):
    """With ``outlives_readers``, an output whose reader has left ends the run as a signal does."""

    def __init__(self, outlives_readers: bool) -> None:
        super().__init__()
        self.interrupts, self._outlives_readers = Interrupts(), outlives_readers
        self.cut_short: list[str] = []  # The outputs whose readers left.
        self._commits: list[Callable[[], None]] = []
        self._unsealed: list[Draft] = []
        self._endings: list[Callable[[], None]] = []

    def draft(self, path: str) -> Draft:
        """Drafts are renamed in the order in which they were asked for."""
        draft = Draft(path)
        self.callback(draft.discard)
        self.at_commit(draft.commit)
        self._unsealed.append(draft)
        return draft

    def open(self, path: str) -> Write:
        """A dash is standard output."""
        if path == "-":
            if sys.stdout is None:
                raise InputError("Standard output is closed.")
            return self._to_stream(_unbuffered(sys.stdout), "standard output")
        if is_replaceable(path):
            return partial(_write_all, self.draft(path).open(), path)
        try:
            file = self.interrupts.attempt(
                partial(open_in_place, path, buffering=0), lambda late: late.close()
            )
        except InterruptedError:
            self.cut_short.append(path)
            return lambda data: None
        return self._to_stream(self.enter_context(file), path)

    def at_end(self, ending: Callable[[], None]) -> None:
        """For an output's last bytes. A command that fails does not write them."""
        self._endings.append(ending)

    def at_commit(self, change: Callable[[], None]) -> None:
        self._commits.append(change)

    def seal(self) -> None:
        while self._endings:
            self._endings.pop()()
        while self._unsealed:
            self._unsealed.pop().seal()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """What the block prints is sent once the drafts are whole, and before they are renamed."""
        self.seal()
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            yield
        self.say(sys.stdout, out.getvalue())
        self.say(sys.stderr, err.getvalue())

    def say(self, stream: TextIO | None, text: str) -> None:
        if not (stream and text):
            return
        if not isinstance(stream, io.TextIOWrapper):
            stream.write(text)
            return
        name = "standard output" if stream is sys.stdout else "standard error"
        data = text.replace("\n", os.linesep).encode(stream.encoding, "backslashreplace")
        self._to_stream(_unbuffered(stream), name)(data)

    def commit(self) -> None:
        self.seal()
        self.interrupts.deferred = True
        for change in self._commits:
            change()

    def _to_stream(self, file: BinaryIO, name: str) -> Write:
        if file.seekable():  # It has no reader to wait for.
            return partial(_write_all, file, name)

        def write(data: bytes) -> None:
            if name in self.cut_short:
                return
            try:
                self.interrupts.attempt(partial(_write_all, file, name, data))
            except OSError as error:
                hung_up = error.errno == errno.EIO and stat.S_ISCHR(os.fstat(file.fileno()).st_mode)
                closed = isinstance(error, ConnectionError) and self._outlives_readers
                if not (hung_up or closed or isinstance(error, InterruptedError)):
                    raise
                self.cut_short.append(name)
                self.interrupts.stop_as_for(_SIGHUP if hung_up else _SIGPIPE)

        return write


@contextmanager
def transaction(outlives_readers: bool = False) -> Iterator[Transaction]:
    """It commits if the block ends without an error."""
    files = Transaction(outlives_readers)
    interrupts = files.interrupts
    with interrupts.caught():
        try:
            with files:
                yield files
                files.commit()
        except (Exception, KeyboardInterrupt) as error:
            # A library may turn an interruption into an error of its own.
            interrupted = isinstance(error, KeyboardInterrupt) or not interrupts.deferred
            if not (interrupts.signal and interrupted):
                raise
            with suppress(OSError):
                files.say(sys.stderr, "kforward: interrupted. No file was replaced.\n")
            raise SystemExit(interrupts.exit_status) from None


def _unbuffered(stream: TextIO) -> BinaryIO:
    """Bytes left in a buffer would fail or block once more as Python ends."""
    return getattr(stream.buffer, "raw", stream.buffer)


def _write_all(file: BinaryIO, name: str, data: bytes) -> None:
    rest = memoryview(data)
    with errors_naming(name):
        while rest:
            if not (count := file.write(rest) or 0):  # The parent has made it non-blocking.
                select.select([], [file], [])
            rest = rest[count:]

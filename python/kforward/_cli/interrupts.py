"""Ctrl-C as a request to stop between two steps, so that model, scores and files agree."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager


class InputCut(KeyboardInterrupt):
    """A signal came while waiting for input, which therefore ends here."""


@contextmanager
def _handling(numbers: Sequence[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    # A shell ignores SIGINT in background jobs on purpose, and only the main thread may listen.
    listens = threading.current_thread() is threading.main_thread()
    earlier = {
        number: signal.signal(number, handler)
        for number in numbers
        if listens and signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, old in earlier.items():
            signal.signal(number, old)


def terminated_as_interrupted() -> AbstractContextManager[None]:
    """SIGTERM unwinds the stack as Ctrl-C does, so that no half-written draft stays behind."""
    return _handling([signal.SIGTERM], lambda number, frame: sys.exit(128 + number))


class Interrupts:
    def __init__(self) -> None:
        self.signal = 0
        self.stop = False  # Not set by InputCut: the rows that have arrived are still learned.
        self._waiting = False

    def caught(self) -> AbstractContextManager[None]:
        return _handling((signal.SIGINT, signal.SIGTERM), self._handle)

    def wait_for(self, read: Callable[[], bytes]) -> bytes:
        """Call a read that may block for ever."""
        try:
            self._waiting = True
            if self.signal:
                raise InputCut
            return read()
        finally:
            self._waiting = False

    @property
    def exit_status(self) -> int:
        return 128 + self.signal if self.signal else 0

    def _handle(self, number: int, frame: object) -> None:
        self.signal = number
        if self._waiting:
            self._waiting = False
            raise InputCut
        self.stop = True

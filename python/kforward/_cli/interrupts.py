"""Signals: they end a command at once or, once it is learning, between two steps."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from kforward._io.source import InputCut

T = TypeVar("T")

_ENDINGS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
# After a signal, the seconds that a slow reader gets, and after Ctrl-C those for learning.
_GRACE = 0.3


class StepCut(KeyboardInterrupt):
    """The step that Ctrl-C found running has taken too long."""


class Interrupts:
    def __init__(self) -> None:
        self.signal = 0
        self.deferred = False  # Set once there is something to keep.
        self._stop = self._waiting = self._in_step = False
        self._deadline: float | None = None

    @contextmanager
    def caught(self) -> Iterator[None]:
        # nohup and background jobs ignore a signal on purpose, and only the main thread may listen.
        listens = threading.current_thread() is threading.main_thread()
        earlier = {
            number: signal.signal(number, self._handle)
            for number in _ENDINGS
            if listens and signal.getsignal(number) != signal.SIG_IGN
        }
        try:
            yield
        finally:
            for number, old in earlier.items():
                signal.signal(number, old)

    @property
    def stop(self) -> bool:
        """Whether to begin no further step. After InputCut the rows that have arrived are still
        learned, but Ctrl-C waits only a moment for them."""
        if self.signal == signal.SIGINT and not self._stop:
            return self._is_overdue()
        return self._stop

    @property
    def exit_status(self) -> int:
        return 128 + self.signal if self.signal else 0

    def stop_as_for(self, number: int) -> None:
        self.signal, self._stop = self.signal or number, True

    def _is_overdue(self) -> bool:
        """The clock starts at the first question."""
        self._deadline = self._deadline or time.monotonic() + _GRACE
        return time.monotonic() > self._deadline

    @contextmanager
    def learning(self) -> Iterator[None]:
        """From here on signals are deferred, and a thread repeats Ctrl-C to an overdue `step`."""
        self.deferred, done = True, threading.Event()

        def watch() -> None:
            while not done.wait(0.05):
                if self.signal == signal.SIGINT and self._in_step and self._is_overdue():
                    _thread.interrupt_main()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()

    def step(self, learn: Callable[[], T]) -> T:
        try:
            self._in_step = True
            return learn()
        finally:
            self._in_step = False

    def wait_for(self, read: Callable[[], bytes]) -> bytes:
        """Call a read that may block for ever."""
        try:
            self._waiting = True
            if self.signal:
                raise InputCut
            return read()
        finally:
            self._waiting = False

    def attempt(self, write: Callable[[], T], undo: Callable[[T], None] | None = None) -> T:
        """Call a write that may block for ever. Soon after a signal it is InterruptedError,
        and ``undo`` gets the result if one still comes.

        It has a thread of its own, because no later signal would wake a write that began after the
        first. The thread is a daemon, which an executor's are not, so the process can end.
        """
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                outcome.set_result(write())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        try:
            while not (self.signal or outcome.done()):
                wait([outcome], 0.05)
            if not wait([outcome], _GRACE).done:
                raise InterruptedError
        except BaseException:
            if undo:
                outcome.add_done_callback(lambda late: late.exception() or undo(late.result()))
            raise
        return outcome.result()

    def _handle(self, number: int, frame: object) -> None:
        self.signal = number
        if self._waiting:
            self._waiting = False
            raise InputCut
        self._stop = True
        if number == signal.SIGINT and self._in_step and self._is_overdue():
            self._in_step = False
            raise StepCut
        # A second signal must not cut short the tidying up after the first.
        if not (self.deferred or isinstance(sys.exc_info()[1], KeyboardInterrupt)):
            raise KeyboardInterrupt

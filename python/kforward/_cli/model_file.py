"""The file that ``learn`` resumes from and saves to, and which one run at a time may hold."""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kforward._base.errors import InputError
from kforward._base.files import PathName, errors_naming, is_replaceable
from kforward._cli.transaction import Transaction


class ModelFile:
    """It is held until ``files`` closes. What is not a plain file is only written."""

    def __init__(self, path: str, files: Transaction) -> None:
        self.path, self._files = path, files
        self._is_plain = is_replaceable(path)
        if self._is_plain:
            self._lock()
        elif os.path.isfile(path) and os.path.getsize(path):
            raise InputError(
                f"--model: {path!r} stands for an open file that is not empty, and a model cannot "
                "be added to one. Name the file itself."
            )
        self._version = self._current_version()
        self.exists = self._version is not None

    def save(self, write: Callable[[PathName], None]) -> None:
        """Call it after all other outputs, so that the model is the last to change."""
        self._files.seal()
        if not self._is_plain:
            self._send(write)
            return
        with errors_naming(self.path):
            write(self._files.draft(self.path))
        self._files.seal()
        if self._current_version() != self._version:  # Python's save takes no lock.
            raise InputError(
                f"Another program changed {self.path!r} during this run, so nothing was saved. "
                "Run the command again."
            )

    def _send(self, write: Callable[[PathName], None]) -> None:
        """Through a file, so that only the transaction ever waits for a reader."""
        with tempfile.TemporaryDirectory() as folder:
            write(copy := Path(folder, "model"))
            content = copy.read_bytes()

        def send() -> None:
            self._files.open(self.path)(content)
            if self.path in self._files.cut_short:
                raise InputError(f"The model was not saved: nothing read {self.path!r} to its end.")

        self._files.at_commit(send)

    def _current_version(self) -> tuple[int, ...] | None:
        if not (self._is_plain and os.path.exists(self.path)):
            return None
        status = os.stat(self.path)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _lock(self) -> None:
        """The lock is on a file beside the model, whose own file may not exist and is replaced.
        The system releases it when its holder dies."""
        import filelock

        folder, base = os.path.split(os.path.realpath(self.path))
        name = os.path.join(folder, f".{os.fsencode(base)[:240].decode(errors='ignore')}.lock")
        lock = filelock.FileLock(name, mode=0o666)  # The next run may be another user's.

        def release() -> None:
            if lock.is_locked:
                # Removed while still held: filelock lets go of a file that has lost its name.
                with suppress(OSError):
                    os.unlink(name)
                lock.release()

        self._files.callback(release)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            waiting = f"kforward: waiting for another run that is learning into {self.path!r}.\n"
            self._files.say(sys.stderr, waiting)
            lock.acquire()

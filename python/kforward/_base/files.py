"""Writing a file so that readers, and crashes, only ever see a whole one.

Only a plain file, under a name of its own, is replaced. A pipe, a device or an open descriptor such
as /dev/stdout belongs to whoever set it up, and is written in place, after what it already holds.
"""

import contextlib
import errno
import os
import re
import secrets
import stat
import time
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

PathName: TypeAlias = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"(?:/dev|(?P<process>/proc/\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40  # Linux's own limit.
# The seconds to wait for a file's readers, which on Windows keep it from being replaced. Most are
# brief: a virus scanner, or another process that loads the model.
_PATIENCE = 5.0


def _as_descriptor(name: str) -> re.Match[str] | None:
    """Links are followed one at a time, because realpath would go on to the descriptor's file."""
    for _ in range(_MOST_LINKS):
        folder, base = os.path.split(name)
        folder = os.path.realpath(folder)
        name = os.path.join(folder, base)
        if (found := _DESCRIPTOR.fullmatch(name)) or not os.path.islink(name):
            return found
        name = os.path.join(folder, os.readlink(name))
    return None


def own_descriptor(name: str) -> int | None:
    """The descriptor of this process that the name stands for, if any."""
    found = _as_descriptor(name)
    if found and found["process"] in (None, os.path.realpath("/proc/self")):
        return int(found["number"])
    return None


def is_replaceable(name: str) -> bool:
    """Whether the name is a plain file's own, or is free to become one."""
    if not os.path.basename(name) or _as_descriptor(name):
        return False
    try:
        return stat.S_ISREG(os.stat(name).st_mode)
    except FileNotFoundError:
        return True


def open_in_place(name: str, buffering: int = -1) -> BinaryIO:
    """For what is not replaceable. A folder is refused, and a pipe waits for its reader."""

    def opener(at: str, flags: int) -> int:
        # A copy shares its position with the original, so that later writers go on after us.
        if (number := own_descriptor(at)) is not None:
            return os.dup(number)
        return os.open(at, flags & ~(os.O_CREAT | os.O_TRUNC) | os.O_APPEND * os.path.isfile(at))

    with errors_naming(name):
        return open(name, "wb", buffering, opener=opener)


@contextlib.contextmanager
def errors_naming(name: str) -> Iterator[None]:
    """The system's errors name no file, or a draft that the user has never heard of."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, name) from None


class Draft(os.PathLike[str]):
    """The next content of a replaceable file: ``open``, ``seal``, ``commit``, always ``discard``.

    All that needs room on the disk is over once it is sealed. So several files change together if
    all are sealed before the first is committed.
    """

    file: BinaryIO | None = None
    _is_kept = False

    def __init__(self, name: str) -> None:
        self._name, self._target = name, os.path.realpath(name)
        self._folder, base = os.path.split(self._target)
        self._draft = os.path.join(self._folder, f".{base[:48]}.{secrets.token_hex(6)}.tmp")

    def __fspath__(self) -> str:
        return self._name

    def open(self) -> BinaryIO:
        old = os.stat(self._name) if os.path.exists(self._name) else None
        if old and not os.access(self._name, os.W_OK):  # A rename would ignore this protection.
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), self._name)
        mode = stat.S_IMODE(old.st_mode) if old else 0o666
        with errors_naming(self._name):
            self.file = open(self._draft, "xb", opener=lambda at, how: os.open(at, how, mode))  # noqa: SIM115
        if old:
            _inherit(self._draft, old)
        return self.file

    def seal(self) -> None:
        with errors_naming(self._name):
            if self.file:
                self.file.close()
            # A wrapper may have closed the file, so it is opened again for the sync.
            _sync(self._draft, os.O_WRONLY)

    def commit(self) -> None:
        """If the old file cannot be replaced, the new content stays beside it."""
        with errors_naming(self._name):
            try:
                _replace_patiently(self._draft, self._target)
            except PermissionError as error:
                raise PermissionError(
                    error.errno,
                    "It could not be replaced, and may be open in another program. It is "
                    f"unchanged, and the new content is in '{self._keep()}'",
                ) from None
        with contextlib.suppress(OSError):  # Windows and some network drives cannot sync a folder.
            _sync(self._folder, os.O_RDONLY)

    def _keep(self) -> str:
        """Under a name that does not look safe to delete, unless the draft is held open too."""
        self._is_kept = True
        stem, dot, suffixes = os.path.basename(self._target).partition(".")
        name = f"{stem[:32]}.new-{secrets.token_hex(4)}{dot}{suffixes[-24:]}"
        try:
            os.rename(self._draft, kept := os.path.join(self._folder, name))
        except OSError:
            return self._draft
        return kept

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            if self.file:
                self.file.close()
        if not self._is_kept:
            with contextlib.suppress(OSError):
                os.unlink(self._draft)


@contextlib.contextmanager
def replacing(path: PathName) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of ``path`` if the block ends without an error.

    Until then ``path`` is untouched. A symbolic link is followed, and an old file's permissions
    are kept. What is not replaceable is written in place. A `Draft` is left to its owner to commit.
    """
    name = os.fsdecode(path)
    if isinstance(path, Draft):
        yield path.open()
    elif not is_replaceable(name):
        with open_in_place(name) as file:
            yield file
    else:
        draft = Draft(name)
        try:
            yield draft.open()
            draft.seal()
            draft.commit()
        finally:
            draft.discard()


def _replace_patiently(draft: str, target: str) -> None:
    deadline, pause = time.monotonic() + _PATIENCE, 0.001
    while True:
        try:
            return os.replace(draft, target)
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, 0.02)  # Short, to find the gaps of a reader that keeps returning.


def _inherit(draft: str, old: os.stat_result) -> None:
    """Take the old file's owner and permissions, as far as this user and file system allow."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(draft, owner, group)
    with contextlib.suppress(OSError):
        os.chmod(draft, stat.S_IMODE(old.st_mode))


def _sync(name: str, flags: int) -> None:
    descriptor = os.open(name, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

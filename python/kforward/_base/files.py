"""Replacing a file so that readers, and crashes, only ever see a whole one."""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

PathName: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathName) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of ``path`` if the block ends without an error.

    Until then ``path`` is untouched. A symbolic link is followed, and an old file's permissions
    are kept. A pipe or a device cannot be replaced, so it is written directly.
    """
    name = os.fsdecode(path)
    try:
        old = os.stat(name)
    except FileNotFoundError:
        old = None
    if not os.path.basename(name) or (old and not stat.S_ISREG(old.st_mode)):
        with open(name, "wb") as file:  # This also refuses a folder.
            yield file
        return
    if old and not os.access(name, os.W_OK):  # A rename would ignore the file's own protection.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)

    target = os.path.realpath(name)
    folder, base = os.path.split(target)
    draft = os.path.join(folder, f".{base[:48]}.{secrets.token_hex(6)}.tmp")
    mode = stat.S_IMODE(old.st_mode) if old else 0o666
    try:
        with open(draft, "xb", opener=lambda at, flags: os.open(at, flags, mode)) as file:
            if old:
                _inherit(draft, old)
            yield file
        # A wrapper may have closed the file, so it is opened again for the sync.
        _sync(draft, os.O_WRONLY)
        os.replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.filename == draft:
            raise OSError(error.errno, error.strerror, name) from None
        raise
    with contextlib.suppress(OSError):  # Windows and some network drives cannot sync a folder.
        _sync(folder, os.O_RDONLY)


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

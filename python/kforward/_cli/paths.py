"""The checks that keep an output from harming another file."""

import os
import stat
import sys
from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import TextIO

from kforward._base.errors import InputError
from kforward._base.files import is_replaceable, own_descriptor
from kforward._table.notes import shown

_Place = tuple[int, int] | str | None


def check_paths(inputs: Mapping[str, str], outputs: Mapping[str, str | None]) -> None:
    """Before any file is opened: each output can be written, and is no other file of the command.

    "-" is standard input among the inputs, and standard output among the outputs.
    """
    written = {what: path for what, path in outputs.items() if path is not None}
    for what, path in written.items():
        if path != "-":
            _check_writable(what, path)
            for name, folder in inputs.items():  # It would replace a part, or be read as one.
                if folder != "-" and Path(folder).resolve() in Path(path).resolve().parents:
                    raise InputError(f"{what} is inside the folder of {name}. Name another place.")
    places = {what: _place(path, sys.stdin) for what, path in inputs.items()}
    places |= {what: _place(path, sys.stdout) for what, path in written.items()}
    for one, other in combinations(places, 2):
        if other in written and places[one] and places[one] == places[other]:
            name = "standard output" if written[other] == "-" else repr(written[other])
            raise InputError(f"{one} and {other} are the same file, {name}. Name another.")
    for what, path in {**inputs, **written}.items():  # The report is an output too.
        is_kept = what in inputs or (what == "--model" and is_replaceable(path))
        if is_kept and places[what] and places[what] == _place("-", sys.stdout):
            raise InputError(f"{what} and standard output are the same file. Name another.")


def take_standard_output(*paths: str | None) -> bool:
    """Whether one of these outputs goes there, so that the report must not."""
    ours = _place("-", sys.stdout)
    return any(
        path == "-" or (ours and path and _place(path, sys.stdout) == ours) for path in paths
    )


def _check_writable(what: str, path: str) -> None:
    folder = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path) or not os.path.basename(path):
        raise InputError(f"{what} must name a file; got {shown(path)}.")
    if (number := own_descriptor(path)) is not None:
        # If it is closed, its number would go to the next file that we open ourselves.
        import fcntl  # Wherever descriptors have names, there is this module.

        if not os.path.exists(path) or not fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE:
            raise InputError(f"{what}: {path!r} is not open for writing.")
        return
    replaced = is_replaceable(path)
    if replaced and not os.path.isdir(folder):
        raise InputError(f"{what}: the folder {os.path.dirname(path)!r} does not exist.")
    needed = [folder] * replaced + [path] * os.path.exists(path)
    if not all(os.access(name, os.W_OK) for name in needed):
        raise InputError(f"{what}: there is no permission to write {path!r}.")


def _place(path: str, standard: TextIO) -> _Place:
    """Equal for two names of one file. None for what may be shared, like a terminal."""
    try:
        status = os.fstat(standard.fileno()) if path == "-" else os.stat(path)
    except (AttributeError, OSError):
        return None if path == "-" else os.path.realpath(path)
    if stat.S_ISCHR(status.st_mode) or stat.S_ISSOCK(status.st_mode) or not status.st_ino:
        return None
    return status.st_dev, status.st_ino

"""A checkpoint's bytes. Nothing here imports NumPy, so a header can be read at once.

preamble | JSON header | the arrays' bytes | SHA-256 of all that precedes it
"""

import hashlib
import os
import stat
import struct
from typing import NoReturn

from kforward._base.errors import DamageError, InputError
from kforward._base.files import PathName, replacing
from kforward._base.resources import require_memory
from kforward._base.version import __version__

# As in PNG, these bytes are spoiled by any transfer that treats the file as text.
MAGIC = b"\x89KFW\r\n\x1a\n"
FORMAT_VERSION = 1
LARGEST_HEADER = 2**26

_PREAMBLE = struct.Struct("<8sIIQ")  # The magic, the version, the header's and the data's bytes.
_DIGEST_SIZE = 32
_UPGRADE = "Upgrade kforward to open it."


class RefusalError(ValueError):
    """Its message completes "Cannot load the file: ..."."""


def head(text: bytes, data_size: int) -> memoryview:
    """The preamble and the header."""
    if len(text) > LARGEST_HEADER:
        raise InputError(
            f"Cannot save: the labels, names and parameters take {len(text):,} bytes as text, and "
            f"the limit is {LARGEST_HEADER:,}. Pass large parameters as NumPy arrays."
        )
    return memoryview(_PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(text), data_size) + text)


def write(path: PathName, content: list[memoryview]) -> None:
    digest = hashlib.sha256()
    with replacing(path) as file:
        for chunk in content:
            digest.update(chunk)
            file.write(chunk)
        file.write(digest.digest())


def refuse_unknown(what: str, name: object) -> NoReturn:
    raise RefusalError(
        f"its {what} {name!r:.60} is unknown, so it is damaged or from a newer release. {_UPGRADE}"
    )


def read_sections(name: str) -> tuple[memoryview, memoryview]:
    """The header's text and the data. Sizes are checked before either is read."""
    kind = os.stat(name).st_mode
    if not (stat.S_ISREG(kind) or stat.S_ISDIR(kind)):  # Opening a pipe could wait for ever.
        raise RefusalError("it is not a regular file.")
    with open(name, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        preamble = file.read(_PREAMBLE.size)
        if not MAGIC.startswith(preamble[: len(MAGIC)]):
            raise RefusalError("it is not a kforward checkpoint. Only save() writes those.")
        if len(preamble) < _PREAMBLE.size:
            raise RefusalError(f"it is truncated: it has only {size} bytes.")
        _, version, text_size, data_size = _PREAMBLE.unpack(preamble)
        require_known("format", version, FORMAT_VERSION)
        expected = _PREAMBLE.size + text_size + data_size + _DIGEST_SIZE
        if size != expected:
            fault = "truncated" if size < expected else "oversized"
            raise RefusalError(f"it is {fault}: it has {size:,} bytes, and claims {expected:,}.")
        if text_size > LARGEST_HEADER:
            raise RefusalError(f"it is oversized: its header has {text_size:,} bytes.")
        # The data is held three times on its way into the core; parsed JSON grows up to 32-fold.
        require_memory(
            3 * data_size // 8 + 4 * text_size, f"Loading {name!r}", "Use a larger machine."
        )
        rest = memoryview(file.read(size - _PREAMBLE.size))
    digest = hashlib.sha256(preamble)
    digest.update(rest[:-_DIGEST_SIZE])
    if digest.digest() != rest[-_DIGEST_SIZE:]:
        raise RefusalError("it is damaged: its checksum does not match. Use another copy.")
    return rest[:text_size], rest[text_size:-_DIGEST_SIZE]


def require_known(what: str, version: object, newest: int) -> None:
    if type(version) is not int or version < 1:
        raise DamageError(f"its {what} version is {version!r}")
    if version > newest:
        raise RefusalError(
            f"it is from a newer release: its {what} version is {version}, and kforward "
            f"{__version__} reads up to {newest}. {_UPGRADE}"
        )

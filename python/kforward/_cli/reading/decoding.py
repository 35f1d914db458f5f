"""From bytes in any encoding to whole lines of UTF-8 that end in a line feed."""

import codecs
import re
from collections.abc import Iterator

import numpy as np

from kforward._base.errors import InputError
from kforward._cli.interrupts import InputCut
from kforward._table.notes import Notes

MAX_LINE_BYTES = 2**24

# A table has too few words to tell code pages apart: given the choice, "£5" is taken for Cyrillic.
_AFTER_ASCII = ("ascii", "utf-8", "cp1252")
_AT_THE_START = (*_AFTER_ASCII, "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A line of UTF-16 may be too short to tell by, so the sample then takes some more.
_LINE_BEYOND_ASCII = re.compile(rb"[\x80-\xff][^\r\n]*[\r\n]?(?:\0[\0-\x7f]{0,400})?")
_PADDING = re.compile(rb"\0{4,}")  # It would make the detector take any file for binary.


def _recoded(chunks: Iterator[bytes], encoding: str | None, notes: Notes) -> Iterator[bytes]:
    """Unless the encoding is named, the first line beyond ASCII decides, wherever it is."""
    decoder = codecs.getincrementaldecoder(encoding or "ascii")()
    for n, chunk in enumerate(chunks):
        # Plain ASCII is the same in every candidate, and is spared the detector's 0.1 s and 27 MiB.
        if not encoding and (not chunk.isascii() or (n == 0 and b"\0" in chunk)):
            import chardet

            if not chunk[-1:].isascii():  # It may end in the middle of a character.
                chunk += next(chunks, b"")
            sample = chunk[: line.end()] if (line := _LINE_BEYOND_ASCII.search(chunk)) else chunk
            sample = sample.replace(b"\0", b"") if n else _PADDING.sub(b"", sample)
            candidates = _AFTER_ASCII if n else _AT_THE_START
            found = chardet.detect(
                sample, max_bytes=len(sample), include_encodings=candidates, compat_names=False
            )["encoding"]
            if found and found != "ascii":
                encoding, decoder = found, codecs.getincrementaldecoder(found)()
            if found == "cp1252":
                notes.add(
                    "The file is not UTF-8, and was read as Windows-1252. --encoding names another."
                )
        as_it_is = encoding in (None, "utf-8") and chunk.isascii() and not decoder.getstate()[0]
        yield chunk if as_it_is else decoder.decode(chunk).encode()
    yield decoder.decode(b"", final=True).encode()


def whole_lines(chunks: Iterator[bytes], encoding: str | None, notes: Notes) -> Iterator[bytes]:
    try:
        "a".encode(encoding or "ascii")  # Unlike a look-up, this refuses codecs not meant for text.
    except LookupError:
        raise InputError(
            f"--encoding {encoding!r} is unknown. Examples are utf-8, cp1252 and shift_jis."
        ) from None
    line, rest = 1, b""
    try:
        for chunk in _recoded(chunks, encoding, notes):
            # A line feed may yet follow the carriage returns at the very end.
            end = chunk.rfind(b"\n") + 1
            end = max(end, chunk.rfind(b"\r", end, len(chunk.rstrip(b"\r"))) + 1)
            lines = _plain(rest + memoryview(chunk)[:end]) if end else b""
            rest = chunk[end:] if end else rest + chunk
            if len(rest) > MAX_LINE_BYTES:
                raise InputError(
                    f"Line {line} is longer than the limit of 16 MiB. Is this a table?"
                )
            if lines:
                yield lines
            line += count_lines(lines)
    except InputCut:
        return  # The rest may be half a line.
    except UnicodeDecodeError as error:
        name = encoding or error.encoding.replace("charmap", "cp1252")
        line += error.object[: error.start].decode(name, "replace").count("\n")
        raise InputError(
            f"Line {line} is not text in {name}. Name the file's encoding with --encoding, such as "
            "cp1251 or shift_jis, or save it as UTF-8."
        ) from None
    if rest:
        yield _plain(rest).removesuffix(b"\n") + b"\n"


def _plain(text: bytes) -> bytes:
    if b"\0" in text:  # Fixed-width exports pad with NUL, which Python 3.10's csv module refuses.
        text = text.replace(b"\0", b"")
    if b"\r" in text and b"\r" in (text := text.replace(b"\r\n", b"\n")):
        # On Windows, Python's csv module often ends a line with two returns and a line feed.
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text


def count_lines(text: bytes) -> int:
    # Several times as fast as bytes.count.
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))

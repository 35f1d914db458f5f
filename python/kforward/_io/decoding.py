"""From bytes in any encoding to whole lines of UTF-8 that end in a line feed."""

import codecs
from collections.abc import Iterator

import numpy as np

from kforward._base.errors import InputError
from kforward._io.source import InputCut

MAX_LINE_BYTES = 2**24

# A table has too few words to tell code pages apart: given the choice, "£5" is taken for Cyrillic.
_CANDIDATES = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def detect_encoding(start: bytes) -> str:
    start = start.rstrip(bytes(range(128, 256)))  # It may end in the middle of a character.
    if start.isascii() and b"\0" not in start:  # It has nothing to tell, for 0.2 s and 27 MiB.
        return "utf-8"
    import chardet

    found = chardet.detect(
        start, max_bytes=len(start), include_encodings=_CANDIDATES, compat_names=False
    )
    return found["encoding"] or "utf-8"


def _as_utf8(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    for chunk in chunks:
        as_it_is = encoding == "utf-8" and chunk.isascii() and not decoder.getstate()[0]
        yield chunk if as_it_is else decoder.decode(chunk).encode()
    yield decoder.decode(b"", final=True).encode()


def whole_lines(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        "a".encode(encoding)  # Unlike a look-up, this refuses codecs that are not meant for text.
    except LookupError:
        raise InputError(
            f"--encoding {encoding!r} is unknown. Examples are utf-8, cp1252 and shift_jis."
        ) from None
    line, rest = 1, b""
    try:
        for chunk in _as_utf8(chunks, encoding):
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
        line += error.object[: error.start].decode(encoding, "replace").count("\n")
        raise InputError(
            f"Line {line} is not text in {encoding}. Name the file's encoding with --encoding, "
            "such as cp1252, cp1251 or shift_jis, or save it as UTF-8."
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

"""From bytes in any encoding to whole lines of UTF-8 that end in a line feed."""

import codecs
import re
from collections.abc import Iterator

import numpy as np

from kforward._cli.interrupts import InputCut
from kforward._cli.messages import Notes, Refusal

MAX_LINE_BYTES = 2**24

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# Western text has lone accents. Long runs of high bytes are Cyrillic, Greek or East Asian.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]")


def _marked_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    if len(start) >= 4 and start[0] and start[2] and not (start[1] or start[3]):
        return "utf-16-le"
    if len(start) >= 4 and start[1] and start[3] and not (start[0] or start[2]):
        return "utf-16-be"
    return None


class _Recoder:
    """Unless the encoding is known, the first bytes beyond ASCII decide, wherever they are."""

    def __init__(self, encoding: str | None, notes: Notes) -> None:
        self._encoding, self._notes = encoding, notes
        try:
            if encoding:
                "a".encode(encoding)  # Unlike a look-up, this refuses codecs that are not for text.
        except LookupError:
            raise Refusal(
                f"--encoding {encoding!r} is unknown. Examples are utf-8, cp1252 and shift_jis."
            ) from None
        self._decoder = codecs.getincrementaldecoder(encoding or "utf-8")()

    def recode(self, data: bytes, line: int) -> bytes:
        """``line`` is the number of the line in which the data begins. No data means the end."""
        held = self._decoder.getstate()[0]
        if self._encoding in (None, "utf-8") and not held and data.isascii():
            return data
        try:
            text = self._decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            before = error.object[: error.start]
            if self._encoding is None and before.isascii() and not _NOT_WESTERN.search(held + data):
                self._notes.add(
                    "The file is not UTF-8, and was read as Windows-1252. --encoding names another."
                )
                self._encoding, self._decoder = "cp1252", codecs.getincrementaldecoder("cp1252")()
                return self.recode(held + data, line)
            line += before.decode(self._encoding or "utf-8", "replace").count("\n")
            raise Refusal(
                f"Line {line} is not text in {self._encoding or 'UTF-8 or Windows-1252'}. Name the "
                "file's encoding with --encoding, such as cp1251 or shift_jis, or save it as UTF-8."
            ) from None
        if self._encoding is None and not text.isascii():
            self._encoding = "utf-8"
        return text.encode()


def whole_lines(chunks: Iterator[bytes], encoding: str | None, notes: Notes) -> Iterator[bytes]:
    chunk = next(chunks, b"")
    recoder = _Recoder(encoding or _marked_encoding(chunk), notes)
    line = 1
    text = recoder.recode(chunk, line).removeprefix(codecs.BOM_UTF8)
    while chunk:
        # A carriage return at the very end may be half of a pair.
        end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        lines, rest = _plain(text[:end]), text[end:]
        if len(rest) > MAX_LINE_BYTES:
            raise Refusal(f"Line {line} is longer than the limit of 16 MiB. Is this a table?")
        if lines:
            yield lines
        line += count_lines(lines)
        try:
            chunk = next(chunks, b"")
        except InputCut:
            return  # The rest may be half a line.
        text = rest + recoder.recode(chunk, line)
    if text:
        yield _plain(text).removesuffix(b"\n") + b"\n"


def _plain(text: bytes) -> bytes:
    if b"\0" in text:  # Fixed-width exports pad with NUL, which Python 3.10's csv module refuses.
        text = text.replace(b"\0", b"")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def count_lines(text: bytes) -> int:
    # Several times as fast as bytes.count.
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))

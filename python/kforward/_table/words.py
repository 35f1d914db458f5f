"""When two spellings are the same name, the same category, or a missing value."""

import re
import unicodedata
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

# Terminal colour codes, control characters and invisible marks.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\ufeff]")
_WHOLE = re.compile(r"[+-]?(0|[1-9]\d{0,17})([.,]0{1,2}|(\.\d*)?e\+[01]?\d|\.0+)?", re.I)

_MISSING = {"na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "?", "(null)", "(blank)"}
_MISSING |= {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"}
_MISSING |= {"#spill!", "#calc!", "#error!"}
# Among numbers and dates these are gaps too, but they could be the name of a class.
DOUBTFUL_GAPS = {"none", "nil", "missing", "unknown", "nd", "n.d.", ".", "..", "..."}
DOUBTFUL_GAPS |= {"-", "--", "---", "----", "–", "—"}
_NO_VALUE = DOUBTFUL_GAPS | _MISSING


def tidy(text: str) -> str:
    if text.isascii() and text.isprintable():
        return " ".join(text.split())
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))


def name_key(name: str) -> str:
    """'Wind Speed', 'wind_speed' and 'windSpeed' are one column."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_]", "", folded) or folded


def whole_number(text: str) -> int | None:
    """The value of '3', '3.0' or '3e+00'. A code such as '007' or '3E5' has none."""
    if not _WHOLE.fullmatch(text):
        return None
    value = Decimal(text.replace(",", "."))
    return int(value) if value == int(value) and abs(value) < 2**63 else None


def exact_key(text: str) -> str:
    """In a file '1' and '1.0' are one category: a gap turns a frame's integers into floats."""
    return text if (whole := whole_number(text)) is None else str(whole)


def loose_key(text: str) -> str:
    """'Yes', 'YES' and 'yes.' are one category too; 'a' and 'A' are two."""
    text = exact_key(text).removesuffix(".") or text
    return unicodedata.normalize("NFKC", text).casefold() if len(text) > 1 else text


@dataclass(frozen=True)
class Spelling:
    """How a table writes its values as text. None means that no cell has shown it."""

    decimal: str | None = None
    date_order: str | None = None
    missing: list[str] = field(default_factory=list)  # In place of the usual words for a gap.
    exact: bool = False  # Python's text is a category as it stands, and a gap only if it is blank.

    @cached_property
    def missing_numbers(self) -> list[float]:
        return [float(word) for word in self._given if re.fullmatch(r"[+-]?\d+(\.\d+)?", word)]

    @cached_property
    def _given(self) -> set[str]:
        return {tidy(word).casefold() for word in self.missing}

    def is_missing_word(self, text: str, declared: bool = False) -> bool:
        """Among categories. In a column that is ``declared`` to hold them, NA is a name."""
        if not self.missing:
            return not text or (not declared and text.casefold() in _MISSING)
        return self.is_missing_value(text) or whole_number(text) in self.missing_numbers

    def is_missing_value(self, text: str) -> bool:
        """Among numbers and dates."""
        return not text or text.casefold() in (self._given or _NO_VALUE)


USUAL_SPELLING = Spelling()

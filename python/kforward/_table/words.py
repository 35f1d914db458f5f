"""When two spellings are the same name, the same category, or a missing value."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

# Terminal colour codes, control characters and invisible marks.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\ufeff]")
_WHOLE = re.compile(r"[+-]?(0|[1-9]\d{0,17})([.,]0{1,2}|\.0*e[+]?\d|\.\d+e[+]?0?\d|\.0+)?", re.I)

_MISSING = {"na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "?", "(null)", "(blank)"}
_MISSING |= {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"}
_MISSING |= {"#spill!", "#calc!", "#error!"}
# Among numbers and dates these are gaps too, but they could be the name of a class.
_NO_VALUE = {"none", "nil", "missing", "unknown", "-", "--", "–", "—", ".", "..", "...", "nd"}
_NO_VALUE |= {"---", "----"}


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))


def name_key(name: str) -> str:
    """'Wind Speed', 'wind_speed' and 'windSpeed' are one column."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_]", "", folded) or folded


def whole_number(text: str) -> int | None:
    """The value of '3', '3.0' or '3e0'. A code such as '007' has none."""
    if not _WHOLE.fullmatch(text):
        return None
    value = Decimal(text.replace(",", "."))
    return int(value) if value == int(value) and abs(value) < 2**63 else None


def value_key(text: str) -> str:
    """'Yes' and 'YES' are one category, and so are '1' and '1.0'; 'a' and 'A' are two."""
    if (whole := whole_number(text)) is not None:
        return str(whole)
    text = text.removesuffix(".") or text
    return unicodedata.normalize("NFKC", text).casefold() if len(text) > 1 else text


class Missing:
    """The spellings of a missing value: the user's if there are any, or else the usual ones."""

    def __init__(self, given: Sequence[str] = ()) -> None:
        own = {tidy(word).casefold() for word in given}
        self.given = list(given)
        self._words = {""} | (own or _MISSING)
        self._among_values = self._words | (set() if own else _NO_VALUE)
        self.numbers = [float(word) for word in own if re.fullmatch(r"[+-]?\d+(\.\d+)?", word)]

    def among_words(self, text: str) -> bool:
        return text.casefold() in self._words or whole_number(text) in self.numbers

    def among_values(self, text: str) -> bool:
        return text.casefold() in self._among_values

"""One number as people and spreadsheets write it.

This is by hand because Babel must be told the locale, which is the very question, and reads no
currency, per cent, unit or trailing minus.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_QUANTITY = re.compile(
    r"(?P<open>\()?(?P<sign>[-+])? ?[$€£¥₹]? ?(?P<inner_sign>-)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?)(?P<exponent>[eE][-+]?\d+)?"
    r" ?[$€£¥₹]?(?P<unit>(?:%|[^\W\d]|°)[^\s()]{0,7})?(?P<minus>-)?(?(open)\))"
)
_GROUPED = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{other}' ]\d{{2,3}})*[{other}' ]\d{{3}})([{mark}]\d*)?"
    )
    for mark, other in (".,", ",.")
}
_FOOTNOTE = re.compile(r"(?<=\d)([.,]\d+)[*#†‡]+$")
DURATION_FORM = re.compile(r"(-?)(?:(\d+):(?=[0-5]\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")
DAYS_FORM = re.compile(r"(-?\d+) days?(?:,? \+?(.+))?")  # As pandas prints a duration.
DURATION = "h:m:s"  # A column's unit. Its values are seconds.
TRUTHS = {"true": 1.0, "false": 0.0}

_SPACES = " \u00a0\u202f'’"
_SIGN = r"[-+−($€£¥₹ ]*"
_AFTER = r"(?:[eE][-+]?\d+)?[^\d.,]*$"


def _only_with(mark: str, separator: str) -> str:
    mark, separator = re.escape(mark), re.escape(separator)
    return (
        rf"^{_SIGN}(?:\d*{mark}(?:\d{{1,2}}|\d{{4,}})|(?:0?|\d{{4,}}){mark}\d+|\d{mark}\d+[eE].\d*"
        rf"|\d{{1,3}}(?:[{separator}{_SPACES}]\d{{3}})+{mark}\d+"
        rf"|\d{{1,3}}(?:{separator}\d{{3}}){{2,}}){_AFTER}"
    )


# The cells that can be read with only one decimal mark, and those such as 1,234 that can be read
# with either. Python's re and Arrow read these patterns alike.
ONLY_WITH_MARK = {".": _only_with(".", ","), ",": _only_with(",", ".")}
WITH_EITHER_MARK = rf"^{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}[^\d.,]*$"


def decimal_mark_in(texts: Iterable[str]) -> str | None:
    """The one that most texts show, if any text shows one."""
    votes = Counter(
        m for text in texts for m, form in ONLY_WITH_MARK.items() if re.match(form, text)
    )
    return max(votes, key=votes.__getitem__, default=None)


def read_quantity(text: str, mark: str) -> tuple[float, str] | None:
    """The value and the unit of '$1,200', '(3.5)', '12 kg', '5 %' and the like."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-").replace("’", "'")
    found = _QUANTITY.fullmatch(text)
    if not found or not _GROUPED[mark].fullmatch(found["digits"]):
        return None
    digits = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(",", ".")
    value, unit = float(digits + (found["exponent"] or "")), found["unit"] or ""
    if found["open"] or found["sign"] == "-" or found["inner_sign"] or found["minus"]:
        value = -value
    return (value / 100, "") if unit == "%" else (value, unit)


def read_duration(text: str) -> float | None:
    """The seconds in '3:05:10' or '12:34'."""
    if (days := DAYS_FORM.fullmatch(text)) and (
        rest := read_duration(days[2] or "0:00")
    ) is not None:
        return 86_400 * int(days[1]) + rest
    if not (found := DURATION_FORM.fullmatch(text)):
        return None
    sign, hours, minutes, seconds = found.groups("0")
    value = 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
    return -value if sign else value


def read_number(text: str, mark: str, unit: str) -> float | None:
    """The value of a tidy text in a column with this decimal mark and unit, if it has one."""
    if text.lower() in TRUTHS:
        return TRUTHS[text.lower()]
    if (unit == DURATION or " day" in text) and (seconds := read_duration(text)) is not None:
        return seconds
    found = read_quantity(_FOOTNOTE.sub(r"\1", text), mark)
    return found[0] if found and found[1] in ("", unit) else None

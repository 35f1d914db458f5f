"""One number as people and spreadsheets write it.

This is by hand because Babel must be told the locale, which is the very question, and reads no
currency, per cent, unit or trailing minus.
"""

import re
import unicodedata

_DRESSED = re.compile(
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
_DAYS = re.compile(r"(-?\d+) days?(?:,? \+?(.+))?")  # As pandas and Python print a duration.
DURATION = "h:m:s"  # A column's unit. Its values are seconds.
TRUTHS = {"true": 1.0, "false": 0.0}


def read_dressed(text: str, mark: str) -> tuple[float, str] | None:
    """The value and the unit of '$1,200', '(3.5)', '12 kg', '5 %' and the like."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-").replace("’", "'")
    found = _DRESSED.fullmatch(text)
    if not found or not _GROUPED[mark].fullmatch(found["digits"]):
        return None
    digits = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(",", ".")
    value, unit = float(digits + (found["exponent"] or "")), found["unit"] or ""
    if found["open"] or found["sign"] == "-" or found["inner_sign"] or found["minus"]:
        value = -value
    return (value / 100, "") if unit == "%" else (value, unit)


def read_duration(text: str) -> float | None:
    """The seconds in '3:05:10' or '12:34'."""
    if (days := _DAYS.fullmatch(text)) and (rest := read_duration(days[2] or "0:00")) is not None:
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
    if unit == DURATION and (seconds := read_duration(text)) is not None:
        return seconds
    found = read_dressed(_FOOTNOTE.sub(r"\1", text), mark)
    return found[0] if found and found[1] in ("", unit) else None

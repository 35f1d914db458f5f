"""One date or time as people write it, as seconds since 1970 in UTC. No zone means UTC.

The forms are listed here because dateutil makes a date of "12", "May" or "1.5" and
turns the sign of GMT+0100, and pandas finds no format for "5/3/24 12:05 AM".
"""

import math
import re
from collections.abc import Iterable
from datetime import date

DAY = 86_400
DAY_FIRST, MONTH_FIRST = "day-first", "month-first"
CLOCK = "clock"  # In place of an order: 10.05.12 is a time of day.

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_YEAR, _DAY_OF_MONTH = r"(?P<y>\d{4}|\d\d)", r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_PERIOD_YEAR = r"(?P<y>(?:1[6-9]|2[01])\d\d)"  # Narrower, since 4711M05 is more likely a code.
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap])?(?(half)"
    r"\.?m\.?) ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_FORMS = [
    re.compile(rf"{_WEEKDAY}{form}(?:(?:t|,? ){_TIME})?")
    for form in (
        r"(?P<y>\d{4})(?P<s>[-/.])(?P<m>\d\d?)(?P=s)(?P<d>\d\d?)",
        rf"(?P<first>\d\d?)(?P<s>[-/])(?P<other>\d\d?)(?P=s){_YEAR}",
        rf"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?{_YEAR}",
        rf"{_DAY_OF_MONTH}\.?[- /]?(?P<m>[a-z]{{3,9}})\.?,?[- /]?{_YEAR}",
        rf"(?P<m>[a-z]{{3,9}})\.?[- ]{_DAY_OF_MONTH},?[- ]{_YEAR}",
        r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)",
        r"(?P<y>\d{4})[-/](?P<m>\d\d)",
        r"(?P<m>[a-z]{3,9})(?:-|[ /](?=\d{4}))" + _YEAR,
        rf"(?P<m>\d\d?)[-/]{_PERIOD_YEAR}",
        rf"{_PERIOD_YEAR}[- ](?P<m>[a-z]{{3,9}})",
        r"(?P<y>\d{4})[年년] ?(?P<m>\d\d?)[月월] ?(?P<d>\d\d?)[日일]",
        rf"{_PERIOD_YEAR}[- ]?m(?P<m>\d\d?)",
        rf"{_PERIOD_YEAR}[- ]?q(?P<quarter>[1-4])",
        rf"(?=.?q)q?(?P<quarter>[1-4])q?[-/ ]?{_PERIOD_YEAR}",
        rf"{_PERIOD_YEAR}[- ]?[hs](?P<semester>[12])",
        rf"{_PERIOD_YEAR}[- ]?w(?P<week>\d\d?)(?:-(?P<weekday>[1-7]))?",
    )
] + [re.compile(_TIME)]
# From 1973 to 2100, the ways to count time lie far apart: (least, most, 1970, seconds in a unit).
_COUNTS = (
    (26_665, 73_051, 25_569, DAY),  # A spreadsheet's days.
    *((9.4e7 * per_second, 4.2e9 * per_second, 0, 1 / per_second) for per_second in (1, 1e3)),
)
# Other ways to write a time of day, in terms of the forms.
_REWRITINGS = [
    (re.compile(other), usual)
    for other, usual in (
        (r"(?<=\d[ t])(\d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3"),
        (r"(?<=\d[ t])(\d\d?)\.(\d\d)$", r"\1:\2"),
        (r"(?<=\d{8}t)(\d\d)(\d\d)(\d\d)", r"\1:\2:\3"),
        (r"(?<=-\d\d[ t]\d\d)$", ":00"),
        (r"^(\w+ \w+ \d\d?) ([\d:]{8}.*) (\d{4})$", r"\1 \3 \2"),  # As C's ctime has it.
        # A zone's letters do not say its offset, so such a time is read as it stands.
        (r"(?<=:\d\d) (\([a-z/]{3,9}\)|[a-z]{2,3}t)$", ""),
    )
]
_DIGIT = re.compile(r"\d")
_UNTIL = re.compile(r" [-–] | to |(?<=\d{4}-\d\d-\d\d)/")
EPOCH = date(1970, 1, 1).toordinal()


def parts_of(text: str) -> dict[str, str] | None:
    """A period, or a span from one time to another, has the parts of its start."""
    if not _DIGIT.search(text := text.lower()):
        return None
    for form in _FORMS:
        if found := form.fullmatch(text):
            return found.groupdict()
    for other, usual in _REWRITINGS:
        if (rewritten := other.sub(usual, text)) != text:
            return parts_of(rewritten)
    ends = _UNTIL.split(text)
    return parts_of(ends[0]) if len(ends) == 2 and parts_of(ends[1]) else None


def date_order_in(texts: Iterable[str]) -> tuple[str | None, int | None]:
    """The order that a day above 12 shows or, failing that, the first text that needs one."""
    ambiguous = None
    for n, text in enumerate(texts):
        if (parts := parts_of(text)) and "first" in parts:
            first, other = int(parts["first"]), int(parts["other"])
            if (first > 12) != (other > 12):
                return DAY_FIRST if first > 12 else MONTH_FIRST, None
            if ambiguous is None and first != other and first <= 12:
                ambiguous = n
    return None, ambiguous


def is_time(text: str) -> bool:
    """With day and month in either order."""
    return any(not math.isnan(moment_of(text, order)[0]) for order in (DAY_FIRST, MONTH_FIRST))


def _counted_seconds(text: str) -> float:
    count = float(text.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d*)?", text) else math.nan
    times = ((count - zero) * unit for least, most, zero, unit in _COUNTS if least <= count <= most)
    return round(next(times, math.nan), 3)


def _day_of(parts: dict[str, str], order: str | None) -> date:
    year, month, day = int(parts.get("y", "1970")), parts.get("m", "1"), parts.get("d", "1")
    if year < 100:
        year += 2000 if year < 69 else 1900  # As POSIX does.
    if "week" in parts:
        return date.fromisocalendar(year, int(parts["week"]), int(parts["weekday"] or 1))
    if "quarter" in parts:
        return date(year, 3 * int(parts["quarter"]) - 2, 1)
    if "semester" in parts:
        return date(year, 6 * int(parts["semester"]) - 5, 1)
    if "first" in parts:
        day, month = (parts["first"], parts["other"])[:: 1 if order == DAY_FIRST else -1]
    return date(year, _MONTH_NUMBERS.get(month) or int(month), int(day))


def moment_of(text: str, order: str | None) -> tuple[float, float]:
    """The seconds, or NaN for no date, and the zone's offset in seconds, or NaN for no zone."""
    parts = parts_of(text.replace(".", ":") if order == CLOCK and ":" not in text else text)
    if parts is None:
        return _counted_seconds(text), math.nan
    try:
        day = _day_of(parts, order)
    except ValueError:
        return math.nan, math.nan
    hour, minute = int(parts["hour"] or 0), int(parts["minute"] or 0)
    second = float((parts["second"] or "0").replace(",", "."))
    if hour > (12 if parts["half"] else 24) or minute > 59 or second >= 61:
        return math.nan, math.nan
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    zone = 60 * int(parts["zone_hours"] or 0) + int(parts["zone_minutes"] or 0)
    zone = -zone if parts["sign"] == "-" else zone
    seconds = (day.toordinal() - EPOCH) * DAY + hour * 3600 + (minute - zone) * 60 + second
    return seconds, 60.0 * zone if parts["sign"] or parts["utc"] else math.nan

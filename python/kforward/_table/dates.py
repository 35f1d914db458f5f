"""Dates and times as people write them, as seconds since 1970 in UTC. No zone means UTC.

Arrow reads ISO 8601. The other forms are listed here because dateutil makes a date of "12", "May"
or "1.5" and turns the sign of GMT+0100, and pandas finds no format for "5/3/24 12:05 AM".
"""

import math
import re
from datetime import date

import numpy as np
import pyarrow as pa

from kforward._table.block import Floats, Mask, distinct
from kforward._table.words import Missing, tidy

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
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap])?(?(half)"
    r"\.?m\.?) ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?"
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
        r"(?P<m>[a-z]{3,9})[- ](?P<y>\d{4})",
        r"(?P<y>\d{4})[年년] ?(?P<m>\d\d?)[月월] ?(?P<d>\d\d?)[日일]",
    )
] + [re.compile(_TIME)]
_DATE_NAME = re.compile(r"(?<![a-z])(date(time)?|timestamp)s?(?![a-z])", re.I)
# From 1973 to 2100, the ways to count time lie far apart: (least, most, 1970, seconds in a unit).
_COUNTS = (
    (26_665, 73_051, 25_569, DAY),  # A spreadsheet's days.
    *((9.4e7 * per_second, 4.2e9 * per_second, 0, 1 / per_second) for per_second in (1, 1e3)),
)
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")
_DOTTED_TIME = re.compile(r"([01]?\d|2[0-4])\.[0-5]\d\.[0-5]\d")
_DOTS_AFTER_DATE = re.compile(r"(?<=\d[ t])\d\d?\.\d\d(\.\d\d)?$")
_EPOCH = date(1970, 1, 1).toordinal()


def _parts(text: str) -> dict[str, str] | None:
    text = text.lower()
    if "." in text[-3:] and (time := _DOTS_AFTER_DATE.search(text)):
        text = text[: time.start()] + time[0].replace(".", ":")
    return next((found.groupdict() for form in _FORMS if (found := form.fullmatch(text))), None)


def _counted_seconds(text: str) -> float:
    count = float(text.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d*)?", text) else math.nan
    times = ((count - zero) * unit for least, most, zero, unit in _COUNTS if least <= count <= most)
    return round(next(times, math.nan), 3)


def _seconds(text: str, order: str | None) -> float:
    parts = _parts(text.replace(".", ":") if order == CLOCK and ":" not in text else text)
    if parts is None:
        return _counted_seconds(text)
    if "first" in parts:
        day_first = order == DAY_FIRST
        parts["d"], parts["m"] = (parts["first"], parts["other"])[:: 1 if day_first else -1]
    year, month = int(parts.get("y", "1970")), parts.get("m", "1")
    if year < 100:
        year += 2000 if year < 69 else 1900  # As POSIX does.
    try:
        day = date(year, _MONTH_NUMBERS.get(month) or int(month), int(parts.get("d", "1")))
    except ValueError:
        return math.nan
    hour, minute = int(parts["hour"] or 0), int(parts["minute"] or 0)
    second = float((parts["second"] or "0").replace(",", "."))
    if hour > (12 if parts["half"] else 24) or minute > 59 or second >= 61:
        return math.nan
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    zone = 60 * int(parts["zone_hours"] or 0) + int(parts["zone_minutes"] or 0)
    minute += zone if parts["sign"] == "-" else -zone
    return (day.toordinal() - _EPOCH) * DAY + hour * 3600 + minute * 60 + second


def evident_order(cells: pa.Array) -> tuple[str | None, int | None]:
    """The order that a day above 12 shows or, failing that, the first cell that needs to know."""
    if not pa.types.is_string(cells.type) or _cast(cells) is not None:
        return None, None
    texts, codes = distinct(cells)
    doubtful = None
    for n, text in enumerate(texts):
        parts = _parts(tidy(text))
        if parts and "first" in parts:
            first, other = int(parts["first"]), int(parts["other"])
            if (first > 12) != (other > 12):
                return DAY_FIRST if first > 12 else MONTH_FIRST, None
            if doubtful is None and first != other and first <= 12:
                doubtful = int((codes == n).argmax())
    return None, doubtful


def dotted_times(cells: pa.Array, missing: Missing) -> str | None:
    """For a column of such as 18.00.00, 'clock' if many of them are no date, or else 'either'."""
    if not pa.types.is_string(cells.type):
        return None
    for part in (cells.drop_null()[:20], cells):
        texts = [text for text in map(tidy, distinct(part)[0]) if not missing.among_values(text)]
        times = list(filter(_DOTTED_TIME.fullmatch, texts))
        if len(times) <= 0.9 * len(texts):
            return None
    no_dates = sum(math.isnan(_seconds(text, None)) for text in times)
    return CLOCK if 4 * no_dates > len(times) else "either"


def looks_like_dates(cells: pa.Array, missing: Missing, name: str = "") -> bool:
    if pa.types.is_timestamp(cells.type):
        return bool(cells.null_count < len(cells))
    texts = [tidy(text) for text in distinct(cells.drop_null()[:200])[0][:40]]
    texts = [text for text in texts if not missing.among_values(text)]

    def is_date(text: str) -> bool:
        return not all(math.isnan(_seconds(text, order)) for order in (DAY_FIRST, MONTH_FIRST))

    if not all(map(_NUMBER.fullmatch, texts)):
        return 2 * sum(bool(_parts(text)) and is_date(text) for text in texts) > len(texts)
    # Only its name tells a count of days from another number, but 20240131 speaks for itself.
    named = _DATE_NAME.search(name)
    return bool(texts) and all((named or _parts(text)) and is_date(text) for text in texts)


def _cast(cells: pa.Array) -> Floats | None:
    """Arrow reads ISO 8601, if all cells have a zone or none has."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        try:
            cells[:16].cast(kind, safe=False)
            ticks = cells.cast(kind, safe=False).cast(pa.int64())
        except pa.ArrowException:
            continue
        return np.asarray(ticks.to_numpy(zero_copy_only=False) / 1e6)
    return None


def read_dates(cells: pa.Array, order: str | None, missing: Missing) -> tuple[Floats, Mask]:
    """The values, with NaN where there is none, and which of those cells were unreadable."""
    if not pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.string())
    if not missing.given and (values := _cast(cells)) is not None:
        return values, np.zeros(len(cells), bool)
    raw, codes = distinct(cells)
    texts = list(map(tidy, raw))
    gaps = np.array([missing.among_values(text) for text in texts])
    values = np.where(gaps, np.nan, [_seconds(text, order) for text in texts])
    return values[codes], (np.isnan(values) & ~gaps)[codes]

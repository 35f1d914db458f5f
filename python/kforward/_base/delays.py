"""A stream's delay: a count of rows, or a length of time."""

from typing import NamedTuple

from kforward._base.lengths import SECOND_NS, is_length, read_length
from kforward._base.ranges import Whole, refuse

_MOST_MONTHS = 1200


class Delay(NamedTuple):
    """As the core has it. See cpp/kforward/stream/delay.hpp."""

    rows: int = 0
    months: int = 0
    seconds: float = 0.0
    by_wall: bool = False

    @classmethod
    def of(cls, checked: int | str) -> "Delay":
        return cls(checked) if isinstance(checked, int) else cls.from_length(checked)

    @classmethod
    def from_length(cls, value: object) -> "Delay":
        length = read_length("delay", value)
        seconds = float((length.days + length.elapsed) / SECOND_NS)
        if length.offset is not None or length.months > _MOST_MONTHS or not seconds < 1e10:
            refuse("delay", value, "a count of rows, or a length of time such as '1d'")
        return cls(0, length.months, seconds, bool(length.months or length.days))

    def text(self) -> int | str:
        """What `of` takes."""
        if not (self.months or self.seconds):
            return self.rows
        parts, rest = [f"{self.months}mo"] * bool(self.months), self.seconds
        for unit, size in [("d", 86_400)] * self.by_wall + [("h", 3600), ("min", 60)]:
            count, rest = divmod(rest, size)
            parts += [f"{count:.0f}{unit}"] * bool(count)
        return "".join(parts + [f"{rest:.9f}".rstrip("0").rstrip(".") + "s"] * bool(rest))


class RowsOrLength:
    """Its range. A length of time becomes text."""

    def check(self, name: str, value: object) -> int | str:
        return Delay.from_length(value).text() if is_length(value) else Whole(0).number(name, value)

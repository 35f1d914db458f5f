"""What a caller may say about a table. Nothing here imports NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

Task: TypeAlias = Literal["regression", "classification"]
OnMissing: TypeAlias = Literal["fill", "skip", "raise"]
DecimalMark: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["day-first", "month-first"]
OnTotals: TypeAlias = Literal["check", "skip", "keep"]


@dataclass(frozen=True)
class Spelling:
    """How values are written. None leaves it to be found out."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    missing: Sequence[str] = ()
    points_may_group: bool = False  # If nothing else tells, 1.234 is in doubt, and no fraction.
    durations: Sequence[int] = ()  # The columns in which 12:34 is a length of time.
    times_of_day: Sequence[int] = ()  # Those in which 10.05.12 is no date.
    totals: OnTotals = "check"

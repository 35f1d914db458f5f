"""What a caller may say about a table. Nothing here imports NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

Task: TypeAlias = Literal["regression", "classification"]
OnMissing: TypeAlias = Literal["fill", "skip", "raise"]
DecimalMark: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class Spelling:
    """How values are written. None leaves it to be found out."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    missing: Sequence[str] = ()
    points_may_group: bool = False  # If nothing else tells, 1.234 is in doubt, and no fraction.

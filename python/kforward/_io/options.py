"""What the user may say about a file. Nothing here imports NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

Task: TypeAlias = Literal["regression", "classification"]
OnMissing: TypeAlias = Literal["fill", "skip", "raise"]
DecimalMark: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["day-first", "month-first"]
OnTotals: TypeAlias = Literal["check", "skip", "keep"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """They have the names of the command line's flags. None leaves a choice to the file."""

    encoding: str | None = None
    delimiter: str | None = None
    no_header: bool = False
    skip_lines: int | None = None
    header_line: int | None = None
    data_line: int | None = None
    no_comments: bool = False
    on_missing: str | None = None
    totals: str | None = None
    max_rows: int | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] | None = None
    duration: Sequence[str] | None = None
    time_of_day: Sequence[str] | None = None

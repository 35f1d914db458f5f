"""Reads a file's cells as typed values, and keeps what it finds out about their spelling."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kforward._base.errors import InputError, Part, Setting
from kforward._io import dates, numbers
from kforward._io.block import Block, distinct, text_counts
from kforward._io.categories import Categories
from kforward._io.file import TableFile
from kforward._table.columns import Calendar, Category, Input
from kforward._table.dates import CLOCK, DAY_FIRST, MONTH_FIRST, moment_of
from kforward._table.inference import calendar_of
from kforward._table.notes import shown
from kforward._table.values import Mask, Numbers, Times, Typed, Words, named_zone, offsets_at
from kforward._table.words import Spelling, exact_key, tidy

_ALTERNATIVES: Mapping[str, tuple[Part, ...]] = {
    "decimal": (Setting("decimal", "."), " or ", Setting("decimal", ",")),
    "date_order": (Setting("date_order", DAY_FIRST), f" or {MONTH_FIRST}"),
}
_LATE_ROWS = 20  # After the sample, a spelling is common only if a block has so many of it.


class CellReader:
    """A column's own cells decide its decimal mark and its order of day and month. If they do not
    tell, the other columns do, and then the file that the saved model learned from.

    Each method gives values with their gaps, and which of the gaps were unreadable cells.
    """

    def __init__(self, file: TableFile, learns: bool = True) -> None:
        self._learns = learns  # Otherwise no spelling can become a category of its own.
        self.file, self.names, self.notes = file, file.names, file.notes
        self._saved = file.schema.spelling if file.schema else Spelling()
        self._gaps = Spelling(missing=[*(file.options.missing or self._saved.missing)])
        self._marks: dict[int, str] = {}
        self._orders: dict[int, str] = {}
        self._strays: dict[int, str] = {}  # The note on the first stray spelling of a column.
        self.categories: dict[int, Categories] = {}
        self._latest: dict[tuple[int, str], tuple[pa.Array, tuple[Numbers, Mask]]] = {}

    @property
    def spelling(self) -> Spelling:
        """As far as the cells that were read have shown it."""
        mark = [*self._marks.values(), self._saved.decimal][0]
        order = self.file.options.date_order or [*self._orders.values(), self._saved.date_order][0]
        return Spelling(mark, order, self._gaps.missing, self._saved.exact)

    def read(self, block: Block, place: int, column: Input) -> tuple[Typed, Mask]:
        if isinstance(column, Category):
            return self.words(block, place, column.declared), np.zeros(len(block), bool)
        if isinstance(column, Calendar):
            return self.times(block, place, column.clock)
        values, unreadable = self.numbers(block, place, column.unit)
        return replace(values, truth=True) if column.truth else values, unreadable

    def numbers(self, block: Block, place: int, unit: str = "") -> tuple[Numbers, Mask]:
        """Both totals and rows ask for them, so each column's latest are kept."""
        cells, latest = block.columns[place], self._latest.get((place, unit))
        if latest is None or latest[0] is not cells:
            mark = self._decimal_mark(block, place)
            source, cast = block.cast.get(place, (None, None))
            cast = cast if source is cells else None
            values, unreadable = numbers.read_numbers(cells, mark, unit, self._gaps, cast)
            latest = self._latest[place, unit] = cells, (Numbers(values, unit), unreadable)
        return latest[1]

    def times(self, block: Block, place: int, clock: bool = False) -> tuple[Times, Mask]:
        times, unreadable = dates.read_times(
            block.columns[place],
            lambda: CLOCK if clock else self._date_order(block, place),
            self._gaps,
        )
        zone, offsets = self.file.zones.get(place, ""), times.offsets
        if zone.startswith(("+", "-")):
            zone, offsets = "", np.full(len(block), moment_of(f"00:00{zone}", None)[1])
        elif zone:
            offsets = offsets_at(named_zone(zone), times.seconds)
        return Times(times.seconds, offsets, zone, clock), unreadable

    def words(
        self, block: Block, place: int, declared: bool = False, fewest: int = _LATE_ROWS
    ) -> Words:
        """Each in its usual spelling, once the column's ``categories`` are there to say which."""
        raw, codes = distinct(block.columns[place])
        gap, categories = self._gaps.is_missing_word, self.categories.get(place)
        texts = [None if gap(text, declared) else exact_key(text) for text in map(tidy, raw)]
        if categories is None:
            return Words(texts, codes, declared)
        counts = Counter[str]()
        for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
            if text and self._learns:
                counts[text] += count
        categories.count(counts, fewest)
        usual = [text and categories.usual(text) for text in texts]
        if usual != texts and fewest > 1:
            code = next(n for n, text in enumerate(texts) if text != usual[n])
            where = block.cite(place, int((codes == code).argmax()))
            what = f"Stray spellings in {shown(self.names[place])} were read as the usual one"
            self.notes.add(self._strays.setdefault(place, f"{what}, as at {where}."))
        return Words(usual, codes, declared)

    def sample_categories(
        self, sample: Block, place: int, declared: bool = False, known: Iterable[str] = ()
    ) -> Categories:
        categories = self.categories[place] = Categories(known, declared)
        self.words(sample, place, declared, fewest=1)
        return categories

    def _decimal_mark(self, block: Block, place: int) -> str:
        cells = block.columns[place]
        mark = self.file.options.decimal or self._marks.get(place) or numbers.evident_mark(cells)
        if mark is None:
            if (row := numbers.first_ambiguous(cells)) is None:
                return "."
            mark = _only(self._marks.values() or map(numbers.evident_mark, block.columns))
            # Semicolons are the sign of a language in which a point may separate thousands.
            is_point = "." in cells[row].as_py() and self.file.delimiter != ";"
            if not mark and is_point and self._saved.decimal != ",":
                mark = "."
                if not self._saved.decimal:
                    guess = f"Column {shown(self.names[place])} was read with decimal points"
                    advice = f", as at {block.cite(place, row)}. If they mark thousands, pass "
                    self.notes.add(guess, advice, Setting("decimal", ","))
            mark = mark or self._as_saved("decimal", block, place, row)
        self._marks[place] = mark
        return mark

    def _date_order(self, block: Block, place: int) -> str | None:
        order = self.file.options.date_order or self._orders.get(place)
        if order is None:
            order, row = dates.evident_order(block.columns[place])
            if row is not None:
                others = (dates.evident_order(c)[0] for c in block.columns if _has_dates(c))
                order = _only(self._orders.values() or others)
                order = order or self._as_saved("date_order", block, place, row)
        if order:
            self._orders[place] = order
        return order

    def _as_saved(self, setting: str, block: Block, place: int, row: int) -> str:
        name = self.names[place]
        cause = f"Column {shown(name)} can be read in two ways at {block.cite(place, row)}."
        if (choice := getattr(self._saved, setting)) is None:
            raise InputError(f"{cause} Pass ", *_ALTERNATIVES[setting], row=row, column=name)
        return str(choice)


def _has_dates(cells: pa.Array) -> bool:
    return pa.types.is_string(cells.type) and bool(calendar_of("", text_counts(cells[:200])))


def _only(answers: Iterable[str | None]) -> str | None:
    """The answer, if all who have one agree."""
    known = set(filter(None, answers))
    return known.pop() if len(known) == 1 else None

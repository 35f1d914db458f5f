"""The spellings of a file's categories and classes."""

from collections.abc import Iterable, Mapping

from kforward._table.numbers import TRUTHS
from kforward._table.words import loose_key

_STRAY_SHARE = 0.05  # Of the usual spelling's rows. One or two rows may be up to a third of them.
_MOST_REMEMBERED = 2**16  # A column of identifiers must not fill the memory.


class Categories:
    """A stray 'RAIN' among many 'rain' is 'rain'. But where two such spellings are both common, as
    'AA' and 'Aa' are among genotypes, case matters, and every text of the column is its own."""

    def __init__(self, known: Iterable[str] = (), is_exact: bool = False) -> None:
        """A model's ``known`` values are the usual spellings."""
        self._usual: dict[str, str] = {}
        others = [text for text in known if self._usual_of(text) != text]
        self.is_exact = is_exact or bool(others)

    def __len__(self) -> int:
        return len(self._usual)

    def count(self, counts: Mapping[str, int], fewest: int) -> None:
        """Take the counts of some rows, in which a common spelling has at least the ``fewest``."""
        for text in sorted(counts, key=counts.__getitem__, reverse=True):
            usual, own = self._usual_of(text), counts[text]
            if usual != text and own >= fewest and text.lower() not in TRUTHS:
                # A usual spelling that these rows lack was common in earlier ones.
                self.is_exact |= own > (1 / 3 if own < 3 else _STRAY_SHARE) * counts.get(usual, 6)

    def usual(self, text: str) -> str:
        return text if self.is_exact else self._usual_of(text)

    def _usual_of(self, text: str) -> str:
        if len(self._usual) < _MOST_REMEMBERED:
            return self._usual.setdefault(loose_key(text), text)
        return self._usual.get(loose_key(text), text)

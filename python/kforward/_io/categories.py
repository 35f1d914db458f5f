"""The spellings of a file's categories and classes."""

from collections.abc import Mapping

from kforward._table.words import exact_key, loose_key

# A spelling is a stray one if it is this rare, alone or beside the usual one.
_FEW_ROWS, _SMALL_SHARE = 3, 0.2
_MOST_REMEMBERED = 2**16  # A column of identifiers must not fill the memory.


class Categories:
    """A stray 'RAIN' among many 'rain' is 'rain'. But where two such spellings are both common, as
    'AA' and 'Aa' are among genotypes, case matters, and every text of the column is its own."""

    def __init__(self, counts: Mapping[str, float], is_exact: bool = False) -> None:
        """``counts`` are a sample's, and infinite for the values that a model knows."""
        self.is_exact = is_exact
        self._usual: dict[str, str] = {}
        for text in sorted(counts, key=counts.__getitem__, reverse=True):
            usual = self._usual.setdefault(loose_key(text), text)
            is_common = counts[text] >= max(_FEW_ROWS, _SMALL_SHARE * counts[usual])
            self.is_exact |= is_common and exact_key(usual) != exact_key(text)

    def __contains__(self, text: str) -> bool:
        return loose_key(text) in self._usual

    def __len__(self) -> int:
        return len(self._usual)

    def usual(self, text: str) -> str:
        if self.is_exact:
            return text
        if len(self._usual) < _MOST_REMEMBERED:
            return self._usual.setdefault(loose_key(text), text)
        return self._usual.get(loose_key(text), text)

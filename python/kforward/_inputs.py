"""Released pickles name this path."""

from kforward._data.frames import NamedTable

__all__ = ["NamedTable"]

"""Released pickles name this path."""

from kforward._store.codec import NamedRow

__all__ = ["NamedRow"]

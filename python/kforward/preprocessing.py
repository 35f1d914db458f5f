"""Raw tables as rows of numbers, learned in one pass."""

from kforward._table_encoder import TableEncoder

__all__ = ["TableEncoder"]

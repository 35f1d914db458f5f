"""From a table to rows of numbers, wherever the table comes from.

A ``raw`` table has columns of Python's cells, or typed ``values`` such as ``kforward._io`` makes of
a file. ``inference`` decides what its ``columns`` are, and a ``schema`` lists them. ``encoding``
finds them in later tables (``matching``), gives their cells a type (``reading``), and writes their
features where the ``layout`` says. ``numbers``, ``dates`` and ``words`` read one cell of text.
"""

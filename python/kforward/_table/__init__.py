"""Raw columns to numbers, wherever the columns come from.

A ``schema`` lists the ``columns``, each of which turns its ``values`` into features, and the
``layout`` places those in a row. The ``encoder`` applies them (``encoding``) to a ``raw`` table,
whose cells get their meaning in ``reading``. The columns come from the ``first_row``, or from a
sample of a file (``text``). ``numbers``, ``dates`` and ``words`` read one cell of text. Messages
name the caller's ``choices`` as ``Setting`` parts, which each front end words in its own terms.
"""

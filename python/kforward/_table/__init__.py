"""Raw columns to numbers, wherever the columns come from.

A ``block`` of raw cells becomes values (``cells``, with ``numbers``, ``dates`` and
``words``). The first rows settle a ``schema`` of ``columns`` and the ``target``, and the
``encoder`` applies them to every block. What was guessed or skipped goes into ``notes``. Messages
name the caller's ``choices`` as ``Setting`` parts, which each front end words in its own terms.
"""

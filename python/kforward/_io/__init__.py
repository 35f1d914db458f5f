"""From a file to typed columns. Only this package and the command line need pyarrow.

1. Bytes (``source``) become lines of text (``decoding``), which have a header (``dialect``) and
   rows (``delimited``). A format with a structure of its own (``parquet``, ``arff``, ``libsvm``)
   needs only a module that gives names and blocks. ``file`` chooses among them.
2. The first rows say what the ``columns`` and the ``target`` are.
3. The ``cells`` of each ``block`` become typed values, and ``rows`` sets aside those that are no
   data, such as ``totals``, and stops at ``sentinels``. Guesses and skips go into the notes.
"""

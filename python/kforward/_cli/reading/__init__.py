"""From a file to blocks of cells.

Bytes (``source``) become text (``decoding``), which has a header (``layout``) and rows
(``delimited``). A format that brings its own structure (``parquet``, ``arff``, ``libsvm``) needs
only a module that gives names and blocks. ``table`` chooses among them.
"""

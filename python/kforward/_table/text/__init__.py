"""Tables of text in Arrow arrays, as files hold them. Only this package needs pyarrow.

A ``block`` of raw cells becomes values (``cells``, with ``numbers`` and ``dates``). A sample of the
first rows settles the columns (``inference``) and the ``target``, and ``rows`` hands the values of
every block to the encoder. What was guessed or skipped goes into the notes.
"""

"""The ``kforward`` command.

Rows flow one way: ``kforward._io`` makes typed columns of a file, ``kforward._table`` makes
features of them, and one of the ``commands`` hands those to a model. In ``learn`` and ``compare``
the first rows settle the ``task``, and a ``run`` takes each ``learner`` through the file.
scikit-learn is imported only once a model is needed, so that help and mistakes in the arguments
come back at once.
"""

import gc
import importlib.util
import sys
from collections.abc import Sequence

_EXTRA = ("arff", "chardet", "filelock", "pyarrow", "typer", "xopen")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if absent := [name for name in _EXTRA if not importlib.util.find_spec(name)]:
        print(
            f"kforward: error: The command line needs {' and '.join(absent)}. In kforward's source "
            'folder, run: pip install ".[cli]"',
            file=sys.stderr,
        )
        return 1
    from kforward._cli.app import run

    if arguments is not None:
        return run(list(arguments))
    status = run(sys.argv[1:])
    gc.freeze()  # Every file is closed. Collecting the libraries' objects would only delay the end.
    return status

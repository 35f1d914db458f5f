"""What ``kforward info`` prints. It is stored in a model's file, from which it is read without
importing NumPy or scikit-learn."""

import json
from typing import Any, NamedTuple

from kforward._base.version import __version__
from kforward._store import container

_LONGEST = 2**20  # Beyond this the copy would make a header slow to parse, for every command.


class Summary(NamedTuple):
    """It lacks the file's size, which goes between the two texts."""

    values: dict[str, Any]
    before: str
    after: str

    def export(self) -> str | None:
        """One text, so that none of it takes a checkpoint's tags."""
        text = json.dumps(self)
        return text if len(text) <= _LONGEST else None


def stored_summary(path: str) -> Summary | None:
    """None unless the file is whole and this release wrote one. Loading then names any fault."""
    try:
        header = json.loads(str(container.read_sections(path)[0], "ascii"))
        values, before, after = json.loads(header["metadata"]["summary"])
        is_text = (before + after).replace("\n", "").isprintable()
        is_current = header["written_by"] == __version__
        return Summary(dict(values), before, after) if is_text and is_current else None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return None

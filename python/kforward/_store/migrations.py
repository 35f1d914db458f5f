"""Lifts a model that an earlier release saved or pickled to today's state version.

No file outside this folder knows of earlier versions. A step holds the constants of its own version
and never imports today's, so that changing a default or a grid changes no stored model.
"""

from collections.abc import Callable

from kforward._store import old_first, old_models, old_parameters, old_streams, old_tables
from kforward._store.saved import Record, Saved

# Entry i lifts version i + 1 to the next. Its steps run in order, and edit the record in place.
_STEPS: tuple[tuple[Callable[[Record, Saved], None], ...], ...] = (
    (old_first.lift,),
    (old_parameters.lift, old_tables.lift, old_streams.lift, old_models.lift),
)

STATE_VERSION = len(_STEPS) + 1


def migrate(version: int, record: Record) -> None:
    """``version`` is at most STATE_VERSION."""
    old_parameters.add_missing(record)
    if record.state is not None:
        for steps in _STEPS[version - 1 :]:
            for step in steps:
                step(record, record.state)

"""The one step that lifts an older state, from a file or a pickle, to today's version."""

from collections.abc import Callable

from kforward._store.saved import Saved

# Step i lifts a state of version i + 1 to the next. A step holds the constants of its own version,
# and never imports today's.
_STEPS: tuple[Callable[[Saved], Saved], ...] = ()

STATE_VERSION = len(_STEPS) + 1


def migrate(version: int, saved: Saved) -> Saved:
    """``version`` is at most STATE_VERSION."""
    for step in _STEPS[version - 1 :]:
        saved = step(saved)
    return saved

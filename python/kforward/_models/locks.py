"""Each estimator's lock, and what becomes of it in a forked child."""

import os
import threading
import weakref
from contextlib import AbstractContextManager
from typing import NoReturn

ATTRIBUTE = "_rlock"

_OWNERS: "weakref.WeakValueDictionary[int, object]" = weakref.WeakValueDictionary()


class _Orphaned(AbstractContextManager[object]):
    """In place of a lock whose holder does not exist in this process."""

    def __enter__(self) -> NoReturn:
        raise RuntimeError(
            "This process was forked while another thread was using the model, so its copy may be "
            "half changed. Fork when the model is idle, or send it to the child by pickle."
        )

    def __exit__(self, *failure: object) -> None:
        pass


def lock_of(owner: object) -> AbstractContextManager[object]:
    """Made on first use, since scikit-learn forbids other state in __init__."""
    lock: AbstractContextManager[object] | None = vars(owner).get(ATTRIBUTE)
    if lock is None:
        _OWNERS[id(owner)] = owner
        # setdefault is atomic, so two threads that race for the first call still get one lock.
        lock = vars(owner).setdefault(ATTRIBUTE, threading.RLock())
    return lock


def _mark_orphans() -> None:
    for attributes in map(vars, _OWNERS.values()):
        lock = attributes.get(ATTRIBUTE)
        if lock is None or isinstance(lock, _Orphaned):
            continue
        if lock.acquire(blocking=False):
            lock.release()
        else:
            attributes[ATTRIBUTE] = _Orphaned()
            attributes.pop("_quick", None)  # The compiled path takes no lock.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_mark_orphans)

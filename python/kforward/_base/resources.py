"""How many threads and how much memory this process may use."""

import functools
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from kforward._base.errors import TooLargeError

_ROOT = Path("/")


@functools.lru_cache(1)
def _cpu_count(second: int) -> int:
    """Within the affinity and a container's quota. It reads files, so it is asked once a second."""
    import joblib  # It is slow to import, and most callers want one thread.

    return int(joblib.cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs`` as scikit-learn does, within the CPUs allowed and OMP_NUM_THREADS.

    joblib sets that variable in its workers, which keeps nested use from oversubscribing.
    """
    if n_jobs is None or n_jobs == 1:
        return 1
    allowed = _cpu_count(int(time.monotonic()))
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        allowed = min(allowed, int(limit))
    return min(n_jobs, allowed) if n_jobs > 0 else max(1, allowed + 1 + n_jobs)


def _cgroup_limit_files() -> Iterator[Path]:
    """Of this process's control group and each above it, in either version of the interface."""
    listing = _ROOT / "proc/self/cgroup"
    for line in (
        listing.read_text(errors="surrogateescape").splitlines() if listing.exists() else []
    ):
        _, controllers, group = line.split(":", 2)
        own = PurePosixPath(group.lstrip("/"))
        for folder in (own, *own.parents):
            if not controllers:
                yield _ROOT / "sys/fs/cgroup" / folder / "memory.max"
            elif "memory" in controllers.split(","):
                yield _ROOT / "sys/fs/cgroup/memory" / folder / "memory.limit_in_bytes"


@functools.cache
def _machine_memory() -> int:
    if sys.platform == "win32":
        import ctypes

        kibibytes = ctypes.c_ulonglong()
        known = ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kibibytes))
        return kibibytes.value * 1024 if known else sys.maxsize
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _cgroup_limit_files():
        try:
            limits.append(int(path.read_text()))
        except (OSError, ValueError):  # No such controller, or "max".
            continue
    return min(limits)


def memory_limit() -> int:
    """Bytes: the least of the machine's memory, its container's and the address-space limit."""
    if sys.platform == "win32":
        return _machine_memory()
    import resource

    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    return min(_machine_memory(), address_space) if address_space > 0 else _machine_memory()


def require_memory(doubles: int, what: str, remedy: str) -> None:
    """Refuse, before anything is allocated, what could never fit."""
    needed, limit = 8 * doubles, memory_limit()
    if needed > limit:
        raise TooLargeError(
            f"{what} needs {needed / 2**30:,.1f} GiB of memory, but this process can have "
            f"{limit / 2**30:,.1f} GiB. {remedy}"
        )

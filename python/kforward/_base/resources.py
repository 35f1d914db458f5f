"""How many threads and how much memory this process may use."""

import functools
import os
import sys
from pathlib import Path

from kforward._base.errors import TooLargeError

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs`` as scikit-learn does, within the CPU affinity and OMP_NUM_THREADS.

    joblib sets that variable in its workers, which keeps nested use from oversubscribing.
    """
    if n_jobs is None or n_jobs == 1:
        return 1
    allowed = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        allowed = len(os.sched_getaffinity(0))
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        allowed = min(allowed, int(limit))
    return min(n_jobs, allowed) if n_jobs > 0 else max(1, allowed + 1 + n_jobs)


@functools.cache
def _machine_memory() -> int:
    if sys.platform == "win32":
        import ctypes

        kibibytes = ctypes.c_ulonglong()
        known = ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kibibytes))
        return kibibytes.value * 1024 if known else sys.maxsize
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_LIMITS:
        try:
            limits.append(int(Path(path).read_text()))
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

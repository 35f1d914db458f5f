"""What the benchmarks share."""

import platform
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


def best_seconds(work: Callable[[], Any], check: Callable[[Any], None], rounds: int = 3) -> float:
    """The fastest of several runs: noise only ever adds time. Each result is checked, untimed."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        check(result)
    return min(times)


def timed(work: Callable[[], Any], rounds: int = 1) -> tuple[Any, float]:
    """The result, and the least processor time of the rounds."""
    seconds = []
    for _ in range(rounds):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def peak_bytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, getrusage would count the parent's peak too.
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return float("nan")


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()


def show(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def start_table(*names: str) -> None:
    print()
    show(*names)
    print("|---" * len(names) + "|")

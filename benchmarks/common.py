"""What the benchmarks share."""

import platform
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


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()

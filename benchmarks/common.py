"""What the benchmarks share. Import it before NumPy, so that it can set up BLAS."""

import os
import platform
import time
from collections.abc import Callable
from pathlib import Path

# These pin OpenBLAS to an older processor's kernels, which would slow the peers and flatter us.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("KFORWARD_DATA", ROOT.parent / "shared" / "data"))


def data_path(name: str) -> Path:
    path = DATA / name
    if not path.exists():
        raise SystemExit(f"{path} does not exist. Set KFORWARD_DATA to a folder that has {name}.")
    return path


def best_seconds(work: Callable[[], object], rounds: int = 3) -> float:
    """The fastest of several runs: noise only ever adds time."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()

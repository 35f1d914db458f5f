"""Ordinary calls with default settings, against what a user would type instead.

    python -m benchmarks.wide [PATTERN] [--seed N] [--avx2]

The seed draws every shape, and is fresh unless it is given. The sides take turns on one thread, and
a time is the least of up to five turns. A ratio is the fastest peer's time divided by ours, so
kforward loses where it is below 1. Each answer is checked, outside the timed part. With --avx2,
kforward and OpenBLAS are both held to AVX2, which needs a build for that instruction set.
"""

import argparse
import importlib
import os
import re
import secrets
import statistics
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

SHORTEST_TURN = 0.02
SHORTEST_BY_HAND = 0.001  # Below it, our checks of the input are most of the difference.


def seconds(work: Callable[[], Any]) -> float:
    calls, start = 0, time.perf_counter()
    while (spent := time.perf_counter() - start) < SHORTEST_TURN:
        work()
        calls += 1
    return spent / calls


def least_seconds(works: Sequence[Callable[[], Any]]) -> list[float]:
    turns, start = [], time.perf_counter()
    while len(turns) < 2 or (len(turns) < 5 and time.perf_counter() - start < 2):
        turns.append([seconds(work) for work in works])
    return [min(times) for times in zip(*turns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--avx2", action="store_true")
    options = parser.parse_args()

    # The libraries read these as they load.
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS":
        os.environ[name] = "1"
    if options.avx2:
        os.environ.update(KFORWARD_ISA="avx2", OPENBLAS_CORETYPE="Haswell")
    from sklearn.exceptions import ConvergenceWarning

    import kforward as kf
    from benchmarks.common import processor
    from benchmarks.wide.cases import BY_HAND, CASES, Draw

    for module in "linear", "single_rows", "networks", "storage", "tables", "process", "scaling":
        importlib.import_module(f"benchmarks.wide.{module}")
    warnings.simplefilter("ignore", ConvergenceWarning)
    del os.environ["OMP_NUM_THREADS"]  # It would cap our n_jobs too.

    print(f"{processor()}, the {kf.instruction_set()} build, seed {options.seed}.\n")
    print("| call | shape | ms | ratios |\n|---|---|---:|---|")
    ratios: dict[str, dict[str, float]] = defaultdict(dict)
    for name in filter(re.compile(options.pattern).search, CASES):
        case = CASES[name](Draw(options.seed, name))
        case.check(case.ours())
        peers = [(kind, *peer) for kind, named in case.peers.items() for peer in named.items()]
        ours, *theirs = least_seconds([case.ours, *(work for _, _, work in peers)])
        shown = []
        for (kind, peer, _), own in zip(peers, theirs, strict=True):
            shown.append(f"{peer} {own / ours:.3g}")
            if kind != BY_HAND or own > SHORTEST_BY_HAND:
                ratios[kind][name] = min(own / ours, ratios[kind].get(name, float("inf")))
        print(f"| {name} | {case.shape} | {1000 * ours:.4g} | {'; '.join(shown)} |", flush=True)

    print("\n| against | calls | geometric mean | below 1 | lowest |\n|---|---:|---:|---:|---|")
    for kind, own in ratios.items():
        worst, mean = min(own, key=own.__getitem__), statistics.geometric_mean(own.values())
        losses = sum(ratio < 1 for ratio in own.values())
        print(f"| {kind} | {len(own)} | {mean:.3g} | {losses} | {own[worst]:.3g}, {worst} |")


if __name__ == "__main__":
    main()

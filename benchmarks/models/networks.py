"""Eight-bit nodes and EmbeddingClassifier beside their peers.

    python -m benchmarks.models.networks [--avx2] [embeddings] [letters] [width]

Each timed job runs alone in a fresh process, on one thread. gfdl needs Python 3.12. "width", which
is not run by default, compares widths with RanPAC's head on held-out training rows.
"""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import data_sets
import numpy as np
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_info

import kforward as kf
from benchmarks import common
from benchmarks.paper import data
from benchmarks.paper.heads import RanPACHead

T = TypeVar("T")
Row = tuple[str, str, str]  # What was measured, its target, and the figure.

EQUAL_WIDTH = 7168  # The narrowest that "width" finds level with RanPAC's head.
RANPAC_ALPHA = 300.0  # As benchmarks.paper.cifar tunes it.
ORDERS = 3


def alone(job: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def timed(work: Callable[..., Any], *arguments: Any, **named: Any) -> float:
    start = time.perf_counter()
    work(*arguments, **named)
    return time.perf_counter() - start


def cifar(nodes: int | None, order: int, tests_each_task: bool, held_out: bool = False) -> Any:
    """Ten tasks, for RanPAC's head if there are no `nodes`."""
    (X, y), (X_test, y_test) = data.cifar_features(None)
    if held_out:
        X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=100)
    if nodes is None:  # It needs scaled inputs, and gets them for free.
        model: Any = RanPACHead(alpha=RANPAC_ALPHA, random_state=order)
        centre, scale = X.mean(axis=0), np.sqrt(X.var(axis=0).mean())
        for part in (X, X_test):
            part -= centre
            part /= scale
    else:
        model = kf.EmbeddingClassifier(nodes, random_state=order)
    stream = kf.continual.class_incremental(
        X, y, classes_per_task=10, batches_per_task=1, random_state=order
    )
    learning, tests = 0.0, []
    for task, batch in enumerate(stream):
        declared = {"classes": np.unique(y)} if nodes is None and task == 0 else {}
        learning += timed(model.partial_fit, *batch, **declared)
        if tests_each_task or task == 9:
            start = time.perf_counter()
            accuracy = 100 * np.mean(model.predict(X_test) == y_test)
            tests.append(time.perf_counter() - start)
    once, each = learning + tests[-1], learning + sum(tests)
    return {"accuracy": accuracy, "once": once, "each": each, "peak": common.peak_bytes() / 1e9}


def embeddings(avx2: bool) -> Iterator[Row]:
    default = kf.EmbeddingClassifier().n_nodes
    wide, equal = [], []
    for order in range(1 if avx2 else ORDERS):  # Accuracy is the same on every processor.
        equal.append(alone(cifar, EQUAL_WIDTH, order, True))
        if order == 0:
            peer = alone(cifar, None, order, True)
        wide.append(alone(cifar, default, order, False))

    def accuracy(runs: list[Any]) -> str:
        each = ", ".join(f"{run['accuracy']:.2f}" for run in runs)
        return f"{np.mean([run['accuracy'] for run in runs]):.2f} ({each})"

    def speed(runs: list[Any], key: str) -> str:
        ours = np.median([run[key] for run in runs])
        return f"{peer[key] / ours:.2f} × ({ours:.1f} s, {peer[key]:.1f} s)"

    def memory(runs: list[Any]) -> str:
        ours = max(run["peak"] for run in runs)
        return f"{ours / peer['peak']:.2f} ({ours:.2f} GB, {peer['peak']:.2f} GB)"

    yield "CIFAR-100, RanPAC's head: ACC", "", accuracy([peer])
    yield "`EmbeddingClassifier()`: ACC", "≥ 74.16", accuracy(wide)
    yield "its learning and one test, beside RanPAC's", "" if avx2 else "≥ 2", speed(wide, "once")
    yield "its peak memory", "≤ 1.25", memory(wide)
    yield f"with {EQUAL_WIDTH} nodes: ACC", "≥ 72.85", accuracy(equal)
    yield "its learning and one test", "≥ 1.7" if avx2 else "≥ 4", speed(equal, "once")
    yield "with a test after every task", "≥ 1.5" if avx2 else "≥ 2.5", speed(equal, "each")
    yield "its peak memory", "≤ 0.6", memory(equal)


def width(_: bool) -> Iterator[Row]:
    for nodes in (None, 6144, 6656, 7168, 7680):
        accuracy = alone(cifar, nodes, 100, False, True)["accuracy"]
        yield f"held-out accuracy, {nodes or 'RanPAC'}", "", f"{accuracy:.2f}"


def standard_letters() -> tuple[Any, Any]:
    X, y = data_sets.uci("letters")
    return (X - X[:15000].mean(axis=0)) / X[:15000].std(axis=0), y


def beside_gfdl(nodes: int) -> Any:
    """The best time of each, in turns, and its accuracy. gfdl has no cosine, so all run ReLU."""
    from gfdl.model import EnsembleGFDLClassifier

    X, y = standard_letters()
    shape = {"n_nodes": nodes, "activation": "relu", "input_scale": None, "random_state": 0}
    models = {
        "gfdl": EnsembleGFDLClassifier((nodes,) * 3, "relu", "he_normal", 0, 10.0),
        **{p: kf.EdRVFLClassifier(10.0, precision=p, **shape) for p in ("int8", "double")},
    }
    seconds, accuracy = dict.fromkeys(models, np.inf), {}
    for _ in range(3 if nodes > 500 else 9):
        for name, model in models.items():
            start = time.perf_counter()
            labels = model.fit(X[:15000], y[:15000]).predict(X[15000:])
            seconds[name] = min(seconds[name], time.perf_counter() - start)
            accuracy[name] = 100 * np.mean(labels == y[15000:])
    return seconds, accuracy


def letters(avx2: bool) -> Iterator[Row]:
    for nodes in (1024, 256):
        seconds, accuracy = alone(beside_gfdl, nodes)
        ours, theirs = seconds["int8"], seconds["gfdl"]
        speed = f"{theirs / ours:.2f} × ({ours:.3f} s, {theirs:.3f} s)"
        yield f"fit + predict, 3 × {nodes}, `int8`, beside gfdl", "≥ 2" if avx2 else "≥ 4", speed
        gap = accuracy["int8"] - accuracy["double"]
        yield "its accuracy less that in double", "≥ −0.3", f"{gap:+.2f} ({accuracy['int8']:.2f})"


def builds() -> str:
    from kforward._base.core import native

    blas = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    return f"{kf.instruction_set()} with {native.byte_kernels()[0]}; OpenBLAS on {', '.join(blas)}"


def main() -> None:
    parts = {part.__name__: part for part in (embeddings, letters, width)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts))
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()!r}")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    if arguments.avx2:
        os.environ.update(KFORWARD_ISA="avx2", BENCHMARK_CORETYPE="Haswell")
    print(f"{common.processor()}: {alone(builds)}\n\n| work | target | measured |\n|---|---|---|")
    for name in arguments.parts or ["embeddings", "letters"]:
        for row in parts[name](arguments.avx2):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()

"""EmbeddingClassifier in service: small classes, unknown rows, corrections, export and tags.

    python -m benchmarks.models.live_classifier [--held-out] [part ...]

It runs on one thread, with the defaults. Banking77's embeddings are made once, with
sentence-transformers. With --held-out, a fifth of the training rows stands in for the test rows.
"""

import argparse
import functools
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, roc_auc_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import kforward as kf
from benchmarks import common
from benchmarks.models import networks
from benchmarks.paper import data

Row = tuple[str, str]  # What was measured, and the figure.
DRAWS = 3
LEVELS = 1 - np.linspace(0.02, 0.99, 50) ** 2  # Closest where most of the unknown rows are.
NODES = kf.EmbeddingClassifier().n_nodes


@functools.cache
def rows_of(name: str, held_out: bool) -> tuple[Any, ...]:
    train, test = data.cifar_features(None) if name == "CIFAR-100" else data.banking_embeddings()
    if not held_out:
        return *train, *test
    X, X_test, y, y_test = train_test_split(
        *train, test_size=0.2, stratify=train[1], random_state=0
    )
    return X, y, X_test, y_test


def seconds(work: Callable[[], Any], rounds: int = 1) -> float:
    return common.best_seconds(work, lambda _: None, rounds)


def beside(ours: float, theirs: float) -> str:
    return f"{theirs / ours:.2f} × ({1000 * ours:,.2f} ms, {1000 * theirs:,.2f} ms)"


def by_class(X: Any, y: Any, seed: int, **settings: Any) -> Any:
    model = kf.EmbeddingClassifier(random_state=seed, **settings)
    for label in np.unique(y):
        model.partial_fit(X[y == label], y[y == label])
    return model


def calibration_error(probabilities: Any, y: Any) -> float:
    """Of the top probability, in ten bins of equal size. The classes are 0, 1, ..."""
    gaps = (probabilities.argmax(axis=1) == y) - probabilities.max(axis=1)
    bins = np.array_split(gaps[np.argsort(probabilities.max(axis=1))], 10)
    return float(np.mean([abs(part.mean()) for part in bins]))


def best_logistic(X: Any, y: Any, X_test: Any, y_test: Any) -> float:
    """With the training skew taken out of its logits, and the C that is best on the test rows."""
    length, scores = np.linalg.norm(X, axis=1).mean(), []
    model = LogisticRegression(max_iter=300, warm_start=True)
    for C in 3, 10, 30, 100, 300, 1000:
        model.set_params(C=C).fit(X / length, y)
        logits = model.decision_function(X_test / length) - np.log(np.bincount(y))
        scores.append(balanced_accuracy_score(y_test, logits.argmax(axis=1)))
    return max(scores)


def skew(held_out: bool) -> Iterator[Row]:
    cases = {
        ("CIFAR-100", "500 to 5 rows a class"): np.geomspace(500, 5, 100),
        ("CIFAR-100", "20 classes of 5 rows, 80 of 100"): [5] * 20 + [100] * 80,
        ("Banking77", "150 to 3 rows a class"): np.geomspace(150, 3, 77),
        ("Banking77", "20 classes of 5 rows, 57 whole"): [5] * 20 + [1000] * 57,
    }
    for (name, case), counts in cases.items():
        X, y, X_test, y_test = rows_of(name, held_out)
        found = []
        for seed in range(DRAWS):
            rng = np.random.default_rng(seed)
            sizes = rng.permutation(np.round(counts).astype(int))
            own = np.concatenate(
                [rng.permutation(np.flatnonzero(y == c))[:size] for c, size in enumerate(sizes)]
            )
            model = by_class(X[own], y[own], seed)
            probabilities = model.predict_proba(X_test)
            plain = model.set_params(rebalance=False).predict(X_test)
            found.append(
                [
                    balanced_accuracy_score(y_test, probabilities.argmax(axis=1)),
                    balanced_accuracy_score(y_test, plain),
                    best_logistic(X[own], y[own], X_test, y_test),
                    calibration_error(probabilities, y_test),
                ]
            )
        ours, plain, logistic, error = np.mean(found, axis=0)
        yield (
            f"{name}, {case}: balanced accuracy",
            f"{100 * ours:.1f}; `rebalance=False` {100 * plain:.1f}; logistic "
            f"{100 * logistic:.1f}; calibration error {error:.3f}",
        )


def unknown(held_out: bool) -> Iterator[Row]:
    for name in "CIFAR-100", "Banking77":
        X, y, X_test, y_test = rows_of(name, held_out)
        found = []
        for seed in range(DRAWS):
            count = y.max() + 1
            taught = np.random.default_rng(seed).permutation(count)[count // 5 :]
            own, known = np.isin(y, taught), np.isin(y_test, taught)
            model = kf.EmbeddingClassifier(random_state=seed).fit(X[own], y[own])
            kept = model.is_known(X_test)
            # A row ranks by the number of levels that keep it.
            ranks = sum(model.is_known(X_test, level) for level in LEVELS)
            top = model.decision_function(X_test).max(axis=1)
            areas = [roc_auc_score(known, each) for each in (ranks, top)]
            found.append([kept[known].mean(), 1 - kept[~known].mean(), *areas])
        kept, rejected, area, plain = 100 * np.array(found).T
        yield (
            f"{name}, a fifth of the classes untaught: `is_known`",
            f"keeps {kept.min():.1f} to {kept.max():.1f}% of known rows, and rejects "
            f"{rejected.mean():.0f}% of the others; AUROC {area.mean():.1f} ({area.min():.1f} to "
            f"{area.max():.1f}), and {plain.mean():.1f} for the top score",
        )


def single_precision_nodes(X: Any, weights: Any, biases: Any) -> Any:
    nodes = (X / np.sqrt(np.mean(X * X, axis=-1, keepdims=True))) @ weights
    nodes += biases
    return np.square(nodes, out=nodes)


def random_layer(inputs: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((inputs, NODES), np.float32)
    weights *= 0.5 / inputs**0.5
    return weights, 0.25 * rng.standard_normal(NODES, np.float32)


def serving(held_out: bool) -> Iterator[Row]:
    X, y, X_test, y_test = rows_of("Banking77", held_out)
    model, row = by_class(X, y, 0), X_test[:1]
    labels = model.predict(X_test)
    yield "Banking77: accuracy", f"{100 * np.mean(labels == y_test):.2f}"
    with tempfile.TemporaryDirectory() as folder:
        saved, small = Path(folder, "saved.kf"), Path(folder, "small.kf")
        model.save(saved)
        model.export(small)
        sizes = [path.stat().st_size / 1e6 for path in (small, saved)]
        yield "its exported file, and its saved one", "{:.1f} MB, {:.0f} MB".format(*sizes)
        times = [seconds(lambda p=path: kf.load(p).predict(row), 3) for path in (small, saved)]
        yield "loading and a first answer, beside the saved one", beside(*times)
        served = kf.load(small)
    yield "predictions that exporting changes", f"{np.mean(served.predict(X_test) != labels):.2%}"

    layer, theta = random_layer(X.shape[1]), model.coef_.astype(np.float32)
    some = X_test[:500]
    ours = seconds(lambda: [served.predict_one(x) for x in some], 5)
    theirs = seconds(
        lambda: [(theta @ single_precision_nodes(x, *layer)).argmax() for x in some], 5
    )
    yield "one exported row, beside NumPy in float32", beside(ours / 500, theirs / 500)

    old, new = y[:1], (y[:1] + 1) % 77
    ours = seconds(lambda: model.relabel(X[:1], old, new).predict(row))
    theirs = seconds(lambda: model.unlearn(X[:1], new).partial_fit(X[:1], old).predict(row))
    yield "`relabel` and a prediction, beside `unlearn` and `partial_fit`", beside(ours, theirs)

    stays, asked = y >= 15, y_test >= 15
    start = time.perf_counter()
    model.drop_classes(range(15)).predict(row)
    spent = time.perf_counter() - start
    dropped, refitted = (
        100 * each.score(X_test[asked], y_test[asked])
        for each in (model, by_class(X[stays], y[stays], 0))
    )
    yield "dropping 15 classes", f"{spent:.1f} s; accuracy {dropped:.1f}, and {refitted:.1f} afresh"


def on_the_rows_side(X: Any, y: Any, rows: Any) -> Any:
    """The same model in float32, solved through the kernel of the rows."""
    layer = random_layer(X.shape[1])
    nodes = single_precision_nodes(X, *layer)
    nodes -= (centre := nodes.mean(axis=0))
    kernel = blas.ssyrk(1.0, nodes.T, trans=True)
    kernel[np.diag_indices(len(X))] += np.trace(kernel) / len(X) * min(0.5, 20 / len(X) ** 0.5)
    targets = np.eye(y.max() + 1, dtype=np.float32)[y]
    level = targets.mean(axis=0)
    factor = cho_factor(kernel, overwrite_a=True, check_finite=False)
    shares = cho_solve(factor, targets - level, check_finite=False)
    overlaps = (single_precision_nodes(rows, *layer) - centre) @ nodes.T
    return (overlaps @ shares + level).argmax(axis=1)


def few_rows(held_out: bool) -> Iterator[Row]:
    X, y, X_test, _ = rows_of("Banking77", held_out)
    order = np.random.default_rng(0).permutation(len(X))
    for count in 100, 500, 1500, 3500, 7000:
        own = X[order[:count]], y[order[:count]]
        works = (
            lambda own=own: kf.EmbeddingClassifier(random_state=0).fit(*own).predict(X_test[:1]),
            lambda own=own: on_the_rows_side(*own, X_test[:1]),
        )
        times = np.min([list(map(seconds, works)) for _ in range(9 if count < 2000 else 3)], axis=0)
        yield f"`fit` on {count:,} rows and a prediction, beside SciPy in float32", beside(*times)


def ten_tasks(held_out: bool) -> Iterator[Row]:
    ours = [networks.alone(networks.cifar, NODES, n, False, held_out) for n in range(DRAWS)]
    peer = networks.alone(networks.cifar, None, 0, False, held_out)
    yield "CIFAR-100 in ten tasks: accuracy", f"{np.mean([run['accuracy'] for run in ours]):.2f}"
    spent = float(np.median([run["once"] for run in ours]))
    yield "its learning and one test, beside RanPAC's head", beside(spent, peer["once"])


def mixtures(X: Any, y: Any, count: int, seed: int) -> tuple[Any, Any]:
    """Each row is the sum of one to three texts' embeddings, and has their intents as its tags."""
    rng = np.random.default_rng(seed)
    picks = rng.integers(len(X), size=(count, 3))
    used = np.arange(3) < rng.integers(1, 4, (count, 1))
    tags = (np.eye(y.max() + 1, dtype=bool)[y[picks]] & used[..., None]).any(axis=1)
    rows = (X[picks] * used[..., None]).sum(axis=1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), tags


def tags(held_out: bool) -> Iterator[Row]:
    X, y, X_test, y_test = rows_of("Banking77", held_out)
    rows, expected = mixtures(X_test, y_test, 3000, 1)
    for kind in kf.EmbeddingClassifier, kf.EdRVFLClassifier, kf.ForwardClassifier:
        for count in 1000, 10_000:
            model = kind() if kind is kf.ForwardClassifier else kind(random_state=0)
            scores = model.fit(*mixtures(X, y, count, 0)).decision_function(rows)
            thresholds = np.quantile(scores, np.linspace(0.95, 0.99, 81))
            best = max(f1_score(expected, scores > t, average="micro") for t in thresholds)
            own = f1_score(expected, model.predict(rows), average="micro")
            yield (
                f"`{kind.__name__}` on {count:,} rows of tags: F1, beside the best threshold's",
                f"{own / best:.3f} ({own:.3f}, {best:.3f})",
            )


def main() -> None:
    parts = {part.__name__: part for part in (skew, unknown, serving, few_rows, ten_tasks, tags)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts))
    parser.add_argument("--held-out", action="store_true")
    arguments = parser.parse_args()
    if unknown_parts := set(arguments.parts) - parts.keys():
        parser.error(f"there is no part {unknown_parts.pop()!r}")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    warnings.filterwarnings("ignore", module="sklearn")
    print(f"{common.processor()}: {networks.builds()}")
    common.start_table("work", "measured")
    with threadpool_limits(1):
        for name in arguments.parts or parts:
            for row in parts[name](arguments.held_out):
                common.show(*row)


if __name__ == "__main__":
    main()

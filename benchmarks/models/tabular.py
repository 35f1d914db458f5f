"""EdRVFLClassifier's defaults on the paper's eight UCI sets: 4 folds, three seeds.

Each training fold is learned twice: shuffled in one `fit`, and as a stream of one `partial_fit` for
each class, which takes the input scale from its start and chooses λ on the way.
Results are kept in build/, so a stopped run goes on where it was.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold
from tqdm import tqdm

import kforward as kf
from benchmarks.common import ROOT
from benchmarks.paper import data

# The best of the paper's three columns in its Table 2.
PAPER = {
    "page_blocks": 96.08,
    "glass": 68.86,
    "segmentation": 89.21,
    "wine_white": 61.03,
    "pendigits": 97.51,
    "yeast": 59.97,
    "letters": 94.36,
    "plant_margin": 80.38,
}
SEEDS = (0, 1, 2)


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 15) -> float:
    places = np.minimum((bins * confidence).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, confidence - right)).sum() / len(right))


def cross_validate(
    name: str, seed: int, by_class: bool, make: Callable = kf.EdRVFLClassifier
) -> tuple[float, float]:
    """Accuracy in percent, and expected calibration error, over the four test folds."""
    X, y = data.uci(name)
    rng = np.random.default_rng(seed)
    confidence, right = np.empty(len(X)), np.empty(len(X), bool)
    for train, test in KFold(4, shuffle=True, random_state=seed).split(X):
        train = rng.permutation(train)
        model = make(random_state=seed)
        if by_class:
            for label in rng.permutation(np.unique(y[train])):
                rows = train[y[train] == label]
                model.partial_fit(X[rows], y[rows])
        else:
            model.fit(X[train], y[train])
        probabilities = model.predict_proba(X[test])
        confidence[test] = probabilities.max(axis=1)
        right[test] = model.classes_[probabilities.argmax(axis=1)] == y[test]
    return 100 * float(right.mean()), calibration_error(confidence, right)


def report(results: dict[str, list[float]]) -> None:
    def mean(name: str, by_class: bool) -> np.ndarray:
        return np.mean([results[f"{name} {seed} {by_class}"] for seed in SEEDS], axis=0)

    table = np.array([[paper, *mean(n, False), *mean(n, True)] for n, paper in PAPER.items()])
    print("| set | paper | shuffled | ECE | sorted by class | ECE |\n|---|---|---|---|---|---|")
    for name, row in zip([*PAPER, "mean"], [*table, table.mean(axis=0)], strict=True):
        print("| {} | {:.1f} | {:.2f} | {:.3f} | {:.2f} | {:.3f} |".format(name, *row))
    cost = table[:, 1] - table[:, 3]
    print(f"\nMean accuracy {table[:, 1].mean():.2f} (target: at least 82.0)")
    print(f"Furthest below the paper {(table[:, 0] - table[:, 1]).max():.2f} (at most 4)")
    print(f"Sorting costs {cost.mean():.2f} on average (1.5), {cost.max():.2f} at worst (3)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=ROOT / "build" / "tabular.json")
    parser.add_argument("--seconds", type=float, default=np.inf, help="stop after about this long")
    options = parser.parse_args()
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    options.results.parent.mkdir(parents=True, exist_ok=True)
    start = time.monotonic()
    runs = [(n, seed, by_class) for seed in SEEDS for n in PAPER for by_class in (False, True)]
    for name, seed, by_class in tqdm(runs, disable=None):
        key = f"{name} {seed} {by_class}"
        if key in results:
            continue
        if time.monotonic() - start > options.seconds:
            raise SystemExit("Stopped early. Run again to go on.")
        results[key] = cross_validate(name, seed, by_class)
        options.results.write_text(json.dumps(results))
    report(results)


if __name__ == "__main__":
    main()

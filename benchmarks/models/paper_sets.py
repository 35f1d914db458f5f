"""Classifiers with their defaults on the paper's eight UCI sets, in 4 folds.

Each training fold is learned shuffled in one `fit`, or sorted, as a stream of one `partial_fit` for
each class. The default network has three seeds, and the others the first.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold

import kforward as kf
from benchmarks.common import show, start_table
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
_RANDOM = partial(kf.EdRVFLClassifier, nodes="random")
# The seeds, whether the rows are sorted, and the model.
COLUMNS = {
    "default": (3, False, kf.EdRVFLClassifier),
    "default, sorted": (3, True, kf.EdRVFLClassifier),
    "random nodes": (1, False, _RANDOM),
    "random, sorted": (1, True, _RANDOM),
    "boosting": (1, False, HistGradientBoostingClassifier),
}


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 15) -> float:
    places = np.minimum((bins * confidence).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, confidence - right)).sum() / len(right))


def cross_validate(name: str, seed: int, by_class: bool, make: Callable) -> tuple[float, float]:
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


def report() -> None:
    cell, table = "{:.2f} ({:.3f})".format, []
    start_table("set", "paper", *COLUMNS)
    for name, best in PAPER.items():
        row = [
            np.mean([cross_validate(name, seed, *how) for seed in range(seeds)], axis=0)
            for seeds, *how in COLUMNS.values()
        ]
        table.append(row)
        show(name, f"{best:.2f}", *(cell(*each) for each in row))
    best = np.mean(list(PAPER.values()))
    show("mean", f"{best:.2f}", *(cell(*each) for each in np.mean(table, axis=0)))

"""nodes="relevant" beside the random nodes and gradient boosting, all with their defaults.

Regression: at most 12,000 shuffled rows with a quarter held out.
Classification: the folds of benchmarks.models.tabular. Boosting and the sorted streams, which are
slow, take only the first seed's.
Results are kept in build/, so a stopped run goes on where it was.
"""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path

import data_sets
import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import RepeatedKFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import kforward as kf
from benchmarks.common import ROOT, processor
from benchmarks.models.tabular import PAPER, SEEDS, cross_validate

TARGETS = {"bike": 8, "kin40k": 4.5, "pumadyn32nm": 15, "elevators": 13}
OTHERS = ("friedman", "diabetes", "sarcos_gpml_small")
OVERLAPPING = ("glass", "yeast")


def boosted_trees(random_state: int) -> MultiOutputRegressor:
    return MultiOutputRegressor(HistGradientBoostingRegressor(random_state=random_state))


def calibrated_svm(random_state: int) -> CalibratedClassifierCV:
    # Plain KFold would be refused, since some classes have fewer rows than there are folds.
    folds = RepeatedKFold(n_splits=5, n_repeats=1, random_state=random_state)
    return CalibratedClassifierCV(make_pipeline(StandardScaler(), SVC()), cv=folds)


def logistic(random_state: int) -> Pipeline:
    return make_pipeline(StandardScaler(), LogisticRegression(random_state=random_state))


CALIBRATED = {"svm": calibrated_svm, "logistic": logistic}
REGRESSORS = {
    "random": kf.EdRVFLRegressor,
    "relevant": partial(kf.EdRVFLRegressor, nodes="relevant"),
    "boosting": boosted_trees,
}
CLASSIFIERS = {
    "random": kf.EdRVFLClassifier,
    "relevant": partial(kf.EdRVFLClassifier, nodes="relevant"),
    "boosting": HistGradientBoostingClassifier,
}


@cache
def split(name: str) -> Sequence[np.ndarray]:
    """X, Y, X_test and Y_test."""
    if name == "sarcos_gpml_small":  # Its own split, whose parts differ in distribution.
        return data_sets.regression(name, float)
    if name == "bike":
        X, y = data_sets.stream("bike_hourly")
    elif name == "friedman":
        X, y = make_friedman1(6000, 300, noise=1, random_state=1)
    elif name == "diabetes":
        X, y = load_diabetes(return_X_y=True)
    else:
        parts = data_sets.regression(name, float)
        X, y = np.concatenate(parts[::2]), np.concatenate(parts[1::2])
    X, Y = np.asarray(X, float), np.asarray(y, float).reshape(len(y), -1)
    rows = np.random.default_rng(0).permutation(len(X))[:12_000]
    train, test = np.split(rows, [len(rows) * 3 // 4])
    return X[train], Y[train], X[test], Y[test]


def hold_out(name: str, seed: int, make: Callable) -> tuple[float, float]:
    """nMSE in percent, and the processor seconds of the fit."""
    X, Y, X_test, Y_test = split(name)
    start = time.process_time()
    model = make(random_state=seed).fit(X, Y)
    seconds = time.process_time() - start
    return 100 * (1 - r2_score(Y_test, model.predict(X_test))), seconds


def runs() -> dict[str, Callable[[], tuple[float, float]]]:
    found = {}
    for name in (*TARGETS, *OTHERS):
        for model, make in REGRESSORS.items():
            found[f"{name} {model} 0"] = partial(hold_out, name, 0, make)
    for seed, name in product(SEEDS, PAPER):
        folds = partial(cross_validate, name, seed)
        for model, make in CLASSIFIERS.items():
            if seed == 0 or model != "boosting":
                found[f"{name} {model} {seed}"] = partial(folds, False, make)
        if seed == 0:
            found[f"{name} sorted 0"] = partial(folds, True, CLASSIFIERS["relevant"])
        for model, make in CALIBRATED.items() if name in OVERLAPPING else ():
            found[f"{name} {model} {seed}"] = partial(folds, False, make)
    return found


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    print()


def report(results: dict[str, list[float]]) -> None:
    def mean(name: str, model: str) -> np.ndarray:
        if name == "mean":
            return np.mean([mean(each, model) for each in PAPER], axis=0)
        return np.mean([results[key] for key in runs() if key.split()[:2] == [name, model]], axis=0)

    print(f"nMSE in percent, and seconds to fit on one thread of {processor()}\n")
    cell = "{:.1f} ({:.1f} s)".format
    print_table(
        ["set", *REGRESSORS],
        [[n, *(cell(*mean(n, model)) for model in REGRESSORS)] for n in (*TARGETS, *OTHERS)],
    )
    print("Accuracy in percent, and expected calibration error\n")
    papers = {**PAPER, "mean": np.mean(list(PAPER.values()))}
    models, cell = (*CLASSIFIERS, "sorted"), "{:.2f} ({:.3f})".format
    print_table(
        ["set", "paper", *CLASSIFIERS, "relevant, sorted by class"],
        [[n, f"{best:.2f}", *(cell(*mean(n, m)) for m in models)] for n, best in papers.items()],
    )
    for name, most in TARGETS.items():
        print(f"nMSE on {name} {mean(name, 'relevant')[0]:.2f} (target: at most {most})")
    print(f"Mean accuracy {mean('mean', 'relevant')[0]:.2f} (at least 83.5)")
    lead = min(mean(name, "relevant")[0] - best for name, best in PAPER.items())
    print(f"Least lead over the paper {lead:.2f} (at least 0)")
    for name in OVERLAPPING:
        peers = ", ".join(f"{model} {mean(name, model)[1]:.3f}" for model in CALIBRATED)
        print(f"ECE on {name} {mean(name, 'relevant')[1]:.3f} (at most 0.05, or a peer's: {peers})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=ROOT / "build" / "tables.json")
    path = parser.parse_args().results
    results = json.loads(path.read_text()) if path.exists() else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        for key, run in tqdm(runs().items(), disable=None):
            if key not in results:
                results[key] = run()
                path.write_text(json.dumps(results))
    report(results)


if __name__ == "__main__":
    main()

"""Late labels and outliers: accuracy on real streams, and what they cost in time.

python -m benchmarks.models.late [streams] [outliers] [costs]
"""

import sys
from functools import partial
from typing import Any

import data_sets
import numpy as np
from sklearn.base import clone

import kforward as kf
from benchmarks import common

DELAY = 24
FACTORS = (1.0, 0.999, 0.99, 0.95, 0.8, 0.5)
NETWORK = {"n_layers": 1, "n_nodes": 128, "random_state": 0}


def numeric_streams() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    found = {name: data_sets.stream(name) for name in ("trump_approval", "bike_hourly")}
    table = data_sets.stream("elec2")[0]
    angles = 2 * np.pi * table["period"].to_numpy() * 47 / 48
    found["elec2's demand"] = np.c_[np.sin(angles), np.cos(angles)], table["nswdemand"]
    return {name: (np.asarray(X, float), np.asarray(y, float)) for name, (X, y) in found.items()}


def streams() -> None:
    """MAE with labels 24 rows late, from row 100 on."""
    print("| stream | auto | no forgetting | best fixed factor | best factor for prompt labels |")
    for name, (X, y) in numeric_streams().items():

        def error(factor: Any, delay: int, X: np.ndarray = X, y: np.ndarray = y) -> float:
            guesses = kf.ForwardRegressor(forgetting_factor=factor).prequential(X, y, delay=delay)
            return float(np.abs(guesses - y)[100:].mean())

        late = {factor: error(factor, DELAY) for factor in ("auto", *FACTORS)}
        best, prompt = min(FACTORS, key=late.__getitem__), min(FACTORS, key=partial(error, delay=0))
        print(
            f"| {name} | {late['auto']:.4g} | {late[1.0]:.4g} | {late[best]:.4g} at {best} "
            f"| {late[prompt]:.4g} at {prompt} |"
        )


def outliers() -> None:
    """bike_hourly with 0.2% of its targets set to 99999: MAE on the others (mean deviation)."""
    X, y = numeric_streams()["bike_hourly"]
    planted = np.random.default_rng(0).random(len(y)) < 0.002
    spoiled, scored = np.where(planted, 99999, y), ~planted & (np.arange(len(y)) >= 100)
    models = {
        "linear, automatic forgetting": kf.ForwardRegressor(forgetting_factor="auto"),
        "network, 128 nodes": kf.EdRVFLRegressor(**NETWORK),
        "sparse GP, 32 points": kf.SparseGPRegressor(32, random_state=0),
    }
    print("| model | clean | clean, robust | spoiled | spoiled, robust |")
    for name, model in models.items():
        cells = []
        for targets, robust in ((y, False), (y, True), (spoiled, False), (spoiled, True)):
            own = clone(model).set_params(robust=robust)
            mean, std = own.prequential(X, targets, return_std=True)
            cells.append(f"{np.abs(mean - y)[scored].mean():.1f} ({std[scored].mean():.0f})")
        print(f"| {name} | {' | '.join(cells)} |")


def costs() -> None:
    """The time of prequential with each option, over its time with none; 12 features."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 12))
    y = np.sin(X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=len(X))
    given = {"alpha": 1.0, "input_scale": None, "random_state": 0}
    models = {
        "linear": (kf.ForwardRegressor(), 20_000),
        "linear, automatic forgetting": (kf.ForwardRegressor(forgetting_factor="auto"), 5000),
        "network, 128 nodes": (kf.EdRVFLRegressor(**{**NETWORK, **given}), 3000),
        "network, 3 × 1024 nodes": (kf.EdRVFLRegressor(**given), 512),
        "sparse GP, 32 points": (kf.SparseGPRegressor(32, random_state=0), 3000),
    }
    options = [{}, {"delay": DELAY}, {"return_std": True}, {"robust": True}]
    print(f"{common.processor()}, one thread\n| model | delay | return_std | robust |")
    for name, (model, rows) in models.items():

        def run(model: Any, rows: int, robust: bool = False, **option: Any) -> Any:
            own = clone(model).set_params(robust=robust)
            answers = own.prequential(X[:rows], y[:rows], **option)
            return np.abs(np.atleast_2d(answers)[0] - y[:rows])[rows // 2 :].mean()

        def check(error: float) -> None:
            assert error < 0.8 * np.abs(y).mean()

        works = [partial(run, model, rows, **option) for option in options]
        # In turns, so that a slow spell of the machine falls on all alike.
        rounds = [[common.best_seconds(work, check, 1) for work in works] for _ in range(3)]
        plain, *others = np.min(rounds, axis=0)
        print(f"| {name} | {' | '.join(f'{seconds / plain:.1f}' for seconds in others)} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (streams, outliers, costs)}
    if unknown := set(sys.argv[1:]) - set(parts):
        raise SystemExit(f"Unknown part {min(unknown)!r}. Choose among {', '.join(parts)}.")
    for chosen in sys.argv[1:] or parts:
        print(f"\n{chosen}: {parts[chosen].__doc__}")
        parts[chosen]()

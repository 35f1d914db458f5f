"""Forgetting: accuracy on real streams, cost without drift, long-run error, and speed.

python -m benchmarks.models.drift [streams] [steady] [million] [speed]
"""

import sys
from functools import partial
from typing import Any

import data_sets
import numpy as np
from river import linear_model

import kforward as kf
from benchmarks import answers, common
from benchmarks.adapters.river_adapter import narrow_stream, predict_then_learn

FACTORS = (1.0, 0.999, 0.99, 0.95, 0.8, 0.5)
STREAMS = {
    "trump_approval": "MAE <= 0.25",
    "bike_hourly": "MAE <= 85",
    "elec2": "accuracy > 88",
    "noaa_weather": "none",
}
LABELLED = ("elec2", "noaa_weather")
SPEED_TARGETS = [
    ("auto, prequential", "0.99, prequential", 1 / 6),
    ("no forgetting, predict_one and learn_one", "river BayesianLinearRegression", 15),
]


def streams() -> None:
    """Predict-then-learn on all rows, with the raw numeric columns. The first is not scored."""
    print("| stream | target | auto | no forgetting | best fixed factor | repeat the last target |")
    for name, target in STREAMS.items():
        X, y = data_sets.stream(name)
        classifies = name in LABELLED
        kind = kf.ForwardClassifier if classifies else kf.ForwardRegressor
        guesses = {f: kind(forgetting_factor=f).prequential(X, y)[1:] for f in ("auto", *FACTORS)}
        guesses["last"], y = y[:-1], y[1:]
        scores = {
            key: 100 * np.mean(guess == y) if classifies else np.abs(guess - y).mean()
            for key, guess in guesses.items()
        }
        best = (max if classifies else min)(FACTORS, key=scores.__getitem__)
        print(
            f"| {name} | {target} | {scores['auto']:.3f} | {scores[1.0]:.3f} "
            f"| {scores[best]:.3f} at {best} | {scores['last']:.3f} |"
        )


def steady() -> None:
    """Squared error with "auto" over that with no forgetting. Target: at most 1.04."""
    print("| rows | features | noise | mean ratio of 10 seeds | worst |")
    for n, d in ((300, 12), (5000, 12), (2000, 40)):
        for noise in (0.01, 0.3, 3.0):
            ratios = []
            for seed in range(10):
                rng = np.random.default_rng(seed)
                X = rng.normal(size=(n, d))
                y = X @ rng.normal(size=d) + noise * rng.normal(size=n)
                automatic, plain = (
                    np.sum((kf.ForwardRegressor(forgetting_factor=f).prequential(X, y) - y) ** 2)
                    for f in ("auto", 1.0)
                )
                ratios.append(automatic / plain)
            print(f"| {n} | {d} | {noise} | {np.mean(ratios):.3f} | {max(ratios):.3f} |")


def million() -> None:
    """Distance from the exact weighted solve, over the spread of its predictions. Target: 1%."""
    rng, n = np.random.default_rng(0), 1_000_000
    live = rng.normal(size=(n, 3))
    y = live.sum(axis=1) + 3 * live[:, 0] * np.sin(np.arange(n) / 5000) + rng.normal(size=n)
    X = np.column_stack([live, np.zeros(n), np.full(n, 7.0), live[:, 0]])
    print("| factor | relative RMS error |")
    for factor in (0.9, 0.98, 0.99, 0.999, 0.9999):
        model = kf.ForwardRegressor(1.0, k=0, forgetting_factor=factor).partial_fit(X, y)
        w = factor ** np.arange(n)[::-1]
        x_mean, y_mean = w @ X / w.sum(), w @ y / w.sum()
        weighted = (X - x_mean).T * w
        theta = np.linalg.solve(weighted @ (X - x_mean) + np.eye(6), weighted @ (y - y_mean))
        exact = (X[-1000:] - x_mean) @ theta + y_mean
        error = np.sqrt(np.mean((model.predict(X[-1000:]) - exact) ** 2)) / exact.std()
        print(f"| {factor} | {error:.1e} |")


def speed() -> None:
    """Predict-then-learn at d = 12. "auto" is to have twice river's rate."""
    X, y, dicts = narrow_stream()
    targets, lists = y.tolist(), X.tolist()

    def model(factor: Any = "auto") -> kf.ForwardRegressor:
        return kf.ForwardRegressor(forgetting_factor=factor)

    near = partial(answers.check_near_ridge, X=X, y=y, share=0.02)
    runs = {
        "river BayesianLinearRegression": (
            lambda: predict_then_learn(linear_model.BayesianLinearRegression(), dicts, targets),
            partial(answers.check_stream, X=X, y=y, k=0),
        ),
        "auto, prequential": (lambda: model().prequential(X, y), near),
        "auto, predict_one and learn_one": (
            lambda: predict_then_learn(model(), lists, targets),
            near,
        ),
        "auto, kf.river": (
            lambda: predict_then_learn(kf.river.Regressor(model()), dicts, targets),
            near,
        ),
        # A memory of 200 rows leaves an error of about √(12/200) of the noise.
        "0.99, prequential": (lambda: model(0.99).prequential(X, y), partial(near, share=0.1)),
        "no forgetting, prequential": (lambda: model(1.0).prequential(X, y), near),
        "no forgetting, predict_one and learn_one": (
            lambda: predict_then_learn(model(1.0), lists, targets),
            near,
        ),
    }
    # In turns, so that a slow spell of the machine falls on all alike.
    rounds = [[common.best_seconds(*run, 1) for run in runs.values()] for _ in range(9)]
    rates = dict(zip(runs, len(y) / np.min(rounds, axis=0), strict=True))
    print(f"{common.processor()}, one thread\n| model | rows/s | times river |")
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.0f} | {rate / rates['river BayesianLinearRegression']:.1f} |")
    print("\n| work | beside | ratio | target | |")
    for ours, theirs, least in SPEED_TARGETS:
        ratio = rates[ours] / rates[theirs]
        verdict = "met" if ratio >= least else "**missed**"
        print(f"| {ours} | {theirs} | {ratio:.3g} | ≥ {least:.3g} | {verdict} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (streams, steady, million, speed)}
    if unknown := set(sys.argv[1:]) - set(parts):
        raise SystemExit(f"Unknown part {min(unknown)!r}. Choose among {', '.join(parts)}.")
    for chosen in sys.argv[1:] or parts:
        print(f"\n{chosen}: {parts[chosen].__doc__}")
        parts[chosen]()

"""kf.river against river's own linear models: predict-then-learn on dicts of 12 features.

python -m benchmarks.adapters.river_adapter
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import linear_model

import kforward as kf
from benchmarks import common


def narrow_stream(n: int = 20_000) -> tuple[NDArray[Any], NDArray[Any], list[dict[str, float]]]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 12))
    keys = [f"x{column}" for column in range(12)]
    dicts = [dict(zip(keys, row, strict=True)) for row in X.tolist()]
    return X, X @ rng.normal(size=12) + rng.normal(size=n), dicts


def predict_then_learn(
    model: Any, rows: Sequence[Any], targets: Sequence[Any], method: str = "predict_one"
) -> None:
    predict = getattr(model, method)
    for x, y in zip(rows, targets, strict=True):
        predict(x)
        model.learn_one(x, y)


def rate(make: Any, rows: Sequence[Any], y: Sequence[Any], method: str = "predict_one") -> float:
    return len(y) / common.best_seconds(lambda: predict_then_learn(make(), rows, y, method), 5)


def main() -> None:
    _, y, dicts = narrow_stream()
    values, labels = y.tolist(), (y > 0).tolist()
    rates = {
        "river BayesianLinearRegression": rate(
            linear_model.BayesianLinearRegression, dicts, values
        ),
        "kf.river.Regressor (target: 3)": rate(kf.river.Regressor, dicts, values),
        "river LinearRegression (SGD)": rate(linear_model.LinearRegression, dicts, values),
        "kf.river.Classifier": rate(kf.river.Classifier, dicts, labels),
        "kf.river.Classifier, probabilities": rate(
            kf.river.Classifier, dicts[:1000], labels[:1000], "predict_proba_one"
        ),
        "river LogisticRegression (SGD), probabilities": rate(
            linear_model.LogisticRegression, dicts, labels, "predict_proba_one"
        ),
    }
    print(f"{common.processor()}, one thread\n| model | rows/s | times the first |")
    for name, value in rates.items():
        print(f"| {name} | {value:,.0f} | {value / rates['river BayesianLinearRegression']:.2f} |")


if __name__ == "__main__":
    main()

"""kf.river against river's own linear models: predict-then-learn on dicts of 12 features.

python -m benchmarks.adapters.river_adapter
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import linear_model

import kforward as kf
from benchmarks import answers, common


def narrow_stream(n: int = 20_000) -> tuple[NDArray[Any], NDArray[Any], list[dict[str, float]]]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 12))
    keys = [f"x{column}" for column in range(12)]
    dicts = [dict(zip(keys, row, strict=True)) for row in X.tolist()]
    return X, X @ rng.normal(size=12) + rng.normal(size=n), dicts


def predict_then_learn(
    model: Any, rows: Sequence[Any], targets: Sequence[Any], method: str = "predict_one"
) -> list[Any]:
    predict, predictions = getattr(model, method), []
    for x, y in zip(rows, targets, strict=True):
        predictions.append(predict(x))
        model.learn_one(x, y)
    return predictions


def main() -> None:
    X, y, dicts = narrow_stream()
    values, labels = y.tolist(), (y > 0).tolist()
    signs = answers.ridge_outputs(X, y, X) > 0

    def check_labels(guesses: list[Any]) -> None:
        late = slice(len(guesses) // 2, len(guesses))
        assert np.mean(guesses[late] == signs[late]) > 0.9

    def check_probabilities(guesses: list[dict[bool, float]]) -> None:
        answers.agree([sum(guess.values()) for guess in guesses[1:]], 1)
        check_labels([guess.get(True, 0) > 0.5 for guess in guesses])

    def rate(make: Any, targets: list[Any], check: Any, method: str = "predict_one") -> float:
        rows = dicts[: len(targets)]
        seconds = common.best_seconds(
            lambda: predict_then_learn(make(), rows, targets, method), check, 5
        )
        return len(rows) / seconds

    exact = partial(answers.check_stream, X=X, y=y)
    rates = {
        "river BayesianLinearRegression": rate(
            linear_model.BayesianLinearRegression, values, partial(exact, k=0)
        ),
        "kf.river.Regressor (target: 3)": rate(
            kf.river.Regressor, values, partial(answers.check_near_ridge, X=X, y=y, share=0.02)
        ),
        "river LinearRegression (SGD)": rate(
            linear_model.LinearRegression,
            values,
            partial(answers.check_near_ridge, X=X, y=y, share=0.2),
        ),
        "kf.river.Classifier": rate(kf.river.Classifier, labels, check_labels),
        "kf.river.Classifier, probabilities": rate(
            kf.river.Classifier, labels[:1000], check_probabilities, "predict_proba_one"
        ),
        "river LogisticRegression (SGD), probabilities": rate(
            linear_model.LogisticRegression, labels, check_probabilities, "predict_proba_one"
        ),
    }
    print(f"{common.processor()}, one thread\n| model | rows/s | times the first |")
    for name, value in rates.items():
        print(f"| {name} | {value:,.0f} | {value / rates['river BayesianLinearRegression']:.2f} |")


if __name__ == "__main__":
    main()

"""The default networks, against gradient boosting."""

from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import kforward as kf
from benchmarks.wide.cases import BOOSTING, Case, Draw, add, in_form, require_error_near

HELD_OUT = 2000


def table(draw: Draw, n: int, d: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """A wave, a product, a step and a line, in five of the columns."""
    X = draw.random.standard_normal((n + HELD_OUT, d))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + (X[:, 3] > 0.5) + X[:, 4] / 2
    y += 0.3 * draw.random.standard_normal(len(y))
    if not classes:
        return X, y
    return X, np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))


def network(draw: Draw, call: str, n: int, d: int, classes: int = 0, form: str = "") -> Case:
    n, d = draw.size(n), draw.size(d)
    rows, y = table(draw, n, d, classes)
    X, new = in_form(rows[:n], form), in_form(rows[n:], form)
    models = (
        (kf.EdRVFLClassifier(), HistGradientBoostingClassifier())
        if classes
        else (kf.EdRVFLRegressor(), HistGradientBoostingRegressor())
    )

    def answers(model: Any, X: Any) -> np.ndarray:
        return model.predict_proba(X) if classes else model.predict(X)

    def check(_: Any) -> None:
        truth = np.eye(classes)[y[n:]] if classes else y[n:]
        require_error_near(*(answers(model, new) for model in models), truth)

    work = {
        "fit": lambda model: answers(model.fit(X, y[:n]), new[:1]),
        "predict": lambda model: answers(model, new),
        "one row": lambda model: answers(model, new[:1]),
    }[call]
    ours, peer = (model.fit(X, y[:n]) for model in models)
    shape = f"{n:,} × {d:,}" + f", {classes} classes" * bool(classes)
    return Case(shape, lambda: work(ours), check, {BOOSTING: {"boosting": lambda: work(peer)}})


add("network fit, small", network, "fit", 500, 10)
add("network fit, medium", network, "fit", 5000, 30)
add("network fit, long", network, "fit", 200_000, 15)
add("network fit, wide", network, "fit", 3000, 400)
add("network fit, pandas", network, "fit", 5000, 30, form="pandas")
add("network fit, two classes", network, "fit", 5000, 30, 2)
add("network fit, ten classes", network, "fit", 5000, 30, 10)
for call in "predict", "one row":
    add(f"network {call}", network, call, 5000, 30)
    add(f"network {call}, ten classes", network, call, 5000, 30, 10)

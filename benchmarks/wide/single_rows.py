"""A row at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from river import linear_model
from sklearn.linear_model import RidgeClassifier

import kforward as kf
from benchmarks.wide.cases import DOT, LIBRARY, Case, Draw, Work, add, in_form, require_error_near


def predict_then_learn(make: Callable[[], Any], method: str, rows: Sequence[Any], y: Any) -> Work:
    pairs = list(zip(rows, y.tolist(), strict=True))

    def work() -> list[Any]:
        model, answers = make(), []
        predict, learn = getattr(model, method), model.learn_one
        for x, target in pairs:
            answers.append(predict(x))
            learn(x, target)
        return answers

    return work


def regression(draw: Draw, n: int, d: int, form: str) -> Case:
    n, d = draw.size(n), draw.size(d)
    X, y = draw.regression(n, d)
    dicts = in_form(X, "dicts")
    make = kf.river.Regressor if form == "kf.river" else kf.ForwardRegressor
    exact = predict_then_learn(linear_model.BayesianLinearRegression, "predict_one", dicts, y)
    by_gradient = predict_then_learn(linear_model.LinearRegression, "predict_one", dicts, y)
    return Case(
        f"{n:,} × {d:,}",
        predict_then_learn(make, "predict_one", X if form == "arrays" else dicts, y),
        lambda answers: require_error_near(np.array(answers), np.array(exact()), y, 1.1),
        {LIBRARY: {"river's Bayesian": exact, "river's gradient descent": by_gradient}},
    )


def classification(draw: Draw, count: int, method: str) -> Case:
    n, d = draw.size(2000), draw.size(30)
    X, y = draw.classes(n, d, count)
    dicts = in_form(X, "dicts")
    make = linear_model.LogisticRegression if count == 2 else linear_model.SoftmaxRegression
    peer = predict_then_learn(make, method, dicts, y)

    def accuracy(answers: list[Any]) -> float:
        late = answers[n // 2 :]
        labels = late if method == "predict_one" else [max(p, key=p.get) for p in late]
        return float(np.mean(labels == y[n // 2 :]))

    def check(answers: list[Any]) -> None:
        half = RidgeClassifier().fit(X[: n // 2], y[: n // 2])
        assert accuracy(answers) >= half.score(X[n // 2 :], y[n // 2 :]) - 0.02

    ours = predict_then_learn(kf.river.Classifier, method, dicts, y)
    return Case(f"{n:,} × {d:,}, {count} classes", ours, check, {LIBRARY: {"river": peer}})


def serving(draw: Draw, d: int) -> Case:
    d = draw.size(d)
    X, y = draw.regression(2 * d + 400, d)
    model, rows = kf.ForwardRegressor().fit(X[200:], y[200:]), list(X[:200])
    coef, intercept = model.coef_, model.intercept_

    def plain() -> list[float]:
        return [x @ coef + intercept for x in rows]

    return Case(
        f"200 × {d:,}",
        lambda: [model.predict_one(x) for x in rows],
        lambda answers: require_error_near(np.array(answers), np.array(plain()), y[:200], 1.1),
        {DOT: {"NumPy": plain}},
    )


for form in "arrays", "dicts", "kf.river":
    add(f"single rows, narrow, {form}", regression, 2000, 20, form)
    add(f"single rows, medium, {form}", regression, 600, 200, form)
for method in "predict_one", "predict_proba_one":
    for count in 2, 10:
        add(f"single rows, {method}, {count} classes", classification, count, method)
for label, width in ("narrow", 20), ("medium", 300), ("wide", 1500):
    add(f"predict_one, {label}", serving, width)

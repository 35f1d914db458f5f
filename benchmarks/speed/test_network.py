"""edRVFL on the letters data, beside gfdl and beside the same network in NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import peers
import pytest
from helpers import load_uci

import kforward as kf
from benchmarks import answers

Rate = Callable[..., Any]
Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
ALPHA = 10.0


@pytest.fixture(scope="module")
def letters() -> Split:
    X, y = load_uci("letters")
    X = (X - X[:15000].mean(axis=0)) / X[:15000].std(axis=0)
    return X[:15000], y[:15000], X[15000:], y[15000:]


def ours(nodes: int, activation: str) -> kf.EdRVFLClassifier:
    """What the peers compute: ridge heads at a given λ."""
    return kf.EdRVFLClassifier(
        ALPHA, k=0, n_nodes=nodes, activation=activation, input_scale=None, random_state=0
    )


def gfdl(nodes: int) -> Any:
    """It has no cosine, so both sides run ReLU."""
    model = pytest.importorskip("gfdl.model", reason="gfdl needs Python 3.12")
    return model.EnsembleGFDLClassifier((nodes,) * 3, "relu", "he_normal", 0, ALPHA)


def check_labels(
    labels: np.ndarray, model: Any, X: Any, y: Any, unseen: Any, tie: float = 1e-7
) -> None:
    """Each has the top score of a direct solve, or one within `tie` of it."""
    scores = answers.outputs(model, X, y, unseen)
    answers.agree(scores[np.arange(len(scores)), labels], scores.max(axis=1), tie)


@pytest.mark.parametrize("who", ["cosine", "NumPy", "relu", "single", "gfdl"])
@pytest.mark.parametrize("nodes", [256, 1024])
def test_fit_and_predict(rate: Rate, letters: Split, nodes: int, who: str) -> None:
    X, y, unseen, truth = letters
    name, rounds = f"{who} 3x{nodes}", 5 if nodes < 1000 else 2
    if who == "NumPy":
        model = ours(nodes, "cosine").fit(X, y)
        work = peers.numpy_network(answers.layer_weights(model), ALPHA, X, y, unseen)
        np.testing.assert_array_equal(rate(name, 1, work, rounds), model.predict(unseen))
        return
    if who == "single":
        model = ours(nodes, "relu").set_params(precision="single")
    else:
        model = gfdl(nodes) if who == "gfdl" else ours(nodes, who)
    labels = rate(name, 1, lambda: model.fit(X, y).predict(unseen), rounds)
    assert np.mean(labels == truth) > 0.75
    if who != "gfdl":  # Its random layers are its own.
        check_labels(labels, model, X, y, unseen, 1e-3 if who == "single" else 1e-7)


@pytest.mark.parametrize("who", ["kforward", "gfdl"])
def test_row_by_row(rate: Rate, letters: Split, who: str) -> None:
    X, y = letters[:2]
    model = ours(256, "relu") if who == "kforward" else gfdl(256)
    model.partial_fit(X[:1000], y[:1000], classes=np.arange(26))
    rows = range(1000, 2000 if who == "kforward" else 1030)

    rounds = 3

    def work() -> list[Any]:
        labels = []
        for i in rows:
            if who == "kforward":
                labels.append(model.predict_one(X[i]))
                model.learn_one(X[i], y[i])
            else:
                labels.append(model.predict(X[i : i + 1])[0])
                model.partial_fit(X[i : i + 1], y[i : i + 1])
        return labels

    labels = rate(f"{who} by row", len(rows), work, rounds)
    assert np.mean(labels == y[rows]) > 0.5
    if who == "kforward":
        learned = np.r_[:1000, np.tile(rows, rounds)]
        check_labels(labels[-1:], model, X[learned[:-1]], y[learned[:-1]], X[rows[-1:]])
        expected = answers.outputs(model, X[learned], y[learned], X[-100:])
        answers.agree(model.decision_function(X[-100:]), expected)


@pytest.mark.parametrize("threads", [1, 2])
def test_threads(rate: Rate, letters: Split, threads: int) -> None:
    X, y, unseen, _ = letters
    model = kf.EdRVFLClassifier(random_state=0, n_jobs=threads)
    labels = rate(f"network {threads} threads", 1, lambda: model.fit(X, y).predict(unseen), 2)
    check_labels(labels, model, X, y, unseen)

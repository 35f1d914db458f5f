"""edRVFL on the letters data, beside gfdl and beside the same network in NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import peers
import pytest
from helpers import load_uci

import kforward as kf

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


@pytest.mark.parametrize("who", ["cosine", "NumPy", "relu", "single", "gfdl"])
@pytest.mark.parametrize("nodes", [256, 1024])
def test_fit_and_predict(rate: Rate, letters: Split, nodes: int, who: str) -> None:
    X, y, unseen, truth = letters
    name, rounds = f"{who} 3x{nodes}", 5 if nodes < 1000 else 2
    if who == "NumPy":
        model = ours(nodes, "cosine").fit(X, y)
        work = peers.numpy_network(model._state.core.layer_weights(), ALPHA, X, y, unseen)
        np.testing.assert_array_equal(rate(name, 1, work, rounds), model.predict(unseen))
        return
    if who == "single":
        model = ours(nodes, "relu").set_params(precision="single")
    else:
        model = gfdl(nodes) if who == "gfdl" else ours(nodes, who)
    assert np.mean(rate(name, 1, lambda: model.fit(X, y).predict(unseen), rounds) == truth) > 0.75


@pytest.mark.parametrize("who", ["kforward", "gfdl"])
def test_row_by_row(rate: Rate, letters: Split, who: str) -> None:
    X, y = letters[:2]
    model = ours(256, "relu") if who == "kforward" else gfdl(256)
    model.partial_fit(X[:1000], y[:1000], classes=np.arange(26))
    rows = range(1000, 2000 if who == "kforward" else 1030)

    def work() -> None:
        for i in rows:
            if who == "kforward":
                model.predict_one(X[i])
                model.learn_one(X[i], y[i])
            else:
                model.predict(X[i : i + 1])
                model.partial_fit(X[i : i + 1], y[i : i + 1])

    rate(f"{who} by row", len(rows), work, 3)


@pytest.mark.parametrize("threads", [1, 2])
def test_threads(rate: Rate, letters: Split, threads: int) -> None:
    X, y, unseen, _ = letters
    model = kf.EdRVFLClassifier(random_state=0, n_jobs=threads)
    rate(f"network {threads} threads", 1, lambda: model.fit(X, y).predict(unseen), 2)

"""The linear learner beside its peers. Each test times one of them, and checks its answers."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import oracle
import peers
import pytest
from report import ODD_WIDTHS, WIDTHS
from sklearn.linear_model import Ridge

import kforward as kf
from benchmarks import answers
from benchmarks.answers import agree, check_stream

Rate = Callable[..., Any]


def stream(rows: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, d)) / np.sqrt(d)
    return X, X @ rng.normal(size=d) + 0.1 * rng.normal(size=rows)


def ridge() -> kf.ForwardRegressor:
    return kf.ForwardRegressor(1.0, k=0, fit_intercept=False)


def rows_for(seconds_a_row: float, least: int) -> int:
    """Enough for about a tenth of a second, at a rough estimate of the cost."""
    return max(least, int(0.1 / seconds_a_row))


@pytest.mark.parametrize(
    ("d", "who"),
    [(d, who) for d in WIDTHS for who in ["kforward", *peers.ONLINE]]
    + [(d, "kforward") for d in ODD_WIDTHS],
)
def test_predict_then_learn(rate: Rate, d: int, who: str) -> None:
    if who == "kforward":
        X, y = stream(rows_for(1e-7 + 4e-11 * d**2, 1024), d)
        model = kf.ForwardRegressor(1.0, k=1, fit_intercept=False)
        predictions = rate(
            f"kforward {d}",
            len(X),
            lambda: kf.ForwardRegressor(**model.get_params()).prequential(X, y),
        )
        check_stream(predictions, X, y, k=1)
        return
    cost = (1e-6 if who == "polars-ols" else 1e-5) + 2e-9 * d**2
    cubic = who in ("padasip", "statsmodels")
    X, y = stream(rows_for(cost + cubic * 1e-10 * d**3, 2 if cubic else 8), d)
    rounds = 5 if d <= 256 else 2 if d <= 1024 else 1
    predictions = rate(f"{who} {d}", len(X), peers.ONLINE[who](X, y), rounds)
    if who == "polars-ols":
        agree(predictions[-1], X[-1] @ answers.ridge(X, y))
    else:
        check_stream(predictions, X, y, k=0)
        agree(predictions, ridge().prequential(X, y))


def test_all_defaults(rate: Rate) -> None:
    X, y = stream(1_000_000, 12)
    predictions = rate("defaults 12", len(X), lambda: kf.ForwardRegressor().prequential(X, y))
    assert np.mean((predictions - y) ** 2) == pytest.approx(0.01, rel=0.01)
    agree(predictions[-1000:], kf.ForwardRegressor(1.0).prequential(X, y)[-1000:], 1e-4)


def test_single_rows(rate: Rate) -> None:
    X, y = stream(100_000, 12)
    work = peers.row_by_row(ridge, list(zip(X, y.tolist(), strict=True)))
    predictions = rate("single rows", len(X), work)
    check_stream(predictions, X, y, k=0)
    agree(predictions, ridge().prequential(X, y))


def test_gemm(rate: Rate, figures: dict[str, float]) -> None:
    A, out = stream(2048, 2048)[0], np.empty((2048, 2048))
    rate("GEMM", 2 * 2048**3, lambda: np.matmul(A, A, out=out))
    agree(out.sum(axis=1), A @ A.sum(axis=1))
    for d in (1024, 4096):
        figures[f"GEMM {d}"] = figures["GEMM"] / (3 * d**2)


@functools.cache
def bayes_case() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    X, y = stream(16 * 256, 1024)
    return X, y, oracle.paper_stream(X, y, 1.0, "bayes", 256)[0][:, 0]


@pytest.mark.parametrize("who", ["NumPy", "sqrt", "woodbury"])
def test_bayes_batches(rate: Rate, who: str) -> None:
    X, y, expected = bayes_case()
    if who == "NumPy":
        # It has no batch to look ahead to after the last.
        agree(rate("bayes NumPy", 15, peers.bayes_recursion(X, y, 256), 3), expected)
        return
    options = {"k": "bayes", "batch_size": 256, "fit_intercept": False, "solver": who}
    agree(
        rate(f"bayes {who}", 16, lambda: kf.ForwardRegressor(**options).prequential(X, y)), expected
    )


@pytest.mark.parametrize("who", ["scikit-learn", "k=0", "defaults"])
def test_fit(rate: Rate, who: str) -> None:
    X, y = stream(100_000, 512)
    theirs = Ridge(solver="cholesky")
    model = {"k=0": kf.ForwardRegressor(1.0, k=0), "defaults": kf.ForwardRegressor()}.get(
        who, theirs
    )
    rate(f"fit {who}", len(X), lambda: model.fit(X, y), 3)
    roots = np.sqrt(getattr(model, "penalties_", 1.0))
    agree(model.coef_ * roots, answers.ridge((X - X.mean(axis=0)) / roots, y - y.mean()))


@pytest.mark.parametrize("threads", [1, 2])
def test_threads(rate: Rate, threads: int) -> None:
    X, y = stream(4096, 2048)
    options = {"alpha": 1.0, "k": 1, "n_jobs": threads}
    predictions = rate(
        f"linear {threads} threads",
        len(X),
        lambda: kf.ForwardRegressor(**options).prequential(X, y),
    )
    check_stream(predictions, X, y, k=1, intercept=True)

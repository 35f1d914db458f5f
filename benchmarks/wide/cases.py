"""What a case is, and the data and shapes that a seed gives it."""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

Work = Callable[[], Any]

# The kinds of peer. Each has a line in the summary.
LIBRARY = "the library call that a user would type"
BY_HAND = "the same job by hand in NumPy and SciPy, with no checks"
BOOSTING = "the default networks, against scikit-learn's boosting"
DOT = "`predict_one`, against a NumPy dot product"
RLS = "`prequential`, against polars-ols"
LABELS = "`prequential` with probabilities, against labels alone"
STORAGE = "`save`, `load` and `merge`, against NumPy's files and sums"
INFO = "`kforward info`, against importing NumPy"
THREADS = "two threads, against one"
TENFOLD = "ten times the rows, against ten calls"
PLAIN_GP = "the GP's `fit`, against its plain method in 300 steps"


@dataclass(frozen=True)
class Case:
    shape: str
    ours: Work
    check: Callable[[Any], None]  # Of what `ours` returns.
    peers: Mapping[str, Mapping[str, Work]] = field(default_factory=dict)  # By kind, then by name.


class Draw:
    """Shapes and data. They depend on the seed and the case's name, and not on the other cases."""

    def __init__(self, seed: int, name: str) -> None:
        self.random = np.random.default_rng([seed, zlib.crc32(name.encode())])

    def size(self, usual: int) -> int:
        """From two thirds of the usual size to one and a half times it."""
        return max(1, round(usual * math.exp(self.random.uniform(-0.4, 0.4))))

    def regression(self, n: int, d: int, targets: int = 1) -> tuple[np.ndarray, np.ndarray]:
        X = self.random.standard_normal((n, d))
        Y = X @ self.random.standard_normal((d, targets)) / d**0.5
        Y += 0.5 * self.random.standard_normal(Y.shape)
        return X, Y[:, 0] if targets == 1 else Y

    def classes(self, n: int, d: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        labels = self.random.permutation(n) % count
        centres = self.random.standard_normal((count, d)) * 3 / d**0.5
        return centres[labels] + self.random.standard_normal((n, d)), labels

    def sparse(self, n: int, d: int, each: int) -> tuple[sparse.csr_matrix, np.ndarray]:
        cells = self.random.standard_normal(n * each), self.random.integers(d, size=n * each)
        X = sparse.csr_matrix((*cells, np.arange(n + 1) * each), (n, d))
        X.sum_duplicates()
        return X, X @ self.random.standard_normal(d) + self.random.standard_normal(n)


CASES: dict[str, Callable[[Draw], Case]] = {}


def add(name: str, make: Callable[..., Case], *arguments: Any, **named: Any) -> None:
    CASES[name] = lambda draw: make(draw, *arguments, **named)


def in_form(X: Any, form: str) -> Any:
    names = [f"x{j}" for j in range(X.shape[1])]
    return {
        "float32": lambda: X.astype(np.float32),
        "pandas": lambda: pd.DataFrame(np.asfortranarray(X), columns=names),
        "polars": lambda: pl.DataFrame(X, schema=names),
        "dicts": lambda: [dict(zip(names, row, strict=True)) for row in X.tolist()],
    }.get(form, lambda: X)()


def require_error_near(predicted: Any, reference: Any, truth: Any, within: float = 1.05) -> None:
    """The automatic settings make answers differ from a peer's, so they are judged by the error."""
    ours, theirs = (np.mean(np.square(each - truth)) ** 0.5 for each in (predicted, reference))
    if not ours <= within * theirs:
        raise AssertionError(f"The error is {ours:.4g}, where the peer's is {theirs:.4g}.")

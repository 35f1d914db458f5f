"""The encoder and rolling regression."""

import numpy as np
import pandas as pd
import polars as pl
import polars_ds
from sklearn.preprocessing import OneHotEncoder

import kforward as kf
from benchmarks.wide.cases import LIBRARY, Case, Draw, add, in_form


def encoder(draw: Draw, n: int, form: str) -> Case:
    n = draw.size(n)
    table = in_form(draw.random.standard_normal((n, 4)), "pandas")
    words = [f"c{size}" for size in (4, 12, 25)]
    for name in words:
        table[name] = [f"kind {code}" for code in draw.random.permutation(n) % int(name[1:])]
    table["at"] = pd.date_range("2020-01-01", periods=n, freq="h")
    given = pl.from_pandas(table) if form == "polars" else table

    def plain() -> np.ndarray:
        times = table["at"].dt
        categories = table[words].assign(day=times.weekday, month=times.month)
        indicators = OneHotEncoder(sparse_output=False).fit_transform(categories)
        return np.hstack([table.iloc[:, :4], indicators])

    def check(features: np.ndarray) -> None:
        """Its features must span the numbers and the words' indicators."""
        wanted, some = plain()[:2000, :45], np.c_[features, np.ones(n)][:2000]
        np.testing.assert_allclose(some @ np.linalg.lstsq(some, wanted)[0], wanted, atol=1e-6)

    peers = {LIBRARY: {"OneHotEncoder": plain}}
    return Case(
        f"{n:,} × 8", lambda: kf.preprocessing.TableEncoder().fit_transform(given), check, peers
    )


def rolling(draw: Draw, n: int, d: int, window: int) -> Case:
    n, d, window = draw.size(n), draw.size(d), draw.size(window)
    X, y = draw.regression(n, d)
    frame = in_form(X, "polars").with_columns(y=y)
    names = frame.columns[:-1]
    fits = polars_ds.rolling_lin_reg(*names, target="y", window_size=window, add_bias=True)

    def check(coef: np.ndarray) -> None:
        direct = np.linalg.lstsq(np.c_[X, np.ones(n)][-window:], y[-window:])[0]
        np.testing.assert_allclose(coef[-1], direct[:-1], atol=1e-9)

    peers = {LIBRARY: {"polars-ds": lambda: frame.select(fits)}}
    shape = f"{n:,} × {d}, window {window:,}"
    return Case(shape, lambda: kf.rolling(frame, "y", window).coef, check, peers)


add("TableEncoder, small", encoder, 200, "pandas")
add("TableEncoder, pandas", encoder, 50_000, "pandas")
add("TableEncoder, polars", encoder, 50_000, "polars")
add("rolling, small", rolling, 500, 2, 60)
add("rolling, long", rolling, 200_000, 2, 20)
add("rolling, medium", rolling, 30_000, 30, 1000)
add("rolling, wide", rolling, 3000, 200, 1000)

"""Saving, loading and merging."""

import copy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import kforward as kf
from benchmarks.wide import by_hand
from benchmarks.wide.cases import INFO, STORAGE, Case, Draw, add, require_error_near

FOLDER = tempfile.TemporaryDirectory()
MODEL, ARRAY = Path(FOLDER.name, "model.kf"), Path(FOLDER.name, "triangle.npy")


def keep(draw: Draw, action: str) -> Case:
    """The peer holds as many numbers as a triangle has."""
    d = draw.size(2000)
    X, y = draw.regression(d + 500, d)
    model, triangle = kf.ForwardRegressor().fit(X, y), np.ones(d * (d + 1) // 2)
    model.save(MODEL)
    np.save(ARRAY, triangle)
    ours, peer = {
        "save": (lambda: model.save(MODEL), lambda: np.save(ARRAY, triangle)),
        "load": (lambda: kf.load(MODEL), lambda: np.load(ARRAY)),
    }[action]

    def check(_: object) -> None:
        np.testing.assert_allclose(kf.load(MODEL).predict(X[:9]), model.predict(X[:9]))

    return Case(f"{d:,} features", ours, check, {STORAGE: {"NumPy": peer}})


def merge(draw: Draw, count: int = 4) -> Case:
    d = draw.size(1500)
    X, y = draw.regression(count * (d + 100) + 500, d)
    parts = [(X[500 + at :: count], y[500 + at :: count]) for at in range(count)]
    models = [kf.ForwardRegressor().fit(*part) for part in parts]
    sums = [(np.asfortranarray(rows.T @ rows), targets @ rows) for rows, targets in parts]

    def ours() -> np.ndarray:
        total = copy.deepcopy(models[0])
        for model in models[1:]:
            total.merge(model)
        return total.coef_

    def plain() -> np.ndarray:
        return by_hand.solve(*map(sum, zip(*sums, strict=True)))

    def check(coef: np.ndarray) -> None:
        require_error_near(X[:500] @ coef, X[:500] @ plain(), y[:500])

    return Case(f"{count} models of {d:,} features", ours, check, {STORAGE: {"NumPy": plain}})


def info(draw: Draw) -> Case:
    d = draw.size(300)
    kf.ForwardRegressor().fit(*draw.regression(1000, d)).save(MODEL)

    def python(*arguments: object) -> bytes:
        return subprocess.check_output([sys.executable, *arguments])

    def check(output: bytes) -> None:
        assert b"ForwardRegressor" in output

    peers = {INFO: {"NumPy": lambda: python("-c", "import numpy")}}
    return Case(f"{d:,} features", lambda: python("-m", "kforward", "info", MODEL), check, peers)


add("save", keep, "save")
add("load", keep, "load")
add("merge", merge)
add("kforward info", info)

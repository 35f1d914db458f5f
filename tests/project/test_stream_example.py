"""The README's first command."""

import runpy
import sys

import numpy as np
import oracle
import pytest
from helpers import ROOT, data_path, load_stream
from sklearn.datasets import load_diabetes


@pytest.fixture
def losses(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["stream.py", *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / "stream.py"), run_name="__main__")
        rows = capsys.readouterr().out.splitlines()[-5:]
        return {row[:16].strip(): float(row[16:].split()[0]) for row in rows}

    return run


def test_on_the_data_that_scikit_learn_ships(losses):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    printed = losses()
    for style, k in [("ridge (k=0)", 0), ("forward (k=1)", 1)]:
        errors = oracle.direct_stream(X, y, 1.0, k, intercept=True)[1:, 0] - y[1:]
        assert printed[style] == pytest.approx(np.mean(errors**2), rel=1e-5)
    assert max(printed.values()) < y.var()


def test_on_a_file_with_a_date_column(losses):
    path = data_path("streams/bike_hourly.csv.gz")
    rentals = load_stream("bike_hourly")[1]
    printed = losses(path)
    assert len(printed) == 5
    assert max(printed.values()) < rentals.var()

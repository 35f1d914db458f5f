"""The files that commit 9955ab0 wrote, in the first checkpoint format, still open."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close
from oracle import direct_solve
from sklearn.base import is_classifier

import kforward as kf
from kforward._base.core import available_instruction_sets

FILES = sorted((Path(__file__).parent / "fixtures" / "9955ab0").glob("*.kf"))


def record_of(path):
    return json.loads(path.with_name("expected.json").read_text())


def named(path):
    return f"{path.parent.name}/{path.stem}"


@pytest.mark.parametrize("path", FILES, ids=named)
def test_a_fixture_predicts_as_it_did_and_goes_on_learning(path):
    record, model = record_of(path), kf.load(path)
    expected, queries = record["models"][path.stem], record["queries"]
    assert type(model).__name__ == expected["estimator"]
    if is_classifier(model):
        assert model.predict(queries).tolist() == expected["predict"]
        assert_close(model.decision_function(queries), expected["decision_function"])
    else:
        assert_close(
            model.predict(queries, return_std=True), [expected["predict"], expected["std"]]
        )
    X, y = record["X"], record["labels" if is_classifier(model) else "y"]
    assert model.n_samples_seen_ == (saved := 150 if path.stem == "sparse_gp" else len(X))
    assert model.partial_fit(X, y).n_samples_seen_ == saved + len(X)
    assert model.score(X, y) > 0.75


@pytest.mark.parametrize("path", [f for f in FILES if f.stem == "linear_regressor"], ids=named)
def test_old_rows_and_new_ones_add_up(path):
    X, y = (np.array(record_of(path)[key]) for key in "Xy")
    model = kf.load(path).partial_fit(X[:20], y[:20])
    prior, w = model.prior_coef, np.where(np.arange(len(X)) < 20, 2, 1)
    assert_close(model.coef_, prior + direct_solve(X, y - X @ prior, 2.0, w, True)[0][:, 0])


@pytest.mark.parametrize("isa", sorted({*available_instruction_sets()} - {kf.instruction_set()}))
def test_the_other_instruction_sets_open_them(isa):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "-p",
        "no:cacheprovider",
        Path(__file__).parent,
    ]
    result = subprocess.run(
        [*command, "-k", "as_it_did"],
        env={**os.environ, "KFORWARD_ISA": isa},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout

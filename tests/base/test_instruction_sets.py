"""Each build of the core is chosen on request, and passes the numerical tests."""

import os
import pickle
import subprocess
import sys

import pytest
from helpers import ROOT, assert_close, class_data

import kforward as kf
from kforward._base.core import available_instruction_sets

OTHERS = [name for name in available_instruction_sets() if name != kf.instruction_set()]


def python(isa, *arguments, stdin=None):
    environment = {**os.environ, "KFORWARD_ISA": isa}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, input=stdin, capture_output=True, cwd=ROOT)


@pytest.mark.full_size
@pytest.mark.parametrize("isa", OTHERS)
def test_the_other_builds_agree_with_the_oracles(isa):
    files = [f"tests/models/test_{n}.py" for n in ("paper", "accuracy", "networks", "precision")]
    result = python(
        isa, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-m", "not full_size", *files
    )
    assert result.returncode == 0, result.stdout.decode()


@pytest.mark.parametrize("isa", available_instruction_sets())
def test_one_seed_gives_one_model_in_any_process(isa):
    X, y = class_data()
    fresh = kf.EdRVFLClassifier(n_nodes=40, random_state=3)
    started = kf.EdRVFLClassifier(n_nodes=40, random_state=3).partial_fit(X[:99], y[:99])
    script = (
        "import pickle, sys, kforward as kf\n"
        "a, b, X, y = pickle.load(sys.stdin.buffer)\n"
        "a.partial_fit(X, y), b.partial_fit(X[99:], y[99:])\n"
        "scores = [m.decision_function(X) for m in (a, b)]\n"
        "pickle.dump((kf.instruction_set(), scores), sys.stdout.buffer)"
    )
    result = python(isa, "-c", script, stdin=pickle.dumps((fresh, started, X, y)))
    name, scores = pickle.loads(result.stdout)
    assert name == isa
    assert_close(scores, [fresh.partial_fit(X, y).decision_function(X)] * 2)


def test_an_unknown_build_is_refused():
    assert b"KFORWARD_ISA='mmx' is not available" in python("mmx", "-c", "import kforward").stderr

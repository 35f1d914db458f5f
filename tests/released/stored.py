"""The stored models of every release, and what they answered then."""

import functools
import json
import pickle

import numpy as np
import pin
import pytest
from helpers import assert_close

import kforward as kf

RELEASES = sorted(path.parent for path in pin.RELEASES.glob("*/answers.json"))
ESTIMATORS = pin.estimators()

needs_numpy_2 = pytest.mark.skipif(
    np.__version__ < "2", reason="NumPy 1 cannot open the arrays that NumPy 2 has pickled"
)


def files(names, suffixes=(".kf", ".pickle")):
    paths = [r / f"{name}{suffix}" for r in RELEASES for name in names for suffix in suffixes]
    return [
        pytest.param(
            path,
            id=f"{path.parent.name}/{path.name}",
            marks=[needs_numpy_2] if path.suffix == ".pickle" else [],
        )
        for path in paths
        if path.exists()
    ]


def opened(path):
    return kf.load(path) if path.suffix == ".kf" else pickle.loads(path.read_bytes())


@functools.cache
def _answers(release):
    return json.loads((release / "answers.json").read_text())


def assert_answers_as_it_did(answers, path):
    for name, value in _answers(path.parent)[path.stem].get("before", {}).items():
        if np.asarray(value).dtype.kind == "f":
            # Instruction sets round differently, and single precision has fewer digits.
            assert_close(answers[name], value, 1e-4 if "single" in path.stem else 1e-7)
        else:
            assert answers[name] == value, name

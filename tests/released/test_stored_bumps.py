"""Networks with nodes="relevant", as 0.2.0 stored them: with bumps that are centred on rows.

Run this file under that release to store them again.
"""

import json

import numpy as np
import pytest
from pin import RELEASES

import kforward as kf

FOLDER = RELEASES / "0.2.0"
X = np.random.RandomState(0).normal(size=(400, 3)).round(6)
y = np.sin(2 * X[:, 0]) + X[:, 1]
# The parameters, the rows learned, and the first row whose target is not 0. The warm-up has 64.
CASES = {
    "bumps": ({}, 200, 0),
    "bumps_bytes": ({"precision": "int8", "k": 0}, 200, 0),
    "bumps_warming_up": ({}, 40, 0),
    "bumps_untaught": ({}, 200, 64),
    "bumps_lone_layer": ({"n_layers": 1, "n_nodes": 2}, 200, 0),  # It has only waves.
}


def answers(model):
    return np.c_[model.predict(X[-9:], return_std=True)].tolist()


@pytest.mark.parametrize("name", CASES)
def test_it_answers_as_it_did_and_goes_on(name, tmp_path):
    kf.load(FOLDER / f"{name}.kf").save(tmp_path / "again.kf")
    model, rows = kf.load(tmp_path / "again.kf"), CASES[name][1]
    expected = json.loads((FOLDER / "bumps.json").read_text())[name]
    np.testing.assert_allclose(answers(model), expected, rtol=1e-7)
    model.partial_fit(X[rows:300], y[rows:300]).save(tmp_path / "later.kf")
    assert kf.load(tmp_path / "later.kf").score(X[300:], y[300:]) > 0.5
    assert hasattr(model, "feature_importances_") == (name == "bumps_warming_up")


@pytest.mark.parametrize(
    ("name", "rows"), [("bumps", slice(64)), ("bumps_lone_layer", [X[:64, 0].argmax()])]
)
def test_a_row_that_is_a_centre_or_a_quantile_is_refused_and_a_later_one_is_not(name, rows):
    model = kf.load(FOLDER / f"{name}.kf")
    with pytest.raises(ValueError, match=r"centred on.*rank a column"):
        model.unlearn(X[rows], y[rows])
    assert model.unlearn(X[100:150], y[100:150]).n_samples_seen_ == 150


@pytest.mark.parametrize(
    ("field", "spoil"),
    [
        ("layer1.bumps", lambda part: part[1:]),
        ("layer0.waves", lambda part: part[:, 1:]),
        ("metric", lambda part: np.ones((2, 3))),
        ("transforms.knots", lambda part: part[::-1]),
        ("transforms.levels", lambda part: part[1:]),
        ("transforms.scale", np.zeros_like),
    ],
)
def test_damaged_nodes_are_refused(field, spoil):
    state = kf.load(FOLDER / "bumps.kf").__getstate__()
    arrays, name = state["_exported"][2], f"relevant.{field}"
    arrays[name] = np.ascontiguousarray(spoil(arrays[name]))
    with pytest.raises(ValueError, match=r"'relevant\."):
        kf.EdRVFLRegressor().__setstate__(state)


if __name__ == "__main__":
    stored = {}
    for name, (more, rows, first) in CASES.items():
        settings = {"nodes": "relevant", "n_nodes": 8, "n_warmup": 16, "random_state": 0}
        model = kf.EdRVFLRegressor(**settings | more)
        model.partial_fit(X[:rows], (y * (np.arange(400) >= first))[:rows])
        model.save(FOLDER / f"{name}.kf")
        stored[name] = answers(model)
    (FOLDER / "bumps.json").write_text(json.dumps(stored) + "\n")

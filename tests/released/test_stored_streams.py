"""Streams whose order matters, as 0.2.0 stored them: with lags, profiles and pending labels.

Run this file under that release to store them again.
"""

import json

import numpy as np
import pandas as pd
import pytest
from pin import RELEASES

import kforward as kf

FOLDER, LEARNED, DELAY = RELEASES / "0.2.0", 120, 3


def rows(classifies):
    """RandomState never changes."""
    noise = np.random.RandomState(0).normal(size=(2, 400)).round(3)
    y = 50 + np.tile([0, 1, 2, 1, 8, 12, -9], 58)[:400] + noise[0].cumsum() + noise[1]
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=400), "heat": noise[1]})
    return X, np.where(np.sin(noise[0].cumsum() / 3) > 0, "up", "down") if classifies else y


def answers(model, X):
    report, ahead = model.report(), X[LEARNED : LEARNED + 10]
    said = {"report": [report.rows, report.error, report.baseline_error, model.n_pending_]}
    if isinstance(model, kf.StreamClassifier):
        return said | {"shares": model.predict_proba(ahead).tolist()}
    bounds = np.array(model.predict_interval(ahead[: DELAY + 1]))
    return said | {"values": model.predict(ahead).tolist(), "bounds": bounds.tolist()}


@pytest.mark.parametrize("name", ["lagged_values", "lagged_classes"])
def test_it_answers_as_it_did_and_comes_onto_the_clock_at_its_next_design(name):
    model, (X, y) = kf.load(FOLDER / f"{name}.kf"), rows(classifies := name == "lagged_classes")
    assert "the latest" in model.report().lags[0]
    for part, values in json.loads((FOLDER / "lagged.json").read_text())[name].items():
        np.testing.assert_allclose(answers(model, X)[part], values, rtol=1e-7)
    model.partial_fit(X[LEARNED:380], y[LEARNED:380])
    new = type(model)(delay=DELAY, random_state=0).partial_fit(X[:380], y[:380])
    method = "predict_proba" if classifies else "predict"
    np.testing.assert_allclose(getattr(model, method)(X[:379:-1]), getattr(new, method)(X[:379:-1]))


if __name__ == "__main__":
    stored = {}
    for name, kind in [
        ("lagged_values", kf.StreamRegressor),
        ("lagged_classes", kf.StreamClassifier),
    ]:
        X, y = rows(kind is kf.StreamClassifier)
        model = kind(delay=DELAY, random_state=0).partial_fit(X[:LEARNED], y[:LEARNED])
        model.save(FOLDER / f"{name}.kf")
        stored[name] = answers(model, X)
    (FOLDER / "lagged.json").write_text(json.dumps(stored) + "\n")

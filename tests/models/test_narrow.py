"""The kernels of narrow models, for a lone row and for states side by side, at their edges."""

import numpy as np
import pytest
from helpers import assert_close, exported, linear_data
from late_oracle import late_stream
from sklearn.base import clone

import kforward as kf


@pytest.mark.parametrize(
    ("d", "m"), [(1, 1), (4, 8), (5, 2), (8, 1), (9, 3), (12, 1), (16, 8), (17, 1), (32, 2), (3, 9)]
)
@pytest.mark.parametrize("forgetting", [1.0, 0.98, "auto"])
@pytest.mark.parametrize("intercept", [True, False])
def test_blocks_and_lone_rows_agree_with_direct_solves(d, m, forgetting, intercept):
    X, Y = linear_data(60, d, m)
    X += 3
    w = np.random.default_rng(0).choice([0, 1, 2.5], len(X))
    expected = late_stream(X, Y, 0, forgetting=forgetting, weights=w, intercept=intercept)[0]
    model = kf.ForwardRegressor(1.0, forgetting_factor=forgetting, fit_intercept=intercept)
    blocks, rows = clone(model), clone(model)
    cuts = np.split(np.arange(60), [5, 7, 30])
    assert_close(np.vstack([blocks.prequential(X[r], Y[r], w[r]) for r in cuts]), expected, 1e-7)
    rows.partial_fit(X[:1], Y[:1], w[:1])
    for t in range(1, 60):
        assert_close(rows.predict_one(X[t]), expected[t], 1e-7)
        rows.learn_one(X[t], Y[t], w[t])
    for name, array in exported(blocks)[1].items():
        assert_close(exported(rows)[1][name], array, 1e-7)


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_states_side_by_side_keep_their_range(size):
    X, y = linear_data(300, 3)
    model = kf.ForwardRegressor(size**2, forgetting_factor="auto")
    model.partial_fit(size * X[:2], y[:2])
    expected = late_stream(X, y, 0, forgetting="auto")[0][2:, 0]
    assert_close(model.prequential(size * X[2:], y[2:]), expected, 1e-8)

"""Long calls that predict nothing keep Gram sums, and factor them only when they must."""

import copy
import pickle

import numpy as np
import oracle
import pytest
from helpers import assert_close, linear_data, snapshot
from state_oracle import assert_has_learned, ridge_deviations

import kforward as kf

D = 96
X, Y = linear_data(2000, D, m=2)


def saved(model, name):
    return model._state.core.save_state()[f"head0.ridge0.{name}"]


def is_summed(model):
    return bool(saved(model, "summed").item())


def long_fit(**parameters):
    return kf.ForwardRegressor(1.0, **{"k": 1, **parameters}).fit(X[:400], Y[:400])


@pytest.mark.parametrize("intercept", [True, False])
def test_consecutive_calls_stay_in_the_sums_and_never_factor_them(intercept):
    w = np.random.default_rng(1).uniform(0, 2, len(X)) * (np.arange(len(X)) > 4)
    model = kf.ForwardRegressor(1.0, k=1, fit_intercept=intercept).fit(X[:400], Y[:400], w[:400])
    floors = saved(model, "sums.floors")
    for rows in np.split(np.arange(400, 2000), 40):
        model.partial_fit(X[rows], Y[rows], w[rows])
        # A factorisation while learning would have raised them.
        np.testing.assert_array_equal(saved(model, "sums.floors"), floors)
    assert_has_learned(model, X, Y, w)


def test_sums_that_outgrow_their_floors_are_factored_and_kept():
    model, w = long_fit(), np.r_[np.ones(400), np.full(400, 1e5)]
    model.partial_fit(X[400:800], Y[400:800], w[400:])
    centred = np.sqrt(w)[:, None] * (X[:800] - w @ X[:800] / w.sum())
    pivots = np.diag(np.linalg.cholesky(centred.T @ centred + np.eye(D))) ** 2
    assert_close(saved(model, "sums.floors")[:D, 0], pivots)
    assert_has_learned(model, X[:800], Y[:800], w)


def test_rows_that_would_spoil_the_sums_are_rotated_instead():
    rows = np.vstack([X[:400], X[400:800] + 1e6 * X[400:800, :1]])
    model = long_fit().partial_fit(rows[400:], Y[400:800])
    assert not is_summed(model)
    assert_close(model.coef_, oracle.direct_solve(rows, Y[:800], 1.0, None, True)[0].T, 1e-8)


@pytest.mark.parametrize("rows", [1, 20])
def test_a_short_call_returns_to_the_factor_for_good(rows):
    """Otherwise each prediction between such calls would cost O(d³)."""
    model = long_fit()
    assert is_summed(model)
    for first in range(400, 460, rows):
        model.predict_one(X[first])
        if rows == 1:
            model.learn_one(X[first], Y[first])
        else:
            model.partial_fit(X[first : first + rows], Y[first : first + rows])
        assert not is_summed(model)
    assert_has_learned(model, X[:460], Y[:460])


def test_neither_asking_nor_saving_changes_a_bit(tmp_path):
    left_alone, asked, reloaded = long_fit(), long_fit(), long_fit()
    for rows in np.split(np.arange(400, 1000), [50, 100, 500, 505]):
        asked.predict(X[:3], return_std=True)
        asked.predict_one(X[0])
        assert asked.coef_.shape == (2, D)
        assert snapshot(asked) == snapshot(left_alone)
        reloaded.save(tmp_path / "model.kf")
        reloaded = pickle.loads(pickle.dumps(kf.load(tmp_path / "model.kf")))
        np.testing.assert_array_equal(reloaded.predict(X[:9]), asked.predict(X[:9]))
        for model in (left_alone, asked, reloaded):
            model.partial_fit(X[rows], Y[rows])
    assert snapshot(asked) == snapshot(left_alone) == snapshot(reloaded)


def test_threads_change_no_bit_of_the_sums(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    rows, y = linear_data(2200, 600)
    one, two = (
        kf.ForwardRegressor(1.0, k=0, n_jobs=n)
        .fit(rows[:1900], y[:1900])
        .partial_fit(rows[1900:], y[1900:])
        for n in (1, 2)
    )
    np.testing.assert_array_equal(saved(one, "sums.features"), saved(two, "sums.features"))
    np.testing.assert_array_equal(one.coef_, two.coef_)
    assert_close(one.coef_, oracle.direct_solve(rows, y, 1.0, None, True)[0][:, 0])


def test_classes_arrive_in_the_sums():
    labels = np.r_[2 + (Y[:400, 0] > 0), (Y[400:800, 0] > 0)]
    model = kf.ForwardClassifier(1.0, k=1).fit(X[:400], labels[:400])
    model.predict_proba(X[:2])
    model.partial_fit(X[400:500], labels[400:500]).partial_fit(X[500:800], labels[500:])
    assert is_summed(model)
    assert_has_learned(model, X[:800], labels)


def test_everything_else_starts_from_the_sums():
    model, other = long_fit(), kf.ForwardRegressor(1.0, k=1).fit(X[400:800], Y[400:800])
    assert_has_learned(copy.deepcopy(model).merge(other), X[:800], Y[:800])
    assert is_summed(other)
    assert_has_learned(copy.deepcopy(model).set_params(alpha=30.0), X[:400], Y[:400])
    rotated = kf.ForwardRegressor(1.0, k=1).prequential(X[:450], Y[:450])
    assert_close(model.prequential(X[400:450], Y[400:450]), rotated[400:])
    single = kf.ForwardRegressor(1.0, k=0).fit(X[:400], Y[:400, 0])
    std = single.predict(X[:400], return_std=True)[1]
    assert_close(std, ridge_deviations(X[:400], Y[:400, 0], 1.0))

"""robust=True: outliers count for little, and lasting changes for all."""

import pickle

import numpy as np
import pytest
from helpers import assert_close, linear_data, load_stream
from late_oracle import ridge_forecast
from oracle import direct_solve
from sklearn.base import clone

import kforward as kf

MODELS = [
    kf.ForwardRegressor(robust=True),
    kf.ForwardRegressor("auto", forgetting_factor="auto", robust=True),
    kf.ForwardRegressor(k="bayes", batch_size=5, robust=True),
    kf.EdRVFLRegressor(n_nodes=16, n_layers=2, n_warmup=50, robust=True, random_state=0),
    kf.SparseGPRegressor(12, n_passes=2, robust=True, random_state=0),
]
EVERY = pytest.mark.parametrize("model", MODELS, ids=repr)


def factor(size, limit):
    return 1.0 if size <= limit else (limit / size) ** 4 * (size <= 10 * limit)


def robust_stream(X, y):
    """Ridge's predictions and weights by the manual's rule, if the first 16 are no outliers."""
    w, predictions, sizes, scale = np.ones(len(y)), np.zeros(len(y)), [], 0.0
    for t in range(1, len(y)):
        predictions[t] = sum(ridge_forecast(X[:t], y[:t, None], w[:t], X[t], 1.0)[:2])[0]
        sizes.append(size := abs(y[t] - predictions[t]))
        if t <= 16:
            scale = np.sort(sizes)[t // 2]
            continue
        if size > 8 * scale and (twelfth := np.sort(sizes[-16:])[-12]) > 8 * scale:
            scale = twelfth
        w[t] = factor(size, 8 * scale)
        scale += ((size if w[t] == 1 else max(w[t] * size, 3 * scale)) - scale) / min(t, 64)
    return predictions, w


def test_the_weights_follow_the_rule_however_the_rows_come():
    X, y = linear_data(700, 3)
    y[[90, 200, 201, 333, 390]] += [6, -9, 1e4, 15, -1e9]
    y[500:] += 300
    expected, w = robust_stream(X, y)
    assert ((w > 0) & (w < 1)).sum() >= 3
    assert (w[500:] < 1).sum() == 11
    model = kf.ForwardRegressor(1.0, k=0, robust=True)
    assert_close(clone(model).prequential(X, y), expected)
    assert_close(clone(model).prequential(X, y, return_std=True)[0], expected)
    single = clone(model)
    for t, (x, target) in enumerate(zip(X, y, strict=True)):
        single = pickle.loads(pickle.dumps(single)) if t in (3, 16, 505) else single
        single.learn_one(x, target)
    late = clone(model)
    late.prequential(X, y, delay=30)
    theta = direct_solve(X, y, 1.0, w, True)[0][:, 0]
    for learned in (single, late.learn_pending(), clone(model).fit(X, y)):
        assert_close(learned.coef_, theta)


@EVERY
def test_ordinary_data_are_learned_as_without_it(model):
    X, y = linear_data(300, 3)
    plain = clone(model).set_params(robust=False)
    assert_close(clone(model).prequential(X, y), plain.prequential(X, y), 1e-7)
    assert_close(clone(model).fit(X, y).predict(X), plain.fit(X, y).predict(X), 1e-7)


@EVERY
@pytest.mark.parametrize("first", [0, 2, 12, 18])
def test_outliers_spoil_neither_predictions_nor_deviations(model, first):
    X, y = linear_data(400, 2)
    outliers = np.isin(np.arange(400), [first, 60, 150, 151, 152, 153, 154, 270])
    spoiled, later = np.where(outliers, 99999, y), ~outliers & (np.arange(400) > 140)
    (clean, clean_std), (found, std) = (
        clone(model).prequential(X, targets, return_std=True) for targets in (y, spoiled)
    )
    assert np.abs(found - y)[later].mean() < 1.05 * np.abs(clean - y)[later].mean()
    assert std[later].mean() == pytest.approx(clean_std[later].mean(), rel=0.1)
    fitted, fitted_clean = (clone(model).fit(X, targets).predict(X) for targets in (spoiled, y))
    assert np.abs(fitted - y).mean() < 1.05 * np.abs(fitted_clean - y).mean()


def test_an_outlier_leaves_the_mixture_as_a_row_of_no_weight_would():
    X, y = linear_data(400, 3)
    outliers = np.arange(400) % 50 == 49
    model = kf.ForwardRegressor(forgetting_factor="auto")
    for delay in (0, 5):
        expected = clone(model).prequential(X, y, 1.0 * ~outliers, delay=delay, return_k=True)
        robust = clone(model).set_params(robust=True)
        found = robust.prequential(X, np.where(outliers, 1e6, y), delay=delay, return_k=True)
        assert_close(found, expected)


def test_the_shortest_memory_keeps_a_deviation_through_an_outlier():
    X, y = linear_data(300, 1, noise=0.01)
    y += 5 * np.sin(np.arange(300) / 10)
    y[200:203] = 1e6
    model = kf.ForwardRegressor(forgetting_factor="auto", robust=True)
    assert np.isfinite(model.prequential(X, y, return_std=True)[1][5:]).all()
    assert model.forgetting_factor_ == 0.5


def test_one_row_in_six_may_be_an_outlier():
    X, y = linear_data(4000, 3)
    outliers = np.random.default_rng(0).random(4000) < 1 / 6
    outliers[:16] = False
    model = kf.ForwardRegressor(robust=True).fit(X, np.where(outliers, -1e4, y))
    assert_close(model.coef_, direct_solve(X, y, 1.0, 1.0 * ~outliers, True)[0][:, 0], 1e-3)


@pytest.mark.parametrize("shift", [3, 30, 1e6])
@pytest.mark.parametrize("delay", [0, 24])
def test_a_lasting_shift_of_level_is_followed(shift, delay):
    X, y = linear_data(900, 3)
    y[500:] += shift
    models = (kf.ForwardRegressor(forgetting_factor="auto", robust=r) for r in (True, False))
    robust, plain = (np.abs(model.prequential(X, y, delay=delay) - y) for model in models)
    assert robust[700:].mean() < min(shift / 5, 1.5 * plain[700:].mean())


def test_the_worst_of_several_targets_decides():
    X, Y = linear_data(200, 3, 2)
    Y[:, 0] *= 1e6
    Y[100, 1] = 1e4
    expected = direct_solve(X, Y, 1.0, 1.0 * (np.arange(200) != 100), True)[0].T
    np.testing.assert_allclose(kf.ForwardRegressor(1.0, robust=True).fit(X, Y).coef_, expected)


def test_targets_that_start_constant_are_still_learned():
    X, y = linear_data(400, 3)
    y[:100] = 0
    found = kf.ForwardRegressor(robust=True).fit(X, y).coef_
    assert_close(found, direct_solve(X, y, 1.0, None, True)[0][:, 0], 0.1)


def test_outliers_in_a_real_stream():
    X, y = load_stream("bike_hourly")
    outliers = np.random.default_rng(0).random(len(y)) < 0.002
    model = kf.ForwardRegressor(forgetting_factor=0.999)
    clean, clean_std = model.prequential(X, y, return_std=True)
    robust = clone(model).set_params(robust=True)
    found, std = robust.prequential(X, np.where(outliers, 99999, y), return_std=True)
    assert np.abs(found - y)[~outliers].mean() < 1.02 * np.abs(clean - y)[~outliers].mean()
    assert std[100:].mean() == pytest.approx(clean_std[100:].mean(), rel=0.02)


def test_what_it_rules_out_is_refused_by_name():
    X, y = linear_data()
    model = kf.ForwardRegressor(robust=True).fit(X, y)
    with pytest.raises(ValueError, match="unlearn cannot be exact with robust=True"):
        model.unlearn(X[:1], y[:1])
    with pytest.raises(ValueError, match="merge cannot be exact with robust=True"):
        model.merge(clone(model).fit(X, y))
    with pytest.raises(ValueError, match="robust changed"):
        model.set_params(robust=False).partial_fit(X, y)

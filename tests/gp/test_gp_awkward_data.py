"""Outliers, rounding noise, drift and extreme magnitudes do not ruin a sparse Gaussian process."""

import pickle
import sys

import numpy as np
import pytest
from helpers import assert_close, interrupt, snapshot
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import kforward as kf

rng = np.random.default_rng(0)
X, QUERIES = rng.uniform(-2, 2, (2000, 2)), rng.uniform(-2, 2, (300, 2))
ATTRIBUTES = [
    "inducing_points_",
    "length_scale_",
    "inducing_widths_",
    "signal_variance_",
    "noise_variance_",
]


def truth(rows):
    return 3 + rows[:, 0] + np.sin(2 * rows[:, 1]) / 2


y = truth(X) + 0.1 * rng.normal(size=2000)


def taught(method, rows, targets, weights=None, n_inducing=24, **options):
    model = kf.SparseGPRegressor(n_inducing, n_passes=6, random_state=0, **options)
    if method == "learn_one":
        weights = np.ones(len(rows)) if weights is None else weights
        for row in zip(rows, targets, weights, strict=True):
            model.learn_one(*row)
    else:
        getattr(model, method)(rows, targets, weights)
    return model


def rms(values):
    return np.sqrt(np.mean(values**2))


def error(model):
    return rms(model.predict(QUERIES) - truth(QUERIES))


METHODS = pytest.mark.parametrize("method", ["fit", "partial_fit", "prequential", "learn_one"])
TWINS = pytest.mark.parametrize(
    "twins",
    [
        (0.3, 0.1 + 0.2),
        (0.3, float(np.float32(0.3))),
        (float(np.float32(1e9 + 0.3)), 1e9 + 0.3),
    ],
)


def noisy_constant(twins, start):
    return np.r_[np.full(start, twins[0]), np.resize(twins, len(X) - start)]


@METHODS
@TWINS
@pytest.mark.parametrize("start", [0, 700])
def test_rounding_noise_in_a_constant_input_is_no_signal(method, twins, start):
    noisy = taught(method, np.c_[X, noisy_constant(twins, start)], y)
    constant = taught(method, np.c_[X, np.full(len(X), twins[0])], y)
    asked = np.c_[QUERIES, np.full(len(QUERIES), twins[0] + 0.001)]
    assert_close(noisy.predict(asked), constant.predict(asked), 1e-5)


@METHODS
@TWINS
@pytest.mark.parametrize("start", [0, 700])
def test_rounding_noise_in_a_constant_target_does_not_bend_the_shared_kernel(method, twins, start):
    noisy = taught(method, X, np.c_[y, noisy_constant(twins, start)]).predict(QUERIES)
    assert_close(noisy[:, 0], taught(method, X, y).predict(QUERIES), 1e-6)
    assert np.isin(noisy[:, 1], twins).all()


def test_a_noisy_constant_that_later_varies_is_learned():
    late = np.where(np.arange(2000) < 500, noisy_constant((0.3, 0.1 + 0.2), 200), X[:, 1])
    assert error(taught("partial_fit", np.c_[X[:, 0], late], truth(np.c_[X[:, 0], late]))) < 0.05


@METHODS
@pytest.mark.parametrize(
    "outliers",
    [{0: 9999}, {3: 99}, dict.fromkeys(range(5), -999), {0: 1e3, 5: -1e6, 9: 1e99}, {1500: 9999}],
)
def test_a_few_outliers_in_an_input_cost_little(method, outliers):
    rows = X.copy()
    rows[list(outliers), 1] = list(outliers.values())
    assert error(taught(method, rows, y)) < 2 * error(taught(method, X, y))


@METHODS
def test_a_row_with_an_outlier_still_counts_as_evidence(method):
    rows = X[:200].copy()
    rows[0, 1] = 9999
    points = np.r_[X[1:16], rows[:1]]
    model = taught(method, rows, y[:200], inducing_points=points, learn_basis=False)
    # Alone at its point, the row is shrunk towards the prior mean by s/(s + σ²).
    prior = model.predict([[0, -9999]])
    assert_close(model.predict(rows[:1]), prior + (y[0] - prior) / 1.1, 1e-5)


@pytest.mark.parametrize("rare", [False, True])
def test_long_tails_and_rare_indicators_keep_their_plain_scale(rare):
    column = np.arange(2000) % 200 == 0 if rare else np.random.default_rng(1).lognormal(size=2000)
    model = taught("fit", np.c_[X, column], y, learn_basis=False, length_scale=1.0)
    assert_close(model.length_scale_, np.c_[X, column].std(axis=0))


@METHODS
def test_rows_of_weight_zero_that_come_first_have_no_effect(method):
    weights = np.r_[np.zeros(600), np.ones(2000)]
    model = taught(method, np.r_[1000 * X[:600], X], np.r_[y[:600], y], weights)
    assert_array_equal(model.predict(QUERIES), taught(method, X, y).predict(QUERIES))


@pytest.mark.parametrize(
    ("clock", "options"),
    [
        (lambda t: t, {}),
        (lambda t: 1.7e9 - 60 * t, {}),
        (lambda t: t, {"n_inducing": 16}),
        (lambda t: t, {"batch_size": 8}),
        (lambda t: t, {"forgetting_factor": 0.999}),
        (lambda t: np.c_[t, np.resize(X[:, 0], len(t))], {}),
    ],
)
def test_with_forgetting_the_points_follow_time(clock, options):
    t = np.arange(6000.0)
    options = {"n_inducing": 32, "forgetting_factor": 0.99, "random_state": 0, **options}
    predictions = kf.SparseGPRegressor(**options).prequential(np.c_[clock(t)], np.sin(t / 30))
    assert rms((predictions - np.sin(t / 30))[-1000:]) < 0.1


def test_with_forgetting_the_points_follow_a_jump():
    rows = np.r_[X - 50, X, X]
    model = taught("partial_fit", rows, np.tile(y, 3), forgetting_factor=0.99)
    assert error(model) < 0.1
    assert (model.inducing_points_[:, 0] > -25).mean() >= 0.5


@METHODS
@pytest.mark.parametrize("value", [6.3, 6.3e-6, 0])
@pytest.mark.parametrize("rows", [20, 300])
def test_a_constant_target_is_not_certain(method, value, rows):
    """By Laplace's rule of succession, the next one differs with a chance of 1 in rows + 2."""
    model = taught(method, X[:rows], np.full(rows, value))
    mean, std = model.predict(QUERIES, return_std=True)
    assert_array_equal(mean, value)
    chance = (std / (value or 1)) ** 2
    assert 1 / (rows + 2) < chance.min() < 3 / rows
    assert model.predict_one([100, -50], return_std=True)[1] > 2 * std.min()


def test_a_target_that_has_just_begun_to_vary_is_uncertain_again():
    model = taught("partial_fit", X[:301], np.r_[np.full(300, 6.3), 7.0])
    assert (model.predict(QUERIES, return_std=True)[1] > 0.1).all()


@METHODS
@pytest.mark.parametrize("forgetting_factor", [1, 0.99])
@pytest.mark.parametrize("size", [1, 1e99])
@pytest.mark.parametrize("weights", [[1e-140], [1e-310, 1], [1e50], [5e-324, 1e50, 0]])
def test_extreme_magnitudes_leave_a_finite_model(method, forgetting_factor, size, weights):
    weights = np.resize(weights, 300)
    model = taught(method, size * X[:300], y[:300], weights, 8, forgetting_factor=forgetting_factor)
    model = pickle.loads(pickle.dumps(model))
    assert np.isfinite(model.predict(size * QUERIES, return_std=True)).all()
    assert all(np.isfinite(getattr(model, name)).all() for name in ATTRIBUTES)


def test_subnormal_weights_count_as_zero():
    model = taught("partial_fit", X[:300], y[:300])
    expected = model.predict(QUERIES, return_std=True)
    model.partial_fit(X, -y, 5e-324).learn_one(X[0], 0.0, 5e-324)
    with pytest.raises(ValueError, match="sample_weight of zero"):
        model.fit(X, -y, 5e-324)
    assert_array_equal(model.predict(QUERIES, return_std=True), expected)


@pytest.mark.parametrize("method", ["fit", "partial_fit", "learn_one"])
@pytest.mark.parametrize("unit", [1 / 500, 1e6])
@pytest.mark.parametrize("counts", [False, True])
def test_the_unit_of_the_weights_does_not_matter(method, unit, counts):
    weights = 100.0 + 200 * (np.arange(500) % 3) if counts else np.exp(X[500:1000, 0])
    plain, scaled = (taught(method, X[:500], y[:500], size * weights) for size in (1, unit))
    assert_close(scaled.predict(QUERIES, True), plain.predict(QUERIES, True), 1e-6)
    assert error(scaled) < 0.05


@pytest.mark.parametrize("counts", [[2], [2, 3], [1, 7]], ids=str)
def test_small_whole_weights_are_repeats(counts):
    weights = np.resize(counts, 60)
    settings = {"inducing_points": X[:10], "learn_basis": False, "calibrate": False}
    weighted = kf.SparseGPRegressor(**settings).fit(X[:60], y[:60], weights)
    repeated = kf.SparseGPRegressor(**settings).fit(
        X[:60].repeat(weights, 0), y[:60].repeat(weights)
    )
    assert_close(weighted.predict(QUERIES, True), repeated.predict(QUERIES, True), 1e-7)


def test_a_model_of_weightless_rows_loads_and_has_learned_nothing(tmp_path):
    rows = np.ones((1, 20))
    kf.SparseGPRegressor().partial_fit(rows, [0.0], [0]).save(tmp_path / "model.kf")
    model = kf.load(tmp_path / "model.kf")
    assert_array_equal(model.predict(rows, return_std=True), [[0], [np.inf]])
    assert (model.n_samples_seen_, model.n_dropped_moves_) == (1, 0)
    for name in ATTRIBUTES:
        assert not hasattr(model, name)
        with pytest.raises(NotFittedError, match="weight of zero"):
            getattr(model, name)
    assert model.learn_one(rows[0], 5.0).predict_one(rows[0]) == 5


def test_a_batch_of_several_slabs_learns_as_its_rows_do_in_small_ones():
    rows, targets = np.tile(X, (18, 1)), np.tile(y, 18)
    fixed = {"inducing_points": X[:128], "learn_basis": False, "normalize": False}
    whole = taught("partial_fit", rows, targets, batch_size=36000, **fixed)
    counted = taught("partial_fit", X, y, np.full(2000, 18.0), **fixed)
    assert_close(whole.predict(QUERIES, True), counted.predict(QUERIES, True), 1e-7)


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill cannot send Ctrl-C to one process")
def test_ctrl_c_within_a_step_loses_only_that_step():
    rows = np.random.default_rng(1).uniform(-2, 2, (1600, 6))
    model = kf.SparseGPRegressor(800, random_state=0).partial_fit(rows[1:], truth(rows[1:]))
    before = snapshot(model)
    interrupt(lambda: model.learn_one(rows[0], 0.0), 0.1)
    assert snapshot(model) == before

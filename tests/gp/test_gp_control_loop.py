"""The options of SparseGPRegressor.for_control_loop, one by one and together."""

import copy
import os
import pickle
import time

import numpy as np
import pytest
from helpers import assert_close, exported, load_regression, snapshot
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import kforward as kf

OPTIONS = pytest.mark.parametrize(
    "options",
    [
        {"shared_basis": False},
        {"background": True},
        {"recent_rows": 4},
        {"calibrate": True},
        {"shared_basis": False, "background": True, "recent_rows": 8, "calibrate": True},
        pytest.param(
            {"shared_basis": False, "background": True, "batch_size": 1, "forgetting_factor": 0.99},
            marks=pytest.mark.full_size,
        ),
    ],
    ids=lambda options: "+".join(options),
)


def gp(n_inducing=12, **parameters):
    return kf.SparseGPRegressor(n_inducing, **{"random_state": 0, **parameters})


def loop(**overrides):
    return kf.SparseGPRegressor.for_control_loop(
        **{"n_inducing": 16, "random_state": 0, **overrides}
    )


def arm(n=700, noise=0.002, seed=0):
    """Two torques along a smooth path, each with a slow disturbance that no input shows."""
    rng = np.random.default_rng(seed)
    t = np.arange(n)[:, None]
    X = np.sin(t / [11.0, 17.0, 29.0] + rng.uniform(0, 6, 3))
    Y = np.column_stack([np.sin(2 * X[:, 0]) + X[:, 1], X[:, 1] * X[:, 2]])
    return X, Y + 0.2 * np.sin(t / [23.0, 37.0]) + noise * rng.normal(size=Y.shape)


def scatter(n, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] / 2 + noise * rng.normal(size=n)


def coverage(model, X, y):
    mean, std = model.predict(X, return_std=True)
    return np.mean(np.abs(y - mean) < 1.96 * std)


def test_the_preset_is_ordinary_parameters():
    plain = kf.SparseGPRegressor(32, shared_basis=False, background=True, calibrate=True)
    preset = kf.SparseGPRegressor.for_control_loop(n_inducing=32, recent_rows=0)
    assert clone(preset).get_params() == plain.get_params()
    with pytest.raises(ValueError, match=r"recent_rows.*from 0 to 64"):
        loop(recent_rows=65).fit(*arm(20))
    with pytest.raises(ValueError, match="background"):
        loop().partial_fit(*arm(20)).set_params(background=False).partial_fit(*arm(20))


@OPTIONS
def test_neither_calls_nor_timing_change_the_model(options):
    X, Y = arm(420)
    whole, by_rows = gp(**options), gp(**options)
    expected = whole.prequential(X, Y)
    for i in range(len(X)):
        if i:
            assert_array_equal(by_rows.predict_one(X[i]), expected[i])
        by_rows.learn_one(X[i], Y[i])
        if i % 67 == 0:
            time.sleep(0.005)
    unasked = gp(**options).partial_fit(X[:130], Y[:130]).partial_fit(X[130:], Y[130:])
    assert snapshot(by_rows) == snapshot(whole) == snapshot(unasked)


@OPTIONS
@pytest.mark.parametrize("stop", [5, 70, 200])
def test_a_model_saved_during_a_step_goes_on_bit_for_bit(options, stop, tmp_path):
    X, Y = arm(400)
    model = gp(**options).partial_fit(X[:stop], Y[:stop])
    model.save(tmp_path / "arm.kf")
    twins = [kf.load(tmp_path / "arm.kf"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    expected = model.prequential(X[stop:], Y[stop:], return_std=True)
    for twin in twins:
        assert_array_equal(twin.prequential(X[stop:], Y[stop:], return_std=True), expected)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_own_bases_are_one_model_for_each_target(method):
    X, Y = arm(300)
    weights = np.arange(300) % 3
    options = {"n_passes": 3, "calibrate": True}
    model = getattr(gp(shared_basis=False, **options), method)(X, Y, weights)
    alone = [getattr(gp(**options), method)(X, y, weights) for y in Y.T]
    for part in (0, 1):
        expected = np.column_stack([each.predict(X, return_std=True)[part] for each in alone])
        assert_array_equal(model.predict(X, return_std=True)[part], expected)
    for name in ("inducing_points_", "length_scale_", "inducing_widths_", "noise_variance_"):
        assert_array_equal(getattr(model, name), [getattr(each, name) for each in alone])
    assert_close(model.elbo(X, Y), sum(m.elbo(X, y) for m, y in zip(alone, Y.T, strict=True)))
    assert gp(shared_basis=False).partial_fit(X, Y[:, 0]).length_scale_.shape == (3,)


@pytest.mark.parametrize("forgetting", [1.0, 0.99])
def test_the_background_is_titsias_solution_on_the_rows_whose_step_is_done(forgetting):
    """Steps of 128 rows, and a first of 64. Two targets take turns of 64 rows."""
    X, Y = arm(500)
    Z = X[:60:10]
    model = gp(
        inducing_points=Z,
        length_scale=1.0,
        learn_basis=False,
        normalize=False,
        jitter=1e-12,
        forgetting_factor=forgetting,
        shared_basis=False,
        background=True,
    )

    def kernel(A, B):
        return np.exp(-((A[:, None] - B) ** 2).sum(axis=2) / 2)

    def titsias(rows, target):
        K = kernel(Z, X[:rows]) * forgetting ** np.arange(rows)[::-1]
        system = 0.1 * kernel(Z, Z) + K @ kernel(X[:rows], Z)
        return kernel(X[-5:], Z) @ np.linalg.solve(system, K @ Y[:rows, target])

    seen = 0
    for rows, done in [(192, (64, 128)), (255, (64, 128)), (256, (192, 128)), (320, (192, 256))]:
        model.partial_fit(X[seen:rows], Y[seen:rows])
        seen = rows
        expected = np.column_stack([titsias(done[j], j) for j in (0, 1)])
        assert_close(model.predict(X[-5:]), expected, 1e-7)


def test_before_its_first_step_the_background_predicts_the_mean():
    X, Y = arm(50)
    model = gp(background=True).partial_fit(X, Y)
    mean, std = model.predict(X[:1], return_std=True)
    assert_close(mean[0], Y.mean(axis=0))
    assert (Y.std(axis=0, ddof=1) < std[0]).all()
    assert (std[0] < 1.1 * Y.std(axis=0)).all()
    with pytest.raises(NotFittedError, match="first step in the background"):
        _ = model.length_scale_
    with pytest.raises(ValueError, match="first step in the background"):
        model.elbo(X, Y)


def test_a_change_of_settings_reaches_the_step_that_is_under_way():
    X, Y = arm(500)
    model = loop().partial_fit(X[:200], Y[:200])
    idle = pickle.loads(pickle.dumps(model))
    for each in (model, idle):
        each.set_params(learning_rate=0.1, batch_size=16).partial_fit(X[200:], Y[200:])
    assert snapshot(model) == snapshot(idle)


@pytest.mark.full_size
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_the_step_again():
    X, Y = arm(900)
    expected = loop(n_inducing=128).partial_fit(X, Y).predict(X[:3])
    model = loop(n_inducing=128).partial_fit(X[:512], Y[:512])
    child = os.fork()
    if child == 0:
        same = False
        try:
            same = np.array_equal(model.partial_fit(X[512:], Y[512:]).predict(X[:3]), expected)
        finally:
            os._exit(not same)
    assert os.waitpid(child, 0)[1] == 0
    assert_array_equal(model.partial_fit(X[512:], Y[512:]).predict(X[:3]), expected)


def test_the_correction_is_an_exact_process_on_the_recent_errors():
    X, Y = arm(300, noise=0.02)
    y = Y[:, 0]
    model = gp(recent_rows=6, n_passes=2, background=True).fit(X[:250], y[:250])
    sparse = gp(n_passes=2).fit(X[:250], y[:250])
    model.partial_fit(X[250:299], y[250:299])  # Too few for a step.
    state = {name.removeprefix("recent."): part for name, part in exported(model)[1].items()}
    best = state["losses"].argmin()
    length, fading, nugget, direct = state["candidates"][best]
    assert not direct

    memory = 0.999 ** np.arange(48)[::-1]
    strides = np.average(np.diff(X[250:299], axis=0) ** 2, axis=0, weights=memory)
    assert_close(state["strides"][0], strides)
    strides = np.maximum(strides, np.median(np.diff(X[293:299], axis=0) ** 2, axis=0) / 2)
    rows, ages = X[293:], fading * np.abs(np.arange(7)[:, None] - np.arange(7))
    squares = ((rows[:, None] - rows) ** 2 / strides).mean(axis=2)
    C = np.exp(-squares / (2 * length**2)) * (1 + ages) * np.exp(-ages) + nugget * np.eye(7)
    shares = np.linalg.solve(C[:6, :6], C[:6, 6])
    means, stds = sparse.predict(rows, return_std=True)
    amplitude, spread = state["amplitudes"][best, 0], state["spreads"].item()
    left = amplitude * (C[6, 6] - shares @ C[:6, 6])
    gained = 1 / left - 1 / (amplitude * C[6, 6])
    correction = min(1, 1 / (gained + 1 / spread) / left) * shares @ (y[293:299] - means[:6])
    expected = [means[6] + correction, (gained + stds[6] ** -2) ** -0.5]

    linear = kf.ForwardRegressor(forgetting_factor="auto").partial_fit(X[:299], y[:299])
    losses = (state["linear.recent"] + 8 * state["linear.typical"])[:, 0]
    share = min(1, 1.1 * losses[0] / losses[1]) ** 8
    expected[0] += share * (linear.predict_one(X[299]) - expected[0])
    recent, typical = np.sqrt([state["linear.recent"][:, 0], state["linear.typical"][:, 0]])
    expected[1] = max(expected[1], 0.8 * recent[0])
    expected[1] += share * (max(recent[1], typical[1]) - expected[1])
    assert_close(model.predict_one(X[299], return_std=True), expected, 1e-6)

    far = np.full((1, 3), 300.0)
    assert_close(model.predict(far, return_std=True), sparse.predict(far, return_std=True), 1e-6)
    noisy, plain = (
        model.predict_one(X[299], True, include_noise=flag)[1] for flag in (True, False)
    )
    assert plain < noisy


def loaded_arm(masses, noise, step):
    """The torques of a planar arm of two links along a smooth path, with this mass at its tip."""
    rng = np.random.default_rng(0)
    rates = rng.uniform(0.3, 2.5, (2, 3))
    phases = rates * step * np.arange(len(masses))[:, None, None] + rng.uniform(0, 6, (2, 3))
    X = 0.4 * np.hstack([(rates**k * np.sin(phases + k * np.pi / 2)).sum(axis=2) for k in range(3)])
    angle, speed, acceleration = (part.cumsum(axis=1) for part in np.hsplit(X, 3))
    links = 0.5 * np.exp(1j * angle)
    forces = (links * (1j * acceleration - speed**2)).cumsum(axis=1) + 9.81j
    forces[:, 1] *= masses
    moments = (links.conj() * forces[:, ::-1].cumsum(axis=1)[:, ::-1]).imag
    Y = moments[:, ::-1].cumsum(axis=1)[:, ::-1] + 0.3 * X[:, 2:4]
    return X, Y + noise * rng.normal(size=Y.shape)


@pytest.mark.parametrize(
    ("noise", "step", "delay"), [(0, 0.01, 0), (0.05, 0.002, 0), (0.05, 0.01, 3)]
)
@pytest.mark.parametrize("masses", [np.repeat([1, 2], 600), np.linspace(1, 3, 1200)])
def test_a_change_of_load_is_followed_as_by_a_linear_model_that_forgets(masses, noise, step, delay):
    X, Y = loaded_arm(masses, noise, step)
    models = loop(), kf.ForwardRegressor(forgetting_factor="auto")
    ours, linear = (np.mean((Y - m.prequential(X, Y, delay=delay))[300:] ** 2) for m in models)
    assert ours < 1.05 * linear


@pytest.mark.full_size
def test_it_follows_what_no_input_shows():
    X, Y = arm(1500)
    mean, std = loop().prequential(X, Y, return_std=True)
    errors = (Y - mean)[500:]
    assert np.mean(errors**2) < 0.1 * np.mean(np.diff(Y, axis=0) ** 2)  # Repeating the last row.
    assert 0.9 < np.mean(np.abs(errors) < 1.96 * std[500:]) < 0.99


@pytest.mark.full_size
@pytest.mark.parametrize("delay", [0, 5, 30])
def test_the_correction_is_judged_at_the_delay_of_the_labels(delay):
    """The inputs say nothing of time, and the disturbance turns within 50 rows."""
    X = scatter(2000)[0]
    y = X[:, 0] + np.sin(np.arange(2000) / 15)
    mean, std = loop().prequential(X, y, delay=delay, return_std=True)
    errors = (y - mean)[1000:]
    assert np.mean(errors**2) < 0.55  # The disturbance's variance is 0.5.
    assert np.mean(np.abs(errors) < 1.96 * std[1000:]) > 0.9


def test_a_fit_to_a_handful_of_rows_does_not_mislead_the_stream():
    X, Y = arm(400)
    model = gp(background=True).fit(X[:3], Y[:3])
    assert_close(model.predict(X), gp().fit(X[:3], Y[:3]).predict(X), 1e-6)
    model.partial_fit(X[3:], Y[3:])
    assert snapshot(model) == snapshot(gp(background=True).partial_fit(X, Y))


@pytest.mark.full_size
def test_recent_rows_do_no_harm_in_a_shuffled_stream():
    X, y = scatter(2000)
    errors = [(y - gp(24, recent_rows=rows).prequential(X, y))[1000:] for rows in (0, 8)]
    assert np.mean(errors[1] ** 2) < 1.05 * np.mean(errors[0] ** 2)


def test_units_and_a_constant_column_do_not_matter():
    X, Y = arm(400)
    other = np.column_stack([X * [1e6, 1, 1e-6] + [3e6, 0, 0], np.full(400, 0.3)])
    assert_close(loop().prequential(other, 1e-4 * Y), 1e-4 * loop().prequential(X, Y), 1e-4)


@pytest.mark.parametrize("outlier", [1e4, 1e100])
def test_the_robust_loss_keeps_an_outlier_from_the_next_rows(outlier):
    X, Y = arm(900)
    spoiled = Y.copy()
    spoiled[600, 0] = outlier
    errors = (Y - loop(robust=True).prequential(X, spoiled))[601:]
    assert np.abs(errors).max() < 0.1


@pytest.mark.parametrize("column", [0, 3])
def test_the_largest_values_leave_a_model_that_can_be_saved(column):
    table = np.column_stack(arm(500))
    table[[3, 300, 301], column] = [1e100, -1e100, 1e100]
    model = loop()
    mean, std = model.prequential(table[:, :3], table[:, 3:], return_std=True)
    assert np.isfinite(mean).all()
    assert not np.isnan(std).any()
    assert snapshot(pickle.loads(pickle.dumps(model))) == snapshot(model)


def test_the_intervals_hold_after_a_long_rest():
    X, Y = arm(2200, noise=0.01)
    X[:2000], Y[:2000] = X[2000], Y[2000]
    mean, std = loop().prequential(X, Y, return_std=True)
    assert np.mean((np.abs(Y - mean) < 1.96 * std)[2010:]) > 0.8


def test_an_arm_at_rest_is_predicted_exactly_and_then_followed():
    X, Y = arm(900)
    X[:300], Y[:300] = X[300], Y[300]
    errors = Y - loop().prequential(X, Y)
    assert_array_equal(errors[1:300], 0)
    assert np.mean(errors[320:] ** 2) < 0.1 * np.mean(np.diff(Y[300:], axis=0) ** 2)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("noise_variance", [1e-3, 3.0])
def test_calibration_mends_a_wrong_noise_and_moves_no_mean(method, noise_variance):
    X, y = scatter(6000, noise=0.3)
    options = {"learn_basis": False, "length_scale": 1.0, "noise_variance": noise_variance}
    plain, calibrated = (
        getattr(gp(50, calibrate=calibrate, **options), method)(X[:3000], y[:3000])
        for calibrate in (False, True)
    )
    assert_array_equal(calibrated.predict(X), plain.predict(X))
    assert not 0.7 < coverage(plain, X[3000:], y[3000:]) < 0.995
    assert 0.93 < coverage(calibrated, X[3000:], y[3000:]) < 0.97


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_rows_of_no_weight_to_speak_of_do_not_widen_the_intervals(method):
    X, y = scatter(3000)
    spoiled = np.arange(3000) % 10 == 0
    model = gp(30, calibrate=True, learn_basis=False, length_scale=1.0, normalize=False)
    getattr(model, method)(X, y + 100 * spoiled, np.where(spoiled, 1e-9, 1))
    assert 0.92 < coverage(model, *scatter(3000, seed=1)) < 0.98


@pytest.mark.full_size
@pytest.mark.parametrize(("name", "target"), [("barrett_wam", 0.002), ("sarcos_mpi", 0.004)])
def test_the_next_row_of_a_real_arm(name, target):
    X, Y = (table[:3000] for table in load_regression(name)[:2])
    predictions = loop(n_inducing=64).prequential(X, Y)
    assert kf.metrics.nmse(Y[750:], predictions[750:]) < target

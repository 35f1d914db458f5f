"""The sparse Gaussian process against dense formulas: its step, its gradients and its carry."""

import gp_oracle as oracle
import numpy as np
import pytest
from gp_oracle import Parameters
from gp_steering import Steered
from helpers import assert_close
from numpy.linalg import inv, solve

import kforward as kf

N, M, D = 240, 12, 3
JITTER = 1e-6
BASES = pytest.mark.parametrize("multiscale", [False, True], ids=["ard", "multiscale"])


def problem(multiscale=False, targets=1, rows=N, size=M):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, D))
    Y = np.sin(X @ rng.normal(size=(D, targets))) + 0.2 * rng.normal(size=(rows, targets))
    p = Parameters(
        rng.normal(size=(size, D)),
        0.2 * rng.normal(size=(size, D * multiscale)),
        np.log([0.9, 1.3, 1.1]),
        np.log(1.4),
        np.log(np.linspace(0.15, 0.4, targets)),
    )
    return p, X, Y, rng.normal(size=(30, D))


def fixed_model(p, **parameters):
    return kf.SparseGPRegressor(
        inducing_points=p.points,
        length_scale=np.exp(p.log_lengths),
        signal_variance=np.exp(p.log_signal),
        noise_variance=np.exp(p.log_noises[0]),
        **{"learn_basis": False, "normalize": False, **parameters},
    )


def latent(model, X):
    mean, std = model.predict(X, return_std=True, include_noise=False)
    return mean, std**2


def half_taught(p, X, Y, jitter=JITTER, **options):
    """A learner whose 60 rows stand for the N − 40 before a batch, and their q(u) for all N."""
    process = Steered(p, jitter, **options)
    process.step(X[:60], Y[:60], np.full(60, (N - 40) / 60), total=60)
    return process, oracle.titsias(p, X[:60], Y[:60], np.full(60, N / 60), jitter)


def weightless_step(process, X, Y, **options):
    """A step whose batch adds no evidence, which leaves the basis' move alone to act."""
    return process.step(X, Y, np.full(len(X), 1e-30), total=N, **options)


def assert_moments(actual, expected, tolerance=1e-9):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, tolerance)


def numerical_gradient(p, objective, name):
    gradient = oracle.slopes(lambda value: objective(p._replace(**{name: value})), getattr(p, name))
    return gradient * np.exp(p.log_lengths) if name == "points" else gradient


@BASES
@pytest.mark.parametrize("cuts", [[60, 120, 180], [1, 8, 100]])
def test_1_a_pass_of_steps_gives_titsias(multiscale, cuts):
    p, X, Y, queries = problem(multiscale, targets=2)
    process = Steered(p, JITTER)
    for rows in np.split(np.arange(N), cuts):
        process.step(X[rows], Y[rows], total=rows[-1] + 1)
    q = oracle.titsias(p, X, Y, np.ones(N), JITTER)
    assert_moments(process.predict(queries), oracle.predict(p, q, queries, JITTER))


def test_1_a_fixed_basis_is_the_batch_solution_at_every_moment():
    p, X, Y, queries = problem(rows=420)
    w = np.random.default_rng(1).uniform(0, 3, 420)
    model = fixed_model(p)
    for rows in np.split(np.arange(420), [1, 8, 32, 33, 100, 128, 129, 300]):
        model.partial_fit(X[rows], Y[rows], w[rows])
        seen = X[: rows[-1] + 1], Y[: rows[-1] + 1], w[: rows[-1] + 1]
        q = oracle.titsias(p, *seen, JITTER)
        assert_moments(latent(model, queries), oracle.predict(p, q, queries, JITTER))
        assert_close(model.elbo(*seen), oracle.bound(p, q, *seen, JITTER))
    assert_moments(latent(fixed_model(p).fit(X, Y, w), queries), latent(model, queries))


def test_1_with_enough_points_to_cut_every_product_into_panels():
    p, X, Y, queries = problem(rows=700, size=150)
    p = p._replace(log_lengths=np.log([0.3, 0.4, 0.3]))
    q = oracle.titsias(p, X, Y, np.ones(700), JITTER)
    model = fixed_model(p).partial_fit(X, Y)
    assert_moments(latent(model, queries), oracle.predict(p, q, queries, JITTER))


def test_2_a_point_on_every_row_gives_the_exact_process():
    p, X, Y, queries = problem(rows=40)
    p = p._replace(points=X)
    mean, variance, evidence = oracle.exact(p, X, Y[:, 0], queries)
    model = fixed_model(p, jitter=1e-12).fit(X, Y[:, 0])
    assert_moments(latent(model, queries), (mean, variance))
    assert_close(model.elbo(X, Y[:, 0]), evidence)


def test_3_a_step_conditions_the_modified_prior():
    p, X, Y, queries = problem()
    process, (q,) = half_taught(p, X, Y)
    gamma, rows = 0.35, slice(60, 100)
    process.step(X[rows], Y[rows], total=N, gamma=gamma)
    prior = oracle.modified_prior(q, oracle.gram(p, JITTER), gamma)
    noises = np.full(40, 40 * np.exp(p.log_noises[0]) / (N * gamma))
    q = oracle.condition(prior, oracle.projection(p, X[rows], JITTER), Y[rows, 0], noises)
    assert_moments(process.predict(queries), oracle.predict(p, [q], queries, JITTER))


def test_4_a_step_is_a_natural_gradient_step():
    p, X, Y, queries = problem()
    process, ((mean, covariance),) = half_taught(p, X, Y)
    gamma, rows = 0.35, slice(60, 100)
    process.step(X[rows], Y[rows], total=N, gamma=gamma)
    # The natural gradient is the plain gradient in the moments E[u] and E[uuᵀ].
    H, beta = oracle.projection(p, X[rows], JITTER), N / 40 / np.exp(p.log_noises[0])
    prior_precision = inv(oracle.gram(p, JITTER))
    in_mean = beta * H.T @ (Y[rows, 0] - H @ mean) - prior_precision @ mean
    in_covariance = (inv(covariance) - prior_precision - beta * H.T @ H) / 2

    def bound(value):
        return oracle.bound(p, [(value, covariance)], X[rows], Y[rows], np.full(40, N / 40), JITTER)

    assert_close(oracle.slopes(bound, mean), in_mean)
    first = solve(covariance, mean) + gamma * (in_mean - 2 * in_covariance @ mean)
    covariance = inv(inv(covariance) - 2 * gamma * in_covariance)
    expected = oracle.predict(p, [(covariance @ first, covariance)], queries, JITTER)
    assert_moments(process.predict(queries), expected)


@BASES
def test_5_full_batch_gradients_are_those_of_the_collapsed_bound(multiscale):
    p, X, Y, _ = problem(multiscale, targets=2, rows=80)
    gradient = Steered(p, JITTER).step(X, Y, total=80).gradient
    for name in Parameters._fields:
        if np.size(getattr(p, name)):
            expected = numerical_gradient(
                p, lambda p: oracle.collapsed_bound(p, X, Y, JITTER), name
            )
            assert_close(getattr(gradient, name), expected)


@BASES
def test_6_the_gradient_in_the_points_is_that_of_the_collapsed_subproblem(multiscale):
    p, X, Y, _ = problem(multiscale)
    process, old = half_taught(p, X, Y)
    gamma, X, Y = 0.35, X[60:100], Y[60:100]
    gradient = process.step(X, Y, total=N, gamma=gamma).gradient
    noise = 40 * np.exp(p.log_noises[0]) / (N * gamma)
    K = oracle.gram(p, JITTER)
    modified = oracle.modified_prior(old[0], K, gamma)

    def subproblem(moved):
        ((mean, covariance),) = oracle.carry(p, moved, [modified], JITTER)
        H = oracle.projection(moved, X, JITTER)
        lost = 40 * np.exp(p.log_signal) - (H * oracle.cross(moved, X)).sum()
        marginal = H @ covariance @ H.T + noise * np.eye(40)
        return oracle.log_density(Y[:, 0], H @ mean, marginal) - lost / (2 * noise)

    assert_close(gamma * gradient.points, numerical_gradient(p, subproblem, "points"))


@BASES
@pytest.mark.parametrize("added", [0, 3])
def test_7_a_move_that_loses_nothing_preserves_predictions(multiscale, added):
    p, X, Y, queries = problem(multiscale, targets=2)
    process, _ = half_taught(p, X, Y, 0.0 if added else JITTER)
    before = process.predict(queries)
    process.options["n_inducing"] += added
    weightless_step(process, X[60:100], Y[60:100])
    assert len(process.basis.points) == M + added
    assert_moments(process.predict(queries), before)


@BASES
def test_7_a_point_that_is_replaced_hands_on_its_evidence(multiscale):
    p, X, Y, queries = problem(multiscale, targets=2)
    p.points[5], p.log_widths[5] = p.points[2] + 0.05, p.log_widths[2]
    process = Steered(p, 0.0).step(p.points, Y[:M], np.full(M, 5.0), total=M, learn_basis=False)
    q = oracle.titsias(p, p.points, Y[:M], np.full(M, 5.0), 0.0)
    moved = weightless_step(process, X[60:100], Y[60:100]).basis
    assert list(np.flatnonzero((moved.points != p.points).any(axis=1))) in ([2], [5])
    expected = oracle.predict(moved, oracle.carry(p, moved, q, 0.0), queries, 0.0)
    assert_moments(process.predict(queries), expected)


@pytest.mark.parametrize("rows", [50, 128, 391])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_8_forgetting_is_exponentially_weighted_ridge(method, rows):
    p, X, Y, queries = problem(rows=rows)
    model = getattr(fixed_model(p, forgetting_factor=0.98), method)(X, Y)
    whitener = inv(np.linalg.cholesky(oracle.gram(p, JITTER)))
    A, w = oracle.cross(p, X) @ whitener.T, 0.98 ** np.arange(rows)[::-1]
    ridge = solve((A.T * w) @ A + np.exp(p.log_noises[0]) * np.eye(M), (A.T * w) @ Y)
    assert_close(model.predict(queries), oracle.cross(p, queries) @ whitener.T @ ridge)


@BASES
def test_every_gradient_of_a_weighted_minibatch_matches_finite_differences(multiscale):
    p, X, Y, _ = problem(multiscale, targets=2)
    process, _ = half_taught(p, X, Y)
    w = np.linspace(0.2, 3, 40)
    q = oracle.titsias(p, X[:100], Y[:100], np.r_[np.full(60, (N - 40) / 60), w], JITTER)
    X, Y = X[60:100], Y[60:100]
    gradient = process.step(X, Y, w, total=N).gradient

    def holding(moved):
        return oracle.bound(moved, q, X, Y, 6 * w, JITTER)

    def carrying(moved):
        return oracle.bound(moved, oracle.carry(p, moved, q, JITTER), X, Y, 6 * w, JITTER)

    for name in Parameters._fields:
        if np.size(getattr(p, name)):
            objective = carrying if name in ("points", "log_widths") else holding
            assert_close(getattr(gradient, name), numerical_gradient(p, objective, name))


@BASES
def test_gradients_across_panels_match_a_directional_difference(multiscale):
    p, X, Y, _ = problem(multiscale, rows=200, size=140)
    p = p._replace(log_lengths=np.log([0.3, 0.4, 0.3]))
    gradient = Steered(p, JITTER).step(X, Y, total=200).gradient
    gradient = gradient._replace(points=gradient.points / np.exp(p.log_lengths))
    rng = np.random.default_rng(2)
    direction = [0.1 * rng.normal(size=np.shape(part)) for part in p]

    def along(t):
        moved = Parameters(*(part + t * way for part, way in zip(p, direction, strict=True)))
        return oracle.collapsed_bound(moved, X, Y, JITTER)

    ours = sum(np.sum(part * way) for part, way in zip(gradient, direction, strict=True))
    assert_close(ours, oracle.slopes(along, 0.0))


@BASES
def test_a_real_move_carries_the_likelihood_factor(multiscale):
    p, X, Y, queries = problem(multiscale, targets=2)
    process, _ = half_taught(p, X, Y)
    q = oracle.titsias(p, X[:60], Y[:60], np.full(60, (N - 40) / 60), JITTER)
    process.push(Parameters(5 * X[:M], -7 * p.log_widths, np.ones(D), -1.0, np.zeros(2)))
    moved = weightless_step(process, X[60:100], Y[60:100], learning_rate=1).basis
    for name in ("points", "log_lengths", "log_signal", *["log_widths"] * multiscale):
        assert np.abs(getattr(moved, name) - getattr(p, name)).max() > 0.05
    expected = oracle.predict(moved, oracle.carry(p, moved, q, JITTER), queries, JITTER)
    assert_moments(process.predict(queries), expected)


@pytest.mark.parametrize("fault", ["singular", "nan", "overflow"])
def test_a_move_that_fails_changes_nothing(fault):
    p, X, Y, queries = problem()
    process, _ = half_taught(p, X, Y, jitter=0.0)
    before, still = process.predict(queries), Parameters(*(0 * part for part in p))
    direction, options = {
        "singular": (still._replace(log_lengths=np.full(D, 1e3)), {}),
        "nan": (still, {"learning_rate": np.nan}),
        "overflow": (still._replace(log_signal=1e4), {"signal_variance": 1e305}),
    }[fault]
    process.push(direction)
    weightless_step(process, X[60:100], Y[60:100], **{"learning_rate": 1, **options})
    assert process.state["dropped_moves"] == 1
    np.testing.assert_array_equal(process.predict(queries), before)


@pytest.mark.parametrize("basis", ["ard", "multiscale"])
def test_a_fit_ends_on_titsias_solution_for_its_own_attributes(basis):
    _, X, Y, queries = problem(rows=400)
    X, y, queries = 5 * X + 100, 30 * Y[:, 0] - 7, 5 * queries + 100
    model = kf.SparseGPRegressor(M, basis=basis, n_passes=5, calibrate=False, random_state=0).fit(
        X, y
    )
    p = Parameters(
        model.inducing_points_,
        np.log(model.inducing_widths_ / model.length_scale_),
        np.log(model.length_scale_),
        np.log(model.signal_variance_),
        np.log([model.noise_variance_]),
    )
    assert p.log_widths.any() == (basis == "multiscale")
    centred = (y - y.mean())[:, None]
    q = oracle.titsias(p, X, centred, np.ones(400), JITTER)
    mean, variance = oracle.predict(p, q, queries, JITTER)
    expected = mean[:, 0] + y.mean(), np.sqrt(variance[:, 0] + model.noise_variance_)
    assert_moments(model.predict(queries, return_std=True), expected)
    assert_close(model.elbo(X, y), oracle.collapsed_bound(p, X, centred, JITTER))

"""Digits kept on hard inputs."""

import mpmath
import numpy as np
import oracle
import pytest
from helpers import assert_close, load_nist

import kforward as kf

NIST = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius"] + [
    f"Wampler{i}" for i in range(1, 6)
]


def hard_problem(name, rows=2000):
    rng = np.random.default_rng(0)
    t = np.arange(rows)
    plain = rng.normal(size=(rows, 2))
    seconds = 1.7e9 + 60.0 * t
    big = 1e8 * rng.normal(size=rows)
    columns, alpha = {
        "seconds": ([seconds], 1.0),
        "seconds twice": ([seconds, seconds], 1.0),
        "milliseconds": ([1000 * seconds], 1.0),
        "milliseconds twice": ([1000 * seconds, 1000 * seconds], 1.0),
        "one column twice": ([big, big], 1.0),
        "prices": ([*(1e6 + rng.normal(size=(rows, 3)).cumsum(axis=0)).T], 1e-3),
    }[name]
    y = plain @ [1.0, -2.0] + 3 * t / rows + 0.1 * rng.normal(size=rows)
    return np.column_stack([*columns, plain]), y, alpha


def by_row(model, X, y):
    for x, target in zip(X, y, strict=True):
        model.learn_one(x, target)


def in_calls(model, X, y):
    for i in range(0, len(X), 64):
        model.partial_fit(X[i : i + 64], y[i : i + 64])


PATHS = [
    (1, kf.ForwardRegressor.fit),
    (1, kf.ForwardRegressor.prequential),
    (1, by_row),
    (None, in_calls),
    (3, kf.ForwardRegressor.prequential),
    (64, kf.ForwardRegressor.prequential),
]


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "seconds",
        "seconds twice",
        "milliseconds",
        "milliseconds twice",
        "one column twice",
        "prices",
    ],
)
def test_ill_conditioned_columns_on_every_path(name, intercept):
    X, y, alpha = hard_problem(name)
    exact = oracle.exact_fitted_values(X, y, alpha, intercept)
    tolerance = 1e-9
    if (name, intercept) == ("milliseconds twice", False):
        # The condition number is 1e14, beyond nine digits for any solver in doubles. Ask for a
        # tenth of Householder QR's error.
        householder = X @ oracle.direct_solve(X, y, alpha)[0][:, 0]
        tolerance = 0.1 * np.abs(householder - exact).max() / np.abs(exact).max()
    for batch_size, learn in PATHS:
        model = kf.ForwardRegressor(alpha, fit_intercept=intercept, batch_size=batch_size)
        learn(model, X, y)
        assert_close(model.predict(X, lookahead=None), exact, tolerance)
        model.set_params(k=0)
        assert_close(model.predict(X), exact, tolerance)
        assert_close([model.predict_one(x) for x in X[::50]], exact[::50], tolerance)


@pytest.mark.parametrize("b", [1, 2, 3, 16])
@pytest.mark.parametrize("name", ["milliseconds", "prices"])
def test_forward_predictions_when_leverages_are_huge(name, b):
    X, y, alpha = hard_problem(name, 48)
    X[:18, 0] = 0  # The large column wakes up mid-stream.
    expected = []
    with mpmath.workdps(80):
        for i in range(0, len(X), b):
            seen, ahead = mpmath.matrix(X[: i + b].tolist()), mpmath.matrix(X[i : i + b].tolist())
            targets = mpmath.matrix([*y[:i], *np.zeros(b)])  # k = 1: the batch, with targets of 0.
            gram = seen.T * seen + alpha * mpmath.eye(X.shape[1])
            expected += [float(v) for v in ahead * mpmath.lu_solve(gram, seen.T * targets)]
    model = kf.ForwardRegressor(alpha, k=1, fit_intercept=False, batch_size=b)
    assert_close(model.prequential(X, y), expected)


@pytest.mark.parametrize("k", ["bayes", "auto"])
@pytest.mark.parametrize("b", [1, 3, 64])
@pytest.mark.parametrize("name", ["milliseconds twice", "one column twice", "prices"])
def test_adaptive_k_survives_hard_columns(name, b, k):
    X, y, alpha = hard_problem(name, 640)
    errors = kf.ForwardRegressor(alpha, k=k, batch_size=b).prequential(X, y) - y
    ridge = oracle.direct_stream(X, y, alpha, 0, 64, intercept=True)[:, 0] - y
    assert np.mean(errors[-256:] ** 2) < 1.1 * np.mean(ridge[-256:] ** 2)


@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("learn", [kf.ForwardRegressor.fit, by_row])
def test_nist_loses_at_most_two_digits_against_householder(name, learn):
    X, y, certified = load_nist(name)
    if X.shape[1] == 1:
        X = X ** np.arange(1, certified["degree"] + 1)
    design = np.column_stack([np.ones(len(X)), X]) if certified["intercept"] else X

    def digits(estimate):
        error = np.abs(estimate / np.array(certified["coefficients"]) - 1).max()
        return -np.log10(max(error, 1e-15))

    Q, R = np.linalg.qr(design)
    householder = digits(np.linalg.solve(R, Q.T @ y))
    explicit = kf.ForwardRegressor(1e-40, fit_intercept=False)
    learn(explicit, design, y)
    assert digits(explicit.coef_) >= householder - 2
    if certified["intercept"]:
        centred = kf.ForwardRegressor(1e-40)
        learn(centred, X, y)
        assert digits(np.r_[centred.intercept_, centred.coef_]) >= householder - 2


@pytest.mark.full_size
def test_ten_million_rows_equal_the_batch_solution():
    rng = np.random.default_rng(0)
    d, theta = 6, np.arange(1.0, 7.0)
    model = kf.ForwardRegressor(3.0)
    moments = np.zeros((d + 2, d + 2), np.longdouble)
    for _ in range(100):
        X = rng.random((100_000, d)) + 10
        y = X @ theta + rng.random(len(X))
        model.partial_fit(X, y)
        shifted = np.column_stack([np.ones(len(X)), X - 10.5, y - 221])
        moments += shifted.T @ shifted
    penalty = np.diag([0.0] + [3.0] * d)
    solution = np.linalg.solve(
        moments[:-1, :-1].astype(float) + penalty, moments[:-1, -1].astype(float)
    )
    assert model.n_samples_seen_ == 10_000_000
    assert_close(model.coef_, solution[1:], 1e-8)
    assert_close(model.intercept_, 221 + solution[0] - 10.5 * solution[1:].sum(), 1e-8)


@pytest.mark.parametrize("b", [1, 64])
def test_woodbury_says_when_it_loses_definiteness_and_keeps_a_prefix(b):
    X, y, _ = hard_problem("one column twice", 1000)
    X[:300, :2] = np.random.default_rng(1).normal(size=(300, 1))
    X[300:, :2] *= 1e4
    options = {"solver": "woodbury", "k": 0.5, "batch_size": b}
    model = kf.ForwardRegressor(**options)
    with pytest.raises(np.linalg.LinAlgError, match=r"definiteness.*solver='sqrt'"):
        model.prequential(X, y)
    kept = model.n_samples_seen_
    assert 0 < kept < len(X)
    prefix = kf.ForwardRegressor(**options)
    prefix.prequential(X[:kept], y[:kept])
    np.testing.assert_array_equal(model.coef_, prefix.coef_)


@pytest.mark.parametrize("spread", [1, 0.03, 0.015, 1e-4, 1e-8])
@pytest.mark.parametrize("noise", [1, 1e-7])
def test_long_calls_sum_a_gram_matrix_only_where_that_keeps_the_digits(spread, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1)) + spread * rng.normal(size=(3000, 300))
    Y = X @ rng.normal(size=(300, 3)) + noise * rng.normal(size=(3000, 3))
    weights = rng.uniform(0, 2, 3000)
    model = kf.ForwardRegressor(1e-6, k=0.5).partial_fit(X[:50], Y[:50], weights[:50])
    model.partial_fit(X[50:], Y[50:], weights[50:])
    rotated = kf.ForwardRegressor(1e-6, k=0.5)
    rotated.prequential(X, Y, weights)
    theta, offset = oracle.direct_solve(X, Y, 1e-6, weights, intercept=True)
    assert_close(model.predict(X, lookahead=None), X @ theta + offset, 1e-12)
    assert_close(model.coef_, rotated.coef_)
    assert_close(*(m.predict(X[:9], return_std=True)[1] for m in (model, rotated)))

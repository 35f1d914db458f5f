"""Every style and solver against the paper's recursion and against direct solves."""

import numpy as np
import oracle
import pytest
from helpers import assert_close, linear_data

import kforward as kf

STYLES = [0, 1, 0.3, 2.5, "bayes", "bayes-shared"]
solvers = pytest.mark.parametrize("solver", ["sqrt", "woodbury"])


@solvers
@pytest.mark.parametrize("k", STYLES)
@pytest.mark.parametrize(("d", "b"), [(1, 1), (6, 1), (6, 4), (6, 17), (45, 1), (70, 33)])
@pytest.mark.parametrize("with_prior", [False, True])
def test_stream_follows_the_recursion(solver, k, d, b, with_prior):
    X, Y = linear_data(150, d, m=2)
    X /= np.sqrt(d)  # The shared rule is stable only while leverages stay below about 1.
    X, ahead, Y = X[:-b], X[-b:], Y[:-b]
    prior = np.random.default_rng(1).normal(size=(d, 2)) if with_prior else None
    expected, ks, paper = oracle.paper_stream(X, Y, 2.0, k, b, ahead, prior=prior, kappa=0.8)

    model = kf.ForwardRegressor(
        2.0,
        k=k,
        bayes_scale=0.8,
        fit_intercept=False,
        prior_coef=prior.T if with_prior else None,
        batch_size=b,
        solver=solver,
    )
    predictions, trace = model.prequential(X, Y, return_k=True)
    assert_close(predictions, expected)
    assert_close(trace, ks)
    assert_close(model.k_, ks[-1])
    assert_close(model.k_recomputed_, paper.k_recomputed)
    assert_close(model.eta_dagger(), paper.eta_dagger)
    assert_close(model.eta(ahead), paper.eta)
    assert_close(model.predict(X, lookahead=ahead), X @ paper.theta)


@solvers
@pytest.mark.parametrize("k", [0, 0.4, 1])
@pytest.mark.parametrize(("d", "b"), [(3, 1), (3, 7), (37, 1), (37, 10)])
@pytest.mark.parametrize("intercept", [False, True])
def test_weighted_stream_equals_direct_solves(solver, k, d, b, intercept):
    X, Y = linear_data(140, d, m=3)
    X, Y = X + 2, Y - 5
    weights = np.random.default_rng(2).uniform(0, 3, len(X))
    weights[[0, 1, 9, 50]] = 0
    model = kf.ForwardRegressor(0.7, k=k, fit_intercept=intercept, batch_size=b, solver=solver)
    expected = oracle.direct_stream(X, Y, 0.7, k, b, weights, intercept)
    assert_close(model.prequential(X, Y, weights), expected)
    theta, offset = oracle.direct_solve(X, Y, 0.7, weights, intercept)
    assert_close(model.coef_, theta.T)
    assert_close(model.intercept_, offset)
    assert_close(model.predict(X, lookahead=None), X @ theta + offset)


@pytest.mark.parametrize("d", [2, 4, 7, 8, 9, 15, 31, 32, 33, 63, 64, 65, 100, 261])
@pytest.mark.parametrize("m", [1, 9, 35])
def test_every_tile_shape(d, m):
    X, Y = linear_data(200, d, m)
    model = kf.ForwardRegressor(1.0, k=1).fit(X[1:], Y[1:])
    theta, offset = oracle.direct_solve(X[1:], Y[1:], 1.0, None, True, X[:1], 1.0)
    assert_close(model.predict(X[:1]), X[:1] @ theta + offset)
    assert_close(model.predict(X, lookahead=X[:1]), X @ theta + offset)


@solvers
@pytest.mark.parametrize("k", [*STYLES, "auto"])
@pytest.mark.parametrize("b", [1, 3, 8])
@pytest.mark.parametrize("intercept", [False, True])
def test_prequential_is_predict_then_learn(solver, k, b, intercept):
    X, y = linear_data(64, 5)
    options = {"k": k, "batch_size": b, "solver": solver, "fit_intercept": intercept}
    expected = kf.ForwardRegressor(8.0, **options).prequential(X, y)
    model = kf.ForwardRegressor(8.0, **options).partial_fit(X[:b], y[:b])
    for i in range(b, len(X), b):
        B = X[i : i + b]
        assert_close(model.predict(B, lookahead=B), expected[i : i + b])
        alone = [model.predict([x], lookahead=[x])[0] for x in B]
        assert_close(model.predict(B), alone)
        assert_close([model.predict_one(x) for x in B], alone)
        model.partial_fit(B, y[i : i + b])


def test_batch_size_none_makes_each_call_one_batch():
    X, y = linear_data(60)
    model = kf.ForwardRegressor(k="bayes", batch_size=None, fit_intercept=False)
    predictions = [model.prequential(X[i : i + 4], y[i : i + 4]) for i in range(0, 60, 4)]
    assert_close(np.concatenate(predictions), oracle.paper_stream(X, y, 1.0, "bayes", 4)[0][:, 0])


@solvers
@pytest.mark.parametrize("k", [0, 0.6, 1, 2])
def test_identities_12_to_15(solver, k):
    T, d, alpha = 30, 4, 1.5
    X, y = linear_data(T + 1, d)
    model = kf.ForwardRegressor(alpha, k=k, fit_intercept=False, solver=solver)
    # Index t holds the paper's θ_{t+1} and η_{t+1}, which go with the row X[t].
    thetas = [np.zeros(d)]
    etas = [np.linalg.inv(alpha * np.eye(d) + k * np.outer(X[0], X[0]))]
    for t in range(T):
        model.learn_one(X[t], y[t])
        thetas.append(model.predict(np.eye(d), lookahead=X[t + 1 : t + 2]))
        etas.append(model.eta(X[t + 1 : t + 2]))
    inverses = [np.linalg.inv(eta) for eta in etas]

    for t in range(T):
        x, ahead, old, new = X[t], X[t + 1], thetas[t], thetas[t + 1]
        assert_close(new, etas[t + 1] @ (inverses[t] @ old + x * y[t]))  # (12)
        change = (1 - k) * np.outer(x, x) + k * np.outer(ahead, ahead)
        assert_close(new, old - etas[t] @ (change @ new - x * y[t]))  # (13)

    offline = oracle.direct_solve(X[:T], y[:T], alpha)[0][:, 0]
    assert_close(model.eta_dagger() @ inverses[T] @ thetas[T], offline)  # (14)

    def divergence(t, a, b):
        return (a - b) @ inverses[t] @ (a - b) / 2

    def forward(t, theta):
        return k * (X[t] @ theta) ** 2 / 2

    online = sum((X[t] @ thetas[t] - y[t]) ** 2 / 2 for t in range(T))
    expert = (alpha * offline @ offline + ((X[:T] @ offline - y[:T]) ** 2).sum()) / 2
    steps = sum(
        divergence(t + 1, thetas[t], thetas[t + 1])
        - forward(t + 1, thetas[t])
        + forward(t, thetas[t])
        for t in range(T)
    )
    ends = forward(T, offline) - divergence(T, offline, thetas[T])
    assert_close(online - expert, steps + ends)  # (15)

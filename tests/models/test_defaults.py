"""Default settings give the right answer, whatever the units of the columns and the weights."""

import pickle

import data_sets
import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, class_data, linear_data
from oracle import automatic_cost, column_sizes, direct_solve
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import RidgeClassifierCV

import kforward as kf

NETWORK = {"n_nodes": 64, "n_layers": 2, "random_state": 0}


def one_by_one(model, X, y, w):
    for row in zip(X, y, w, strict=True):
        model.learn_one(*row)
    return model


def prequential(model, X, y, w):
    model.prequential(X, y, w)
    return model


def in_parts(model, X, y, w):
    for rows in np.split(np.arange(len(X)), [1, 2, 30]):
        model.merge(clone(model).fit(X[rows], y[rows], w[rows]))
    return model


def unlearning(model, X, y, w):
    return model.fit(np.r_[3 * X[:9], X], np.r_[y[9:18], y], np.r_[w[:9], w]).unlearn(
        3 * X[:9], y[9:18], w[:9]
    )


WAYS = {
    "fit": lambda model, X, y, w: model.fit(X, y, w),
    "sparse": lambda model, X, y, w: model.fit(sparse.csr_matrix(X), y, w),
    "merge": in_parts,
    "unlearn": unlearning,
    "partial_fit": lambda model, X, y, w: model.partial_fit(X, y, w),
    "learn_one": one_by_one,
    "prequential": prequential,
    "forgetting": lambda model, *rows: model.set_params(forgetting_factor=0.995).partial_fit(*rows),
    "drift": lambda model, *rows: model.set_params(forgetting_factor="auto").fit(*rows),
}


def mixed_table(n=200, d=6):
    """With an indicator, a column that starts late, a constant and a column of zeros."""
    X, y = linear_data(n, d, noise=1)
    rare, late = np.arange(n) % 23 == 11, (np.arange(n) > n // 2) * X[::-1, 0]
    return np.c_[X, rare, late, np.full(n, 7.0), np.zeros(n)], y + 3 * rare + late


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("weight", [1, 1 / 120, 1e6])
def test_small_returns_give_their_beta(way, weight):
    rng = np.random.default_rng(0)
    market = 0.01 * rng.normal(size=(120, 1))
    stock = 1.3 * market[:, 0] + 0.005 * rng.normal(size=120)
    model = WAYS[way](kf.ForwardRegressor(), market, stock, np.full(120, weight))
    expected = stats.linregress(market[:, 0], stock)
    assert model.coef_[0] == pytest.approx(expected.slope, rel=0.02)
    assert model.coef_std_[0] == pytest.approx(expected.stderr, rel=0.2)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("intercept", [True, False])
def test_the_units_of_columns_and_weights_change_no_prediction(way, intercept):
    X, y = mixed_table()
    rng = np.random.default_rng(1)
    units, w = 10 ** rng.uniform(-4, 4, X.shape[1]), rng.uniform(0.5, 2, len(X))
    model = kf.ForwardRegressor(fit_intercept=intercept)
    plain, scaled = WAYS[way](clone(model), X, y, w), WAYS[way](model, X * units, y, w / 1e5)
    expected = plain.predict(X + 1, return_std=True)
    assert_close(scaled.predict((X + 1) * units, return_std=True), expected, 1e-6)


@pytest.mark.parametrize("way", ["fit", "sparse", "merge", "unlearn"])
@pytest.mark.parametrize("width", [6, 150])
def test_the_penalties_are_the_best_multiple_of_the_columns_sizes(way, width):
    X, y = mixed_table(600, width)
    X *= np.geomspace(1e-4, 1e4, X.shape[1])
    model = WAYS[way](kf.ForwardRegressor(), X, y, np.ones(600))
    costs = [automatic_cost(X, y, model.alpha_ * factor) for factor in (1, 0.8, 1.25)]
    assert costs[0] == min(costs)
    theta, offset = direct_solve(X, y, model.alpha_ * column_sizes(X), None, True)
    assert_close(model.predict(X), (X @ theta + offset)[:, 0], 1e-7)


@pytest.mark.parametrize("settings", [{}, {"k": 1}, {"forgetting_factor": "auto"}], ids=str)
def test_rows_calls_and_pickles_cut_a_stream_anywhere(settings):
    X, y = mixed_table()
    w = 1.0 * (np.arange(len(X)) % 11 != 0)  # The indicator's first row has no weight.
    model, found = kf.ForwardRegressor(**settings), []
    expected = clone(model).prequential(X, y, w)
    for t, row in enumerate(zip(X, y, w, strict=True)):
        model = pickle.loads(pickle.dumps(model)) if t % 50 == 3 else model
        found.append(model.predict_one(X[t]))
        model.learn_one(*row)
    assert_close(found, expected, 1e-7)


def test_rounding_noise_is_not_a_column_in_tiny_units():
    X, y = linear_data(300, 2)
    noise = np.c_[np.sin(np.pi * (np.arange(300) % 2)), np.resize([0.3, 0.1 + 0.2], 300)]
    model = kf.ForwardRegressor().fit(np.c_[X, noise], y)
    assert_close(model.predict(np.c_[X, noise + 1]), clone(model).fit(X, y).predict(X), 1e-7)


def test_a_column_that_forgetting_has_silenced_may_return():
    X, y = linear_data(30_000, 3)
    silent = X.copy()
    silent[1000:-1000, 0] = 5
    y += (silent - X)[:, 0] * direct_solve(X, y, 1.0, None, True)[0][0]
    errors = kf.ForwardRegressor(forgetting_factor=0.98).prequential(silent, y) - y
    assert abs(errors[-1000:]).max() < 5 * y.std()
    assert errors[-900:].std() < 1.1 * 0.3


@pytest.mark.parametrize("settings", [{"k": "bayes"}, {"solver": "woodbury"}], ids=str)
def test_a_rule_that_needs_a_fixed_alpha_gets_1(settings):
    X, y = linear_data()
    model = kf.ForwardRegressor(**settings)
    assert_close(model.prequential(X, y), kf.ForwardRegressor(1.0, **settings).prequential(X, y))
    assert (model.alpha, model.alpha_) == ("auto", 1)


def test_a_model_changes_between_a_number_and_auto():
    X, y = mixed_table()
    model = kf.ForwardRegressor(1.0, k=0).fit(X, y).set_params(alpha="auto")
    assert_close(model.coef_, clone(model).fit(X, y).coef_, 1e-7)
    assert_close(model.set_params(alpha=2.0).coef_, direct_solve(X, y, 2.0, None, True)[0][:, 0])


def digits():
    X, y = load_digits(return_X_y=True)
    return X[::2], y[::2], X[1::2], y[1::2]


def embeddings():
    with np.load(data_sets.path("cifar100/dinov2_small.npz")) as own:
        rows = np.random.default_rng(0).permutation(50_000)[:800]  # The file is sorted by class.
        return own["X_train"][rows], own["y_train"][rows], own["X_test"], own["y_test"]


@pytest.mark.parametrize("data", [digits, embeddings])
@pytest.mark.parametrize("rows", [200, 800])
def test_the_classifier_is_as_accurate_as_cross_validation(data, rows):
    X, y, *test = data()
    models = kf.ForwardClassifier(), RidgeClassifierCV(np.logspace(-2, 5, 15))
    ours, theirs = (model.fit(X[:rows], y[:rows]).score(*test) for model in models)
    assert ours > theirs - np.sqrt(theirs * (1 - theirs) / len(test[0]))  # One standard error.


@pytest.mark.parametrize("kind", [kf.EdRVFLRegressor, kf.EdRVFLClassifier])
@pytest.mark.parametrize("way", ["fit", "prequential"])
@pytest.mark.parametrize("total", [1, 1e9])
def test_the_scale_of_the_weights_does_not_matter_to_a_network(kind, way, total):
    X, y = linear_data(500) if kind is kf.EdRVFLRegressor else class_data(500)
    plain, weighted = (
        WAYS[way](kind(**NETWORK, n_warmup=100), X, y, np.full(500, w)) for w in (1, total / 500)
    )
    answer = "predict" if kind is kf.EdRVFLRegressor else "predict_proba"
    assert_close(getattr(weighted, answer)(X), getattr(plain, answer)(X), 1e-6)


def test_small_whole_weights_are_repeats():
    X, y = load_diabetes(return_X_y=True)
    w = np.arange(len(X)) % 4
    repeated = kf.ForwardRegressor().fit(X.repeat(w, axis=0), y.repeat(w))
    found = clone(repeated).fit(X, y, w).predict(X, return_std=True)
    assert_close(found, repeated.predict(X, return_std=True), 1e-7)


# Error bars.

REGRESSORS = [kf.ForwardRegressor(), kf.EdRVFLRegressor(**NETWORK)]


@pytest.mark.parametrize("model", [*REGRESSORS, kf.ForwardRegressor(1.0)], ids=repr)
@pytest.mark.parametrize("target", [0, 250])
@pytest.mark.parametrize("noise", [True, False])
def test_targets_that_have_not_varied_do_not_make_a_model_certain(model, target, noise):
    model = clone(model).learn_one([0, 1], target).learn_one([1, 0], target)
    mean, std = model.predict_one([100, -50], return_std=True, include_noise=noise)
    assert mean == pytest.approx(target)
    assert max(1, target) < std < np.inf


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
@pytest.mark.parametrize(("d", "noise"), [(1, 1), (8, 0.1), (8, 3)])
def test_intervals_cover_from_the_first_rows_on(model, d, noise):
    covered = []
    for seed in range(40):
        X, y = linear_data(64, d, noise=noise, seed=seed)
        mean, std = clone(model).prequential(X, y, return_std=True)
        covered.append(abs(mean - y) < 1.96 * std)
    assert np.mean(covered) < 0.995
    for rows in np.split(np.array(covered), [2, 16], axis=1)[1:]:
        assert rows.mean() > 0.88


def test_without_the_noise_the_deviation_is_that_of_the_fitted_line():
    X, y = linear_data(400, 3)
    ones = np.c_[X, np.ones(400)]
    noise = np.linalg.lstsq(ones, y, rcond=None)[1][0] / 396
    expected = np.sqrt(noise * np.diag(ones @ np.linalg.solve(ones.T @ ones, ones.T)))
    _, std = kf.ForwardRegressor().fit(X, y).predict(X, return_std=True, include_noise=False)
    np.testing.assert_allclose(std, expected, rtol=0.02)


def test_one_model_for_each_arm_is_as_good_as_textbook_linucb():
    X, y = (part[:1500] for part in data_sets.uci("pendigits"))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    arms, ours = [kf.ForwardRegressor() for _ in range(10)], 0
    gram, sums, theirs = np.tile(np.eye(16), (10, 1, 1)), np.zeros((10, 16)), 0
    for x, label in zip(X, y, strict=True):
        bounds = [sum(arm.predict_one(x, return_std=True, include_noise=False)) for arm in arms]
        ours += (reward := (arm := np.argmax(bounds)) == label)
        arms[arm].learn_one(x, float(reward))
        gains = np.linalg.inv(gram) @ x
        theirs += (
            reward := (arm := np.argmax((gains * sums).sum(1) + (gains @ x) ** 0.5)) == label
        )
        gram[arm] += np.outer(x, x)
        sums[arm] += reward * x
    assert ours > 0.97 * theirs


# A network's fit.


@pytest.mark.parametrize("nodes", ["random", "relevant"])
@pytest.mark.parametrize("rows", [400, 3000])
def test_a_fit_takes_its_scale_and_nodes_from_all_its_rows(nodes, rows):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=rows), rng.uniform(0, 5000, rows)]
    X[: rows * 7 // 8, 1] = 0
    y = np.sin(X[:, 0]) + 3 * np.sin(X[:, 1] / 1000)
    assert kf.EdRVFLRegressor(nodes=nodes, **NETWORK).fit(X, y).score(X + 0.1, y) > 0.97


def test_rows_of_weight_zero_do_not_change_a_short_fit():
    X, y = linear_data(50)
    w, model = np.arange(50) % 3, kf.EdRVFLRegressor(**NETWORK)
    expected = clone(model).fit(X[w > 0], y[w > 0], w[w > 0]).predict(X)
    assert_close(model.fit(X, y, w).predict(X), expected, 1e-7)


# New features.


@pytest.mark.parametrize("rows", [20, 150], ids=["in the warm-up", "after it"])
@pytest.mark.parametrize(
    "model",
    [
        kf.EdRVFLClassifier(n_warmup=30, **NETWORK),
        kf.EdRVFLClassifier(n_warmup=30, nodes="random", **NETWORK),
        kf.EdRVFLClassifier(n_warmup=30, precision="int8", activation="relu", **NETWORK),
        kf.EmbeddingClassifier(128, random_state=0),
    ],
    ids=repr,
)
def test_a_network_takes_new_inputs_and_keeps_its_answers(model, rows):
    X, y = class_data(rows)
    once, twice = (clone(model).fit(X, y)._state.core for _ in range(2))
    expected = once.predict(X, ["values"])[0]
    once.add_features(2), twice.add_features(1), twice.add_features(1)
    assert_close(once.predict(np.c_[X, np.zeros((rows, 2))], ["values"])[0], expected, 1e-7)
    assert_close(*(core.predict(np.c_[X, X[:, :2]], ["values"])[0] for core in (once, twice)))


def test_a_linear_model_reorders_and_drops_its_features():
    X, y = mixed_table()
    core = kf.ForwardRegressor().fit(X, y)._state.core
    expected = core.predict(X, ["values", "deviations"])
    core.select_features(places := [8, 7, -1, 0, 1, 6, 5, 4, 3, 2])  # The last column is 0.
    assert_close(
        core.predict(np.ascontiguousarray(X[:, places]), ["values", "deviations"]), expected
    )


@pytest.mark.parametrize("prior", [{"price": 2.0}, [2.0, 0, 0]], ids=str)
def test_a_category_that_comes_after_a_prior_starts_at_0(prior):
    price, y = linear_data(90, 1)
    frame = pd.DataFrame({"price": price[:, 0], "shop": ["a", "b"] * 30 + ["c"] * 30})
    model = kf.ForwardRegressor(5.0, prior_coef=prior).fit(frame[:60], y[:60])
    model = pickle.loads(pickle.dumps(model.partial_fit(frame[60:], y[60:]))).set_params(k=0)
    X, start = pd.get_dummies(frame).to_numpy(float), np.array([2, 0, 0, 0])
    assert_close(model.coef_, start + direct_solve(X, y - X @ start, 5.0, None, True)[0][:, 0])


@pytest.mark.parametrize("scale", [2.0, (np.zeros(2), np.full(2, 2.0))], ids=["number", "pair"])
def test_a_category_that_comes_after_a_given_scale_is_not_scaled(scale):
    price, y = linear_data(90, 1)
    frame = pd.DataFrame({"price": price[:, 0], "shop": ["a", "b", "c"] * 30})
    model = kf.EdRVFLRegressor(input_scale=scale, **NETWORK).partial_fit(frame, y)
    model = pickle.loads(pickle.dumps(model)).set_params(k=0).partial_fit(frame, y)
    assert_close(model.input_scale_[1], [2, 2, 1, 1])

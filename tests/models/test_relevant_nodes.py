"""nodes="relevant": its nodes and heads against NumPy, and what it finds in made-up tables."""

import numpy as np
import pytest
from helpers import assert_close, exported, load_regression, load_uci
from relevant_oracle import Nodes
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.linear_model import Ridge

import kforward as kf


def regressor(alpha="auto", **more):
    settings = {"nodes": "relevant", "n_nodes": 48, "n_warmup": 64, "k": 0, "random_state": 0}
    return kf.EdRVFLRegressor(alpha, **settings | more)


def classifier(alpha="auto", **more):
    settings = {"nodes": "relevant", "n_nodes": 48, "n_warmup": 64, "random_state": 0}
    return kf.EdRVFLClassifier(alpha, **settings | more)


def table(n=600, d=6, seed=0):
    """Only the first three columns matter. The noise is 3% of the variance."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * rng.normal(size=n)


def nodes_of(model):
    return Nodes(exported(model)[1])


def head_weights(model):
    return model._describe("head_weights")[0][0]


def held_out_error(model, X, y, rows):
    return 1 - model.fit(X[:rows], y[:rows]).score(X[rows:], y[rows:])


def ridge_heads(model, X, y, weights=None):
    """For each layer, its features, scikit-learn's ridge on them, and each row's leverage."""
    weights = np.ones(len(X)) if weights is None else weights
    for layer, alpha in enumerate(model.alpha_):
        F = nodes_of(model).features(X, layer)
        centred = (F - np.average(F, 0, weights)) * np.sqrt(weights)[:, None]
        solved = np.linalg.solve(centred.T @ centred + alpha * np.eye(F.shape[1]), centred.T)
        leverages = np.sum(centred * solved.T, axis=1) + weights / weights.sum()
        yield F, Ridge(alpha).fit(F, y, weights), leverages


@pytest.mark.parametrize("n_layers", [1, 2, 4])
@pytest.mark.parametrize("tails", [False, True])
def test_the_model_is_a_weighted_mean_of_ridges_on_its_nodes(n_layers, tails):
    X, y = table()
    Y, weights = (
        np.c_[y, X[:, 0] ** 2],
        np.random.default_rng(1).integers(1, 4, len(X)).astype(float),
    )
    X = np.exp(2 * X) if tails else X
    model = regressor(n_layers=n_layers).fit(X, Y, weights)
    assert nodes_of(model).part("ranked").item() == tails
    new = np.r_[X[:9], 3 * X[-50:]]
    predictions, errors = [], []
    for layer, (F, ridge, leverages) in enumerate(ridge_heads(model, X, Y, weights)):
        predictions.append(ridge.predict(nodes_of(model).features(new, layer)))
        squares = weights @ np.sum((Y - ridge.predict(F)) ** 2, axis=1)
        errors.append(squares / (1 - leverages.sum() / weights.sum()) ** 2)
    shares = 1 / (errors - 0.75 * np.min(errors))
    assert_close(head_weights(model), shares / shares.sum(), 1e-6)
    assert_close(model.predict(new), np.average(predictions, 0, shares), 1e-6)


def test_probabilities_follow_from_an_estimate_of_the_error_on_new_rows():
    (X, y), (new, new_y) = table(1500), table(4000, seed=1)
    Y, new_Y = (np.eye(3)[np.digitize(values, [-1, 0.3])] for values in (y, new_y))
    model = classifier().fit(X, Y.argmax(axis=1))
    actual, estimates = [], []
    for layer, (F, ridge, leverages) in enumerate(ridge_heads(model, X, Y)):
        misses = new_Y - ridge.predict(nodes_of(model).features(new, layer))
        actual.append(np.mean(np.sum(misses**2, axis=1)))
        squares = np.sum((Y - ridge.predict(F)) ** 2, axis=1)
        estimates.append(squares.mean() / (1 - leverages.mean()) ** 2)
    assert estimates == pytest.approx(actual, rel=0.1)
    shares = 1 / (estimates - 0.4 * np.min(estimates))
    assert_close(head_weights(model), shares / shares.sum(), 1e-6)
    sharpness = 1.125 * np.sqrt(Y.mean(0)).sum() ** 0.76 * np.exp(-1.1 * min(estimates))
    scores = model.decision_function(X)
    odds = (scores + np.sqrt(scores**2 + 0.0016)) ** sharpness
    assert_close(model.predict_proba(X), odds / odds.sum(axis=1, keepdims=True), 1e-6)


def test_ranks_are_those_of_the_warm_up_with_ties_counted_half():
    X, y = table(256)
    X[:, 3], X[:, 4] = X[:, 3] > 1, np.round(X[:, 4] / 2)
    ranks = nodes_of(regressor().fit(X, y)).ranks(X)
    expected = np.sqrt(12) * ((rankdata(X, axis=0) - 0.5) / len(X) - 0.5)
    assert_close(ranks[:, 3:5], expected[:, 3:5])
    assert np.abs(ranks - expected).max() < np.sqrt(12) / 32  # One step between quantiles.


def test_values_that_differ_by_rounding_are_ties():
    X, y = table(256)
    X[:, 1] = np.sin(np.arange(256) * np.pi / 6)  # Seven values, each in several spellings.
    exact = X.copy()
    exact[:, 1] = X[:, 1].round(12)
    assert len(set(X[:, 1])) > len(set(exact[:, 1])) == 7
    model = regressor().fit(X, y)
    expected = np.sqrt(12) * ((rankdata(exact[:, 1]) - 0.5) / len(X) - 0.5)
    assert_close(nodes_of(model).ranks(X)[:, 1], expected)
    assert_close(model.predict(X), regressor().fit(exact, y).predict(exact))


def test_tiny_values_of_a_long_tail_keep_their_ranks():
    X, y = table(256)
    X[:, 1] = 10 ** -np.random.default_rng(1).uniform(0, 20, 256)
    expected = np.sqrt(12) * ((rankdata(X[:, 1]) - 0.5) / len(X) - 0.5)
    ranks = nodes_of(regressor().fit(X, y)).ranks(X)[:, 1]
    assert np.abs(ranks - expected).max() < np.sqrt(12) / 32


def test_bumps_sit_on_distinct_rows_of_the_warm_up():
    X, y = table()
    X[100:200], y[100:200] = X[0], y[0] + 3  # Badly predicted, and so much wanted.
    nodes = nodes_of(regressor().partial_fit(X, y))
    centres, _ = nodes.centres("layer1.bumps", root := nodes.root("metric"))
    distances = cdist(centres, nodes.transformed(X[:256]) @ root)
    assert distances.min(axis=1).max() < 1e-9
    assert len(np.unique(X[distances.argmin(axis=1)], axis=0)) == 48


def test_the_metric_finds_an_oblique_direction():
    X, _ = table(512, 12)
    direction = np.resize([1.0, -1.0, 0.5], 12) / 3
    root = nodes_of(regressor(n_warmup=128).fit(X, np.sin(1.5 * X @ direction))).root("metric")
    axes, lengths, _ = np.linalg.svd(root)
    assert abs(axes[:, 0] @ direction) > 0.98
    assert lengths[0] > 5 * lengths[1]


@pytest.mark.parametrize("columns", [40, 300])
def test_two_columns_that_matter_only_together_are_found_among_idle_ones(columns):
    X, _ = table(2300, columns)
    labels = X[:, 7] * X[:, -2] > 0
    assert held_out_error(classifier(n_warmup=128), X, labels, 2000) < 0.1
    assert held_out_error(classifier(nodes="random"), X, labels, 2000) > 0.4


AWKWARD = {
    "constant": lambda X: np.c_[np.full((len(X), 5), 0.3), X],
    "binary": lambda X: np.c_[X[:, :3], X[:, 3:] > 0, X[:, 3:] > 2.5],
    "heavy-tailed": lambda X: np.exp(3 * X),
    "duplicated": lambda X: np.c_[X, np.tile(X[:, [0, 5]], 10)],
    "of all sizes": lambda X: 1.7e9 * (np.arange(12) == 0) + X * np.logspace(0, -22, 12),
    "outlier": lambda X: np.where(np.arange(len(X))[:, None] == 3, 1e9, X),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_columns_do_not_hide_the_signal(kind):
    X, y = table(1500, 12)
    model = regressor(n_nodes=128, n_warmup=128).fit((X := AWKWARD[kind](X))[:1000], y[:1000])
    # The median, since the direct link follows a long tail. Predicting 0 would miss by 0.8.
    assert np.median(np.abs(model.predict(X[1000:]) - y[1000:])) < 0.25


def test_a_column_that_starts_to_vary_after_the_warm_up_is_used():
    X, y = table(2000, 4)
    X[:, 3] = (np.arange(2000) >= 256) & (X[:, 3] > 0)
    y = np.sin(2 * X[:, 0]) * (1 - 2 * X[:, 3])
    assert held_out_error(regressor(n_nodes=128), X, y, 1500) < 0.1


def test_rows_of_little_weight_do_not_decide_relevance():
    X, y = table(1400, 12)
    weights = np.where(np.arange(1000) % 2, 1.0, 1e-6)
    misleading = np.where(weights == 1, y[:1000], 2 * np.sin(2 * X[:1000, 9]))
    model = regressor(n_warmup=250).fit(X[:1000], misleading, weights)
    importance = np.sum(nodes_of(model).root("metric") ** 2, axis=1)
    assert importance[:3].min() > 10 * importance[3:].max()


def test_each_target_counts_whatever_its_units():
    X, _ = table(512, 12)
    model = regressor(n_warmup=128).fit(X, np.c_[1e6 * np.sin(2 * X[:, 4]), np.cos(2 * X[:, 8])])
    importance = np.sum(nodes_of(model).root("metric") ** 2, axis=1)
    assert importance[[4, 8]].min() > 10 * np.delete(importance, [4, 8]).max()


@pytest.mark.parametrize(("rows", "columns"), [(16, 1), (17, 3), (30, 100)])
def test_few_rows_are_fitted(rows, columns):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    model = regressor(n_warmup=4).fit(X, 3 * X[:, 0])
    assert exported(model)[1]["relevant.drawn"].item() == 1
    assert model.score(X, 3 * X[:, 0]) > 0.9


@pytest.mark.parametrize("n_nodes", [1, 2, 5])
@pytest.mark.parametrize("n_layers", [1, 3])
def test_a_layer_may_be_too_narrow_for_every_kind(n_nodes, n_layers):
    X, _ = table()
    model = regressor(n_nodes=n_nodes, n_layers=n_layers)
    assert held_out_error(model, X, X[:, 0] - X[:, 1], 400) < 1e-3


def untaught(case):
    X, y = table()
    labels, late = np.digitize(y, [-1, 0, 1]), np.arange(len(X)) >= 256
    order = np.argsort(labels, kind="stable")
    return {
        "one class": (classifier, X, labels * late),
        "class by class": (classifier, X[order], labels[order]),
        "a constant target": (regressor, X, y * late),
        "constant inputs": (regressor, X * late[:, None], y),
        "few rows": (regressor, X[:12], y[:12]),
    }[case]


@pytest.mark.parametrize(
    "case", ["one class", "class by class", "a constant target", "constant inputs", "few rows"]
)
def test_a_warm_up_that_teaches_nothing_leaves_the_random_nodes(case):
    make, X, y = untaught(case)
    ours, plain = make().partial_fit(X, y), make(nodes="random", n_warmup=256).partial_fit(X, y)
    scores = "predict" if make is regressor else "predict_proba"
    assert_close(getattr(ours, scores)(X), getattr(plain, scores)(X))


def test_sorted_classes_within_the_warm_up_and_a_rare_late_class_still_teach():
    _, X, labels = untaught("class by class")
    assert exported(classifier(n_warmup=512).fit(X, labels))[1]["relevant.drawn"].item() == 1
    X, y = table()
    labels = np.where(np.arange(len(X)) // 20 == 9, 2, y > 0)
    assert exported(classifier().fit(X, labels))[1]["relevant.drawn"].item() == 1


def test_under_forgetting_the_weights_follow_the_best_head():
    X, _ = table(9000, 3)
    model = regressor(0.01, n_nodes=32, forgetting_factor=0.995)
    model.partial_fit(X[:8200], np.sin(X[:8200, 0]) * np.cos(X[:8200, 1]))
    assert head_weights(model)[0] > 0.6  # Waves fit this far better than bumps.
    model.partial_fit(X[8200:], np.random.default_rng(1).normal(size=800))
    assert head_weights(model) == pytest.approx([1 / 3] * 3, abs=0.06)  # None fits noise.


@pytest.mark.full_size
def test_pumadyn_is_learned_where_random_nodes_learn_nothing():
    X, y, X_test, y_test = load_regression("pumadyn32nm")
    model = regressor(n_nodes=128, n_warmup=256).fit(X[:3000], y[:3000])
    assert model.score(X_test, y_test) > 0.85
    _, deviations = model.predict(X_test, return_std=True)
    assert 0.9 < np.mean(np.abs(model.predict(X_test) - y_test) < 2 * deviations) < 0.99


@pytest.mark.full_size
def test_probabilities_are_calibrated_where_classes_overlap():
    X, y = load_uci("yeast")
    train, test = np.array_split(np.random.default_rng(0).permutation(len(X)), 2)
    model = classifier(n_nodes=256, n_warmup=512).fit(X[train], y[train])
    confidence = model.predict_proba(X[test]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[test], y[test]), abs=0.05)

"""Learned nodes and their heads against NumPy, and what they find in made-up tables."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, exported, load_regression, load_uci
from nodes_oracle import Nodes
from scipy.stats import rankdata
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Ridge, RidgeCV

import kforward as kf


def regressor(alpha="auto", **more):
    return kf.EdRVFLRegressor(alpha, **{"n_warmup": 32, "random_state": 0} | more)


def classifier(alpha="auto", **more):
    return kf.EdRVFLClassifier(alpha, **{"n_warmup": 32, "random_state": 0} | more)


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


def shares_by(errors, shared, rows):
    shares = 1 / (np.divide(errors, np.min(errors)) - shared * rows / (rows + 500))
    return shares / shares.sum()


@pytest.mark.parametrize("n_layers", [1, 2, 4])
@pytest.mark.parametrize("tails", [False, True])
def test_the_model_is_a_weighted_mean_of_ridges_on_its_nodes(n_layers, tails):
    X, y = table()
    Y, weights = np.c_[y, X[:, 0] ** 2], np.random.default_rng(1).integers(1, 4, len(X))
    X = np.exp(2 * X) if tails else X
    model = regressor(n_layers=n_layers, precision="double").fit(X, Y, 1.0 * weights)
    assert nodes_of(model).part("layer0.ranked").item() or not tails
    new = np.r_[X[:9], 3 * X[-50:]]
    predictions, errors = [], []
    for layer, (F, ridge, leverages) in enumerate(ridge_heads(model, X, Y, weights)):
        predictions.append(ridge.predict(nodes_of(model).features(new, layer)))
        squares = weights @ np.sum((Y - ridge.predict(F)) ** 2, axis=1)
        errors.append(squares / (1 - leverages.sum() / weights.sum()) ** 2)
    assert_close(model.predict(new), np.average(predictions, 0, head_weights(model)), 1e-6)
    errors = errors * exported(model)[1].get("optimism.ratios", np.ones((1, 1)))[0]
    assert_close(head_weights(model), shares_by(errors, 0.75, weights.sum()), 0.03)  # A rough df.


@pytest.mark.parametrize("n_nodes", [100, 500])
def test_the_counts_of_the_leaves_give_ridge_on_the_leaves(n_nodes):
    X, y = table(3000)
    model = regressor(n_nodes=n_nodes).fit(X, y).unlearn(X[:300], y[:300])
    assert exported(model)[1]["head1.has_bytes"].item() == 1
    for layer, F in list(enumerate(nodes_of(model).padded_features(X[300:], 3)))[1:]:
        assert_close(model.coef_[layer], Ridge(model.alpha_[layer]).fit(F, y[300:]).coef_, 1e-7)


def test_the_heads_count_by_their_errors_on_new_rows_and_not_on_their_own():
    (X, y), (new, new_y) = table(3000, 60), table(4000, 60, seed=1)
    noise = np.random.default_rng(2).normal  # Trees fit much of it by the idle columns.
    Y, new_Y = (np.eye(3)[np.digitize(noise(values), [-1, 0.3])] for values in (y, new_y))
    model = classifier(precision="double").fit(X, Y.argmax(axis=1))
    actual, hopeful = [], []
    for layer, (F, ridge, leverages) in enumerate(ridge_heads(model, X, Y)):
        misses = new_Y - ridge.predict(nodes_of(model).features(new, layer))
        actual.append(np.mean(np.sum(misses**2, axis=1)))
        hopeful.append(np.sum((Y - ridge.predict(F)) ** 2) / (1 - leverages.mean()) ** 2)
    hopeful = np.divide(hopeful, 3000)
    corrected = hopeful * exported(model)[1]["optimism.ratios"][0]
    assert hopeful[1] < 0.95 * actual[1]
    assert corrected[1] == pytest.approx(actual[1], rel=0.03)
    assert_close(head_weights(model), shares_by(corrected, 0.4, 3000), 0.03)
    brier = exported(model)[1]["brier"].item()
    assert brier == pytest.approx(0.9 * head_weights(model) @ actual, rel=0.1)
    sharpness = 1.125 * np.sqrt(Y.mean(0)).sum() ** 0.76 * np.exp(-1.1 * brier)
    scores = model.decision_function(X)
    odds = (scores + np.sqrt(scores**2 + 0.0016)) ** sharpness
    assert_close(model.predict_proba(X), odds / odds.sum(axis=1, keepdims=True), 1e-6)


def test_the_edges_of_the_bins_give_the_ranks_also_of_tiny_values():
    X, y = table(2000)
    X[:, 1] = 10 ** -np.random.default_rng(1).uniform(0, 20, 2000)
    nodes = nodes_of(regressor().fit(X, y))
    for j, column in enumerate(X.T):
        expected = rankdata(column) / len(X) - 0.5
        assert np.abs(np.interp(column, *nodes.edges(j)) / np.sqrt(12) - expected).max() < 1 / 32


def test_values_that_differ_by_rounding_are_ties():
    X, y = table(256)
    X[:, 1] = np.sin(np.arange(256) * np.pi / 6)  # Seven values, each in several spellings.
    exact = X.copy()
    exact[:, 1] = X[:, 1].round(12)
    assert len(set(X[:, 1])) > len(set(exact[:, 1])) == 7
    model = regressor().fit(X, y)
    assert nodes_of(model).part("columns.bins")[0, 1] == 7
    assert_close(model.predict(X), regressor().fit(exact, y).predict(exact))


def test_the_answers_do_not_depend_on_the_units():
    X, y = table()
    X[:, 3] = X[:, 3].round()
    other = 7 + X * np.logspace(-3, 6, 6)
    found = regressor().fit(other, 1e4 * y).predict(other) / 1e4
    assert_close(found, regressor().fit(X, y).predict(X), 1e-4)


@pytest.mark.parametrize(("rows", "most"), [(100, 320), (500, 600), (5000, 1200)])
def test_the_size_follows_the_rows(rows, most):
    X, y = table(rows)
    assert most / 2 < regressor(n_warmup=512).fit(X, y).coef_.shape[-1] < most
    assert regressor(n_nodes=96).fit(X, y).coef_.shape == (3, 96 + 6)


def test_the_waves_find_an_oblique_direction():
    X, _ = table(1000, 12)
    direction = np.resize([1.0, -1.0, 0.5], 12) / 3
    waves = nodes_of(regressor().fit(X, np.sin(1.5 * X @ direction))).part("layer0.weights")
    _, lengths, axes = np.linalg.svd(waves[:, :-1], full_matrices=False)
    assert abs(axes[0] @ direction) > 0.98
    assert lengths[0] > 3 * lengths[1]


def test_it_beats_boosting_on_a_smooth_function_and_is_near_it_on_steps():
    X, smooth = make_friedman1(4000, 30, noise=1, random_state=0)
    steps = 3 * (X[:, 0] > 0.3) * (X[:, 1] < 0.6) + np.floor(5 * X[:, 2]) % 2 + smooth % 1
    for y, noise, most in (smooth, 1, 0.7), (steps, 0, 1.25):
        ours, peer = (
            held_out_error(model, X, y, 3000) - noise / y.var()
            for model in (kf.EdRVFLRegressor(random_state=0), HistGradientBoostingRegressor())
        )
        assert ours < most * peer


def test_it_matches_ridge_on_a_line_of_many_columns():
    X, noise = table(3000, 100)
    y = X[:, 3:].sum(axis=1) + noise
    assert held_out_error(regressor(), X, y, 1000) < 1.15 * held_out_error(RidgeCV(), X, y, 1000)


@pytest.mark.parametrize("frequency", [1, 8])
def test_a_function_without_noise_is_fitted_closely(frequency):
    X = np.random.default_rng(0).uniform(-3, 3, (2000, 1))
    assert held_out_error(regressor(), X, np.sin(frequency * X[:, 0]), 1000) < 1e-4


def test_an_impossible_value_gives_a_possible_prediction():
    X, y = table(2000)
    model, rows = regressor().fit(X, y + 3 * X[:, 3]), X[:100] + 1e6 * np.eye(6)[3]
    assert np.abs(model.predict(rows)).max() < 4 * np.abs(y + 3 * X[:, 3]).max()


def test_a_stream_follows_a_column_that_leaves_the_range_of_the_warm_up():
    X, y = table(3000)
    X[:, 3] = np.arange(3000) / 300
    predictions = regressor().prequential(X, y + X[:, 3])
    assert np.abs(predictions - y - X[:, 3])[-500:].mean() < 1  # The last of the warm-up is 8 off.


@pytest.mark.parametrize("columns", [40, 300])
def test_two_columns_that_matter_only_together_are_found_among_idle_ones(columns):
    X, _ = table(2300, columns)
    labels = X[:, 7] * X[:, -2] > 0
    assert held_out_error(classifier(), X, labels, 2000) < 0.1
    assert held_out_error(classifier(nodes="random", n_nodes=48), X, labels, 2000) > 0.4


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
    model = regressor().fit((X := AWKWARD[kind](X))[:1000], y[:1000])
    # The median, since the direct link follows a long tail. Predicting 0 would miss by 0.8.
    assert np.median(np.abs(model.predict(X[1000:]) - y[1000:])) < 0.25


def test_a_column_that_starts_to_vary_after_the_warm_up_is_used():
    X, y = table(2000, 4)
    X[:, 3] = (np.arange(2000) >= 256) & (X[:, 3] > 0)
    y = np.sin(2 * X[:, 0]) * (1 - 2 * X[:, 3])
    assert regressor().partial_fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.9


def test_rows_of_little_weight_do_not_decide_what_matters():
    X, y = table(1000, 12)
    weights = np.where(np.arange(1000) % 2, 1.0, 1e-6)
    misleading = np.where(weights == 1, y, 2 * np.sin(2 * X[:, 9]))
    importances = regressor().fit(X, misleading, weights).feature_importances_
    assert importances[:3].min() > 10 * importances[3:].max()


def test_each_target_counts_whatever_its_units():
    X, _ = table(512, 12)
    Y = np.c_[1e6 * np.sin(2 * X[:, 4]), np.cos(2 * X[:, 8])]
    importances = regressor().fit(X, Y).feature_importances_
    assert importances[[4, 8]].min() > 10 * np.delete(importances, [4, 8]).max()


def test_the_importances_are_those_of_a_frames_own_columns():
    X, y = table(1500)
    shop = np.array(list("abcde"))[np.arange(1500) % 5]
    frame = pd.DataFrame({"idle": X[:, 4], "shop": shop, "x": X[:, 0], "text": shop[::-1] == "z"})
    model = regressor().fit(frame, np.sin(2 * X[:, 0]) + 2 * (shop == "d"))
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert (model.feature_importances_ > 0.1).tolist() == [False, True, True, False]
    selector = SelectFromModel(regressor(), importance_getter="feature_importances_").fit(X, y)
    assert selector.get_support(indices=True).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("rows", "columns"), [(16, 1), (17, 3), (30, 100)])
def test_few_rows_are_fitted(rows, columns):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    model = regressor(n_warmup=4).fit(X, 3 * X[:, 0])
    assert model.score(X, 3 * X[:, 0]) > 0.9


@pytest.mark.parametrize("n_nodes", [1, 2, 5])
@pytest.mark.parametrize("n_layers", [1, 3])
def test_a_layer_may_be_too_narrow_for_every_kind(n_nodes, n_layers):
    X, _ = table()
    model = regressor(n_nodes=n_nodes, n_layers=n_layers)
    assert held_out_error(model, X, X[:, 0] - X[:, 1], 400) < 1e-3


def untaught(case):
    X, y = table(2000 if case != "class by class" else 800)
    labels, late = np.digitize(y, [-1, 0, 1]), np.arange(len(X)) >= 256
    order = np.argsort(labels, kind="stable")
    return {
        "one class": (classifier, X, labels * late),
        "class by class": (classifier, X[order], labels[order]),
        "a constant target": (regressor, X, y * late),
        "constant inputs": (regressor, X * late[:, None], y),
    }[case]


@pytest.mark.parametrize(
    "case", ["one class", "class by class", "a constant target", "constant inputs"]
)
def test_after_a_warm_up_that_teaches_nothing_it_is_as_good_as_random_nodes(case):
    make, X, y = untaught(case)
    new, new_y = table(2000, seed=1)
    new_y = new_y if make is regressor else np.digitize(new_y, [-1, 0, 1])
    ours, plain = make().partial_fit(X, y), make(nodes="random", n_warmup=256).partial_fit(X, y)
    assert not len(nodes_of(ours).trees(1))
    assert ours.score(new, new_y) > plain.score(new, new_y) - 0.01


@pytest.mark.parametrize("n_warmup", [32, 512])
def test_classes_that_come_one_after_another_are_all_learned(n_warmup):
    X, y = load_digits(return_X_y=True)
    order = np.argsort(y[:1300], kind="stable")
    ours, plain = (classifier(nodes=n, n_warmup=n_warmup) for n in ("auto", "random"))
    scores = [m.partial_fit(X[order], y[order]).score(X[1300:], y[1300:]) for m in (ours, plain)]
    assert scores[0] > scores[1] - 0.01


def test_a_rare_late_class_does_not_pass_for_sorted_classes():
    X, y = table()
    labels = np.where(np.arange(len(X)) // 20 == 9, 2, y > 0)
    assert len(nodes_of(classifier().partial_fit(X, labels)).trees(1))


def test_under_forgetting_the_weights_follow_the_best_head():
    X, _ = table(9000, 3)
    model = regressor(0.01, n_nodes=64, forgetting_factor=0.995)
    model.partial_fit(X[:8200], np.sin(X[:8200, 0]) * np.cos(X[:8200, 1]))
    assert head_weights(model)[0] > 0.6  # Waves fit this far better than steps.
    model.partial_fit(X[8200:], np.random.default_rng(1).normal(size=800))
    assert head_weights(model) == pytest.approx([1 / 3] * 3, abs=0.06)  # None fits noise.


@pytest.mark.full_size
def test_pumadyn_is_learned_where_random_nodes_learn_nothing():
    X, y, X_test, y_test = load_regression("pumadyn32nm")
    model = regressor(n_warmup=512).fit(X[:3000], y[:3000])
    assert model.score(X_test, y_test) > 0.85
    _, deviations = model.predict(X_test, return_std=True)
    assert 0.9 < np.mean(np.abs(model.predict(X_test) - y_test) < 2 * deviations) < 0.99


@pytest.mark.full_size
def test_probabilities_are_calibrated_where_classes_overlap():
    X, y = load_uci("yeast")
    train, test = np.array_split(np.random.default_rng(0).permutation(len(X)), 2)
    model = classifier(n_warmup=512).fit(X[train], y[train])
    confidence = model.predict_proba(X[test]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[test], y[test]), abs=0.05)

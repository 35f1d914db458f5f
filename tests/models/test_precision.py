"""precision="single", against direct solves in double precision."""

import numpy as np
import oracle
import pytest
from helpers import assert_close, class_data, layer_features, linear_data, snapshot

import kforward as kf

SINGLE = {
    "precision": "single",
    "n_layers": 2,
    "n_nodes": 140,
    "random_state": 0,
    "input_scale": None,
}
# A hundred times single precision's rounding.
TOLERANCE = 1e-5


def direct(model, X, Y, weights=None):
    """The mean of the layers' ridge predictions."""
    predictions = []
    for alpha, F in zip(model.alpha_, layer_features(model, X), strict=True):
        theta, offset = oracle.direct_solve(F, Y, alpha, weights, model.fit_intercept)
        predictions.append(F @ theta + offset)
    return np.mean(predictions, axis=0)


@pytest.mark.parametrize("nodes", [5, 123, 124, 125, 160, 200])
@pytest.mark.parametrize("call", [1, 17, 150])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_state_is_ridge(nodes, call, intercept):
    X, Y = linear_data(150, 4, 3)
    weights = np.random.default_rng(0).integers(3, size=len(X))
    model = kf.EdRVFLRegressor(0.5, k=0, fit_intercept=intercept, **{**SINGLE, "n_nodes": nodes})
    for i in range(0, len(X), call):
        model.partial_fit(X[i : i + call], Y[i : i + call], weights[i : i + call])
    assert_close(model.predict(X), direct(model, X, Y, weights), TOLERANCE)


def test_each_row_is_predicted_before_it_is_learned():
    X, Y = linear_data(150, 4, 2)
    model = kf.EdRVFLRegressor(0.5, k=0.6, **SINGLE)
    predictions = model.prequential(X, Y)
    layers = [oracle.direct_stream(F, Y, 0.5, 0.6, 1, None, True) for F in layer_features(model, X)]
    assert_close(predictions, np.mean(layers, axis=0), TOLERANCE)


def test_the_factor_is_learned_in_single_precision():
    """With zero weights in the layer, the features are exact, and only the head can round."""
    X, y = linear_data(200, 130)
    options = {**SINGLE, "n_layers": 1, "n_nodes": 1, "activation": "relu", "weight_scale": 1e-30}
    model = kf.EdRVFLRegressor(0.5, k=0, **options).partial_fit(X, y)
    error = np.abs(model.predict(X) - direct(model, X, y[:, None])[:, 0]).max() / np.abs(y).max()
    assert 1e-10 < error < TOLERANCE


@pytest.mark.parametrize(
    ("size", "weight", "alpha"),
    [(1e40, 1, 1e80), (1e-40, 1, 1e-80), (1, 1e45, 1e45), (1, 1e-45, 1e-45), (1, 1, 1e60)],
)
@pytest.mark.filterwarnings("ignore:The weights of these")
def test_values_beyond_the_range_of_single_precision(size, weight, alpha):
    X, Y = linear_data(150, 110, 2)
    X, weights = size * X, np.full(150, weight)
    options = {**SINGLE, "n_nodes": 30, "activation": "relu", "weight_scale": min(size, 1)}
    model = kf.EdRVFLRegressor(alpha, k=0, **{**options, "n_layers": 1}).partial_fit(X, Y, weights)
    assert_close(model.predict(X), direct(model, X, Y, weights), TOLERANCE)


def test_nearly_equal_columns_are_learned_in_double_precision():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1)) + 1e-6 * rng.normal(size=(200, 130))
    Y = 1e6 * (X[:, 100:101] - X[:, 101:102])
    options = {**SINGLE, "n_layers": 1, "n_nodes": 1, "activation": "relu", "weight_scale": 1e-30}
    model = kf.EdRVFLRegressor(1e-20, k=0, **options).partial_fit(X, Y)
    assert_close(model.predict(X), Y, TOLERANCE)


@pytest.mark.parametrize(
    "options",
    [{}, {"k": "bayes", "batch_size": 20}, {"solver": "woodbury"}, {"forgetting_factor": 0.999}],
)
def test_other_settings_agree_with_double_precision(options):
    X, y = class_data(300)
    single = kf.EdRVFLClassifier(**SINGLE, **options).partial_fit(X, y)
    double = kf.EdRVFLClassifier(**{**SINGLE, "precision": "double"}, **options).partial_fit(X, y)
    assert_close(single.decision_function(X), double.decision_function(X), TOLERANCE)


def test_automatic_alpha_on_targets_without_noise():
    X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    y = np.sin(X[:, 0]) * X[:, 1]
    model = kf.EdRVFLRegressor(k=0, **SINGLE).partial_fit(X, y)
    assert np.abs(model.predict(X) - y).max() < 2e-3


def test_merging_and_a_new_alpha():
    X, Y = linear_data(200, 4, 2)
    halves = [kf.EdRVFLRegressor(5.0, k=0, **SINGLE).fit(X[i::2], Y[i::2]) for i in (0, 1)]
    model = halves[0].merge(halves[1]).set_params(alpha=0.5)
    assert_close(model.predict(X), direct(model, X, Y), TOLERANCE)


def test_what_single_precision_cannot_do_is_refused():
    X, y = linear_data(40)
    model = kf.EdRVFLRegressor(1.0, **SINGLE).fit(X, y)
    before = snapshot(model)
    with pytest.raises(ValueError, match="unlearn cannot be exact with precision='single'"):
        model.unlearn(X[:1], y[:1])
    with pytest.raises(ValueError, match="alpha cannot be lowered this far"):
        model.set_params(alpha=1e-8).predict(X)
    with pytest.raises(ValueError, match="precision changed"):
        model.set_params(alpha=1.0, precision="double").predict(X)
    assert snapshot(model) == before


def test_threads_and_saving_change_no_bit(tmp_path):
    X, y = class_data(200)
    options = {**SINGLE, "n_nodes": 300, "activation": "square"}
    model = kf.EdRVFLClassifier(1.0, **options).partial_fit(X[:100], y[:100])
    model.save(tmp_path / "model.kf")
    loaded = kf.load(tmp_path / "model.kf").set_params(n_jobs=2)
    for each in (model, loaded):
        each.partial_fit(X[100:], y[100:])
    assert snapshot(loaded) == snapshot(model)

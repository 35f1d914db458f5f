"""The random layers, their heads and the input scale."""

import numpy as np
import oracle
import pandas as pd
import pytest
from helpers import (
    ACTIVATIONS,
    assert_close,
    class_data,
    layer_features,
    linear_data,
    load_uci,
    snapshot,
)
from scipy.special import softmax

import kforward as kf

SMALL = {"nodes": "random", "n_layers": 3, "n_nodes": 21, "random_state": 0}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("nodes", [21, 150])
def test_each_layer_is_ridge_on_its_features(activation, nodes):
    X, Y = linear_data(300, 4, 2)
    options = {**SMALL, "n_nodes": nodes, "activation": activation, "input_scale": (0.5, 2.0)}
    model = kf.EdRVFLRegressor(0.5, k=0, **options).fit(X, Y)
    predictions = []
    for layer, F in enumerate(layer_features(model, X)):
        theta, offset = oracle.direct_solve(F, Y, 0.5, intercept=True)
        assert_close(model.coef_[layer], theta.T)
        predictions.append(F @ theta + offset)
    assert_close(model.predict(X), np.mean(predictions, axis=0))


@pytest.mark.parametrize("k", [0.7, "bayes", "bayes-shared"])
@pytest.mark.parametrize("solver", ["sqrt", "woodbury"])
def test_the_papers_network(k, solver):
    X, y = class_data(100)
    options = {"fit_intercept": False, "probability": "softmax", "input_scale": None, **SMALL}
    model = kf.EdRVFLClassifier(30.0, k=k, batch_size=10, solver=solver, **options)
    trace = model.prequential(X[:90], y[:90], return_k=True)[1]
    probabilities = []
    for layer, F in enumerate(layer_features(model, X)):
        _, ks, paper = oracle.paper_stream(F[:90], np.eye(3)[y[:90]], 30.0, k, 10, F[90:])
        assert_close(trace[:, layer], ks)
        assert_close(model.eta(X[90:])[layer], paper.eta)
        probabilities.append(softmax(F @ paper.theta, axis=1))
    assert_close(model.predict_proba(X, X[90:]), np.mean(probabilities, axis=0))  # (71)


def test_order_does_not_matter_once_scale_alpha_and_k_are_fixed():
    X, y = class_data(400)
    order = np.argsort(y)
    models = [kf.EdRVFLClassifier(1.0, k=0.5, input_scale=X[:99], **SMALL) for _ in range(2)]
    shuffled, by_class = models[0].fit(X, y), models[1].fit(X[order], y[order])
    assert_close(by_class.decision_function(X), shuffled.decision_function(X))
    assert_close(by_class.predict_proba(X), shuffled.predict_proba(X))


def test_squares_of_squares_stay_finite():
    X, y = linear_data(60, 3)
    X[7] = 1e90
    options = {**SMALL, "n_layers": 5, "activation": "square", "input_scale": None}
    model = kf.EdRVFLRegressor(1.0, **options).fit(X, y)
    assert np.isfinite(model.predict(X)).all()


def test_five_rows_and_almost_no_penalty():
    X, y = linear_data(5, 3)
    models = [
        kf.EdRVFLRegressor(1e-12, k=0, nodes="random", n_nodes=100, random_state=0)
        for _ in range(2)
    ]
    for i in range(5):
        models[0].partial_fit(X[i : i + 1], y[i : i + 1])
    unseen = linear_data(20, 3, seed=1)[0]
    assert_close(models[0].predict(unseen), models[1].fit(X, y).predict(unseen))
    assert_close(models[0].predict(X), y)


def test_each_layer_takes_its_share_of_the_evidences_alpha():
    X, y = linear_data(300, noise=2)
    model = kf.EdRVFLRegressor(**SMALL).fit(X, y)
    for alpha, F in zip(3 * model.alpha_, layer_features(model, X), strict=True):
        costs = [oracle.evidence_cost(F, y, alpha * ratio, True) for ratio in (0.85, 1, 1.15)]
        assert np.argmin(costs) == 1


@pytest.mark.parametrize("options", [{"k": "bayes"}, {"solver": "woodbury"}])
def test_alpha_is_a_constant_where_it_cannot_be_chosen(options):
    model = kf.EdRVFLClassifier(**SMALL, **options).fit(*class_data())
    assert model.alpha_.tolist() == [0.21] * 3


def test_the_ways_to_give_the_input_scale():
    X, y = linear_data(80, 3)
    X = X * [1, 1e3, 1e-3] + [0, 1e6, 5]
    frame = pd.DataFrame(X, columns=list("abc"))
    backwards = frame[list("cba")]
    for given in ((X.mean(0), X.std(0)), X, backwards, (backwards.mean(), backwards.std(ddof=0))):
        centre, scale = kf.EdRVFLRegressor(input_scale=given, **SMALL).fit(frame, y).input_scale_
        np.testing.assert_allclose([centre, scale], [X.mean(0), X.std(0)], rtol=1e-10)


def test_the_warm_up_takes_the_scale_and_then_lets_the_rows_go():
    X, y = linear_data(100, 3)
    X[:, 2] = 7.25
    model = kf.EdRVFLRegressor(1.0, k=0.5, n_warmup=60, **SMALL).partial_fit(X[:59], y[:59])
    assert model._state.export().arrays["warmup.held"].shape[0] == 59
    model.partial_fit(X[59:], y[59:])
    assert model._state.export().arrays["warmup.held"].size == 0
    centre, scale = model.input_scale_
    assert_close(centre, X[:60].mean(0))
    assert_close(scale, [*X[:60, :2].std(0), X[:60, :2].std(0).max()])
    given = kf.EdRVFLRegressor(1.0, k=0.5, input_scale=(centre, scale), **SMALL).fit(X, y)
    assert_close(model.predict(X), given.predict(X))


def test_units_of_the_columns_do_not_matter():
    X, y = class_data()
    raw = X * [1e-6, 1, 1e6, 3] + [0, -40, 1e7, 0]
    scores = [kf.EdRVFLClassifier(**SMALL).fit(x, y).decision_function(x) for x in (X, raw)]
    assert_close(*scores)


@pytest.mark.parametrize(
    "change", [{"n_nodes": 5}, {"random_state": 1}, {"input_scale": 2.0}, {"activation": "relu"}]
)
def test_the_layers_cannot_change_mid_stream(change):
    X, y = linear_data()
    model = kf.EdRVFLRegressor(input_scale=None, **SMALL).fit(X, y)
    before = snapshot(model)
    with pytest.raises(ValueError, match=f"{next(iter(change))} changed"):
        model.set_params(**change).partial_fit(X, y)
    assert snapshot(model) == before


@pytest.mark.full_size
@pytest.mark.parametrize(("name", "least_accuracy"), [("letters", 0.9036), ("pendigits", 0.9351)])
@pytest.mark.parametrize("by_class", [False, True])
def test_defaults_are_accurate_and_calibrated(name, least_accuracy, by_class):
    X, y = load_uci(name)
    train, test = np.split(np.random.default_rng(0).permutation(len(X)), [len(X) * 3 // 4])
    if by_class:
        train = train[np.argsort(y[train], kind="stable")]
    model = kf.EdRVFLClassifier(random_state=0, n_jobs=-1).partial_fit(X[train], y[train])
    probabilities = model.predict_proba(X[test])
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y[test]
    bins = np.minimum((15 * confidence).astype(int), 14)
    assert np.abs(np.bincount(bins, confidence - right)).sum() / len(test) <= 0.05
    assert right.mean() >= least_accuracy  # Four points below the paper.


def test_weightless_rows_do_not_use_up_the_warm_up():
    X, y = linear_data(100, 3)
    model = kf.EdRVFLRegressor(n_warmup=30, **SMALL).partial_fit(50 * X, y, np.arange(100) >= 60)
    assert_close(model.input_scale_[1], 50 * X[60:90].std(axis=0))

"""kforward.river."""

import importlib
import pickle
import random
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, class_data, linear_data
from oracle import direct_solve, direct_stream

import kforward as kf

pytest.importorskip("river")
from river import checks, compose, datasets, evaluate, metrics, preprocessing

SMALL = {"n_nodes": 16, "n_layers": 2, "n_warmup": 20, "random_state": 0}


def as_dicts(X, keys="abcdefgh"):
    """Zeros become absent keys."""
    return [
        {key: value for key, value in zip(keys, row, strict=False) if value} for row in X.tolist()
    ]


def learned(model, rows, y):
    for x, target in zip(rows, y, strict=True):
        model.learn_one(x, target)
    return model


def staggered(n=90):
    """The first rows are empty, columns begin at different times, and a third of cells are 0."""
    X, y = linear_data(n, 5)
    X[np.random.default_rng(1).random(X.shape) < 0.3] = 0
    for column, start in enumerate([40, 3, 3, 70, 20]):
        X[:start, column] = 0
    return X, y + 5


def trump_network():
    """A network's keys are fixed, so it is given all that river's checks use."""
    keys = [*next(iter(datasets.TrumpApproval()))[0], *"abc"]
    return kf.river.Regressor(kf.EdRVFLRegressor(**SMALL), keys)


@pytest.mark.parametrize("make", [kf.river.Regressor, kf.river.Classifier, trump_network])
def test_rivers_own_checks(make):
    random.seed(0)
    model = make()
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize("keys", ["abcde", [3, "x", (1, 2), 0.5, None]])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("solver", ["sqrt", "woodbury"])
def test_features_that_come_and_go_count_as_zero(keys, intercept, solver):
    X, y = staggered()
    model = kf.river.Regressor(
        kf.ForwardRegressor(2.0, k=0, fit_intercept=intercept, solver=solver)
    )
    predictions = []
    for x, target in zip(as_dicts(X, keys), y, strict=True):
        predictions.append(model.predict_one(x))
        model.learn_one(x, target)
    assert_close(predictions, direct_stream(X, y, 2.0, 0, intercept=intercept)[:, 0])
    order = [list(keys).index(key) for key in model.features_]
    assert_close(model.estimator_.coef_, direct_solve(X, y, 2.0, intercept=intercept)[0][order, 0])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": "bayes"},
        {"forgetting_factor": 0.995},
        {"forgetting_factor": "auto"},
        {"alpha": "auto"},
    ],
    ids=str,
)
def test_growing_equals_having_had_the_columns(options):
    X, y = staggered()
    rows = as_dicts(X)
    model = learned(kf.river.Regressor(kf.ForwardRegressor(**options)), rows, y)
    whole = kf.ForwardRegressor(**options).partial_fit(X, y)
    if "alpha" in options:  # When λ is chosen depends on the width, so give both the same.
        for estimator in (whole, model.estimator_):
            estimator.set_params(alpha=3.0, k=1)
    assert_close([model.predict_one(x) for x in rows], whole.predict(X))


def test_growing_far_with_automatic_forgetting():
    """Wide models run fewer factors side by side."""
    model = kf.river.Regressor(kf.ForwardRegressor(0.01, forgetting_factor="auto"))
    for _ in range(3):
        for key in range(40):
            model.learn_one({key: 1.0}, float(key))
    resumed = pickle.loads(pickle.dumps(model))
    assert resumed.predict_one({39: 1.0}) == pytest.approx(39, abs=1)


def test_an_unknown_key_is_ignored_and_then_learned():
    model = kf.river.Regressor()
    assert model.predict_one({"x": 1}) == 0
    model.learn_one({"x": 1}, 2)
    before = pickle.dumps(model)
    assert model.predict_one({"x": 3, "y": 2}) == 2
    assert pickle.dumps(model) == before
    learned(model, [{"x": 1, "y": i % 5} for i in range(200)], [2 + i % 5 for i in range(200)])
    assert model.predict_one({"x": 1, "y": 4}) == pytest.approx(6, abs=0.05)


def test_weights():
    X, y = linear_data(30, 3)
    w = np.arange(30) % 4
    model = kf.river.Regressor(kf.ForwardRegressor(1.0))
    for x, target, weight in zip(as_dicts(X), y, w, strict=True):
        model.learn_one(x, target, w=weight)
    assert_close(model.estimator_.coef_, direct_solve(X, y, 1.0, w, True)[0][:, 0])


@pytest.mark.parametrize("rows", [0, 5])
@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ({"a": [1, 2]}, 1, "for 'a'"),
        ({"a": 1, "new": None}, 1, "missing value.*'new'"),
        ({"a": float("inf")}, 1, "infinity.*'a'"),
        ({"new": 1}, float("nan"), "y has NaN"),
    ],
)
def test_a_bad_row_changes_nothing(rows, x, y, message):
    model = learned(kf.river.Regressor(), [{"a": i, "b": 1} for i in range(rows)], range(rows))
    before = pickle.dumps(model.estimator_._state and model.estimator_), model.features_
    with pytest.raises(ValueError, match=message):
        model.learn_one(x, y)
    assert (pickle.dumps(model.estimator_._state and model.estimator_), model.features_) == before


@pytest.mark.parametrize("key", ["a", "new"])
def test_a_model_that_began_with_numbers_refuses_text_by_its_key(key):
    with pytest.raises(ValueError, match=f"'red' for '{key}'"):
        learned(kf.river.Regressor(), [{"a": 1}, {"a": 2, key: "red"}], [1, 2])


def test_rows_with_text_are_encoded_by_the_estimator():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60), "shop": np.repeat(["n", "s", "e"], 20)})
    y, rows = frame.x + 3 * (frame.shop == "e"), frame.to_dict("records")
    single, many = (kf.river.Regressor(kf.ForwardRegressor(2.0, k=0)) for _ in range(2))
    assert single.predict_one(rows[0]) == many.predict_many(frame)[0] == 0
    learned(single, rows, y)
    many.learn_many(frame[:30], y[:30])
    many.learn_many(frame[30:], y[30:])
    hot = pd.get_dummies(frame, dtype=float).to_numpy()
    theta, offset = direct_solve(hot, y.to_numpy(), 2.0, None, True)
    for model in (single, many, kf.river.Regressor(many.estimator_)):
        assert_close(model.predict_many(frame), (hot @ theta + offset)[:, 0])
        assert_close([model.predict_one(row) for row in rows], (hot @ theta + offset)[:, 0])
    classifier = learned(kf.river.Classifier(), rows, frame.shop)
    assert classifier.predict_proba_one(rows[-1])["e"] > 0.5


def test_skipped_rows_add_no_column():
    model = kf.river.Classifier(kf.ForwardClassifier(on_missing="skip"))
    learned(model, [{"z": None}, {"a": 1}, {"a": 2, "b": None}], "pqr")
    assert model.features_ == ["a"]
    assert model.predict_proba_one({"a": 1}) == {"q": 1.0}
    assert model.predict_proba_one({"a": None}) == {}
    assert model.predict_many(pd.DataFrame({"a": [1, None]})).isna().tolist() == [False, True]


def test_a_network_refuses_new_keys_unless_they_were_listed():
    X, y = staggered()
    network, rows = kf.EdRVFLRegressor(**SMALL), as_dicts(X)
    with pytest.raises(ValueError, match=r"first x is empty.*features="):
        kf.river.Regressor(network).learn_one({}, 1)
    with pytest.raises(ValueError, match=r"new keys \['b'\].*features="):
        learned(kf.river.Regressor(network), [{"a": 1}, {"b": 1}], [1, 2])
    model = learned(kf.river.Regressor(network, list("abcde")), rows, y)
    assert not hasattr(network, "coef_")
    assert_close([model.predict_one(x) for x in rows], network.partial_fit(X, y).predict(X), 1e-7)


def test_a_saved_estimator_resumes_by_name(tmp_path):
    X, y = staggered()
    rows = as_dicts(X)
    model = learned(kf.river.Regressor(), rows[:50], y[:50])
    model.estimator_.save(tmp_path / "model.kf")
    resumed = learned(kf.river.Regressor(kf.load(tmp_path / "model.kf")), rows[50:], y[50:])
    learned(model, rows[50:], y[50:])
    assert [resumed.predict_one(x) for x in rows] == [model.predict_one(x) for x in rows]


@pytest.mark.parametrize(
    ("estimator", "features", "message"),
    [
        (kf.ForwardClassifier(), None, "must be a kforward regressor"),
        (kf.ForwardRegressor, None, "must be a kforward regressor"),
        (kf.ForwardRegressor(prior_coef=[1, 2]), None, "prior_coef.*features="),
        (kf.ForwardRegressor().fit([[1, 2]], [1]), None, "unnamed.*features="),
        (kf.ForwardRegressor().fit([[1, 2]], [1]), ["a"], "2 in all"),
        (kf.ForwardRegressor().fit(pd.DataFrame({"a": [1], "b": [1]}), [1]), ["b", "a"], "learned"),
        (None, ["a", "a"], "distinct"),
    ],
)
def test_columns_are_never_guessed(estimator, features, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kf.river.Regressor(estimator, features)


def test_a_prior_follows_the_listed_features():
    model = kf.river.Regressor(kf.ForwardRegressor(prior_coef=[1, 10]), ["z", "a"])
    assert model.predict_one({"a": 2, "z": 3}) == 23
    learned(model, [{"a": 1}, {}], [10, 0])
    with pytest.raises(ValueError, match=r"'new'.*prior_coef"):
        model.learn_one({"new": 1}, 0)
    assert model.predict_one({"a": 2, "z": 3}) == pytest.approx(23)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_dataframes(library):
    X, y = class_data(60, 3)
    y = np.array(["u", "v", "w"])[y]
    frame = library(dict(zip("cab", X.T, strict=True)))
    model = kf.river.Classifier()
    assert len(model.predict_many(frame)) == 60
    model.learn_many(frame[["c"]][:20], y[:20])
    model.learn_many(frame[20:], y[20:])
    seen = X.copy()
    seen[:20, 1:] = 0
    whole = kf.ForwardClassifier().fit(seen, y)
    assert list(model.predict_many(frame)) == list(whole.predict(X))
    probabilities = model.predict_proba_many(frame)
    assert (type(probabilities), list(probabilities.columns)) == (library, ["u", "v", "w"])
    assert np.abs(probabilities.to_numpy().sum(axis=1) - 1).max() < 1e-12
    assert list(np.array(["u", "v", "w"])[probabilities.to_numpy().argmax(1)]) == list(
        whole.predict(X)
    )


def test_progressive_validation_scores_what_prequential_predicts():
    stream = list(datasets.TrumpApproval())
    X, y = pd.DataFrame([x for x, _ in stream]), np.array([y for _, y in stream])
    estimator = kf.ForwardRegressor(forgetting_factor="auto")
    score = evaluate.progressive_val_score(stream, kf.river.Regressor(estimator), metrics.MAE())
    assert score.get() == pytest.approx(np.abs(estimator.prequential(X, y) - y).mean(), rel=1e-6)


def test_in_pipelines():
    encoder = compose.Select("size") + (compose.Select("colour") | preprocessing.OneHotEncoder())
    prices = {"red": 1, "green": 5, "blue": -3}
    rows = [{"size": i % 7, "colour": list(prices)[i % (2 if i < 100 else 3)]} for i in range(400)]
    model = learned(
        encoder | kf.river.Regressor(), rows, [x["size"] + prices[x["colour"]] for x in rows]
    )
    assert model.predict_one({"size": 2, "colour": "blue"}) == pytest.approx(-1, abs=0.1)

    for metric, least in ((metrics.Accuracy(), 0.85), (metrics.ROCAUC(), 0.9)):
        model = preprocessing.StandardScaler() | kf.river.Classifier()
        assert (
            evaluate.progressive_val_score(datasets.Phishing().take(400), model, metric).get()
            > least
        )


def test_without_river_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "river", None)
    monkeypatch.delitem(sys.modules, "kforward.river")
    with pytest.raises(ImportError, match=r'pip install "\.\[river\]"'):
        importlib.import_module("kforward.river")

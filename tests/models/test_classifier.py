"""Labels, scores and probabilities, for the linear classifier and the network alike."""

import datetime
import enum
import pickle
from functools import partial

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, class_data, snapshot
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import accuracy_score

import kforward as kf

both = pytest.mark.parametrize(
    "make",
    [kf.ForwardClassifier, partial(kf.EdRVFLClassifier, n_nodes=24, n_warmup=50, random_state=0)],
    ids=["linear", "network"],
)
X, y = class_data()


class Animal(str, enum.Enum):
    CAT, COW, DOG = "cat", "cow", "dog"


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5.0}])
def test_ridge_style_equals_scikit_learn(classes, class_weight):
    X, y = class_data(classes=classes)
    ours = kf.ForwardClassifier(3.0, k=0, class_weight=class_weight).fit(X, y)
    theirs = RidgeClassifier(3.0, class_weight=class_weight).fit(X, y)
    # scikit-learn's targets are ±1 where ours are 0 and 1.
    scores = ours.decision_function(X)
    assert_close(scores if classes == 2 else 2 * scores - 1, theirs.decision_function(X))
    assert_close(scores.reshape(len(X), -1), X @ ours.coef_.T + ours.intercept_)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("k", [0.5, "bayes"])
@pytest.mark.parametrize("solver", ["sqrt", "woodbury"])
def test_late_classes_follow_the_papers_recursion(k, solver):
    order = np.argsort(-y, kind="stable")
    rows, labels = X[order], y[order]
    paper = oracle.paper_stream(rows, np.eye(3)[labels], 20.0, k, 3, X[:3])[2]
    model = kf.ForwardClassifier(20.0, k=k, fit_intercept=False, batch_size=None, solver=solver)
    for i in range(0, len(X), 3):
        model.partial_fit(rows[i : i + 3], labels[i : i + 3])
    assert_close(model.decision_function(X, X[:3]), X @ paper.theta)


@both
def test_one_class_is_enough_and_more_may_come(make):
    model = make()
    assert model.predict_one([0.0]) is None
    model.partial_fit([[0.0]], ["b"])
    assert model.predict([[9.0]]).tolist() == ["b"]
    assert model.predict_proba([[9.0]]).tolist() == [[1.0]]
    for x, label in [(0.1, "b"), (5.0, "c"), (-5.0, "a")]:
        model.partial_fit([[x]], [label])
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict([[-5.0], [5.0]]).tolist() == ["a", "c"]


@both
@pytest.mark.parametrize(
    "names",
    [
        ["ant", "b", "caterpillar"],
        [-1, 2**62, 0],
        [2.0, 1.0, -7.0],
        [b"x", b"y", b"zz"],
        [("a", 1), ("a", 2), ("b", 0)],
        [1, "1", (1,)],
        [True, "maybe", False],
        list(Animal),
        [b"a", b"a\0", b"b"],
        [2**63 + 1, 2**63 + 2, 5],
        [2**60 + 1, 2**63 + 7, -1],
        [np.uint64(2**60 + 1), np.uint64(2**60 + 2), -5],
        [datetime.date(2020, 1, day) for day in (3, 2, 1)],
        list(np.array(["2021", "2020", "2022"], "M8[ns]")),
    ],
    ids=repr,
)
def test_labels_of_any_type(make, names):
    labels = [names[c] for c in y]
    expected = [names[c] for c in make().fit(X, y).predict(X)]
    whole, single = make().fit(X, labels), make()
    assert list(pickle.loads(pickle.dumps(whole)).predict(X)) == expected
    assert [whole.predict_one(x) for x in X] == expected
    for x, label in zip(X, labels, strict=True):
        single.learn_one(x, label)
    assert list(single.classes_) == list(whole.classes_)


@pytest.mark.parametrize(
    "series", [pd.Series, pl.Series, pd.Categorical, partial(pl.Series, dtype=pl.Categorical)]
)
def test_labels_in_series_with_gaps(series):
    labels = [None, *"abc" * 79, None, "a"]
    with pytest.raises(ValueError, match=r"y has no label at row 0.*on_missing"):
        kf.ForwardClassifier().fit(X, series(labels))
    model = kf.ForwardClassifier(on_missing="skip").fit(X, series(labels))
    assert (model.classes_.tolist(), model.n_samples_seen_) == (["a", "b", "c"], 238)


@both
@pytest.mark.parametrize(
    ("labels", "message"),
    [([7, None], "no label at row 1"), ([7, 0.5], "continuous.*row 1"), ([7, {}], "cannot be a")],
)
def test_bad_labels_change_nothing(make, labels, message):
    model = make().fit(X, y)
    before = snapshot(model)
    with pytest.raises((ValueError, TypeError), match=message):
        model.partial_fit(X[:2], labels)
    with pytest.raises((ValueError, TypeError), match=message.replace("row 1", "row 0")):
        model.learn_one(X[0], labels[1])
    assert snapshot(model) == before


@both
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"probability": "softmax"}])
def test_prequential_never_names_a_class_before_it_arrives(make, options):
    order = np.argsort(y, kind="stable")
    rows, labels = X[order], y[order]
    single, expected = make(**options), []
    for x, label in zip(rows, labels, strict=True):
        expected.append(single.predict_one(x))
        single.learn_one(x, label)
    predictions = make(**options).prequential(rows, labels)
    assert predictions.tolist() == [-1, *expected[1:]]
    assert expected[0] is None
    assert (predictions[1:] <= labels[:-1]).all()
    assert accuracy_score(labels, predictions) == np.mean(np.array(expected) == labels)


@pytest.mark.parametrize(
    ("labels", "gap"),
    [
        ([3, 4], -1),
        ([-1, 1], -2),
        ([True, False], -1),
        (["a", "b"], ""),
        (["", "b"], None),
        ([(1,), (2,)], None),
    ],
)
def test_no_label_yet_is_never_a_class(labels, gap):
    assert kf.ForwardClassifier().prequential(X[:2], labels).tolist() == [gap, labels[0]]


@both
def test_declared_classes_wait_for_their_rows(make):
    model = make().partial_fit(X, y, classes=[5, 0, -1])
    plain = make().partial_fit(X, y)
    assert model.classes_.tolist() == [-1, 0, 1, 2, 5]
    assert (model.predict_proba(X)[:, [0, 4]] == 0).all()
    assert_close(model.decision_function(X)[:, 1:4], plain.decision_function(X))
    assert_close(model.predict_proba(X)[:, 1:4], plain.predict_proba(X))
    assert np.isfinite(model.decision_function(X)).all()


@both
def test_classes_are_declared_by_a_call_whose_rows_are_all_skipped(make):
    model = make().set_params(on_missing="skip").partial_fit(X, y)
    before = model.predict_proba(X)
    model.partial_fit(np.full_like(X[:2], np.nan), [7, 7], classes=[5])
    assert model.classes_.tolist() == [0, 1, 2, 5]
    assert model.n_samples_seen_ == len(X)
    assert_close(model.predict_proba(X), np.column_stack([before, np.zeros(len(X))]))


@both
@pytest.mark.parametrize("probability", ["calibrated", "softmax"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 9.0}])
@pytest.mark.parametrize("lookahead", ["row", None, X[:9]], ids=["row", "none", "batch"])
def test_scores_and_probabilities_rank_alike(make, probability, class_weight, lookahead):
    rows, labels = class_data(classes=6)
    model = make(probability=probability, class_weight=class_weight).fit(rows, labels)
    scores = model.decision_function(3 * rows, lookahead)
    probabilities = model.predict_proba(3 * rows, lookahead)
    np.testing.assert_array_equal(scores.argsort(axis=1), probabilities.argsort(axis=1))
    np.testing.assert_array_equal(model.predict(3 * rows, lookahead), scores.argmax(axis=1))
    assert_close(probabilities.sum(axis=1), np.ones(len(rows)))


def test_class_weights_on_a_stream():
    model = kf.ForwardClassifier(1.0, class_weight={1: 3.0})
    for x, label in zip(X, y, strict=True):
        model.learn_one(x, label)
    assert_close(model.coef_, kf.ForwardClassifier(1.0).fit(X, y, np.where(y == 1, 3, 1)).coef_)
    balanced = kf.ForwardClassifier(1.0, class_weight="balanced").fit(X, y)
    for call in (lambda: balanced.partial_fit(X, y), lambda: balanced.learn_one(X[0], 0)):
        with pytest.raises(ValueError, match=r"class_weight='balanced'.*only in fit"):
            call()


def test_calibration_outlives_a_class_that_has_faded():
    rows, labels = class_data(80_000, classes=2)
    plain = kf.ForwardClassifier(k=0, forgetting_factor=0.99).fit(rows, labels)
    faded = kf.ForwardClassifier(k=0, forgetting_factor=0.99).fit(rows, np.r_[2, labels[1:]])
    confidences = [model.predict_proba(rows[:500]).max(axis=1).mean() for model in (plain, faded)]
    assert confidences[1] == pytest.approx(confidences[0], abs=0.01)


@pytest.mark.parametrize("order", ["mixed", "sorted"])
@pytest.mark.parametrize("options", [{}, {"forgetting_factor": 0.99}, {"alpha": 1.0, "k": 1}])
def test_row_by_row_the_calibration_lags_little_and_asking_changes_nothing(order, options):
    X, y = class_data(900, 70, 4)
    X += 6 * np.random.default_rng(1).normal(size=X.shape)
    rows = np.argsort(y, kind="stable") if order == "sorted" else np.arange(900)
    X, y = X[rows], y[rows]
    asked, quiet, lagging = kf.ForwardClassifier(**options), kf.ForwardClassifier(**options), []
    for place, (x, label) in enumerate(zip(X, y, strict=True)):
        known = asked.predict_proba_one(x)
        lagging.append([known.get(c, 0) for c in range(4)])
        asked.learn_one(x, label)
        quiet.learn_one(x, label)
        quiet = pickle.loads(pickle.dumps(quiet)) if place % 97 == 0 else quiet
    assert snapshot(asked) == snapshot(quiet)
    whole = kf.ForwardClassifier(**options).prequential(X, y, return_proba=True)[1]
    assert_close(whole[1:], lagging[1:])
    current = kf.ForwardClassifier(**options).partial_fit(X, y)
    np.testing.assert_array_equal(asked.predict(X), current.predict(X))
    assert np.abs(asked.predict_proba(X) - current.predict_proba(X)).mean() < 0.02

"""relabel, rename_classes and drop_classes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from embedding_oracle import embeddings
from helpers import assert_close, snapshot
from sklearn.base import clone

import kforward as kf

RANDOM = {"n_layers": 2, "n_nodes": 16, "k": 0, "random_state": 0}
MODELS = {
    "linear": kf.ForwardClassifier(2.0, k=0.5),
    "weighed": kf.ForwardClassifier(2.0, k=0, class_weight={"a": 2.0, "c": 0.5}),
    "network": kf.EdRVFLClassifier(2.0, input_scale=None, **RANDOM),
    "bytes": kf.EdRVFLClassifier(2.0, input_scale=None, precision="int8", **RANDOM),
    "warming_up": kf.EdRVFLClassifier(n_nodes=32, random_state=0),
    "weighed_warming_up": kf.EdRVFLClassifier(
        n_nodes=32, random_state=0, class_weight={"a": 2.0, "c": 0.5}
    ),
    "held": kf.EmbeddingClassifier(256, random_state=0),
    "summed": kf.EmbeddingClassifier(64, random_state=0, class_weight={"a": 2.0}),
}
each_model = pytest.mark.parametrize("name", MODELS)


def rows():
    X, y = embeddings(120, 4, 8)
    return X, np.array(list("abcd"), dtype=object)[y]


def assert_same(model, expected, X):
    assert model.classes_.tolist() == expected.classes_.tolist()
    assert model.n_samples_seen_ == expected.n_samples_seen_
    for own in model, pickle.loads(pickle.dumps(model)):
        assert_close(own.decision_function(X), expected.decision_function(X), 1e-8)
    assert [*map(model.predict_one, X[:9])] == expected.predict(X[:9]).tolist()


@each_model
@pytest.mark.parametrize("has_predicted", [False, True])
@pytest.mark.parametrize("edit", ["one", "some", "new_class", "empties_a_class", "all"])
def test_relabelling_equals_learning_the_right_labels(name, has_predicted, edit):
    X, y = rows()
    places, labels = {
        "one": ([7], ["b" if y[7] == "a" else "a"]),
        "some": ([3, 50, 51], y[[9, 10, 11]]),
        "new_class": ([4, 5], ["new", "a"]),
        "empties_a_class": (np.flatnonzero(y == "b"), "d"),
        "all": (np.arange(120), np.roll(y, 1)),
    }[edit]
    right = y.copy()
    right[places] = labels
    model = clone(MODELS[name]).partial_fit(X[:110], y[:110])
    if has_predicted:
        model.predict_proba(X)
    model.partial_fit(X[110:], y[110:])
    if has_predicted:
        model.predict_proba(X)
    assert model.relabel(X[places], y[places], labels) is model
    assert_same(model, clone(model).partial_fit(X, right), X)


@pytest.mark.parametrize("name", ["held", "summed"])
def test_relabelling_keeps_the_solution_and_the_thresholds_follow(name):
    X, y = rows()
    model = clone(MODELS[name]).fit(X, y)
    model.is_known(X)
    core, right = model._state.core, y.copy()
    for row in 0, 1, 2:
        right[row] = "b" if y[row] == "a" else "a"
        model.relabel(X[[row]], y[row], right[row]).predict(X[:1])
    assert model._state.core is core
    expected = clone(model).fit(X, right)
    assert_close(model.predict_proba(X), expected.predict_proba(X), 1e-8)
    assert_close(*(each._describe("familiarities")[0] for each in (model, expected)), 1e-8)


@each_model
def test_relabelling_takes_the_weights_and_skips_what_was_skipped(name):
    X, y = rows()
    weights, right = np.arange(120) % 3.0, y.copy()
    X[4, 0], right[:6] = np.nan, "c"
    model = clone(MODELS[name]).set_params(on_missing="skip").partial_fit(X, y, weights)
    model.relabel(X[:6], y[:6], "c", weights[:6])
    assert_same(model, clone(model).partial_fit(X, right, weights), X[5:])


def test_relabelling_raw_rows_leaves_their_categories():
    X, y = rows()
    frame = pd.DataFrame(
        {"x": X[:, 0], "shop": ["only"] + ["north", "south", "east"] * 39 + ["a"] * 2}
    )
    right = np.r_[["c", "c"], y[2:]]
    model = kf.ForwardClassifier(1.0, k=0).partial_fit(frame, y)
    model.relabel(frame[:2], y[:2], right[:2])
    expected = clone(model).partial_fit(frame, right)
    assert_close(model.decision_function(frame), expected.decision_function(frame))


@pytest.mark.parametrize(
    ("cells", "pattern"), [({"x": np.nan}, "has a gap"), ({"shop": "west"}, "'west' in more rows")]
)
def test_relabelling_refuses_raw_rows_whose_features_are_not_the_learned_ones(cells, pattern):
    X, y = rows()
    frame = pd.DataFrame({"x": X[:, 0], "shop": ["north", "south", "east"] * 40})
    frame.loc[5, "x"] = np.nan
    model = kf.ForwardClassifier(1.0, k=0, on_missing="fill").partial_fit(frame, y)
    before = snapshot(model)
    with pytest.raises(ValueError, match=pattern):
        model.relabel(frame[5:6].assign(**{"x": 1.0} | cells), y[5], "new")
    assert snapshot(model) == before


def test_a_network_with_learned_nodes_hears_the_correction():
    X, y = embeddings(1500, 4, 8, noise=0.3)
    wrong = np.flatnonzero(y == 0)[100:]
    given = y.copy()
    given[wrong] = 1
    model = kf.EdRVFLClassifier(n_nodes=128, random_state=0).fit(X, given)
    assert model.score(X, y) < 0.85
    assert model.relabel(X[wrong], 1, 0).score(X, y) > 0.97


@each_model
def test_a_refused_edit_changes_nothing(name):
    X, y = rows()
    model = clone(MODELS[name]).fit(X, y)
    before, answers = snapshot(model), model.predict_proba(X)
    for pattern, edit in {
        "never learned": lambda: model.relabel(X[:1], "z", "a"),
        "has 1 rows, but X has 2": lambda: model.relabel(X[:2], y[:2], ["a"]),
        "no label": lambda: model.relabel(X[:1], y[:1], None),
        "features": lambda: model.relabel(X[:1, :3], y[:1], "a"),
        "more rows of a class|not learned": lambda: model.relabel(X, "a", "new"),
        "'z': it is not among": lambda: model.rename_classes({"a": "x", "z": "y"}),
        "takes a dict": lambda: model.rename_classes(["a"]),
        "has no label": lambda: model.rename_classes({"a": None}),
        "'y': it is not among": lambda: model.drop_classes(["a", "y"]),
        "every class": lambda: model.drop_classes(model.classes_),
    }.items():
        with pytest.raises(ValueError, match=pattern):
            edit()
        assert snapshot(model) == before, pattern
        np.testing.assert_array_equal(model.predict_proba(X), answers)


@pytest.mark.parametrize("name", ["held", "warming_up"])
def test_a_model_that_holds_its_rows_refuses_a_wrong_old_label(name):
    X, y = rows()
    model = clone(MODELS[name]).fit(X, y)
    with pytest.raises(ValueError, match=r"Cannot take back.*not learned"):
        model.relabel(X[y == "a"][:1], "b", "c")


def test_what_cannot_unlearn_cannot_relabel_and_pending_labels_come_first():
    X, y = rows()
    with pytest.raises(ValueError, match=r"relabel.*forgetting"):
        kf.ForwardClassifier(forgetting_factor=0.99).fit(X, y).relabel(X[:1], y[:1], "a")
    model = kf.ForwardClassifier()
    model.prequential(X, y, delay=5)
    for edit in lambda: model.relabel(X[:1], y[:1], "a"), lambda: model.drop_classes("a"):
        with pytest.raises(ValueError, match="pending"):
            edit()
    expected = pickle.loads(pickle.dumps(model)).learn_pending().decision_function(X)
    assert_close(model.rename_classes({"d": "z"}).learn_pending().decision_function(X), expected)


@each_model
@pytest.mark.parametrize("names", [{"a": "zebra"}, {"a": "b", "b": "a"}, {"a": 7, "c": (1, 2)}])
def test_renaming_equals_learning_the_new_names(name, names):
    X, y = rows()
    model = clone(MODELS[name]).partial_fit(X[:100], y[:100])
    model.predict_one(X[0])
    new = [names.get(label, label) for label in y]
    model.rename_classes(names).partial_fit(X[100:], new[100:])
    weights = MODELS[name].class_weight
    assert model.class_weight == (weights and {names.get(c, c): w for c, w in weights.items()})
    assert_same(model, clone(model).partial_fit(X, new), X)


@each_model
@pytest.mark.parametrize("names", [{"b": "d"}, {"b": "x", "d": "x", "a": "b"}])
@pytest.mark.parametrize("has_predicted", [False, True])
def test_classes_that_get_one_label_become_one(name, names, has_predicted):
    X, y = rows()
    model = clone(MODELS[name]).partial_fit(X[:100], y[:100])
    if has_predicted:
        model.predict_proba(X)
    model.partial_fit(X[100:102], y[100:102])
    new = [names.get(label, label) for label in y]
    model.rename_classes(names).partial_fit(X[102:], new[102:])
    expected = clone(model).partial_fit(X, new)
    assert_same(model, expected, X)
    assert_close(model.predict_proba(X), expected.predict_proba(X), 1e-8)
    assert_close(*(each._describe("noise")[0] for each in (model, expected)), 1e-8)
    assert_same(model.unlearn(X[:9], new[:9]), clone(model).partial_fit(X[9:], new[9:]), X)


@pytest.mark.parametrize("name", ["held", "warming_up"])
def test_dropping_a_class_whose_rows_are_held_erases_them(name):
    X, y = rows()
    model = clone(MODELS[name]).partial_fit(X, y)
    model.predict(X)
    assert_same(model.drop_classes("b"), clone(model).partial_fit(X[y != "b"], y[y != "b"]), X)


@pytest.mark.parametrize("name", ["linear", "weighed", "network", "bytes", "summed"])
def test_dropping_a_summed_class_keeps_the_others_weights_and_the_model_goes_on(name):
    X, y = rows()
    model = clone(MODELS[name]).partial_fit(X[:100], y[:100]).drop_classes({"b"})
    later = np.flatnonzero(y != "b")[-12:]
    model = pickle.loads(pickle.dumps(model)).partial_fit(X[later], y[later])
    whole = clone(model).partial_fit(X[:100], y[:100]).partial_fit(X[later], y[later])
    assert model.classes_.tolist() == ["a", "c", "d"]
    assert_close(np.asarray(model.coef_), np.asarray(whole.coef_)[..., [0, 2, 3], :])
    assert_close(model.predict_proba(X).sum(axis=1), np.ones(120))
    assert model.unlearn(X[later], y[later]).n_samples_seen_ == 100
    assert model.partial_fit(X[:1], ["b"]).classes_.tolist() == list("abcd")


@each_model
def test_a_dropped_label_is_gone_from_the_file(name, tmp_path):
    X, y = rows()
    y[y == "b"] = "confidential"
    model = clone(MODELS[name]).set_params(class_weight={"confidential": 2.0})
    model.fit(X, y.astype(str)).drop_classes(["confidential"]).save(tmp_path / "m")
    content = (tmp_path / "m").read_bytes()
    assert b"confidential" not in content.replace(b"\0", b"")


@pytest.mark.parametrize("name", ["linear", "summed"])
def test_the_last_class_cannot_be_unlearned_after_the_others_are_dropped(name):
    X, y = rows()
    model = clone(MODELS[name]).partial_fit(X, y).drop_classes(["b", "c", "d"])
    before = snapshot(model)
    with pytest.raises(ValueError, match="no class would have any left"):
        model.unlearn(X[y == "a"], y[y == "a"])
    assert snapshot(model) == before


@pytest.mark.parametrize("label", [7, (1, 2)])
def test_labels_of_mixed_types_are_scored(label):
    X, y = rows()
    model = kf.ForwardClassifier().fit(X[:20], y[:20])
    weights, right = np.arange(120.0), model.predict(X) == y
    renamed = [label if old == "a" else old for old in y]
    score = model.rename_classes({"a": label}).score(X, renamed, weights)
    assert score == pytest.approx(np.average(right, weights=weights))

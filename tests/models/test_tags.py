"""Several labels a row."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, snapshot
from oracle import direct_solve
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import f1_score

import kforward as kf

each_model = pytest.mark.parametrize(
    "blank",
    [
        kf.ForwardClassifier(),
        kf.EdRVFLClassifier(n_nodes=64, random_state=0),
        kf.EmbeddingClassifier(256, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)


def tagged(n, tags=4, share=0.3, noise=0.5):
    rng = np.random.default_rng(0)
    Y = (rng.random((n, tags)) < share).astype(int)
    return Y @ rng.normal(size=(tags, 24)) + noise * rng.normal(size=(n, 24)), Y


def test_it_is_one_ridge_with_a_column_for_each_tag():
    X, Y = tagged(100)
    model = kf.ForwardClassifier(3.0, k=0).fit(X, Y)
    theta, level = direct_solve(X, Y, 3.0, None, True)
    assert_close(model.coef_, theta.T)
    assert_close(model.intercept_, level)


@each_model
@pytest.mark.parametrize(("tags", "share", "noise"), [(3, 0.4, 4), (20, 0.08, 1), (20, 0.08, 2)])
def test_the_thresholds_are_near_the_best(blank, tags, share, noise):
    X, Y = tagged(4000, tags, share, noise)
    model = clone(blank).fit(X[:1500], Y[:1500])
    scores, truth = model.decision_function(X[1500:]).ravel(), Y[1500:].ravel()
    found = np.cumsum(truth[np.argsort(-scores)])
    best = np.max(2 * found / (truth.sum() + np.arange(1, len(truth) + 1)))
    assert f1_score(Y[1500:], model.predict(X[1500:]), average="micro") > 0.95 * best


@each_model
@pytest.mark.parametrize("tags", [2, 4])
def test_every_call_agrees(blank, tags, tmp_path):
    X, Y = tagged(80, tags)
    model = clone(blank).fit(X, Y)
    labels, probabilities = model.predict(X), model.predict_proba(X)
    assert model.classes_.tolist() == list(range(tags))
    assert_close(probabilities, expit(model.decision_function(X)))
    np.testing.assert_array_equal(labels, probabilities > 0.5)
    assert model.score(X, Y) == np.mean((labels == Y).all(axis=1))
    model.save(tmp_path / "saved")
    model.export(tmp_path / "small")
    for other in (
        model,
        model.snapshot(),
        pickle.loads(pickle.dumps(model)),
        kf.load(tmp_path / "saved"),
    ):
        np.testing.assert_array_equal([*map(other.predict_one, X)], labels)
        assert_close([*other.predict_proba_one(X[0]).values()], probabilities[0])
    assert_close(kf.load(tmp_path / "small").predict_proba(X), probabilities, 0.02)


@each_model
@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, sparse.csr_array, pd.DataFrame, lambda Y: Y > 0, list]
)
def test_any_kind_of_matrix_gives_one_model(blank, form):
    X, Y = tagged(60)
    assert_close(
        clone(blank).fit(X, form(Y)).predict_proba(X), clone(blank).fit(X, Y).predict_proba(X)
    )


@each_model
def test_a_stream_of_named_tags_equals_rows_by_turns(blank):
    X, Y = tagged(40)
    frame, by_turns, expected = pd.DataFrame(Y, columns=list("zyxw")), clone(blank), []
    for row, (x, y) in enumerate(zip(X, frame.to_dict("records"), strict=True)):
        expected.append([*by_turns.predict_proba_one(x).values()])
        by_turns.learn_one(x, dict(reversed(y.items())) if row % 2 else y)
    model = clone(blank)
    labels, probabilities = model.prequential(X, frame, return_proba=True)
    assert model.classes_.tolist() == by_turns.classes_.tolist() == list("zyxw")
    assert model.score(X, frame[list("wxyz")]) == model.score(X, Y) > 0.5
    assert_close(probabilities[1:], expected[1:], 1e-6)
    np.testing.assert_array_equal(labels, probabilities > 0.5)
    np.testing.assert_array_equal(clone(blank).prequential(X, frame), labels)


@pytest.mark.parametrize(
    "names", [[30, 10, 20], [2, 0, 1], [0, 1, 2], ["a", 1, 2.0], [("a", 1), ("a", 2), ("b", 1)]]
)
def test_tags_are_matched_by_names_that_are_not_text(names, tmp_path):
    X, Y = tagged(60, 3)
    frame = pd.DataFrame(Y, columns=names)
    model = kf.ForwardClassifier(1.0, k=0).fit(X[:20], frame[:20])
    model.save(tmp_path / "model")
    model = kf.load(tmp_path / "model").partial_fit(X[20:40], frame.iloc[20:40, ::-1])
    model.partial_fit(X[40:50], Y[40:50]).partial_fit(X[50:58], frame[50:58])
    model.learn_one(X[58], dict(zip(names[::-1], Y[58, ::-1], strict=True)))
    model.learn_one(X[59], frame.iloc[59, ::-1])
    assert model.classes_.tolist() == names
    assert_close(model.coef_, direct_solve(X, Y, 1.0, None, True)[0].T)
    if names != [0, 1, 2]:  # Those may be only places.
        with pytest.raises(ValueError, match="has the unknown columns"):
            model.partial_fit(X, pd.DataFrame(Y, columns=[7, 8, 9]))


@pytest.mark.parametrize(
    "blank", [kf.ForwardClassifier(1.0, k=0), kf.EmbeddingClassifier(128, random_state=0)]
)
@pytest.mark.parametrize("rows", [60, 200])
def test_tags_merge_unlearn_and_take_edits(blank, rows):
    X, Y = tagged(rows)
    whole = clone(blank).fit(X, Y)
    merged = clone(blank).fit(X[:20], Y[:20]).merge(clone(blank).fit(X[20:], Y[20:]))
    undone = clone(blank).fit(X, Y).partial_fit(-X[:5], Y[:5]).unlearn(-X[:5], Y[:5])
    corrected = clone(blank).fit(X, np.r_[1 - Y[:3], Y[3:]]).relabel(X[:3], 1 - Y[:3], Y[:3])
    by_row = clone(blank)
    for x, y in zip(X, Y, strict=True):
        by_row.learn_one(x, y)
    for other in merged, undone, corrected, by_row:
        assert_close(other.decision_function(X), whole.decision_function(X), 1e-7)
    whole.rename_classes({0: 9}).drop_classes([1, 2])
    assert whole.classes_.tolist() == [9, 3]
    fewer = clone(blank).fit(X, Y[:, [0, 3]])
    assert_close(whole.decision_function(X), fewer.decision_function(X))


@each_model
def test_a_tag_that_never_varies_is_predicted_as_it_was(blank):
    X, Y = tagged(60)
    Y[:, :2] = 0, 1
    np.testing.assert_array_equal(clone(blank).fit(X, Y).predict(-X)[:, :2], Y[:, :2])


@each_model
def test_bad_tags_change_nothing(blank):
    X, Y = tagged(30)
    model = clone(blank).fit(X, Y)
    before = snapshot(model)
    for pattern, work in {
        "has 2 at row.*zeros and ones": lambda: model.partial_fit(X, 2 * Y),
        "has -1 at row": lambda: model.learn_one(X[0], [-1, 1, 1, 1]),
        "has learned 4": lambda: model.partial_fit(X, Y[:, 0]),
        "MultiLabelBinarizer": lambda: model.fit(X[:2], [["a", "b"], ["c"]]),
        "matrix of zeros": lambda: model.fit(X[:2], [["a"], ["a", "b"]]),
        "column for each tag": lambda: model.fit(X[:2], [{"a"}, {"b"}]),
        "two tags": lambda: model.rename_classes({0: 1}),
        "same tags": lambda: model.merge(clone(blank).fit(X, Y[:, 0])),
    }.items():
        if pattern != "same tags" or not isinstance(blank, kf.EdRVFLClassifier):
            with pytest.raises(ValueError, match=pattern):
                work()
    assert snapshot(model) == before
    with pytest.raises(ValueError, match="class_weight cannot weigh"):
        clone(blank).set_params(class_weight={0: 2}).fit(X, Y)
    with pytest.raises(ValueError, match="one label a row"):
        clone(blank).fit(X, Y[:, 0]).partial_fit(X, Y)


def test_a_skipped_row_has_no_tags_yet():
    X, Y = tagged(30)
    X[3, 0] = np.nan
    model = kf.ForwardClassifier(on_missing="skip").fit(X, Y)
    assert (model.predict(X) < 0).any(axis=1).tolist() == [row == 3 for row in range(30)]
    assert model.predict_one(X[3]) is None
    assert model.predict_proba_one(X[3]) == {}


@each_model
def test_dask_learns_tags(blank):
    da = pytest.importorskip("dask.array")
    X, Y = tagged(900)
    model = kf.dask.fit(clone(blank), da.from_array(X, (300, 24)), Y, scheduler="sync")
    assert np.mean(model.predict(X) == clone(blank).fit(X, Y).predict(X)) > 0.99


def test_an_exported_file_grows_only_in_step_with_the_tags(tmp_path):
    X, Y = tagged(60, 2000)
    kf.ForwardClassifier().fit(X, Y).export(tmp_path / "small")
    assert (tmp_path / "small").stat().st_size < 2 * 8 * X.shape[1] * Y.shape[1]


def test_river_gets_tags_as_dicts_and_frames():
    pytest.importorskip("river")
    X, Y = tagged(60)
    X, Y = pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Y > 0, columns=list("zyxw"))
    model, rows = kf.river.Classifier(), X.to_dict("records")
    for x, y in zip(rows, Y.to_dict("records"), strict=True):
        model.learn_one(x, y)
    assert [*map(model.predict_one, rows)] == Y.to_dict("records")
    pd.testing.assert_frame_equal(model.predict_many(X), Y)

"""EmbeddingClassifier.is_known, and the rows that are kept for it."""

import pickle

import numpy as np
import pytest
from embedding_oracle import decoded, embeddings, expected_scores, nodes_of
from helpers import assert_close, exported, snapshot
from oracle import direct_solve
from sklearn.base import clone

import kforward as kf

pytestmark = pytest.mark.filterwarnings("ignore:.*unique classes")


@pytest.mark.parametrize(("classes", "rows"), [(2, 400), (5, 150), (5, 3000), (30, 3000)])
def test_it_keeps_the_share_that_is_asked_for_and_rejects_other_classes(classes, rows):
    X, y = embeddings(12_000, classes + 10, 48, noise=0.45)
    known = np.flatnonzero(y < classes)
    taught, asked = known[:rows], known[rows:]
    model = kf.EmbeddingClassifier(512, random_state=0).fit(X[taught], y[taught])
    for level in 0.5, 0.8, 0.95:
        spread = np.sqrt(level * (1 - level) * (1 / min(rows, 500) + 1 / len(asked)))
        assert abs(model.is_known(X[asked], level).mean() - level) < 3 * spread
    assert model.is_known(X[y >= classes]).mean() < 0.3


@pytest.mark.parametrize("nodes", [32, 128], ids=["summed", "held"])
@pytest.mark.parametrize("weight", [1.0, 2.0])
def test_the_thresholds_are_those_of_refits_that_each_leave_a_row_out(nodes, weight):
    X, y = embeddings(40, 3)
    X = np.round(127 * X / np.abs(X).max(axis=1, keepdims=True))  # As the rows are kept.
    weights = np.where(np.arange(40) % 2, weight, 1.0)
    model = kf.EmbeddingClassifier(nodes, 5.0, 0, decoder="largest", rebalance=False)
    F, expected = nodes_of(model.fit(X, y, weights), X), []
    for row in range(40):
        rest = np.arange(40) != row
        theta, level = direct_solve(F[rest], np.eye(3)[y[rest]], 5.0, weights[rest], True)
        scores = F[row] @ theta + level
        expected.append(scores.max() / np.hypot(4 / 3, np.linalg.norm(np.minimum(scores, 0))))
    assert_close(model._describe("familiarities")[0][:, 0], np.sort(expected), 1e-7)


def test_a_row_ranks_by_its_top_score_beside_the_usual_one_and_by_its_scatter():
    X, y = embeddings(130)
    model = kf.EmbeddingClassifier(128, random_state=0).fit(X[:100], y[:100])
    (training, scores), y = expected_scores(model, X[:100], y[:100], X[100:]), y[:100]
    own, tops = training[np.arange(100), y], decoded(training, y, scores, True)
    usual = (np.bincount(y, own) + 20 * own.mean()) / (np.bincount(y) + 20)
    scatter = np.hypot(4 / 5, np.linalg.norm(np.minimum(scores, 0), axis=1))
    expected = tops.max(axis=1) / usual[tops.argmax(axis=1)] / scatter
    assert_close(model._state.core.familiarity(X[100:]), expected)


@pytest.mark.parametrize("nodes", [64, 512], ids=["summed", "held"])
def test_copies_of_a_row_do_not_vouch_for_it(nodes):
    X, y = embeddings(2000, 10, 48, noise=0.6)
    model = kf.EmbeddingClassifier(nodes, random_state=0)
    for _ in range(3):
        assert model.partial_fit(X[:100], y[:100]).is_known(X[100:]).mean() > 0.9


def test_the_kept_rows_owe_nothing_to_order_and_leave_with_their_rows():
    X, y = embeddings(3000)
    whole = kf.EmbeddingClassifier(64, random_state=0).fit(X, y)
    merged = clone(whole).fit(X[:100], y[:100]).merge(clone(whole).fit(X[100:], y[100:]))
    extra = embeddings(300, seed=1)
    undone = clone(whole).fit(X, y).partial_fit(*extra).unlearn(*extra)
    dropped = clone(whole).fit(X, y).partial_fit(extra[0], [9] * 300).drop_classes([9])
    backwards = clone(whole).partial_fit(X[:50], y[:50]).partial_fit(X[:49:-1], y[:49:-1])
    for other in merged, undone, dropped, backwards, pickle.loads(pickle.dumps(whole)):
        for name in "kept_rows.directions", "kept_rows.tallies":
            np.testing.assert_array_equal(exported(other)[1][name], exported(whole)[1][name])


def test_asking_changes_nothing_and_a_snapshot_answers_alike():
    X, y = embeddings(300)
    model = kf.EmbeddingClassifier(128, random_state=0, on_missing="skip").fit(X[:200], y[:200])
    before, X[205, 0] = snapshot(model), np.nan
    known = model.is_known(X[200:], 0.7)
    assert known.dtype == bool
    assert not known[5]
    assert snapshot(model) == before
    np.testing.assert_array_equal(model.snapshot().is_known(X[200:], 0.7), known)
    assert model.is_known(X[205:206]).tolist() == [False]


def test_what_cannot_be_answered_is_refused():
    X, y = embeddings(60)
    model = kf.EmbeddingClassifier(64, random_state=0)
    for level in 0, 1.5, 95, "high", np.nan:
        with pytest.raises(ValueError, match="level must be"):
            model.fit(X, y).is_known(X, level)
    with pytest.raises(ValueError, match="two classes"):
        model.fit(X, 0 * y).is_known(X)
    with pytest.raises(ValueError, match="two rows a class"):
        model.fit(X[:3], [0, 1, 2]).is_known(X)
    with pytest.raises(ValueError, match="one label a row"):
        model.fit(X, np.eye(5)[y]).is_known(X)

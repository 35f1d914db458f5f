"""EmbeddingClassifier, and the cosine decoder."""

import pickle

import numpy as np
import pytest
from helpers import assert_close, class_data, exported, layer_features, snapshot
from oracle import direct_solve
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

import kforward as kf


def embeddings(n, classes=5, d=24, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=n)
    return 0.5 * rng.normal(size=(classes, d))[y] + noise * rng.normal(size=(n, d)) + 0.3, y


def nodes_of(model, X):
    """With a class for each row and a huge λ, ridge's weights are the centred rows over λ."""
    probe = clone(model).set_params(alpha=1e30, class_weight=None)
    return (
        1e30
        * probe.fit(X, np.arange(len(X)).astype(str).astype("U9")).coef_[
            np.argsort(np.argsort(np.arange(len(X)).astype(str)))
        ]
    )


def decoded(training_scores, y, scores):
    """Each row's length along each class's typical scores, relative to equal scores."""
    level = 1 / scores.shape[1]
    typical = np.array([training_scores[y == c].mean(axis=0) for c in np.unique(y)]) - level
    return (scores - level) @ (typical.T / np.linalg.norm(typical, axis=1)) + level


def expected_scores(model, X, y, unseen, weights=None):
    F = nodes_of(model, np.vstack([X, unseen]))
    theta, level = direct_solve(F[: len(X)], np.eye(y.max() + 1)[y], model.alpha_, weights, True)
    scores = F @ theta + level
    return scores[: len(X)], scores[len(X) :]


pytestmark = pytest.mark.filterwarnings("ignore:.*unique classes")


def test_nodes_are_squares_on_the_rows_directions():
    X, y = embeddings(100)
    model = kf.EmbeddingClassifier(200, random_state=0).fit(X, y)
    (weights,) = model._state.body.core.describe("layers")
    np.testing.assert_allclose(np.sum(weights[:-1] ** 2, axis=0).mean(), 1, 0.05)
    directions = X / np.sqrt(np.mean(X**2, axis=1, keepdims=True))
    exact = (directions @ weights[:-1] + weights[-1]) ** 2 / 4
    assert np.std(nodes_of(model, X) - (exact - exact.mean(axis=0))) < 0.04 * exact.std()
    lengths = 2.0 ** np.arange(-200, 200, 4)[:, None]
    np.testing.assert_array_equal(model.decision_function(X * lengths), model.decision_function(X))


@pytest.mark.parametrize("rows", [30, 64, 65, 300])
def test_held_rows_and_sums_equal_a_direct_solve(rows):
    X, y = embeddings(rows + 20)
    model = kf.EmbeddingClassifier(256, random_state=0).fit(X[:rows], y[:rows])
    training, scores = expected_scores(model, X[:rows], y[:rows], X[rows:])
    assert_close(model.decision_function(X[rows:]), decoded(training, y[:rows], scores))
    assert_close(model.set_params(decoder="largest").decision_function(X[rows:]), scores)
    spread = nodes_of(model, X[:rows]).var(axis=0, ddof=1).sum()
    assert model.alpha_ == 2 ** np.round(np.log2(spread * min(0.5, 20 / np.sqrt(rows - 1))))


@pytest.mark.full_size
def test_a_wide_factor_in_single_precision_keeps_four_digits():
    X, y = embeddings(900)
    model = kf.EmbeddingClassifier(2080, random_state=0, decoder="largest").fit(X[:850], y[:850])
    expected = expected_scores(model, X[:850], y[:850], X[850:])[1]
    assert_close(model.decision_function(X[850:]), expected, 1e-4)


def test_few_rows_cost_little_and_many_are_not_kept(tmp_path):
    X, y = embeddings(200)
    few = kf.EmbeddingClassifier(random_state=0).fit(X, y)
    few.save(tmp_path / "few.kf")
    assert (tmp_path / "few.kf").stat().st_size < 10e6
    np.testing.assert_array_equal(
        kf.load(tmp_path / "few.kf").predict_proba(X), few.predict_proba(X)
    )
    sizes = [
        sum(
            part.size for part in exported(kf.EmbeddingClassifier(64).fit(X[:n], y[:n]))[1].values()
        )
        for n in (30, 200)
    ]
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("rows", [50, 400])
def test_classes_in_any_order_give_one_model(rows):
    X, y = embeddings(rows)
    whole = kf.EmbeddingClassifier(256, random_state=0).fit(X, y)
    by_class, by_row, merged = (clone(whole) for _ in range(3))
    for label in (3, 0, 4, 1, 2):
        by_class.partial_fit(X[y == label], y[y == label]).predict_proba(X[:2])
        merged.merge(clone(whole).fit(X[y == label], y[y == label]))
    for x, label in zip(X, y, strict=True):
        by_row.learn_one(x, label).predict_one(x)
    stepped = clone(whole)
    stepped.prequential(X, y)
    extra = embeddings(10, seed=1)
    undone = clone(whole).fit(X, y).partial_fit(*extra).unlearn(*extra)
    for other in (by_class, by_row, stepped, merged, undone, pickle.loads(pickle.dumps(by_row))):
        assert other.alpha_ == whole.alpha_
        assert_close(other.predict_proba(X), whole.predict_proba(X))


def test_a_row_that_is_not_held_cannot_be_unlearned():
    X, y = embeddings(40)
    model = kf.EmbeddingClassifier(256, random_state=0).fit(X[:30], y[:30])
    before = snapshot(model)
    with pytest.raises(ValueError, match="not learned"):
        model.unlearn(X[30:31], y[30:31])
    assert snapshot(model) == before


def test_weights_and_predictions_on_the_way_take_the_ordinary_route():
    X, y = embeddings(140)
    weights = np.where(y == 1, 3.0, 1.0)[:120]
    model = kf.EmbeddingClassifier(256, 4.0, 0, decoder="largest", class_weight={1: 3.0})
    model.prequential(X[:40], y[:40])
    model = pickle.loads(pickle.dumps(model)).partial_fit(X[40:120], y[40:120])
    expected = expected_scores(model, X[:120], y[:120], X[120:], weights)[1]
    assert_close(model.decision_function(X[120:]), expected)


def test_dask_needs_no_shared_scale():
    da = pytest.importorskip("dask.array")
    X, y = embeddings(300)
    blank = kf.EmbeddingClassifier(256, random_state=0)
    spread = kf.dask.fit(clone(blank), da.from_array(X, (50, 24)), y, scheduler="sync")
    assert_close(spread.predict_proba(X), blank.fit(X, y).predict_proba(X))


@pytest.mark.parametrize("rows", [100, 1000])
def test_probabilities_are_calibrated_and_rank_as_the_scores_do(rows):
    X, y = shuffle(*load_digits(return_X_y=True), random_state=0)
    model = kf.EmbeddingClassifier(1024, random_state=0).fit(X[:rows], y[:rows])
    probabilities, labels = model.predict_proba(X[rows:]), model.predict(X[rows:])
    np.testing.assert_array_equal(probabilities.argmax(axis=1), labels)
    assert abs(probabilities.max(axis=1).mean() - np.mean(labels == y[rows:])) < 0.07


def test_the_cosine_decoder_of_a_network_reads_the_mean_of_its_layers():
    X, y = class_data(260, classes=5)
    model = kf.EdRVFLClassifier(
        2.0, nodes="random", n_layers=2, n_nodes=20, decoder="cosine", random_state=0
    )
    model.partial_fit(X[:200], y[:200], classes=[9])
    heads = [
        (F, *direct_solve(F[:200], np.eye(5)[y[:200]], 2.0, None, True))
        for F in layer_features(model, X)
    ]
    scores = np.mean([F @ theta + level for F, theta, level in heads], axis=0)
    expected = decoded(scores[:200], y[:200], scores[200:])
    assert_close(model.decision_function(X[200:])[:, :5], expected)
    assert not model.predict_proba(X[200:])[:, 5].any()


def test_the_cosine_decoder_sees_no_label_before_its_time():
    X, y = class_data(120, classes=6)
    X += 2 * np.random.default_rng(1).normal(size=X.shape)
    model = kf.EdRVFLClassifier(n_layers=2, n_nodes=20, decoder="cosine", random_state=0)
    by_turns, expected = clone(model).partial_fit(X[:1], y[:1]), [-1]
    for x, label in zip(X[1:], y[1:], strict=True):
        expected.append(by_turns.predict_one(x))
        by_turns.learn_one(x, label)
    # Among the first rows, classes tie.
    np.testing.assert_array_equal(model.prequential(X, y)[10:], expected[10:])


def test_the_cosine_decoder_keeps_a_rare_class_rare():
    X, y = embeddings(3000, classes=10)
    y = y == 0
    model = kf.EmbeddingClassifier(256, random_state=0).fit(X[:2000], y[:2000])
    labels = model.predict(X[2000:])
    np.testing.assert_array_equal(labels, model.set_params(decoder="largest").predict(X[2000:]))


def test_the_cosine_decoder_refuses_the_softmax():
    with pytest.raises(ValueError, match=r"decoder='cosine'.*probability='softmax'"):
        kf.EdRVFLClassifier(decoder="cosine", probability="softmax").fit(*class_data())


def test_lambda_is_still_chosen_after_a_weighted_row():
    X, y = embeddings(8000)
    whole = kf.EmbeddingClassifier(128, random_state=0).fit(X, y)
    mixed = clone(whole).partial_fit(X[:1], y[:1], [2.0]).partial_fit(X[1:], y[1:])
    assert np.log2(mixed.alpha_ / whole.alpha_) in (0, 1)  # It was last chosen at 4096 rows.

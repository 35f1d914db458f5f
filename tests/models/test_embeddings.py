"""EmbeddingClassifier, and the cosine decoder."""

import pickle

import numpy as np
import pytest
from embedding_oracle import decoded, embeddings, expected_scores, nodes_of, smallness
from helpers import assert_close, class_data, exported, layer_features, snapshot
from oracle import direct_solve
from scipy.linalg import hadamard
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

import kforward as kf

pytestmark = pytest.mark.filterwarnings("ignore:.*unique classes")


def test_nodes_are_squares_on_the_rows_directions():
    X, y = embeddings(100)
    model = kf.EmbeddingClassifier(200, random_state=0).fit(X, y)
    random, large = np.random.RandomState(0), hadamard(256)  # One frame is enough.
    rows, signs = random.permutation(256)[:24], random.choice([-1.0, 1.0], 256)
    frame = random.choice([-1.0, 1.0], (24, 1)) * (large[rows] * signs @ large) / (16 * 24**0.5)
    weights = np.vstack([frame[:, :200], 0.5 * random.standard_normal(200)])
    np.testing.assert_allclose(np.sum(weights[:-1] ** 2, axis=0).mean(), 1, 0.05)
    directions = X / np.sqrt(np.mean(X**2, axis=1, keepdims=True))
    exact = (directions @ weights[:-1] + weights[-1]) ** 2 / 4
    assert np.std(nodes_of(model, X) - (exact - exact.mean(axis=0))) < 0.04 * exact.std()
    lengths = 2.0 ** np.arange(-200, 200, 4)[:, None]
    np.testing.assert_array_equal(model.decision_function(X * lengths), model.decision_function(X))


@pytest.mark.parametrize("rows", [30, 170, 171, 300])
def test_held_rows_and_sums_equal_a_direct_solve(rows):
    X, y = embeddings(rows + 20)
    model = kf.EmbeddingClassifier(256, random_state=0).fit(X[:rows], y[:rows])
    training, scores = expected_scores(model, X[:rows], y[:rows], X[rows:])
    for decoder, rebalance, expected in (
        ("cosine", True, decoded(training, y[:rows], scores, True)),
        ("cosine", False, decoded(training, y[:rows], scores)),
        ("largest", True, scores * smallness(y[:rows]) ** 0.5),
        ("largest", False, scores),
    ):
        model.set_params(decoder=decoder, rebalance=rebalance)
        assert_close(model.decision_function(X[rows:]), expected)
    spread = nodes_of(model, X[:rows]).var(axis=0, ddof=1).sum()
    assert model.alpha_ == 2 ** np.round(np.log2(spread * min(0.5, 20 / np.sqrt(rows - 1))))


@pytest.mark.full_size
@pytest.mark.parametrize(("rows", "alpha"), [(850, "auto"), (1400, "auto"), (1400, 8.0)])
def test_a_wide_factor_in_low_precision_keeps_four_digits(rows, alpha):
    X, y = embeddings(rows + 20)
    model = kf.EmbeddingClassifier(2080, alpha, 0, decoder="largest", rebalance=False)
    scores = model.fit(X[:rows], y[:rows]).decision_function(X[rows:])
    assert_close(scores, expected_scores(model, X[:rows], y[:rows], X[rows:])[1], 1e-4)
    asked_first = clone(model).fit(X[:rows], y[:rows])
    asked_first.is_known(X[:1])
    np.testing.assert_array_equal(asked_first.decision_function(X[rows:]), scores)


@pytest.mark.full_size
@pytest.mark.parametrize("rows", [300, 1400])
def test_a_wide_solution_follows_rows_and_edits_to_four_digits(rows):
    X, y = embeddings(rows + 12)
    model = kf.EmbeddingClassifier(2080, 256.0, 0).fit(X[:rows], y[:rows])
    for part in slice(rows, rows + 1), slice(rows + 1, None):
        model.predict_proba(X[:1])
        model.partial_fit(X[part], y[part]).predict_proba(X[:1])
    model.relabel(X[[0, -2]], y[[0, -2]], [4 - y[0] // 3, 0]).rename_classes({1: 2})
    y[[0, -2]] = 4 - y[0] // 3, 0
    expected = clone(model).fit(X, np.where(y == 1, 2, y))
    assert_close(model.decision_function(-X), expected.decision_function(-X), 1e-4)
    assert_close(*(each._describe("familiarities")[0] for each in (model, expected)), 1e-4)


def test_a_wide_model_scores_many_rows_as_it_does_a_few():
    X, y = embeddings(100)
    model = kf.EmbeddingClassifier(2080, random_state=0).fit(X[:50], y[:50])
    few = [model.decision_function(part) for part in np.split(X[50:], 10)]
    assert_close(model.decision_function(X[50:]), np.vstack(few), 1e-8)


def test_few_rows_cost_little_and_many_are_not_kept(tmp_path):
    X, y = embeddings(200)
    few = kf.EmbeddingClassifier(random_state=0).fit(X, y)
    few.save(tmp_path / "few.kf")
    assert (tmp_path / "few.kf").stat().st_size < 10e6
    np.testing.assert_array_equal(
        kf.load(tmp_path / "few.kf").predict_proba(X), few.predict_proba(X)
    )
    X, y = embeddings(20_000)
    sizes = []
    for rows in 43, 2000, 20_000:
        arrays = exported(kf.EmbeddingClassifier(64).fit(X[:rows], y[:rows]))[1]
        assert min(rows, 400) <= len(arrays["kept_rows.tallies"]) < 1150
        sizes.append(sum(part.size for name, part in arrays.items() if "kept_rows" not in name))
    assert len(set(sizes)) == 1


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
    model = kf.EmbeddingClassifier(256, 4.0, 0, decoder="largest", rebalance=False)
    model.prequential(X[:40], y[:40], weights[:40])
    model = pickle.loads(pickle.dumps(model)).partial_fit(X[40:120], y[40:120], weights[40:])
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
    model = kf.EmbeddingClassifier(256, random_state=0, rebalance=False).fit(X[:2000], y[:2000])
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


def test_a_class_of_five_rows_is_heard_and_the_probabilities_stay_calibrated():
    X, y = shuffle(*load_digits(return_X_y=True), random_state=0)
    model = kf.EmbeddingClassifier(1024, random_state=0)
    for digit in range(10):
        own = np.flatnonzero(y[:1000] == digit)[: 5 if digit < 3 else None]
        model.partial_fit(X[own], y[own])
    X, y = X[1000:], y[1000:]
    labels, sure = model.predict(X), model.predict_proba(X).max(axis=1)
    assert (heard := np.mean((labels == y)[y < 3])) > 0.7
    assert abs(sure.mean() - np.mean(labels == y)) < 0.07
    assert np.mean((model.set_params(rebalance=False).predict(X) == y)[y < 3]) < heard - 0.15


def test_class_weight_scales_the_scores_and_leaves_the_sums_whole():
    X, y = embeddings(300)
    plain = kf.EmbeddingClassifier(256, random_state=0).fit(X, y)
    weighed = clone(plain).set_params(class_weight={1: 8.0, 2: 0.0})
    for x, label in zip(X[:150], y[:150], strict=True):
        weighed.learn_one(x, label)
    weighed.partial_fit(X[150:], y[150:])
    expected = plain.decision_function(X) * [1, 2, 0, 1, 1]
    expected[:, 2] = expected.min(axis=1) - 1  # As for a class that has no rows.
    for model in weighed, pickle.loads(pickle.dumps(weighed)), weighed.snapshot():
        assert_close(model.decision_function(X), expected)
        assert [model.predict_one(x) for x in X] == expected.argmax(axis=1).tolist()
    assert not weighed.predict_proba(X)[:, 2].any()
    assert exported(weighed)[1]["head0.has_bytes"] == 1
    assert_close(
        weighed.set_params(class_weight=None).decision_function(X), plain.decision_function(X)
    )


def test_balanced_weights_add_nothing_to_rebalancing():
    X, y = embeddings(300)
    y = np.minimum(y, 2)
    plain = kf.EmbeddingClassifier(256, random_state=0).fit(X, y)
    balanced = clone(plain).set_params(class_weight="balanced").fit(X, y)
    streamed = clone(balanced).partial_fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    for model in balanced, streamed:
        assert_close(model.decision_function(X), plain.decision_function(X))
    assert_close(
        balanced.set_params(rebalance=False).decision_function(X),
        plain.set_params(rebalance=False).decision_function(X) * np.cbrt(smallness(y)),
    )


def test_one_row_a_class_gives_probabilities_that_say_something():
    X, y = shuffle(*load_digits(return_X_y=True), random_state=0)
    firsts = np.unique(y, return_index=True)[1]
    model = kf.EmbeddingClassifier(1024, random_state=0).fit(X[firsts], y[firsts])
    assert abs(model.predict_proba(X).max(axis=1).mean() - model.score(X, y)) < 0.15


def test_a_misspelt_class_weight_is_refused_before_the_next_prediction():
    X, y = embeddings(50)
    model = kf.EmbeddingClassifier(64, random_state=0).fit(X, y).set_params(class_weight={"1": 0})
    for predict, rows in (model.predict, X), (model.predict_one, X[0]):
        with pytest.raises(ValueError, match="not among the classes"):
            predict(rows)
    with pytest.raises(ValueError, match="0 for every class"):
        model.set_params(class_weight=dict.fromkeys(range(5), 0)).fit(X, y)
    assert 1 not in model.set_params(class_weight={1: 0}).predict(X)

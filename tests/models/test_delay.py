"""Labels that come late or never, and what `prequential` gives beside its predictions."""

import pickle
import sys

import numpy as np
import pytest
from helpers import assert_close, class_data, exported, interrupt, linear_data, snapshot
from late_oracle import late_stream
from scipy import sparse
from sklearn.base import clone, is_classifier

import kforward as kf
from kforward._base.errors import DamageError

NETWORK = {"n_nodes": 10, "n_layers": 2, "n_warmup": 30, "random_state": 0}
REGRESSORS = [
    kf.ForwardRegressor(),
    kf.ForwardRegressor("auto", forgetting_factor="auto"),
    kf.ForwardRegressor("auto", forgetting_factor=0.98, robust=True),
    kf.ForwardRegressor(k="bayes", solver="woodbury"),
    kf.EdRVFLRegressor(**NETWORK),
    kf.EdRVFLRegressor("evidence", forgetting_factor="auto", robust=True, **NETWORK),
    kf.SparseGPRegressor(6, learn_basis=False, random_state=0),
    kf.SparseGPRegressor.for_control_loop(n_inducing=6, recent_rows=0, random_state=0),
    kf.SparseGPRegressor(6, learn_basis=False, robust=True, random_state=0),
]
CLASSIFIERS = [
    kf.ForwardClassifier("auto"),
    kf.ForwardClassifier(forgetting_factor="auto", probability="softmax"),
    kf.EdRVFLClassifier(**NETWORK),
    kf.EmbeddingClassifier(n_nodes=16, random_state=0),
    kf.EdRVFLClassifier(nodes="relevant", **NETWORK),
]
EVERY = pytest.mark.parametrize("model", REGRESSORS + CLASSIFIERS, ids=repr)


def data_for(model, n=80):
    return class_data(n, 3) if is_classifier(model) else linear_data(n, 3)


def detailed(model, X, y, *weights, **options):
    detail = "return_proba" if is_classifier(model) else "return_std"
    return model.prequential(X, y, *weights, **options, **{detail: True})


def drifting(n, m=None):
    X, y = linear_data(n, 3, m)
    y[n // 2 :] = 4 - y[n // 2 :]
    return X, y


@pytest.mark.parametrize(
    ("delay", "k", "forgetting", "intercept"),
    [
        (1, 0.5, 1.0, True),
        (7, "auto", 1.0, False),
        (7, "auto", 0.99, True),
        (7, "auto", "auto", True),
        (3, 0.5, "auto", True),
        (0, "auto", "auto", True),
        (0, "auto", "auto", False),
        (400, "auto", 1.0, True),
    ],
)
def test_candidates_are_judged_by_the_forecasts_that_they_made(delay, k, forgetting, intercept):
    X, Y = drifting(300, 2)
    w = np.random.default_rng(1).choice([0, 1, 2.5], len(X))
    model = kf.ForwardRegressor(2.0, k=k, forgetting_factor=forgetting, fit_intercept=intercept)
    predictions, ks = model.prequential(X, Y, w, delay=delay, return_k=True)
    expected, expected_ks, _ = late_stream(X, Y, delay, 2.0, k, forgetting, w, intercept)
    assert_close(predictions, expected, 1e-8)
    assert_close(ks, expected_ks, 1e-8)
    assert (model.n_pending_, model.n_samples_seen_) == (min(delay, 300), max(300 - delay, 0))


def test_a_prior_is_taken_off_a_late_label():
    X, y = drifting(100)
    prior = np.array([1.0, -2.0, 0.5])
    predictions = kf.ForwardRegressor(1.0, prior_coef=prior).prequential(X, y, delay=5)
    assert_close(predictions, late_stream(X, y - X @ prior, 5)[0][:, 0] + X @ prior)


@pytest.mark.parametrize("delay", [0, 4])
def test_deviations_are_those_of_a_direct_solve(delay):
    X, Y = linear_data(60, 3, 2)
    predictions, std = kf.ForwardRegressor(1.0, k=0).prequential(X, Y, delay=delay, return_std=True)
    expected, _, expected_std = late_stream(X, Y, delay, k=0)
    assert_close(predictions, expected)
    np.testing.assert_allclose(std, expected_std, rtol=1e-9)
    assert np.isinf(std[: delay + 2]).all()


@pytest.mark.parametrize(
    "model",
    [kf.ForwardRegressor(), kf.EdRVFLRegressor(1.0, **{**NETWORK, "n_warmup": 2000})],
    ids=repr,
)
def test_a_short_memory_is_not_trusted_with_late_labels(model):
    # A level that swings with a period of 48 rows: what was right 24 rows ago is now at its worst.
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = X[:, 0] + 2 * np.sin(np.arange(1500) * np.pi / 24) + 0.1 * rng.normal(size=1500)

    def error(factor, delay):
        own = clone(model).set_params(forgetting_factor=factor)
        return np.abs(own.prequential(X, y, delay=delay) - y)[300:].mean()

    assert error("auto", 0) < 0.7 * error(1.0, 0)
    assert error("auto", 24) < 1.08 * error(1.0, 24) < 0.85 * error(0.8, 24)


@EVERY
@pytest.mark.parametrize("delay", [0, 9])
def test_no_label_reaches_a_prediction_before_it_is_due(model, delay):
    X, y = data_for(model, 60)
    if is_classifier(model):
        X, y = class_data(60, 3, classes=7)  # An eighth changes how sums are vectorised.
    before = detailed(clone(model), X, y, delay=delay)
    # The first row, the choices of λ, the warm-up's points and its end, and rows in between.
    for row in (0, 3, 7, 15, 19, 29, 31, 45):
        for label in ((y[row] + 1) % 7, 7) if is_classifier(model) else (y[row] + 1, 1e7):
            changed = y.copy()
            changed[row] = label
            after = detailed(clone(model), X, changed, delay=delay)
            due = row + delay + 1
            if is_classifier(model):
                columns = np.zeros((2, len(X), 8))
                columns[0][:, np.unique(y)], columns[1][:, np.unique(changed)] = before[1], after[1]
                pair = columns[:, delay + 1 :]
                np.testing.assert_array_equal(*pair[:, :row])
                assert np.isnan(after[1][: delay + 1]).all()
                assert (pair[0, row] != pair[1, row]).any()
            else:
                np.testing.assert_array_equal(after[1][:due], before[1][:due])
                assert after[0][due] != before[0][due]
            np.testing.assert_array_equal(after[0][:due], before[0][:due])


@EVERY
def test_pending_labels_survive_calls_and_saves(model, tmp_path):
    X, y = data_for(model)
    y = np.sort(y) if is_classifier(model) else y  # Classes arrive while others are pending.
    w = np.random.default_rng(0).uniform(1, 2, len(X))
    whole, cut = clone(model), clone(model)
    expected = whole.prequential(X, y, w, delay=6)
    parts = []
    for rows in np.split(np.arange(len(X)), [2, 3, 11, 12, 33, 70]):
        parts.append(cut.prequential(X[rows], y[rows], w[rows], delay=6))
        cut.predict(X)
        cut.save(tmp_path / "model.kf")
        cut = pickle.loads(pickle.dumps(kf.load(tmp_path / "model.kf")))
    assert_close(np.concatenate(parts), expected)
    assert (cut.n_pending_, cut.n_samples_seen_) == (6, len(X) - 6)
    for name, array in exported(whole)[1].items():
        np.testing.assert_allclose(exported(cut)[1][name], array, rtol=1e-6, atol=1e-9)


@EVERY
@pytest.mark.parametrize("then", ["learn_pending", "partial_fit", "learn_one", "prequential"])
def test_a_call_with_no_delay_first_learns_what_is_pending(model, then):
    X, y = data_for(model)
    model = clone(model)
    if "k" in model.get_params():  # Weights on candidates depend on the delay, and rightly.
        model.set_params(k="bayes" if model.k == "bayes" else 0.5, forgetting_factor=1.0)
    prompt = clone(model).partial_fit(X, y)
    model.prequential(X[:-1], y[:-1], delay=40)
    if then == "learn_pending":
        model.prequential(X[-1:], y[-1:], delay=40)
        model.learn_pending()
    elif then == "learn_one":
        model.learn_one(X[-1], y[-1].item())
    else:
        getattr(model, then)(X[-1:], y[-1:])
    assert (model.n_pending_, model.n_samples_seen_) == (0, len(X))
    answer = "decision_function" if is_classifier(model) else "predict"
    assert_close(getattr(model, answer)(X), getattr(prompt, answer)(X), 1e-7)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("kind", [kf.EdRVFLRegressor, kf.EdRVFLClassifier])
def test_an_interrupted_call_can_be_resumed_where_it_stopped(kind):
    X, y = class_data(200_000, 3)
    y[-1] = 99
    model = kind(n_nodes=100, n_layers=1, k="auto", random_state=0)
    model.set_params(**{} if is_classifier(model) else {"robust": True})
    model.prequential(X[:2], y[:2], delay=9)
    interrupt(lambda: model.prequential(X[2:], y[2:], delay=9), 0.2)
    taken = model.n_samples_seen_ + model.n_pending_
    assert 99 not in getattr(model, "classes_", [])
    expected = clone(model).prequential(X[: taken + 30], y[: taken + 30], delay=9)[taken:]
    assert_close(model.prequential(X[taken:][:30], y[taken:][:30], delay=9), expected, 1e-7)


def test_sparse_rows_and_huge_values_wait_like_any_others():
    X, y = linear_data(60, 3)
    y[[10, 30]] = np.nan
    expected = late_stream(X, y, 4)[0][:, 0]
    model = kf.ForwardRegressor(1.0, on_missing="predict")
    assert_close(clone(model).prequential(sparse.csr_matrix(X), y, delay=4), expected)
    assert_close(model.prequential(X, 1e40 * y, delay=4), 1e40 * expected)
    assert model.learn_pending().n_samples_seen_ == 58


def test_a_calls_delay_holds_for_all_pending_labels():
    X, y = linear_data(90, 3)
    model = kf.ForwardRegressor(1.0, k=1)
    model.prequential(X[:30], y[:30], delay=10)
    shorter = model.prequential(X[30:60], y[30:60], delay=3)
    assert_close(shorter, late_stream(X, y, 3, k=1)[0][30:60, 0])
    ahead = model.predict(X[60:70])  # Nothing falls due until the longer delay has passed.
    longer = model.prequential(X[60:], y[60:], delay=12)
    assert_close(longer, np.r_[ahead, late_stream(X, y, 12, k=1)[0][70:, 0]])


def test_fit_forgets_pending_labels_with_all_the_rest():
    X, y = linear_data()
    model = kf.ForwardRegressor()
    model.prequential(X, -y, delay=5)
    assert snapshot(model.fit(X, y)) == snapshot(kf.ForwardRegressor().fit(X, y))


def test_what_cannot_wait_is_refused_and_changes_nothing():
    X, y = linear_data()
    model, other = kf.ForwardRegressor(), kf.ForwardRegressor().fit(X, y)
    model.prequential(X, y, delay=5)
    before = snapshot(model), snapshot(other)
    for refused in (
        lambda: model.merge(other),
        lambda: other.merge(model),
        lambda: kf.ForwardRegressor().merge(model),
        lambda: model.unlearn(X[:2], y[:2]),
    ):
        with pytest.raises(ValueError, match=r"5 labels are pending.*learn_pending"):
            refused()
    for delay in (-1, 1.5, True, None, "24"):
        with pytest.raises(ValueError, match="delay must be a whole number of at least 0"):
            model.prequential(X, y, delay=delay)
    with pytest.raises(ValueError, match="y has NaN"):
        model.partial_fit(X, np.r_[y[:-1], np.nan])
    assert (snapshot(model), snapshot(other)) == before
    with pytest.raises(ValueError, match=r"delay=5 .*batch_size=8"):
        model.set_params(batch_size=8).prequential(X, y, delay=5)
    assert model.learn_pending().merge(other).n_samples_seen_ == 2 * len(X)


def test_a_pending_label_keeps_the_class_weight_of_its_call():
    X, y = class_data(60)
    late, prompt = (kf.ForwardClassifier(1.0, k=0, class_weight={1: 5}) for _ in range(2))
    late.prequential(X, y, delay=20)
    late.set_params(class_weight=None).learn_pending()
    assert_close(late.coef_, prompt.fit(X, y).coef_)


def test_a_pending_class_is_listed_but_never_predicted():
    model = kf.ForwardClassifier()
    assert model.predict_proba_one([0.0]) == {}
    labels = model.prequential([[0], [1]], ["b", "a"], delay=2)
    assert labels.tolist() == ["", ""]
    assert (model.predict_one([1]), model.predict_proba_one([1])) == (None, {})
    model.prequential([[2]], ["c"], delay=2)
    assert model.predict_proba_one([1]) == {"a": 0, "b": 1, "c": 0}


@EVERY
@pytest.mark.parametrize("as_dict", [False, True])
def test_rows_one_at_a_time_give_the_same_details(model, as_dict):
    X, y = data_for(model, 50)
    whole, model = clone(model), clone(model)
    answers, details = detailed(whole, X, y)
    assert_close(answers, clone(model).prequential(X, y), 1e-8)
    for x, target, answer, detail in zip(X, y.tolist(), answers, details, strict=True):
        row = dict(zip("abc", x, strict=True)) if as_dict else x
        if is_classifier(model):
            found = model.predict_proba_one(row)
            assert list(found) == sorted(found)
            expected = [found.get(c, 0.0) if found else np.nan for c in whole.classes_]
            np.testing.assert_allclose(detail, expected, atol=1e-8)
            if found and not as_dict:
                assert_close(list(found.values()), model.predict_proba(x[None])[0])
        else:
            found = model.predict_one(row, return_std=True)
            assert [type(part) for part in found] == [float, float]
            np.testing.assert_allclose(found, (answer, detail), rtol=1e-7, atol=1e-12)
        model.learn_one(row, target)


@pytest.mark.parametrize("batch_size", [7, None])
def test_deviations_in_batches_are_those_of_predict(batch_size):
    X, Y = linear_data(40, 3, 2)
    model = kf.ForwardRegressor(batch_size=batch_size).fit(X[:12], Y[:12])
    turns, plain = pickle.loads(pickle.dumps(model)), pickle.loads(pickle.dumps(model))
    *found, ks = model.prequential(X[12:], Y[12:], return_std=True, return_k=True)
    expected = []
    for rows in np.arange(12, 40).reshape(-1, batch_size or 28):
        expected.append(turns.predict(X[rows], lookahead=X[rows], return_std=True))
        turns.partial_fit(X[rows], Y[rows])
    assert_close(found, np.concatenate(expected, axis=1))
    predictions, plain_ks = plain.prequential(X[12:], Y[12:], return_k=True)
    assert_close(found[0], predictions)
    assert_close(ks, plain_ks)
    assert_close(
        model.predict_one(X[0], return_std=True),
        np.squeeze(model.predict(X[:1], return_std=True)),
    )


def test_the_deviation_before_any_learning():
    process = kf.SparseGPRegressor(4, normalize=False, signal_variance=3, noise_variance=1)
    assert process.predict_one([1], return_std=True) == (0, 2)
    assert np.ravel(process.prequential([[1]], [5], return_std=True)).tolist() == [0, 2]
    model = kf.ForwardRegressor(prior_coef=[[2], [3]], on_missing="skip")
    np.testing.assert_array_equal(model.predict_one([1], True), [[2, 3], [np.inf, np.inf]])
    assert np.isnan(model.predict_one([None], return_std=True)).all()


@pytest.mark.parametrize("delay", [0, 3])
def test_rows_with_no_label_are_predicted_on_request_and_count_toward_the_delay(delay):
    X, y = drifting(90)
    y[[0, 5, 6, 7, 8, 9, 40, 61, 88, 89]] = np.nan
    expected, expected_ks, _ = late_stream(X, y, delay)
    expected[[6, 61]] = expected_ks[[6, 61]] = X[[6, 61], 0] = np.nan
    model, skipping = (kf.ForwardRegressor(1.0, on_missing=word) for word in ("predict", "skip"))
    cuts = np.split(np.arange(90), [1, 5, 6, 7, 10, 88])  # Some calls have no label at all.
    found = [model.prequential(X[r], y[r], delay=delay, return_k=True) for r in cuts]
    np.testing.assert_allclose(np.hstack(found), [expected[:, 0], expected_ks], atol=1e-9)
    skipped = skipping.prequential(X, y, delay=delay)
    np.testing.assert_allclose(skipped, expected[:, 0] + 0 * y, atol=1e-9)
    assert model.n_pending_ == skipping.n_pending_ == (delay > 0)


@EVERY
@pytest.mark.parametrize("batch_size", [1, 4])
def test_asking_for_unlabelled_rows_changes_no_other_answer(model, batch_size):
    X, y = data_for(model, 50)
    gaps = np.isin(np.arange(50), [0, 9, 10, 22, 49])
    y = np.where(gaps, None, y)
    asked = clone(model).set_params(on_missing="predict", batch_size=batch_size)
    answers = asked.prequential(X, y)
    skipping = clone(asked).set_params(on_missing="skip")
    assert_close(answers[~gaps], skipping.prequential(X, y)[~gaps], 1e-8)
    assert asked.n_samples_seen_ == 45
    if batch_size == 1:
        assert answers[-1] == pytest.approx(asked.predict_one(X[-1]))


def test_a_first_call_with_no_labels_leaves_the_model_new():
    model = kf.ForwardClassifier(on_missing="predict")
    labels, probabilities = model.prequential([[1], [2]], [None, None], return_proba=True)
    assert (labels.tolist(), probabilities.shape) == ([-1, -1], (2, 0))
    assert not model.__sklearn_is_fitted__()


@pytest.mark.parametrize(("column", "value"), [(0, 0), (0, 1.5), (0, 1), (1, -1), (2, 1e101)])
def test_forged_pending_rows_are_refused(column, value):
    model = kf.ForwardRegressor()
    model.prequential(*linear_data(), delay=3)
    state = model.__getstate__()
    state["_exported"][2]["pending.rows"][0, column] = value
    with pytest.raises(DamageError, match=r"pending\.rows"):
        kf.ForwardRegressor().__setstate__(state)

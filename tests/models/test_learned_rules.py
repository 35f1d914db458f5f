"""Learned nodes keep the rules of every estimator: cuts, saving, merging and refusals."""

import copy
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, exported, interrupt, snapshot
from sklearn.base import clone, is_classifier

import kforward as kf

SMALL = {"nodes": "relevant", "n_nodes": 32, "n_warmup": 8, "random_state": 0}
BOTH = pytest.mark.parametrize("kind", [kf.EdRVFLRegressor, kf.EdRVFLClassifier])


def rows_for(model, n=150):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 5))
    y = X[:, 0] * X[:, 1] + 0.1 * rng.normal(size=n)
    if not is_classifier(model):
        return X, y
    labels = np.array(["z", "m", "bb"])[np.digitize(y, [-0.3, 0.3])]
    labels[100::9] = "a"  # It comes after the warm-up, and sorts first.
    return X, labels


def answers(model, X):
    if is_classifier(model):
        return model.predict_proba(X)
    return np.c_[model.predict(X, return_std=True)]


SETTINGS = [
    {"k": 0},
    {"k": 1, "fit_intercept": False},
    {"k": "auto", "n_layers": 1},
    {"k": "bayes"},
    {"k": "bayes-shared"},
    {"solver": "woodbury"},
    {"forgetting_factor": 0.99},
    {"forgetting_factor": "auto"},
    {"input_scale": (0.5, 2.0)},
]


@BOTH
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_the_model_does_not_depend_on_how_calls_cut_the_rows(kind, settings):
    model = kind(0.3, **SMALL | settings)
    X, y = rows_for(model, 300)
    weights = np.random.default_rng(1).integers(0, 4, len(X)).astype(float)
    whole, pieces, stream, single = (clone(model) for _ in range(4))
    whole.partial_fit(X, y, weights)
    for part in np.split(np.arange(len(X)), [1, 8, 50, 129, 257]):
        pieces.partial_fit(X[part], y[part], weights[part])
    predicted, one_by_one = stream.prequential(X, y, weights), []
    for x, target, weight in zip(X, y, weights, strict=True):
        one_by_one.append(single.predict_one(x))
        single.learn_one(x, target, weight)
    assert exported(whole)[1]["learned.layer0.alpha"].item() > 0  # The sample has taught.
    for other in (pieces, stream, single):
        assert_close(answers(other, X), answers(whole, X), 1e-7)
    if is_classifier(model):
        assert list(predicted[20:]) == one_by_one[20:]
    else:
        assert_close(predicted, one_by_one, 1e-7)


@BOTH
@pytest.mark.parametrize("settings", [{}, {"forgetting_factor": 0.999}], ids=str)
def test_a_refit_in_steps_gives_the_model_of_one_that_is_made_at_once(kind, settings):
    """From 400 rows on, single rows take turns with the steps. Saving drops those taken."""
    model = kind(**SMALL | {"n_warmup": 60}, **settings)
    X, y = rows_for(model, 500)
    whole, reloaded = clone(model).partial_fit(X, y), clone(model).partial_fit(X[:450], y[:450])
    model.partial_fit(X[:450], y[:450])
    for row in range(450, 500):
        if row == 470:
            reloaded = pickle.loads(pickle.dumps(reloaded))
        for each in (model, reloaded):
            each.learn_one(X[row], y[row])
    assert snapshot(reloaded) == snapshot(model)
    assert_close(answers(model, X), answers(whole, X), 1e-7)


@pytest.mark.parametrize("precision", ["int8", "single"])
@pytest.mark.parametrize("alpha", [0.3, "auto"])
def test_every_precision_gives_nearly_the_model_in_double(precision, alpha):
    model = kf.EdRVFLClassifier(alpha, **SMALL, precision=precision)
    X, y = rows_for(model, 400)
    exact = clone(model).set_params(precision="double")
    assert_close(answers(model.fit(X, y), X), answers(exact.fit(X, y), X), 0.03)


@BOTH
def test_integer_sums_give_the_model_of_a_factor(kind):
    first = kind(0.3, **SMALL | {"n_nodes": 500}, k=0)
    X, y = rows_for(first, 1500)
    summed = clone(first).set_params(input_scale=first.fit(X, y).input_scale_)
    solved = clone(summed).set_params(solver="woodbury", batch_size=50)
    summed.fit(X, y), solved.fit(X, y)
    assert exported(summed)[1]["head1.has_bytes"].item() == 1
    assert_close(np.asarray(summed.coef_), np.asarray(solved.coef_), 1e-6)


@BOTH
def test_a_stream_chooses_its_alpha_and_weights_at_the_same_rows_however_it_is_cut(kind):
    model = kind(**SMALL, k=0)
    X, y = rows_for(model, 300)
    whole = clone(model).partial_fit(X, y)
    for part in np.array_split(np.arange(len(X)), 23):
        model.prequential(X[part], y[part])
    assert_close(answers(model, X), answers(whole, X), 1e-6)


@BOTH
@pytest.mark.parametrize("stop", [5, 40, 64, 100])
def test_saving_and_predicting_change_nothing(kind, stop, tmp_path):
    model = kind(**SMALL | {"random_state": None})
    X, y = rows_for(model)
    before = snapshot(model.partial_fit(X[:stop], y[:stop]))
    answers(model, X)
    assert snapshot(model) == before
    model.save(tmp_path / "model.kf")
    copies = [kf.load(tmp_path / "model.kf"), pickle.loads(pickle.dumps(model))]
    for each in (model, *copies):
        each.partial_fit(X[stop:], y[stop:])
    assert all(snapshot(each) == snapshot(model) for each in copies)


def test_the_seed_decides_the_layers_and_threads_do_not():
    model = kf.EdRVFLRegressor(**SMALL | {"n_nodes": 300, "n_warmup": 128}, n_layers=2, k=0)
    X, y = rows_for(model, 512)
    first = snapshot(model.fit(X, y))
    assert snapshot(model.set_params(n_jobs=2).fit(X, y)) == first
    other = snapshot(model.set_params(random_state=1).fit(X, y))
    assert other[1]["learned.layer1.splits"] != first[1]["learned.layer1.splits"]


@BOTH
@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
@pytest.mark.parametrize("n_warmup", [8, 200], ids=["after the warm-up", "in it"])
def test_unlearning_the_last_rows_gives_the_model_without_them(kind, learn, n_warmup):
    model = kind(**SMALL | {"n_warmup": n_warmup}, k=0)
    X, y = rows_for(model, 153)  # A stream weighs its heads at 128 rows.
    without = getattr(clone(model), learn)(X[:-25], y[:-25])
    if learn == "fit" and n_warmup == 200:
        model.fit(X, y)
    else:
        getattr(model, learn)(X[:-25], y[:-25]).partial_fit(X[-25:], y[-25:])
    model.unlearn(X[-25:], y[-25:])
    assert_close(answers(model, X), answers(without, X), 1e-6)


@BOTH
@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_model_that_is_given_the_input_scale_of_another_merges_with_it(
    kind, learn, order, tmp_path
):
    first = kind(n_nodes=32, n_warmup=50, random_state=0)
    X, y = rows_for(first, 400)
    getattr(first, learn)(X[:200], y[:200])
    clone(first).set_params(input_scale=first.input_scale_).save(tmp_path / "template.kf")
    whole, second = (kf.load(tmp_path / "template.kf") for _ in range(2))
    ours, theirs = [first, second.fit(X[200:], y[200:])][::order]
    ours.merge(pickle.loads(pickle.dumps(theirs)))
    assert_close(answers(ours, X), answers(whole.fit(X, y), X), 1e-6)
    assert exported(ours)[1]["warmup.held"].size == 0


@pytest.mark.parametrize("learn", ["fit", "partial_fit", "dask"])
@pytest.mark.parametrize("later", ["rqp", "qr"])
def test_nodes_are_handed_on_with_their_categories(learn, later, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=600), "c": [*"pqr" * 100, *(later * 150)[:300]]})
    y = X.a * X.c.map({"p": 2, "q": 0, "r": -2}) + 0.1 * rng.normal(size=600)
    first = kf.EdRVFLRegressor(0.1, k=0, **SMALL).fit(X[:300], y[:300])
    whole = copy.deepcopy(first).partial_fit(X[300:], y[300:])
    clone(first).set_params(input_scale=first.input_scale_).save(tmp_path / "template.kf")
    second = kf.load(tmp_path / "template.kf")
    if learn == "dask":
        frame = pytest.importorskip("dask.dataframe").from_pandas(X.assign(y=y)[300:], 3)
        pytest.importorskip("kforward.dask").fit(second, frame, "y", scheduler="sync")
    else:
        getattr(second, learn)(X[300:], y[300:])
    assert_close(first.merge(second).coef_, whole.coef_, 1e-6)


def test_nodes_that_were_handed_on_take_a_new_category():
    X = pd.DataFrame({"a": np.sin(np.arange(600)), "c": [*"pq" * 150, *"qpr" * 100]})
    y = X.a + 3 * (X.c == "r")
    first = kf.EdRVFLRegressor(**SMALL).fit(X[:300], y[:300])
    second = clone(first).set_params(input_scale=first.input_scale_).fit(X[300:], y[300:])
    assert second.score(X, y) > 0.99


def test_a_network_too_young_to_hand_its_nodes_on_is_named_as_the_cause():
    first = kf.EdRVFLRegressor(random_state=0)
    X, y = rows_for(first, 100)
    second = kf.EdRVFLRegressor(input_scale=first.fit(X, y).input_scale_).fit(X, y)
    with pytest.raises(ValueError, match="has learned n_warmup rows"):
        first.merge(second)


def test_a_network_that_forgets_learns_what_its_sample_never_showed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(11000, 4))
    y = np.where(np.arange(11000) < 4500, X[:, 0], np.sin(2 * X[:, 1]) * X[:, 2])
    y += 0.1 * rng.normal(size=11000)

    def score(nodes, learn):
        model = kf.EdRVFLRegressor(nodes=nodes, forgetting_factor=0.999, random_state=0)
        getattr(model, learn)(X[:1000], y[:1000]).partial_fit(X[1000:10000], y[1000:10000])
        return model.score(X[10000:], y[10000:])

    assert min(score("auto", "fit"), score("auto", "partial_fit")) > score("random", "fit") - 0.03


@pytest.mark.parametrize(
    "given", [{"input_scale": None}, {"activation": "cosine"}, {"weight_scale": 2.0}], ids=str
)
def test_whoever_shapes_the_nodes_gets_random_ones_in_double_precision(given):
    model = kf.EdRVFLRegressor(n_nodes=16, random_state=0, **given)
    X, y = rows_for(model)
    named = clone(model).set_params(nodes="random", precision="double")
    assert (model.fit(X, y).predict(X) == named.fit(X, y).predict(X)).all()
    assert not hasattr(model, "feature_importances_")


@BOTH
def test_models_that_share_a_warm_up_merge(kind):
    model = kind(**SMALL, k=0)
    X, y = rows_for(model)
    model.fit(X[:64], y[:64])
    other = copy.deepcopy(model).partial_fit(X[100:], y[100:])
    whole = copy.deepcopy(model).partial_fit(X, y).set_params(alpha=0.5)
    model.partial_fit(X[64:100], y[64:100]).merge(other).set_params(alpha=0.5)
    assert_close(answers(model, X), answers(whole, X), 1e-6)


@pytest.mark.parametrize("parts", [(slice(75), slice(75, None)), (slice(5), slice(5))])
def test_models_without_one_finished_warm_up_refuse_to_merge(parts):
    model = kf.EdRVFLRegressor(**SMALL, input_scale=None)
    X, y = rows_for(model)
    ours, theirs = (clone(model).fit(X[part], y[part]) for part in parts)
    before = snapshot(ours)
    with pytest.raises(ValueError, match=r"its own nodes.*input_scale_.*dask\.fit"):
        ours.merge(theirs)
    assert snapshot(ours) == before


@pytest.mark.parametrize(
    ("kind", "settings", "rows"),
    [
        (kf.EdRVFLRegressor, {}, 150),
        (kf.EdRVFLRegressor, {"input_scale": (0.5, 2.0)}, 50),
        (kf.EdRVFLClassifier, {"class_weight": {"m": 3}}, 150),
    ],
)
def test_dask_gives_the_model_of_one_fit(kind, settings, rows):
    da = pytest.importorskip("dask.array")
    model = kind(**SMALL, **settings, k=0)
    X, y = rows_for(model, rows)
    weights = np.random.default_rng(1).integers(0, 3, len(X)).astype(float)
    whole = clone(model).fit(X, y, weights)
    kf.dask.fit(model, da.from_array(X, chunks=(40, 5)), y, weights, scheduler="synchronous")
    assert_close(answers(pickle.loads(pickle.dumps(model)), X), answers(whole, X), 1e-6)


def test_a_new_alpha_weighs_the_heads_again():
    model = kf.EdRVFLRegressor(30.0, **SMALL, k=0)
    X, y = rows_for(model)
    before = model.fit(X, y)._describe("head_weights")[0]
    fresh = clone(model).set_params(alpha=0.01, input_scale=model.input_scale_).fit(X, y)
    assert_close(model.set_params(alpha=0.01).predict(X), fresh.predict(X), 1e-7)
    assert np.abs(model._describe("head_weights")[0] - before).max() > 0.05


def test_softmax_probabilities_add_up_and_a_declared_class_has_none():
    model = kf.EdRVFLClassifier(**SMALL)
    X, y = rows_for(model, 90)
    model.partial_fit(X, y, classes=["a", "bb", "m", "z"])
    for probability in ("calibrated", "softmax"):
        found = model.set_params(probability=probability).predict_proba(X)
        assert_close(found.sum(axis=1), np.ones(len(X)))
        assert not found[:, 0].any()


@pytest.mark.parametrize("setting", [{"activation": "relu"}, {"weight_scale": 2.0}])
def test_settings_of_the_random_nodes_are_refused(setting):
    model = kf.EdRVFLRegressor(**SMALL, **setting)
    with pytest.raises(ValueError, match=rf"{next(iter(setting))}=.*nodes='relevant'"):
        model.fit(*rows_for(model))


def test_the_kind_of_nodes_cannot_change_mid_stream():
    model = kf.EdRVFLRegressor(**SMALL)
    X, y = rows_for(model)
    with pytest.raises(ValueError, match="nodes changed"):
        model.fit(X, y).set_params(nodes="random").predict(X)


@pytest.mark.parametrize(
    ("field", "spoil"),
    [
        ("learned.layer1.splits", lambda part: part[1:]),
        ("learned.layer1.splits", lambda part: part + 5),
        ("learned.layer1.splits", lambda part: np.tile(part, (9, 1))),
        ("learned.layer1.leaves", np.ones_like),
        ("learned.layer0.weights", lambda part: part[:, 1:]),
        ("learned.layer0.amplitudes", lambda part: part + 1),
        ("learned.columns.edges", lambda part: -part),
        ("learned.columns.bins", lambda part: part + 64),
        ("learned.columns.scale", np.zeros_like),
        ("learned.inputs", lambda part: part + 1),
        ("optimism.ratios", np.zeros_like),
        ("head_weights", lambda part: -part),
    ],
)
def test_damaged_nodes_are_refused(field, spoil):
    model = kf.EdRVFLRegressor(**SMALL)
    state = model.fit(*rows_for(model)).__getstate__()
    arrays = state["_exported"][2]
    arrays[field] = np.ascontiguousarray(spoil(arrays[field]))
    with pytest.raises(ValueError, match=r"'(learned\.|optimism|head_weights)"):
        kf.EdRVFLRegressor().__setstate__(state)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_while_nodes_are_learned_leaves_the_model_as_it_was():
    model = kf.EdRVFLRegressor(1.0, **SMALL | {"n_warmup": 50_000, "n_nodes": 4096}, k=0)
    X, y = rows_for(model, 400_000)  # Their trees would take seconds.
    before = snapshot(model.partial_fit(X[:50], y[:50]))
    interrupt(lambda: model.partial_fit(X[50:], y[50:]), 0.3)
    assert snapshot(model) == before

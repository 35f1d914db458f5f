"""nodes="relevant" keeps the rules of every estimator: cuts, saving, merging and refusals."""

import copy
import os
import pickle
import signal
import sys
import threading

import numpy as np
import pytest
from helpers import assert_close, exported, snapshot
from sklearn.base import clone, is_classifier

import kforward as kf

SMALL = {"nodes": "relevant", "n_nodes": 16, "n_warmup": 16, "random_state": 0}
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
    assert exported(whole)[1]["relevant.drawn"].item() == 1
    for other in (pieces, stream, single):
        assert_close(answers(other, X), answers(whole, X), 1e-7)
    if is_classifier(model):
        assert list(predicted[20:]) == one_by_one[20:]
    else:
        assert_close(predicted, one_by_one, 1e-7)


@pytest.mark.parametrize(
    "settings",
    [{"precision": "int8"}, {"precision": "single"}, {"n_nodes": 300, "n_warmup": 32}],
    ids=str,
)
@pytest.mark.parametrize("alpha", [0.3, "auto"])
def test_every_form_of_the_state_gives_the_heads_the_same_weights(settings, alpha):
    # Summed in bytes, in single precision, or as the held rows themselves.
    model = kf.EdRVFLClassifier(alpha, **SMALL | settings)
    X, y = rows_for(model, 100)
    solved = clone(model).set_params(k="auto", precision="double")
    found, expected = (each.fit(X, y)._describe("head_weights")[0] for each in (model, solved))
    assert np.ptp(expected) > 0.02
    assert_close(found, expected, 0.02 if "precision" in settings else 1e-6)


def test_alpha_follows_the_evidence_under_forgetting():
    model = kf.EdRVFLRegressor(**SMALL, forgetting_factor=0.999)
    X, y = rows_for(model)
    assert_close(model.fit(X, y).alpha_, clone(model).set_params(alpha="evidence").fit(X, y).alpha_)
    assert len(set(model.alpha_)) == 3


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
    assert other[1]["relevant.layer1.bumps"] != first[1]["relevant.layer1.bumps"]


@BOTH
@pytest.mark.parametrize("rows", [60, 150], ids=["in the warm-up", "after it"])
def test_unlearning_the_last_rows_gives_the_model_without_them(kind, rows):
    model = kind(**SMALL, k=0)
    X, y = rows_for(model, rows)
    without = clone(model).fit(X[:-25], y[:-25])
    model.fit(X[:-25], y[:-25]).partial_fit(X[-25:], y[-25:])
    if rows == 60:
        model.fit(X, y)
    model.unlearn(X[-25:], y[-25:])
    assert_close(answers(model, X), answers(without, X), 1e-6)


@BOTH
def test_models_that_share_a_warm_up_merge(kind):
    model = kind(**SMALL, k=0)
    X, y = rows_for(model)
    model.fit(X[:64], y[:64])
    other = copy.deepcopy(model).partial_fit(X[100:], y[100:])
    whole = copy.deepcopy(model).partial_fit(X, y).set_params(alpha=0.5)
    model.partial_fit(X[64:100], y[64:100]).merge(other).set_params(alpha=0.5)
    assert_close(answers(model, X), answers(whole, X), 1e-6)


@pytest.mark.parametrize("parts", [(slice(75), slice(75, None)), (slice(30), slice(30))])
def test_models_without_one_finished_warm_up_refuse_to_merge(parts):
    model = kf.EdRVFLRegressor(**SMALL, input_scale=None)
    X, y = rows_for(model)
    ours, theirs = (clone(model).fit(X[part], y[part]) for part in parts)
    before = snapshot(ours)
    with pytest.raises(ValueError, match=r"nodes='relevant'.*dask\.fit"):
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
    X, y = rows_for(model, 128)  # A count at which a stream weighs them.
    expected = clone(model).set_params(alpha=0.01).fit(X, y).predict(X)
    assert_close(model.fit(X, y).set_params(alpha=0.01).predict(X), expected, 1e-7)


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
        ("relevant.layer1.bumps", lambda part: part[1:]),
        ("relevant.layer0.waves", lambda part: part[:, 1:]),
        ("relevant.metric", lambda part: np.ones((2, 5))),
        ("relevant.transforms.knots", lambda part: part[::-1]),
        ("relevant.transforms.levels", lambda part: part[1:]),
        ("relevant.transforms.scale", np.zeros_like),
        ("head_weights", lambda part: -part),
    ],
)
def test_damaged_nodes_are_refused(field, spoil):
    model = kf.EdRVFLRegressor(**SMALL)
    state = model.fit(*rows_for(model)).__getstate__()
    arrays = state["_exported"][2]
    arrays[field] = np.ascontiguousarray(spoil(arrays[field]))
    with pytest.raises(ValueError, match=r"'(relevant\.|head_weights)"):
        kf.EdRVFLRegressor().__setstate__(state)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_while_relevance_is_learned_leaves_the_model_as_it_was():
    model = kf.EdRVFLRegressor(1.0, **SMALL | {"n_warmup": 25_000}, k=0)
    X, y = rows_for(model, 100_000)  # Their relevance would take many seconds.
    before = snapshot(model.partial_fit(X[:50], y[:50]))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X[50:], y[50:])
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert snapshot(model) == before

"""Bad parameters are refused by name, and a change mid-stream is never ignored."""

import pickle

import numpy as np
import oracle
import pytest
from helpers import assert_close, linear_data, snapshot

import kforward as kf

X, y = linear_data()

BAD = {
    "alpha": [0, -1, np.nan, np.inf, "big", None, True, [1.0]],
    "k": [-0.1, np.nan, "Bayes", None],
    "bayes_scale": [0, "1"],
    "bayes_jitter": [-1e-5],
    "fit_intercept": ["no", None],
    "forgetting_factor": [0, 1.5, 1e-9, "yes"],
    "batch_size": [0, 1.5, "all"],
    "solver": ["qr", None],
    "on_missing": ["ignore", None],
    "n_jobs": [0, 1.5],
    "prior_coef": [[1.0], [np.nan] * 5, np.ones((2, 5)), "zeros"],
    "n_layers": [0],
    "n_nodes": [2.5],
    "activation": ["gelu"],
    "precision": ["half", np.float32],
    "weight_scale": [0, [1, 2], "wide"],
    "input_scale": ["standard", (0, -1), (0, 1, 2), [1, 2], np.ones((9, 2)), (np.nan, 1), 0],
    "n_warmup": [0],
    "random_state": [-1, 2**40, "seed"],
    "class_weight": ["even", {0: -1}],
    "probability": ["platt"],
}


@pytest.mark.parametrize(("name", "value"), [(n, v) for n, values in BAD.items() for v in values])
def test_a_bad_parameter_is_named(name, value):
    model = kf.ForwardRegressor()
    if name not in model.get_params():
        model = kf.EdRVFLClassifier(n_nodes=8)
    with pytest.raises(ValueError, match=name):
        model.set_params(**{name: value}).partial_fit(X, y > 0)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("other", [{"k": "bayes"}, {"solver": "woodbury"}])
def test_what_cannot_be_exact_is_refused(other):
    with pytest.raises(ValueError, match=f"forgetting_factor=.*{next(iter(other))}="):
        kf.ForwardRegressor(forgetting_factor=0.9, **other).fit(X, y)


@pytest.mark.parametrize("alpha", [1e-3, 40.0])
def test_alpha_and_k_take_effect_mid_stream(alpha):
    model = kf.ForwardRegressor().fit(X[:60], y[:60])
    model.predict_one(X[0])
    model.alpha, model.k = alpha, 2
    model.learn_one(X[60], y[60]).partial_fit(X[61:], y[61:])
    theta, offset = oracle.direct_solve(X, y, alpha, None, True, X[:1], 2)
    assert_close(model.predict_one(X[0]), (X[0] @ theta + offset)[0])
    assert (model.alpha_, model.k_) == (alpha, 2)


def test_alpha_can_become_automatic():
    model = kf.ForwardRegressor().fit(X, y).set_params(alpha="auto")
    assert model.alpha_ == pytest.approx(kf.ForwardRegressor("auto").fit(X, y).alpha_)


@pytest.mark.parametrize(
    "change",
    [
        {"k": "bayes"},
        {"fit_intercept": False},
        {"solver": "woodbury"},
        {"forgetting_factor": 0.9},
        {"prior_coef": np.ones(5)},
        {"alpha": -1},
    ],
)
def test_other_changes_are_refused_until_undone(change):
    model = kf.ForwardRegressor().fit(X, y)
    before, original = snapshot(model), model.get_params()
    model = pickle.loads(pickle.dumps(model.set_params(**change)))
    for call in (lambda: model.learn_one(X[0], 1.0), lambda: model.predict_one(X[0])):
        with pytest.raises(ValueError, match=next(iter(change))):
            call()
    assert snapshot(model) == before
    assert model.set_params(**original).partial_fit(X, y).n_samples_seen_ == 240


def test_alpha_is_not_lowered_beyond_its_digits():
    model = kf.ForwardRegressor(1e6).fit(np.c_[X, X], y)
    before = snapshot(model)
    with pytest.raises(np.linalg.LinAlgError, match="alpha cannot be lowered"):
        model.set_params(alpha=1e-12).predict(np.c_[X, X])
    assert snapshot(model) == before

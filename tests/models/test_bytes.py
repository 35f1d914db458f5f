"""precision="int8": the nodes, both routes, and the sums that no order can change."""

import pickle

import numpy as np
import pytest
from helpers import (
    ACTIVATIONS,
    assert_close,
    class_data,
    exported,
    layer_features,
    linear_data,
    rounded_features,
    snapshot,
)
from oracle import direct_solve, direct_stream, evidence_cost
from sklearn.base import clone

import kforward as kf

SHAPE = {"n_layers": 2, "n_nodes": 45, "random_state": 0, "precision": "int8"}


def regressor(alpha=0.5, **more):
    return kf.EdRVFLRegressor(alpha, **{"k": 0, "input_scale": None, **SHAPE, **more})


def classifier(alpha=0.5, **more):
    return kf.EdRVFLClassifier(alpha, **{"input_scale": 2.0, **SHAPE, **more})


def ridge_outputs(model, X, Y, unseen, weights=None):
    """The mean of direct solves on the model's rounded features."""
    outputs = []
    heads = rounded_features(model, np.vstack([X, unseen]))
    for F, alpha in zip(heads, model.alpha_, strict=True):
        theta, level = direct_solve(F[: len(X)], Y, alpha, weights, model.fit_intercept)
        outputs.append(F[len(X) :] @ theta + level)
    return np.mean(outputs, axis=0)


def exact_sums(model):
    names = (".sums.nodes", ".sums.node_sums", ".sums.count")
    sums = {name: part for name, part in exported(model)[1].items() if name.endswith(names)}
    assert len(sums) == 3 * model.n_layers
    return {name: part.tobytes() for name, part in sums.items()}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_nodes_are_bytes_near_their_function(activation):
    X = linear_data(300, 6)[0]
    model = regressor(activation=activation, weight_scale=1.0).fit(X, X[:, 0])
    for rounded, exact in zip(rounded_features(model, X), layer_features(model, X), strict=True):
        assert_close(rounded[:, -6:], X)
        for ours, theirs in zip(rounded.T[:-6], exact.T, strict=False):
            levels = np.unique(ours.round(9))
            step = np.diff(levels).min(initial=1.0)
            assert np.ptp(levels) <= 254.001 * step
            assert np.sqrt(np.mean((ours - theirs) ** 2)) < 0.03 * max(1, theirs.std())


def test_the_direct_link_is_not_clipped():
    X = linear_data(200, 3)[0]
    model = regressor(1e-4).fit(X, X @ [1.0, -2.0, 3.0])
    assert model.predict_one([1e3, 0, 0]) == pytest.approx(1e3, rel=1e-3)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("activation", ["cosine", "relu"])
def test_the_byte_sums_equal_a_direct_solve(intercept, activation):
    X, Y = linear_data(330, 5, m=3)
    model = regressor(fit_intercept=intercept, activation=activation).fit(X[:300], 1e3 + Y[:300])
    assert exact_sums(model)
    assert_close(model.predict(X[300:]), ridge_outputs(model, X[:300], 1e3 + Y[:300], X[300:]))


def test_both_routes_give_one_model_in_any_turn():
    X, y = class_data(620, classes=4)
    y[:150] = y[:150] % 2
    weights = np.ones(600)
    weights[[3, 250]], weights[200:220] = 0, 2.5
    model, first = classifier(), 0
    steps = [(100, "sum"), (101, "sum"), (103, "sum"), (200, "predict"), (220, "sum")]
    for last, route in [*steps, (400, "sum"), (401, "sum"), (500, "predict"), (600, "sum")]:
        learn = model.prequential if route == "predict" else model.partial_fit
        learn(X[first:last], y[first:last], weights[first:last])
        model, first = pickle.loads(pickle.dumps(model)) if last == 400 else model, last
        expected = ridge_outputs(model, X[:last], np.eye(4)[y[:last]], X[600:], weights[:last])
        expected = expected[:, 1] - expected[:, 0] if last <= 150 else expected
        assert_close(model.decision_function(X[600:]), expected)


@pytest.mark.parametrize(("k", "batch", "forgetting"), [(0, 1, 1), (0.7, 1, 1), (1, 5, 1)])
def test_predictions_on_the_way_are_the_papers(k, batch, forgetting):
    X, y = linear_data(60)
    model = regressor(k=k, batch_size=batch, forgetting_factor=forgetting).partial_fit(
        X[:20], y[:20]
    )
    actual = model.prequential(X[20:], y[20:])
    heads = [direct_stream(F, y, 0.5, k, batch, intercept=True) for F in rounded_features(model, X)]
    assert_close(actual, np.mean(heads, axis=0).ravel()[20:])


@pytest.mark.parametrize(
    "settings",
    [
        *({"k": k, "batch_size": 4} for k in ("auto", "bayes", "bayes-shared")),
        {"forgetting_factor": 0.98},
        {"solver": "woodbury"},
    ],
    ids=str,
)
def test_every_rule_runs_as_a_linear_model_on_the_rounded_nodes(settings):
    X, y = linear_data(80)
    model = regressor(n_layers=1, **settings)
    actual = model.prequential(X, y)
    linear = kf.ForwardRegressor(0.5, **{"k": 0, **settings})
    assert_close(actual, linear.prequential(rounded_features(model, X)[0], y), 1e-7)


@pytest.mark.parametrize("activation", ["cosine", "selu"])
def test_order_cuts_threads_merging_and_unlearning_change_no_bit(activation):
    X, y = class_data(2600, 7)
    X, y, extra = X[:2500], y[:2500], (X[2500:], y[2500:])
    blank = classifier(n_nodes=150, activation=activation)
    whole = clone(blank).fit(X, y)
    order = np.random.default_rng(1).permutation(len(X))
    cut = clone(blank).set_params(n_jobs=2)
    for rows in np.split(order, [1, 2, 9, 1200, 1203]):
        cut.partial_fit(X[rows], y[rows]).predict(X[:1])
    merged = clone(blank).fit(X[700:], y[700:]).merge(clone(blank).fit(X[:700], y[:700]))
    undone = clone(blank).fit(*extra).partial_fit(X, y).unlearn(*extra)
    for other in (cut, merged, undone):
        assert exact_sums(other) == exact_sums(whole)
        assert_close(other.decision_function(X[:50]), whole.decision_function(X[:50]))


def test_a_regressors_sums_merge_across_different_levels():
    X, y = linear_data(220)
    X[100:, 0] += 50
    y[100:] += 1e6
    merged = regressor().fit(X[:100], y[:100]).merge(regressor().fit(X[100:200], y[100:200]))
    assert_close(merged.predict(X[200:]), ridge_outputs(merged, X[:200], y[:200], X[200:]).ravel())
    mixed = regressor().fit(X[:100], y[:100], np.full(100, 1 + 1e-15))
    mixed.merge(regressor().fit(X[100:200], y[100:200]))
    assert_close(mixed.predict(X[200:]), merged.predict(X[200:]))


def test_dask_gives_the_same_sums():
    da = pytest.importorskip("dask.array")
    X, y = class_data(900)
    blank = classifier("auto", input_scale="auto", n_warmup=100)
    spread = kf.dask.fit(clone(blank), da.from_array(X, (200, 4)), y, scheduler="sync")
    whole = clone(blank).fit(X, y)
    assert exact_sums(spread) == exact_sums(whole)
    assert_close(spread.decision_function(X), whole.decision_function(X), 1e-7)


def test_sums_beyond_32_bits_are_saved_and_merged_exactly():
    X = np.zeros((150_000, 1))
    X[::1000] = 1
    model = regressor(n_layers=1, n_nodes=4, activation="relu").fit(X, X[:, 0])
    before = exported(model)[1]["head0.bytes.sums.nodes"].copy()
    assert before.max() > 2**31
    model.merge(pickle.loads(pickle.dumps(model)))
    np.testing.assert_array_equal(exported(model)[1]["head0.bytes.sums.nodes"], 2 * before)


def test_lambda_is_chosen_from_the_rows_of_the_last_doubling_whoever_asks():
    X, y = linear_data(300, noise=1.0)
    asked, silent = regressor("auto", n_layers=1), regressor("auto", n_layers=1)
    for rows in np.split(np.arange(300), 30):
        asked.partial_fit(X[rows], y[rows]).predict(X[:1])
        silent.partial_fit(X[rows], y[rows])
    assert snapshot(asked) == snapshot(silent)
    np.testing.assert_array_equal(asked.predict(X), silent.predict(X))
    F, alpha = rounded_features(silent, X[:256])[0], silent.alpha_[0]
    costs = [evidence_cost(F, y[:256], factor * alpha, True) for factor in (1, 0.8, 1.25)]
    assert np.argmin(costs) == 0


def test_rows_that_were_not_learned_or_dwarf_the_rest_are_not_unlearned():
    X, y = linear_data(200)
    y[0] = 1e12
    model = regressor().fit(X[:100], y[:100])
    before = snapshot(model)
    with pytest.raises(ValueError, match="not learned"):
        model.unlearn(3 * X[100:150], y[100:150])
    with pytest.raises(ValueError, match="dwarf"):
        model.unlearn(X[:1], y[:1])
    assert snapshot(model) == before


def test_relevant_nodes_are_rounded_and_summed_too():
    X, y = class_data(900, 6, classes=4)
    settings = {"nodes": "relevant", "n_warmup": 64, "decoder": "cosine", "input_scale": "auto"}
    summed = classifier(**settings).partial_fit(X[:700], y[:700])
    assert exact_sums(summed)
    stepped = classifier(**settings)
    stepped.prequential(X[:700], y[:700])
    assert_close(summed.decision_function(X[700:]), stepped.decision_function(X[700:]), 1e-7)
    double = classifier(**settings, precision="double").partial_fit(X[:700], y[:700])
    assert_close(summed.decision_function(X[700:]), double.decision_function(X[700:]), 0.05)


def test_a_new_class_may_come_while_lambda_is_undecided():
    X, y = class_data(700)
    asked, silent = classifier("auto"), classifier("auto")
    for model in (asked, silent):
        model.prequential(X[:300], y[:300])
        model.partial_fit(X[300:600], y[300:600])
    asked.predict(X[:1])
    for model in (asked, silent):
        model.partial_fit(X[600:601], [7])
    assert_close(silent.alpha_, asked.alpha_)


@pytest.mark.parametrize("fault", ["outlier", "raw times"])
def test_huge_inputs_keep_the_digits_of_the_others(fault):
    X, y = linear_data(400, 8, noise=0.01)
    if fault == "outlier":
        X[100] = 999_999_999
    else:
        X[:, :2] = 1.7e9 + 3e7 * X[:, :1] + [0, 1] * y[:, None]
    assert regressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.99


def test_one_class_may_remain_after_unlearning_in_the_warm_up():
    X, y = class_data(60)[0], np.arange(60) // 40
    model = classifier("auto", input_scale="auto").fit(X, y).unlearn(X[40:], y[40:])
    assert model.classes_.tolist() == [0]


def test_a_lambda_too_small_for_rows_of_both_routes_is_refused_at_once():
    X, y = (np.tile(part, (*[40, 1][: part.ndim],)) for part in class_data(10))
    model = classifier(1e6)
    model.prequential(X[:5], y[:5])
    expected = model.partial_fit(X[5:], y[5:]).decision_function(X)
    with pytest.raises(ValueError, match="cannot be lowered"):
        model.set_params(alpha=1e-12).predict(X)
    assert_close(model.set_params(alpha=1e6).decision_function(X), expected)

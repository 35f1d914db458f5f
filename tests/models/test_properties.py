"""Invariants, on streams that Hypothesis draws from a fixed seed."""

import itertools

import numpy as np
from helpers import assert_close, linear_data, snapshot
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import kforward as kf

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)
ROWS = 90

streams = st.builds(
    linear_data,
    st.just(ROWS),
    st.integers(1, 40),
    st.none() | st.integers(1, 3),
    seed=st.integers(0, 999),
)
ks = st.sampled_from([0, 0.3, 1, "auto", "bayes"])
alphas = st.floats(0.5, 20)
models = st.one_of(
    st.builds(
        kf.ForwardRegressor,
        alphas,
        k=ks,
        fit_intercept=st.booleans(),
        solver=st.sampled_from(["auto", "woodbury"]),
    ),
    st.builds(kf.ForwardRegressor, alphas, forgetting_factor=st.sampled_from([0.9, 0.995, "auto"])),
    st.builds(
        kf.EdRVFLRegressor,
        alphas,
        k=ks,
        n_nodes=st.just(12),
        n_warmup=st.sampled_from([1, 40, 512]),
        random_state=st.just(0),
    ),
)


@seeded
@given(streams, models, st.sets(st.integers(1, ROWS - 1), max_size=6))
def test_how_calls_cut_a_stream_does_not_matter(stream, model, cuts):
    X, y = stream
    expected = model.prequential(X, y)
    predicting, learning = clone(model), clone(model)
    parts = []
    for first, last in itertools.pairwise([0, *sorted(cuts), ROWS]):
        parts.append(predicting.prequential(X[first:last], y[first:last]))
        learning.partial_fit(X[first:last], y[first:last])
    assert_close(np.concatenate(parts), expected)
    assert_close(learning.predict(X), model.predict(X))
    if not hasattr(model, "n_warmup"):  # A network's fit takes its scale from all the rows.
        assert_close(clone(model).fit(X, y).predict(X), model.predict(X))


@seeded
@given(streams, models, st.floats(-1e4, 1e4), st.sampled_from([1, 4]))
def test_shifting_the_target_shifts_the_predictions(stream, model, shift, b):
    X, y = stream
    model.set_params(fit_intercept=True, batch_size=b)
    assert_close(clone(model).prequential(X, y + shift)[b:] - shift, model.prequential(X, y)[b:])


@seeded
@given(streams, models, st.integers(1, ROWS - 1))
def test_predicting_changes_nothing(stream, model, stop):
    X, y = stream
    untouched = clone(model).partial_fit(X[:stop], y[:stop])
    model.partial_fit(X[:stop], y[:stop])
    for lookahead in ("row", None, X[:7]):
        first = model.predict(X, lookahead, return_std=True)
        np.testing.assert_array_equal(model.predict(X, lookahead, return_std=True), first)
    model.predict_one(X[0])
    model.eta(X[:2])
    assert snapshot(model) == snapshot(untouched)
    np.testing.assert_array_equal(model.prequential(X, y), untouched.prequential(X, y))


@seeded
@given(streams, models, st.integers(0, ROWS - 1), st.sampled_from([1, 4]))
def test_no_target_reaches_its_own_prediction(stream, model, row, b):
    X, y = stream
    model.set_params(batch_size=b)
    expected = clone(model).prequential(X, y)
    y[row] = 1e12
    np.testing.assert_array_equal(model.prequential(X, y)[: row + 1], expected[: row + 1])


@seeded
@given(streams, models)
def test_rows_do_not_affect_each_other(stream, model):
    X, y = stream
    model.fit(X, y)
    assert_close([model.predict_one(x) for x in X], model.predict(X))

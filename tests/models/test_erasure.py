"""What is unlearned is gone from the predictions and from the file, or the call is refused."""

import numpy as np
import pytest
from helpers import assert_close, exported, linear_data, snapshot
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits
from state_oracle import outputs_of

import kforward as kf

NETWORK = {"n_nodes": 32, "n_layers": 2, "random_state": 0}
SCALED = {**NETWORK, "input_scale": (0.0, 1.0)}


@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
@pytest.mark.parametrize("place", [0, 999], ids=["first", "last"])
@pytest.mark.parametrize(
    "model",
    [
        kf.ForwardRegressor(),
        kf.ForwardRegressor(1.0),
        kf.ForwardClassifier(),
        kf.EdRVFLRegressor(**SCALED),
        kf.EdRVFLRegressor(1.0, k=0, precision="int8", **SCALED),
        kf.EdRVFLRegressor(n_warmup=2000, **NETWORK),
        kf.EmbeddingClassifier(64, random_state=0),
    ],
    ids=repr,
)
def test_two_files_do_not_show_which_row_each_has_unlearned(model, place, learn):
    """They may differ by rounding, and by whole factors of two in the bounds on that."""
    X, y = linear_data(1000, 3, noise=1)
    X, y = np.c_[X, np.arange(1000) == place], (y > 0 if is_classifier(model) else y)
    files, answers = [], []
    for change in 0, 0.37:
        rows = X + change * (np.arange(1000) == place)[:, None]
        own = getattr(clone(model), learn)(rows, y).unlearn(rows[[place]], y[[place]])
        files.append(exported(own)[1])
        answers.append(outputs_of(own, X))
    assert_close(*answers, 1e-7)
    for name, array in files[0].items():
        if "peak" in name or "largest" in name:
            is_bound = (array == 0) | (np.frexp(array)[0] == 0.5)
            assert (is_bound | np.isclose(array, files[1][name], rtol=1e-7)).all(), name
        else:
            np.testing.assert_allclose(array, files[1][name], 1e-6, 1e-7, err_msg=name)


def test_a_default_model_that_unlearns_predicts_as_one_that_never_learned():
    X, y = linear_data(80, 20, noise=5)
    model = kf.ForwardRegressor().partial_fit(X, y).unlearn(X[:30], y[:30])
    assert_close(model.predict(X), clone(model).fit(X[30:], y[30:]).predict(X), 1e-7)


def test_a_network_that_fits_exactly_unlearns_a_column_to_silence():
    X, _ = linear_data(600, 1)
    X, y = np.c_[X, np.arange(600) % 3 == 0], X[:, 0]
    model = kf.EdRVFLRegressor(**SCALED).fit(X, y).unlearn(X[::3], y[::3])
    assert_close(model.predict(X[1::3]), y[1::3], 1e-4)


def test_rows_without_noise_can_be_unlearned_down_to_a_few():
    X, y = linear_data(500, 8, noise=0)
    model = kf.ForwardRegressor().fit(X, y).unlearn(X[5:], y[5:])
    assert_close(model.predict(X), clone(model).fit(X[:5], y[:5]).predict(X), 1e-6)


def assert_refused(model, X, y, cause):
    before = snapshot(model)
    with pytest.raises(ValueError, match=cause):
        model.unlearn(X, y)
    assert snapshot(model) == before


@pytest.mark.parametrize(("learn", "rows"), [("fit", 512), ("fit", 3000), ("partial_fit", 4096)])
def test_learned_nodes_keep_no_cell_of_any_row_and_unlearn_each(learn, rows):
    X, y = linear_data(rows, 3)
    model = getattr(kf.EdRVFLRegressor(n_nodes=128, random_state=0), learn)(X, y)
    model.unlearn(X[:1], y[:1])  # The first row is the origin of the sums until then.
    centre, scale = model.input_scale_
    cells = np.sort(np.r_[X.ravel(), ((X - centre) / scale).ravel(), y])
    for name, array in exported(model)[1].items():
        is_cell = (
            cells[np.searchsorted(cells, array.ravel()).clip(max=len(cells) - 1)] == array.ravel()
        )
        assert not is_cell.any(), name
    assert model.unlearn(X[1:200], y[1:200]).n_samples_seen_ == rows - 200


@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
@pytest.mark.parametrize("factors", [[30, 30, 30], [1, 100, 1]])
@pytest.mark.parametrize("nodes", [{"nodes": "random"}, {"n_warmup": 64}], ids=str)
def test_rows_that_stretched_the_scale_are_refused_and_ordinary_ones_are_not(learn, factors, nodes):
    X, y = linear_data(1000, 3)
    X[:40] *= factors
    model = getattr(kf.EdRVFLRegressor(**NETWORK, **nodes), learn)(X, y)
    assert_refused(model, X[:40], y[:40], "input scale")
    assert model.unlearn(X[40:100], y[40:100]).n_samples_seen_ == 940


def test_a_row_that_the_scale_would_give_back_is_refused():
    X, y = linear_data(512, 3)
    assert_refused(
        kf.EdRVFLRegressor(nodes="random", **NETWORK).fit(X, y), X[:1], y[:1], "input scale"
    )


@pytest.mark.parametrize("label", range(10))
def test_a_network_with_an_automatic_scale_unlearns_a_class_of_digits(label):
    X, y = load_digits(return_X_y=True)
    model = kf.EdRVFLClassifier(**NETWORK).fit(X, y).unlearn(X[y == label], y[y == label])
    never = clone(model).fit(X[y != label], y[y != label])
    assert model.score(X, y) > never.score(X, y) - 0.02


@pytest.mark.parametrize("scale", ["auto", None, "sample"])
def test_bytes_unlearn_a_few_digits_as_doubles_do(scale):
    X, y = load_digits(return_X_y=True)
    for seed in range(20):
        rows = np.random.default_rng(seed).permutation(len(X))[:100]
        model = kf.EdRVFLClassifier(precision="int8", n_nodes=32, n_layers=1, random_state=seed)
        model.set_params(input_scale=X if scale == "sample" else scale)
        never = clone(model).fit(X[rows[7:]], y[rows[7:]])
        model.fit(X[rows], y[rows]).unlearn(X[rows[:7]], y[rows[:7]])
        assert_close(model.decision_function(X[:50]), never.decision_function(X[:50]), 1e-5)

"""Outliers, rounding noise and rows of weight 0 do not decide a network's input scale."""

import dask.array as da
import numpy as np
import pytest
from cli_helpers import run, write_arrays
from helpers import assert_close, load_uci, snapshot
from sklearn.base import clone

import kforward as kf
from kforward._base.core import native

rng = np.random.default_rng(0)
X, QUERIES = rng.uniform(-2, 2, (2000, 2)), rng.uniform(-2, 2, (300, 2))


def truth(rows):
    return 3 + rows[:, 0] + np.sin(2 * rows[:, 1]) / 2


y = truth(X) + 0.1 * rng.normal(size=2000)


def network(**options):
    return kf.EdRVFLRegressor(**{"n_layers": 2, "n_nodes": 64, "random_state": 0, **options})


def error(model):
    return np.sqrt(np.mean((model.predict(QUERIES) - truth(QUERIES)) ** 2))


def on_dask(model, rows, targets, weights=None):
    kf.dask.fit(model, da.from_array(rows, chunks=(400, -1)), targets, weights, scheduler="sync")


def from_a_sample(model, rows, targets):
    model.set_params(input_scale=rows[:500]).fit(rows, targets)


STREAMS = [kf.EdRVFLRegressor.fit, kf.EdRVFLRegressor.prequential, on_dask]


@pytest.mark.parametrize("learn", [*STREAMS, from_a_sample])
@pytest.mark.parametrize(
    "twins",
    [
        (0.3, 0.1 + 0.2),
        (0.3, np.float32(0.3)),
        (np.float32(-7.1), np.nextafter(np.float32(-7.1), np.float32(0))),
    ],
)
def test_rounding_noise_in_a_constant_column_is_no_signal(twins, learn):
    noisy, constant = network(), network()
    learn(noisy, np.c_[X, np.resize(np.array(twins, float), len(X))], y)
    learn(constant, np.c_[X, np.full(len(X), twins[0])], y)
    asked = np.c_[QUERIES, np.full(len(QUERIES), twins[0] + 0.001)]
    assert_close(noisy.predict(asked), constant.predict(asked), 1e-4)


@pytest.mark.parametrize("learn", [*STREAMS, from_a_sample])
@pytest.mark.parametrize(
    "outliers", [{0: 9999}, {0: -999, 7: -999, 300: -999}, {40: 1e9, 41: -1e4}]
)
def test_a_few_outliers_in_an_input_cost_little(outliers, learn):
    rows = X.copy()
    rows[list(outliers), 0] = list(outliers.values())
    disturbed, plain = network(), network()
    learn(disturbed, rows, y)
    learn(plain, X, y)
    assert error(disturbed) < 2 * error(plain)


@pytest.mark.parametrize("learn", STREAMS)
@pytest.mark.parametrize("places", [np.zeros(600, int), np.arange(0, 500)], ids=["first", "among"])
@pytest.mark.parametrize("nodes", ["auto", "random"])
def test_rows_of_weight_zero_have_no_effect(places, learn, nodes):
    rows = np.insert(X, places, 1000 * X[: len(places)], axis=0)
    weights = np.insert(np.ones(len(X)), places, 0)
    disturbed, plain = network(k=0, nodes=nodes), network(k=0, nodes=nodes)
    learn(disturbed, rows, np.insert(y, places, -50), weights)
    learn(plain, X, y)
    sample = X[:512] if learn is STREAMS[1] else X[native.sample_places(len(X), 512)]
    if nodes == "random":
        assert_close(disturbed.input_scale_, (sample.mean(axis=0), sample.std(axis=0)))
    assert_close(disturbed.predict(QUERIES), plain.predict(QUERIES), 1e-6)
    assert disturbed.n_samples_seen_ == len(rows)


@pytest.mark.parametrize("batch_size", [1, 4, None])
def test_rows_of_weight_zero_are_still_predicted_during_the_warm_up(batch_size):
    model = network(k=1, batch_size=batch_size).partial_fit(X[:40], y[:40])
    expected = model.predict(X[40:44], "row" if batch_size == 1 else X[40:44])
    predictions, ks = model.prequential(X[40:44], y[40:44], np.zeros(4), return_k=True)
    assert_close(predictions, expected)
    assert ks.tolist() == [[1, 1]] * 4


def test_rows_of_weight_zero_can_be_unlearned_during_the_warm_up():
    model = network(alpha=1.0, k=0).partial_fit(X[:40], y[:40])
    expected = model.predict(QUERIES)
    model.partial_fit(X[40:50], y[40:50], np.zeros(10)).unlearn(X[40:50], y[40:50], np.zeros(10))
    assert model.n_samples_seen_ == 40
    assert_close(model.predict(QUERIES), expected)
    before = snapshot(model)
    with pytest.raises(ValueError, match="not learned"):
        model.unlearn(X[:1], y[:1], [0])
    assert snapshot(model) == before


@pytest.mark.parametrize("batch_size", [1, None])
def test_rows_of_weight_zero_age_the_others_during_the_warm_up(batch_size):
    weights = np.r_[np.ones(20), np.zeros(40), 1]
    model = network(alpha=1.0, k=0, nodes="random", forgetting_factor=0.9, batch_size=batch_size)
    model.partial_fit(X[:61], y[:61], weights)
    given = clone(model).set_params(input_scale=model.input_scale_).fit(X[:61], y[:61], weights)
    assert_close(model.predict(QUERIES), given.predict(QUERIES))


def test_unlearning_all_the_weight_is_refused_during_the_warm_up():
    model = network().partial_fit(X[:5], y[:5], [1, 1, 1, 0, 0])
    with pytest.raises(ValueError, match="all the weight"):
        model.unlearn(X[:3], y[:3])


def test_the_command_lines_network_is_spared_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.c_[X, np.resize([0.3, np.float32(0.3)], len(X))]
    rows[0, 0] = 9999.5
    options = ["--target", "y", "--estimator", "edrvfl", "--n-nodes", 8, "--model", "model.kf"]
    assert run("learn", write_arrays(rows, y), *options, "--nodes", "random").status == 0
    assert kf.load("model.kf").input_scale_[1] == pytest.approx([*X.std(axis=0), 0.3], rel=0.01)


COLUMNS = {
    "seconds": 1.7e9 + np.arange(512),
    "fractions of seconds": 1.7e9 + np.arange(512) / 100,
    "a rare flag": np.arange(512) == 7,
    "mostly zero": np.where(np.arange(512) % 100 == 7, 10.0 ** (np.arange(512) // 100), 0),
    "heavy tail": rng.lognormal(0, 1.5, 512),
    "tiny units": 1e-20 * X[:512, 0],
}


@pytest.mark.parametrize("name", COLUMNS)
def test_an_ordinary_column_keeps_its_plain_moments(name):
    column = COLUMNS[name].astype(float)
    model = network(alpha=1.0, nodes="random", n_nodes=1).fit(column[:, None], y[:512])
    assert model.input_scale_[1] == pytest.approx(column.std(), rel=1e-6, abs=0)


@pytest.mark.parametrize("name", ["glass", "page_blocks", "segmentation", "wine_white", "yeast"])
def test_real_tables_keep_their_plain_moments(name):
    rows = load_uci(name)[0]
    model = network(alpha=1.0, nodes="random", n_nodes=1, n_warmup=len(rows[:512]))
    for seed in range(10):
        first = np.random.default_rng(seed).permutation(rows)[:512]
        scale = clone(model).fit(first, y[: len(first)]).input_scale_[1]
        varies = np.ptp(first, axis=0) > 0
        assert scale[varies] == pytest.approx(first.std(axis=0)[varies])


@pytest.mark.parametrize(
    "model", [kf.EdRVFLRegressor(random_state=0), kf.ForwardRegressor(1e-9, k=1)], ids=repr
)
def test_the_deviation_covers_the_forward_terms_bias_on_an_exact_fit(model):
    rows = np.array([[1.0], [2], [5], [7]])
    mean, std = model.fit(rows, 2 * rows[:, 0]).predict(rows, return_std=True)
    assert (np.abs(mean - 2 * rows[:, 0]) <= 2 * std).all()

"""kforward.dask."""

import importlib
import os
import signal
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, class_data, linear_data, snapshot
from oracle import automatic_cost, column_sizes, direct_solve
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge

import kforward as kf

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

SMALL = {"n_nodes": 16, "n_layers": 2, "n_warmup": 50, "random_state": 0}


def chunked(values, rows=37):
    return da.from_array(values, chunks=(rows, *values.shape[1:]))


@pytest.mark.parametrize("split_every", [2, 4, 100])
@pytest.mark.parametrize("intercept", [True, False])
def test_equals_a_direct_solve(split_every, intercept):
    X, Y = linear_data(300, 6, m=2)
    X[:, 0] += np.arange(300)
    w = np.arange(300.0) % 5
    w[:37] = 0
    model = kf.ForwardRegressor(3.0, fit_intercept=intercept)
    # Chunks that cut rows apart, chunks that differ, and an array in memory.
    result = kf.dask.fit(
        model, da.from_array(X, chunks=(37, 4)), chunked(Y, 100), w, split_every=split_every
    )
    theta, offset = direct_solve(X, Y, 3.0, w, intercept)
    assert result is model
    assert model.n_samples_seen_ == 300
    assert_close(model.predict(X, lookahead=None), X @ theta + offset)


def test_sparse_blocks_and_unknown_chunk_sizes():
    X, y = linear_data(200)
    keep = chunked(X[:, 0] > 0)
    blocks = chunked(X)[keep].map_blocks(sparse.csr_matrix, meta=np.empty((0, 0)))
    model = kf.dask.fit(kf.ForwardRegressor(1.0), blocks, chunked(y)[keep])
    assert_close(
        model.coef_, direct_solve(X[X[:, 0] > 0], y[X[:, 0] > 0], 1.0, None, True)[0][:, 0]
    )


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_alpha_is_chosen_on_all_the_rows(unit):
    X, y = linear_data(300, 20, noise=5)
    X *= unit
    model = kf.dask.fit(kf.ForwardRegressor(), chunked(X, 11), chunked(y, 11))
    costs = [automatic_cost(X, y, model.alpha_ * factor) for factor in (1, 0.8, 1.25)]
    assert costs[0] == min(costs)
    sizes = np.sqrt(column_sizes(X))
    assert_close(model.coef_ * sizes, direct_solve(X / sizes, y, model.alpha_, None, True)[0][:, 0])
    assert_close(model.predict(X), kf.ForwardRegressor().fit(X, y).predict(X), 0.01)
    assert model.alpha == "auto"


@pytest.mark.parametrize(
    "options", [{}, {"alpha": 2.0}, {"input_scale": None}, {"n_warmup": 999}], ids=str
)
def test_a_network_equals_fit_though_partitions_hold_different_classes(options, tmp_path):
    X, y = class_data(300, classes=5)
    X, y = X[np.argsort(y)], np.sort(y)
    model = kf.EdRVFLClassifier(**{**SMALL, **options}, k=0.5, class_weight={0: 3.0})
    whole = clone(model).fit(X, y)
    kf.dask.fit(model, chunked(X), chunked(y))
    assert model.get_params() == whole.get_params()
    assert_close(model.input_scale_, whole.input_scale_)
    assert_close(model.alpha_, whole.alpha_, 0.05)  # Each search stops near the flat optimum.
    whole.set_params(alpha=2.0)
    model.save(tmp_path / "model.kf")
    model = kf.load(tmp_path / "model.kf").set_params(alpha=2.0)
    assert_close(model.decision_function(X), whole.decision_function(X))
    assert model.partial_fit(X, y).n_samples_seen_ == 600


@pytest.mark.parametrize("seed", [None, np.random.RandomState(0), np.random.default_rng(0)])
def test_all_partitions_get_one_seed(seed):
    X = np.random.default_rng(0).uniform(-2, 2, (400, 1))
    model = kf.EdRVFLRegressor(n_nodes=64, n_layers=1, random_state=seed)
    kf.dask.fit(model, chunked(X), chunked(np.sin(X[:, 0])))
    assert model.random_state is seed
    assert_close(model.predict(X), np.sin(X[:, 0]), 0.05)


@pytest.mark.parametrize("nodes", ["random", "relevant"])
def test_a_network_takes_its_scale_from_every_partition(nodes):
    x = np.r_[np.zeros(600), np.random.default_rng(0).uniform(0, 5000, 1400)]
    model = kf.EdRVFLRegressor(**SMALL, nodes=nodes).set_params(n_nodes=64)
    kf.dask.fit(model, chunked(x[:, None], 300), chunked(np.sin(x / 800), 300))
    assert model.score(x[:, None], np.sin(x / 800)) > 0.98


def shops():
    """Each partition of 50 rows has shops of its own."""
    rng, shop = np.random.default_rng(0), np.arange(200) // 25
    frame = pd.DataFrame({"shop": [f"s{n}" for n in shop], "price": rng.normal(size=200)})
    frame["day"] = pd.date_range("2024-01-01", periods=200)
    frame["sold"] = shop % 3 + frame.price + (frame.day.dt.day_of_week == 5)
    return frame


@pytest.mark.parametrize("on_missing", ["skip", "fill"])
def test_raw_frames_give_the_model_of_fit(on_missing, tmp_path):
    frame, model = shops(), kf.ForwardRegressor(2.0, k=0, on_missing=on_missing)
    frame.loc[[3, 70, 71], "price"], frame.loc[120, "sold"] = np.nan, np.nan
    kf.dask.fit(model, dd.from_pandas(frame, npartitions=4), "sold").save(tmp_path / "model.kf")
    X, model = frame.drop(columns="sold"), kf.load(tmp_path / "model.kf")
    whole = clone(model).fit(X, frame.sold)
    assert sorted(model.feature_names_) == sorted(whole.feature_names_)
    np.testing.assert_allclose(model.predict(X), whole.predict(X), atol=1e-9)
    assert "shop=s7" not in model.unlearn(X[175:], frame.sold[175:]).feature_names_


@pytest.mark.parametrize("sampled", [False, True])
def test_a_network_gets_the_categories_of_every_partition(sampled):
    X, y = shops()[["shop", "price"]], shops().sold
    model = kf.EdRVFLRegressor(**SMALL, input_scale=X[::10] if sampled else "auto")
    kf.dask.fit(model, dd.from_pandas(X, npartitions=4), dd.from_pandas(y, npartitions=4))
    assert model.score(X, y) > 0.9
    if not sampled:
        assert_close(model.predict(X), clone(model).fit(X, y).predict(X), 0.01)
    assert model.partial_fit(X, y).n_samples_seen_ == 400


def table():
    X, y = class_data(200, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    return frame.assign(label=np.array(["u", "v", "w"])[y], weight=1.0 + np.arange(200) % 3)


@pytest.mark.parametrize("by_name", [True, False])
@pytest.mark.parametrize(
    "model", [kf.ForwardClassifier(k=1), kf.EdRVFLClassifier(1.0, k=1, **SMALL)]
)
def test_dataframes_with_empty_and_skipped_partitions(model, by_name):
    frame = table()
    frame.loc[40:79, "b"] = np.nan
    frame["kept"] = frame.index >= 40
    parts = dd.from_pandas(frame, npartitions=5)
    parts, frame = (both[both["kept"]].drop(columns="kept") for both in (parts, frame))
    model = clone(model).set_params(on_missing="skip")
    X = frame[["a", "b", "c"]]
    if by_name:
        kf.dask.fit(model, parts, "label", "weight")
    else:
        kf.dask.fit(model, parts[["a", "b", "c"]], parts["label"], parts["weight"])
    whole = clone(model).fit(X, frame["label"], frame["weight"])
    assert model.n_samples_seen_ == 120
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert list(model.classes_) == ["u", "v", "w"]
    assert_close(model.decision_function(X.dropna()), whole.decision_function(X.dropna()))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (kf.ForwardRegressor(forgetting_factor=0.9), "forgetting_factor"),
        (kf.EdRVFLRegressor(k="bayes"), "bayes"),
        (kf.ForwardRegressor(solver="woodbury"), "woodbury"),
        (kf.ForwardClassifier(class_weight="balanced"), "balanced"),
        (kf.ForwardRegressor(-1), "alpha"),
        (Ridge(), "Ridge"),
    ],
)
def test_what_cannot_merge_is_refused_before_any_reading(model, message):
    X = da.ones((4, 2)).map_blocks(lambda block: pytest.fail("read"), meta=np.empty((0, 0)))
    with pytest.raises((TypeError, ValueError), match=message):
        kf.dask.fit(model, X, da.ones(4))


def test_bad_data_is_named_and_changes_nothing():
    X, y = linear_data(100, 3)
    model = kf.ForwardRegressor().fit(X, y)
    before = snapshot(model)
    spoiled = X.copy()
    spoiled[80, 1] = np.nan
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=2)
    backwards = frame[0].map_partitions(lambda part: part[::-1])
    for arguments, message in [
        ((chunked(spoiled), y), "partition 2: X has NaN.*row 6, column 1"),
        ((X, y), "Dask array"),
        ((chunked(X), None), "y is None"),
        ((chunked(X), y[:99]), "99 rows"),
        ((chunked(X), y, np.zeros(100)), "nothing to fit"),
        ((frame, "absent"), "no column"),
        ((frame, y), "partitioned like X"),
        ((frame, chunked(y)), "3 partitions"),
        ((frame, chunked(y, 60)), "Partition both alike"),
        ((frame, backwards), "another index"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            kf.dask.fit(model, *arguments)
    assert snapshot(model) == before


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_worker_that_is_killed_loses_no_row_and_repeats_none(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    X, y = linear_data(1200)
    marker = tmp_path / "killed"

    def read(block):
        # The first worker to get a third partition dies, with the models that it holds.
        log = tmp_path / str(os.getpid())
        with log.open("a") as file:
            file.write(".")
        if log.stat().st_size == 3 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    # Otherwise the survivor spends 30 s trying to fetch a model from the dead worker.
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "3s")
    options = {"n_workers": 2, "threads_per_worker": 1, "local_directory": tmp_path / "work"}
    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            **options,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        blocks = chunked(X, 100).map_blocks(read, meta=np.empty((0, 0)))
        model = kf.dask.fit(kf.ForwardRegressor(2.0), blocks, y, scheduler=client)
        # A cluster is slow to start, so this one also shows that its shuffle keeps rows paired.
        client.wait_for_workers(2)
        joined = merged_table()
        paired = kf.dask.fit(kf.ForwardRegressor(), joined[["x"]], joined["y"], joined["w"])
    assert_close(paired.coef_, [3], 0.01)
    assert marker.exists()
    assert model.n_samples_seen_ == 1200
    assert_close(model.coef_, direct_solve(X, y, 2.0, None, True)[0][:, 0])


def test_without_dask_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.array", None)
    monkeypatch.delitem(sys.modules, "kforward.dask", raising=False)
    with pytest.raises(ImportError, match=r'pip install "\.\[dask\]"'):
        importlib.import_module("kforward.dask")


def shuffled_anew_in_each_run(frame):
    """As a shuffle or a join does, but surely: no two runs of a task give the same order."""
    return frame.map_partitions(lambda part: part.sample(frac=1, ignore_index=True), meta=frame)


def merged_table():
    """y is 3x only in the rows that have weight."""
    x, keys = np.random.default_rng(0).normal(size=2000), np.arange(2000)
    left = dd.from_pandas(pd.DataFrame({"key": keys, "x": x, "w": 1.0 * (x > 0)}), 8)
    right = dd.from_pandas(pd.DataFrame({"key": keys, "y": 3 * np.abs(x)})[::-1], 5, sort=False)
    return left.merge(right, on="key", broadcast=False)


@pytest.mark.parametrize("reorder", ["merge", "shuffle", "sample"])
def test_rows_stay_paired_where_their_order_is_left_to_chance(reorder):
    table = merged_table()
    if reorder != "merge":
        table = table.shuffle("key") if reorder == "shuffle" else shuffled_anew_in_each_run(table)
    model = kf.dask.fit(kf.ForwardRegressor(1e-9), table[["x"]], table["y"], table["w"])
    assert_close(model.coef_, [3])


def test_arrays_that_each_run_a_shuffle_of_their_own_are_refused():
    x = np.random.default_rng(0).normal(size=200)
    frame = dd.from_pandas(pd.DataFrame({"key": np.arange(200), "x": x, "y": 3 * x}), 4)
    table, model = frame.shuffle("key", shuffle_method="disk"), kf.ForwardRegressor(1e-9)
    for X in (table[["x"]].to_dask_array(), table[["x"]]):
        with pytest.raises(ValueError, match="their own shuffle"):
            kf.dask.fit(model, X, table["y"].to_dask_array())
    both = table[["x", "y"]].to_dask_array()
    assert_close(kf.dask.fit(model, both[:, :1], both[:, 1]).coef_, [3])
    held = table.persist()
    kf.dask.fit(model, held[["x"]].to_dask_array(), held["y"].to_dask_array())
    assert_close(model.coef_, [3])

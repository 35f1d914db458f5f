"""No argument is silently ignored or taken for another."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_close, class_data, linear_data, snapshot
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_predict

import kforward as kf

X, y = class_data()
WORDS = np.array(["a", "b", "c"])[y]


@pytest.mark.parametrize("weights", [{"0": 100}, {0: 2, "1": 100}])
def test_fit_refuses_class_weights_that_cannot_be_meant(weights):
    with pytest.raises(ValueError, match=r"class_weight has the keys .* classes \["):
        kf.ForwardClassifier(class_weight=weights).fit(X, y)


def test_class_weights_are_not_lost_when_scikit_learn_encodes_the_labels():
    model = kf.ForwardClassifier(class_weight={"b": 20})
    with pytest.raises(ValueError, match="class_weight has the keys"):
        cross_val_predict(model, X, WORDS, method="predict_proba")


def test_class_weights_for_classes_that_may_come_later():
    kf.ForwardClassifier(class_weight={7: 100}).partial_fit(X, y)
    kf.ForwardClassifier(class_weight={0: 1, 1: 1, 2: 1, 7: 100}).fit(X, y)
    with pytest.raises(ValueError, match=r"keys \[7\]"):
        kf.ForwardClassifier(class_weight={7: 100}).fit(X, y)
    with pytest.raises(ValueError, match=r"keys \['0'\]"):
        kf.ForwardClassifier().fit(X, y).set_params(class_weight={"0": 100}).partial_fit(X, y)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_class_weights_find_labels_that_are_times(zone):
    labels = pd.Series(pd.to_datetime(y, unit="D")).dt.tz_localize(zone)
    model = kf.ForwardClassifier(1.0, class_weight={labels[0]: 9.0}).fit(X, labels)
    assert_close(2 * model.coef_, RidgeClassifier(class_weight={y[0]: 9.0}).fit(X, y).coef_)


DAYS = [dt.date(2020, 1, 1), dt.date(2020, 1, 2)]
SPANS = [dt.timedelta(1), dt.timedelta(2)]
SPELLINGS = [
    list,
    pl.Series,
    pa.array,
    lambda times: pd.Series(pa.array(times).to_pandas(date_as_object=False)).dt.as_unit("ns"),
]


@pytest.mark.parametrize("times", [DAYS, SPANS])
@pytest.mark.parametrize("first", SPELLINGS)
def test_a_time_is_one_class_however_it_is_spelled(first, times):
    model = kf.ForwardClassifier(1.0, class_weight={times[0]: 5.0}, on_missing="skip", k=0)
    model.partial_fit(X[:2], first(times))
    for spell in SPELLINGS:
        model.partial_fit(X[:3], spell([*times, None]))
    model.learn_one(X[0], times[0]).learn_one(X[0], model.classes_[0])
    rows = [0, 1] * 5 + [0, 0]
    assert len(model.classes_) == 2
    assert_close(
        model.coef_[0],
        np.ravel(RidgeClassifier(class_weight={0: 5.0}).fit(X[rows], rows).coef_),
    )


@pytest.mark.parametrize("form", [lambda series: series, lambda series: series.to_frame().T])
def test_a_named_prior_is_matched_by_name(form):
    prior = form(pd.Series([1.0, 2, 3], list("cba")))
    model = kf.ForwardRegressor(1e12, prior_coef=prior, fit_intercept=False)
    assert model.predict_one({"a": 1, "b": 0, "c": 0}) == 3
    model.fit(pd.DataFrame(X[:, :3], columns=list("abc")), y)
    assert_close(model.coef_, [3, 2, 1], 1e-6)


def test_a_list_of_classes_in_place_of_the_weights():
    model = kf.ForwardClassifier()
    for rows, labels in [(X, y), (X[:3], np.array(["a", "b", "c"]))]:
        with pytest.raises(ValueError, match="classes="):
            model.partial_fit(rows, labels, np.unique(labels))
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(("then", "now"), [({1: 5.0}, None), (None, {1: 5.0}), ({1: 5}, {2: 3})])
def test_unlearn_uses_the_class_weights_that_the_rows_were_learned_with(then, now, tmp_path):
    kf.ForwardClassifier(1.0, class_weight=then).fit(X, y).save(tmp_path / "model.kf")
    model = kf.load(tmp_path / "model.kf").set_params(class_weight=now).unlearn(X[:50], y[:50])
    expected = RidgeClassifier(class_weight=then).fit(X[50:], y[50:])
    assert_close(2 * model.coef_, expected.coef_)  # Its targets are ±1, and ours 0 and 1.
    assert_close(2 * model.intercept_ - 1, expected.intercept_)


def mixed_by_rows(model):
    model.set_params(class_weight={1: 5.0}).partial_fit(X, y)


def mixed_by_one_row(model):
    model.set_params(class_weight={1: 5.0}).predict(X)
    model.learn_one(X[0], 1)


def mixed_by_merging(model):
    other = kf.ForwardClassifier(class_weight={1: 5.0}).fit(X, y)
    model.merge(other.set_params(class_weight=None))


@pytest.mark.parametrize("mix", [mixed_by_rows, mixed_by_one_row, mixed_by_merging])
def test_unlearn_refuses_a_class_whose_rows_had_several_weights(mix):
    model = kf.ForwardClassifier().fit(X, y)
    mix(model)
    before = snapshot(model)
    with pytest.raises(ValueError, match="class 1: class_weight"):
        model.unlearn(X[:50], y[:50])
    assert snapshot(model) == before
    others = np.flatnonzero(y == 2)[:5]
    assert model.n_samples_seen_ - 5 == model.unlearn(X[others], y[others]).n_samples_seen_


@pytest.mark.parametrize(
    "model",
    [
        kf.ForwardClassifier(1.0, k=0),
        *(kf.EdRVFLClassifier(1.0, n_nodes=8, n_warmup=n, random_state=0) for n in (50, 1000)),
    ],
    ids=repr,
)
def test_unlearning_leaves_the_classes_of_a_model_that_never_saw_the_rows(model):
    model.partial_fit(X, y, classes=[5])
    expected = model.predict_proba(X)[:, :3]
    extra = [(X[:1], [3], 0.0), (X[1:2], [3], 0.0), (X[2:3], [4], 0.0)]
    extra += [(X[3:4], [4], 1.0), (X[4:5], [5], 1.0)]
    for row in extra:
        model.partial_fit(*row)
    model = pickle.loads(pickle.dumps(model))
    for number, classes in [(0, [3, 4, 5]), (1, [4, 5]), (3, [4, 5]), (4, [4, 5]), (2, [5])]:
        assert model.unlearn(*extra[number]).classes_.tolist() == [0, 1, 2, *classes]
    assert_close(model.predict_proba(X), np.c_[expected, np.zeros(len(X))], 1e-6)


@pytest.mark.parametrize("kind", [kf.ForwardClassifier, kf.EdRVFLClassifier])
def test_classes_declared_by_a_first_call_that_learns_nothing_are_kept(kind, tmp_path):
    model = kind(on_missing="skip").partial_fit(np.nan * X[:2], y[:2], classes=[0, 1, 2, 9])
    assert model.predict_one(X[0]) is None
    model.save(tmp_path / "model.kf")
    model = kf.load(tmp_path / "model.kf").partial_fit(X[:9], y[:9])
    assert (model.classes_.tolist(), model.n_samples_seen_) == ([0, 1, 2, 9], 9)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_weights_that_add_up_to_one_are_pointed_out_under_a_given_alpha(method):
    rows, targets = linear_data(500)
    with pytest.warns(UserWarning, match="500 rows add up to 1"):
        getattr(kf.ForwardRegressor(1.0), method)(rows, targets, np.full(500, 1 / 500))


def test_log_probabilities():
    model = kf.ForwardClassifier().partial_fit(X, y, classes=[9])
    assert_close(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    assert np.isneginf(model.predict_log_proba(X)[:, 3]).all()


@pytest.mark.parametrize("selector", [RFE, SelectFromModel])
def test_feature_selectors_rank_a_linear_models_inputs_and_refuse_a_network(selector):
    rows = linear_data(d=4)[0]
    targets = rows[:, 1] - rows[:, 3]
    chosen = selector(kf.ForwardRegressor()).fit(rows, targets).get_support()
    assert chosen.tolist() == [False, True, False, True]
    for network in (kf.EdRVFLRegressor(n_nodes=8), kf.EdRVFLClassifier(n_nodes=8)):
        with pytest.raises(ValueError, match="cannot rank the features"):
            selector(network).fit(rows, targets > 0).get_support()
        with pytest.raises(ValueError, match="cannot rank the features"):
            SelectFromModel(network.fit(rows, targets > 0).snapshot(), prefit=True).get_support()


def test_a_networks_weights_are_otherwise_an_array():
    weights = kf.EdRVFLRegressor(n_nodes=8, n_layers=2).fit(X, y).coef_
    plain = np.asarray(weights)
    assert (weights.shape, len(weights), np.ndim(weights)) == ((2, 12), 2, 2)
    for use in (list, abs, np.linalg.norm, lambda w: 2 * w - w[0], lambda w: w.mean(axis=0)):
        assert_close(use(pickle.loads(pickle.dumps(weights))), use(plain))


@pytest.mark.parametrize(
    "estimator",
    [kf.EdRVFLRegressor(1.0, n_nodes=200, n_warmup=9), kf.SparseGPRegressor(64)],
    ids=repr,
)
def test_river_reports_about_the_models_size(estimator):
    adapter = kf.river.Regressor(estimator, features=[0, 1, 2, 3])
    for row, target in zip(X, y, strict=True):
        adapter.learn_one(dict(enumerate(row)), float(target))
    # A model also holds factors that it does not save.
    assert 0.8 < adapter._raw_memory_usage / len(pickle.dumps(adapter)) < 4

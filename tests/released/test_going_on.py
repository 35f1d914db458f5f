"""Stored models go on learning, and so do new ones that the same programs make.

No later answer is pinned: an oracle judges those that are exact, and a floor the rest.
"""

import shutil

import numpy as np
import pin
import pytest
from helpers import assert_close
from oracle import as_columns, direct_solve
from sklearn.base import is_classifier
from sklearn.metrics import r2_score
from state_oracle import head_features, head_penalties
from stored import ESTIMATORS, assert_answers_as_it_did, files, opened
from window_oracle import by_qr

import kforward as kf

END = 500  # The rest of the rows are for testing.
EXACT = [
    *("linear", "linear_new", "linear_frames", "linear_prior", "linear_changed", "linear_dask"),
    *("linear_evidence", "linear_late", "labels", "labels_late", "labels_softmax", "network"),
    *("network_warming_up", "network_sample", "network_dask", "classes", "classes_cosine"),
    *("classes_warming_up", "classes_summed"),
]


def stored_and_new(names):
    return [*files(names, [".kf"]), *(pytest.param(name, id=f"new/{name}") for name in names)]


def continued(source):
    """The model once it has learned the rows up to END, and all the rows."""
    name = source if isinstance(source, str) else source.stem
    model, kind, rows, teach = pin.estimators()[name] if name is source else ESTIMATORS[name]
    X, y = pin.data(kind)
    model = teach(model, X[:rows], y[:rows]) if name is source else kf.load(source)
    model.prequential(X[rows : rows + 40], y[rows : rows + 40])
    model.partial_fit(X[rows + 40 : END], y[rows + 40 : END])
    assert model.n_samples_seen_ + model.n_pending_ == END
    return model, X, y


@pytest.mark.parametrize("source", stored_and_new(EXACT))
def test_each_head_is_ridge_on_the_old_rows_and_the_new(source):
    model, X, y = continued(source)
    X, y, weights = np.asarray(X[:END]), np.asarray(y[:END]), None
    if is_classifier(model):
        weights = [(model.class_weight or {}).get(label, 1.0) for label in y]
        y = 1.0 * (y[:, None] == model.classes_)
    prior, heads = getattr(model, "prior_coef", None), head_features(model, X)
    found = np.reshape(model.coef_, (len(heads), -1, heads[0].shape[1]))
    for features, alpha, coefficients in zip(heads, head_penalties(model), found, strict=True):
        start = as_columns(np.zeros(features.shape[1]) if prior is None else prior)
        theta = direct_solve(features, as_columns(y) - features @ start, alpha, weights, True)[0]
        assert_close(coefficients, (start + theta).T, 1e-7)


@pytest.mark.parametrize("path", files(["linear_bayes", "linear_shared"], [".kf"]))
def test_a_bayes_rule_goes_on_as_one_that_was_never_saved(path):
    """Nothing in it is automatic, and tests/models holds a new one to the paper."""
    stored, new = (continued(source)[0] for source in (path, path.stem))
    assert_close(stored.coef_, new.coef_)


@pytest.mark.parametrize("path", files(["rolling", "rolling_white", "rolling_decayed"], [".kf"]))
def test_a_window_spans_old_rows_and_new(path):
    model, (_, kind, rows, _) = kf.load(path), ESTIMATORS[path.stem]
    X, y = (part[: rows + 7] for part in pin.data(kind))
    model.partial_fit(X[rows:], y[rows:])
    ages = np.arange(len(X))[::-1]
    weights = 1.0 * (ages < model.window) if model.window else 0.5 ** (ages / model.half_life)
    expected = [by_qr(X, target, weights)[0] for target in as_columns(y).T]
    assert_close(np.atleast_2d(model.coef_), expected)


def opposite(y):
    if np.asarray(y).dtype.kind == "f":
        return -y
    return np.select([y == "low", y == "high"], ["high", "low"], y)


@pytest.mark.parametrize("source", stored_and_new(ESTIMATORS))
def test_it_predicts_well_and_follows_rows_that_say_the_opposite(source):
    """A straight line explains 96% of the variance. A constant label is right for 36% of rows."""
    model, X, y = continued(source)
    assert model.score(X[END:], y[END:]) > (0.6 if is_classifier(model) else 0.5)
    model.partial_fit(X[:END], opposite(y[:END]), sample_weight=4.0)
    assert model.score(X[END:], opposite(y[END:])) > model.score(X[END:], y[END:]) + 0.2


@pytest.mark.parametrize("path", files(["encoder"]))
def test_an_encoder_keeps_its_features_and_takes_a_new_category(path):
    encoder, X = opened(path), pin.data("raw")[0]
    before = encoder.transform(X[:4])  # These rows have no gap, which a mean would fill.
    encoder.partial_fit(south := X[60:120].replace("north", "south"))
    assert_close(encoder.transform(X[:4])[:, : before.shape[1]], before)
    own = encoder.get_feature_names_out().tolist().index("shop=south")
    assert_close(encoder.transform(south)[:, own], south["shop"] == "south")


@pytest.mark.parametrize("path", files(pin.adapters()))
def test_an_adapter_for_river_has_its_rows_and_goes_on(path):
    adapter = opened(path)
    assert_answers_as_it_did(pin.adapter_answers(adapter), path)
    assert adapter.estimator_.n_samples_seen_ == 60
    predictions = pin.teach_adapter(adapter, range(60, 200))
    assert adapter.features_ == pin.NAMES
    # The first predictions can be good only by the stored rows.
    for rows in (slice(10), slice(-40, None)):
        if isinstance(adapter, kf.river.Classifier):
            assert np.mean(pin.data("labels")[1][60:200][rows] == predictions[rows]) >= 0.6
        else:
            assert r2_score(pin.data("values")[1][60:200][rows], predictions[rows]) > 0.7
    if isinstance(model := adapter.estimator_, kf.ForwardRegressor):
        X, y = (part[:200] for part in pin.data("values"))
        X[:80, 2] = 0
        assert_close(model.coef_, direct_solve(X, y, model.penalties_, None, True)[0][:, 0])


@pytest.mark.parametrize("source", stored_and_new(pin.COMMAND_LINE_MODELS))
def test_a_command_line_model_goes_on(source, tmp_path):
    """The table has one of the two inputs, which explains 70% of the variance."""
    model = tmp_path / "model.kf"
    if isinstance(source, str):
        pin.learn_file(model, range(120), pin.COMMAND_LINE_MODELS[source], tmp_path)
    else:
        shutil.copy(source, model)
    pin.learn_file(model, range(120, 400), [], tmp_path)
    taught = kf.load(model)
    assert taught.n_samples_seen_ == 400
    found = pin.command_line_answers(model, tmp_path, range(400, 460))["prediction"]
    if is_classifier(taught):
        assert np.mean(pin.data("labels")[1][400:460] == found) > 0.5
    else:
        assert r2_score(pin.data("values")[1][400:460], found) > 0.4

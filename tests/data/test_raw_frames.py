"""Every estimator encodes text, categories and dates. The oracle is the one-hot table of pandas."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_close
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score

import kforward as kf

EFFECTS = {"AA": -2.0, "Aa": 0.0, "aa": 3.0, "ann@example.org": 6.0}
SMALL = {"n_nodes": 16, "n_layers": 2, "n_warmup": 32, "random_state": 0}
MODELS = [
    kf.ForwardRegressor(),
    kf.ForwardClassifier(),
    kf.EdRVFLRegressor(**SMALL),
    kf.EdRVFLClassifier(**SMALL),
    kf.SparseGPRegressor(16, random_state=0),
    kf.EmbeddingClassifier(n_nodes=64, random_state=0),
    kf.RollingRegressor(None),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def table(rows=240, seed=0):
    """The last kind comes only in the second half."""
    rng = np.random.default_rng(seed)
    kinds = np.array([*EFFECTS])[rng.integers(3 + (np.arange(rows) >= rows // 2))]
    X = pd.DataFrame(
        {"x": rng.normal(size=rows), "kind": kinds, "code": rng.choice([10, 20, 30], rows)}
    )
    y = X.x + X.kind.map(EFFECTS) + 2 * (X.code == 20) + 0.1 * rng.normal(size=rows)
    return X.astype({"code": "category"}), y.to_numpy()


def target(model, y):
    return np.where(y > 2, "high", "low") if is_classifier(model) else y


def answers(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def assert_is_ridge(model, X, y, weights=None):
    hot = pd.get_dummies(X.astype({"code": str}), prefix_sep="=", dtype=float)
    assert sorted(model.feature_names_) == sorted(hot)
    ridge = Ridge(model.alpha).fit(hot[model.feature_names_], y, weights)
    assert_close(model.coef_, ridge.coef_)
    assert_close(model.predict(X, lookahead=None), ridge.predict(hot[model.feature_names_]))


@pytest.mark.parametrize("method", ["fit", "partial_fit", "prequential"])
def test_a_linear_model_is_ridge_on_the_one_hot_table(method):
    X, y = table()
    getattr(model := kf.ForwardRegressor(2.0), method)(X, y)
    assert_is_ridge(model, X, y)
    assert model.feature_names_in_.tolist() == ["x", "kind", "code"]


@every_model
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_every_model_learns_categories_and_keeps_them(model, method, tmp_path):
    (X, y), (later, truth) = table(400), table(seed=1)
    model = getattr(clone(model), method)(X, target(model, y))
    assert model.score(later, target(model, truth)) > 0.85
    model.save(tmp_path / "model.kf")
    copies = kf.load(tmp_path / "model.kf"), pickle.loads(pickle.dumps(model)), model.snapshot()
    for copy in copies:
        assert_close(answers(copy, later), answers(model, later))
    for form in (later[["code", "x", "kind"]], later.to_dict("records"), later.to_dict("list")):
        assert_close(answers(model, form), answers(model, later))


@every_model
def test_one_call_is_a_loop_over_single_rows(model):
    X, y = table(120)
    X, y = X.astype({"code": int}), target(model, y)
    whole, single, found = clone(model), clone(model), []
    expected = whole.prequential(X, y)
    for row, label in zip(X.to_dict("records"), y, strict=True):
        found.append(single.predict_one(row))
        single.learn_one(row, label)
    assert single.feature_names_.tolist() == whole.feature_names_.tolist()
    assert_close(answers(single, X), answers(whole, X), 1e-6)
    if is_classifier(model):
        assert found[1:] == expected[1:].tolist()
    else:
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"delay": 7}])
@pytest.mark.parametrize("on_missing", ["skip", "predict", "fill"])
def test_late_and_missing_labels_do_not_depend_on_the_calls(on_missing, options):
    X, y = table(60)
    y, model = np.where(np.arange(60) % 5 == 4, np.nan, y), kf.ForwardRegressor(2.0)
    X.loc[[7, 33], "x"], X.loc[11, "kind"] = np.nan, None
    expected = clone(model.set_params(on_missing=on_missing)).prequential(X, y, **options)
    found = [model.prequential(X[n : n + 1], y[n : n + 1], **options)[0] for n in range(60)]
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_new_category_is_first_predicted_by_what_was_due():
    X, y = table(60)
    first = int((X.kind == "ann@example.org").argmax())
    found = kf.ForwardRegressor(2.0, k=1).prequential(X, y, delay=5)
    due = kf.ForwardRegressor(2.0, k=1).fit(X[: first - 5], y[: first - 5])
    assert_close(found[first], due.predict(X[first : first + 1])[0])


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, lambda X: X.to_dict("records")])
def test_dates_give_the_weekday_in_every_library(convert):
    days = pd.date_range("2024-01-01", periods=200)
    X, y = convert(pd.DataFrame({"day": days})), 5.0 * (days.day_of_week == 5)
    model = kf.ForwardRegressor().fit(X, y)
    assert model.feature_names_[model.coef_.argmax()] == "day (Sat)"
    assert model.predict_one({"day": dt.date(2024, 8, 3)}) == pytest.approx(5, abs=0.3)


def test_a_file_that_is_sorted_by_its_250_stores():
    rng = np.random.default_rng(0)
    stores, effects = np.repeat(np.arange(250), 20), rng.normal(size=250)
    X, model = pd.DataFrame({"store": [f"s{n}" for n in stores]}), kf.ForwardRegressor()
    for rows in np.split(np.arange(5000), 10):
        model.partial_fit(X.iloc[rows], effects[stores[rows]] + 0.1 * rng.normal(size=500))
    assert len(model.coef_) == 250
    assert r2_score(effects[stores], model.predict(X)) > 0.98


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_many_categories_do_not_drown_a_networks_numbers(method):
    rng = np.random.default_rng(0)
    stores, x = rng.integers(100, size=2500), rng.normal(size=2500)
    X = pd.DataFrame({"store": [f"s{n}" for n in stores], "x": x})
    y = rng.normal(size=100)[stores] + np.sin(2 * x)
    model = getattr(kf.EdRVFLRegressor(n_nodes=64, n_layers=1, random_state=0), method)(
        X[:2000], y[:2000]
    )
    assert model.score(X[2000:], y[2000:]) > 0.9  # A line in x reaches 0.7.


def test_a_rolling_window_is_least_squares():
    X, y = table()
    hot, last = pd.get_dummies(X, dtype=float), slice(-60, None)
    expected = LinearRegression().fit(hot[last], y[last]).predict(hot[last])
    assert_close(kf.RollingRegressor(60).partial_fit(X, y).predict(X[last]), expected, 1e-6)


def test_numbers_as_text_are_numbers_and_plain_numbers_need_no_encoder():
    rows = [{"x": str(n)} for n in range(400, 440)]
    model = kf.ForwardRegressor(1e-9).partial_fit(rows, 2.0 * np.arange(40))
    assert_close(model.coef_, [2])
    plain = kf.ForwardRegressor(1e-9, k=0).learn_one({"x": 1}, 2).learn_one({"x": 2}, 4)
    assert plain._encoder is None
    for X in ([{"x": 3}, {"x": "4"}], {"x": pd.Series([3, 4])}):
        assert_close(plain.predict(X), [6, 8], 1e-6)


def test_gaps_follow_on_missing():
    X, y = table()
    X.loc[[5, 9], "x"], X.loc[7, "kind"] = np.nan, "only in a skipped row"
    y = np.where(X.index == 7, np.nan, y)
    with pytest.raises(ValueError, match=r"row 5, column 'x'.*on_missing='fill'"):
        kf.ForwardRegressor().fit(X.drop(7), np.delete(y, 7))
    skipping, whole = kf.ForwardRegressor(2.0, on_missing="skip").fit(X, y), X.drop([5, 7, 9])
    assert_is_ridge(skipping, whole, y[whole.index])
    assert np.flatnonzero(np.isnan(skipping.predict(X))).tolist() == [5, 9]
    X = X.drop(7)
    filled = X.assign(**{"x": X.x.fillna(X.x.mean()), "x (gap)": 1.0 * X.x.isna()})
    model = kf.ForwardRegressor(2.0, on_missing="fill").fit(X, y[X.index])
    hot = pd.get_dummies(filled, prefix_sep="=", dtype=float)[model.feature_names_]
    assert_close(model.predict(X, lookahead=None), Ridge(2.0).fit(hot, y[X.index]).predict(hot))


def test_gaps_in_an_array_are_filled_only_by_a_model_that_kept_its_means():
    X, y = np.array([[1.0], [2.0], [6.0]]), [1, 2, 6]
    model = kf.ForwardRegressor(on_missing="fill").fit(X, y)
    assert model.predict_one([np.nan]) == pytest.approx(model.predict_one([3.0]))
    with pytest.raises(ValueError, match="kept no means"):
        kf.ForwardRegressor().fit(X, y).set_params(on_missing="fill").predict([[np.nan]])


@every_model
def test_a_call_that_fails_adds_no_feature(model):
    X, y = table(80)
    y = target(model, y)
    model = clone(model).partial_fit(X[:40], y[:40])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="'dear' at row 39, column 'x'"):
        model.partial_fit(X[40:].assign(x=[*X.x[40:79], "dear"]), y[40:])
    model.predict(X)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "model",
    [
        kf.ForwardRegressor(prior_coef=np.ones(7)),
        kf.EdRVFLRegressor(input_scale=2.0, **SMALL),
        kf.SparseGPRegressor(8, length_scale=[1.0] * 7),
    ],
    ids=["prior_coef", "input_scale", "length_scale"],
)
def test_a_setting_for_each_feature_outlasts_a_new_category(model, tmp_path):
    X, y = table(80)
    model.partial_fit(X[:40], y[:40]).partial_fit(X[40:], y[40:]).save(tmp_path / "model.kf")
    assert len(model.feature_names_) == 8
    assert_close(kf.load(tmp_path / "model.kf").predict(X), model.predict(X))


def test_linear_models_merge_whatever_categories_they_met():
    X, y = table()
    parts = (X.kind == "AA", X.kind == "aa", ~X.kind.isin(["AA", "aa"]))
    first, *others = (kf.ForwardRegressor(2.0).fit(X[rows], y[rows]) for rows in parts)
    for other in others:
        first.merge(other)
    assert_is_ridge(first, X, y)


def test_networks_merge_if_one_sample_gives_them_their_categories(tmp_path):
    X, y = table()
    template = kf.EdRVFLRegressor(1.0, k=1, input_scale=X[::5], **SMALL)
    clone(template).fit(X[:100], y[:100]).save(tmp_path / "first.kf")
    merged = kf.load(tmp_path / "first.kf").merge(clone(template).fit(X[100:], y[100:]))
    assert_close(merged.predict(X), clone(template).fit(X, y).predict(X))
    assert_close(clone(merged).fit(X, y).predict(X), merged.predict(X))
    template.set_params(input_scale=None)
    with pytest.raises(ValueError, match="met different categories"):
        clone(template).fit(X[:100], y[:100]).merge(clone(template).fit(X[100:], y[100:]))


def holds(model, text, folder):
    model.save(folder / "model.kf")
    return text.encode() in (folder / "model.kf").read_bytes() + pickle.dumps(model)


@pytest.mark.parametrize("method", ["fit", "prequential"])
def test_a_category_leaves_with_its_last_row(method, tmp_path):
    X, y = table()
    weights, model = 1.0 + np.arange(len(y)) % 3, kf.ForwardRegressor(2.0)
    getattr(model, method)(X, y, weights)
    for rows in np.array_split(np.flatnonzero(hers := X.kind == "ann@example.org"), 2):
        assert holds(model, "ann@example.org", tmp_path)
        model.unlearn(X.iloc[rows], y[rows], weights[rows])
    assert not holds(model, "ann@", tmp_path)
    assert_is_ridge(model, X[~hers], y[~hers], weights[~hers])
    with pytest.raises(ValueError, match="Cannot take back"):
        model.unlearn(X[hers], y[hers])


def test_a_network_forgets_a_category_and_a_class(tmp_path):
    X, y = table()
    hers, template = X.kind == "ann@example.org", kf.EdRVFLClassifier(1.0, k=1, **SMALL)
    labels = np.where(hers, "bob@example.org", target(template, y))
    model = clone(template).partial_fit(X, labels).unlearn(X[hers], labels[hers])
    assert not holds(model, "example.org", tmp_path)
    assert "example.org".encode("utf-32-le") not in (tmp_path / "model.kf").read_bytes()
    assert model.classes_.dtype == "U4"
    assert_close(answers(model, X), answers(template.partial_fit(X[~hers], labels[~hers]), X), 1e-6)

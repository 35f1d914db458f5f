"""A model from the command line takes raw rows in Python, and keeps its encoder."""

import pickle
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cli_helpers import refused, run
from helpers import assert_close

import kforward as kf


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shops(start, stop, names=("north", "south")):
    rng = np.random.default_rng(start)
    count = stop - start
    frame = pd.DataFrame(
        {
            "when": pd.Timestamp("2024-03-01", tz="Europe/Berlin")
            + pd.to_timedelta(7 * np.arange(start, stop), unit="h"),
            "shop": rng.choice(names, count),
            "price": np.where(rng.random(count) < 0.2, np.nan, rng.normal(4, 1, count).round(2)),
            "note": [f"row {n}" for n in range(start, stop)],
        }
    )
    return frame.assign(sold=(50 - 5 * frame.price.fillna(4) + rng.normal(size=count)).round(4))


def learn(frame, *options, model="m.kf"):
    frame.to_csv("rows.csv", index=False)
    outcome = run("learn", "rows.csv", "--target", "sold", "--model", model, *options)
    assert outcome.status == 0, outcome.err
    return kf.load(model)


def predicted(frame, model="m.kf"):
    frame.to_csv("queries.csv", index=False)
    return run("predict", "queries.csv", "--model", model).column("prediction")


@pytest.mark.parametrize(
    "options", [(), ("--estimator", "edrvfl", "--n-nodes", 8), ("--estimator", "sparse-gp")]
)
def test_raw_rows_get_the_commands_predictions(options):
    model, later = learn(shops(0, 60), *options), shops(60, 70, ["south", "east"])
    expected, bare = predicted(later), later[["when", "shop", "price"]]
    dicts = bare.to_dict("records")
    for X in (
        later,
        bare[["price", "when", "shop"]],
        pd.read_csv("queries.csv", dtype=str),
        pl.from_pandas(later),
        pa.table(later),
        dicts,
        bare.to_dict("list"),
        bare.to_numpy(),
    ):
        assert_close(model.predict(X), expected)
    for rows in (dicts, [row for _, row in later.iterrows()], bare.to_numpy().tolist()):
        assert_close([model.predict_one(row) for row in rows], expected)


def test_learning_in_python_is_learning_at_the_command_line():
    later = shops(60, 90, ["north", "east", "west"])
    whole, single = learn(shops(0, 60)), kf.load("m.kf")
    whole.partial_fit(later, later.sold).save("whole.kf")
    for row in later.to_dict("records"):
        single = pickle.loads(pickle.dumps(single.learn_one(row, row["sold"])))
    learn(later)
    queries = shops(90, 100, ["east", "west", "elsewhere"])
    assert_close(predicted(queries, "whole.kf"), predicted(queries))
    assert_close(single.predict(queries), predicted(queries))
    assert learn(later, model="whole.kf").n_samples_seen_ == 120


def test_its_features_are_still_taken():
    model = learn(shops(0, 60), "--ignore", "when")
    names = model.feature_names_in_
    row = dict.fromkeys(names, 0.0) | {"shop=south": 1.0, "price": 3.0}
    expected = model.intercept_ + model.coef_ @ list(row.values())
    for X in (
        pd.DataFrame([row])[names[::-1]],
        [list(row.values())],
        {"shop": "south", "price": 3},
    ):
        assert_close(model.predict(X, lookahead=None), [expected])
    assert model.predict_one(row) == pytest.approx(model.predict_one({"shop": "south", "price": 3}))
    with pytest.raises(ValueError, match=r"lacks the columns \['price'\]"):
        model.predict(pd.DataFrame([row]).drop(columns="price"))
    assert model.fit([[1], [2]], [1, 2]).n_features_in_ == 1


def test_gaps_among_plain_numbers_are_filled_unless_they_are_to_be_skipped():
    frame = shops(0, 60)[["price", "sold"]]
    model, mean = learn(frame.dropna()), frame.price.mean()
    assert_close(model.predict(frame[["price"]]), model.predict(frame.fillna(mean)))
    assert model.predict_one({"price": None}) == pytest.approx(model.predict_one([mean]))
    model.set_params(on_missing="skip")
    assert np.isnan(model.predict(frame)).tolist() == frame.price.isna().tolist()


def test_a_model_that_began_in_python_fills_no_gaps():
    frame = shops(0, 60)[["price", "sold"]]
    kf.ForwardRegressor().fit(frame.dropna()[["price"]], frame.dropna().sold).save("m.kf")
    with pytest.raises(ValueError, match="NaN"):
        learn(frame).predict(frame[["price"]])


def test_a_call_that_fails_takes_no_spare_feature():
    model, later = learn(shops(0, 60)), shops(60, 64, ["east"])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="y has NaN"):
        model.partial_fit(later, [1, 2, 3, np.nan])
    with pytest.raises(ValueError, match="'dear' at row 3, column 'price'"):
        model.partial_fit(later.assign(price=[1, 2, 3, "dear"]), later.sold)
    with pytest.raises(ValueError, match="lacks the columns 'shop'"):
        model.partial_fit(later.drop(columns="shop"), later.sold)
    model.predict(later)
    assert pickle.dumps(model) == before


def test_models_whose_features_differ_in_meaning_are_not_merged():
    learn(shops(0, 60), "--ignore", "when")
    for copy in ("east.kf", "west.kf"):
        shutil.copy("m.kf", copy)
    east = learn(shops(60, 70, ["east"]), model="east.kf")
    merged = east.merge(learn(shops(70, 80, ["west"]), model="west.kf"))
    assert {"shop=east", "shop=west"} <= {*merged.feature_names_in_}
    with pytest.raises(ValueError, match="different features of 'shop'"):
        merged.merge(learn(shops(0, 60).assign(shop=1.5), "--ignore", "when", model="other.kf"))


def test_a_merged_model_knows_the_months_of_both():
    first, second = (learn(shops(n, n + 60)[["when", "sold"]], model=f"{n}.kf") for n in (0, 220))
    merged, names = first.merge(second), first.feature_names_in_.tolist()
    row = dict.fromkeys(names, 0) | {"when (Mon)": 1, "when (May)": 1}
    row |= {"when (cos day)": 1, "when (cos half day)": 1}
    when = "2024-05-06T00:00+02:00"
    assert merged.predict_one({"when": when}) == pytest.approx(merged.predict_one(row))


def test_an_encoder_alone_is_no_model():
    kf.preprocessing.TableEncoder().fit({"a": 1}).save("m.kf")
    assert "holds a TableEncoder. Open it with kforward.load" in run("info", "m.kf").err


@pytest.mark.parametrize("estimator", ["linear", "edrvfl"])
def test_an_exported_model_predicts_and_refuses_to_learn(estimator):
    learn(shops(0, 200), "--estimator", estimator)
    kf.load("m.kf").export("small.kf")
    outcome = run("predict", "rows.csv", "--model", "small.kf")
    assert list(outcome.table[0]) == ["prediction"]
    expected = kf.load("m.kf").predict(shops(0, 200).drop(columns="sold"), lookahead=None)
    assert_close(outcome.column("prediction"), expected)
    assert "it only predicts" in run("info", "small.kf").out
    assert run("info", "small.kf", "--json").json["exported"] is True
    assert "only predicts" in refused("learn", "rows.csv", "--model", "small.kf")
    assert "no intervals" in refused("predict", "rows.csv", "--model", "small.kf", "--level", 0.9)


@pytest.mark.parametrize("write", ["save", "export"])
@pytest.mark.parametrize("tags", [False, True])
def test_classes_and_tags_from_python_are_predicted(write, tags):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=list("abc"))
    X.to_csv("rows.csv", index=False)
    y = (X > 0).set_axis(list("uvw"), axis=1) if tags else np.where(X.a > 0, "u", "v")
    getattr(kf.EmbeddingClassifier(128, random_state=0).fit(X, y), write)("m.kf")
    model, outcome = kf.load("m.kf"), run("predict", "rows.csv", "--model", "m.kf")
    assert_close(outcome.column("probability_v"), model.predict_proba(X)[:, 1])
    if tags:
        assert outcome.column("tag_w").tolist() == model.predict(X)[:, 2].tolist()
        assert "m.kf" in refused("learn", "rows.csv", "--model", "m.kf")
    else:
        assert [row["prediction"] for row in outcome.table] == model.predict(X).tolist()

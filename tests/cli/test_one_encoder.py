"""The same table gives the same model from a file and from Python."""

import csv

import numpy as np
import pandas as pd
import pytest
from cli_helpers import refused, run, write
from data_sets import path as data_path
from helpers import assert_close

import kforward as kf
from kforward._table import inference
from kforward.preprocessing import TableEncoder


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sales(count=300):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "when": pd.Timestamp("2024-01-25") + pd.to_timedelta(7 * np.arange(count), "h"),
            "day": pd.date_range("2023-12-20", periods=count),
            "store": [f"Store {n}" for n in rng.integers(1 + count // 6, size=count)],
            "genes": rng.choice(["AA", "Aa", "aa", None], count),
            "price": np.where(rng.random(count) < 0.1, np.nan, rng.normal(4, 1, count).round(2)),
            "open": rng.random(count) < 0.7,
            "wait": pd.to_timedelta(rng.integers(10**6, size=count), "s"),
        }
    )
    sold = 9 * (frame.genes == "Aa") - frame.price.fillna(4) + rng.normal(size=count)
    return frame, sold.round(3)


def learn(path, *options):
    outcome = run("learn", path, "--target", "y", "--model", "m.kf", "--predictions", "-", *options)
    return outcome.column("prediction"), kf.load("m.kf")


def predicted(content, *options):
    return run("predict", write(content, "new.csv"), "--model", "m.kf", *options)


def saved(frame, y, name="rows.csv", **options):
    table = frame.assign(y=y)
    table.to_parquet(name) if name.endswith(".parquet") else table.to_csv(name, **options)
    return name


def as_read(path):
    with open(path, newline="") as file:
        return [{k: v for k, v in row.items() if k != "y"} for row in csv.DictReader(file)]


@pytest.mark.parametrize("count", [15, 300])
@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_the_command_gives_the_model_that_python_does(name, count):
    frame, y = sales(count)
    frame["genes"] = np.resize(["AA", "Aa", None, "aa"], count)
    model = learn(saved(frame, y, name, index=False), "--alpha", 1, "--k", 0)[1]
    for table in (frame, as_read(saved(frame, y, index=False))):
        own = kf.ForwardRegressor(alpha=1.0, k=0, on_missing="fill").fit(table, y)
        np.testing.assert_allclose(model.predict(table), own.predict(table), atol=1e-6)


def test_a_stream_model_is_the_same_from_a_file_a_frame_and_text():
    frame, y = sales()
    predictions, model = learn(saved(frame, y, index=False), "--estimator", "stream")
    encoder = TableEncoder().partial_fit(frame)
    for table in (frame, as_read("rows.csv")):
        own = kf.StreamRegressor(random_state=0)
        assert_close(predictions, own.prequential(table, y))
        for each in (model, own):
            assert each._encoder.features() == encoder.get_feature_names_out().tolist()


def test_a_linear_model_grows_with_the_categories(monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 40)
    monkeypatch.setattr("kforward._cli.models._STEP_WORK", 1)
    stores = np.arange(40).repeat(20)
    frame, y = pd.DataFrame({"store": [f"s{n}" for n in stores]}), np.sin(stores) * 9
    learn(saved(frame[:600], y[:600], index=False), "--alpha", 1)
    model = learn(saved(frame[600:], y[600:], index=False))[1]
    X = np.eye(40)[stores]
    assert_close(model.predict(frame), kf.ForwardRegressor(alpha=1.0).partial_fit(X, y).predict(X))
    assert model.feature_names_in_[-1] == "store=s39"


def test_each_of_250_stores_has_its_feature():
    rng = np.random.default_rng(0)
    stores, levels = rng.integers(250, size=3000), rng.normal(size=250)
    frame = pd.DataFrame({"store": [f"s{n}" for n in stores]})
    model = learn(saved(frame, levels[stores], index=False))[1]
    assert model.predict(frame) == pytest.approx(levels[stores], abs=0.1)


def test_dates_do_not_extrapolate_into_months_that_were_not_learned():
    bike = pd.read_csv(data_path("streams/bike_hourly.csv.gz"), parse_dates=["dteday"])
    day, y = (bike.dteday - bike.dteday[0]).dt.days, bike.pop("cnt")
    known, later = day < 120, day.between(120, 299)
    model = learn(saved(bike[known], y[known], index=False))[1]
    assert np.abs(model.predict(bike[later]) - y[later]).mean() < 110  # With a trend it is 159.


def test_only_a_stray_spelling_in_a_file_is_merged():
    rows = [["sky", "genes", "y"], *(["rain", ("AA", "Aa", "aa")[n % 3], n / 7] for n in range(30))]
    rows[1][0] = "RAIN"
    outcome = run("learn", write(rows), "--target", "y", "--model", "m.kf")
    names = [name for name in kf.load("m.kf").feature_names_in_ if "(" not in name]
    assert names == ["sky=rain", "genes=AA", "genes=Aa", "genes=aa"]
    assert "Stray spellings in 'sky' were read as the usual one, as at line 2" in outcome.err
    found = predicted("sky,genes\nRain,Aa\nrain,Aa\nrain,aa\n").column("prediction")
    assert found[0] == found[1] != found[2]


@pytest.mark.parametrize("counts", [(900, 95, 5), (2, 2, 2), (400, 400, 400)])
def test_spellings_that_are_each_common_stay_apart_in_a_sorted_file(counts, monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 300)
    genes, y = np.repeat(["AA", "Aa", "aa"], counts), np.repeat([0.5, 1.5, 9], counts)
    model = learn(saved(pd.DataFrame({"genes": genes}), y, index=False), "--alpha", 1e-6, "--k", 0)[
        1
    ]
    assert model.predict({"genes": ["AA", "Aa", "aa"]}) == pytest.approx([0.5, 1.5, 9], abs=0.01)


def test_a_spelling_that_is_common_in_a_later_file_is_its_own():
    learn(write("genes,y\n" + "AA,0.5\n" * 30), "--alpha", 1e-6)
    model = learn(write("genes,y\n" + "aa,2.5\n" * 30))[1]
    assert model.predict({"genes": ["AA", "aa"]}) == pytest.approx([0.5, 2.5], abs=0.1)


def test_classes_that_are_each_common_stay_apart():
    rows = [["x", "y"], *([n % 3, ("AA", "Aa", "aa")[n % 3]] for n in range(30))]
    assert run("learn", write(rows), "--target", "y", "--model", "m.kf").status == 0
    assert kf.load("m.kf").classes_.tolist() == ["AA", "Aa", "aa"]


def test_keys_in_a_file_are_exact():
    keys, x = ["aB3x"] * 40 + ["Ab3X", "Ab3X", "NA", "NA"], np.sin(np.arange(44.0))
    slopes = np.repeat([-2.0, 2, 3], [40, 2, 2])
    path = saved(pd.DataFrame({"key": keys, "x": x}), slopes * x, index=False)
    outcome = run("rolling", path, "--target", "y", "--by", "key", "--window", 2)
    assert_close(outcome.column("coef_x")[[39, 41, 43]], [-2, 2, 3])
    model = learn(path, "--estimator", "stream", "--by", "key")[1]
    assert model.report().n_series == 3


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize("options", [(), ("--estimator", "stream")])
def test_an_index_of_dates_is_used(options, name):
    frame, y = sales(60)
    frame = frame[["day", "price"][:: 1 if name == "rows.csv" else -1]]  # Where pandas puts it.
    frame = frame.assign(y=y)
    expected = learn(saved(frame, y, index=False), *options)[0]
    indexed = frame.set_index("day").rename_axis(None)
    path, timed = saved(indexed, y.to_numpy(), name), ("--time", "1") * (name == "rows.csv")
    more = (*options, *timed * bool(options), "--model", "indexed.kf", "--predictions", "-")
    assert_close(run("learn", path, "--target", "y", *more).column("prediction"), expected)
    found = run("predict", path, "--model", "indexed.kf").column("prediction")
    assert_close(found, kf.load("indexed.kf").predict(indexed))


def test_a_model_remembers_what_marks_a_gap():
    x = np.arange(40.0)
    frame = pd.DataFrame({"x": np.where(x % 10 == 3, -999, x)})
    learn(saved(frame, x + 0.5, index=False), "--missing", -999)
    model = learn("rows.csv")[1]
    gap = model.predict_one({"x": None})
    assert gap == pytest.approx(x[x % 10 != 3].mean() + 0.5, abs=1)
    assert predicted("x\n-999\n").column("prediction") == pytest.approx([gap])
    assert model.predict_one({"x": -999}) == model.predict_one({"x": "-999"}) == gap
    assert model.predict(frame)[3] == pytest.approx(gap)


def test_a_model_remembers_how_its_file_was_laid_out():
    text = "Привет~1~2.5\nмир~2~4.5\nTotal~7~1.5\n"
    told = ["--encoding", "cp1251", "--delimiter", "~", "--no-header", "--totals", "skip"]
    path = write(text.encode("cp1251"))
    assert run("learn", path, "--target", 3, "--model", "m.kf", *told).status == 0
    expected = predicted(text.encode("cp1251"), *told).column("prediction")
    assert np.isnan(expected).tolist() == [False, False, True]
    for again in (text.encode("cp1251"), text.replace("~", ",")):
        np.testing.assert_array_equal(predicted(again).column("prediction"), expected)


@pytest.mark.parametrize(
    ("above", "between", "told"),
    [
        ("", "1st,2nd\n", ["--data-line", 3]),
        ("y,x\n", "", ["--header-line", 2]),
        ("y,x\nof,old\n", "", ["--skip-lines", 2]),
    ],
)
def test_a_model_remembers_where_its_table_was(above, between, told):
    rows = "1,2.5\n2,4.5\n4,8\n"
    learn(write(text := f"{above}x,y\n{between}{rows}"), *told)
    expected = kf.load("m.kf").predict({"x": [1, 2, 4]})
    for again in (text, f"x,y\n{rows}"):
        assert_close(predicted(again).column("prediction"), expected)


def test_a_model_remembers_what_to_do_with_gaps():
    learn(write(text := "x,z,y\n1,1,2.5\n,1,4.5\n4,2,8\n"), "--on-missing", "skip")
    assert np.isnan(predicted(text).column("prediction")).tolist() == [False, True, False]
    assert not np.isnan(predicted(text, "--on-missing", "fill").column("prediction")).any()


def test_a_saved_model_refuses_text_in_a_column_of_numbers():
    learn(write([["x", "y"], *([n, n / 3] for n in range(30))]))
    assert "needs a number in column 'x'" in refused(
        "predict", write("x\nword\n"), "--model", "m.kf"
    )

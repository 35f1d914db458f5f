"""kforward forecast."""

import io

import pandas as pd
import pytest
from cli_helpers import run
from helpers import assert_close
from panels import shops, split

import kforward as kf

TABLE = shops(3, 70, promotions=True)[0].rename(columns={"y": "sales"}).round({"sales": 2})
TRAIN, TEST = split(TABLE, 7)
FLAGS = ("--horizon", 7, "--target", "sales", "--by", "shop")


def in_python(table=TRAIN):
    return kf.Forecaster(7, target="sales", by="shop").fit(table)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN.to_csv("train.csv", index=False)
    TEST.drop(columns="sales").to_csv("future.csv", index=False)


@pytest.mark.parametrize(
    "write",
    [
        lambda table, name: table.to_csv(name, index=False),
        lambda table, name: table.to_csv(name),
        lambda table, name: table.to_csv(
            name, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="utf-16", index=False
        ),
        lambda table, name: table.to_parquet(name, index=False),
    ],
)
def test_a_file_gives_the_forecast_of_its_frame(write):
    write(TABLE.assign(sales=TRAIN["sales"]), "both")
    outcome = run("forecast", "both", *FLAGS, "--level", 0.8, "--quantile", 0.5)
    expected = in_python().forecast(TEST, levels=0.8, quantiles=0.5)
    assert [*outcome.table[0]] == [*expected]
    assert [row["day"] for row in outcome.table] == TEST["day"].astype(str).tolist()
    assert_close(outcome.column("upper_80"), expected["upper_80"])
    assert "the seasonal naive forecast" in outcome.err


def test_it_resumes_from_a_model_and_learns_no_row_twice():
    old, new = split(TRAIN, 1)
    old.to_csv("old.csv", index=False)
    new.to_csv("new.csv", index=False, sep=";")
    TABLE.drop(columns="sales").to_csv("all.csv", index=False)
    assert run("forecast", "old.csv", *FLAGS, "--future", "all.csv", "--model", "m.kf").status == 0
    expected = in_python(old).partial_fit(new).forecast(TEST)["forecast"]
    for name in ("new.csv", "train.csv"):
        assert_close(
            run("forecast", name, "--future", "future.csv", "--model", "m.kf").column("forecast"),
            expected,
        )
    assert run("info", "m.kf", "--json").json["n_samples_seen"] == len(TRAIN)
    assert_close(kf.load("m.kf").forecast(TEST)["forecast"], expected)


def test_it_resumes_from_a_model_of_python_whose_labels_are_numbers():
    numbered = TRAIN.drop(columns="promo").assign(shop=TRAIN["shop"].str[-1].astype(int))
    in_python(split(numbered, 3)[0]).save("m.kf")
    numbered.to_csv("numbered.csv", index=False)
    assert len(run("forecast", "numbered.csv", "--model", "m.kf").table) == 21
    made = kf.load("m.kf").forecast()
    assert made["shop"].tolist() == [0] * 7 + [1] * 7 + [2] * 7


def test_it_writes_the_backtest():
    outcome = run(
        "forecast",
        "train.csv",
        *FLAGS,
        "--future",
        "future.csv",
        "--backtest",
        "b.csv",
        "-o",
        "f.csv",
    )
    assert "forecasts of the backtest" in outcome.out
    expected = kf.Forecaster(7, target="sales", by="shop").backtest(TRAIN)
    assert_close(pd.read_csv("b.csv")["forecast"], expected["forecast"])


def test_labels_stay_text_and_times_keep_their_zone():
    times = pd.date_range("2024-03-29", periods=50, freq="h", tz="Europe/Paris")
    table = pd.DataFrame({"id": ["=1+1"] * 50 + ["007"] * 50, "at": [*times, *times], "load": 1.5})
    table.to_parquet("zoned.parquet")
    made = pd.read_csv(
        io.StringIO(run("forecast", "zoned.parquet", "--horizon", 1, "--by", "id").out), dtype=str
    )
    assert made[["id", "at"]].to_numpy().tolist() == [
        [name, "2024-03-31 03:00:00+02:00"] for name in ("007", "'=1+1")
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            (),
            "needs the inputs 'promo' for series 'shop 0' at 7 times from 2023-03-06 to 2023-03-12",
        ),
        (("--horizon", 3), "--horizon changed from 7 to 3"),
        (("--future", "future.csv", "--level", 1), "--level must lie between 0 and 1"),
        (("--future", "future.csv", "-o", "m.kf"), "are the same file"),
    ],
)
def test_a_refusal_leaves_the_model(tmp_path, flags, message):
    in_python(split(TRAIN, 3)[0]).save("m.kf")
    before = (tmp_path / "m.kf").read_bytes()
    outcome = run("forecast", "train.csv", "--model", "m.kf", *flags)
    assert (outcome.status, outcome.out) == (1, "")
    assert message in outcome.err
    assert (tmp_path / "m.kf").read_bytes() == before


def test_other_commands_and_other_models_are_told_apart():
    in_python().save("m.kf")
    assert "Use kforward forecast" in run("predict", "train.csv", "--model", "m.kf").err
    kf.ForwardRegressor().save("linear.kf")
    assert "and no Forecaster" in run("forecast", "train.csv", "--model", "linear.kf").err
    assert "with --horizon" in run("forecast", "train.csv").err

"""kforward rolling gives what kf.rolling does."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_helpers import refused, run
from numpy.testing import assert_allclose, assert_array_equal
from window_oracle import market

import kforward as kf


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = market(200)
    X[50, 0] = np.nan
    days = pd.date_range("2024-02-20", periods=100, tz="Europe/Berlin").repeat(2)
    columns = {"day": days, "ticker": ["A", "=B"] * 100, "market": X[:, 0], "size": X[:, 1]}
    frame = pd.DataFrame({**columns, "ret": y, "w": np.arange(200) % 7 + 1})
    frame.to_csv("a.csv", index=False)
    return frame


PANEL = ("--target", "ret", "--time", "day", "--by", "ticker", "--weight", "w")


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--window 10d", {"window": "10d"}),
        ("--window 20 --min-rows 5 --alpha 2", {"window": 20, "min_rows": 5, "alpha": 2}),
        ("--window all --no-fit-intercept", {"window": None, "fit_intercept": False}),
        ("--window 30 --half-life 5d", {"window": 30, "half_life": "5d"}),
        ("--half-life 5d --covariance white", {"half_life": "5d", "covariance": "white"}),
    ],
)
def test_it_is_the_function(frame, flags, settings):
    outcome = run("rolling", "a.csv", *PANEL, *flags.split())
    fit = kf.rolling(frame, "ret", time="day", by="ticker", sample_weight="w", **settings)
    expected = fit.to_frame()
    assert list(outcome.table[0]) == list(expected)
    for name in expected.columns[2:-1]:
        assert_allclose(outcome.column(name), expected[name], rtol=1e-12)
    assert [row["reason"] for row in outcome.table] == list(fit.reason)
    assert outcome.table[1]["ticker"] == "'=B"
    assert "nan" not in outcome.out


def test_a_file_as_a_spreadsheet_saves_it_and_parquet(frame):
    frame.to_parquet("a.parquet")
    frame.to_csv("b.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    slopes = [
        run("rolling", name, *PANEL, "--window", "10d").column("coef_size")
        for name in ("a.csv", "b.csv", "a.parquet")
    ]
    assert_array_equal(slopes[1:], slopes[:2])


def test_chosen_columns_and_statistics(frame):
    flags = "--target ret,size --feature market --statistics coef,r2 --keep w --window 9"
    outcome = run("rolling", "a.csv", *flags.split())
    assert list(outcome.table[0]) == [
        "w",
        "ret_coef_market",
        "ret_r2",
        "size_coef_market",
        "size_r2",
    ]
    assert_array_equal(outcome.column("size_r2"), kf.rolling(frame.market, frame["size"], 9).r2)


def test_what_is_used_and_an_empty_result_are_told(frame):
    notes = run("rolling", "a.csv", "--target", "ret", "--ignore", "w", "--window", "900").err
    assert "The features are 'market' and 'size'" in notes.replace("', '", "' and '")
    assert "Column 'ticker' is no feature" in notes
    assert "has a fit: too few rows" in notes


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target ticker", "Column 'ticker' must hold numbers"),
        ("--target ret --by ret", "--target and --by both name 'ret'"),
        ("--target ret --window 9d", "--window 9d needs the time of each row. Give it as --time"),
        ("--target ret --window 5 --min-rows 9", "--min-rows 9 is more than --window 5"),
        ("--target ret --time w", "at line 9, column 'w', is earlier than at line 8"),
        ("--target ret --weight size", "--weight, at line 2, column 'size', has -0.13"),
        ("--target ret --statistics beta", "--statistics has 'beta'"),
        ("--target ret --on-missing raise", "'market' has no usable value at line 52"),
    ],
)
def test_refusals_name_flags_and_lines_and_keep_the_old_output(frame, flags, message):
    Path("out.csv").write_text("old")
    assert message in refused("rolling", "a.csv", "-o", "out.csv", *flags.split())


def test_a_live_model_is_sent_to_python(frame):
    kf.RollingRegressor().fit(*market(9)).save("m.kf")
    assert "holds a RollingRegressor. Open it with kforward.load" in refused("info", "m.kf")

"""Each kind of column that release 0.2.0 could store keeps its features."""

import json
import shutil

import old_tables
import pytest
from cli_helpers import refused, run
from helpers import assert_close

import kforward as kf

ANSWERS = json.loads((old_tables.HERE / "answers.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ANSWERS)
def test_it_answers_as_it_did(name, tmp_path):
    assert_close(old_tables.answers(name, tmp_path), ANSWERS[name])


@pytest.mark.parametrize("name", old_tables.COMMAND_LINE_MODELS)
def test_it_goes_on_learning(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = kf.load(shutil.copy(old_tables.HERE / f"{name}.kf", "m.kf")).n_samples_seen_
    old_tables.table(60, 90).to_csv("rows.csv", index=False)
    assert run("learn", "rows.csv", "--model", "m.kf", "--json").json["rows"]["learned"] == 30
    assert kf.load("m.kf").n_samples_seen_ == before + 30


def test_a_trend_stays_and_is_not_merged_with_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(old_tables.HERE / "trend.kf", "m.kf")
    old_tables.table(60, 90).to_csv("rows.csv", index=False)
    assert "with a trend" in refused("learn", "rows.csv", "--model", "m.kf", "--calendar")
    one, other = kf.load("m.kf"), kf.load("m.kf")
    other._encoder.inputs[1].trend[0] += 1
    with pytest.raises(ValueError, match="different features of 'when'"):
        one.merge(other)

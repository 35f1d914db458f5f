"""info prints the summary that is stored with a model, which equals that of the loaded model."""

import subprocess
import sys
from pathlib import Path

import pytest
from cli_helpers import child_environment, refused, run, write_arrays
from helpers import class_data, linear_data

import kforward as kf
from kforward._cli.commands import info
from kforward._models import describing
from kforward._store import summary


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def learn(*options, data=linear_data):
    outcome = run("learn", write_arrays(*data()), "--target", "y", "--model", "m.kf", *options)
    assert outcome.status == 0, outcome.err


@pytest.mark.parametrize("data", [linear_data, class_data])
@pytest.mark.parametrize(
    "options",
    [
        ("--forgetting-factor", "auto", "--delay", "3"),
        ("--estimator", "edrvfl", "--n-nodes", "8"),
        ("--estimator", "stream"),
    ],
    ids=lambda options: options[1],
)
def test_the_stored_summary_is_that_of_the_loaded_model(options, data, monkeypatch):
    def both_forms():
        return run("info", "m.kf").out, run("info", "m.kf", "--json").json

    learn(*options, data=data)
    learn(*options, data=data)
    assert summary.stored_summary("m.kf")
    stored = both_forms()
    monkeypatch.setattr(info, "stored_summary", lambda path: None)
    assert stored == both_forms()
    assert stored[1]["bytes"] == Path("m.kf").stat().st_size


def test_a_model_that_went_on_in_python_has_no_stale_summary():
    learn()
    X, y = linear_data(30)
    kf.load("m.kf").partial_fit([{f"x{n}": v for n, v in enumerate(x)} for x in X], y).save("m.kf")
    assert run("info", "m.kf", "--json").json["n_samples_seen"] == 150


def test_saving_does_not_put_a_large_sample_into_words(monkeypatch):
    X, y = linear_data(20_000)
    model = kf.EdRVFLRegressor(n_nodes=8, input_scale=X).fit(X[:50], y[:50])
    with monkeypatch.context() as patch:
        patch.delattr(describing, "summarise")
        model.save("m.kf")
    assert run("info", "m.kf", "--json").json["parameters"]["input_scale"] == X.tolist()


def test_another_release_makes_its_own(monkeypatch):
    learn()
    monkeypatch.setattr(summary, "__version__", "99")
    assert summary.stored_summary("m.kf") is None
    assert "120 learned" in run("info", "m.kf").out


def test_damage_behind_a_whole_summary_is_found():
    learn()
    content = bytearray(Path("m.kf").read_bytes())
    content[-40] ^= 1
    Path("m.kf").write_bytes(content)
    assert "its checksum does not match" in refused("info", "m.kf")


@pytest.mark.full_size
@pytest.mark.parametrize(
    "save", [learn, lambda: kf.ForwardRegressor().fit(*linear_data()).save("m.kf")]
)
def test_it_imports_no_heavy_library(save):
    save()
    code = "import sys, kforward._cli as c; c.main(['info', 'm.kf']); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", code], env=child_environment())
    assert b"120 learned" in out
    assert not {b"numpy", b"pyarrow", b"sklearn"} & set(out.split())

"""What each release saved still opens and answers alike, and what it offered is still there."""

import json
import pickle

import numpy as np
import pin
import pytest
from helpers import assert_close

import kforward as kf

RELEASES = sorted(path.parent for path in pin.RELEASES.glob("*/answers.json"))
ESTIMATORS = pin.estimators()

needs_numpy_2 = pytest.mark.skipif(
    np.__version__ < "2", reason="NumPy 1 cannot open the arrays that NumPy 2 has pickled"
)


def files(names, suffix):
    paths = [release / f"{name}{suffix}" for release in RELEASES for name in names]
    marks = [needs_numpy_2] if suffix == ".pickle" else []
    return [
        pytest.param(path, id=f"{path.parent.name}/{path.name}", marks=marks)
        for path in paths
        if path.exists()
    ]


def assert_same_story(story, path):
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    for stage, answers in expected.items():
        for name, value in answers.items():
            if np.asarray(value).dtype.kind == "f":
                # Instruction sets round differently, and single precision has fewer digits.
                assert_close(story[stage][name], value, 1e-4 if "single" in path.stem else 1e-7)
            else:
                assert story[stage][name] == value, (stage, name)


def opened(path):
    return kf.load(path) if path.suffix == ".kf" else pickle.loads(path.read_bytes())


@pytest.mark.parametrize("path", files(ESTIMATORS, ".kf") + files(ESTIMATORS, ".pickle"))
def test_a_saved_estimator_answers_and_goes_on_as_it_did(path):
    assert_same_story(pin.story(opened(path), ESTIMATORS[path.stem][1]), path)


@pytest.mark.parametrize("path", files(ESTIMATORS, ".kf"))
def test_it_survives_being_saved_again(path, tmp_path):
    kf.load(path).save(tmp_path / "again.kf")
    assert_same_story(pin.story(kf.load(tmp_path / "again.kf"), ESTIMATORS[path.stem][1]), path)


@pytest.mark.parametrize("path", files(["snapshot"], ".pickle"))
def test_a_pickled_snapshot_answers_as_it_did(path):
    assert_same_story({"before": pin.answers(opened(path), "values")}, path)


@pytest.mark.parametrize("path", files(["encoder"], ".kf") + files(["encoder"], ".pickle"))
def test_an_encoder_goes_on_as_it_did_whether_opened_or_fitted_again(path):
    assert_same_story(pin.encoder_story(opened(path)), path)
    again = kf.preprocessing.TableEncoder().fit(pin.data("raw")[0][:60])
    assert_same_story(pin.encoder_story(again), path)


@pytest.mark.parametrize("path", files(pin.adapters(), ".pickle"))
def test_an_adapter_goes_on_as_it_did_whether_unpickled_or_taught_again(path):
    assert_same_story(pin.adapter_story(opened(path)), path)
    adapter = pin.adapters()[path.stem]
    pin.teach_adapter(adapter, range(60))
    assert_same_story(pin.adapter_story(adapter), path)


@pytest.mark.parametrize("path", files(pin.COMMAND_LINE_MODELS, ".kf"))
def test_a_command_line_model_goes_on_as_it_did_whether_loaded_or_learned_again(path, tmp_path):
    assert_same_story(pin.command_line_story(path, tmp_path), path)
    again = tmp_path / "again.kf"
    pin.learn_file(again, range(120), pin.COMMAND_LINE_MODELS[path.stem], tmp_path)
    assert_same_story(pin.command_line_story(again, tmp_path), path)


def test_every_estimator_is_pinned():
    public = {name for name in kf.__all__ if isinstance(getattr(kf, name), type)}
    assert {type(model).__name__ for model, *_ in ESTIMATORS.values()} == public


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_every_released_call_and_flag_still_means_the_same(release):
    then, now = json.loads((release / "interface.json").read_text()), pin.interface()
    assert then["names"].keys() <= now["names"].keys()
    for name, old in then["names"].items():
        new = now["names"][name]
        assert (old is None) == (new is None), name
        positional = [parameter for parameter in old or [] if parameter[1] != "KEYWORD_ONLY"]
        assert (new or [])[: len(positional)] == positional, name
        assert all(parameter in new for parameter in old or []), name
        assert all(parameter in old or parameter[2] is not None for parameter in new or []), name
    for command, flags in then["flags"].items():
        assert {flag: now["flags"][command].get(flag) for flag in flags} == flags


def test_the_stand_ins_for_frames_unpickle_from_their_released_paths():
    table = pickle.loads(b"ckforward._inputs\nNamedTable\n.")(np.eye(2), ("a", "b"))
    row = pickle.loads(b"ckforward._codec\nNamedRow\n.")(a=1.0, b=0.0)
    model = kf.ForwardRegressor(1e-9, k=0).fit(table, [3, 5])
    assert model.predict_one(row) == pytest.approx(3)

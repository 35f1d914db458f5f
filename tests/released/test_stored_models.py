"""What each release saved opens whole and predicts as it did, whatever the defaults become."""

import inspect
import pickle
from dataclasses import replace

import numpy as np
import pin
import pytest
from stored import ESTIMATORS, assert_answers_as_it_did, files, needs_numpy_2, opened

import kforward as kf
from kforward._models.parts import ModelParts

PUBLIC = [getattr(kf, name) for name in kf.__all__ if name[0].isupper()]


def assert_whole(model, path):
    assert_answers_as_it_did(pin.answers(model, ESTIMATORS[path.stem][1]), path)


@pytest.mark.parametrize("path", files(ESTIMATORS))
def test_an_estimator_answers_as_it_did_and_survives_being_saved_again(path, tmp_path):
    assert_whole(model := opened(path), path)
    model.save(tmp_path / "again.kf")
    assert_whole(kf.load(tmp_path / "again.kf"), path)


@needs_numpy_2
@pytest.mark.parametrize(
    "path", files(sorted({*ESTIMATORS, "encoder"} - {"linear_changed"}), [".kf"])
)
def test_a_file_and_a_pickle_hold_the_same_model(path, tmp_path):
    """A change of parameters that a pickle has yet to apply would differ by rounding."""
    opened(path).save(tmp_path / "file.kf")
    opened(path.with_suffix(".pickle")).save(tmp_path / "pickle.kf")
    assert (tmp_path / "file.kf").read_bytes() == (tmp_path / "pickle.kf").read_bytes()


@pytest.mark.parametrize("path", files(["snapshot", *pin.forecasters()]))
def test_a_snapshot_or_a_forecaster_answers_as_it_did(path):
    model = opened(path)
    is_snapshot = path.stem == "snapshot"
    said = pin.answers(model, "values") if is_snapshot else pin.forecaster_answers(model)
    assert_answers_as_it_did(said, path)


@pytest.mark.parametrize("path", files(pin.served()))
def test_tags_known_rows_and_exported_models_answer_as_they_did(path):
    assert_answers_as_it_did(pin.served_answers(opened(path)), path)


@pytest.mark.parametrize("path", files(["encoder"]))
def test_an_encoder_answers_as_it_did(path):
    assert_answers_as_it_did(pin.encoder_answers(opened(path)), path)


@pytest.mark.parametrize("path", files(pin.COMMAND_LINE_MODELS))
def test_a_command_line_model_answers_as_it_did(path, tmp_path):
    assert_answers_as_it_did(pin.command_line_answers(path, tmp_path), path)


def test_every_estimator_is_stored():
    stored = [*ESTIMATORS.values(), *pin.forecasters().values()]
    assert {type(model) for model, *_ in stored} == {*PUBLIC}


def test_the_script_stores_the_next_release(tmp_path, monkeypatch):
    monkeypatch.setattr(pin, "RELEASES", tmp_path)
    linear = pin.estimators()["linear"]
    monkeypatch.setattr(pin, "estimators", lambda: {"linear": linear})
    monkeypatch.setattr(pin, "COMMAND_LINE_MODELS", {"cli_sales": ["--target", "sales"]})
    pin.main("next")
    assert_whole(kf.load(path := tmp_path / "next" / "linear.kf"), path)
    for name in pin.forecasters():
        path = tmp_path / "next" / f"{name}.kf"
        assert_answers_as_it_did(pin.forecaster_answers(kf.load(path)), path)
    assert "## README.md" in (tmp_path / "next" / "samples.md").read_text("utf-8")


def test_the_stand_ins_for_frames_unpickle_from_their_released_paths():
    table = pickle.loads(b"ckforward._inputs\nNamedTable\n.")(np.eye(2), ("a", "b"))
    row = pickle.loads(b"ckforward._codec\nNamedRow\n.")(a=1.0, b=0.0)
    model = kf.ForwardRegressor(1e-9, k=0).fit(table, [3, 5])
    assert model.predict_one(row) == pytest.approx(3)


# A later release, with other defaults and other meanings of "auto".

LATER_DEFAULTS = {
    **{"alpha": "auto", "nodes": "relevant", "precision": "int8", "decoder": "cosine"},
    **{"robust": True, "calibrate": True, "recent_rows": 4, "shared_basis": False},
}
LATER_MEANINGS = {"alpha": 123.0, "k": 0.3, "solver": "woodbury", "batch_size": 7, "lags": [1]}


def become_a_later_release(monkeypatch):
    """Every other default becomes a value that no check would pass."""

    def later(name):
        return LATER_DEFAULTS.get(name, ...)

    linear = kf.ForwardRegressor(k="auto")
    for kind in PUBLIC:
        table = tuple(replace(each, default=later(each.name)) for each in kind._parts.parameters)
        monkeypatch.setattr(kind, "_parts", replace(kind._parts, parameters=table))
        arguments = inspect.getfullargspec(kind.__init__)
        monkeypatch.setattr(kind.__init__, "__defaults__", (*map(later, arguments.args[1:]),))
        named = {name: later(name) for name in arguments.kwonlyargs}
        monkeypatch.setattr(kind.__init__, "__kwdefaults__", named)

    def settle(parts, plan):
        meanings = {name: m for name, m in LATER_MEANINGS.items() if plan.get(name) == "auto"}
        return parts.body.settle(plan) | meanings

    monkeypatch.setattr(ModelParts, "settle", settle)
    assert kf.EdRVFLRegressor().nodes == "relevant"
    assert linear._plan()["k"] == 0.3


@pytest.mark.parametrize("path", files(ESTIMATORS))
def test_neither_an_old_model_nor_one_of_today_depends_on_later_defaults(
    path, tmp_path, monkeypatch
):
    model = opened(path)
    model.save(tmp_path / "today.kf")
    pickled, parameters = pickle.dumps(model), repr(model.get_params())
    become_a_later_release(monkeypatch)
    for later in (opened(path), kf.load(tmp_path / "today.kf"), pickle.loads(pickled)):
        assert_whole(later.set_params(n_jobs=1).set_params(n_jobs=None), path)
        assert repr(later.get_params()) == parameters


@pytest.mark.parametrize("path", files(pin.COMMAND_LINE_MODELS))
def test_nor_does_a_command_line_model(path, tmp_path, monkeypatch):
    become_a_later_release(monkeypatch)
    assert_answers_as_it_did(pin.command_line_answers(path, tmp_path), path)

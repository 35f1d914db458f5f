"""Windows refuses to replace a file that is open. Elsewhere these tests imitate the refusal."""

import contextlib
import errno
import os
import sys
import threading

import pytest
from helpers import linear_data

import kforward as kf
from kforward._base import files


@pytest.fixture
def path(tmp_path):
    kf.ForwardRegressor().fit(*linear_data(50)).save(tmp_path / "model.kf")
    return tmp_path / "model.kf"


@pytest.fixture
def reader(path, monkeypatch):
    def replace(source, target, replace=os.replace):
        if not file.closed:
            raise PermissionError(errno.EACCES, "Access is denied", source)
        replace(source, target)

    if sys.platform != "win32":
        monkeypatch.setattr(os, "replace", replace)
    with open(path, "rb") as file:
        yield file


@pytest.fixture
def newer():
    return kf.ForwardRegressor().fit(*linear_data(80))


def test_save_waits_for_a_reader_that_soon_leaves(path, reader, newer):
    threading.Timer(0.2, reader.close).start()
    newer.save(path)
    assert reader.closed
    assert kf.load(path).n_samples_seen_ == 80
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("draft_is_held", [False, True])
def test_a_reader_that_stays_costs_neither_model(path, reader, newer, draft_is_held, monkeypatch):
    def refuse(source, target):
        raise PermissionError(errno.EACCES, "Access is denied", source)

    monkeypatch.setattr(files, "_PATIENCE", 0.05)
    if draft_is_held:
        monkeypatch.setattr(os, "rename", refuse)
    with pytest.raises(PermissionError, match="may be open in another program") as caught:
        newer.save(path)
    (kept,) = set(path.parent.iterdir()) - {path}
    assert kept.match(".model.kf.*.tmp" if draft_is_held else "model.new-*.kf")
    assert caught.value.filename == str(path)
    assert kept.name in str(caught.value)
    assert (kf.load(path).n_samples_seen_, kf.load(kept).n_samples_seen_) == (50, 80)


def test_saving_goes_on_beside_a_thread_that_keeps_loading(path, newer):
    done, seen = threading.Event(), set()

    def keep_loading():
        while not done.wait(0.002):
            # Windows may refuse to open a file at the moment when it is replaced.
            with contextlib.suppress(*[PermissionError] * (sys.platform == "win32")):
                seen.add(kf.load(path).n_samples_seen_)

    loader = threading.Thread(target=keep_loading)
    loader.start()
    try:
        for _ in range(20):
            newer.save(path)
    finally:
        done.set()
        loader.join()
    assert seen <= {50, 80}
    assert list(path.parent.iterdir()) == [path]

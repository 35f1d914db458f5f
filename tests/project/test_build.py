"""What the build relies on, and a source installation that has moved to another processor."""

import itertools
import re

import pytest
from helpers import ROOT
from packaging.requirements import Requirement

from kforward._base import core

CPP = ROOT / "cpp"
PROJECT = (ROOT / "pyproject.toml").read_text("utf-8")


def test_nothing_that_the_bindings_include_depends_on_the_instruction_set():
    """They are compiled once, and linked with the numerics of each."""
    waiting, texts = list((CPP / "bindings").glob("*.cpp")), {}
    while waiting:
        if (path := waiting.pop()) not in texts:
            texts[path] = path.read_text("utf-8")
            waiting += [CPP / name for name in re.findall(r'#include "(.+)"', texts[path])]
    assert CPP / "kforward" / "ridge" / "sqrt_solver.hpp" in texts
    varying = re.compile(r"__AVX|__FMA|EIGEN_VECTORIZE|packet_traits|immintrin")
    assert [path.name for path, text in texts.items() if varying.search(text)] == []


@pytest.mark.parametrize("python", ["3.10", "3.14", "3.15"])
def test_each_platform_gets_one_eigen_that_has_a_wheel_for_it(python):
    eigens = [Requirement(text) for text in re.findall(r'"((?:eigency|cmeel-eigen).*)",', PROJECT)]
    with_eigency = {("linux", "x86_64"), ("darwin", "arm64"), ("win32", "AMD64")}
    others = {("linux", "aarch64"), ("darwin", "x86_64"), ("win32", "ARM64")}
    for system, machine in itertools.chain(with_eigency, others):
        where = {"sys_platform": system, "platform_machine": machine, "python_version": python}
        newer = (system, machine) in with_eigency and python != "3.15"
        chosen = [eigen.name for eigen in eigens if eigen.marker.evaluate(where)]
        assert chosen == ["eigency" if newer else "cmeel-eigen"]


@pytest.fixture
def choose(monkeypatch):
    def choose(installed, runnable):
        monkeypatch.setattr(core, "_is_installed", ["baseline", *installed].__contains__)
        monkeypatch.setattr(
            core._core_baseline, "instruction_sets", lambda: [*runnable, "baseline"]
        )
        return core._choose()

    monkeypatch.delenv("KFORWARD_ISA", raising=False)
    return choose


def test_a_moved_installation_says_that_it_is_slow(choose, monkeypatch):
    with pytest.warns(RuntimeWarning, match="compiled for a processor with avx512"):
        assert choose(["avx512"], ["avx2"]) == "baseline"
    monkeypatch.setenv("KFORWARD_ISA", "baseline")
    assert choose(["avx512"], ["avx2"]) == "baseline"


def test_other_installations_choose_in_silence(choose):
    assert choose(["avx2"], ["avx512", "avx2"]) == "avx2"
    assert choose(["avx2", "avx512"], []) == "baseline"
    assert choose([], ["avx2"]) == "baseline"

"""What the build relies on, and a source installation that has moved to another processor."""

import itertools
import re
from types import SimpleNamespace

import pytest
from helpers import ROOT
from packaging.requirements import Requirement

from kforward._base import core

CPP = ROOT / "cpp"
KERNELS = CPP / "kforward" / "kernels"
PROJECT = (ROOT / "pyproject.toml").read_text("utf-8")


def included_by(sources):
    waiting, texts = list(sources), {}
    while waiting:
        if (path := waiting.pop()) not in texts:
            texts[path] = path.read_text("utf-8")
            waiting += [CPP / name for name in re.findall(r'#include "(.+)"', texts[path])]
    return texts


def test_only_the_kernels_depend_on_the_instruction_set():
    """The rest is compiled once, and linked with the kernels of each."""
    texts = included_by(path for path in CPP.rglob("*.cpp") if KERNELS not in path.parents)
    assert KERNELS / "sweep.hpp" in texts
    varying = re.compile(r"__AVX|__FMA|EIGEN_VECTORIZE|packet_traits|immintrin")
    assert [path.name for path, text in texts.items() if varying.search(text)] == []


def test_the_kernels_have_an_eigen_of_their_own():
    texts = included_by(KERNELS.rglob("*.cpp"))
    assert [path.name for path, text in texts.items() if "#include <Eigen" in text] == ["pack.hpp"]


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
        module = SimpleNamespace(instruction_sets=lambda: [*runnable, "baseline"])
        monkeypatch.setattr(core, "_installed", lambda: installed)
        monkeypatch.setattr(core, "_load", {installed[-1]: module}.get)
        return core._choose()

    monkeypatch.delenv("KFORWARD_ISA", raising=False)
    return choose


def test_a_moved_installation_names_the_remedy(choose):
    with pytest.raises(ImportError, match=r"with avx512, which this one lacks\. Install it again"):
        choose(["avx512"], ["avx2"])


def test_other_installations_choose_the_best_that_runs(choose):
    assert choose(["avx2"], ["avx512", "avx2"]) == "avx2"
    assert choose(["avx512", "avx2", "baseline"], ["avx2"]) == "avx2"
    assert choose(["avx512", "avx2", "baseline"], []) == "baseline"


def test_windows_gets_a_database_of_time_zones():
    (needed,) = map(Requirement, re.findall(r'"(tzdata.*)",', PROJECT))
    assert needed.marker.evaluate({"sys_platform": "win32"})

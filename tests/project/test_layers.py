"""Each layer uses only those before it, with no circle, and adapters keep their distance."""

import ast
import graphlib
import importlib
import inspect
import re
from collections import Counter
from types import FunctionType

import pytest
from helpers import ROOT

import kforward as kf
from kforward._models import interface
from kforward._models.stateful import Stateful

PACKAGE, CPP = ROOT / "python" / "kforward", ROOT / "cpp"

PYTHON_LAYERS = [
    {"_core_baseline"},
    {"_base"},
    {"_data"},
    {"_store"},
    {"_table"},
    {"_io"},
    {"_models", "_table_encoder"},
    {"_linear", "_networks", "_embeddings", "_sparse_gp", "_stream"},
    {"_rolling", "_forecast"},
    {"_loading"},
    {"__init__"},
    {"_evaluation"},
    {"metrics", "continual", "plot", "preprocessing", "river", "dask"},
    {"_cli"},
    {"__main__"},
]
CPP_LAYERS = [
    {"base"},
    {"kernels"},
    {"linalg"},
    {"stats"},
    {"online"},
    {"ridge", "rolling"},
    {"forward"},
    {"features"},
    {"network"},
    {"gp", "series"},
    {"forecast"},
    {"stream"},
    {"bindings"},
]


def module_name(path):
    parts = path.relative_to(PACKAGE).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py*") if path.suffix != ".pyc"}


def tree(name):
    return ast.parse(MODULES[name].read_text("utf-8"))


def imports(name):
    """Wherever they stand: an import inside a function is a dependency too."""
    for node in ast.walk(tree(name)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for path in (prefix + alias.name for alias in node.names):
                first, *parts = path.split(".")
                while parts and ".".join(parts) not in MODULES:
                    parts.pop()
                if first == "kforward":
                    yield ".".join(parts) or "__init__"


def test_python_layers_are_in_order_with_no_circle():
    level = {name: number for number, names in enumerate(PYTHON_LAYERS) for name in names}
    graph = {name: set(imports(name)) - {name} for name in MODULES}
    assert "_base.errors" in graph["_models.estimator"]
    upward = [
        (name, used)
        for name in graph
        for used in graph[name]
        if level[used.split(".")[0]] > level[name.split(".")[0]]
    ]
    assert upward == []
    graphlib.TopologicalSorter(graph).prepare()


def folder(name):
    return name.removeprefix("kforward/").split("/")[0]


def test_cpp_layers_are_in_order_with_no_circle():
    graph = {
        path.relative_to(CPP).as_posix(): re.findall(r'#include "(.+)"', path.read_text("utf-8"))
        for path in CPP.rglob("*.?pp")
        if "tests" not in path.relative_to(CPP).parts
    }
    pairs = {(folder(name), folder(used)) for name in graph for used in graph[name]}
    assert ("ridge", "base") in pairs
    level = {name: number for number, names in enumerate(CPP_LAYERS) for name in names}
    assert [(a, b) for a, b in pairs if a != b and level[b] >= level[a]] == []
    graphlib.TopologicalSorter(graph).prepare()


def test_the_numerics_know_nothing_of_python():
    sources = (CPP / "kforward").rglob("*.?pp")
    assert [path.name for path in sources if "<pybind11" in path.read_text("utf-8")] == []


def private_members(kind):
    """Its own methods and properties."""
    return {
        name: member
        for name, member in vars(kind).items()
        if re.fullmatch(r"_[a-z]\w*", name)
        and isinstance(member, FunctionType | property | staticmethod | classmethod)
    }


def own_classes():
    modules = (name for name in MODULES if not re.match("__|_core", name))
    for module in (importlib.import_module(f"kforward.{name}") for name in modules):
        for kind in vars(module).values():
            if inspect.isclass(kind) and kind.__module__ == module.__name__:
                yield kind


def test_no_estimator_overrides_a_private_method():
    """What differs between estimators is one of their parts."""
    estimators = [kind for kind in own_classes() if issubclass(kind, Stateful)]
    assert kf.StreamClassifier in estimators
    for kind in estimators:
        ours = (base for base in kind.__mro__ if base.__module__.startswith("kforward"))
        counts = Counter(name for base in ours for name in private_members(base))
        assert [name for name, count in counts.items() if count > 1] == [], kind


@pytest.mark.parametrize(
    ("protocol", "kind"),
    [
        (interface.Adaptable, kf.StreamClassifier),
        (interface.Regressing, kf.SparseGPRegressor),
        (interface.Forecasting, kf.StreamRegressor),
        (interface.Mergeable, kf.EdRVFLClassifier),
    ],
)
def test_the_estimators_offer_what_the_adapters_interface_says(protocol, kind):
    def arguments(member):
        return list(inspect.signature(getattr(member, "fget", member)).parameters)

    assert private_members(protocol)
    for name, member in private_members(protocol).items():
        promised = arguments(member)
        assert arguments(getattr(kind, name))[: len(promised)] == promised, name


@pytest.mark.parametrize("layer", ["_cli", "_evaluation", "continual", "dask", "river"])
def test_adapters_use_only_the_interface_that_is_meant_for_them(layer):
    inner, offered = {"_state", "_parts", "_quick"}, set()
    for kind in own_classes():
        if issubclass(kind, Stateful):
            inner.update(private_members(kind))
        elif kind.__module__ == interface.__name__:
            offered.update(private_members(kind))
    assert {"_adopt", "_plan"} & (inner - offered) == {"_adopt"}
    used = {
        node.attr
        for name in MODULES
        if name.split(".")[0] == layer
        for node in ast.walk(tree(name))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
    }
    assert used & inner <= offered

"""Each layer uses only those before it, with no circle, and adapters keep their distance."""

import ast
import graphlib
import re

import pytest
from helpers import ROOT

PACKAGE, CPP = ROOT / "python" / "kforward", ROOT / "cpp"

PYTHON_LAYERS = [
    {"_core_baseline"},
    {"_base"},
    {"_data"},
    {"_store"},
    {"_table"},
    {"_models", "_table_encoder"},
    {"_linear", "_networks", "_embeddings", "_sparse_gp", "_stream"},
    {"_rolling"},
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
    {"linalg", "bytes"},
    {"stats"},
    {"online", "ridge", "gp", "rolling"},
    {"forward"},
    {"features"},
    {"network"},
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


def test_cpp_layers_are_in_order_with_no_circle():
    graph = {
        path.relative_to(CPP).as_posix(): re.findall(r'#include "(.+)"', path.read_text("utf-8"))
        for path in CPP.rglob("*.?pp")
        if "tests" not in path.relative_to(CPP).parts
    }
    pairs = {(name.split("/")[-2], used.split("/")[-2]) for name in graph for used in graph[name]}
    assert ("ridge", "base") in pairs
    level = {name: number for number, names in enumerate(CPP_LAYERS) for name in names}
    assert [(a, b) for a, b in pairs if a != b and level[b] >= level[a]] == []
    graphlib.TopologicalSorter(graph).prepare()


def test_the_numerics_know_nothing_of_python():
    sources = (CPP / "kforward").rglob("*.?pp")
    assert [path.name for path in sources if "<pybind11" in path.read_text("utf-8")] == []


def private_names(text):
    return set(re.findall(r"(?:def |\n    )(_[a-z]\w*)\b", text))


@pytest.mark.parametrize("layer", ["_table", "_cli", "continual", "dask", "river"])
def test_adapters_use_only_the_interface_that_is_meant_for_them(layer):
    parts = [MODULES[f"_models.{name}"].read_text("utf-8") for name in ("estimator", "forward")]
    inner, offered = zip(*(part.split("    # For adapters.\n") for part in parts), strict=True)
    forbidden = private_names("".join(inner)) - private_names("".join(offered))
    assert "_state" in forbidden
    used = {
        node.attr
        for name in MODULES
        if name.split(".")[0] == layer
        for node in ast.walk(tree(name))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
    }
    assert used & forbidden == set()

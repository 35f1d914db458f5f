"""A Griffe extension for the API reference.

Where one docstring entry covers several parameters, Griffe gives them all the type and default of
the first. This gives each its own, from the signature. A default that stands in the table of
parameters is shown as its value.
"""

import ast
from collections import Counter
from pathlib import Path
from typing import Any

import griffe

_TABLE = Path(__file__).parents[1] / "python" / "kforward" / "_base" / "parameters.py"
_DEFAULTS = {
    f"p.{ast.unparse(node.targets[0])}.default": ast.unparse(node.value.args[1])
    for node in ast.parse(_TABLE.read_text("utf-8")).body
    if isinstance(node, ast.Assign)
    and isinstance(node.value, ast.Call)
    and ast.unparse(node.value.func).startswith("Parameter")
}


class OwnDefaults(griffe.Extension):
    def on_class(self, *, cls: griffe.Class, **others: Any) -> None:
        _correct(cls)

    def on_function(self, *, func: griffe.Function, **others: Any) -> None:
        _correct(func)


def _correct(owner: griffe.Class | griffe.Function) -> None:
    for parameter in owner.parameters:
        parameter.default = _DEFAULTS.get(str(parameter.default), parameter.default)
    for section in owner.docstring.parsed if owner.docstring else []:
        if section.kind is not griffe.DocstringSectionKind.parameters:
            continue
        uses = Counter(entry.description for entry in section.value)
        for entry in section.value:
            if uses[entry.description] > 1 and entry.name in owner.parameters:
                parameter = owner.parameters[entry.name]
                entry.value = parameter.default
                if str(parameter.annotation) not in ("Any", "Tabular"):
                    entry.annotation = parameter.annotation
                elif entry.description:
                    entry.annotation = None

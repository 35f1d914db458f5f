"""A Griffe extension for the API reference.

Where one docstring entry covers several parameters, Griffe gives them all the type and default of
the first. This gives each its own, from the signature.
"""

from collections import Counter
from typing import Any

import griffe


class OwnDefaults(griffe.Extension):
    def on_class(self, *, cls: griffe.Class, **others: Any) -> None:
        _correct(cls)

    def on_function(self, *, func: griffe.Function, **others: Any) -> None:
        _correct(func)


def _correct(owner: griffe.Class | griffe.Function) -> None:
    for section in owner.docstring.parsed if owner.docstring else []:
        if section.kind is not griffe.DocstringSectionKind.parameters:
            continue
        uses = Counter(entry.description for entry in section.value)
        for entry in section.value:
            if uses[entry.description] > 1 and entry.name in owner.parameters:
                parameter = owner.parameters[entry.name]
                entry.value = parameter.default
                if str(parameter.annotation) != "Any":
                    entry.annotation = parameter.annotation
                elif entry.description:
                    entry.annotation = None

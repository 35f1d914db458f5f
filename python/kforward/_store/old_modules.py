"""The modules that released pickles name, and that no longer exist.

Pickle imports the package first, and then finds these stand-ins among the loaded modules. They
import nothing until a class is asked for.
"""

import importlib
import sys
from collections.abc import Mapping
from types import ModuleType

# By the old module and the old name, where the class is now.
_MOVED = {
    "kforward._table.encoder": {"Encoder": "kforward._store.pickles.PickledEncoder"},
    "kforward._inputs": {"NamedTable": "kforward._data.frames.NamedTable"},
    "kforward._codec": {"NamedRow": "kforward._store.codec.NamedRow"},
}


class _Moved(ModuleType):
    def __init__(self, name: str, classes: Mapping[str, str]) -> None:
        super().__init__(name)
        self._classes = classes

    def __getattr__(self, name: str) -> object:
        if name not in self._classes:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module, _, new_name = self._classes[name].rpartition(".")
        return getattr(importlib.import_module(module), new_name)


def register() -> None:
    sys.modules.update({name: _Moved(name, classes) for name, classes in _MOVED.items()})

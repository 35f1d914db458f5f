"""The one place that imports the compiled module, in the best build for this processor."""

import importlib
import importlib.util
import os
from types import ModuleType
from typing import TYPE_CHECKING

_ALL = "pip's option -C cmake.define.KFORWARD_ISAS=all"


def _installed() -> list[str]:
    """The best first. A wheel has them all, and an install from source its own processor's."""
    names = ("avx512", "avx2", "baseline")
    return [name for name in names if importlib.util.find_spec(f"kforward._core_{name}")]


def _load(name: str) -> ModuleType:
    return importlib.import_module(f"kforward._core_{name}")


def available_instruction_sets() -> list[str]:
    """The builds that are installed and that this processor can run, best first."""
    installed = _installed()
    # Loading a module runs none of its kernels, so any processor can ask it.
    runnable = _load(installed[-1] if installed else "baseline").instruction_sets()
    return [name for name in installed if name in runnable]


def _choose() -> str:
    available = available_instruction_sets()
    if not available:
        raise ImportError(
            f"kforward was compiled for a processor with {_installed()[-1]}, which this one lacks. "
            f"Install it again here, or anywhere with {_ALL}."
        )
    wanted = os.environ.get("KFORWARD_ISA", "").strip().lower() or available[0]
    if wanted not in available:
        raise ImportError(
            f"KFORWARD_ISA={wanted!r} is not available here. Unset it, or use one of {available}. "
            f"An install from source has every build only with {_ALL}."
        )
    return wanted


_CHOSEN = _choose()

if TYPE_CHECKING:
    from kforward import _core_baseline as native
else:
    native = _load(_CHOSEN)


def instruction_set() -> str:
    """Name the build in use: ``"avx512"``, ``"avx2"`` or ``"baseline"``.

    The best one for the processor is chosen at import, unless the environment variable
    ``KFORWARD_ISA`` names another.
    """
    return _CHOSEN


__all__ = ["available_instruction_sets", "instruction_set", "native"]

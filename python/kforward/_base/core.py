"""The one place that imports the compiled module, in the best build for this processor."""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING

from kforward import _core_baseline


def available_instruction_sets() -> list[str]:
    """The builds that are installed and that this processor can run, best first."""
    return [
        name
        for name in _core_baseline.instruction_sets()
        if importlib.util.find_spec(f"kforward._core_{name}") is not None
    ]


def _choose() -> str:
    available = available_instruction_sets()
    wanted = os.environ.get("KFORWARD_ISA", "").strip().lower() or available[0]
    if wanted not in available:
        raise ImportError(
            f"KFORWARD_ISA={wanted!r} is not available here. Unset it, or use one of {available}."
        )
    return wanted


_CHOSEN = _choose()

if TYPE_CHECKING:
    from kforward import _core_baseline as native
else:
    native = importlib.import_module(f"kforward._core_{_CHOSEN}")


def instruction_set() -> str:
    """Name the build in use: ``"avx512"``, ``"avx2"`` or ``"baseline"``.

    The best one for the processor is chosen at import, unless the environment variable
    ``KFORWARD_ISA`` names another.
    """
    return _CHOSEN


__all__ = ["available_instruction_sets", "instruction_set", "native"]

"""The one place that imports the compiled module, in the best build for this processor."""

import importlib
import importlib.util
import os
import warnings
from typing import TYPE_CHECKING

from kforward import _core_baseline

_ALL = "pip's option -C cmake.define.KFORWARD_ISAS=all"


def _is_installed(name: str) -> bool:
    return importlib.util.find_spec(f"kforward._core_{name}") is not None


def available_instruction_sets() -> list[str]:
    """The builds that are installed and that this processor can run, best first."""
    return list(filter(_is_installed, _core_baseline.instruction_sets()))


def _warn_if_moved(available: list[str]) -> None:
    """An install from source has one fast build, which another processor may be unable to run."""
    installed = [name for name in ("avx512", "avx2") if _is_installed(name)]
    if available == ["baseline"] and len(installed) == 1:
        warnings.warn(
            f"kforward was compiled for a processor with {installed[0]}, which this one lacks, so "
            f"it runs its slow baseline build. Install it again here, or anywhere with {_ALL}. "
            "KFORWARD_ISA=baseline ends this warning.",
            RuntimeWarning,
            stacklevel=2,
        )


def _choose() -> str:
    available = available_instruction_sets()
    wanted = os.environ.get("KFORWARD_ISA", "").strip().lower()
    if not wanted:
        _warn_if_moved(available)
        return available[0]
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
    native = importlib.import_module(f"kforward._core_{_CHOSEN}")


def instruction_set() -> str:
    """Name the build in use: ``"avx512"``, ``"avx2"`` or ``"baseline"``.

    The best one for the processor is chosen at import, unless the environment variable
    ``KFORWARD_ISA`` names another.
    """
    return _CHOSEN


__all__ = ["available_instruction_sets", "instruction_set", "native"]

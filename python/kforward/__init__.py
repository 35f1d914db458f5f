"""Closed-form learning from streams, in one pass and with no replay."""

import importlib
from typing import TYPE_CHECKING, Any

from kforward._base import homes as _homes
from kforward._base.core import instruction_set
from kforward._base.version import __version__ as __version__
from kforward._store import old_modules as _old_modules

if TYPE_CHECKING:
    from kforward._embeddings import EmbeddingClassifier
    from kforward._forecast.public import Forecaster
    from kforward._linear import ForwardClassifier, ForwardRegressor
    from kforward._loading import load
    from kforward._networks import EdRVFLClassifier, EdRVFLRegressor
    from kforward._rolling.function import rolling
    from kforward._rolling.live import RollingRegressor
    from kforward._sparse_gp import SparseGPRegressor
    from kforward._stream.public import StreamClassifier, StreamRegressor

__all__ = [
    "EdRVFLClassifier",
    "EdRVFLRegressor",
    "EmbeddingClassifier",
    "Forecaster",
    "ForwardClassifier",
    "ForwardRegressor",
    "RollingRegressor",
    "SparseGPRegressor",
    "StreamClassifier",
    "StreamRegressor",
    "instruction_set",
    "load",
    "rolling",
]

# Loaded on first use, since some need extras.
_MODULES = ("continual", "dask", "metrics", "plot", "preprocessing", "river")

_old_modules.register()


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"kforward.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'kforward' has no attribute {name!r}")
    globals()[name] = _homes.find(name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

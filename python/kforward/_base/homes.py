"""Where the public names live. Each loads on first use, since scikit-learn takes a second."""

import importlib
from typing import Any

# The classes that a checkpoint may name.
ESTIMATORS = {
    "EdRVFLClassifier": "_networks",
    "EdRVFLRegressor": "_networks",
    "EmbeddingClassifier": "_embeddings",
    "Forecaster": "_forecast.public",
    "ForwardClassifier": "_linear",
    "ForwardRegressor": "_linear",
    "RollingRegressor": "_rolling.live",
    "SparseGPRegressor": "_sparse_gp",
    "StreamClassifier": "_stream.public",
    "StreamRegressor": "_stream.public",
    "TableEncoder": "_table_encoder",
}
_HOMES = {**ESTIMATORS, "load": "_loading", "rolling": "_rolling.function"}


def find(name: str) -> Any:
    return getattr(importlib.import_module(f"kforward.{_HOMES[name]}"), name)

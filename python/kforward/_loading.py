"""From a checkpoint to the estimator that it names."""

import inspect
from typing import Any

from kforward._base import homes
from kforward._base.files import PathName
from kforward._models.estimator import AnyEstimator
from kforward._store import checkpoint


def load(path: PathName) -> Any:
    """Open a model that ``save`` wrote. It goes on exactly as the saved one would have.

    A file that ``export`` wrote gives a model that only predicts.

    Loading runs no code from the file, and checks everything in it.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator
        Of the class that was saved; for an exported file, a read-only `Snapshot`.

    Raises
    ------
    ValueError
        If the file is damaged, truncated, too large, from a newer release, or no checkpoint.
    """
    model = load_with_metadata(path)[0]
    return model.snapshot() if getattr(model, "_is_exported", False) else model


def load_with_metadata(path: PathName) -> tuple[AnyEstimator, object]:
    with checkpoint.reading(path, homes.ESTIMATORS) as record:
        kind = homes.find(record.estimator)
        names = inspect.signature(kind).parameters
        for name in sorted(record.parameters.keys() - names.keys()):
            checkpoint.refuse_unknown("parameter", name)
        # No parameter takes its default, which may have changed since.
        model = kind(**{name: record.parameters[name] for name in names})
        if record.state is not None:
            model._load(record.state)
        return model, record.metadata

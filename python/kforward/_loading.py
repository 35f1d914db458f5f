"""From a checkpoint to the estimator that it names."""

from typing import Any

from kforward._base.files import PathName
from kforward._embeddings import EmbeddingClassifier
from kforward._linear import ForwardClassifier, ForwardRegressor
from kforward._models.estimator import AnyEstimator
from kforward._networks import EdRVFLClassifier, EdRVFLRegressor
from kforward._rolling.live import RollingRegressor
from kforward._sparse_gp import SparseGPRegressor
from kforward._store import checkpoint
from kforward._stream.public import StreamClassifier, StreamRegressor
from kforward._table_encoder import TableEncoder

_ESTIMATORS: tuple[type[AnyEstimator], ...] = (
    *(ForwardRegressor, ForwardClassifier),
    *(EdRVFLRegressor, EdRVFLClassifier, EmbeddingClassifier),
    RollingRegressor,
    SparseGPRegressor,
    *(StreamRegressor, StreamClassifier),
    TableEncoder,
)


def load(path: PathName) -> Any:
    """Open a model that ``save`` wrote. It goes on exactly as the saved one would have.

    Loading runs no code from the file, and checks everything in it.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator
        Of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, truncated, too large, from a newer release, or no checkpoint.
    """
    return load_with_metadata(path)[0]


def load_with_metadata(path: PathName) -> tuple[AnyEstimator, object]:
    known = {kind.__name__: kind for kind in _ESTIMATORS}
    with checkpoint.reading(path, known.keys()) as record:
        model = known[record.estimator]()
        names = model.get_params(deep=False)
        for name in sorted(record.parameters.keys() - names.keys()):
            checkpoint.refuse_unknown("parameter", name)
        # No parameter takes its default, which may have changed since.
        model.set_params(**{name: record.parameters[name] for name in names})
        if record.state is not None:
            model._load(record.state)
        return model, record.metadata

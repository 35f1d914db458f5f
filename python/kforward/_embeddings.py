"""The classifier for the embeddings of a pretrained model."""

from collections.abc import Mapping
from typing import Any

from kforward._base import parameters as p
from kforward._models.body import Seed
from kforward._models.classifier import Classifier
from kforward._models.embedding import Embedding
from kforward._models.labels import Labels
from kforward._models.parts import ModelParts


class EmbeddingClassifier(Classifier):
    """Classes that arrive in any order, on the embeddings of a pretrained model.

    It is a network of one wide layer of eight-bit square nodes, which see only the direction of
    each row. The model does not depend on the order of the rows, so no class is forgotten.

    While it has at most ``n_nodes / 4`` rows, the model **holds their nodes and labels**, in memory
    and in saved files, and costs only what so few rows need. After that it holds only sums.

    Parameters
    ----------
    n_nodes : int, default=12288
        More are more accurate. Time and memory grow with its square: about 1 GB at the default.
    alpha : float or "auto", default="auto"
        The ridge penalty λ. ``"auto"`` takes it from the spread of the nodes so far.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the random layer. Models that are to merge need the same number.
    n_jobs : int, optional
        Threads; -1 for all.
    decoder : "cosine" or "largest", default="cosine"
    class_weight, batch_size, on_missing
        As for `EdRVFLClassifier`. Rows with weights other than 0 and 1 are learned many times
        more slowly.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> import kforward as kf
    >>> X, y = load_digits(return_X_y=True)
    >>> model = kf.EmbeddingClassifier(random_state=0)
    >>> for label in range(10):
    ...     _ = model.partial_fit(X[y == label][:20], y[y == label][:20])
    >>> model.score(X, y) > 0.85
    True
    """

    _parts = ModelParts(
        (*p.EMBEDDING, p.EMBEDDING_DECODER, p.CLASS_WEIGHT), body=Embedding, outputs=Labels
    )

    def __init__(
        self,
        n_nodes: int = p.EMBEDDING_NODES.default,
        alpha: float | str = p.ALPHA.default,
        random_state: Seed = p.RANDOM_STATE.default,
        n_jobs: int | None = p.N_JOBS.default,
        *,
        decoder: str = p.EMBEDDING_DECODER.default,
        class_weight: Mapping[Any, float] | str | None = p.CLASS_WEIGHT.default,
        batch_size: int | None = p.BATCH_SIZE.default,
        on_missing: str = p.ON_MISSING.default,
    ) -> None:
        self._set_parameters(locals())

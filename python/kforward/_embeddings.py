"""The classifier for the embeddings of a pretrained model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kforward._base import parameters as p
from kforward._base.errors import InputError
from kforward._base.ranges import Number
from kforward._data.arrays import Mask, put_back
from kforward._data.frames import Tabular
from kforward._models.body import Seed
from kforward._models.boosts import BoostedLabels
from kforward._models.classifier import Classifier
from kforward._models.embedding import Embedding
from kforward._models.heads import Heads
from kforward._models.labels import Labels
from kforward._models.parts import ModelParts
from kforward._models.state import Learned

_FEWEST_KEPT_ROWS = 20


class EmbeddingClassifier(Classifier):
    """Classes that arrive in any order, on the embeddings of a pretrained model.

    It is a network of one wide layer of eight-bit square nodes, which see only the direction of
    each row. The model does not depend on the order of the rows, so no class is forgotten.

    While its rows number at most two thirds of ``n_nodes``, the model **holds their nodes and
    labels**, in memory and in saved files, and costs only what so few rows need. After that it
    holds sums. For `is_known` it always **holds the directions of up to about 1,000 rows**. The
    file that `export` writes holds no rows.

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
    rebalance : bool, default=True
        Give a class of five rows about the same chance as one of five hundred. Turn it off if new
        rows will be as skewed as those learned. It may change at any time.
    decoder : "cosine" or "largest", default="cosine"
    class_weight : dict or "balanced", optional
        A factor on each class's probability. It weighs no row, so it costs nothing and may change
        at any time. ``"balanced"`` adds nothing to ``rebalance``.
    batch_size, on_missing
        As for `EdRVFLClassifier`.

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
        (*p.EMBEDDING, p.EMBEDDING_DECODER, p.CLASS_WEIGHT), body=Embedding, outputs=BoostedLabels
    )

    def __init__(
        self,
        n_nodes: int = p.EMBEDDING_NODES.default,
        alpha: float | str = p.ALPHA.default,
        random_state: Seed = p.RANDOM_STATE.default,
        n_jobs: int | None = p.N_JOBS.default,
        *,
        rebalance: bool = p.REBALANCE.default,
        decoder: str = p.EMBEDDING_DECODER.default,
        class_weight: Mapping[Any, float] | str | None = p.CLASS_WEIGHT.default,
        batch_size: int | None = p.BATCH_SIZE.default,
        on_missing: str = p.ON_MISSING.default,
    ) -> None:
        self._set_parameters(locals())

    def is_known(self, X: Tabular, level: float = 0.95) -> Mask:
        """False for each row that seems to be of none of the classes.

        The threshold needs no validation rows. It comes from the scores that some of the learned
        rows get when each is left out.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
        level : float, default=0.95
            The share of new rows of the known classes that is to get True. A lower one rejects more
            of the unknown rows. A model of n rows keeps at most about n / (n + 1).

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
            False for a skipped row.
        """
        level = Number(most=1).number("level", level)
        with self._lock:
            state = self._current()
            rows, kept = state.reader.rows_to_predict(X, state.settings)
            threshold = _least_familiarity(state, level)
            return put_back(state.body.core.familiarity(rows) >= threshold, kept, 0)


def _least_familiarity(state: Learned[Heads, Labels], level: float) -> float:
    """A new row ranks among the n left-out ones at random, so it is below the r-th of them with a
    chance of r / (n + 1)."""
    if state.outputs.are_tags:
        raise InputError("is_known is for one label a row. A row that fits no tag gets none.")
    counts = state.core.describe("class_counts")[0]
    if np.count_nonzero(counts) < 2:
        raise InputError("is_known needs rows of two classes, since it compares their scores.")
    if counts.sum() < 2 * np.count_nonzero(counts):
        raise InputError("is_known needs two rows a class on average, to leave one of them out.")
    values, copies = state.core.describe("familiarities")[0].T
    if copies.sum() < min(counts.sum(), _FEWEST_KEPT_ROWS):
        raise InputError(
            f"is_known has only {copies.sum():.0f} of this model's rows to set its threshold by. "
            "The others were learned by version 0.2.0, which kept none, or most rows have since "
            "been removed. Fit the model again."
        )
    rank = round((1 - level) * (copies.sum() + 1))
    return float(values[min(np.searchsorted(np.cumsum(copies), rank), len(values) - 1)])

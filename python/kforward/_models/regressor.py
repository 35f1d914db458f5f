"""Regression, for a linear or a network body."""

from typing import Any

from sklearn.base import MultiOutputMixin, RegressorMixin

from kforward._data.frames import Tabular
from kforward._models.forward import ForwardEstimator
from kforward._models.targets import Targets


class Regressor(MultiOutputMixin, RegressorMixin, ForwardEstimator[Targets]):
    _outputs = Targets

    def prequential(
        self, X: Tabular, y: Tabular, sample_weight: Tabular = None, *, return_k: bool = False
    ) -> Any:
        """Predict each batch of ``batch_size`` rows, then learn it.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        return_k : bool, default=False
            Also return the k of each row's prediction.

        Returns
        -------
        predictions : ndarray shaped like y
            Each made before its row was learned. NaN for skipped rows.
        k : ndarray of shape (n_rows,), or (n_rows, n_layers) for a network
            Only with ``return_k``.
        """
        values, ks, targets = self._prequential(X, y, sample_weight, return_k)
        return (targets.shaped(values), ks) if return_k else targets.shaped(values)

    def predict(self, X: Tabular, lookahead: Tabular = "row", *, return_std: bool = False) -> Any:
        """Predict, and learn nothing.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
        lookahead : "row", None or a batch of rows, default="row"
            What the forward term looks at. With ``"row"`` each row is its own look-ahead, so rows
            never affect each other. A batch gives the paper's weights for that batch. ``None``
            gives plain ridge.
        return_std : bool, default=False
            Also return the standard deviation of a new observation, noise included. It is infinite
            until there are rows enough to estimate the noise.

        Returns
        -------
        predictions : ndarray of shape (n_rows,) or (n_rows, n_targets)
        std : ndarray of the same shape
            Only with ``return_std``.
        """
        wanted = ["values"] + ["deviations"] * bool(return_std)
        results, targets = self._look_ahead(X, lookahead, wanted)
        shaped = tuple(map(targets.shaped, results))
        return shaped if return_std else shaped[0]

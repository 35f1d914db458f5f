"""Regression, for a linear or a network body."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin

from kforward import _inputs
from kforward._estimator import Exported
from kforward._forward import ForwardEstimator, Learned
from kforward._inputs import Floats, Mask, NamedTable, Targets

if TYPE_CHECKING:
    from typing_extensions import Self


class Regression(MultiOutputMixin, RegressorMixin, ForwardEstimator):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Self":
        """Go on learning. The arguments are those of `fit`.

        Bad input changes nothing. An interrupted call keeps its first rows, which
        ``n_samples_seen_`` counts.

        Returns
        -------
        self
        """
        self._learn(X, y, sample_weight)
        return self

    def prequential(
        self, X: Any, y: Any, sample_weight: Any = None, *, return_k: bool = False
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
        results, targets = self._learn(X, y, sample_weight, ["values"] + ["ks"] * bool(return_k))
        predictions = targets.shaped(results["values"])
        return (predictions, self._k_trace(results["ks"])) if return_k else predictions

    def predict(self, X: Any, lookahead: Any = "row", *, return_std: bool = False) -> Any:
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
        results, targets = self._predict(X, lookahead, wanted)
        shaped = tuple(targets.shaped(results[name]) for name in wanted)
        return shaped if return_std else shaped[0]

    def predict_one(self, x: Any) -> Any:
        """Predict one row: a 1-d array, a list, or a dict by feature name.

        Returns a float, or an array for several targets. Before any learning, that is the prior's
        prediction.
        """
        prediction = self._quick.predict(x)
        if prediction is not None:
            return prediction
        row = NamedTable(*_inputs.one_row(x))
        with self._lock:
            if self._state is None:
                self._make_plan()
                missing = _inputs.find_missing(row.values, "x", self._skips, row.columns)
                prior = self._prior_prediction(row.values)
                predictions = prior if missing is None else np.full_like(prior, np.nan)
            else:
                predictions = self.predict(row)
        return float(predictions[0]) if predictions.ndim == 1 else predictions[0]

    def learn_one(self, x: Any, y: Any, sample_weight: float = 1.0) -> "Self":
        """Learn one row, given as for `predict_one`, and its target or targets.

        Returns
        -------
        self
        """
        if not self._quick.learn(x, y, sample_weight):
            several = isinstance(y, Mapping) or np.ndim(y) > 0
            targets = NamedTable(*_inputs.one_row(y, "y")) if several else [y]
            self._learn(NamedTable(*_inputs.one_row(x)), targets, [sample_weight])
        return self

    def _prior_prediction(self, rows: Floats) -> Floats:
        return np.zeros(len(rows))

    def _read_targets(
        self, y: Any, rows: int, known: Targets | None
    ) -> tuple[NDArray[Any], Mask | None, Targets]:
        targets, table, missing = _inputs.read_targets(y, rows, self._skips, known)
        return table, missing, targets

    def _output_count(self, outputs: Targets) -> int:
        return outputs.count

    def _by_output(self, values: Floats, outputs: Targets) -> Any:
        return values[0] if outputs.flat else values

    def _open_quick(self, state: Learned) -> None:
        predict, self._quick.learn = state.core.quick_functions()
        if state.outputs.flat or state.outputs.count > 1:  # The core makes one target a float.
            self._quick.predict = predict

    def _align(self, state: Learned, other: Learned) -> None:
        ours, theirs = state.outputs, other.outputs
        if ours.count != theirs.count:
            raise ValueError(
                f"Cannot merge: this model has {ours.count} targets and the other {theirs.count}."
            )
        if ours.count > 1 and ours.names and theirs.names and ours.names != theirs.names:
            raise ValueError(
                f"Cannot merge: the targets are {ours.names} here and {theirs.names} in the other."
            )

    def _export_outputs(self, outputs: Targets) -> Exported:
        return outputs.export(), {}

    def _restore_outputs(self, values: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Targets:
        return Targets.restore(values)

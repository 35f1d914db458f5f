"""Regression: what every body shares, and the calls of a linear or a network body."""

from typing import Any, TypeVar

from sklearn.base import MultiOutputMixin, RegressorMixin

from kforward._base.ranges import Switch
from kforward._data.frames import Tabular
from kforward._models.estimator import Estimator
from kforward._models.forward import ForwardEstimator
from kforward._models.heads import Heads
from kforward._models.state import B
from kforward._models.targets import Targets

T = TypeVar("T", bound=Targets)


def moments(with_std: object) -> list[str]:
    """The core's names for the outputs."""
    return ["values", "deviations"] if with_std else ["values"]


def is_noisy(include_noise: object) -> bool:
    return include_noise is True or bool(Switch().check("include_noise", include_noise))


class BaseRegressor(MultiOutputMixin, RegressorMixin, Estimator[B, T]):
    def predict(self, X: Tabular, return_std: bool = False, *, include_noise: bool = True) -> Any:
        """Predict, and learn nothing.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
        return_std : bool, default=False
            Also return the standard deviation of a new observation.
        include_noise : bool, default=True
            With False, the deviation is that of the function itself.

        Returns
        -------
        predictions : ndarray of shape (n_rows,) or (n_rows, n_targets)
        std : ndarray of the same shape
            Only with ``return_std``.
        """
        wanted = moments(Switch().check("return_std", return_std))
        results, targets = self._predict(X, wanted, noisy=is_noisy(include_noise))
        return targets.answers(results)

    def predict_one(self, x: Tabular, return_std: bool = False, include_noise: bool = True) -> Any:
        """Predict one row: a 1-d array, a list, or a dict by feature name.

        Parameters
        ----------
        x : 1-d array-like or dict
        return_std, include_noise
            As for `predict`.

        Returns
        -------
        prediction : float, or an array for several targets
            Before any learning, the prior's.
        std : the same
            Only with ``return_std``.
        """
        if include_noise is True:
            answer = self._quick.detail(x) if return_std else self._quick.predict(x)
            if answer is not None:
                return answer
        noisy = is_noisy(include_noise)
        with self._lock:
            if self._state is None:
                parts: list[Any] = [
                    part if part.ndim else float(part) for part in self._predict_by_prior(x)
                ]
            else:
                results, targets = self._predict(self._one_row(x), moments(return_std), noisy=noisy)
                parts = list(map(targets.one_answer, results))
        return tuple(parts) if return_std else parts[0]

    def prequential(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular = None,
        *,
        delay: int = 0,
        return_std: bool = False,
    ) -> Any:
        """Predict each row, or each batch of ``batch_size`` rows, then learn it.

        The arguments and results are as for `ForwardRegressor.prequential`.
        """
        results, targets = self._prequential(X, y, sample_weight, moments(return_std), delay)
        return targets.answers(results)

    def _target_names(self) -> list[str]:
        targets = self._fitted().outputs
        return list(targets.names or map(str, range(1, targets.count + 1)))


class Regressor(BaseRegressor[Heads, Targets], ForwardEstimator[Targets]):
    def prequential(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular = None,
        *,
        delay: int = 0,
        return_std: bool = False,
        return_k: bool = False,
    ) -> Any:
        """Predict each batch of ``batch_size`` rows, then learn it.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        delay : int, default=0
            Learn each label only after this many further rows have been predicted. Labels that are
            not yet due at the end wait in the model, and in its saved files, for the next call.
        return_std : bool, default=False
            Also return each prediction's standard deviation, as `predict` does.
        return_k : bool, default=False
            Also return the k of each row's prediction.

        Returns
        -------
        predictions : ndarray shaped like y
            Each made before its row was learned. NaN for skipped rows.
        std : ndarray of the same shape
            Only with ``return_std``.
        k : ndarray of shape (n_rows,), or (n_rows, n_layers) for a network
            Only with ``return_k``.
        """
        wanted = moments(return_std) + ["ks"] * bool(return_k)
        results, targets = self._prequential(X, y, sample_weight, wanted, delay)
        ks = [self._by_row(results.pop())] if return_k else []
        answers = (*map(targets.shaped, results), *ks)
        return answers if len(answers) > 1 else answers[0]

    def predict(  # type: ignore[override]
        self,
        X: Tabular,
        lookahead: Tabular = "row",
        *,
        return_std: bool = False,
        include_noise: bool = True,
    ) -> Any:
        """Predict, and learn nothing.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_rows, n_features)
        lookahead : "row", None or a batch of rows, default="row"
            What the forward term looks at. With ``"row"`` each row is its own look-ahead, so rows
            never affect each other. A batch gives the paper's weights for that batch. ``None``
            gives plain ridge.
        return_std : bool, default=False
            Also return the standard deviation of a new observation. It is infinite until there are
            rows enough to estimate the noise.
        include_noise : bool, default=True
            With False, the deviation is that of the function itself, as a bandit needs it.

        Returns
        -------
        predictions : ndarray of shape (n_rows,) or (n_rows, n_targets)
        std : ndarray of the same shape
            Only with ``return_std``.
        """
        noisy = is_noisy(include_noise)
        results, targets = self._look_ahead(X, lookahead, moments(return_std), noisy=noisy)
        return targets.answers(results)

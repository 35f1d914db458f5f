"""`kforward.RollingRegressor`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kforward._base import parameters as p
from kforward._base.core import native
from kforward._base.errors import DamageError, InputError, Setting
from kforward._base.hints import Self
from kforward._base.parameters import Plan
from kforward._data.arrays import Floats, Mask
from kforward._data.frames import Tabular
from kforward._models.batch import Batch, Results
from kforward._models.body import Body, Spec
from kforward._models.parts import ModelParts
from kforward._models.regressor import BaseRegressor
from kforward._models.targets import Targets
from kforward._rolling import settings
from kforward._rolling.records import Records
from kforward._store.saved import Saved


@dataclass
class Window(Body["native.LiveWindow"]):
    @classmethod
    def settle(cls, plan: Plan) -> Plan:
        window = settings.window_of(settings.WINDOW.of(plan), settings.HALF_LIFE.of(plan))
        plan, covariance = {**plan, "window": window}, settings.COVARIANCE.of(plan)
        settings.require_reachable(plan)
        if window is None and covariance != "classical":
            raise InputError(
                *(Setting("covariance", covariance), " needs the rows, which a live model with "),
                *(Setting("window", None), " does not keep. Give a window, or use kf.rolling."),
            )
        return plan

    @classmethod
    def require_room(cls, spec: Spec, rows: int | None = None) -> None:
        features = spec.columns.count
        settings.require_room(features, settings.factor_doubles(features, spec.n_outputs))

    @classmethod
    def start(cls, spec: Spec) -> Self:
        kinds = spec.reader.encoder.kinds if spec.reader.encoder else ()
        indicators = [place for place, kind in enumerate(kinds) if kind != "number"]
        options = settings.core_options(spec.plan, spec.columns.count - len(indicators))
        return cls(native.LiveWindow(spec.options(**options, indicators=indicators or None)))

    @classmethod
    def restore(cls, spec: Spec, saved: Saved) -> Self:
        if np.shape(saved.arrays.get("rows", 0))[1:] != (spec.columns.count + spec.n_outputs + 1,):
            raise DamageError("'rows' does not fit the rest")
        cls.require_room(spec)
        return cls.start(spec)

    @classmethod
    def prior(cls, spec: Spec, rows: Floats) -> tuple[Floats, float]:
        return np.full(len(rows), np.nan), np.nan

    def predict(self, rows: Any, wanted: Sequence[str], **query: Any) -> Results:
        """Here NaN is an answer, and no sign of overflow."""
        return self.core.predict(rows, wanted, **query)

    def doubles_held(self, spec: Spec) -> int:
        features, rows = spec.columns.count, int(settings.WINDOW.of(spec.plan) or 0)
        kept = min(rows, self.core.rows_seen()) * (features + spec.n_outputs + 1)
        return kept + settings.factor_doubles(features, spec.n_outputs)


@dataclass
class WindowBatch(Batch[Targets]):
    """A skipped row stays in it, since windows go by position."""

    unanswered: Mask | None = None

    def finished(self) -> Self:
        self.extreme = False  # No value that is allowed can overflow a factor.
        if self.kept is not None:
            self.unanswered = self.incomplete if self.predicts_unlabelled else ~self.kept
            rows = self.rows.toarray() if sparse.issparse(self.rows) else self.rows
            self.rows = np.where(np.abs(rows, dtype=np.float64) <= native.LARGEST_VALUE, rows, 0)
            self.keep_skipped()
        self.set_timing()
        return self

    def put_back(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.unanswered is not None:
            values[self.unanswered] = np.nan
        return values


class RollingRegressor(BaseRegressor[Window, Targets]):
    """Least squares on the latest rows of a stream: `kforward.rolling`, live.

    It keeps the rows of its window, and saves them. With no window it keeps at most 128. What
    cannot be estimated is NaN, predictions included, and `reason_` says why.

    Parameters
    ----------
    window : int, "auto" or None, default="auto"
        The number of rows, or None for all so far. "auto" is 60, or all with a ``half_life``.
    min_rows, alpha, fit_intercept, covariance
        As for `kforward.rolling`. White's and Newey and West's errors need a window.
    half_life : float, optional
        In rows.
    on_missing : "raise", "skip", "predict" or "fill", default="raise"
        As for `ForwardRegressor`. A skipped row keeps its place in the window, is lost to every
        target, and counts in ``n_samples_seen_``.
    n_jobs : int, optional
        It has no effect: one window is solved by one thread.

    Examples
    --------
    >>> import kforward as kf
    >>> model = kf.RollingRegressor(window=3)
    >>> for x, y in [(1, 2), (3e12, 1), (2, 5), (4, 9), (5, 11)]:
    ...     _ = model.learn_one([x], y)
    >>> model.coef_.round(12), round(model.predict_one([7]), 12)
    (array([2.]), 15.0)
    """

    # It has no robust loss, whose weights would let a row outlast its window.
    _parts = ModelParts(
        (*settings.TABLE, *p.COMMON), body=Window, outputs=Targets, batch=WindowBatch
    )

    def __init__(
        self,
        window: int | str | None = settings.WINDOW.default,
        *,
        min_rows: int | None = settings.MIN_ROWS.default,
        half_life: float | None = settings.HALF_LIFE.default,
        alpha: float = settings.ALPHA.default,
        fit_intercept: bool = p.FIT_INTERCEPT.default,
        covariance: str = settings.COVARIANCE.default,
        on_missing: str = p.ON_MISSING.default,
        n_jobs: int | None = p.N_JOBS.default,
    ) -> None:
        self._set_parameters(locals())

    def score(self, X: Tabular, y: Tabular, sample_weight: Tabular = None) -> float:
        """R² of the predictions, or NaN while the window cannot be estimated."""
        if np.isnan(self.predict(X)).all():
            return np.nan
        return float(super().score(X, y, sample_weight))

    @property
    def coef_(self) -> Any:
        """The slopes, of shape (n_features,) or (n_targets, n_features)."""
        return self._statistic("coef")

    @property
    def intercept_(self) -> Any:
        """The intercept, or one for each target."""
        return self._statistic("intercept")

    @property
    def coef_std_(self) -> Any:
        """The standard errors of the slopes."""
        return self._statistic("coef_std", "errors")

    @property
    def intercept_std_(self) -> Any:
        """The standard error of the intercept."""
        return self._statistic("intercept_std", "errors")

    @property
    def noise_std_(self) -> Any:
        """The standard deviation of the noise, which `kforward.rolling` calls ``sigma``."""
        return self._statistic("sigma", "errors")

    @property
    def r2_(self) -> Any:
        """R² on the window."""
        return self._statistic("r2")

    @property
    def n_rows_(self) -> int:
        """The window's rows that have no gap."""
        return int(np.max(self._statistic("n_rows")))

    @property
    def reason_(self) -> Any:
        """Why some of the results are NaN; "" if none is."""
        return self._statistic("reason")

    def _statistic(self, name: str, description: str = "coefficients") -> Any:
        with self._lock:
            records = Records(self._describe(description)[0], self.n_features_in_)
            return self._fitted().outputs.by_output(np.array(getattr(records, name)))

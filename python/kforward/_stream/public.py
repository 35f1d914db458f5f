"""StreamRegressor and StreamClassifier."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward._base import parameters as p
from kforward._base.ranges import Switch, refuse
from kforward._data.arrays import Floats
from kforward._data.frames import Tabular
from kforward._models.body import Seed
from kforward._models.classifier import BaseClassifier
from kforward._models.parts import ModelParts
from kforward._models.regressor import BaseRegressor, is_noisy, moments
from kforward._stream.batch import StreamBatch
from kforward._stream.body import StreamBody
from kforward._stream.estimator import StreamEstimator
from kforward._stream.outputs import StreamLabels, StreamTarget
from kforward._stream.reader import FirstStreamReader


class StreamRegressor(BaseRegressor[StreamBody, StreamTarget], StreamEstimator[StreamTarget]):
    """Forecast one target from a raw table, with calibrated intervals.

    It encodes the table, finds which earlier targets are worth remembering, runs a few linear
    models and networks, and mixes them by their recent errors. `fit` puts the rows in time order,
    and other calls take them as given. Any cell of X, and any target, may be missing.

    Parameters
    ----------
    time : str, optional
        The column of times, as dates or plain numbers. By default, the first column of dates, or
        else a pandas index of times. This and ``by`` may name levels of the index.
    by : str, int or list of them, optional
        The columns that say which series a row belongs to. Each series has its own lags. Without
        it, a column whose values clearly have histories of their own is taken; `report` names it.
    lags : "auto", int or list of int, default="auto"
        ``"auto"`` finds the lags and seasons, or that the order of the rows means nothing. A list
        counts periods back within a series, and a number n is the list from 1 to n. 0 gives none.
    delay : int, str or timedelta, default=0
        Each label is learned just after the prediction of the row this many later. The rows of all
        series count. With a length of time, such as ``"1d"``, a label reaches only the rows that
        are more than that much later than its own.
    robust : bool, default=True
        Give an outlier in the target next to no weight, and keep it out of the lags. A lasting
        shift is still followed, and an extreme that recurs is learned.
    random_state : int, RandomState or Generator, optional
        For the networks' nodes.
    n_jobs : int, optional
        Threads; -1 for all. They help only with hundreds of columns.

    Examples
    --------
    >>> import kforward as kf
    >>> days = {"day": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"] * 30}
    >>> sales = [10, 12, 11, 13, 20, 35, 30] * 30
    >>> model = kf.StreamRegressor(random_state=0).fit(days, sales)
    >>> model.predict({"day": ["Mon", "Tue", "Wed"]}).round().tolist()
    [10.0, 12.0, 11.0]
    """

    _parts = ModelParts(
        (*p.STREAM, p.STREAM_ROBUST),
        reader=FirstStreamReader(),
        outputs=StreamTarget,
        batch=StreamBatch,
        body=StreamBody,
    )

    def __init__(
        self,
        *,
        time: str | None = p.TIME.default,
        by: str | int | Sequence[str | int] | None = p.BY.default,
        lags: str | int | Sequence[int] | None = p.LAGS.default,
        delay: int | str | timedelta = p.STREAM_DELAY.default,
        robust: bool = p.STREAM_ROBUST.default,
        random_state: Seed = p.RANDOM_STATE.default,
        n_jobs: int | None = p.N_JOBS.default,
    ) -> None:
        self._set_parameters(locals())

    def prequential(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular = None,
        *,
        delay: int | str | timedelta | None = None,
        level: float | None = None,
        return_std: bool = False,
    ) -> Any:
        """Forecast each row, then add it to the stream.

        A call that fails or is interrupted takes all of its rows or none.

        Parameters
        ----------
        X : dataframe, array, dict of columns or list of dicts
        y : array-like of shape (n_rows,)
            NaN or None where the target is unknown. Such a row is still forecast.
        sample_weight : array-like of shape (n_rows,), optional
            Relative to 1. A row of weight 0 counts as having no target.
        delay : int, str or timedelta, optional
            In place of the model's, for this call and for predictions until the next.
        level : float, optional
            Also return the bounds of an interval that holds this share of the targets.
        return_std : bool, default=False
            Also return each forecast's standard deviation.

        Returns
        -------
        predictions : ndarray of shape (n_rows,)
            0 until the first target is due.
        lower, upper : ndarray of shape (n_rows,)
            Only with ``level``. Infinite until enough errors have been seen: 19, for 0.9.
        std : ndarray of shape (n_rows,)
            Only with ``return_std``.
        """
        level = None if level is None else _checked_level(level)
        wanted = moments(return_std)
        results, target = self._advance(X, y, sample_weight, wanted, delay, level)
        values, *rest = target.decode_details(results)
        parts = (values, *rest[1:], rest[0]) if return_std else (values, *rest)
        return parts if len(parts) > 1 else parts[0]

    def predict(self, X: Tabular, return_std: bool = False, *, include_noise: bool = True) -> Any:
        """Forecast each row for its own time, and learn nothing.

        A row's lags are the real targets as far as those would be due. Further ahead, the forecast
        comes from its series' smoothers and its inputs. A row for a past time gets no lags. Rows
        that have no times of their own are the stream's next ones, in their order.

        The arguments and results are as for `ForwardRegressor.predict`.
        """
        wanted, noisy = moments(Switch().check("return_std", return_std)), is_noisy(include_noise)
        results, target = self._predict(X, wanted, noisy=noisy, own_lookahead=False)
        return target.answers(results)

    def predict_interval(self, X: Tabular, level: float = 0.9) -> tuple[Floats, Floats]:
        """The lower and upper bounds around `predict`'s forecasts.

        They are calibrated on real errors, and widen with the time since the series' last label.
        No lower bound is negative unless some target has been.
        """
        results, target = self._predict(X, (), level=_checked_level(level))
        lower, upper = target.decode_details(results)
        return lower, upper

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


def _checked_level(level: object) -> float:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        refuse("level", level, "a number above 0 and below 1, such as 0.9")
    return float(level)


class StreamClassifier(BaseClassifier[StreamBody, StreamLabels], StreamEstimator[StreamLabels]):
    """Classify the rows of a raw table as they come, with calibrated probabilities.

    It works as `StreamRegressor` does, with earlier labels as lags. A new class may come at any
    time, up to 2,000.

    Parameters
    ----------
    time, by, lags, delay, random_state, n_jobs
        As for `StreamRegressor`.

    Examples
    --------
    >>> import kforward as kf
    >>> model = kf.StreamClassifier(random_state=0)
    >>> for sky in ["clear", "grey", "grey", "clear", "clear", "grey"] * 10:
    ...     _ = model.learn_one({"sky": sky}, "rain" if sky == "grey" else "dry")
    >>> model.predict_one({"sky": "grey"})
    'rain'
    """

    _parts = ModelParts(
        p.STREAM,
        reader=FirstStreamReader(),
        outputs=StreamLabels,
        batch=StreamBatch,
        body=StreamBody,
    )

    def __init__(
        self,
        *,
        time: str | None = p.TIME.default,
        by: str | int | Sequence[str | int] | None = p.BY.default,
        lags: str | int | Sequence[int] | None = p.LAGS.default,
        delay: int | str | timedelta = p.STREAM_DELAY.default,
        random_state: Seed = p.RANDOM_STATE.default,
        n_jobs: int | None = p.N_JOBS.default,
    ) -> None:
        self._set_parameters(locals())

    def prequential(
        self,
        X: Tabular,
        y: Tabular,
        sample_weight: Tabular = None,
        *,
        delay: int | str | timedelta | None = None,
        return_proba: bool = False,
    ) -> Any:
        """Predict each row, then add it to the stream.

        Parameters
        ----------
        X, y, sample_weight, delay
            As for `StreamRegressor.prequential`.
        return_proba : bool, default=False
            Also return the probabilities.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            Until the first label is due, a value that is not in ``classes_``: -1 among numbers
            (lower, if that is a class), "" among text, NaT among dates, and otherwise None.
        probabilities : ndarray of shape (n_rows, n_classes)
            Only with ``return_proba``. In the final order of ``classes_``; 0 for a class before
            its first label is due, and NaN before any is.
        """
        results, classes = self._advance(X, y, sample_weight, StreamLabels.details, delay)
        parts = classes.decode_details(results)
        return parts if return_proba else parts[0]

    def predict(self, X: Tabular) -> NDArray[Any]:
        """The likeliest class of each row, at its own time. It learns nothing.

        A row's lags are the real labels as far as those would be due. They count for less the older
        they are. Rows that have no times of their own are the stream's next ones, in their order,
        and those further ahead get no lags.
        """
        (numbers,), classes = self._predict(X, ["labels"], own_lookahead=False)
        return classes.decode(numbers)

    def predict_proba(self, X: Tabular) -> Floats:
        """The probabilities behind `predict`, in the order of ``classes_``."""
        results, classes = self._predict(X, StreamLabels.details, own_lookahead=False)
        return classes.decode_details(results)[1]

"""`kforward.Forecaster`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np
from tqdm import tqdm

from kforward._base import parameters as p
from kforward._base.errors import InputError, Setting
from kforward._base.hints import Self
from kforward._base.ranges import Whole
from kforward._data.frames import Tabular
from kforward._data.keys import Wholes
from kforward._forecast import settings
from kforward._forecast.clock import Clock
from kforward._forecast.future import origins_and_inputs
from kforward._forecast.report import Report, make_report
from kforward._forecast.state import SCORES, Backtest, Call, ForecasterParts, Learned
from kforward._forecast.table import FirstPanelReader, PanelReader, Rows, library_of
from kforward._models.body import Seed, Watch, draw_seed
from kforward._models.snapshot import Snapshot
from kforward._models.stateful import Stateful
from kforward._table.notes import shown
from kforward._table.values import Floats

Shares = float | Sequence[float]


class Forecaster(Stateful[Learned]):
    """Forecast one series or many, several periods ahead, with calibrated bands.

    Each series has a bank of small smoothers, and ridge regressions across all series correct
    their forecasts. It learns in one pass, and takes each new period as it comes.

    A table is a long frame of pandas, polars or Arrow, with a row for each series and time, in any
    order. Any other column is an input that is known ahead. One series may also be a pandas or
    polars series, a 1-d array or a list.

    Parameters
    ----------
    horizon : int
        How many periods to forecast, up to 1,024.
    target : str, default="y"
        The column to forecast. It may have gaps.
    time : str, optional
        The column or index level of times, as dates or plain numbers. By default, the column of
        dates, an index of times, or a column called ``time`` or ``ds``. With none, the rows of a
        series are its periods, in their order.
    by : str or list of str, optional
        The columns or index levels that name a row's series.
    frequency : str, timedelta or number, optional
        Such as ``"15min"``, ``"h"``, ``"d"``, ``"B"`` for business days, ``"w"``, ``"mo"``, ``"q"``
        or ``"y"``; pandas' spellings work too. By default it is found from the times.
    season : "auto", number, list of numbers or None, default="auto"
        The lengths of the seasons, in periods. "auto" takes the calendar's, and any other that
        the values clearly show.
    random_state : int, RandomState or Generator, optional
        For the random nodes. Without it the seed is 0, so a table always gives the same forecast.
    n_jobs : int, optional
        Threads; -1 for all. The results do not depend on it.

    Examples
    --------
    >>> import kforward as kf
    >>> sales = [10, 12, 11, 13, 20, 35, 30] * 8
    >>> kf.Forecaster(3).fit(sales).forecast()["forecast"].round().tolist()
    [10.0, 12.0, 11.0]
    """

    _parts = ForecasterParts(settings.TABLE, FirstPanelReader())
    _library: str | None = None

    def __init__(
        self,
        horizon: int,
        *,
        target: str = "y",
        time: str | None = p.TIME.default,
        by: str | Sequence[str] | None = None,
        frequency: Any = settings.FREQUENCY.default,
        season: str | float | Sequence[float] | None = settings.SEASON.default,
        random_state: Seed = p.RANDOM_STATE.default,
        n_jobs: int | None = p.N_JOBS.default,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, table: Tabular) -> Self:
        """Forget everything, then learn this table. If the call fails, nothing has changed.

        Rows after a series' last target are kept as its inputs for the periods ahead.

        Returns
        -------
        self
        """
        with self._lock, _progress() as watch:
            state, rows = self._begin(table)
            if np.isnan(rows.values).all():
                name = state.reader.target
                raise InputError(f"Column {shown(name)} has no value to learn from.", column=name)
            state.learn(rows, state.reader, Call(self._adopt, watch, is_whole=True))
        return self

    def partial_fit(self, table: Tabular) -> Self:
        """Learn new, late and corrected rows. If the call fails, nothing has changed.

        A row that has been learned is not learned again, so tables may overlap. A late row or a
        correction must be for one of its series' last `lateness_` periods.

        Returns
        -------
        self
        """
        with self._lock, _progress() as watch:
            state, rows, reader = self._read(table)
            if len(rows):
                state.learn(rows, reader, Call(self._adopt, watch))
        return self

    def backtest(
        self,
        table: Tabular,
        *,
        every: int | None = None,
        levels: Shares = (),
        quantiles: Shares = (),
    ) -> Any:
        """Learn the table, and return the forecasts that would have been issued on the way.

        No value reaches a forecast that is issued before its time. `report` then scores these
        forecasts. A model that has learned goes on from its last period, unless the table has all
        of its history again: then it starts again.

        Parameters
        ----------
        table : as for `fit`
        every : int, optional
            The periods from one origin to the next. By default, the horizon. A new model counts
            back from the end of the table.
        levels, quantiles
            As for `forecast`.

        Returns
        -------
        frame
            As `forecast` gives it, with ``origin`` (the last time that was known), ``step`` and the
            target. It has a row wherever the table has a target.
        """
        columns = settings.quantile_columns(levels, quantiles)
        with self._lock, _progress() as watch:
            state, rows, reader = self._read(table)
            if state.core is not None and state.is_all_in(rows, reader):
                state, rows = self._begin(table)
                reader = state.reader
            _require_free(reader, [*columns, "origin", "step"], reader.target)
            every = state.horizon if every is None else Whole().number("every", every)
            backtest = Backtest(every, [*columns.values()])
            made = state.learn(rows, reader, Call(self._adopt, watch, backtest))
            state = self._fitted()
        series, origins, steps = made[:, :3].astype(np.int64).T
        ranks = np.argsort(state.reader.series.order)
        order = np.argsort(ranks[series], kind="stable")
        series, origins, steps, made = series[order], origins[order], steps[order], made[order]
        times = {state.reader.time.name: origins + steps, "origin": origins}
        values = {
            "step": steps,
            state.reader.target: made[:, 3],
            **dict(zip(["forecast", *columns], made[:, 4:].T, strict=True)),
        }
        return _frame(state, series, times, values, self._library or library_of(table))

    def forecast(
        self, future: Tabular = None, *, levels: Shares = (), quantiles: Shares = ()
    ) -> Any:
        """Forecast the periods after each series' last target. It changes nothing.

        Parameters
        ----------
        future : frame, optional
            The inputs of the periods ahead, with their times. Without the ``by`` columns, its rows
            are for every series. It may have other times too. Inputs that have never changed within
            a series may be left out.
        levels : float or list of float
            For each, a band that holds this share of the outcomes: 0.9, or 90, gives the columns
            ``lower_90`` and ``upper_90``.
        quantiles : float or list of float
            0.5 gives the column ``q_50``.

        Returns
        -------
        frame
            Of the library of ``future``, or of the last frame that was learned; with none, a dict
            of arrays. It has the ``by`` columns, the time, ``forecast`` and the bands. A forecast
            is the median outcome or, for counts that are mostly noise, the mean.
        """
        columns = settings.quantile_columns(levels, quantiles)
        if isinstance(future, int | np.integer):
            raise InputError(
                "future must be a table. The number of periods is the model's ",
                Setting("horizon"),
                ".",
            )
        with self._lock:
            state = self._current()
            if state.core is None:
                raise InputError(
                    "No series has had two times yet, so the frequency is unknown. Learn more "
                    "rows, or pass ",
                    *(Setting("frequency"), "."),
                )
            _require_free(state.reader, [*columns])
            rows, reader = (
                (None, state.reader)
                if future is None
                else state.reader.read(future, state.settings, "future")
            )
            series, origins, inputs = origins_and_inputs(state, rows, reader)
            state.core.threads = state.threads()
            made = state.core.forecast(series, origins, inputs, [*columns.values()])
        periods = (origins[:, None] + np.arange(1, state.horizon + 1)).ravel()
        values = dict(zip(["forecast", *columns], made.T, strict=True))
        return _frame(
            state,
            np.repeat(series, state.horizon),
            {reader.time.name: periods},
            values,
            self._library or library_of(future) or state.reader.library,
        )

    def report(self) -> Report:
        """How the forecasts have done, by step, beside the seasonal naive forecast.

        After `backtest` it scores the forecasts that that returned. Otherwise it scores a sample of
        those that could have been issued while it learned. Print it, or read its fields.
        """
        with self._lock:
            return make_report(self._current())

    def snapshot(self) -> Snapshot:
        """A read-only copy, whose forecasts never wait for this model's learning."""
        twin: Any = object.__new__(type(self))
        with self._lock:
            vars(twin).update(self._attributes())
            if (state := self._continued()) is not None:
                twin._adopt(replace(state, core=state.core and state.core.copy()))
        return Snapshot(twin)

    @property
    def frequency_(self) -> str | None:
        """The frequency in words, such as ``"1d, on Mon Tue Wed Thu Fri"``."""
        clock = self._fitted().clock
        return None if clock is None else str(clock)

    @property
    def seasons_(self) -> list[float]:
        """The lengths of the seasons, in periods."""
        return [*self._fitted().seasons]

    @property
    def lateness_(self) -> int:
        """For how many of a series' last periods a late row or a correction is still taken."""
        with self._lock:
            return self._current().lateness

    @property
    def n_series_(self) -> int:
        """The number of series."""
        return len(self._fitted().reader.series)

    @property
    def n_samples_seen_(self) -> int:
        """The number of targets that have been learned, each once."""
        with self._lock:
            return self._fitted().values_learned()

    @contextmanager
    def _in_library(self, library: str) -> Iterator[None]:
        """See _models/interface.py."""
        self._library = library
        try:
            yield
        finally:
            del self._library

    def _begin(self, table: Tabular) -> tuple[Learned, Rows]:
        given = self._settings()
        rows, reader = cast(FirstPanelReader, self._parts.reader).read(table, given, "The table")
        _require_free(reader, [])
        seed = 0 if self.random_state is None else draw_seed(self.random_state)
        return Learned(
            given, reader, seed, np.zeros((settings.HORIZON.of(given.plan), len(SCORES)))
        ), rows

    def _read(self, table: Tabular) -> tuple[Learned, Rows, PanelReader]:
        if (state := self._continued()) is None:
            state, rows = self._begin(table)
            return state, rows, state.reader
        rows, reader = state.reader.read(table, state.settings, "The table", learn=True)
        return state, *(
            state.placed(rows, reader) if reader.time.kind == "rows" else (rows, reader)
        )


@contextmanager
def _progress() -> Iterator[Watch]:
    """A bar for work that takes over a second, on a terminal or in a notebook."""
    bars: list[Any] = []

    def show(done: int, total: int) -> None:
        if not bars and done < total:
            bars.append(
                tqdm(
                    desc="Forecaster",
                    unit=" rows",
                    unit_scale=True,
                    disable=None,
                    delay=1,
                    leave=False,
                )
            )
        for bar in bars:
            bar.total = total
            bar.update(done - bar.n)

    try:
        yield show
    finally:
        for bar in bars:
            bar.close()


def _require_free(reader: PanelReader, results: list[str], *others: str) -> None:
    for name in {*reader.series.columns, reader.time.name, *others} & {"forecast", *results}:
        raise InputError(
            f"The results have a column {shown(name)} of their own. Rename yours.", column=name
        )


def _frame(
    state: Learned,
    series: Wholes,
    times: dict[str, Wholes],
    values: dict[str, Floats],
    library: Any,
) -> Any:
    reader, clock = state.reader, state.clock or Clock({"dated": False, "step": 1})
    columns = reader.series.write(series, library)
    for name, periods in times.items():
        columns[name] = reader.time.write(name, clock.times(reader.time, periods), library)
    columns |= {name: np.ascontiguousarray(own) for name, own in values.items()}
    if library is None:
        return columns
    return nw.from_dict(
        {n: c.to_native() if isinstance(c, nw.Series) else c for n, c in columns.items()},
        backend=library,
    ).to_native()

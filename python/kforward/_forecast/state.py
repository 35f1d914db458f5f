"""What a forecaster has learned, and how a table's rows reach its core."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from kforward._base.core import native
from kforward._base.errors import DamageError, InputError
from kforward._base.plans import Settings
from kforward._base.resources import require_memory, thread_count
from kforward._data.keys import Wholes
from kforward._forecast import design
from kforward._forecast.clock import Clock
from kforward._forecast.design import LOOKS, Span
from kforward._forecast.periods import Panel, on_clock, one_each, periods_spanned, series_starts
from kforward._forecast.settings import FREQUENCY, HORIZON, SEASON
from kforward._forecast.table import PanelReader, Rows
from kforward._models.body import Watch
from kforward._models.stateful import Parts, State
from kforward._store.saved import Saved
from kforward._table.notes import shown
from kforward._table.values import Floats

SCORES = ("count", "error", "naive_error", "squares", "naive_squares", "covered")

_MOST_ROWS_IN_PLACE = 50_000  # More are learned by a copy, and can be interrupted.


class Backtest(NamedTuple):
    every: int
    shares: list[float]


class Call(NamedTuple):
    adopt: "Callable[[Learned], None]"  # It makes a state the model's.
    watch: Watch
    backtest: Backtest | None = None
    # Whether all rows have a say in the seasons. Otherwise none has a say about an earlier time.
    is_whole: bool = False


@dataclass
class Learned(State):
    """``core`` is None until some series has had two times."""

    reader: PanelReader
    seed: int
    scores: Floats  # A row for each step, and a column for each of SCORES.
    clock: Clock | None = None
    seasons: list[float] = field(default_factory=list)
    core: Any = None
    held: list[Rows] | None = field(
        default_factory=list
    )  # None once the design is final; see design.py.
    span: Span = field(default_factory=Span)
    usual_origin: int | None = None  # At its time of day forecasts are best. None is midnight.
    backtested: bool = False  # Then the scores are those of its backtests alone.

    @property
    def horizon(self) -> int:
        return HORIZON.of(self.settings.plan)

    @property
    def lateness(self) -> int:
        return int(self.core.lateness()) if self.core else 0

    def threads(self) -> int:
        return thread_count(cast("int | None", self.settings.given["n_jobs"]))

    def options(self) -> dict[str, object]:
        encoder, clock = self.reader.encoder, cast(Clock, self.clock)
        kinds = encoder.kinds if encoder else ()
        return {
            **clock.fields,
            "offsets": clock.offsets(self.reader.time),
            "horizon": self.horizon,
            "seasons": self.seasons or None,
            "n_inputs": len(kinds),
            "numbers": [j for j, kind in enumerate(kinds) if kind == "number"] or None,
            "seed": self.seed,
            "usual_origin": self.usual_origin,
        }

    def learn(self, rows: Rows, reader: PanelReader, call: Call) -> Floats:
        """Has its successor adopted, and returns the backtest's rows."""
        rows, after = rows.sorted(), replace(self, reader=reader)
        if self.held is not None:
            after.held = [*self.held, rows]
        if self.clock is None or (self.held is not None and self._needs_a_look(rows, reader)):
            return after._start_again(self, rows, call)
        panel = on_clock(rows, self.clock, reader)
        if (row := self.core.first_too_late(panel)) is not None:
            raise after._too_late(panel, row)
        return after._go_on(self, panel, call)

    def _needs_a_look(self, rows: Rows, reader: PanelReader) -> bool:
        periods, span = cast(Clock, self.clock).periods(reader.time, rows.times), self.span
        # A time that is off the clock has the lowest period of all.
        if periods.min() <= span.last - self.core.lateness() or span.periods <= LOOKS[0]:
            return True
        return any(span.periods < look <= periods.max() - span.first + 1 for look in LOOKS)

    def _too_late(self, panel: Panel, row: int) -> InputError:
        clock, reader, series = cast(Clock, self.clock), self.reader, panel.series[row : row + 1]
        time, latest = clock.times(
            reader.time, np.append(panel.periods[row], self.core.latest(series))
        )
        return InputError(
            f"The value of {shown(reader.target)} for {reader.worded(series[0], time)} comes too "
            f"late. That series has reached {reader.time.worded(latest)}, and takes rows for its "
            f"last {self.core.lateness():,} periods. Leave the row out, or call fit on the whole "
            "history.",
            column=reader.time.name,
        )

    def _go_on(self, before: "Learned", panel: Panel, call: Call) -> Floats:
        is_long = self._require_room(panel) > max(_MOST_ROWS_IN_PLACE, 2 * self.core.series_count())
        if is_long or self.reader.time.changes != before.reader.time.changes:
            self.core = self.core.copy()
            self.core.set_offsets(cast(Clock, self.clock).offsets(self.reader.time))
        self.span = self.span.including(panel)
        self._settle()
        if not is_long:  # The core cannot be interrupted, and must know no series that has no name.
            call.adopt(self)
        made = self._run(panel, call.watch if is_long else None, call.backtest, before.span.last)
        call.adopt(self)
        return made

    def _start_again(self, before: "Learned", new: Rows, call: Call) -> Floats:
        rows, time, backtest = self._all_held(), self.reader.time, call.backtest
        clock = Clock.find(time, rows.series, rows.times, FREQUENCY.of(self.settings.plan))
        made = [np.empty((0, 5 + len(backtest.shares if backtest else ())))]
        if clock is None:
            one_each(new, new.series, self.reader)  # It refuses rows that contradict each other.
            call.adopt(self)
            return made[0]
        panel = on_clock(new, clock, self.reader)
        if rows is not new:
            self.held, panel = [rows], on_clock(rows, clock, self.reader, later_wins=True)
        self.clock, self.span = clock, Span().including(panel)
        reached, anchor = native.NEVER, self.span.last
        if before.clock is not None and before.span.periods:
            end = before.clock.times(time, np.array([before.span.last]))
            reached = anchor = int(clock.periods(time, end)[0])
        if backtest or call.is_whole:
            self.usual_origin = anchor if backtest else design.commonest_end(panel)
        elif clock != before.clock:
            self.usual_origin = None

        if not isinstance(given := SEASON.of(self.settings.plan), str):
            seasons = {native.NEVER: given}
        elif call.is_whole:
            seasons = {native.NEVER: native.find_seasons(clock.fields, panel)}
        else:
            known = reached if clock == before.clock else native.NEVER, before.seasons
            seasons = design.seasons_in_time(
                panel, clock, reached if backtest else self.span.last, known
            )
        if not self.backtested:  # The new core judges all the rows again.
            self.scores = np.zeros_like(self.scores)
        for start, stop in pairwise([*seasons, -native.NEVER]):
            self.seasons, own = seasons[start], panel.only(panel.periods < stop + self.horizon)
            self.core = native.Forecaster(self.options())
            self._require_room(own)
            made.append(self._run(own, call.watch, backtest, anchor, (max(start, reached), stop)))
        self._settle()
        call.adopt(self)
        return np.concatenate(made)

    def _all_held(self) -> Rows:
        held = cast(list[Rows], self.held)
        if len(held) == 1:
            return held[0]
        columns = zip(*(vars(rows).values() for rows in held), strict=True)
        return Rows(*map(np.concatenate, columns)).sorted()

    def _settle(self) -> None:
        are_given = SEASON.of(self.settings.plan) != "auto"
        if design.is_final(cast(Clock, self.clock), self.span, self.seasons, are_given):
            self.held = None

    def _require_room(self, panel: Panel) -> int:
        """Returns the periods that the rows span."""
        keys: Wholes = panel.series[series_starts(panel.series)]
        latest = self.core.latest(keys)
        spanned = periods_spanned(panel, latest, cast(Clock, self.clock), self.reader)
        count = self.core.series_count() + np.count_nonzero(latest == native.NEVER)
        doubles = count * self.core.doubles_per_series() + spanned * (1 + panel.inputs.shape[1])
        advice = "Use fewer series or inputs at a time, or kforward.dask.forecast."
        require_memory(
            doubles, f"A forecaster of {count:,} series and {spanned:,} new periods", advice
        )
        return spanned

    def _run(
        self,
        panel: Panel,
        watch: Watch | None,
        backtest: Backtest | None,
        anchor: int,
        origins: tuple[int, int] = (native.NEVER, -native.NEVER),
    ) -> Floats:
        self.core.threads = self.threads()
        every, shares = backtest or (0, [])
        scores, made = self.core.learn(panel, (anchor, every, *origins), shares, watch)
        if backtest or not self.backtested:
            self.scores = scores + (self.scores if self.backtested or not backtest else 0)
        self.backtested |= bool(backtest)
        return cast(Floats, made)

    def placed(self, rows: Rows, reader: PanelReader) -> tuple[Rows, PanelReader]:
        """Rows with no times go on from the last, unless they are the whole history again. That
        shows in the latest values, if those vary enough to be no mere pattern."""
        steps = reader.series.steps(rows.series)
        known = self.core.held(rows.series, cast(Clock, self.clock).periods(reader.time, steps))[
            :, 0
        ]
        known, again = known[is_known := known == known], rows.values[is_known]
        if (
            len(np.unique(known)) < max(8, len(known) / (4 * len(reader.series)))
            or (known != again).any()
        ):
            return rows, reader
        counts = np.bincount(rows.series, minlength=len(reader.series))
        return replace(rows, times=steps), replace(
            reader, row_counts=np.maximum(counts, reader.row_counts - counts)
        )

    def is_all_in(self, rows: Rows, reader: PanelReader) -> bool:
        """Whether these rows have as many old values as it has learned."""
        periods = cast(Clock, self.clock).periods(reader.time, rows.times)
        latest = self.core.latest(np.arange(len(reader.series)))
        is_old = (periods <= latest[rows.series]) & (rows.values == rows.values)
        return bool(np.count_nonzero(is_old) >= self.values_learned())

    def values_learned(self) -> int:
        if self.core is not None:
            return int(self.core.values_learned())
        rows = self._all_held()
        return len(np.unique(rows.series[rows.values == rows.values]))

    def export(self) -> Saved:
        values = {
            "seed": self.seed,
            "clock": self.clock and vars(self.clock),
            "seasons": self.seasons,
            "usual_origin": self.usual_origin,
            "span": [*self.span],
            "backtested": self.backtested,
            "holds_rows": self.held is not None,
        }
        arrays = {
            f"core.{name}": part
            for name, part in (self.core.save_state() if self.core else {}).items()
        }
        if self.held is not None:
            rows = self._all_held()
            cells = np.column_stack([rows.series, rows.times, rows.values, rows.inputs])
            arrays["held"] = np.nan_to_num(cells, nan=2 * native.LARGEST_VALUE)
        return super().export() | Saved(values, {**arrays, "scores": self.scores})


class ForecasterParts(Parts):
    def restore(self, settings: Settings, saved: Saved) -> Learned:
        values, reader = saved.values, cast(PanelReader, self.reader.restore(saved, settings))
        arrays = dict(saved.arrays)
        state = Learned(
            settings, reader, saved.count("seed", least=0), arrays.pop("scores"), checked=False
        )
        first, last = map(int, values["span"])
        state.span, state.backtested, state.held = (
            Span(first, last),
            bool(values["backtested"]),
            None,
        )
        state.seasons, width = (
            [*map(float, values["seasons"])],
            reader.encoder.width if reader.encoder else 0,
        )
        if (origin := values["usual_origin"]) is not None:
            state.usual_origin = int(np.clip(origin, native.NEVER, -native.NEVER))
        if values["holds_rows"]:
            cells = np.where(
                np.abs(cells := arrays.pop("held")) > native.LARGEST_VALUE, np.nan, cells
            )
            if (
                cells.shape[1:] != (3 + width,)
                or not np.isin(cells[:, 0], range(len(reader.series))).all()
            ):
                raise DamageError("'held' does not fit the rest")
            state.held = [
                Rows(cells[:, 0].astype(np.int64), cells[:, 1], cells[:, 2], cells[:, 3:])
            ]
        if state.scores.shape != (state.horizon, len(SCORES)) or (
            state.held is None and not values["clock"]
        ):
            raise DamageError("'scores' does not fit the rest")
        if values["clock"]:
            state.clock = Clock(**values["clock"])
            state.core = native.Forecaster(state.options())
            state.core.load_state(
                {name.removeprefix("core."): part for name, part in arrays.items()}
            )
        return state

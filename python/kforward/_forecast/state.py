"""What a forecaster has learned, and how a table's rows reach its core.

The first rows may not show the frequency or the seasons. So a young model holds its rows, looks at
them again whenever their span has doubled, and starts a new core on them if it finds other ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from kforward._base.core import native
from kforward._base.errors import DamageError, InputError
from kforward._base.plans import Settings
from kforward._base.resources import require_memory, thread_count
from kforward._data.keys import Wholes
from kforward._forecast.clock import Clock
from kforward._forecast.periods import Panel, on_clock, one_each, periods_spanned, series_starts
from kforward._forecast.settings import FREQUENCY, HORIZON, SEASON
from kforward._forecast.table import PanelReader, Rows
from kforward._models.body import Watch
from kforward._models.stateful import Parts, State
from kforward._store.saved import Saved
from kforward._table.dates import DAY
from kforward._table.notes import shown
from kforward._table.values import Floats

SCORES = ("count", "error", "naive_error", "squares", "naive_squares", "covered")

_LOOKS = [2**k for k in range(4, 12)]  # The spans at which the seasons are looked for.
_FEWEST_PERIODS, _MOST_PERIODS_HELD, _SEASONS_SEEN = 32, 512, 4
_MOST_ROWS_IN_PLACE = 50_000  # More are learned by a copy, and can be interrupted.


class Backtest(NamedTuple):
    every: int
    shares: list[float]


@dataclass
class Learned(State):
    """``core`` is None until some series has had two times."""

    reader: PanelReader
    seed: int
    scores: Floats  # A row for each step, and a column for each of SCORES.
    clock: Clock | None = None
    seasons: list[float] = field(default_factory=list)
    core: Any = None
    held: list[Rows] | None = field(default_factory=list)  # None once the design is final.
    span: tuple[int, int] = (0, -1)  # The first and the last period with a value, of any series.
    backtested: bool = False  # Then the scores are those of its backtests alone.

    @property
    def horizon(self) -> int:
        return HORIZON.of(self.settings.plan)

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
        }

    def learn(
        self,
        rows: Rows,
        reader: PanelReader,
        watch: Watch,
        adopt: "Callable[[Learned], None]",
        whole: bool = False,
        backtest: Backtest | None = None,
    ) -> Floats:
        """Hands its successor to ``adopt``, and returns the backtest's rows. The rows of a ``whole``
        table all have a say in the seasons. Otherwise none has a say about an earlier time."""
        rows, after = rows.sorted(), replace(self, reader=reader)
        if self.held is not None:
            after.held = [*self.held, rows]
        clock = self.clock
        if clock is None or (self.held is not None and self._needs_a_look(rows, reader)):
            return after._start_again(self, rows, watch, adopt, whole, backtest)
        panel = on_clock(rows, clock, reader)
        if (row := self.core.first_too_late(panel)) is not None:
            raise after._too_late(panel, row)
        return after._go_on(self, panel, watch, adopt, backtest)

    def _needs_a_look(self, rows: Rows, reader: PanelReader) -> bool:
        periods = cast(Clock, self.clock).periods(reader.time, rows.times)
        if (periods == native.OFF_THE_CLOCK).any() or self.span[1] - self.span[0] < _LOOKS[0]:
            return True
        old, new = (
            self.span[1] - self.span[0] + 1,
            max(self.span[1], periods.max()) - self.span[0] + 1,
        )
        is_late = periods.min() <= self.span[1] - self.core.lateness()
        return is_late or any(old < look <= new for look in _LOOKS)

    def _too_late(self, panel: Panel, row: int) -> InputError:
        clock, reader, series = cast(Clock, self.clock), self.reader, panel.series[row : row + 1]
        time, latest = clock.times(
            reader.time, np.append(panel.periods[row], self.core.latest(series))
        )
        return InputError(
            f"The value of {shown(reader.target)} for {reader.worded(series[0], time)} comes too late. "
            f"That series has reached {reader.time.worded(latest)}, and takes rows for its last "
            f"{self.core.lateness():,} periods. Leave the row out, or call fit on the whole history.",
            column=reader.time.name,
        )

    def _go_on(
        self,
        before: "Learned",
        panel: Panel,
        watch: Watch,
        adopt: "Callable[[Learned], None]",
        backtest: Backtest | None,
    ) -> Floats:
        is_long = self._require_room(panel) > max(_MOST_ROWS_IN_PLACE, 2 * self.core.series_count())
        self._extend_span(panel)
        if is_long or self.reader.time.changes != before.reader.time.changes:
            self.core = self.core.copy()
            self.core.set_offsets(cast(Clock, self.clock).offsets(self.reader.time))
        self._settle()
        if not is_long:  # The core cannot be interrupted, and must know no series that has no name.
            adopt(self)
        made = self._run(
            panel,
            watch if is_long else None,
            backtest,
            before.span[1],
            (native.NEVER, -native.NEVER),
        )
        adopt(self)
        return made

    def _start_again(
        self,
        before: "Learned",
        new: Rows,
        watch: Watch,
        adopt: "Callable[[Learned], None]",
        whole: bool,
        backtest: Backtest | None,
    ) -> Floats:
        rows, time = self._all_held(), self.reader.time
        self.clock = Clock.find(time, rows.series, rows.times, FREQUENCY.of(self.settings.plan))
        made = [np.empty((0, 5 + len(backtest.shares if backtest else ())))]
        if self.clock is None:
            one_each(new, new.series, self.reader)  # It refuses rows that contradict each other.
            adopt(self)
            return made[0]
        panel = on_clock(new, self.clock, self.reader)
        if rows is not new:
            self.held, panel = [rows], on_clock(rows, self.clock, self.reader, later_wins=True)
        self.span = (0, -1)
        self._extend_span(panel)
        last = self.span[1]
        issued_from, anchor = native.NEVER, last
        if before.clock is not None and before.span[1] >= before.span[0]:
            ends = before.clock.times(time, np.array(before.span))
            issued_from = anchor = int(self.clock.periods(time, ends)[1])
        designs = self._designs(panel, whole, before, issued_from if backtest else last)
        if not self.backtested:  # The new core judges all the rows again.
            self.scores = np.zeros_like(self.scores)
        for (start, self.seasons), (end, _) in zip(
            designs, [*designs[1:], (-native.NEVER, [])], strict=True
        ):
            self.core = native.Forecaster(self.options())
            own = panel.only(panel.periods < end + self.horizon)
            self._require_room(own)
            made.append(self._run(own, watch, backtest, anchor, (max(start, issued_from), end)))
        self._settle()
        adopt(self)
        return np.concatenate(made)

    def _all_held(self) -> Rows:
        held = cast(list[Rows], self.held)
        if len(held) == 1:
            return held[0]
        return Rows(
            *(np.concatenate([getattr(rows, name) for rows in held]) for name in vars(held[0]))
        ).sorted()

    def _designs(
        self, panel: Panel, whole: bool, before: "Learned", since: int
    ) -> list[tuple[int, list[float]]]:
        """The seasons that are in force from ``since`` on, each with its first period."""
        given, fields = SEASON.of(self.settings.plan), cast(Clock, self.clock).fields
        if not isinstance(given, str) or whole:
            return [
                (
                    native.NEVER,
                    native.find_seasons(fields, panel) if isinstance(given, str) else given,
                )
            ]
        first, last = self.span
        starts = [first - 1, *(first + look - 1 for look in _LOOKS if first + look - 1 <= last)]
        starts = [
            start for start, end in zip(starts, [*starts[1:], np.inf], strict=True) if end > since
        ]
        designs: list[tuple[int, list[float]]] = []
        for start in starts:
            is_known = before.clock == self.clock and start <= before.span[1]
            seasons = (
                before.seasons
                if is_known
                else native.find_seasons(fields, panel.only(panel.periods <= start))
            )
            if not designs or seasons != designs[-1][1]:
                designs.append((start, seasons))
        return designs

    def _extend_span(self, panel: Panel) -> None:
        if len(periods := panel.periods[panel.values == panel.values]):
            ends = [
                periods.min(),
                periods.max(),
                *(self.span if self.span[1] >= self.span[0] else ()),
            ]
            self.span = int(min(ends)), int(max(ends))

    def _settle(self) -> None:
        """Drops the held rows once they have shown a weekend's closure, and a few of their seasons."""
        clock, periods = cast(Clock, self.clock), self.span[1] - self.span[0] + 1
        is_known = clock.fields["dated"] or SEASON.of(self.settings.plan) != "auto"
        needed = 15 * DAY / clock.step if clock.fields["dated"] else 0
        if not is_known:
            needed = _SEASONS_SEEN * self.seasons[-1] if self.seasons else np.inf
        if periods >= np.clip(needed, _FEWEST_PERIODS, _MOST_PERIODS_HELD):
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
        origins: tuple[int, int],
    ) -> Floats:
        self.core.threads = self.threads()
        every, shares = backtest or (0, [])
        scores, made = self.core.learn(panel, (anchor, every, *origins), shares, watch)
        if backtest or not self.backtested:
            self.scores = scores + (self.scores if self.backtested or not backtest else 0)
        self.backtested |= bool(backtest)
        return cast(Floats, made)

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
        state.span, state.backtested, state.held = (first, last), bool(values["backtested"]), None
        state.seasons, width = (
            [*map(float, values["seasons"])],
            reader.encoder.width if reader.encoder else 0,
        )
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

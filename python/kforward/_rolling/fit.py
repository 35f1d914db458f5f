"""What `kforward.rolling` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from kforward._base import parameters as p
from kforward._base.core import native
from kforward._base.errors import InputError
from kforward._base.parameters import Plan
from kforward._base.ranges import Choice
from kforward._base.resources import thread_count
from kforward._data.arrays import Floats
from kforward._rolling import settings
from kforward._rolling.columns import Given
from kforward._rolling.records import Records
from kforward._rolling.times import Clock
from kforward._table.values import Times

STATISTICS = (
    *("intercept", "coef", "intercept_std", "coef_std", "t", "p"),
    *("r2", "sigma", "n_rows", "forecast", "reason"),
)
_BY_FEATURE = ("coef", "coef_std", "t", "p")


class Labels:
    """What a frame or a picture of a fit needs to know of the input."""

    def __init__(
        self,
        features: list[Given],
        targets: list[Given],
        several: bool,
        groups: list[Given],
        clock: Clock | None,
        index: Any,
    ) -> None:
        self.features, self.targets = _names(features, "x"), _names(targets, "y")
        self.several = several
        self.index: Any = None if index is None else index.copy(deep=True)
        self.groups = [_Key.of(column) for column in groups]
        self.time = _Key.of(clock.given) if clock else None
        self.times = clock.values.copy() if clock else None
        frames = [c.cells for c in (*features, *targets) if isinstance(c.cells, nw.Series)]
        self.library = frames[0].implementation if frames else nw.Implementation.PANDAS


@dataclass(frozen=True)
class _Key:
    """A column of times or groups, in a form that can be pickled. It is a copy, since the caller
    may go on to edit the input."""

    name: str
    values: Any
    in_x: bool

    @classmethod
    def of(cls, given: Given) -> "_Key":
        cells = given.cells
        if isinstance(cells, nw.Series) and not cells.implementation.is_pandas_like():
            values = cells[np.arange(len(cells))].to_native()  # A clone would share the memory.
        else:
            values = (
                cells if isinstance(cells, Times) else nw.to_native(cells, pass_through=True).copy()
            )
        return cls(str(given.name or given.argument), values, given.position is not None)


def _names(columns: list[Given], letter: str) -> list[str]:
    """Columns that have no name but a number are called x0, x1 and so on."""
    numbered = (f"{letter}{at if c.name is None else c.name}" for at, c in enumerate(columns))
    pairs = zip(columns, numbered, strict=True)
    return [str(c.name) if isinstance(c.name, str | tuple) else own for c, own in pairs]


class RollingFit:
    """The fit of the window that ends at each row.

    Every array has the input's rows on its first axis. If ``y`` was 2-d, the targets are on the
    second. `coef`, `coef_std`, `t` and `p` have the features on their last.
    """

    def __init__(
        self,
        table: "native.RollingTable",
        plan: Plan,
        labels: Labels,
        with_errors: bool,
        n_jobs: int | None,
    ) -> None:
        self._plan, self._labels, self._n_jobs = plan, labels, n_jobs
        self._records = self._solve(table, with_errors)
        self._table = None if with_errors else table

    def _solve(self, table: "native.RollingTable", with_errors: bool) -> Records:
        values = table.fit(with_errors, thread_count(self._n_jobs))
        return Records(values if self._labels.several else values[:, 0], len(self._labels.features))

    @cached_property
    def _with_errors(self) -> Records:
        """A wide fit reads its input a second time for these."""
        if self._table is None:
            return self._records
        records = self._solve(self._table, True)
        if not np.array_equal(records.coef, self.coef, equal_nan=True):
            raise InputError(
                "The input, or this fit's coef, has been changed since the fit. With this many "
                "features, errors are computed when they are first read. Call rolling again."
            )
        self._records = records
        return records

    def __getstate__(self) -> dict[str, Any]:
        return {"_with_errors": self._with_errors, **self.__dict__, "_table": None}

    def __repr__(self) -> str:
        labels = self._labels
        counts = zip(
            (len(self.r2), len(labels.features), len(labels.targets)),
            ("row", "feature", "target"),
            strict=True,
        )
        return "<RollingFit: {}>".format(", ".join(f"{n:,} {w}{'s' * (n != 1)}" for n, w in counts))

    @property
    def coef(self) -> Floats:
        """The slopes."""
        return self._records.coef

    @property
    def intercept(self) -> Floats:
        """The intercept, which is 0 if none was fitted."""
        return self._records.intercept

    @property
    def coef_std(self) -> Floats:
        """The standard errors of the slopes."""
        return self._with_errors.coef_std

    @property
    def intercept_std(self) -> Floats:
        """The standard error of the intercept."""
        return self._with_errors.intercept_std

    @cached_property
    def t(self) -> Floats:
        """``coef / coef_std``, or NaN for a constant target."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = self.coef / self.coef_std
        ratios[self._records.has_constant_target] = np.nan  # Both may be mere rounding.
        return ratios

    @cached_property
    def p(self) -> Floats:
        """Two-sided p-values: Student's for classical errors, and the normal's for robust ones."""
        from scipy import special  # It is slow to import.

        if (freedom := self._freedom) is None:
            return np.asarray(2 * special.ndtr(-np.abs(self.t)))
        return np.asarray(2 * special.stdtr(freedom, -np.abs(self.t)))

    @property
    def _freedom(self) -> Floats | None:
        """Of the distribution of t, with an axis for the features; None for the normal."""
        if settings.COVARIANCE.of(self._plan) != "classical":
            return None
        freedom = self._with_errors.freedom(p.FIT_INTERCEPT.of(self._plan))
        return np.where(freedom > 0, freedom, np.nan)[..., None]

    @property
    def r2(self) -> Floats:
        """R², about the window's mean, or about 0 if there is no intercept."""
        return self._records.r2

    @property
    def sigma(self) -> Floats:
        """The standard deviation of the noise, for a row of weight 1."""
        return self._with_errors.sigma

    @cached_property
    def n_rows(self) -> NDArray[np.int64]:
        """The window's rows that have no gap."""
        return self._records.n_rows

    @property
    def forecast(self) -> Floats:
        """The row's prediction by the last window of its group that ends at an earlier time."""
        return self._records.forecast

    @cached_property
    def reason(self) -> NDArray[np.object_]:
        """Why some of a window's results are NaN, as text; "" where none is."""
        return np.asarray(self._records.reason)

    def to_frame(self, *statistics: str) -> Any:
        """The results as the kind of dataframe that came in, or as pandas' for arrays.

        A pandas frame keeps its index. Columns of X that served as ``time`` or ``by`` come first.
        The others are called ``intercept``, ``coef_<feature>`` and so on, after ``<target>_`` if
        ``y`` was 2-d.

        Parameters
        ----------
        *statistics : str
            The names of the attributes to include. The default is all.
        """
        labels = self._labels
        keys = [key for key in (labels.time, *labels.groups) if key and key.in_x]
        columns: dict[str, Any] = {key.name: key.values for key in keys}
        for name, values in self._columns(statistics or STATISTICS):
            if name in columns:
                raise InputError(
                    f"Two columns of the frame would be called {name!r}. Rename one in the input.",
                    column=name,
                )
            columns[name] = values
        library = labels.library.to_native_namespace()
        if labels.library.is_pandas_like():
            # Arrays, since series would be aligned, which an index with repeats cannot be.
            plain = {name: getattr(values, "array", values) for name, values in columns.items()}
            return library.DataFrame(plain, index=labels.index)
        return library.table(columns) if labels.library.is_pyarrow() else library.DataFrame(columns)

    def _columns(self, statistics: Sequence[str]) -> Iterator[tuple[str, NDArray[Any]]]:
        labels = self._labels
        for statistic in statistics:
            Choice(STATISTICS).check("statistics", statistic)
        for number, target in enumerate(labels.targets):
            for statistic in dict.fromkeys(statistics):
                name, values = statistic, getattr(self, statistic)
                if labels.several:
                    name, values = f"{target}_{name}", values[:, number]
                if statistic in _BY_FEATURE:
                    names = (f"{name}_{feature}" for feature in labels.features)
                    yield from zip(names, values.T, strict=True)
                else:
                    yield name, values

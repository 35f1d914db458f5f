"""Pictures of a forecast, of a rolling fit, and of what `kforward.continual.evaluate` returns.

The curve functions take one evaluation, or a dict of them by name. A list of evaluations in place
of one, say over class orders, is drawn as its mean in a band of one standard deviation.
"""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kforward._base.ranges import Whole
from kforward._data.arrays import Floats, as_floats
from kforward._forecast import picture
from kforward._rolling.picture import Paths
from kforward.continual import Evaluation, _named, _one, _Results

try:
    from matplotlib import pyplot
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError(
        'kforward.plot needs matplotlib. In the folder of kforward, run: pip install ".[plot]"'
    ) from error

__all__ = [
    "acc",
    "accuracy",
    "coefficient_paths",
    "forecast",
    "forecasts",
    "incremental_accuracy",
    "k_traces",
    "kl",
    "matrix",
    "regret",
    "summary",
]

# The styles of one network often coincide, and solid lines would hide each other.
_DASHES = ("-", "--", ":", "-.")
_LEGEND_ROWS = 16


def acc(results: _Results, *, ax: Axes | None = None) -> Axes:
    """ACC (67) after each task, over the tasks so far."""
    return _curves(results, "acc_curve", "tasks learned", "ACC (%)", ax, factor=100)


def incremental_accuracy(results: _Results, *, ax: Axes | None = None) -> Axes:
    """After each task, the accuracy on the test rows of the tasks so far."""
    label = "incremental accuracy (%)"
    return _curves(results, "incremental_accuracy", "tasks learned", label, ax, factor=100)


def accuracy(results: _Results, *, ax: Axes | None = None) -> Axes:
    """Immediate accuracy (70) after each batch, on all test rows."""
    return _curves(results, "accuracy", "batches learned", "immediate accuracy (%)", ax, factor=100)


def regret(results: _Results, *, cumulative: bool = False, ax: Axes | None = None) -> Axes:
    """Immediate regret (71) after each batch, or its running sum."""
    if cumulative:
        return _curves(results, "cumulative_regret", "batches learned", "cumulative regret", ax)
    return _curves(results, "regret", "batches learned", "immediate regret", ax)


def kl(results: _Results, *, ax: Axes | None = None) -> Axes:
    """KL divergence after each batch, on the test rows of the classes so far."""
    return _curves(results, "kl", "batches learned", "KL divergence (nats)", ax)


def k_traces(result: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Each layer's k after each batch. A Bayes rule's recomputed k is dashed."""
    if _one(result).k.shape[1] == 0:
        raise ValueError("This evaluation has no k traces: only kforward's estimators have a k.")
    ax = _axes(ax, "batches learned", "k")
    steps = np.arange(1, len(result.k) + 1)
    # A logarithmic axis has no place for a Bayes rule's first k, which is 0.
    positive = result.k[result.k > 0]
    recomputes = not np.array_equal(result.k, result.k_recomputed)
    logarithmic = recomputes or (len(positive) > 0 and positive.max() > 100 * positive.min())

    def shown(values: Floats) -> Floats:
        return np.where(values > 0, values, np.nan) if logarithmic else values

    handles = []
    for layer, values in enumerate(result.k.T):
        handles += ax.plot(steps, shown(values), label=f"layer {layer + 1}")
        if recomputes:
            recomputed = shown(result.k_recomputed[:, layer])
            ax.plot(steps, recomputed, "--", color=handles[-1].get_color())
    if recomputes:
        handles.append(Line2D([], [], color="grey", linestyle="--", label="recomputed"))
    if logarithmic:
        ax.set_yscale("log")
    _legend(ax, handles, [str(handle.get_label()) for handle in handles])
    return ax


def matrix(result: Evaluation, *, ax: Axes | None = None) -> Axes:
    """The matrix R: the accuracy on each task, after each task."""
    edge = len(_one(result).R) + 0.5
    ax = _axes(ax, "task tested", "tasks learned")
    image = ax.imshow(100 * result.R, vmin=0, vmax=100, extent=(0.5, edge, edge, 0.5))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(False)
    # A layout engine would put a bar of its own beyond the legends of the whole column.
    has_engine = isinstance(ax.figure, Figure) and ax.figure.get_layout_engine() is not None
    bar = ax.inset_axes((1.04, 0, 0.05, 1)) if has_engine else None
    ax.figure.colorbar(image, ax=ax, cax=bar, label="accuracy (%)")
    return ax


def summary(results: _Results) -> Figure:
    """One figure of the curves, with R and the k traces of the last evaluation."""
    name, runs = list(_named(results).items())[-1]
    figure, grid = pyplot.subplots(2, 3, figsize=(13, 7), layout="constrained")
    panels = list(grid.flat)
    acc(results, ax=panels[0])
    accuracy(results, ax=panels[1])
    matrix(runs[0], ax=panels[2]).set_title(name)
    regret(results, ax=panels[3])
    kl(results, ax=panels[4])
    if runs[0].k.shape[1]:
        k_traces(runs[0], ax=panels[5]).set_title(name)
    else:
        regret(results, cumulative=True, ax=panels[5])
    handles, labels = panels[0].get_legend_handles_labels()
    if handles:  # The names have the same lines in each panel, so one legend serves all.
        for panel in panels[: 5 if runs[0].k.shape[1] else 6]:
            if legend := panel.get_legend():
                legend.remove()
        columns = min(len(labels), max(1, 120 // (8 + max(map(len, labels)))))
        figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)
    return figure


def forecast(
    predictions: ArrayLike,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    *,
    y: ArrayLike | None = None,
    time: ArrayLike | None = None,
    last: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A forecast in its band, and the real targets, with those outside the band marked.

    Parameters
    ----------
    predictions, lower, upper : array-like of shape (n_rows,)
        As `StreamRegressor.prequential` gives them for a ``level``. An infinite band is not drawn.
    y : array-like of shape (n_rows,), optional
        The targets, with NaN where they are unknown. An outlier is drawn at the edge.
    time : array-like of shape (n_rows,), optional
        Dates or numbers for the horizontal axis. By default, the rows are counted.
    last : int, optional
        Draw only this many rows, from the end.
    """
    if (lower is None) != (upper is None):
        raise ValueError("Pass both lower and upper, or neither.")
    rows = len(np.atleast_1d(predictions))
    shown = slice(None) if last is None else slice(-Whole().number("last", last), None)

    def column(name: str, values: ArrayLike | None) -> Floats:
        numbers = np.full(rows, np.nan) if values is None else as_floats(values, name)
        if numbers.shape != (rows,):
            raise ValueError(f"{name} has the shape {numbers.shape}, but there are {rows:,} rows.")
        return np.where(np.isfinite(numbers), numbers, np.nan)[shown]

    centre, low = column("predictions", predictions), column("lower", lower)
    high, real = column("upper", upper), column("y", y)
    at = _places(time, rows)[shown]
    if ax is None:
        ax = pyplot.subplots(figsize=(10, 3.6), layout="constrained")[1]
    colour = ax.plot(at, centre, linewidth=1.2, label="forecast")[0].get_color()
    if lower is not None:
        ax.fill_between(at, low, high, color=colour, alpha=0.25, linewidth=0, label="band")
    if y is not None:
        least, most = ax.get_ylim()
        least, most = 2 * least - most, 2 * most - least
        outside = (real < low) | (real > high)
        seen = np.clip(real, least, most)
        ax.plot(at[~outside], seen[~outside], ".", color="black", markersize=3, label="real")
        if outside.any():
            ax.plot(at[outside], seen[outside], ".", color="crimson", label="outside the band")
    _mark_times(ax, at)
    ax.set(xlabel=getattr(time, "name", None) or ("row" if time is None else ""), xmargin=0.01)
    ax.set_ylabel(getattr(y, "name", None) or "")
    ax.grid(alpha=0.3)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, fontsize="small")
    return ax


def forecasts(
    made: Any,
    history: Any = None,
    *,
    series: object = None,
    target: str | None = None,
    last: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """What a `kforward.Forecaster` forecast, in its bands: one series, or a grid of them.

    Parameters
    ----------
    made : frame
        From ``forecast`` or ``backtest``. Of a backtest, each time's latest forecast is drawn.
    history : frame or series, optional
        The table that was learned, or a longer one. Its targets are drawn as a black line.
    series : label or list of labels, optional
        Which series to draw; a tuple for several ``by`` columns. By default, up to nine that are
        spread evenly over the panel.
    target : str, optional
        The column of ``history``. By default ``y``, or its only other column of numbers.
    last : int, optional
        How many periods of history to draw. By default, four times the horizon.
    ax : Axes, optional
        For one series.
    """
    panels = picture.panels(made, history, series, target, last)
    if ax is not None and len(panels) > 1:
        raise ValueError("ax takes one series. Name it as series=.")
    across = min(len(panels), 2 if len(panels) in (2, 4) else 3)
    down = math.ceil(len(panels) / across)
    if ax is None:
        size = (10, 3.6) if len(panels) == 1 else (4.2 * across, 0.4 + 2.3 * down)
        figure = pyplot.figure(figsize=size, layout="constrained")
        grid = [figure.add_subplot(down, across, n + 1) for n in range(len(panels))]
    else:
        figure, grid = cast(Figure, ax.figure), [ax]
    for own, panel in zip(grid, panels, strict=True):
        panel.draw(own)
        _mark_times(own, panel.times, most=7 if len(panels) > 1 else 9)
    handles, labels = grid[0].get_legend_handles_labels()
    if ax is None:
        figure.legend(handles, labels, loc="outside upper left", ncols=6, frameon=False)
    else:
        ax.legend(frameon=False, fontsize="small")
    return figure


def _mark_times(ax: Axes, times: NDArray[Any], most: int = 11) -> None:
    if times.dtype.kind in "MO":
        ticks = AutoDateLocator(minticks=max(2, most // 2 - 1), maxticks=most)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(ticks)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]


def _places(time: ArrayLike | None, rows: int) -> NDArray[Any]:
    places = np.arange(rows) if time is None else np.asarray(time)
    if places.shape != (rows,):
        raise ValueError(f"time has the shape {places.shape}, but there are {rows:,} rows.")
    # Text would get a tick for each row.
    return places.astype("M8[s]") if rows and isinstance(places[0], str) else places


def coefficient_paths(
    fit: object,
    *,
    features: object = None,
    groups: object = None,
    level: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The slopes of a `kforward.rolling` fit over time, each in its confidence band.

    ``features`` and ``groups`` choose some by name or key; the default is all. More than ten lines
    are drawn without bands, as with ``level=None``.
    """
    paths = Paths.of(fit, features, groups, level)
    if ax is None:
        ax = pyplot.subplots(figsize=(9, 4.5), layout="constrained")[1]
    if named := paths.draw(ax):
        _legend(ax, list(named), list(named.values()), math_text=False)  # Tickers have dollars.
    return ax


def _legend(
    ax: Axes, handles: Sequence[Artist], labels: Sequence[str], math_text: bool = True
) -> None:
    """Beside the axes, where it covers no curve."""
    legend = ax.legend(
        handles,
        labels,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=math.ceil(len(labels) / _LEGEND_ROWS),
        frameon=False,
        fontsize="small",
    )
    if not math_text:
        for text in legend.get_texts():
            text.set_parse_math(False)
    cell, figure = ax.get_subplotspec(), ax.figure
    # With no layout engine, the legend would leave the figure or cover the next axes.
    if cell and isinstance(figure, Figure) and figure.get_layout_engine() is None:
        box = cell.get_position(figure)
        needed = (legend.get_window_extent().x1 - ax.bbox.x1) / figure.bbox.width
        ax.set_position((box.x0, box.y0, max(box.width - needed, box.width / 3), box.height))
        ax.set_in_layout(True)  # set_position has taken it out of any later tight_layout.


def _axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(alpha=0.3)
    return ax


def _curves(
    results: _Results, field: str, xlabel: str, ylabel: str, ax: Axes | None, factor: float = 1
) -> Axes:
    tables = {}
    for name, runs in _named(results).items():
        curves = [getattr(run, field) for run in runs]
        if len({len(curve) for curve in curves}) > 1:
            raise ValueError(f"The runs of {name!r} differ in length, so they have no mean.")
        tables[name] = factor * np.array(curves)
    ax = _axes(ax, xlabel, ylabel)
    for (name, table), dashes in zip(tables.items(), cycle(_DASHES)):
        steps, mean = np.arange(1, table.shape[1] + 1), table.mean(axis=0)
        # An empty curve is still drawn, so that a name keeps its colour from panel to panel.
        label = None if np.isnan(mean).all() else name
        (line,) = ax.plot(steps, mean, dashes, label=label, marker="o" if len(steps) == 1 else "")
        if len(table) > 1:
            low, high = mean - table.std(axis=0), mean + table.std(axis=0)
            ax.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    handles, labels = ax.get_legend_handles_labels()
    if handles:
        _legend(ax, handles, labels)
    return ax

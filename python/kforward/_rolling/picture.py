"""The lines of `kforward.plot.coefficient_paths`."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from kforward._base.errors import InputError, Setting
from kforward._base.ranges import Number
from kforward._data.arrays import Floats, is_missing
from kforward._data.keys import group_keys, rows_by_group
from kforward._rolling.columns import split
from kforward._rolling.fit import Labels, RollingFit
from kforward._rolling.times import Clock
from kforward._table.reading import as_list

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# As many as matplotlib has colours. Beyond that, bands would hide each other too.
_MOST_NAMED = 10


@dataclass(frozen=True)
class Paths:
    """What is to be drawn, checked before any figure is made."""

    labels: Labels
    coef: Floats  # rows × targets × features
    reach: Floats | None  # Half the height of the bands.
    columns: list[tuple[int, int]]  # A target and a feature.
    groups: list[tuple[Hashable, NDArray[np.intp]]]  # A key and its rows.

    @classmethod
    def of(cls, fit: object, features: object, groups: object, level: float | None) -> "Paths":
        if not isinstance(fit, RollingFit):
            raise TypeError(f"Expected what kforward.rolling returns; got {type(fit).__name__}.")
        labels = fit._labels
        shape = (len(fit.coef), len(labels.targets), len(labels.features))
        columns = list(product(range(shape[1]), _chosen(features, labels.features, "features")))
        every = _groups(labels, shape[0])
        chosen = [every[at] for at in _chosen(groups, [key for key, _ in every], "groups")]
        reach = None
        if level is not None and len(columns) * len(chosen) <= _MOST_NAMED:
            share = (1 + Number(most=0.999999).number("level", level)) / 2
            freedom = fit._freedom
            factor = special.ndtri(share) if freedom is None else special.stdtrit(freedom, share)
            reach = (factor * fit.coef_std).reshape(shape)
        return cls(labels, fit.coef.reshape(shape), reach, columns, chosen)

    def draw(self, ax: "Axes") -> "dict[Line2D, str]":
        """Returns the entries of a legend, if one would help."""
        labels = self.labels
        across, name = _horizontal(labels, len(self.coef))
        are_named = len(self.columns) * len(self.groups) <= _MOST_NAMED
        handles, texts, edges = [], [], []
        for target, feature in self.columns:
            coef, colour = self.coef[:, target, feature], None
            parts = [labels.targets[target]] * (len(labels.targets) > 1)
            parts += [labels.features[feature]] * (len(labels.features) > 1 or not labels.groups)
            for key, rows in self.groups:
                thin = not are_named and len(self.groups) > 1
                style: dict[str, Any] = {"linewidth": 0.5, "alpha": 0.5} if thin else {}
                (line,) = ax.plot(across[rows], coef[rows], color=colour, **style)
                if colour is None:
                    keys = key if isinstance(key, tuple) else (key,)
                    named = [*map(str, keys)] * (are_named and bool(labels.groups))
                    handles.append(line)
                    texts.append(", ".join(named + parts))
                colour = None if are_named else line.get_color()
                if self.reach is not None:
                    reach = self.reach[rows, target, feature]
                    band = coef[rows] - reach, coef[rows] + reach
                    ax.fill_between(across[rows], *band, color=line.get_color(), alpha=0.18, lw=0)
                    edges.append(np.c_[band[0], coef[rows], band[1]])
        _limit_height(ax, edges)
        only = f" of {labels.features[0]}" * (len(labels.features) == 1)
        ax.set_xlabel(name, parse_math=False)
        ax.set_ylabel(f"coefficient{only}", parse_math=False)
        ax.grid(alpha=0.3)
        helps = any(texts) and len(texts) <= _MOST_NAMED
        return dict(zip(handles, texts, strict=True)) if helps else {}


def _limit_height(ax: "Axes", edges: list[Floats]) -> None:
    """The bands of a few short windows would flatten the rest."""
    whole = np.concatenate([np.empty((0, 3)), *edges])
    low, coef, high = whole[np.isfinite(whole).all(axis=1)].T
    if len(coef):
        least, most = (
            min(coef.min(), np.quantile(low, 0.01)),
            max(coef.max(), np.quantile(high, 0.99)),
        )
        if (most - least) * 1.5 < high.max() - low.min():
            ax.set_ylim(least - (most - least) / 20, most + (most - least) / 20)


def _chosen(wanted: Any, known: Sequence[Hashable], argument: str) -> list[int]:
    if wanted is None:
        return list(range(len(known)))
    is_one = isinstance(wanted, str) or not isinstance(wanted, Iterable)
    wanted = [wanted] if is_one or (isinstance(wanted, tuple) and wanted in known) else list(wanted)
    for name in wanted:
        if name not in known:
            raise InputError(Setting(argument), f" has {name!r}, but the fit has {known[:10]}.")
    return [known.index(name) for name in wanted]


def _groups(labels: Labels, rows: int) -> list[tuple[Hashable, NDArray[np.intp]]]:
    if not labels.groups or not rows:
        return [(None, np.arange(rows))]
    columns = [split(key.values, "by", numeric=False)[0][0] for key in labels.groups]
    members = sorted(
        rows_by_group(group_keys([each.cells for each in columns])), key=lambda own: own[0]
    )
    firsts = [int(own[0]) for own in members]
    cells = [
        [None if is_missing(c) else c for c in as_list(each.cells[firsts])] for each in columns
    ]
    names = cells[0] if len(cells) == 1 else zip(*cells, strict=True)
    return list(zip(names, members, strict=True))


def _horizontal(labels: Labels, rows: int) -> tuple[NDArray[Any], str]:
    if labels.time and labels.times is not None:
        times = labels.times
        if times.dtype.kind == "M":
            times = Clock.read(split(labels.time.values, "time", numeric=False)[0][0]).local
        if times.dtype.kind == "m":
            return times / np.timedelta64(1, "s"), f"{labels.time.name} (seconds)"
        return times, labels.time.name
    index = labels.index
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    if getattr(getattr(index, "dtype", None), "kind", "") == "M":
        return index.tz_localize(None).to_numpy(), str(index.name or "")
    positions = np.arange(rows)
    for _, own in _groups(labels, rows):
        positions[own] = np.arange(len(own))
    return positions, "row of the group" if labels.groups else "row"

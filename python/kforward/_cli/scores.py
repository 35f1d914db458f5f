"""Running scores and naive baselines, in memory that does not grow with the rows."""

import math
from collections.abc import Hashable, Mapping
from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kforward._io.block import Values
from kforward._table.values import Floats, Mask

_CURVE_POINTS = 512


class Score:
    """Also keeps the learning curve: the total loss at evenly spaced row counts."""

    def __init__(self, classifies: bool) -> None:
        self.classifies = classifies
        self.rows = 0
        self._total = 0.0  # Of the hits, or of the absolute errors.
        self._squares = self._mean = self._spread = 0.0
        self._stride = 1
        self._totals: Floats = np.empty(0)

    def add(self, targets: Values, predictions: Values) -> None:
        count = len(targets)
        if not count:
            return
        if self.classifies:
            hits = np.ma.getdata(predictions) == targets
            losses = (hits & ~np.ma.getmaskarray(predictions)).astype(float)
        else:
            losses = np.abs(predictions - targets)
            self._squares += float(np.square(losses).sum())
            # Chan's update, which keeps its digits when the targets are far from 0.
            mean = float(targets.mean())
            shift, share = mean - self._mean, count / (self.rows + count)
            self._spread += float(np.square(targets - mean).sum()) + shift**2 * self.rows * share
            self._mean += shift * share
        totals = self._total + np.cumsum(losses)
        self._totals = np.append(
            self._totals, totals[(-self.rows - 1) % self._stride :: self._stride]
        )
        while len(self._totals) > _CURVE_POINTS:
            self._totals, self._stride = self._totals[1::2], 2 * self._stride
        self._total, self.rows = float(totals[-1]), self.rows + count

    def curve(self) -> tuple[NDArray[np.int64], Floats]:
        """Row counts, and the total loss up to each."""
        rows = self._stride * np.arange(1, len(self._totals) + 1)
        if self.rows % self._stride:
            return np.append(rows, self.rows), np.append(self._totals, self._total)
        return rows, self._totals

    def values(self) -> dict[str, float | None]:
        rows = self.rows or math.nan
        values = {"accuracy": self._total / rows}
        if not self.classifies:
            values = {
                "mae": self._total / rows,
                "rmse": math.sqrt(self._squares / rows),
                "r2": 1 - self._squares / (self._spread or math.nan),
            }
        return {name: value if math.isfinite(value) else None for name, value in values.items()}

    def loss(self) -> float | None:
        """What ranks models: the MAE, or minus the accuracy."""
        loss = (-1 if self.classifies else 1) * self._total / (self.rows or math.nan)
        return loss if math.isfinite(loss) else None


class Baselines:
    """Guesses from the targets that are due: the last, and the mean or the majority."""

    def __init__(self, classifies: bool, saved: Mapping[str, Any], delay: int = 0) -> None:
        self._classifies, self.delay = classifies, delay
        self.rows: int = saved.get("rows", 0)
        self._previous, self._usual = saved.get("previous"), saved.get("usual")
        self._counts: dict[Hashable, int] = dict(saved.get("counts", []))
        # The targets that are not due, and where their rows are, counting the next row as 0.
        self._pending = list(saved.get("pending", []))
        self._places = np.array(saved.get("places", []), np.int64)
        if self._places.shape != (len(self._pending),) or index(saved.get("delay", 0)) < 0:
            raise ValueError("The pending targets do not fit their rows.")
        self.names = ("previous", "majority" if classifies else "mean")

    def export(self) -> dict[str, object]:
        guesses = {"previous": self._previous, "usual": self._usual}
        late = {"delay": self.delay, "pending": self._pending, "places": self._places.tolist()}
        return {"rows": self.rows, **guesses, **late, "counts": list(self._counts.items())}

    def prequential(self, targets: Values, usable: Mask) -> tuple[list[Values], int]:
        """Each baseline's guesses, and how many of the first mean nothing, as no target was due.

        ``usable`` marks the rows that have the targets, among all that count toward the delay.
        """
        if not self.delay and not self._pending and len(targets):
            blind = int(self.rows == 0)
            return [guesses[:-1] for guesses in self._learn(targets)], blind
        own = np.flatnonzero(usable)
        places = np.concatenate([self._places, own])
        kind = targets.dtype if not self._classifies else object
        waiting = np.concatenate([np.fromiter(self._pending, kind, len(self._pending)), targets])
        known = np.searchsorted(places, own - self.delay)  # How many are due before each row.
        due = int(np.searchsorted(places, len(usable) - self.delay))
        blind = int(np.count_nonzero(known == 0)) * (self.rows == 0)
        self._pending, self._places = waiting[due:].tolist(), places[due:] - len(usable)
        if due:
            guesses = [each[known] for each in self._learn(waiting[:due])]
        else:
            now = (self._previous, self._usual)
            guesses = [targets if v is None else _preceded(v, targets)[known] for v in now]
        return guesses, blind

    def _learn(self, targets: Values) -> list[Values]:
        """The guesses before each target, and after the last."""
        usual = self._majorities(targets) if self._classifies else self._means(targets)
        guesses = [_preceded(self._previous, targets), _preceded(self._usual, usual)]
        self._previous, self._usual = targets[-1:].tolist()[0], usual[-1:].tolist()[0]
        self.rows += len(targets)
        return guesses

    def _means(self, targets: Floats) -> Floats:
        start = targets[0] if self._usual is None else self._usual
        counts = np.arange(self.rows + 1, self.rows + len(targets) + 1)
        return np.asarray(start + np.cumsum(targets - start) / counts)

    def _majorities(self, labels: Values) -> Values:
        """The most frequent label after each row; of equals, the first to get that far."""
        keys = labels.tolist()
        numbers = {key: n for n, key in enumerate(dict.fromkeys(keys))}
        codes = np.fromiter(map(numbers.__getitem__, keys), np.int16, len(keys))
        before = np.array([self._counts.get(key, 0) for key in numbers])
        sizes = np.bincount(codes)
        # Sorted by label, a row's place within its group counts that label's earlier rows.
        counts = np.empty(len(codes), np.int64)
        offsets = np.repeat(before + 1 - (np.cumsum(sizes) - sizes), sizes)
        counts[np.argsort(codes, kind="stable")] = np.arange(len(codes)) + offsets
        records = np.maximum.accumulate(np.append(self._counts.get(self._usual, 0), counts))
        leaders = np.where(np.diff(records) > 0, np.arange(1, len(codes) + 1), 0)
        self._counts.update(zip(numbers, (before + sizes).tolist(), strict=True))
        return _preceded(self._usual, labels)[np.maximum.accumulate(leaders)]


def _preceded(first: Hashable, values: Values) -> Values:
    if first is None:
        return np.concatenate([values[:1], values])
    kind = values.dtype if type(first) in (int, float) else object
    return np.concatenate([np.fromiter([first], kind, 1), values])

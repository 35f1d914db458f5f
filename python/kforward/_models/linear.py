"""The linear body: one head, on the columns as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kforward._base import plans
from kforward._base.core import native
from kforward._base.errors import InputError, Setting
from kforward._base.hints import Self
from kforward._base.parameters import Plan
from kforward._data.arrays import Floats, as_floats
from kforward._data.columns import by_name
from kforward._data.frames import NamedTable
from kforward._models.body import Spec
from kforward._models.heads import Heads
from kforward._store.saved import Saved


@dataclass
class Linear(Heads):
    prior_coef: Floats | None  # θ₀, as features × targets.

    @classmethod
    def prior(cls, spec: Spec, rows: Floats) -> tuple[Floats, float]:
        if (weights := _given_prior(spec, any_targets=True)) is None:
            return super().prior(spec, rows)
        given: Any = spec.given["prior_coef"]
        return rows @ (weights if np.ndim(given) > 1 else weights[:, 0]), np.inf

    @classmethod
    def start(cls, spec: Spec) -> Self:
        prior = _given_prior(spec)
        return cls(native.Model(spec.options(prior=prior)), prior)

    @classmethod
    def restore(cls, spec: Spec, saved: Saved) -> Self:
        cls._check_saved_size(spec, saved)
        prior = saved.arrays.pop("prior", None)
        return cls(native.Model(spec.options(prior=prior)), prior)

    def export(self) -> Saved:
        return Saved(arrays={} if self.prior_coef is None else {"prior": self.prior_coef})

    def widen(self, spec: Spec, count: int) -> None:
        super().widen(spec, count)
        if self.prior_coef is not None:
            self.prior_coef = np.pad(self.prior_coef, ((0, count), (0, 0)))

    def check_arrays(self, spec: Spec) -> None:
        if not self._has_prior(_given_prior(spec)):
            plans.refuse_change("prior_coef")

    def check_same(self, other: Self, plan: Plan) -> None:
        if not self._has_prior(other.prior_coef):
            raise InputError("Cannot merge: the models have different ", Setting("prior_coef"), ".")

    def _has_prior(self, prior: Floats | None) -> bool:
        if prior is None or self.prior_coef is None:
            return prior is self.prior_coef
        return np.array_equal(prior, self.prior_coef)


def _given_prior(spec: Spec, any_targets: bool = False) -> Floats | None:
    """Of encoded columns it may leave features out, since categories come later: they have 0."""
    given: Any = spec.given.get("prior_coef")
    if given is None:
        return None
    named, encoded = by_name(given, "prior_coef"), spec.reader.encoder is not None
    if encoded and named and named.columns:
        absent = [name for name in spec.columns.names or () if name not in named.columns]
        values = np.atleast_2d(named.values)
        given = NamedTable(np.pad(values, ((0, 0), (0, len(absent)))), (*named.columns, *absent))
    prior = np.atleast_2d(as_floats(spec.columns.in_order(given, "prior_coef"), "prior_coef"))
    if encoded and prior.ndim == 2:
        prior = np.pad(prior, ((0, 0), (0, max(0, spec.columns.count - prior.shape[1]))))
    shape = (len(prior) if any_targets else spec.n_outputs, spec.columns.count)
    if prior.shape != shape:
        raise InputError(
            Setting("prior_coef"),
            f" has the shape {np.shape(given)}, but coef_ needs "
            f"{shape[1:] if shape[0] == 1 else shape}. Give one weight for each feature.",
        )
    if not (np.abs(prior) <= native.LARGEST_VALUE**0.5).all():
        raise InputError(
            Setting("prior_coef"), " has NaN, infinity or a huge value. Give finite weights."
        )
    return np.array(prior.T, np.float64, order="C")

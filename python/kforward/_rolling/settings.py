"""The parameters that the function and the estimator share, and how the core takes them."""

import re
from typing import Any

from kforward._base import parameters as p
from kforward._base.errors import InputError, Setting
from kforward._base.parameters import Parameter, Plan
from kforward._base.ranges import Number, Whole, refuse
from kforward._base.resources import require_memory


class _Covariance:
    def check(self, name: str, value: object) -> str:
        form = r"classical|white|newey-west(:[0-9]{1,9})?"
        if not (isinstance(value, str) and re.fullmatch(form, value)):
            refuse(name, value, "", ("classical", "white", "newey-west", "newey-west:<lags>"))
        return str(value)


WINDOW = Parameter[Any]("window", "auto", Whole(words=("auto", None)))
MIN_ROWS = Parameter[int | None]("min_rows", None, Whole(words=(None,)))
HALF_LIFE = Parameter[float | None]("half_life", None, Number(words=(None,)))
ALPHA = Parameter("alpha", 0.0, Number(0))
COVARIANCE = Parameter("covariance", "classical", _Covariance())
TABLE: p.Table = (WINDOW, MIN_ROWS, HALF_LIFE, ALPHA, p.FIT_INTERCEPT, COVARIANCE)


def window_of(window: Any, half_life: object) -> Any:
    """Unless a window is asked for, it does not cut a half-life's decay short."""
    if isinstance(window, str) and window == "auto":
        return 60 if half_life is None else None
    return window


def require_reachable(plan: Plan) -> None:
    window, min_rows = WINDOW.of(plan), MIN_ROWS.of(plan)
    if window and min_rows and min_rows > window:
        raise InputError(
            *(Setting("min_rows", min_rows), " is more than ", Setting("window", window)),
            " can hold, so every result would be NaN. Lower it.",
        )


def core_options(plan: Plan, features: int) -> dict[str, object]:
    """See Settings in cpp/kforward/kernels/rolling/series.hpp."""
    min_rows = MIN_ROWS.of(plan) or WINDOW.of(plan) or features + p.FIT_INTERCEPT.of(plan)
    covariance, _, lags = COVARIANCE.of(plan).partition(":")
    return {
        **plan,
        "min_rows": min_rows,
        "covariance": covariance,
        "lags": int(lags) if lags else None,
    }


def factor_doubles(features: int, targets: int) -> int:
    """The size of a tree: eight triangles, and the few of its long runs."""
    return 11 * (features + 3) * (features // 2 + targets + 3)


def require_room(features: int, doubles: int) -> None:
    require_memory(doubles, f"A rolling fit of {features:,} features", "Use fewer at a time.")

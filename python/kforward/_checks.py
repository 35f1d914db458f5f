"""Checks of single parameters. Each returns a plain Python value, or names what is wrong."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NoReturn

import numpy as np


def refuse(name: str, value: object, allowed: str, words: Sequence[object] = ()) -> NoReturn:
    options = [allowed] * bool(allowed) + [repr(word) for word in words]
    listed = ", ".join(options[:-1]) + " or " * (len(options) > 1) + options[-1]
    raise ValueError(f"{name} must be {listed}; got {value!r}.")


def _is_one_of(value: object, words: Sequence[str | None]) -> bool:
    return (value is None or isinstance(value, str)) and value in words


def choice(name: str, value: object, words: Sequence[str]) -> str:
    if not _is_one_of(value, words):
        refuse(name, value, "", words)
    return str(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        refuse(name, value, "True or False")
    return bool(value)


def number(
    name: str,
    value: object,
    *,
    zero: bool = False,
    most: float = 1e100,
    words: Sequence[str | None] = (),
) -> Any:
    """A positive number (or 0, with ``zero``) up to ``most``, or one of ``words``."""
    if _is_one_of(value, words):
        return value
    real = math.nan
    if isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool):
        real = float(value) if -1e308 < value < 1e308 else math.inf
    if not (0 < real <= most or (zero and real == 0)):
        lower = "from 0" if zero else "above 0 and up"
        refuse(name, value, f"a number {lower} to {most:g}", words)
    return real


def integer(name: str, value: object, *, least: int = 1, words: Sequence[str | None] = ()) -> Any:
    if _is_one_of(value, words):
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        refuse(name, value, f"a whole number of at least {least}", words)
    return min(int(value), 2**53)


def jobs(value: object) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or value == 0:
        refuse("n_jobs", value, "a number of threads, -1 for all", [None])
    return int(value)

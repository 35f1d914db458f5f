# Every _core_<instruction set> module has this interface.
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, type_check_only

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

_Floats: TypeAlias = NDArray[np.float64]
_Rows: TypeAlias = NDArray[Any] | tuple[_Floats, NDArray[np.int64], NDArray[np.int64], int]

LARGEST_VALUE: float
LARGEST_ORDINARY: float
SMALLEST_WEIGHT: float
SMALLEST_ALPHA: float

def instruction_sets() -> list[str]: ...
def first_beyond(rows: _Rows, limit: float, /) -> tuple[int, int, float] | None: ...
def ridge_states(forgetting: float, features: int, /) -> int: ...
def without_accidents(rows: _Rows, /) -> _Floats: ...
def estimate_scale(rows: _Rows, /) -> tuple[_Floats, _Floats]: ...

# The shape of every learner; see cpp/bindings/learner.hpp.
@type_check_only
class Learner:
    threads: int
    quick: bool
    quick_until: int
    def __init__(self, options: Mapping[str, object], /) -> None: ...
    def copy(self) -> Self: ...
    def fit(
        self,
        rows: _Rows,
        targets: NDArray[Any],
        weights: _Floats | None,
        watch: Callable[[int, int], object] | None,
        /,
    ) -> None: ...
    def learn(
        self, rows: _Rows, targets: NDArray[Any], weights: _Floats | None, wanted: Sequence[str], /
    ) -> list[NDArray[Any]]: ...
    def predict(
        self,
        rows: _Rows,
        wanted: Sequence[str],
        *,
        own_lookahead: bool = True,
        lookahead: _Rows | None = None,
        probabilities: bool = False,
        noisy: bool = True,
    ) -> list[NDArray[Any]]: ...
    def quick_functions(
        self,
    ) -> tuple[
        Callable[[object], Any], Callable[[object, object, object], bool], Callable[[object], Any]
    ]: ...
    def configure(self, options: Mapping[str, object], /) -> None: ...
    def describe(self, name: str, /) -> list[_Floats]: ...
    def save_state(self) -> dict[str, _Floats]: ...
    def load_state(self, state: Mapping[str, _Floats], /) -> None: ...
    def output_count(self) -> int: ...
    def rows_seen(self) -> int: ...

# See cpp/bindings/online.hpp.
@type_check_only
class Online(Learner):
    def prequential(
        self,
        rows: _Rows,
        targets: NDArray[Any],
        weights: _Floats | None,
        wanted: Sequence[str],
        delay: int,
        length: int,
        places: NDArray[np.intp] | None,
        unlabelled: _Rows | None,
        probabilities: bool,
        /,
    ) -> list[NDArray[Any]]: ...
    def learn_pending(self) -> None: ...
    def pending(self) -> int: ...

class Model(Online):
    def merge(self, other: Model, /) -> None: ...
    def share_layers(self, other: Model, /) -> None: ...
    def unlearn(
        self, rows: _Rows, targets: NDArray[Any], weights: _Floats | None, /
    ) -> list[int]: ...
    def learning_rate(self, head: int, batch: _Rows | None, /) -> _Floats: ...
    def add_features(self, count: int, /) -> None: ...
    def select_targets(self, selection: Sequence[int], /) -> None: ...
    def warming_up(self) -> bool: ...

class SparseGp(Online):
    def bound(self, rows: _Rows, targets: NDArray[Any], weights: _Floats | None, /) -> float: ...

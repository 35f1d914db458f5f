"""Python values as JSON plus raw arrays, for checkpoints. docs/checkpoints.md lists the tags.

A value that JSON lacks becomes ``{"$": tag, "value": ...}``. Decoding only calls the constructors
listed here: nothing in a file names a module or a function.
"""

import datetime as dt
import importlib
import json
import math
import re
import sys
import uuid
import zoneinfo
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from operator import index
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kforward._base.shared_nodes import ScaleAndNodes
from kforward._data.arrays import as_floats, is_missing
from kforward._data.frames import (
    NamedTable,
    Series,
    as_series,
    column_names,
    is_categorical,
    is_raw,
)

ALIGNMENT = 8

# Only dtypes whose bytes mean the same everywhere, so no long double.
_DTYPE = re.compile(
    r"\|b1|\|[iu]1|<[iu][248]|<f[248]|(<U|\|S)[1-9][0-9]{0,7}"
    r"|<[Mm]8\[([1-9][0-9]{0,8})?([YMWDhms]|[munpfa]s)\]"
)
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")


class UnsupportedError(ValueError):
    """A value of a type that the format has no tag for."""


class NamedRow(dict[str, float]):
    """Stands in for a pandas series where pandas is not installed."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(list(self.values()), dtype)


def _tagged(tag: str, value: Any) -> dict[str, Any]:
    return {"$": tag, "value": value}


def _unsupported(value: object) -> UnsupportedError:
    return UnsupportedError(f"a value of the type {type(value).__name__} ({value!r:.60})")


def _portable_dtype(dtype: np.dtype[Any]) -> str:
    name = "" if dtype.kind == "T" else dtype.newbyteorder("<").str
    if not _DTYPE.fullmatch(name):
        raise UnsupportedError(f"values of the dtype {dtype}")
    return name


def _zone(moment: dt.datetime | dt.time) -> str | dt.timedelta | None:
    """A zone's name, or else its offset, which keeps the instant and so the label's identity."""
    return getattr(moment.tzinfo, "key", None) or moment.utcoffset()


def _parts(value: Any) -> tuple[str, list[Any]] | None:
    """The tag and the constructor's arguments of a value that is made of simpler ones."""
    # Exact types: a subclass, such as an enum, would come back as something else.
    kind = type(value)
    if kind is tuple:
        return "tuple", list(value)
    if kind is bytes:
        return "bytes", [value.hex()]
    if kind is Decimal:
        return "decimal", [str(value)]
    if kind is Fraction:
        return "fraction", [value.numerator, value.denominator]
    if kind is uuid.UUID:
        return "uuid", [str(value)]
    if kind is dt.date:
        return "date", [value.isoformat()]
    if kind in (dt.datetime, dt.time):
        return kind.__name__, [value.replace(tzinfo=None).isoformat(), _zone(value), value.fold]
    if kind is dt.timedelta:
        return "timedelta", [value.days, value.seconds, value.microseconds]
    if pandas := sys.modules.get("pandas"):
        if kind is pandas.Timestamp:
            return "pandas.Timestamp", [value.to_datetime64(), _zone(value)]
        if kind is pandas.Timedelta:
            return "pandas.Timedelta", [value.to_timedelta64()]
        if kind is pandas.Interval:
            return "pandas.Interval", [value.left, value.right, value.closed]
    return _parameter_parts(value)


def _parameter_parts(value: Any) -> tuple[str, list[Any]] | None:
    if type(value) is np.random.RandomState:
        return "RandomState", [_known_generator(value.get_state(legacy=False), value)]
    if type(value) is np.random.Generator:
        return "Generator", [_known_generator(value.bit_generator.state, value)]
    if type(value) is ScaleAndNodes:
        return "scale_and_nodes", [*value.__getnewargs__()]
    if sparse.issparse(value) and value.ndim == 2:
        rows = sparse.csr_matrix(value)
        indices = [part.astype(np.int64) for part in (rows.indices, rows.indptr)]
        return "sparse", [rows.data, *indices, rows.shape[1]]
    if isinstance(value, NamedRow) or nw.dependencies.is_pandas_series(value):
        keys = list(value.keys())
        names = keys if all(isinstance(key, str) for key in keys) else None
        return "series", [as_floats(value, "It"), names]
    if isinstance(value, NamedTable) or nw.dependencies.is_into_dataframe(value):
        library = type(value).__module__.partition(".")[0]
        columns = column_names(value)
        if is_raw(value):
            return "frame", [[*map(_raw_column, (as_series(value, "It") or [[]])[0])], library]
        return "table", [
            as_floats(value, "It"),
            None if columns is None else list(columns),
            library if library in _FRAME_LIBRARIES else None,
        ]
    return None


def _raw_column(series: Series) -> list[Any]:
    cells = [None if is_missing(cell) else cell for cell in series.to_list()]
    return [series.name, cells, is_categorical(series)]


def _known_generator(state: Any, owner: object) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise _unsupported(owner)
    return state


class Encoder:
    """Turns values into JSON-able trees, and collects their arrays' bytes in ``chunks``."""

    def __init__(self) -> None:
        self.chunks: list[memoryview] = []
        self.size = 0

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else _tagged("float", [repr(value)])
        if kind is list:
            return [self.encode(item) for item in value]
        if kind is frozenset:  # Sorted, because a set's order differs between processes.
            return _tagged("frozenset", sorted(map(self.encode, value), key=json.dumps))
        if isinstance(value, np.generic):
            plain = value.astype(np.int64) if value.dtype.kind in "mM" else value
            dtype = _portable_dtype(np.asarray(value).dtype)
            return _tagged("scalar", [dtype, self.encode(plain.item())])
        if isinstance(value, np.ndarray):
            return self._array(value)
        if parts := _parts(value):
            return _tagged(parts[0], self.encode(parts[1]))
        if isinstance(value, Mapping):
            if all(type(key) is str and key != "$" for key in value):
                return {key: self.encode(item) for key, item in value.items()}
            return _tagged("dict", [self.encode(list(pair)) for pair in value.items()])
        if nw.dependencies.is_into_series(value):
            return self._array(as_floats(value, "It"))
        raise _unsupported(value)

    def _array(self, array: NDArray[Any]) -> dict[str, Any]:
        if np.ma.is_masked(array):
            raise UnsupportedError("masked values")
        array, shape = np.asarray(array), list(array.shape)
        if array.dtype.kind in "OT":  # NumPy 1 has no dtype for text of any length.
            return _tagged("objects", [shape, self.encode(array.ravel().tolist())])
        dtype, offset = _portable_dtype(array.dtype), self.size
        data = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).data
        padding = memoryview(bytes(-len(data) % ALIGNMENT))
        self.chunks += [data, padding]
        self.size += len(data) + len(padding)
        return _tagged("array", [dtype, shape, offset])


class Decoder:
    """The inverse of `Encoder`, for untrusted trees. Nothing it makes outgrows its input."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self.position = 0

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$" not in node:
            return {key: self.decode(item) for key, item in node.items()}
        tag, arguments = node["$"], node["value"]
        if len(node) != 2 or not isinstance(arguments, list):
            raise ValueError(f"a value with the tag {tag!r} is malformed")
        if tag == "array":
            return self._array(*arguments)
        if tag not in _BUILDERS:
            raise ValueError(f"the tag {tag!r} is unknown")
        return _BUILDERS[tag](*self.decode(arguments))

    def _array(self, name: str, shape: list[int], offset: int) -> NDArray[Any]:
        dtype = _checked_dtype(name)
        size = _count(shape, len(self._data)) * dtype.itemsize
        # In order and with no overlap, or a small file could claim the same bytes many times.
        if offset != self.position or offset + size > len(self._data):
            raise ValueError("an array is not where the header says")
        data = self._data[offset : offset + size]
        self.position += size + -size % ALIGNMENT
        cells = {"b": ("u1", 1), "U": ("<u4", sys.maxunicode)}.get(dtype.kind)
        if cells and np.frombuffer(data, cells[0]).max(initial=0) > cells[1]:
            raise ValueError(f"an array holds bytes that are no {name} values")
        return np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="))


def _checked_dtype(name: str) -> np.dtype[Any]:
    if not _DTYPE.fullmatch(name):
        raise ValueError(f"the dtype {name!r} is unknown")
    return np.dtype(name)


def _count(shape: list[int], longest: int) -> int:
    # Even an empty array's sides are bounded: a loop over 2⁶⁰ rows of nothing does not end.
    if len(shape) > 32 or not all(type(side) is int and 0 <= side <= longest for side in shape):
        raise ValueError("an array has an impossible shape")
    return math.prod(shape)


def _objects(shape: list[int], items: list[Any]) -> NDArray[Any]:
    return np.fromiter(items, object, len(items)).reshape(shape if _count(shape, len(items)) else 0)


def _scalar(name: str, value: Any) -> Any:
    dtype = _checked_dtype(name)
    kinds: dict[str, Any] = {"b": bool, "f": float, "U": str, "S": bytes}
    if type(value) is not kinds.get(dtype.kind, int):  # np.bytes_(n) would allocate n bytes.
        raise ValueError(f"a NumPy scalar is no {name} value")
    with np.errstate(all="raise", under="ignore"):
        return np.int64(value).astype(dtype) if dtype.kind in "mM" else dtype.type(value)


def _tzinfo(zone: str | dt.timedelta | None) -> dt.tzinfo | None:
    if not isinstance(zone, str):
        return None if zone is None else dt.timezone(zone)
    try:
        return zoneinfo.ZoneInfo(zone)
    except (OSError, zoneinfo.ZoneInfoNotFoundError):
        raise ValueError(f"the time zone {zone!r} is unknown on this machine") from None


def _moment(kind: Any) -> Callable[[str, Any, int], Any]:
    return lambda text, zone, fold: kind.fromisoformat(text).replace(
        tzinfo=_tzinfo(zone), fold=fold
    )


def _pandas() -> Any:
    try:
        return importlib.import_module("pandas")
    except ImportError:
        raise ImportError("This model's labels are pandas objects. Install pandas.") from None


def _timestamp(instant: np.datetime64, zone: str | dt.timedelta | None) -> Any:
    stamp = _pandas().Timestamp(instant)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(_tzinfo(zone))


def _bit_generator(state: dict[str, Any]) -> Any:
    name = state["bit_generator"]
    # NumPy uses these two as indices, unchecked.
    position, buffered = state["state"].get("pos", 0), state.get("buffer_pos", 0)
    if name not in _BIT_GENERATORS or not (0 <= position <= 624 and 0 <= buffered <= 4):
        raise ValueError("a random generator has an impossible state")
    generator = getattr(np.random, name)(0)
    generator.state = state
    return generator


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    random = np.random.RandomState(_bit_generator(state))
    random.set_state(state)  # It also holds a spare normal value.
    return random


def _sparse(values: NDArray[Any], indices: NDArray[Any], starts: NDArray[Any], width: int) -> Any:
    # SciPy's own check passes over falling row starts if the last is 0.
    if indices.dtype.kind != "i" or starts.dtype.kind != "i" or (starts[1:] < starts[:-1]).any():
        raise ValueError("a sparse matrix has impossible indices")
    rows = sparse.csr_matrix((values, indices, starts), shape=(len(starts) - 1, width))
    rows.check_format(full_check=True)
    return rows


def _series(values: NDArray[Any], names: list[str] | None) -> Any:
    try:
        return _pandas().Series(values, names)
    except ImportError:
        return values if names is None else NamedRow(zip(names, values.tolist(), strict=True))


def _table(values: NDArray[Any], names: list[str] | None, library: str | None) -> Any:
    """A dataframe of the same library, or an equivalent if that is not installed."""
    if values.ndim != 2 or values.dtype.kind != "f" or (names and len(names) != values.shape[1]):
        raise ValueError("a table's columns do not fit its values")
    try:
        if library == "pandas":
            return _pandas().DataFrame(values, columns=names)
        if library in _FRAME_LIBRARIES and names:
            columns = dict(zip(names, values.T, strict=True))
            return nw.from_dict(columns, backend=importlib.import_module(library)).to_native()
    except ImportError:
        pass
    return NamedTable(values, None if names is None else tuple(names))


def _frame(columns: list[tuple[str, list[Any], bool]], library: str) -> Any:
    if library not in _FRAME_LIBRARIES:
        raise ValueError(f"the library {library!r} is unknown")
    cells = {name: own for name, own, _ in columns}
    frame = nw.from_dict(cells, backend=importlib.import_module(library))
    declared = (frame[name].cast(nw.Categorical) for name, _, is_declared in columns if is_declared)
    return frame.with_columns(declared).to_native()


_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "tuple": lambda *items: items,
    "scale_and_nodes": ScaleAndNodes,
    "frozenset": lambda *items: frozenset(items),
    "dict": lambda *pairs: dict(pairs),
    "bytes": bytes.fromhex,
    "decimal": Decimal,
    # Never from text, where an exponent could ask for a billion digits.
    "fraction": lambda numerator, denominator: Fraction(index(numerator), index(denominator)),
    "uuid": uuid.UUID,
    "date": dt.date.fromisoformat,
    "datetime": _moment(dt.datetime),
    "time": _moment(dt.time),
    "timedelta": dt.timedelta,
    "scalar": _scalar,
    "objects": _objects,
    "sparse": _sparse,
    "series": _series,
    "table": _table,
    "frame": _frame,
    "RandomState": _random_state,
    "Generator": lambda state: np.random.Generator(_bit_generator(state)),
    "pandas.Timestamp": _timestamp,
    "pandas.Timedelta": lambda span: _pandas().Timedelta(span),
    "pandas.Interval": lambda left, right, closed: _pandas().Interval(left, right, closed),
}

"""From state version 2 to 3: the arrays of linear models, networks and sparse GPs."""

import re

import numpy as np

from kforward._data.arrays import Floats
from kforward._store.saved import Record, Saved

# A network may be a member of a stream model, so these match under any prefix.
_RENAMED = (
    (r"(head\d+)\.tallied$", r"\1.has_bytes"),
    (r"(head\d+)\.tally\.", r"\1.bytes."),
    (r"relevant\.views\.", "relevant.transforms."),
)


def lift(record: Record, state: Saved) -> None:
    for old in list(state.arrays):
        new = old
        for pattern, replacement in _RENAMED:
            new = re.sub(pattern, replacement, new)
        state.arrays[new] = state.arrays.pop(old)
        if old == "recent.weight":  # A control loop had no linear model.
            state.arrays["recent.blends"] = np.zeros((1, 1))
        # A sparse GP and a stream's design took weights as they were given.
        if found := re.fullmatch(r"(.*)dropped_moves|(.*design\.)spread", old):
            state.arrays[f"{found[1] or found[2] or ''}unit_weight"] = np.ones((1, 1))
    arrays = state.arrays
    for name in list(arrays):
        if name.endswith(".dual.rows"):
            arrays[name.replace("dual.rows", "dual.sizes")] = np.ones((arrays[name].shape[1], 1))
        if name.endswith("hedge.next_refresh"):
            for added in ("trial_rows", "gains", "gain_squares", "rests"):
                arrays[name.replace("next_refresh", added)] = np.zeros((1, 1))
        if found := re.fullmatch(r"(.*)head0\.hedge\.rows", name):
            for added in ("lone_row", "kept_scores.age", "kept_scores.rows_left"):
                arrays[f"{found[1]}{added}"] = np.zeros((1, 1))
        if name.endswith("warmup.held"):  # A network.
            for added in ("added_inputs", "warmup.whole"):
                arrays[name.replace("warmup.held", added)] = np.zeros((1, 1))
        if found := re.fullmatch(r"((.*)head\d+)\.ridge\d+(?=\.largest_alpha).*", name):
            _add_penalties(arrays, name.removesuffix(".largest_alpha"))
            arrays.pop(f"{found[1]}.unseeded", None)
            if f"{found[2]}warmup.held" not in arrays:  # A linear model.
                width = arrays[name.replace("largest_alpha", "peak_pivots")].size
                arrays[f"{found[1]}.zeros"] = np.zeros((1, width))
                arrays[f"{found[1]}.awake"] = np.ones((width, 1))

    if record.estimator == "EmbeddingClassifier":
        _lift_embedding(arrays)


def _lift_embedding(arrays: dict[str, Floats]) -> None:
    """Its layer was saved as it had been before rounding, and it kept no rows for is_known."""
    del arrays["input_centre"], arrays["input_scale"]
    layer = arrays.pop("layer0")
    weights, biases = layer[:-1], layer[-1:]
    units = np.maximum(np.abs(weights).max(axis=0, keepdims=True), 1e-15) / 127
    needed = np.clip(np.abs(biases) + 4.5 * np.sqrt(np.sum(weights**2, axis=0)), 1e-9, 1e20)
    power = np.ldexp(1.0, np.frexp(needed)[1] - 1)
    raised = np.pad(np.rint(weights / units).ravel() + 127, (0, -weights.size % 6))
    arrays["layer.weights"] = (raised.reshape(-1, 6) @ 256.0 ** np.arange(6))[None]
    arrays["layer.units"], arrays["layer.biases"] = units, biases
    arrays["layer.reaches"] = np.where(needed <= 1.5 * power, 1.5, 2.0) * power
    for added, shape in (("zeros", (1, 1)), ("tallies", (0, 3)), ("directions", (1, 0))):
        arrays[f"kept_rows.{added}"] = np.zeros(shape)


def _add_penalties(arrays: dict[str, Floats], ridge: str) -> None:
    """Every feature had the same penalty."""
    ones = np.ones_like(arrays[f"{ridge}.peak_pivots"])
    arrays[f"{ridge}.penalties"] = ones * arrays[f"{ridge}.alpha"]
    arrays[f"{ridge}.largest_penalties"] = ones * arrays.pop(f"{ridge}.largest_alpha")
    arrays[f"{ridge}.automatic"] = arrays[f"{ridge}.fractions"] = np.zeros((1, 1))

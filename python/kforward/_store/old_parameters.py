"""The parameters of stored models: those that they lack, and those whose meaning has changed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kforward._data.columns import by_name
from kforward._store.saved import Record, Saved

_NETWORK = {"precision": "double", "nodes": "random"}

# Each parameter that an estimator has gained, with the value that describes the models from before
# it existed. A new parameter needs a line here, and no new state version.
_ADDED: Mapping[str, Mapping[str, object]] = {
    "ForwardRegressor": {"robust": False},
    "EdRVFLRegressor": {**_NETWORK, "robust": False},
    "EdRVFLClassifier": {**_NETWORK, "decoder": "largest"},
    "EmbeddingClassifier": {"rebalance": False},
    "SparseGPRegressor": {
        "shared_basis": True,
        "background": False,
        "recent_rows": 0,
        "calibrate": False,
        "robust": False,
    },
}


def add_missing(record: Record) -> None:
    for name, value in _ADDED.get(record.estimator, {}).items():
        record.parameters.setdefault(name, value)
        if record.state is not None:
            record.state.values["plan"].setdefault(name, value)


def lift(record: Record, state: Saved) -> None:
    """From state version 2 to 3."""
    if record.estimator == "ForwardRegressor":
        _unname_prior(record.parameters, state)
    if record.estimator in ("EdRVFLRegressor", "EdRVFLClassifier"):
        _replace_sample(record.parameters, state)
        _fix_alpha_under_forgetting(record.parameters, state.values["plan"])
    if record.estimator == "TableEncoder":
        state.values.setdefault("plan", _encoder_plan(record.parameters))
    state.values["resolved"] = _resolved(record.parameters, state.values["plan"])


def _encoder_plan(parameters: dict[str, Any]) -> dict[str, Any]:
    given, most = parameters["categorical"], parameters["max_categories"]
    columns: Any = [] if given is None else [given] if np.isscalar(given) else given
    return {
        "categorical": [str(name) if isinstance(name, str) else int(name) for name in columns],
        "max_categories": most and int(most),
    }


def _resolved(parameters: dict[str, Any], plan: dict[str, Any]) -> list[str]:
    """The parameters whose "auto" the plan has made exact. A pickle may hold an "auto" that has
    been set since, so the plan must have the value that "auto" gave."""
    meanings: dict[str, object] = {"solver": "sqrt"}
    if "n_nodes" in plan and (plan["solver"] == "woodbury" or str(plan["k"]).startswith("bayes")):
        meanings["alpha"] = plan["n_nodes"] / 100
    automatic = [name for name in meanings if parameters.get(name) == "auto"]
    return [name for name in automatic if plan[name] == meanings[name]]


def _unname_prior(parameters: dict[str, Any], state: Saved) -> None:
    """The first release took ``prior_coef`` by position, whatever names it had."""
    prior, features = by_name(parameters["prior_coef"], "prior_coef"), state.values["feature_names"]
    if prior is None or prior.columns is None or features in (None, list(prior.columns)):
        return
    if np.array_equal(np.atleast_2d(prior.values).T, state.arrays.get("prior", ())):
        parameters["prior_coef"] = prior.values


def _replace_sample(parameters: dict[str, Any], state: Saved) -> None:
    """Each release took the scale from a sample of rows in its own way, so the scale that it found
    takes the sample's place."""
    given = parameters["input_scale"]
    if isinstance(given, tuple) or len(getattr(given, "shape", None) or np.shape(given)) != 2:
        return
    names = state.values["feature_names"]
    parts = (state.arrays[name].ravel() for name in ("input_centre", "input_scale"))
    parameters["input_scale"] = tuple(
        dict(zip(names, part.tolist(), strict=True)) if names else part.copy() for part in parts
    )


def _fix_alpha_under_forgetting(parameters: dict[str, Any], plan: dict[str, Any]) -> None:
    """For random nodes under forgetting, ``alpha="auto"`` stood for a constant."""
    is_constant = plan["forgetting_factor"] != 1 and plan["nodes"] == "random"
    if is_constant and parameters["alpha"] == "auto":
        parameters["alpha"] = plan["n_nodes"] / 100

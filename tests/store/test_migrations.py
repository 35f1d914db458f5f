"""A state runs on the grids that it names, and version 1 is given those that it ran on."""

import contextlib
import itertools
import json
import re
import struct
from pathlib import Path

import gp_oracle
import numpy as np
import oracle
import pandas as pd
import pytest
from helpers import assert_close, linear_data

import kforward as kf
from kforward._store import old_first, old_parameters
from kforward._store.migrations import STATE_VERSION
from kforward._store.saved import Record, Saved

RELEASED = Path(__file__).parents[1] / "released" / "fixtures" / "86dfff3"
X, y = linear_data(60, 3)
ANY = 2**53


def arrays_of(model):
    return model.__getstate__()["_exported"][2]


def with_arrays(model, arrays):
    """The model as a release that had saved these arrays would have pickled it."""
    pickled = model.__getstate__()
    matrices = {name: np.array(array, float, ndmin=2) for name, array in arrays.items()}
    pickled["_exported"] = (*pickled["_exported"][:2], matrices)
    other = type(model).__new__(type(model))
    other.__setstate__(pickled)
    return other


def retuned(states, ks, handicaps, memory, **parameters):
    """A model with no rows, on another grid. A state is (factor, period, multiple, widest)."""
    model = kf.ForwardRegressor(1.0, forgetting_factor="auto", **parameters).fit(X[:1], y[:1])
    old, weights = arrays_of(model), np.exp(-handicaps) / np.exp(-handicaps).sum()
    arrays = {name: 0 * array for name, array in old.items() if ".ridge" not in name}
    arrays["head0.awake"] += 1
    for s, (factor, period, multiple, _) in enumerate(states):
        ridge = {n.removeprefix("head0.ridge0."): 0 * a for n, a in old.items() if "ridge0." in n}
        ridge |= {"alpha": multiple, "inflation": 1}
        ridge["penalties"] = ridge["largest_penalties"] = np.full((3, 1), multiple)
        ridge["factor"] = prior_level(factor, period) * multiple * np.eye(3)[np.triu_indices(3)]
        arrays |= {f"head0.ridge{s}.{name}": value for name, value in ridge.items()}
    grid = {"states": states, "ks": np.c_[ks], "handicaps": handicaps, "memory": memory}
    hedge = {"penalties": handicaps, "weights": weights, "mean_k": weights.sum(axis=0) @ ks}
    arrays |= {f"head0.grid.{name}": value for name, value in grid.items()}
    arrays |= {f"head0.hedge.{name}": value for name, value in hedge.items()}
    return with_arrays(model, arrays)


def prior_level(factor, period):
    """Just after a restoration: the level whose mean over a period is 1."""
    return 1 / np.mean(factor ** np.arange(max(period, 1)))


def hedged_stream(states, ks, handicaps, memory, batch):
    """Predictions and mean ks: every candidate by a direct solve, mixed as docs/method.md says."""
    penalties, scale, observed = handicaps.copy(), 0.0, 0
    predictions, mean_ks = np.zeros(len(X)), np.zeros(len(X))
    for first in range(0, len(X), batch):
        rows = slice(first, first + batch)
        weights = np.exp(-penalties) / np.exp(-penalties).sum()
        candidates = np.zeros((*penalties.shape, batch))
        for s, c in np.ndindex(penalties.shape):
            factor, period, multiple, _ = states[s]
            alpha = multiple * prior_level(factor, period) * factor ** (first % max(period, 1))
            faded = factor ** np.arange(first)[::-1]
            theta, offset = oracle.direct_solve(
                X[:first], y[:first], alpha, faded, True, X[rows], ks[c]
            )
            candidates[s, c] = (X[rows] @ theta + offset)[:, 0]
        predictions[rows] = np.tensordot(weights, candidates)
        mean_ks[rows] = weights.sum(axis=0) @ ks
        for i in range(batch if first else 0):
            loss = (y[first + i] - predictions[first + i]) ** 2
            observed = min(observed + 1, memory)
            scale += ((min(loss, 25 * scale) if scale else loss) - scale) / observed
            penalties += np.minimum((y[first + i] - candidates[..., i]) ** 2 / (2 * scale), 12.5)
        penalties = np.minimum(penalties - penalties.min(), handicaps + 20)
    return predictions, mean_ks


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize(("n_states", "n_ks"), [(1, 16), (2, 3), (17, 2)])
def test_a_loaded_model_runs_on_the_grid_that_it_names(n_states, n_ks, batch, tmp_path):
    rng = np.random.default_rng(0)
    states = [(0.97 - 0.02 * s, 7 - s % 7, 3 / (1 + s), ANY) for s in range(n_states)]
    grid = states, rng.uniform(0, 3, n_ks), rng.uniform(0, 2, (n_states, n_ks)), 5
    model = retuned(*grid, batch_size=batch)
    early = model.prequential(X[:24], y[:24])
    model.save(tmp_path / "model.kf")
    model = kf.load(tmp_path / "model.kf")
    late = model.prequential(X[24:-batch], y[24:-batch])
    expected, mean_ks = hedged_stream(*grid, batch)
    assert_close(np.r_[early, late], expected[:-batch])
    assert_close(model.k_, mean_ks[-1])
    assert_close(model.predict(X[-batch:], lookahead=X[-batch:]), expected[-batch:])
    assert model.forgetting_factor_ in [state[0] for state in states]


def test_a_model_that_grows_drops_the_states_that_its_own_grid_says():
    states = [(1, 0, 1, ANY), (0.9, 1, 1, 3), (0.7, 1, 2, 4)]
    core = retuned(states, [0, 1], np.zeros((3, 2)), 5).partial_fit(X, y)._state.core
    before = core.save_state()
    core.add_features(1)
    after = core.save_state()
    np.testing.assert_array_equal(after["head0.grid.states"], [states[0], states[2]])
    assert after["head0.ridge1.weight"] == before["head0.ridge2.weight"]


def test_a_warm_up_keeps_its_own_points_and_its_heads_their_grid():
    model = kf.EdRVFLRegressor(
        1.0, nodes="random", n_nodes=4, n_layers=1, n_warmup=50, random_state=0
    )
    arrays = arrays_of(model.partial_fit(X[:1], y[:1]))
    only_k = {"grid.ks": 0.7, "grid.handicaps": 0, "hedge.penalties": 0, "hedge.weights": 1}
    arrays |= {f"head0.{name}": value for name, value in only_k.items()}
    model = with_arrays(model, arrays | {"warmup.points": np.c_[[1, 9, 40]]})
    assert_close(model.partial_fit(X[1:39], y[1:39]).input_scale_, [X[:9].mean(0), X[:9].std(0)])
    assert_close(model.partial_fit(X[39:], y[39:]).input_scale_, [X[:40].mean(0), X[:40].std(0)])
    fixed = kf.EdRVFLRegressor(**model.get_params() | {"k": 0.7, "n_warmup": 40}).partial_fit(X, y)
    assert_close(model.predict(X), fixed.predict(X))


def test_models_on_different_grids_merge_their_rows_and_keep_the_first_grid():
    ours, theirs = (
        kf.ForwardRegressor(1.0).fit(X[part], y[part]) for part in np.split(np.arange(60), 2)
    )
    ks = 2 * arrays_of(ours)["head0.grid.ks"]
    ours = with_arrays(ours, arrays_of(ours) | {"head0.grid.ks": ks})
    weights = arrays_of(ours)["head0.hedge.weights"][0]
    expected = np.zeros(1)
    for weight, k in zip(weights, ks[:, 0], strict=True):
        theta, offset = oracle.direct_solve(X, y, 1.0, None, True, X[:1], k)
        expected += weight * (X[0] @ theta + offset)
    assert_close(ours.merge(theirs).predict(X[:1]), expected)


def test_a_sparse_gp_cuts_its_stream_as_it_names():
    options = {"learn_basis": False, "normalize": False, "length_scale": 1.0, "noise_variance": 0.1}
    model = kf.SparseGPRegressor(inducing_points=X[:5], **options).partial_fit(X[:1], y[:1])
    grid = {"grid.full_step": 25, "grid.chunk": 4, "grid.growth_divisor": 1}
    model = with_arrays(model, arrays_of(model) | grid).partial_fit(X[1:], y[1:])
    np.testing.assert_array_equal(arrays_of(model)["waiting"][:, :3], X[50:])
    p = gp_oracle.Parameters(X[:5], np.empty((5, 0)), np.zeros(3), 0.0, np.log([0.1]))
    q = gp_oracle.titsias(p, X, y[:, None], np.ones(60), model.jitter)
    assert_close(model.predict(X), gp_oracle.predict(p, q, X, model.jitter)[0][:, 0])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("states", np.empty((0, 4))),
        ("states", [0.5, 0, 1, ANY]),
        ("states", [0.5, 10**6, 1, ANY]),
        ("states", [0.5, 1.5, 1, ANY]),
        ("states", [0.9, 1, 1, ANY]),  # Not the parameter's factor.
        ("ks", np.empty((0, 1))),
        ("ks", np.ones((17, 1))),
        ("ks", -np.ones((16, 1))),
        ("handicaps", np.full((1, 16), 1e300)),
        ("memory", 0),
    ],
)
def test_a_forged_grid_is_refused(name, value):
    model = kf.ForwardRegressor(forgetting_factor=0.5).fit(X, y)
    with pytest.raises(ValueError, match=rf"head0\.grid\.{name}"):
        with_arrays(model, arrays_of(model) | {f"head0.grid.{name}": value})


@pytest.mark.parametrize("kind", ["sums", "drift", "warm-up", "gp"])
def test_forged_grids_and_sums_are_refused_or_fail_with_an_ordinary_error(kind):
    model, (rows, targets) = {
        "sums": (kf.ForwardRegressor(k=1), linear_data(300, 96)),
        "drift": (kf.ForwardRegressor(forgetting_factor="auto"), (X, y)),
        "warm-up": (kf.EdRVFLRegressor(n_nodes=4, n_layers=1, n_warmup=70), (X, y)),
        "gp": (kf.SparseGPRegressor(4, learn_basis=False), linear_data(170, 3)),
    }[kind]
    arrays, refusals = arrays_of(model.partial_fit(rows, targets)), []
    names = [name for name in arrays if re.search(r"grid\.|\.sum|warmup\.points|_decay", name)]
    for name, value in itertools.product(names, [0, -1, 0.5, 1, 7, 2**53, 1e300, 5e-324]):
        for place in {0, 1, 2, 3, arrays[name].size - 1} & {*range(arrays[name].size)}:
            forged = arrays[name].copy()
            forged.flat[place] = value
            try:
                loaded = with_arrays(model, arrays | {name: forged})
            except ValueError as error:
                refusals.append(str(error))
                continue
            with contextlib.suppress(ValueError), np.errstate(all="ignore"):
                assert len(loaded.partial_fit(rows[:40], targets[:40]).predict(rows[:2])) == 2
    assert refusals
    assert all("damaged" in refusal for refusal in refusals)


@pytest.mark.parametrize("width", [1, 32, 33, 159, 160, 161, 1599, 1600])
def test_version_1_gets_the_states_that_it_ran_at_each_width(width):
    ran = [
        (f, multiple)
        for f in (1.0, 0.9999, 0.999, 0.99, 0.95, 0.8, 0.5)
        for multiple in (1.0, 1e-2, 1e-4)
        if not (width > 32 and width * (1 - f) > 1.6 and f < 0.9999)
        and not (multiple == 1e-2 and f < 0.999)
        and (multiple == 1 or (width <= 160 and f != 0.9999))
    ]
    old = Saved(
        {"plan": {"forgetting_factor": "auto"}}, {"head0.ridge0.peak_pivots": np.ones((width, 1))}
    )
    old_first.lift(Record("ForwardRegressor", {}, old), old)
    np.testing.assert_array_equal(old.arrays["head0.grid.states"][:, [0, 2]], ran)


def test_an_old_file_is_saved_again_in_the_present_version(tmp_path):
    def version(path):
        content = path.read_bytes()
        return json.loads(content[24 : 24 + struct.unpack_from("<I", content, 12)[0]])[
            "state_version"
        ]

    kf.load(RELEASED / "linear_drift.kf").save(tmp_path / "again.kf")
    assert (version(RELEASED / "linear_drift.kf"), version(tmp_path / "again.kf")) == (
        1,
        STATE_VERSION,
    )


def as_version_2(model, **parameters):
    """The model, as the second release would have pickled it with these parameters."""
    pickled = {**model.__getstate__(), **parameters}
    _, values, arrays = pickled["_exported"]
    record = Record(type(model).__name__, pickled, Saved(values, arrays))
    old_parameters.lift(record, record.state)
    old = type(model).__new__(type(model))
    old.__setstate__(pickled)
    return old


def test_a_prior_that_was_taken_by_position_loses_its_names():
    frame, prior = pd.DataFrame(X, columns=[*"abc"]), pd.Series([1.0, 2.0, 3.0], [*"cba"])
    by_position = kf.ForwardRegressor(prior_coef=prior.to_numpy()).fit(frame, y)
    old = as_version_2(by_position, prior_coef=prior)
    assert_close(old.prior_coef, [1, 2, 3])
    assert_close(old.predict(frame), by_position.predict(frame))
    by_name = as_version_2(kf.ForwardRegressor(prior_coef=prior).fit(frame, y))
    assert by_name.prior_coef.equals(prior)


def test_a_sample_gives_way_to_the_scale_that_was_taken_from_it():
    model = kf.load(RELEASED / "network_sample.kf")
    found = [[part[name] for name in "abc"] for part in model.input_scale]
    sample = np.random.RandomState(0).normal(size=(600, 3)).round(3)[:20]
    assert_close(found, [sample.mean(axis=0), sample.std(axis=0)])


def test_a_network_that_forgets_keeps_the_constant_that_auto_stood_for():
    model = kf.load(RELEASED / "network_drift.kf")
    assert model.alpha == model.n_nodes / 100
    assert model.set_params(alpha="auto").partial_fit(X, y)._state.plan["alpha"] == "auto"

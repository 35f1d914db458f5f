"""SparseGPRegressor as its users meet it."""

import copy
import doctest
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, exported, interrupt, load_regression, snapshot
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.utils.estimator_checks import parametrize_with_checks

import kforward as kf
from kforward import _sparse_gp
from kforward._store.saved import Saved

KINDS = pytest.mark.parametrize(
    "kind",
    [{}, {"basis": "multiscale"}, {"learn_basis": False}, {"forgetting_factor": 0.995}],
    ids=["learned", "multiscale", "fixed", "forgetting"],
)
METHODS = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def gp(n_inducing=16, **parameters):
    return kf.SparseGPRegressor(n_inducing, **{"random_state": 0, **parameters})


def truth(X):
    return np.sin(2 * X[:, 0]) + X[:, -1] / 2


def waves(n=600, d=2, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, d))
    return X, truth(X) + noise * rng.normal(size=n)


def error(model, X):
    return np.sqrt(np.mean((model.predict(X) - truth(X)) ** 2))


def coverage(model, X, y):
    mean, std = model.predict(X, return_std=True)
    return np.mean(np.abs(y - mean) < 1.96 * std, axis=0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks(
    [gp(24, n_passes=20), gp(64, learn_basis=False, length_scale=6.0)],
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.full_size
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks([kf.SparseGPRegressor()])
def test_estimator_checks_on_the_defaults(estimator, check):
    check(estimator)


def test_docstring_example():
    result = doctest.testmod(_sparse_gp)
    assert result.attempted > 0
    assert result.failed == 0


# Streams.


@KINDS
def test_calls_of_any_size_give_one_model(kind):
    X, y = waves()
    whole = gp(**kind).partial_fit(X, y)
    cut, single = gp(**kind), gp(**kind)
    for rows in np.split(np.arange(600), [1, 8, 100, 128, 129, 500]):
        cut.partial_fit(X[rows], y[rows])
    for x, target in zip(X, y, strict=True):
        single.predict_one(x)
        single.learn_one(x, target)
    assert snapshot(cut) == snapshot(whole) == snapshot(single)
    # Only one of them has kept its predictions up to date on the way.
    assert_array_equal(single.predict(X, return_std=True), whole.predict(X, return_std=True))
    assert whole.n_samples_seen_ == 600


@pytest.mark.parametrize("batch_size", ["auto", 1, 50, 200])
def test_prequential_predicts_each_batch_and_then_learns_it(batch_size):
    X, y = waves(330)
    mean, std = gp(batch_size=batch_size).prequential(X, y, return_std=True)
    size = 1 if batch_size == "auto" else batch_size
    assert_array_equal(mean[:size], 0)
    assert_array_equal(std[:size], np.inf)
    model = gp(batch_size=batch_size).partial_fit(X[:size], y[:size])
    for first in range(size, 330, size):
        rows = slice(first, first + size)
        assert_array_equal((mean[rows], std[rows]), model.predict(X[rows], return_std=True))
        model.partial_fit(X[rows], y[rows])


def test_fit_then_partial_fit_equals_fit_on_all_for_a_given_basis():
    X, y = waves()
    fixed = {"inducing_points": X[:16], "learn_basis": False, "normalize": False}
    halves = gp(**fixed).fit(X[:300], y[:300]).partial_fit(X[300:], y[300:])
    whole = gp(**fixed).fit(X, y)
    assert_close(halves.predict(X, return_std=True), whole.predict(X, return_std=True))
    assert_array_equal(halves.inducing_points_, X[:16])


def test_it_predicts_before_it_has_as_many_rows_as_points():
    X, y = waves(2000, d=1)
    model = gp(256).learn_one(X[0], 1000 + y[0])
    assert model.predict_one(X[1]) == 1000 + y[0]
    model.partial_fit(X[1:40], 1000 + y[1:40])
    assert np.sqrt(np.mean((model.predict(X) - 1000 - truth(X)) ** 2)) < 0.1
    assert coverage(model, X, 1000 + y) > 0.85


@pytest.mark.parametrize("learn_basis", [False, True])
def test_a_basis_from_few_rows_grows_with_the_stream(learn_basis):
    X, y = waves(3000)
    model = gp(32, learn_basis=learn_basis).fit(X[:8], y[:8])
    assert len(model.inducing_points_) == 8
    model.partial_fit(X, y)
    assert 16 < len(model.inducing_points_) <= 32
    assert error(model, X) < 0.1


def test_a_stream_starts_afresh_from_a_fit_on_a_handful_of_rows():
    X, y = waves()
    model = gp().fit(X[:8], y[:8]).partial_fit(X[8:], y[8:])
    assert snapshot(model) == snapshot(gp().partial_fit(X, y))


def test_a_stream_keeps_what_a_fit_has_learned():
    X, y = waves(6000, d=3)
    model = gp(32).fit(X[:5000], y[:5000])
    before = error(model, X)
    assert error(model.partial_fit(X[5000:], y[5000:]), X) < 1.5 * before


@KINDS
def test_the_state_does_not_grow_with_the_stream(kind):
    X, y = waves(128 * 40)
    model = gp(**kind).partial_fit(X[:2304], y[:2304])
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(model.partial_fit(X, y))) == size


def test_single_row_steps_learn_as_well_as_full_ones():
    X, y = waves(2000)
    assert error(gp(batch_size=1).partial_fit(X, y), X) < 0.1


def test_forgetting_follows_a_change():
    X, y = waves(4000)
    y[:2000] *= -1
    assert error(gp(forgetting_factor=0.995).partial_fit(X, y), X) < 0.15
    assert error(gp(learn_basis=False).partial_fit(X, y), X) > 0.5


# Accuracy and error bars.


@METHODS
def test_the_deviation_tends_to_the_noise(method):
    X, y = waves(10000, noise=4)
    model = getattr(gp(), method)(X, y)
    assert_close(model.predict(X, return_std=True)[1], np.full(10000, 4), 0.1)


@METHODS
def test_each_target_has_its_own_scale_and_noise(method):
    X, y = waves(8000, noise=0)
    noise = np.random.default_rng(1).normal(size=(8000, 2)) * [0.1, 0.6]
    Y = np.c_[(y[:, None] + noise) * [1, 1e6] + [0, 1e9], np.full(8000, 3.0)]
    model = getattr(gp(24), method)(X[:6000], Y[:6000])
    np.testing.assert_allclose(np.sqrt(model.noise_variance_[:2]), [0.1, 0.6e6], rtol=0.15)
    assert (np.abs(coverage(model, X[6000:], Y[6000:])[:2] - 0.95) < 0.03).all()
    assert_array_equal(model.predict(X)[:, 2], 3.0)
    assert_close(model.predict_one(X[0]), model.predict(X[:1])[0])


def test_far_from_the_data_it_returns_to_the_prior():
    X, y = waves()
    model = gp(calibrate=False).fit(X, y)
    mean, std = model.predict([[1e100, -1e100]], return_std=True)
    assert_close(mean, [y.mean()])
    assert_close(std**2, [model.signal_variance_ + model.noise_variance_])


def test_an_irrelevant_feature_gets_a_long_length_scale():
    model = gp().fit(*waves(2000, d=3))
    assert model.length_scale_[1] > 10 * model.length_scale_[0]


def test_learning_raises_the_bound():
    X, y = waves(1000)
    bounds = [gp(**kind).fit(X, y).elbo(X, y) for kind in ({"learn_basis": False}, {})]
    assert bounds[0] + 500 < bounds[1]


@pytest.mark.full_size
def test_kin40k():
    X, y, X_test, y_test = load_regression("kin40k")
    model = gp(256, batch_size=512, n_passes=5).fit(X, y)
    assert 1 - model.score(X_test, y_test) <= 0.058
    assert 0.92 <= coverage(model, X_test, y_test) <= 0.98


@pytest.mark.full_size
@pytest.mark.parametrize("name", ["sarcos_mpi", "barrett_wam"])
def test_it_beats_the_linear_learner_along_a_trajectory(name):
    X, Y, _, _ = load_regression(name)
    y = Y[:, 0]
    mean, std = gp(128, batch_size=256).prequential(X, y, return_std=True)
    linear = kf.ForwardRegressor(batch_size=256, k=0).prequential(X, y)
    late = slice(len(y) // 4, None)
    assert np.mean((mean - y)[late] ** 2) < np.mean((linear - y)[late] ** 2)
    assert np.mean((np.abs(mean - y) < 1.96 * std)[late]) > 0.9


@pytest.mark.full_size
def test_rows_that_wait_for_a_step_extend_the_basis():
    t = np.arange(1000.0)
    y = np.sin(t / 60)
    predictions = gp(256).prequential(t[:, None], y)
    # The only step is at row 512, and later rows lie beyond every point that it chose.
    assert np.abs(predictions - y)[800:].mean() < 0.1


# Awkward data.


@METHODS
@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize("copies", [1, 2])
def test_timestamps_are_like_any_other_column(method, unit, copies):
    t = np.random.default_rng(0).permutation(500)[:, None].repeat(copies, axis=1)
    y = np.sin(t[:, 0] / 60)
    stamps = unit * (1.7e9 + 60 * t)
    expected = getattr(gp(learn_basis=False), method)(t, y).predict(t)
    assert_close(getattr(gp(learn_basis=False), method)(stamps, y).predict(stamps), expected, 1e-8)
    assert getattr(gp(), method)(stamps, y).score(stamps, y) > 0.999


@METHODS
@KINDS
def test_a_constant_column_is_as_if_absent(method, kind):
    X, y = waves()
    wider = np.c_[X, np.full(600, 0.1)]
    expected = getattr(gp(n_passes=2, **kind), method)(X, y).predict(X, return_std=True)
    model = getattr(gp(n_passes=2, **kind), method)(wider, y)
    assert_close(model.predict(wider, return_std=True), expected, 1e-7)


def test_a_column_that_wakes_up_is_learned():
    X, y = waves(4000)
    late = np.where(np.arange(4000) < 545, 0, 33.0)
    predictions = gp(32).prequential(np.c_[X, late], y + late / 33)
    assert np.abs(predictions).max() < 2 * np.abs(y).max()
    assert np.std((predictions - y - late / 33)[3000:]) < 0.15


def test_a_signal_after_a_long_silence_is_learned():
    X, y = waves(3000)
    model = gp(forgetting_factor=0.99).partial_fit(np.zeros((100_000, 2)), np.zeros(100_000))
    predictions, std = model.prequential(X, y, return_std=True)
    assert np.isfinite([predictions, std]).all()
    assert error(model, X) < 0.15


def test_no_label_reaches_its_own_prediction():
    X, _ = waves(1500)
    y = np.random.default_rng(1).normal(size=1500)
    predictions = gp(forgetting_factor=0.99).prequential(X, y)
    assert np.mean((y - predictions) ** 2) >= np.var(y)


@pytest.mark.parametrize("row", [20, 300])
def test_it_recovers_from_one_outlier(row):
    X, y = waves(30000)
    y[row] = 1000
    assert error(gp().partial_fit(X, y), X) < 0.1


@METHODS
@pytest.mark.parametrize("basis", ["ard", "multiscale"])
def test_duplicate_rows_and_noiseless_targets(method, basis):
    X, y = waves(10, noise=0)
    model = getattr(gp(basis=basis), method)(np.tile(X, (1000, 1)), np.tile(y, 1000))
    mean, std = model.predict(X, return_std=True)
    assert_close(mean, y, 1e-3)
    assert (std < 0.05).all()


def test_duplicate_inducing_points_on_a_long_noiseless_stream():
    X, y = waves(128 * 500, noise=0)
    model = gp(inducing_points=np.tile(X[:12], (2, 1))).partial_fit(X, y)
    assert error(model, X) < 0.02


@METHODS
def test_a_sorted_stream_is_learned_from_end_to_end(method):
    X, y = waves(6000, d=1)
    order = np.argsort(X[:, 0])
    model = getattr(gp(32), method)(X[order], y[order])
    assert error(model, X) < 0.05
    assert 0.92 <= coverage(model, *waves(2000, d=1, seed=1)) <= 0.99


@METHODS
@pytest.mark.parametrize("size", [1e-100, 1e99])
def test_units_do_not_matter(method, size):
    X, y = waves()
    expected = getattr(gp(n_passes=2), method)(X, y).predict(X, return_std=True)
    model = getattr(gp(n_passes=2), method)(size * X, size * y)
    assert_close(np.array(model.predict(size * X, return_std=True)) / size, expected, 1e-6)


@KINDS
@pytest.mark.parametrize("large", ["row", "target", "weight"])
def test_the_largest_values_leave_a_valid_model(kind, large):
    X, y = waves()
    w = np.ones(600)
    {"row": X, "target": y, "weight": w}[large][[200, 590]] = 1e50 if large == "weight" else 1e100
    model = gp(**kind).partial_fit(X, y, w)
    assert np.isfinite(pickle.loads(pickle.dumps(model)).predict(X, return_std=True)).all()


def restore(model, values, arrays):
    model._load(Saved(values, arrays))


def test_a_move_that_fails_is_dropped_and_counted():
    X, y = waves(640)
    model = gp().partial_fit(X[:128], y[:128])
    assert model.n_dropped_moves_ == 0
    values, arrays = exported(model)
    arrays["evidence.cross"] *= 1e200  # The squared errors in the gradient overflow.
    restore(model, values, arrays)
    lengths = model.length_scale_
    model.partial_fit(X[128:], y[128:])
    assert model.n_dropped_moves_ == 4
    assert_array_equal(model.length_scale_, lengths)
    assert np.isfinite(model.predict(X, return_std=True)).all()


# Weights and missing values.


@METHODS
def test_a_row_of_weight_zero_is_absent(method):
    X, y = waves()
    w = np.arange(600) % 3 > 0
    model = getattr(gp(n_passes=3), method)(X, np.where(w, y, 1e6), w)
    assert_array_equal(model.predict(X), getattr(gp(n_passes=3), method)(X[w], y[w]).predict(X))
    assert model.n_samples_seen_ == 600


def test_a_stream_may_start_with_weights_of_zero():
    X, y = waves(5)
    model = gp().partial_fit(X, y, 0.0)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), 0)
    with pytest.raises(ValueError, match="weight of zero"):
        model.elbo(X, y)


@pytest.mark.parametrize("method", ["fit", "partial_fit", "prequential", "elbo"])
def test_bad_input_is_named_and_changes_nothing(method):
    X, y = waves(200)
    model = gp().partial_fit(X, y)
    before = snapshot(model)
    holed = X.copy()
    holed[150, 1] = np.inf
    for arguments, message in [
        ((holed, y), "infinity at row 150, column 1"),
        ((X[:3], [1, None, 3]), "y has NaN .* at row 1"),
        ((X, y, -np.ones(200)), "sample_weight has -1 at row 0"),
        ((X, y[:-1]), "199 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            getattr(model, method)(*arguments)
    assert snapshot(model) == before


def test_skipped_rows_keep_their_place():
    X, y = waves(200)
    X[3, 0] = y[150] = np.nan
    kept = ~np.isin(np.arange(200), [3, 150])
    model, clean = gp(on_missing="skip"), gp()
    assert np.isnan(model.prequential(X[3:4], y[3:4], return_std=True)).all()
    predictions = model.prequential(X, y)
    assert_array_equal(predictions[kept], clean.prequential(X[kept], y[kept]))
    assert np.isnan(predictions[~kept]).all()
    assert snapshot(model.learn_one(X[3], 1.0)) == snapshot(clean)
    assert np.isnan([model.predict_one(X[3]), model.predict(X)[3]]).all()


def test_every_form_of_input_gives_one_model():
    X, y = waves(200)
    X = X.astype(np.float32)
    frame = pd.DataFrame(X, columns=["a", "b"])
    expected = gp(n_passes=2).fit(X.astype(float), y).predict(X)
    for form in (X, np.asfortranarray(X), X.tolist(), sparse.csc_array(X), frame):
        assert_array_equal(gp(n_passes=2).fit(form, y).predict(form), expected)
    model = gp(n_passes=2).fit(frame, y)
    assert_array_equal(model.predict(frame[["b", "a"]]), expected)
    assert_close(model.predict_one({"b": X[0, 1], "a": X[0, 0]}), expected[0])
    with pytest.raises(ValueError, match="lacks the columns"):
        model.predict(frame.rename(columns={"a": "c"}))
    given = gp(inducing_points=frame[["b", "a"]][:5], learn_basis=False).fit(frame, y)
    assert_close(given.inducing_points_, X[:5])


def test_before_any_learning():
    assert gp().predict_one([1.0, 2.0]) == 0
    with pytest.raises(NotFittedError):
        gp().predict([[1.0, 2.0]])
    assert not hasattr(gp(), "inducing_points_")


# Parameters.


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_inducing", 0),
        ("batch_size", 2.5),
        ("n_passes", -1),
        ("learn_basis", "yes"),
        ("basis", "matern"),
        ("inducing_points", [[1.0]]),
        ("inducing_points", [[1.0, np.nan]]),
        ("length_scale", [1.0, 2.0, 3.0]),
        ("length_scale", 0),
        ("signal_variance", np.inf),
        ("noise_variance", 0),
        ("normalize", None),
        ("forgetting_factor", 1.5),
        ("learning_rate", -1),
        ("step_floor", 2),
        ("jitter", 0),
        ("progress", "yes"),
        ("on_missing", "ignore"),
        ("n_jobs", 0),
        ("random_state", "seed"),
    ],
)
@METHODS
def test_a_bad_parameter_is_refused_by_name(method, name, value):
    with pytest.raises(ValueError, match=name):
        getattr(gp(**{name: value}), method)(*waves(10))


def test_a_model_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="Lower n_inducing"):
        gp(10**7).partial_fit(*waves(10))


@pytest.mark.parametrize(
    "change",
    [
        {"n_inducing": 8},
        {"basis": "multiscale"},
        {"inducing_points": np.eye(2)},
        {"length_scale": 2.0},
        {"signal_variance": 2.0},
        {"noise_variance": 2.0},
        {"normalize": False},
        {"jitter": 1e-4},
        {"random_state": 1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_change_that_cannot_take_effect_is_refused(change):
    X, y = waves(200)
    model = gp().partial_fit(X, y)
    before, parameters = snapshot(model), model.get_params()
    model.set_params(**change)
    for call in (model.learn_one, lambda x, _: model.predict_one(x)):
        with pytest.raises(ValueError, match=f"{next(iter(change))} changed"):
            call(X[0], y[0])
    assert snapshot(model.set_params(**parameters)) == before


@pytest.mark.parametrize(
    "change",
    [
        {"batch_size": 20},
        {"forgetting_factor": 0.99},
        {"learn_basis": False},
        {"learning_rate": 0.1},
        {"step_floor": 0.9},
    ],
    ids=lambda change: next(iter(change)),
)
def test_other_changes_take_effect(change):
    X, y = waves(1000)
    model = gp().partial_fit(X[:300], y[:300])
    points, unchanged = model.inducing_points_, copy.deepcopy(model)
    model.set_params(**change).partial_fit(X[300:], y[300:])
    unchanged.partial_fit(X[300:], y[300:])
    assert np.abs(model.predict(X) - unchanged.predict(X)).max() > 1e-3
    assert np.array_equal(model.inducing_points_, points) == ("learn_basis" in change)


def test_merge_and_unlearn_are_refused():
    with pytest.raises(ValueError, match="cannot merge"):
        gp().merge(gp())
    with pytest.raises(ValueError, match="cannot unlearn"):
        gp().unlearn(*waves(10))


def test_the_progress_bar(capsys):
    X, y = waves()
    quiet = gp(n_passes=2).fit(X, y)
    assert capsys.readouterr().err == ""
    assert snapshot(gp(n_passes=2, progress=True).fit(X, y)) == snapshot(quiet)
    assert "1.80k/1.80k" in capsys.readouterr().err


# Copies.


@KINDS
@pytest.mark.parametrize("stop", [1, 70, 128, 300])
def test_a_restored_model_goes_on_bit_for_bit(kind, stop, tmp_path):
    X, y = waves(450)
    model = gp(random_state=None, **kind).partial_fit(X[:stop], y[:stop])
    model.save(tmp_path / "before.kf")
    model.predict(X, return_std=True)
    model.save(tmp_path / "after.kf")
    assert (tmp_path / "before.kf").read_bytes() == (tmp_path / "after.kf").read_bytes()
    copies = [pickle.loads(pickle.dumps(model)), kf.load(tmp_path / "after.kf")]
    expected = model.prequential(X[stop:], y[stop:], return_std=True)
    for restored in copies:
        assert_array_equal(restored.prequential(X[stop:], y[stop:], return_std=True), expected)
        assert snapshot(restored) == snapshot(model)


def test_a_damaged_state_is_refused():
    model = gp(basis="multiscale").partial_fit(*waves(200))
    values, arrays = exported(model)
    for name, array in arrays.items():
        damaged = [{**arrays, name: np.c_[array, array]}, {**arrays}]
        del damaged[1][name]
        if array.size:
            damaged.append({**arrays, name: array * np.nan})
        for each in damaged:
            with pytest.raises(ValueError, match="damaged"):
                restore(model, values, each)
    huge = {**values, "plan": {**values["plan"], "n_inducing": 10**9}}
    for claims, each in [
        ({**values, "n_features": 10**9}, arrays),
        ({**values, "n_targets": 10**9, "flat_targets": False}, arrays),
        (huge, {**arrays, "basis.size": np.array([[1e9]])}),
    ]:
        with pytest.raises(ValueError, match="damaged"):
            restore(model, claims, each)


def test_one_seed_gives_one_model_in_another_process():
    X, y = waves()
    script = (
        "import pickle, sys; model, X, y = pickle.load(sys.stdin.buffer);"
        "pickle.dump(model.fit(X, y), sys.stdout.buffer)"
    )
    output = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps((gp(), X, y)),
        capture_output=True,
        check=True,
    )
    assert snapshot(pickle.loads(output.stdout)) == snapshot(gp().fit(X, y))
    assert gp(random_state=1).fit(X, y).predict_one(X[0]) != gp().fit(X, y).predict_one(X[0])


# Threads and signals.


@METHODS
@pytest.mark.parametrize("basis", ["ard", "multiscale"])
def test_results_do_not_depend_on_n_jobs(method, basis, monkeypatch):
    monkeypatch.setattr("kforward._models.state.thread_count", lambda n_jobs: n_jobs)
    X, y = waves(900, d=8)
    models = [
        getattr(gp(130, basis=basis, n_passes=1, n_jobs=n_jobs), method)(X, np.c_[y, y**2])
        for n_jobs in (1, 3)
    ]
    assert snapshot(models[0]) == snapshot(models[1])
    assert_array_equal(*(model.predict(X, return_std=True) for model in models))


def test_threads_may_share_a_model():
    X, y = waves(2000)
    fixed = {"inducing_points": X[:16], "learn_basis": False, "normalize": False}
    model = gp(**fixed)

    def work(rows):
        model.learn_one(X[rows[0]], y[rows[0]]).predict_one(X[0])
        model.partial_fit(X[rows[1:]], y[rows[1:]]).predict(X[rows], return_std=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, np.split(np.arange(2000), 40)))
    assert model.n_samples_seen_ == 2000
    assert_close(model.predict(X), gp(**fixed).fit(X, y).predict(X))


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill cannot send Ctrl-C to one process")
@pytest.mark.parametrize("method", ["fit", "partial_fit", "prequential"])
def test_ctrl_c_leaves_a_valid_model(method):
    X, y = waves(2_000_000)
    model = gp(64).partial_fit(X[:200], y[:200])
    expected = copy.deepcopy(model)
    interrupt(lambda: getattr(model, method)(X, y), 0.2)
    kept = model.n_samples_seen_ - 200
    assert kept < (1 if method == "fit" else len(X))
    if kept:
        expected.partial_fit(X[:kept], y[:kept])
    assert snapshot(model) == snapshot(expected)


@pytest.mark.full_size
def test_an_exact_start_finds_the_few_inputs_that_matter():
    """pumadyn32nm is known to depend on its inputs 3, 4, 14 and 15."""
    X, y, *_ = load_regression("pumadyn32nm")
    model = gp(32, batch_size=512, n_passes=20, length_scale="exact").fit(X[:6000], y[:6000])
    assert set(np.argsort(model.length_scale_ / X.std(axis=0))[:4]) == {3, 4, 14, 15}
    assert kf.metrics.nmse(y[6000:], model.predict(X[6000:])) < 0.055


def test_an_exact_start_reaches_the_exact_likelihood():
    X, y = waves(120)
    model = gp(length_scale="exact", learn_basis=False, normalize=False).fit(X, y)
    oracle = GaussianProcessRegressor(ConstantKernel() * RBF([1.0, 1.0]) + WhiteKernel(0.1)).fit(
        X, y
    )
    found = np.log([model.signal_variance_, *model.length_scale_, model.noise_variance_])
    assert oracle.log_marginal_likelihood(found) > oracle.log_marginal_likelihood() - 1


@pytest.mark.parametrize("stop", [50, 300])
@pytest.mark.parametrize(
    "kind", [{}, {"basis": "multiscale"}, {"background": True, "recent_rows": 4, "robust": True}]
)
def test_an_added_feature_is_one_that_was_zero_so_far(kind, stop):
    X, y = waves(700)
    X[:stop, 1] = 0
    core = gp(**kind).partial_fit(X[:stop, :1], y[:stop])._current().body.core
    core.add_features(1)
    core.learn(X[stop:], y[stop:, None], None, [])
    expected = gp(**kind).partial_fit(X, y).predict(X)
    assert_close(core.predict(X, ["values"])[0].ravel(), expected, 1e-6)


def test_the_units_of_a_column_that_wakes_up_do_not_matter():
    X, y = waves(400)
    X[:200, 1] = 0
    assert_close(gp().prequential(X * [1, 1e4], y), gp().prequential(X * [1, 1e-4], y), 1e-6)

"""Forgetting fades the data and never the prior, and "auto" needs no tuning."""

import numpy as np
import pytest
from helpers import assert_close, class_data, linear_data, load_stream, snapshot
from oracle import direct_solve, direct_stream
from sklearn.base import clone
from sklearn.metrics import r2_score
from state_oracle import NETWORK, assert_has_learned, expected_outputs

import kforward as kf

FACTORS = [0.5, 0.99, "auto"]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def faded(n, factor):
    return factor ** np.arange(n)[::-1]


def regressors(factor, **options):
    return [
        kf.ForwardRegressor(forgetting_factor=factor, **options),
        kf.EdRVFLRegressor(forgetting_factor=factor, **options, **{**NETWORK, "n_layers": 1}),
    ]


@pytest.mark.parametrize("batch", [1, 7])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("factor", [0.5, 0.9, 0.97])
def test_short_memories_are_exact_at_every_row(factor, intercept, batch):
    X, Y = linear_data(m=2)
    w = (np.arange(120.0) + 1) % 4
    model = kf.ForwardRegressor(
        2.0, k=0.5, forgetting_factor=factor, fit_intercept=intercept, batch_size=batch
    )
    expected = direct_stream(X, Y, 2.0, 0.5, batch, w, intercept, factor)
    assert_close(model.prequential(X, Y, w), expected)


@pytest.mark.parametrize("factor", [0.98, 0.99, 0.999])
@pytest.mark.parametrize("alpha", [1.0, 1000.0])
@pytest.mark.filterwarnings("ignore:.* still outweighs the data")
def test_long_memories_are_within_a_percent_even_under_a_strong_prior(factor, alpha):
    X, y = linear_data(300)
    predictions = kf.ForwardRegressor(alpha, k=1, forgetting_factor=factor).prequential(X, y)
    expected = direct_stream(X, y, alpha, 1, intercept=True, forgetting=factor)[:, 0]
    assert rms(predictions - expected) < 0.01 * y.std()


@pytest.mark.parametrize(
    "model",
    [
        kf.ForwardClassifier(1.0, k=1, forgetting_factor=0.96),
        kf.EdRVFLClassifier(k=1, forgetting_factor=0.96, **NETWORK),
        kf.EdRVFLRegressor(k=1, forgetting_factor=0.96, **NETWORK),
    ],
    ids=repr,
)
def test_the_other_estimators_equal_the_weighted_solve(model):
    X, y = class_data(100)
    y[80:] += 1  # A new class.
    model = clone(model).partial_fit(X[:80], y[:80]).partial_fit(X[80:], y[80:])
    assert_has_learned(model, X, y, faded(100, 0.96))


@pytest.mark.parametrize(("factor", "intercept"), [(0.9, True), (0.99, False), (0.9999, True)])
def test_a_million_rows_with_zero_constant_and_duplicate_columns(factor, intercept):
    X, y = linear_data(1_000_000, 2)
    y += 3 * X[:, 0] * np.sin(np.arange(len(y)) / 5000)
    X = np.column_stack([X, np.zeros(len(y)), np.full(len(y), 7.0), X[:, 0]])
    model = kf.ForwardRegressor(1.0, k=0, forgetting_factor=factor, fit_intercept=intercept)
    assert np.isfinite(model.prequential(X, y)).all()
    n = round(30 / (1 - factor))  # Earlier rows weigh less than 1e-13.
    theta, offset = direct_solve(X[-n:], y[-n:], 1.0, faded(n, factor), intercept)
    # The second set of queries moves the directions that no row ever did.
    for queries in (X[-200:], X[-200:] + np.random.default_rng(1).normal(size=(200, 5))):
        expected = (queries @ theta + offset)[:, 0]
        assert rms(model.predict(queries) - expected) < 0.01 * expected.std()


def test_a_network_on_a_long_stream_with_such_columns():
    X, y = linear_data(50_000, 2)
    X = np.column_stack([X, np.zeros(len(y)), np.full(len(y), 7.0), X[:, 0]])
    model = kf.EdRVFLRegressor(k=1, forgetting_factor=0.995, **NETWORK).partial_fit(X, y)
    expected = expected_outputs(model, X[-6000:], y[-6000:], faded(6000, 0.995), X[:200])[:, 0]
    assert rms(model.predict(X[:200]) - expected) < 0.01 * expected.std()


@pytest.mark.parametrize("factor", FACTORS)
def test_the_prior_does_not_fade(factor):
    X, y = linear_data(5000, 2)
    X[100:, 0] = 0
    model = kf.ForwardRegressor(4.0, forgetting_factor=factor, prior_coef=[9.0, 0]).fit(X, y)
    assert np.isfinite(model.eta_dagger()).all()
    if factor != "auto":
        assert model.eta_dagger()[0, 0] == pytest.approx(1 / 4, rel=0.03)
        assert model.coef_[0] == pytest.approx(9)


@pytest.mark.parametrize("model", [*regressors(0.99), regressors("auto")[0]], ids=repr)
def test_a_signal_after_a_hundred_thousand_zero_rows(model):
    X, y = linear_data(1500, 3, noise=0.01)
    model = clone(model)
    assert (model.prequential(np.zeros((100_000, 3)), np.zeros(100_000)) == 0).all()
    predictions = model.prequential(X, y)
    assert np.isfinite(predictions).all()
    assert r2_score(y[-500:], predictions[-500:]) > 0.99


@pytest.mark.parametrize("factor", FACTORS)
def test_rows_of_no_weight_only_pass_time(factor):
    X, y = linear_data(4000, 3, noise=0.01)
    w = np.r_[np.ones(200), np.zeros(3500), np.ones(300)]
    predictions = kf.ForwardRegressor(0.01, forgetting_factor=factor).prequential(X, y, w)
    assert np.isfinite(predictions).all()
    assert r2_score(y[-100:], predictions[-100:]) > 0.95


@pytest.mark.parametrize("batch", [1, 5])
@pytest.mark.parametrize("factor", FACTORS)
def test_no_label_reaches_its_own_prediction(factor, batch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 4)), rng.normal(size=1500)
    changed = np.where(np.arange(1500) == 700, 1e6, y)
    for model in regressors(factor, batch_size=batch):
        predictions = clone(model).prequential(X, y)
        assert r2_score(y, predictions) <= 0
        np.testing.assert_array_equal(model.prequential(X, changed)[:701], predictions[:701])


@pytest.mark.parametrize("factor", FACTORS)
def test_a_constant_column_is_as_if_absent(factor):
    X, y = linear_data(2000, 3)
    model = kf.ForwardRegressor(forgetting_factor=factor)
    with_constant = clone(model).prequential(np.column_stack([np.full(2000, 1e6), X]), y)
    assert_close(with_constant, model.prequential(X, y))


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("unit", [1, 1000])
def test_timestamps(unit, copies):
    t = np.arange(400.0)
    y = 0.01 * t + np.sin(t) + np.cos(7 * t)
    shifted = np.column_stack([unit * 60 * t] * copies + [np.sin(t)])
    X = shifted + np.r_[[unit * 1.7e9] * copies, 0]
    # The intercept absorbs the shift, which spares the oracle the large numbers.
    theta, offset = direct_solve(shifted, y, 1.0, faded(400, 0.95), True)
    model = kf.ForwardRegressor(1.0, k=0, forgetting_factor=0.95).fit(X, y)
    assert_close(model.predict(X), (shifted @ theta + offset)[:, 0])
    automatic = kf.ForwardRegressor(1.0, forgetting_factor="auto").prequential(X, y)
    assert rms((automatic - y)[100:]) < 1.1 * rms(np.cos(7 * t))


@pytest.mark.parametrize("factor", FACTORS)
def test_a_column_that_wakes_up(factor):
    X, y = linear_data(600, 3)
    X[:, 0] = np.where(np.arange(600) < 545, 0, 33)
    for model in regressors(factor):
        assert np.abs(model.prequential(X, y)).max() < 2 * np.abs(y).max()


@pytest.mark.parametrize("factor", [0.99, "auto"])
def test_the_cutting_of_calls_does_not_matter(factor):
    X, y = linear_data(400)
    for model in regressors(factor):
        whole, by_row = clone(model).partial_fit(X, y), clone(model)
        for rows in np.split(np.arange(400), [1, 8, 100]):
            model.partial_fit(X[rows], y[rows])
        predictions = []
        for x, target in zip(X, y, strict=True):
            predictions.append(by_row.predict_one(x))
            by_row.learn_one(x, target)
        assert_close(predictions, clone(model).prequential(X, y))
        assert_close(model.predict(X), whole.predict(X))
        assert_close(by_row.predict(X), whole.predict(X))


@pytest.mark.parametrize("factor", [0.999, "auto"])
def test_the_deviation_follows_the_present_noise(factor):
    X, y = linear_data(12_000, noise=4)
    y[:2000] = X[:2000] @ np.full(5, 10.0)
    model = kf.ForwardRegressor(forgetting_factor=factor).fit(X, y)
    assert model.predict(X[:50], return_std=True)[1].mean() == pytest.approx(4, rel=0.15)


def test_skipped_rows_do_not_age_the_others():
    X, y = linear_data()
    gaps = np.arange(120) % 3 == 0
    model = kf.ForwardRegressor(1.0, k=0, forgetting_factor=0.9, on_missing="skip")
    model.fit(X, np.where(gaps, np.nan, y))
    assert_has_learned(model, X[~gaps], y[~gaps], faded(80, 0.9))


@pytest.mark.parametrize(
    "options",
    [{"k": "bayes"}, {"solver": "woodbury"}]
    + [{"forgetting_factor": value} for value in (0, 1.01, np.nan, "fast", None)],
    ids=str,
)
def test_what_cannot_be_exact_is_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        kf.ForwardRegressor(**{"forgetting_factor": 0.9, **options}).fit(*linear_data())


def test_a_change_of_factor_is_refused():
    X, y = linear_data()
    model = kf.ForwardRegressor(forgetting_factor=0.9).fit(X, y)
    before = snapshot(model)
    with pytest.raises(ValueError, match="forgetting_factor changed"):
        model.set_params(forgetting_factor=0.5).partial_fit(X, y)
    assert snapshot(model) == before


def test_auto_follows_a_sudden_change():
    X, y = linear_data(4000, 3, noise=0.1)
    y[3000:] *= -1
    for model in regressors("auto"):
        assert rms((model.prequential(X, y) - y)[3200:]) < 2 * 0.1
        assert np.all(model.forgetting_factor_ < 1)


def test_auto_follows_classes_that_swap():
    X, y = class_data(3000)
    y[2000:] = (y[2000:] + 1) % 3
    for model in (kf.ForwardClassifier(), kf.EdRVFLClassifier(**NETWORK)):
        hits = model.set_params(forgetting_factor="auto").prequential(X, y) == y
        assert hits[2200:].mean() > hits[1000:2000].mean() - 0.03


def test_auto_recovers_from_one_target_a_thousand_times_too_large():
    X, y = linear_data(4000)
    y += X[:, 0] * np.sin(np.arange(4000) / 300)
    spoiled = np.where(np.arange(4000) == 10, 1000 * y, y)
    model = kf.ForwardRegressor(forgetting_factor="auto")
    clean, after = (rms((clone(model).prequential(X, t) - y)[2000:]) for t in (y, spoiled))
    assert after < 1.05 * clean


@pytest.mark.parametrize("noise", [0.01, 0.3, 3])
@pytest.mark.parametrize(("n", "d"), [(300, 12), (5000, 3), (5000, 12), (2000, 40)])
def test_auto_costs_at_most_four_percent_without_drift(n, d, noise):
    X, y = linear_data(n, d, noise=noise)
    plain, automatic = (
        ((kf.ForwardRegressor(forgetting_factor=f).prequential(X, y) - y) ** 2).sum()
        for f in (1.0, "auto")
    )
    assert automatic <= 1.04 * plain


@pytest.mark.parametrize(("name", "target"), [("trump_approval", 0.25), ("bike_hourly", 85)])
def test_auto_on_real_regression_streams(name, target):
    X, y = load_stream(name)
    predictions = kf.ForwardRegressor(forgetting_factor="auto").prequential(X, y)
    assert np.abs(predictions - y).mean() <= target


def test_auto_on_elec2():
    X, y = load_stream("elec2")
    assert (kf.ForwardClassifier(forgetting_factor="auto").prequential(X, y) == y).mean() > 0.88

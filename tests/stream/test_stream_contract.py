"""The rules that every estimator keeps, for the two that take raw streams."""

import doctest
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_hears_ctrl_c, snapshot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks
from streams import shop, shop_classes

import kforward as kf
from kforward._base.errors import DamageError
from kforward._stream import public

both = pytest.mark.parametrize("classifies", [False, True], ids=["regressor", "classifier"])


def case(classifies, n=150, **parameters):
    kind = kf.StreamClassifier if classifies else kf.StreamRegressor
    return kind(random_state=0, **parameters), *(shop_classes if classifies else shop)(n)


def everything(model, X, y):
    """All that the model says of each row, as one table of numbers."""
    if isinstance(model, kf.StreamRegressor):
        return np.column_stack(model.prequential(X, y, level=0.8, return_std=True))
    shares = pd.DataFrame(model.prequential(X, y, return_proba=True)[1], columns=model.classes_)
    return shares.reindex(columns=["low", "mid", "high", "new"]).fillna(0).to_numpy()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:The rows are sorted by class")
@parametrize_with_checks([kf.StreamRegressor(random_state=0), kf.StreamClassifier(random_state=0)])
def test_stream_estimator_checks(estimator, check):
    if "check_sample_weight_equivalence" in repr(check):
        pytest.skip("this check shuffles the rows, and a repeated row is a further step in time")
    if "readonly_memmap=True" in repr(check):
        pytest.skip("it repeats a slow check, and check_readonly_memmap_input has such arrays")
    check(estimator)


def test_stream_docstring_examples():
    result = doctest.testmod(public)
    assert (result.attempted > 0, result.failed) == (True, 0)


@both
# A regressor's design is made with the 26th label, and a classifier's with the 32nd.
@pytest.mark.parametrize(("delay", "row"), [(0, 0), (0, 31), (1, 25), (24, 0), (24, 25), (24, 31)])
def test_no_label_reaches_a_prediction_before_it_is_due(classifies, delay, row):
    model, X, y = case(classifies, 60, delay=delay)
    changed = y.copy()
    changed[row] = "new" if classifies else y[row] + 4
    before = everything(model, X, y)
    after = everything(case(classifies, delay=delay)[0], X, changed)
    first_due = row + delay + 1
    assert_array_equal(after[:first_due], before[:first_due])
    assert (after[first_due] != before[first_due]).any()


@both
def test_no_pending_label_reaches_predict_before_it_is_due(classifies):
    model, X, y = case(classifies, 220, delay=10, lags=12)
    changed = y[:200].copy()
    changed[-1] = {"low": "high"}.get(y[199], "low") if classifies else y[199] + 4
    method = "predict_proba" if classifies else "predict"
    before = getattr(model.fit(X[:200], y[:200]), method)(X[200:])
    after = getattr(model.fit(X[:200], changed), method)(X[200:])
    assert_array_equal(after[:10], before[:10])
    assert np.any(after[10] != before[10])


@both
def test_cuts_saves_and_pickles_change_no_bit(classifies, tmp_path):
    model, X, y = case(classifies, delay=(delay := 7))
    y[[3, 70]] = None if classifies else np.nan
    expected = everything(model, X, y)
    cut, parts = case(classifies, delay=delay)[0], []
    for a, b in zip([0, 1, 5, 63, 110], [1, 5, 63, 110, 150], strict=True):
        parts.append(everything(cut, X[a:b], y[a:b]))
        cut.save(tmp_path / "model.kf")
        cut = kf.load(tmp_path / "model.kf") if a % 2 else pickle.loads(pickle.dumps(cut))
    assert_array_equal(np.vstack(parts), expected)
    assert snapshot(cut) == snapshot(model)
    assert (cut.n_pending_, cut.n_samples_seen_) == (delay, 150 - delay)
    assert (cut.learn_pending().n_pending_, cut.n_samples_seen_) == (0, 150)


@both
def test_dicts_one_at_a_time_equal_a_frame(classifies):
    model, X, y = case(classifies, delay=2)
    single, answers = case(classifies, delay=2)[0], []
    for x, label in zip(X.to_dict("records"), y, strict=True):
        answers.append(
            single.predict_proba_one(x).get("low", 0) if classifies else single.predict_one(x)
        )
        single.learn_one(x, label)
    assert_allclose(answers, everything(model, X, y)[:, 0], rtol=1e-6)


def test_a_dict_that_changes_between_two_calls_is_read_again():
    model, X, y = case(False, 40)
    other, x = case(False)[0].fit(X, y), X.iloc[0].to_dict()
    model.fit(X, y).predict_one(x)
    x["sky"] = "hail"
    assert snapshot(model.learn_one(x, 1.0)) == snapshot(other.learn_one(dict(x), 1.0))


@both
def test_polars_gives_what_pandas_does(classifies):
    model, X, y = case(classifies, 60)
    assert_array_equal(
        everything(case(classifies)[0], pl.from_pandas(X), y), everything(model, X, y)
    )


@both
def test_predicting_changes_nothing_and_starts_as_prequential_would(classifies):
    model, X, y = case(classifies, 160)
    before = snapshot(model.fit(X[:140], y[:140]))
    ahead = model.predict_proba(X[140:]) if classifies else model.predict(X[140:])
    steps = model._ahead(None if classifies else 0.9)
    in_steps = np.concatenate([steps(X[a:b])[classifies] for a, b in [(140, 141), (141, 160)]])
    model.report()
    assert snapshot(model) == before
    assert_array_equal(in_steps, ahead)
    if classifies:
        assert_array_equal(ahead[0], model.prequential(X[140:], y[140:], return_proba=True)[1][0])
    else:
        assert ahead[0] == model.prequential(X[140:], y[140:])[0]


def test_a_delay_for_one_call_equals_the_models():
    model, X, y = case(False, delay=5)
    other = case(False)[0]
    assert_array_equal(other.prequential(X, y, delay=5), model.prequential(X, y))
    assert_array_equal(other.predict(X[:9]), model.predict(X[:9]))
    assert other.learn_one(X.iloc[0].to_dict(), 50.0).n_pending_ == 0
    assert model.set_params(delay=2).learn_one(X.iloc[0].to_dict(), 50.0).n_pending_ == 2


@both
def test_units_do_not_matter(classifies):
    model, X, y = case(classifies, 140)
    X.loc[:2, "heat"] = np.nan
    other = X.assign(heat=1e6 * X["heat"] + 3e7)
    expected = everything(model, X, y)
    scaled = everything(case(classifies)[0], other, y if classifies else 1e-5 * y)
    assert_allclose(scaled[30:] * (1 if classifies else 1e5), expected[30:], rtol=1e-4, atol=1e-6)


@both
@pytest.mark.parametrize(  # The last is long enough to run on a copy.
    ("rows", "column", "cell"), [(30, "heat", "warm"), (30, "at", "soon"), (2100, "heat", np.inf)]
)
def test_a_bad_cell_is_named_and_changes_nothing(classifies, rows, column, cell):
    model, X, y = case(classifies, rows)
    before = snapshot(model.fit(X[:20], y[:20]))
    X = X.astype({column: object}).assign(sky="hail")
    X.loc[rows - 2, column] = cell
    for call in (model.prequential, model.partial_fit, model.fit):
        with pytest.raises(ValueError, match=f"row {rows - 2}, column '{column}'") as caught:
            call(X, ["new"] * rows if classifies else y)
        assert (caught.value.row, caught.value.column) == (rows - 2, column)
    assert snapshot(model) == before


def test_bad_targets_and_arguments_change_nothing():
    model, X, y = case(False, 30)
    before = snapshot(model.fit(X, y))
    for arguments, message in [
        ({"y": np.r_[y[:29], np.inf]}, "infinity at row 29"),
        ({"y": [*y[:29], "many"]}, "'many' at row 29"),
        ({"y": y[:29]}, "29 rows"),
        ({"y": np.c_[y, y]}, "2 targets"),
        ({"y": y, "level": 90}, "level must be"),
        ({"y": y, "delay": -1}, "delay must be"),
        ({"y": y, "sample_weight": -np.ones(30)}, "sample_weight has -1 at row 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.prequential(X, **arguments)
    with pytest.raises(ValueError, match="lacks"):
        model.predict(X.drop(columns="sky"))
    with pytest.raises(ValueError, match="lags changed"):
        model.set_params(lags=2).predict(X)
    assert snapshot(model.set_params(lags="auto")) == before


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"by": "store"}, "by names 'store'"),
        ({"by": 1.5}, "by must be"),
        ({"by": "at", "time": "at"}, "same column"),
        ({"time": "when"}, "when"),
        ({"lags": [0, 1]}, "lags must be"),
        ({"lags": "many"}, "lags must be"),
        ({"delay": 0.5}, "delay must be"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        kf.StreamRegressor(**parameters).fit(*shop(20))


def test_rows_in_a_misleading_order_get_a_warning():
    X, y = shop(60)
    with pytest.warns(UserWarning, match="'at' runs backwards"):
        kf.StreamRegressor().prequential(X[::-1], y[::-1])
    with pytest.warns(UserWarning, match="sorted by class"):
        kf.StreamClassifier().fit(X, np.arange(60) // 20)


@both
def test_a_damaged_state_is_refused_or_harmless(classifies):
    model, X, y = case(classifies, 70, delay=3)
    core = model.fit(X, y)._state.core
    saved, refused = core.save_state(), 0
    for name in [name for name in saved if ".model." not in name]:
        for damaged in (saved[name][1:], saved[name] * 0 - 1, saved[name] * 0 + 1e9):
            try:
                (other := core.copy()).load_state({**saved, name: damaged})
            except DamageError:
                refused += 1
                continue
            rows = np.zeros((5, model._encoder.width + 4))
            assert (
                other.advance(rows, np.zeros(5, int) if classifies else rows[:, :1], None, [], None)
                == []
            )
    assert refused > 60


@pytest.mark.parametrize(
    ("name", "column", "value"),
    [
        ("ensemble.members", 0, 9),  # A role.
        ("ensemble.members", 1, 1.5),  # A width.
        ("ensemble.history.series", 2, -1),  # A count of rows.
        ("ensemble.history.series", 4, 2),  # A flag.
        ("ensemble.pending.rows", 0, 1),  # The oldest forecast's age.
        ("design.inputs.columns", 1, -2),  # A place, or -1 for none.
    ],
)
def test_a_saved_cell_that_its_field_cannot_hold_is_refused(name, column, value):
    model, X, y = case(False, 70, delay=3)
    core = model.fit(X, y)._state.core
    saved = core.save_state()
    core.copy().load_state(saved)
    saved[name][0, column] = value
    with pytest.raises(DamageError, match=f"'{name}' is out of range"):
        core.copy().load_state(saved)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_ctrl_c_is_heard_in_a_few_wide_rows(method):
    X = np.random.default_rng(0).normal(size=(200, 1500))
    model = kf.StreamRegressor(random_state=0).fit(X[:1], [0.0])
    before = snapshot(model)
    assert_hears_ctrl_c(lambda: getattr(model, method)(X, X[:, 0]))
    assert snapshot(model) == before

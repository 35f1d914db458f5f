"""Tables and labels as people have them give what the plain form gives, or a message."""

import numpy as np
import pandas as pd
import pytest
from helpers import snapshot
from numpy.testing import assert_array_equal

import kforward as kf
from kforward._base.errors import InputError

ROWS = 60


def hourly():
    rng = np.random.default_rng(0)
    at = pd.date_range("2025-03-29", periods=ROWS, freq="h", tz="Europe/Berlin")
    X = pd.DataFrame({"heat": rng.normal(size=ROWS), "shop": ["north", "south"] * 30, "at": at})
    return X, 10 + 3 * np.sin(at.hour.to_numpy() / 3.8) + X["heat"].to_numpy()


def regressor(**parameters):
    return kf.StreamRegressor(random_state=0, **parameters)


@pytest.mark.parametrize(
    ("indexed", "parameters"),
    [
        (lambda X: X.set_index("at"), {}),
        (lambda X: X.set_index("at").rename_axis(None), {}),
        (lambda X: X.set_index("at").rename_axis(None), {"time": "at"}),
        (lambda X: X.set_index("at").set_axis([0, 1], axis=1), {}),
        (lambda X: X.set_index(["shop", "at"]), {"by": "shop"}),
        (lambda X: X.set_index(["at", "shop"]), {"by": "shop", "time": "at"}),
    ],
)
def test_an_index_gives_what_its_columns_would(indexed, parameters):
    X, y = hourly()
    plain, model = regressor(**parameters), regressor(**parameters)
    assert_array_equal(
        model.prequential(indexed(X)[:50], y[:50]), plain.prequential(X[:50], y[:50])
    )
    assert_array_equal(model.predict(indexed(X)[50:]), plain.predict(X[50:]))


def test_an_index_of_times_needs_no_column_and_yields_to_one():
    X, y = hourly()
    expected = regressor().prequential(X[["at"]], y)
    assert_array_equal(regressor().prequential(X.set_index("at")[[]], y), expected)
    backwards = X[["at"]].set_index(pd.DatetimeIndex(X["at"][::-1], name="other"))
    assert_array_equal(regressor().prequential(backwards, y), expected)


def test_times_from_an_index_may_come_in_any_form_but_must_come(tmp_path):
    X, y = hourly()
    indexed = X.set_index("at")
    regressor().fit(indexed[:50], y[:50]).save(tmp_path / "model.kf")
    model, expected = kf.load(tmp_path / "model.kf"), regressor().fit(X[:50], y[:50])
    rows = indexed.iloc[50], indexed[50:51].rename_axis(None), X[50:51], X.iloc[50].to_dict()
    assert [*map(model.predict_one, rows)] == [expected.predict(X[50:51])[0]] * 4
    before = snapshot(model)
    for row in indexed.iloc[50].to_dict(), indexed[50:51].reset_index(drop=True):
        with pytest.raises(InputError, match=r"has no times.* or as the column 'at'"):
            model.learn_one(row, y[50])
    assert snapshot(model) == before


@pytest.mark.parametrize("frequency", ["W", "M", "Q"])
def test_a_period_is_the_time_that_it_starts(frequency):
    X, y = hourly()
    periods = pd.period_range("2001-01-01", periods=ROWS, freq=frequency)
    expected = regressor().prequential(X.assign(at=periods.start_time), y)
    X = X.assign(at=periods)
    for table in X, X.set_index("at"), X.to_dict("records"):
        assert_array_equal(regressor().prequential(table, y), expected)


def test_a_named_time_may_begin_with_a_gap():
    X, y = hourly()
    X.loc[0, "at"] = pd.NaT
    forecasts = regressor(time="at").prequential(X, y)
    assert np.abs(forecasts - y)[30:].mean() < 0.5 * np.abs(np.diff(y))[30:].mean()


def test_a_blank_label_is_a_missing_one():
    X, y = hourly()
    labels = np.where(y > 10, "busy", "calm").tolist()
    answers = []
    for gaps in (None, None), ("", " "):
        labels[0], labels[20] = gaps
        model = kf.StreamClassifier(random_state=0)
        answers.append(model.prequential(X, labels, return_proba=True)[1])
        assert model.learn_one(X.iloc[-1].to_dict(), gaps[0]).classes_.tolist() == ["busy", "calm"]
    assert_array_equal(*answers)


def test_a_target_that_was_left_among_the_inputs_gets_a_warning():
    X, y = hourly()
    y[5] = np.nan
    with pytest.warns(UserWarning, match="Column 'sold' of X is the same as y"):
        regressor().prequential(X.assign(sold=y), y)
    labels = np.where(y > 10, "busy", "calm")
    with pytest.warns(UserWarning, match="Column 'state' of X is the same as y"):
        kf.StreamClassifier().fit(X.assign(state=labels), labels)


@pytest.mark.filterwarnings("error")
def test_a_column_of_earlier_targets_gets_no_warning():
    X, y = hourly()
    assert regressor().fit(X.assign(sold=np.roll(y, 1)), y).n_samples_seen_ == ROWS


def test_weights_that_are_missing_get_advice_that_applies():
    X, y = hourly()
    with pytest.raises(InputError, match=r"NaN.* at row 2\. For a row that should teach nothing"):
        regressor().fit(X[:3], y[:3], [1, 1, np.nan])

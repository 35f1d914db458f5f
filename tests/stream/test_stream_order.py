"""What `fit` makes of rows that are out of order."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from streams import regressor

import kforward as kf

RNG = np.random.default_rng
ORDERS = {
    "newest first": np.arange(200)[::-1],
    "shuffled": RNG(0).permutation(200),
    "two exports": np.roll(np.arange(200), 70),
}
FORMS = {
    "pandas": lambda X: X,
    "index": lambda X: X.set_index("at"),
    "polars": pl.from_pandas,
    "arrow": lambda X: pa.Table.from_pandas(X, preserve_index=False),
    "dicts": lambda X: X.to_dict("records"),
    "text": lambda X: {**X.to_dict("list"), "at": X["at"].dt.strftime("%Y-%m-%d").tolist()},
}


def trend(days=203):
    rng = RNG(1)
    X = pd.DataFrame(
        {"at": pd.date_range("2024-01-01", periods=days), "sky": rng.choice(["sun", "rain"], days)}
    )
    return X, 2.0 * np.arange(days) + rng.normal(0, 0.1, days)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("form", FORMS)
def test_fit_learns_rows_in_the_order_of_their_times(form, order):
    (X, y), rows, table = trend(), ORDERS[order], FORMS[form]
    y[17], weights = np.nan, RNG(2).uniform(0.5, 1.5, 200)
    model = regressor().fit(table(X.iloc[rows]), y[rows], weights[rows])
    streamed = regressor().partial_fit(table(X[:200]), y[:200], weights)
    assert_array_equal(model.predict(table(X[200:])), streamed.predict(table(X[200:])))
    assert_allclose(model.predict(table(X[200:])), [400, 402, 404], atol=1)


@pytest.mark.parametrize("order", ORDERS)
def test_a_classifier_sorts_by_plain_numbers_too(order):
    X, rows = pd.DataFrame({"step": np.arange(201), "x": RNG(0).normal(size=201)}), ORDERS[order]
    y = np.array(["a", "b", "c"])[np.arange(201) % 3]
    model = kf.StreamClassifier(time="step", random_state=0).fit(X.iloc[rows], y[rows])
    assert model.predict(X[200:]).tolist() == ["c"]


def test_rows_that_share_a_time_or_have_none_are_reversed_with_the_rest():
    X, y = trend()
    X["at"] = X["at"][np.arange(203) // 4].to_numpy()
    X.loc[[0, 50], "at"] = pd.NaT
    model = regressor(time="at").fit(X[199::-1], y[199::-1])
    streamed = regressor(time="at").partial_fit(X[:200], y[:200])
    assert_array_equal(model.predict(X[200:]), streamed.predict(X[200:]))


@pytest.mark.parametrize("by", [None, "shop"])
def test_each_series_of_a_shuffled_panel_gets_its_own_next_value(by):
    X, y = trend(201)
    X = pd.concat([X.assign(shop=name) for name in "abc"], ignore_index=True)
    y = np.concatenate([y, 1000 - y, 5000 + 3 * y])
    last = X["at"] == X["at"].max()
    rows = RNG(0).permutation(np.flatnonzero(~last))
    model = regressor(by=by).fit(X.iloc[rows], y[rows])
    assert_allclose(model.predict(X[last]), [400, 600, 6200], atol=3)


def test_runs_under_each_other_and_times_of_day_keep_their_order():
    X, y = trend()
    hours = [f"{hour % 24:02}:30" for hour in range(20, 43)]
    for table in (X.assign(at=np.arange(203) % 50), X[:23].assign(at=hours)):
        known, labels = table[:-1], y[: len(table) - 1]
        assert_array_equal(
            regressor(time="at").fit(known, labels).predict(table[-1:]),
            regressor(time="at").partial_fit(known, labels).predict(table[-1:]),
        )


def test_a_bad_cell_is_named_by_the_row_that_the_caller_gave():
    X, y = trend()
    X = X[::-1].assign(price=[1.5] * 30 + [{}] + [2.5] * 172)
    with pytest.raises((TypeError, ValueError), match="row 30, column 'price'"):
        regressor().fit(X, y)


def test_identifiers_as_labels_are_refused_and_change_nothing():
    X = RNG(0).normal(size=(20_000, 3))
    model = kf.StreamClassifier(random_state=0).fit(X[:50], np.arange(50) % 2)
    before = model.predict_proba(X[:5])
    for call in (model.fit, model.partial_fit, model.prequential):
        with pytest.raises(ValueError, match=r"20,000, .* at most 2,000"):
            call(X, np.arange(20_000))
    assert_array_equal(model.predict_proba(X[:5]), before)

"""Frames in, and the same kind out."""

import pickle

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from window_oracle import by_qr, market

import kforward as kf

X, Y = market(120)
X[7, 1] = np.nan
TICKERS = ["A", None, "B"] * 40
DAYS = np.repeat(np.arange(40), 3).astype("M8[D]")
PLAIN = kf.rolling(X, Y, 9, time=DAYS.view(np.int64), by=np.arange(120) % 3)


def panel():
    columns = {"day": DAYS, "ticker": TICKERS, "market": X[:, 0], "size": X[:, 1], "ret": Y}
    return pd.DataFrame(columns)


KINDS = {
    "pandas": lambda frame: frame.set_axis(np.arange(120)[::-1] // 2),
    "nullable": lambda frame: frame.convert_dtypes(),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "chunks": lambda f: pa.concat_tables([pa.Table.from_pandas(f[a : a + 60]) for a in (0, 60)]),
}


@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_frame(kind, categorical):
    frame = KINDS[kind](panel().astype({"ticker": "category"} if categorical else {}))
    fit = kf.rolling(frame, "ret", "9d", time="day", by="ticker")
    # This polars cannot unpickle its own categories if they have gaps.
    if not (kind == "polars" and categorical and pl.__version__.startswith("1.0.")):
        fit = pickle.loads(pickle.dumps(fit))
    out = fit.to_frame()
    assert type(out) is type(frame)
    if isinstance(frame, pd.DataFrame):
        assert out.index.equals(frame.index)
    out, frame = nw.from_native(out), nw.from_native(frame)
    assert out.columns[:5] == ["day", "ticker", "intercept", "coef_market", "coef_size"]
    assert out["day"].to_list() == frame["day"].to_list()
    assert_array_equal(out["coef_std_size"].to_numpy(), PLAIN.coef_std[:, 1])
    assert_array_equal(out["forecast"].to_numpy(), PLAIN.forecast)
    assert out["reason"].to_list() == list(PLAIN.reason)


def test_the_index_may_hold_the_times_and_the_groups():
    frame = panel()
    levels = kf.rolling(frame.set_index(["day", "ticker"]), "ret", "9d", time="day", by="ticker")
    assert_array_equal(levels.coef, PLAIN.coef)
    assert levels.to_frame().index.names == ["day", "ticker"]
    dated = frame.set_index("day")
    fit = kf.rolling(dated[["market", "size"]], dated["ret"], "9d", by=dated["ticker"])
    assert_array_equal(fit.coef, PLAIN.coef)


def test_an_index_of_months_and_columns_with_numbers_for_names():
    frame = pd.DataFrame(X, pd.period_range("2010-01", periods=120, freq="M"), [5, 0])
    fit = kf.rolling(frame, Y, "1y", min_rows=12)
    assert_allclose(fit.coef, kf.rolling(X, Y, 12).coef, rtol=1e-12)
    assert list(fit.to_frame("coef")) == ["coef_x5", "coef_x0"]
    with pytest.raises(ValueError, match="y='typo' names no column of X, which has 'day'"):
        kf.rolling(panel(), ["typo"])


def test_a_dict_of_columns():
    table = {"day": DAYS, "ticker": TICKERS, "market": list(X[:, 0]), "size": X[:, 1], "ret": Y}
    out = kf.rolling(table, "ret", "9d", time="day", by="ticker").to_frame()
    assert_array_equal(out["coef_size"], PLAIN.coef[:, 1])


def test_a_dict_of_series_has_one_index():
    frame = panel().set_index("day")
    fit = kf.rolling(dict(frame.items()), "ret", "9d", by="ticker")
    assert_array_equal(fit.coef, PLAIN.coef)
    assert fit.to_frame().index.equals(frame.index)
    with pytest.raises(ValueError, match="Column 'ret' of X has another index than 'market'"):
        kf.rolling({"market": frame["market"], "ret": frame["ret"][::-1]}, "ret")


@pytest.mark.parametrize("kind", KINDS)
def test_dates_that_are_left_among_the_features(kind):
    with pytest.raises(
        ValueError, match=r"column 'day', which would be a feature\. Name it as time"
    ):
        kf.rolling(KINDS[kind](panel()), "ret", by="ticker")


def test_beside_dates_a_number_counts_rows():
    fit = kf.rolling(panel().drop(columns="ticker"), "ret", 9, time="day")
    assert_array_equal(fit.coef, kf.rolling(X, Y, 9).coef)


@pytest.mark.parametrize(
    "keys",
    [
        np.array(["x", "y", "z"] * 40),
        np.array([-0.0, np.nan, 0.5, 0.0, -np.nan, 0.5] * 20),
        pl.Series([1, None, 2] * 40),
        pd.array([2**60, None, 2**60 + 1] * 40, "Int64"),
        {"id": pd.array([2**60, None, 2**60 + 1] * 40, "Int64")},
        pd.Categorical([2**60, None, 2**60 + 1] * 40),
        pa.array([True, None, False] * 40),
        pd.DataFrame({"a": [1, 1, 2] * 40, "b": ["u", "v", "u"] * 40}),
    ],
)
def test_kinds_of_keys(keys):
    assert_array_equal(kf.rolling(X, Y, "9d", time=DAYS, by=keys).coef, PLAIN.coef)


def test_names_of_several_targets_and_chosen_statistics():
    fit = kf.rolling(panel()[["market", "size", "ret"]], ["ret", "size"], 9)
    assert repr(fit) == "<RollingFit: 120 rows, 1 feature, 2 targets>"
    out = fit.to_frame("coef", "r2")
    assert list(out) == ["ret_coef_market", "ret_r2", "size_coef_market", "size_r2"]
    assert_array_equal(out["ret_r2"], kf.rolling(X[:, 0], Y, 9).r2)
    assert list(PLAIN.to_frame("t")) == ["t_x0", "t_x1"]
    with pytest.raises(ValueError, match="statistics must be 'intercept'"):
        fit.to_frame("beta")
    with pytest.raises(ValueError, match="would be called 'coef_std_a'"):
        kf.rolling(pd.DataFrame(X, columns=["a", "std_a"]), Y).to_frame()


def test_a_wide_fit_is_pickled_with_its_errors():
    wide = market(100, 30)
    copy = pickle.loads(pickle.dumps(kf.rolling(*wide)))
    assert_array_equal(copy.coef_std, kf.rolling(*wide).coef_std)


@pytest.mark.parametrize("library", ["pandas", "polars", "numpy"])
def test_editing_the_input_afterwards_changes_no_result(library):
    days, keys = DAYS.astype("M8[us]"), np.arange(120) % 3
    table = {"day": days, "key": keys, "x": X[:, 0], "y": Y}
    if library == "pandas":
        table = pd.DataFrame(table, copy=False)
    elif library == "polars":
        table = {name: pl.Series(column) for name, column in table.items()}
    fit = kf.rolling(table, "y", 9, time="day", by="key")
    days[:], keys[:] = days[-1], 7  # The frames share their memory.
    frame = fit.to_frame("coef")
    assert_array_equal(np.asarray(frame["day"]), DAYS)
    assert_array_equal(np.asarray(frame["key"]), np.arange(120) % 3)


OFFSETS = pd.offsets


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize(
    "offset",
    [
        *(OFFSETS.BDay(5), OFFSETS.BDay(1), OFFSETS.Hour(30), OFFSETS.Day(3), OFFSETS.Week(2)),
        *(OFFSETS.MonthEnd(), OFFSETS.Week(weekday=2), pd.DateOffset(months=1, days=2)),
        OFFSETS.CustomBusinessDay(4, holidays=["2024-04-01"]),
    ],
    ids=str,
)
def test_a_window_may_be_an_offset_of_pandas(offset, zone):
    """The rows come every five hours, at weekends too, and the clocks change on 31 March."""
    x, y = market(400, 1)
    times = pd.date_range("2024-02-20 00:30", periods=400, freq="5h", tz=zone)
    fit = kf.rolling(pd.DataFrame(x, times), y, offset)
    shown = times if isinstance(offset, OFFSETS.Hour) else times.tz_localize(None)
    inside = [(shown > now - offset) & (shown <= now) for now in shown]
    assert_array_equal(fit.n_rows, np.sum(inside, axis=1))
    for row in np.flatnonzero(fit.n_rows > 2):
        assert_allclose(fit.coef[row], by_qr(x[inside[row]], y[inside[row]])[0], rtol=1e-9)


def test_an_offset_is_a_half_life_only_if_its_length_is_fixed():
    frame = pd.DataFrame(X, DAYS)
    by_offset, by_text = (kf.rolling(frame, Y, half_life=h) for h in (OFFSETS.Hour(60), "60h"))
    assert_array_equal(by_offset.coef, by_text.coef)
    with pytest.raises(ValueError, match="no fixed length"):
        kf.rolling(frame, Y, half_life=OFFSETS.BDay(5))
    with pytest.raises(ValueError, match="goes forward in time"):
        kf.rolling(frame, Y, OFFSETS.BDay(-5))


@pytest.mark.parametrize(
    "offset",
    [
        *(pd.offsets.BDay(5), pd.offsets.Hour(30), pd.offsets.Day(3), pd.offsets.Week(1)),
        *(pd.offsets.MonthEnd(1), pd.DateOffset(days=2, hours=6)),
    ],
    ids=str,
)
def test_a_pandas_offset_is_a_window(offset):
    rows, y = market(400, 1)
    times = pd.date_range("2024-01-01", periods=400, freq="5h")
    fit = kf.rolling(rows, y, offset, time=times)
    for last in range(300, 400, 7):
        inside = np.flatnonzero(times[: last + 1] > times[last] - offset)
        assert fit.n_rows[last] == len(inside)
        if len(inside) > 2:
            assert_allclose(fit.coef[last], by_qr(rows[inside], y[inside])[0])


@pytest.mark.parametrize("kind", ["pandas", "polars", "dict"])
def test_a_fit_keeps_the_times_and_keys_that_it_was_given(kind):
    columns = {"day": np.arange(120.0), "shop": np.arange(120) % 3, "x": X[:, 0], "y": Y}
    make = {"pandas": lambda c: pd.DataFrame(c, copy=False), "polars": pl.DataFrame, "dict": dict}
    fit = kf.rolling(make[kind](columns), "y", 30, time="day", by="shop")
    columns["day"][:], columns["shop"][:] = -1, 7
    assert_array_equal(fit.to_frame()["day"], np.arange(120))
    assert_array_equal(fit.to_frame()["shop"], np.arange(120) % 3)


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("keys", [("aB3x", "Ab3X"), ("a", "a "), ("1", "01"), ("NA", "")])
def test_keys_are_exact(kind, keys):
    x = X[:, 0]
    table = kind({"key": [*keys] * 60, "x": x, "y": x * np.tile([-2, 2], 60)})
    assert_allclose(kf.rolling(table, "y", 10, by="key").coef[-2:, 0], [-2, 2])


def test_numbered_categories_are_no_feature():
    frame = pd.DataFrame({"shop": pd.Categorical(np.arange(120) % 3), "x": X[:, 0], "y": Y})
    with pytest.raises(ValueError, match=r"categories in column 'shop'.*Name it as by"):
        kf.rolling(frame, "y", 10)

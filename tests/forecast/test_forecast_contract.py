"""What a forecaster promises about time, order, late rows, saving and threads."""

import copy
import pickle
import sys
from unittest.mock import Mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_close, assert_hears_ctrl_c, snapshot
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import shops, split
from sklearn.base import clone

import kforward as kf
from kforward._store import checkpoint


def model(horizon=7, **more):
    return kf.Forecaster(horizon, by="shop", **more)


def ragged(periods=140, **more):
    """Series start late, end early and have gaps."""
    table = shops(6, periods, **more)[0]
    step = table.groupby("shop").cumcount()
    absent = (table["shop"] == "shop 1") & (step < 60) | (table["shop"] == "shop 2") & (
        step > periods - 30
    )
    return table[
        ~absent & ((np.random.default_rng(0).random(len(table)) > 0.05) | (step > periods - 9))
    ]


@pytest.mark.parametrize("kind", ["days", "hours", "numbers", "counts"])
def test_no_value_reaches_a_forecast_issued_before_its_time(kind):
    table = ragged(
        1500 if kind == "hours" else 150, frequency="h" if kind == "hours" else "D", promotions=True
    )
    if kind == "numbers":  # The seasons are then found from the values.
        table = table.assign(day=(table["day"] - table["day"].min()).dt.days)
    if kind == "counts":
        table = table.assign(y=np.random.default_rng(0).poisson(0.6, len(table)))
    times, options = np.unique(table["day"]), {"every": 12 if kind == "hours" else 1, "levels": 0.8}
    real = model(time="day").backtest(table, **options)
    for cut in times[[10, 40, len(times) * 3 // 4]]:
        other = np.where(
            table["day"] > cut, np.random.default_rng(1).normal(0, 1e4, len(table)), table["y"]
        )
        changed = model(time="day").backtest(table.assign(y=other), **options)
        is_before, columns = real["origin"] <= cut, ["forecast", "lower_80", "upper_80"]
        assert (is_before & (real["day"] > cut)).any() or kind == "hours"
        assert changed[is_before][columns].equals(real[is_before][columns])
        assert not changed[~is_before][columns].equals(real[~is_before][columns])


@pytest.mark.parametrize("promotions", [False, True])
def test_a_backtest_is_what_a_live_model_would_have_issued(promotions):
    table = shops(3, 91, promotions=promotions)[0]
    made, live = model().backtest(table, levels=0.9), model()
    assert made["origin"].nunique() == 12
    for origin, expected in made.groupby("origin"):
        issued = live.partial_fit(table[table["day"] <= origin]).forecast(table, levels=0.9)
        columns = ["forecast", "lower_90", "upper_90"]
        assert_close(issued[columns], expected[columns], 1e-9)
        assert expected["step"].tolist() == [*range(1, 8)] * 3


def test_the_report_scores_the_backtest_beside_the_seasonal_naive_forecast():
    table, forecaster = shops()[0], model()
    made = forecaster.backtest(table, every=3, levels=0.9)
    table = table.assign(naive=table.groupby("shop")["y"].shift(7))
    made = made.merge(table[["shop", "day", "naive"]]).merge(
        table[["shop", "day", "y"]].rename(columns={"day": "origin", "y": "last"})
    )
    made["naive"] = made["naive"].fillna(made["last"])
    report = forecaster.report()
    for own, (step, rows) in zip(report.steps, made.groupby("step"), strict=True):
        assert (own.step, own.rows) == (step, len(rows))
        assert own.error == pytest.approx((rows["y"] - rows["forecast"]).abs().mean())
        assert own.naive_error == pytest.approx((rows["y"] - rows["naive"]).abs().mean())
        assert own.coverage == pytest.approx(
            rows["y"].between(rows["lower_90"], rows["upper_90"]).mean()
        )
    assert report.error < report.naive_error
    assert "wins:" not in str(report)


def test_the_report_says_when_the_seasonal_naive_forecast_wins():
    forecaster = kf.Forecaster(4, season=4)
    forecaster.backtest([1, 50, 7, 20] * 10)
    assert "The seasonal naive forecast wins" in str(forecaster.report())


def test_a_backtest_goes_on_from_what_was_learned_or_starts_again():
    train, test = split(table := shops()[0], 10)
    fitted = model().fit(train)
    first = fitted.forecast()
    made = fitted.backtest(test)
    assert len(made) == len(test)
    assert_close(made[made["origin"] == train["day"].max()]["forecast"], first["forecast"])
    assert fitted.backtest(table).equals(model().backtest(table))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), library=st.sampled_from(["pandas", "polars", "pyarrow"]))
def test_the_order_of_the_rows_does_not_matter(seed, library):
    table = ragged(80, promotions=True, seed=seed)
    table["sky"] = np.random.default_rng(seed).choice(["clear", "rain", "snow"], len(table))
    convert = {"pandas": lambda t: t, "polars": pl.from_pandas, "pyarrow": pa.Table.from_pandas}[
        library
    ]
    one, other = (
        model().fit(convert(t.reset_index(drop=True)))
        for t in (table, table.sample(frac=1, random_state=seed))
    )
    assert snapshot(one) == snapshot(other)


@pytest.mark.parametrize("cuts", [1, 9, 50])
def test_how_calls_cut_the_periods_does_not_matter(cuts):
    train = ragged()
    stream = model()
    for _, rows in train.groupby((train["day"] - train["day"].min()).dt.days // cuts):
        stream.partial_fit(rows)
    whole = model().partial_fit(train)
    assert stream.n_samples_seen_ == len(train)
    assert_close(stream.forecast(levels=0.9).iloc[:, 2:], whole.forecast(levels=0.9).iloc[:, 2:])


def test_no_row_is_learned_twice():
    table = ragged(promotions=True)
    once = model().fit(table)
    before = snapshot(once)
    for again in (table, table[table["day"] == table["day"].max()], pd.concat([table, table])):
        assert snapshot(once.partial_fit(again)) == before
    assert snapshot(model().fit(pd.concat([table, table[::3]]))) == before


def test_late_and_corrected_rows_take_their_places():
    table = shops(1, 200)[0]
    table.loc[190:, "y"] += 50
    prompt = model().fit(table).forecast()["forecast"]
    wrong = table.assign(y=table["y"].where(table.index != 196, 1e4))
    late = model().fit(wrong.drop(range(191, 196)))
    assert np.abs(late.forecast()["forecast"] - prompt).max() > 1
    late.partial_fit(table[191:197])
    assert late.n_samples_seen_ == 200
    assert np.abs(late.forecast()["forecast"] - prompt).max() < 1


def test_a_row_may_be_as_late_as_is_stated_and_no_later():
    table = shops(2)[0]
    lateness = model().fit(table).lateness_
    assert lateness == 28
    forecaster = model().fit(table.drop([139 - lateness, 140 - lateness, 5]))
    before = snapshot(forecaster)
    for row in (139 - lateness, 5):
        day = table["day"][row].date()
        with pytest.raises(
            ValueError, match=f"'y' for series 'shop 0' at {day} comes too late.*28 periods"
        ):
            forecaster.partial_fit(table.loc[[row, 140 - lateness]])
    assert snapshot(forecaster) == before
    assert forecaster.partial_fit(table.loc[[140 - lateness]]).n_samples_seen_ == len(table) - 2


def test_each_series_has_its_own_clock():
    table, best = shops(3, 207)
    train, test = split(table, 7)
    forecaster = model()
    for _, rows in train.groupby("shop"):
        forecaster.partial_fit(rows)
    assert forecaster.n_samples_seen_ == len(train)
    assert np.abs(forecaster.forecast()["forecast"] / best[test.index] - 1).max() < 0.02


@pytest.mark.parametrize("periods", [1, 2, 10, 100])
def test_a_saved_model_goes_on_exactly(tmp_path, periods):
    table = ragged(promotions=True)
    first = table["day"] < table["day"].min() + pd.Timedelta(days=periods)
    train, test = split(table, 7)
    original = model(random_state=3).fit(table[first])
    original.save(tmp_path / "m.kf")
    twins = [
        kf.load(tmp_path / "m.kf"),
        pickle.loads(pickle.dumps(original)),
        copy.deepcopy(original),
    ]
    expected = original.partial_fit(train).forecast(test, levels=0.9)
    for twin in twins:
        assert twin.partial_fit(train).forecast(test, levels=0.9).equals(expected)
        assert snapshot(twin) == snapshot(original)


def test_an_unfitted_model_saves_and_clones(tmp_path):
    model(season=[7, 30]).save(tmp_path / "m.kf")
    assert kf.load(tmp_path / "m.kf").get_params() == clone(model(season=[7, 30])).get_params()


def test_the_saved_size_does_not_grow_with_the_history():
    short, long = (len(pickle.dumps(model().fit(shops(20, n)[0]))) for n in (300, 3000))
    assert long < 1.05 * short


def test_forecasting_changes_nothing_and_a_snapshot_stays():
    train, test = split(shops()[0], 7)
    forecaster = model().fit(train)
    before, frozen, made = (
        snapshot(forecaster),
        forecaster.snapshot(),
        forecaster.forecast(levels=0.9),
    )
    assert snapshot(forecaster) == before
    forecaster.partial_fit(test)
    assert frozen.forecast(levels=0.9).equals(made)
    with pytest.raises(TypeError, match="read-only"):
        frozen.backtest(test)


def test_threads_change_no_bit(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    table = shops(600, 60)[0]
    assert (
        model()
        .fit(table)
        .forecast(levels=0.9)
        .equals(model(n_jobs=2).fit(table).forecast(levels=0.9))
    )


@pytest.mark.parametrize(("scale", "shift"), [(1e-60, 0), (1e60, 0), (-3, 0), (1, -1e6)])
def test_the_units_do_not_matter(scale, shift):
    table, best = shops(promotions=True)
    train, test = split(table.assign(y=table["y"] * scale + shift, promo=table["promo"] * 1e-9), 7)
    made = (model().fit(train).forecast(test)["forecast"] - shift) / scale
    assert np.abs(made / best[test.index] - 1).mean() < 0.006


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_ctrl_c_is_heard_and_changes_nothing(method, monkeypatch):
    # A signal that lands in tqdm's constructor leaves a bar that complains when it is collected.
    monkeypatch.setattr("kforward._forecast.public.tqdm", lambda **options: Mock(n=0))
    table = shops(300, 4000)[0]
    forecaster = model().fit(table[table["day"] < "2023-04-01"])
    before = snapshot(forecaster)
    assert_hears_ctrl_c(lambda: getattr(forecaster, method)(table))
    assert snapshot(forecaster) == before


def test_long_work_shows_its_progress(monkeypatch):
    shown = []

    class Bar:
        n = 0

        def __init__(self, **options):
            assert options["disable"] is None

        def update(self, count):
            self.n += count
            shown.append((self.n, self.total))

        def close(self):
            shown.append("closed")

    monkeypatch.setattr("kforward._forecast.public.tqdm", Bar)
    model().fit(shops(50, 1000)[0])
    assert len(shown) > 3
    assert shown[-2:] == [(50_000, 50_000), "closed"]


def test_a_damaged_state_is_refused_or_harmless(tmp_path):
    train, test = split(shops(2, 70, promotions=True)[0], 7)
    path, rng, refused = tmp_path / "m.kf", np.random.default_rng(0), 0
    model(2).fit(train).save(path)
    with checkpoint.reading(path, ["Forecaster"]) as record:
        arrays = {name: part for name, part in record.state.arrays.items() if part.size}
    names = [name for name in arrays if ".bands." not in name]
    for name in [*names, *["core.series", "core.waiting"] * 40]:
        changed = arrays[name].copy()
        row = changed.reshape(-1, changed.shape[-1])[0]
        row[rng.random(len(row)) < max(0.004, 1.5 / len(row))] = rng.choice(
            [-1, 0, 3, 1e6, 1e15, 1e300]
        )
        record.state.arrays[name] = changed
        checkpoint.write(path, checkpoint.encode(record))
        record.state.arrays[name] = arrays[name]
        try:
            assert (
                len(kf.load(path).partial_fit(test[:1]).forecast(shops(2, 80, promotions=True)[0]))
                == 4
            )
        except ValueError:
            refused += 1
    assert refused > 10


def test_a_history_with_no_times_is_known_again():
    values = np.random.default_rng(0).normal(size=100)
    forecaster, first = kf.Forecaster(3).fit(values[:60]), kf.Forecaster(3).backtest(values)
    assert forecaster.partial_fit(values[:80]).partial_fit(values[80:]).n_samples_seen_ == 100
    assert forecaster.backtest(values)["forecast"].tolist() == first["forecast"].tolist()

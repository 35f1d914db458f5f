"""TableEncoder, and the encoder inside it, against features that are worked out here."""

import copy
import datetime as dt
import math
import pickle
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_close
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import kforward as kf
from kforward._base.errors import InputError
from kforward._store import checkpoint
from kforward._store.saved import Record, Saved
from kforward._table import encoding
from kforward._table.encoding import GAP_KEY, Encoder
from kforward._table.inference import infer_schema
from kforward._table.raw import read_table
from kforward.preprocessing import TableEncoder

BERLIN = ZoneInfo("Europe/Berlin")
HOUR = dt.timedelta(hours=1)


def features(encoder, X):
    """For each row, the features that are not 0."""
    names = encoder.get_feature_names_out()
    return [
        {name: round(value, 9) for name, value in zip(names, row, strict=True) if abs(value) > 1e-9}
        for row in encoder.transform(X).tolist()
    ]


def mixed_rows(count=150, first_gaps=()):
    """Across the end of March, when Berlin's clocks change."""
    rng = np.random.default_rng(0)
    start = dt.datetime(2024, 3, 28, tzinfo=dt.timezone.utc)
    rows = [
        {
            "when": (start + n * HOUR).astimezone(BERLIN),
            "price": float(rng.normal(5)),
            "count": int(rng.integers(9)),
            "open": bool(rng.integers(2)),
            "shop": f"shop {rng.integers(2 + n // 2)}",
            "wait": dt.timedelta(seconds=int(rng.integers(10**6))),
            "born": dt.date(2000, 1, 1) + dt.timedelta(int(rng.integers(999))),
            "alarm": dt.time(int(rng.integers(24)), 30),
        }
        for n in range(count)
    ]
    for n, row in enumerate(rows):
        for name in row:
            if (n > 0 and rng.random() < 0.1) or (n < 3 and name in first_gaps):
                row[name] = None
    return rows


FORMS = {
    "dicts": lambda rows: rows,
    "dicts without their gaps": lambda rows: (
        rows[:1] + [{k: v for k, v in row.items() if v is not None} for row in rows[1:]]
    ),
    "columns": lambda rows: {name: [row[name] for row in rows] for name in rows[0]},
    "lists": lambda rows: [list(row.values()) for row in rows],
    "objects": lambda rows: np.array([list(row.values()) for row in rows], object),
    "pandas": pd.DataFrame,
    "pandas, nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "pandas on Arrow": lambda rows: pa.Table.from_pylist(rows).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "pandas, as dicts": lambda rows: pd.DataFrame(rows).to_dict("records"),
    "pandas, as series": lambda rows: dict(pd.DataFrame(rows).items()),
    "polars": lambda rows: pl.from_arrow(pa.Table.from_pylist(rows)),
    "Arrow": pa.Table.from_pylist,
    "Arrow, a batch": pa.RecordBatch.from_pylist,
    "Arrow, as arrays": lambda rows: {n: pa.array([row[n] for row in rows]) for n in rows[0]},
}
FIRST_GAPS = [(), ("price", "wait", "shop", "born")]


def streamed(X, **options):
    return Encoder.for_stream(X, **options).encode(X, learn=True)


def times(rows):
    return rows.keys[:, rows.encoder.time_input].tolist()


def one_by_one(rows):
    encoder, found = Encoder.for_stream(rows[0]), []
    for row in rows:
        predicted, learned = encoder.encode_one(row), encoder.encode_one(row, learn=True)
        assert np.array_equal(predicted.X, learned.X)
        found.append(learned)
        encoder = learned.encoder
    return found


def assert_same(parts, whole):
    for name in ("X", "keys", "wall_clock"):
        joined = np.concatenate([getattr(part, name) for part in parts])
        np.testing.assert_allclose(joined, getattr(whole, name), rtol=0, atol=1e-12)


def test_each_kind_of_column_has_the_features_that_the_manual_lists():
    monday = dt.datetime(2024, 1, 1, 6)
    frame = pd.DataFrame(
        {
            "size": [1.0, np.nan, 4.0],
            "open": [True, False, True],
            "shop": pd.Categorical([7, 3, None]),
            "wait": pd.to_timedelta([90, None, 30], unit="s"),
            "when": [monday, monday + 42 * 24 * HOUR + 6 * HOUR + 24 * HOUR, None],
        }
    )
    assert features(TableEncoder().fit(frame), frame) == [
        {"size": 1, "open": 1, "shop=7": 1, "wait": 90, "when (Mon)": 1, "when (Jan)": 1}
        | {"when (sin day)": 1, "when (cos half day)": -1},
        {"size": 2.5, "size (gap)": 1, "shop=3": 1, "wait": 60, "wait (gap)": 1, "when (Tue)": 1}
        | {"when (Feb)": 1, "when (cos day)": -1, "when (cos half day)": 1},
        {"size": 4, "open": 1, "wait": 30},
    ]
    assert Encoder.for_stream(frame).kinds == (
        ("number", *["indicator"] * 41, "number", *["calendar"] * 23, *["gap"] * 3)
    )


def test_a_row_is_encoded_by_the_rows_before_it():
    table = {"x": [None, 2, None, 4, None], "c": ["a", "b", "a", "c", "b"]}
    rows = Encoder(infer_schema(read_table(table), False, max_categories=2)).encode(table, True)
    assert rows.X[:, 0].tolist() == [0, 2, 2, 4, 3]
    assert rows.X[:, 1:4].tolist() == [[0, 0, 0], [0, 0, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0]]
    assert rows.X[:, -1].tolist() == [1, 0, 1, 0, 1]
    assert rows.keys[:, 0].tolist() == [GAP_KEY, 2, GAP_KEY, 4, GAP_KEY]
    assert np.unique(rows.keys[:, 1], return_counts=True)[1].max() == 2 == len({*rows.keys[::2, 1]})


@pytest.mark.parametrize("first_gaps", FIRST_GAPS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_what_single_dicts_give(form, first_gaps):
    rows = mixed_rows(first_gaps=first_gaps)
    singles, whole = one_by_one(rows), streamed(FORMS[form](rows))
    assert_same(singles, whole)
    if whole.encoder.names:
        assert whole.encoder.features() == singles[-1].encoder.features()
    assert_same(
        [whole.encoder.encode_one([*row.values()]) for row in rows],
        whole.encoder.encode(FORMS[form](rows)),
    )


@pytest.mark.parametrize("first_gaps", FIRST_GAPS)
@pytest.mark.parametrize("size", [1, 2, 37])
def test_cuts_and_blocks_change_nothing(size, first_gaps, monkeypatch):
    frame = pd.DataFrame(mixed_rows(min(100, 20 * size), first_gaps))
    whole, parts, encoder = streamed(frame), [], Encoder.for_stream(frame[:1])
    for start in range(0, len(frame), size):
        parts.append(encoder.encode(frame[start : start + size], learn=True))
        encoder = parts[-1].encoder
    assert_same(parts, whole)
    assert encoder.export() == whole.encoder.export()
    monkeypatch.setattr(encoding, "_BLOCK_VALUES", 0)
    monkeypatch.setattr(encoding, "_FEWEST_ROWS", size + 6)
    assert_same([streamed(frame)], whole)


def test_a_column_that_begins_with_a_gap_takes_the_kind_of_its_first_value():
    encoder = TableEncoder().partial_fit({"a": None, "b": math.nan, "c": None, "d": None})
    width = encoder.transform({"a": "north"}).shape[1]
    encoder.partial_fit([{"a": "north", "c": 2}, {"b": dt.date(2024, 1, 1)}, {"a": "south"}])
    assert encoder.transform({}).shape[1] == width
    assert features(encoder, {"a": "south", "b": "2024-01-02", "c": 5}) == [
        {"a=south": 1, "c": 5, "d (gap)": 1, "b (Tue)": 1, "b (Jan)": 1}
        | {"b (cos day)": 1, "b (cos half day)": 1}
    ]
    with pytest.raises(InputError, match="'d' began with a gap and has no number at row 1"):
        encoder.partial_fit([{}, {"d": "text"}])
    frame = pl.DataFrame({name: [None, "x"] for name in "abcd"})  # Its types ask for the reserves.
    assert features(TableEncoder().partial_fit(frame), frame)[1] == {
        f"{name}=x": 1 for name in "abcd"
    }


@pytest.mark.parametrize(
    "library", [pd.DataFrame, lambda d: pl.from_arrow(pa.table(d)), pa.table, dict]
)
@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kathmandu", "Australia/Lord_Howe"])
def test_the_calendar_is_local_and_the_time_is_not(library, zone):
    starts = [dt.datetime(2024, *day, tzinfo=dt.timezone.utc) for day in [(4, 6), (10, 26)]]
    instants = [start + n * HOUR / 2 for start in starts for n in range(96)]
    local = [instant.astimezone(ZoneInfo(zone)) for instant in instants]
    rows = streamed(library({"t": local}))
    assert times(rows) == [instant.timestamp() for instant in instants]
    assert_close(rows.X[:, 0], [math.sin((t.hour + t.minute / 60) * math.pi / 12) for t in local])
    assert rows.X[:, 4:11].argmax(1).tolist() == [time.weekday() for time in local]
    for same in (instants, [time.isoformat() for time in instants]):
        assert_close(rows.encoder.encode(library({"t": same})).wall_clock, rows.wall_clock)
    text = streamed({"t": [time.isoformat() for time in local]})
    assert_same([text], rows)


def test_text_is_a_date_a_fraction_or_a_category():
    first = {"day": "31 Jan 2024", "at": "6:00 PM", "size": "2.5", "zip": "02134", "city": "Köln"}
    encoder = TableEncoder().fit(first)
    later = {"day": "2024-01-30", "at": "N/A", "size": "$1,200", "zip": "02134", "city": "Köln"}
    assert features(encoder, later) == [
        {"day (Tue)": 1, "day (Jan)": 1, "day (cos day)": 1, "day (cos half day)": 1}
        | {"size": 1200, "zip=02134": 1, "city=Köln": 1}
    ]


@pytest.mark.parametrize(
    ("first", "later", "value"),
    [
        ("5%", "7.5%", 0.075),
        ("$3", "4", 4),
        ("417", "20", 20),
        ("20", "20.5", 20.5),
        ("1,5", "1.200,25", 1200.25),
        ("12 kg", "3 kg", 3),
        ("true", "FALSE", 0),
        ("1e-05", "n/a", 1e-5),
        ("1 days", "0 days 01:00:00", 3600),
    ],
)
def test_text_that_no_code_looks_like_is_a_quantity(first, later, value):
    assert TableEncoder().fit({"x": first}).transform({"x": later})[0, 0] == pytest.approx(value)


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_a_word_for_a_gap_does_not_make_categories_of_numbers(call):
    table = {"x": ["None", "2", "0.5"], "c": ["None", "brick", "None"]}
    assert features(getattr(TableEncoder(), call)(table), table)[2] == {"x": 0.5, "c=None": 1}


@pytest.mark.skipif(not hasattr(pl, "Int128"), reason="this polars has no 128-bit integers")
def test_fit_takes_numbers_among_words_for_categories_and_wide_integers_for_numbers():
    table = {
        "doors": [2, "many", "many", "many"],
        "n": pl.Series([1, 2, 3, 2**100], dtype=pl.Int128),
    }
    assert features(TableEncoder().fit(table), table)[3] == {"doors=many": 1, "n": 2.0**100}


class Tensor:
    """Like one of PyTorch's that has a gradient, which NumPy cannot read."""

    def __init__(self, values):
        self._values = np.asarray(values)
        self.shape, self.ndim, self.tolist = np.shape(values), np.ndim(values), self._values.tolist

    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("Detach it first.")

    def __getitem__(self, place):
        return Tensor(self._values[place])

    def __len__(self):
        return len(self._values)


def test_a_tensor_is_its_values():
    X = Tensor([[1.0, 2], [3, 4]])
    for table in (X, list(X), {"a": X[:, 0], "b": X[:, 1]}, [{"a": a, "b": b} for a, b in X]):
        assert streamed(table).keys.tolist() == [[1, 2], [3, 4]]
    assert streamed(X).encoder.encode_one(X[1]).keys.tolist() == [[3, 4]]


def test_a_lone_name_that_begins_with_a_digit_is_a_category():
    table = {"class": ["1st", "2nd", "1st"]}
    assert features(TableEncoder().partial_fit(table), table)[1] == {"class=2nd": 1}


def test_a_word_among_numbers_in_text_is_refused():
    with pytest.raises(InputError, match=r"'A12' at row 1.*name it in categorical"):
        TableEncoder().partial_fit({"x": ["417", "A12"]})


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_a_later_date_may_show_the_order_of_day_and_month(call):
    encoder = getattr(TableEncoder(), call)({"t": ["05/08/2024", "29/08/2024"]})
    assert {"t (Mon)", "t (Aug)"} <= features(encoder, {"t": "05/08/2024"})[0].keys()


@pytest.mark.parametrize(
    "text",
    [
        *["2010Q2", "2010-Q2", "2Q2010", "2010M04", "2010-W13-4", "04/2010", "Apr-10", "2010 Apr"],
        *["20100401T000000", "2010-04-01 00", "Thu Apr  1 00:00:00 2010", "2010-04-01 00:00 CEST"],
        *["01.04.2010 00:00 - 01.04.2010 01:00", "01.04.2010 00:00 - 01.04.2010 01:00 (CET)"],
    ],
)
def test_a_period_in_text_is_the_time_that_it_starts(text):
    start = dt.datetime(2010, 4, 1, tzinfo=dt.timezone.utc).timestamp()
    assert times(streamed({"t": text})) == [start]


@pytest.mark.parametrize(("first", "month"), [("31/01/2024", 2), ("01/31/2024", 1)])
def test_the_first_date_may_show_the_order_of_day_and_month(first, month):
    time = times(streamed({"t": [first, "01/02/2024"]}))[1]
    assert dt.datetime.fromtimestamp(time, dt.timezone.utc).month == month


def test_only_blank_text_is_a_gap_among_categories():
    rows = [{"t": "2024-01-01", "c": name} for name in ("NA", "NA", "EU", "NA", " ", "NA")]
    assert_same(one_by_one(rows), streamed(rows))
    table, later = {"c": ["EU", "NA", " "]}, {"c": ["NA", " "]}
    assert features(TableEncoder().fit(table), later) == [{"c=NA": 1}, {}]


def test_categories_and_keys_are_exact():
    table = {"genes": ["AA", "Aa", "aa", "aa.", "aa ", "1", "1.0", "1e0"]}
    assert features(TableEncoder().fit(table), table) == [{f"genes={g}": 1} for g in table["genes"]]
    assert len({*streamed({"key": ["aB3x", "Ab3X"]}, by=["key"]).keys[:, 0]}) == 2


def test_fit_makes_features_for_what_the_table_has():
    days = pd.date_range("2024-01-01", periods=1000)
    frame = pd.DataFrame({"day": days, "store": [f"s{n // 4}" for n in range(1000)], "x": 1.0})
    frame["late"] = [None] * 999 + [2.0]
    names = TableEncoder().fit(frame).get_feature_names_out().tolist()
    assert names[19:] == [
        *(f"store=s{n}" for n in range(250)),
        *(f"store=(spare {n + 1})" for n in range(8)),
        *["store=(shared 1)", "store=(shared 2)", "x", "late", "late (gap)"],
    ]


def test_fit_gives_identifiers_no_feature_and_hashes_very_many_categories():
    table = {"id": [f"u{n}" for n in range(2400)], "zip": [f"z{n // 4}" for n in range(2400)]}
    with pytest.warns(UserWarning, match="'id' has 2,400 different texts in 2,400 rows"):
        X = TableEncoder().fit_transform(table)
    assert (X.shape[1], {*X.sum(axis=1)}) == (610, {1})
    names = TableEncoder().fit({"zip": [f"z{n // 4}" for n in range(9000)]}).get_feature_names_out()
    assert (names[1999], names[-1]) == ("zip=z1999", "zip=(shared 500)")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_keep_their_names_when_a_category_comes(library):
    encoder, model = TableEncoder().set_output(transform=library), kf.ForwardRegressor()
    for shop, sold in [("north", 1), ("south", 5)] * 20:
        row = pd.DataFrame({"shop": [shop]})
        model.partial_fit(encoder.partial_fit(row).transform(row), [sold])
    again = pickle.loads(pickle.dumps(encoder))
    assert model.predict(again.transform(row)) == pytest.approx([5], abs=0.2)


def test_a_category_is_the_same_in_any_type():
    large = 2**60
    encoder = TableEncoder(categorical=["id"]).fit({"id": [3, large, large + 1]})
    for same in (3.0, "3", np.int8(3), Decimal(3), b"3"):
        assert features(encoder, {"id": same}) == [{"id=3": 1}]
    for column in (pd.array([large + 1, None]), pl.Series([large + 1, None])):
        assert features(encoder, {"id": column}) == [{f"id={large + 1}": 1}, {}]
    coded = pa.table({"id": pa.array([5, None, 3]).dictionary_encode()})
    assert features(TableEncoder().fit(coded), coded) == [{"id=5": 1}, {}, {"id=3": 1}]
    assert features(TableEncoder().fit({"id": pd.Categorical([5])}), {"id": 5}) == [{"id=5": 1}]
    array = np.array([[1.5, 4], [2.5, 9]])
    assert features(TableEncoder(categorical=[1]).fit(array), array)[1] == {"x0": 2.5, "x1=9": 1}


def test_identifiers_take_bounded_memory_and_spread_over_the_shared_features():
    encoder = TableEncoder().partial_fit({"id": [f"user {n}" for n in range(100)]})
    size = len(pickle.dumps(encoder))
    later = {"id": [f"user {n}" for n in range(100, 8100)]}
    counts = encoder.partial_fit(later).transform(later).sum(0)
    assert len(pickle.dumps(encoder)) == size
    assert counts[:32].sum() == 0
    assert counts.sum() == 8000
    assert (abs(counts[32:] - 1000) < 120).all()  # Four deviations of a binomial.


def test_the_width_is_modest():
    def width(row):
        return TableEncoder().fit_transform(row).shape[1]

    assert width({f"c{n}": "a" for n in range(8)}) == 160
    assert width({f"c{n}": "a" for n in range(50)}) == 500
    assert width(np.ones((1, 100))) == 116
    names = TableEncoder().fit(np.ones((1, 17))).get_feature_names_out()
    assert names[17:19].tolist() == ["x0 or x16 (gap)", "x1 (gap)"]


def test_learning_takes_memory_that_is_flat_in_the_rows():
    def peak(rows):
        frame = pd.DataFrame({"x": np.ones(rows), "t": np.arange(rows).astype("M8[s]")})
        tracemalloc.start()
        TableEncoder().fit(frame)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(400_000) < 1.2 * peak(80_000)


def flights(months):
    """Delays that depend on the hour and the carrier, and a little on the season."""
    rng = np.random.default_rng(0)
    minutes = np.sort(rng.integers(0, 365 * 1440, 6000))
    when = pd.Timestamp("2013-01-01") + pd.to_timedelta(minutes, unit="m")
    carrier = rng.integers(8, size=len(when))
    season = np.array([0, 0, 0.1, 0.3, 0.1, 0.7, 0.8, 0.1, -1.0, -0.3, -0.4, 0.6])[when.month - 1]
    odds = np.exp(-2.4 + 0.1 * when.hour + 0.1 * carrier + season)
    late = rng.random(len(when)) < odds / (1 + odds)
    frame = pd.DataFrame({"when": when, "carrier": pd.Categorical(carrier)})
    known = when.month <= months
    return frame[known], late[known], frame[~known], late[~known]


@pytest.mark.parametrize("months", [2, 9])
@pytest.mark.parametrize(
    "model", [LogisticRegression(), kf.EdRVFLClassifier(n_layers=1, n_nodes=64, random_state=0)]
)
def test_a_month_not_yet_seen_is_predicted_no_worse_than_without_the_date(model, months):
    X, y, later, truth = flights(months)

    def loss(columns):
        pipeline = make_pipeline(TableEncoder(), copy.deepcopy(model)).fit(X[columns], y)
        return log_loss(truth, pipeline.predict_proba(later[columns]))

    assert loss(["when", "carrier"]) < loss(["carrier"])


GOOD = {"x": 1.0, "t": dt.datetime(2024, 1, 1), "c": "a"}


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("x", "tall", "not a number.*categorical"),
        ("x", math.inf, "infinity"),
        ("x", -1e300, "too large"),
        ("x", 10**400, "infinity"),
        ("x", dt.date(2024, 1, 1), "not a number"),
        ("x", 1j, "a complex"),
        ("c", {"a": 1}, "a dict"),
        ("c", object(), "a object"),
        ("t", "soon", "not a date"),
        ("t", "2024-02-30", "not a date"),
        ("t", 5, "not a date"),
        ("t", "01/02/2024", "day or its month first"),
        ("t", dt.time(5), "has no date"),
        ("t", "2024-01-01T00:00Z", "has a time zone"),
        ("t", np.datetime64("20000-01-01"), "years 1 to 9999"),
    ],
)
def test_a_bad_cell_is_named_and_changes_nothing(column, cell, cause, monkeypatch):
    monkeypatch.setattr(encoding, "_BLOCK_VALUES", 0)
    monkeypatch.setattr(encoding, "_FEWEST_ROWS", 2)
    encoder = TableEncoder().fit(GOOD)
    before, bad = pickle.dumps(encoder), GOOD | {column: cell}
    new = {"x": 9.0, "t": dt.datetime(2024, 5, 1), "c": "b"}
    for X, row in (([new] * 3 + [bad], 3), (new | {column: cell}, 0)):
        for call in (encoder.partial_fit, encoder.transform):
            with pytest.raises(
                InputError, match=f"row {row}, column '{column}'.*{cause}"
            ) as caught:
                call(X)
            assert (caught.value.row, caught.value.column) == (row, column)
    with pytest.raises(InputError, match=cause):
        encoder.fit([new, bad])
    assert pickle.dumps(encoder) == before


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (pd.DataFrame([GOOD]).drop(columns="c"), "lacks the columns 'c'"),
        (pd.DataFrame([GOOD | {"y": 1}]), "unknown columns 'y'"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "x", "c"]), "Two columns are called 'x'"),
        (pl.DataFrame([GOOD | {"c": [1]}]), "row 0, column 'c', which is a list"),
        (pd.DataFrame([GOOD, GOOD | {"x": -np.inf}]), "row 1, column 'x', which is infinity"),
        ({"x": 1, "cc": "a"}, "unknown columns 'cc'"),
        ({"x": [1, 2], "t": [None], "c": ["a", "b"]}, "1 values in column 't', but 2"),
        ({"x": [1, 2], "t": None, "c": ["a", "b"]}, "a single value in column 't'"),
        ([GOOD, [1, 2, 3]], "a list at row 1"),
        ([[1, None, "a"], [1]], "1 values at row 1"),
        ([[1, 2]], "2 features, but TableEncoder is expecting 3"),
        ([1, 2, 3], "must be 2-d"),
    ],
)
def test_a_table_of_the_wrong_shape_is_refused(X, cause):
    with pytest.raises(InputError, match=cause):
        TableEncoder().fit(GOOD).transform(X)


def test_columns_are_matched_by_name():
    encoder = TableEncoder().fit({"wind speed": 1, "a": 2, "A": 3})
    assert features(encoder, pd.DataFrame({"A": [4], "Wind_Speed": [5], "a": [6]})) == [
        {"wind speed": 5, "a": 6, "A": 4}
    ]
    assert encoder.transform(pd.DataFrame(columns=["a", "A", "wind speed"])).shape == (0, 6)


def test_the_time_may_be_named_an_index_or_a_number():
    days = pd.date_range("2024-01-01", periods=2, name="day")
    frame = pd.DataFrame({"born": days - pd.Timedelta(days=9), "step": [7, 8]}, days)
    assert times(streamed(frame)) == [1_703_289_600, 1_703_376_000]
    assert times(streamed(frame, time="day")) == [1_704_067_200, 1_704_153_600]
    rows = streamed(frame, time="step")
    assert (times(rows), {*rows.wall_clock}, rows.X.shape) == ([7, 8], {GAP_KEY}, (2, 23))
    for cell in ("north", None):
        with pytest.raises(InputError, match="time='t' must name a column of times or numbers"):
            streamed({"t": cell}, time="t")


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"categorical": ["z"]}, "categorical names 'z', but X has the columns"),
        ({"categorical": [1.5]}, "categorical must be"),
        ({"max_categories": 0}, "max_categories must be"),
    ],
)
def test_a_bad_parameter_is_refused(parameters, cause):
    with pytest.raises(InputError, match=cause):
        TableEncoder(**parameters).fit(GOOD)


def test_a_parameter_cannot_change_mid_stream():
    with pytest.raises(InputError, match="max_categories changed from None to 3"):
        TableEncoder().fit(GOOD).set_params(max_categories=3).partial_fit(GOOD)


@pytest.mark.parametrize("first_gaps", FIRST_GAPS)
def test_it_goes_on_alike_after_a_pickle_or_a_checkpoint(first_gaps, tmp_path):
    rows = mixed_rows(first_gaps=first_gaps)
    expected = TableEncoder(categorical=["count"]).partial_fit(rows).transform(rows)
    for count in (0, 1, 20):
        encoder = TableEncoder(categorical=["count"])
        for row in rows[:count]:
            encoder.partial_fit(row)
        encoder.save(tmp_path / "encoder.kf")
        for again in (kf.load(tmp_path / "encoder.kf"), pickle.loads(pickle.dumps(encoder))):
            assert np.array_equal(again.partial_fit(rows[count:]).transform(rows), expected)


@pytest.mark.parametrize(
    ("place", "change"),
    [
        (0, {"total": "1"}),
        (0, {"count": -1}),
        (0, {"total": math.inf}),
        (0, {"name": "c"}),
        (1, {"zone": "../x"}),
        (1, {"kind": "other"}),
        (2, {"slots": 0}),
        (2, {"shared": 10**12}),
        (None, {"time": "c"}),
        (None, {"moved": ["c"]}),
        (None, {"reserves": 10**12}),
        (None, {"owners": [0]}),
        (1, {"trend": [0.0, 0.0]}),
        (None, {"spelling": {"decimal": "["}}),
    ],
)
def test_a_damaged_checkpoint_is_refused(place, change, tmp_path):
    saved = streamed(GOOD).encoder.export()
    (saved if place is None else saved["columns"][place]).update(change)
    state = TableEncoder().fit(GOOD)._state.export() | Saved({"encoder": saved})
    checkpoint.write(
        tmp_path / "bad.kf",
        checkpoint.encode(Record("TableEncoder", TableEncoder().get_params(), state)),
    )
    with pytest.raises(InputError, match=r"description of the columns is damaged|zone"):
        kf.load(tmp_path / "bad.kf")


@estimator_checks.parametrize_with_checks([TableEncoder()])
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


def test_it_names_its_features_as_scikit_learn_expects():
    estimator_checks.check_transformer_get_feature_names_out("TableEncoder", TableEncoder())
    estimator_checks.check_transformer_get_feature_names_out_pandas("TableEncoder", TableEncoder())
    frame = pd.DataFrame({"x": [1.0, None]}, index=[5, 6])
    found = TableEncoder().set_output(transform="pandas").fit_transform(frame)
    assert found.to_dict("index")[6] == {"x": 1, "x (gap)": 1}


def test_pandas_needs_no_pyarrow():
    program = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd, kforward as kf
frame = pd.DataFrame({"t": pd.date_range("2024", periods=2, tz="UTC"), "c": ["a", None]})
frame["text"] = frame["t"].astype(str)
assert kf.preprocessing.TableEncoder().fit_transform(frame).sum() == 17
"""
    subprocess.run([sys.executable, "-c", program], check=True)

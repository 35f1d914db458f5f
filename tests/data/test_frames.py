"""Nulls, categories and chunks mean the same in pandas, polars and Arrow."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_close, linear_data, snapshot
from hypothesis import given, settings
from hypothesis import strategies as st

import kforward as kf

ROWS = 12
KINDS = ["float", "single", "int", "bool", "coded", "digits", "null"]
NUMBERS = ["float", "single", "int", "bool", "null"]


def arrow_column(kind, values, cut):
    """Each chunk has a dictionary of its own."""
    types = {"float": pa.float64(), "single": pa.float32(), "bool": pa.bool_(), "null": pa.null()}
    if kind in ("bool", "digits"):
        values = [v if v is None else bool(v) if kind == "bool" else str(v) for v in values]
    kind_type = pa.string() if kind == "digits" else types.get(kind, pa.int64())
    chunks = [pa.array(part, kind_type) for part in (values[:cut], values[cut:])]
    coded = kind in ("coded", "digits")
    return pa.chunked_array([chunk.dictionary_encode() if coded else chunk for chunk in chunks])


@st.composite
def columns(draw, kinds=KINDS):
    """An Arrow column, and the numbers that it stands for."""
    kind = draw(st.sampled_from(kinds))
    cell = st.integers(0, 1 if kind == "bool" else 3)
    values = draw(st.lists(cell, min_size=ROWS, max_size=ROWS))
    for gap in (
        range(ROWS) if kind == "null" else draw(st.sets(st.integers(2, ROWS - 1), max_size=2))
    ):
        values[gap] = None
    return arrow_column(kind, values, draw(st.integers(0, ROWS))), np.array(values, float)


NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.float64(): pd.Float64Dtype(),
}
FORMS = [
    lambda table: table,
    lambda table: table.combine_chunks().to_batches()[0],
    lambda table: pl.from_arrow(table, rechunk=False),
    lambda table: table.to_pandas(),
    lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
]


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(columns(NUMBERS), columns(NUMBERS), columns(KINDS[:-1]), columns(KINDS[:-1]), st.booleans())
def test_every_library_gives_the_result_of_the_plain_numbers(a, b, y, w, classifies):
    def result(X, y, weights):
        kind = kf.ForwardClassifier if classifies else kf.ForwardRegressor
        model = kind(on_missing="skip")
        answers = model.prequential(X, y, weights)
        if classifies:
            answers = [-1 if label in (None, "") else int(label) for label in answers]
        return np.array(answers, float), getattr(model, "n_samples_seen_", 0)

    expected = result(np.column_stack([a[1], b[1]]), y[1], w[1])
    inputs, others = pa.table({"a": a[0], "b": b[0]}), pa.table({"y": y[0], "w": w[0]})
    for form in FORMS:
        answers, learned = result(form(inputs), form(others)["y"], form(others)["w"])
        np.testing.assert_allclose(answers, expected[0], atol=1e-12)
        assert learned == expected[1]


@pytest.mark.parametrize("form", [lambda frame: frame, pa.Table.from_pandas])
def test_a_null_among_categories_is_missing(form):
    X = form(pd.DataFrame({"a": pd.Categorical([1, None, 2] * 2)}))
    with pytest.raises(ValueError, match=r"NaN.* row 1, column 'a'"):
        kf.ForwardRegressor().fit(X, np.arange(6))


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("form", [lambda array: array, lambda array: pa.table({"y": array})])
@pytest.mark.parametrize("kind", [kf.ForwardClassifier, kf.ForwardRegressor])
def test_a_null_among_encoded_targets_is_missing(kind, form):
    y = form(pa.array([1, None, 2]).dictionary_encode())
    with pytest.raises(ValueError, match="at row 1"):
        kind().fit(np.eye(3), y)


@pytest.mark.parametrize("form", FORMS)
def test_a_model_of_numbers_refuses_text_by_its_columns_name(form):
    X = form(pa.table({"size": [1.0, 2.0], "city": ["3", "Oslo"]}))
    with pytest.raises(ValueError, match="'Oslo' at row 1, column 'city'") as caught:
        kf.ForwardRegressor().fit(np.eye(2), [1, 2]).partial_fit(X, [1, 2])
    assert (caught.value.row, caught.value.column) == (1, "city")


def test_text_in_one_row_is_refused_by_its_key():
    with pytest.raises(ValueError, match="'Oslo' at row 0, column 'city'"):
        kf.ForwardRegressor().learn_one([1, 2], 1).learn_one({"size": 1, "city": "Oslo"}, 1)


@pytest.mark.parametrize("names", [["column_names", "b"], ["columns", "keys"], ["shape", "items"]])
def test_a_column_may_be_named_like_an_attribute(names):
    X, y = linear_data(d=2)
    frame = pd.DataFrame(X, columns=names)
    model = kf.ForwardRegressor().fit(frame, y)
    assert model.feature_names_in_.tolist() == names
    expected = kf.ForwardRegressor().fit(X, y).predict(X)
    assert_close(model.predict(frame[names[::-1]]), expected)
    assert_close(model.predict_one(frame[names[::-1]].iloc[0]), expected[0])


def test_a_lazy_frame_is_told_to_collect():
    X, y = linear_data(d=1)
    model = kf.ForwardRegressor().fit(X, y)
    before = snapshot(model)
    for call in (model.fit, model.partial_fit, lambda X, y: model.predict(X)):
        with pytest.raises(TypeError, match=r"X\.collect\(\)"):
            call(pl.LazyFrame({"a": X[:, 0]}), y)
    assert snapshot(model) == before


@pytest.mark.parametrize(
    "model",
    [kf.ForwardRegressor(), kf.EdRVFLClassifier(n_nodes=8), kf.SparseGPRegressor(4, n_passes=1)],
    ids=repr,
)
def test_an_empty_partition_gets_an_empty_answer(model):
    frame = pd.DataFrame(linear_data(d=2)[0], columns=["a", "b"])
    model.fit(frame, np.arange(len(frame)) % 3)
    parts = dd.from_pandas(frame.assign(row=range(len(frame))), npartitions=4)
    late = parts[parts.row >= 70][["a", "b"]]
    answers = late.map_partitions(model.predict).compute(scheduler="sync")
    assert_close(answers, model.predict(frame[70:]))
    if hasattr(model, "classes_"):
        assert model.predict_proba(frame[:0]).shape == (0, 3)
        assert model.decision_function(frame[:0]).shape == (0, 3)
    else:
        assert np.shape(model.predict(frame[:0], return_std=True)) == (2, 0)


@pytest.mark.parametrize("dtype", ["Int128", "UInt128"])
@pytest.mark.parametrize("scale", [1, 2**70])
def test_integers_that_numpy_lacks_are_read(dtype, scale):
    if not hasattr(pl, dtype):
        pytest.skip("This polars lacks the type.")
    numbers = [scale * n for n in (0, 1, 2, 1, 0, 2, 2, 1)]
    column = pl.Series("a", numbers, getattr(pl, dtype))
    X, y = np.array(numbers, float)[:, None], np.arange(8.0)
    expected = kf.ForwardRegressor().fit(X, y)
    assert_close(kf.ForwardRegressor().fit(column.to_frame(), y).coef_, expected.coef_)
    assert_close(kf.ForwardRegressor().fit(X, column).coef_, expected.fit(X, X[:, 0]).coef_)
    assert kf.ForwardClassifier().fit(y[:, None], column).classes_.tolist() == sorted({*numbers})
    encoded = kf.preprocessing.TableEncoder().fit_transform(column.to_frame())
    assert_close(encoded[:, 0], X[:, 0])
    assert kf.StreamRegressor().fit(column.to_frame(), y).n_samples_seen_ == 8
    with_gap = column.clone().scatter(3, None).to_frame()
    assert kf.ForwardRegressor(on_missing="skip").fit(with_gap, y).n_samples_seen_ == 7
    assert kf.rolling(y, y, None, by=column).n_rows.tolist() == [1, 1, 1, 2, 2, 2, 3, 3]
    np.testing.assert_array_equal(kf.rolling(column, y, 4).coef, kf.rolling(X, y, 4).coef)

"""Every kind of table is read alike, and bad input changes nothing."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, linear_data, snapshot
from scipy import sparse

import kforward as kf

NAMES = list("abcde")


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"x" + X.tobytes(), offset=1).reshape(X.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(">f8"),
    **{str(t): lambda X, t=t: X.astype(t) for t in ("f2", "f4", "g", "i1", "i8", "O")},
    "masked": np.ma.masked_array,
    "list": np.ndarray.tolist,
    "tuple": lambda X: tuple(map(tuple, X)),
    "pandas": pd.DataFrame,
    "pandas nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype(
        {"a": "Int64", "b": "Float32"}
    ),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
    **{kind.__name__: kind for kind in (sparse.csr_matrix, sparse.csc_array, sparse.coo_array)},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(form):
    X, y = linear_data(300)
    X = np.round(3 * X)  # Exact in every type.
    expected, model = kf.ForwardRegressor(), kf.ForwardRegressor()
    table = FORMS[form](X)
    np.testing.assert_array_equal(model.prequential(table, y), expected.prequential(X, y))
    np.testing.assert_array_equal(model.predict(table, table), expected.predict(X, X))


@pytest.mark.parametrize("form", [list, pd.Series, pl.Series, np.float32, read_only])
def test_forms_of_targets_and_weights(form):
    X, y = linear_data()
    y, w = np.round(y), np.round(np.abs(X[:, 0]) + 1)
    expected = kf.ForwardRegressor().prequential(X, y, w)
    np.testing.assert_array_equal(kf.ForwardRegressor().prequential(X, form(y), form(w)), expected)


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        np.float32,
        np.int64,
        np.ndarray.tolist,
        np.atleast_2d,
        sparse.csr_matrix,
        lambda x: np.repeat(x, 2)[::2],
        lambda x: dict(reversed(list(zip(NAMES, x, strict=True)))),
        lambda x: pd.Series(x, NAMES)[::-1],
    ],
)
def test_forms_of_one_row(form):
    X, y = linear_data()
    X = np.round(X)
    model = kf.ForwardRegressor(1.0).fit(pd.DataFrame(X[1:], columns=NAMES), y[1:])
    assert_close(model.predict_one(form(X[0])), model.predict(X[:1])[0])
    assert_close(model.learn_one(form(X[0]), y[0]).coef_, kf.ForwardRegressor(1.0).fit(X, y).coef_)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_dataframes_are_matched_by_name(frame):
    X, Y = linear_data(m=2)
    inputs, targets = frame(dict(zip(NAMES, X.T, strict=True))), frame({"u": Y[:, 0], "v": Y[:, 1]})
    model = kf.ForwardRegressor(1.0).fit(inputs[:60], targets[:60])
    model.partial_fit(inputs[NAMES[::-1]][60:], targets[["v", "u"]][60:])
    assert list(model.feature_names_in_) == NAMES
    assert_close(model.predict(inputs[NAMES[::-1]]), kf.ForwardRegressor(1.0).fit(X, Y).predict(X))
    with pytest.raises(ValueError, match=r"lacks the columns \['e'\] and has the unknown.*'z'"):
        model.predict(frame(dict(zip("abcdz", X.T, strict=True))))


def spoiled(array, index, value):
    array = np.array(array, dtype=float if isinstance(value, float) else object)
    array[index] = value
    return array


X, y = linear_data(400)
w = np.ones(400)
BAD_CALLS = [
    ((spoiled(X, (301, 2), np.nan), y), r"X has NaN.* row 301, column 2.*on_missing='skip'"),
    ((spoiled(X, (7, 0), -np.inf), y), r"X has infinity at row 7, column 0"),
    ((spoiled(X, (7, 0), 1e200), y), r"X has 1e\+200 at row 7.*Scale it"),
    ((spoiled(X, (7, 0), 10**400), y), r"X has infinity at row 7"),
    ((spoiled(X, (5, 1), "high"), y), r"X has 'high' at row 5, column 1.*encodes text"),
    ((pd.DataFrame(spoiled(X, (5, 1), pd.NA)), y), r"X has NaN.* row 5"),
    ((np.ma.masked_equal(X, X[9, 3]), y), r"X has NaN.* row 9, column 3"),
    ((sparse.csr_matrix(spoiled(X, (9, 3), np.nan)), y), r"X has NaN.* row 9, column 3"),
    ((X, pd.Series(pd.Timestamp(0), range(len(X)))), "y has dates"),
    ((X + 1j, y), "Complex data"),
    (([[1] * 5, [1] * 4], [1, 2]), r"X has 4 values at row 1"),
    ((X[0], y[:5]), r"X must be 2-d.*Reshape"),
    ((X[:0], y[:0]), r"X has no rows"),
    (([], []), r"X has no rows"),
    ((X[:3], [1, None, 3]), r"y has NaN.* row 1\."),
    ((X[:3], pl.Series([1, None, 3])), r"y has NaN.* row 1\."),
    ((X, y[:-1]), r"y has 399 rows, but X has 400"),
    ((X, None), r"y is None"),
    ((X, y, spoiled(w, 8, -1.0)), r"sample_weight has -1 at row 8"),
    ((X, y, spoiled(w, 8, np.nan)), r"sample_weight has NaN.* row 8"),
    ((X, y, w[1:]), r"sample_weight has 399 rows"),
]
BAD_CONTINUATIONS = [
    ((X[:, :4], y), r"X has 4 features, but .* is expecting 5"),
    ((X, np.c_[y, y]), r"y has 2 targets, but the model has learned 1"),
]


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [(method, *call) for method in ("fit", "partial_fit", "prequential") for call in BAD_CALLS]
    + [("partial_fit", *call) for call in BAD_CONTINUATIONS],
)
def test_bad_input_is_named_and_changes_nothing(method, arguments, message):
    model = kf.ForwardRegressor().fit(X, y)
    before = snapshot(model)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(*arguments)
    assert snapshot(model) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoiled(X[0], 2, np.nan), 1.0), "NaN.*column 2"),
        (([1, 2, None, 4, 5], 1.0), "NaN.*column 2"),
        ((X[0, :4], 1.0), "has 4 features"),
        ((X[:2], 1.0), "must be one row"),
        ((X[0], np.inf), "y has infinity"),
        ((X[0], None), "y has NaN"),
        ((X[0], [1.0, 2.0]), "y has 2 targets"),
        ((X[0], 1.0, -2), "sample_weight has -2"),
    ],
)
def test_a_bad_single_row_changes_nothing(arguments, message):
    model = kf.ForwardRegressor().fit(X, y)
    before = snapshot(model)
    with pytest.raises(ValueError, match=message):
        model.learn_one(*arguments)
    assert snapshot(model) == before


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("b", [1, 4])
def test_skipped_rows_keep_their_place(form, b):
    dirty = form(spoiled(spoiled(X, (0, 1), np.nan), (30, 4), np.inf))
    good = ~np.isin(np.arange(400), [0, 5, 30, 77])
    clean = kf.ForwardRegressor(batch_size=b)
    model = kf.ForwardRegressor(batch_size=b, on_missing="skip")
    predictions = model.prequential(dirty, spoiled(y, 5, None), spoiled(w, 77, np.nan))
    assert np.isnan(predictions[~good]).all()
    np.testing.assert_array_equal(predictions[good], clean.prequential(X[good], y[good]))
    assert model.n_samples_seen_ == 396
    assert np.flatnonzero(np.isnan(model.predict(dirty, dirty))).tolist() == [0, 30]
    assert np.isnan(model.predict_one([np.nan] * 5))
    assert model.learn_one(X[0], None).n_samples_seen_ == 396


def test_a_call_of_only_skipped_rows():
    model = kf.ForwardRegressor(on_missing="skip")
    assert np.isnan(model.prequential([[np.nan]], [1.0], return_k=True)).all()
    assert not hasattr(model, "coef_")
    with pytest.raises(ValueError, match="nothing to fit"):
        model.fit([[np.nan]], [1.0])


def test_a_width_that_cannot_fit_is_refused_before_allocating():
    wide = sparse.csr_matrix((2, 5_000_000))
    with pytest.raises(ValueError, match=r"5,000,000.*GiB.*fewer columns"):
        kf.ForwardRegressor().fit(wide, [0, 1])
    with pytest.raises(MemoryError, match="fewer columns or nodes"):
        kf.EdRVFLRegressor(n_nodes=10**7).learn_one([1.0], 1.0)

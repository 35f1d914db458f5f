"""The encoder that grows, against pandas' indicators."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close

import kforward as kf
from kforward._base.errors import InputError
from kforward._table.encoding import Encoder


def table(count=120, gaps=True):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "shop": [f"s{rng.integers(1 + n // 3)}" for n in range(count)],
            "x": rng.normal(size=count),
            "genes": rng.choice(["AA", "Aa", "aa"], count),
            "day": pd.date_range("2024-01-20", periods=count),
        }
    )
    if gaps:
        frame.loc[[17, 50], "x"] = np.nan
        frame["late"] = [None] * 9 + [*rng.choice(["p", "q", None], count - 9)]
        frame["then"] = [None] * 30 + [*frame.day[30:]]
    return frame


def named(encoder, X):
    return pd.DataFrame(X, columns=encoder.features())


def learned(frame):
    return Encoder.begin(frame).encode(frame, learn=True)


def test_fit_has_a_feature_for_each_category_and_no_other():
    frame = table()[["shop", "x", "genes"]]
    found = Encoder.fit(frame)
    expected = pd.get_dummies(frame.fillna({"x": frame.x.mean()}), prefix_sep="=", dtype=float)
    expected["x (gap)"] = frame.x.isna() * 1.0
    pd.testing.assert_frame_equal(named(found.encoder, found.X), expected, check_like=True)
    assert found.encoder.features()[-5:-3] == ["x", "x (gap)"]


@pytest.mark.parametrize("size", [1, 7, "dicts"])
def test_new_features_come_last_however_the_rows_are_cut(size):
    whole, encoder, parts = learned(frame := table()), Encoder.begin(frame), []
    for start in range(0, len(frame), step := 1 if size == "dicts" else size):
        rows = frame[start : start + step]
        if size == "dicts":
            X, _, _, encoder = encoder.encode_one(rows.to_dict("records")[0], learn=True)
        else:
            X, _, _, encoder = encoder.encode(rows, learn=True)
        parts.append(np.pad(X, [(0, 0), (0, whole.encoder.width - X.shape[1])]))
    assert_close(np.vstack(parts), whole.X)
    assert encoder.export() == Encoder.restore(encoder.export()).export()
    assert encoder.features() == whole.encoder.features()
    assert encoder.schema.counts == np.count_nonzero(whole.X, axis=0).tolist()
    found = named(encoder, whole.X)
    assert_close(found["x"][[17, 50]], frame.x.expanding().mean()[[17, 50]])
    assert_close(found["late=q"], frame.late == "q")
    assert_close(found["then (Mar)"], frame.day.dt.month == 3)


def test_a_row_that_is_not_learned_adds_nothing():
    rows = {"c": ["a", "b", "c", "d"], "x": [1, None, 3, 5]}
    encoder = Encoder.begin(rows)
    found = encoder.encode(rows, True, fill=False, rows=np.array([1, 1, 0, 1], bool))
    assert found.encoder.features() == ["c=a", "x", "c=d"]
    np.testing.assert_array_equal(found.X, [[1, 1, 0], [np.nan] * 3, [0, 3, 0], [0, 5, 1]])
    with pytest.raises(InputError, match=r"gap .* at row 1, column 'x'.*on_missing='fill'"):
        encoder.encode(rows, fill=None)


@pytest.mark.parametrize("size", [1, 200])
def test_gaps_before_the_first_value_do_not_bend_the_slope(size):
    x = np.random.default_rng(0).normal(1000, 5, 200)
    frame, model = pd.DataFrame({"x": x}), kf.ForwardRegressor(on_missing="fill")
    frame.loc[[0, 1, 50, 90], "x"] = np.nan
    for start in range(0, 200, size):
        model.partial_fit(frame[start : start + size], 2 * x[start : start + size])
    assert model.predict({"x": [990, 1010]}) == pytest.approx([1980, 2020], abs=1)


def test_merging_gives_the_union():
    frame = table()
    first, second = learned(frame[:25]).encoder, learned(frame[25:][::-1]).encoder
    both, whole = first.merged(second), learned(frame).encoder
    found, expected = (named(each, each.encode(frame).X) for each in (both, whole))
    pd.testing.assert_frame_equal(found, expected, check_like=True)
    places = both.places_in(second)
    assert [second.features()[p] for p in places if p >= 0] == [
        name for name in both.features() if name in second.features()
    ]
    with pytest.raises(InputError, match="different features of 'x'"):
        first.merged(learned(frame.assign(x="text")).encoder)


def test_a_category_leaves_with_its_last_row():
    frame = table(gaps=False)
    gone = (frame.shop == "s0") | (frame.day.dt.month == 2)
    before = learned(frame).encoder
    after, never = before.without(frame[gone]), learned(frame[~gone]).encoder
    assert "s0" not in str(after.export())
    later = frame.assign(x=np.nan)
    found, expected = (named(each, each.encode(later).X) for each in (after, never))
    pd.testing.assert_frame_equal(found, expected, check_like=True)
    assert [before.features()[p] for p in after.places_in(before)] == after.features()
    with pytest.raises(InputError, match="'shop' has 's0' in more rows than were learned"):
        after.without(frame[:1])
    with pytest.raises(InputError, match="'x' has a gap"):
        after.without(later[~gone])
    assert after.without(frame[~gone]).width == Encoder.begin(frame).width


def test_an_unlearned_category_may_leave_its_feature_behind():
    after = learned({"c": [*"abcb"]}).encoder.without({"c": [*"ac"]}, narrows=False)
    found = after.encode({"c": [*"ba"]}, learn=True)
    assert found.encoder.features() == ["c=(unlearned 1)", "c=b", "c=(unlearned 3)", "c=a"]
    assert found.X.tolist() == [[0, 1, 0, 0], [0, 0, 0, 1]]
    assert found.encoder.places_in(after) == [0, 1, 2, -1]


def test_the_limits_are_named():
    with pytest.raises(InputError, match="'c' passes the limit of 2,000 categories with 'v2000'"):
        learned({"c": [f"v{n}" for n in range(2001)]})
    with pytest.raises(InputError, match="need 4,500 features, and the limit is 4,096"):
        learned({name: [f"v{n}" for n in range(1500)] for name in "abc"})

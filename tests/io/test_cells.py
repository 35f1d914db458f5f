"""Numbers and dates as people write them."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

from kforward._io import dates, numbers
from kforward._table.words import Spelling


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("1,234.5", ".", 1234.5),
        ("12,34,567", ".", 1234567),
        ("1'234.5", ".", 1234.5),
        ("-1.234,5 €", ",", -1234.5),
        ("3.5-", ".", -3.5),
        ("12.5 %", ".", 0.125),
        ("１２", ".", 12),
        ("TRUE", ".", 1),
        ("1,5", ".", None),
        ("1.5", ",", None),
        ("1.2.3", ".", None),
        ("3-4", ".", None),
        ("12 kg", ".", None),
        ("(3", ".", None),
        ("inf", ".", None),
        ("1e300", ".", None),
    ],
)
def test_numbers(text, mark, value):
    values, unreadable = numbers.read_numbers(pa.array([text, "7"]), mark, "", Spelling())
    np.testing.assert_array_equal(values, [np.nan if value is None else value, 7])
    assert unreadable.tolist() == [value is None, False]


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2024-03-05 13:45:10.5", "2024-03-05T13:45:10.500+00:00"),
        ("2024-03-05T13:45:10-05:30", "2024-03-05T13:45:10-05:30"),
        ("2024/3/5 13:45 +0100", "2024-03-05T13:45+01:00"),
        ("5/3/24 12:05 AM", "2024-03-05T00:05+00:00"),
        ("Mar 5, 2024 1:45 p.m.", "2024-03-05T13:45+00:00"),
        ("Tue, 05 Mar 2024 13:45:10 GMT", "2024-03-05T13:45:10+00:00"),
        ("5-Mar-99", "1999-03-05T00:00+00:00"),
        ("2024-03", "2024-03-01T00:00+00:00"),
        ("13:45", "1970-01-01T13:45+00:00"),
        ("45356.5", "2024-03-05T12:00+00:00"),
        ("1709640000", "2024-03-05T12:00+00:00"),
        ("1709640000000", "2024-03-05T12:00+00:00"),
        *[(text, "2010-04-01T00:00+00:00") for text in ("2010Q2", "2010-Q2", "Q2 2010", "2010M04")],
        ("2020-W02", "2020-01-06T00:00+00:00"),
        ("2020-W01-3", "2020-01-01T00:00+00:00"),
        ("01.05.2023 00:00 - 01.05.2023 01:00", "2023-05-01T00:00+00:00"),
        ("2024-01-01/2024-01-07", "2024-01-01T00:00+00:00"),
        ("2021-W53", None),
        ("10 - 20", None),
        ("30/02/2024", None),
        ("2024-03-05 25:00", None),
    ],
)
def test_dates(text, moment):
    seconds = datetime.fromisoformat(moment).timestamp() if moment else np.nan
    for cells in ([text], [text, "n/a"]):  # Arrow reads the first, if it can, but not the second.
        times, unreadable = dates.read_times(pa.array(cells), lambda: "day-first", Spelling())
        np.testing.assert_array_equal(times.seconds[0], seconds)
        assert unreadable.sum() == (moment is None)


def test_each_time_keeps_its_own_offset():
    texts = ["2024-03-05T13:45:10" + zone for zone in ("Z", "+01:00", "-0530", "+02", ".5Z")]
    for cells in (texts, [*texts, "n/a"]):
        offsets = dates.read_times(pa.array(cells), lambda: None, Spelling())[0].offsets
        assert offsets[:5].tolist() == [0, 3600, -19800, 7200, 0]

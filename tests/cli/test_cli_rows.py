"""Every row is learned or skipped with a reason, and every guess is certain or told."""

import os
import sys
import threading
from datetime import date, timedelta

import numpy as np
import pytest
from cli_helpers import as_text, refused, run, write
from helpers import assert_close

import kforward as kf
from kforward._cli import output
from kforward._io import source
from kforward._table import inference


@pytest.fixture(autouse=True, params=[2**20, 29], ids=["whole", "in chunks"])
def _in_an_empty_folder(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(source, "CHUNK_BYTES", request.param)
    monkeypatch.setattr("kforward._io.dialect.HEAD_RECORDS", 12)


ROWS = [["ab"[n % 2], n, n * 7 % 11 + 100.5] for n in range(30)]
SHOP = as_text([["kind", "x", "y"], *ROWS])
X_SUM, Y_SUM = 435, sum(row[2] for row in ROWS)


def result(content, *options):
    found = run("learn", write(content), "--target", "y", "--json", *options).json
    assert found["rows"]["read"] == found["rows"]["learned"] + sum(found["skipped_rows"].values())
    return found | {"notes": " ".join(found["notes"])}


def predictions(content, *options):
    outcome = run("learn", write(content), "--target", "y", "--predictions", "-", *options)
    return outcome.column("prediction")


def model_of(content, *options):
    assert run("learn", write(content), "--target", "y", "--model", "m.kf", *options).status == 0


def predicted(content):
    return run("predict", write(content), "--model", "m.kf").column("prediction")


def test_each_skip_has_its_reason():
    text = SHOP + f",,\n#a,was 20,10039.5\nb,,\nTotal,{X_SUM},{Y_SUM}\nSource: shop,,\na,,3.5\n"
    reasons = ["empty", "comment", "total", "footer", "no_target", "missing_input"]
    found = result(text.replace("b,,\n", "b,0,\n"), "--on-missing", "skip")
    assert found["skipped_rows"] == dict.fromkeys(reasons, 1)
    assert found["rows"] == {"read": 36, "learned": 30, "skipped": 6, "scored": 29}
    report = run("learn", write(SHOP + ",,\na,1,\n"), "--target", "y").out
    assert "30 learned, 2 skipped (1 empty, 1 no target)" in report


@pytest.mark.parametrize("sample", [10_000, 12])
@pytest.mark.parametrize(
    "ending",
    [
        f"Total,{X_SUM},{Y_SUM}\nSource: shop,,\n",
        f"Total (all),{X_SUM},{Y_SUM}\n",
        f'GRAND TOTAL:,14.5,"{Y_SUM:,.0f}"\n,,\n',
        f"Итого,,{Y_SUM + 1}\n",
        f",Sum,{Y_SUM}\n",
        f"All shops,{X_SUM},{Y_SUM}\n",
        f",{X_SUM},{Y_SUM}\n",
    ],
)
def test_a_row_that_adds_up_is_a_total(ending, sample, monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", sample)
    found, clean = result(SHOP + ending, "--on-missing", "raise"), result(SHOP)
    assert (found["scores"], found["columns"]) == (pytest.approx(clean["scores"]), clean["columns"])
    assert found["skipped_rows"]["total"] == 1
    assert "--totals keep" in found["notes"]
    assert "total" not in result(SHOP + ending, "--totals", "keep")["skipped_rows"]


def test_a_total_of_classes_and_a_total_that_nothing_can_prove():
    assert result("k,y\n" + "a,0\nb,1\n" * 10 + "Total,10\n")["skipped_rows"] == {"total": 1}
    assert "--totals skip" in result("k,y\n" + "a,u\nb,v\n" * 10 + "Total,all\n")["notes"]


def test_empty_rows_take_nothing_from_a_limit():
    assert result(SHOP.replace("b,3,", ",,\nb,3,"), "--max-rows", 9)["rows"]["learned"] == 9


def test_subtotals():
    text = "k,x,y\na,1,2.5\nb,2,4\nSubtotal,3,6.5\na,4,1\nb,5,2\nSubtotal,9,3\nTotal,12,9.5\n"
    assert result(text)["skipped_rows"] == {"total": 3}


@pytest.mark.parametrize("label", ["sum", "total"])
def test_a_row_that_is_only_called_a_total_is_learned(label):
    text = f"{SHOP}{label},31,104.5\n"
    assert result(text)["rows"]["learned"] == 31
    assert "line 32 is called a total but does not add up" in result(text)["notes"]
    assert result(text, "--totals", "skip")["rows"]["learned"] == 30
    assert result(f"k,x,y\na,1,1.5\nb,2,2.5\n{label},3,9\n")["rows"]["learned"] == 3


@pytest.mark.parametrize(
    "rows",
    [
        [["a", 25 * (n in (4, 15)), 49.5 * (n in (4, 15))] for n in range(30)],
        [["a", x, 1.5 * x] for x in [20, -20] * 6 + [20, 20]],
        [["a", 2**n, 3 * 2**n] for n in range(40)],
        [["Total Recall" if n == 12 else "a", int(n in (3, 12)), n + 0.5] for n in range(30)],
    ],
    ids=["among zeros", "mixed signs", "doubling", "a title"],
)
def test_a_row_that_adds_up_by_chance_is_learned(rows):
    assert result([["kind", "x", "y"], *rows])["rows"]["learned"] == len(rows)


def test_statistics_below_a_total():
    found = result(f"{SHOP}Total,{X_SUM},{Y_SUM}\nAverage,14.5,105.4\nMax.,29,110.5\n")
    assert found["skipped_rows"] == {"total": 1, "footer": 2}
    assert result(f"{SHOP}average,14.5,105.4\n")["skipped_rows"] == {}


def test_comments_among_the_data():
    text = SHOP.replace("b,21,", '#a,was 20,10039.5\n# a 5" pipe,"x\nb,21,')
    assert result(text)["scores"] == pytest.approx(result(SHOP)["scores"])
    assert "--no-comments takes for data: 1 (at line 23" in result(text)["notes"]
    assert result(SHOP + "#a,was 20,1.5\n", "--no-comments")["rows"]["learned"] == 31


@pytest.mark.parametrize(
    "text",
    [SHOP.replace("\na", "\n#fff"), SHOP.replace("b,3,", "#1 Deli,3,").replace("a,4", "#N/A,4")],
)
def test_data_that_begin_with_a_hash(text):
    assert result(text)["rows"]["learned"] == 30


def test_predictions_stay_beside_their_rows():
    model_of("x,z,y\n1,2,3.5\n2,5,1\n6,2,4\n")
    assert_close(predicted("x,z\n1,2\n,\n3,4\n,\n"), predicted("x,z\n1,2\n3,3\n3,4\n3,3\n"))
    gaps = np.isnan(predicted("x,z\n1,2\n#1,2\n\n3,4\nTotal,6\n"))
    assert gaps.tolist() == [False, True, False, True]
    assert np.isnan(predictions("x,y\n1,2.5\n,\n3,4\n,\n")).tolist() == [False, True, False]


def test_the_gap_of_a_lone_column_is_a_row():
    model_of("x,y\n1,2.5\n3,4\n")
    assert_close(predicted('x\n1\n\n""\n3\n\n'), predicted("x\n1\n2\n2\n3\n"))


@pytest.mark.parametrize(
    "text", ['x\n1\n3\n""\n', "x\r\r\n1\r\r\n3\r\r\nNA\r\r\n", "x\n1\n# note\n3\n#SPILL!\n"]
)
def test_a_lone_column_keeps_its_length(text):
    model_of("x,y\n1,2.5\n3,4\n")
    assert_close(predicted(text), predicted("x\n1\n3\n2\n"))


@pytest.mark.parametrize(
    "values",
    [
        ["New York", "San Diego"],
        ["2024-01-05 04:00", "2024-01-09 08:00"],
        ["1 200", "2 300"],
        ["1,200.5", "2,300.5"],
    ],
)
def test_a_lone_column_has_no_row_names(values):
    model_of('x,y\n"{}",2.5\n"{}",4\n'.format(*values))
    assert_close(
        predicted("x\n{}\n{}\n".format(*values)), predicted('x,z\n"{}",\n"{}",\n'.format(*values))
    )


def test_a_comment_in_the_first_row_of_a_file_with_no_header():
    path = write("#k,x,y\n#1,1,2.5\n2,2,3.5\n3,3,9\n4,4,1\n")
    outcome = run("learn", path, "--no-header", "--target", "3", "--predictions", "-")
    assert np.array_equal(outcome.column("target"), [np.nan, 3.5, 9, 1], equal_nan=True)


def test_a_row_that_begins_with_a_hash_is_data_if_it_reads_as_data():
    model_of('shop,x,y\n#1 Deli,"1,5",2.5\nnorth,2,3.5\n#1 Deli,3,9\nsouth,4,1\n')
    rows = "shop,x\n#1 Deli,1\n#north,1\n#exported,today\n# 2 Deli,1\nnorth,1\n"
    assert np.isnan(predicted(rows)).tolist() == [False, False, True, False, False]
    assert "shop=#1 Deli" in kf.load("m.kf").feature_names_in_
    found = result("shop,x,y\n#b,1,2.5\n#b,2,3.5\nb,3,4\n#1 Deli,4,6\n")
    assert (found["task"], found["rows"]["learned"]) == ("regression", 4)


@pytest.mark.parametrize("short", [[3], [3, 8, 29], range(30)])
def test_a_short_row_has_gaps_at_its_end(short):
    lines = [f"{y},{x},{kind}," + "7" * (n not in short) for n, (kind, x, y) in enumerate(ROWS)]
    padded = "\n".join(["y,x,kind,z", *lines, ""])
    assert_close(predictions(padded.replace(",\n", "\n")), predictions(padded))
    assert f"left empty: {len(short)} " in result(padded.replace(",\n", "\n"))["notes"]


@pytest.mark.parametrize("start", ["x,z\n", "A title\nx,z\nkg,m\n"])
def test_a_live_pipe_is_answered_line_by_line(start, monkeypatch):
    model_of("x,z,y\n1,2,3.5\n2,5,1\n6,2,4\n")
    lines = ["1,2\n", ",\n", "3,4\n"]
    wanted = predicted(start + "".join(lines))
    answered, in_time, write_rows = threading.Semaphore(0), [], output.Writer.write
    monkeypatch.setattr(output.Writer, "write", lambda *a: (write_rows(*a), answered.release()))
    reader, writer = os.pipe()

    def feed():
        with open(writer, "wb", buffering=0) as pipe:
            pipe.write(start.encode())
            for line in lines:
                pipe.write(line.encode())
                in_time.append(answered.acquire(timeout=20))

    feeder = threading.Thread(target=feed)
    feeder.start()
    with open(reader) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        outcome = run("predict", "-", "--model", "m.kf")
        feeder.join()
    assert in_time == [True] * 3
    assert_close(outcome.column("prediction"), wanted)


def test_a_target_that_counts_up_late(monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 20)
    rows = [["x", "y"], *([n, max(0, n - 20)] for n in range(60))]
    assert "21 different ones at line 42: '20'. Pass --task" in refused(
        "learn", write(rows), "--target", "y"
    )
    assert "--task regression" in result(rows[:30])["notes"]
    assert result(rows, "--task", "classification")["notes"] == ""
    model_of(rows[:20])
    assert "--task regression" in result(rows, "--model", "m.kf")["notes"]


def test_a_point_that_may_mark_thousands():
    text = "y\tx\n987\t1\n3.172\t2\n"
    assert "line 3: '3.172'. If they mark thousands, pass --decimal ," in result(text)["notes"]
    assert result(text + "2.5\t3\n")["notes"] == ""
    model_of("x\ty\n987\t1,5\n3.172\t2\n")
    assert_close(predicted("x\tz\n3.172\t1\n"), predicted("x\tz\n3172\t1\n"))


def test_durations():
    text = "t,y\n12:34,1.5\n3:05:10,2\n0:45,4\n"
    assert "name it with --duration" in result(text)["notes"]
    wanted = kf.ForwardRegressor().prequential([[754], [11110], [45]], [1.5, 2, 4])
    assert_close(predictions(text, "--duration", "t"), wanted)
    assert_close(predictions(text.replace("3:05", "185")), wanted)  # No clock shows 185:10.
    assert "--duration" in refused("learn", write(text), "--target", "t")
    outcome = run("learn", write(text), "--target", "t", "--duration", "t", "--predictions", "-")
    assert outcome.column("target").tolist() == [754, 11110, 45]
    model_of(text)
    assert "cannot change" in refused("learn", "data.csv", "--model", "m.kf", "--duration", "t")


@pytest.mark.parametrize("sentinel", ["-200", "-999", "9999", "-99.9"])
@pytest.mark.parametrize("row", ["a,{},3.5\n", "a,3,{}\n"])
def test_sentinels(sentinel, row, monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 12)
    text = SHOP.replace("b,21,", row.format(sentinel) * 3 + "b,21,")
    monkeypatch.setattr(source, "CHUNK_BYTES", 2**20)
    assert f"pass --missing {sentinel}. If" in refused("learn", write(text), "--target", "y")
    assert "--missing" not in result(text, "--missing", sentinel)["notes"]
    assert result(text, "--missing", "NA")["rows"]["learned"] == 33


def test_a_sentinel_is_found_beside_a_saved_model_and_in_a_wide_column():
    model_of(SHOP)
    assert "--missing -999" in refused("predict", write("kind,x\na,-999\n"), "--model", "m.kf")
    incomes = [["x", "y"], *([-999 if n % 9 == 1 else n * 5000, n / 7] for n in range(40))]
    assert "--missing -999" in refused("learn", write(incomes), "--target", "y")


@pytest.mark.parametrize(
    "values",
    [range(100), [0, 7688, 41310, 99999] * 3, [1, 2, 3, 99], [0, -200] * 3, [-999, -500, 700] * 3],
)
def test_a_round_number_that_does_not_stand_clearly_apart_is_a_value(values):
    assert result([["x", "y"], *([x, n / 7] for n, x in enumerate(values))])["notes"] == ""


def test_a_column_that_turns_into_text_stops_the_run(monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 20)
    monkeypatch.setattr(source, "CHUNK_BYTES", 2**20)
    rows = [["x", "y"], *([n if n < 30 else "A12", n / 7] for n in range(90))]
    assert "in column 'x', but finds at line 32" in refused("learn", write(rows), "--target", "y")


def test_a_rising_time_may_be_a_spreadsheets_days():
    days = [date(2024, 1, 1) + timedelta(n) for n in range(9)]
    counted = [["time", "y"], *([(day - date(1899, 12, 30)).days, day.day / 7] for day in days)]
    written = [["time", "y"], *([day, day.day / 7] for day in days)]
    assert_close(predictions(counted), predictions(written))


def test_time_that_runs_backwards():
    rows = [[date(2020, 1, 24) - timedelta(n), n / 7] for n in range(5)]
    stream = "--estimator", "stream"
    error = refused("learn", write([["day", "y"], *rows]), "--target", "y", *stream)
    assert "Time runs backwards in 'day'" in error
    assert result([["day", "y"], *rows])["notes"] == ""  # The order is nothing to a linear model.
    assert result([["day", "y"], *rows[::-1] * 2], *stream)["notes"] == ""


@pytest.mark.parametrize("form", ["{}.00.00", "2004-03-21 {}.30.00"])
def test_dotted_times(form):
    text = "t;y\n" + "".join(f"{form.format(9 + n)};{n},5\n" for n in range(6))
    assert_close(predictions(text), predictions(text.replace(".", ":")))


def test_dotted_times_that_could_be_dates():
    text = "t,y\n" + "".join(f"10.0{n}.12,{n}.5\n" for n in range(1, 6))
    assert "--time-of-day" in result(text)["notes"]
    clock = predictions(text.replace("10.", "10:").replace(".12", ":12"))
    assert_close(predictions(text, "--time-of-day", "t"), clock)

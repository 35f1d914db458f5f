"""Files as people save them give the result of a clean file, or a message that names the cause."""

import bz2
import csv
import gzip
import lzma
import sys
import unicodedata
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from cli_helpers import as_text, refused, run, write, write_arrays
from helpers import assert_close, linear_data

import kforward as kf
from kforward._io import source
from kforward._table import inference


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


HEADER = ["day", "city", "wind speed", "count", "y"]
CITIES = ["Zürich", "Bern", "Genf, GE"]
RANDOM = np.random.default_rng(0)
WIND, COUNT = RANDOM.normal(0, 9, 40).round(2), RANDOM.integers(1, 9000, 40)
CITY = [0, 1, 2, *RANDOM.integers(3, size=37)]
Y = (90 * WIND + COUNT / 3 + 200 * np.array(CITY) + RANDOM.normal(size=40)).round(2)
DAYS = [date(2024, 1, 5) + timedelta(n) for n in range(40)]
CELLS = [DAYS, [CITIES[n] for n in CITY], WIND.tolist(), COUNT.tolist(), Y.tolist()]
ROWS = [list(row) for row in zip(*CELLS, strict=True)]
CLEAN = as_text([HEADER, *ROWS])
LINES = CLEAN.splitlines(keepends=True)


def expected():
    """The documented features, built by hand."""
    weekdays, months = [day.weekday() for day in DAYS], [day.month - 1 for day in DAYS]
    X = np.column_stack([np.eye(7)[weekdays], np.eye(12)[months], np.eye(3)[CITY], WIND, COUNT])
    return kf.ForwardRegressor().prequential(X, Y)


def learned(path, *options):
    return run("learn", path, "--target", "y", "--predictions", "-", *options)


def respelled(kinds, spell, delimiter=","):
    rows = [[spell(cell) if isinstance(cell, kinds) else cell for cell in row] for row in ROWS]
    return as_text([HEADER, *rows], delimiter)


def dated(form):
    return respelled(date, lambda day: day.strftime(form))


def german(number):
    return f"{number:,}".translate({ord(","): ".", ord("."): ","})


def inserted(line, text):
    return "".join([*LINES[: line - 1], text, *LINES[line - 1 :]])


VARIANTS = {
    "clean": CLEAN,
    "semicolons": as_text([HEADER, *ROWS], ";"),
    "tabs": as_text([HEADER, *ROWS], "\t"),
    "bars": as_text([HEADER, *ROWS], "|"),
    "spaces": as_text([HEADER, *ROWS], " "),
    "separator line": "sep=;\n" + as_text([HEADER, *ROWS], ";"),
    "decimal commas": respelled(float, lambda x: str(x).replace(".", ","), ";"),
    "quoted decimal commas": respelled(float, lambda x: str(x).replace(".", ",")),
    "thousands points": respelled(float | int, german, ";"),
    "thousands commas": respelled(float | int, "{:,}".format),
    "thousands spaces": respelled(float | int, lambda x: german(x).replace(".", "\u00a0"), ";"),
    "currency": respelled(float, lambda x: f"${x:,}" if x > 0 else f"(${-x:,})"),
    "units": respelled(float | int, "{} kg".format),
    "minus signs": respelled(float, lambda x: str(x).replace("-", "−")),
    "exponents": respelled(float | int, "{:.8e}".format),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "padded with NUL": CLEAN.replace("\n", "\0" * 9 + "\n").encode(),
    "utf-32": CLEAN.encode("utf-32"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "separate accents": CLEAN.replace("ü", unicodedata.normalize("NFD", "ü"), 1),
    "a value in capitals": CLEAN.replace("Bern", "BERN", 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "all quoted": as_text([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "line break in a cell": CLEAN.replace("Genf, GE", "Genf,\nGE"),
    "padded cells": respelled(object, " {} ".format),
    "space after separators": CLEAN.replace(",", ", "),
    "header in capitals": LINES[0].upper() + "".join(LINES[1:]),
    "empty rows": "\n" + inserted(9, "\n  \n") + "\n\n",
    "rows of separators": CLEAN + ",,,,\n , , , , \n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title": "Sales,,,,\nTarget,y,,,\n,,,,\n" + CLEAN,
    "comments": "# exported\n" + inserted(20, "# later\n"),
    "units row": inserted(2, ",,km/h,-,-\n"),
    "totals": CLEAN + "Total,,1.5,300,12\n\n",
    "two files joined": inserted(20, LINES[0]),
    "index": as_text([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "dotted dates": dated("%d.%m.%Y"),
    "month names": dated("%d %b %Y"),
    "long dates": dated("%A, %B %d, %Y"),
    "compact dates": dated("%Y%m%d"),
    "midnight": dated("%Y-%m-%dT00:00:00+01:00"),
    "serial dates": respelled(date, lambda d: (d - date(1899, 12, 30)).days).replace("day", "date"),
    "gzip": gzip.compress(CLEAN.encode()),
    **{f"bzip2 -{level}": bz2.compress(CLEAN.encode(), level) for level in (1, 9)},
    "gzip in two parts": gzip.compress(CLEAN[:99].encode()) + gzip.compress(CLEAN[99:].encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("chunk", [2**20, 67], ids=["whole", "in chunks"])
@pytest.mark.parametrize("name", VARIANTS)
def test_every_way_to_save_a_table_gives_its_result(name, chunk, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", chunk)
    monkeypatch.setattr("kforward._io.dialect.HEAD_RECORDS", 8)
    outcome = learned(write(VARIANTS[name]))
    assert_close(outcome.column("target"), Y, 0)
    assert_close(outcome.column("prediction"), expected())


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("title", "above the table: 1 (at line 1: 'Sales,by city')"),
        ("units row", "Line 2 was skipped as a row of units"),
        ("totals", "--totals keep takes for data: 1 (at line 42"),
        ("two files joined", "Repeated headers skipped: 1 (at line 20)"),
        ("line break in a cell", "line breaks in quotes"),
        ("index", "Column 1 has no name"),
        ("cp1252", "Windows-1252"),
    ],
)
def test_whatever_is_skipped_or_guessed_is_said(name, note):
    assert note in learned(write(VARIANTS[name])).err


def test_another_code_page_is_not_misread_in_silence():
    outcome = learned(write("a,y\nx,1\nПривет,2\n".encode("cp1251")))
    assert "was read as Windows-1252. --encoding names another." in outcome.err


@pytest.mark.parametrize("cut", range(6))
def test_the_first_accent_may_come_late_and_at_the_end_of_a_chunk(cut, monkeypatch):
    start = "x,y\n" + "1,plain\n" * 100 + "2,"
    monkeypatch.setattr(source, "CHUNK_BYTES", len(start) + cut)
    outcome = learned(write(start + "é€\n3,ß\n"))
    assert [row["target"] for row in outcome.table[-3:]] == ["plain", "é€", "ß"]


def test_a_file_whose_start_misleads_is_refused_with_the_remedy(monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 100)
    path = write(("x,y\n" + "1,plain\n" * 100 + "2,é€\n").encode("cp1252"))
    message = refused("learn", path, "--target", "y")
    assert "Line 102 is not text in utf-8. Name the file's encoding with --encoding" in message
    assert learned(path, "--encoding", "cp1252").table[-1]["target"] == "é€"


def test_a_name_does_not_make_a_file_compressed():
    assert_close(learned(write(CLEAN, "data.csv.gz")).column("prediction"), expected())


def test_a_clean_file_has_no_notes():
    assert run("learn", write(CLEAN), "--target", "y").err == ""


def test_a_category_called_total_is_data(monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 10)
    rows = [["kind", "y"], *[["Total", 1.5], ["Part", 2.5]] * 50]
    assert len(learned(write(rows)).table) == 100


@pytest.mark.parametrize("stdin", [False, True])
def test_parquet(stdin, monkeypatch):
    table = pa.table(dict(zip(HEADER, CELLS, strict=True)))
    table = table.set_column(1, "city", table["city"].dictionary_encode())
    pyarrow.parquet.write_table(table.append_column("tags", [[[1]] * 40]), "d", row_group_size=7)
    with open("d") as file:
        monkeypatch.setattr(sys, "stdin", file)
        outcome = learned("-" if stdin else "d")
    assert_close(outcome.column("prediction"), expected())
    assert "'tags' (its type is list" in outcome.err


def test_parquet_timestamps_and_booleans_read_like_their_text():
    zone = timezone(timedelta(hours=2))
    times = [datetime(2024, 3, 1, tzinfo=zone) + timedelta(hours=5 * n) for n in range(40)]
    cells = {"at": times, "on": (WIND > 0).tolist(), "y": Y.tolist()}
    pyarrow.parquet.write_table(pa.table(cells), "d")
    text = write([list(cells), *zip(*cells.values(), strict=True)])
    assert_close(learned("d").column("prediction"), learned(text).column("prediction"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (LINES[0], "no rows"),
        ("a b y\n" + "1 2 3\n" * 70 + "4 5\n", "Line 72 has 2 cells, but the table has 3"),
        (inserted(30, "\n\n2024-01-01,Genf, GE,1,2,3\n"), "Line 32 has 6 cells"),
        (CLEAN + '2024-01-01,"Bern,1,2,3\n', "Line 42 opens a quote"),
        (CLEAN + '2024-01-01,Bern,1,2,"3\n', "Line 42 opens a quote"),
        ('a,y\n"two\nlines",1\nb,2\nc,3\nd,4,5\n', "Line 6 has 3 cells,"),
        ("a,a,y\n1,2,3.5\n", "Columns 1 and 2"),
        ("1.5,2.5\n3,4\n", "--no-header"),
        ("a,Y1\n1,2\n", "It has 'a', 'Y1'"),
        ("a,b\nn,n\nn,n\nn,y\nn,n\n", "It has 'a', 'b'"),
        ("5.1,3.5,setosa\n4.9,3,setosa\n", "--no-header"),
        ("y\n1.5\n", "no column to learn from"),
        ("a;y\n1.234;5\n2;6\n", "line 2: '1.234'. Pass --decimal"),
        ('a,y\n7,5\n"1,234",6\n', "line 3: '1,234'. Pass --decimal"),
        ("a,y\n01/01/2024,1.5\n01/02/2024,2\n", "line 3: '01/02/2024'. Pass --date-order"),
        ("a,y\nx,1\n東京、大阪,2\n".encode("shift_jis"), "Line 3 is not text"),
        (gzip.compress(CLEAN.encode())[:-30], "cut short"),
        (b"PAR1\x15" + bytes(50), "damaged Parquet"),
        (b"PK\x03\x04" + bytes(50), "Excel"),
        ('{"a": 1, "y": 2}\n', "JSON"),
        ("a,y\n1,\n2,NA\n", "no value"),
        ("a,y\n1,2024-01-01\n2,2024-01-02\n", "holds dates"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_a_faulty_or_ambiguous_file_is_refused_with_its_cause(content, message):
    write("old", "p.csv")
    options = ["--target", "y", "--predictions", "p.csv", "--model", "m.kf"]
    assert message in refused("learn", write(content), *options)


def test_options_settle_what_the_file_cannot():
    path = write("1.234;1.000\n2;3\n")
    options = ["--no-header", "--target", "2", "--task", "regression", "--predictions", "-"]
    assert run("learn", path, *options, "--decimal", ",").column("target").tolist() == [1000, 3]
    assert run("learn", path, *options, "--decimal", ".").column("target").tolist() == [1, 3]
    path = write("a~y\n1~Привет\n".encode("cp1251"))
    assert learned(path, "--encoding", "cp1251", "--delimiter", "~").table[0]["target"] == "Привет"


def test_an_ambiguous_cell_is_read_like_the_file_that_the_model_learned_from():
    run("learn", write(VARIANTS["day first"]), "--target", "y", "--model", "m.kf")

    def predicted(day, *options):
        return run("predict", write([HEADER, [day, *ROWS[0][1:]]]), "--model", "m.kf", *options)

    assert predicted("01/02/2024").out == predicted("2024-02-01").out != predicted("2024-01-02").out
    assert predicted("01/02/2024", "--date-order", "month-first").out == predicted("2024-01-02").out


@pytest.mark.parametrize("gap", ["", " ", "NA", "n/a", "NaN", "null", "None", "?", "-", "#DIV/0!"])
def test_missing_inputs_are_filled_with_the_mean(gap):
    X, y = linear_data(30, 2)
    cells = X.astype(object)
    cells[[3, 8], 1], X[[3, 8], 1] = gap, np.delete(X[:, 1], [3, 8]).mean()
    outcome = learned(write_arrays(cells, y))
    X = np.column_stack([X, np.isin(np.arange(30), [3, 8])])
    assert_close(outcome.column("prediction"), kf.ForwardRegressor().prequential(X, y))
    assert "Missing values in 'x1', filled in: 2 (first at line 5" in outcome.err


def test_skipped_rows_keep_their_place():
    X, y = linear_data(30, 2)
    X[3, 0], y[7] = -999, np.nan
    path = write_arrays(X, y)
    outcome = learned(path, "--on-missing", "skip", "--missing", "-999", "--batch-size", 4)
    X[3, 0] = np.nan
    wanted = kf.ForwardRegressor(on_missing="skip", batch_size=4).prequential(X, y)
    np.testing.assert_allclose(outcome.column("prediction"), wanted, rtol=1e-9)
    assert "28 learned, 2 skipped" in outcome.err
    assert "line 9: 'nan'" in refused(
        "learn", path, "--target", "y", "--on-missing", "raise", "--missing", "NA"
    )


def test_columns_that_change_late(monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 20)
    monkeypatch.setattr(source, "CHUNK_BYTES", 100)
    rows = [[n, n % 3, "", "ab"[n % 2], n**0.5] for n in range(100)]
    rows[70][:4] = [70.5, "broken", 4.5, "c"]
    outcome = learned(
        write([["whole", "sensor", "late", "kind", "y"], *rows]), "--k", 0, "--alpha", 1
    )
    rows[70][1] = np.mean([n % 3 for n in range(70)])
    # A gap gets the mean so far, and "late" is measured from its first value.
    X = [
        [a, b, kind == "a", kind == "b", kind == "c", n == 70, n != 70]
        for n, (a, b, _, kind, _) in enumerate(rows)
    ]
    wanted = kf.ForwardRegressor(k=0, alpha=1.0).prequential(X, [row[-1] for row in rows])
    assert_close(outcome.column("prediction"), wanted)
    assert "Not a usable number in 'sensor', filled in: 1 (at line 72: 'broken')" in outcome.err


@pytest.mark.parametrize("estimator", ["linear", "edrvfl", "sparse-gp"])
def test_every_model_grows_with_a_file_that_is_sorted_by_store(estimator, monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 50)
    monkeypatch.setattr("kforward._cli.models._STEP_WORK", 1)
    levels = np.sin(np.arange(12.0)).repeat(40)
    path = write([["store", "y"], *([f"s{n // 40}", y] for n, y in enumerate(levels))])
    learned(path, "--estimator", estimator, "--model", "m.kf")
    found = run("predict", path, "--model", "m.kf").column("prediction")
    assert np.mean((found - levels) ** 2) < 0.05 * levels.var()
    unknown = run("predict", write("store\nnew\n"), "--model", "m.kf")
    assert "'store' that the model has not learned: 1" in unknown.err


def test_too_many_categories_are_refused_with_the_remedy():
    path = write([["store", "y"], *([f"s{n // 3}", n / 7] for n in range(6003))])
    assert "with 's2000'. Name it with --ignore" in refused("learn", path, "--target", "y")


def test_a_target_that_changes_late(monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE_ROWS", 20)
    rows = [["x", "y"], *([n, n % 2] for n in range(30))]
    assert "line 32: '0.5'. Pass --task" in refused(
        "learn", write([*rows, [1, 0.5]]), "--target", "y"
    )
    learned(write([*rows, [1, "1.0"], [1, "other"]]), "--model", "m.kf")
    assert kf.load("m.kf").classes_.tolist() == [0, 1, "other"]


def test_unused_columns_are_reported():
    rows = [["id", "blank", "x", "z", "y"], *([f"u-{n}", "", n, n, n / 7] for n in range(50))]
    result = run("learn", write(rows), "--target", "y", "--ignore", "Z", "--json").json
    assert {column["name"]: column["reason"] for column in result["columns"]} == {
        "id": "50 different texts in 50 rows",
        "blank": "it has no values",
        "x": None,
        "z": "ignored, as asked",
    }


def test_limits_are_refused_before_any_learning(monkeypatch):
    monkeypatch.delattr("kforward._cli.run.Run.learn")
    wide = write_arrays(np.ones((2, 4097)), np.array([0.5, 1]))
    assert "limit is 4,096" in refused("learn", wide, "--target", "y")
    wider = write_arrays(np.ones((1, 10_000)), np.array([0.5]))
    assert "limit of 10,000" in refused("learn", wider, "--target", "y")
    many = write([["x", "y"], *([n, f"class {n}"] for n in range(1200))])
    assert "1,000 classes at line 1002" in refused("learn", many, "--target", "y")


@pytest.mark.parametrize("name", ["p.csv", "p.tsv"])
def test_text_never_becomes_a_formula(name):
    texts = ["=1+1", "+A1", "-A1", "@SUM(1)", " =2", "\t=3", "x;=4", "＝5", "-1.5", "plain"]
    path = write([["=note", "x", "y"], *([text, n, text] for n, text in enumerate(texts))])
    options = ["--model", "m.kf", "--keep", "=note"]
    for command in (["learn", "--target", "y", "--predictions"], ["predict", "--output"]):
        assert run(*command, name, path, *options).status == 0
        with open(name, encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file, delimiter="\t" if name == "p.tsv" else ","))
        parts = {part.strip() for row in rows for cell in row for part in cell.split(";")}
        assert {part for part in parts if part.startswith(tuple("=+-@＝"))} == {"-1.5"}
        assert [rows[n][0] for n in (0, 1, -1)] == ["'=note", "'=1+1", "plain"]

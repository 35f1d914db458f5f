"""The formats of this field's public data give the result of the same numbers in Python."""

import bz2
import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_helpers import refused, run, write
from helpers import assert_close

import kforward as kf
from kforward._io import source


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


ROWS = [(1990 + n, n * 5 % 7 + 0.5, n * n % 13 + 0.25) for n in range(12)]
X, Y = np.array(ROWS)[:, :2], np.array(ROWS)[:, 2]
TABLE = pa.table({"a": X[:, 0], "b": X[:, 1], "y": Y})
ARFF = "% note\n@RELATION\tr\n@attribute\ta\tinteger\n@attribute 'b' real\n"
ARFF += "@attribute y numeric\n@data\n"


def lines(form):
    return "".join(form.format(*row, n=n + 1) + "\n" for n, row in enumerate(ROWS))


SPACED = lines("  {}  {:5} {:6}")
STATION = "Ridge (y)\nHeight 40m, opened 1971\n year b y\n   degC hours\n"
NO_HEADER = ["--no-header", "--target", "3"]
FILES = {
    "spaces, then a tab": (lines('{}   {}  {}\t"van {n}"'), [*NO_HEADER, "--ignore", "4"]),
    "any white space": ("a b\ty\n" + lines("{}\t\t{} \t{} "), []),
    "comments": ("# A long first line, in words\n# a b y\n" + SPACED, NO_HEADER),
    "many comments": ("# what y is\n" * 90 + "a b y\n" + SPACED, []),
    "NumPy's header": ("# a b y\n" + SPACED, []),
    "NumPy's header with commas": ("# y,a,b\n" + lines("{2},{0},{1}"), []),
    "R's row names": ('"a","b","y"\n' + lines('"{n}",{},{},{}'), []),
    "R's write.table": ('"a" "b" "y"\n' + lines('"car {n}" {} {} {}'), []),
    "station": (STATION + SPACED[:-1].replace(".25\n", ".25*\n", 1) + "#  Provisional\n", []),
    "skipped lines": (
        "y,b,a\n1,2,3\n" * 200 + "a,b,y\n" + lines("{},{},{}"),
        ["--skip-lines", 400],
    ),
    "named lines": (
        "y\na,b,y\n0,1,2\n" + lines("{},{},{}"),
        ["--header-line", 2, "--data-line", 4],
    ),
    "ARFF": (ARFF + lines("{}, {},{}\n% remark"), []),
    "sparse ARFF": (gzip.compress((ARFF + lines("{{0 {},1 {},2 {}}}")).encode()), []),
    "libsvm": ("# note\n" + lines("{2} qid:1 1:{0} 3:{1} # 99:1"), []),
    "libsvm from 0": (lines("{2} 0:{0} 1:{1}"), []),
    "UTF-16 with a tiny first line": (("é\na b y\n" + SPACED).encode("utf-16-le"), []),
    **{f"bzip2 -{n}": (bz2.compress(f"a b y\n{SPACED}".encode(), n), []) for n in range(1, 10)},
}


def learned(path, *options):
    return run("learn", path, "--target", "y", "--predictions", "-", *options)


@pytest.mark.parametrize("chunk", [2**20, 41], ids=["whole", "in chunks"])
@pytest.mark.parametrize("name", FILES)
def test_files(name, chunk, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", chunk)
    content, options = FILES[name]
    outcome = learned(write(content), *options)
    assert_close(outcome.column("target"), Y, 0)
    assert_close(outcome.column("prediction"), kf.ForwardRegressor().prequential(X, Y))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (ARFF + "1,2,3\n1,2\n", [], "at line 8: bad data format"),
        (lines("{2} 1:{0}") + "1 2:x\n" + lines("{2} 1:{0}"), [], "Line 13 is not in the libsvm"),
        ("1 99999:1\n", [], "limit of 10,000"),
        ("1 1:1.5\n", ["--no-header"], "called target, 1, 2"),
        ("a,y\n1,2,5\n2,3,5\n", [], "Line 2 has 3 cells"),
        ("a,y\n1,2\n", ["--header-line", 2, "--data-line", 2], "must come after"),
    ],
)
def test_faults_are_named(content, options, message):
    assert message in refused("learn", write(content), "--target", "y", *options)


def test_arff_declares_categories_and_dates():
    head = '@relation r\n@attribute k {1,2}\n@attribute d date "yyyy-MM-dd"\n@attribute y {1,2,3}\n'
    path = write(head + "@data\n1,2020-01-01,1\n?,2020-01-02,2\n2,2020-01-03,3\n")
    result = run("learn", path, "--target", "y", "--json").json
    assert [column["kind"] for column in result["columns"]] == ["category", "date"]
    assert result["task"] == "classification"


def test_libsvm_indices_may_come_late_or_not_at_all(monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 50)
    run("learn", write("0.5 1:1\n" * 99 + "4 3:2\n"), "--target", "target", "--model", "m.kf")
    model = kf.ForwardRegressor().partial_fit([[1, 0, 0]] * 99 + [[0, 0, 2]], [0.5] * 99 + [4])
    outcome = run("predict", write("0\n0 1:3 7:1\n"), "--model", "m.kf")
    assert_close(outcome.column("prediction"), model.predict([[0, 0, 0], [3, 0, 0]]))
    with open(write("0.5 1:1\n" * 99 + "4 3:2\n")) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        assert "Line 100 has an index beyond" in refused("learn", "-", "--target", "target")


def test_a_folder_of_parquet_files():
    for n, row in enumerate(ROWS):
        Path(f"d/a={row[0] // 4}").mkdir(parents=True, exist_ok=True)
        part = TABLE.slice(n, 1).select(["y", "b"] if n % 2 else ["b", "y"])
        part = part.cast(pa.schema(dict.fromkeys(part.column_names, "f4"))) if n == 3 else part
        pq.write_table(part, f"d/a={row[0] // 4}/part.{n}.parquet")
    write("", "d/_SUCCESS")
    wanted = kf.ForwardRegressor().prequential(np.column_stack([X[:, 1], X[:, 0] // 4]), Y)
    assert_close(learned("d").column("prediction"), wanted)
    pq.write_table(TABLE.select(["y"]), "d/a=500/z.parquet")
    assert "z.parquet differs from the other files in the columns 'b'" in learned("d").err


def test_parquet_nulls_and_dictionaries_mean_what_they_do_in_csv():
    cells = {
        "code": pa.array([1, None, 2, None, 2, 7]).dictionary_encode(),
        "kind": pa.array(["a", "b", None, None, "NA", "a"]).dictionary_encode(),
        "never": pa.nulls(6, pa.timestamp("ms")),
        "y": pa.array([1.5, 2, 3, None, None, 4]),
    }
    pq.write_table(pa.table(cells), "d")
    text = write([list(cells), *zip(*(c.to_pylist() for c in cells.values()), strict=True)])
    ours, theirs = (run("learn", path, "--target", "y", "--json").json for path in ("d", text))
    assert ours["skipped_rows"] == {"empty": 1, "no_target": 1}
    assert all(ours[key] == theirs[key] for key in ("columns", "rows", "skipped_rows", "scores"))


@pytest.mark.parametrize("path", ["d", "d/part"])
def test_options_for_text_get_a_note_on_parquet(path):
    Path("d").mkdir()
    pq.write_table(TABLE, "d/part")
    outcome = learned(path, "--skip-lines", 2, "--encoding", "cp1251")
    assert_close(outcome.column("target"), Y, 0)
    assert "--skip-lines has no effect on Parquet" in outcome.err
    assert "--encoding has no effect on Parquet" in outcome.err
    assert "no effect" not in learned(path).err


def test_a_parquet_page_must_match_its_checksum():
    pq.write_table(TABLE, "d", compression="none", use_dictionary=False, write_page_checksum=True)
    content = bytearray(Path("d").read_bytes())
    content[content.index(Y.tobytes()) + 6] ^= 1
    assert "checksum" in refused("learn", write(bytes(content)), "--target", "y")

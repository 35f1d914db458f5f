"""The command line's time beside parsing alone, and its memory at ten times the rows.

    python -m benchmarks.cli.learn [--rows 1000000] [--only time|memory]

The file has 11 inputs and a target, with 6 decimals. "Parsing alone" is pyarrow's streaming CSV
reader turning every cell into a double and only counting the rows. It may use every core, and is
told the columns' types, which nearly doubles its speed. "learn" is
`kforward learn FILE --target y --model FILE`. Each is timed in two ways, as the best of three:

- work: from opening the file to the end, in a process that has already imported what it needs;
- process: from the start of Python to its exit. Only learn has to import scikit-learn.

Memory is the peak resident size of the learn process. It needs Linux or macOS.
"""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import kforward as kf
from benchmarks import answers, common
from kforward._cli import main as command_line

os.environ.pop("OMP_NUM_THREADS", None)  # It would also limit pyarrow's threads.

NAMES = [f"x{n}" for n in range(11)] + ["y"]
PARSE = f"""
import sys, pyarrow.csv
types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys({NAMES}, "double"))
print(sum(map(len, pyarrow.csv.open_csv(sys.argv[1], convert_options=types))))
"""
# A child's peak starts from its parent's size, so a small process has to stand between the two.
MEASURE = (
    "import resource, subprocess, sys\n"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
GROUP_ROWS = 100_000


def numbers(rows: int) -> np.ndarray:
    """The group of rows that a file repeats."""
    random = np.random.default_rng(0)
    X = random.normal(size=(min(rows, GROUP_ROWS), 11))
    return np.column_stack([X, X.sum(axis=1) + random.normal(size=len(X))]).round(6)


def check_model(path: Path, rows: int) -> None:
    """The model that learn saved is ridge on the file's rows."""
    group = numbers(rows)
    times = np.bincount(np.arange(rows) % len(group))
    weighted = np.sqrt(times)[:, None] * (group - np.average(group, 0, times))
    model = kf.load(path.with_name("model.kf"))
    assert model.n_samples_seen_ == rows
    answers.agree(model.coef_, answers.ridge(weighted[:, :-1], weighted[:, -1]))


def write_table(path: Path, rows: int) -> Path:
    group = pa.table([*numbers(rows).T], NAMES)
    writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with writer(path, group.schema) as file:
        for start in range(0, rows, GROUP_ROWS):
            file.write_table(group.slice(0, rows - start))
    return path


def learn_arguments(path: Path) -> list[str]:
    model = path.with_name("model.kf")
    model.unlink(missing_ok=True)
    return ["learn", str(path), "--target", "y", "--model", str(model)]


def parse_here(path: Path) -> int:
    types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(NAMES, "double"))
    return sum(map(len, pyarrow.csv.open_csv(path, convert_options=types)))


def learn_here(path: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if status := command_line(learn_arguments(path)):
            raise SystemExit(status)


def python(*arguments: str | Path) -> str:
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def peak_mebibytes(path: Path, rows: int) -> float:
    write_table(path, rows)
    peak = int(python("-c", MEASURE, sys.executable, "-m", "kforward", *learn_arguments(path)))
    check_model(path, rows)
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def report_time(path: Path, rows: int) -> None:
    pairs = {
        "work": (lambda: parse_here(path), lambda: learn_here(path)),
        "process": (
            lambda: python("-c", PARSE, path),
            lambda: python("-m", "kforward", *learn_arguments(path)),
        ),
    }
    with path.open("rb+") as file:  # Otherwise the disk would be catching up during the timing.
        os.fsync(file.fileno())
    learn_here(path)  # This pays for the imports.
    for name, (parsing, learning) in pairs.items():
        parse = common.best_seconds(parsing, lambda count: answers.agree(int(count), rows))
        learn = common.best_seconds(learning, lambda _: check_model(path, rows))
        print(
            f"{rows:>11,} rows, {name:<8} parsing {parse:6.2f} s   learn {learn:6.2f} s   "
            f"ratio {learn / parse:.2f}"
        )


def report_memory(path: Path, rows: int) -> None:
    small, large = (peak_mebibytes(path, count) for count in (rows, 10 * rows))
    path.unlink()
    print(
        f"{path.suffix[1:]} memory: {small:.0f} MiB at {rows:,} rows, {large:.0f} MiB at "
        f"{10 * rows:,}   ratio {large / small:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["time", "memory"])
    options = parser.parse_args()
    print(f"{common.processor()}, {os.cpu_count()} cores, pyarrow {pa.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "memory":
            report_time(write_table(Path(folder, "table.csv"), options.rows), options.rows)
        if options.only != "time":
            for name in ("table.csv", "table.parquet"):
                report_memory(Path(folder, name), options.rows)


if __name__ == "__main__":
    main()

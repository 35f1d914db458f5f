"""Running the command line in this process, and tables to give it."""

import contextlib
import csv
import io
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import kforward
from kforward._cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=lambda word: 1 / 0)

    @property
    def table(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    def column(self, name):
        return np.array([float(row[name] or "nan") for row in self.table])


def run(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Outcome(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def refused(*arguments):
    """The message of a command that must fail, and leave the folder as it was."""
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    outcome = run(*arguments)
    assert outcome.status == 1
    assert outcome.out == ""
    assert outcome.err.startswith("kforward: error: ")
    assert "Error" not in outcome.err  # Only an error that nobody foresaw shows its class.
    assert before == {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    return outcome.err


def as_text(rows, delimiter=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def write(content, name="data.csv"):
    """Rows, text or bytes, into the current folder."""
    content = content if isinstance(content, str | bytes) else as_text(content)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def write_arrays(X, y, name="data.csv"):
    header = [f"x{n}" for n in range(X.shape[1])] + ["y"]
    rows = [[*row, target] for row, target in zip(X.tolist(), y.tolist(), strict=True)]
    return write([header, *rows], name)


def child_environment():
    """For a new process that must find this kforward from any folder."""
    return {**os.environ, "PYTHONPATH": str(Path(kforward.__file__).parents[1])}

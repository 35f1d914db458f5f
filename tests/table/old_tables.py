"""Stores the kinds of column that tests/released lacks.

Release 0.2.0 ran this script. No later release may run it again.
"""

import contextlib
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd

import kforward as kf
from kforward._cli import main

HERE = Path(__file__).parent / "stored"
COMMAND_LINE_MODELS = {
    "trend": ["--categorical", "code"],
    "calendar": ["--calendar", "--ignore", "late"],
    "begun_in_python": [],
}


def table(start, stop):
    n = np.arange(start, stop)
    when = pd.Timestamp("2024-03-20", tz="Europe/Berlin") + pd.to_timedelta(11 * n, "h")
    return pd.DataFrame(
        {
            "step": n,
            "when": when,
            "alarm": [f"{k % 24:02}:{k * 7 % 60:02}" for k in n],
            "wait": [f"{30 + k % 9}:{k % 60:02}:10" for k in n],
            "weight": [None if k % 7 == 3 else f"{k % 11}.5 kg" for k in n],
            "open": n % 3 == 0,
            "shop": [("North", "south", "NORTH", "NA", "South.")[k % 5] for k in n],
            "code": n % 4,
            "late": [None if k < 3 else f"v{k % 27}" for k in n],
            "born": [None if k < 5 else f"2001-{k % 12 + 1:02}-15" for k in n],
            "y": (np.sin(n) + n % 4).round(3),
        }
    )


def command(*arguments):
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(io.StringIO()):
        assert main([str(argument) for argument in arguments]) == 0
    return out.buffer.getvalue().decode()


def dicts(start, stop):
    rows = table(start, stop).drop(columns=["y", "wait", "weight"])
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def answers(name, folder):
    """To rows in a file and to rows from Python."""
    model = kf.load(path := HERE / f"{name}.kf")
    if name == "encoder":
        return model.transform(dicts(60, 66)).ravel().tolist()
    later = table(60, 66)
    later.to_csv(folder / "later.csv", index=False)
    text = command("predict", folder / "later.csv", "--model", path)
    own = later[["step", "code"]] if name == "begun_in_python" else later
    return [*pd.read_csv(io.StringIO(text)).prediction, *model.predict(own)]


if __name__ == "__main__":
    (rows := table(0, 60)).to_csv(HERE / "rows.csv", index=False)
    kf.preprocessing.TableEncoder().fit(dicts(0, 60)).save(HERE / "encoder.kf")
    kf.ForwardRegressor().fit(rows[["step", "code"]], rows.y).save(HERE / "begun_in_python.kf")
    for name, options in COMMAND_LINE_MODELS.items():
        command(
            "learn", HERE / "rows.csv", "--target", "y", "--model", HERE / f"{name}.kf", *options
        )
    found = {name: answers(name, HERE) for name in ["encoder", *COMMAND_LINE_MODELS]}
    (HERE / "answers.json").write_text(json.dumps(found) + "\n")
    (HERE / "rows.csv").unlink()
    (HERE / "later.csv").unlink()

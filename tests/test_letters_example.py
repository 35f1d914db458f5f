import os
import subprocess
import sys

import numpy as np
from helpers import ROOT, class_data


def test_the_letters_example_prints_three_styles_and_draws(tmp_path):
    (tmp_path / "uci").mkdir()
    table = np.column_stack(class_data(400, classes=4))
    np.savetxt(tmp_path / "uci/letters.csv.gz", table, delimiter=",", header="names")
    figure = tmp_path / "curves.png"
    output = subprocess.run(
        [sys.executable, ROOT / "examples/letters.py", "--nodes=16", f"--figure={figure}"],
        env={**os.environ, "KFORWARD_DATA": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    rows = [line.split() for line in output.splitlines()[1:4]]
    assert [row[0] for row in rows] == ["edRVFL-R", "edRVFL-kF", "edRVFL-kF-Bayes"]
    assert all(float(row[1].rstrip("%")) > 75 for row in rows)
    assert figure.read_bytes().startswith(b"\x89PNG")

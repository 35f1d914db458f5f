"""Predict each row of a stream before learning it, with several choices of k.

python examples/stream.py                  scikit-learn's diabetes data
python examples/stream.py FILE.csv[.gz]    a file with a header and the target in its last column
"""

import argparse
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes

import kforward as kf

# "bayes-shared" is left out: it diverges on raw columns like these. See docs/method.md.
STYLES: dict[str, float | str] = {
    "ridge (k=0)": 0,
    "forward (k=1)": 1,
    "k=0.2": 0.2,
    "bayes": "bayes",
    "auto (default)": "auto",
}


def read_csv(path: Path) -> tuple[np.ndarray, np.ndarray]:
    names, *rows = np.loadtxt(path, dtype=str, delimiter=",", quotechar='"', ndmin=2)
    columns = []
    for name, column in zip(names, np.transpose(rows), strict=True):
        try:
            columns.append(column.astype(float))
        except ValueError:
            if name == names[-1]:
                raise SystemExit(f"The target, {name}, is not numeric.") from None
            print(f"Not using the column {name}: it is not numeric.")
    return np.column_stack(columns[:-1]), columns[-1]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("file", nargs="?", type=Path)
    path = parser.parse_args().file
    if path and not path.is_file():
        parser.error(f"{path} does not exist")
    X, y = read_csv(path) if path else load_diabetes(return_X_y=True, scaled=False)

    print(f"{len(X):,} rows of {X.shape[1]} features, on the {kf.instruction_set()} build\n")
    print(f"{'style':<16}{'mean squared error':>20}{'rows a second':>16}")
    for style, k in STYLES.items():
        model = kf.ForwardRegressor(1.0, k=k)
        start = time.perf_counter()
        try:
            predictions = model.prequential(X, y)
        except np.linalg.LinAlgError as error:
            print(f"{style:<16}  {error}")
            continue
        rate = len(X) / (time.perf_counter() - start)
        loss = np.mean((predictions - y)[1:] ** 2)  # Nothing is known before the first row.
        print(f"{style:<16}{loss:>20.6g}{rate:>16,.0f}")


if __name__ == "__main__":
    main()

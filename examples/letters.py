"""Learn the 26 letters one class at a time, in two batches a class, in the paper's three styles.

    python examples/letters.py [--figure letters.png]

The data is D. Slate's Letter Recognition set (CC BY 4.0): uci/letters.csv.gz in the folder that
KFORWARD_DATA names, or else OpenML's copy. Needs the plot extra.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import fetch_openml
from sklearn.model_selection import train_test_split

import kforward as kf

DATA = Path(os.environ.get("KFORWARD_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
STYLES = {"edRVFL-R": 0, "edRVFL-kF": 0.5, "edRVFL-kF-Bayes": "bayes"}


def load_letters() -> tuple[NDArray, NDArray]:
    path = DATA / "uci/letters.csv.gz"
    if path.exists():
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        return table[:, :-1], table[:, -1].astype(int)
    try:
        return fetch_openml(data_id=6, return_X_y=True, as_frame=False, parser="liac-arff")
    except OSError as error:
        raise SystemExit(
            f"{path} does not exist, and OpenML cannot be reached ({error}). Set KFORWARD_DATA to "
            "a folder that has uci/letters.csv.gz."
        ) from None


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--figure", type=Path, default="letters.png", help="where to draw")
    parser.add_argument("--nodes", type=int, default=512, help="in each of the three layers")
    arguments = parser.parse_args(argv)

    X, y = load_letters()
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
    stream = kf.continual.class_incremental(X, y, batches_per_task=2, random_state=0)

    results = {}
    for name, k in STYLES.items():
        model = kf.EdRVFLClassifier(
            alpha=1.0,  # A Bayes rule cannot choose its own, so all three styles get the same.
            k=k,
            nodes="random",
            n_layers=3,
            n_nodes=arguments.nodes,
            input_scale=X,  # Only the columns' means and spreads are read, and no label.
            batch_size=None,  # Each batch of the stream is one step of the paper's recursion.
            fit_intercept=False,
            probability="softmax",
            random_state=0,
        )
        results[name] = kf.continual.evaluate(model, stream, X_test, y_test, progress=name)

    print(f"{'':16}{'ACC':>8}{'BWT':>8}{'FWT':>8}")
    for name, result in results.items():
        print(f"{name:16}{result.acc:8.2%}{result.bwt:8.2%}{result.fwt:8.2%}")
    kf.plot.summary(results).savefig(arguments.figure, dpi=80)
    print(f"The curves are in {arguments.figure}.")


if __name__ == "__main__":
    main()

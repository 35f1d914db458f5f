"""A job that is cut short twice, resumes from its checkpoint, and ends as if it never stopped."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import kforward as kf

X, y = load_digits(return_X_y=True)


def run(path: Path, crash_at: int | None = None) -> None:
    if path.exists():
        model = kf.load(path)
        done = model.n_samples_seen_
    else:
        model, done = kf.EdRVFLClassifier(n_nodes=128, random_state=0), 0
    print(f"{path.name}: starting at row {done}")
    for first in range(done, len(X), 200):
        model.partial_fit(X[first : first + 200], y[first : first + 200])
        if first == crash_at:
            return  # These last rows are lost, and the next run learns them again.
        model.save(path)


with tempfile.TemporaryDirectory() as folder:
    bumpy, smooth = Path(folder, "bumpy.kf"), Path(folder, "smooth.kf")
    for crash in (400, 1200, None):
        run(bumpy, crash)
    run(smooth)
    print("the same bytes:", bumpy.read_bytes() == smooth.read_bytes())
    print(f"accuracy on the rows learned: {np.mean(kf.load(bumpy).predict(X) == y):.3f}")

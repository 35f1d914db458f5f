"""Three sites each see different digits and merge their models. Then one withdraws its data."""

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import kforward as kf

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
site = y % 3

# Networks can merge only if they agree on their random layers and their input scale.
template = kf.EdRVFLClassifier(1.0, k=1, n_nodes=256, input_scale=(8.0, 8.0), random_state=0)


def report(title: str, model: kf.EdRVFLClassifier, rows: np.ndarray) -> None:
    reference = clone(template).fit(X[rows], y[rows])
    gap = np.abs(model.decision_function(X_test) - reference.decision_function(X_test)).max()
    print(f"{title}: classes {model.classes_}, accuracy {model.score(X_test, y_test):.3f}")
    print(f"  largest difference from fitting those rows afresh: {gap:.0e}")


pooled = clone(template)
for number in range(3):
    pooled.merge(clone(template).fit(X[site == number], y[site == number]))
report("merged", pooled, site >= 0)

pooled.unlearn(X[site == 2], y[site == 2])
report("without the last site", pooled, site != 2)

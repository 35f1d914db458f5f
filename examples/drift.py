"""A relation that flips halfway through a stream, learned with and without forgetting."""

import numpy as np

import kforward as kf

rng = np.random.default_rng(0)
X = rng.normal(size=(6000, 4))
y = X @ [2.0, -1.0, 0.5, 0.0] * np.where(np.arange(6000) < 3000, 1, -1)
y += 0.1 * rng.normal(size=6000)

print("mean absolute error   before the flip   next 100 rows   afterwards")
for factor in (1.0, 0.999, 0.9, "auto"):
    errors = np.abs(kf.ForwardRegressor(forgetting_factor=factor).prequential(X, y) - y)
    before, during, after = (part.mean() for part in np.split(errors, [100, 3000, 3100])[1:])
    print(f"{factor!s:>19} {before:17.3f} {during:15.3f} {after:12.3f}")

"""A network of relevant nodes in plain NumPy, from its saved nodes. It never imports kforward."""

import numpy as np
from scipy.spatial.distance import cdist


class Nodes:
    """``saved`` holds the arrays of a model's state, by name."""

    def __init__(self, saved):
        self.saved = saved

    def part(self, name):
        return self.saved[f"relevant.{name}"]

    def standard(self, X):
        return np.clip((X - self.part("transforms.centre")) / self.part("transforms.scale"), -8, 8)

    def ranks(self, X):
        columns = zip(
            X.T, self.part("transforms.knots").T, self.part("transforms.levels").T, strict=True
        )
        return np.transpose([np.interp(*column) for column in columns])

    def transformed(self, X):
        return self.ranks(X) if self.part("ranked").item() else self.standard(X)

    def root(self, name):
        root = self.part(name)
        return np.diag(root[0]) if len(root) == 1 else root

    def waves(self, inputs, name):
        weights = self.part(name)
        return np.cos(inputs @ weights[:, :-2].T + weights[:, -1])

    def centres(self, name, root):
        """Where the bumps sit, once mapped by the metric, and their scales."""
        weights = self.part(name)
        squares = weights[:, -2:-1]
        return np.linalg.lstsq(root, (weights[:, :-2] / (-2 * squares)).T, rcond=None)[
            0
        ].T, np.sqrt(squares.T)

    def bumps(self, inputs, name, root):
        if len(self.part(name)) == 0:
            return np.empty((len(inputs), 0))
        centres, scales = self.centres(name, root)
        return 2 * np.exp(-np.sqrt((scales * cdist(inputs @ root, centres)) ** 2 + 1e-4)) - 1

    def features(self, X, layer):
        inputs, ranks, at = self.transformed(X), self.ranks(X), f"layer{layer}."
        return np.c_[
            self.waves(inputs, at + "waves"),
            self.waves(ranks, at + "sparse_waves"),
            self.bumps(inputs, at + "bumps", self.root("metric")),
            self.bumps(ranks, at + "rank_bumps", self.root("rank_metric")),
            (X - self.saved["input_centre"]) / self.saved["input_scale"],
        ]

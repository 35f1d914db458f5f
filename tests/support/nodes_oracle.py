"""A network of learned nodes in plain NumPy, from its saved nodes. It never imports kforward."""

import numpy as np


class Nodes:
    """``saved`` holds the arrays of a model's state, by name."""

    def __init__(self, saved):
        self.saved = saved

    def part(self, name):
        return self.saved[f"learned.{name}"]

    def edges(self, column):
        count = int(self.part("columns.bins")[0, column]) - 1
        return (self.part(f"columns.{name}")[:count, column] for name in ("edges", "levels"))

    def standard(self, X):
        z = (X - self.part("columns.centre")) / self.part("columns.scale")
        knees = self.part("columns.knees")
        beyond = np.clip(np.abs(z) - knees, 0, 100)
        return np.clip(z, -knees, knees) + np.sign(z) * np.log1p(2 * beyond) / 2

    def blend(self, X):
        blend = np.clip(self.standard(X), -12, 12)
        for j in np.flatnonzero((self.part("columns.bins") > 2) * self.part("layer0.ranked")):
            blend[:, j] = (blend[:, j] + np.interp(X[:, j], *self.edges(j))) / 2
        return blend

    def trees(self, layer):
        leaves = int(self.part(f"layer{layer}.leaves").item())
        return self.part(f"layer{layer}.splits").reshape(-1, leaves - 1, 3)

    def steps(self, X, layer):
        """Each leaf is a box, which a split cuts in two."""
        nodes = []
        for tree in self.trees(layer):
            boxes = [np.ones(len(X), bool)]
            for leaf, column, threshold in tree:
                boxes.append(np.zeros(len(X), bool))
                boxes[-1] = boxes[int(leaf)] & (X[:, int(column)] > threshold)
                boxes[int(leaf)] = boxes[int(leaf)] & ~boxes[-1]
            nodes += boxes
        return 1.0 * np.transpose(nodes)

    def waves(self, X, layer):
        weights = self.part(f"layer{layer}.weights")
        phases = self.blend(X) @ weights[:, :-1].T + weights[:, -1]
        return self.part(f"layer{layer}.amplitudes") * np.cos(phases)

    def features(self, X, layer):
        nodes = self.steps if len(self.trees(layer)) else self.waves
        return np.c_[nodes(X, layer), self.standard(X)]

    def padded_features(self, X, layers):
        """As ``coef_`` has them: every layer as wide as the widest, with the inputs last."""
        heads = [self.features(X, layer) for layer in range(layers)]
        widest, d = max(head.shape[1] for head in heads), X.shape[1]
        return [np.insert(F, [F.shape[1] - d] * (widest - F.shape[1]), 0, axis=1) for F in heads]

"""The compiled GP learner, steered through its saved state so that one step is all that acts."""

import numpy as np
from gp_oracle import Parameters

from kforward._base.core import native

# A stream's pace is 1 / (1 + steps / 60), and every step here is made to count as the first.
PACE = 60 / 61


def matrix(value):
    return np.array(value, float, ndmin=2)


def fields(section, p):
    return {
        f"{section}.{name}": matrix(part) for name, part in p._asdict().items() if np.size(part)
    }


class Steered:
    """A learner with the basis ``p``, no evidence, and no scaling of its columns."""

    def __init__(self, p, jitter, **options):
        (size, inputs), targets = p.points.shape, len(p.log_noises)
        self.options = {
            **{"n_features": inputs, "n_outputs": targets, "points": np.empty((0, inputs))},
            **{"n_inducing": size, "basis": "multiscale" if p.log_widths.size else "ard"},
            **{"normalize": False, "signal_variance": 1, "noise_variance": 1, "jitter": jitter},
            **{"seed": 0, "learn_basis": True, "learning_rate": 0, "forgetting_factor": 1},
            **{"shared_basis": True, "background": False, "recent_rows": 0, "calibrate": False},
            **options,
        }
        zeros = Parameters(*(0 * part for part in p))
        self.state = native.SparseGp(self.options).save_state() | fields("basis", p)
        self.state |= fields("adam.first", zeros) | fields("adam.second", zeros)
        self.edit(
            {
                **{
                    "started": 1,
                    "basis.size": size,
                    "dropped_moves": 0,
                    "unit_weight": 1,
                    "grid.full_step": 1,
                },
                "scaling.centre": np.zeros(inputs + targets),
                "scaling.scale": np.ones(inputs + targets),
                "evidence.gram": np.zeros((size, size)),
                "evidence.cross": np.zeros((size, targets)),
                **{"adam.steps": 0, "adam.first_decay": 0, "adam.second_decay": 0},
            }
        )

    def edit(self, changes):
        self.state |= {name: matrix(value) for name, value in changes.items()}

    def core(self, **options):
        core = native.SparseGp(self.options | options)
        core.load_state(self.state)
        return core

    def step(self, X, Y, w=None, *, total, gamma=0.0, **options):
        """A step on a batch that brings the stream to ``total`` rows. γ is at least their share."""
        w = np.ones(len(X)) if w is None else w
        self.edit(
            {
                "seen.weight": max(total - len(X), 1e-300),
                "seen.mean": np.zeros(X.shape[1]),
                "seen.variance": np.full(X.shape[1], 1e6),  # So that no batch looks ordered.
                "weight": 1e6,  # Adam clips gradients that are large beside this.
                "experience": 0,
            }
        )
        core = self.core(batch_size=len(X), step_floor=gamma / PACE, **options)
        core.learn(X, Y, w, [])
        self.state = core.save_state()
        assert len(self.state["waiting"]) == 0
        return self

    def push(self, direction):
        """Make Adam's next direction this one, whatever the gradient."""
        ones = Parameters(*(1 + 0 * part for part in direction))
        self.state |= fields("adam.first", direction) | fields("adam.second", ones)
        self.edit({"adam.steps": 2**52, "adam.first_decay": 1 - 1e-12})
        self.edit({"adam.second_decay": 1 - 1e-12})

    def read(self, section):
        parts = [self.state.get(f"{section}.{name}") for name in Parameters._fields]
        points, widths, lengths, signal, noises = parts
        widths = points[:, :0] if widths is None else widths
        return Parameters(points, widths, lengths[0], signal.item(), noises[0])

    @property
    def basis(self):
        return self.read("basis")

    @property
    def gradient(self):
        """With no decay, Adam's first moment is the last gradient over the stream's weight."""
        return Parameters(*(part * self.state["weight"].item() for part in self.read("adam.first")))

    def predict(self, X):
        """The mean and variance of f."""
        mean, std = self.core().predict(X, ["values", "deviations"], noisy=False)
        return mean, std**2

"""GPyTorch's SVGP with natural gradients, in float64: the peer of sparse_gp.py."""

from collections.abc import Iterator

import gpytorch
import numpy as np
import torch
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Chosen for kin40k with 128 points. They overshoot at first, most of all in large batches.
NATURAL_RATE, KERNEL_RATE, POINT_RATE = 0.5, 0.4, 0.07

torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)


class Svgp(gpytorch.models.ApproximateGP):
    """Starts as SparseGPRegressor does on standardised data."""

    def __init__(self, points: Floats, learn_basis: bool) -> None:
        posterior = gpytorch.variational.NaturalVariationalDistribution(len(points))
        super().__init__(
            gpytorch.variational.VariationalStrategy(
                self, torch.tensor(points), posterior, learn_inducing_locations=learn_basis
            )
        )
        self.learn_basis = learn_basis
        self.kernel = gpytorch.kernels.ScaleKernel(
            gpytorch.kernels.RBFKernel(ard_num_dims=points.shape[1])
        )
        self.kernel.base_kernel.lengthscale = points.shape[1] ** 0.5
        self.kernel.outputscale = 1.0
        self.likelihood = gpytorch.likelihoods.GaussianLikelihood(
            noise_constraint=gpytorch.constraints.GreaterThan(1e-6)
        )
        self.likelihood.noise = 0.1
        self.kernel.requires_grad_(learn_basis)
        self.likelihood.requires_grad_(learn_basis)

    def forward(self, x: torch.Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(torch.zeros(len(x)), self.kernel(x))

    def steps(self, X: Floats, y: Floats, batch: int, passes: int, seed: int) -> Iterator[int]:
        """Train, with our batches and annealing, and yield the rows done after each step."""
        inputs, targets = torch.tensor(X), torch.tensor(y)
        bound = gpytorch.mlls.VariationalELBO(self.likelihood, self, num_data=len(y))
        natural = gpytorch.optim.NGD(self.variational_parameters(), num_data=len(y))
        groups = [
            {"params": [*self.kernel.parameters(), *self.likelihood.parameters()]},
            {"params": [self.variational_strategy.inducing_points]},
        ]
        adam = torch.optim.Adam(groups, betas=(0.9, 0.99))
        rng = np.random.default_rng(seed)
        done = 0
        for _ in range(passes):
            for rows in np.array_split(rng.permutation(len(y)), -(-len(y) // batch)):
                done += len(rows)
                pace = min(1.0, 2 * (1 - done / (passes * len(y))) + 0.02)
                floor = NATURAL_RATE * pace if self.learn_basis else 0.0
                natural.param_groups[0]["lr"] = max(len(rows) / done, floor)
                for group, rate in zip(adam.param_groups, (KERNEL_RATE, POINT_RATE), strict=True):
                    group["lr"] = rate * pace
                if not self.training:
                    self.train()
                natural.zero_grad()
                adam.zero_grad()
                with gpytorch.settings.debug(False):
                    (-bound(self(inputs[rows]), targets[rows])).backward()
                natural.step()
                if self.learn_basis:
                    adam.step()
                yield done

    def predict(self, X: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of new observations."""
        self.eval()
        with torch.no_grad():
            parts = [self(rows) for rows in torch.tensor(X).split(512)]
            mean = torch.cat([part.mean for part in parts])
            variance = torch.cat([part.variance for part in parts]) + self.likelihood.noise
        return mean.numpy(), variance.sqrt().numpy()

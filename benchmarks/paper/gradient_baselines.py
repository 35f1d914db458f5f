"""Avalanche's EWC, GEM and GSS behind ``partial_fit``. Each call must be one whole task."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

try:
    import torch
    from avalanche.benchmarks import benchmark_from_datasets
    from avalanche.benchmarks.utils import _make_taskaware_classification_dataset
    from avalanche.training import EWC, GEM, GSS_greedy
    from avalanche.training.plugins import EvaluationPlugin
except ImportError as error:
    raise SystemExit(
        f'EWC, GEM and GSS need Avalanche ({error}). Run: pip install ".[paper]", or leave them '
        "out with --methods."
    ) from None


class GradientLearner(BaseEstimator):
    """A linear head, or one hidden layer, trained by SGD with momentum.

    ``strength`` is EWC's λ, GEM's margin, or the number of gradients that GSS compares. With
    ``local_loss``, the softmax of the loss covers only the classes in its minibatch, so that a new
    task does not push the old classes' scores down.
    """

    def __init__(
        self,
        strategy: str = "EWC",
        hidden: int = 0,
        rate: float = 0.01,
        strength: float = 1.0,
        local_loss: bool = False,
        epochs: int = 1,
        memory: int = 2000,
        random_state: int = 0,
    ) -> None:
        self.strategy = strategy
        self.hidden = hidden
        self.rate = rate
        self.strength = strength
        self.local_loss = local_loss
        self.epochs = epochs
        self.memory = memory
        self.random_state = random_state

    def _loss(self, scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        counted = self.seen_
        if self.local_loss:
            counted = torch.bincount(labels, minlength=len(self.seen_)) > 0
        return torch.nn.functional.cross_entropy(scores.masked_fill(~counted, -1e9), labels)

    def _start(self, features: int, classes: NDArray) -> None:
        torch.manual_seed(self.random_state)
        self.classes_, self.seen_ = classes, torch.zeros(len(classes), dtype=torch.bool)
        layers = [torch.nn.Linear(features, self.hidden), torch.nn.ReLU()] if self.hidden else []
        head = torch.nn.Linear(self.hidden or features, len(classes))
        self.network_ = torch.nn.Sequential(*layers, head)
        kind, own = {
            "EWC": (EWC, {"ewc_lambda": self.strength}),
            "GEM": (GEM, {"patterns_per_exp": self.memory // 10, "memory_strength": self.strength}),
            "GSS": (
                GSS_greedy,
                {"mem_size": self.memory, "mem_strength": self.strength, "input_size": [features]},
            ),
        }[self.strategy]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No loggers specified")
            self.trainer_ = kind(
                model=self.network_,
                optimizer=torch.optim.SGD(self.network_.parameters(), self.rate, momentum=0.9),
                criterion=self._loss,
                train_mb_size=50,
                train_epochs=self.epochs,
                evaluator=EvaluationPlugin(),
                **own,
            )

    def partial_fit(self, X: NDArray, y: NDArray, classes: Any = None) -> None:
        if classes is not None:
            self._start(X.shape[1], classes)
        labels = np.searchsorted(self.classes_, y).tolist()
        self.seen_[labels] = True
        pairs = list(zip(torch.as_tensor(X, dtype=torch.float32), labels, strict=True))
        task = _make_taskaware_classification_dataset(pairs, targets=labels)
        self.trainer_.train(benchmark_from_datasets(train=[task]).train_stream[0])

    def predict(self, X: NDArray) -> NDArray:
        with torch.no_grad():
            scores = self.network_(torch.as_tensor(X, dtype=torch.float32))
        return self.classes_[scores.masked_fill(~self.seen_, -torch.inf).argmax(dim=1).numpy()]

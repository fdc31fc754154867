"""A labelsure plugin: the measures `weighted-lp` and `local-mahalanobis`, and a loss."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from labelsure import Evidence, Loss, NonconformityMeasure, hookimpl
from labelsure.stages import Stages
from labelsure.typing import Floats, Ints
from labelsure_example.local_mahalanobis import LocalMahalanobis

__all__ = ["LocalMahalanobis", "MissedLabels", "WeightedLp"]


@dataclass
class WeightedLp:
    """The Lp norm of the errors, with a weight per label: (sum of w |y - o|^p)^(1/p).

    `weights` maps label names to weights; the others weigh 1. The heavier a label, the fewer of a
    region's label-sets go against the classifier on it.
    """

    p: float = 3.0
    weights: Mapping[str, float] | None = None

    def fit(self, evidence: Evidence, Y: Ints) -> "WeightedLp":
        weights = self.weights or {}
        unknown = sorted(set(weights) - set(evidence.label_names))
        if unknown:
            raise ValueError(f"weights names unknown labels: {unknown}.")
        self.weights_ = np.array([weights.get(name, 1.0) for name in evidence.label_names])
        if not 0 < self.p < np.inf or not (self.weights_ >= 0).all():
            raise ValueError(f"p must be positive and finite, and no weight negative, got {self}.")
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        errors = np.abs(Y - evidence.proba)
        totals = errors**self.p @ self.weights_
        return np.asarray(totals ** (1 / self.p))

    def stages(self, evidence: Evidence) -> Stages:
        """Optional: the cost of each label being 0 and 1, which lets the search prune."""
        errors = np.abs(evidence.proba[..., None] - [0, 1])
        label_costs = self.weights_[:, None] * errors**self.p
        return Stages(label_costs=label_costs, power=1 / self.p)


@dataclass
class MissedLabels:
    """1 if more than `allowed` of a row's true labels are missed."""

    allowed: int = 0

    monotone = True  # Adding labels never raises it.
    binary = True  # It is only ever 0 or 1.

    def loss(self, predicted: Ints, Y: Ints) -> Floats:
        n_missed = (predicted < Y).sum(axis=1)
        return np.asarray(n_missed > self.allowed, dtype=float)


@hookimpl
def labelsure_losses() -> dict[str, Callable[[], Loss]]:
    return {"missed-labels": MissedLabels}


@hookimpl
def labelsure_measures() -> dict[str, Callable[[], NonconformityMeasure]]:
    return {"local-mahalanobis": LocalMahalanobis, "weighted-lp": WeightedLp}

"""Bayesian logistic regression of whether a predicted item is correct."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from eventsift.inference.suggestion_features import Features

# Fitted on slices of the training splits of CG, GRO, PHEE and FewFC, by `fit_prior` in benchmarks/thresholds.py.
PRIOR_WEIGHTS: dict[str, Features] = {
    "trigger": {
        "bias": -0.02,
        "training_size": 0.25,
        "confidence": 0.02,
        "width": -1.46,
        "is_annotated": 0.44,
        "annotated": 0.96,
        "unannotated": -1.05,
        "link_confidence": 0.13,
        "novel_length": 0.99,
        "novel_confidence": 0.19,
    },
    "argument": {
        "bias": 0.27,
        "training_size": 0.04,
        "confidence": 0.17,
        "width": -0.19,
        "is_annotated": -0.51,
        "annotated": 0.32,
        "unannotated": -0.3,
        "distance": -0.53,
        "trigger_confidence": -0.01,
        "is_entity": 0.03,
        "entity_confidence": 0.06,
        "has_stray_punctuation": -1.65,
        "splits_compound": -0.45,
    },
    "link": {
        "bias": 3.48,
        "training_size": 0.22,
        "confidence": 0.22,
        "distance": -1.3,
        "filler_count": -1.35,
        "is_nested": -1.1,
    },
    "entity": {
        "bias": 0.28,
        "training_size": 0.15,
        "confidence": 0.39,
        "width": -0.31,
        "is_annotated": 0.56,
        "annotated": -0.21,
        "unannotated": -0.2,
    },
    "relation": {"bias": -0.07, "training_size": 0.06, "confidence": 0.16, "distance": -0.74},
}
# The standard deviation of a weight between corpora.
_PRIOR_DEVIATIONS = {"bias": 1.0, "training_size": 0.05}
_DEFAULT_PRIOR_DEVIATION = 0.3
_BOUND_DEVIATIONS = 0.25
_NEWTON_STEPS = 12


def compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


@dataclass(frozen=True)
class WeightDistribution:
    """A Gaussian distribution of logistic weights. `means` are by feature name, in the order of `covariance`."""

    means: Features
    covariance: Sequence[Sequence[float]]

    @classmethod
    def create_prior(cls, kind: str) -> Self:
        deviations = [_PRIOR_DEVIATIONS.get(name, _DEFAULT_PRIOR_DEVIATION) for name in PRIOR_WEIGHTS[kind]]
        return cls(PRIOR_WEIGHTS[kind], np.diag(np.square(deviations)).tolist())

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(dict(stored["means"]), stored["covariance"])

    def to_json(self) -> dict[str, Any]:
        return {"means": [list(item) for item in self.means.items()], "covariance": self.covariance}

    def predict_probabilities(self, rows: Sequence[Features]) -> list[float]:
        """Return a lower confidence bound of the probability of each of `rows`. It rises as evidence accumulates."""
        inputs = self._build_inputs(rows)
        deviations = np.sqrt((inputs @ np.array(self.covariance) * inputs).sum(1))
        return compute_sigmoid(inputs @ list(self.means.values()) - _BOUND_DEVIATIONS * deviations).tolist()

    def _build_inputs(self, rows: Sequence[Features]) -> np.ndarray:
        return np.array([[row.get(name, 0) for name in self.means] for row in rows], dtype=float)

    def fit_posterior(self, rows: Sequence[Features], targets: Sequence[float], row_weights: Sequence[float]) -> Self:
        """Return the Laplace approximation of the posterior after `rows` with `targets` between 0 and 1."""
        inputs = self._build_inputs(rows)
        prior, prior_precision = np.array(list(self.means.values()), dtype=float), np.linalg.inv(self.covariance)
        means, weighted_inputs = prior.copy(), inputs.T * np.array(row_weights)
        for _ in range(_NEWTON_STEPS):
            probabilities = compute_sigmoid(inputs @ means)
            precision = weighted_inputs * (probabilities * (1 - probabilities)) @ inputs + prior_precision
            gradient = weighted_inputs @ (np.array(targets) - probabilities) - prior_precision @ (means - prior)
            step = np.linalg.solve(precision, gradient)
            means += step / max(np.abs(inputs @ step).max() / 2, 1)  # a full step can overshoot far from the optimum
        return type(self)(dict(zip(self.means, means.tolist(), strict=True)), np.linalg.inv(precision).tolist())

    def revert_towards(self, prior: Self, correlation: float) -> Self:
        """Return the distribution for another model, whose deviation from `prior` has `correlation` with this one's."""
        means = {name: mean + correlation * (self.means[name] - mean) for name, mean in prior.means.items()}
        covariance = correlation**2 * np.array(self.covariance) + (1 - correlation**2) * np.array(prior.covariance)
        return type(self)(means, covariance.tolist())

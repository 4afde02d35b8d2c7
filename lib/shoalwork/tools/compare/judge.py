"""Scoring every candidate on the same rows in the same space. Scores from each one's own space would mislead."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.metrics.silhouette import estimate_silhouettes
from shoalwork.algorithms.neighbors.brute_force import centred_float32, nearest_others
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.engine.block import Block
from shoalwork.job.model.model import Model
from shoalwork.job.stages.preprocessing import Preprocessing
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array

_ROWS, _MAX_VALUES = 5000, 2**20
_NEIGHBORS = 10
_EXPONENTS = np.array([1, 5, 1]) / 7
"""The modularity counts most, as it varies least, and alone among the three it favours no shape of cluster."""


@dataclass(frozen=True)
class Judge:
    """A uniform sample of the rows, scaled but not reduced."""

    raw: Array
    scaled: Array
    weights: Array
    neighbors: Array
    """`(n_rows, n_neighbors)`: each row's nearest others."""
    metric: Metric

    @classmethod
    def of(cls, features: FeatureTable, scaling: Preprocessing, metric: Metric, seed: int) -> Judge:
        """Draw the sample."""
        size = min(_ROWS, max(1000, _MAX_VALUES // scaling.n_features))
        sample = uniform_sample(features.raw, size, seed, features.stats.n_rows)
        scaled = Block(sample.rows).then(*scaling.steps, metric).values
        neighbors = nearest_others(centred_float32(scaled)[0], min(_NEIGHBORS, len(scaled) - 1))[0]
        return cls(sample.rows, scaled, sample.weights, neighbors, metric)

    def scores(self, model: Model) -> dict[str, float | None]:
        """Return the mean silhouette of the clustered rows, and how much likelier neighbours are to share a cluster."""
        labels = model.label(Block(self.raw))
        is_clustered = labels >= 0
        clusters, compact = np.unique(labels[is_clustered], return_inverse=True)
        weights = self.weights[is_clustered]
        silhouettes = estimate_silhouettes(
            self.scaled[is_clustered], compact, weights, np.zeros(len(clusters)), self.metric
        )
        if silhouettes is None:
            return {"silhouette": None, "modularity": None}
        together = np.average(
            (labels[self.neighbors] == labels[:, None]).mean(axis=1) * is_clustered, weights=self.weights
        )
        by_chance = np.sum((np.bincount(compact, weights) / self.weights.sum()) ** 2)
        return {"silhouette": silhouettes.mean, "modularity": float(together - by_chance)}


def overall_score(stability: float | None, silhouette: float | None, modularity: float | None, noise: float) -> float:
    """Combine a candidate's scores into one from 0 to 1. Their geometric mean is high only if all are."""
    if silhouette is None or modularity is None:
        return 0.0
    factors = silhouette * (1 - noise), modularity, 1.0 if stability is None else stability
    return float(np.prod(np.maximum(factors, 0) ** _EXPONENTS))

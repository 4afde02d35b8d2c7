"""A sample with enough rows from every cluster, however small, drawn while the labels are written."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import merge_fields
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.sampling import draw_rows

MAX_SAMPLED_CLUSTERS = 2048
MIN_AVERAGED_ROWS = 5
"""A model keeps no mean of fewer sampled rows, unless they are a whole cluster, lest it give a row away."""
_MAX_VALUES = 2**22
_MAX_UNSAMPLED_ROWS, _TARGET_ROWS = 50_000, 30_000
_MIN_ROWS_PER_CLUSTER = 10


@dataclass(frozen=True)
class StratifiedSample(SizedByFields):
    """Rows drawn at a separate rate from each cluster and from the noise."""

    raw: Array
    """`(n_rows, n_features)`: the rows before any step."""
    labels: Array
    """`(n_rows,)`: each row's cluster, or -1 for noise."""
    weights: Array
    """`(n_rows,)`: each row's weight in the table."""
    probabilities: Array
    """`(n_rows,)`: each row's probability of being drawn. It is not clipped, so 1 or more means certain."""
    priorities: Array
    """`(n_rows,)`: the random numbers that drew the rows, uniform from 0 to `min(probabilities, 1)`."""

    @cached_property
    def importance_weights(self) -> Array:
        """`(n_rows,)`: the weight in the table that each row stands for."""
        return np.asarray(self.weights / np.minimum(self.probabilities, 1))

    def merge(self, other: StratifiedSample) -> StratifiedSample:
        """Concatenate two samples."""
        return merge_fields(self, other, lambda *pair: np.concatenate(pair))

    def thinned_indices(self, target_rows: int) -> Array:
        """Return the indices of a smaller stratified sample, of about `target_rows` rows."""
        groups, importance_weights = self.labels + 1, self.importance_weights
        sizes = np.bincount(groups)
        allocation = _allocate_rows(
            sizes, np.bincount(groups, importance_weights), target_rows, _MIN_ROWS_PER_CLUSTER // 2
        )
        return np.flatnonzero(
            self.priorities / np.minimum(self.probabilities, 1) < divide_or_zero(allocation, sizes)[groups]
        )


def sampling_rates(mass: Array, noise_mass: float, n_rows: int, n_features: int) -> Array:
    """Choose each cluster's probability of sampling a row, per unit of the row's weight.

    A small table is taken in full. Of a large one, only the MAX_SAMPLED_CLUSTERS heaviest clusters and the noise are
    sampled.

    Parameters
    ----------
    mass : (n_clusters,) float

    Returns
    -------
    (n_clusters + 1,) float64
        The last rate is for the noise.
    """
    masses = np.append(mass, noise_mass)
    if n_rows <= min(_MAX_UNSAMPLED_ROWS, _MAX_VALUES // n_features):
        return np.where(masses > 0, 1e9 * n_rows / (masses.sum() or 1.0), 0.0)
    rates, mean_weight = np.zeros(len(masses)), masses.sum() / n_rows
    sampled_groups = np.append(np.argsort(-mass, kind="stable")[:MAX_SAMPLED_CLUSTERS], -1)
    allocation = _allocate_rows(
        masses[sampled_groups] / mean_weight,
        masses[sampled_groups],
        min(_TARGET_ROWS, _MAX_VALUES // n_features),
        _MIN_ROWS_PER_CLUSTER,
    )
    rates[sampled_groups] = divide_or_zero(allocation, masses[sampled_groups])
    return rates


def draw_stratified(raw: Block, labels: Array, rates: Array, key: int) -> tuple[Array, StratifiedSample]:
    """Sample one block at the `rates` from `sampling_rates`. Return the drawn rows' indices in it, and the sample."""
    indices, probabilities, priorities = draw_rows(rates.take(labels), raw.weights, 0.0, 1.0, 1.0, key, raw.start)
    drawn = raw.take(indices)
    uniforms = priorities * probabilities
    return indices, StratifiedSample(
        np.ascontiguousarray(drawn.stored), labels[indices], drawn.weights_or_ones(), probabilities, uniforms
    )


def resampled(weights: Array, size: int) -> Array:
    """Draw up to `size` indices, in proportion to `weights`, at even steps through their sum. They may repeat.

    If the weights that are not zero are equal, and no more than `size`, each is drawn once.
    """
    size, cumulative = min(size, int(np.count_nonzero(weights))), np.cumsum(weights)
    # A jitter keeps the steps from falling in with a period of the rows' order.
    offsets = np.random.default_rng(0).uniform(0.01, 0.99, size)
    return np.asarray(np.searchsorted(cumulative, (np.arange(size) + offsets) * (cumulative[-1] / size)))


def _allocate_rows(sizes: Array, mass: Array, target_rows: int, min_rows: int) -> Array:
    """Choose how many rows to take from each cluster: an equal quota, unless its mass entitles it to more.

    A cluster's allocation may exceed its size.
    """
    sorted_sizes = np.sort(sizes)
    quotas = (0.7 * target_rows - (np.cumsum(sorted_sizes) - sorted_sizes)) / np.arange(len(sorted_sizes), 0, -1)
    equal_quota = max(quotas[quotas < sorted_sizes][0], min_rows) if (quotas < sorted_sizes).any() else sorted_sizes[-1]
    return np.asarray(np.maximum(equal_quota, 0.5 * target_rows * mass / mass.sum()))

"""Searching a wide coreset in the few directions that hold most of its variance."""

from dataclasses import replace

import numpy as np

from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.sampling.coreset import Coreset
from shoalwork.engine.block import Block
from shoalwork.engine.memory_backend import dense, from_numpy, to_numpy
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.bisect import offset_sums
from shoalwork.kernels.nearest import nearest_labels, pack_centres

_MIN_DIRECTIONS = 32
_MAX_DIRECTIONS = 128
_KEPT_VARIANCE, _LEAST_VARIANCE = 0.8, 0.6
_PILOT_ROWS = 1024
_WORTHWHILE_NANOSECONDS = 4e6


def project_to_subspace(
    coreset: Coreset,
    n_clusters: int,
    rng: np.random.Generator,
    most_directions: int = _MAX_DIRECTIONS,
    wanted_variance: float = _KEPT_VARIANCE,
) -> Coreset | None:
    """Project the coreset onto its leading directions, found by a randomized PCA of its first rows.

    It keeps `wanted_variance` if that takes at most `most_directions`, and at most half as many as there are columns.
    Return None if projecting would lose much variance or save little time.
    """
    n_rows, n_features = coreset.rows.shape
    max_directions = min(n_features // 2, most_directions)
    is_cheap = n_rows * coreset.row_cost(n_clusters) < _WORTHWHILE_NANOSECONDS
    if coreset.is_projected or max_directions < _MIN_DIRECTIONS or n_rows < _PILOT_ROWS or is_cheap:
        return None
    origin = np.median(dense(coreset.rows[:101]), axis=0)
    pilot = dense(coreset.rows[: max(_PILOT_ROWS, min(16 * n_clusters, 4096))]) - origin
    # Unit lengths keep a few outlying rows from choosing the directions.
    lengths = np.linalg.norm(pilot.astype(np.float64), axis=1, keepdims=True)
    pilot = (pilot / np.where(lengths > 0, lengths, 1.0)).astype(np.float32)
    pilot -= pilot.mean(axis=0)
    sketch = pilot.T @ rng.standard_normal((len(pilot), max_directions), np.float32)
    range_basis = np.linalg.qr(pilot.T @ (pilot @ sketch))[0]
    pilot_in_range = pilot @ range_basis
    variances, eigenvectors = np.linalg.eigh(pilot_in_range.T @ pilot_in_range)
    shares = np.cumsum(variances[::-1]) / (np.vdot(pilot, pilot) or 1.0)
    n_directions = np.searchsorted(shares, wanted_variance) + 1
    if shares[-1] < _LEAST_VARIANCE:
        return None
    basis = range_basis @ eigenvectors[:, ::-1][:, : max(n_directions, _MIN_DIRECTIONS)]
    rows = to_numpy(from_numpy(coreset.rows).then(Projection(origin, basis)))
    return replace(coreset, rows=rows, is_projected=True)


def centres_in_full_space(coreset: Coreset, projected: Coreset, projected_centres: Array) -> Array:
    """Cluster `projected` by `projected_centres`, and return the means of those clusters in `coreset`.

    Empty clusters are left out, so the result has shape `(n_occupied, n_features)`.
    """
    labels = nearest_labels(projected.rows, pack_centres(projected_centres))
    origins = np.repeat(dense(coreset.rows[:1]).astype(np.float64), len(projected_centres), axis=0)
    sums = from_numpy(coreset.rows, coreset.importance_weights).map(_cluster_sums, labels, origins).reduce(np.add)
    occupied = sums[:, -1] > 0
    means: Array = origins[occupied] + sums[occupied, :-1] / sums[occupied, -1:]
    return means


def _cluster_sums(block: Block, labels: Array, origins: Array) -> Array:
    """Return each cluster's weighted sum of `row - origin` and then its mass, as `(n_clusters, n_features + 1)`."""
    return offset_sums(block.values, block.weights, labels[block.start : block.start + len(block)], origins)

"""Searching a wide sample in the few directions that hold most of its variance."""

from dataclasses import replace

import numpy as np

from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.sampling.coreset import Coreset
from shoalwork.engine.block import Block
from shoalwork.engine.memory_backend import dense, from_numpy, to_numpy
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.bisect import far_side_sums
from shoalwork.kernels.nearest import nearest_labels, pack_centres

_FEWEST_DIRECTIONS = 32
_MOST_DIRECTIONS = 96
_KEPT_VARIANCE = 0.8
_PILOT_ROWS = 1024
_WORTHWHILE_NANOSECONDS = 4e6


def project_to_subspace(sample: Coreset, n_clusters: int, rng: np.random.Generator) -> Coreset | None:
    """The sample in at most half its columns, or None if that would lose much or save little."""
    count, n_features = sample.rows.shape
    most = min(n_features // 2, _MOST_DIRECTIONS)
    cheap = count * sample.row_cost(n_clusters) < _WORTHWHILE_NANOSECONDS
    if sample.is_projected or most < _FEWEST_DIRECTIONS or count < _PILOT_ROWS or cheap:
        return None
    origin = np.median(dense(sample.rows[:101]), axis=0)
    pilot = dense(sample.rows[:_PILOT_ROWS]) - origin
    # Unit lengths keep a few wild rows from choosing the directions.
    lengths = np.linalg.norm(pilot.astype(np.float64), axis=1, keepdims=True)
    pilot = (pilot / np.where(lengths > 0, lengths, 1.0)).astype(np.float32)
    pilot -= pilot.mean(axis=0)
    sketch = pilot.T @ rng.standard_normal((len(pilot), most), np.float32)
    span = np.linalg.qr(pilot.T @ (pilot @ sketch))[0]
    within = pilot @ span
    variances, turns = np.linalg.eigh(within.T @ within)
    needed = np.searchsorted(np.cumsum(variances[::-1]), _KEPT_VARIANCE * np.vdot(pilot, pilot)) + 1
    if needed > most:
        return None
    basis = span @ turns[:, ::-1][:, : max(needed, _FEWEST_DIRECTIONS)]
    rows = to_numpy(from_numpy(sample.rows).then(Projection(origin, basis)))
    return replace(sample, rows=rows, is_projected=True)


def centres_in_full_space(sample: Coreset, flat: Coreset, points: Array) -> Array:
    """The full-width means of the clusters that `points` make in `flat`."""
    labels = nearest_labels(flat.rows, pack_centres(points))
    origins = np.repeat(dense(sample.rows[:1]).astype(np.float64), len(points), axis=0)
    sums = from_numpy(sample.rows, sample.importance_weights).map(_sums, labels, origins).reduce(np.add)
    occupied = sums[:, -1] > 0
    means: Array = origins[occupied] + sums[occupied, :-1] / sums[occupied, -1:]
    return means


def _sums(block: Block, labels: Array, origins: Array) -> Array:
    own = labels[block.start : block.start + len(block)]
    # With no cut, the far half is the whole cluster.
    return far_side_sums(block.values, block.weights, own, origins, origins, np.full(len(origins), -np.inf))

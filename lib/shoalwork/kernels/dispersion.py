"""Per-cluster sums of how far the rows lie from their centre."""

import math

import numpy as np

from shoalwork.kernels.arrays import Array, weights_or_empty
from shoalwork.kernels.jit import kernel

MASS, SQUARED_DISTANCE, DISTANCE, CENTROID_SILHOUETTE = range(4)


def add_dispersion_sums(
    labels: Array, weights: Array | None, squared_distances: Array, margins: Array, sums: Array
) -> Array:
    """Add each row's weight, squared distance, distance and centroid silhouette to its cluster's sums; return `sums`.

    The centroid silhouette is `(b - a) / max(a, b)`, where `a` is the distance to the row's centre and `b` the
    distance to the nearest other centre.

    Parameters
    ----------
    labels : (n_rows,) int
    weights : (n_rows,) float64 or None
    squared_distances : (n_rows,) float
        `a ** 2`.
    margins : (n_rows,) float
        `b ** 2 - a ** 2`, which is negative where another centre is nearer.
    sums : (n_clusters, 4) float64
        Weighted sums, in the columns MASS, SQUARED_DISTANCE, DISTANCE and CENTROID_SILHOUETTE. Updated in place.
    """
    _add_dispersion_sums(labels, weights_or_empty(weights), squared_distances, margins, sums, np.empty((2, 512)))
    return sums


@kernel
def _add_dispersion_sums(
    labels: Array, weights: Array, squared_distances: Array, margins: Array, sums: Array, scratch: Array
) -> None:
    """Add to `sums` in chunks. `scratch` is `(2, chunk_size)` float64, for a chunk's distances and silhouettes."""
    for start in range(0, len(labels), scratch.shape[1]):
        n_rows = min(scratch.shape[1], len(labels) - start)
        for lane in range(n_rows):  # a loop apart from the sums, so that the roots vectorize
            row = np.uint64(start + lane)
            distance, other_distance = (
                math.sqrt(squared_distances[row]),
                math.sqrt(abs(squared_distances[row] + margins[row])),
            )
            scratch[0, lane] = distance
            scratch[1, lane] = (other_distance - distance) / max(max(distance, other_distance), 1e-300)
        for lane in range(n_rows):
            row = np.uint64(start + lane)
            label, weight = np.uint64(labels[row]), weights[row] if len(weights) else 1.0
            sums[label, MASS] += weight
            sums[label, SQUARED_DISTANCE] += weight * squared_distances[row]
            sums[label, DISTANCE] += weight * scratch[0, lane]
            sums[label, CENTROID_SILHOUETTE] += weight * scratch[1, lane]

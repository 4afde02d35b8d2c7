"""How far each cluster's rows lie from its centre."""

import math

import numpy as np

from shoalwork.kernels.arrays import Array, weights_or_empty
from shoalwork.kernels.jit import kernel

WEIGHT, SQUARE, DISTANCE, CENTROID_SILHOUETTE = range(4)


def add_dispersion_sums(
    labels: Array, weights: Array | None, squared_distances: Array, margins: Array, sums: Array
) -> Array:
    """From each row's squared distance to its centre, and by how much that to the nearest other centre exceeds it."""
    _add_dispersion_sums(labels, weights_or_empty(weights), squared_distances, margins, sums, np.empty((2, 512)))
    return sums


@kernel
def _add_dispersion_sums(
    labels: Array, weights: Array, squared_distances: Array, margins: Array, sums: Array, scratch: Array
) -> None:
    for start in range(0, len(labels), scratch.shape[1]):
        n_rows = min(scratch.shape[1], len(labels) - start)
        for lane in range(n_rows):  # apart from the sums, so that the roots vectorize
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
            sums[label, WEIGHT] += weight
            sums[label, SQUARE] += weight * squared_distances[row]
            sums[label, DISTANCE] += weight * scratch[0, lane]
            sums[label, CENTROID_SILHOUETTE] += weight * scratch[1, lane]

"""How far each cluster's rows lie from its centre."""

import math

import numpy as np

from shoalwork.kernels.arrays import Array, weights_or_empty
from shoalwork.kernels.jit import kernel

WEIGHT, SQUARE, DISTANCE, CENTROID_SILHOUETTE = range(4)


def add_dispersion_sums(labels: Array, weights: Array | None, squares: Array, margins: Array, sums: Array) -> Array:
    """From each row's squared distance to its centre, and by how much that to the nearest other centre exceeds it."""
    _add_spreads(labels, weights_or_empty(weights), squares, margins, sums, np.empty((2, 512)))
    return sums


@kernel
def _add_spreads(labels: Array, weights: Array, squares: Array, margins: Array, sums: Array, scratch: Array) -> None:
    for first in range(0, len(labels), scratch.shape[1]):
        count = min(scratch.shape[1], len(labels) - first)
        for lane in range(count):  # apart from the sums, so that the roots vectorize
            row = np.uint64(first + lane)
            own, other = math.sqrt(squares[row]), math.sqrt(abs(squares[row] + margins[row]))
            scratch[0, lane] = own
            scratch[1, lane] = (other - own) / max(max(own, other), 1e-300)
        for lane in range(count):
            row = np.uint64(first + lane)
            label, weight = np.uint64(labels[row]), weights[row] if len(weights) else 1.0
            sums[label, WEIGHT] += weight
            sums[label, SQUARE] += weight * squares[row]
            sums[label, DISTANCE] += weight * scratch[0, lane]
            sums[label, CENTROID_SILHOUETTE] += weight * scratch[1, lane]

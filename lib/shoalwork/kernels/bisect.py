"""The sums for one round of 2-means inside every cluster at once."""

import numpy as np

from shoalwork.kernels.arrays import Array, contiguous, weights_or_empty
from shoalwork.kernels.jit import kernel


def far_side_sums(rows: Array, weights: Array | None, labels: Array, centres: Array, axes: Array, cuts: Array) -> Array:
    """Split each cluster by a hyperplane, and sum the rows beyond it: those with `(row - centre) . axis > cut`.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    weights : (n_rows,) float64 or None
    labels : (n_rows,) int
    centres, axes : (n_clusters, n_features) float
    cuts : (n_clusters,) float

    Returns
    -------
    (n_clusters, n_features + 1) float64
        The weighted sums of `row - centre`, and in the last column the mass of those rows.
    """
    sums = np.zeros((len(centres), rows.shape[1] + 1))
    _far_side_sums(contiguous(rows), weights_or_empty(weights), labels, centres, axes, cuts, sums)
    return sums


def offset_sums(rows: Array, weights: Array | None, labels: Array, centres: Array) -> Array:
    """Return the sums of `far_side_sums` for whole clusters."""
    return far_side_sums(rows, weights, labels, centres, centres, np.full(len(centres), -np.inf))


@kernel
def _far_side_sums(
    rows: Array, weights: Array, labels: Array, centres: Array, axes: Array, cuts: Array, sums: Array
) -> None:
    """Add the rows beyond their cluster's cut to `sums`, `(n_clusters, n_features + 1)` float64."""
    n_features = rows.shape[1]
    for row in range(len(rows)):
        label = np.uint64(labels[row])
        projection = 0.0
        for column in range(n_features):
            projection += (rows[row, column] - centres[label, column]) * axes[label, column]
        # A zero weight is cheaper than a branch that goes either way half the time.
        weight = (weights[row] if len(weights) else 1.0) * (projection > cuts[label])
        for column in range(n_features):
            sums[label, column] += weight * (rows[row, column] - centres[label, column])
        sums[label, n_features] += weight

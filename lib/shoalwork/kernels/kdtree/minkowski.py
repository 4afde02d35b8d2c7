"""Minkowski distances between points and between boxes, in float64.

Distances are *reduced*, as in scikit-learn's trees: the p-th root is not taken. Rounding is monotone, so the bounds
from two boxes hold exactly for the distances computed between their points.
"""

import math
from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import strict_helper, strict_kernel
from shoalwork.kernels.kdtree.tree import HIGH, LOW


class Minkowski(NamedTuple):
    """A Minkowski metric, in a form that compiled code can take."""

    p: float
    """The power: 1 for Manhattan, 2 for Euclidean, infinity for Chebyshev."""
    scale: float
    """A power of two that brings the distances of interest near 1, where float32 tiles can hold their squares."""

    def reduced(self, distance: float) -> float:
        """Convert a true distance to a reduced one."""
        with np.errstate(over="ignore"):
            return (
                distance * distance
                if self.p == 2
                else distance
                if self.p == math.inf
                else float(np.power(distance, self.p))
            )

    def from_reduced(self, reduced: Array) -> Array:
        """Convert an array of reduced distances to true ones."""
        return reduced if self.p == math.inf else reduced ** (1 / self.p)


def minkowski_for_distance(p: float, distance: float) -> Minkowski:
    """Return the metric of power `p`, with the scale that suits searches at about `distance`."""
    return Minkowski(float(p), math.ldexp(1.0, min(-math.frexp(distance)[1], 1000)))


def boxes_within(left: Array, right: Array, metric: Minkowski, reduced_radius: float) -> Array:
    """Return, for each pair of boxes, whether points in them could be within `reduced_radius` of each other.

    Parameters
    ----------
    left : (n_left, 2, n_features) float64
    right : (n_right, 2, n_features) float64
        LOW and HIGH corners, as in `KDTree.boxes`.

    Returns
    -------
    (n_left, n_right) bool
    """
    within = np.empty((len(left), len(right)), bool)
    _boxes_within(np.ascontiguousarray(left), np.ascontiguousarray(right), metric.p, reduced_radius, within)
    return within


@strict_kernel
def _boxes_within(left: Array, right: Array, p: float, reduced_radius: float, within: Array) -> None:
    """Fill `within`, `(n_left, n_right)` bool. The box of an empty tree is out of range even of an infinite radius."""
    for a in range(len(left)):
        for b in range(len(right)):
            min_distance = box_distances(left, a, right, b, p)[0]
            within[a, b] = min_distance <= reduced_radius and min_distance < np.inf


@strict_helper
def _accumulate(total: float, diff: float, p: float) -> float:
    """Add one feature's absolute difference to a reduced distance."""
    if p == 2:
        return total + diff * diff
    if p == 1:
        return total + diff
    return max(total, diff) if p == np.inf else total + math.pow(diff, p)


@strict_helper
def pth_root(reduced: float, p: float) -> float:
    """Convert a reduced distance to a true one."""
    return math.sqrt(reduced) if p == 2 else reduced if p == 1 or p == np.inf else math.pow(reduced, 1 / p)


@strict_helper
def point_distance(left: Array, a: int, right: Array, b: int, p: float) -> float:
    """Return the reduced distance between the points `left[a]` and `right[b]`."""
    total = 0.0
    for column in range(left.shape[1]):
        total = _accumulate(total, abs(left[np.uint64(a), column] - right[np.uint64(b), column]), p)
    return total


@strict_helper
def box_distances(left: Array, a: int, right: Array, b: int, p: float) -> tuple[float, float]:
    """Return the minimum and maximum reduced distance between points in the boxes `left[a]` and `right[b]`."""
    min_distance = max_distance = 0.0
    i, j = np.uint64(a), np.uint64(b)
    for column in range(left.shape[2]):
        above, below = left[i, LOW, column] - right[j, HIGH, column], right[j, LOW, column] - left[i, HIGH, column]
        min_distance = _accumulate(min_distance, max(max(above, below), 0.0), p)
        max_distance = _accumulate(max_distance, abs(min(above, below)), p)
    return min_distance, max_distance

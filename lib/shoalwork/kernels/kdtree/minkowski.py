"""Minkowski distances between points and between boxes, in float64.

They are left "reduced": not yet taken to their p-th root. Rounding is monotone, so the bounds from two boxes hold
exactly for the distances computed between their points.
"""

import math
from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import strict_helper, strict_kernel
from shoalwork.kernels.kdtree.tree import HIGH, LOW


class Minkowski(NamedTuple):
    p: float
    scale: float
    """Brings the distances of interest near 1, where float32 tiles can hold their squares."""

    def reduced(self, distance: float) -> float:
        with np.errstate(over="ignore"):
            return (
                distance * distance
                if self.p == 2
                else distance
                if self.p == math.inf
                else float(np.power(distance, self.p))
            )

    def rooted(self, reduced: Array) -> Array:
        return reduced if self.p == math.inf else reduced ** (1 / self.p)


def minkowski_near(p: float, distance: float) -> Minkowski:
    return Minkowski(float(p), math.ldexp(1.0, min(-math.frexp(distance)[1], 1000)))


def boxes_within(left: Array, right: Array, metric: Minkowski, reduced_radius: float) -> Array:
    """For each pair of boxes, whether points in them could be within the reduced distance `reach`."""
    within = np.empty((len(left), len(right)), bool)
    _boxes_within(np.ascontiguousarray(left), np.ascontiguousarray(right), metric.p, reduced_radius, within)
    return within


@strict_kernel
def _boxes_within(left: Array, right: Array, p: float, reduced_radius: float, within: Array) -> None:
    for a in range(len(left)):
        for b in range(len(right)):
            min_distance = box_distances(left, a, right, b, p)[0]
            within[a, b] = min_distance <= reduced_radius and min_distance < np.inf


@strict_helper
def _accumulate(total: float, diff: float, p: float) -> float:
    if p == 2:
        return total + diff * diff
    if p == 1:
        return total + diff
    return max(total, diff) if p == np.inf else total + math.pow(diff, p)


@strict_helper
def pth_root(reduced: float, p: float) -> float:
    return math.sqrt(reduced) if p == 2 else reduced if p == 1 or p == np.inf else math.pow(reduced, 1 / p)


@strict_helper
def point_distance(left: Array, a: int, right: Array, b: int, p: float) -> float:
    total = 0.0
    for column in range(left.shape[1]):
        total = _accumulate(total, abs(left[np.uint64(a), column] - right[np.uint64(b), column]), p)
    return total


@strict_helper
def box_distances(left: Array, a: int, right: Array, b: int, p: float) -> tuple[float, float]:
    """The least and the greatest distance between a point in each box."""
    min_distance = max_distance = 0.0
    i, j = np.uint64(a), np.uint64(b)
    for column in range(left.shape[2]):
        above, below = left[i, LOW, column] - right[j, HIGH, column], right[j, LOW, column] - left[i, HIGH, column]
        min_distance = _accumulate(min_distance, max(max(above, below), 0.0), p)
        max_distance = _accumulate(max_distance, abs(min(above, below)), p)
    return min_distance, max_distance

"""How far rows are from their nearest neighbours."""

import numpy as np

from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.engine.memory_backend import thread_map
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.kdtree.counting import add_neighbor_counts
from shoalwork.kernels.kdtree.nearest import empty_nearest, update_nearest

_MOST_QUERIES = 4096
_MOST_NEIGHBOURS = 2**18


def typical_radius(points: Array, p: float) -> Radius:
    """About the distance between two of the points, to set the scale of a search that has none."""
    some = points[:: max(1, len(points) // 64)]
    gaps = np.abs(np.diff(some, axis=0)).max(axis=1, initial=0)
    if not gaps.any():  # nearly all are copies of one
        gaps = np.abs(points - points[:1]).max(axis=1, initial=0)
    return Radius(p, float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0)


def neighbourhood_weights(points: Array, weights: Array, radius: Radius) -> tuple[Array, Array]:
    """For a few thousand of the points, in no order: the weight within `radius`, and their own."""
    some = slice(None, None, -(-len(points) // _MOST_QUERIES))
    tree, queries = radius.tree(points), radius.tree(points[some])
    totals = np.zeros(len(queries.points))
    add_neighbor_counts(queries, tree, weights[tree.order], radius.minkowski, radius.reduced, np.inf, totals)
    return totals, weights[some][queries.order]


def nearest_distances(points: Array, p: float, count: int) -> Array:
    """For a few thousand of the points, in no order, the distances to their `count` nearest, themselves included."""
    radius = typical_radius(points, p)
    tree, unused = radius.tree(points), np.zeros(len(points), np.int32)
    queries = tree.points[:: -(-len(points) // min(_MOST_QUERIES, _MOST_NEIGHBOURS // count + 64))]

    def search(some: Array) -> Array:
        nearest = empty_nearest(len(some), np.inf, count)
        update_nearest(radius.tree(some), tree, unused, radius.minkowski, nearest)
        return radius.minkowski.from_reduced(nearest.distances)

    return np.concatenate(thread_map(search, np.array_split(queries, 1 + len(queries) // 512)))

"""How far rows are from their nearest neighbours."""

import numpy as np

from shoalwork.algorithms.density.regions import Radius
from shoalwork.engine.memory import on_threads
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.spatial.counting import add_neighbours
from shoalwork.kernels.spatial.nearest import improve_nearest, none_yet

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
    add_neighbours(queries, tree, weights[tree.order], radius.metric, radius.reach, np.inf, totals)
    return totals, weights[some][queries.order]


def nearest_distances(points: Array, p: float, count: int) -> Array:
    """For a few thousand of the points, in no order, the distances to their `count` nearest, themselves included."""
    radius = typical_radius(points, p)
    tree, unused = radius.tree(points), np.zeros(len(points), np.int32)
    queries = tree.points[:: -(-len(points) // min(_MOST_QUERIES, _MOST_NEIGHBOURS // count + 64))]

    def search(some: Array) -> Array:
        nearest = none_yet(len(some), np.inf, count)
        improve_nearest(radius.tree(some), tree, unused, radius.metric, nearest)
        return radius.metric.rooted(nearest.distances)

    return np.concatenate(on_threads(search, np.array_split(queries, 1 + len(queries) // 512)))

"""How far rows are from their nearest neighbours."""

import numpy as np

from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.engine.memory_backend import thread_map
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.kdtree.counting import add_neighbor_counts
from shoalwork.kernels.kdtree.nearest import empty_nearest, update_nearest

_MAX_QUERIES = 4096
_MAX_DISTANCES = 2**18


def typical_radius(points: Array, p: float) -> Radius:
    """Return a rough distance between two of the points, to set the scale of a search that has no radius."""
    subset = points[:: max(1, len(points) // 64)]
    distances = np.abs(np.diff(subset, axis=0)).max(axis=1, initial=0)
    if not distances.any():  # nearly all are copies of one
        distances = np.abs(points - points[:1]).max(axis=1, initial=0)
    return Radius(p, float(np.median(distances[distances > 0])) if distances.any() else 1.0)


def neighborhood_weights(points: Array, weights: Array, radius: Radius) -> tuple[Array, Array]:
    """Sum the weight within `radius` of a few thousand of the `(n_points, n_features)` points.

    Returns
    -------
    totals, query_weights : (n_queries,) float
        Each neighbourhood's weight, and that of the point at its centre. They are in no particular order.
    """
    query_slice = slice(None, None, -(-len(points) // _MAX_QUERIES))
    tree, queries = radius.tree(points), radius.tree(points[query_slice])
    totals = np.zeros(len(queries.points))
    add_neighbor_counts(queries, tree, weights[tree.order], radius.minkowski, radius.reduced, np.inf, totals)
    return totals, weights[query_slice][queries.order]


def nearest_distances(points: Array, p: float, n_neighbors: int) -> Array:
    """Find how far a few thousand of the `(n_points, n_features)` points are from their nearest neighbours.

    Returns
    -------
    (n_queries, n_neighbors) float64
        Minkowski distances of power `p`, ascending along each row. A point is its own first neighbour. The rows are in
        no particular order.
    """
    radius = typical_radius(points, p)
    tree, unused_values = radius.tree(points), np.zeros(len(points), np.int32)
    queries = tree.points[:: -(-len(points) // min(_MAX_QUERIES, _MAX_DISTANCES // n_neighbors + 64))]

    def search(batch: Array) -> Array:
        nearest = empty_nearest(len(batch), np.inf, n_neighbors)
        update_nearest(radius.tree(batch), tree, unused_values, radius.minkowski, nearest)
        return radius.minkowski.from_reduced(nearest.distances)

    return np.concatenate(thread_map(search, np.array_split(queries, 1 + len(queries) // 512)))

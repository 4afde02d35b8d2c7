"""Weighted sums of the distances from each query to each group of targets."""

import math

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import helper, kernel

EUCLIDEAN, COSINE, GREAT_CIRCLE, MINKOWSKI = range(4)
_TILE_QUERIES, _TILE_TARGETS = 128, 1024
# Below this fraction of the query's squared norm, a distance from dot products has lost too many digits.
_CANCELLATION = 1e-6
_COSINE_ROUNDING = 2e-15


def add_distance_sums(
    queries: Array, targets: Array, weights: Array, groups: Array, kind: int, p: float, sums: Array
) -> None:
    """Add to `sums[query, group]` the weighted sum of the query's distances to that group's targets.

    Parameters
    ----------
    queries : (n_queries, n_features) float
    targets : (n_targets, n_features) float
    weights : (n_targets,) float64
    groups : (n_targets,) int
        Each target's group, from 0 and in rising order.
    kind : int
        EUCLIDEAN, COSINE, GREAT_CIRCLE (in radians) or MINKOWSKI. COSINE and GREAT_CIRCLE take unit vectors.
    p : float
        The power, for MINKOWSKI.
    sums : (n_queries, n_groups) float64
        Updated in place.
    """
    origin = 0.0 if kind == COSINE else targets[len(targets) // 2]
    queries, targets = (np.subtract(rows, origin, dtype=np.float64, order="C") for rows in (queries, targets))
    target_squares, query_squares = np.einsum("ij,ij->i", targets, targets), np.einsum("ij,ij->i", queries, queries)
    for target_start in range(0, len(targets), _TILE_TARGETS):
        target_slice = slice(target_start, target_start + _TILE_TARGETS)
        target_columns, tile_groups = np.ascontiguousarray(targets[target_slice].T), groups[target_slice]
        edges = np.flatnonzero(np.diff(tile_groups, prepend=-1, append=-1))
        tile = np.empty((_TILE_QUERIES, len(tile_groups)))
        for query_start in range(0, len(queries), _TILE_QUERIES):
            query_slice = slice(query_start, query_start + _TILE_QUERIES)
            if kind != MINKOWSKI:
                np.matmul(queries[query_slice], target_columns, out=tile[: len(queries[query_slice])])
            squared_norms = query_squares[query_slice], target_squares[target_slice]
            _add_sums(
                queries[query_slice],
                target_columns,
                *squared_norms,
                tile,
                weights[target_slice],
                edges,
                tile_groups[edges[:-1]],
                kind,
                p,
                sums[query_slice],
            )


@kernel
def _add_sums(
    queries: Array,
    target_columns: Array,
    query_squares: Array,
    target_squares: Array,
    tile: Array,
    weights: Array,
    edges: Array,
    groups: Array,
    kind: int,
    p: float,
    sums: Array,
) -> None:
    """Turn one tile of dot products into distances, and add them to `sums` by group.

    Parameters
    ----------
    target_columns : (n_features, n_targets) float64
    query_squares, target_squares : (n_queries,) and (n_targets,) float64
        Squared norms.
    tile : (at least n_queries, n_targets) float64
        The dot products, which MINKOWSKI does not need. Overwritten.
    edges, groups : (n_runs + 1,) and (n_runs,) int
        The targets from `edges[i]` to `edges[i + 1]` are in `groups[i]`.
    """
    for query in range(len(queries)):
        distances = tile[query]
        if kind == MINKOWSKI:
            _minkowski(queries[query], target_columns, p, distances)
        elif kind == COSINE:
            for target in range(len(distances)):
                distance = 1.0 - distances[target]
                distances[target] = distance if distance > _COSINE_ROUNDING else 0.0
        else:
            _euclidean(queries[query], target_columns, query_squares[query], target_squares, distances)
        for target in range(len(distances) if kind == GREAT_CIRCLE else 0):
            distances[target] = 2 * math.asin(min(distances[target] / 2, 1.0))
        for run in range(len(groups)):
            total = 0.0
            for target in range(edges[run], edges[run + 1]):
                total += weights[np.uint64(target)] * distances[np.uint64(target)]
            sums[query, groups[run]] += total


@helper
def _euclidean(
    query: Array, target_columns: Array, query_square: float, target_squares: Array, distances: Array
) -> None:
    """Replace the dot products in `distances` by distances. Those that cancel are recomputed from differences."""
    n_uncertain = 0
    for target in range(len(distances)):
        squared_distance = query_square + target_squares[target] - 2 * distances[target]
        is_accurate = squared_distance > _CANCELLATION * query_square
        distances[target] = math.sqrt(abs(squared_distance)) if is_accurate else -1.0
        n_uncertain += not is_accurate
    for target in range(len(distances) if n_uncertain else 0):
        if distances[target] < 0:
            squared_distance = 0.0
            for column in range(len(query)):
                squared_distance += (query[column] - target_columns[column, target]) ** 2
            distances[target] = math.sqrt(squared_distance)


@helper
def _minkowski(query: Array, target_columns: Array, p: float, distances: Array) -> None:
    for target in range(len(distances)):
        distances[target] = 0.0
    for column in range(len(query)):
        values, coordinate = target_columns[column], query[column]
        if p == 1:
            for target in range(len(distances)):
                distances[target] += abs(values[target] - coordinate)
        elif p == np.inf:
            for target in range(len(distances)):
                distances[target] = max(distances[target], abs(values[target] - coordinate))
        else:
            for target in range(len(distances)):
                distances[target] += math.pow(abs(values[target] - coordinate), p)
    for target in range(len(distances) if 1 < p < np.inf else 0):
        distances[target] = math.pow(distances[target], 1 / p)

"""Weighted sums of the distances from each query to each group of targets."""

import math

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import helper, kernel

EUCLIDEAN, COSINE, ARC, MINKOWSKI = range(4)
_QUERIES, _TARGETS = 128, 1024
# Below this share of the squared lengths, a difference of products has lost too many digits.
_CANCELLATION = 1e-6
_COSINE_ROUNDING = 2e-15


def add_distance_sums(
    queries: Array, targets: Array, weights: Array, groups: Array, kind: int, p: float, sums: Array
) -> None:
    """`groups` are in rising order. COSINE and ARC take unit vectors."""
    origin = 0.0 if kind == COSINE else targets[len(targets) // 2]
    queries, targets = (np.subtract(rows, origin, dtype=np.float64, order="C") for rows in (queries, targets))
    squares, own_squares = np.einsum("ij,ij->i", targets, targets), np.einsum("ij,ij->i", queries, queries)
    for first in range(0, len(targets), _TARGETS):
        span = slice(first, first + _TARGETS)
        columns, own = np.ascontiguousarray(targets[span].T), groups[span]
        edges = np.flatnonzero(np.diff(own, prepend=-1, append=-1))
        tile = np.empty((_QUERIES, len(own)))
        for top in range(0, len(queries), _QUERIES):
            lines = slice(top, top + _QUERIES)
            if kind != MINKOWSKI:
                np.matmul(queries[lines], columns, out=tile[: len(queries[lines])])
            lengths = own_squares[lines], squares[span]
            _add_sums(
                queries[lines], columns, *lengths, tile, weights[span], edges, own[edges[:-1]], kind, p, sums[lines]
            )


@kernel
def _add_sums(
    queries: Array,
    columns: Array,
    query_squares: Array,
    squares: Array,
    tile: Array,
    weights: Array,
    edges: Array,
    groups: Array,
    kind: int,
    p: float,
    sums: Array,
) -> None:
    for query in range(len(queries)):
        line = tile[query]
        if kind == MINKOWSKI:
            _minkowski(queries[query], columns, p, line)
        elif kind == COSINE:
            for target in range(len(line)):
                gap = 1.0 - line[target]
                line[target] = gap if gap > _COSINE_ROUNDING else 0.0
        else:
            _euclidean(queries[query], columns, query_squares[query], squares, line)
        for target in range(len(line) if kind == ARC else 0):
            line[target] = 2 * math.asin(min(line[target] / 2, 1.0))
        for run in range(len(groups)):
            total = 0.0
            for target in range(edges[run], edges[run + 1]):
                total += weights[np.uint64(target)] * line[np.uint64(target)]
            sums[query, groups[run]] += total


@helper
def _euclidean(query: Array, columns: Array, square: float, squares: Array, line: Array) -> None:
    """From the products in `line`."""
    doubtful = 0
    for target in range(len(line)):
        gap = square + squares[target] - 2 * line[target]
        sure = gap > _CANCELLATION * square
        line[target] = math.sqrt(abs(gap)) if sure else -1.0
        doubtful += not sure
    for target in range(len(line) if doubtful else 0):
        if line[target] < 0:
            gap = 0.0
            for column in range(len(query)):
                gap += (query[column] - columns[column, target]) ** 2
            line[target] = math.sqrt(gap)


@helper
def _minkowski(query: Array, columns: Array, p: float, line: Array) -> None:
    for target in range(len(line)):
        line[target] = 0.0
    for column in range(len(query)):
        values, own = columns[column], query[column]
        if p == 1:
            for target in range(len(line)):
                line[target] += abs(values[target] - own)
        elif p == np.inf:
            for target in range(len(line)):
                line[target] = max(line[target], abs(values[target] - own))
        else:
            for target in range(len(line)):
                line[target] += math.pow(abs(values[target] - own), p)
    for target in range(len(line) if 1 < p < np.inf else 0):
        line[target] = math.pow(line[target], 1 / p)

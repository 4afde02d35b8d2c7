"""Comparing two leaves in float32, one query against a whole leaf of targets at a time.

Float32 only sorts the pairs into surely near, surely far and uncertain. The uncertain are measured again in float64.

A *tile distance* is computed from the trees' float32 tiles, so it is in scaled units. It is the L1 norm for p = 1, the
maximum norm for p = inf, and the squared L2 norm for any other p. A set of a leaf's points is an int64 bit mask, with
a bit for each lane.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array, as_int
from shoalwork.kernels.jit import strict_helper
from shoalwork.kernels.kdtree.minkowski import Minkowski, point_distance
from shoalwork.kernels.kdtree.tree import HIGH, LOW, START, STOP, KDTree, box_centre
from shoalwork.kernels.simd.vectors import (
    MASK_LANES,
    absolute,
    add,
    lanes_less,
    load_from,
    lowest_bit,
    mask_splat,
    multiply_add,
    where_less,
)


class LeafPair(NamedTuple):
    """A leaf of queries and a leaf of targets, with error bounds for their tile distances. All fields are scalars."""

    query_start: int
    """The leaf's first row in the queries' `points`."""
    n_queries: int
    target_start: int
    """The leaf's first row in the targets' `points`."""
    n_targets: int
    slack: float
    """A bound on the absolute error that rounding the tiles adds to a scaled distance."""
    shrink: float
    """A lower bound on the ratio of the tiles' norm (L1, L2 or the maximum) to the metric's, rounding included."""
    grow: float
    """An upper bound on the same ratio."""


def new_pair_scratch(n_features: int) -> Array:
    """Allocate the `(2, n_features)` float32 array that `pair_leaves` fills and the distance functions read."""
    return np.empty((2, n_features), np.float32)


@strict_helper
def low_bits(count: int) -> int:
    """Return a mask with the lowest `count` bits set."""
    return (1 << count) - 1 if count < MASK_LANES else -1


@strict_helper
def pair_leaves(queries: KDTree, a: int, targets: KDTree, b: int, metric: Minkowski, scratch: Array) -> LeafPair:
    """Prepare to compare leaf `a` of the queries with leaf `b` of the targets.

    This sets `scratch[0]` to the shift from the centre of the queries' box to that of the targets' box, and
    `scratch[1]` to half the extent of the targets' box. Both are scaled.
    """
    n_features, magnitude = scratch.shape[1], 0.0
    for column in range(n_features):
        shift = (box_centre(targets.boxes, b, column) - box_centre(queries.boxes, a, column)) * metric.scale
        low, high = targets.boxes[b, LOW, column], targets.boxes[b, HIGH, column]
        half_extent = (
            max(high - box_centre(targets.boxes, b, column), box_centre(targets.boxes, b, column) - low) * metric.scale
        )
        scratch[0, column], scratch[1, column] = shift, half_extent
        magnitude += (
            abs(shift) + half_extent + (queries.boxes[a, HIGH, column] - queries.boxes[a, LOW, column]) * metric.scale
        )
    p, rounding = metric.p, (n_features + 8) * 2.0**-23
    ratio = 1.0 if p == 1 or p == 2 or p == np.inf else math.pow(n_features, 0.5 - 1 / p)
    query_start, target_start = as_int(queries.nodes[a, START]), as_int(targets.nodes[b, START])
    # Past this magnitude float32 could overflow, so every pair is uncertain.
    slack = magnitude * 2.0**-21 + 1e-18 if magnitude < 1e18 else np.inf
    shrink, grow = min(ratio, 1.0) * (1 - rounding), max(ratio, 1.0) * (1 + rounding)
    return LeafPair(
        query_start,
        queries.nodes[a, STOP] - query_start,
        target_start,
        targets.nodes[b, STOP] - target_start,
        slack,
        shrink,
        grow,
    )


@strict_helper
def outer_limit(pair: LeafPair, scaled_radius: float, p: float) -> float:
    """Return the tile distance above which a pair is surely outside the radius."""
    limit = (scaled_radius + pair.slack) * pair.grow
    return limit if p == 1 or p == np.inf else limit * limit


@strict_helper
def inner_limit(pair: LeafPair, scaled_radius: float, p: float) -> float:
    """Return the tile distance below which a pair is surely inside the radius."""
    limit = max(scaled_radius * pair.shrink - pair.slack, 0.0)
    return limit if p == 1 or p == np.inf else limit * limit


@strict_helper
def _accumulate(total: Any, diffs: Any, p: float) -> Any:
    """Add one feature's differences to a vector of tile distances."""
    if p == 1:
        return add(total, absolute(diffs))
    if p == np.inf:
        return where_less(total, absolute(diffs), absolute(diffs), total)
    return multiply_add(diffs, diffs, total)


@strict_helper
def distances_to_box(queries: KDTree, pair: LeafPair, p: float, scratch: Array) -> Any:
    """Return a vector of the tile distances from each query to the targets' box."""
    n_features, total, zero = scratch.shape[1], mask_splat(0), mask_splat(0)
    for column in range(n_features):
        values = load_from(queries.tiles, pair.query_start * n_features + column * pair.n_queries)
        diffs = add(absolute(add(values, mask_splat(-scratch[0, column]))), mask_splat(-scratch[1, column]))
        total = _accumulate(total, where_less(zero, diffs, diffs, zero), p)
    return total


@strict_helper
def distances_to_targets(queries: KDTree, lane: int, targets: KDTree, pair: LeafPair, p: float, scratch: Array) -> Any:
    """Return a vector of the tile distances from the query in `lane` to each target."""
    n_features, total = scratch.shape[1], mask_splat(0)
    query_offset, target_offset = pair.query_start * n_features + lane, pair.target_start * n_features
    for column in range(n_features):
        shift = scratch[0, column] - queries.tiles[np.uint64(query_offset + column * pair.n_queries)]
        total = _accumulate(
            total, add(load_from(targets.tiles, target_offset + column * pair.n_targets), mask_splat(shift)), p
        )
    return total


@strict_helper
def lanes_at_most(distances: Any, limit: float, n_lanes: int) -> int:
    """Return a mask of those among the first `n_lanes` whose distance does not exceed `limit`. NaN does not."""
    bits: int = ~lanes_less(mask_splat(limit), distances) & low_bits(n_lanes)
    return bits


@strict_helper
def neighbor_mask(
    queries: KDTree,
    lane: int,
    targets: KDTree,
    pair: LeafPair,
    p: float,
    limits: tuple[float, float, float],
    scratch: Array,
) -> int:
    """Return a mask of the targets that are within the radius of the query in `lane`, as float64 would judge.

    `limits` holds the `inner_limit`, the `outer_limit` and the reduced radius itself.
    """
    inner, outer, reduced_radius = limits
    distances = distances_to_targets(queries, lane, targets, pair, p, scratch)
    near = lanes_at_most(distances, outer, pair.n_targets)
    uncertain = near & ~lanes_less(distances, mask_splat(inner))
    while uncertain:
        target = lowest_bit(uncertain)
        uncertain &= uncertain - 1
        if (
            point_distance(queries.points, pair.query_start + lane, targets.points, pair.target_start + target, p)
            > reduced_radius
        ):
            near &= ~(1 << target)
    return near

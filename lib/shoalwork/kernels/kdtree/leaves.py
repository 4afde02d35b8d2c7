"""Comparing two leaves in float32, one point against a whole leaf at a time.

Float32 only sorts the pairs into surely near, surely far and doubtful. The doubtful are measured again in float64.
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
    """A leaf of queries and a leaf of targets."""

    query_start: int
    n_queries: int
    target_start: int
    n_targets: int
    slack: float
    """A bound on what rounding the tiles adds to a scaled distance."""
    shrink: float
    grow: float
    """With `shrink`, the bounds on the tiles' norm, which is L1, L2 or the maximum, relative to the metric's."""


def new_pair_scratch(n_features: int) -> Array:
    return np.empty((2, n_features), np.float32)


@strict_helper
def low_bits(count: int) -> int:
    return (1 << count) - 1 if count < MASK_LANES else -1


@strict_helper
def pair_leaves(
    queries: KDTree, query_leaf: int, targets: KDTree, target_leaf: int, metric: Minkowski, scratch: Array
) -> LeafPair:
    """Leave in `scratch` the way from the queries' middle to the targets', and the targets' half extent."""
    n_features, magnitude = scratch.shape[1], 0.0
    for column in range(n_features):
        shift = (
            box_centre(targets.boxes, target_leaf, column) - box_centre(queries.boxes, query_leaf, column)
        ) * metric.scale
        low, high = targets.boxes[target_leaf, LOW, column], targets.boxes[target_leaf, HIGH, column]
        half_extent = (
            max(
                high - box_centre(targets.boxes, target_leaf, column),
                box_centre(targets.boxes, target_leaf, column) - low,
            )
            * metric.scale
        )
        scratch[0, column], scratch[1, column] = shift, half_extent
        magnitude += (
            abs(shift)
            + half_extent
            + (queries.boxes[query_leaf, HIGH, column] - queries.boxes[query_leaf, LOW, column]) * metric.scale
        )
    p, rounding = metric.p, (n_features + 8) * 2.0**-23
    ratio = 1.0 if p == 1 or p == 2 or p == np.inf else math.pow(n_features, 0.5 - 1 / p)
    query_start, target_start = as_int(queries.nodes[query_leaf, START]), as_int(targets.nodes[target_leaf, START])
    # Past this size float32 could overflow, so every pair is doubtful.
    slack = magnitude * 2.0**-21 + 1e-18 if magnitude < 1e18 else np.inf
    shrink, grow = min(ratio, 1.0) * (1 - rounding), max(ratio, 1.0) * (1 + rounding)
    return LeafPair(
        query_start,
        queries.nodes[query_leaf, STOP] - query_start,
        target_start,
        targets.nodes[target_leaf, STOP] - target_start,
        slack,
        shrink,
        grow,
    )


@strict_helper
def outer_limit(pair: LeafPair, scaled_radius: float, p: float) -> float:
    """Tile distances over this are surely beyond the scaled `radius`."""
    limit = (scaled_radius + pair.slack) * pair.grow
    return limit if p == 1 or p == np.inf else limit * limit


@strict_helper
def inner_limit(pair: LeafPair, scaled_radius: float, p: float) -> float:
    limit = max(scaled_radius * pair.shrink - pair.slack, 0.0)
    return limit if p == 1 or p == np.inf else limit * limit


@strict_helper
def _accumulate(total: Any, diffs: Any, p: float) -> Any:
    if p == 1:
        return add(total, absolute(diffs))
    if p == np.inf:
        return where_less(total, absolute(diffs), absolute(diffs), total)
    return multiply_add(diffs, diffs, total)


@strict_helper
def distances_to_box(queries: KDTree, pair: LeafPair, p: float, scratch: Array) -> Any:
    """The tile distance from each query to the targets' box."""
    n_features, total, zero = scratch.shape[1], mask_splat(0), mask_splat(0)
    for column in range(n_features):
        values = load_from(queries.tiles, pair.query_start * n_features + column * pair.n_queries)
        diffs = add(absolute(add(values, mask_splat(-scratch[0, column]))), mask_splat(-scratch[1, column]))
        total = _accumulate(total, where_less(zero, diffs, diffs, zero), p)
    return total


@strict_helper
def distances_to_targets(queries: KDTree, lane: int, targets: KDTree, pair: LeafPair, p: float, scratch: Array) -> Any:
    """The tile distance from one query to each target."""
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
    """A bit for each target within reach of one query. `limits` are the inner, the outer and the reach itself."""
    inner, outer, reduced_radius = limits
    distances = distances_to_targets(queries, lane, targets, pair, p, scratch)
    near = lanes_at_most(distances, outer, pair.n_targets)
    uncertain = near & ~lanes_less(distances, mask_splat(inner))
    while uncertain:
        target_lane = lowest_bit(uncertain)
        uncertain &= uncertain - 1
        if (
            point_distance(queries.points, pair.query_start + lane, targets.points, pair.target_start + target_lane, p)
            > reduced_radius
        ):
            near &= ~(1 << target_lane)
    return near

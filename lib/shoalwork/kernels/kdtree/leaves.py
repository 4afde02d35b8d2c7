"""Comparing two leaves in float32, one point against a whole leaf at a time.

Float32 only sorts the pairs into surely near, surely far and doubtful. The doubtful are measured again in float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array, as_int
from shoalwork.kernels.jit import strict_helper
from shoalwork.kernels.kdtree.minkowski import Minkowski, point_distance
from shoalwork.kernels.kdtree.tree import HIGH, LOW, START, STOP, KDTree, middle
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


class Meeting(NamedTuple):
    """A leaf of queries and a leaf of targets."""

    query: int
    queries: int
    target: int
    targets: int
    slack: float
    """A bound on what rounding the tiles adds to a scaled distance."""
    shrink: float
    grow: float
    """With `shrink`, the bounds on the tiles' norm, which is L1, L2 or the maximum, relative to the metric's."""


def meeting_scratch(n_features: int) -> Array:
    return np.empty((2, n_features), np.float32)


@strict_helper
def first_bits(count: int) -> int:
    return (1 << count) - 1 if count < MASK_LANES else -1


@strict_helper
def meet(queries: KDTree, a: int, targets: KDTree, b: int, metric: Minkowski, scratch: Array) -> Meeting:
    """Leave in `scratch` the way from the queries' middle to the targets', and the targets' half extent."""
    n_features, size = scratch.shape[1], 0.0
    for column in range(n_features):
        shift = (middle(targets.boxes, b, column) - middle(queries.boxes, a, column)) * metric.scale
        low, high = targets.boxes[b, LOW, column], targets.boxes[b, HIGH, column]
        half = max(high - middle(targets.boxes, b, column), middle(targets.boxes, b, column) - low) * metric.scale
        scratch[0, column], scratch[1, column] = shift, half
        size += abs(shift) + half + (queries.boxes[a, HIGH, column] - queries.boxes[a, LOW, column]) * metric.scale
    p, rounding = metric.p, (n_features + 8) * 2.0**-23
    ratio = 1.0 if p == 1 or p == 2 or p == np.inf else math.pow(n_features, 0.5 - 1 / p)
    first, other = as_int(queries.nodes[a, START]), as_int(targets.nodes[b, START])
    # Past this size float32 could overflow, so every pair is doubtful.
    slack = size * 2.0**-21 + 1e-18 if size < 1e18 else np.inf
    shrink, grow = min(ratio, 1.0) * (1 - rounding), max(ratio, 1.0) * (1 + rounding)
    return Meeting(first, queries.nodes[a, STOP] - first, other, targets.nodes[b, STOP] - other, slack, shrink, grow)


@strict_helper
def outer_limit(meeting: Meeting, radius: float, p: float) -> float:
    """Tile distances over this are surely beyond the scaled `radius`."""
    limit = (radius + meeting.slack) * meeting.grow
    return limit if p == 1 or p == np.inf else limit * limit


@strict_helper
def inner_limit(meeting: Meeting, radius: float, p: float) -> float:
    limit = max(radius * meeting.shrink - meeting.slack, 0.0)
    return limit if p == 1 or p == np.inf else limit * limit


@strict_helper
def _with_gaps(total: Any, gaps: Any, p: float) -> Any:
    if p == 1:
        return add(total, absolute(gaps))
    if p == np.inf:
        return where_less(total, absolute(gaps), absolute(gaps), total)
    return multiply_add(gaps, gaps, total)


@strict_helper
def box_gaps(queries: KDTree, meeting: Meeting, p: float, scratch: Array) -> Any:
    """The tile distance from each query to the targets' box."""
    n_features, total, zero = scratch.shape[1], mask_splat(0), mask_splat(0)
    for column in range(n_features):
        values = load_from(queries.tiles, meeting.query * n_features + column * meeting.queries)
        gaps = add(absolute(add(values, mask_splat(-scratch[0, column]))), mask_splat(-scratch[1, column]))
        total = _with_gaps(total, where_less(zero, gaps, gaps, zero), p)
    return total


@strict_helper
def point_gaps(queries: KDTree, lane: int, targets: KDTree, meeting: Meeting, p: float, scratch: Array) -> Any:
    """The tile distance from one query to each target."""
    n_features, total = scratch.shape[1], mask_splat(0)
    own, other = meeting.query * n_features + lane, meeting.target * n_features
    for column in range(n_features):
        way = scratch[0, column] - queries.tiles[np.uint64(own + column * meeting.queries)]
        total = _with_gaps(total, add(load_from(targets.tiles, other + column * meeting.targets), mask_splat(way)), p)
    return total


@strict_helper
def not_over(gaps: Any, limit: float, lanes: int) -> int:
    bits: int = ~lanes_less(mask_splat(limit), gaps) & first_bits(lanes)
    return bits


@strict_helper
def neighbours(
    queries: KDTree,
    lane: int,
    targets: KDTree,
    meeting: Meeting,
    p: float,
    limits: tuple[float, float, float],
    scratch: Array,
) -> int:
    """A bit for each target within reach of one query. `limits` are the inner, the outer and the reach itself."""
    inner, outer, reach = limits
    gaps = point_gaps(queries, lane, targets, meeting, p, scratch)
    near = not_over(gaps, outer, meeting.targets)
    doubtful = near & ~lanes_less(gaps, mask_splat(inner))
    while doubtful:
        other = lowest_bit(doubtful)
        doubtful &= doubtful - 1
        if point_distance(queries.points, meeting.query + lane, targets.points, meeting.target + other, p) > reach:
            near &= ~(1 << other)
    return near

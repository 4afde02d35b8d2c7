"""Each query's k nearest targets within a radius, accumulated over any number of target trees."""

from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array, as_int
from shoalwork.kernels.jit import strict_helper, strict_kernel
from shoalwork.kernels.kdtree.leaves import (
    distances_to_box,
    distances_to_targets,
    lanes_at_most,
    new_pair_scratch,
    outer_limit,
    pair_leaves,
)
from shoalwork.kernels.kdtree.minkowski import Minkowski, box_distances, point_distance, pth_root
from shoalwork.kernels.kdtree.traversal import new_stack, push, push_children
from shoalwork.kernels.kdtree.tree import LEFT, START, STOP, KDTree
from shoalwork.kernels.sampling import splitmix64
from shoalwork.kernels.simd.vectors import MASK_LANES, lane_of, lowest_bit


class Nearest(NamedTuple):
    """The nearest targets found so far: a row for each query, in its tree's order, with the nearest first."""

    distances: Array
    """`(n_queries, n_neighbors)` float64: reduced distances. A slot without a target holds the reduced radius."""
    values: Array
    """`(n_queries, n_neighbors)` int32: the value that the caller attached to each target, or -1 without one."""
    tie_breakers: Array
    """`(n_queries, n_neighbors)` uint64: a hash of each target's coordinates.

    It ranks targets at equal distances, whatever the order of the rows.
    """

    def copy(self) -> Nearest:
        return Nearest(*(array.copy() for array in self))


def empty_nearest(n_queries: int, reduced_radius: float, n_neighbors: int = 1) -> Nearest:
    """Start a search within `reduced_radius`, with `(n_queries, n_neighbors)` slots that hold no target yet."""
    shape = n_queries, n_neighbors
    return Nearest(
        np.full(shape, float(reduced_radius)), np.full(shape, -1, np.int32), np.full(shape, 2**64 - 1, np.uint64)
    )


def update_nearest(queries: KDTree, targets: KDTree, values: Array, metric: Minkowski, nearest: Nearest) -> None:
    """Update `nearest` in place with the targets that beat those which it holds.

    Parameters
    ----------
    values : (n_targets,) int
        What to record in `nearest.values` for each target, such as its label. It is cast to int32.
    nearest : Nearest
        With arrays of shape `(n_queries, n_neighbors)`.
    """
    if len(queries.points) and len(targets.points):
        scratch = new_pair_scratch(queries.points.shape[1]), np.empty(MASK_LANES)
        target_bits, values = targets.points.view(np.uint64), np.ascontiguousarray(values, np.int32)
        _update_nearest(queries, targets, target_bits, values, metric, nearest, new_stack(), *scratch)


@strict_kernel
def _update_nearest(
    queries: KDTree,
    targets: KDTree,
    target_bits: Array,
    values: Array,
    metric: Minkowski,
    nearest: Nearest,
    stack: Array,
    scratch: Array,
    radii: Array,
) -> None:
    """Walk the targets for each leaf of queries, skipping nodes that are beyond every query's k-th nearest.

    `target_bits` is the targets' points viewed as uint64. `stack` is from `new_stack` and `scratch` from
    `new_pair_scratch`. `radii` is `(MASK_LANES,)` float64 scratch, for each query's scaled k-th distance.
    """
    p, last = metric.p, nearest.distances.shape[1] - 1
    for leaf in range(len(queries.nodes)):
        if queries.nodes[leaf, LEFT]:
            continue
        start, size = as_int(queries.nodes[leaf, START]), queries.nodes[leaf, STOP] - queries.nodes[leaf, START]
        bound = _largest_bound(nearest, start, size)
        depth = push(stack, 0, queries, leaf, targets, 0, p, bound)
        for lane in range(size * depth):
            radii[lane] = pth_root(nearest.distances[start + lane, last], p) * metric.scale
        while depth:
            depth -= 1
            node = as_int(stack[depth, 0])
            if stack[depth, 1] > bound:
                continue
            left = targets.nodes[node, LEFT]
            if left:
                left_has_enough = targets.nodes[left, STOP] - targets.nodes[left, START] > last
                if left_has_enough and _is_single_point(targets, node):  # more copies of one point would change nothing
                    stack[depth, 0], depth = left, depth + 1
                else:
                    depth = push_children(stack, depth, queries, leaf, targets, node, p, bound)
                continue
            pair, improved = pair_leaves(queries, leaf, targets, node, metric, scratch), False
            to_box = distances_to_box(queries, pair, p, scratch)
            lanes = lanes_at_most(to_box, outer_limit(pair, pth_root(bound, p) * metric.scale, p), size)
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                if lane_of(to_box, lane) > outer_limit(pair, radii[lane], p):
                    continue
                to_targets = distances_to_targets(queries, lane, targets, pair, p, scratch)
                near = lanes_at_most(to_targets, outer_limit(pair, radii[lane], p), pair.n_targets)
                while near:
                    target = pair.target_start + lowest_bit(near)
                    near &= near - 1
                    distance = point_distance(queries.points, start + lane, targets.points, target, p)
                    if distance <= nearest.distances[start + lane, last]:
                        _insert(nearest, start + lane, distance, values[target], target_bits, target)
                        radii[lane], improved = (
                            pth_root(nearest.distances[start + lane, last], p) * metric.scale,
                            True,
                        )
                        near &= lanes_at_most(to_targets, outer_limit(pair, radii[lane], p), pair.n_targets)
            if improved:
                bound = _largest_bound(nearest, start, size)


@strict_helper
def _is_single_point(tree: KDTree, node: int) -> bool:
    return bool(box_distances(tree.boxes, node, tree.boxes, node, np.inf)[1] == 0)


@strict_helper
def _largest_bound(nearest: Nearest, start: int, size: int) -> float:
    """Return the largest reduced distance to the k-th nearest, over the `size` queries from `start`."""
    bound = 0.0
    for query in range(start, start + size):
        bound = max(bound, nearest.distances[np.uint64(query), nearest.distances.shape[1] - 1])
    return bound


@strict_helper
def _insert(nearest: Nearest, query: int, distance: float, value: int, target_bits: Array, target: int) -> None:
    """Insert a target in a query's sorted row, if it ranks before the last entry, which then drops out."""
    tie_breaker = np.uint64(0)
    for column in range(target_bits.shape[1]):
        tie_breaker = splitmix64(tie_breaker, target_bits[target, column])
    distances, values, tie_breakers = nearest
    rank = distances.shape[1]
    while rank and (distance, tie_breaker) < (distances[query, rank - 1], tie_breakers[query, rank - 1]):
        rank -= 1
        if rank + 1 < distances.shape[1]:
            distances[query, rank + 1], values[query, rank + 1] = distances[query, rank], values[query, rank]
            tie_breakers[query, rank + 1] = tie_breakers[query, rank]
        distances[query, rank], values[query, rank], tie_breakers[query, rank] = distance, value, tie_breaker

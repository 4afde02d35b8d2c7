"""Each point's nearest few targets within reach, gathered over any number of trees."""

from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array, as_int
from shoalwork.kernels.jit import strict_helper, strict_kernel
from shoalwork.kernels.kdtree.leaves import box_gaps, meet, meeting_scratch, not_over, outer_limit, point_gaps
from shoalwork.kernels.kdtree.minkowski import Minkowski, box_distances, point_distance, root
from shoalwork.kernels.kdtree.traversal import new_stack, push, push_children
from shoalwork.kernels.kdtree.tree import LEFT, START, STOP, KDTree
from shoalwork.kernels.sampling import scrambled
from shoalwork.kernels.simd.vectors import MASK_LANES, lane_of, lowest_bit


class Nearest(NamedTuple):
    """One line for each query, in its tree's order, with the nearest first."""

    distances: Array
    """Reduced. Where too few targets are within reach, the reach itself."""
    values: Array
    """What the caller attached to each target, or -1."""
    ties: Array
    """A hash of the target's coordinates, which settles equal distances whatever the order of the rows."""

    def copy(self) -> Nearest:
        return Nearest(*(array.copy() for array in self))


def empty_nearest(queries: int, reach: float, count: int = 1) -> Nearest:
    shape = queries, count
    return Nearest(np.full(shape, float(reach)), np.full(shape, -1, np.int32), np.full(shape, 2**64 - 1, np.uint64))


def update_nearest(queries: KDTree, targets: KDTree, values: Array, metric: Minkowski, nearest: Nearest) -> None:
    if len(queries.points) and len(targets.points):
        scratch = meeting_scratch(queries.points.shape[1]), np.empty(MASK_LANES)
        bits, values = targets.points.view(np.uint64), np.ascontiguousarray(values, np.int32)
        _improve(queries, targets, bits, values, metric, nearest, new_stack(), *scratch)


@strict_kernel
def _improve(
    queries: KDTree,
    targets: KDTree,
    bits: Array,
    values: Array,
    metric: Minkowski,
    nearest: Nearest,
    stack: Array,
    scratch: Array,
    radii: Array,
) -> None:
    p, last = metric.p, nearest.distances.shape[1] - 1
    for leaf in range(len(queries.nodes)):
        if queries.nodes[leaf, LEFT]:
            continue
        first, size = as_int(queries.nodes[leaf, START]), queries.nodes[leaf, STOP] - queries.nodes[leaf, START]
        reach = _widest_reach(nearest, first, size)
        depth = push(stack, 0, queries, leaf, targets, 0, p, reach)
        for lane in range(size * depth):
            radii[lane] = root(nearest.distances[first + lane, last], p) * metric.scale
        while depth:
            depth -= 1
            node = as_int(stack[depth, 0])
            if stack[depth, 1] > reach:
                continue
            left = targets.nodes[node, LEFT]
            if left:
                ample = targets.nodes[left, STOP] - targets.nodes[left, START] > last
                if ample and _is_point(targets, node):  # more copies of one point would change nothing
                    stack[depth, 0], depth = left, depth + 1
                else:
                    depth = push_children(stack, depth, queries, leaf, targets, node, p, reach)
                continue
            meeting, improved = meet(queries, leaf, targets, node, metric, scratch), False
            to_box = box_gaps(queries, meeting, p, scratch)
            lanes = not_over(to_box, outer_limit(meeting, root(reach, p) * metric.scale, p), size)
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                if lane_of(to_box, lane) > outer_limit(meeting, radii[lane], p):
                    continue
                gaps = point_gaps(queries, lane, targets, meeting, p, scratch)
                near = not_over(gaps, outer_limit(meeting, radii[lane], p), meeting.targets)
                while near:
                    target = meeting.target + lowest_bit(near)
                    near &= near - 1
                    distance = point_distance(queries.points, first + lane, targets.points, target, p)
                    if distance <= nearest.distances[first + lane, last]:
                        _insert(nearest, first + lane, distance, values[target], bits, target)
                        radii[lane], improved = root(nearest.distances[first + lane, last], p) * metric.scale, True
                        near &= not_over(gaps, outer_limit(meeting, radii[lane], p), meeting.targets)
            if improved:
                reach = _widest_reach(nearest, first, size)


@strict_helper
def _is_point(tree: KDTree, node: int) -> bool:
    return bool(box_distances(tree.boxes, node, tree.boxes, node, np.inf)[1] == 0)


@strict_helper
def _widest_reach(nearest: Nearest, first: int, size: int) -> float:
    reach = 0.0
    for query in range(first, first + size):
        reach = max(reach, nearest.distances[np.uint64(query), nearest.distances.shape[1] - 1])
    return reach


@strict_helper
def _insert(nearest: Nearest, query: int, distance: float, value: int, bits: Array, target: int) -> None:
    tie = np.uint64(0)
    for column in range(bits.shape[1]):
        tie = scrambled(tie, bits[target, column])
    distances, values, ties = nearest
    place = distances.shape[1]
    while place and (distance, tie) < (distances[query, place - 1], ties[query, place - 1]):
        place -= 1
        if place + 1 < distances.shape[1]:
            distances[query, place + 1], values[query, place + 1] = distances[query, place], values[query, place]
            ties[query, place + 1] = ties[query, place]
        distances[query, place], values[query, place], ties[query, place] = distance, value, tie

"""Packets: a leaf's points as float64 vectors, one for each feature, which search their own tree together.

The leaves must have at most PACKET_LANES points. Distances are squared and Euclidean. A distance to a box never
exceeds that to a point inside it, rounding included, and two points are as far apart from either side.
"""

from typing import Any

import numpy as np

from shoalwork.kernels.arrays import Array, as_int, cache_aligned
from shoalwork.kernels.jit import strict_helper
from shoalwork.kernels.kdtree.tree import HIGH, LEFT, LOW, START, STOP, KDTree
from shoalwork.kernels.simd.vectors import PACKET_LANES, load_from, maximum, multiply_add, splat, subtract


def new_packet(height: int) -> Array:
    """Allocate `height` vectors, as `(height, PACKET_LANES)` float64 zeros."""
    return cache_aligned(height, PACKET_LANES)


@strict_helper
def point_range(tree: KDTree, node: int) -> tuple[int, int]:
    """Return the start and stop of a node's points."""
    return as_int(tree.nodes[np.uint64(node), START]), as_int(tree.nodes[np.uint64(node), STOP])


@strict_helper
def vector_in(packet: Array, row: int) -> Any:
    """Read one row of an array from `new_packet`."""
    return load_from(packet, row * PACKET_LANES)


@strict_helper
def fill_packet(tree: KDTree, start: int, stop: int, packet: Array) -> None:
    """Transpose a leaf's points into `packet`. The other lanes keep what they held."""
    for lane in range(stop - start):
        for column in range(len(packet)):
            packet[column, lane] = tree.points[np.uint64(start + lane), column]


@strict_helper
def distances_to_point(packet: Array, tree: KDTree, point: int) -> Any:
    """Return a vector of each lane's distance to one of the tree's points."""
    total = splat(0.0, vector_in(packet, 0))
    for column in range(len(packet)):
        diffs = subtract(vector_in(packet, column), splat(tree.points[np.uint64(point), column], total))
        total = multiply_add(diffs, diffs, total)
    return total


@strict_helper
def distances_to_node(packet: Array, tree: KDTree, node: int) -> Any:
    """Return a vector of each lane's distance to a node's box."""
    total = zero = splat(0.0, vector_in(packet, 0))
    for column in range(len(packet)):
        values = vector_in(packet, column)
        below = subtract(splat(tree.boxes[np.uint64(node), LOW, column], zero), values)
        above = subtract(values, splat(tree.boxes[np.uint64(node), HIGH, column], zero))
        diffs = maximum(maximum(below, above), zero)
        total = multiply_add(diffs, diffs, total)
    return total


@strict_helper
def push_nearer_last(stack: Array, depth: int, tree: KDTree, node: int, point: int) -> int:
    """Push the children of `node`, with the one nearer to `point` on top, and return the stack's new depth."""
    left, lean = np.uint64(tree.nodes[np.uint64(node), LEFT]), 0.0
    right = left + np.uint64(1)
    if tree.nodes[left, START] <= point < tree.nodes[right, STOP]:
        lean = point - tree.nodes[right, START] + 0.5
    else:
        for column in range(tree.points.shape[1]):
            value = tree.points[np.uint64(point), column]
            to_left = max(tree.boxes[left, LOW, column] - value, value - tree.boxes[left, HIGH, column], 0.0)
            to_right = max(tree.boxes[right, LOW, column] - value, value - tree.boxes[right, HIGH, column], 0.0)
            lean += to_left * to_left - to_right * to_right
    stack[depth], stack[depth + 1] = as_int(left) + (lean <= 0), as_int(left) + (lean > 0)
    return depth + 2

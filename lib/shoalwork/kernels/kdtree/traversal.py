"""The stack for a depth-first walk of the targets' tree, on behalf of one leaf of queries, nearer nodes first."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import strict_helper
from shoalwork.kernels.kdtree.minkowski import box_distances
from shoalwork.kernels.kdtree.tree import LEFT, MAX_DEPTH, KDTree


def new_stack() -> Array:
    """Allocate a `(MAX_DEPTH + 2, 3)` float64 stack.

    Each row holds a node of the targets, and its minimum and maximum reduced distance from the leaf of queries.
    """
    return np.empty((MAX_DEPTH + 2, 3))


@strict_helper
def push(
    stack: Array, depth: int, queries: KDTree, leaf: int, targets: KDTree, node: int, p: float, reduced_radius: float
) -> int:
    """Push `node` if its box is within `reduced_radius` of the box of `leaf`, and return the stack's new depth."""
    min_distance, max_distance = box_distances(queries.boxes, leaf, targets.boxes, node, p)
    stack[depth, 0], stack[depth, 1], stack[depth, 2] = node, min_distance, max_distance
    return depth + (min_distance <= reduced_radius)


@strict_helper
def push_children(
    stack: Array, depth: int, queries: KDTree, leaf: int, targets: KDTree, node: int, p: float, reduced_radius: float
) -> int:
    """Push those children of `node` that are in range, the nearer on top, and return the stack's new depth."""
    top = depth
    for child in range(targets.nodes[node, LEFT], targets.nodes[node, LEFT] + 2):
        top = push(stack, top, queries, leaf, targets, child, p, reduced_radius)
    if top == depth + 2 and (stack[depth, 1], stack[depth, 2]) < (stack[depth + 1, 1], stack[depth + 1, 2]):
        for entry in range(3):
            stack[depth, entry], stack[depth + 1, entry] = stack[depth + 1, entry], stack[depth, entry]
    return top

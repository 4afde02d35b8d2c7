"""The weight of each point's neighbours, counted only until there is enough."""

import numpy as np

from shoalwork.kernels.arrays import EMPTY, Array, as_int
from shoalwork.kernels.jit import strict_kernel
from shoalwork.kernels.kdtree.leaves import (
    box_gaps,
    inner_limit,
    meet,
    meeting_scratch,
    neighbours,
    not_over,
    outer_limit,
)
from shoalwork.kernels.kdtree.minkowski import Minkowski, root
from shoalwork.kernels.kdtree.traversal import new_stack, push, push_children
from shoalwork.kernels.kdtree.tree import LEFT, START, STOP, KDTree
from shoalwork.kernels.simd.vectors import bit_count, lowest_bit


def add_neighbours(
    queries: KDTree,
    targets: KDTree,
    weights: Array | None,
    metric: Minkowski,
    reach: float,
    enough: float,
    counts: Array,
) -> int:
    """Add to `counts`. Both they and `weights` are in their tree's order. Return how many leaf scans it took."""
    if not (len(queries.points) and len(targets.points)):
        return 0
    masses = (targets.nodes[:, STOP] - targets.nodes[:, START]).astype(np.float64)
    if weights is not None:
        _weigh_nodes(targets.nodes, weights, masses)
    scratch = meeting_scratch(queries.points.shape[1])
    own = EMPTY if weights is None else weights
    return _add_neighbours(queries, targets, own, masses, metric, reach, enough, counts, new_stack(), scratch)


@strict_kernel
def _weigh_nodes(nodes: Array, weights: Array, masses: Array) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, LEFT]
        masses[node] = masses[left] + masses[left + 1] if left else 0.0
        for point in range(nodes[node, START], nodes[node, START] if left else nodes[node, STOP]):
            masses[node] += weights[point]


@strict_kernel
def _add_neighbours(
    queries: KDTree,
    targets: KDTree,
    weights: Array,
    masses: Array,
    metric: Minkowski,
    reach: float,
    enough: float,
    counts: Array,
    stack: Array,
    scratch: Array,
) -> int:
    p, scans = metric.p, 0
    radius = root(reach, p) * metric.scale
    for leaf in range(len(queries.nodes)):
        if queries.nodes[leaf, LEFT]:
            continue
        first, wanting = as_int(queries.nodes[leaf, START]), 0
        for lane in range(queries.nodes[leaf, STOP] - first):
            wanting |= as_int(counts[np.uint64(first + lane)] < enough) << lane
        depth = push(stack, 0, queries, leaf, targets, 0, p, reach)
        while depth and wanting:
            depth -= 1
            node, whole = as_int(stack[depth, 0]), stack[depth, 2] <= reach
            if targets.nodes[node, LEFT] and not whole:
                depth = push_children(stack, depth, queries, leaf, targets, node, p, reach)
                continue
            meeting, lanes = meet(queries, leaf, targets, node, metric, scratch), wanting
            limits = inner_limit(meeting, radius, p), outer_limit(meeting, radius, p), reach
            if not whole:
                lanes &= not_over(box_gaps(queries, meeting, p, scratch), limits[1], meeting.queries)
                scans += 4 + bit_count(lanes)
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                mass = masses[node]
                if not whole:
                    near = neighbours(queries, lane, targets, meeting, p, limits, scratch)
                    mass = 0.0 if len(weights) else float(bit_count(near))
                    while len(weights) and near:
                        mass += weights[np.uint64(meeting.target + lowest_bit(near))]
                        near &= near - 1
                counts[np.uint64(first + lane)] += mass
                wanting &= ~(as_int(counts[np.uint64(first + lane)] >= enough) << lane)
    return scans

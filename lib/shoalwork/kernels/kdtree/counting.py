"""Weighted counts of the neighbours within a radius, which stop early at a threshold."""

import numpy as np

from shoalwork.kernels.arrays import EMPTY, Array, as_int
from shoalwork.kernels.jit import strict_kernel
from shoalwork.kernels.kdtree.leaves import (
    distances_to_box,
    inner_limit,
    lanes_at_most,
    neighbor_mask,
    new_pair_scratch,
    outer_limit,
    pair_leaves,
)
from shoalwork.kernels.kdtree.minkowski import Minkowski, pth_root
from shoalwork.kernels.kdtree.traversal import new_stack, push, push_children
from shoalwork.kernels.kdtree.tree import LEFT, START, STOP, KDTree
from shoalwork.kernels.simd.vectors import bit_count, lowest_bit


def add_neighbor_counts(
    queries: KDTree,
    targets: KDTree,
    weights: Array | None,
    metric: Minkowski,
    reduced_radius: float,
    threshold: float,
    counts: Array,
) -> int:
    """Add to each query's count the weight of the targets within `reduced_radius` of it, boundary included.

    Parameters
    ----------
    weights : (n_targets,) float64 or None
    threshold : float
        Counting stops for a query once it has this much, so only the counts below it are complete.
    counts : (n_queries,) float64
        Updated in place.

    Returns
    -------
    int
        The work done, in scans of one leaf by one query.
    """
    if not (len(queries.points) and len(targets.points)):
        return 0
    node_masses = (targets.nodes[:, STOP] - targets.nodes[:, START]).astype(np.float64)
    if weights is not None:
        _weigh_nodes(targets.nodes, weights, node_masses)
    scratch = new_pair_scratch(queries.points.shape[1])
    target_weights = EMPTY if weights is None else weights
    return _add_neighbor_counts(
        queries, targets, target_weights, node_masses, metric, reduced_radius, threshold, counts, new_stack(), scratch
    )


@strict_kernel
def _weigh_nodes(nodes: Array, weights: Array, node_masses: Array) -> None:
    """Write the total weight of each node's points to `node_masses`, `(n_nodes,)` float64."""
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, LEFT]
        node_masses[node] = node_masses[left] + node_masses[left + 1] if left else 0.0
        for point in range(nodes[node, START], nodes[node, START] if left else nodes[node, STOP]):
            node_masses[node] += weights[point]


@strict_kernel
def _add_neighbor_counts(
    queries: KDTree,
    targets: KDTree,
    weights: Array,
    node_masses: Array,
    metric: Minkowski,
    reduced_radius: float,
    threshold: float,
    counts: Array,
    stack: Array,
    scratch: Array,
) -> int:
    """Walk the targets for each leaf of queries. A node that is wholly in range counts at once, by its mass.

    `node_masses` is `(n_target_nodes,)` float64. `stack` is from `new_stack`, and `scratch` from `new_pair_scratch`.
    """
    p, n_scans = metric.p, 0
    scaled_radius = pth_root(reduced_radius, p) * metric.scale
    for leaf in range(len(queries.nodes)):
        if queries.nodes[leaf, LEFT]:
            continue
        start, unfinished = as_int(queries.nodes[leaf, START]), 0
        for lane in range(queries.nodes[leaf, STOP] - start):
            unfinished |= as_int(counts[np.uint64(start + lane)] < threshold) << lane
        depth = push(stack, 0, queries, leaf, targets, 0, p, reduced_radius)
        while depth and unfinished:
            depth -= 1
            node, all_within = as_int(stack[depth, 0]), stack[depth, 2] <= reduced_radius
            if targets.nodes[node, LEFT] and not all_within:
                depth = push_children(stack, depth, queries, leaf, targets, node, p, reduced_radius)
                continue
            pair, lanes = pair_leaves(queries, leaf, targets, node, metric, scratch), unfinished
            limits = inner_limit(pair, scaled_radius, p), outer_limit(pair, scaled_radius, p), reduced_radius
            if not all_within:
                lanes &= lanes_at_most(distances_to_box(queries, pair, p, scratch), limits[1], pair.n_queries)
                n_scans += 4 + bit_count(lanes)
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                mass = node_masses[node]
                if not all_within:
                    near = neighbor_mask(queries, lane, targets, pair, p, limits, scratch)
                    mass = 0.0 if len(weights) else float(bit_count(near))
                    while len(weights) and near:
                        mass += weights[np.uint64(pair.target_start + lowest_bit(near))]
                        near &= near - 1
                counts[np.uint64(start + lane)] += mass
                unfinished &= ~(as_int(counts[np.uint64(start + lane)] >= threshold) << lane)
    return n_scans

"""Connected components of the graph that links points within a radius of each other, by union-find.

A component is called a *group*. A node is *connected* once all its points are in one group. Two connected nodes of the
same group need no comparison, which is what makes dense regions cheap.

The union-find is `parents`, an `(n_elements,)` int32 array in which no element's parent comes after it.
"""

from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array, as_int
from shoalwork.kernels.jit import strict_helper, strict_kernel
from shoalwork.kernels.kdtree.leaves import (
    distances_to_box,
    inner_limit,
    lanes_at_most,
    neighbor_mask,
    new_pair_scratch,
    outer_limit,
    pair_leaves,
)
from shoalwork.kernels.kdtree.minkowski import Minkowski, box_distances, pth_root
from shoalwork.kernels.kdtree.tree import LEFT, MAX_DEPTH, START, STOP, KDTree
from shoalwork.kernels.simd.vectors import bit_count, lowest_bit


class _TreeState(NamedTuple):
    """A tree, with what the union-find knows about it."""

    tree: KDTree
    elements: Array
    """`(n_points,)` int32: each point's element in the union-find."""
    connected: Array
    """`(n_nodes,)` bool: whether the node is known to be connected."""


def link_within(tree: KDTree, metric: Minkowski, reduced_radius: float) -> tuple[Array, int]:
    """Group a tree's points, by linking every two that are within `reduced_radius` of each other.

    Returns
    -------
    groups : (n_points,) int32
        Each point's group. Groups are numbered from 0, in the order of their first points.
    n_scans : int
        The work done, in scans of one leaf by one query.
    """
    parents = np.arange(len(tree.points), dtype=np.int32)
    state = _TreeState(tree, parents.copy(), np.zeros(len(tree.nodes), bool))
    n_scans = _link_trees(state, state, True, parents, metric, reduced_radius)
    return _group_labels(parents), n_scans


def link_across(
    left: KDTree, left_groups: Array, right: KDTree, right_groups: Array, metric: Minkowski, reduced_radius: float
) -> Array:
    """Find which groups are linked by a point of `left` within `reduced_radius` of a point of `right`.

    Parameters
    ----------
    left_groups : (n_left,) int
    right_groups : (n_right,) int
        Each point's group, in a numbering that the two trees share.

    Returns
    -------
    (n_pairs, 2) int
        Pairs of groups that form a spanning forest: not every link, but enough to give the same components.
    """
    groups, elements = np.unique(np.concatenate((left_groups, right_groups)), return_inverse=True)
    left_elements, right_elements = np.split(elements.astype(np.int32), [len(left_groups)])
    parents = np.arange(len(groups), dtype=np.int32)
    states = (
        _TreeState(left, left_elements, np.zeros(len(left.nodes), bool)),
        _TreeState(right, right_elements, np.zeros(len(right.nodes), bool)),
    )
    _link_trees(*states, False, parents, metric, reduced_radius)
    joined = np.flatnonzero(parents != np.arange(len(parents)))
    return np.column_stack((groups[joined], groups[parents[joined]]))


def connected_components(n_elements: int, pairs: Array) -> Array:
    """Label the connected components of an undirected graph.

    Parameters
    ----------
    pairs : (n_edges, 2) int
        The edges, between vertices from 0 to `n_elements - 1`.

    Returns
    -------
    (n_elements,) int32
        Components are numbered from 0, in the order of their first vertices.
    """
    parents = np.arange(n_elements, dtype=np.int32)
    _join_pairs(parents, np.ascontiguousarray(pairs, np.int32))
    return _group_labels(parents)


def _link_trees(
    left: _TreeState, right: _TreeState, same_tree: bool, parents: Array, metric: Minkowski, reduced_radius: float
) -> int:
    if not (len(left.elements) and len(right.elements)):
        return 0
    stack, scratch = np.empty((4 * MAX_DEPTH + 4, 2), np.intp), new_pair_scratch(left.tree.points.shape[1])
    return _link(left, right, same_tree, parents, metric, reduced_radius, stack, scratch)


def _group_labels(parents: Array) -> Array:
    number_groups(parents)
    return parents


@strict_kernel
def number_groups(parents: Array) -> None:
    """Overwrite each element's parent with its group's number, counting groups in the order of their roots."""
    n_groups = 0
    for element in range(len(parents)):
        parent = parents[element]  # it comes earlier, so its number is known
        parents[element] = n_groups if parent == element else parents[parent]
        n_groups += parent == element


@strict_kernel
def _join_pairs(parents: Array, pairs: Array) -> None:
    """Join the two elements in each row of `pairs`, `(n_edges, 2)` int32."""
    for pair in range(len(pairs)):
        join(parents, pairs[pair, 0], pairs[pair, 1])


@strict_helper
def find_root(parents: Array, element: int) -> int:
    """Return the root of an element's group, halving the path to it on the way."""
    current = np.uint32(element)
    while parents[current] != current:
        parents[current] = parents[np.uint32(parents[current])]
        current = np.uint32(parents[current])
    return int(current)


@strict_helper
def join(parents: Array, a: int, b: int) -> None:
    a, b = find_root(parents, a), find_root(parents, b)
    parents[np.uint32(max(a, b))] = min(a, b)


@strict_helper
def _group_of_node(state: _TreeState, node: int, parents: Array) -> int:
    """Return the root of the group of the node's first point."""
    return find_root(parents, state.elements[np.uint32(state.tree.nodes[node, START])])


@strict_helper
def _is_connected(state: _TreeState, node: int, parents: Array) -> bool:
    """Return whether a node is connected, and remember it if so. An inner node goes by its children's flags."""
    if not state.connected[node]:
        left, group = state.tree.nodes[node, LEFT], _group_of_node(state, node, parents)
        if left:
            state.connected[node] = (
                state.connected[left]
                and state.connected[left + 1]
                and _group_of_node(state, left + 1, parents) == group
            )
        else:
            for point in range(state.tree.nodes[node, START] + 1, state.tree.nodes[node, STOP]):
                if find_root(parents, state.elements[np.uint32(point)]) != group:
                    return False
            state.connected[node] = True
    return bool(state.connected[node])


@strict_helper
def _join_all(state: _TreeState, node: int, parents: Array, element: int) -> None:
    """Join all of a node's points to the group of `element`."""
    start = state.tree.nodes[node, START]
    for point in range(start, start + 1 if state.connected[node] else state.tree.nodes[node, STOP]):
        join(parents, state.elements[np.uint32(point)], element)
    state.connected[node] = True


@strict_kernel
def _link(
    left: _TreeState,
    right: _TreeState,
    same_tree: bool,
    parents: Array,
    metric: Minkowski,
    reduced_radius: float,
    stack: Array,
    scratch: Array,
) -> int:
    """Join every pair of points in range, by a dual-tree traversal, and return the number of leaf scans.

    `stack` is `(4 * MAX_DEPTH + 4, 2)` intp, for pairs of nodes. `scratch` is from `new_pair_scratch`.
    """
    p, n_scans = metric.p, 0
    scaled_radius = pth_root(reduced_radius, p) * metric.scale
    for state in (left, right):
        for node in range(0 if same_tree else len(state.connected) - 1, -1, -1):
            _is_connected(state, node, parents)
    # Within one tree, children come first: each node is then joined from two halves that are already linked.
    for node in range(len(left.connected) - 1 if same_tree else 0, -1, -1):
        child = left.tree.nodes[node, LEFT] if same_tree else 0
        stack[0, 0], stack[0, 1] = (child, child + 1) if child else (node, node)
        depth = 1
        while depth:
            depth -= 1
            a, b = stack[depth, 0], stack[depth, 1]
            min_distance, max_distance = box_distances(left.tree.boxes, a, right.tree.boxes, b, p)
            if min_distance > reduced_radius:
                continue
            b_connected = _is_connected(right, b, parents)
            both_connected = _is_connected(left, a, parents) and b_connected
            if both_connected and _group_of_node(left, a, parents) == _group_of_node(right, b, parents):
                continue
            child_a, child_b = left.tree.nodes[a, LEFT], right.tree.nodes[b, LEFT]
            if max_distance <= reduced_radius:
                _join_all(left, a, parents, _group_of_node(right, b, parents))
                _join_all(right, b, parents, _group_of_node(left, a, parents))
            elif child_a or child_b:
                size_a = left.tree.nodes[a, STOP] - left.tree.nodes[a, START]
                splits_a = child_a and size_a >= right.tree.nodes[b, STOP] - right.tree.nodes[b, START]
                for half in range(2):
                    stack[depth, 0], stack[depth, 1] = (child_a + half, b) if splits_a else (a, child_b + half)
                    depth += 1
            else:
                pair = pair_leaves(left.tree, a, right.tree, b, metric, scratch)
                limits = inner_limit(pair, scaled_radius, p), outer_limit(pair, scaled_radius, p), reduced_radius
                lanes = lanes_at_most(distances_to_box(left.tree, pair, p, scratch), limits[1], pair.n_queries)
                n_scans += 4 + bit_count(lanes)
                # A mask of the targets known to be in one group, which then cost one join and not one each.
                known, known_group = -as_int(b_connected), _group_of_node(right, b, parents)
                while lanes:
                    lane = lowest_bit(lanes)
                    lanes &= lanes - 1
                    element = left.elements[np.uint64(pair.query_start + lane)]
                    if b_connected and find_root(parents, element) == find_root(parents, known_group):
                        continue
                    near = neighbor_mask(left.tree, lane, right.tree, pair, p, limits, scratch)
                    if not near:
                        continue
                    if near & known:
                        join(parents, element, known_group)
                    else:
                        known, known_group = 0, element
                    unjoined = near & ~known
                    known |= near
                    while unjoined:
                        join(parents, element, right.elements[np.uint64(pair.target_start + lowest_bit(unjoined))])
                        unjoined &= unjoined - 1
                    if both_connected:
                        break
        _is_connected(left, node, parents)
    return n_scans

"""Joining points that are within reach of each other into groups, by union-find.

A node whose points are all in one group is "whole". Two whole nodes of one group need no look, which is what makes
dense regions cheap.
"""

from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array, as_int
from shoalwork.kernels.jit import strict_helper, strict_kernel
from shoalwork.kernels.kdtree.leaves import (
    box_gaps,
    inner_limit,
    meet,
    meeting_scratch,
    neighbours,
    not_over,
    outer_limit,
)
from shoalwork.kernels.kdtree.minkowski import Minkowski, box_distances, root
from shoalwork.kernels.kdtree.tree import LEFT, MOST_DEPTH, START, STOP, KDTree
from shoalwork.kernels.simd.vectors import bit_count, lowest_bit


class _Side(NamedTuple):
    tree: KDTree
    elements: Array
    """Each point's entry in the union-find."""
    whole: Array


def link_within(tree: KDTree, metric: Minkowski, reach: float) -> tuple[Array, int]:
    """Each point's group, numbered from 0 in the tree's order, and how many leaf scans it took."""
    parents = np.arange(len(tree.points), dtype=np.int32)
    side = _Side(tree, parents.copy(), np.zeros(len(tree.nodes), bool))
    scans = _run(side, side, True, parents, metric, reach)
    return _numbered(parents), scans


def link_across(
    left: KDTree, left_groups: Array, right: KDTree, right_groups: Array, metric: Minkowski, reach: float
) -> Array:
    """Pairs of groups that are joined by the points of two trees: few, but enough to connect all such groups."""
    groups, elements = np.unique(np.concatenate((left_groups, right_groups)), return_inverse=True)
    own, other = np.split(elements.astype(np.int32), [len(left_groups)])
    parents = np.arange(len(groups), dtype=np.int32)
    sides = _Side(left, own, np.zeros(len(left.nodes), bool)), _Side(right, other, np.zeros(len(right.nodes), bool))
    _run(*sides, False, parents, metric, reach)
    joined = np.flatnonzero(parents != np.arange(len(parents)))
    return np.column_stack((groups[joined], groups[parents[joined]]))


def connected_components(count: int, pairs: Array) -> Array:
    """Number the groups that `pairs` make of `count` things, in order of their first members."""
    parents = np.arange(count, dtype=np.int32)
    _join_pairs(parents, np.ascontiguousarray(pairs, np.int32))
    return _numbered(parents)


def _run(left: _Side, right: _Side, same: bool, parents: Array, metric: Minkowski, reach: float) -> int:
    if not (len(left.elements) and len(right.elements)):
        return 0
    stack, scratch = np.empty((4 * MOST_DEPTH + 4, 2), np.intp), meeting_scratch(left.tree.points.shape[1])
    return _link(left, right, same, parents, metric, reach, stack, scratch)


def _numbered(parents: Array) -> Array:
    _number(parents)
    return parents


@strict_kernel
def _number(parents: Array) -> None:
    count = 0
    for element in range(len(parents)):
        parent = parents[element]  # it comes earlier, so its number is known
        parents[element] = count if parent == element else parents[parent]
        count += parent == element


@strict_kernel
def _join_pairs(parents: Array, pairs: Array) -> None:
    for pair in range(len(pairs)):
        _join(parents, pairs[pair, 0], pairs[pair, 1])


@strict_helper
def _find(parents: Array, element: int) -> int:
    at = np.uint32(element)
    while parents[at] != at:
        parents[at] = parents[np.uint32(parents[at])]
        at = np.uint32(parents[at])
    return int(at)


@strict_helper
def _join(parents: Array, a: int, b: int) -> None:
    a, b = _find(parents, a), _find(parents, b)
    parents[np.uint32(max(a, b))] = min(a, b)


@strict_helper
def _group(side: _Side, node: int, parents: Array) -> int:
    return _find(parents, side.elements[np.uint32(side.tree.nodes[node, START])])


@strict_helper
def _is_whole(side: _Side, node: int, parents: Array) -> bool:
    if not side.whole[node]:
        left, group = side.tree.nodes[node, LEFT], _group(side, node, parents)
        if left:
            side.whole[node] = side.whole[left] and side.whole[left + 1] and _group(side, left + 1, parents) == group
        else:
            for point in range(side.tree.nodes[node, START] + 1, side.tree.nodes[node, STOP]):
                if _find(parents, side.elements[np.uint32(point)]) != group:
                    return False
            side.whole[node] = True
    return bool(side.whole[node])


@strict_helper
def _join_all(side: _Side, node: int, parents: Array, element: int) -> None:
    start = side.tree.nodes[node, START]
    for point in range(start, start + 1 if side.whole[node] else side.tree.nodes[node, STOP]):
        _join(parents, side.elements[np.uint32(point)], element)
    side.whole[node] = True


@strict_kernel
def _link(
    left: _Side, right: _Side, same: bool, parents: Array, metric: Minkowski, reach: float, stack: Array, scratch: Array
) -> int:
    p, scans = metric.p, 0
    radius = root(reach, p) * metric.scale
    for side in (left, right):
        for node in range(0 if same else len(side.whole) - 1, -1, -1):
            _is_whole(side, node, parents)
    # Within one tree, children come first: each node is then joined from two halves that are settled.
    for node in range(len(left.whole) - 1 if same else 0, -1, -1):
        child = left.tree.nodes[node, LEFT] if same else 0
        stack[0, 0], stack[0, 1] = (child, child + 1) if child else (node, node)
        depth = 1
        while depth:
            depth -= 1
            a, b = stack[depth, 0], stack[depth, 1]
            least, most = box_distances(left.tree.boxes, a, right.tree.boxes, b, p)
            if least > reach:
                continue
            whole = _is_whole(right, b, parents)
            both_whole = _is_whole(left, a, parents) and whole
            if both_whole and _group(left, a, parents) == _group(right, b, parents):
                continue
            below_a, below_b = left.tree.nodes[a, LEFT], right.tree.nodes[b, LEFT]
            if most <= reach:
                _join_all(left, a, parents, _group(right, b, parents))
                _join_all(right, b, parents, _group(left, a, parents))
            elif below_a or below_b:
                size_a = left.tree.nodes[a, STOP] - left.tree.nodes[a, START]
                splits_a = below_a and size_a >= right.tree.nodes[b, STOP] - right.tree.nodes[b, START]
                for half in range(2):
                    stack[depth, 0], stack[depth, 1] = (below_a + half, b) if splits_a else (a, below_b + half)
                    depth += 1
            else:
                meeting = meet(left.tree, a, right.tree, b, metric, scratch)
                limits = inner_limit(meeting, radius, p), outer_limit(meeting, radius, p), reach
                lanes = not_over(box_gaps(left.tree, meeting, p, scratch), limits[1], meeting.queries)
                scans += 4 + bit_count(lanes)
                # The targets known to be in one group, which then cost one look and not one each.
                known, known_group = -as_int(whole), _group(right, b, parents)
                while lanes:
                    lane = lowest_bit(lanes)
                    lanes &= lanes - 1
                    own = left.elements[np.uint64(meeting.query + lane)]
                    if whole and _find(parents, own) == _find(parents, known_group):
                        continue
                    near = neighbours(left.tree, lane, right.tree, meeting, p, limits, scratch)
                    if not near:
                        continue
                    if near & known:
                        _join(parents, own, known_group)
                    else:
                        known, known_group = 0, own
                    fresh = near & ~known
                    known |= near
                    while fresh:
                        _join(parents, own, right.elements[np.uint64(meeting.target + lowest_bit(fresh))])
                        fresh &= fresh - 1
                    if both_whole:
                        break
        _is_whole(left, node, parents)
    return scans

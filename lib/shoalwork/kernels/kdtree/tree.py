"""A k-d tree with tight boxes, whose leaves are also kept as float32 tiles for comparing a whole leaf at once."""

from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array, as_int
from shoalwork.kernels.jit import strict_helper, strict_kernel
from shoalwork.kernels.simd.vectors import MASK_LANES

START, STOP, LEFT = range(3)
LOW, HIGH = range(2)
MOST_DEPTH = 160

_PILOTS = 12
_SCAN = 128
# Below this depth, nodes are halved as they lie, which bounds the depth on any data.
_MOST_SORTED_DEPTH = MOST_DEPTH - 32


class KDTree(NamedTuple):
    points: Array
    """Float64 rows, in the tree's order."""
    order: Array
    """Where each of them was in the rows given."""
    nodes: Array
    """START, STOP and LEFT child, which is 0 for a leaf. Children follow their parent, and the right the left."""
    boxes: Array
    tiles: Array
    """Each leaf's points, column by column, relative to the middle of its box and times the metric's scale."""


def build_tree(rows: Array, scale: float) -> KDTree:
    """Without rows, the one box is inside out, and so is far from everything."""
    points = np.array(rows, np.float64, order="C")
    count, n_features = points.shape
    order = np.arange(count, dtype=np.int32)
    nodes, depths = np.empty((2 * count + 1, 3), np.int32), np.empty(2 * count + 1, np.int32)
    nodes = nodes[: _split(points, order, nodes, depths, np.empty((2, _SCAN), np.intp))].copy()
    tree = KDTree(
        points,
        order,
        nodes,
        np.empty((len(nodes), 2, n_features)),
        np.zeros(count * n_features + MASK_LANES, np.float32),
    )
    _fit_boxes(tree, scale)
    return tree


@strict_helper
def middle(boxes: Array, node: int, column: int) -> float:
    centre: float = 0.5 * boxes[node, LOW, column] + 0.5 * boxes[node, HIGH, column]
    return centre


@strict_kernel
def _split(points: Array, order: Array, nodes: Array, depths: Array, misplaced: Array) -> int:
    nodes[0, START], nodes[0, STOP], depths[0] = 0, len(points), 0
    node, count = 0, 1
    while node < count:
        start, stop = as_int(nodes[node, START]), as_int(nodes[node, STOP])
        nodes[node, LEFT] = 0
        if stop - start > MASK_LANES:
            column, cut = _widest(points, start, stop, (stop - start) // _PILOTS)
            if column < 0:
                column, cut = _widest(points, start, stop, 1)
            border = (start + stop) // 2
            if column >= 0 and depths[node] < _MOST_SORTED_DEPTH:
                border = _partition(points, order, start, stop, column, cut, misplaced)
            nodes[node, LEFT] = count
            nodes[count, START], nodes[count, STOP] = start, border
            nodes[count + 1, START], nodes[count + 1, STOP] = border, stop
            depths[count] = depths[count + 1] = depths[node] + 1
            count += 2
        node += 1
    return count


@strict_helper
def _widest(points: Array, start: int, stop: int, stride: int) -> tuple[int, float]:
    """The column in which some of the points vary most, or -1, and a cut with points on both sides."""
    widest, most, cut = -1, 0.0, 0.0
    for column in range(points.shape[1]):
        first = low = high = points[start, column]
        total = squares = seen = 0.0
        for row in range(start, stop, stride):
            value = points[np.uint64(row), column]
            low, high = min(low, value), max(high, value)
            total, squares, seen = total + (value - first), squares + (value - first) ** 2, seen + 1
        spread = squares - total * total / seen
        if low < high and (widest < 0 or spread > most):
            mean = first + total / seen
            widest, most, cut = column, spread, mean if low <= mean < high else low
    return widest, cut


@strict_helper
def _partition(points: Array, order: Array, start: int, stop: int, column: int, cut: float, misplaced: Array) -> int:
    """Put the points up to `cut` first. Listing the misplaced ones before swapping them avoids branching on each."""
    border = start
    for row in range(start, stop):
        border += points[np.uint64(row), column] <= cut
    left, right = start, border
    lefts = rights = next_left = next_right = 0
    while True:
        if next_left == lefts:
            if left == border:
                return border
            lefts, next_left, end = 0, 0, min(left + _SCAN, border)
            for row in range(left, end):
                misplaced[0, np.uint64(lefts)] = row
                lefts += points[np.uint64(row), column] > cut
            left = end
        if next_right == rights:
            rights, next_right, end = 0, 0, min(right + _SCAN, stop)
            for row in range(right, end):
                misplaced[1, np.uint64(rights)] = row
                rights += points[np.uint64(row), column] <= cut
            right = end
        pairs = min(lefts - next_left, rights - next_right)
        for pair in range(pairs):
            a, b = (
                np.uint64(misplaced[0, np.uint64(next_left + pair)]),
                np.uint64(misplaced[1, np.uint64(next_right + pair)]),
            )
            order[a], order[b] = order[b], order[a]
            for each in range(points.shape[1]):
                points[a, each], points[b, each] = points[b, each], points[a, each]
        next_left, next_right = next_left + pairs, next_right + pairs


@strict_kernel
def _fit_boxes(tree: KDTree, scale: float) -> None:
    points, nodes, boxes, n_features = tree.points, tree.nodes, tree.boxes, tree.points.shape[1]
    for node in range(len(nodes) - 1, -1, -1):
        start, size, left = as_int(nodes[node, START]), nodes[node, STOP] - nodes[node, START], nodes[node, LEFT]
        for column in range(n_features):
            if left:
                boxes[node, LOW, column] = min(boxes[left, LOW, column], boxes[left + 1, LOW, column])
                boxes[node, HIGH, column] = max(boxes[left, HIGH, column], boxes[left + 1, HIGH, column])
                continue
            low, high = np.inf, -np.inf
            for row in range(start, start + size):
                low, high = min(low, points[np.uint64(row), column]), max(high, points[np.uint64(row), column])
            boxes[node, LOW, column], boxes[node, HIGH, column] = low, high
            centre, first = middle(boxes, node, column), start * n_features + column * size
            for lane in range(size):
                tree.tiles[np.uint64(first + lane)] = (points[np.uint64(start + lane), column] - centre) * scale

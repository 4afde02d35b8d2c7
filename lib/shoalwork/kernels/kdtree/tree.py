"""A k-d tree with tight boxes, whose leaves are also kept as float32 tiles for comparing a whole leaf at once."""

from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array, as_int
from shoalwork.kernels.jit import strict_helper, strict_kernel
from shoalwork.kernels.simd.vectors import MASK_LANES

START, STOP, LEFT = range(3)
LOW, HIGH = range(2)
MAX_DEPTH = 160

_SPLIT_SAMPLE_SIZE = 12
_SCAN_ROWS = 128
# Below this depth, nodes are halved as they lie, which bounds the depth on any data.
_MAX_PARTITIONED_DEPTH = MAX_DEPTH - 32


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
    n_points, n_features = points.shape
    order = np.arange(n_points, dtype=np.int32)
    nodes, depths = np.empty((2 * n_points + 1, 3), np.int32), np.empty(2 * n_points + 1, np.int32)
    nodes = nodes[: _build_nodes(points, order, nodes, depths, np.empty((2, _SCAN_ROWS), np.intp))].copy()
    tree = KDTree(
        points,
        order,
        nodes,
        np.empty((len(nodes), 2, n_features)),
        np.zeros(n_points * n_features + MASK_LANES, np.float32),
    )
    _fill_boxes_and_tiles(tree, scale)
    return tree


@strict_helper
def box_centre(boxes: Array, node: int, column: int) -> float:
    centre: float = 0.5 * boxes[node, LOW, column] + 0.5 * boxes[node, HIGH, column]
    return centre


@strict_kernel
def _build_nodes(points: Array, order: Array, nodes: Array, depths: Array, misplaced: Array) -> int:
    nodes[0, START], nodes[0, STOP], depths[0] = 0, len(points), 0
    node, n_nodes = 0, 1
    while node < n_nodes:
        start, stop = as_int(nodes[node, START]), as_int(nodes[node, STOP])
        nodes[node, LEFT] = 0
        if stop - start > MASK_LANES:
            column, cut = _choose_split(points, start, stop, (stop - start) // _SPLIT_SAMPLE_SIZE)
            if column < 0:
                column, cut = _choose_split(points, start, stop, 1)
            boundary = (start + stop) // 2
            if column >= 0 and depths[node] < _MAX_PARTITIONED_DEPTH:
                boundary = _partition(points, order, start, stop, column, cut, misplaced)
            nodes[node, LEFT] = n_nodes
            nodes[n_nodes, START], nodes[n_nodes, STOP] = start, boundary
            nodes[n_nodes + 1, START], nodes[n_nodes + 1, STOP] = boundary, stop
            depths[n_nodes] = depths[n_nodes + 1] = depths[node] + 1
            n_nodes += 2
        node += 1
    return n_nodes


@strict_helper
def _choose_split(points: Array, start: int, stop: int, stride: int) -> tuple[int, float]:
    """The column in which some of the points vary most, or -1, and a cut with points on both sides."""
    best_column, best_spread, cut = -1, 0.0, 0.0
    for column in range(points.shape[1]):
        first = low = high = points[start, column]
        total = squares = n_seen = 0.0
        for row in range(start, stop, stride):
            value = points[np.uint64(row), column]
            low, high = min(low, value), max(high, value)
            total, squares, n_seen = total + (value - first), squares + (value - first) ** 2, n_seen + 1
        spread = squares - total * total / n_seen
        if low < high and (best_column < 0 or spread > best_spread):
            mean = first + total / n_seen
            best_column, best_spread, cut = column, spread, mean if low <= mean < high else low
    return best_column, cut


@strict_helper
def _partition(points: Array, order: Array, start: int, stop: int, column: int, cut: float, misplaced: Array) -> int:
    """Put the points up to `cut` first. Listing the misplaced ones before swapping them avoids branching on each."""
    boundary = start
    for row in range(start, stop):
        boundary += points[np.uint64(row), column] <= cut
    left, right = start, boundary
    n_left = n_right = next_left = next_right = 0
    while True:
        if next_left == n_left:
            if left == boundary:
                return boundary
            n_left, next_left, end = 0, 0, min(left + _SCAN_ROWS, boundary)
            for row in range(left, end):
                misplaced[0, np.uint64(n_left)] = row
                n_left += points[np.uint64(row), column] > cut
            left = end
        if next_right == n_right:
            n_right, next_right, end = 0, 0, min(right + _SCAN_ROWS, stop)
            for row in range(right, end):
                misplaced[1, np.uint64(n_right)] = row
                n_right += points[np.uint64(row), column] <= cut
            right = end
        n_swaps = min(n_left - next_left, n_right - next_right)
        for pair in range(n_swaps):
            a, b = (
                np.uint64(misplaced[0, np.uint64(next_left + pair)]),
                np.uint64(misplaced[1, np.uint64(next_right + pair)]),
            )
            order[a], order[b] = order[b], order[a]
            for feature in range(points.shape[1]):
                points[a, feature], points[b, feature] = points[b, feature], points[a, feature]
        next_left, next_right = next_left + n_swaps, next_right + n_swaps


@strict_kernel
def _fill_boxes_and_tiles(tree: KDTree, scale: float) -> None:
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
            centre, tile_start = box_centre(boxes, node, column), start * n_features + column * size
            for lane in range(size):
                tree.tiles[np.uint64(tile_start + lane)] = (points[np.uint64(start + lane), column] - centre) * scale

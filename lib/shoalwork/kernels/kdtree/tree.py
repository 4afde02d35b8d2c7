"""A k-d tree with tight bounding boxes, whose leaves are also stored as float32 tiles for comparing a leaf at once.

The points are reordered so that each node owns a contiguous range. A leaf has at most MASK_LANES (64) points.
A tree of 150 points with the features x and y::

          0              nodes  START  STOP  LEFT      boxes  LOW      HIGH
        +-+-+              0       0    150    1         0    [x y]    [x y]
        1   2              1       0     90    3         1    [x y]    [x y]
      +-+-+                2      90    150    0         2    [x y]    [x y]
      3   4                3       0     40    0         3    [x y]    [x y]
                           4      40     90    0         4    [x y]    [x y]

             0             40              90                150
             |   leaf 3    |    leaf 4     |     leaf 2      |
    points   | xy xy xy .. | xy xy xy .... | xy xy xy ...... |    point by point
    order    | 17 3 88 ... | 5 140 62 .... | 9 0 71 ........ |    each point's index in the input
    tiles    | xxx.. yyy.. | xxx... yyy... | xxx.... yyy.... |    feature by feature in each leaf
"""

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
# Deeper nodes are halved without reordering their points, which bounds the depth on any data.
_MAX_PARTITIONED_DEPTH = MAX_DEPTH - 32


class KDTree(NamedTuple):
    """A k-d tree as plain arrays, which compiled code can take. Node 0 is the root."""

    points: Array
    """`(n_points, n_features)` float64: the input rows, reordered."""
    order: Array
    """`(n_points,)` int32: each point's index in the input, so that `points == rows[order]`."""
    nodes: Array
    """`(n_nodes, 3)` int32: the START and STOP of each node's points, and its LEFT child, which is 0 for a leaf.

    The right child is `LEFT + 1`. Children come after their parent.
    """
    boxes: Array
    """`(n_nodes, 2, n_features)` float64: the LOW and HIGH corners of each node's bounding box."""
    tiles: Array
    """`(n_points * n_features + MASK_LANES,)` float32: each leaf's points, transposed, from `START * n_features` on.

    They are relative to the centre of the leaf's box, and multiplied by the metric's scale. The padding lets a whole
    vector be loaded from the last leaf.
    """

    @property
    def leaves(self) -> Array:
        """The leaves' nodes in the order of their points, in which neighbours in space tend to follow each other."""
        leaves = np.flatnonzero(self.nodes[:, LEFT] == 0)
        return leaves.take(np.argsort(self.nodes[leaves, START]))


def build_tree(rows: Array, scale: float, leaf_size: int = MASK_LANES) -> KDTree:
    """Build a k-d tree on a float64 copy of `rows`.

    A tree without rows has one node, whose box has LOW = inf and HIGH = -inf and so is far from everything.

    Parameters
    ----------
    rows : (n_points, n_features) of any real dtype
    scale : float
        The `Minkowski.scale` of the metric with which the tree will be searched.
    leaf_size : int
        The most points in a leaf, up to MASK_LANES.
    """
    points = np.array(rows, np.float64, order="C")
    n_points, n_features = points.shape
    order = np.arange(n_points, dtype=np.int32)
    nodes, depths = np.empty((2 * n_points + 1, 3), np.int32), np.empty(2 * n_points + 1, np.int32)
    nodes = nodes[: _build_nodes(points, order, leaf_size, nodes, depths, np.empty((2, _SCAN_ROWS), np.intp))].copy()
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
    """Return one coordinate of the centre of a node's box."""
    centre: float = 0.5 * boxes[node, LOW, column] + 0.5 * boxes[node, HIGH, column]
    return centre


@strict_kernel
def _build_nodes(points: Array, order: Array, leaf_size: int, nodes: Array, depths: Array, misplaced: Array) -> int:
    """Split nodes breadth first, reordering `points` and `order` in place, and return the number of nodes.

    `nodes` is `(2 * n_points + 1, 3)` int32. `depths`, `(2 * n_points + 1,)` int32, and `misplaced`,
    `(2, _SCAN_ROWS)` intp, are scratch.
    """
    nodes[0, START], nodes[0, STOP], depths[0] = 0, len(points), 0
    node, n_nodes = 0, 1
    while node < n_nodes:
        start, stop = as_int(nodes[node, START]), as_int(nodes[node, STOP])
        nodes[node, LEFT] = 0
        if stop - start > leaf_size:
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
    """Return the column of greatest variance among every `stride`-th point, and a cut with points on both sides.

    The column is -1 if those points are all equal.
    """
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
    """Move the points with `point[column] <= cut` to the front, and return where the others start.

    Listing the misplaced points before swapping them avoids a branch on each.
    """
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
    """Compute `tree.boxes` and `tree.tiles` from the points and nodes, children before parents."""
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

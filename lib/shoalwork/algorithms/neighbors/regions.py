"""Shuffling rows into compact regions of space, and returning results to the rows' original blocks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks, starts_of
from shoalwork.engine.shuffle import Columns, shuffle
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.kdtree.minkowski import Minkowski, boxes_within, minkowski_for_distance
from shoalwork.kernels.kdtree.regions import Cuts, assign_regions, fit_cuts
from shoalwork.kernels.kdtree.tree import START, STOP, KDTree, build_tree

_MAX_REGION_VALUES = 2**22
_MIN_REGION_VALUES = 2**14
_PREFERRED_REGIONS = 8
_SAMPLE_ROWS_PER_REGION = 512


@dataclass(frozen=True)
class Radius:
    """A search radius: a `length` in the Minkowski distance of power `p`."""

    p: float
    length: float
    zero_is_noise: bool = False
    """Whether the points are directions, so that a row of zeros is within no distance of any."""

    @property
    def minkowski(self) -> Minkowski:
        """The distance as the kernels take it, scaled to suit `length`."""
        return minkowski_for_distance(self.p, self.length)

    @property
    def reduced(self) -> float:
        """`length` as a reduced distance, which the kernels compare without taking a root."""
        return self.minkowski.reduced(self.length)

    def tree(self, points: Array) -> KDTree:
        """Build a k-d tree of `(n_points, n_features)` points, for searches on the scale of this radius."""
        return build_tree(points, self.minkowski.scale)

    def boxes_in_range(self, boxes: Array, other_boxes: Array) -> list[list[int]]:
        """List, for each of `boxes`, the indices of the `other_boxes` that come within this radius.

        Both have shape `(n_boxes, 2, n_features)`: the low and high corners.
        """
        return [
            np.flatnonzero(boxes_within(box[None], other_boxes, self.minkowski, self.reduced)).tolist() for box in boxes
        ]

    def points_near_boxes(self, tree: KDTree, boxes: Array) -> Array:
        """Return a `(n_points,)` mask of the tree's points whose leaf comes within this radius of any of `boxes`."""
        leaves = tree.leaves
        close = boxes_within(tree.boxes[leaves], boxes, self.minkowski, self.reduced).any(axis=1)
        return np.repeat(close, tree.nodes[leaves, STOP] - tree.nodes[leaves, START])


class Region(NamedTuple):
    """The rows in one compact part of space, as a k-d tree."""

    tree: KDTree
    positions: Array
    """`(n_points,)`, in the tree's order: each point's position in the whole table."""
    weights: Array | None
    """`(n_points,)`, in the tree's order. None means all ones."""

    def box(self) -> Array:
        """Return the `(2, n_features)` low and high corners of the bounding box."""
        return np.asarray(self.tree.boxes[0])


def partition_into_regions(
    points: Blocks[Block], n_features: int, radius: Radius, single_region: bool = False
) -> Blocks[Region]:
    """Shuffle the valid rows into regions of about equal size. The blocks must be materialized.

    The number of regions is a power of two that follows from the table's shape, or one with `single_region`.
    """
    n_values = points.n_rows * (n_features + 2)
    min_regions = max(n_values / _MAX_REGION_VALUES, min(n_values / _MIN_REGION_VALUES / 2, _PREFERRED_REGIONS), 1)
    n_regions = 1 if single_region else 2 ** int(np.ceil(np.log2(min_regions)))
    sample = (
        uniform_sample(points.map(_unweighted), _SAMPLE_ROWS_PER_REGION * n_regions, 0).rows
        if n_regions > 1
        else np.empty(0)
    )
    return shuffle(points.map(_keyed_by_region, fit_cuts(sample, n_regions)), n_regions).map(_build_region, radius)


def restore_row_order(results: Blocks[Columns], sizes: tuple[int, ...], *fill_values: int) -> Blocks[Columns]:
    """Shuffle per-row results back into the table's blocks and order.

    Parameters
    ----------
    results : Blocks[Columns]
        In each block, the table positions of any rows, followed by columns of values for them.
    sizes : tuple of int
        The number of rows in each of the table's blocks.
    *fill_values : int
        For each column of values, what to give the rows that have no result.

    Returns
    -------
    Blocks[Columns]
        The columns of values, without the positions.
    """
    starts = starts_of(sizes)
    returned = shuffle(results.map(_keyed_by_block, np.array(starts)), len(sizes))
    return (
        returned.zip(results.from_values(list(zip(starts, sizes, strict=True))))
        .map(_in_row_order, fill_values)
        .with_sizes(sizes)
    )


def _unweighted(block: Block) -> Block:
    """Give every valid row the same weight, so that regions are balanced by their numbers of rows."""
    return Block(block.stored, block.start, None if block.valid is None else block.valid.astype(np.float64))


def _keyed_by_region(block: Block, cuts: Cuts) -> Columns:
    """Return the region, point, position and weight of each valid row."""
    positions = np.arange(block.start, block.start + len(block))
    if block.valid is not None:
        block, positions = block.take(np.flatnonzero(block.valid)), positions[block.valid]
    rows = np.ascontiguousarray(block.stored)
    return assign_regions(rows, positions, cuts), rows, positions, block.weights_or_ones()


def _build_region(columns: Columns, radius: Radius) -> Region:
    _, rows, positions, weights = columns
    tree = radius.tree(rows)
    return Region(tree, positions.take(tree.order), None if (weights == 1).all() else weights.take(tree.order))


def _keyed_by_block(columns: Columns, starts: Array) -> Columns:
    """Put before `columns` the index of the block that holds each position in `columns[0]`."""
    # A table of the block at every so many rows spares most rows a binary search.
    step = max(1, int(starts[-1]) // 2**16)
    guesses = np.searchsorted(starts, np.arange(0, starts[-1] + step, step), "right").astype(np.int32) - 1
    keys = guesses.take(columns[0] // step, mode="clip")
    too_low = np.flatnonzero(columns[0] >= np.append(starts[1:], np.iinfo(np.int64).max).take(keys))
    keys[too_low] = np.searchsorted(starts, columns[0][too_low], "right") - 1
    return keys, *columns


def _in_row_order(pair: tuple[Columns, tuple[int, int]], fill_values: tuple[int, ...]) -> Columns:
    (_, positions, *columns), (start, size) = pair
    results = tuple(
        np.full(size, fill_value, column.dtype) for fill_value, column in zip(fill_values, columns, strict=True)
    )
    indices = positions - start
    for result, column in zip(results, columns, strict=True):
        result[indices] = column
    return results

"""Regrouping rows into compact regions of space, and sending what was found back to their blocks."""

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
from shoalwork.kernels.kdtree.tree import LEFT, START, STOP, KDTree, build_tree

_MOST_REGION_VALUES = 2**22
_FEWEST_REGION_VALUES = 2**14
_PREFERRED_REGIONS = 8
_SAMPLED_PER_REGION = 512


@dataclass(frozen=True)
class Radius:
    """A distance between points, with the power `p`."""

    p: float
    length: float
    zero_is_noise: bool = False
    """Whether the points are directions, so that a row of zeros is within no distance of any."""

    @property
    def minkowski(self) -> Minkowski:
        return minkowski_for_distance(self.p, self.length)

    @property
    def reduced(self) -> float:
        return self.minkowski.reduced(self.length)

    def tree(self, points: Array) -> KDTree:
        return build_tree(points, self.minkowski.scale)

    def boxes_in_range(self, boxes: Array, others: Array) -> list[list[int]]:
        """For each of `boxes`, which of `others` come within this distance."""
        return [np.flatnonzero(boxes_within(box[None], others, self.minkowski, self.reduced)).tolist() for box in boxes]

    def points_near_boxes(self, tree: KDTree, boxes: Array) -> Array:
        """Which of the tree's points are in a leaf that comes within this distance of one of `boxes`."""
        leaves = np.flatnonzero(tree.nodes[:, LEFT] == 0)
        leaves = leaves[np.argsort(tree.nodes[leaves, START])]
        close = boxes_within(tree.boxes[leaves], boxes, self.minkowski, self.reduced).any(axis=1)
        return np.repeat(close, tree.nodes[leaves, STOP] - tree.nodes[leaves, START])


class Region(NamedTuple):
    tree: KDTree
    positions: Array
    weights: Array | None

    def box(self) -> Array:
        return np.asarray(self.tree.boxes[0])


def partition_into_regions(
    points: Blocks[Block], n_features: int, radius: Radius, whole: bool = False
) -> Blocks[Region]:
    """The valid rows, in regions of about equal size whose number follows from the table's shape."""
    values = points.n_rows * (n_features + 2)
    needed = max(values / _MOST_REGION_VALUES, min(values / _FEWEST_REGION_VALUES / 2, _PREFERRED_REGIONS), 1)
    count = 1 if whole else 2 ** int(np.ceil(np.log2(needed)))
    sample = uniform_sample(points.map(_by_row), _SAMPLED_PER_REGION * count, 0).rows if count > 1 else np.empty(0)
    return shuffle(points.map(_keyed, fit_cuts(sample, count)), count).map(_region, radius)


def restore_row_order(found: Blocks[Columns], sizes: tuple[int, ...], *absent: int) -> Blocks[Columns]:
    """From the positions and values of any rows, each block's values in order, with `absent` for the others."""
    starts = starts_of(sizes)
    returned = shuffle(found.map(_keyed_by_block, np.array(starts)), len(sizes))
    return (
        returned.zip(found.from_values(list(zip(starts, sizes, strict=True))))
        .map(_in_row_order, absent)
        .with_sizes(sizes)
    )


def _by_row(block: Block) -> Block:
    return Block(block.stored, block.start, None if block.valid is None else block.valid.astype(np.float64))


def _keyed(block: Block, cuts: Cuts) -> Columns:
    positions = np.arange(block.start, block.start + len(block))
    if block.valid is not None:
        block, positions = block.take(np.flatnonzero(block.valid)), positions[block.valid]
    rows = np.ascontiguousarray(block.stored)
    return assign_regions(rows, positions, cuts), rows, positions, block.weights_or_ones()


def _region(columns: Columns, radius: Radius) -> Region:
    _, rows, positions, weights = columns
    tree = radius.tree(rows)
    return Region(tree, positions.take(tree.order), None if (weights == 1).all() else weights.take(tree.order))


def _keyed_by_block(columns: Columns, starts: Array) -> Columns:
    # A table of the block at every so many rows spares most rows a binary search.
    step = max(1, int(starts[-1]) // 2**16)
    guesses = np.searchsorted(starts, np.arange(0, starts[-1] + step, step), "right").astype(np.int32) - 1
    keys = guesses.take(columns[0] // step, mode="clip")
    late = np.flatnonzero(columns[0] >= np.append(starts[1:], np.iinfo(np.int64).max).take(keys))
    keys[late] = np.searchsorted(starts, columns[0][late], "right") - 1
    return keys, *columns


def _in_row_order(pair: tuple[Columns, tuple[int, int]], absent: tuple[int, ...]) -> Columns:
    (_, positions, *columns), (start, size) = pair
    results = tuple(np.full(size, value, column.dtype) for value, column in zip(absent, columns, strict=True))
    rows = positions - start
    for result, column in zip(results, columns, strict=True):
        result[rows] = column
    return results

"""Fitted centres, and the pass that labels rows with them and numbers clusters by size."""

from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter

import numpy as np

from shoalwork.algorithms.column_stats import ratio
from shoalwork.algorithms.numbering import numbers_by_size, renumbered
from shoalwork.algorithms.scores.geometry import Geometry
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import PackedCentres, assign, nearest, pack_centres
from shoalwork.kernels.spreads import WEIGHT, add_spreads


@dataclass(frozen=True)
class Centres:
    points: Array
    numbers: Array
    """Each point's cluster number. Points stay in the order found, so ties break as they did in the fit."""

    @cached_property
    def _packed(self) -> PackedCentres:
        return pack_centres(self.points)

    @property
    def by_number(self) -> Array:
        return self.points[np.argsort(self.numbers)]

    def label(self, rows: Array) -> Array:
        labels: Array = self.numbers.take(nearest(rows, self._packed))
        return labels

    def label_blocks(self, blocks: Blocks[Block]) -> Blocks[Array]:
        return blocks.map(self._label_block)

    def _label_block(self, block: Block) -> Array:
        return self.label(block.values)


@dataclass(frozen=True)
class Found:
    """Where a method put the centres."""

    points: Array
    iterations: int
    approximations: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Labelled:
    centres: Centres
    labels: Blocks[Array]
    geometry: Geometry
    """By cluster number."""

    @property
    def occupied(self) -> int:
        return int(np.count_nonzero(self.geometry.mass))


def label_all(blocks: Blocks[Block], points: Array, numbers: Array | None = None) -> Labelled:
    """Give every row its nearest centre and measure the clusters, in one pass if the labels fit in memory.

    Without `numbers`, clusters are numbered by size.
    """
    assigned = blocks.map(_labels_and_sums, pack_centres(points)).keep(row_bytes=4)
    sums = assigned.map(itemgetter(1)).reduce(np.add)
    offsets, spreads = np.split(sums, [points.shape[1]], axis=1)
    numbers = numbers_by_size(spreads[:, WEIGHT])[:-1] if numbers is None else numbers
    order = np.argsort(numbers)
    geometry = Geometry(points[order], (points + ratio(offsets, spreads[:, WEIGHT, None]))[order], spreads[order])
    return Labelled(Centres(points, numbers), assigned.map(itemgetter(0)).map(renumbered, numbers), geometry)


def as_found(points: Array) -> Array:
    return np.arange(len(points), dtype=np.int32)


def _labels_and_sums(block: Block, centres: PackedCentres) -> tuple[Array, Array]:
    labels, sums = np.empty(len(block), np.int32), centres.blank_sums()
    spreads = np.zeros((len(sums), 4))
    for span, rows in block.tiles():
        weights = block.weights_in(span)
        labels[span], distances, margins = assign(rows, centres, weights, sums)
        add_spreads(labels[span], weights, distances, margins, spreads)
    return labels, np.hstack((sums[:, : rows.shape[1]], spreads))

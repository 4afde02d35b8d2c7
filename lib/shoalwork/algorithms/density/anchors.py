"""Labelled points, such as DBSCAN's core points, from the nearest of which any row takes its label."""

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from shoalwork.algorithms.density.regions import Radius, Region, in_regions, to_blocks
from shoalwork.algorithms.directions import without_zero_rows, zero_rows
from shoalwork.algorithms.numbering import NOISE
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory import in_memory
from shoalwork.engine.regrouping import Columns, meet
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.spatial.nearest import Nearest, improve_nearest, none_yet
from shoalwork.kernels.spatial.tree import Tree

_MOST_GATHERED_VALUES = 2**21


class Shard(NamedTuple):
    tree: Tree
    labels: Array

    @classmethod
    def of(cls, points: Array, labels: Array, radius: Radius) -> Shard:
        tree = radius.tree(points)
        return cls(tree, labels.take(tree.order).astype(np.int32))


@dataclass(frozen=True)
class Anchors:
    shards: Blocks[Shard]
    boxes: Array
    counts: Array
    """With `boxes`, each shard's bounds and number of points."""
    p: float
    length: float
    """A row with no anchor within this distance is noise, unless there are `limits`."""
    limits: Array | None = None
    """For anchors in one shard: the distance up to which each label reaches. The last serves all further labels."""
    by_direction: bool = False
    """Whether a row of zeros is noise, as under cosine."""

    @classmethod
    def of(cls, points: Array, labels: Array, radius: Radius, limits: Array | None = None) -> Anchors:
        shard = Shard.of(points, labels, radius)
        return cls(in_memory([shard]), shard.tree.boxes[:1], np.array([len(points)]), limits=limits, **vars(radius))

    @property
    def radius(self) -> Radius:
        return Radius(self.p, self.length, self.by_direction)

    @property
    def is_large(self) -> bool:
        return bool(self.counts.sum() * self.boxes.shape[2] > _MOST_GATHERED_VALUES)

    @cached_property
    def gathered(self) -> Gathered | None:
        """All anchors in one tree, if they are few enough to send to every task."""
        if len(self.counts) > 1 and self.is_large:
            return None
        shard, *more = shards = self.shards.collect()
        if more:
            points, labels = zip(*((own.tree.points, own.labels) for own in shards), strict=True)
            shard = Shard.of(np.concatenate(points), np.concatenate(labels), self.radius)
        return Gathered(shard, self.radius, self.limits)

    def label_blocks(self, points: Blocks[Block]) -> Blocks[Array]:
        if self.gathered:
            return points.zip(points.shared(self.gathered)).map(_label_block)
        # Regrouped by space, the rows of one task need only a few shards.
        points, shards = points.beside(self.shards)
        points = points.map(without_zero_rows if self.by_direction else Block.settled)
        regions = in_regions(points, self.boxes.shape[2], self.radius).hold()
        partners = self.radius.partners(np.array(regions.map(Region.box).collect()), self.boxes)
        sizes = (16 * self.boxes.shape[2] * self.counts).tolist()
        found = meet(regions.map(_begin, self.radius), shards, partners, sizes, _improve, self.radius)
        return to_blocks(found.map(_labels), points.sizes, NOISE).map(itemgetter(0))


@dataclass(frozen=True)
class Gathered(SizedByFields):
    shard: Shard
    radius: Radius
    limits: Array | None

    def __call__(self, rows: Array) -> Array:
        metric, farthest = self.radius.metric, self.radius.length if self.limits is None else self.limits.max()
        tree, nearest = self.radius.tree(rows), none_yet(len(rows), metric.reduced(farthest))
        if rows.shape[1] != self.shard.tree.points.shape[1]:
            raise ValueError(f"The rows have {rows.shape[1]} columns but the model has another number.")
        improve_nearest(tree, *self.shard, metric, nearest)
        labels, found = np.empty(len(rows), np.int32), nearest.values[:, 0]
        if self.limits is not None:
            found[metric.rooted(nearest.distances[:, 0]) > self.limits.take(found, mode="clip")] = NOISE
        labels[tree.order] = found
        if self.radius.by_direction:
            labels[zero_rows(rows)] = NOISE
        return labels


def _label_block(pair: tuple[Block, Gathered]) -> Array:
    return pair[1](pair[0].values)


def _begin(region: Region, radius: Radius) -> tuple[Region, Nearest]:
    return region, none_yet(len(region.positions), radius.reach)


def _improve(state: tuple[Region, Nearest], shard: Shard, radius: Radius) -> tuple[Region, Nearest]:
    region, nearest = state[0], state[1].copy()
    improve_nearest(region.tree, *shard, radius.metric, nearest)
    return region, nearest


def _labels(state: tuple[Region, Nearest]) -> Columns:
    return state[0].positions, state[1].values[:, 0]

"""Labelled points, such as DBSCAN's core points, from the nearest of which any row takes its label."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from shoalwork.algorithms.cluster.labels import NOISE, LabelColumns, Labeller, as_columns
from shoalwork.algorithms.metrics.zero_rows import without_zero_rows, zero_rows
from shoalwork.algorithms.neighbors.regions import Radius, Region, partition_into_regions, restore_row_order
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import in_memory
from shoalwork.engine.shuffle import Columns, fold_partners
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.kdtree.nearest import Nearest, empty_nearest, update_nearest
from shoalwork.kernels.kdtree.tree import KDTree

_MOST_GATHERED_VALUES = 2**21


class Shard(NamedTuple):
    tree: KDTree
    labels: Array

    @classmethod
    def of(cls, points: Array, labels: Array, radius: Radius) -> Shard:
        tree = radius.tree(points)
        return cls(tree, labels.take(tree.order).astype(np.int32))


@dataclass(frozen=True)
class NearestLabelIndex(Labeller):
    """Gives each row the label of its nearest labelled point, or `NOISE` if that is too far."""

    shards: Blocks[Shard]
    boxes: Array
    counts: Array
    """With `boxes`, each shard's bounds and number of points."""
    p: float
    max_distance: float
    """A row with no anchor within this distance is noise, unless there are `limits`."""
    label_radii: Array | None = None
    """For anchors in one shard: the distance up to which each label reaches. The last serves all further labels."""
    zero_is_noise: bool = False
    """Whether a row of zeros is noise, as under cosine."""

    @classmethod
    def of(cls, points: Array, labels: Array, radius: Radius, limits: Array | None = None) -> NearestLabelIndex:
        shard = Shard.of(points, labels, radius)
        return cls(
            in_memory([shard]),
            shard.tree.boxes[:1],
            np.array([len(points)]),
            radius.p,
            radius.length,
            limits,
            radius.zero_is_noise,
        )

    @property
    def radius(self) -> Radius:
        return Radius(self.p, self.max_distance, self.zero_is_noise)

    @property
    def is_large(self) -> bool:
        return bool(self.counts.sum() * self.boxes.shape[2] > _MOST_GATHERED_VALUES)

    @cached_property
    def local_index(self) -> LocalLabelIndex | None:
        """All anchors in one tree, if they are few enough to send to every task."""
        if len(self.counts) > 1 and self.is_large:
            return None
        shard, *more = shards = self.shards.collect()
        if more:
            points, labels = zip(*((own.tree.points, own.labels) for own in shards), strict=True)
            shard = Shard.of(np.concatenate(points), np.concatenate(labels), self.radius)
        return LocalLabelIndex(shard, self.radius, self.label_radii)

    def label_blocks(self, points: Blocks[Block], extras: Sequence[str] = ()) -> Blocks[LabelColumns]:
        if self.local_index:
            return points.zip(points.broadcast(self.local_index)).map(_label_block)
        # Regrouped by space, the rows of one task need only a few shards.
        points, shards = points.on_same_backend(self.shards)
        points = points.map(without_zero_rows if self.zero_is_noise else Block.materialized)
        regions = partition_into_regions(points, self.boxes.shape[2], self.radius).persist()
        partners = self.radius.boxes_in_range(np.array(regions.map(Region.box).collect()), self.boxes)
        sizes = (16 * self.boxes.shape[2] * self.counts).tolist()
        found = fold_partners(regions.map(_begin, self.radius), shards, partners, sizes, _improve, self.radius)
        return restore_row_order(found.map(_labels), points.sizes, NOISE).map(itemgetter(0)).map(as_columns)


@dataclass(frozen=True)
class LocalLabelIndex(SizedByFields):
    shard: Shard
    radius: Radius
    label_radii: Array | None

    def __call__(self, rows: Array) -> Array:
        metric, farthest = (
            self.radius.minkowski,
            self.radius.length if self.label_radii is None else self.label_radii.max(),
        )
        tree, nearest = self.radius.tree(rows), empty_nearest(len(rows), metric.reduced(farthest))
        if rows.shape[1] != self.shard.tree.points.shape[1]:
            raise ValueError(f"The rows have {rows.shape[1]} columns but the model has another number.")
        update_nearest(tree, *self.shard, metric, nearest)
        labels, found = np.empty(len(rows), np.int32), nearest.values[:, 0]
        if self.label_radii is not None:
            found[metric.from_reduced(nearest.distances[:, 0]) > self.label_radii.take(found, mode="clip")] = NOISE
        labels[tree.order] = found
        if self.radius.zero_is_noise:
            labels[zero_rows(rows)] = NOISE
        return labels


def _label_block(pair: tuple[Block, LocalLabelIndex]) -> LabelColumns:
    return as_columns(pair[1](pair[0].values))


def _begin(region: Region, radius: Radius) -> tuple[Region, Nearest]:
    return region, empty_nearest(len(region.positions), radius.reduced)


def _improve(state: tuple[Region, Nearest], shard: Shard, radius: Radius) -> tuple[Region, Nearest]:
    region, nearest = state[0], state[1].copy()
    update_nearest(region.tree, *shard, radius.minkowski, nearest)
    return region, nearest


def _labels(state: tuple[Region, Nearest]) -> Columns:
    return state[0].positions, state[1].values[:, 0]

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

_MAX_GATHERED_VALUES = 2**21


class Shard(NamedTuple):
    """One part of the labelled points, as a k-d tree."""

    tree: KDTree
    labels: Array
    """`(n_points,)` int32, in the tree's order."""

    @classmethod
    def of(cls, points: Array, labels: Array, radius: Radius) -> Shard:
        """Build a shard from `(n_points, n_features)` points and their labels. `radius` sets the tree's scale."""
        tree = radius.tree(points)
        return cls(tree, labels.take(tree.order).astype(np.int32))


@dataclass(frozen=True)
class NearestLabelIndex(Labeller):
    """Gives each row the label of its nearest labelled point, or `NOISE` if that is too far."""

    shards: Blocks[Shard]
    boxes: Array
    """`(n_shards, 2, n_features)`: the low and high corners of each shard's bounding box."""
    counts: Array
    """`(n_shards,)`: the number of points in each shard."""
    p: float
    """The power of the Minkowski distance."""
    max_distance: float
    """A row with no labelled point within this distance is noise. With `label_radii`, it only sets the scale."""
    label_radii: Array | None = None
    """`(n_radii,)`: a maximum distance for each label, if there is one shard. The last serves all further labels."""
    zero_is_noise: bool = False
    """Whether a row of zeros is noise, as under cosine."""

    @classmethod
    def of(cls, points: Array, labels: Array, radius: Radius, label_radii: Array | None = None) -> NearestLabelIndex:
        """Build an index of one shard from `(n_points, n_features)` points in memory and their `(n_points,)` labels."""
        return cls.of_shard(Shard.of(points, labels, radius), radius, label_radii)

    @classmethod
    def of_shard(cls, shard: Shard, radius: Radius, label_radii: Array | None = None) -> NearestLabelIndex:
        """Build an index of one shard in memory, whose tree has the scale of `radius`."""
        return cls(
            in_memory([shard]),
            shard.tree.boxes[:1],
            np.array([len(shard.labels)]),
            radius.p,
            radius.length,
            label_radii,
            radius.zero_is_noise,
        )

    @property
    def radius(self) -> Radius:
        return Radius(self.p, self.max_distance, self.zero_is_noise)

    @property
    def is_large(self) -> bool:
        return bool(self.counts.sum() * self.boxes.shape[2] > _MAX_GATHERED_VALUES)

    @cached_property
    def local_index(self) -> LocalLabelIndex | None:
        """All the points in one tree, or None if they are in several shards and too many to send to every task."""
        if len(self.counts) > 1 and self.is_large:
            return None
        shard, *other_shards = shards = self.shards.collect()
        if other_shards:
            points, labels = zip(*((part.tree.points, part.labels) for part in shards), strict=True)
            shard = Shard.of(np.concatenate(points), np.concatenate(labels), self.radius)
        return LocalLabelIndex(shard, self.radius, self.label_radii)

    def label_blocks(self, points: Blocks[Block], extras: Sequence[str] = ()) -> Blocks[LabelColumns]:
        if self.local_index:
            return points.zip(points.broadcast(self.local_index)).map(_label_block)
        # Shuffled into regions of space, the rows of one task need only a few shards.
        points, shards = points.on_same_backend(self.shards)
        points = points.map(without_zero_rows if self.zero_is_noise else Block.materialized)
        regions = partition_into_regions(points, self.boxes.shape[2], self.radius).persist()
        partners = self.radius.boxes_in_range(np.array(regions.map(Region.box).collect()), self.boxes)
        shard_bytes = (16 * self.boxes.shape[2] * self.counts).tolist()
        states = fold_partners(
            regions.map(_start_search, self.radius), shards, partners, shard_bytes, _search_shard, self.radius
        )
        return (
            restore_row_order(states.map(_positions_and_labels), points.sizes, NOISE).map(itemgetter(0)).map(as_columns)
        )


@dataclass(frozen=True)
class LocalLabelIndex(SizedByFields):
    """A `NearestLabelIndex` held in one tree, which labels rows in memory."""

    shard: Shard
    radius: Radius
    label_radii: Array | None

    def __call__(self, rows: Array) -> Array:
        """Return the `(n_rows,)` int32 labels of `(n_rows, n_features)` rows."""
        metric, max_distance = (
            self.radius.minkowski,
            self.radius.length if self.label_radii is None else self.label_radii.max(),
        )
        tree, nearest = self.radius.tree(rows), empty_nearest(len(rows), metric.reduced(max_distance))
        if rows.shape[1] != self.shard.tree.points.shape[1]:
            raise ValueError(f"The rows have {rows.shape[1]} columns but the model has another number.")
        update_nearest(tree, *self.shard, metric, nearest)
        labels, nearest_labels = np.empty(len(rows), np.int32), nearest.values[:, 0]
        if self.label_radii is not None:
            nearest_labels[
                metric.from_reduced(nearest.distances[:, 0]) > self.label_radii.take(nearest_labels, mode="clip")
            ] = NOISE
        labels[tree.order] = nearest_labels
        if self.radius.zero_is_noise:
            labels[zero_rows(rows)] = NOISE
        return labels


def _label_block(pair: tuple[Block, LocalLabelIndex]) -> LabelColumns:
    return as_columns(pair[1](pair[0].values))


def _start_search(region: Region, radius: Radius) -> tuple[Region, Nearest]:
    return region, empty_nearest(len(region.positions), radius.reduced)


def _search_shard(state: tuple[Region, Nearest], shard: Shard, radius: Radius) -> tuple[Region, Nearest]:
    region, nearest = state[0], state[1].copy()
    update_nearest(region.tree, *shard, radius.minkowski, nearest)
    return region, nearest


def _positions_and_labels(state: tuple[Region, Nearest]) -> Columns:
    return state[0].positions, state[1].values[:, 0]

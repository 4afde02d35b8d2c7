"""Fitted centres, and the pass that labels rows with them and numbers clusters by size."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter

import numpy as np

from shoalwork.algorithms.cluster.labels import LabelColumns, Labeller, as_columns, ids_by_size, relabel
from shoalwork.algorithms.metrics.dispersion import ClusterDispersion
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.dispersion import WEIGHT, add_dispersion_sums
from shoalwork.kernels.nearest import PackedCentres, assign, nearest_labels, pack_centres

DISTANCE = "cluster_distance"
"""The Euclidean distance from a preprocessed row to its centre."""


@dataclass(frozen=True)
class NearestCentre(Labeller):
    """Gives each row the cluster of its nearest centre."""

    centres: Array
    cluster_ids: Array
    """Each point's cluster number. Points stay in the order found, so ties break as they did in the fit."""

    extra_columns = (DISTANCE,)

    @cached_property
    def _packed(self) -> PackedCentres:
        return pack_centres(self.centres)

    @property
    def in_cluster_order(self) -> Array:
        return self.centres[np.argsort(self.cluster_ids)]

    def label(self, rows: Array) -> Array:
        labels: Array = self.cluster_ids.take(nearest_labels(rows, self._packed))
        return labels

    def label_blocks(self, blocks: Blocks[Block], extras: Sequence[str] = ()) -> Blocks[LabelColumns]:
        return blocks.map(self._label_block, DISTANCE in extras)

    def label_and_measure(
        self, blocks: Blocks[Block], n_features: int, n_clusters: int
    ) -> tuple[Blocks[LabelColumns], ClusterDispersion]:
        if len(set(self.cluster_ids)) < len(self.cluster_ids):  # micro-clusters: a cluster has several centres
            return super().label_and_measure(blocks, n_features, n_clusters)
        assignment = assign_to_centres(blocks, self.centres, self.cluster_ids)
        return assignment.labels.map(as_columns), assignment.dispersion

    def _label_block(self, block: Block, with_distance: bool) -> LabelColumns:
        if not with_distance:
            return as_columns(self.label(block.values))
        labels, squared_distances, _ = assign(block.values, self._packed)
        return as_columns(self.cluster_ids.take(labels)) | {DISTANCE: np.sqrt(squared_distances)}


@dataclass(frozen=True)
class KMeansResult:
    """Where a method put the centres."""

    centres: Array
    n_iter: int
    approximations: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CentreAssignment:
    labeller: NearestCentre
    labels: Blocks[Array]
    dispersion: ClusterDispersion
    """By cluster number."""

    @property
    def n_occupied(self) -> int:
        return int(np.count_nonzero(self.dispersion.mass))


def assign_to_centres(blocks: Blocks[Block], points: Array, numbers: Array | None = None) -> CentreAssignment:
    """Give every row its nearest centre and measure the clusters, in one pass if the labels fit in memory.

    Without `numbers`, clusters are numbered by size.
    """
    assigned = blocks.map(_labels_and_sums, pack_centres(points)).persist_if_fits(row_bytes=4)
    sums = assigned.map(itemgetter(1)).reduce(np.add)
    offsets, spreads = np.split(sums, [points.shape[1]], axis=1)
    numbers = ids_by_size(spreads[:, WEIGHT])[:-1] if numbers is None else numbers
    order = np.argsort(numbers)
    dispersion = ClusterDispersion(
        points[order], (points + divide_or_zero(offsets, spreads[:, WEIGHT, None]))[order], spreads[order]
    )
    return CentreAssignment(
        NearestCentre(points, numbers), assigned.map(itemgetter(0)).map(relabel, numbers), dispersion
    )


def identity_numbering(points: Array) -> Array:
    return np.arange(len(points), dtype=np.int32)


def _labels_and_sums(block: Block, centres: PackedCentres) -> tuple[Array, Array]:
    labels, sums = np.empty(len(block), np.int32), centres.zero_sums()
    spreads = np.zeros((len(sums), 4))
    for span, rows in block.chunks():
        weights = block.weights_in(span)
        labels[span], distances, margins = assign(rows, centres, weights, sums)
        add_dispersion_sums(labels[span], weights, distances, margins, spreads)
    return labels, np.hstack((sums[:, : rows.shape[1]], spreads))

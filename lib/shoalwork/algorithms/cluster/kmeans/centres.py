"""Fitted centres, and the pass that labels rows with them and numbers clusters by size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter

import numpy as np

from shoalwork.algorithms.cluster.labels import (
    DISTANCE,
    LabelColumns,
    Labeller,
    as_columns,
    check_cluster_ids,
    ids_by_size,
    relabel,
)
from shoalwork.algorithms.metrics.dispersion import ClusterDispersion
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.bisect import offset_sums
from shoalwork.kernels.dispersion import MASS, SQUARED_DISTANCE, add_dispersion_sums
from shoalwork.kernels.nearest import PackedCentres, assign, nearest_labels, pack_centres

_MAX_HELD_SUMS_BYTES = 2**27


@dataclass(frozen=True)
class NearestCentre(Labeller):
    """Gives each row the cluster of its nearest centre."""

    centres: Array
    """`(n_centres, n_features)`, in the order in which they were found, so that ties break as they did in the fit."""
    cluster_ids: Array
    """`(n_centres,)` int32: each centre's cluster. The centres of micro-clusters can share one."""

    extra_columns = (DISTANCE,)

    @cached_property
    def _packed(self) -> PackedCentres:
        return pack_centres(self.centres)

    @property
    def centres_in_cluster_order(self) -> Array:
        """The centres, sorted by cluster id."""
        return self.centres[np.argsort(self.cluster_ids)]

    @property
    def has_one_centre_per_cluster(self) -> bool:
        return len(set(self.cluster_ids)) == len(self.cluster_ids)  # not so with micro-clusters

    def label(self, rows: Array) -> Array:
        """Return the `(n_rows,)` cluster ids of `(n_rows, n_features)` rows."""
        labels: Array = self.cluster_ids.take(nearest_labels(rows, self._packed))
        return labels

    def check(self, n_clusters: int) -> None:
        check_cluster_ids(self.cluster_ids, len(self.centres), n_clusters)

    def label_blocks(self, blocks: Blocks[Block], extras: Sequence[str] = ()) -> Blocks[LabelColumns]:
        return blocks.map(self._label_block, DISTANCE in extras)

    def label_and_measure(
        self, blocks: Blocks[Block], n_features: int, n_clusters: int
    ) -> tuple[Blocks[LabelColumns], ClusterDispersion]:
        if not self.has_one_centre_per_cluster:
            return super().label_and_measure(blocks, n_features, n_clusters)
        assignment = assign_to_centres(blocks, self.centres, self.cluster_ids)
        return assignment.labels.map(as_columns), assignment.dispersion

    def _label_block(self, block: Block, with_distance: bool) -> LabelColumns:
        if not with_distance:
            return as_columns(self.label(block.values))
        labels, squared_distances, _ = assign(block.values, self._packed)
        return as_columns(self.cluster_ids.take(labels)) | {DISTANCE: np.sqrt(squared_distances)}


@dataclass(frozen=True)
class KMeansParams:
    """The parameters that every kind of k-means takes."""

    n_clusters: int
    init: str | Array
    """"search", a key of `INITS`, or the `(n_clusters, n_features)` initial centres."""
    n_init: int
    """The number of runs, of which the one with the least inertia is kept. Given centres are run once."""
    max_iter: int
    """The most Lloyd passes over all rows or, with mini-batches, the most epochs."""
    tol: float
    """The threshold of convergence: on the centres' shift or, in the search, on the relative fall in inertia."""
    metric: Metric
    seed: int
    precision: type[np.floating] = np.float64
    """The type in which the centres will be stored."""

    @property
    def is_search(self) -> bool:
        return isinstance(self.init, str) and self.init == "search"

    def rounded(self, centres: Array) -> Array:
        """The centres as they will be stored, in float64. Labels and inertia must match those."""
        return centres.astype(self.precision).astype(np.float64)


@dataclass(frozen=True)
class KMeansResult(SizedByFields):
    """The centres that a k-means fit found."""

    centres: Array
    """`(n_clusters, n_features)`, with fewer centres than were asked for if the distinct rows ran out."""
    n_iter: int
    """The number of Lloyd passes over all rows, or of mini-batches."""
    approximations: list[str] = field(default_factory=list)
    """Sentences that tell the user which shortcuts were taken."""
    assignment: CentreAssignment | None = None
    """The fitted rows' assignment to these centres, numbered by size, if the fit has made it."""


@dataclass(frozen=True)
class CentreAssignment:
    """The outcome of assigning every row to its nearest centre."""

    labeller: NearestCentre
    labels: Blocks[Array]
    """For each block, its rows' `(n_rows,)` int32 cluster ids."""
    dispersion: ClusterDispersion
    """The clusters' sizes and spreads, in order of cluster id."""
    far_inertia: float
    """The inertia of the rows beyond `far_distance`."""
    min_gap: float
    """No row's second nearest centre is less than this much farther than its nearest."""

    @property
    def n_occupied(self) -> int:
        """The number of clusters that have any weight."""
        return int(np.count_nonzero(self.dispersion.mass))

    def moved_if_harmless(self, centres: Array) -> CentreAssignment:
        """Take `centres`, in the order of the clusters, if they lie so near that no row's label can change.

        The inertia stays exact. The other sums of distances remain those to the former centres.
        """
        old = self.dispersion
        if not np.linalg.norm(centres - old.centres, axis=1).max() < self.min_gap / 3:
            return self
        sums = old.sums.copy()
        changes = np.sum((old.means - centres) ** 2 - (old.means - old.centres) ** 2, axis=1)
        sums[:, SQUARED_DISTANCE] = np.maximum(sums[:, SQUARED_DISTANCE] + old.mass * changes, 0)
        labeller = replace(self.labeller, centres=centres[self.labeller.cluster_ids])
        return replace(self, labeller=labeller, dispersion=ClusterDispersion(centres, old.means, sums))


def assign_to_centres(
    blocks: Blocks[Block], centres: Array, cluster_ids: Array | None = None, far_distance: float = np.inf
) -> CentreAssignment:
    """Give every row its nearest centre and measure the clusters, in one pass if the labels fit in memory.

    Parameters
    ----------
    centres : (n_clusters, n_features) float
    cluster_ids : (n_clusters,) int32, optional
        Each centre's cluster, as a permutation. By default, clusters are numbered from the largest to the smallest.
    far_distance : float, optional
        The squared distance from its centre beyond which a row counts towards `far_inertia`.
    """
    # Many centres' sums outweigh the rows. A second pass makes those, where this one would hold them for every block.
    is_bulky = centres.nbytes * len(blocks.sizes) > _MAX_HELD_SUMS_BYTES
    packed = pack_centres(centres)
    if is_bulky:
        assigned = blocks.zip(blocks.broadcast(packed)).map(_labels_and_small_sums, far_distance)
    else:
        assigned = blocks.map(_labels_and_sums, packed, far_distance)
    assigned = assigned.persist_if_fits(row_bytes=4)
    labels, sums = assigned.map(itemgetter(0)), assigned.map(itemgetter(1)).reduce(_PassSums.merge, centres.nbytes)
    residual_sums, dispersion_sums = sums.residuals, sums.dispersion
    if is_bulky:
        parts = blocks.zip(labels).zip(blocks.broadcast(centres))
        residual_sums = parts.map(_residual_sums).reduce(np.add, centres.nbytes)
    cluster_ids = ids_by_size(dispersion_sums[:, MASS])[:-1] if cluster_ids is None else cluster_ids
    order = np.argsort(cluster_ids)
    dispersion = ClusterDispersion(
        centres[order],
        (centres + divide_or_zero(residual_sums, dispersion_sums[:, MASS, None]))[order],
        dispersion_sums[order],
    )
    return CentreAssignment(
        NearestCentre(centres, cluster_ids),
        labels.map(relabel, cluster_ids),
        dispersion,
        sums.far_inertia,
        sums.min_gap,
    )


def identity_numbering(centres: Array) -> Array:
    """Return the cluster ids that number `centres` in their present order."""
    return np.arange(len(centres), dtype=np.int32)


@dataclass(frozen=True)
class _PassSums(SizedByFields):
    """What the assignment of some rows adds up to. The last two fields are those of `CentreAssignment`."""

    residuals: Array
    dispersion: Array
    far_inertia: float
    min_gap: float

    def merge(self, other: _PassSums) -> _PassSums:
        sums = self.residuals + other.residuals, self.dispersion + other.dispersion
        return _PassSums(*sums, self.far_inertia + other.far_inertia, min(self.min_gap, other.min_gap))


def _labels_and_small_sums(pair: tuple[Block, PackedCentres], far_distance: float) -> tuple[Array, _PassSums]:
    labels, sums = _labels_and_sums(*pair, far_distance)
    return labels, replace(sums, residuals=np.empty(0))


def _residual_sums(parts: tuple[tuple[Block, Array], Array]) -> Array:
    (block, labels), centres = parts
    return offset_sums(block.values, block.weights, labels, centres)[:, :-1]


def _labels_and_sums(block: Block, packed: PackedCentres, far_distance: float) -> tuple[Array, _PassSums]:
    labels, sums = np.empty(len(block), np.int32), packed.zero_sums()
    dispersion_sums, far_inertia, min_gap = np.zeros((len(sums), 4)), 0.0, math.inf
    for row_slice, chunk in block.chunks():
        weights = block.weights_in(row_slice)
        labels[row_slice], distances, margins = assign(chunk, packed, weights, sums)
        add_dispersion_sums(labels[row_slice], weights, distances, margins, dispersion_sums)
        if (largest := float(distances.max(initial=0))) > far_distance:
            far_inertia += np.sum(distances * (1.0 if weights is None else weights), where=distances > far_distance)
        min_gap = min(min_gap, math.sqrt(largest + margins.min(initial=np.inf)) - math.sqrt(largest))
    return labels, _PassSums(sums[:, : chunk.shape[1]], dispersion_sums, far_inertia, min_gap)

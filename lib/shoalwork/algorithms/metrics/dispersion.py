"""Each cluster's centre and spread, and the scores that follow from them. All are Euclidean and on all rows."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.dispersion import CENTROID_SILHOUETTE, DISTANCE, SQUARED_DISTANCE, WEIGHT, add_dispersion_sums
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.groups import group_sums
from shoalwork.kernels.nearest import PackedCentres, assign, pack_centres

MAX_COMPARED_CLUSTERS = 2048


@dataclass(frozen=True)
class ClusterDispersion(SizedByFields):
    centres: Array
    means: Array
    """The same as `centres`, unless a method chose those."""
    sums: Array

    @property
    def mass(self) -> Array:
        return self.sums[:, WEIGHT]

    @property
    def radii(self) -> Array:
        return divide_or_zero(self.sums[:, DISTANCE], self.mass)

    @property
    def inertia(self) -> float:
        return float(self.sums[:, SQUARED_DISTANCE].sum())

    def scores(self, n_rows: int) -> dict[str, float]:
        """Those that are defined, for so many clustered `rows`."""
        occupied = np.flatnonzero(self.mass)
        mass, means, radii, count = self.mass[occupied], self.means[occupied], self.radii[occupied], len(occupied)
        scores = {"inertia": self.inertia} if count else {}
        if count < 2:
            return scores
        within = self.inertia - mass @ np.sum((means - self.centres[occupied]) ** 2, axis=1)
        between = mass @ np.sum((means - np.average(means, axis=0, weights=mass)) ** 2, axis=1)
        if within > 0 and n_rows > count:
            scores["calinski_harabasz"] = float(between * (n_rows - count) / (within * (count - 1)))
        if len(self.mass) <= MAX_COMPARED_CLUSTERS:
            gaps = np.sqrt(squared_distances(means, means))
            scores["davies_bouldin"] = float(divide_or_zero(radii + radii[:, None], gaps).max(axis=1).mean())
            scores["centroid_silhouette"] = float(self.sums[:, CENTROID_SILHOUETTE].sum() / mass.sum())
        return scores


def cluster_dispersion(points: Blocks[Block], labels: Blocks[Array], n_clusters: int) -> ClusterDispersion:
    """Two passes, for any labels; noise counts for nothing."""
    pairs = points.zip(labels).map(_clustered)
    sums = pairs.map(_sums, n_clusters).reduce(np.add)
    means, occupied = divide_or_zero(sums[:, 1:], sums[:, :1]), np.flatnonzero(sums[:, 0])
    rivals = pack_centres(means[occupied]) if 1 < len(occupied) <= MAX_COMPARED_CLUSTERS else None
    return ClusterDispersion(means, means, pairs.map(_spreads, means, rivals, occupied).reduce(np.add))


def _clustered(pair: tuple[Block, Array]) -> tuple[Array, Array, Array]:
    block, labels = pair
    return block.values, block.weights_or_ones() * (labels >= 0), np.maximum(labels, 0)


def _sums(part: tuple[Array, Array, Array], n_clusters: int) -> Array:
    rows, weights, labels = part
    count = max(n_clusters, 1)
    return np.column_stack((np.bincount(labels, weights, count), group_sums(rows, weights, labels, count)))[:n_clusters]


def _spreads(part: tuple[Array, Array, Array], means: Array, rivals: PackedCentres | None, occupied: Array) -> Array:
    rows, weights, labels = part
    if not len(means):
        return np.zeros((0, 4))
    offsets = rows - means.take(labels, axis=0)
    own, margins = np.einsum("ij,ij->i", offsets, offsets), np.zeros(len(rows))
    if rivals:
        nearest = assign(rows, rivals)
        margins = np.where(occupied.take(nearest.labels) == labels, nearest.margins, nearest.distances - own)
    return add_dispersion_sums(labels, weights, own, margins, np.zeros((len(means), 4)))

"""Each cluster's centre and spread, and the scores that follow from them. All are Euclidean and on all rows."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.column_stats import ratio
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.groups import group_sums
from shoalwork.kernels.nearest import PackedCentres, assign, pack_centres
from shoalwork.kernels.spreads import CENTROID_SILHOUETTE, DISTANCE, SQUARE, WEIGHT, add_spreads

MOST_COMPARED_CLUSTERS = 2048


@dataclass(frozen=True)
class Geometry(SizedByFields):
    centres: Array
    means: Array
    """The same as `centres`, unless a method chose those."""
    sums: Array

    @property
    def mass(self) -> Array:
        return self.sums[:, WEIGHT]

    @property
    def radii(self) -> Array:
        return ratio(self.sums[:, DISTANCE], self.mass)

    @property
    def inertia(self) -> float:
        return float(self.sums[:, SQUARE].sum())

    def scores(self, rows: int) -> dict[str, float]:
        """Those that are defined, for so many clustered `rows`."""
        occupied = np.flatnonzero(self.mass)
        mass, means, radii, count = self.mass[occupied], self.means[occupied], self.radii[occupied], len(occupied)
        scores = {"inertia": self.inertia} if count else {}
        if count < 2:
            return scores
        within = self.inertia - mass @ np.sum((means - self.centres[occupied]) ** 2, axis=1)
        between = mass @ np.sum((means - np.average(means, axis=0, weights=mass)) ** 2, axis=1)
        if within > 0 and rows > count:
            scores["calinski_harabasz"] = float(between * (rows - count) / (within * (count - 1)))
        if len(self.mass) <= MOST_COMPARED_CLUSTERS:
            gaps = np.sqrt(squared_distances(means, means))
            scores["davies_bouldin"] = float(ratio(radii + radii[:, None], gaps).max(axis=1).mean())
            scores["centroid_silhouette"] = float(self.sums[:, CENTROID_SILHOUETTE].sum() / mass.sum())
        return scores


def measure(points: Blocks[Block], labels: Blocks[Array], clusters: int) -> Geometry:
    """Two passes, for any labels; noise counts for nothing."""
    pairs = points.zip(labels).map(_clustered)
    sums = pairs.map(_sums, clusters).reduce(np.add)
    means, occupied = ratio(sums[:, 1:], sums[:, :1]), np.flatnonzero(sums[:, 0])
    rivals = pack_centres(means[occupied]) if 1 < len(occupied) <= MOST_COMPARED_CLUSTERS else None
    return Geometry(means, means, pairs.map(_spreads, means, rivals, occupied).reduce(np.add))


def _clustered(pair: tuple[Block, Array]) -> tuple[Array, Array, Array]:
    block, labels = pair
    return block.values, block.weights_or_ones() * (labels >= 0), np.maximum(labels, 0)


def _sums(part: tuple[Array, Array, Array], clusters: int) -> Array:
    rows, weights, labels = part
    count = max(clusters, 1)
    return np.column_stack((np.bincount(labels, weights, count), group_sums(rows, weights, labels, count)))[:clusters]


def _spreads(part: tuple[Array, Array, Array], means: Array, rivals: PackedCentres | None, occupied: Array) -> Array:
    rows, weights, labels = part
    if not len(means):
        return np.zeros((0, 4))
    offsets = rows - means.take(labels, axis=0)
    own, margins = np.einsum("ij,ij->i", offsets, offsets), np.zeros(len(rows))
    if rivals:
        nearest = assign(rows, rivals)
        margins = np.where(occupied.take(nearest.labels) == labels, nearest.margins, nearest.distances - own)
    return add_spreads(labels, weights, own, margins, np.zeros((len(means), 4)))

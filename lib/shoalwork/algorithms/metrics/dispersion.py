"""Each cluster's centre and spread, and the scores that follow from them. All are Euclidean and on all rows."""

from dataclasses import dataclass, replace

import numpy as np

from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.dispersion import CENTROID_SILHOUETTE, DISTANCE, MASS, SQUARED_DISTANCE, add_dispersion_sums
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.groups import group_sums
from shoalwork.kernels.nearest import PackedCentres, assign, pack_centres

MAX_COMPARED_CLUSTERS = 2048


@dataclass(frozen=True)
class ClusterDispersion(SizedByFields):
    """Each cluster's centre, and sums of how far its rows lie from it."""

    centres: Array
    """`(n_clusters, n_features)`: the points that distances are measured to."""
    means: Array
    """`(n_clusters, n_features)`: the same as `centres`, unless the clustering method chose those."""
    sums: Array
    """`(n_clusters, 4)`: weighted sums, in the columns MASS, SQUARED_DISTANCE, DISTANCE and CENTROID_SILHOUETTE."""

    @property
    def mass(self) -> Array:
        return self.sums[:, MASS]

    @property
    def radii(self) -> Array:
        """`(n_clusters,)`: the mean distance from each cluster's rows to its centre."""
        return divide_or_zero(self.sums[:, DISTANCE], self.mass)

    @property
    def inertia(self) -> float:
        return float(self.sums[:, SQUARED_DISTANCE].sum())

    def scores(self, n_rows: int) -> dict[str, float]:
        """Return the inertia and the Calinski-Harabasz, Davies-Bouldin and centroid silhouette scores.

        `n_rows` counts the rows that are in a cluster. A score that is undefined is left out, and so are the last two
        for over MAX_COMPARED_CLUSTERS clusters.
        """
        occupied = np.flatnonzero(self.mass)
        mass, means, radii, n_occupied = self.mass[occupied], self.means[occupied], self.radii[occupied], len(occupied)
        scores = {"inertia": self.inertia} if n_occupied else {}
        if n_occupied < 2:
            return scores
        within = self.inertia - mass @ np.sum((means - self.centres[occupied]) ** 2, axis=1)
        between = mass @ np.sum((means - np.average(means, axis=0, weights=mass)) ** 2, axis=1)
        if within > 0 and n_rows > n_occupied:
            scores["calinski_harabasz"] = float(between * (n_rows - n_occupied) / (within * (n_occupied - 1)))
        if len(self.mass) <= MAX_COMPARED_CLUSTERS:
            centre_distances = np.sqrt(squared_distances(means, means))
            scores["davies_bouldin"] = float(
                divide_or_zero(radii + radii[:, None], centre_distances).max(axis=1).mean()
            )
            scores["centroid_silhouette"] = float(self.sums[:, CENTROID_SILHOUETTE].sum() / mass.sum())
        return scores


def cluster_dispersion(points: Blocks[Block], labels: Blocks[Array], n_clusters: int) -> ClusterDispersion:
    """Measure each cluster's dispersion about its mean, in two passes. Noise, with negative labels, is ignored."""
    parts = points.zip(labels).map(_without_noise)
    sums = parts.map(_mass_and_sums, n_clusters).reduce(np.add)
    means, occupied = divide_or_zero(sums[:, 1:], sums[:, :1]), np.flatnonzero(sums[:, 0])
    packed_means = pack_centres(means[occupied]) if 1 < len(occupied) <= MAX_COMPARED_CLUSTERS else None
    return ClusterDispersion(means, means, parts.map(_dispersion_sums, means, packed_means, occupied).reduce(np.add))


def _without_noise(pair: tuple[Block, Array]) -> tuple[Block, Array]:
    """Put the noise in cluster 0, with no weight."""
    block, labels = pair
    return replace(block, weights=block.weights_or_ones() * (labels >= 0)), np.maximum(labels, 0)


def _mass_and_sums(pair: tuple[Block, Array], n_clusters: int) -> Array:
    (block, labels), n_groups = pair, max(n_clusters, 1)
    weights = block.weights
    mass, sums = np.bincount(labels, weights, n_groups), group_sums(block.values, weights, labels, n_groups)
    return np.column_stack((mass, sums))[:n_clusters]


def _dispersion_sums(
    pair: tuple[Block, Array], means: Array, packed_means: PackedCentres | None, occupied: Array
) -> Array:
    (block, all_labels), sums = pair, np.zeros((len(means), 4))
    lloyd_sums = packed_means.zero_sums() if packed_means else None
    for row_slice, rows in block.chunks() if len(means) else ():
        labels = all_labels[row_slice]
        if packed_means:
            nearest, distances, margins = assign(rows, packed_means, sums=lloyd_sums)
            strays = np.flatnonzero(occupied.take(nearest) != labels)
            own_distances = _squared_offsets(rows[strays], means, labels[strays])
            margins[strays], distances[strays] = distances[strays] - own_distances, own_distances
        else:
            distances, margins = _squared_offsets(rows, means, labels), np.zeros(len(rows))
        add_dispersion_sums(labels, block.weights_in(row_slice), distances, margins, sums)
    return sums


def _squared_offsets(rows: Array, means: Array, labels: Array) -> Array:
    offsets = rows - means.take(labels, axis=0)
    return np.asarray(np.einsum("ij,ij->i", offsets, offsets))

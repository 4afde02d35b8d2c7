"""Agglomerative clustering: of the rows themselves if they are few, and else of micro-clusters that hold them all."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shoalwork.algorithms.cluster.kmeans.centres import NearestCentre, assign_to_centres, identity_numbering
from shoalwork.algorithms.cluster.kmeans.fit import check_cluster_count
from shoalwork.algorithms.cluster.kmeans.init import batched_k_means_plus_plus
from shoalwork.algorithms.cluster.kmeans.lloyd import lloyd_pass, overrelaxed_lloyd
from shoalwork.algorithms.cluster.labels import cluster_mass, ids_by_size, relabel
from shoalwork.algorithms.metrics.distance import EUCLIDEAN, Metric
from shoalwork.algorithms.neighbors.k_distances import typical_radius
from shoalwork.algorithms.neighbors.label_index import NearestLabelIndex
from shoalwork.algorithms.sampling.coreset import Coreset, CoresetReference, run_on_coreset
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.stats.column_stats import ColumnStats, column_stats
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import thread_map
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.kdtree.union_find import connected_components
from shoalwork.kernels.linkage import matrix_merges, ward_merges

MAX_LEAVES = 25_000
# With more features, measuring each pair once beats measuring centres again and again.
_MAX_NARROW_FEATURES, _MAX_WARD_MATRIX_LEAVES = 32, 12_000
_BAND_LEAVES = 96
_MIN_SIZE_RATIO = 1e-40  # the product of two lighter leaves could underflow, and join them at no cost
_DEFAULT_MICRO_CLUSTERS = 4096
_ROWS_PER_MICRO_CLUSTER = 32
_SCIPY_METRICS = {1.0: "cityblock", 2.0: "euclidean", math.inf: "chebyshev"}


@dataclass(frozen=True)
class Hierarchy:
    """A dendrogram whose leaves are rows, or the means of micro-clusters."""

    leaves: Array
    """`(n_leaves, n_features)`: the leaves' points."""
    sizes: Array
    """`(n_leaves,)`: the weight of the rows that each leaf stands for."""
    merges: Array
    """`(n_leaves - 1, 3)` float64, by rising height: one leaf from each of the two clusters, and the height."""
    leaf_labeller: NearestLabelIndex | NearestCentre
    """Gives any row its leaf."""
    leaf_labels: Blocks[Array]
    """For each input block, the `(n_rows,)` indices of its rows' leaves."""
    approximations: tuple[str, ...]
    """Sentences that tell the user which shortcuts were taken."""

    @property
    def max_clusters(self) -> int:
        """The most clusters that there can be, as copies of a row belong together."""
        return len(self.leaves) - int(np.searchsorted(self.merges[:, 2], 0.0, "right"))

    def cut(self, n_clusters: int) -> Array:
        """Return each leaf's cluster, `(n_leaves,)`, in a cut into `n_clusters` or, if that is less, `max_clusters`."""
        return connected_components(
            len(self.leaves), self.merges[: len(self.leaves) - min(n_clusters, self.max_clusters), :2]
        )

    def n_clusters_below(self, height: float) -> int:
        """Return the number of clusters that remain after every merge lower than `height`."""
        return len(self.leaves) - int(np.searchsorted(self.merges[:, 2], height))

    @property
    def linkage_matrix(self) -> Array:
        """The merges as SciPy's `(n_leaves - 1, 4)` linkage matrix. Its last column counts leaves, not rows."""
        n_leaves = len(self.leaves)
        parents, leaf_counts, rows = list(range(2 * n_leaves - 1)), [1] * n_leaves, []
        for step, (*merged_leaves, height) in enumerate(self.merges.tolist()):
            roots = []
            for node in map(int, merged_leaves):
                while parents[node] != node:
                    parents[node], node = n_leaves + step, parents[node]
                parents[node] = n_leaves + step
                roots.append(node)
            leaf_counts.append(leaf_counts[roots[0]] + leaf_counts[roots[1]])
            rows.append((*sorted(roots), height, leaf_counts[-1]))
        return np.array(rows, np.float64).reshape(-1, 4)


@dataclass(frozen=True)
class FlatClustering:
    """One cut of a hierarchy, with its clusters numbered by size."""

    labeller: NearestLabelIndex | NearestCentre
    labels: Blocks[Array]
    """For each input block, its `(n_rows,)` int32 labels."""
    n_clusters: int
    """The number of clusters that have any weight."""
    leaf_clusters: Array
    """`(n_leaves,)` int32: each leaf's cluster."""


@serial_blas()
def fit_hierarchy(
    points: Blocks[Block],
    stats: ColumnStats,
    metric: Metric,
    linkage: str,
    n_clusters: int,
    sample_size: int | None,
    seed: int,
) -> Hierarchy:
    """Build the hierarchy of the points, of a uniform sample of them, or of k-means micro-clusters.

    Parameters
    ----------
    points : Blocks[Block]
        The rows after `Metric.embed`.
    n_clusters : int
        The most clusters that a cut will ask for, as far as is known.
    sample_size : int or None
        How many rows to use as leaves. None means all. If all are over `MAX_LEAVES`, the leaves are micro-clusters.
    """
    n_leaves = min(sample_size or stats.n_rows, stats.n_rows)
    check_cluster_count(n_clusters, n_leaves)
    if n_clusters > MAX_LEAVES or MAX_LEAVES < n_leaves < stats.n_rows:
        raise InputError(
            f"A hierarchy has at most {MAX_LEAVES:,} leaves. Ask for no more clusters or sampled rows than that; "
            "without a sample, all rows are gathered into micro-clusters."
        )
    labeller: NearestLabelIndex | NearestCentre
    if n_leaves <= MAX_LEAVES:
        sample = uniform_sample(points, n_leaves, seed, stats.n_rows)
        leaves, sizes = (
            sample.rows,
            sample.weights * (stats.total_weight / sample.weights.sum() if n_leaves < stats.n_rows else 1.0),
        )
        labeller = NearestLabelIndex.of(
            leaves, np.arange(len(leaves)), typical_radius(leaves, metric.power), np.array([np.inf])
        )
        leaf_labels = labeller.predict_blocks(points).persist_if_fits(4)
        note = (
            f"The hierarchy is that of a sample of {n_leaves:,} rows; every row takes the label of the nearest of them."
        )
    else:
        n_leaves = int(np.clip(4 * n_clusters, _DEFAULT_MICRO_CLUSTERS, MAX_LEAVES))
        n_draws = math.inf if stats.n_rows <= _ROWS_PER_MICRO_CLUSTER * n_leaves else _ROWS_PER_MICRO_CLUSTER * n_leaves
        reference = CoresetReference.of(column_stats(points))
        centres = run_on_coreset(points, reference, n_draws, np.random.default_rng(seed), _micro_centres, n_leaves)
        micro = assign_to_centres(points, centres, identity_numbering(centres))
        # A micro-cluster that ends up without rows still needs a place in the tree, for new rows.
        leaves, sizes = micro.dispersion.means, np.maximum(micro.dispersion.mass, 1e-9 * stats.mean_weight)
        labeller, leaf_labels = micro.labeller, micro.labels
        note = f"The hierarchy joins {len(leaves):,} micro-clusters, built from all rows and weighted by their sizes."
    sizes = np.maximum(sizes, _MIN_SIZE_RATIO * sizes.max())
    if linkage == "ward" and (leaves.shape[1] <= _MAX_NARROW_FEATURES or len(leaves) > _MAX_WARD_MATRIX_LEAVES):
        merges = ward_merges(leaves, sizes)
    else:
        merges = matrix_merges(
            _condensed_distances(leaves, metric, sizes if linkage == "ward" else None), sizes, linkage
        )
    merges[merges[:, 2] < metric.resolution**2, 2] = 0.0
    merges = merges[np.argsort(merges[:, 2], kind="stable")]
    return Hierarchy(leaves, sizes, merges, labeller, leaf_labels, (note,) if n_leaves < stats.n_rows else ())


def cut_hierarchy(hierarchy: Hierarchy, points: Blocks[Block], n_clusters: int) -> FlatClustering:
    """Cut the hierarchy, and number its clusters by size."""
    groups = hierarchy.cut(n_clusters)
    mass = cluster_mass(points, hierarchy.leaf_labels.map(relabel, groups), int(groups.max()) + 1)
    leaf_clusters, labeller = ids_by_size(mass)[groups], hierarchy.leaf_labeller
    if isinstance(labeller, NearestCentre):
        labeller = replace(labeller, cluster_ids=leaf_clusters)
    else:
        labeller = NearestLabelIndex.of(hierarchy.leaves, leaf_clusters, labeller.radius, labeller.label_radii)
    return FlatClustering(
        labeller, hierarchy.leaf_labels.map(relabel, leaf_clusters), int(np.count_nonzero(mass)), leaf_clusters
    )


def _micro_centres(coreset: Coreset, rng: np.random.Generator, n_micro_clusters: int) -> Array:
    blocks = coreset.as_blocks(n_micro_clusters)
    return overrelaxed_lloyd(
        blocks, lloyd_pass(blocks, batched_k_means_plus_plus(blocks, None, n_micro_clusters, rng), EUCLIDEAN), 3, 0.0
    )[0].means


def _condensed_distances(leaves: Array, metric: Metric, ward_sizes: Array | None) -> Array:
    """Return the leaves' pairwise distances in SciPy's condensed form or, given `ward_sizes`, Ward's merge costs.

    `ward_sizes` is honoured only for Euclidean leaves of over `_MAX_NARROW_FEATURES`.
    """
    if metric.power == 2 and leaves.shape[1] > _MAX_NARROW_FEATURES:
        distances = np.empty(len(leaves) * (len(leaves) - 1) // 2)
        thread_map(partial(_fill_band, distances, leaves, ward_sizes), range(0, len(leaves), _BAND_LEAVES))
    else:
        from scipy.spatial.distance import pdist

        name = _SCIPY_METRICS.get(metric.power)
        distances = pdist(leaves, name) if name else pdist(leaves, "minkowski", p=metric.power)
    if not metric.is_minkowski:
        for part in np.array_split(distances, 1 + len(distances) // 2**16):
            part[:] = metric.from_embedded(part)
    return distances


def _fill_band(condensed: Array, leaves: Array, ward_sizes: Array | None, first_leaf: int) -> None:
    """Write the entries of `condensed` from each of `_BAND_LEAVES` consecutive leaves to all later leaves."""
    n_leaves = len(leaves)
    for leaf, row in enumerate(
        squared_distances(leaves[first_leaf:], leaves[first_leaf : first_leaf + _BAND_LEAVES]), first_leaf
    ):
        squares, start = row[leaf + 1 - first_leaf :], n_leaves * leaf - leaf * (leaf + 1) // 2
        values = (
            np.sqrt(squares) if ward_sizes is None else squares / (1 / ward_sizes[leaf] + 1 / ward_sizes[leaf + 1 :])
        )
        condensed[start : start + len(values)] = values

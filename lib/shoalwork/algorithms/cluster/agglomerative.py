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
# Of more columns, measuring each pair once beats measuring centres again and again.
_NARROW, _MOST_WARD_MATRIX_LEAVES = 32, 12_000
_BAND = 96
_LEAST_SHARE = 1e-40  # the product of two lighter leaves could underflow, and join them at no cost
_USUAL_MICRO_CLUSTERS = 4096
_ROWS_PER_MICRO_CLUSTER = 32
_SCIPY_METRICS = {1.0: "cityblock", 2.0: "euclidean", math.inf: "chebyshev"}


@dataclass(frozen=True)
class Hierarchy:
    leaves: Array
    sizes: Array
    merges: Array
    """From the lowest: a leaf of each side, and the height."""
    leaf_labeller: NearestLabelIndex | NearestCentre
    """Gives any row its leaf."""
    leaf_labels: Blocks[Array]
    approximations: tuple[str, ...]

    @property
    def max_clusters(self) -> int:
        """The most clusters that there can be, as copies of a row belong together."""
        return len(self.leaves) - int(np.searchsorted(self.merges[:, 2], 0.0, "right"))

    def cut(self, n_clusters: int) -> Array:
        """Each leaf's cluster."""
        return connected_components(
            len(self.leaves), self.merges[: len(self.leaves) - min(n_clusters, self.max_clusters), :2]
        )

    def clusters_below(self, height: float) -> int:
        return len(self.leaves) - int(np.searchsorted(self.merges[:, 2], height))

    @property
    def linkage_matrix(self) -> Array:
        """The merges as SciPy's linkage matrix, over the leaves."""
        count = len(self.leaves)
        above, members, lines = list(range(2 * count - 1)), [1] * count, []
        for step, (*sides, height) in enumerate(self.merges.tolist()):
            tops = []
            for node in map(int, sides):
                while above[node] != node:
                    above[node], node = count + step, above[node]
                above[node] = count + step
                tops.append(node)
            members.append(members[tops[0]] + members[tops[1]])
            lines.append((*sorted(tops), height, members[-1]))
        return np.array(lines, np.float64).reshape(-1, 4)


@dataclass(frozen=True)
class FlatClustering:
    labeller: NearestLabelIndex | NearestCentre
    labels: Blocks[Array]
    n_clusters: int
    leaf_clusters: Array


@serial_blas()
def fit_hierarchy(
    points: Blocks[Block],
    stats: ColumnStats,
    metric: Metric,
    linkage: str,
    n_clusters: int,
    sample: int | None,
    seed: int,
) -> Hierarchy:
    """`clusters` is the most that a cut will ask for, as far as is known."""
    count = min(sample or stats.n_rows, stats.n_rows)
    check_cluster_count(n_clusters, count)
    if n_clusters > MAX_LEAVES or MAX_LEAVES < count < stats.n_rows:
        raise InputError(
            f"A hierarchy has at most {MAX_LEAVES:,} leaves. Ask for no more clusters or sampled rows than that; "
            "without a sample, all rows are gathered into micro-clusters."
        )
    finder: NearestLabelIndex | NearestCentre
    if count <= MAX_LEAVES:
        drawn = uniform_sample(points, count, seed, stats.n_rows)
        leaves, sizes = (
            drawn.rows,
            drawn.weights * (stats.total_weight / drawn.weights.sum() if count < stats.n_rows else 1.0),
        )
        finder = NearestLabelIndex.of(
            leaves, np.arange(len(leaves)), typical_radius(leaves, metric.power), np.array([np.inf])
        )
        leaf_of = finder.predict_blocks(points).persist_if_fits(4)
        note = f"The hierarchy is that of a sample of {count:,} rows; every row takes the label of the nearest of them."
    else:
        count = int(np.clip(4 * n_clusters, _USUAL_MICRO_CLUSTERS, MAX_LEAVES))
        n_draws = math.inf if stats.n_rows <= _ROWS_PER_MICRO_CLUSTER * count else _ROWS_PER_MICRO_CLUSTER * count
        reference = CoresetReference.of(column_stats(points))
        centres = run_on_coreset(points, reference, n_draws, np.random.default_rng(seed), _micro_centres, count)
        micro = assign_to_centres(points, centres, identity_numbering(centres))
        # A micro-cluster that ends up without rows still needs a place in the tree, for new rows.
        leaves, sizes = micro.dispersion.means, np.maximum(micro.dispersion.mass, 1e-9 * stats.mean_weight)
        finder, leaf_of = micro.labeller, micro.labels
        note = f"The hierarchy joins {len(leaves):,} micro-clusters, built from all rows and weighted by their sizes."
    sizes = np.maximum(sizes, _LEAST_SHARE * sizes.max())
    if linkage == "ward" and (leaves.shape[1] <= _NARROW or len(leaves) > _MOST_WARD_MATRIX_LEAVES):
        merges = ward_merges(leaves, sizes)
    else:
        merges = matrix_merges(_distances(leaves, metric, sizes if linkage == "ward" else None), sizes, linkage)
    merges[merges[:, 2] < metric.resolution**2, 2] = 0.0
    merges = merges[np.argsort(merges[:, 2], kind="stable")]
    return Hierarchy(leaves, sizes, merges, finder, leaf_of, (note,) if count < stats.n_rows else ())


def cut_hierarchy(hierarchy: Hierarchy, points: Blocks[Block], n_clusters: int) -> FlatClustering:
    """Cut the hierarchy, and number its clusters by size."""
    groups = hierarchy.cut(n_clusters)
    mass = cluster_mass(points, hierarchy.leaf_labels.map(relabel, groups), int(groups.max()) + 1)
    numbers, finder = ids_by_size(mass)[groups], hierarchy.leaf_labeller
    if isinstance(finder, NearestCentre):
        finder = replace(finder, cluster_ids=numbers)
    else:
        finder = NearestLabelIndex.of(hierarchy.leaves, numbers, finder.radius, finder.label_radii)
    return FlatClustering(finder, hierarchy.leaf_labels.map(relabel, numbers), int(np.count_nonzero(mass)), numbers)


def _micro_centres(sample: Coreset, rng: np.random.Generator, count: int) -> Array:
    blocks = sample.as_blocks(count)
    return overrelaxed_lloyd(
        blocks, lloyd_pass(blocks, batched_k_means_plus_plus(blocks, None, count, rng), EUCLIDEAN), 3, 0.0
    )[0].means


def _distances(leaves: Array, metric: Metric, ward_sizes: Array | None) -> Array:
    if metric.power == 2 and leaves.shape[1] > _NARROW:
        distances = np.empty(len(leaves) * (len(leaves) - 1) // 2)
        thread_map(partial(_fill_band, distances, leaves, ward_sizes), range(0, len(leaves), _BAND))
    else:
        from scipy.spatial.distance import pdist

        name = _SCIPY_METRICS.get(metric.power)
        distances = pdist(leaves, name) if name else pdist(leaves, "minkowski", p=metric.power)
    if not metric.is_minkowski:
        for part in np.array_split(distances, 1 + len(distances) // 2**16):
            part[:] = metric.from_embedded(part)
    return distances


def _fill_band(condensed: Array, leaves: Array, ward_sizes: Array | None, top: int) -> None:
    count = len(leaves)
    for leaf, line in enumerate(squared_distances(leaves[top:], leaves[top : top + _BAND]), top):
        squares, first = line[leaf + 1 - top :], count * leaf - leaf * (leaf + 1) // 2
        own = np.sqrt(squares) if ward_sizes is None else squares / (1 / ward_sizes[leaf] + 1 / ward_sizes[leaf + 1 :])
        condensed[first : first + len(own)] = own

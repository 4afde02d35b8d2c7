"""DBSCAN on a sample, with `eps` and `min_samples` keeping their meaning for the whole table.

The sampled rows' neighbours are counted on all rows, so the sample's core points are true core points. Being
fewer, they lie farther apart, so the distance that joins them is widened to bridge the gaps that sampling made.
"""

import math
from dataclasses import replace
from operator import itemgetter

import numpy as np

from shoalwork.algorithms.cluster.dbscan.exact import DbscanResult, core_threshold, exact_dbscan
from shoalwork.algorithms.cluster.labels import cluster_mass, ids_by_size, relabel
from shoalwork.algorithms.neighbors.k_distances import nearest_distances
from shoalwork.algorithms.neighbors.label_index import NearestLabelIndex
from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.algorithms.sampling.uniform import UniformSample
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.engine.shuffle import Columns
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.kdtree.counting import add_neighbor_counts
from shoalwork.kernels.kdtree.tree import KDTree

# Random points in a plane hold together once they have 4.5 neighbours on average.
_NEIGHBORS_TO_LINK = 10
_NEIGHBORS_TO_LABEL = 2
_COVERED_FRACTION = 0.99


def sampled_dbscan(
    points: Blocks[Block], sample: UniformSample, mass: float, radius: Radius, min_samples: float
) -> DbscanResult:
    """Cluster the sample's core points, and give every row the label of the nearest, if that is near enough.

    `mass` is the whole table's weight. Clusters are numbered by size, and only sampled rows are marked as core points.
    """
    cores = sample.take(_core_indices(points, sample, radius, core_threshold(min_samples)))
    # The sampled neighbours of a row that is only just a core point.
    expected_neighbors = min_samples * len(sample.rows) / mass
    link_radius, label_radius = (
        _widened_radius(cores.rows, radius, expected_neighbors, n_neighbors)
        for n_neighbors in (_NEIGHBORS_TO_LINK, _NEIGHBORS_TO_LABEL)
    )
    linked = exact_dbscan(from_numpy(cores.rows), cores.rows.shape[1], link_radius, 1, by_size=False)
    groups = np.concatenate(linked.labels_and_cores.map(itemgetter(0)).collect())
    labels = NearestLabelIndex.of(cores.rows, groups, label_radius).predict_blocks(points).persist_if_fits(4)
    cluster_ids = ids_by_size(cluster_mass(points, labels, linked.n_clusters))
    labels_and_cores = labels.zip(labels.from_values(points.starts)).map(_with_core_flags, cluster_ids, cores.positions)
    note = (
        f"DBSCAN was fitted on a sample of {len(sample.rows):,} rows. Their neighbours were counted on all rows, but "
        f"their core points were joined within {link_radius.length / radius.length:.2f} times eps, and each row took "
        f"the label of the nearest within {label_radius.length / radius.length:.2f} times eps. "
        "Small clusters may be missed."
    )
    return DbscanResult(
        NearestLabelIndex.of(cores.rows, cluster_ids[groups], label_radius),
        labels_and_cores,
        linked.n_clusters,
        (note,),
    )


def _core_indices(points: Blocks[Block], sample: UniformSample, radius: Radius, threshold: float) -> Array:
    """Return the indices of the sampled rows that are core points of the whole table.

    Those that have enough neighbours within the sample need no count over all rows.
    """
    tree = radius.tree(sample.rows)
    is_core = np.empty(len(sample.rows), bool)
    is_core[tree.order] = (
        _count_neighbors((Block(sample.rows, weights=sample.weights), tree), radius, threshold) >= threshold
    )
    if len(unsure := np.flatnonzero(~is_core)):
        tree = radius.tree(sample.rows[unsure])
        counts = (
            points.zip(points.broadcast(tree)).map(_count_neighbors, radius, threshold).reduce(np.add, 8 * len(unsure))
        )
        is_core[unsure[tree.order]] = counts >= threshold
    return np.flatnonzero(is_core)


def _count_neighbors(pair: tuple[Block, KDTree], radius: Radius, threshold: float) -> Array:
    block, queries = pair[0].with_positive_weight(), pair[1]
    tree, counts = radius.tree(block.values), np.zeros(len(queries.points))
    weights = None if block.weights is None else block.weights[tree.order]
    add_neighbor_counts(queries, tree, weights, radius.minkowski, radius.reduced, threshold, counts)
    return counts


def _widened_radius(cores: Array, radius: Radius, expected_neighbors: float, n_neighbors: int) -> Radius:
    """Widen `radius` until nearly all `cores` have `n_neighbors` others in it, but no more than sampling explains."""
    if len(cores) <= n_neighbors or expected_neighbors >= n_neighbors:
        return radius
    needed = np.quantile(nearest_distances(cores, radius.p, n_neighbors + 1)[:, -1], _COVERED_FRACTION)
    max_length = radius.length * math.pow(n_neighbors / expected_neighbors, 1 / min(cores.shape[1], 2))
    return replace(radius, length=float(np.clip(needed, radius.length, max_length)))


def _with_core_flags(pair: tuple[Array, int], cluster_ids: Array, core_positions: Array) -> Columns:
    labels, start = pair
    is_core = np.zeros(len(labels), bool)
    is_core[core_positions[slice(*np.searchsorted(core_positions, [start, start + len(labels)]))] - start] = True
    return relabel(labels, cluster_ids), is_core

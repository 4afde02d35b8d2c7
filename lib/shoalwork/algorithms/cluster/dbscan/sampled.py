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
_NEIGHBOURS_TO_JOIN = 10
_NEIGHBOURS_TO_CLAIM = 2
_SPARSEST_SHARE = 0.99


def sampled_dbscan(
    points: Blocks[Block], sample: UniformSample, mass: float, radius: Radius, min_samples: float
) -> DbscanResult:
    """`mass` is the whole table's weight."""
    cores = sample.take(_cores_among(points, sample, radius, core_threshold(min_samples)))
    expected = min_samples * len(sample.rows) / mass  # sampled neighbours of a row that is only just a core point
    joining, claiming = (_widened(cores.rows, radius, expected, n) for n in (_NEIGHBOURS_TO_JOIN, _NEIGHBOURS_TO_CLAIM))
    joined = exact_dbscan(from_numpy(cores.rows), cores.rows.shape[1], joining, 1, by_size=False)
    groups = np.concatenate(joined.labels_and_cores.map(itemgetter(0)).collect())
    labels = NearestLabelIndex.of(cores.rows, groups, claiming).predict_blocks(points).persist_if_fits(4)
    numbers = ids_by_size(cluster_mass(points, labels, joined.n_clusters))
    found = labels.zip(labels.from_values(points.starts)).map(_with_core_flags, numbers, cores.positions)
    note = (
        f"DBSCAN was fitted on a sample of {len(sample.rows):,} rows. Their neighbours were counted on all rows, but "
        f"their core points were joined within {joining.length / radius.length:.2f} times eps, and each row took "
        f"the label of the nearest within {claiming.length / radius.length:.2f} times eps. "
        "Small clusters may be missed."
    )
    return DbscanResult(NearestLabelIndex.of(cores.rows, numbers[groups], claiming), found, joined.n_clusters, (note,))


def _cores_among(points: Blocks[Block], sample: UniformSample, radius: Radius, enough: float) -> Array:
    tree = radius.tree(sample.rows)
    is_core = np.empty(len(sample.rows), bool)
    is_core[tree.order] = _count((Block(sample.rows, weights=sample.weights), tree), radius, enough) >= enough
    if len(unsure := np.flatnonzero(~is_core)):
        tree = radius.tree(sample.rows[unsure])
        counts = points.zip(points.broadcast(tree)).map(_count, radius, enough).reduce(np.add, 8 * len(unsure))
        is_core[unsure[tree.order]] = counts >= enough
    return np.flatnonzero(is_core)


def _count(pair: tuple[Block, KDTree], radius: Radius, enough: float) -> Array:
    block, queries = pair[0].with_positive_weight(), pair[1]
    tree, counts = radius.tree(block.values), np.zeros(len(queries.points))
    weights = None if block.weights is None else block.weights[tree.order]
    add_neighbor_counts(queries, tree, weights, radius.minkowski, radius.reduced, enough, counts)
    return counts


def _widened(cores: Array, radius: Radius, expected: float, neighbours: int) -> Radius:
    """Wide enough that nearly all `cores` have so many `neighbours`, but no wider than thinning can explain."""
    if len(cores) <= neighbours or expected >= neighbours:
        return radius
    needed = np.quantile(nearest_distances(cores, radius.p, neighbours + 1)[:, -1], _SPARSEST_SHARE)
    widest = radius.length * math.pow(neighbours / expected, 1 / min(cores.shape[1], 2))
    return replace(radius, length=float(np.clip(needed, radius.length, widest)))


def _with_core_flags(pair: tuple[Array, int], numbers: Array, cores: Array) -> Columns:
    labels, start = pair
    flags = np.zeros(len(labels), bool)
    flags[cores[slice(*np.searchsorted(cores, [start, start + len(labels)]))] - start] = True
    return relabel(labels, numbers), flags

"""DBSCAN on a sample, with `eps` and `min_samples` keeping their meaning for the whole table.

The sampled rows' neighbours are counted on all rows, so the sample's core points are true core points. Being
fewer, they lie farther apart, so the distance that joins them is widened to bridge the gaps that sampling made.
"""

import math
from dataclasses import replace
from operator import itemgetter

import numpy as np

from shoalwork.algorithms.density.anchors import Anchors
from shoalwork.algorithms.density.exact import DensityFit, enough_for, exact_dbscan
from shoalwork.algorithms.density.k_distances import nearest_distances
from shoalwork.algorithms.density.regions import Radius
from shoalwork.algorithms.numbering import cluster_mass, numbers_by_size, renumbered
from shoalwork.algorithms.sampling import Drawn
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory import from_numpy
from shoalwork.engine.regrouping import Columns
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.spatial.counting import add_neighbours
from shoalwork.kernels.spatial.tree import Tree

# Random points in a plane hold together once they have 4.5 neighbours on average.
_NEIGHBOURS_TO_JOIN = 10
_NEIGHBOURS_TO_CLAIM = 2
_SPARSEST_SHARE = 0.99


def sampled_dbscan(points: Blocks[Block], drawn: Drawn, mass: float, radius: Radius, min_samples: float) -> DensityFit:
    """`mass` is the whole table's weight."""
    cores = drawn.take(_cores_among(points, drawn, radius, enough_for(min_samples)))
    expected = min_samples * len(drawn.rows) / mass  # sampled neighbours of a row that is only just a core point
    joining, claiming = (_widened(cores.rows, radius, expected, n) for n in (_NEIGHBOURS_TO_JOIN, _NEIGHBOURS_TO_CLAIM))
    joined = exact_dbscan(from_numpy(cores.rows), cores.rows.shape[1], joining, 1, by_size=False)
    groups = np.concatenate(joined.found.map(itemgetter(0)).collect())
    labels = Anchors.of(cores.rows, groups, claiming).label_blocks(points).keep(4)
    numbers = numbers_by_size(cluster_mass(points, labels, joined.clusters))
    found = labels.zip(labels.of(points.starts)).map(_with_core_flags, numbers, cores.positions)
    note = (
        f"DBSCAN was fitted on a sample of {len(drawn.rows):,} rows. Their neighbours were counted on all rows, but "
        f"their core points were joined within {joining.length / radius.length:.2f} times eps, and each row took "
        f"the label of the nearest within {claiming.length / radius.length:.2f} times eps. "
        "Small clusters may be missed."
    )
    return DensityFit(Anchors.of(cores.rows, numbers[groups], claiming), found, joined.clusters, (note,))


def _cores_among(points: Blocks[Block], drawn: Drawn, radius: Radius, enough: float) -> Array:
    tree = radius.tree(drawn.rows)
    is_core = np.empty(len(drawn.rows), bool)
    is_core[tree.order] = _count((Block(drawn.rows, weights=drawn.weights), tree), radius, enough) >= enough
    if len(unsure := np.flatnonzero(~is_core)):
        tree = radius.tree(drawn.rows[unsure])
        counts = points.zip(points.shared(tree)).map(_count, radius, enough).reduce(np.add, 8 * len(unsure))
        is_core[unsure[tree.order]] = counts >= enough
    return np.flatnonzero(is_core)


def _count(pair: tuple[Block, Tree], radius: Radius, enough: float) -> Array:
    block, queries = pair[0].counted(), pair[1]
    tree, counts = radius.tree(block.values), np.zeros(len(queries.points))
    weights = None if block.weights is None else block.weights[tree.order]
    add_neighbours(queries, tree, weights, radius.metric, radius.reach, enough, counts)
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
    return renumbered(labels, numbers), flags

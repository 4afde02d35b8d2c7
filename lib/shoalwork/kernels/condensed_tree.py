"""HDBSCAN's condensed tree (Campello, Moulavi and Sander, 2013), built upwards from a spanning tree's sorted edges.

A *level* is a distance. A cluster lives from its own level, at which it forms from smaller sets or from its children,
up to its parent's. Edges of equal length act together, so no cluster has a life of zero length.
"""

from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array, as_int
from shoalwork.kernels.jit import strict_helper, strict_kernel
from shoalwork.kernels.kdtree.union_find import find_root

NONE = -1


class CondensedTree(NamedTuple):
    """The first four arrays have an entry for each cluster. Children come before their parent, so the root is last."""

    parents: Array
    """int32, and NONE for the root."""
    levels: Array
    mass: Array
    """The weight of the cluster's points and of those of its descendants."""
    density_sums: Array
    """That weight, with each part divided by the level at which it enters the cluster."""
    point_clusters: Array
    """`(n_points,)` int32: the first cluster that each point is in."""
    point_levels: Array
    """`(n_points,)`: the level at which it enters that."""


def condense(ends: Array, lengths: Array, cores: Array, weights: Array, min_mass: float) -> CondensedTree:
    """Build the tree of the sets that weigh at least `min_mass`, which all points together must.

    Parameters
    ----------
    ends : (n_points - 1, 2) int32
    lengths : (n_points - 1,) float64
        The edges, from the shortest.
    cores, weights : (n_points,) float64
        A point that is heavy enough alone is a cluster from its core distance on, as so many copies of it would be.
    """
    n_points = len(weights)
    capacity = 2 * int(min(n_points, weights.sum() / min_mass + 2))
    tree = CondensedTree(
        np.full(capacity, NONE, np.int32),
        np.zeros(capacity),
        np.zeros(capacity),
        np.zeros(capacity),
        np.full(n_points, NONE, np.int32),
        np.array(weights, np.float64),
    )
    sets, (tops, aliases) = np.arange(n_points, dtype=np.int32), np.tile(np.arange(capacity, dtype=np.int32), (2, 1))
    n_clusters = _condense(ends, lengths, cores, min_mass, tree, sets, tops, aliases, np.zeros(capacity, bool))
    is_real = aliases[:n_clusters] == np.arange(n_clusters)
    new_ids = np.append((np.cumsum(is_real, dtype=np.int32) - 1)[aliases[:n_clusters]], np.int32(NONE))
    parents, levels, mass, density_sums = (values[:n_clusters][is_real] for values in tree[:4])
    return CondensedTree(new_ids[parents], levels, mass, density_sums, new_ids[tree.point_clusters], tree.point_levels)


@strict_kernel
def _condense(
    ends: Array,
    lengths: Array,
    cores: Array,
    min_mass: float,
    tree: CondensedTree,
    sets: Array,
    tops: Array,
    aliases: Array,
    is_parent: Array,
) -> int:
    """Fill `tree` and return the number of clusters, which counts those that `aliases` maps to another.

    Three union-finds are at work. `sets` joins points until they enter a cluster, and meanwhile its roots'
    `point_levels` hold their weight. `tops` leads from a cluster to its highest ancestor so far. `aliases` joins
    clusters that turn out to be one.
    """
    parents, levels, mass, density_sums, owners, point_levels = tree
    n_clusters = 0
    for point in range(len(sets)):
        if point_levels[point] >= min_mass:
            levels[n_clusters] = cores[point]
            _enter(tree, point, n_clusters, cores[point])
            n_clusters += 1
    for edge in range(len(lengths)):
        a, b, level = find_root(sets, ends[edge, 0]), find_root(sets, ends[edge, 1]), lengths[edge]
        if owners[a] == NONE:
            a, b = b, a
        if owners[a] == NONE:
            sets[b] = a
            point_levels[a] += point_levels[b]
            if point_levels[a] >= min_mass:
                levels[n_clusters] = level
                _enter(tree, a, n_clusters, level)
                n_clusters += 1
        elif owners[b] == NONE:
            _enter(tree, b, find_root(tops, owners[a]), level)
        else:
            kept, other = find_root(tops, owners[a]), find_root(tops, owners[b])
            if _rank(levels, is_parent, kept, level) < _rank(levels, is_parent, other, level):
                kept, other = other, kept
            if levels[other] == level:
                aliases[other] = kept
            elif levels[kept] == level:
                parents[other] = kept
            else:
                parents[kept] = parents[other] = tops[kept] = n_clusters
                levels[n_clusters], is_parent[n_clusters] = level, True
                mass[n_clusters], density_sums[n_clusters] = mass[kept], mass[kept] / level
                kept, n_clusters = n_clusters, n_clusters + 1
            tops[other] = kept
            mass[kept] += mass[other]
            density_sums[kept] += mass[other] / level
    for cluster in range(n_clusters):
        aliases[cluster] = find_root(aliases, cluster)
    for point in range(len(sets)):
        root = find_root(sets, point)
        owners[point], point_levels[point] = owners[root], point_levels[root]
    return n_clusters


@strict_helper
def _enter(tree: CondensedTree, root: int, cluster: int, level: float) -> None:
    """Put the set of points with this `root` in a cluster."""
    tree.mass[cluster] += tree.point_levels[root]
    tree.density_sums[cluster] += tree.point_levels[root] / level
    tree.point_clusters[root], tree.point_levels[root] = cluster, level


@strict_helper
def _rank(levels: Array, is_parent: Array, cluster: int, level: float) -> int:
    """Which of two clusters takes in the other: a parent from this level, else an older one, else a leaf from it."""
    return 1 if levels[cluster] != level else 2 * as_int(is_parent[cluster])


@strict_kernel
def keep_most_stable(parents: Array, stabilities: Array, below: Array, is_selected: Array) -> None:
    """Unselect each cluster whose `stabilities` is under the best total of its descendants. `below` is zeros."""
    for cluster in range(len(parents)):
        is_selected[cluster] &= not below[cluster] > stabilities[cluster]
        if parents[cluster] != NONE:
            below[parents[cluster]] += stabilities[cluster] if is_selected[cluster] else below[cluster]


@strict_kernel
def inherit(parents: Array, values: Array) -> None:
    """Give each cluster the value of its highest ancestor that has one. NONE is no value."""
    for cluster in range(len(parents) - 2, -1, -1):
        if values[parents[cluster]] != NONE:
            values[cluster] = values[parents[cluster]]

"""Agglomerative clustering: of the rows themselves if they are few, and else of micro-clusters that hold them all."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shoalwork.algorithms.column_stats import ColumnStats, column_stats
from shoalwork.algorithms.density.anchors import Anchors
from shoalwork.algorithms.density.k_distances import typical_radius
from shoalwork.algorithms.directions import SAME_DIRECTION
from shoalwork.algorithms.kmeans.centres import Centres, as_found, label_all
from shoalwork.algorithms.kmeans.fit import check_cluster_count
from shoalwork.algorithms.kmeans.lloyd import descend, tally_rows
from shoalwork.algorithms.kmeans.sample import Reference, Sample, on_sample
from shoalwork.algorithms.kmeans.starts import spread
from shoalwork.algorithms.numbering import cluster_mass, numbers_by_size, renumbered
from shoalwork.algorithms.sampling import uniform_sample
from shoalwork.algorithms.spaces import Space
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory import on_threads
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.linkage import matrix_merges, ward_merges
from shoalwork.kernels.spatial.linking import connected

MOST_LEAVES = 25_000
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
    finder: Anchors | Centres
    """Gives any row its leaf."""
    leaf_of: Blocks[Array]
    approximations: tuple[str, ...]

    @property
    def distinct(self) -> int:
        """The most clusters that there can be, as copies of a row belong together."""
        return len(self.leaves) - int(np.searchsorted(self.merges[:, 2], 0.0, "right"))

    def cut(self, clusters: int) -> Array:
        """Each leaf's cluster."""
        return connected(len(self.leaves), self.merges[: len(self.leaves) - min(clusters, self.distinct), :2])

    def clusters_below(self, height: float) -> int:
        return len(self.leaves) - int(np.searchsorted(self.merges[:, 2], height))

    @property
    def matrix(self) -> Array:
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
class Flat:
    labeller: Anchors | Centres
    labels: Blocks[Array]
    clusters: int
    leaf_clusters: Array


@serial_blas()
def grow_hierarchy(
    points: Blocks[Block], stats: ColumnStats, space: Space, linkage: str, clusters: int, sample: int | None, seed: int
) -> Hierarchy:
    """`clusters` is the most that a cut will ask for, as far as is known."""
    count = min(sample or stats.rows, stats.rows)
    check_cluster_count(clusters, count)
    if clusters > MOST_LEAVES or MOST_LEAVES < count < stats.rows:
        raise InputError(
            f"A hierarchy has at most {MOST_LEAVES:,} leaves. Ask for no more clusters or sampled rows than that; "
            "without a sample, all rows are gathered into micro-clusters."
        )
    finder: Anchors | Centres
    if count <= MOST_LEAVES:
        drawn = uniform_sample(points, count, seed, stats.rows)
        leaves, sizes = drawn.rows, drawn.weights * (stats.weight / drawn.weights.sum() if count < stats.rows else 1.0)
        finder = Anchors.of(leaves, np.arange(len(leaves)), typical_radius(leaves, space.power), np.array([np.inf]))
        leaf_of = finder.label_blocks(points).keep(4)
        note = f"The hierarchy is that of a sample of {count:,} rows; every row takes the label of the nearest of them."
    else:
        count = int(np.clip(4 * clusters, _USUAL_MICRO_CLUSTERS, MOST_LEAVES))
        draws = math.inf if stats.rows <= _ROWS_PER_MICRO_CLUSTER * count else _ROWS_PER_MICRO_CLUSTER * count
        reference = Reference.of(column_stats(points))
        centres = on_sample(points, reference, draws, np.random.default_rng(seed), _micro_centres, count)
        micro = label_all(points, centres, as_found(centres))
        # A micro-cluster that ends up without rows still needs a place in the tree, for new rows.
        leaves, sizes = micro.geometry.means, np.maximum(micro.geometry.mass, 1e-9 * stats.mean_weight)
        finder, leaf_of = micro.centres, micro.labels
        note = f"The hierarchy joins {len(leaves):,} micro-clusters, built from all rows and weighted by their sizes."
    sizes = np.maximum(sizes, _LEAST_SHARE * sizes.max())
    if linkage == "ward" and (leaves.shape[1] <= _NARROW or len(leaves) > _MOST_WARD_MATRIX_LEAVES):
        merges = ward_merges(leaves, sizes)
    else:
        merges = matrix_merges(_distances(leaves, space, sizes if linkage == "ward" else None), sizes, linkage)
    if space.by_direction:
        merges[merges[:, 2] < SAME_DIRECTION**2, 2] = 0.0
    merges = merges[np.argsort(merges[:, 2], kind="stable")]
    return Hierarchy(leaves, sizes, merges, finder, leaf_of, (note,) if count < stats.rows else ())


def flatten(hierarchy: Hierarchy, points: Blocks[Block], clusters: int) -> Flat:
    """Cut the hierarchy, and number its clusters by size."""
    groups = hierarchy.cut(clusters)
    mass = cluster_mass(points, hierarchy.leaf_of.map(renumbered, groups), int(groups.max()) + 1)
    numbers, finder = numbers_by_size(mass)[groups], hierarchy.finder
    if isinstance(finder, Centres):
        finder = replace(finder, numbers=numbers)
    else:
        finder = Anchors.of(hierarchy.leaves, numbers, finder.radius, finder.limits)
    return Flat(finder, hierarchy.leaf_of.map(renumbered, numbers), int(np.count_nonzero(mass)), numbers)


def _micro_centres(sample: Sample, rng: np.random.Generator, count: int) -> Array:
    blocks = sample.as_blocks(count)
    return descend(blocks, tally_rows(blocks, spread(blocks, None, count, rng), False), 3, 0.0)[0].means


def _distances(leaves: Array, space: Space, ward_sizes: Array | None) -> Array:
    if space.power == 2 and leaves.shape[1] > _NARROW:
        distances = np.empty(len(leaves) * (len(leaves) - 1) // 2)
        on_threads(partial(_fill_band, distances, leaves, ward_sizes), range(0, len(leaves), _BAND))
    else:
        from scipy.spatial.distance import pdist

        name = _SCIPY_METRICS.get(space.power)
        distances = pdist(leaves, name) if name else pdist(leaves, "minkowski", p=space.power)
    if space.metric in ("cosine", "haversine"):
        for part in np.array_split(distances, 1 + len(distances) // 2**16):
            part[:] = space.distances(part)
    return distances


def _fill_band(condensed: Array, leaves: Array, ward_sizes: Array | None, top: int) -> None:
    count = len(leaves)
    for leaf, line in enumerate(squared_distances(leaves[top:], leaves[top : top + _BAND]), top):
        squares, first = line[leaf + 1 - top :], count * leaf - leaf * (leaf + 1) // 2
        own = np.sqrt(squares) if ward_sizes is None else squares / (1 / ward_sizes[leaf] + 1 / ward_sizes[leaf + 1 :])
        condensed[first : first + len(own)] = own

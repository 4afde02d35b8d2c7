"""Exact DBSCAN, distributed over regions of space.

Each region does what it can alone. Its halo, the points near another region, is then sent to those regions twice:

1. `_find_core_points` finishes counting each point's neighbours. It then joins each region's core points into groups,
   which are the connected components within that region.
2. `_link_regions` links the groups of different regions, and gives each border point its nearest core point's group.

The clusters are the connected components of the linked groups.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from shoalwork.algorithms.cluster.labels import NOISE
from shoalwork.algorithms.neighbors.label_index import NearestLabelIndex, Shard
from shoalwork.algorithms.neighbors.regions import Radius, Region, partition_into_regions, restore_row_order
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.shuffle import Columns, fold_partners
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.kdtree.counting import add_neighbor_counts
from shoalwork.kernels.kdtree.nearest import Nearest, empty_nearest, update_nearest
from shoalwork.kernels.kdtree.tree import KDTree
from shoalwork.kernels.kdtree.union_find import connected_components, link_across, link_within


@dataclass(frozen=True)
class DbscanResult:
    """The clusters that DBSCAN found."""

    label_index: NearestLabelIndex
    """The core points with their clusters, which label new rows."""
    labels_and_cores: Blocks[Columns]
    """For each input block, its `(n_rows,)` int32 labels and a `(n_rows,)` mask of its core points."""
    n_clusters: int
    approximations: tuple[str, ...] = ()
    """Sentences that tell the user which shortcuts were taken."""


class _Halo(NamedTuple):
    """The points of a region that may be within the radius of another region."""

    region_index: int
    tree: KDTree
    values: Array | None
    """`(n_points,)`, in the tree's order: the weights while counting (None for all ones), the groups while linking."""


class _ClassifiedRegion(NamedTuple):
    """A region, split into its core points and the rest, which are border points or noise."""

    cores: Region
    groups: Array
    """`(n_cores,)` int32: each core point's group. Numbered from 0 in each region, until linking adds an offset."""
    non_cores: Region


class _LinkState(NamedTuple):
    """What a region has learnt so far from its own core points and from other regions' halos."""

    region: _ClassifiedRegion
    halo: _Halo
    """The halo of this region's core points."""
    nearest: Nearest
    """For each non-core point, the nearest core point within the radius. Its value is the group, or -1 for none."""
    links: list[Array]
    """Arrays of shape `(n_links, 2)`: pairs of groups that belong to one cluster."""


def exact_dbscan(
    points: Blocks[Block],
    n_features: int,
    radius: Radius,
    min_samples: float,
    by_size: bool,
    *,
    single_region: bool = False,
) -> DbscanResult:
    """Cluster all the valid rows by DBSCAN.

    Parameters
    ----------
    points : Blocks[Block]
        Materialized points, of `n_features` coordinates.
    min_samples : float
        The weight within `radius` that makes a core point, including the point's own.
    by_size : bool
        Whether to number clusters by size, or else in the order of their first core points, as scikit-learn does.
    single_region : bool
        Whether to keep all rows in one region.
    """
    regions = _find_core_points(
        partition_into_regions(points, n_features, radius, single_region).persist(), radius, core_threshold(min_samples)
    )
    boxes, n_cores, n_groups = zip(*regions.map(_core_summary).collect(), strict=True)
    group_offsets = list(accumulate(n_groups, initial=0))
    states = _link_regions(regions, np.array(boxes), group_offsets, radius)
    links, group_masses, group_firsts = zip(*states.map(_group_summary).collect(), strict=True)
    components = connected_components(group_offsets[-1], np.concatenate(links))
    n_clusters = int(components.max(initial=-1)) + 1
    first_positions = np.full(n_clusters, points.n_rows)
    np.minimum.at(first_positions, components, np.concatenate(group_firsts))
    groups, mass = map(np.concatenate, zip(*group_masses, strict=True))
    order = np.lexsort((first_positions, -by_size * np.bincount(components[groups], mass, n_clusters)))
    cluster_ids = np.append(np.argsort(order)[components], NOISE).astype(np.int32)
    label_index = NearestLabelIndex(
        states.map(_core_shard, cluster_ids),
        np.array(boxes)[:, 0],
        np.array(n_cores),
        radius.p,
        radius.length,
        None,
        radius.zero_is_noise,
    )
    return DbscanResult(
        label_index, restore_row_order(states.map(_region_labels, cluster_ids), points.sizes, NOISE, False), n_clusters
    )


def core_threshold(min_samples: float) -> float:
    """Return a little under `min_samples`, because fractional weights that add up to it may round to less."""
    return min_samples * (1 - 1e-12)


def _find_core_points(regions: Blocks[Region], radius: Radius, threshold: float) -> Blocks[_ClassifiedRegion]:
    """Count each point's neighbours, in its region and in others' halos, and split the regions by that count."""
    boxes = np.array(regions.map(Region.box).collect())
    partners = _partners(radius, boxes, boxes)
    halos = (
        regions.zip(regions.from_values([boxes[indices] for indices in partners])).map(_weighted_halo, radius).persist()
    )
    states = regions.map(_count_within_region, radius, threshold)
    states = fold_partners(states, halos, partners, halos.map(_halo_bytes).collect(), _count_in_halo, radius, threshold)
    return states.map(_classify, radius, threshold).persist()


def _link_regions(
    regions: Blocks[_ClassifiedRegion], boxes: Array, group_offsets: list[int], radius: Radius
) -> Blocks[_LinkState]:
    """Link the groups of different regions, and find each border point's nearest core point.

    `boxes` is `(n_regions, 2, 2, n_features)`: for each region, a box around its core points and one around all its
    points. `group_offsets` turn each region's group numbers into global ones.
    """
    halo_users = _partners(radius, boxes[:, 0], boxes[:, 1])
    inputs = regions.zip(
        regions.from_values(
            [(index, group_offsets[index], boxes[indices, 1]) for index, indices in enumerate(halo_users)]
        )
    )
    states = inputs.map(_link_within_region, radius).persist()
    halos = states.map(_halo_of).persist()
    partners = _partners(radius, boxes[:, 1], boxes[:, 0])
    return fold_partners(states, halos, partners, halos.map(_halo_bytes).collect(), _link_to_halo, radius).persist()


def _partners(radius: Radius, boxes: Array, other_boxes: Array) -> list[list[int]]:
    """List, for each region's box in `boxes`, the other regions whose box in `other_boxes` is within the radius."""
    return [
        [other for other in in_range if other != index]
        for index, in_range in enumerate(radius.boxes_in_range(boxes, other_boxes))
    ]


def _halo_bytes(halo: _Halo) -> int:
    return 2 * halo.tree.points.nbytes


def _build_halo(index: int, tree: KDTree, values: Array | None, boxes: Array, radius: Radius) -> _Halo:
    """Select the tree's points that are near `boxes`. If that is most of them, the whole tree serves."""
    near = np.flatnonzero(radius.points_near_boxes(tree, boxes))
    if 2 * len(near) > len(tree.points):
        return _Halo(index, tree, values)
    halo = radius.tree(tree.points.take(near, axis=0))
    return _Halo(index, halo, None if values is None else values[near[halo.order]])


def _weighted_halo(pair: tuple[Region, Array], radius: Radius) -> _Halo:
    region, boxes = pair
    return _build_halo(0, region.tree, region.weights, boxes, radius)


def _count_within_region(region: Region, radius: Radius, threshold: float) -> tuple[Region, Array]:
    counts = np.zeros(len(region.positions))
    add_neighbor_counts(region.tree, region.tree, region.weights, radius.minkowski, radius.reduced, threshold, counts)
    return region, counts


def _count_in_halo(state: tuple[Region, Array], halo: _Halo, radius: Radius, threshold: float) -> tuple[Region, Array]:
    region, counts = state[0], state[1].copy()
    add_neighbor_counts(region.tree, halo.tree, halo.values, radius.minkowski, radius.reduced, threshold, counts)
    return region, counts


def _classify(state: tuple[Region, Array], radius: Radius, threshold: float) -> _ClassifiedRegion:
    region, counts = state
    cores, non_cores = (
        _subset(region, np.flatnonzero(mask), radius) for mask in (counts >= threshold, counts < threshold)
    )
    return _ClassifiedRegion(cores, link_within(cores.tree, radius.minkowski, radius.reduced)[0], non_cores)


def _subset(region: Region, indices: Array, radius: Radius) -> Region:
    if len(indices) == len(region.positions):
        return region
    tree = radius.tree(region.tree.points.take(indices, axis=0))
    indices = indices.take(tree.order)
    return Region(
        tree, region.positions.take(indices), None if region.weights is None else region.weights.take(indices)
    )


def _core_summary(region: _ClassifiedRegion) -> tuple[Array, int, int]:
    """Return the boxes around the core points and around all points, and the numbers of core points and groups."""
    core_box, non_core_box = region.cores.box(), region.non_cores.box()
    full_box = np.minimum(core_box[0], non_core_box[0]), np.maximum(core_box[1], non_core_box[1])
    return np.array([core_box, full_box]), len(region.groups), int(region.groups.max(initial=-1)) + 1


def _link_within_region(pair: tuple[_ClassifiedRegion, tuple[int, int, Array]], radius: Radius) -> _LinkState:
    """Make the group numbers global, find each non-core point's nearest core point here, and build the halo."""
    region, (index, offset, boxes) = pair
    region = region._replace(groups=region.groups + np.int32(offset))
    nearest = empty_nearest(len(region.non_cores.positions), radius.reduced)
    update_nearest(region.non_cores.tree, region.cores.tree, region.groups, radius.minkowski, nearest)
    halo = _build_halo(index, region.cores.tree, region.groups, boxes, radius)
    return _LinkState(region, halo, nearest, [np.empty((0, 2), np.int32)])


def _halo_of(state: _LinkState) -> _Halo:
    return state.halo


def _link_to_halo(state: _LinkState, halo: _Halo, radius: Radius) -> _LinkState:
    local_halo, nearest = state.halo, state.nearest.copy()
    assert local_halo.values is not None and halo.values is not None
    update_nearest(state.region.non_cores.tree, halo.tree, halo.values, radius.minkowski, nearest)
    # Each pair of regions is joined once, and the work is shared between the earlier and the later.
    if (local_halo.region_index < halo.region_index) == bool((local_halo.region_index + halo.region_index) % 2):
        links = link_across(
            local_halo.tree, local_halo.values, halo.tree, halo.values, radius.minkowski, radius.reduced
        )
        state = state._replace(links=[*state.links, links])
    return state._replace(nearest=nearest)


def _group_summary(state: _LinkState) -> tuple[Array, tuple[Array, Array], Array]:
    """Summarize a region for the numbering of clusters.

    Returns
    -------
    links : (n_links, 2) int
    masses : tuple of two arrays
        Groups of any region, and the weight that this region's core and border points add to each. A group may recur.
    first_positions : (n_groups,) int
        For each of this region's groups, the position in the table of its first core point.
    """
    cores, groups, non_cores = state.region
    offset, nearest_groups = groups[0] if len(groups) else 0, state.nearest.values[:, 0]
    core_mass = np.bincount(groups - offset, cores.weights)
    first_positions = np.full(len(core_mass), np.iinfo(np.int64).max)
    np.minimum.at(first_positions, groups - offset, cores.positions)
    border_groups, inverse = np.unique(nearest_groups[nearest_groups >= 0], return_inverse=True)
    border_mass = np.bincount(inverse, None if non_cores.weights is None else non_cores.weights[nearest_groups >= 0])
    masses = (
        np.concatenate((offset + np.arange(len(core_mass)), border_groups)),
        np.concatenate((core_mass, border_mass)),
    )
    return np.concatenate(state.links), masses, first_positions


def _core_shard(state: _LinkState, cluster_ids: Array) -> Shard:
    return Shard(state.region.cores.tree, cluster_ids.take(state.region.groups))


def _region_labels(state: _LinkState, cluster_ids: Array) -> Columns:
    """Return the position, label and core flag of each of the region's points."""
    cores, groups, non_cores = state.region
    labels = cluster_ids.take(np.concatenate((groups, state.nearest.values[:, 0])))
    return np.concatenate((cores.positions, non_cores.positions)), labels, np.arange(len(labels)) < len(groups)

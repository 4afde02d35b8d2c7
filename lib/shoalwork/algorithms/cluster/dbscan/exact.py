"""Exact DBSCAN over regions of space.

Each region is settled alone as far as it can be. Its rim, the points near another region, then meets the
neighbours twice: to finish counting, and to join groups of core points and claim border points.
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
    label_index: NearestLabelIndex
    labels_and_cores: Blocks[Columns]
    """Each row's label, and whether it is a core point."""
    n_clusters: int
    approximations: tuple[str, ...] = ()


class _Halo(NamedTuple):
    region: int
    tree: KDTree
    values: Array | None
    """The points' weights or groups."""


class _Sorted(NamedTuple):
    """A region's core points, with their groups numbered from 0, and its other points."""

    cores: Region
    groups: Array
    others: Region


class _Claims(NamedTuple):
    region: _Sorted
    halo: _Halo
    nearest: Nearest
    pairs: list[Array]


def exact_dbscan(
    points: Blocks[Block], n_features: int, radius: Radius, min_samples: float, by_size: bool, *, whole: bool = False
) -> DbscanResult:
    """Clusters are numbered by size, or else in the order of their first core points, as scikit-learn does.

    With `whole`, all rows are one region.
    """
    regions = _sort_out(
        partition_into_regions(points, n_features, radius, whole).persist(), radius, core_threshold(min_samples)
    )
    boxes, sizes, counts = zip(*regions.map(_core_summary).collect(), strict=True)
    offsets = list(accumulate(counts, initial=0))
    claims = _claim(regions, np.array(boxes), offsets, radius)
    pairs, masses, firsts = zip(*claims.map(_group_summary).collect(), strict=True)
    clusters = connected_components(offsets[-1], np.concatenate(pairs))
    count = int(clusters.max(initial=-1)) + 1
    first = np.full(count, points.n_rows)
    np.minimum.at(first, clusters, np.concatenate(firsts))
    groups, mass = map(np.concatenate, zip(*masses, strict=True))
    order = np.lexsort((first, -by_size * np.bincount(clusters[groups], mass, count)))
    numbers = np.append(np.argsort(order)[clusters], NOISE).astype(np.int32)
    label_index = NearestLabelIndex(
        claims.map(_shard, numbers),
        np.array(boxes)[:, 0],
        np.array(sizes),
        radius.p,
        radius.length,
        None,
        radius.zero_is_noise,
    )
    return DbscanResult(
        label_index, restore_row_order(claims.map(_labelled, numbers), points.sizes, NOISE, False), count
    )


def core_threshold(min_samples: float) -> float:
    """Fractional weights that add up to `min_samples` may round to a little less."""
    return min_samples * (1 - 1e-12)


def _sort_out(regions: Blocks[Region], radius: Radius, enough: float) -> Blocks[_Sorted]:
    boxes = np.array(regions.map(Region.box).collect())
    partners = _partners(radius, boxes, boxes)
    halos = regions.zip(regions.from_values([boxes[own] for own in partners])).map(_weighted_halo, radius).persist()
    counting = regions.map(_count_own, radius, enough)
    counting = fold_partners(counting, halos, partners, halos.map(_bytes).collect(), _count_halo, radius, enough)
    return counting.map(_sorted, radius, enough).persist()


def _claim(regions: Blocks[_Sorted], boxes: Array, offsets: list[int], radius: Radius) -> Blocks[_Claims]:
    """`boxes` are each region's around its core points and around all its points."""
    askers = _partners(radius, boxes[:, 0], boxes[:, 1])
    halos = regions.zip(
        regions.from_values([(index, offsets[index], boxes[own, 1]) for index, own in enumerate(askers)])
    )
    claims = halos.map(_claim_own, radius).persist()
    others = claims.map(_halo_of).persist()
    partners = _partners(radius, boxes[:, 1], boxes[:, 0])
    return fold_partners(claims, others, partners, others.map(_bytes).collect(), _claim_halo, radius).persist()


def _partners(radius: Radius, boxes: Array, others: Array) -> list[list[int]]:
    return [
        [other for other in own if other != index] for index, own in enumerate(radius.boxes_in_range(boxes, others))
    ]


def _bytes(halo: _Halo) -> int:
    return 2 * halo.tree.points.nbytes


def _halo(index: int, tree: KDTree, values: Array | None, boxes: Array, radius: Radius) -> _Halo:
    near = np.flatnonzero(radius.points_near_boxes(tree, boxes))
    if 2 * len(near) > len(tree.points):
        return _Halo(index, tree, values)
    halo = radius.tree(tree.points.take(near, axis=0))
    return _Halo(index, halo, None if values is None else values[near[halo.order]])


def _weighted_halo(pair: tuple[Region, Array], radius: Radius) -> _Halo:
    region, boxes = pair
    return _halo(0, region.tree, region.weights, boxes, radius)


def _count_own(region: Region, radius: Radius, enough: float) -> tuple[Region, Array]:
    counts = np.zeros(len(region.positions))
    add_neighbor_counts(region.tree, region.tree, region.weights, radius.minkowski, radius.reduced, enough, counts)
    return region, counts


def _count_halo(state: tuple[Region, Array], halo: _Halo, radius: Radius, enough: float) -> tuple[Region, Array]:
    region, counts = state[0], state[1].copy()
    add_neighbor_counts(region.tree, halo.tree, halo.values, radius.minkowski, radius.reduced, enough, counts)
    return region, counts


def _sorted(state: tuple[Region, Array], radius: Radius, enough: float) -> _Sorted:
    region, counts = state
    cores, others = (_subset(region, np.flatnonzero(kind), radius) for kind in (counts >= enough, counts < enough))
    return _Sorted(cores, link_within(cores.tree, radius.minkowski, radius.reduced)[0], others)


def _subset(region: Region, picks: Array, radius: Radius) -> Region:
    if len(picks) == len(region.positions):
        return region
    tree = radius.tree(region.tree.points.take(picks, axis=0))
    picks = picks.take(tree.order)
    return Region(tree, region.positions.take(picks), None if region.weights is None else region.weights.take(picks))


def _core_summary(region: _Sorted) -> tuple[Array, int, int]:
    cores, others = region.cores.box(), region.others.box()
    whole = np.minimum(cores[0], others[0]), np.maximum(cores[1], others[1])
    return np.array([cores, whole]), len(region.groups), int(region.groups.max(initial=-1)) + 1


def _claim_own(pair: tuple[_Sorted, tuple[int, int, Array]], radius: Radius) -> _Claims:
    region, (index, offset, boxes) = pair
    region = region._replace(groups=region.groups + np.int32(offset))
    nearest = empty_nearest(len(region.others.positions), radius.reduced)
    update_nearest(region.others.tree, region.cores.tree, region.groups, radius.minkowski, nearest)
    halo = _halo(index, region.cores.tree, region.groups, boxes, radius)
    return _Claims(region, halo, nearest, [np.empty((0, 2), np.int32)])


def _halo_of(claims: _Claims) -> _Halo:
    return claims.halo


def _claim_halo(claims: _Claims, halo: _Halo, radius: Radius) -> _Claims:
    own, nearest = claims.halo, claims.nearest.copy()
    assert own.values is not None and halo.values is not None
    update_nearest(claims.region.others.tree, halo.tree, halo.values, radius.minkowski, nearest)
    # Each pair of regions is joined once, and the work is shared between the earlier and the later.
    if (own.region < halo.region) == bool((own.region + halo.region) % 2):
        pairs = link_across(own.tree, own.values, halo.tree, halo.values, radius.minkowski, radius.reduced)
        claims = claims._replace(pairs=[*claims.pairs, pairs])
    return claims._replace(nearest=nearest)


def _group_summary(claims: _Claims) -> tuple[Array, tuple[Array, Array], Array]:
    """The joined groups; the weight that this region gives to any groups; and its own groups' first positions."""
    cores, groups, others = claims.region
    offset, claimed = groups[0] if len(groups) else 0, claims.nearest.values[:, 0]
    own = np.bincount(groups - offset, cores.weights)
    first = np.full(len(own), np.iinfo(np.int64).max)
    np.minimum.at(first, groups - offset, cores.positions)
    claimers, codes = np.unique(claimed[claimed >= 0], return_inverse=True)
    borders = np.bincount(codes, None if others.weights is None else others.weights[claimed >= 0])
    masses = np.concatenate((offset + np.arange(len(own)), claimers)), np.concatenate((own, borders))
    return np.concatenate(claims.pairs), masses, first


def _shard(claims: _Claims, numbers: Array) -> Shard:
    return Shard(claims.region.cores.tree, numbers.take(claims.region.groups))


def _labelled(claims: _Claims, numbers: Array) -> Columns:
    cores, groups, others = claims.region
    labels = numbers.take(np.concatenate((groups, claims.nearest.values[:, 0])))
    return np.concatenate((cores.positions, others.positions)), labels, np.arange(len(labels)) < len(groups)

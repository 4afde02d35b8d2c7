"""Exact DBSCAN over regions of space.

Each region is settled alone as far as it can be. Its rim, the points near another region, then meets the
neighbours twice: to finish counting, and to join groups of core points and claim border points.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from shoalwork.algorithms.density.anchors import Anchors, Shard
from shoalwork.algorithms.density.regions import Radius, Region, in_regions, to_blocks
from shoalwork.algorithms.numbering import NOISE
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.regrouping import Columns, meet
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.spatial.counting import add_neighbours
from shoalwork.kernels.spatial.linking import connected, link_across, link_within
from shoalwork.kernels.spatial.nearest import Nearest, improve_nearest, none_yet
from shoalwork.kernels.spatial.tree import Tree


@dataclass(frozen=True)
class DensityFit:
    anchors: Anchors
    found: Blocks[Columns]
    """Each row's label, and whether it is a core point."""
    clusters: int
    approximations: tuple[str, ...] = ()


class _Rim(NamedTuple):
    region: int
    tree: Tree
    values: Array | None
    """The points' weights or groups."""


class _Sorted(NamedTuple):
    """A region's core points, with their groups numbered from 0, and its other points."""

    cores: Region
    groups: Array
    others: Region


class _Claims(NamedTuple):
    region: _Sorted
    rim: _Rim
    nearest: Nearest
    pairs: list[Array]


def exact_dbscan(
    points: Blocks[Block], width: int, radius: Radius, min_samples: float, by_size: bool, *, whole: bool = False
) -> DensityFit:
    """Clusters are numbered by size, or else in the order of their first core points, as scikit-learn does.

    With `whole`, all rows are one region.
    """
    regions = _sort_out(in_regions(points, width, radius, whole).hold(), radius, enough_for(min_samples))
    boxes, sizes, counts = zip(*regions.map(_core_summary).collect(), strict=True)
    offsets = list(accumulate(counts, initial=0))
    claims = _claim(regions, np.array(boxes), offsets, radius)
    pairs, masses, firsts = zip(*claims.map(_group_summary).collect(), strict=True)
    clusters = connected(offsets[-1], np.concatenate(pairs))
    count = int(clusters.max(initial=-1)) + 1
    first = np.full(count, points.rows)
    np.minimum.at(first, clusters, np.concatenate(firsts))
    groups, mass = map(np.concatenate, zip(*masses, strict=True))
    order = np.lexsort((first, -by_size * np.bincount(clusters[groups], mass, count)))
    numbers = np.append(np.argsort(order)[clusters], NOISE).astype(np.int32)
    anchors = Anchors(claims.map(_shard, numbers), np.array(boxes)[:, 0], np.array(sizes), **vars(radius))
    return DensityFit(anchors, to_blocks(claims.map(_labelled, numbers), points.sizes, NOISE, False), count)


def enough_for(min_samples: float) -> float:
    """Fractional weights that add up to `min_samples` may round to a little less."""
    return min_samples * (1 - 1e-12)


def _sort_out(regions: Blocks[Region], radius: Radius, enough: float) -> Blocks[_Sorted]:
    boxes = np.array(regions.map(Region.box).collect())
    partners = _partners(radius, boxes, boxes)
    rims = regions.zip(regions.of([boxes[own] for own in partners])).map(_weighted_rim, radius).hold()
    counting = regions.map(_count_own, radius, enough)
    counting = meet(counting, rims, partners, rims.map(_bytes).collect(), _count_rim, radius, enough)
    return counting.map(_sorted, radius, enough).hold()


def _claim(regions: Blocks[_Sorted], boxes: Array, offsets: list[int], radius: Radius) -> Blocks[_Claims]:
    """`boxes` are each region's around its core points and around all its points."""
    askers = _partners(radius, boxes[:, 0], boxes[:, 1])
    rims = regions.zip(regions.of([(index, offsets[index], boxes[own, 1]) for index, own in enumerate(askers)]))
    claims = rims.map(_claim_own, radius).hold()
    others = claims.map(_rim_of).hold()
    partners = _partners(radius, boxes[:, 1], boxes[:, 0])
    return meet(claims, others, partners, others.map(_bytes).collect(), _claim_rim, radius).hold()


def _partners(radius: Radius, boxes: Array, others: Array) -> list[list[int]]:
    return [[other for other in own if other != index] for index, own in enumerate(radius.partners(boxes, others))]


def _bytes(rim: _Rim) -> int:
    return 2 * rim.tree.points.nbytes


def _rim(index: int, tree: Tree, values: Array | None, boxes: Array, radius: Radius) -> _Rim:
    near = np.flatnonzero(radius.near(tree, boxes))
    if 2 * len(near) > len(tree.points):
        return _Rim(index, tree, values)
    rim = radius.tree(tree.points.take(near, axis=0))
    return _Rim(index, rim, None if values is None else values[near[rim.order]])


def _weighted_rim(pair: tuple[Region, Array], radius: Radius) -> _Rim:
    region, boxes = pair
    return _rim(0, region.tree, region.weights, boxes, radius)


def _count_own(region: Region, radius: Radius, enough: float) -> tuple[Region, Array]:
    counts = np.zeros(len(region.positions))
    add_neighbours(region.tree, region.tree, region.weights, radius.metric, radius.reach, enough, counts)
    return region, counts


def _count_rim(state: tuple[Region, Array], rim: _Rim, radius: Radius, enough: float) -> tuple[Region, Array]:
    region, counts = state[0], state[1].copy()
    add_neighbours(region.tree, rim.tree, rim.values, radius.metric, radius.reach, enough, counts)
    return region, counts


def _sorted(state: tuple[Region, Array], radius: Radius, enough: float) -> _Sorted:
    region, counts = state
    cores, others = (_subset(region, np.flatnonzero(kind), radius) for kind in (counts >= enough, counts < enough))
    return _Sorted(cores, link_within(cores.tree, radius.metric, radius.reach)[0], others)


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
    nearest = none_yet(len(region.others.positions), radius.reach)
    improve_nearest(region.others.tree, region.cores.tree, region.groups, radius.metric, nearest)
    rim = _rim(index, region.cores.tree, region.groups, boxes, radius)
    return _Claims(region, rim, nearest, [np.empty((0, 2), np.int32)])


def _rim_of(claims: _Claims) -> _Rim:
    return claims.rim


def _claim_rim(claims: _Claims, rim: _Rim, radius: Radius) -> _Claims:
    own, nearest = claims.rim, claims.nearest.copy()
    assert own.values is not None and rim.values is not None
    improve_nearest(claims.region.others.tree, rim.tree, rim.values, radius.metric, nearest)
    # Each pair of regions is joined once, and the work is shared between the earlier and the later.
    if (own.region < rim.region) == bool((own.region + rim.region) % 2):
        pairs = link_across(own.tree, own.values, rim.tree, rim.values, radius.metric, radius.reach)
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

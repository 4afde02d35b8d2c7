"""HDBSCAN by the fast_hdbscan library, on all rows or a sample, after which every row follows its nearest."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shoalwork.algorithms.cluster.labels import NOISE, cluster_mass, ids_by_size, relabel
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.neighbors.k_distances import typical_radius
from shoalwork.algorithms.neighbors.label_index import NearestLabelIndex
from shoalwork.algorithms.neighbors.lattice import find_lattice
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.stats.duplicates import first_occurrences
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.kdtree.union_find import connected_components

_MOST_VALUES = 2**26
_MOST_NEIGHBOURS = 2**27
_FEWEST_SAMPLED_NEIGHBOURS = 5
_NOMINAL_THREADS = 8
_LATTICE_ROWS = 2**15
_FARTHEST = 1e15  # in typical distances; float32 must hold the squares
# The library's threads abort the process if two callers use them at once.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class HdbscanParams:
    """None is to be chosen from the data. Sizes refer to the whole table."""

    min_cluster_size: int | None
    min_samples: int | None
    sample: int | None
    seed: int
    selection: dict[str, Any] = field(default_factory=dict)
    """The library's own settings for choosing clusters from the hierarchy."""


@dataclass(frozen=True)
class HdbscanResult:
    label_index: NearestLabelIndex
    labels: Blocks[Array]
    probabilities: Blocks[Array]
    n_clusters: int
    chosen: dict[str, int]
    approximations: tuple[str, ...]
    on_lattice: bool
    """Whether rows a step apart were held together, which is done only if `min_samples` is left open."""


def default_sample_size(n_features: int) -> int:
    """The most rows that are fitted by default: its trees slow down sharply with the dimension."""
    return 1_000_000 if n_features <= 3 else 200_000 if n_features <= 8 else 50_000 if n_features <= 32 else 20_000


def fit_hdbscan(
    points: Blocks[Block], n_rows: int, metric: Metric, dimension: int, params: HdbscanParams
) -> HdbscanResult:
    n_features = metric.n_coordinates(dimension)
    count = min(params.sample or default_sample_size(n_features), n_rows)
    unit = n_rows / count  # the rows that one fitted row stands for
    min_cluster_size = params.min_cluster_size or max(5, round(5 * unit), round(n_rows / 100))
    min_samples = params.min_samples or min(min_cluster_size, max(2, round(unit * np.clip(count**0.5 / 6, 5, 25))))
    fewest = 1 if count == n_rows else _FEWEST_SAMPLED_NEIGHBOURS
    size, neighbours = (max(round(value / unit), fewest) for value in (min_cluster_size, min_samples))
    _check_limits(count, n_features, neighbours)
    sample = uniform_sample(points, count, params.seed, n_rows)
    rows = metric.snap(sample.rows)
    radius = replace(typical_radius(rows, 2.0), zero_is_noise=metric.zero_is_noise)
    selection = params.selection | {"max_cluster_size": (params.selection.get("max_cluster_size") or np.inf) / unit}
    groups, strengths, spans, on_lattice = _cluster(
        rows, radius.minkowski.scale, size, neighbours, selection, across_steps=not params.min_samples
    )
    n_clusters = int(groups.max()) + 1
    # A row belongs to its nearest fitted row's cluster, if it is no farther than that cluster's rows are apart.
    limits = np.zeros(n_clusters + 1)
    np.maximum.at(limits, groups, spans + metric.resolution)
    nearest = (
        NearestLabelIndex.of(sample.rows, np.arange(len(groups)), radius, limits[groups])
        .predict_blocks(points)
        .persist_if_fits(4)
    )
    groups = np.append(groups, NOISE)
    numbers = ids_by_size(cluster_mass(points, nearest.map(relabel, groups), n_clusters))
    label_index = NearestLabelIndex.of(
        sample.rows, numbers[groups[:-1]], radius, np.append(limits[np.argsort(numbers[:-1])], 0.0)
    )
    note = f"HDBSCAN was fitted on a sample of {count:,} rows; every row takes the label of the nearest of them."
    return HdbscanResult(
        label_index,
        nearest.map(relabel, numbers[groups]),
        nearest.map(relabel, np.append(strengths, 0.0)),
        n_clusters,
        {"min_cluster_size": min_cluster_size, "min_samples": min_samples, "sample": count},
        (note,) if count < n_rows else (),
        on_lattice,
    )


def _check_limits(count: int, n_features: int, neighbours: int) -> None:
    if count < max(2, neighbours):
        raise InputError(
            f"HDBSCAN needs at least {max(2, neighbours):,} rows, but n_samples={count}. Lower min_samples."
        )
    if count * n_features > _MOST_VALUES or count * neighbours > _MOST_NEIGHBOURS:
        most = min(_MOST_VALUES // n_features, _MOST_NEIGHBOURS // neighbours)
        raise InputError(
            f"With these columns and min_samples, HDBSCAN fits up to {most:,} rows. Give a smaller sample."
        )


def _cluster(
    rows: Array, scale: float, size: int, neighbours: int, selection: dict[str, Any], across_steps: bool
) -> tuple[Array, Array, Array, bool]:
    """Each row's cluster, the strength of its membership, its core distance, and whether a lattice was bridged."""
    centred = (rows - np.median(rows[:: max(1, len(rows) // 1000)], axis=0)) * scale
    narrow = centred.clip(-_FARTHEST, _FARTHEST, out=centred).astype(np.float32, order="C")
    epsilon = float(selection.get("cluster_selection_epsilon", 0.0)) * scale
    choices = selection | {"cluster_selection_epsilon": epsilon, "min_cluster_size": max(size, 2)}
    firsts = first_occurrences(narrow)
    with _one_at_a_time:
        edges, farthest = _spanning_tree(narrow, firsts, neighbours)
        spans = np.linalg.norm(rows - rows[farthest], axis=1)
        near = float(np.median(spans))
        if across_steps and (lattice := find_lattice(rows[:: -(-len(rows) // _LATTICE_ROWS)], 2.0, near, near)):
            labels, strengths = _select(_joined_within(edges, lattice.reach * scale), firsts, choices)
            if labels.max() > 0:
                return labels, strengths, np.maximum(spans, lattice.reach), True
        return *_select(_joined_within(edges, 0.0), firsts, choices), spans, False


def _spanning_tree(rows: Array, firsts: Array, neighbours: int) -> tuple[Array, Array]:
    """The edges by mutual reachability, each two rows and a length; and the last of each row's neighbours."""
    # The library's front door approximates above 30 columns, and breaks ties by the number of threads.
    from fast_hdbscan.boruvka import parallel_boruvka
    from fast_hdbscan.numba_kdtree import build_kdtree

    others = max(neighbours - 1, 1)  # it does not count the row itself
    # Its search is quadratic in a row's copies. Those beyond one neighbourhood change no distance, and join later.
    order = np.argsort(firsts, kind="stable")
    is_spare = np.zeros(len(rows), bool)
    is_spare[order[others + 1 :]] = firsts[order[others + 1 :]] == firsts[order[: -others - 1]]
    kept, spare = np.flatnonzero(~is_spare), np.flatnonzero(is_spare)
    tree = build_kdtree(rows[kept])
    edges, nearest, _ = parallel_boruvka(tree, _NOMINAL_THREADS, others, np.empty(1, np.float32), True)
    edges[:, :2] = kept[edges[:, :2].astype(np.intp)]
    farthest = firsts.copy()
    farthest[kept] = kept[nearest[:, -1]]
    return np.vstack((edges, np.column_stack((firsts[spare], spare, np.zeros(len(spare)))))), farthest


def _joined_within(edges: Array, length: float) -> Array:
    """The tree with each group that holds together within `length` made a star, which no cut can split in halves."""
    if not (short := edges[:, 2] <= length).any():
        return edges
    groups = connected_components(len(edges) + 1, edges[short, :2])
    hubs = np.unique(groups, return_index=True)[1][groups]
    others = np.flatnonzero(hubs != np.arange(len(hubs)))
    return np.vstack((edges[~short], np.column_stack((hubs[others], others, np.full(len(others), length)))))


def _select(edges: Array, firsts: Array, choices: dict[str, Any]) -> tuple[Array, Array]:
    """Each row's cluster and strength. `firsts` are the rows' first copies."""
    from fast_hdbscan.hdbscan import clusters_from_spanning_tree

    labels, strengths, _, condensed, _ = clusters_from_spanning_tree(edges, **choices)
    if labels.max() < 0 and choices.get("allow_single_cluster") and choices["cluster_selection_method"] == "eom":
        # The library passes over a root that never splits. As in scikit-learn, it keeps the rows that leave it last.
        is_row, densities = condensed.child < len(labels), np.zeros(len(labels))
        densities[condensed.child[is_row]] = condensed.lambda_val[is_row]
        epsilon, peak = choices["cluster_selection_epsilon"], densities.max()
        labels = np.where(densities >= (1 / epsilon if epsilon else peak), 0, NOISE)
        strengths = np.divide(densities, peak, out=np.ones(len(labels)), where=densities < peak) * (labels == 0)
    # Among equal edges, copies can fall on different sides of a cut. They all follow their strongest member.
    strengths = np.nan_to_num(strengths.astype(np.float64), nan=1.0)
    if len(copies := np.flatnonzero(firsts != np.arange(len(firsts)))):
        members = np.union1d(copies, firsts[copies])
        ranked = members[np.lexsort((-strengths[members], labels[members] < 0, firsts[members]))]
        leaders = ranked[np.searchsorted(firsts[ranked], firsts[members])]
        labels[members], strengths[members] = labels[leaders], strengths[leaders]
        labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
    return labels.astype(np.int32), strengths

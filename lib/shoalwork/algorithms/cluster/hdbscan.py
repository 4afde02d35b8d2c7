"""HDBSCAN by the fast_hdbscan library, on all rows or a sample. Each row takes the label of the nearest fitted row."""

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

_MAX_VALUES = 2**26
_MAX_NEIGHBORS = 2**27
_MIN_SAMPLED_NEIGHBORS = 5
_NOMINAL_THREADS = 8
_LATTICE_ROWS = 2**15
_MAX_COORDINATE = 1e15  # in typical distances; float32 must hold the squares
# The library's threads abort the process if two callers use them at once.
_library_lock = threading.Lock()


@dataclass(frozen=True)
class HdbscanParams:
    """The parameters as the user gave them. Those that are None are chosen from the data.

    `min_cluster_size` and `min_samples` count rows of the whole table, and are scaled down for a sample.
    """

    min_cluster_size: int | None
    min_samples: int | None
    sample_size: int | None
    seed: int
    selection: dict[str, Any] = field(default_factory=dict)
    """The library's own settings for choosing clusters from the hierarchy."""


@dataclass(frozen=True)
class HdbscanResult:
    """The clusters that HDBSCAN found, numbered by size."""

    label_index: NearestLabelIndex
    """The fitted rows with their clusters, which label new rows."""
    labels: Blocks[Array]
    """For each input block, its `(n_rows,)` int32 labels."""
    probabilities: Blocks[Array]
    """For each input block, the `(n_rows,)` strengths of its rows' membership, from 0 to 1."""
    n_clusters: int
    chosen: dict[str, int]
    """The values that were used for "min_cluster_size", "min_samples" and "sample"."""
    approximations: tuple[str, ...]
    """Sentences that tell the user which shortcuts were taken."""
    on_lattice: bool
    """Whether rows one lattice step apart were held together, which is done only if `min_samples` is left open."""


def default_sample_size(n_features: int) -> int:
    """Return the most rows that are fitted by default. The library's trees slow down sharply with the dimension."""
    return 1_000_000 if n_features <= 3 else 200_000 if n_features <= 8 else 50_000 if n_features <= 32 else 20_000


def fit_hdbscan(
    points: Blocks[Block], n_rows: int, metric: Metric, n_features: int, params: HdbscanParams
) -> HdbscanResult:
    """Fit HDBSCAN to a uniform sample of the points, which may be all of them, and label every row.

    `points` are the rows after `Metric.embed`, and `n_features` is the number of columns before it. `n_rows` counts
    the rows that take part.
    """
    n_coordinates = metric.n_coordinates(n_features)
    n_sampled = min(params.sample_size or default_sample_size(n_coordinates), n_rows)
    rows_per_sample = n_rows / n_sampled  # the rows that one fitted row stands for
    min_cluster_size = params.min_cluster_size or max(5, round(5 * rows_per_sample), round(n_rows / 100))
    min_samples = params.min_samples or min(
        min_cluster_size, max(2, round(rows_per_sample * np.clip(n_sampled**0.5 / 6, 5, 25)))
    )
    lower_bound = 1 if n_sampled == n_rows else _MIN_SAMPLED_NEIGHBORS
    sample_cluster_size, n_neighbors = (
        max(round(value / rows_per_sample), lower_bound) for value in (min_cluster_size, min_samples)
    )
    _check_limits(n_sampled, n_coordinates, n_neighbors)
    sample = uniform_sample(points, n_sampled, params.seed, n_rows)
    rows = metric.snap(sample.rows)
    radius = replace(typical_radius(rows, 2.0), zero_is_noise=metric.zero_is_noise)
    selection = params.selection | {
        "max_cluster_size": (params.selection.get("max_cluster_size") or np.inf) / rows_per_sample
    }
    sample_labels, probabilities, core_distances, on_lattice = _cluster_sample(
        rows, radius.minkowski.scale, sample_cluster_size, n_neighbors, selection, bridge_lattice=not params.min_samples
    )
    n_clusters = int(sample_labels.max()) + 1
    # A row belongs to its nearest fitted row's cluster, if it is no farther than that cluster's rows are apart.
    cluster_radii = np.zeros(n_clusters + 1)
    np.maximum.at(cluster_radii, sample_labels, core_distances + metric.resolution)
    nearest = (
        NearestLabelIndex.of(sample.rows, np.arange(len(sample_labels)), radius, cluster_radii[sample_labels])
        .predict_blocks(points)
        .persist_if_fits(4)
    )
    sample_labels = np.append(sample_labels, NOISE)
    cluster_ids = ids_by_size(cluster_mass(points, nearest.map(relabel, sample_labels), n_clusters))
    label_index = NearestLabelIndex.of(
        sample.rows,
        cluster_ids[sample_labels[:-1]],
        radius,
        np.append(cluster_radii[np.argsort(cluster_ids[:-1])], 0.0),
    )
    note = f"HDBSCAN was fitted on a sample of {n_sampled:,} rows; every row takes the label of the nearest of them."
    return HdbscanResult(
        label_index,
        nearest.map(relabel, cluster_ids[sample_labels]),
        nearest.map(relabel, np.append(probabilities, 0.0)),
        n_clusters,
        {"min_cluster_size": min_cluster_size, "min_samples": min_samples, "sample": n_sampled},
        (note,) if n_sampled < n_rows else (),
        on_lattice,
    )


def _check_limits(n_sampled: int, n_features: int, n_neighbors: int) -> None:
    if n_sampled < max(2, n_neighbors):
        raise InputError(
            f"HDBSCAN needs at least {max(2, n_neighbors):,} rows, but n_samples={n_sampled}. Lower min_samples."
        )
    if n_sampled * n_features > _MAX_VALUES or n_sampled * n_neighbors > _MAX_NEIGHBORS:
        max_rows = min(_MAX_VALUES // n_features, _MAX_NEIGHBORS // n_neighbors)
        raise InputError(
            f"With these columns and min_samples, HDBSCAN fits up to {max_rows:,} rows. Give a smaller sample."
        )


def _cluster_sample(
    rows: Array, scale: float, min_cluster_size: int, n_neighbors: int, selection: dict[str, Any], bridge_lattice: bool
) -> tuple[Array, Array, Array, bool]:
    """Run HDBSCAN on rows in memory, which are centred and multiplied by `scale` to suit float32.

    Returns
    -------
    labels, probabilities, core_distances : (n_rows,) arrays
    on_lattice : bool
        Whether rows one lattice step apart were held together. That is tried only with `bridge_lattice`.
    """
    centred = (rows - np.median(rows[:: max(1, len(rows) // 1000)], axis=0)) * scale
    rows32 = centred.clip(-_MAX_COORDINATE, _MAX_COORDINATE, out=centred).astype(np.float32, order="C")
    epsilon = float(selection.get("cluster_selection_epsilon", 0.0)) * scale
    options = selection | {"cluster_selection_epsilon": epsilon, "min_cluster_size": max(min_cluster_size, 2)}
    first_copies = first_occurrences(rows32)
    with _library_lock:
        edges, kth_neighbors = _spanning_tree(rows32, first_copies, n_neighbors)
        core_distances = np.linalg.norm(rows - rows[kth_neighbors], axis=1)
        median_core = float(np.median(core_distances))
        if bridge_lattice and (
            lattice := find_lattice(rows[:: -(-len(rows) // _LATTICE_ROWS)], 2.0, median_core, median_core)
        ):
            labels, probabilities = _select_clusters(
                _collapse_short_edges(edges, lattice.link_distance * scale), first_copies, options
            )
            if labels.max() > 0:
                return labels, probabilities, np.maximum(core_distances, lattice.link_distance), True
        return *_select_clusters(_collapse_short_edges(edges, 0.0), first_copies, options), core_distances, False


def _spanning_tree(rows: Array, first_copies: Array, n_neighbors: int) -> tuple[Array, Array]:
    """Build the minimum spanning tree by mutual reachability distance.

    Returns
    -------
    edges : (n_rows - 1, 3) float
        Two rows and the length of the edge between them.
    kth_neighbors : (n_rows,) int
        The last of each row's neighbours, which sets its core distance.
    """
    # The library's top-level API approximates above 30 columns, and breaks ties by the number of threads.
    from fast_hdbscan.boruvka import parallel_boruvka
    from fast_hdbscan.numba_kdtree import build_kdtree

    n_others = max(n_neighbors - 1, 1)  # it does not count the row itself
    # Its search is quadratic in a row's copies. Those beyond one neighbourhood change no distance, and join later.
    order = np.argsort(first_copies, kind="stable")
    is_spare = np.zeros(len(rows), bool)
    is_spare[order[n_others + 1 :]] = first_copies[order[n_others + 1 :]] == first_copies[order[: -n_others - 1]]
    kept, spare = np.flatnonzero(~is_spare), np.flatnonzero(is_spare)
    tree = build_kdtree(rows[kept])
    edges, nearest, _ = parallel_boruvka(tree, _NOMINAL_THREADS, n_others, np.empty(1, np.float32), True)
    edges[:, :2] = kept[edges[:, :2].astype(np.intp)]
    kth_neighbors = first_copies.copy()
    kth_neighbors[kept] = kept[nearest[:, -1]]
    return np.vstack((edges, np.column_stack((first_copies[spare], spare, np.zeros(len(spare)))))), kth_neighbors


def _collapse_short_edges(edges: Array, length: float) -> Array:
    """Replace each subtree of edges no longer than `length` with a star, which no cut can split in halves."""
    if not (short := edges[:, 2] <= length).any():
        return edges
    groups = connected_components(len(edges) + 1, edges[short, :2])
    hubs = np.unique(groups, return_index=True)[1][groups]
    others = np.flatnonzero(hubs != np.arange(len(hubs)))
    return np.vstack((edges[~short], np.column_stack((hubs[others], others, np.full(len(others), length)))))


def _select_clusters(edges: Array, first_copies: Array, options: dict[str, Any]) -> tuple[Array, Array]:
    """Select clusters from the spanning tree, and return each row's label and probability.

    `first_copies` is `(n_rows,)`: the index of the first row that equals each.
    """
    from fast_hdbscan.hdbscan import clusters_from_spanning_tree

    labels, probabilities, _, condensed, _ = clusters_from_spanning_tree(edges, **options)
    if labels.max() < 0 and options.get("allow_single_cluster") and options["cluster_selection_method"] == "eom":
        # The library passes over a root that never splits. As in scikit-learn, it keeps the rows that leave it last.
        is_row, densities = condensed.child < len(labels), np.zeros(len(labels))
        densities[condensed.child[is_row]] = condensed.lambda_val[is_row]
        epsilon, peak = options["cluster_selection_epsilon"], densities.max()
        labels = np.where(densities >= (1 / epsilon if epsilon else peak), 0, NOISE)
        probabilities = np.divide(densities, peak, out=np.ones(len(labels)), where=densities < peak) * (labels == 0)
    # Among equal edges, copies can fall on different sides of a cut. They all follow their strongest member.
    probabilities = np.nan_to_num(probabilities.astype(np.float64), nan=1.0)
    if len(copies := np.flatnonzero(first_copies != np.arange(len(first_copies)))):
        members = np.union1d(copies, first_copies[copies])
        ranked = members[np.lexsort((-probabilities[members], labels[members] < 0, first_copies[members]))]
        strongest = ranked[np.searchsorted(first_copies[ranked], first_copies[members])]
        labels[members], probabilities[members] = labels[strongest], probabilities[strongest]
        labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
    return labels.astype(np.int32), probabilities

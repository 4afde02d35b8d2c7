"""The entry point of HDBSCAN: fit all rows or a sample. Any other row takes the label of the nearest fitted one."""

from dataclasses import dataclass, field, replace

import numpy as np

from shoalwork.algorithms.cluster.dbscan.choose_eps import weight_of_rows
from shoalwork.algorithms.cluster.hdbscan.selection import SelectionParams, select_clusters
from shoalwork.algorithms.cluster.hdbscan.spanning_tree import SpanningTree, spanning_tree
from shoalwork.algorithms.cluster.labels import NOISE, cluster_mass, ids_by_size, relabel
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.neighbors.k_distances import typical_radius
from shoalwork.algorithms.neighbors.label_index import NearestLabelIndex, Shard
from shoalwork.algorithms.neighbors.lattice import find_lattice
from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.algorithms.stats.duplicates import first_occurrences
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.condensed_tree import condense
from shoalwork.kernels.kdtree.tree import KDTree, build_tree
from shoalwork.kernels.simd.vectors import PACKET_LANES

_MAX_VALUES = 2**26
_MAX_NEIGHBORS = 2**30
_MIN_SAMPLED_NEIGHBORS = 5
_LATTICE_ROWS = 2**15
_ROUNDING = 1 - 1e-9  # so that ten weights of 0.1 reach 1
# By the most coordinates: the rows that are all fitted, and the sample from more. Trees slow down with the dimension.
_DEFAULT_SIZES = {2: (25_000_000, 2_000_000), 3: (5_000_000, 1_000_000), 8: (500_000, 200_000), 32: (50_000, 50_000)}
_DEFAULT_WIDE_SIZES = 25_000, 20_000


@dataclass(frozen=True)
class HdbscanParams:
    """The parameters as the user gave them. Those that are None are chosen from the data.

    `min_cluster_size` and `min_samples` are weights in the whole table, and are scaled down for a sample.
    """

    min_cluster_size: float | None
    min_samples: float | None
    sample_size: int | None
    seed: int
    selection: SelectionParams = field(default_factory=SelectionParams)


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
    chosen: dict[str, float]
    """The values that were used for "min_cluster_size", "min_samples" and "sample"."""
    approximations: tuple[str, ...]
    """Sentences that tell the user which shortcuts were taken."""
    on_lattice: bool
    """Whether rows one lattice step apart were held together, which is done only if `min_samples` is left open."""


@dataclass(frozen=True)
class _Sample:
    """The distinct rows that are fitted."""

    tree: KDTree
    radius: Radius
    n_rows: int
    """The number of rows that were drawn, copies included."""
    weights: Array
    """`(n_points,)`, in the tree's order: the total over each point's copies."""
    points_of_rows: Array | None
    """For each row of the table its point, or -1 if it gets no label. None if some other row was not fitted."""


def fit_hdbscan(
    points: Blocks[Block], stats: ColumnStats, metric: Metric, n_features: int, params: HdbscanParams
) -> HdbscanResult:
    """Fit HDBSCAN to a uniform sample of the points, which may be all of them, and label every row.

    `points` are the rows after `Metric.embed`, and `n_features` is the number of columns before it. Of `stats`, only
    the number of rows and their weight are used.
    """
    n_coordinates = metric.n_coordinates(n_features)
    n_sampled = min(params.sample_size or _default_sample_size(stats.n_rows, n_coordinates), stats.n_rows)
    share = n_sampled / stats.n_rows
    min_cluster_size = params.min_cluster_size or weight_of_rows(
        max(round(5 / share), round(stats.n_rows / 100)), stats
    )
    min_samples = params.min_samples or min(
        min_cluster_size, weight_of_rows(round(np.clip(n_sampled**0.5 / 6, 5, 25) / share), stats)
    )
    cluster_weight, core_weight = (
        weight
        if share == 1
        else stats.mean_weight * max(round(weight * share / stats.mean_weight), _MIN_SAMPLED_NEIGHBORS)
        for weight in (min_cluster_size, min_samples)
    )
    if stats.mean_weight != 1 and min_samples * _ROUNDING > stats.total_weight:
        raise InputError(
            f"min_samples is a total weight, and {min_samples:g} is more than all the weights' {stats.total_weight:g}. "
            "Lower it, or scale the weights so that their mean is 1."
        )
    _check_limits(n_sampled, n_coordinates, core_weight / stats.mean_weight)
    sample = _draw_sample(points, stats.n_rows, n_sampled, metric, params.seed)
    # Among uneven weights, a neighbourhood holds many light rows.
    typical_weight = np.median(sample.weights[:: -(-len(sample.weights) // _LATTICE_ROWS)])
    _check_limits(n_sampled, n_coordinates, min(core_weight / typical_weight, n_sampled))
    if cluster_weight == stats.mean_weight == 1:
        cluster_weight = 2
    selection = replace(params.selection, max_cluster_size=params.selection.max_cluster_size * share)
    point_labels, point_probabilities, cores, on_lattice = _cluster_sample(
        sample, cluster_weight, core_weight, selection, bridge_lattice=not params.min_samples
    )
    n_clusters = int(point_labels.max()) + 1
    # A row belongs to its nearest fitted row's cluster, if it is no farther than that cluster's rows are apart.
    cluster_radii = np.zeros(n_clusters + 1)
    np.maximum.at(cluster_radii, point_labels, cores)
    cluster_radii += metric.resolution * n_coordinates**0.5
    labels, probabilities = _values_of_rows(points, sample, cluster_radii, point_labels, point_probabilities)
    cluster_ids = ids_by_size(cluster_mass(points, labels, n_clusters))
    radii = np.append(cluster_radii[np.argsort(cluster_ids[:-1])], 0.0)
    note = f"HDBSCAN was fitted on a sample of {n_sampled:,} rows; every row takes the label of the nearest of them."
    return HdbscanResult(
        NearestLabelIndex.of_shard(Shard(sample.tree, cluster_ids[point_labels]), sample.radius, radii),
        labels.map(relabel, cluster_ids),
        probabilities,
        n_clusters,
        {"min_cluster_size": min_cluster_size, "min_samples": min_samples, "sample": n_sampled},
        (note,) if share < 1 else (),
        on_lattice,
    )


def _default_sample_size(n_rows: int, n_coordinates: int) -> int:
    most, sampled = next((sizes for n, sizes in _DEFAULT_SIZES.items() if n_coordinates <= n), _DEFAULT_WIDE_SIZES)
    return n_rows if n_rows <= most and n_rows * n_coordinates <= _MAX_VALUES else sampled


def _check_limits(n_sampled: int, n_features: int, n_neighbors: float) -> None:
    if n_sampled < max(2, n_neighbors * _ROUNDING):
        raise InputError(
            f"HDBSCAN needs at least {max(2, n_neighbors):,.0f} rows, but n_samples={n_sampled}. Lower min_samples."
        )
    if n_sampled * n_features > _MAX_VALUES or n_sampled * n_neighbors > _MAX_NEIGHBORS:
        max_rows = int(min(_MAX_VALUES / n_features, _MAX_NEIGHBORS / n_neighbors))
        raise InputError(
            f"With these columns and min_samples, HDBSCAN fits up to {max_rows:,} rows. Give a smaller sample."
        )


def _draw_sample(points: Blocks[Block], n_rows: int, n_sampled: int, metric: Metric, seed: int) -> _Sample:
    drawn = uniform_sample(points, n_sampled, seed, n_rows)
    rows, weights, positions = metric.snap(drawn.rows), drawn.weights, drawn.positions
    del drawn
    firsts = first_occurrences(rows)
    distinct = np.flatnonzero(firsts == np.arange(len(rows)))
    radius = replace(typical_radius(rows, 2.0), zero_is_noise=metric.zero_is_noise)
    tree = build_tree(rows if len(distinct) == len(rows) else rows[distinct], radius.minkowski.scale, PACKET_LANES)
    sampled_points = np.empty(len(rows), np.int32)
    sampled_points[distinct[tree.order]] = np.arange(len(distinct), dtype=np.int32)
    sampled_points, points_of_rows = sampled_points.take(firsts), None
    if n_sampled == points.n_rows or (n_sampled == n_rows and not any(points.map(_has_weightless_rows).collect())):
        points_of_rows = np.full(points.n_rows, -1, np.int32)
        points_of_rows[positions] = sampled_points
    return _Sample(tree, radius, n_sampled, np.bincount(sampled_points, weights), points_of_rows)


def _has_weightless_rows(block: Block) -> bool:
    """Whether any row is to be labelled, although it takes no part in the fit."""
    return bool(np.any((block.weights_or_ones() == 0) & (True if block.valid is None else block.valid)))


def _cluster_sample(
    sample: _Sample, cluster_weight: float, core_weight: float, selection: SelectionParams, bridge_lattice: bool
) -> tuple[Array, Array, Array, bool]:
    """Run HDBSCAN on the sample.

    Returns
    -------
    labels, probabilities, core_distances : (n_points,) arrays
    on_lattice : bool
        Whether rows one lattice step apart were held together. That is tried only with `bridge_lattice`.
    """
    cluster_weight, core_weight = (
        _ROUNDING * min(each, sample.weights.sum()) for each in (cluster_weight, core_weight)
    )

    def select(tree: SpanningTree) -> tuple[Array, Array, Array]:
        hierarchy = condense(tree.ends, tree.lengths, tree.cores, sample.weights, cluster_weight)
        return *select_clusters(hierarchy, selection), tree.cores

    tree = spanning_tree(sample.tree, sample.weights, core_weight)
    if bridge_lattice and (step := _lattice_step(sample, tree.cores)):
        bridged = select(SpanningTree(tree.ends, np.maximum(tree.lengths, step), np.maximum(tree.cores, step)))
        if bridged[0].max() > 0:
            return *bridged, True
    return *select(tree), False


def _lattice_step(sample: _Sample, cores: Array) -> float | None:
    """Return a distance that just spans the steps of the lattice on which the rows lie, if they lie on one."""
    # Drawn by weight, as copies are what shows a lattice.
    cumulative = np.cumsum(sample.weights)
    n_draws = min(_LATTICE_ROWS, sample.n_rows)
    drawn = np.searchsorted(cumulative, (np.arange(n_draws) + 0.5) * (cumulative[-1] / n_draws))
    median_core = float(np.median(cores[drawn]))
    lattice = find_lattice(sample.tree.points[drawn], 2.0, median_core, median_core)
    return lattice.link_distance if lattice else None


def _values_of_rows(
    points: Blocks[Block], sample: _Sample, cluster_radii: Array, labels: Array, probabilities: Array
) -> tuple[Blocks[Array], Blocks[Array]]:
    """Give each row the label and probability of its own point, or else of the nearest within its cluster's radius."""
    tables = np.append(labels, np.int32(NOISE)), np.append(probabilities, 0.0)
    if sample.points_of_rows is None:
        shard = Shard(sample.tree, np.arange(len(labels), dtype=np.int32))
        index = NearestLabelIndex.of_shard(shard, sample.radius, cluster_radii[labels])
        nearest = index.predict_blocks(points).persist_if_fits(4)
        return nearest.map(relabel, tables[0]), nearest.map(relabel, tables[1])
    row_labels, row_probabilities = (
        points.from_values(np.split(table[sample.points_of_rows], points.starts[1:])).with_sizes(points.sizes)
        for table in tables
    )
    return row_labels.persist(), row_probabilities

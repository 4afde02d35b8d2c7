"""The entry point of graph clustering: from a table to prototypes that label any row."""

import math
from dataclasses import dataclass, replace

import numpy as np

from shoalwork.algorithms.cluster.graph import MAX_CLUSTERS, MAX_SAMPLE
from shoalwork.algorithms.cluster.graph.labeller import NearestPrototype
from shoalwork.algorithms.cluster.graph.levels import Levels
from shoalwork.algorithms.cluster.graph.neighbor_graph import NeighborGraph, neighbors_vote
from shoalwork.algorithms.cluster.graph.significance import has_real_groups
from shoalwork.algorithms.cluster.kmeans.fit import check_cluster_count
from shoalwork.algorithms.decomposition.pca.fit import fit_pca
from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.metrics.agreement import Contingency
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.metrics.stability import Stability
from shoalwork.algorithms.sampling.coreset import Coreset, CoresetReference, run_on_weighted_sample
from shoalwork.algorithms.stats.duplicates import distinct_rows, first_occurrences
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.engine.sizes import SizedByFields
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.groups import group_sums

MAX_AXES = 64
"""Wider rows are projected. On text and images, the later axes add more noise to distances than signal."""
_SAMPLE_ROWS, _MIN_SAMPLE_ROWS, _ROWS_PER_CLUSTER = 20_000, 4000, 25
_SAMPLE_VALUES, _MAX_SAMPLE_VALUES = 2**24, 2**27
_PROTOTYPES_RANGE, _LABELLING_PRODUCTS = (256, 2048), 8e10
_MAX_ROWS_AS_GROUPS, _MIN_COPIES = 64, 4
_LEVEL_RATIO = 2
_LOOSE_RESOLUTION = 0.02
_THIN_DIMENSION, _UNARBITRARY_JACCARD = 3, 0.85
_CONVINCING_EVIDENCE, _FIRM_STABILITY = 0.42, 0.95
_EXAMPLE_ROWS, _EXAMPLE_VALUES = 6000, 2**22
_ROUNDING = 2.0**-20


@dataclass(frozen=True)
class GraphParams:
    """The parameters as the user gave them. With neither `n_clusters` nor `resolution`, the level is chosen."""

    metric: Metric
    seed: int
    n_clusters: int | None = None
    resolution: float | None = None
    sample_size: int | None = None


@dataclass(frozen=True)
class GraphResult(SizedByFields):
    """The clusters of a sample's graph, not yet numbered by size."""

    labeller: NearestPrototype
    n_sampled: int
    has_real_groups: bool | None
    """False if the level was left open and structureless rows would do as well. There is then one cluster."""
    stability: Stability | None
    curves: dict[str, Array]
    """The `counts` that were scored and their `evidence`, if the level was chosen."""
    examples: Array
    """`(n_examples, n_features)`: a few thousand of the distinct rows, to compare other methods on."""
    example_labels: Array

    @property
    def n_clusters(self) -> int:
        return int(self.labeller.cluster_ids[0].max()) + 1

    @property
    def is_convincing(self) -> bool:
        """Whether the level was chosen, and on more evidence than one continuous mass of rows usually gives."""
        return bool(self.curves) and bool(self.curves["evidence"].max() >= _CONVINCING_EVIDENCE)

    @property
    def is_firm(self) -> bool:
        """Whether refits find nearly the same clusters."""
        return self.stability is not None and self.stability.overall >= _FIRM_STABILITY

    def stability_in_order_of(self, labeller: NearestPrototype) -> Stability | None:
        """`stability`, with the clusters as the renumbered `labeller` has them."""
        old_ids = np.empty(self.n_clusters, int)
        old_ids[labeller.cluster_ids[0]] = self.labeller.cluster_ids[0]
        return self.stability and replace(self.stability, by_cluster=self.stability.by_cluster[old_ids])


def fit_graph(blocks: Blocks[Block], reference: CoresetReference, params: GraphParams) -> GraphResult:
    """Cluster a sample of the rows, drawn in proportion to their weights, on one worker. This takes one pass.

    `blocks` has finite rows, after the metric's `centre_steps`.
    """
    n_draws = _sample_size(reference.n_rows, reference.centres.shape[1], params)
    rng = np.random.default_rng(params.seed)
    return run_on_weighted_sample(blocks, reference, n_draws, rng, _fit_sample, params, reference.n_rows)


def holds_real_groups(rows: Array, seed: int) -> bool:
    """Whether a few thousand rows in memory, which may be wide or repeated, hold real groups."""
    rng = np.random.default_rng(seed)
    return len(rows) > 1 and has_real_groups(_projected(rng.permutation(distinct_rows(rows)[0]))[1], rng)


def _sample_size(n_rows: int, n_features: int, params: GraphParams) -> float:
    """Return how many rows to draw, or infinity for all. Raise `InputError` past a limit."""
    if (params.n_clusters or 0) > MAX_CLUSTERS:
        raise InputError(f"Graph clustering finds up to {MAX_CLUSTERS:,} clusters. For more, use k-means.")
    check_cluster_count(params.n_clusters or 1, min(n_rows, params.sample_size or n_rows))
    if params.sample_size:
        if min(params.sample_size, n_rows) > (limit := min(MAX_SAMPLE, _MAX_SAMPLE_VALUES // n_features)):
            raise InputError(f"With these columns, the graph holds up to {limit:,} rows. Give a smaller sample.")
        return math.inf if n_rows <= params.sample_size else params.sample_size
    size = max(min(_SAMPLE_ROWS, _SAMPLE_VALUES // n_features), _MIN_SAMPLE_ROWS)
    size = max(size, _ROWS_PER_CLUSTER * (params.n_clusters or 0))
    return math.inf if n_rows <= 1.25 * size else size


def _fit_sample(coreset: Coreset, rng: np.random.Generator, params: GraphParams, n_rows: int) -> GraphResult:
    if not coreset.n_rows:
        raise InputError("The sample happens to hold no row. Give a larger one.")
    # Copies would be each other's only neighbours. Multiples of a row differ by rounding once they have unit length.
    firsts = first_occurrences(np.round(coreset.rows / _ROUNDING) if params.metric.resolution else coreset.rows)
    is_first = firsts == np.arange(coreset.n_rows)
    rows, mass = coreset.rows[is_first], np.bincount(firsts, coreset.importance_weights, coreset.n_rows)[is_first]
    projection, points = _projected(rows)
    is_open = params.n_clusters is None and params.resolution is None
    affordable = int(np.clip(_LABELLING_PRODUCTS / (n_rows * points.shape[1]), *_PROTOTYPES_RANGE))
    is_real, stability, curves = None, None, {}
    if len(rows) <= (params.n_clusters or 1) or (is_open and not (is_real := has_real_groups(points, rng))):
        if is_open and len(rows) > 1 and _are_few_values(firsts):
            is_real = None
        parts = np.zeros(len(rows), int) if is_real is False else np.arange(len(rows))
        labels = np.array([parts] * 3)
    else:
        levels = Levels.of(NeighborGraph.of(points), rng, params.n_clusters or 1, params.resolution or 0.0)
        labels = _nested_labels(levels, params, rng)
        parts = np.arange(len(rows)) if len(rows) <= affordable else levels.tree.cut(affordable)[levels.tree.leaves]
        stability = levels.stability(labels[0])
        curves = {"counts": levels.counts, "evidence": levels.scores} if is_open else {}
    labeller = NearestPrototype(
        projection.mean, projection.matrix, *_prototypes(points, mass, parts, labels, affordable)
    )
    examples = slice(min(_EXAMPLE_ROWS, _EXAMPLE_VALUES // rows.shape[1]))
    return GraphResult(labeller, coreset.n_rows, is_real, stability, curves, rows[examples].copy(), labels[0, examples])


def _are_few_values(firsts: Array) -> bool:
    """Whether the rows are copies of so few that each is a group. `firsts` is as from `first_occurrences`."""
    return len(np.unique(firsts)) <= min(_MAX_ROWS_AS_GROUPS, len(firsts) / _MIN_COPIES)


def _projected(rows: Array) -> tuple[Projection, Array]:
    """Return the projection onto MAX_AXES principal axes, and the rows after it. Narrow or few rows get no axes."""
    n_features = rows.shape[1]
    if min(rows.shape) <= MAX_AXES:
        return Projection(np.zeros(n_features), np.zeros((n_features, 0))), rows
    projection = fit_pca(from_numpy(rows), n_features, MAX_AXES).projection(False)
    return projection, projection.apply(rows)


def _nested_labels(levels: Levels, params: GraphParams, rng: np.random.Generator) -> Array:
    """Return `(3, n_rows)`: the rows' clusters, the coarser ones that hold those, and the finer ones within them."""
    tree = levels.tree
    if params.n_clusters:
        clusters = levels.exactly(params.n_clusters)
    elif params.resolution:
        clusters = tree.cut(tree.n_clusters_at(params.resolution))
    else:
        clusters = _with_plain_parts_whole(levels.likeliest(), levels, rng)
    voted = neighbors_vote(levels.graph.adjacency, clusters[tree.leaves], keep_all=bool(params.n_clusters))
    labels = _compact(voted)
    coarse_count, fine_count = levels.counts_around(np.bincount(labels), _LEVEL_RATIO)
    coarse = _compact(Contingency.of(labels, tree.cut(coarse_count)[tree.leaves]).majorities())[labels]
    fine = _compact(labels * tree.n_leaves + tree.cut(fine_count)[tree.leaves])
    return np.array([labels, coarse, _without_slivers(fine, labels, voted == clusters[tree.leaves], levels.graph.rows)])


def _with_plain_parts_whole(clusters: Array, levels: Levels, rng: np.random.Generator) -> Array:
    """Of the parts that hardly any link joins, make each one cluster unless it holds real groups of its own.

    One level for all would cut a large plain group into pieces of the size of a small one.
    """
    tree = levels.tree
    parts = tree.cut(tree.n_clusters_at(_LOOSE_RESOLUTION))
    part_of_cluster = Contingency.of(clusters, parts, tree.sizes).majorities()
    new_ids = np.arange(len(part_of_cluster))
    # A curve or a sheet is cheaper to cut than structureless rows are, but refits cut it in other places.
    is_thin = levels.graph.intrinsic_dimension < _THIN_DIMENSION
    stabilities = levels.stability(clusters[tree.leaves]).by_cluster[clusters[tree.leaves]] if is_thin else np.empty(0)
    for part in np.flatnonzero(np.bincount(part_of_cluster) > 1) if parts.any() else ():
        members = np.flatnonzero(part_of_cluster == part)
        is_inside = np.isin(clusters, members)[tree.leaves]
        is_arbitrary = is_thin and np.nanmean(stabilities[is_inside]) < _UNARBITRARY_JACCARD
        if is_arbitrary or not has_real_groups(levels.graph.rows[is_inside], rng):
            new_ids[members] = members[0]
    return _compact(new_ids)[clusters]


def _without_slivers(fine: Array, labels: Array, has_stayed: Array, rows: Array) -> Array:
    """Put the rows that the vote moved into the nearest fine cluster of their new cluster, and not into their own."""
    fine = fine.copy()
    for cluster in np.intersect1d(labels[~has_stayed], labels[has_stayed]):
        settled, moved = (np.flatnonzero((labels == cluster) & mask) for mask in (has_stayed, ~has_stayed))
        ids, members = np.unique(fine[settled], return_inverse=True)
        means = group_sums(rows[settled], None, members, len(ids)) / np.bincount(members)[:, None]
        fine[moved] = ids[squared_distances(rows[moved], means).argmin(axis=0)]
    return _compact(fine)


def _prototypes(points: Array, mass: Array, parts: Array, labels: Array, affordable: int) -> tuple[Array, Array]:
    """Return the mean of each part's rows in each fine cluster, and those means' `(3, n_prototypes)` labels.

    Only the `affordable` heaviest are kept, and the heaviest of each fine cluster.
    """
    keys = parts.astype(np.int64) * len(parts) + labels[-1]
    _, firsts, cells = np.unique(keys, return_index=True, return_inverse=True)
    cell_mass = np.bincount(cells, mass)
    by_mass = np.argsort(-cell_mass, kind="stable")
    kept = np.union1d(by_mass[:affordable], by_mass[np.unique(labels[-1, firsts[by_mass]], return_index=True)[1]])
    means = group_sums(points, mass, cells, len(firsts))[kept] / cell_mass[kept, None]
    return means, labels[:, firsts[kept]].astype(np.int32)


def _compact(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1]

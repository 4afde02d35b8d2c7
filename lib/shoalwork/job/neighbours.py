"""The clustering stage for the methods that work on distances between rows."""

from operator import itemgetter

import numpy as np

from shoalwork.algorithms.cluster.agglomerative import cut_hierarchy, fit_hierarchy
from shoalwork.algorithms.cluster.choose_k import choose_k_for_hierarchy
from shoalwork.algorithms.cluster.dbscan.fit import DbscanParams, fit_dbscan, plan_dbscan
from shoalwork.algorithms.cluster.hdbscan import HdbscanParams, fit_hdbscan
from shoalwork.algorithms.lengths import EARTH_METRES
from shoalwork.algorithms.metrics.dispersion import cluster_dispersion
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import Progress
from shoalwork.errors import listing
from shoalwork.job.centres import directed_rows, warn_if_fewer
from shoalwork.job.config.resolution import cluster_range, length_of
from shoalwork.job.config.settings import Settings
from shoalwork.job.stages.cluster import ClusterResult
from shoalwork.job.stages.preprocess import Preprocessing
from shoalwork.job.stages.read import FeatureTable
from shoalwork.report.text import number


def cluster_by_dbscan(
    rows: FeatureTable, preprocessing: Preprocessing, settings: Settings, progress: Progress
) -> ClusterResult:
    eps = length_of(settings, "eps")
    # Exact DBSCAN regroups the rows at once, and needs the memory that keeping them would take.
    points, stats = _points(rows, preprocessing, progress, keep=eps is None)
    params = DbscanParams(preprocessing.metric, eps, settings.min_samples, _sample(settings), settings.seed)
    plan = plan_dbscan(points, stats, preprocessing.n_features, params)
    shown = f"{plan.eps * EARTH_METRES / 1e3:.12g}km" if settings.metric == "haversine" else plan.eps
    meaning = _in_own_units(rows, preprocessing, plan.eps)
    origin = ", chosen from the data" * (eps is None)
    progress.note(f"eps is {shown}{origin}: {meaning}. min_samples is {plan.min_samples:,}.")
    if plan.sample < stats.n_rows and settings.sample is None:
        progress.warn(f"Exact DBSCAN would take long, so it is fitted on {plan.sample:,} rows. --sample all insists.")
    fit = fit_dbscan(points, stats, preprocessing.n_features, params, plan, by_size=True)
    chosen = {"eps": shown, "min_samples": plan.min_samples, "sample": _shown_sample(plan.sample, stats)}
    labels, facts = fit.labels_and_cores.map(itemgetter(0)).persist(), {"eps_in_own_units": meaning}
    details = {"k_distances": plan.choice.k_distances, "eps": np.array(plan.eps)} if plan.choice else {}
    dispersion = cluster_dispersion(points, labels, fit.n_clusters)
    return ClusterResult(fit.label_index, labels, dispersion, chosen, facts, fit.approximations, details)


def cluster_by_hdbscan(
    rows: FeatureTable, preprocessing: Preprocessing, settings: Settings, progress: Progress
) -> ClusterResult:
    min_samples = None if settings.min_samples is None else int(settings.min_samples)
    params = HdbscanParams(settings.min_cluster_size, min_samples, _sample(settings), settings.seed)
    points, stats = _points(rows, preprocessing, progress)
    fit = fit_hdbscan(points, stats.n_rows, preprocessing.metric, preprocessing.n_features, params)
    progress.note("min_cluster_size is {min_cluster_size:,} and min_samples is {min_samples:,}.".format(**fit.chosen))
    chosen = fit.chosen | {"sample": _shown_sample(fit.chosen["sample"], stats)}
    if fit.on_lattice:
        progress.note("The values lie on a lattice, so rows that are one step apart stay together.")
        del chosen["min_samples"]  # given, it would not repeat this run
    return ClusterResult(
        fit.label_index,
        fit.labels,
        cluster_dispersion(points, fit.labels, fit.n_clusters),
        chosen,
        {},
        fit.approximations,
    )


def cluster_by_hierarchy(
    rows: FeatureTable, preprocessing: Preprocessing, settings: Settings, progress: Progress
) -> ClusterResult:
    points, stats = _points(rows, preprocessing, progress)
    metric, span = preprocessing.metric, cluster_range(settings)
    n_clusters, choice = span[0] if span else int(settings.clusters or 1), None
    tree = fit_hierarchy(points, stats, metric, str(settings.linkage), n_clusters, _sample(settings), settings.seed)
    chosen = {"sample": settings.sample or "all"}
    if height := length_of(settings, "distance_threshold"):
        n_clusters = tree.clusters_below(height)
    elif span:
        choice = choose_k_for_hierarchy(tree, metric, *span, settings.seed)
        progress.note(f"k is {choice.k}, because {choice.reason}.")
        chosen["clusters"] = n_clusters = choice.k
    if stats.n_rows < rows.stats.n_rows:  # rows of zeros get a label too, so they count in sizes and scores
        points = rows.raw.then(*preprocessing.steps, metric)
    flat = cut_hierarchy(tree, points, n_clusters)
    if not height:
        warn_if_fewer(flat.n_clusters, n_clusters, progress)
    details = {"linkage": tree.linkage_matrix} | (
        {"leaf_clusters": flat.leaf_clusters} if tree.merges[:, 2].any() else {}
    )
    dispersion = cluster_dispersion(points, flat.labels, int(flat.leaf_clusters.max()) + 1)
    return ClusterResult(flat.labeller, flat.labels, dispersion, chosen, {}, tree.approximations, details).with_choice(
        choice
    )


def _points(
    rows: FeatureTable, preprocessing: Preprocessing, progress: Progress, keep: bool = True
) -> tuple[Blocks[Block], ColumnStats]:
    points = preprocessing.points(rows, keep)
    if not preprocessing.metric.by_direction:
        return points, rows.stats
    return directed_rows(points, rows, progress)


def _sample(settings: Settings) -> int | None:
    return 2**63 if settings.sample == "all" else None if settings.sample is None else int(settings.sample)


def _shown_sample(count: int, stats: ColumnStats) -> int | str:
    return count if count < stats.n_rows else "all"


def _in_own_units(rows: FeatureTable, preprocessing: Preprocessing, eps: float) -> str:
    """How far a typical row may move along one column alone and stay within `eps`."""
    metric, stats = preprocessing.metric, rows.stats
    if metric.name == "haversine":
        return f"{number(eps * EARTH_METRES / 1e3)} km along the Earth's surface"
    if metric.name == "cosine":
        return f"an angle of {number(np.degrees(np.arccos(max(1 - eps, -1))))} degrees between two rows"
    numeric = np.flatnonzero(rows.encoding.per_column(own.kind != "category" for own in rows.encoding.features))[:64]
    typical = preprocessing.typical_row(stats)
    steps = np.maximum(1e-7 * np.sqrt(stats.variance), 64 * np.spacing(np.abs(typical)))[numeric]
    moved = np.tile(typical, (1 + len(numeric), 1))
    moved[1 + np.arange(len(numeric)), numeric] += steps
    points = Block(moved).then(*preprocessing.steps).values
    lengths = np.linalg.norm(points[1:] - points[0], metric.power, axis=1)
    names = rows.encoding.column_names
    amounts = [
        f"{number(eps * step / length)} in {names[at]}"
        for at, step, length in zip(numeric, steps, lengths, strict=True)
        if length
    ]
    return f"a difference of about {listing(amounts)}, each alone" if amounts else "a distance between encoded rows"


METHODS = {"dbscan": cluster_by_dbscan, "hdbscan": cluster_by_hdbscan, "agglomerative": cluster_by_hierarchy}

"""The clustering stage for the methods that work on distances between rows."""

from operator import itemgetter

import numpy as np

from shoalwork.algorithms.column_stats import ColumnStats
from shoalwork.algorithms.density.dbscan import DbscanParams, fit_dbscan, plan_dbscan
from shoalwork.algorithms.density.hdbscan import HdbscanParams, fit_hdbscan
from shoalwork.algorithms.hierarchy import flatten, grow_hierarchy
from shoalwork.algorithms.lengths import EARTH_METRES
from shoalwork.algorithms.scores.choosing_k import choose_for_hierarchy
from shoalwork.algorithms.scores.geometry import measure
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import Progress
from shoalwork.errors import listing
from shoalwork.job.centres import directed_rows, warn_if_fewer
from shoalwork.job.clustering import Clustering
from shoalwork.job.preparing import Prepared
from shoalwork.job.reading import Rows
from shoalwork.job.rules import cluster_range, length_of
from shoalwork.job.settings import Settings
from shoalwork.report.text import number


def cluster_by_dbscan(rows: Rows, prepared: Prepared, settings: Settings, progress: Progress) -> Clustering:
    eps = length_of(settings, "eps")
    # Exact DBSCAN regroups the rows at once, and needs the memory that keeping them would take.
    points, stats = _points(rows, prepared, progress, keep=eps is None)
    params = DbscanParams(prepared.space, eps, settings.min_samples, _sample(settings), settings.seed)
    plan = plan_dbscan(points, stats, prepared.width, params)
    shown = f"{plan.eps * EARTH_METRES / 1e3:.12g}km" if settings.metric == "haversine" else plan.eps
    meaning = _in_own_units(rows, prepared, plan.eps)
    origin = ", chosen from the data" * (eps is None)
    progress.note(f"eps is {shown}{origin}: {meaning}. min_samples is {plan.min_samples:,}.")
    if plan.sample < stats.rows and settings.sample is None:
        progress.warn(f"Exact DBSCAN would take long, so it is fitted on {plan.sample:,} rows. --sample all insists.")
    fit = fit_dbscan(points, stats, prepared.width, params, plan, by_size=True)
    chosen = {"eps": shown, "min_samples": plan.min_samples, "sample": _shown_sample(plan.sample, stats)}
    labels, facts = fit.found.map(itemgetter(0)).hold(), {"eps_in_own_units": meaning}
    details = {"k_distances": plan.choice.k_distances, "eps": np.array(plan.eps)} if plan.choice else {}
    geometry = measure(points, labels, fit.clusters)
    return Clustering(fit.anchors, labels, geometry, chosen, facts, fit.approximations, details)


def cluster_by_hdbscan(rows: Rows, prepared: Prepared, settings: Settings, progress: Progress) -> Clustering:
    min_samples = None if settings.min_samples is None else int(settings.min_samples)
    params = HdbscanParams(settings.min_cluster_size, min_samples, _sample(settings), settings.seed)
    points, stats = _points(rows, prepared, progress)
    fit = fit_hdbscan(points, stats.rows, prepared.space, prepared.width, params)
    progress.note("min_cluster_size is {min_cluster_size:,} and min_samples is {min_samples:,}.".format(**fit.chosen))
    chosen = fit.chosen | {"sample": _shown_sample(fit.chosen["sample"], stats)}
    if fit.on_lattice:
        progress.note("The values lie on a lattice, so rows that are one step apart stay together.")
        del chosen["min_samples"]  # given, it would not repeat this run
    return Clustering(
        fit.anchors, fit.labels, measure(points, fit.labels, fit.clusters), chosen, {}, fit.approximations
    )


def cluster_by_hierarchy(rows: Rows, prepared: Prepared, settings: Settings, progress: Progress) -> Clustering:
    points, stats = _points(rows, prepared, progress)
    space, span = prepared.space, cluster_range(settings)
    clusters, choice = span[0] if span else int(settings.clusters or 1), None
    tree = grow_hierarchy(points, stats, space, str(settings.linkage), clusters, _sample(settings), settings.seed)
    chosen = {"sample": settings.sample or "all"}
    if height := length_of(settings, "distance_threshold"):
        clusters = tree.clusters_below(height)
    elif span:
        choice = choose_for_hierarchy(tree, space, *span, settings.seed)
        progress.note(f"k is {choice.k}, because {choice.reason}.")
        chosen["clusters"] = clusters = choice.k
    if stats.rows < rows.stats.rows:  # rows of zeros get a label too, so they count in sizes and scores
        points = rows.raw.then(*prepared.steps, space)
    flat = flatten(tree, points, clusters)
    if not height:
        warn_if_fewer(flat.clusters, clusters, progress)
    details = {"linkage": tree.matrix} | ({"leaf_clusters": flat.leaf_clusters} if tree.merges[:, 2].any() else {})
    geometry = measure(points, flat.labels, int(flat.leaf_clusters.max()) + 1)
    return Clustering(flat.labeller, flat.labels, geometry, chosen, {}, tree.approximations, details).with_choice(
        choice
    )


def _points(rows: Rows, prepared: Prepared, progress: Progress, keep: bool = True) -> tuple[Blocks[Block], ColumnStats]:
    points = prepared.points(rows, keep)
    if not prepared.space.by_direction:
        return points, rows.stats
    return directed_rows(points, rows, progress)


def _sample(settings: Settings) -> int | None:
    return 2**63 if settings.sample == "all" else None if settings.sample is None else int(settings.sample)


def _shown_sample(count: int, stats: ColumnStats) -> int | str:
    return count if count < stats.rows else "all"


def _in_own_units(rows: Rows, prepared: Prepared, eps: float) -> str:
    """How far a typical row may move along one column alone and stay within `eps`."""
    space, stats = prepared.space, rows.stats
    if space.metric == "haversine":
        return f"{number(eps * EARTH_METRES / 1e3)} km along the Earth's surface"
    if space.metric == "cosine":
        return f"an angle of {number(np.degrees(np.arccos(max(1 - eps, -1))))} degrees between two rows"
    numeric = np.flatnonzero(rows.encoding.per_column(own.kind != "category" for own in rows.encoding.features))[:64]
    typical = prepared.typical_row(stats)
    steps = np.maximum(1e-7 * np.sqrt(stats.variance), 64 * np.spacing(np.abs(typical)))[numeric]
    moved = np.tile(typical, (1 + len(numeric), 1))
    moved[1 + np.arange(len(numeric)), numeric] += steps
    points = Block(moved).then(*prepared.steps).values
    lengths = np.linalg.norm(points[1:] - points[0], space.power, axis=1)
    names = rows.encoding.column_names
    amounts = [
        f"{number(eps * step / length)} in {names[at]}"
        for at, step, length in zip(numeric, steps, lengths, strict=True)
        if length
    ]
    return f"a difference of about {listing(amounts)}, each alone" if amounts else "a distance between encoded rows"


METHODS = {"dbscan": cluster_by_dbscan, "hdbscan": cluster_by_hdbscan, "agglomerative": cluster_by_hierarchy}

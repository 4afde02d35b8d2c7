"""`--algorithm agglomerative`."""

from typing import TYPE_CHECKING, Literal

from shoalwork.errors import InputError
from shoalwork.job.methods.options import (
    CLUSTERS,
    SAMPLE,
    cluster_range,
    parse_distance,
    sample_size,
    standard_clusters,
    standard_distance,
    standard_sample,
)
from shoalwork.job.methods.record import Clusterer, Option, Options

if TYPE_CHECKING:
    from shoalwork.job.config.settings import Settings
    from shoalwork.job.methods.interface import ClusterInput, ClusterResult

_REFIT_LEAVES = 3000
LINKAGE = Option("linkage", Literal["ward", "single", "complete", "average"], "the distance between two clusters")
DISTANCE_THRESHOLD = Option("distance_threshold", float | str, "cut the hierarchy here, instead of at -k", "X")


def _validate(options: Options, settings: Settings) -> Options:
    if options["linkage"] == "ward" and settings.metric != "euclidean":
        raise InputError(
            f"--metric {settings.metric} does not apply to Ward linkage. Add --linkage average, complete or single."
        )
    if options["clusters"] is not None and options["distance_threshold"] is not None:
        raise InputError("-k and --distance-threshold are two ways to cut the hierarchy. Drop one.")
    threshold = standard_distance(DISTANCE_THRESHOLD, options["distance_threshold"], settings.resolved_metric)
    return {
        "clusters": None if threshold else standard_clusters(options["clusters"]),
        "distance_threshold": threshold,
        "sample": standard_sample(options["sample"]),
    }


def _fit(inputs: ClusterInput) -> ClusterResult:
    from shoalwork.algorithms.cluster.agglomerative import cut_hierarchy, fit_hierarchy
    from shoalwork.algorithms.cluster.choose_k import choose_k_for_hierarchy
    from shoalwork.job.methods.interface import ClusterResult

    options, metric, (points, stats) = inputs.options, inputs.metric, inputs.points()
    k_range, choice = cluster_range(options["clusters"]), None
    n_clusters = k_range[0] if k_range else int(options["clusters"] or 1)
    n_sampled = sample_size(options["sample"])
    tree = fit_hierarchy(points, stats, metric, options["linkage"], n_clusters, n_sampled, inputs.seed)
    chosen = {"sample": options["sample"] or "all"}
    if height := parse_distance(DISTANCE_THRESHOLD, options["distance_threshold"], metric):
        n_clusters = tree.n_clusters_below(height)
    elif k_range:
        choice = choose_k_for_hierarchy(tree, metric, *k_range, inputs.seed)
        inputs.progress.note(f"k is {choice.k}, because {choice.reason}.")
        chosen["clusters"] = n_clusters = choice.k
    # Degenerate rows get a label too, so they count in sizes and scores.
    if stats.n_rows < inputs.features.stats.n_rows:
        points = inputs.features.raw.then(*inputs.preprocessing.steps, metric)
    flat = cut_hierarchy(tree, points, n_clusters)
    if not height:
        inputs.warn_if_fewer(flat.n_clusters, n_clusters)
    leaves = {"leaf_clusters": flat.leaf_clusters} if tree.merges[:, 2].any() else {}
    result = ClusterResult.of_labels(
        flat.labeller,
        points,
        flat.labels,
        int(flat.leaf_clusters.max()) + 1,
        chosen=chosen,
        approximations=tree.approximations,
        details={"linkage": tree.linkage_matrix} | leaves,
    )
    return result.with_k_choice(choice.reason, choice.curves) if choice else result


def _refit_options(options: Options, fraction: float, n_clusters: int) -> Options:
    """Heights depend on the number of rows, so a refit is cut by count."""
    return {**options, "clusters": n_clusters, "distance_threshold": None, "sample": _REFIT_LEAVES}


AGGLOMERATIVE = Clusterer(
    name="agglomerative",
    defaults={CLUSTERS: None, LINKAGE: "ward", DISTANCE_THRESHOLD: None, SAMPLE: None},
    validate=_validate,
    fit=_fit,
    uses_trees=True,
    refit_options=_refit_options,
)

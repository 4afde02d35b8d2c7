"""`--algorithm graph`."""

from dataclasses import replace
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from shoalwork.algorithms.cluster.graph import MAX_RESOLUTION
from shoalwork.errors import InputError
from shoalwork.job.methods.options import CLUSTERS, SAMPLE, sample_size, standard_clusters, standard_sample
from shoalwork.job.methods.record import Clusterer, Option, Options
from shoalwork.job.model.tags import Tag, unchanged
from shoalwork.report.advice import Advice

if TYPE_CHECKING:
    from shoalwork.algorithms.cluster.graph.fit import GraphResult
    from shoalwork.job.config.settings import Settings
    from shoalwork.job.methods.interface import ClusterInput, ClusterResult

RESOLUTION = Option(
    "resolution", Annotated[float, Meta(gt=0, le=MAX_RESOLUTION)], "higher gives more clusters; 1 is usual", "X"
)
LEVELS = Option("levels", bool, "add the label columns cluster_coarse and cluster_fine")


def _validate(options: Options, settings: Settings) -> Options:
    clusters = None if options["clusters"] in (None, "auto") else standard_clusters(options["clusters"])
    if isinstance(clusters, str):
        raise InputError("With --algorithm graph, -k is one count. Drop it to have the count chosen.")
    if clusters and options["resolution"]:
        raise InputError("-k and --resolution are two ways to set the level. Drop one.")
    return {"clusters": clusters, "sample": standard_sample(options["sample"])}


def fit_sample(inputs: ClusterInput, options: Options) -> GraphResult:
    """Cluster the graph of a sample, without labelling the table."""
    from shoalwork.algorithms.cluster.graph.fit import GraphParams, fit_graph

    given = options.get("clusters"), options.get("resolution"), sample_size(options.get("sample"))
    return fit_graph(*inputs.coreset_source(inputs.lazy_rows()), GraphParams(inputs.metric, inputs.seed, *given))


def _fit(inputs: ClusterInput) -> ClusterResult:
    from shoalwork.algorithms.cluster.graph.fit import MAX_AXES
    from shoalwork.algorithms.cluster.labels import CLUSTER
    from shoalwork.algorithms.metrics.dispersion import cluster_dispersion
    from shoalwork.job.methods.interface import ClusterResult

    options, blocks = inputs.options, inputs.lazy_rows()
    fit = inputs.graph or fit_sample(inputs, options)
    labeller, columns = replace(fit.labeller, writes_levels=options["levels"]).numbered_by_size(blocks)
    dispersion = cluster_dispersion(blocks, columns.map(itemgetter(CLUSTER)), fit.n_clusters)
    inputs.warn_if_fewer(int((dispersion.mass > 0).sum()), options["clusters"] or 0)
    if fit.has_real_groups is False:
        inputs.warn_of_no_groups("They are all in one cluster. To divide them anyway, give -k.")
    linked = f"a sample of {fit.n_sampled:,} rows" if fit.n_sampled < inputs.features.stats.n_rows else "all rows"
    axes = f", on their first {MAX_AXES} principal axes" if labeller.axes.size else ""
    result = ClusterResult(
        labeller,
        columns,
        dispersion,
        facts={} if fit.has_real_groups is None else {"real_groups": fit.has_real_groups},
        approximations=(
            f"The graph links {linked}{axes}. Its communities are a local optimum. Every row takes the cluster of the "
            f"nearest of {len(labeller.prototypes):,} prototypes, which stand for small communities.",
        ),
        stability=fit.stability_in_order_of(labeller),
    )
    if not fit.curves:
        return result
    reason = "that level is the best at surviving refits and at keeping close neighbours together"
    inputs.progress.note(f"The graph has {fit.n_clusters:,} clusters, because {reason}.")
    return result.with_k_choice(reason, fit.curves)


GRAPH = Clusterer(
    name="graph",
    defaults={CLUSTERS: None, RESOLUTION: None, LEVELS: False, SAMPLE: None},
    validate=_validate,
    fit=_fit,
    metrics=("euclidean", "cosine"),
    reduces_itself=True,
    advice=Advice(tiny_clusters="Give a smaller -k or --resolution.", finds_any_shape=True),
    tags=(
        Tag(
            "Prototypes",
            "cluster.graph.labeller:NearestPrototype",
            unchanged("mean", "axes", "prototypes", "cluster_ids", "writes_levels"),
        ),
    ),
)

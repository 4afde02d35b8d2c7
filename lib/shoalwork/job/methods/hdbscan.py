"""`--algorithm hdbscan`."""

from typing import TYPE_CHECKING

from shoalwork.job.methods.options import (
    MIN_SAMPLES,
    SAMPLE,
    RowWeight,
    check_row_weight,
    sample_size,
    shown_sample,
    standard_sample,
)
from shoalwork.job.methods.record import Clusterer, Option, Options
from shoalwork.report.advice import Advice

if TYPE_CHECKING:
    from shoalwork.job.config.settings import Settings
    from shoalwork.job.methods.interface import ClusterInput, ClusterResult

_MIN_REFIT_SIZE = 4
MIN_CLUSTER_SIZE = Option("min_cluster_size", RowWeight, "the smallest cluster; 1% of the rows by default", "N")


def _validate(options: Options, settings: Settings) -> Options:
    for option in (MIN_CLUSTER_SIZE, MIN_SAMPLES):
        check_row_weight(option, options[option.name], bool(settings.weight))
    return {"sample": standard_sample(options["sample"])}


def _fit(inputs: ClusterInput) -> ClusterResult:
    from shoalwork.algorithms.cluster.hdbscan.fit import HdbscanParams, fit_hdbscan
    from shoalwork.job.methods.interface import ClusterResult
    from shoalwork.job.methods.wide_density import require_useful

    options, (points, stats) = inputs.options, inputs.points()
    params = HdbscanParams(
        options["min_cluster_size"], options["min_samples"], sample_size(options["sample"]), inputs.seed
    )
    fit = fit_hdbscan(points, stats, inputs.metric, inputs.n_features, params)
    chosen = fit.chosen | {"sample": shown_sample(int(fit.chosen["sample"]), stats.n_rows)}
    inputs.progress.note(
        "min_cluster_size is {min_cluster_size:,} and min_samples is {min_samples:,}.".format(**chosen)
    )
    if fit.on_lattice:
        inputs.progress.note("The values lie on a lattice, so rows that are one step apart stay together.")
        del chosen["min_samples"]  # giving it turns the lattice check off, so it would not repeat this run
    result = ClusterResult.of_labels(
        fit.label_index, points, fit.labels, fit.n_clusters, chosen=chosen, approximations=fit.approximations
    )
    if not (options["min_cluster_size"] or options["min_samples"]):
        require_useful(result, inputs, points, "HDBSCAN", f"--min-cluster-size {chosen['min_cluster_size']}")
    return result


def _refit_options(options: Options, fraction: float, n_clusters: int) -> Options | None:
    min_cluster_size = round(options["min_cluster_size"] * fraction)
    if min_cluster_size < _MIN_REFIT_SIZE:
        return None
    min_samples = options["min_samples"] and max(
        round(options["min_samples"] * fraction), min(options["min_samples"], _MIN_REFIT_SIZE)
    )
    return {"min_cluster_size": min_cluster_size, "min_samples": min_samples, "sample": "all"}


HDBSCAN = Clusterer(
    name="hdbscan",
    defaults={MIN_CLUSTER_SIZE: None, MIN_SAMPLES: None, SAMPLE: None},
    validate=_validate,
    fit=_fit,
    metrics=("euclidean", "cosine", "haversine"),
    uses_trees=True,
    refit_options=_refit_options,
    default_missing="skip",
    advice=Advice(
        tiny_clusters="Raise --min-cluster-size.",
        mostly_noise="Lower --min-cluster-size or --min-samples.",
        one_large_cluster="lower --min-cluster-size",
        finds_any_shape=True,
    ),
)

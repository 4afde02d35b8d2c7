"""`--algorithm gmm`."""

from operator import itemgetter
from typing import TYPE_CHECKING, Literal

from shoalwork.job.methods.options import CLUSTERS, MAX_ITER, N_INIT, TOL, cluster_range, standard_clusters
from shoalwork.job.methods.record import Clusterer, Option
from shoalwork.job.model.tags import Tag, unchanged

if TYPE_CHECKING:
    from shoalwork.job.methods.interface import ClusterInput, ClusterResult

COVARIANCE_TYPE = Option(
    "covariance_type", Literal["full", "tied", "diag", "spherical"], "the shapes that a mixture's clusters may have"
)
_MIN_VARIANCE_RATIO = 1e-6
_MIN_ROWS_PER_PARAMETER = 2


def _fit(inputs: ClusterInput) -> ClusterResult:
    from dataclasses import replace

    import numpy as np

    from shoalwork.algorithms.cluster.gmm.choose_k import choose_k_by_bic
    from shoalwork.algorithms.cluster.gmm.dequantization import dequantized
    from shoalwork.algorithms.cluster.gmm.fit import GmmParams, fit_gmm
    from shoalwork.algorithms.cluster.gmm.labeller import label_by_size
    from shoalwork.algorithms.cluster.labels import CLUSTER
    from shoalwork.algorithms.metrics.dispersion import cluster_dispersion
    from shoalwork.algorithms.stats.column_stats import column_stats
    from shoalwork.job.methods.interface import ClusterResult

    options, features = inputs.options, inputs.features
    noisy = dequantized(features.raw, features.stats.n_rows, inputs.seed)
    fitted = inputs.preprocessing.transformed(replace(features, raw=noisy) if noisy else features, few_passes=True)
    stats, k_range, choice = column_stats(fitted), cluster_range(options["clusters"]), None
    params = GmmParams(
        n_components=k_range[0] if k_range else options["clusters"],
        reg_covar=_MIN_VARIANCE_RATIO * np.where(stats.variance > 0, stats.variance, stats.variance.max() or 1.0),
        seed=inputs.seed,
        **{name: options[name] for name in ("covariance_type", "n_init", "max_iter", "tol")},
    )
    if k_range:
        choice = choose_k_by_bic(fitted, stats, *k_range, params)
        inputs.progress.note(f"k is {choice.k}, because {choice.reason}.")
        params = replace(params, n_components=choice.k)
    fit = fit_gmm(fitted, stats, params)
    if (
        choice
        and params.covariance_type == "full"
        and stats.n_rows < _MIN_ROWS_PER_PARAMETER * fit.mixture.n_parameters
    ):
        inputs.progress.warn(
            f"The rows are few for full covariances on {inputs.n_features:,} columns, so BIC may have chosen too few "
            "clusters. Try --covariance-type diag, or fewer --components."
        )
    blocks = inputs.rows(few_passes=True) if noisy else fitted
    labeller, columns, log_likelihood = label_by_size(blocks, fit.mixture)
    dispersion = cluster_dispersion(blocks, columns.map(itemgetter(CLUSTER)), len(fit.mixture))
    inputs.warn_if_fewer(len(fit.mixture), params.n_components)
    if (n_occupied := np.count_nonzero(dispersion.mass)) < len(fit.mixture):
        inputs.progress.warn(
            f"Of the mixture's {len(fit.mixture):,} components, only {n_occupied:,} are the most probable for any row. "
            "The others make no cluster."
        )
    approximations = [
        "The mixture is a local optimum of the likelihood, found on a weighted sample and then refined on all rows; "
        "labels, probabilities and the log-likelihood are exact for this mixture."
    ]
    if noisy:
        approximations.append("For the fit alone, values that many rows share had noise added, to spread them out.")
    if not fit.converged:
        approximations.append("The mixture stopped at --max-iter before it had converged.")
        inputs.progress.warn(f"{approximations[-1]} Raise that or --tol.")
    result = ClusterResult(
        labeller,
        columns,
        dispersion,
        chosen={"clusters": params.n_components},
        facts={
            "iterations": len(fit.log_likelihoods),
            "log_likelihood": log_likelihood,
            "bic": fit.mixture.bic(log_likelihood, stats.n_rows),
        },
        approximations=tuple(approximations),
    )
    return result.with_k_choice(choice.reason, {"counts": choice.counts, "BIC": choice.bics}) if choice else result


GMM = Clusterer(
    name="gmm",
    defaults={CLUSTERS: None, COVARIANCE_TYPE: "full", N_INIT: 1, MAX_ITER: 100, TOL: 1e-3},
    validate=lambda options, settings: {"clusters": standard_clusters(options["clusters"])},
    fit=_fit,
    metrics=("euclidean",),
    default_missing="skip",  # imputed rows would pile up at the mean, and draw a component of their own
    tags=(
        Tag(
            "GaussianMixture",
            "cluster.gmm.labeller:MostProbableComponent",
            unchanged("weights", "means", "whitening", "cluster_ids"),
        ),
    ),
)

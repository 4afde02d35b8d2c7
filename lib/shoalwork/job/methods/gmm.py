"""`--algorithm gmm`."""

from operator import itemgetter
from typing import TYPE_CHECKING, Literal

from shoalwork.job.methods.options import CLUSTERS, MAX_ITER, N_INIT, TOL, cluster_range, standard_clusters
from shoalwork.job.methods.record import Clusterer, Option
from shoalwork.job.model.tags import Tag, unchanged
from shoalwork.report.advice import Advice

if TYPE_CHECKING:
    from shoalwork.job.methods.interface import ClusterInput, ClusterResult

COVARIANCE_TYPE = Option(
    "covariance_type", Literal["full", "tied", "diag", "spherical"], "the shapes that a mixture's clusters may have"
)
_RESOLUTION_ROWS = 2048


def _fit(inputs: ClusterInput) -> ClusterResult:
    from dataclasses import replace

    from shoalwork.algorithms.cluster.gmm.choose_k import choose_k_by_bic
    from shoalwork.algorithms.cluster.gmm.fit import GmmParams, fit_gmm
    from shoalwork.algorithms.cluster.gmm.labeller import label_by_size
    from shoalwork.algorithms.cluster.gmm.regularization import variance_floors
    from shoalwork.algorithms.cluster.labels import CLUSTER
    from shoalwork.algorithms.metrics.dispersion import cluster_dispersion
    from shoalwork.algorithms.sampling.uniform import uniform_sample
    from shoalwork.algorithms.stats.column_stats import column_stats
    from shoalwork.job.methods.interface import ClusterResult

    options, blocks = inputs.options, inputs.rows(few_passes=True)
    stats, k_range, choice = column_stats(blocks), cluster_range(options["clusters"]), None
    raw_sample = uniform_sample(inputs.features.raw, _RESOLUTION_ROWS, inputs.seed, stats.n_rows).rows
    params = GmmParams(
        n_components=k_range[0] if k_range else options["clusters"],
        reg_covar=variance_floors(raw_sample, inputs.preprocessing.steps, stats.variance),
        seed=inputs.seed,
        **{name: options[name] for name in ("covariance_type", "n_init", "max_iter", "tol")},
    )
    if k_range:
        choice = choose_k_by_bic(blocks, stats, *k_range, params)
        inputs.progress.note(f"k is {choice.k}, because {choice.reason}.")
        params = replace(params, n_components=choice.k)
    fit = fit_gmm(blocks, stats, params)
    labeller, columns, log_likelihood = label_by_size(blocks, fit.mixture)
    dispersion = cluster_dispersion(blocks, columns.map(itemgetter(CLUSTER)), len(fit.mixture))
    inputs.warn_if_fewer(int((dispersion.mass > 0).sum()), params.n_components)
    approximations = [
        "The mixture is a local optimum of the likelihood, found on a weighted sample and then refined on all rows; "
        "labels, probabilities and the log-likelihood are exact for this mixture."
    ]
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
    advice=Advice(finds_any_shape=True),
)

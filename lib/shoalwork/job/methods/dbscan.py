"""`--algorithm dbscan`."""

from operator import itemgetter
from typing import TYPE_CHECKING

from shoalwork.job.methods.options import (
    MIN_SAMPLES,
    SAMPLE,
    check_row_weight,
    parse_distance,
    sample_size,
    shown_sample,
    standard_distance,
    standard_sample,
)
from shoalwork.job.methods.record import Clusterer, Option, Options
from shoalwork.report.advice import Advice

if TYPE_CHECKING:
    from shoalwork.job.config.settings import Settings
    from shoalwork.job.methods.interface import ClusterInput, ClusterResult

_MIN_REFIT_FRACTION, _MIN_REFIT_NEIGHBORS = 0.5, 4
EPS = Option("eps", float | str, "the radius, such as 0.3 or 25km; chosen from the data by default", "X")


def _validate(options: Options, settings: Settings) -> Options:
    check_row_weight(MIN_SAMPLES, options["min_samples"], bool(settings.weight))
    eps = standard_distance(EPS, options["eps"], settings.resolved_metric)
    return {"eps": eps, "sample": standard_sample(options["sample"])}


def _fit(inputs: ClusterInput) -> ClusterResult:
    import numpy as np

    from shoalwork.algorithms.cluster.dbscan.fit import DbscanParams, fit_dbscan, plan_dbscan
    from shoalwork.job.methods.distance_text import describe_distance
    from shoalwork.job.methods.interface import ClusterResult
    from shoalwork.job.methods.wide_density import require_useful

    options, metric = inputs.options, inputs.metric
    eps = parse_distance(EPS, options["eps"], metric)
    # Exact DBSCAN shuffles the rows at once, and needs the memory that persisting them would take.
    points, stats = inputs.points(persist=eps is None)
    params = DbscanParams(metric, eps, options["min_samples"], sample_size(options["sample"]), inputs.seed)
    plan = plan_dbscan(points, stats, inputs.n_features, params)
    shown_eps = f"{metric.in_unit(np.array(plan.eps)):.12g}{metric.unit}" if metric.unit else plan.eps
    meaning, origin = describe_distance(inputs, plan.eps), ", chosen from the data" * (eps is None)
    inputs.progress.note(f"eps is {shown_eps}{origin}: {meaning}. min_samples is {plan.min_samples:,}.")
    if plan.sample_size < stats.n_rows and options["sample"] is None:
        inputs.progress.warn(
            f"Exact DBSCAN would take long, so it is fitted on {plan.sample_size:,} rows. --sample all insists."
        )
    fit = fit_dbscan(points, stats, inputs.n_features, params, plan, by_size=True)
    result = ClusterResult.of_labels(
        fit.label_index,
        points,
        fit.labels_and_cores.map(itemgetter(0)).persist(),
        fit.n_clusters,
        chosen={
            "eps": shown_eps,
            "min_samples": plan.min_samples,
            "sample": shown_sample(plan.sample_size, stats.n_rows),
        },
        facts={"eps_in_own_units": meaning},
        approximations=fit.approximations,
        details={"k_distances": plan.choice.k_distances, "eps": np.array(plan.eps)} if plan.choice else {},
    )
    if eps is None:
        require_useful(result, inputs, points, "DBSCAN", f"--eps {shown_eps} --min-samples {plan.min_samples}")
    return result


def _refit_options(options: Options, fraction: float, n_clusters: int) -> Options | None:
    """Fewer rows need fewer neighbours to be as dense, but a neighbourhood of one or two is all chance."""
    if fraction < _MIN_REFIT_FRACTION and options["min_samples"] * fraction < _MIN_REFIT_NEIGHBORS:
        return None
    return {**options, "min_samples": options["min_samples"] * fraction, "sample": "all"}


DBSCAN = Clusterer(
    name="dbscan",
    defaults={EPS: None, MIN_SAMPLES: None, SAMPLE: None},
    validate=_validate,
    fit=_fit,
    uses_trees=True,
    refit_options=_refit_options,
    default_missing="skip",  # imputed rows would pile up at the mean and form clusters of their own
    advice=Advice(
        tiny_clusters="Raise --min-samples.",
        mostly_noise="Raise --eps or lower --min-samples.",
        one_large_cluster="lower --eps or raise --min-samples",
        finds_any_shape=True,
    ),
)

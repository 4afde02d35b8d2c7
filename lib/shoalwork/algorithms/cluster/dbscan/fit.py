"""The entry points of DBSCAN: choose the parameters that were left open, then cluster all rows or a sample."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.cluster.dbscan.choose_eps import (
    EpsChoice,
    choose_dbscan_params,
    default_min_samples,
    weight_of_rows,
)
from shoalwork.algorithms.cluster.dbscan.cost import affordable_rows
from shoalwork.algorithms.cluster.dbscan.exact import DbscanResult, exact_dbscan
from shoalwork.algorithms.cluster.dbscan.sampled import sampled_dbscan
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError


@dataclass(frozen=True)
class DbscanParams:
    """The parameters as the user gave them. Those that are None are chosen from the data."""

    metric: Metric
    eps: float | None
    """The radius of a neighbourhood, as a distance of `metric`."""
    min_samples: float | None
    """The weight within `eps` that makes a core point, including the point's own."""
    sample_size: int | None
    seed: int


@dataclass(frozen=True)
class DbscanPlan:
    """The parameters with every choice made."""

    eps: float
    min_samples: float
    sample_size: int
    """How many rows to fit on. If that is all of them, DBSCAN is exact."""
    choice: EpsChoice | None
    """How `eps` was chosen, or None if it was given."""


def plan_dbscan(points: Blocks[Block], stats: ColumnStats, n_features: int, params: DbscanParams) -> DbscanPlan:
    """Choose whichever of `eps`, `min_samples` and the sample size `params` leaves open.

    Parameters
    ----------
    points : Blocks[Block]
        The rows after `Metric.embed`.
    stats : ColumnStats
        Only the number of rows and their weight are used.
    n_features : int
        The number of columns before `Metric.embed`.
    """
    metric, choice = params.metric, None
    if params.eps is None:
        choice = choose_dbscan_params(points, metric, n_features, stats, params.min_samples, params.seed)
        eps, min_samples = choice.eps, choice.min_samples
    else:
        eps, min_samples = (
            params.eps,
            params.min_samples or weight_of_rows(default_min_samples(n_features, stats.n_rows), stats),
        )
    radius, n_coordinates = Radius(metric.power, metric.to_embedded(eps)), metric.n_coordinates(n_features)
    if 2 < radius.p < np.inf and not np.finfo(float).tiny < radius.reduced < np.inf:
        raise InputError(f"eps={eps:g} to the power p={radius.p:g} is beyond float64. Scale the rows, or lower p.")
    sample_size = params.sample_size or affordable_rows(
        points, n_coordinates, stats.n_rows, stats.total_weight, radius, min_samples, params.seed
    )
    return DbscanPlan(eps, min_samples, min(sample_size, stats.n_rows), choice)


def fit_dbscan(
    points: Blocks[Block], stats: ColumnStats, n_features: int, params: DbscanParams, plan: DbscanPlan, by_size: bool
) -> DbscanResult:
    """Cluster the points as `plan` says. The other arguments are those of `plan_dbscan`.

    `by_size` is as in `exact_dbscan`. A fit on a sample always numbers its clusters by size.
    """
    metric = params.metric
    radius, n_coordinates = (
        Radius(metric.power, metric.to_embedded(plan.eps), metric.zero_is_noise),
        metric.n_coordinates(n_features),
    )
    if plan.sample_size == stats.n_rows:
        return exact_dbscan(points, n_coordinates, radius, plan.min_samples, by_size)
    points = points.persist_if_fits(8 * n_coordinates + 9)
    sample = uniform_sample(points, plan.sample_size, params.seed, stats.n_rows)
    return sampled_dbscan(points, sample, stats.total_weight, radius, plan.min_samples)

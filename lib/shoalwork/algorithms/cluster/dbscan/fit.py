"""From parameters to a DBSCAN result: choose what was left open, then cluster all rows or a sample."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.cluster.dbscan.choose_eps import (
    EpsChoice,
    choose_dbscan_params,
    default_min_samples,
    weight_of,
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
    """None is to be chosen from the data."""

    metric: Metric
    eps: float | None
    min_samples: float | None
    sample: int | None
    seed: int


@dataclass(frozen=True)
class DbscanPlan:
    eps: float
    min_samples: float
    sample: int
    choice: EpsChoice | None


def plan_dbscan(points: Blocks[Block], stats: ColumnStats, dimension: int, params: DbscanParams) -> DbscanPlan:
    """Of `stats`, only the rows and their weight count. `dimension` is the width before `Metric.carry`."""
    metric, choice = params.metric, None
    if params.eps is None:
        choice = choose_dbscan_params(points, metric, dimension, stats, params.min_samples, params.seed)
        eps, min_samples = choice.eps, choice.min_samples
    else:
        eps, min_samples = (
            params.eps,
            params.min_samples or weight_of(default_min_samples(dimension, stats.n_rows), stats),
        )
    radius, n_features = Radius(metric.power, metric.to_embedded(eps)), metric.n_coordinates(dimension)
    if 2 < radius.p < np.inf and not np.finfo(float).tiny < radius.reduced < np.inf:
        raise InputError(f"eps={eps:g} to the power p={radius.p:g} is beyond float64. Scale the rows, or lower p.")
    sample = params.sample or affordable_rows(
        points, n_features, stats.n_rows, stats.total_weight, radius, min_samples, params.seed
    )
    return DbscanPlan(eps, min_samples, min(sample, stats.n_rows), choice)


def fit_dbscan(
    points: Blocks[Block], stats: ColumnStats, dimension: int, params: DbscanParams, plan: DbscanPlan, by_size: bool
) -> DbscanResult:
    metric = params.metric
    radius, n_features = (
        Radius(metric.power, metric.to_embedded(plan.eps), metric.zero_is_noise),
        metric.n_coordinates(dimension),
    )
    if plan.sample == stats.n_rows:
        return exact_dbscan(points, n_features, radius, plan.min_samples, by_size)
    points = points.persist_if_fits(8 * n_features + 9)
    sample = uniform_sample(points, plan.sample, params.seed, stats.n_rows)
    return sampled_dbscan(points, sample, stats.total_weight, radius, plan.min_samples)

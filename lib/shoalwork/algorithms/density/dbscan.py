"""From parameters to a DBSCAN result: choose what was left open, then cluster all rows or a sample."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.column_stats import ColumnStats
from shoalwork.algorithms.density.choosing import EpsChoice, choose_settings, usual_min_samples, weight_of
from shoalwork.algorithms.density.cost import affordable_rows
from shoalwork.algorithms.density.exact import DensityFit, exact_dbscan
from shoalwork.algorithms.density.regions import Radius
from shoalwork.algorithms.density.sampled import sampled_dbscan
from shoalwork.algorithms.sampling import uniform_sample
from shoalwork.algorithms.spaces import Space
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError


@dataclass(frozen=True)
class DbscanParams:
    """None is to be chosen from the data."""

    space: Space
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
    """Of `stats`, only the rows and their weight count. `dimension` is the width before `Space.carry`."""
    space, choice = params.space, None
    if params.eps is None:
        choice = choose_settings(points, space, dimension, stats, params.min_samples, params.seed)
        eps, min_samples = choice.eps, choice.min_samples
    else:
        eps, min_samples = params.eps, params.min_samples or weight_of(usual_min_samples(dimension, stats.rows), stats)
    radius, width = Radius(space.power, space.chord(eps)), space.width(dimension)
    if 2 < radius.p < np.inf and not np.finfo(float).tiny < radius.reach < np.inf:
        raise InputError(f"eps={eps:g} to the power p={radius.p:g} is beyond float64. Scale the rows, or lower p.")
    sample = params.sample or affordable_rows(points, width, stats.rows, stats.weight, radius, min_samples, params.seed)
    return DbscanPlan(eps, min_samples, min(sample, stats.rows), choice)


def fit_dbscan(
    points: Blocks[Block], stats: ColumnStats, dimension: int, params: DbscanParams, plan: DbscanPlan, by_size: bool
) -> DensityFit:
    space = params.space
    radius, width = Radius(space.power, space.chord(plan.eps), space.by_direction), space.width(dimension)
    if plan.sample == stats.rows:
        return exact_dbscan(points, width, radius, plan.min_samples, by_size)
    points = points.keep(8 * width + 9)
    drawn = uniform_sample(points, plan.sample, params.seed, stats.rows)
    return sampled_dbscan(points, drawn, stats.weight, radius, plan.min_samples)

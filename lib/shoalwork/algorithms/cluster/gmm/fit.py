"""From parameters to a fitted mixture."""

from dataclasses import dataclass, field, replace

import numpy as np

from shoalwork.algorithms.cluster.gmm.em import EmRule, EmRun, accelerated_em, mixture_from_centres, plain_em
from shoalwork.algorithms.cluster.gmm.mixture import Mixture, n_matrices
from shoalwork.algorithms.cluster.gmm.search import coreset_size, search_mixture
from shoalwork.algorithms.cluster.kmeans.centres import KMeansParams
from shoalwork.algorithms.cluster.kmeans.fit import check_cluster_count, initial_centres
from shoalwork.algorithms.metrics.distance import EUCLIDEAN
from shoalwork.algorithms.sampling.coreset import CoresetReference, run_on_coreset
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array

MAX_COMPONENTS = 2048
_MAX_COVARIANCE_VALUES = 2**24
# Leaving out such responsibilities moves the fitted parameters by far less than one more step would.
_MIN_RESPONSIBILITY = 1e-6
_MIN_VARIANCE_RATIO = 1e-24


@dataclass(frozen=True)
class GmmParams:
    """The settings of a fit."""

    n_components: int
    covariance_type: str
    reg_covar: float | Array
    """Added to each variance: one number, or one for each column."""
    n_init: int
    max_iter: int
    tol: float
    seed: int
    init: str = "search"
    """That, or a way to pick the means from `kmeans.init.INITS`. Only "search" is followed by more than plain EM."""
    given: dict[str, Array] = field(default_factory=dict)
    """Any of a `Mixture`'s `weights`, `means` and `covariances` to start from. Plain EM follows."""


@serial_blas()
def fit_gmm(blocks: Blocks[Block], stats: ColumnStats, params: GmmParams) -> EmRun:
    """Fit a mixture to finite rows, whose statistics are `stats`. It has fewer components if distinct rows run out."""
    check_size(params.covariance_type, params.n_components, stats)
    n_init = 1 if "means" in params.given else params.n_init
    runs = [_fit_once(blocks, stats, params, rng) for rng in np.random.default_rng(params.seed).spawn(n_init)]
    return max(runs, key=lambda run: run.log_likelihood)


def check_size(covariance_type: str, n_components: int, stats: ColumnStats) -> None:
    """Refuse a mixture that the rows cannot fill, or whose sums would be too large for a task to return."""
    check_cluster_count(n_components, stats.n_rows)
    if n_components > MAX_COMPONENTS:
        raise InputError(f"A mixture has at most {MAX_COMPONENTS:,} components, not {n_components:,}. Use k-means.")
    if n_matrices(covariance_type, n_components) * (n_features := len(stats.mean)) ** 2 > _MAX_COVARIANCE_VALUES:
        raise InputError(
            f"The {covariance_type} covariances of {n_components:,} components on {n_features:,} columns would hold "
            f"over {_MAX_COVARIANCE_VALUES:,} numbers. Use the covariance type diag, or reduce the columns with PCA."
        )


def em_rule(stats: ColumnStats, params: GmmParams) -> EmRule:
    """Exact EM. Even without `reg_covar`, a variance is kept from zero, where a density is not defined."""
    floors = np.where(stats.variance > 0, _MIN_VARIANCE_RATIO * stats.variance, _MIN_VARIANCE_RATIO)
    return EmRule(params.covariance_type, np.maximum(params.reg_covar, np.maximum(floors, 1e-300)))


def _fit_once(blocks: Blocks[Block], stats: ColumnStats, params: GmmParams, rng: np.random.Generator) -> EmRun:
    rule, reference, variance = em_rule(stats, params), CoresetReference.of(stats), float(stats.variance.mean())
    if params.given or params.init != "search":
        return plain_em(blocks, _start(blocks, stats, params, rng), rule, params.max_iter, params.tol)
    rule = replace(rule, min_responsibility=_MIN_RESPONSIBILITY)
    n_draws = coreset_size(stats.n_rows, params.covariance_type, params.n_components, len(stats.mean))
    arguments = params.n_components, variance, rule, stats.n_rows, params.tol
    mixture = run_on_coreset(blocks, reference, n_draws, rng, search_mixture, *arguments)
    return accelerated_em(blocks, mixture, rule, params.max_iter, params.tol)


def _start(blocks: Blocks[Block], stats: ColumnStats, params: GmmParams, rng: np.random.Generator) -> Mixture:
    """What is given, and the rest from the rows that are nearest to each mean."""
    if params.given.keys() == {"weights", "means", "covariances"}:
        return Mixture(params.covariance_type, **params.given)
    kmeans = KMeansParams(
        params.n_components, params.given.get("means", params.init), 1, 0, 0.0, EUCLIDEAN, params.seed
    )
    centres = initial_centres(blocks, CoresetReference.of(stats), kmeans, None, rng)
    centres = centres[np.arange(params.n_components) % len(centres)]
    has_means = "means" in params.given
    rule = replace(em_rule(stats, params), shrinks=True, moves_means=not has_means)
    mixture = mixture_from_centres(blocks, centres, float(stats.variance.mean()), rule)
    # A given mean may be nearest to few rows or none, and still needs its chance.
    weights = (mixture.weights + 1 / len(mixture)) / 2 if has_means else mixture.weights
    return replace(mixture, **{"weights": weights} | params.given)  # type: ignore[arg-type]

"""From parameters to centres, for each kind of k-means."""

import math
from dataclasses import dataclass, replace

import numpy as np

from shoalwork.algorithms.cluster.kmeans.centres import KMeansResult
from shoalwork.algorithms.cluster.kmeans.init import INITS
from shoalwork.algorithms.cluster.kmeans.lloyd import lloyd, lloyd_pass
from shoalwork.algorithms.cluster.kmeans.minibatch import RunningCentres, run_batches
from shoalwork.algorithms.cluster.kmeans.search import coreset_size, search, search_coreset
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.sampling.coreset import CoresetReference, draw_coreset
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array

MAX_CLUSTERS = 2**16
_START_ROWS = 2**15
_START_ROWS_PER_CENTRE = 64


@dataclass(frozen=True)
class KMeansParams:
    n_clusters: int
    init: str | Array
    n_init: int
    max_iter: int
    tol: float
    metric: Metric
    seed: int


@dataclass(frozen=True)
class MiniBatchParams:
    batch_size: int
    max_no_improvement: int | None = 10
    init_size: int | None = None


@serial_blas()
def fit_kmeans(
    blocks: Blocks[Block], reference: CoresetReference, params: KMeansParams, batches: MiniBatchParams | None = None
) -> KMeansResult:
    """Find centres for finite rows, whose mean is the `reference`; by mini-batches if `batches` is given."""
    check_cluster_count(params.n_clusters, reference.n_rows)
    rng = np.random.default_rng(params.seed)
    if not isinstance(params.init, str):
        return _fit_once(blocks, reference, params, batches, rng)
    runs = [_fit_once(blocks, reference, params, batches, child) for child in rng.spawn(params.n_init)]
    best = runs[0]
    if len(runs) > 1:
        best = min(runs, key=lambda run: lloyd_pass(blocks, run.centres, params.metric).inertia)
    return replace(best, centres=params.metric.distinct_centres(best.centres))


def check_cluster_count(n_clusters: int, n_rows: int) -> None:
    if n_clusters > n_rows:
        raise InputError(
            f"Cannot make {n_clusters:,} clusters from {n_rows:,} usable rows (n_samples={n_rows}, "
            f"n_clusters={n_clusters}). Ask for fewer clusters."
        )
    if n_clusters > MAX_CLUSTERS:
        raise InputError(f"{n_clusters:,} clusters is over the limit of {MAX_CLUSTERS:,}. Ask for fewer.")


def initial_centres(
    blocks: Blocks[Block],
    reference: CoresetReference,
    params: KMeansParams,
    n_draws: int | None,
    rng: np.random.Generator,
) -> Array:
    """The given centres, or ones picked as `params.init` says from a sample of `draws` rows."""
    n_features = reference.centres.shape[1]
    if isinstance(params.init, str):
        n_draws = max(n_draws or max(_START_ROWS, _START_ROWS_PER_CENTRE * params.n_clusters), 3 * params.n_clusters)
        sample = draw_coreset(blocks, reference, math.inf if blocks.n_rows <= 2 * n_draws else n_draws, rng)
        if params.init == "search":
            return search_coreset(sample, rng, None, params.n_clusters, params.metric)[0]
        points = INITS[params.init](sample.rows, sample.importance_weights, params.n_clusters, rng)
    else:
        points = np.array(params.init, np.float64)
        if points.shape != (params.n_clusters, n_features):
            raise InputError(
                f"The shape of the initial centers {points.shape} does not match {params.n_clusters} clusters "
                f"of {n_features} features."
            )
        if not np.isfinite(points).all():
            raise InputError("The initial centers hold NaN or infinity. Give finite numbers.")
    return params.metric.centres_from(points)


def _fit_once(
    blocks: Blocks[Block],
    reference: CoresetReference,
    params: KMeansParams,
    batches: MiniBatchParams | None,
    rng: np.random.Generator,
) -> KMeansResult:
    n_features = reference.centres.shape[1]
    if batches is None and isinstance(params.init, str) and params.init == "search":
        lloyd_stats, passes = search(
            blocks, reference, params.n_clusters, params.metric, params.max_iter, params.tol, rng
        )
        n_draws = coreset_size(blocks.n_rows, n_features, params.n_clusters)
        sampled = (
            f"The centres were found on a weighted sample of about {n_draws:,} rows and then refined on all rows; "
            "labels and inertia are exact for these centres."
        )
        return KMeansResult(lloyd_stats.means, passes, [] if n_draws == math.inf else [sampled])
    points = initial_centres(blocks, reference, params, batches.init_size if batches else None, rng)
    # As in scikit-learn, `tol` is a squared shift of the centres, relative to the columns' mean variance.
    least_shift = params.tol * reference.inertia / reference.mass / n_features
    if batches is None:
        return KMeansResult(*lloyd(blocks, points, params.metric, params.max_iter, least_shift))
    centres, steps = run_batches(
        blocks,
        reference,
        RunningCentres(points, np.zeros(len(points)), params.metric),
        batch_size=batches.batch_size,
        epochs=params.max_iter,
        patience=batches.max_no_improvement,
        least_shift=least_shift,
        rng=rng,
    )
    batched = f"The centres come from {steps:,} mini-batches; labels and inertia are exact for these centres."
    return KMeansResult(centres.centres, steps, [batched])

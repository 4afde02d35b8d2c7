"""From parameters to centres, for each kind of k-means."""

import math
from dataclasses import dataclass, replace

import numpy as np

from shoalwork.algorithms.directions import distinct_directions
from shoalwork.algorithms.kmeans.centres import Found
from shoalwork.algorithms.kmeans.lloyd import lloyd, on_sphere, tally_rows
from shoalwork.algorithms.kmeans.minibatch import RunningCentres, run_batches
from shoalwork.algorithms.kmeans.sample import Reference, draw_sample
from shoalwork.algorithms.kmeans.search import sample_size, search, search_sample
from shoalwork.algorithms.kmeans.starts import STARTS
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array

MOST_CLUSTERS = 2**16
_START_ROWS = 2**15
_START_ROWS_PER_CENTRE = 64


@dataclass(frozen=True)
class KMeansParams:
    clusters: int
    init: str | Array
    n_init: int
    max_iter: int
    tol: float
    spherical: bool
    seed: int


@dataclass(frozen=True)
class BatchParams:
    batch_size: int
    max_no_improvement: int | None = 10
    init_size: int | None = None


@serial_blas()
def fit_kmeans(
    blocks: Blocks[Block], reference: Reference, params: KMeansParams, batches: BatchParams | None = None
) -> Found:
    """Find centres for finite rows, whose mean is the `reference`; by mini-batches if `batches` is given."""
    check_cluster_count(params.clusters, reference.rows)
    rng = np.random.default_rng(params.seed)
    if not isinstance(params.init, str):
        return _fit_once(blocks, reference, params, batches, rng)
    runs = [_fit_once(blocks, reference, params, batches, child) for child in rng.spawn(params.n_init)]
    best = runs[0]
    if len(runs) > 1:
        best = min(runs, key=lambda run: tally_rows(blocks, run.points, params.spherical).inertia)
    return replace(best, points=distinct_directions(best.points)) if params.spherical else best


def check_cluster_count(clusters: int, rows: int) -> None:
    if clusters > rows:
        raise InputError(
            f"Cannot make {clusters:,} clusters from {rows:,} usable rows (n_samples={rows}, "
            f"n_clusters={clusters}). Ask for fewer clusters."
        )
    if clusters > MOST_CLUSTERS:
        raise InputError(f"{clusters:,} clusters is over the limit of {MOST_CLUSTERS:,}. Ask for fewer.")


def starting_points(
    blocks: Blocks[Block], reference: Reference, params: KMeansParams, draws: int | None, rng: np.random.Generator
) -> Array:
    """The given centres, or ones picked as `params.init` says from a sample of `draws` rows."""
    width = reference.points.shape[1]
    if isinstance(params.init, str):
        draws = max(draws or max(_START_ROWS, _START_ROWS_PER_CENTRE * params.clusters), 3 * params.clusters)
        sample = draw_sample(blocks, reference, math.inf if blocks.rows <= 2 * draws else draws, rng)
        if params.init == "search":
            return search_sample(sample, rng, None, params.clusters, params.spherical)[0]
        points = STARTS[params.init](sample.rows, sample.fair_weights, params.clusters, rng)
    else:
        points = np.array(params.init, np.float64)
        if points.shape != (params.clusters, width):
            raise InputError(
                f"The shape of the initial centers {points.shape} does not match {params.clusters} clusters "
                f"of {width} features."
            )
        if not np.isfinite(points).all():
            raise InputError("The initial centers hold NaN or infinity. Give finite numbers.")
    return on_sphere(points, points) if params.spherical else points


def _fit_once(
    blocks: Blocks[Block],
    reference: Reference,
    params: KMeansParams,
    batches: BatchParams | None,
    rng: np.random.Generator,
) -> Found:
    width = reference.points.shape[1]
    if batches is None and isinstance(params.init, str) and params.init == "search":
        tally, passes = search(blocks, reference, params.clusters, params.spherical, params.max_iter, params.tol, rng)
        draws = sample_size(blocks.rows, width, params.clusters)
        sampled = (
            f"The centres were found on a weighted sample of about {draws:,} rows and then refined on all rows; "
            "labels and inertia are exact for these centres."
        )
        return Found(tally.means, passes, [] if draws == math.inf else [sampled])
    points = starting_points(blocks, reference, params, batches.init_size if batches else None, rng)
    # As in scikit-learn, `tol` is a squared shift of the centres, relative to the columns' mean variance.
    least_shift = params.tol * reference.inertia / reference.mass / width
    if batches is None:
        return Found(*lloyd(blocks, points, params.spherical, params.max_iter, least_shift))
    centres, steps = run_batches(
        blocks,
        reference,
        RunningCentres(points, np.zeros(len(points)), params.spherical),
        batch_size=batches.batch_size,
        epochs=params.max_iter,
        patience=batches.max_no_improvement,
        least_shift=least_shift,
        rng=rng,
    )
    batched = f"The centres come from {steps:,} mini-batches; labels and inertia are exact for these centres."
    return Found(centres.points, steps, [batched])

"""The entry point of k-means: fit centres by the default search, by Lloyd's iteration or by mini-batches."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from shoalwork.algorithms.cluster.kmeans.centres import KMeansParams, KMeansResult
from shoalwork.algorithms.cluster.kmeans.init import INITS
from shoalwork.algorithms.cluster.kmeans.lloyd import lloyd, lloyd_pass
from shoalwork.algorithms.cluster.kmeans.minibatch import RunningCentres, run_mini_batches
from shoalwork.algorithms.cluster.kmeans.refining import search_centres
from shoalwork.algorithms.cluster.kmeans.search import search_coreset
from shoalwork.algorithms.sampling.coreset import CoresetReference, draw_coreset, row_nanoseconds
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import on_driver
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array

MAX_CLUSTERS = 2**16
_MAX_RESTARTS, _RESTART_NANOSECONDS = 20, 2e6  # for one pass of each
_AGREEING_RUNS = 4
_INIT_ROWS = 2**15
_INIT_ROWS_PER_CENTRE = 64


@dataclass(frozen=True)
class MiniBatchParams:
    """The further parameters of mini-batch k-means, named as in scikit-learn."""

    batch_size: int
    max_no_improvement: int | None = 10
    """Stop after this many batches without a fall in the smoothed inertia. None turns that test off."""
    init_size: int | None = None
    """The size of the coreset from which the initial centres are chosen. None means the default."""


@serial_blas()
def fit_kmeans(
    blocks: Blocks[Block], reference: CoresetReference, params: KMeansParams, mini_batch: MiniBatchParams | None = None
) -> KMeansResult:
    """Find the cluster centres.

    Parameters
    ----------
    blocks : Blocks[Block]
        Finite rows, after the metric's `centre_steps`.
    reference : CoresetReference
        The rows' mean and their inertia about it, which guide the sampling.
    mini_batch : MiniBatchParams, optional
        If given, fit by mini-batches instead of by passes over all rows.
    """
    check_cluster_count(params.n_clusters, reference.n_rows)
    if blocks.n_rows * row_nanoseconds(reference.centres.shape[1], params.n_clusters) < _RESTART_NANOSECONDS:
        blocks = on_driver(blocks)  # a round trip to the cluster takes many times as long as such a pass
    rng = np.random.default_rng(params.seed)
    if not isinstance(params.init, str):
        return _fit_once(blocks, reference, params, mini_batch, rng)
    runs = (_fit_once(blocks, reference, params, mini_batch, run_rng) for run_rng in rng.spawn(params.n_init))
    best = next(runs) if params.n_init == 1 else _best_run(runs, blocks, params)
    return replace(best, centres=params.metric.distinct_centres(best.centres))


@serial_blas()
def fit_unchecked_kmeans(
    blocks: Blocks[Block], n_features: int, checked_reference: Callable[[], CoresetReference], params: KMeansParams
) -> KMeansResult:
    """Do as `fit_kmeans` does, for rows without weights, but spare the pass of `checked_reference` if that can be.

    It is called, and so can raise its errors, unless one run of the search finds nothing odd in the rows.
    """
    if not (params.is_search and params.n_init == 1 and params.n_clusters <= min(blocks.n_rows, MAX_CLUSTERS)):
        return fit_kmeans(blocks, checked_reference(), params)
    return search_centres(blocks, checked_reference, n_features, params, np.random.default_rng(params.seed).spawn(1)[0])


def affordable_restarts(init: str | Array, n_rows: int, n_features: int, n_clusters: int) -> int:
    """Return how many runs of the search take next to no time. One run often misses a small table's best centres."""
    if not (isinstance(init, str) and init == "search"):
        return 1
    return int(np.clip(_RESTART_NANOSECONDS / (n_rows * row_nanoseconds(n_features, n_clusters)), 1, _MAX_RESTARTS))


def check_cluster_count(n_clusters: int, n_rows: int) -> None:
    """Raise InputError if `n_clusters` is over the number of rows or `MAX_CLUSTERS`."""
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
    """Check the centres in `params.init` or, if it names a method, choose them from a coreset of about `n_draws` rows.

    The result has shape `(n_clusters, n_features)`, with fewer centres if the distinct rows run out.
    """
    n_features = reference.centres.shape[1]
    if isinstance(params.init, str):
        n_draws = max(n_draws or max(_INIT_ROWS, _INIT_ROWS_PER_CENTRE * params.n_clusters), 3 * params.n_clusters)
        coreset = draw_coreset(blocks, reference, math.inf if blocks.n_rows <= 2 * n_draws else n_draws, rng)
        if params.init == "search":
            return search_coreset(coreset, rng, None, params.n_clusters, params.metric)[0]
        centres = INITS[params.init](coreset.rows, coreset.importance_weights, params.n_clusters, rng)
    else:
        centres = np.array(params.init, np.float64)
        if centres.shape != (params.n_clusters, n_features):
            raise InputError(
                f"The shape of the initial centers {centres.shape} does not match {params.n_clusters} clusters "
                f"of {n_features} features."
            )
        if not np.isfinite(centres).all():
            raise InputError("The initial centers hold NaN or infinity. Give finite numbers.")
    return params.metric.centres_from(centres)


def _best_run(runs: Iterable[KMeansResult], blocks: Blocks[Block], params: KMeansParams) -> KMeansResult:
    """Return the run with the least inertia. Searches stop once several of them have ended at the same best."""
    scored: list[tuple[float, KMeansResult]] = []
    for run in runs:
        scored.append((lloyd_pass(blocks, run.centres, params.metric).inertia, run))
        least, best = min(scored, key=lambda pair: pair[0])
        if params.is_search and sum(inertia <= least * (1 + params.tol) for inertia, _ in scored) >= _AGREEING_RUNS:
            break
    return best


def _fit_once(
    blocks: Blocks[Block],
    reference: CoresetReference,
    params: KMeansParams,
    mini_batch: MiniBatchParams | None,
    rng: np.random.Generator,
) -> KMeansResult:
    n_features = reference.centres.shape[1]
    if mini_batch is None and params.is_search:
        return search_centres(blocks, reference, n_features, params, rng)
    centres_init = initial_centres(blocks, reference, params, mini_batch.init_size if mini_batch else None, rng)
    # As in scikit-learn, `tol` is a squared shift of the centres, relative to the columns' mean variance.
    shift_tol = params.tol * reference.inertia / reference.mass / n_features
    if mini_batch is None:
        return KMeansResult(*lloyd(blocks, centres_init, params.metric, params.max_iter, shift_tol))
    running, n_steps = run_mini_batches(
        blocks,
        reference,
        RunningCentres(centres_init, np.zeros(len(centres_init)), params.metric),
        batch_size=mini_batch.batch_size,
        max_epochs=params.max_iter,
        max_no_improvement=mini_batch.max_no_improvement,
        shift_tol=shift_tol,
        rng=rng,
    )
    batch_note = f"The centres come from {n_steps:,} mini-batches; labels and inertia are exact for these centres."
    return KMeansResult(running.centres, n_steps, [batch_note])

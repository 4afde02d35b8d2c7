"""The default k-means: search for good centres on a coreset, then check and refine them on all rows.

On a large table, the pass that checks the centres also labels the rows, and is usually the only one.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shoalwork.algorithms.cluster.kmeans.centres import CentreAssignment, KMeansParams, KMeansResult, assign_to_centres
from shoalwork.algorithms.cluster.kmeans.lloyd import LloydStats, lloyd_pass, overrelaxed_lloyd, relocate_empty_clusters
from shoalwork.algorithms.cluster.kmeans.search import Effort, search_coreset, typical_spread
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.sampling.coreset import (
    Coreset,
    CoresetReference,
    row_nanoseconds,
    run_on_coreset,
    run_on_weighted_sample,
)
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.dispersion import SQUARED_DISTANCE
from shoalwork.kernels.nearest import INERTIA, MASS

# Centres from r rows each miss the best inertia by a little over 1/r.
_ROWS_PER_CENTRE_RANGE, _MIN_DRAWS = (1024, 8192), 4096
_CHEAP_SAMPLE_NANOSECONDS = 2e6
_MAX_CORESET_VALUES, _LEAST_ROWS_PER_CENTRE = 3 * 2**24, 64
# With few rows for each centre, a sample overfits, and a pass that mends that costs more than the search.
_FEW_ROWS_PER_CENTRE, _MAX_TABLE_VALUES = 128, 3 * 2**26

# A uniform sample will do if the table's far rows hold next to none of its inertia.
_MAX_UNSEEN_SHARE, _MIN_FAR_RATIO = 0.002, 32
_SQUARED_DISTANCE_RANGE = (1e-100, 1e100)
# Another coreset is drawn if the inertia on all rows is over this ratio of what the last one expected.
_MAX_CORESETS, _MAX_INERTIA_RATIO = 3, 1.25
_CORESET_GENEROSITY = 4  # over a uniform sample, for heavy tails

_CHEAP_PASS_NANOSECONDS, _COSTLY_PASS_NANOSECONDS = 1e6, 1e7
# Passes stop when they would gain under so many times `tol`. Each gains about a third of what the last one did.
_TOLERANCES, _COSTLY_TOLERANCES = 3, 40


def coreset_size(n_rows: int, n_features: int, n_clusters: int, generosity: int = 1) -> float:
    """Return how many rows to draw for the search, or infinity if that would be most of them."""
    if n_rows <= _FEW_ROWS_PER_CENTRE * n_clusters and n_rows * n_features <= _MAX_TABLE_VALUES:
        return math.inf
    cheap_draws = _CHEAP_SAMPLE_NANOSECONDS / row_nanoseconds(n_features, n_clusters)
    n_draws = max(int(np.clip(cheap_draws / n_clusters, *_ROWS_PER_CENTRE_RANGE)) * n_clusters, _MIN_DRAWS)
    n_draws = max(min(generosity * n_draws, _MAX_CORESET_VALUES // n_features), _LEAST_ROWS_PER_CENTRE * n_clusters)
    is_cheap = n_rows * row_nanoseconds(n_features, n_clusters) < _CHEAP_SAMPLE_NANOSECONDS
    return math.inf if is_cheap or n_rows <= 1.25 * n_draws else n_draws


def search_centres(
    blocks: Blocks[Block],
    reference: CoresetReference | Callable[[], CoresetReference],
    n_features: int,
    params: KMeansParams,
    rng: np.random.Generator,
) -> KMeansResult:
    """Find the centres. A callable `reference` means that the rows have no weights, and have not been checked."""
    n_draws = coreset_size(blocks.n_rows, n_features, params.n_clusters)
    pass_cost = blocks.n_rows * row_nanoseconds(n_features, params.n_clusters)
    assignment = None
    if pass_cost >= _COSTLY_PASS_NANOSECONDS:
        assignment = _from_uniform_sample(blocks, reference, n_features, n_draws, pass_cost, params, rng)
    if assignment is None:
        reference = reference() if callable(reference) else reference
        n_draws = coreset_size(blocks.n_rows, n_features, params.n_clusters, _CORESET_GENEROSITY)
        if n_draws == math.inf and pass_cost < _COSTLY_PASS_NANOSECONDS:
            return run_on_coreset(blocks, reference, n_draws, rng, _search_all_rows, params, takes_sparse=True)
        assignment = _from_coresets(blocks, reference, n_draws, params, rng)
    note = (
        f"The centres were found on a sample of about {n_draws:,} rows and then checked on all rows; labels and "
        "inertia are exact for these centres."
    )
    notes, stats, n_passes = [] if n_draws == math.inf else [note], _lloyd_stats(assignment, params.metric), 1
    if pass_cost >= _COSTLY_PASS_NANOSECONDS and params.n_clusters > 1:
        # One more pass usually settles it, so that labels the rows too.
        if not _has_settled(stats, params) and params.max_iter > 1:
            assignment, n_passes = assign_to_centres(blocks, params.rounded(stats.means)), 2
            stats = _lloyd_stats(assignment, params.metric)
        if _has_settled(stats, params):
            assignment = assignment.moved_if_harmless(params.rounded(stats.means))
            return KMeansResult(assignment.labeller.centres, n_passes, notes, assignment)
    stats, n_passes = _refine(blocks, stats, n_passes, params)
    return KMeansResult(stats.means, n_passes, notes)


def _has_settled(stats: LloydStats, params: KMeansParams) -> bool:
    return bool(stats.mass.all()) and stats.gain <= _COSTLY_TOLERANCES * params.tol * stats.inertia


def _from_uniform_sample(
    blocks: Blocks[Block],
    reference: CoresetReference | Callable[[], CoresetReference],
    n_features: int,
    n_draws: float,
    pass_cost: float,
    params: KMeansParams,
    rng: np.random.Generator,
) -> CentreAssignment | None:
    """Search on a sample that takes no pass to draw. Return None if rare, distant rows matter, or a row is unfit."""
    if callable(reference):
        reference = CoresetReference(np.zeros((1, n_features)), 0.0, blocks.n_rows, blocks.n_rows)
    arguments = _search_if_light, params, pass_cost
    found = run_on_weighted_sample(blocks, reference, n_draws, rng, *arguments, takes_sparse=True)
    if found is None:
        return None
    try:
        assignment = assign_to_centres(blocks, params.rounded(found[0]), far_distance=found[1])
    except InputError:  # the checks that come with the reference name the cause
        return None
    return assignment if assignment.far_inertia <= _MAX_UNSEEN_SHARE * assignment.dispersion.inertia < np.inf else None


def _search_if_light(
    coreset: Coreset, rng: np.random.Generator, params: KMeansParams, pass_cost: float
) -> tuple[Array, float] | None:
    """Return centres and a squared distance from them that no row of the sample reaches, unless it has heavy tails."""
    if coreset.n_rows < params.n_clusters:
        return None
    spread, is_heavy = typical_spread(coreset)
    if is_heavy or not _SQUARED_DISTANCE_RANGE[0] < spread < _SQUARED_DISTANCE_RANGE[1]:
        return None
    try:
        centres, inertia = search_coreset(
            coreset, rng, None, params.n_clusters, params.metric, Effort.like_a_pass(pass_cost)
        )
    except InputError:
        return None
    # A sample cannot weigh rows of which each would hold a noticeable share of its inertia.
    limit = max(_MAX_UNSEEN_SHARE * coreset.n_rows, _MIN_FAR_RATIO) * inertia / coreset.importance_weights.sum()
    return params.metric.distinct_centres(centres), math.inf if coreset.n_draws == math.inf else float(limit)


def _from_coresets(
    blocks: Blocks[Block],
    reference: CoresetReference,
    n_draws: float,
    params: KMeansParams,
    rng: np.random.Generator,
) -> CentreAssignment:
    """Search on a coreset that favours distant rows, drawing another if it proves unrepresentative."""
    centres, n_clusters, metric = None, params.n_clusters, params.metric
    for _ in range(_MAX_CORESETS):
        centres, expected = run_on_coreset(
            blocks, reference, n_draws, rng, search_coreset, centres, n_clusters, metric, takes_sparse=True
        )
        assignment = assign_to_centres(blocks, params.rounded(metric.distinct_centres(centres)))
        if n_draws == math.inf or assignment.dispersion.inertia <= _MAX_INERTIA_RATIO * expected:
            break
        # The coreset missed rows that matter; distance from these centres will single them out.
        reference = replace(reference, centres=centres, inertia=assignment.dispersion.inertia)
    return assignment


def _lloyd_stats(assignment: CentreAssignment, metric: Metric) -> LloydStats:
    """The same pass in the terms of Lloyd's iteration, without the utilities."""
    dispersion = assignment.dispersion
    totals = np.zeros((len(dispersion.mass), 3))
    totals[:, MASS], totals[:, INERTIA] = dispersion.mass, dispersion.sums[:, SQUARED_DISTANCE]
    residual_sums = (dispersion.means - dispersion.centres) * dispersion.mass[:, None]
    return LloydStats(dispersion.centres, residual_sums, totals, metric)


def _search_all_rows(coreset: Coreset, rng: np.random.Generator, params: KMeansParams) -> KMeansResult:
    """Do the work of `search_centres` in one task, for a table so small that the coreset holds all its rows."""
    centres, _ = search_coreset(coreset, rng, None, params.n_clusters, params.metric)
    blocks = coreset.as_blocks(params.n_clusters)
    stats, n_passes = _refine(blocks, lloyd_pass(blocks, centres, params.metric), 1, params)
    return KMeansResult(stats.means, n_passes)


def _refine(blocks: Blocks[Block], stats: LloydStats, n_done: int, params: KMeansParams) -> tuple[LloydStats, int]:
    """Go on from the pass that gave `stats` until convergence, and refill empty clusters. Count on from `n_done`."""
    cost, max_iter = blocks.n_rows * row_nanoseconds(*stats.centres.shape[::-1]), params.max_iter
    n_tolerances = (
        _COSTLY_TOLERANCES if cost >= _COSTLY_PASS_NANOSECONDS else _TOLERANCES * (cost >= _CHEAP_PASS_NANOSECONDS)
    )
    stats, n_passes = overrelaxed_lloyd(blocks, stats, max_iter - n_done, n_tolerances * params.tol)
    # With few rows for each of many centres, a centre can lose them all.
    while not stats.mass.all() and stats.next_inertia > 0 and n_passes + n_done < max_iter:
        refilled, n_passes = (
            lloyd_pass(blocks, relocate_empty_clusters(blocks, stats).means, stats.metric),
            n_passes + 1,
        )
        if refilled.inertia >= stats.inertia:
            break
        stats = refilled
    return stats, n_passes + n_done

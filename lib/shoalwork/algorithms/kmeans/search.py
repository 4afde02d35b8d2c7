"""The default method: find good centres on a sample, then finish them on all rows."""

import math
from dataclasses import replace

import numpy as np

from shoalwork.algorithms.kmeans.flatten import flattened, lifted
from shoalwork.algorithms.kmeans.lloyd import Tally, descend, on_sphere, refill_empty, tally_rows
from shoalwork.algorithms.kmeans.relocation import relocate
from shoalwork.algorithms.kmeans.sample import Reference, Sample, on_sample, row_nanoseconds
from shoalwork.algorithms.kmeans.starts import spread
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array

# Centres from r rows each miss the best inertia by a few times 1/r. Larger tables, whose passes cost more, get more.
_ROWS_PER_CENTRE = (2048, 8192)
_DRAWS = (2**15, 2**17)
_TABLE_SHARE = 1 / 20
_CHEAP_SAMPLE_NANOSECONDS = 5e6
_FEWEST_ROWS_PER_CENTRE = 64
_MOST_VALUES = 3 * 2**24

_EXPLORING_PASS_NANOSECONDS = 0.6e6
_EXPLORING_ROWS, _EXPLORING_ROWS_PER_CENTRE = 4096, 256
_EXPLORING_PASSES = 80
_EXPLORING_NANOSECONDS = 0.1e9
_ROWS_PER_PASS = 80  # on a tiny table a pass is all overhead
_ROWS_PER_RESTART = 10_000
_RESTART_CENTRES = 48

_BATCH_ROWS_PER_CENTRE = 16
_BATCH_NANOSECONDS = 0.5e6
_ANNEALING_NANOSECONDS = 0.06e9
_FIRST_STEP = 0.9
_MOMENTUM = 0.85

_RESAMPLES = 3
_UNREPRESENTATIVE = 1.25
_CHEAP_PASS_NANOSECONDS = 1e6
# Each pass over all rows gains about a third of what the one before it did.
_GAIN_DECAY = 3
_NOISE_ROWS = 5000


def sample_size(rows: int, width: int, clusters: int) -> float:
    """How many rows to draw; infinity if that would be most of them."""
    fewest, most = (max(each * clusters, draws) for each, draws in zip(_ROWS_PER_CENTRE, _DRAWS, strict=True))
    cheap = min(_CHEAP_SAMPLE_NANOSECONDS / row_nanoseconds(width, clusters), _ROWS_PER_CENTRE[1] * clusters)
    draws = min(int(max(rows * _TABLE_SHARE, cheap, fewest)), most, _MOST_VALUES // width)
    draws = max(draws, _FEWEST_ROWS_PER_CENTRE * clusters)
    return math.inf if rows <= 1.25 * draws else draws


def search(
    blocks: Blocks[Block],
    reference: Reference,
    clusters: int,
    spherical: bool,
    max_iter: int,
    tol: float,
    rng: np.random.Generator,
) -> tuple[Tally, int]:
    """Return the last tally over all rows, whose means are the centres, and the number of such passes."""
    draws = sample_size(blocks.rows, reference.points.shape[1], clusters)
    if draws == math.inf:
        arguments = clusters, spherical, max_iter, tol
        return on_sample(blocks, reference, draws, rng, _search_whole, *arguments, takes_sparse=True)
    points = None
    for _ in range(_RESAMPLES):
        points, expected = on_sample(
            blocks, reference, draws, rng, search_sample, points, clusters, spherical, takes_sparse=True
        )
        tally = tally_rows(blocks, points, spherical)
        if tally.inertia <= _UNREPRESENTATIVE * expected:
            break
        # The sample missed rows that matter; distance from these centres will single them out.
        reference = replace(reference, points=points, inertia=tally.inertia)
    # Much of the first pass's gain is the sample's noise, which is gone after one step.
    return _finish(blocks, tally, max_iter, tol * (1 + _NOISE_ROWS * clusters / draws))


def _search_whole(
    sample: Sample, rng: np.random.Generator, clusters: int, spherical: bool, max_iter: int, tol: float
) -> tuple[Tally, int]:
    points, _ = search_sample(sample, rng, None, clusters, spherical)
    blocks = sample.as_blocks(clusters)
    return _finish(blocks, tally_rows(blocks, points, spherical), max_iter, tol)


def _finish(blocks: Blocks[Block], tally: Tally, max_iter: int, tol: float) -> tuple[Tally, int]:
    cheap = blocks.rows * row_nanoseconds(*tally.points.shape[::-1]) < _CHEAP_PASS_NANOSECONDS
    tally, passes = descend(blocks, tally, max_iter - 1, 0.0 if cheap else _GAIN_DECAY * tol)
    # With few rows for each of many centres, a centre can lose them all.
    while not tally.mass.all() and tally.next_inertia > 0 and passes + 1 < max_iter:
        refilled, passes = tally_rows(blocks, refill_empty(blocks, tally).means, tally.spherical), passes + 1
        if refilled.inertia >= tally.inertia:
            break
        tally = refilled
    return tally, passes + 1


def search_sample(
    sample: Sample, rng: np.random.Generator, points: Array | None, clusters: int, spherical: bool
) -> tuple[Array, float]:
    """Place the centres, from `points` if there are any. Also return the sample's estimate of their inertia."""
    if points is None and (flat := flattened(sample, clusters, rng)):
        rough, _ = search_sample(flat, rng, None, clusters, False)
        points = lifted(sample, flat, rough)
        if len(points) == clusters:
            return _anneal(sample, on_sphere(points, points) if spherical else points, spherical, epochs=2)
    enough = max(_EXPLORING_ROWS + _EXPLORING_ROWS_PER_CENTRE * clusters, sample.count / 5)
    affordable = _EXPLORING_PASS_NANOSECONDS / sample.row_cost(clusters)
    explored = sample.thinned(max(_FEWEST_ROWS_PER_CENTRE * clusters, min(enough, affordable)))
    # With few centres, rival optima differ too widely for one relocation to cross between them.
    restarts = max(1, min(sample.count // _ROWS_PER_RESTART, _RESTART_CENTRES // clusters))
    tally = _explore(explored, points, clusters, spherical, restarts, rng)
    if explored is not sample and len(tally.points) < clusters:
        explored, tally = sample, _explore(sample, tally.means, clusters, spherical, 1, rng)
    if explored is sample or tally.next_inertia == 0:
        return tally.means, tally.next_inertia
    points, _ = _anneal(sample, tally.means, spherical, epochs=3)
    blocks = sample.as_blocks(clusters)
    tally = relocate(blocks, tally_rows(blocks, points, spherical), passes=1, rng=rng, gambles=0)
    return tally.means, tally.next_inertia


def _explore(
    sample: Sample, points: Array | None, clusters: int, spherical: bool, restarts: int, rng: np.random.Generator
) -> Tally:
    blocks = sample.as_blocks(clusters).keep(8 * sample.rows.shape[1])
    least_gain = 0.02 * clusters / sample.count  # any finer convergence would only fit the sample's noise
    affordable = _EXPLORING_NANOSECONDS / (sample.count * sample.row_cost(clusters))
    passes = int(min(max(affordable, _EXPLORING_PASSES // 2), _EXPLORING_PASSES, sample.count / _ROWS_PER_PASS + 1))
    outcomes = []
    for _ in range(restarts):
        start = spread(blocks, points, clusters, rng)
        tally = tally_rows(blocks, on_sphere(start, start) if spherical else start, spherical)
        tally, _ = descend(blocks, tally, 3 if restarts == 1 else 30, least_gain)
        tally = relocate(blocks, tally, passes // restarts, rng, gambles=max(2, clusters // 4))
        outcomes.append(descend(blocks, tally, 20, least_gain)[0])
    return min(outcomes, key=lambda tally: tally.next_inertia)


def _anneal(sample: Sample, points: Array, spherical: bool, epochs: int) -> tuple[Array, float]:
    """Take shrinking steps on small batches, for `epochs` or as many more as are cheap.

    In many dimensions each row pulls its own centre near enough to stay with it, which stalls Lloyd's
    iteration. The batches' noise shakes such rows loose. In few dimensions, where batches are less noisy, centres
    creep past each other for many passes; momentum hurries them.
    """
    clusters, row_cost = len(points), sample.row_cost(len(points))
    batches = sample.batches(max(_BATCH_ROWS_PER_CENTRE * clusters, _BATCH_NANOSECONDS / row_cost), clusters)
    epochs = int(np.clip(_ANNEALING_NANOSECONDS / (row_cost * sample.count), epochs, 3 * epochs))
    inertias, velocity = [], np.zeros(points.shape)
    momentum = _MOMENTUM / (1 + points.size / batches[0].rows)
    for turn in range(steps := epochs * len(batches)):
        tally = tally_rows(batches[turn % len(batches)], points, spherical)
        step = _FIRST_STEP * math.cos(math.pi / 2 * turn / steps) ** 2
        # Small clusters take shorter steps, or their noisier centres would lose rows and die.
        velocity = momentum * velocity + tally.offsets / np.maximum(tally.mass, tally.mass.mean())[:, None]
        moved = points + step * velocity
        points = on_sphere(moved, points) if spherical else moved
        inertias.append(tally.inertia)
    return points, sum(inertias[-len(batches) :])

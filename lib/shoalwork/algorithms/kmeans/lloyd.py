"""Lloyd's iteration: assign rows to centres, then move each centre to the mean of its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import watching
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import ERROR, MASS, UTILITY, PackedCentres, add_rows, assign, pack_centres

_OVERSHOOT = 1.7
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Tally(SizedByFields):
    """What one pass learnt about a set of centres."""

    points: Array
    offsets: Array
    totals: Array
    spherical: bool

    @classmethod
    def of(cls, points: Array, sums: Array, spherical: bool) -> Tally:
        return cls(points, sums[:, : points.shape[1]], sums[:, MASS:], spherical)

    @property
    def mass(self) -> Array:
        return self.totals[:, MASS]

    @property
    def utility(self) -> Array:
        return self.totals[:, UTILITY]

    @cached_property
    def inertia(self) -> float:
        return float(self.totals[:, ERROR].sum())

    @cached_property
    def means(self) -> Array:
        """The best centre for each cluster's present rows; a centre without rows stays."""
        means = self.points + self.offsets / np.where(self.mass > 0, self.mass, 1.0)[:, None]
        return on_sphere(means, self.points) if self.spherical else means

    @cached_property
    def gain(self) -> float:
        """How far the inertia falls on moving to `means`, before any row changes cluster."""
        step = self.means - self.points
        return float(np.vdot(step, 2 * self.offsets - self.mass[:, None] * step))

    @property
    def next_inertia(self) -> float:
        return max(self.inertia - self.gain, 0.0)


def tally_rows(blocks: Blocks[Block], points: Array, spherical: bool) -> Tally:
    sums = blocks.map(_sums, pack_centres(points)).reduce(np.add)
    tally = Tally.of(points, sums, spherical)
    if progress := watching():
        progress.inertias.append(tally.inertia / (tally.mass.sum() or 1.0))
    return tally


def lloyd(
    blocks: Blocks[Block], points: Array, spherical: bool, max_iter: int, least_shift: float
) -> tuple[Array, int]:
    """Iterate as scikit-learn does, until the centres' squared shift is at most `least_shift`."""
    iterations, mass = 0, np.empty(0)
    while iterations < max_iter:
        iterations += 1
        tally = refill_empty(blocks, tally_rows(blocks, points, spherical))
        shift = np.sum((tally.means - points) ** 2)
        # Once no row changes cluster, only rounding moves the centres.
        settled = np.array_equal(mass, tally.mass) and shift <= 1e-26 * np.sum(points**2)
        points, mass = tally.means, tally.mass
        if shift <= least_shift or settled:
            break
    return points, iterations


def descend(blocks: Blocks[Block], start: Tally, passes: int, least_gain: float) -> tuple[Tally, int]:
    """Iterate from `start` until a step would gain under `least_gain` of the inertia.

    Steps overshoot the means, which about halves their number. With a cluster's rows fixed, any step
    shorter than twice the way to the mean lowers the inertia, so the descent stays monotone.
    """
    tally, done, mass = start, 0, start.mass
    while done < passes and tally.gain > max(least_gain, _ROUNDING) * tally.inertia:
        # At first, and once rows stop changing cluster, the means themselves are the place to be.
        stride = 1.0 if mass.tobytes() == tally.mass.tobytes() else _OVERSHOOT
        points, mass = tally.points + stride * (tally.means - tally.points), tally.mass
        tally = tally_rows(blocks, on_sphere(points, tally.means) if tally.spherical else points, tally.spherical)
        done += 1
    return tally, done


def on_sphere(points: Array, otherwise: Array) -> Array:
    """Scale `points` to unit length, taking `otherwise` for those with no direction."""
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    unit: Array = np.divide(points, lengths, out=otherwise.astype(np.float64), where=lengths > 0)
    return unit


def _sums(block: Block, centres: PackedCentres) -> Array:
    sums = centres.blank_sums()
    for rows, weights in block.weighted_tiles() if block.steps else [(block.stored, block.weights)]:
        add_rows(rows, weights, centres, sums)
    return sums


def refill_empty(blocks: Blocks[Block], tally: Tally) -> Tally:
    """Hand each empty cluster one of the rows that lie farthest from their centres."""
    empty = np.flatnonzero(tally.mass == 0)
    if not len(empty) or tally.inertia == 0:
        return tally
    found = blocks.map(_farthest, pack_centres(tally.points), len(empty)).collect()
    candidates = sorted((row for part in found for row in part), key=lambda row: -row[0])
    offsets, totals = tally.offsets.copy(), tally.totals.copy()
    for cluster, (_, donor, weight, row) in zip(empty, candidates, strict=False):
        for target, signed in ((donor, -weight), (cluster, weight)):
            offsets[target] += signed * (row - tally.points[target])
            totals[target, MASS] += signed
    return Tally(tally.points, offsets, totals, tally.spherical)


def _farthest(block: Block, centres: PackedCentres, count: int) -> list[tuple[float, int, float, Array]]:
    block = block.settled()
    assignment = assign(block.values, centres)
    weights = block.weights_or_ones()
    distances = assignment.distances * (weights > 0)
    rows = np.argsort(-distances, kind="stable")[:count]
    return [
        (distances[row], assignment.labels[row], weights[row], block.values[row].copy())
        for row in rows
        if distances[row] > 0
    ]

"""Detecting columns that move in steps, such as ratings, counts and rounded values. One step separates no clusters."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.neighbors.label_index import LocalLabelIndex, Shard
from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.algorithms.stats.duplicates import distinct_rows
from shoalwork.kernels.arrays import Array

_MIN_STEPS = 3
_TOLERANCE = 0.02
_MAX_PROBES = 1024
_MAX_CODES, _MIN_CODE_FRACTION = 12, 0.02


@dataclass(frozen=True)
class Lattice:
    """The grid on which some of the columns' values lie."""

    link_distance: float
    """A distance that just spans the widest step."""
    may_be_codes: bool
    """Whether it has only a few cells, none of them rare, so that each may be a group."""


def find_lattice(rows: Array, p: float, neighbor_radius: float, min_step: float) -> Lattice | None:
    """Find the lattice of the columns whose steps are over `min_step`, or return None if there are no such columns.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    p : float
        The power of the Minkowski distance.
    neighbor_radius : float
        A column counts only if most rows, when moved one step along it, land within this distance of a row.
    """
    wide_columns = np.flatnonzero(np.ptp(rows, axis=0) > _MIN_STEPS * min_step).tolist()
    steps = {column: step for column in wide_columns if (step := _typical_step(rows[:, column])) > min_step}
    if steps:
        distinct = distinct_rows(rows)[0]
        steps = {
            column: step
            for column, step in steps.items()
            if _has_neighbors_a_step_away(distinct, column, step, p, neighbor_radius)
        }
    if not steps:
        return None
    cell_counts = distinct_rows(rows[:, list(steps)])[1]
    may_be_codes = len(cell_counts) <= _MAX_CODES and cell_counts.min() >= _MIN_CODE_FRACTION * len(rows)
    return Lattice(max(steps.values()) * (1 + 2 * _TOLERANCE), bool(may_be_codes))


def weighted_median(values: Array, weights: Array) -> float:
    """Return the least of `values` at which the cumulative weight reaches half the total."""
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _typical_step(values: Array) -> float:
    """Return the typical difference between a column's adjacent distinct values if it recurs, and else 0."""
    levels, counts = np.unique(values, return_counts=True)
    if not _MIN_STEPS < len(levels) <= len(values) / 2:
        return 0.0
    # Differences in the tails and between groups have a rare value on one side, and so count little.
    step = weighted_median(diffs := np.diff(levels), np.minimum(counts[:-1], counts[1:]))
    return step if np.count_nonzero(np.abs(diffs - step) <= _TOLERANCE * step) >= _MIN_STEPS else 0.0


def _has_neighbors_a_step_away(rows: Array, column: int, step: float, p: float, neighbor_radius: float) -> bool:
    """Whether most rows find neighbours a step away. They do not if the column only numbers groups that lie apart."""
    radius = Radius(p, max(neighbor_radius, _TOLERANCE * step))
    index = LocalLabelIndex(Shard.of(rows, np.zeros(len(rows)), radius), radius, None)
    probes, shift = rows[:: -(-len(rows) // _MAX_PROBES)], step * (np.arange(rows.shape[1]) == column)
    return bool(np.mean((index(probes + shift) == 0) | (index(probes - shift) == 0)) > 0.5)

"""Columns that move in steps: ratings, counts and rounded values. The gap of one step is no gap between clusters."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.neighbors.label_index import LocalLabelIndex, Shard
from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.algorithms.stats.duplicates import distinct_rows
from shoalwork.kernels.arrays import Array

_FEWEST_STEPS = 3
_TOLERANCE = 0.02
_PROBES = 1024
_MOST_CODES, _LEAST_CODE_SHARE = 12, 0.02


@dataclass(frozen=True)
class Lattice:
    reach: float
    """A distance that just spans the widest step."""
    may_be_codes: bool
    """Whether it has only a few cells, none of them rare, so that each may be a group."""


def find_lattice(rows: Array, p: float, near: float, least: float) -> Lattice | None:
    """The lattice of the columns whose steps are over `least`. Rows count as neighbours if they are `near`."""
    wide = np.flatnonzero(np.ptp(rows, axis=0) > _FEWEST_STEPS * least).tolist()
    steps = {column: step for column in wide if (step := _step_of(rows[:, column])) > least}
    if steps:
        distinct = distinct_rows(rows)[0]
        steps = {column: step for column, step in steps.items() if _runs_across(distinct, column, step, p, near)}
    if not steps:
        return None
    cells = distinct_rows(rows[:, list(steps)])[1]
    may_be_codes = len(cells) <= _MOST_CODES and cells.min() >= _LEAST_CODE_SHARE * len(rows)
    return Lattice(max(steps.values()) * (1 + 2 * _TOLERANCE), bool(may_be_codes))


def weighted_median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _step_of(values: Array) -> float:
    """The usual gap between a column's values if it recurs, and else 0."""
    levels, counts = np.unique(values, return_counts=True)
    if not _FEWEST_STEPS < len(levels) <= len(values) / 2:
        return 0.0
    # Gaps in the tails and between groups have a rare value on one side, and so count little.
    step = weighted_median(gaps := np.diff(levels), np.minimum(counts[:-1], counts[1:]))
    return step if np.count_nonzero(np.abs(gaps - step) <= _TOLERANCE * step) >= _FEWEST_STEPS else 0.0


def _runs_across(rows: Array, column: int, step: float, p: float, near: float) -> bool:
    """Whether most rows find neighbours a step away. They do not if the column only numbers groups that lie apart."""
    radius = Radius(p, max(near, _TOLERANCE * step))
    find = LocalLabelIndex(Shard.of(rows, np.zeros(len(rows)), radius), radius, None)
    probes, shift = rows[:: -(-len(rows) // _PROBES)], step * (np.arange(rows.shape[1]) == column)
    return bool(np.mean((find(probes + shift) == 0) | (find(probes - shift) == 0)) > 0.5)

"""Weighing columns against pairs of bounds, and sampling the values between them."""

from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array, weights_or_empty
from shoalwork.kernels.jit import any_layout_kernel, bare_helper
from shoalwork.kernels.simd.vectors import lowest_bit


class Plans(NamedTuple):
    """One entry for each bracket."""

    columns: Array
    lows: Array
    highs: Array
    strides: Array
    """One in so many of the values between is taken; more often if it is heavy, or an estimate could keep missing."""


class Taken(NamedTuple):
    """Sampled values and the weights that they stand for, bracket after bracket."""

    values: Array
    weights: Array
    edges: Array


def weigh_brackets(columns: Array, weights: Array | None, plans: Plans, start: int) -> tuple[Array, Taken]:
    """By bracket: the weight under `low`, up to `low`, under `high` and up to `high`; then the count between."""
    masses = np.empty((len(plans.columns), 5))
    _weigh(columns, weights_or_empty(weights), *plans[:3], masses)
    # Heavy values at most double what a stride takes.
    room = int(np.minimum(masses[:, 4], 2 * masses[:, 4] // plans.strides + 2).sum())
    taken = Taken(np.empty(room, columns.dtype), np.empty(room), np.zeros(len(masses) + 1, np.intp))
    _take(columns, weights_or_empty(weights), *plans, masses, start, *taken)
    return masses, taken._replace(values=taken.values[: taken.edges[-1]], weights=taken.weights[: taken.edges[-1]])


@any_layout_kernel
def _weigh(table: Array, weights: Array, columns: Array, lows: Array, highs: Array, masses: Array) -> None:
    for plan in range(len(columns)):
        values, low, high = np.ascontiguousarray(table[columns[plan]]), lows[plan], highs[plan]
        a = b = c = d = between = 0.0
        for row in range(len(values)):
            value, weight = values[row], weights[row] if len(weights) else 1.0
            a, b = a + (weight if value < low else 0.0), b + (weight if value <= low else 0.0)
            c, d = c + (weight if value < high else 0.0), d + (weight if value <= high else 0.0)
            between += 1.0 if (value > low) & (value < high) else 0.0
        for place, mass in enumerate((a, b, c, d, between)):
            masses[plan, place] = mass


@any_layout_kernel
def _take(
    table: Array,
    weights: Array,
    columns: Array,
    lows: Array,
    highs: Array,
    strides: Array,
    masses: Array,
    start: int,
    taken: Array,
    fair: Array,
    edges: Array,
) -> None:
    count = 0
    for plan in range(len(columns)):
        values, stride = np.ascontiguousarray(table[columns[plan]]), float(strides[plan])
        usual, credit = (masses[plan, 2] - masses[plan, 1]) / masses[plan, 4], float(start % strides[plan])
        for first in range(0, len(values), 64):
            bits = _between(values, first, lows[plan], highs[plan])
            while bits:
                row, bits = first + lowest_bit(bits), bits & (bits - 1)
                weight = weights[row] if len(weights) else 1.0
                claim = min(max(weight / usual, 1.0), stride) if usual > 0 else 1.0
                credit += claim
                if credit >= stride and count < len(taken):
                    taken[count], fair[count] = values[row], weight * stride / claim
                    count, credit = count + 1, credit - stride
        edges[plan + 1] = count


@bare_helper
def _between(values: Array, first: int, low: float, high: float) -> int:
    """A bit for each of the next 64 values."""
    bits = 0
    for lane in range(min(64, len(values) - first)):
        value = values[np.uint64(first + lane)]
        bits |= ((value > low) & (value < high)) << lane
    return bits

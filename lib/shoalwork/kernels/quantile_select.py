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


def weigh_brackets(table: Array, weights: Array | None, brackets: Plans, start: int) -> tuple[Array, Taken]:
    """By bracket: the weight under `low`, up to `low`, under `high` and up to `high`; then the count between."""
    masses = np.empty((len(brackets.columns), 5))
    _weigh_brackets(table, weights_or_empty(weights), *brackets[:3], masses)
    # Heavy values at most double what a stride takes.
    capacity = int(np.minimum(masses[:, 4], 2 * masses[:, 4] // brackets.strides + 2).sum())
    samples = Taken(np.empty(capacity, table.dtype), np.empty(capacity), np.zeros(len(masses) + 1, np.intp))
    _sample_brackets(table, weights_or_empty(weights), *brackets, masses, start, *samples)
    return masses, samples._replace(
        values=samples.values[: samples.edges[-1]], weights=samples.weights[: samples.edges[-1]]
    )


@any_layout_kernel
def _weigh_brackets(table: Array, weights: Array, columns: Array, lows: Array, highs: Array, masses: Array) -> None:
    for bracket in range(len(columns)):
        values, low, high = np.ascontiguousarray(table[columns[bracket]]), lows[bracket], highs[bracket]
        a = b = c = d = n_between = 0.0
        for row in range(len(values)):
            value, weight = values[row], weights[row] if len(weights) else 1.0
            a, b = a + (weight if value < low else 0.0), b + (weight if value <= low else 0.0)
            c, d = c + (weight if value < high else 0.0), d + (weight if value <= high else 0.0)
            n_between += 1.0 if (value > low) & (value < high) else 0.0
        for index, mass in enumerate((a, b, c, d, n_between)):
            masses[bracket, index] = mass


@any_layout_kernel
def _sample_brackets(
    table: Array,
    weights: Array,
    columns: Array,
    lows: Array,
    highs: Array,
    strides: Array,
    masses: Array,
    start: int,
    sample_values: Array,
    sample_weights: Array,
    edges: Array,
) -> None:
    n_sampled = 0
    for bracket in range(len(columns)):
        values, stride = np.ascontiguousarray(table[columns[bracket]]), float(strides[bracket])
        mean_weight, credit = (
            (masses[bracket, 2] - masses[bracket, 1]) / masses[bracket, 4],
            float(start % strides[bracket]),
        )
        for first in range(0, len(values), 64):
            bits = _mask_between(values, first, lows[bracket], highs[bracket])
            while bits:
                row, bits = first + lowest_bit(bits), bits & (bits - 1)
                weight = weights[row] if len(weights) else 1.0
                increment = min(max(weight / mean_weight, 1.0), stride) if mean_weight > 0 else 1.0
                credit += increment
                if credit >= stride and n_sampled < len(sample_values):
                    sample_values[n_sampled], sample_weights[n_sampled] = values[row], weight * stride / increment
                    n_sampled, credit = n_sampled + 1, credit - stride
        edges[bracket + 1] = n_sampled


@bare_helper
def _mask_between(values: Array, first: int, low: float, high: float) -> int:
    """A bit for each of the next 64 values."""
    bits = 0
    for lane in range(min(64, len(values) - first)):
        value = values[np.uint64(first + lane)]
        bits |= ((value > low) & (value < high)) << lane
    return bits
